"""Checks of the numbers that describe a simulation."""

import math
from numbers import Real
from typing import Any

from kappafold._core.errors import InputError


def require_positive(*, or_zero: bool = False, **values: Any) -> None:
    """Raise unless each value is a finite number above zero."""
    for name, value in values.items():
        if not (
            isinstance(value, Real)
            and math.isfinite(value)
            and (float(value) > 0 or (or_zero and value == 0))
        ):
            raise InputError(
                f"{name} is {value}, and must be a number {'from 0 up' if or_zero else 'above 0'}."
            )
