"""Writing a study's HTML report, and the JSON beside it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path, claim
from kappafold._core.report import number, write_report
from kappafold._core.tables import to_json
from kappafold.origami.campaign import Campaign
from kappafold.origami.studies.report import plots, sheet
from kappafold.origami.studies.results import Score


def numbers_beside(report: PathLike) -> Path:
    """The name of the JSON file that goes with a report."""
    if (page := Path(report)).suffix.lower() == ".json":
        raise InputError(f"{page} is the name of the numbers beside the report. Name it {page.stem}.html.")
    return page.with_suffix(".json")


def save_report(path: PathLike, figures: Mapping[str, Any], campaign: Campaign, *, force: bool) -> None:
    """Write the page for a study's `figures` to `path`, and the figures themselves beside it."""
    numbers, about = numbers_beside(path), figures["about"]
    plot_of = plots.BY_TASK | {"markers": partial(sheet.marker_curves, campaign=campaign, about=about)}
    with claim(path, numbers, force=force), atomic_path(numbers, force=force) as temporary:
        temporary.write_text(to_json(figures), encoding="utf-8")
        pictures = {name: plot_of[name](task.details) for name, task in figures["tasks"].items()}
        parts = {
            "figures": pictures,
            "names": plots.NAMES,
            "shown": _shown,
            "best": _best,
            "animation": sheet.animation(campaign, about) if campaign.has_markers else None,
        }
        write_report(
            path, __package__, "study.html", force=force, study=figures, numbers=numbers.name, **parts
        )


def _shown(value: float, unit: str) -> str:
    """A score with its unit."""
    text = number(value, ".1f" if unit == "%" else ".3g")
    return text if value != value else f"{text}{unit}" if unit == "%" else f"{text} {unit}".strip()


def _best(score: Score) -> list[str]:
    """The readouts that win a row to the digits shown, unless all do. Higher percentages and lower errors win."""
    values = {name: value for name, value in score.values.items() if value == value}
    winning = (max if score.unit == "%" else min)(values.values(), default=0)
    winners = [
        name for name, value in values.items() if _shown(value, score.unit) == _shown(winning, score.unit)
    ]
    return winners if len(winners) < len(values) else []
