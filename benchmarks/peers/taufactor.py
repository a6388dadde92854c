"""The diagonal terms between plates from TauFactor, for a medium in which one phase conducts."""

import os

import numpy as np


def conductivity(image, values, tolerance):
    """The diagonal tensor for labels 0, 1, ... of conductivity `values`, all but one of which are 0."""
    import taufactor
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    conducts = (np.asarray(values) > 0)[image].astype(np.uint8)
    terms = []
    for axis in range(image.ndim):
        solver = taufactor.Solver(np.ascontiguousarray(np.moveaxis(conducts, axis, 0)), device="cpu")
        solver.solve(verbose=False, conv_crit=tolerance)
        terms.append(max(values) * float(solver.D_eff[0]))
    return np.diag(terms)
