"""Streaming a video's frames, with their real times, its rotation tag and any damage."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from kappafold._core.errors import InputError
from kappafold._core.jobs import cores, stop_if_cancelled
from kappafold._core.memory import available_bytes, require_memory
from kappafold.origami.processing import frame_numbers
from kappafold.origami.video.frames import convertible, display_turn, first_fields

MAX_SIDE_PX = 16384

# For the frames that the decoder holds, and the tracker's own buffers.
_BYTES_PER_PIXEL = 24
# The most frames that an encoder stores out of their order.
_MOST_REORDERED = 17
# Before version 19, PyAV refuses a video whose tags are not UTF-8, as some cameras write them.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


@dataclass(frozen=True)
class VideoFile:
    """A video on this machine's disk, or its content, which is how it travels to a cluster's worker."""

    path: Path
    content: bytes | None = None


@dataclass(frozen=True)
class View:
    """How the stored pixels are shown: turned or mirrored by `turn`, after widening by `pixel_aspect`.

    A pixel's centre has whole coordinates, with (0, 0) at the top left.
    """

    stored_size: tuple[int, int]
    turn: np.ndarray
    pixel_aspect: float

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that a player shows."""
        width, height = np.rint(abs(self._matrix) @ self.stored_size).astype(int).tolist()
        return width, height

    def to_shown(self, points: np.ndarray) -> np.ndarray:
        """Stored (x, y) as shown (x, y)."""
        return (points - _centre(self.stored_size)) @ self._matrix.T + _centre(self.size)

    def to_stored(self, points: np.ndarray) -> np.ndarray:
        """Shown (x, y) as stored (x, y)."""
        return (points - _centre(self.size)) @ np.linalg.inv(self._matrix).T + _centre(self.stored_size)

    def picture(self, frame: av.VideoFrame, zoom: float = 1.0) -> Image.Image:
        """`frame` the right way up."""
        width, height = self.stored_size
        picture = frame.to_image(width=round(width * self.pixel_aspect * zoom), height=round(height * zoom))
        if self.turn[0, 0] == 0:
            picture = picture.transpose(Image.Transpose.TRANSPOSE)
        flips = Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM
        for sign, flip in zip(self.turn.sum(axis=1), flips, strict=True):
            if sign < 0:
                picture = picture.transpose(flip)
        return picture

    @property
    def _matrix(self) -> np.ndarray:
        return self.turn * [self.pixel_aspect, 1.0]


class Video:
    """An open video. Iterating yields its intact frames once; `times` and `damage` are complete after that."""

    def __init__(self, container: av.container.InputContainer, path: Path) -> None:
        self.path = path
        self._container = container
        self._stream = container.streams.video[0]
        self._stream.codec_context.thread_type = "AUTO"
        # One thread more than cores, so that decoding goes on while the caller looks at a frame.
        self._stream.codec_context.thread_count = cores() + (cores() > 1)
        self._stamps: list[float | None] = []
        self._first_stamp: float | None = None
        self._breaks: list[int] = []
        frames = self._intact_frames()
        if (first := next(frames, None)) is None:
            raise InputError(f"{path} is damaged, or its frames are too large: none can be decoded.")
        aspect = float(self._stream.sample_aspect_ratio or 1)
        if min(first.width, first.height) < 16 or not 0.1 < aspect < 10:
            raise InputError(f"{path} has frames under 16 pixels a side, or pixels stretched over tenfold.")
        self.view = View((first.width, first.height), display_turn(first), aspect)
        self.first_frame = first
        self._frames = chain(iter([first]), frames)

    def __iter__(self) -> Iterator[av.VideoFrame]:
        return first_fields(self._frames)

    @property
    def share_done(self) -> float:
        """Progress by the header's duration, which may be wrong."""
        elapsed = (self._stamps[-1] or 0.0) - (self._first_stamp or 0.0)
        return min(1.0, max(0.0, elapsed / self._stated_duration_s)) if self._stated_duration_s else 0.0

    def times(self, fps: float | None = None) -> np.ndarray:
        """Seconds from the first frame, by the timestamps unless `fps` overrides them."""
        stamped = self._stamped_times()
        if fps is None:
            if stamped is None:
                raise InputError(
                    f"{self.path} has no usable timestamps. Give its frame rate with --fps (fps=)."
                )
            return stamped
        if self._breaks and stamped is not None and len(stamped) > 1:
            # Frames that were left out still took their time.
            steps = np.diff(stamped, prepend=0.0)
            counts = np.maximum(np.rint(steps / np.median(steps[1:])), steps > 0)
            return np.cumsum(counts) / fps
        return (np.arange(len(self._stamps)) if stamped is None else frame_numbers(stamped)) / fps

    def later_times(self, time_s: np.ndarray, fps: float | None) -> Iterator[float]:
        """The time of each frame after those at `time_s`, once it has been read. Its timestamp is then forgotten."""
        stamps = np.array(self._stamps[: len(time_s)], dtype=float)
        # Stamps that are missing, or in the order of the packets, leave only the frame rate.
        stamped = bool((np.diff(stamps) > 0).all())
        now_s, last, usual_s = time_s[-1], stamps[-1], np.median(np.diff(stamps if stamped else time_s))
        del self._stamps[: len(time_s)]
        while True:
            stamp = self._stamps.pop(0)
            step_s = stamp - last if stamped and stamp is not None and stamp > last else usual_s
            now_s += step_s if fps is None else max(1, round(step_s / usual_s)) / fps
            last += step_s
            self._breaks.clear()
            yield now_s

    def damage(self) -> list[str]:
        """Sentences that say which frames are missing, in the file's own time."""
        stamped, count = self._stamped_times(), len(self._stamps)
        times, unit = (np.arange(count), "frames") if stamped is None else (stamped, "s")
        notes = [
            f"It is damaged between {times[at - 1] if at else 0:.4g} and {times[at]:.4g} {unit}, "
            "and the frames there are left out."
            for at in self._breaks
            if at < count
        ]
        slack = 0.05 + 3 * np.diff(times).max(initial=0.0)
        short = stamped is not None and times[-1] + slack < self._stated_duration_s
        if short or count in self._breaks:
            promise = f" of the {self._stated_duration_s:.4g} s in its header" if short else ""
            notes.append(
                f"It is cut short or damaged at the end: read {count} frames, {times[-1]:.4g} {unit}{promise}."
            )
        return notes

    @property
    def _stated_duration_s(self) -> float:
        if self._stream.duration and self._stream.time_base:
            return float(self._stream.duration * self._stream.time_base)
        # The container's duration is that of its longest stream, which may be the sound.
        return (self._container.duration or 0) / av.time_base if len(self._container.streams) == 1 else 0.0

    def _stamped_times(self) -> np.ndarray | None:
        # Frames arrive in the order of display, but AVI files give them the stamps of their packets.
        stamps = np.sort(np.array(self._stamps, dtype=float))
        if np.isnan(stamps).any() or (np.diff(stamps) <= 0).any():
            return None
        if (stamps != self._stamps).any():
            # The last few may then be those of frames that have not been read.
            last = stamps[-_MOST_REORDERED:]
            last[:] = last[0] + np.median(np.diff(stamps)) * np.arange(len(last))
        return stamps - (stamps[0] if self._first_stamp is None else min(stamps[0], self._first_stamp))

    def _intact_frames(self) -> Iterator[av.VideoFrame]:
        """Frames, less those from any damage up to the next key frame: they inherit the decoder's guesses."""
        broken = False
        for frame in self._decoded():
            stop_if_cancelled()
            if frame is not None and self._first_stamp is None:
                self._first_stamp = frame.time
            if frame is None or frame.is_corrupt:
                if not broken:
                    self._breaks.append(len(self._stamps))
                broken = True
            elif frame.key_frame or not broken:
                broken = False
                self._stamps.append(frame.time)
                yield convertible(frame)

    def _decoded(self) -> Iterator[av.VideoFrame | None]:
        """Frames, with None wherever the file cannot be read."""
        try:
            for packet in self._container.demux(self._stream):
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    yield None
        except (av.FFmpegError, IndexError):
            yield None


@contextmanager
def open_video(source: VideoFile) -> Iterator[Video]:
    """Open a video for one pass over its frames."""
    path = source.path
    if source.content is None and not path.is_file():
        raise InputError(f"There is no file {path}.")
    file = str(path.resolve()) if source.content is None else io.BytesIO(source.content)
    # A playlist named like a video must not make the decoder fetch anything, nor may any frame outgrow memory.
    most_pixels = min(MAX_SIDE_PX**2, available_bytes() // _BYTES_PER_PIXEL)
    limits = {"protocol_whitelist": "file", "max_pixels": str(most_pixels)}
    try:
        with av.open(file, "r", options=limits, **_ANY_TAGS) as container:
            if not container.streams.video or (codec := container.streams.video[0].codec_context) is None:
                raise InputError(f"{path} holds no video that can be decoded.")
            if max(codec.width, codec.height) > MAX_SIDE_PX:
                raise InputError(f"{path} has frames over {MAX_SIDE_PX} pixels wide or high. Scale it down.")
            require_memory(
                _BYTES_PER_PIXEL * codec.width * codec.height, f"Decoding {path}", "Scale it down."
            )
            codec.options["max_pixels"] = str(most_pixels)
            yield Video(container, path)
    except av.FFmpegError as error:
        raise InputError(
            f"{path} cannot be read as a video ({error.strerror}). "
            "If it is one, it is damaged or cut short: copy it from the camera again."
        ) from error


def _centre(size: tuple[int, int]) -> np.ndarray:
    return (np.array(size) - 1) / 2
