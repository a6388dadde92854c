"""Choosing the boundary: periodic only where opposite sides of the image continue each other.

Two layers mismatch by the share of labels in which they differ. In a periodic image the first and last layers
mismatch as neighbours do, and in a cut-out as distant layers do. The choice is by the ratio of those likelihoods.
"""

import math

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.regions import bounding_box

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
    evidence = [_evidence(np.moveaxis(labels, axis, 0)) for axis in range(labels.ndim)]
    found = [min(each, _MOST_FROM_ONE_AXIS) for each in evidence if each is not None]
    return not found or sum(found) > _NEEDED


def _evidence(layers: np.ndarray) -> float | None:
    """The log-likelihood ratio along axis 0, or None if the image does not vary along it."""
    seam = np.count_nonzero(layers[0] != layers[-1]) / layers[0].size
    stride = math.ceil((layers[0].size / _LAYER_PIXELS) ** (1 / (layers.ndim - 1)))
    thinned = layers[(slice(None), *[slice(None, None, stride)] * (layers.ndim - 1))]
    rows = np.ascontiguousarray(thinned).reshape(len(layers), -1)
    neighbours = _mismatch(rows[1:], rows[:-1])
    if not neighbours.any():
        return -math.inf if seam else None
    ratio = _log_ratio(seam, neighbours, rows)
    # A seam no worse than a layer inside may be a feature's straight edge.
    return max(ratio, 1.0 if not seam else -2.0 if seam <= neighbours.max() else -math.inf)


def _log_ratio(seam: float, neighbours: np.ndarray, rows: np.ndarray) -> float:
    count = len(rows)
    # Irregular steps, so that the pairs do not lock on to a regular pattern.
    places = np.arange(2 * _DISTANT_PAIRS) * 0.6180339887 % 1
    first, apart = (places * count).astype(int), np.repeat([count // 2, count * 5 // 16 + 1], _DISTANT_PAIRS)
    # Roots make the scatter about the same for small and large mismatches.
    near, far = np.sqrt(neighbours), np.sqrt(_mismatch(rows[first], rows[(first + apart) % count]))
    means, least_scatter = (float(near.mean()), float(far.mean())), 0.02 * float(far.mean())
    if means[1] <= 1.05 * means[0]:  # as in noise, so that nothing can be told
        return 0.0

    def log_density(distance: float, values: np.ndarray) -> float:
        scatter = math.hypot(values.std(), least_scatter)
        return -(_FREEDOM + 1) / 2 * math.log1p((max(distance, 0) / scatter) ** 2 / _FREEDOM) - math.log(
            scatter
        )

    return log_density(math.sqrt(seam) - means[0], near) - log_density(means[1] - math.sqrt(seam), far)


def _mismatch(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.bitwise_count(np.packbits(one != other, axis=1)).sum(axis=1) / one.shape[1]
