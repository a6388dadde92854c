"""Predictions from a model of the paper's kind, in place of the surrogate's. These do need torch.

Such a model gives the element scheme's tensor. That lies above `solve`'s default one, by a share that grows with
the number of corners in the staircase of pixels along each interface.
"""

import math
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.errors import InputError, require_extra
from kappafold._core.files import PathLike
from kappafold.micro.conduction.material import stack_tensors
from kappafold.micro.solver.backends import torch_device
from kappafold.micro.surrogate.prediction import Prediction, Refusal, Request, predictions, term_sizes

_EXCESS_SCATTER = 0.12
"""The relative standard deviation of `staircase_excess`, over the logarithm of the contrast."""


def hybrid_predictor(path: PathLike) -> "partial[list[Prediction | Refusal]]":
    require_extra("learn", "torch", "A hybrid model")
    from kappafold.micro.learn.model import load_model

    return partial(_predict, load_model(path))


def staircase_excess(phase: np.ndarray, log_contrast: float, periodic: bool) -> float:
    """About log(element tensor / default tensor), for a 2D boolean image and the size of log R.

    The constants are fitted to generated images of seven kinds, of 24 to 100 pixels, from R = 1/1000 to 1000.
    """
    padded = (np.pad(phase, (0, 1), "wrap") if periodic else phase).view(np.int8)
    # 1 where one of four pixels differs from the rest, and 2 where each phase touches itself at a point.
    twists = np.abs(np.diff(np.diff(padded, axis=0), axis=1))
    corners, contacts = (np.count_nonzero(twists == kind) / phase.size for kind in (1, 2))
    return (
        0.375 * math.tanh(log_contrast / 2.76) ** 2 * (corners + (1.23 + 0.63 * log_contrast**2) * contacts)
    )


def as_default_tensors(
    tensors: np.ndarray, stds: np.ndarray, excess: np.ndarray, log_contrast: float, correct: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(n, 2, 2) element tensors as estimates of the default ones, given each image's `staircase_excess`.

    If they are not to be corrected, the whole excess goes into their standard deviations.
    """
    shares = -np.expm1(-excess)[:, None, None]
    left = shares * math.hypot(_EXCESS_SCATTER * log_contrast, not correct)
    return tensors * (1 - correct * shares), np.hypot(stds, left * term_sizes(tensors))


def _predict(model: Any, request: Request) -> list[Prediction | Refusal]:
    stack = request.stack
    if model.boundary == "periodic" and not stack.periodic:
        raise InputError(
            "This hybrid model knows periodic images only, and the boundary is plates. Use the shipped model, "
            "boundary periodic, or a model trained on a dataset of such scans."
        )
    if model.boundary == "plates" and stack.periodic:  # as a few scans in any batch look, by chance
        return ["the boundary is periodic, and the model was trained for plates"] * len(stack.samples)
    if request.device != "cpu":
        model = replace(model, network=deepcopy(model.network).to(torch_device(request.device)))
    found = model.predict(stack.images, stack.values)
    log_contrast = float(np.ptp(np.log(stack_tensors(stack)[:, 0, 0])))
    excess = [
        staircase_excess(image == stack.labels[0], log_contrast, stack.periodic) for image in stack.images
    ]
    answers = as_default_tensors(
        found.tensor, found.std, np.array(excess), log_contrast, model.corrects_staircase
    )
    return [*predictions(*answers, "hybrid", stack.periodic)]
