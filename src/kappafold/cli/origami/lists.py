"""Options that take several values: 3,8,13 or 3..18 or a..h."""

import re

from kappafold._core.errors import InputError

_LONGEST_RANGE = 10_000


def names(text: str) -> list[str]:
    """Comma-separated words in lower case, with ranges of letters or whole numbers written out."""
    found = []
    for word in re.split(r"\s*,\s*", text.strip().lower()):
        if ends := re.fullmatch(r"([a-z])\.\.([a-z])", word):
            span = [chr(code) for code in range(ord(ends[1]), ord(ends[2]) + 1)]
        elif ends := re.fullmatch(r"(m?)(\d{1,9})\.\.\1(\d{1,9})", word):
            span = [f"{ends[1]}{n}" for n in range(int(ends[2]), int(ends[3]) + 1)[: _LONGEST_RANGE + 1]]
        else:
            span = [word]
        if not 0 < len(span) <= _LONGEST_RANGE:
            raise InputError(f"The range {word} must rise, and hold at most {_LONGEST_RANGE:,} values.")
        found += span
    return found


def numbers(text: str, option: str) -> list[float]:
    """Comma-separated numbers."""
    words = names(text)
    try:
        return [float(word) for word in words]
    except ValueError as error:
        raise InputError(f"{option} is {text!r}, and must be numbers such as 3,4.5 or 3..18.") from error
