"""The values in a file as labels, and the thresholds that a user may name."""

from collections.abc import Iterator, Sequence

import numpy as np

from kappafold._core.errors import InputError

Threshold = float | Sequence[float] | str
"""One or more levels, as numbers or as text such as "90,170", or "auto" or "otsu"."""

_CHUNK = 2**20
_MOST_COUNTED = 2**16
_FEW = 6
_REMEDY = (
    "give --threshold auto, or --threshold with the level at which the brighter phase starts (threshold=)"
)


def levels_as_labels(values: np.ndarray, max_phases: int | None) -> np.ndarray:
    """A segmented image's values in the smallest unsigned type. Shades between 0 and 1 become 0 to 255.

    `max_phases` is None for whole numbers that are known to be labels.
    """
    if max_phases is None:
        levels = np.array([values.min(), values.max()])
    elif len(levels := _levels(values, max(max_phases, _MOST_COUNTED))) > max_phases:
        count = f"{len(levels):,}" if len(levels) <= _MOST_COUNTED else f"more than {_MOST_COUNTED:,}"
        raise InputError(
            f"It has {count} levels, so it looks like a grey-scale scan and not like a map of phases. "
            f"To segment it, {_REMEDY}. "
            "If every level is a phase, give each a value (max_phases= in Python)."
        )
    if levels[0] < 0:
        raise InputError(
            f"It holds the negative value {levels[0]:g}, and labels start at 0. To split it, {_REMEDY}."
        )
    if values.dtype.kind == "f" and ((levels % 1).any() or levels[-1] > 2**53):
        if levels[-1] > 1 or len(np.unique(np.rint(levels * 255))) < len(levels):
            raise InputError(
                f"Its levels ({', '.join(f'{level:g}' for level in levels[:8])}) are not whole-number "
                f"labels. To split it into phases, {_REMEDY}."
            )
        labels = np.empty(values.shape, np.uint8)
        for part, out in zip(_chunks(values), _chunks(labels), strict=True):
            out[:] = np.rint(part * 255)
        return labels
    return values.astype(np.min_scalar_type(int(levels[-1])), copy=False)


def threshold_levels(threshold: Threshold) -> np.ndarray | str:
    """The levels in ascending order, or the name of the method that finds them."""
    if isinstance(threshold, str) and (method := threshold.strip().casefold()) in ("auto", "otsu"):
        return method
    try:
        levels = np.array(threshold.split(",") if isinstance(threshold, str) else threshold, float).ravel()
        if levels.size and np.isfinite(levels).all() and (np.diff(levels) > 0).all():
            return levels
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The threshold {threshold!r} must be a number, ascending numbers such as 90,170, auto or otsu."
    )


def otsu(values: np.ndarray) -> float:
    """The level at which the brighter of Otsu's two classes starts."""
    from skimage.filters import threshold_otsu

    low, high = float(values.min()), float(values.max())
    if low == high:
        raise InputError(
            f"Every pixel is {low:g}, so Otsu's method has nothing to split. Give a number instead."
        )
    whole = values.dtype.kind != "f" and high - low < _MOST_COUNTED
    edges = np.arange(low, high + 2) if whole else np.linspace(low, high, 4097)
    counts = sum(
        np.histogram(part.astype(float), len(edges) - 1, (low, edges[-1]))[0] for part in _chunks(values)
    )
    return float(edges[int(threshold_otsu(hist=np.asarray(counts))) + 1])


def without_gaps(values: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """`values` with none that is NaN or infinite. Inside the mask that is an error, as it belongs to no phase."""
    if values.dtype.kind != "f" or all(np.isfinite(part).all() for part in _chunks(values)):
        return values
    gaps = ~np.isfinite(values)
    if bad := np.count_nonzero(gaps if mask is None else gaps & mask):
        raise InputError(
            f"{bad:,} of its pixels are NaN or infinite. "
            "Give them a value, or leave them out with --crop (crop=) or --mask (mask=)."
        )
    return np.where(gaps, values[~gaps].min(), values)


def _levels(values: np.ndarray, most: int) -> np.ndarray:
    """The distinct values in ascending order. The search stops once it has found more than `most`."""
    levels = values.ravel()[:1]
    for part in _chunks(values):
        # Counting the few levels that a map of phases has is much faster than sorting.
        known = {*levels.tolist(), part.min().item(), part.max().item()} if len(levels) <= _FEW else ()
        if known and sum(np.count_nonzero(part == level) for level in known) == part.size:
            levels = np.array(sorted(known), values.dtype)
        else:
            # It is also mostly long runs, so only the places where it changes are sorted.
            levels = np.unique(np.concatenate([levels, part[:1], part[1:][part[1:] != part[:-1]]]))
        if len(levels) > most:
            break
    return levels


def _chunks(values: np.ndarray) -> Iterator[np.ndarray]:
    """Views of a contiguous array, so that temporary arrays stay small."""
    flat = values.ravel()
    return (flat[start : start + _CHUNK] for start in range(0, flat.size, _CHUNK))
