"""From a campaign sheet to a campaign."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.origami.campaign import Campaign
from kappafold.origami.io.load import is_video, load
from kappafold.origami.io.manifest import Faults, Row, read_rows
from kappafold.origami.io.read_run import Preparation, Scale
from kappafold.origami.io.shaker_log import read_log, with_drive
from kappafold.origami.io.track_cache import tracked_videos
from kappafold.origami.processing import pose
from kappafold.origami.recording import Recording
from kappafold.origami.video.colour import Colour
from kappafold.origami.video.track import Crop, Search, log_notes, named_like

# A wrong option fails every video, and there is no point in tracking hundreds to say so.
_FIRST_FAILURES = 8

_Key = tuple[Path, float | None]


def read_sheet(
    path: PathLike,
    *,
    markers: int | None = None,
    colour: Colour = "green",
    fps: float | None = None,
    crop: Crop = None,
    scale: Scale = None,
    reference: str | Sequence[str] | None = None,
    max_gap_s: float = 0.0,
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
        markers, colour, fps, crop: As for `track`.
        scale: Two markers and the millimetres between them in the first run, such as ("m1", "m7", 240).
        reference: Markers that are fixed in the room. They take out a camera that moved between runs.
        max_gap_s: Fill gaps up to this long.
        cache: The folder that keeps the tracks; by default `kappafold-tracks` beside the sheet.
        scheduler: A Dask scheduler's address or client. The videos are sent to its workers.
    """
    path = Path(path)
    search, preparation = (
        Search.checked(markers, colour, fps, crop),
        Preparation.checked(scale, reference, max_gap_s),
    )
    rows, labels = read_rows(path)
    rows = [replace(row, fps=row.fps or search.fps) for row in rows]
    faults = Faults(path)
    firsts: dict[_Key, Row] = {}
    for row in rows:
        firsts.setdefault((row.file, row.fps), row)
    logs = lru_cache(8)(read_log)
    whole: dict[_Key, Recording] = {}
    # Whatever is quick to check comes before the tracking.
    for log, row in {row.shaker_log: row for row in reversed(rows) if row.shaker_log}.items():
        with faults.noting(row.number):
            logs(log)
    for done, (key, row) in enumerate(firsts.items()):
        if not is_video(row.file):
            progress("Reading", done / len(firsts))
            with faults.noting(row.number):
                whole[key] = load(row.file, fps=row.fps)
    faults.raise_any()
    videos = {key: row for key, row in firsts.items() if key not in whole}
    folder = path.parent / "kappafold-tracks" if cache is None else Path(cache)
    whole |= _tracked(videos, search, faults, folder, workers, scheduler, progress)
    whole = _alike({key: whole[key] for key in firsts if key in whole}, firsts, search, preparation, faults)
    runs = []
    for row in rows:
        if run := whole.get((row.file, row.fps)):
            with faults.noting(row.number):
                run = _part(run, row)
                if row.shaker_log:
                    run = with_drive(run, logs(row.shaker_log), row.log_offset_s or 0.0, row.shaker_log.name)
                runs.append(run)
    faults.raise_any()
    return Campaign(runs, labels, made_with={"sheet": str(path), **asdict(search), **asdict(preparation)})


def _tracked(
    videos: dict[_Key, Row],
    search: Search,
    faults: Faults,
    folder: Path,
    workers: int | None,
    scheduler: Scheduler,
    progress: Progress,
) -> dict[_Key, Recording]:
    rows = {(row.file, replace(search, fps=row.fps)): row for row in videos.values()}
    names = {job: row.name for job, row in rows.items()}
    tracked, failures = {}, 0
    for job, outcome in tracked_videos(names, folder, workers, scheduler, progress):
        if isinstance(outcome, Recording):
            log_notes(outcome)
            tracked[job[0], job[1].fps] = outcome
            continue
        failures += 1
        stop = failures == _FIRST_FAILURES and not tracked
        faults.add(rows[job].number, f"{outcome}{' The later videos were not tried.' * stop}")
        if stop:
            break
    return tracked


def _alike(
    whole: dict[_Key, Recording],
    rows: dict[_Key, Row],
    search: Search,
    preparation: Preparation,
    faults: Faults,
) -> dict[_Key, Recording]:
    """The recordings, in the names, frame and unit of the first that has the usual number of markers."""
    if not whole:
        return {}
    usual = Counter(len(run.markers) for run in whole.values()).most_common(1)[0][0]
    first_key, first = next((key, run) for key, run in whole.items() if len(run.markers) == usual)
    try:
        model = preparation.apply(first, None)
    except InputError as error:
        faults.add(rows[first_key].number, error)
        return {}
    layout, alike = pose(first), {}
    for key, run in whole.items():
        with faults.noting(rows[key].number):
            named = named_like(run, layout) if is_video(key[0]) and run is not first else run
            ready = preparation.apply(named, layout, **asdict(search) | {"markers": usual})
            if (ready.unit, ready.up) != (model.unit, model.up):
                raise InputError(
                    f"{rows[key].name} is in {ready.unit} with {ready.up} up, and the first run is in "
                    f"{model.unit} with {model.up} up. Export all runs alike."
                )
            alike[key] = ready
    return alike


def _part(run: Recording, row: Row) -> Recording:
    if row.start_s is None and row.end_s is None:
        return run
    # Times are often noted to the nearest second.
    if row.end_s is not None and row.end_s > (end_s := run.time_s[0] + run.duration_s) + 1:
        raise InputError(f"end_s is {row.end_s:g}, and {row.name} ends at {end_s:.4g} s.")
    return run.between(row.start_s, row.end_s)
