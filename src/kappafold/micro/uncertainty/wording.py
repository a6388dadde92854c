"""A value and its error in words: "5.8 ± 0.4", the largest part, and what would shrink it."""

import math
from collections.abc import Sequence

import numpy as np

from kappafold._core.digits import percent, plus_minus
from kappafold.micro.uncertainty.total import PARTS, TOO_WIDE, Uncertainty

_AIM, _FIRST_AIM = 0.02, 0.1

TOO_SMALL_NOTE = (
    "The sample is too small: a few features or paths decide the result, and another part of the material may lie "
    "outside even this interval."
)
FLAT_NOTE = (
    "This is the result of a 2D material. A 3D material with this section has other paths, and another value."
)

_REMEDIES = {
    "pixels": "--refine 2 (refine=2) about halves it.",
    "segmentation": "A sharper scan with less noise would shrink it. Check the labels with --report.",
    "tiles": "Tiles of twice the size about halve it.",
}


def headline(values: np.ndarray, errors: np.ndarray, names: Sequence[str]) -> str:
    """Such as "5.8 ± 0.4 along y, 5.6 ± 0.4 along x", where `names` are "along y" and "along x"."""
    each = zip(values.tolist(), errors.tolist(), names, strict=True)
    return ", ".join(f"{plus_minus(value, error)} {name}" for value, error, name in each)


def advice(values: np.ndarray, uncertainty: Uncertainty, shape: Sequence[int]) -> str:
    """Sentences that name the largest part of the error, and say what would shrink it. `shape` is the scan's."""
    parts = np.nan_to_num([getattr(uncertainty, name) for name in PARTS])
    shares = np.divide(parts, np.abs(values), out=np.zeros(parts.shape), where=np.abs(values) > 0)
    largest = shares.reshape(len(PARTS), -1).max(axis=1)
    name, share = PARTS[largest.argmax()], float(largest.max())
    if share < 1e-3:
        return ""
    found = f"The largest part of the error is from {name}, up to ±{percent(share)}."
    if name != "sampling":
        return f"{found} {_REMEDIES[name]}"
    aim = _AIM if share > 1.25 * _AIM else float(f"{share / 2:.1g}")
    about = "about"
    if share > TOO_WIDE:  # too few features to extrapolate far from
        found, aim, about = f"{found[:-1]}, so the sample is too small.", _FIRST_AIM, "at least"
    times, long_sides = (share / aim) ** 2, sum(size > 1 for size in shape)
    sides = " x ".join(_two_digits(size * times ** (1 / long_sides)) if size > 1 else "1" for size in shape)
    return (
        f"{found} For ±{percent(aim)}, scan {about} {sides} pixels of this size, or average "
        f"{_two_digits(math.ceil(times))} scans like this one."
    )


def _two_digits(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.0f}"
