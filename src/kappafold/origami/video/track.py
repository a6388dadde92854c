"""Tracking: from a video of coloured markers to a recording."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import av
import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.progress import Progress, silent
from kappafold.origami.processing import Layout, pose
from kappafold.origami.recording import Recording
from kappafold.origami.summary import log_notes
from kappafold.origami.video.by_colour import ColourTracker, NoMarkers
from kappafold.origami.video.colour import Colour
from kappafold.origami.video.decode import Video, VideoFile, open_video
from kappafold.origami.video.naming import order_like, rms_motion
from kappafold.origami.video.overlay import found_picture
from kappafold.origami.video.search import Crop, Search


class MarkerCountError(InputError):
    """The video shows another number of markers. `png` pictures what was found, and `picture` is its file."""

    def __init__(self, message: str, png: bytes = b"", picture: Path | None = None) -> None:
        super().__init__(message)
        self.png, self.picture = png, picture

    def saved(self, video: Path, folder: PathLike | None) -> "MarkerCountError":
        """This error, with its picture written to a new file in `folder` and named in the message."""
        if folder is not None:
            Path(folder).mkdir(parents=True, exist_ok=True)
        prefix = f"{video.stem[:60]}-found-"
        with tempfile.NamedTemporaryFile(prefix=prefix, suffix=".png", dir=folder, delete=False) as file:
            file.write(self.png)
        return MarkerCountError(f"{self} See what was found in {file.name}", self.png, Path(file.name))


def track(
    path: PathLike,
    *,
    markers: int | None = None,
    colour: Colour = "green",
    fps: float | None = None,
    crop: Crop = None,
    layout: Layout | None = None,
    picture_folder: PathLike | None = None,
    progress: Progress = silent,
) -> Recording:
    """Follow the markers of a video, in pixels: x right, y down, (0, 0) at the centre of the top left pixel.

    A marker is NaN in the frames that don't show it whole. A damaged video gives the frames that it has, and a
    logged warning, kept in the history, says which.

    Args:
        markers: How many there are. By default, whatever is seen in half of the frames.
        colour: Of the markers: a name, "#rrggbb", (red, green, blue), or "dark" or "bright" for plain dots.
        fps: The true frame rate, in place of the timestamps of a slow-motion clip.
        crop: Search only here: "y=0:880,x=100:900", or (left, top, width, height). Positions are still those
            of the whole picture.
        layout: An earlier run of the same sheet, whose names the markers get. By default they are "m1",
            "m2", ... row by row from the top left.
        picture_folder: Where a `MarkerCountError` puts its picture; by default, the temporary folder.
    """
    places = None if layout is None else as_pictured(layout)
    search = Search(len(places) if places and markers is None else markers, colour, fps, crop)
    try:
        recording = search_video(VideoFile(Path(path)), search, progress)
    except MarkerCountError as error:
        raise error.saved(Path(path), picture_folder) from None
    log_notes(recording, path)
    return recording if places is None else named_like(recording, places, path)


def search_video(source: VideoFile, search: Search, progress: Progress = silent) -> Recording:
    """Track one video, without writing or logging anything: this also runs on a cluster's workers."""
    with open_video(source) as video:
        tracker = Tracker(video, search)
        for count, frame in enumerate(video):
            tracker.add(frame)
            if count % 16 == 0:
                progress("Tracking", video.share_done)
        return tracker.recording(video.damage())


class Tracker:
    """Takes a video's frames by `add`, gives their `recording`, and after that can `follow` further frames."""

    def __init__(self, video: Video, search: Search) -> None:
        self._video, self._search, self._frames = video, search, 0
        self._markers = ColourTracker(video.view, search)

    def add(self, frame: av.VideoFrame) -> None:
        """Look at the next frame."""
        self._markers.add(frame)
        self._frames += 1

    def recording(self, damage: Sequence[str] = ()) -> Recording:
        """The frames so far. `damage` goes into its notes."""
        video, search = self._video, self._search
        time_s = video.times(search.fps)[: self._frames]
        try:
            positions, notes = self._markers.tracks(time_s)
        except NoMarkers as error:
            png = found_picture(video.view, video.first_frame, error.points[0], search=search)
            raise MarkerCountError(f"{video.path} {error}", png) from None
        run = Recording(time_s, positions, unit="px")
        step = {"step": "track", "file": str(video.path), "size": video.view.size, "notes": [*damage, *notes]}
        return run.processed(
            step | {"settings": asdict(search) | {"markers": len(run.markers), "layout": pose(run)}}
        )

    def follow(self, frame: av.VideoFrame) -> tuple[np.ndarray, np.ndarray | None]:
        """The markers (markers, 2) in the next frame, and its drive (1,) if there is one."""
        return self._markers.follow(frame), None


def named_like(recording: Recording, places: dict[str, list[float]], video: PathLike) -> Recording:
    """The recording of `video` with the names, and the order, of the markers at `places`."""
    positions = recording.positions[:, order_in_layout(recording, places, video)]
    layout_px = dict(zip(places, np.nanmean(positions, axis=0).tolist(), strict=True))
    step = {"step": "name_like_layout", "settings": {"layout": layout_px}}
    return recording.processed(step, positions=positions, markers=list(places))


def order_in_layout(recording: Recording, places: dict[str, list[float]], video: PathLike) -> np.ndarray:
    """Which marker of the recording of `video` belongs at each of `places`."""
    points, layout = np.nanmean(recording.positions, axis=0), np.array(list(places.values()), dtype=float)
    comparable = layout.shape == points.shape and np.isfinite(layout).all()
    order = order_like(points, rms_motion(recording.positions), layout) if comparable else None
    if order is None:
        raise InputError(
            f"The {len(points)} markers of {video} don't lie as the {len(layout)} of the "
            "first run do, so they cannot get its names. Film the same sheet from the same side, and check "
            "what was found with `kappafold origami track --overlay`."
        )
    return order


def as_pictured(layout: Layout) -> dict[str, list[float]]:
    """A layout's pose with y down. It may be a simulated run, which is seen from the front."""
    if isinstance(layout, Recording):
        front = np.stack([layout.positions[:, :, 0], -layout.vertical], axis=2)
        layout = Recording(layout.time_s, front, layout.markers)
    return pose(layout)
