"""A voxel's size and its unit, as users state them."""

import re
from typing import Any

import numpy as np

from kappafold._core.errors import InputError

MAX_ASPECT = 1e3

INCH_M = 0.0254

_METRES = {
    r"m|met(er|re)s?": 1.0,
    r"cm|centimet(er|re)s?": 1e-2,
    r"mm|millimet(er|re)s?": 1e-3,
    r"[u\N{GREEK SMALL LETTER MU}]m|\\u00b5m|microns?|micromet(er|re)s?": 1e-6,
    r"nm|nanomet(er|re)s?": 1e-9,
    r"\N{LATIN SMALL LETTER A WITH RING ABOVE}|\\u00c5|angstroms?": 1e-10,
    r"pm|picomet(er|re)s?": 1e-12,
    r"in|inch(es)?": INCH_M,
}
_SIZE = re.compile(r"\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*(.*?)\s*", re.IGNORECASE)


def metres_in(unit: str) -> float | None:
    """The length of a unit such as "µm" or "micron", or None if it is no known length."""
    name = unit.strip().casefold()
    return next((metres for names, metres in _METRES.items() if re.fullmatch(names, name)), None)


def checked_spacing(
    spacing: Any, dimensions: int, unit: str | None = None
) -> tuple[tuple[float, ...], str | None]:
    """A voxel's size along each axis, and "m" if the text of `spacing` or else `unit` says what they measure.

    The sizes are then in metres. A unit is never guessed from a size.
    """
    numbers, units = _parsed(spacing) if isinstance(spacing, str) else (spacing, [])
    units = units or ([] if unit is None else [unit])
    try:
        sizes = np.broadcast_to(np.asarray(numbers, np.float64), dimensions)
    except (TypeError, ValueError):
        raise InputError(
            f"spacing is {spacing!r}, and must be one size, or one for each of {dimensions} axes, such as 1.3um."
        ) from None
    scales = [metres_in(str(each)) for each in units]
    if None in scales:
        raise InputError(
            f"The spacing's unit is {units[scales.index(None)]!r}, and must be a length: m, cm, mm, um, nm or pm."
        )
    sizes = sizes * np.array(scales or 1.0, float)
    if not (np.isfinite(sizes).all() and sizes.min() > 0 and sizes.max() <= MAX_ASPECT * sizes.min()):
        raise InputError(
            f"spacing is {spacing!r}, and must be positive sizes within a factor of {MAX_ASPECT:g}."
        )
    return tuple(sizes.tolist()), "m" if units else None


def _parsed(text: str) -> tuple[list[str], list[str]]:
    """The sizes, and their units: none, one at the end for all, or one for each."""
    if re.fullmatch(r"\s*\d+,\d+\s*[^\d\s,.][^\d,]*", text):
        raise InputError(
            f"spacing is {text!r}, which may be one size with a decimal comma or two sizes. "
            "Write a point, as in 1.3um, or a unit for each, as in 1um,3um."
        )
    items = [_SIZE.fullmatch(item) for item in re.split("[,xX\N{MULTIPLICATION SIGN}]", text) if item.strip()]
    numbers, units = ([item[part] if item else "" for item in items] for part in (1, 2))
    if any(units[:-1]) and not all(units):
        raise InputError(
            f"spacing is {text!r}, and must have a unit after each size, or only after the last."
        )
    return numbers, [each for each in units if each]
