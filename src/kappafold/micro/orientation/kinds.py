"""An oriented image as a few kinds of voxel, each of one phase in one frame.

The solvers then hold a tensor for each kind and a small code for each voxel, however many orientations there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kappafold.micro.orientation.given import Grains, LabelRotations, Orientation

_FEW_BINS, _FINE = 2**14, 256
_COARSE = {2: _FINE, 3: 32, 4: 64}
"""Bins from the middle of a cube's face to its edge, by the vectors' length."""


@dataclass(frozen=True)
class Kinds:
    """Voxel n is of the phase `phases[codes[n]]`, in the frame `frames[codes[n]]`.

    Attributes:
        frames: (kinds, 3, 3), whose columns are the phase's own axes in the array axes (z, y, x).
        turned: (kinds,). Where it is False, the phase's tensor is in array axes as it stands.
        about_a_fibre: whether only the first own axis is known, so that a tensor must be the same all round it.
    """

    codes: np.ndarray
    phases: np.ndarray
    frames: np.ndarray
    turned: np.ndarray
    about_a_fibre: bool = False


def oriented_kinds(
    orientation: Orientation | None, codes: np.ndarray, labels: Sequence[Any], anisotropic: np.ndarray
) -> Kinds | None:
    """None if there is nothing to turn.

    Args:
        codes: each voxel's phase, of which the first have these `labels`.
        anisotropic: for each phase, whether a turn changes it.
    """
    if orientation is None or not anisotropic.any():
        return None
    if isinstance(orientation, LabelRotations):
        frames, places = (
            np.tile(np.eye(3), (len(anisotropic), 1, 1)),
            np.searchsorted(orientation.labels, labels),
        )
        frames[: len(labels)] = orientation.rotations.as_matrix()[
            places.clip(max=len(orientation.labels) - 1), ::-1
        ]
        return Kinds(codes, np.arange(len(frames)), frames, anisotropic)
    chosen = anisotropic[codes]
    if isinstance(orientation, Grains):
        if orientation.rotations is None or orientation.index is None:
            return None
        index, frames = orientation.index[chosen], orientation.rotations.as_matrix()[:, ::-1]
    else:
        chosen, directions = _directions(orientation, codes, chosen)
        if not len(directions):
            return None
        index, means = binned(directions)
        frames = _frames_along(np.pad(means, ((0, 0), (3 - means.shape[1], 0))))
    pairs, own = np.unique(codes[chosen].astype(np.int64) * len(frames) + index, return_inverse=True)
    plain = np.flatnonzero(np.bincount(codes[~chosen], minlength=len(anisotropic)))
    kinds = np.searchsorted(plain, np.arange(len(anisotropic))).astype(
        np.min_scalar_type(len(plain) + len(pairs))
    )[codes]
    kinds[chosen] = len(plain) + own
    return Kinds(
        kinds,
        np.r_[plain, pairs // len(frames)],
        np.r_[np.tile(np.eye(3), (len(plain), 1, 1)), frames[pairs % len(frames)]],
        np.arange(len(plain) + len(pairs)) >= len(plain),
        isinstance(orientation, np.ndarray),
    )


def binned(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of the directions or quaternions (n, 2 to 4) as an index into the unit means of those that nearly agree.

    A vector and its negative count as one. Bins are 0.2 degrees wide, and wider if there would be very many.
    """
    largest = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1)[:, None], axis=1)
    on_cube, width = (vectors / largest).T, vectors.shape[1]
    for steps in (_FINE, _COARSE[width]):
        keys = np.zeros(len(vectors), np.int64)
        for component in on_cube:
            keys = keys * (2 * steps + 1) + np.rint(component * steps).astype(np.int64)
        if len(bins := np.unique(keys)) <= _FEW_BINS:
            break
    index = np.searchsorted(bins, keys)
    means = np.transpose([np.bincount(index, component) for component in on_cube])
    return index, means / np.linalg.norm(means, axis=1, keepdims=True)


def has_direction(directions: np.ndarray) -> np.ndarray:
    """Files mark a voxel without one by zeros or NaN."""
    size = np.einsum("...i,...i->...", directions, directions, dtype=np.float64)
    return (size > 0) & np.isfinite(size)


def _directions(field: np.ndarray, codes: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chosen voxels of phases that have any direction, and theirs. One that lacks it takes the nearest."""
    known = has_direction(field) & chosen
    chosen = (np.bincount(codes[known], minlength=int(codes.max()) + 1) > 0)[codes]
    if np.array_equal(chosen, known):
        return chosen, field[chosen]
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(~known, return_distances=False, return_indices=True)
    return chosen, field[tuple(nearest[:, chosen])]


def _frames_along(directions: np.ndarray) -> np.ndarray:
    """(n, 3, 3) with these unit directions as their first axes. For one in the plane of y and x, so is the second."""
    across = np.cross(directions, np.eye(3)[np.abs(directions).argmin(axis=1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    return np.stack([directions, across, np.cross(directions, across)], axis=2)
