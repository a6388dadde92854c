"""Tracking many videos, here or on a cluster, with each result kept on disk as soon as it is known."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from kappafold._core.errors import InputError
from kappafold._core.jobs import Scheduler, cores, run_jobs
from kappafold._core.progress import Progress
from kappafold._core.resume import Store, digest, file_state
from kappafold.origami.io.load import load
from kappafold.origami.recording import Recording
from kappafold.origami.video.decode import VideoFile
from kappafold.origami.video.refusal import MarkerCountError
from kappafold.origami.video.search import Search
from kappafold.origami.video.track import search_video

MAX_SENT_BYTES = 2**31

Job = tuple[Path, Search]


def tracked_videos(
    jobs: Mapping[Job, str], folder: Path, workers: int | None, scheduler: Scheduler, progress: Progress
) -> Iterator[tuple[Job, Recording | InputError]]:
    """Yield each job with its recording, or with what went wrong.

    `jobs` gives each its name in the sheet, under which the track is found again after the folder has moved.
    """
    store, pending = Store(folder, "tracks"), {}
    for (path, search), name in jobs.items():
        entry = f"{path.stem[:60]}-{digest([name, file_state(path), search])}.h5"
        if kept := store.read(entry, load):
            yield (path, search), kept
        elif scheduler is not None and path.stat().st_size > MAX_SENT_BYTES:
            yield (path, search), InputError(f"{path} is over 2 GiB. Track it without --scheduler.")
        else:
            pending[path, search] = entry
    if not pending:
        return
    items = (
        (VideoFile(path, None if scheduler is None else path.read_bytes()), search)
        for path, search in pending
    )
    outcomes = run_jobs(_attempt, items, workers=min(workers or cores(), len(pending)), scheduler=scheduler)
    progress("Tracking", 0.0)
    with closing(outcomes):  # type: ignore[type-var]
        for done, (job, outcome) in enumerate(zip(pending, outcomes, strict=True), 1):
            if isinstance(outcome, Recording):
                store.write(pending[job], partial(outcome.save, force=True))
            progress("Tracking", done / len(pending))
            yield job, outcome.saved(job[0], folder) if isinstance(outcome, MarkerCountError) else outcome


def _attempt(item: tuple[VideoFile, Search]) -> Recording | InputError:
    try:
        return search_video(*item)
    except InputError as error:
        # Without its traceback, it no longer holds the decoder's frames.
        return error.with_traceback(None)
