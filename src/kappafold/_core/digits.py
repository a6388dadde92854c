"""Numbers to the digits that their errors support."""

import math

_MOST_DIGITS = 6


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


def percent(share: float) -> str:
    """A share to two digits, such as "7.1%"."""
    return "-" if share != share else f"{float(f'{100 * share:.2g}'):g}%"


def _place(value: float, error: float) -> int:
    """The power of ten of the last digit to show."""
    own = math.floor(math.log10(error / 2.95))
    return max(own, math.floor(math.log10(abs(value))) + 1 - _MOST_DIGITS) if value else own


def significant(value: float, digits: int) -> str:
    """To that many digits, with an exponent only where it is tiny or huge: "27400", not "2.74e+04"."""
    return f"{float(f'{value:.{digits}g}'):.9g}"
