"""The one grammar of options that take several values.

Commas separate items, except inside brackets. Spaces round an item, and empty items, are ignored.

    3,4.5,1e-3      items
    3..18  a..h     every whole number or letter from one to the other; also after a name, as in m1..m7
    0.01:100:17     FROM:TO:COUNT, evenly spaced on a logarithmic scale; only `sweep` takes it
    400x300         sides; only `sides` takes it

Declare an option with `option`, and the command gets the parsed values:

    mass: Annotated[Sequence[float], lists.option(lists.numbers, "--mass", metavar="G")] = (0,)

Or call a parser on a part of an option, with the name that its error should give: `numbers(text, "--where")`.
"""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import typer

from kappafold._core.errors import InputError

_LONGEST_RANGE = 10_000
_ITEM = re.compile(r"(?:\[(?:\[[^][]*\]|[^][])*\]|\([^()]*\)|[^,])+")


def option(parse: Callable[[str], Any], *flags: str, **settings: Any) -> Any:
    """A Typer option whose text goes through `parse`, which may raise an `InputError`.

    Annotate it as a `Sequence`, since Typer takes `list` to mean that the option is repeated. A default that
    is not text is passed on as it is.
    """

    def parser(value: Any) -> Any:
        try:
            return parse(value) if isinstance(value, str) else value
        except InputError as error:
            raise typer.BadParameter(str(error)) from None

    return typer.Option(*flags, parser=parser, **{"metavar": "LIST", **settings})


def items(text: str | None) -> list[str]:
    """The items as they were typed, with no range written out: "1, [2,1]" gives "1" and "[2,1]"."""
    return [item.strip() for item in _ITEM.findall(text or "") if item.strip()]


def names(text: str | None) -> list[str]:
    """The items with their ranges written out, in the letter case that was typed."""
    return [name for item in items(text) for name in _written_out(item)]


def numbers(text: str, what: str = "The value") -> list[float]:
    """At least one number."""
    return _floats(names(text), f"{what} is {text!r}, and must be numbers such as 3,4.5 or 3..18.")


def sweep(text: str, what: str = "The value") -> list[float]:
    """Numbers, of which any item may be a logarithmic FROM:TO:COUNT. Both ends are exact."""
    fault = (
        f"{what} is {text!r}, and must be numbers such as 0.1,10, or FROM:TO:COUNT with ends above 0 and "
        f"2 to {_LONGEST_RANGE:,} steps, such as 0.01:100:17."
    )
    found = []
    for item in names(text) or [""]:
        match _floats(item.split(":"), fault):
            case [number]:
                found.append(number)
            case [first, last, count] if (
                0 < first < math.inf and 0 < last < math.inf and count in range(2, _LONGEST_RANGE + 1)
            ):
                start, span = math.log10(first), math.log10(last) - math.log10(first)
                inner = (10 ** (start + span * step / (count - 1)) for step in range(1, int(count) - 1))
                found += [first, *inner, last]
            case _:
                raise InputError(fault)
    return found


def sides(text: str, what: str = "The value") -> list[float]:
    """Numbers with commas or an x between them: 400,300 or 1280x720."""
    words = items(re.sub("[xX\N{MULTIPLICATION SIGN}]", ",", text))
    return _floats(words, f"{what} is {text!r}, and must be sides such as 400,300 or 400x300.")


def records(text: str, form: str, what: str = "The value") -> list[list[float]]:
    """Items that each have the fields of `form`: "4:2:5,6:1:5" for the form "HZ:MM:S"."""
    fault = f"{what} is {text!r}, and each part must be numbers in the form {form}."
    found = [_floats(item.split(":"), fault) for item in items(text)]
    if {len(record) for record in found} != {form.count(":") + 1}:
        raise InputError(fault)
    return found


def pairs(texts: Iterable[str] | None, what: str, example: str) -> dict[str, str]:
    """The NAME=VALUE texts of a repeated option. A name may come only once."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value):
            raise InputError(f"{what} is given {text!r}, and needs the form {example}.")
        if found.setdefault(name, value) != value:
            raise InputError(f"{what} is given {name} twice. Give it once, in the form {example}.")
    return found


def _floats(words: list[str], fault: str) -> list[float]:
    try:
        return [float(word) for word in words or [""]]
    except ValueError:
        raise InputError(fault) from None


def _written_out(item: str) -> list[str]:
    if ends := re.fullmatch(r"([a-z])\.\.([a-z])", item, re.IGNORECASE | re.ASCII):
        last = ends[2].upper() if ends[1].isupper() else ends[2].lower()
        span = [chr(code) for code in range(ord(ends[1]), ord(last) + 1)]
    elif ends := re.fullmatch(r"([a-z_]*)(\d{1,9})\.\.\1(\d{1,9})", item, re.IGNORECASE):
        span = [f"{ends[1]}{n}" for n in range(int(ends[2]), int(ends[3]) + 1)[: _LONGEST_RANGE + 1]]
    else:
        return [item]
    if not 0 < len(span) <= _LONGEST_RANGE:
        raise InputError(f"The range {item} must rise, and hold at most {_LONGEST_RANGE:,} values.")
    return span
