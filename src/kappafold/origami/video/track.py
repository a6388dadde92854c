"""Tracking: from a video of markers, or of anything else, to a recording."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import av
import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.progress import Progress, silent
from kappafold.origami.processing import Layout, pose, used_settings
from kappafold.origami.recording import Recording
from kappafold.origami.summary import log_notes
from kappafold.origami.video.by_colour import ColourTracker, NoMarkers
from kappafold.origami.video.by_points import PointTracker
from kappafold.origami.video.colour import Colour
from kappafold.origami.video.decode import Video, VideoFile, open_video
from kappafold.origami.video.drive_marker import DriveMarker
from kappafold.origami.video.looks import look_at
from kappafold.origami.video.naming import order_like, rms_motion
from kappafold.origami.video.planes import PlaneReader
from kappafold.origami.video.refusal import MarkerCountError, refusal
from kappafold.origami.video.search import Crop, Look, Points, Search


def track(
    path: PathLike,
    *,
    markers: int | None = None,
    colour: Colour = "green",
    fps: float | None = None,
    crop: Crop = None,
    points: Points = None,
    looks: Sequence[Look] | None = None,
    drive_colour: Colour | None = None,
    layout: Layout | None = None,
    picture_folder: PathLike | None = None,
    progress: Progress = silent,
) -> Recording:
    """Follow the markers of a video, in pixels: x right, y down, (0, 0) at the centre of the top left pixel.

    A marker is NaN in the frames that don't show it whole. A damaged video gives the frames that it has, and a
    logged warning, kept in the history, says which.

    Whatever does not look and move like markers raises a `MarkerCountError`, with candidates for `points`.

    Args:
        markers: How many there are. By default, whatever is seen in half of the frames.
        colour: Of the markers: a name, "#rrggbb", (red, green, blue), or "dark" or "bright" for plain dots.
        fps: The true frame rate, in place of the timestamps of a slow-motion clip.
        crop: Search only here: "y=0:880,x=100:900", or (left, top, width, height). Positions are still those
            of the whole picture.
        points: The (x, y) of things in the first frame, which are followed whatever their colour, and named in
            this order. A spot is followed by its centre, and anything else by the texture around the point.
        looks: What lay at these `points` in another video, from `settings_of`. The same things are then
            looked for near them. By default those of `layout`, if it had the same points.
        drive_colour: Of one more marker, on the shaker. Its displacement becomes the recording's `drive`.
        layout: An earlier run of the same sheet, whose names the markers get. By default they are "m1",
            "m2", ... row by row from the top left.
        picture_folder: Where a `MarkerCountError` puts its picture; by default, the temporary folder.
    """
    places = None if layout is None else as_pictured(layout)
    if looks is None and isinstance(layout, Recording):
        looks = used_settings(layout).get("looks")
    search = Search(
        len(places) if places and markers is None else markers,
        colour,
        fps,
        crop,
        points=points,
        looks=looks,
        drive_colour=drive_colour,
    )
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
        search = with_looks(video, search)
        self._video, self._search, self._frames = video, search, 0
        self._planes_of = PlaneReader(video.view, search)
        self._markers = (PointTracker if search.points else ColourTracker)(video.view, search)
        self._drive = DriveMarker(video.view, search) if search.drive_colour else None

    def add(self, frame: av.VideoFrame) -> None:
        """Look at the next frame."""
        self._planes = self._planes_of(frame)
        self._markers.add(self._planes)
        if self._drive:
            self._drive.add(self._planes)
        self._frames += 1

    def recording(self, damage: Sequence[str] = ()) -> Recording:
        """The frames so far. `damage` goes into its notes."""
        video, search = self._video, self._search
        time_s = video.times(search.fps)[: self._frames]
        try:
            shaker, drive_notes = self._drive.track(time_s) if self._drive else (None, [])
            positions, notes = self._markers.tracks(time_s, shaker)
        except NoMarkers as error:
            raise refusal(video, search, str(error), error.points, self._planes) from None
        run = Recording(time_s, positions, unit="px", drive=self._drive_at(shaker))
        notes = [*damage, *notes, *drive_notes]
        step = {"step": "track", "file": str(video.path), "size": video.view.size, "notes": notes}
        return run.processed(
            step | {"settings": asdict(search) | {"markers": len(run.markers), "layout": pose(run)}}
        )

    def follow(self, frame: av.VideoFrame) -> tuple[np.ndarray, np.ndarray | None]:
        """The markers (markers, 2) in the next frame, and its drive (1,) if there is one."""
        planes = self._planes_of(frame)
        shaker = self._drive.follow(planes) if self._drive else None
        return self._markers.follow(planes, shaker), self._drive_at(shaker)

    def _drive_at(self, shaker: np.ndarray | None) -> np.ndarray | None:
        return None if self._drive is None or shaker is None else self._drive.drive(shaker)


def with_looks(video: Video, search: Search) -> Search:
    """`search` with what lies at its points in the first frame of `video`, unless it has that from another."""
    if not search.points or search.looks:
        return search
    planes, looks = PlaneReader(video.view, search)(video.first_frame), list[Look]()
    left, top, right, bottom = search.box(video.view.size)
    for x, y in search.points:
        if not (left <= x + 0.5 <= right and top <= y + 0.5 <= bottom):
            raise InputError(
                f"The point {x:g},{y:g} is outside the {'crop' if search.crop else 'picture'} of {video.path}, where x "
                f"runs from {left} to {right - 1} and y, downwards, from {top} to {bottom - 1}."
            )
        if (look := look_at(planes, video.view, (x, y))) is None:
            raise refusal(
                video, search, f"shows no spot, corner or texture at {x:g},{y:g} in its first frame."
            )
        for other in looks:
            if math.dist((look.x, look.y), (other.x, other.y)) < min(look.extent, other.extent) / 2:
                raise refusal(
                    video, search, "shows one thing at {:g},{:g} and at {:g},{:g}.".format(*other.point, x, y)
                )
        looks.append(look)
    return replace(search, looks=looks)


def looked_at(path: Path, search: Search, picture_folder: PathLike) -> Search:
    """`with_looks` for a file, so that other videos of the same things can be searched."""
    try:
        with open_video(VideoFile(path)) as video:
            return with_looks(video, search)
    except MarkerCountError as error:
        raise error.saved(path, picture_folder) from None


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
    if comparable and len(points) < 4 and used_settings(recording).get("points"):
        # So few have no shape to go by, and the user has put them in order.
        return np.arange(len(points))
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
