"""One laboratory run, from its file to a recording in a campaign's names, frame and unit."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.progress import Progress, silent
from kappafold.origami.io.load import is_video, load_run, shared_fps
from kappafold.origami.io.raw import Options, naming_file
from kappafold.origami.preparation import Preparation
from kappafold.origami.processing import Layout
from kappafold.origami.recording import Recording
from kappafold.origami.signals import Signals


def read_run(path: PathLike, *, progress: Progress = silent, **settings: Any) -> Recording | Signals:
    """Track a video or load any other file, and prepare it as `read_sheet` does each of its rows.

    `settings` are the keywords of `read_sheet` from `markers` to `channels`, and as `layout` the first run.
    `read_run(path, **settings_of(run))` treats a new file just as `run` was treated, but it may lack the drive.
    """
    preparation, layout, reading = split_settings(settings)
    with naming_file(path):
        if is_video(Path(path)):
            from kappafold.origami.video.track import track

            return preparation.apply(
                track(path, **preparation.search, layout=layout, progress=progress), layout
            )
        run = load_run(
            Path(path), Options(fps=shared_fps(path, preparation.fps), needs_drive=False, **reading)
        )
        return preparation.apply(run, layout) if isinstance(run, Recording) else as_it_is(run, preparation)


def split_settings(settings: Mapping[str, Any]) -> tuple[Preparation, Layout | None, dict[str, Any]]:
    """The settings of `read_run` as how markers are treated, their layout, and how a table is read."""
    rest = dict(settings)
    layout = rest.pop("layout", None)
    reading: dict[str, Any] = {name: rest.pop(name) for name in ("drive", "channels") if name in rest}
    return Preparation(**rest), layout, reading


def as_it_is(run: Signals, preparation: Preparation) -> Signals:
    """Plain channels need no preparation, and can have none."""
    if preparation.scale or preparation.reference or preparation.max_gap_s:
        raise InputError("It holds plain channels, and --scale, --reference and --fill-gaps are for markers.")
    return run
