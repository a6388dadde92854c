"""The stresses that a solid with voids can carry at all.

A piece whose voxels share faces can move freely only as a rigid body. So it resists just the strains that stretch or
shear the directions in which it crosses the image, and a piece that crosses in none carries nothing.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from kappafold.micro.elasticity.medium import Medium
from kappafold.micro.elasticity.voigt import PAIRS


def supported(medium: Medium, periodic: bool, drop_loose: bool) -> tuple[Medium, np.ndarray]:
    """The medium, and (batch, n, n) projectors on to the mean stresses that it can carry.

    `drop_loose` makes voids of the pieces that carry nothing, which elements would hold by edges and corners.
    """
    kinds, (batch, *shape) = medium.kinds, medium.codes.shape
    projectors = np.tile(np.eye(len(PAIRS[len(shape)])), (batch, 1, 1))
    if not kinds.has_voids:
        return medium, projectors
    from kappafold.micro.percolation import crossing_pieces

    codes, fractions, void = medium.codes.copy(), medium.fractions.copy(), int(kinds.solid.argmin())
    for image, shares, projector in zip(codes, fractions, projectors, strict=True):
        solid = kinds.solid[image]
        crossed, spans = crossing_pieces(solid, periodic)
        projector[:] = _projector([span * kinds.stretch * shape for span in spans], len(shape))
        if drop_loose:
            loose = solid & (crossed == 0)
            lost = np.bincount(image[loose], minlength=len(shares)) / image.size
            shares -= lost
            shares[void], image[loose] = shares[void] + lost.sum(), void
    return replace(medium, codes=codes, fractions=fractions), projectors


def _projector(spans: list[np.ndarray], d: int) -> np.ndarray:
    rows, columns = np.transpose(PAIRS[d])
    carried = np.zeros((len(rows), len(rows)))
    for span in spans:
        directions = np.linalg.svd(span, full_matrices=False)[2][: np.linalg.matrix_rank(span)] * span.any(
            axis=0
        )
        for a, b in product(directions, repeat=2):
            stress = a[rows] * b[columns] + b[rows] * a[columns]
            carried += np.outer(stress, stress)
    values, axes = np.linalg.eigh(carried)
    basis, touched = axes[:, values > 1e-12], carried.diagonal() > 1e-24
    return (
        np.diag(touched * 1.0)
        if basis.shape[1] == touched.sum()
        else basis @ basis.T * np.outer(touched, touched)
    )
