"""Errors as tables of text, which the terminal and the reports both show."""

import math
from collections.abc import Iterable, Mapping

from kappafold._core.display import Table
from kappafold.micro.dataset.scores import Errors


def percent(share: float) -> str:
    """A share to three significant digits."""
    digits = 2 - math.floor(math.log10(100 * share)) if 0 < share < 1 else 0
    return f"{share:.{digits}%}"


def error_table(title: str, errors: Mapping[str, Errors]) -> Table:
    """A row of errors for each name."""
    rows = [[name, *map(percent, (each.pooled, each.rms, each.worst))] for name, each in errors.items()]
    return Table([title, "pooled error", "per-sample RMS", "worst sample"], rows)


def contrast_table(contrasts: Iterable[float], errors: Iterable[Errors]) -> Table:
    """A row of errors for each contrast."""
    return error_table("contrast", dict(zip(map("{:.4g}".format, contrasts), errors, strict=True)))
