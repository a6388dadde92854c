"""One laboratory run, from its file to a recording in a campaign's names, frame and unit."""

from pathlib import Path
from typing import Any

from kappafold._core.files import PathLike
from kappafold._core.progress import Progress, silent
from kappafold.origami.io.load import is_video, load, shared_fps
from kappafold.origami.io.raw import naming_file
from kappafold.origami.preparation import Preparation
from kappafold.origami.processing import Layout
from kappafold.origami.recording import Recording


def read_run(
    path: PathLike, *, layout: Layout | None = None, progress: Progress = silent, **settings: Any
) -> Recording:
    """Track a video or load any other file, and prepare it as `read_sheet` does each of its rows.

    `settings` are the keywords of `read_sheet` from `markers` to `max_gap_s`, and `layout` is the first run.
    `read_run(path, **settings_of(run))` treats a new file just as `run` was treated.
    """
    preparation = Preparation(**settings)
    with naming_file(path):
        if not is_video(Path(path)):
            return preparation.apply(load(path, fps=shared_fps(path, preparation.fps)), layout)
        from kappafold.origami.video.track import track

        return preparation.apply(track(path, **preparation.search, layout=layout, progress=progress), layout)
