"""Writing H.264 video whose frames keep their own times."""

from collections.abc import Iterable
from fractions import Fraction

import av
import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path, check_writable
from kappafold._core.jobs import cores

_SUFFIXES = (".mp4", ".mov", ".mkv")
# Whole ticks for every common frame rate, 30000/1001 among them.
_TICK_S = Fraction(1, 120_000)


def check_video_path(path: PathLike, *, force: bool) -> None:
    """Raise unless a video can be written to `path`."""
    if check_writable(path, force=force).suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} is not the name of a video. End it with {', '.join(_SUFFIXES)}.")


def write_video(
    path: PathLike, frames: Iterable[av.VideoFrame], time_s: np.ndarray, size: tuple[int, int], *, force: bool
) -> None:
    """Encode `frames`, which are `size` (width, height, both even) and shown at `time_s`."""
    check_video_path(path, force=force)
    ticks = np.rint((time_s - time_s[0]) / float(_TICK_S)).astype(np.int64)
    steps = np.diff(ticks) if len(ticks) > 1 else np.array([4800])
    if steps.min() < 120 or steps.max() > 3600 / _TICK_S:
        raise InputError("A video needs frames from 1 ms to an hour apart. Resample the recording.")
    with atomic_path(path, force=force) as temporary, av.open(str(temporary.resolve()), "w") as container:
        options = {"preset": "superfast", "crf": "21", "x264-params": "bframes=0"}
        stream = container.add_stream("libx264", 1 / (int(np.median(steps)) * _TICK_S), options=options)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = *size, "yuv420p"
        stream.time_base = codec.time_base = _TICK_S
        # Frame threads leave each picture in one slice, as cameras do.
        codec.thread_type, codec.thread_count = "FRAME", cores()
        for tick, frame in zip(ticks.tolist(), frames, strict=True):
            frame.pts, frame.time_base = tick, _TICK_S
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
