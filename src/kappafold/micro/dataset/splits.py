"""Keeping a microstructure, with its shifted, turned and mirrored copies, on one side of every split."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.notices import notices
from kappafold.micro.dataset.dataset import Dataset

MIN_MICROSTRUCTURES = 10


def microstructure_keys(images: Iterable[np.ndarray]) -> np.ndarray:
    """(n, 4) sums that such copies of a 2D or 3D image share, and other images hardly ever.

    They are its volume, its interfaces along the axes and along the diagonals, and the cubes of its lines' sums.
    """
    keys = []
    for image in images:
        axes = range(image.ndim)
        shifted = [np.roll(image, 1, axis) for axis in axes]
        straight = sum(np.count_nonzero(image != each) for each in shifted)
        diagonal = sum(
            np.count_nonzero(shifted[a] != shifted[b]) + np.count_nonzero(image != np.roll(shifted[a], 1, b))
            for a, b in combinations(axes, 2)
        )
        cubes = sum((image.sum(axis, np.uint32).astype(np.int64) ** 3).sum() for axis in axes)
        keys.append((np.count_nonzero(image), straight, diagonal, cubes))
    return np.array(keys)


def split(dataset: Dataset, keys: np.ndarray, shares: Sequence[float], seed: int) -> list[np.ndarray]:
    """The rows of each share of the microstructures: at random, or for scans in their order.

    Neighbouring slices and overlapping crops are nearly alike, and a model would do too well on them. So all shares
    but the first are one run of scans. That lies in the middle, in case they are sorted by what they show.
    """
    distinct, firsts, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    if len(distinct) < MIN_MICROSTRUCTURES:
        raise InputError(
            f"{dataset.path} has {len(distinct)} different microstructures. Training needs at least "
            f"{MIN_MICROSTRUCTURES}, and thousands to be accurate: make more with micro dataset."
        )
    ends = np.round(np.cumsum(shares)[:-1] * len(distinct)).astype(int)
    if dataset.boundary == "plates":
        order = np.roll(np.argsort(firsts), ends[0] // 2)
    else:
        order = np.random.default_rng(seed).permutation(len(distinct))
    return [np.flatnonzero(np.isin(groups, part)) for part in np.split(order, ends)]


def unseen_rows(dataset: Dataset, seen: np.ndarray) -> np.ndarray:
    """The rows of `dataset` whose keys are not among those `seen` in training."""
    known = set(map(tuple, seen.tolist()))
    rows = np.flatnonzero([tuple(key) not in known for key in microstructure_keys(dataset).tolist()])
    if not len(rows):
        raise InputError(
            f"Every image of {dataset.path} was used in training. Make a test set with another --seed."
        )
    if left_out := len(dataset) - len(rows):
        notices.warning("%d images of %s were used in training, and are left out.", left_out, dataset.path)
    return rows
