"""Bounds that need only the phases' fractions, and the bracket that the two schemes give."""

import numpy as np

from kappafold.micro.conduction.homogenize import SchemeTensor
from kappafold.micro.conduction.medium import MULTIGRID_FROM


def wiener(tensors: np.ndarray, fractions: np.ndarray, periodic: bool = True) -> np.ndarray:
    """(batch, 2, d, d): the harmonic and arithmetic means of (phases, d, d) for `fractions` (batch, phases)."""
    shares = fractions[:, :, None, None]
    arithmetic = (shares * tensors).sum(axis=1)
    harmonic = 0 * arithmetic
    if tensors[:, 0, 0].all():
        # Insulated sides let no heat flow sideways, so between plates each axis meets its own resistivity.
        kept = 1 if periodic else np.eye(tensors.shape[-1])
        harmonic = np.linalg.inv((shares * np.linalg.inv(tensors)).sum(axis=1) * kept)
    return np.stack([harmonic, arithmetic], axis=1)


def hashin_shtrikman(values: np.ndarray, fractions: np.ndarray, dimensions: int) -> np.ndarray:
    """(batch, 2): the least and most that an isotropic mixture of phases with these `values` can conduct."""
    bounds = np.zeros((len(fractions), 2))
    for end, host in enumerate((values.min(), values.max())):
        if host:
            weights = fractions / (values + (dimensions - 1) * host)
            bounds[:, end] = weights @ values / weights.sum(axis=1)
    return bounds


def bracket(
    volume: SchemeTensor, element: SchemeTensor, projector: np.ndarray, means: np.ndarray, periodic: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(lower, upper), widened by what iteration and round-off may have done, but not past the Wiener `means`.

    An iterate's energy is too high in both schemes, which is safe for the upper end only. The error is a positive
    matrix with known diagonal e_i K_ii, so it lies below diag(K_ii sqrt(e_i) sum_j sqrt(e_j)).
    """
    identity = np.eye(means.shape[-1])
    harmonic, arithmetic = means.diagonal(axis1=2, axis2=3).transpose(1, 0, 2)
    low, high = (estimate.tensor.diagonal(axis1=1, axis2=2) for estimate in (volume, element))
    own = np.clip(low - harmonic, 0, volume.energy_error)
    roots = np.sqrt(own / np.where(low > 0, low, 1.0))
    error = low * roots * roots.sum(axis=1, keepdims=True) if periodic else own
    low_cut = error + np.minimum(volume.round_off, low - harmonic - own)
    high_rise = np.minimum(element.round_off, arithmetic - high)
    lower = projector @ (volume.tensor - low_cut[:, :, None] * identity) @ projector
    upper = projector @ (element.tensor + high_rise[:, :, None] * identity) @ projector
    return lower, upper


def contacts_may_matter(contrast: float, lower: np.ndarray, upper: np.ndarray) -> bool:
    """Whether a (d, d) bracket is so wide, for this contrast, that contacts at edges and corners may be why."""
    return contrast > MULTIGRID_FROM and bool(
        (upper.diagonal() > lower.diagonal() * (1 + contrast ** (-1 / 6))).any()
    )
