"""A value and its error in words: "5.8 ± 0.4", the largest part, and what would shrink it."""

import math
from collections.abc import Sequence

import numpy as np

from kappafold.micro.uncertainty.total import PARTS, Uncertainty

_AIM = 0.02
_MOST_DIGITS = 6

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


def rounded(value: float, error: float, spare: int = 0) -> str:
    """`value` to the last digit that is shown of `error`, and `spare` more. Five digits if that is 0 or unknown."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return "-" if value != value else f"{value:.5g}"
    place, power = _place(value, error), math.floor(math.log10(max(abs(value), error)))
    if -4 <= power < 6:
        return f"{round(value, spare - place):z.{max(spare - place, 0)}f}"
    return f"{value / 10.0**power:z.{power + spare - place}f}e{power:+03d}"


def plus_minus(value: float, error: float) -> str:
    """Such as "5.8 ± 0.4" or "(1.23 ± 0.12)e-12". The error has one digit, or two if it starts with 1 or 2."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return rounded(value, error)
    error = max(error, 10.0 ** _place(value, error))
    digits, _, power = rounded(value, error).partition("e")
    width = round(error, -_place(value, error)) / 10.0 ** int(power or 0)
    text = f"{digits} ± {width:.{len(digits.partition('.')[2])}f}"
    return f"({text})e{power}" if power else text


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
    times, long_sides = (share / aim) ** 2, sum(size > 1 for size in shape)
    sides = " x ".join(_two_digits(size * times ** (1 / long_sides)) if size > 1 else "1" for size in shape)
    return (
        f"{found} For ±{percent(aim)}, scan about {sides} pixels of this size, or average "
        f"{_two_digits(math.ceil(times))} scans like this one."
    )


def percent(share: float) -> str:
    """A share to two digits, such as "7.1%"."""
    return "-" if share != share else f"{float(f'{100 * share:.2g}'):g}%"


def _place(value: float, error: float) -> int:
    """The power of ten of the last digit to show."""
    own = math.floor(math.log10(error / 2.95))
    return max(own, math.floor(math.log10(abs(value))) + 1 - _MOST_DIGITS) if value else own


def _two_digits(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.0f}"
