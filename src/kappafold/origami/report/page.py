"""Writing a study's HTML report, and the JSON beside it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path, check_writable
from kappafold._core.report import write_report
from kappafold._core.tables import to_json
from kappafold.origami.report import plots, sheet
from kappafold.origami.studies.study import Study


def check_report(path: PathLike, *, force: bool) -> Path:
    """Raise unless the report and its JSON may both be written, and return the JSON's path."""
    page = check_writable(path, force=force)
    if page.suffix.lower() == ".json":
        raise InputError(
            f"{page} is the name of the numbers beside the report. Name the report {page.stem}.html."
        )
    return check_writable(page.with_suffix(".json"), force=force)


def save_report(study: Study, path: PathLike, *, force: bool) -> None:
    """Write the page to `path`, and its numbers to the same name with the suffix .json."""
    numbers = check_report(path, force=force)
    drawers = _drawers(study)
    with atomic_path(numbers, force=force) as temporary:
        temporary.write_text(to_json(study.figures), encoding="utf-8")
        write_report(
            path,
            __package__,
            "study.html",
            force=force,
            study=study,
            figures={name: drawers[name](task.details) for name, task in study.tasks.items()},
            names=plots.NAMES,
            animation=sheet.animation(study),
            numbers=numbers.name,
        )


def _drawers(study: Study) -> dict[str, Callable[[plots.Details], Figure]]:
    def mass_errors(details: plots.Details) -> Figure:
        return plots.error_curves({"mass": details})

    return {
        "unseen_masses": plots.against_truth,
        "training_pairs": plots.pair_matrix,
        "weight_by_frequency": mass_errors,
        "weight_by_position": mass_errors,
        "left_or_right": plots.side_matrix,
        "frequency_recognition": plots.traces,
        "amplitude_recognition": plots.traces,
        "weight_and_side": plots.against_truth,
        "weight_and_frequency": plots.against_truth,
        "payload_effect": plots.error_curves,
        "markers": partial(sheet.marker_curves, study=study),
        "other_labels": plots.against_truth,
    }
