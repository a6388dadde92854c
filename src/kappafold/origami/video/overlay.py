"""Tracks drawn on their video, so that a person can check them."""

import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path, check_writable, claim
from kappafold._core.progress import Progress, silent
from kappafold.origami.recording import Recording
from kappafold.origami.video.decode import Video, VideoFile, View, open_video
from kappafold.origami.video.encode import check_video_path, write_video
from kappafold.origami.video.search import Search

_LONGEST_SIDE_PX = 1280


def overlay(
    video: PathLike, recording: Recording, path: PathLike, *, force: bool = False, progress: Progress = silent
) -> None:
    """Write `video` with a ring and a name on each marker of `recording`, as `track` returned it.

    A `path` that ends in .png gets one frame in place of a video.
    """
    with claim(path, inputs=[video], force=force):
        check_overlay_path(path, force=force)
        steps = {step.get("step") for step in recording.history}
        if recording.unit != "px" or steps & {"between", "remove_camera_shift"}:
            raise InputError(
                "An overlay needs the recording as `track` gave it: in pixels, uncut and unmoved."
            )
        with open_video(VideoFile(Path(video))) as opened:
            if _is_picture(path):
                _write_picture(opened, recording, path, force)
            else:
                _write_video(opened, recording, path, force, progress)


def _write_picture(video: Video, recording: Recording, path: PathLike, force: bool) -> None:
    """The first frame that shows the most markers."""
    index = int(np.isfinite(recording.vertical).sum(axis=1).argmax())
    frame = next(islice(_frames(video), index, None))
    with atomic_path(path, force=force) as temporary:
        temporary.write_bytes(found_picture(video.view, frame, recording.positions[index], recording.markers))


def _write_video(video: Video, recording: Recording, path: PathLike, force: bool, progress: Progress) -> None:
    pen = _Pen(video.view, recording.markers)

    def frames() -> Iterator[av.VideoFrame]:
        for index, (points, frame) in enumerate(zip(recording.positions, _frames(video), strict=False)):
            progress("Drawing the overlay", index / len(recording.time_s))
            yield av.VideoFrame.from_ndarray(np.asarray(pen.drawn(frame, points)), "rgb24")

    # High-speed footage is slowed down until it can be watched.
    time_s = recording.time_s * (recording.fps / 30 if recording.fps > 65 else 1)
    write_video(path, frames(), time_s, pen.size, force=force)


def check_overlay_path(path: PathLike, *, force: bool) -> None:
    """Raise unless an overlay can be written to `path`."""
    (check_writable if _is_picture(path) else check_video_path)(path, force=force)


def found_picture(
    view: View,
    frame: av.VideoFrame,
    points: np.ndarray,
    names: Sequence[str] | None = None,
    search: Search | None = None,
) -> bytes:
    """A PNG of `frame` with each of `points` (n, 2) marked by its name or number, and the crop of `search`."""
    pen = _Pen(view, names or [str(number + 1) for number in range(len(points))])
    picture = pen.drawn(frame, points)
    if search and search.crop:
        edges = [edge * pen.zoom for edge in search.box(view.size)]
        ImageDraw.Draw(picture).rectangle(edges, outline="yellow", width=2)
    buffer = io.BytesIO()
    picture.save(buffer, "png", compress_level=1)
    return buffer.getvalue()


class _Pen:
    """Draws marks on frames. The ring and each marker's name are drawn once, and pasted after that."""

    def __init__(self, view: View, names: Sequence[str]) -> None:
        self._view, self._names = view, names
        self.zoom = float(np.clip(max(view.size), _LONGEST_SIDE_PX * 0.75, _LONGEST_SIDE_PX) / max(view.size))
        width, height = (2 * round(side * self.zoom / 2) for side in view.size)
        self.size = width, height
        self._font = ImageFont.load_default(15)
        self._labels, self._ring = [self._label(name) for name in names], Image.new("RGBA", (29, 29))
        ImageDraw.Draw(self._ring).ellipse((1, 1, 27, 27), outline="magenta", width=2)
        ImageDraw.Draw(self._ring).rectangle((13, 13, 15, 15), fill="magenta")

    def drawn(self, frame: av.VideoFrame, points: np.ndarray) -> Image.Image:
        picture = self._view.picture(frame, self.zoom).crop((0, 0, *self.size))
        seen = np.isfinite(points[:, 0])
        for marker in np.flatnonzero(seen):
            x, y = np.rint((points[marker, :2] + 0.5) * self.zoom - 0.5).astype(int).tolist()
            name = self._labels[marker]
            picture.paste(self._ring, (x - 14, y - 14), self._ring)
            # Near the top or the right edge, the name goes on the other side.
            left = x + 10 if x + 10 + name.width <= picture.width else x - 10 - name.width
            picture.paste(name, (left, y - 26 if y >= 24 else y + 6), name)
        if not seen.all():
            unseen = "not seen: " + " ".join(np.array(self._names)[~seen][:20])
            ImageDraw.Draw(picture).text(
                (8, 6), unseen, "yellow", self._font, stroke_width=2, stroke_fill="black"
            )
        return picture

    def _label(self, name: str) -> Image.Image:
        label = Image.new("RGBA", (6 + int(self._font.getlength(name)), 22))
        ImageDraw.Draw(label).text((2, 0), name, "white", self._font, stroke_width=2, stroke_fill="black")
        return label


def _frames(video: Video) -> Iterator[av.VideoFrame]:
    yield from video
    raise InputError(f"{video.path} has fewer frames than the recording. Give the video that was tracked.")


def _is_picture(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".png"
