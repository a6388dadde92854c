"""A readout's estimates as they come in: from a camera, a file played at its own rate, or rows on a pipe."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.io.camera import is_camera, open_camera
from kappafold.origami.io.columns import title_parts
from kappafold.origami.io.load import is_video
from kappafold.origami.io.raw import DATE_S, MILLIMETRES, Options, RawRecording, naming_file, plain
from kappafold.origami.io.read_run import read_run, split_settings
from kappafold.origami.readout.model import Readout
from kappafold.origami.readout.setup import Setup
from kappafold.origami.readout.stream import Timeline
from kappafold.origami.signals import Signals, indices_of

Samples = tuple[np.ndarray, np.ndarray, np.ndarray | None]
"""What `Stream.push` takes: times, all sensors' values, and the drive."""

# A recording is played in pieces of this length.
_PIECE_S = 0.02


def live_estimates(
    readout: Readout,
    source: str,
    *,
    wait: bool = True,
    exclude: Sequence[str] = (),
    camera_size: str | None = None,
    **settings: Any,
) -> Iterator[Timeline]:
    """The estimates of `readout.follow`, each as soon as its samples are there.

    Args:
        source: "-" for rows on standard input, a camera as `is_camera` takes it, a video, or another recording.
        wait: Play a file at its own rate, and not as fast as possible.
        settings: Those of `read_run` that differ from the training runs'.
    """
    setup, stream = readout.setup, readout.stream(exclude=exclude)
    settings = readout.settings | settings
    if source == "-":
        samples = _from_rows(setup, exclude, settings)
    elif is_camera(source):
        samples = _tracked(open_camera(source, setup.fps, camera_size), setup, exclude, settings)
    elif is_video(Path(source)):
        from kappafold.origami.video.decode import VideoFile, open_video

        samples = _played(_tracked(open_video(VideoFile(Path(source))), setup, exclude, settings), wait)
    else:
        samples = _played(_in_pieces(setup, exclude, read_run(source, **settings).signals()), wait)
    count = 0
    with naming_file("stdin" if source == "-" else source):
        for timeline in filter(None, (stream.push(*each) for each in samples)):
            count += 1
            yield timeline
        if not count:
            raise InputError(f"It ended before the first window of {readout.spans.length_s:.3g} s was full.")


def _played(samples: Iterator[Samples], wait: bool) -> Iterator[Samples]:
    """`samples`, none of them before its time."""
    zero_s = None
    for each in samples:
        zero_s = time.monotonic() - each[0][0] if zero_s is None else zero_s
        if wait:
            time.sleep(max(0, zero_s + each[0][-1] - time.monotonic()))
        yield each


def _in_pieces(setup: Setup, exclude: Sequence[str], run: Signals) -> Iterator[Samples]:
    order, step = setup.places_in(run, exclude=exclude), max(1, round(_PIECE_S * setup.fps))
    for part in (slice(start, start + step) for start in range(0, len(run.time_s), step)):
        yield run.time_s[part], run.by_sensor[part][:, order], None if run.drive is None else run.drive[part]


def _tracked(
    opened: AbstractContextManager[Any], setup: Setup, exclude: Sequence[str], settings: dict[str, Any]
) -> Iterator[Samples]:
    """Each frame's markers. The scale and any shift of the camera are those that the opening frames show."""
    from kappafold.origami.video.search import Search
    from kappafold.origami.video.stream import track_frames

    if setup.axes == 1:
        raise InputError(
            f"The readout takes the channels {', '.join(setup.chosen)}, and a video shows markers."
        )
    preparation, layout, _ = split_settings(settings)
    with opened as video:
        frames = track_frames(video, Search(**preparation.search), layout)
        opening = next(frames)
        ready = replace(preparation, max_gap_s=0.0).apply(opening, layout)
        order = np.array(opening.indices(ready.markers))[setup.places_in(ready.signals(), exclude=exclude)]
        # Preparing shifts, turns and scales the picture, which for complex positions is z -> a z + b.
        before, after = (run.positions @ [1, 1j] for run in (opening.select(ready.markers), ready))
        seen = np.isfinite(before)
        change = np.linalg.lstsq(np.vander(before[seen], 2), after[seen] - before[seen])[0]
        for run in chain([opening], frames):
            points = run.positions[:, order] @ [1, 1j]
            points += change[0] * points + change[1]
            drive = None if run.drive is None else run.drive * abs(1 + change[0])
            yield run.time_s, np.stack([points.real, points.imag], axis=2), drive


def _from_rows(setup: Setup, exclude: Sequence[str], settings: dict[str, Any]) -> Iterator[Samples]:
    """Rows without times come at the given frame rate, or else at that of training."""
    from kappafold.origami.io.rows import read_rows

    options = Options(fps=settings.get("fps"), drive=settings.get("drive"), needs_drive=False)
    fps, done, order, zero = options.fps or setup.fps, 0, None, 0.0
    for raw in read_rows(sys.stdin.buffer, options):  # type: ignore[arg-type]
        values, clock = raw.positions[:, :, 0], raw.ticks if raw.time_s is None else raw.time_s
        if order is None:
            order, is_seconds = _columns(setup, exclude, raw), raw.time_s is not None and not options.fps
            first = raw.frames if raw.frames is not None else clock if is_seconds else None
            zero = first[0] if first is not None and (raw.frames is not None or first[0] > DATE_S) else 0.0
        if raw.frames is not None:
            time_s = (raw.frames - zero) / fps
        else:
            time_s = (
                clock - zero if is_seconds and clock is not None else (done + np.arange(len(values))) / fps
            )
        done += len(values)
        yield time_s, values[:, order], raw.drive


def _columns(setup: Setup, exclude: Sequence[str], raw: RawRecording) -> np.ndarray:
    """Which of a table's channels the readout takes, in its order. Columns without titles go by their place."""
    names, units = raw.markers or [], raw.units or []
    if names[0] == "c1" and names[-1] == f"c{len(names)}" and not {*setup.chosen} <= {*names}:
        return np.arange(len(names))
    if setup.axes == 1:
        return setup.places_in(Signals([0], raw.positions[:1, :, 0], names, units), exclude=exclude)
    # Titles such as m1_y_px_down hold the unit.
    parts = [
        (plain(title), (own or unit).lower())
        for (title, own, _), unit in zip(map(title_parts, names), units, strict=True)
    ]
    if other := {
        unit for _, unit in parts if unit in MILLIMETRES and MILLIMETRES[unit] != MILLIMETRES[str(setup.unit)]
    }:
        raise InputError(f"It is in {min(other)}, and the readout was trained in {setup.unit}.")
    wanted = [plain(marker + axis) for marker in setup.markers for axis in "xyz"[: setup.axes]]
    return np.array(indices_of(wanted, [title for title, _ in parts], "column"))
