"""Choosing the boundary: periodic only where opposite sides of the image continue each other.

Two layers mismatch by the share of labels in which they differ. In a periodic image the first and last layers
mismatch as neighbours do, and in a cut-out as distant layers do. The choice is by the ratio of those likelihoods.
"""

import math
from typing import Any

import numpy as np
from numba import uint64

from kappafold._core.compiled import inlined, kernel
from kappafold._core.errors import InputError
from kappafold.micro.regions import bounding_box
from kappafold.micro.solver.grid import along

_NEEDED, _MOST_FROM_ONE_AXIS = 0.5, 4.0
"""Log-likelihood ratios. One seamless axis must not outvote another that is plainly cut."""

_FREEDOM = 10
"""Of Student's distribution, as a few layers mismatch far more than the rest."""

_LAYER_PIXELS, _DISTANT_PAIRS = 4096, 32


def checked_boundary(boundary: str) -> str:
    if boundary not in ("auto", "periodic", "plates"):
        raise InputError(f"boundary is {boundary!r}, and must be auto, periodic or plates.")
    return boundary


def is_periodic(labels: np.ndarray, boundary: str = "auto", mask: np.ndarray | None = None) -> bool:
    """Whether to wrap the image round: as `boundary` says, or else as its seams suggest.

    With a `mask`, those are the seams of the box that it keeps. Any other shape is no periodic cell.
    """
    if boundary != "auto":
        return boundary == "periodic"
    if mask is not None:
        box = bounding_box(mask)
        return bool(mask[box].all()) and _is_seamless(labels[box])
    return _is_seamless(labels) and framed_box(labels) is None


def has_blank_border(labels: np.ndarray) -> bool:
    """Whether one label runs all round a picture or a volume."""
    axes = [axis for axis, size in enumerate(labels.shape) if size > 1]
    return len(axes) > 1 and all((labels.take([0, -1], axis) == labels.flat[0]).all() for axis in axes)


def framed_box(labels: np.ndarray) -> tuple[slice, ...] | None:
    """The box inside a blank border that cuts through the features, or None.

    A periodic cell may have a blank margin too. But that margin is wide or uneven, and each side of the box inside
    it touches just one feature, unless it holds a regular array, whose sides match.
    """
    blank, axes = labels.flat[0], [axis for axis, size in enumerate(labels.shape) if size > 1]
    if not has_blank_border(labels):
        return None
    from scipy import ndimage

    boxes = ndimage.find_objects((labels != blank).view(np.uint8))
    if not boxes:
        return None
    inside = labels[boxes[0]]
    sides = [inside.take(end, axis) for axis in axes for end in (0, -1)]
    regions = [sum(ndimage.label(side == label)[1] for label in np.unique(side)) for side in sides]
    # A feature cuts a line in three, and a plane in two.
    features = (np.mean(regions) - 1) / (2 if len(axes) == 2 else 1)
    widths = np.array([(boxes[0][axis].start, labels.shape[axis] - boxes[0][axis].stop) for axis in axes])
    drawn = (widths == widths.min()).mean() >= 0.75 and widths.min() <= 2 + 0.02 * max(labels.shape)
    cut = features > 1.5 or (drawn and ndimage.label(inside != blank)[1] + (blank not in inside) > 1)
    return boxes[0] if cut and not _is_seamless(inside) else None


def _is_seamless(labels: np.ndarray) -> bool:
    evidence = [_evidence(labels, axis) for axis in range(labels.ndim)]
    found = [min(each, _MOST_FROM_ONE_AXIS) for each in evidence if each is not None]
    return not found or sum(found) > _NEEDED


def _evidence(labels: np.ndarray, axis: int) -> float | None:
    """The log-likelihood ratio along `axis`, or None if the image does not vary along it."""
    first, last = labels[along(axis, 0)], labels[along(axis, -1)]
    seam = np.count_nonzero(first != last) / first.size
    stride = math.ceil((first.size / _LAYER_PIXELS) ** (1 / (labels.ndim - 1)))
    thinned = labels[tuple(slice(None, None, 1 if other == axis else stride) for other in range(labels.ndim))]
    layers = np.ascontiguousarray(thinned).reshape(math.prod(thinned.shape[:axis]), labels.shape[axis], -1)
    worst, *roots = _mismatches(layers)
    if not worst:
        return -math.inf if seam else None
    # A seam no worse than a layer inside may be a feature's straight edge.
    return max(_log_ratio(math.sqrt(seam), *roots), 1.0 if not seam else -2.0 if seam <= worst else -math.inf)


def _log_ratio(seam: float, near: float, near_std: float, far: float, far_std: float) -> float:
    """From the roots of mismatches, which scatter about as much where they are small as where they are large."""
    if far <= 1.05 * near:  # as in noise, so that nothing can be told
        return 0.0

    def log_density(distance: float, std: float) -> float:
        scatter = math.hypot(std, 0.02 * far)
        tail = math.log1p((max(distance, 0) / scatter) ** 2 / _FREEDOM)
        return -(_FREEDOM + 1) / 2 * tail - math.log(scatter)

    return log_density(seam - near, near_std) - log_density(far - seam, far_std)


@kernel
def _mismatches(layers: Any) -> tuple[float, ...]:
    """Along the middle axis: the most that neighbours mismatch, and their roots' mean and std. Then distant layers'."""
    before, count, behind = layers.shape
    differing, flat = np.zeros(count, np.uint32), layers.ravel()
    if behind == 1:  # layer by layer, the loop would not vectorise
        for row in layers.reshape(before, count):
            for at in range(count - 1):
                differing[at] += row[at] != row[uint64(at + 1)]
    else:
        for at in range(count - 1):
            differing[at] = _differing(flat, layers.shape, at, at + 1)
    if not differing.max():
        return 0.0, 0.0, 0.0, 0.0, 0.0
    near, far = differing[:-1] / (before * behind), np.empty(2 * _DISTANT_PAIRS)
    for pair in range(len(far)):
        # Irregular steps, so that the pairs do not lock on to a regular pattern.
        at, apart = (
            int(pair * 0.6180339887 % 1 * count),
            count // 2 if pair < _DISTANT_PAIRS else count * 5 // 16 + 1,
        )
        far[pair] = math.sqrt(_differing(flat, layers.shape, at, (at + apart) % count) / (before * behind))
    return near.max(), np.sqrt(near).mean(), np.sqrt(near).std(), far.mean(), far.std()


@inlined
def _differing(flat: Any, shape: tuple[int, int, int], one: int, other: int) -> int:
    (before, count, behind), total = shape, 0
    for start in range(0, before * count, count):
        for at in range(behind):
            total += flat[uint64((start + one) * behind + at)] != flat[uint64((start + other) * behind + at)]
    return total
