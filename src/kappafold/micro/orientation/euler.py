"""Grains from a map of Bunge's Euler angles, as EBSD gives it."""

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.labels import count_labels, encode
from kappafold.micro.orientation.given import Grains
from kappafold.micro.orientation.kinds import binned

_MOST_RADIANS = 12.6
"""EDAX marks a point that was not indexed by 4 pi."""


def grains_of_angles(numbers: np.ndarray, angles: np.ndarray) -> Grains:
    """From each voxel's grain and its `angles` (*shape, 3), in radians or, if they are too large for that, degrees."""
    from scipy.spatial.transform import Rotation

    if not np.isfinite(angles).all():
        raise InputError(
            "Some of its Euler angles are not numbers. Fill them, or read it with --orientation none (orientation=)."
        )
    degrees, present = bool(np.abs(angles).max() > _MOST_RADIANS), sorted(count_labels(numbers))
    index, by_grain = encode(numbers, present), np.empty((len(present), 3), angles.dtype)
    by_grain[index] = angles
    if np.array_equal(by_grain[index], angles):
        return Grains(numbers, Rotation.from_euler("ZXZ", by_grain, degrees), index=index)
    index, means = binned(Rotation.from_euler("ZXZ", angles.reshape(-1, 3), degrees).as_quat())
    return Grains(numbers, Rotation.from_quat(means), index=index.reshape(numbers.shape).astype(np.int32))
