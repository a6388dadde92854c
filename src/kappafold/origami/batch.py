"""Runs in files: a campaign to train on, and a readout's estimates for many new ones."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kappafold._core.errors import InputError, KappafoldError
from kappafold._core.progress import Progress, silent
from kappafold._core.stored import open_stored, stored_kind
from kappafold.origami.campaign import KIND, VERSION, Campaign, load_campaign
from kappafold.origami.labels import labels_to_learn
from kappafold.origami.preparation import settings_of
from kappafold.origami.readout.model import Prediction, Readout, Timeline
from kappafold.origami.signals import index_of, indices_of


def open_campaign(path: Path, **options: Any) -> Campaign:
    """A stored campaign, or the runs of a sheet, which is read with the options of `read_sheet`."""
    if stored_kind(path):
        return load_campaign(path)
    from kappafold.origami.io.read_sheet import read_sheet

    return read_sheet(path, **options)


def picked(campaign: Campaign, wanted: Mapping[str, Sequence[str]]) -> Campaign:
    """The runs whose labels have the `wanted` values, as a user typed them. Some run must have each."""
    for name, texts in wanted.items():
        values: list[Any] = list(texts)
        if name in campaign.labels and campaign.labels[name].dtype.kind == "f":
            with suppress(ValueError):
                values = list(map(float, texts))
        for text, value in zip(texts, values, strict=True):
            if not campaign.where(**{name: value}):
                raise InputError(f"No run has {name} {text}. Check --where against the labels.")
        campaign = campaign.where(**{name: values})
    return campaign


def labels_in(campaign: Campaign, asked: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The `asked` labels, or else the usual ones, and the channels that must then be left out.

    A name that is no column may be one of the runs' channels, or "drive". It is then a series in time.
    """
    runs, series, hidden = [run.signals() for run in campaign], {}, []
    for name in (name for name in asked if name not in campaign.labels):
        if (channel := index_of(name, runs[0].names)) is not None:
            hidden.append(runs[0].sensors[channel // runs[0].by_sensor.shape[2]])
            series[name] = [run.values[:, indices_of([name], run.names, "channel")[0]] for run in runs]
        elif (
            name.casefold() in ("drive", str(settings_of(runs[0]).get("drive")).casefold())
            and runs[0].drive is not None
        ):
            series[name] = [run.drive for run in runs]
    columns = [name for name in asked if name not in series]
    labels = series | (labels_to_learn(campaign.labels, columns) if columns or not series else {})
    return {name: labels[name] for name in asked or labels}, hidden


def count_runs(files: Sequence[Path]) -> int:
    """How many outcomes `estimate_files` gives: one for each run of a campaign, and for each other file."""
    count = len(files)
    for path in files:
        with suppress(InputError), open_stored(path, KIND, VERSION) as file:
            count += len(file["runs"]) - 1
    return count


def estimate_files(
    readout: Readout,
    files: Sequence[Path],
    *,
    windows: bool,
    exclude: Sequence[str] = (),
    progress: Progress = silent,
    **tracking: Any,
) -> Iterator[tuple[str, Prediction | Timeline | Exception]]:
    """The name of each run in `files`, with its estimates or with the error that prevented them.

    Videos are tracked as the training videos were, but for the settings that `tracking` gives anew.
    """
    settings = readout.settings | tracking
    for file in files:
        try:
            if stored_kind(file) == KIND:
                runs = {f"{file}, run {number}": run for number, run in enumerate(load_campaign(file), 1)}
            else:
                from kappafold.origami.io.read_run import read_run

                runs = {str(file): read_run(file, **settings, progress=progress)}
        except (KappafoldError, OSError) as error:
            yield str(file), error
            continue
        for name, run in runs.items():
            try:
                yield name, (readout.follow if windows else readout.predict)(run, exclude=exclude)
            except InputError as error:
                yield name, InputError(f"{name}: {error}")
