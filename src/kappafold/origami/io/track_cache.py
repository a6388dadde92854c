"""Tracking many videos, here or on a cluster, with each result kept on disk as soon as it is known."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from kappafold import __version__
from kappafold._core.errors import InputError
from kappafold._core.jobs import Scheduler, cores, run_jobs
from kappafold._core.progress import Progress
from kappafold._core.tables import to_json
from kappafold.origami.io.load import load
from kappafold.origami.recording import Recording
from kappafold.origami.video.decode import Source
from kappafold.origami.video.track import MarkerCountError, Search, search_video

MAX_SENT_BYTES = 2**31

Job = tuple[Path, Search]


def tracked_videos(
    jobs: Mapping[Job, str], folder: Path, workers: int | None, scheduler: Scheduler, progress: Progress
) -> Iterator[tuple[Job, Recording | InputError]]:
    """Yield each job with its recording, or with what went wrong. `jobs` gives each the name in the sheet."""
    files = {job: folder / _cache_name(*job, name) for job, name in jobs.items()}
    pending = []
    for job, file in files.items():
        try:
            yield job, load(file)
        except InputError:  # Not tracked yet, or damaged since.
            if scheduler is not None and job[0].stat().st_size > MAX_SENT_BYTES:
                yield (
                    job,
                    InputError(f"{job[0]} is over 2 GiB, too large to send. Track it without --scheduler."),
                )
            else:
                pending.append(job)
    if not pending:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Tracks cannot be kept in {folder} ({error.strerror}). Choose a folder with --cache."
        ) from None
    items = (
        (Source(path, None if scheduler is None else path.read_bytes()), search) for path, search in pending
    )
    workers = min(workers or cores(), len(pending))
    progress("Tracking", 0.0)
    with closing(run_jobs(_attempt, items, workers=workers, scheduler=scheduler)) as outcomes:  # type: ignore[type-var]
        for done, (job, outcome) in enumerate(zip(pending, outcomes, strict=True), 1):
            if isinstance(outcome, Recording):
                outcome.save(files[job], force=True)
            progress("Tracking", done / len(pending))
            yield job, outcome.saved(job[0], folder) if isinstance(outcome, MarkerCountError) else outcome


def _attempt(item: tuple[Source, Search]) -> Recording | InputError:
    try:
        return search_video(*item)
    except InputError as error:
        # Without its traceback, it no longer holds the decoder's frames.
        return error.with_traceback(None)


def _cache_name(path: Path, search: Search, name: str) -> str:
    """A name that changes with the video, the search and the release, and not when the folder is moved."""
    about = path.stat()
    key = to_json([name, about.st_size, about.st_mtime_ns, search, __version__])
    return f"{path.stem[:60]}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.h5"
