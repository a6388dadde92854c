"""From a campaign sheet to a campaign."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, add_inputs
from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.origami.campaign import Campaign
from kappafold.origami.io.load import is_video, load_run, shared_fps
from kappafold.origami.io.manifest import Faults, Row, read_rows
from kappafold.origami.io.raw import Options
from kappafold.origami.io.read_run import as_it_is
from kappafold.origami.io.shaker_log import read_log, with_drive
from kappafold.origami.io.track_cache import Job, tracked_videos
from kappafold.origami.preparation import Preparation, Scale
from kappafold.origami.processing import pose
from kappafold.origami.recording import Recording
from kappafold.origami.signals import Signals
from kappafold.origami.summary import log_notes
from kappafold.origami.video.colour import Colour
from kappafold.origami.video.search import Crop, Points, Search
from kappafold.origami.video.track import looked_at, named_like

# A wrong option fails every video, and there is no point in tracking hundreds to say so.
_FIRST_FAILURES = 8


def read_sheet(
    path: PathLike,
    *,
    markers: int | None = None,
    colour: Colour = "green",
    fps: float | None = None,
    crop: Crop = None,
    points: Points = None,
    drive_colour: Colour | None = None,
    scale: Scale = None,
    reference: str | Sequence[str] | None = None,
    max_gap_s: float = 0.0,
    drive: str | None = None,
    channels: bool = False,
    cache: PathLike | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: Progress = silent,
) -> Campaign:
    """Track or load every file of a CSV or xlsx sheet that has a `file` column and a column for each label.

    The optional columns `start_s` and `end_s` cut a part from a file, `fps` gives its frame rate, and
    `shaker_log` with `log_offset_s` attaches a drive signal. All runs get the marker names, scale and reference
    frame of the first. One error lists all faults by row.

    Args:
        markers, colour, fps, crop, drive_colour: As for `track`.
        points: As for `track`, in the first video. What lies there is looked for nearby in the others.
        scale: Two markers and the millimetres between them in the first run, such as ("m1", "m7", 240).
        reference: Markers that are fixed in the room. They take out a camera that moved between runs.
        max_gap_s: Fill gaps up to this long.
        drive: The column or variable of each table that holds the drive signal.
        channels: Read tables as plain channels, as by `load_signals`, even where they name an x and a y. Tables
            that name none are read so in any case.
        cache: The folder that keeps the tracks; by default `kappafold-tracks` beside the sheet.
        scheduler: A Dask scheduler's address or client. The videos are sent to its workers.
    """
    path, preparation = (
        Path(path),
        Preparation(
            markers, colour, fps, crop, scale, reference, max_gap_s, points=points, drive_colour=drive_colour
        ),
    )
    rows, labels = read_rows(path)
    add_inputs(file for row in rows for file in (row.file, row.shaker_log))
    search, faults, logs = Search(**preparation.search), Faults(path), lru_cache(8)(read_log)
    folder = path.parent / "kappafold-tracks" if cache is None else Path(cache)
    if search.points and (first := next((row for row in rows if is_video(row.file)), None)):
        with faults.noting(first.number):
            search = looked_at(first.file, search, folder)
    jobs = [(row.file, replace(search, fps=row.fps or fps)) for row in rows]
    firsts: dict[Job, Row] = {}
    for job, row in zip(jobs, rows, strict=True):
        firsts.setdefault(job, row)
    # Whatever is quick to check comes before the tracking.
    for row in {row.shaker_log: row for row in reversed(rows) if row.shaker_log}.values():
        with faults.noting(row.number):
            logs(row.shaker_log)
    whole: dict[Job, Any] = {}
    for done, (job, row) in enumerate(firsts.items()):
        if not is_video(row.file):
            progress("Reading", done / len(firsts))
            with faults.noting(row.number):
                options = Options(row.fps or shared_fps(row.file, fps), drive=drive, channels=channels)
                whole[job] = load_run(row.file, options)
    faults.raise_any()
    videos = {job: row.name for job, row in firsts.items() if job not in whole}
    for done, (job, outcome) in enumerate(tracked_videos(videos, folder, workers, scheduler, progress), 1):
        if isinstance(outcome, Recording):
            log_notes(outcome, job[0])
            whole[job] = outcome
            continue
        stop = done == len(faults.found) + 1 == _FIRST_FAILURES
        faults.add(firsts[job].number, f"{outcome}{' The later videos were not tried.' * stop}")
        if stop:
            break
    whole = {job: whole[job] for job in firsts if job in whole}
    alike = _alike_channels if any(isinstance(run, Signals) for run in whole.values()) else _alike
    whole = alike(whole, firsts, preparation, faults)
    if len({search.fps for _, search in whole}) > 1:
        # Where each row has its own frame rate, none of them is that of a later file.
        whole = {
            job: run.processed({"step": "sheet", "settings": {"fps": None}}) for job, run in whole.items()
        }
    runs = []
    for job, row in zip(jobs, rows, strict=True):
        if job in whole:
            with faults.noting(row.number):
                run, log = _part(whole[job], row), row.shaker_log
                runs.append(with_drive(run, logs(log), row.log_offset_s or 0.0, log.name) if log else run)
    faults.raise_any()
    return Campaign(runs, labels, made_with={"sheet": str(path), **asdict(preparation)})


def _alike(
    whole: dict[Job, Recording], rows: dict[Job, Row], preparation: Preparation, faults: Faults
) -> dict[Job, Recording]:
    """The recordings, in the names, frame and unit of the first that has the usual number of markers."""
    if not whole:
        return {}
    counts = Counter(len(run.markers) for run in whole.values())
    first = max(whole, key=lambda job: counts[len(whole[job].markers)])
    alike, layout = {}, pose(whole[first])
    with faults.noting(rows[first].number):
        model = preparation.apply(whole[first])
        for job, run in whole.items():
            with faults.noting(rows[job].number):
                named = named_like(run, layout, job[0]) if is_video(job[0]) and job != first else run
                ready = preparation.apply(named, layout)
                if (ready.unit, ready.up) != (model.unit, model.up):
                    raise InputError(
                        f"{rows[job].name} is in {ready.unit} with {ready.up} up, and the first run is in "
                        f"{model.unit} with {model.up} up. Export all runs alike."
                    )
                alike[job] = ready
    return alike


def _alike_channels(
    whole: dict[Job, Any], rows: dict[Job, Row], preparation: Preparation, faults: Faults
) -> dict[Job, Any]:
    """The plain channels of each file, in the names and order of the first that has the usual ones."""
    kinds = {job: frozenset(map(str.casefold, getattr(run, "names", ()))) for job, run in whole.items()}
    counts = Counter(kinds.values())
    first, alike = max(whole, key=lambda job: counts[kinds[job]]), {}
    described = {
        job: "channels " + ", ".join(run.names) if kinds[job] else "markers" for job, run in whole.items()
    }
    for job, run in whole.items():
        with faults.noting(rows[job].number):
            if kinds[job] != kinds[first]:
                raise InputError(
                    f"{rows[job].name} has {described[job]}, and {rows[first].name} has {described[first]}."
                )
            if kinds[job]:
                names = whole[first].names
                alike[job] = as_it_is(run if run.names == names else run.select(names), preparation)
    return alike


def _part(run: Any, row: Row) -> Any:
    if row.start_s is None and row.end_s is None:
        return run
    # Times are often noted to the nearest second.
    if row.end_s is not None and row.end_s > (end_s := run.time_s[0] + run.duration_s) + 1:
        raise InputError(f"end_s is {row.end_s:g}, and {row.name} ends at {end_s:.4g} s.")
    return run.between(row.start_s, row.end_s)
