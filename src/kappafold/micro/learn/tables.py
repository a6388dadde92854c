"""Errors as tables of text, which the terminal and the reports both show."""

import math
from collections.abc import Mapping

from kappafold.micro.dataset.scores import Errors
from kappafold.micro.learn.mining.trial import Trial
from kappafold.micro.report.tables import Table


def percent(share: float) -> str:
    """A share to three significant digits."""
    digits = 2 - math.floor(math.log10(100 * share)) if 0 < share < 1 else 0
    return f"{share:.{digits}%}"


def error_table(title: str, errors: Mapping[str, Errors]) -> Table:
    """A row of errors for each name."""
    rows = [[name, *map(percent, (each.pooled, each.rms, each.worst))] for name, each in errors.items()]
    return Table([title, "pooled error", "per-sample RMS", "worst sample"], rows)


def contrast_table(errors: Mapping[float, Errors]) -> Table:
    """A row of errors for each contrast."""
    return error_table("contrast", {f"{contrast:.4g}": each for contrast, each in errors.items()})


def trial_table(trials: Mapping[str, Trial]) -> Table:
    """A row for each trial, with the means over its seeds."""
    header = [
        "descriptors",
        "count",
        "pooled error",
        "sd over seeds",
        "per-sample RMS",
        "worst sample",
        "within 1.96 sigma",
    ]
    rows = []
    for name, trial in trials.items():
        shares = (trial.pooled.mean(), trial.spread, trial.rms.mean(), trial.worst.mean(), trial.coverage)
        rows.append([name, str(len(trial.features)), *map(percent, shares)])
    return Table(header, rows)
