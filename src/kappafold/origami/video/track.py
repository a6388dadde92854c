"""Tracking: from a video of coloured markers to a recording."""

import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.progress import Progress, silent
from kappafold.origami.processing import Layout, pose
from kappafold.origami.recording import Recording
from kappafold.origami.summary import log_notes
from kappafold.origami.video.colour import Colour
from kappafold.origami.video.decode import VideoFile, open_video
from kappafold.origami.video.detect import detect
from kappafold.origami.video.link import Tracks, link
from kappafold.origami.video.naming import in_reading_order, order_like, rms_motion
from kappafold.origami.video.overlay import found_picture
from kappafold.origami.video.search import MAX_MARKERS, Crop, Search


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
    places = None if layout is None else _as_pictured(layout)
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
        sightings = detect(video, search, progress)
        time_s, notes = video.times(search.fps), video.damage()
    if np.median(sightings.counts) > 1.5 * MAX_MARKERS:
        raise InputError(
            f"{source.path} shows over {MAX_MARKERS} spots of this colour. Use --crop or --colour."
        )
    tracks = link(sightings, search.markers)
    found = tracks.points.shape[1]
    strays = _strays(tracks, search.markers or found)
    if found == 0 or found - strays.sum() != (search.markers or found):
        wanted = f", and {search.markers} were expected" if search.markers else ""
        remedy = (
            "Leave other objects out with --crop, or correct --markers."
            if found > (search.markers or 0)
            else "Check --markers, --colour and --crop, and that every marker is in view."
        )
        message = f"{source.path} shows {found} marker{'s' * (found != 1)} of this colour{wanted}. {remedy}"
        raise MarkerCountError(message, found_picture(source, in_reading_order(tracks.points), search))
    for x, y in np.nanmean(tracks.points[:, strays], axis=0):
        notes.append(
            f"The object at x={x:.0f}, y={y:.0f} is unlike the markers in motion or size, and is left out."
        )
    if tracks.doubtful.mean() > 0.05:
        notes.append(
            f"In {tracks.doubtful.mean():.0%} of the frames, from {time_s[tracks.doubtful][0]:.2f} s, a marker is "
            "missing while another spot of its colour is in view. Check the names with --overlay."
        )
    run = Recording(time_s, in_reading_order(tracks.points[:, ~strays]), unit="px")
    step = {"step": "track", "file": str(source.path), "size": video.view.size, "notes": notes}
    return run.processed(
        step | {"settings": asdict(search) | {"markers": len(run.markers), "layout": pose(run)}}
    )


def named_like(recording: Recording, places: dict[str, list[float]], video: PathLike) -> Recording:
    """The recording of `video` with the names, and the order, of the markers at `places`."""
    points, layout = np.nanmean(recording.positions, axis=0), np.array(list(places.values()), dtype=float)
    comparable = layout.shape == points.shape and np.isfinite(layout).all()
    order = order_like(points, rms_motion(recording.positions), layout) if comparable else None
    if order is None:
        raise InputError(
            f"The {len(points)} markers of {video} don't lie as the {len(layout)} of the "
            "first run do, so they cannot get its names. Film the same sheet from the same side, and check "
            "what was found with `kappafold origami track --overlay`."
        )
    layout_px = dict(zip(places, points[order].tolist(), strict=True))
    step = {"step": "name_like_layout", "settings": {"layout": layout_px}}
    return recording.processed(step, positions=recording.positions[:, order], markers=list(places))


def _as_pictured(layout: Layout) -> dict[str, list[float]]:
    """A layout's pose with y down. It may be a simulated run, which is seen from the front."""
    if isinstance(layout, Recording):
        front = np.stack([layout.positions[:, :, 0], -layout.vertical], axis=2)
        layout = Recording(layout.time_s, front, layout.markers)
    return pose(layout)


def _strays(tracks: Tracks, markers: int) -> np.ndarray:
    """Which tracks are no markers: those that differ in size or motion, if exactly the surplus does."""
    surplus = len(tracks.area) - markers
    if 0 < surplus <= markers:
        motion = rms_motion(tracks.points)
        size = abs(np.log(tracks.area / np.median(tracks.area)))
        moving = np.sort(motion)[surplus]
        still = (motion < moving / 5) & (motion < 0.1 * np.sqrt(tracks.area)) & (moving > 0.5)
        odd_size = (size > np.log(2)) & (markers > surplus)
        wandering = (motion > 4 * np.sort(motion)[markers - 1] + np.sqrt(tracks.area)) & (
            markers > 3 * surplus
        )
        for odd in odd_size, still, wandering, odd_size | still, odd_size | wandering:
            if odd.sum() == surplus:
                return odd
    return np.zeros(len(tracks.area), bool)
