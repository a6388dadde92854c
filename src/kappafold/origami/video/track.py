"""Tracking: from a video of coloured markers to a recording."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.progress import Progress, silent
from kappafold.origami.processing import Layout, pose
from kappafold.origami.recording import Recording
from kappafold.origami.video.colour import Colour, to_rgb
from kappafold.origami.video.decode import Source, open_video
from kappafold.origami.video.detect import MAX_MARKERS, detect
from kappafold.origami.video.link import Tracks, link
from kappafold.origami.video.naming import order_like, reading_order
from kappafold.origami.video.overlay import found_picture

Crop = str | Sequence[int] | None
"""Left, top, width and height in pixels, as numbers or as "left,top,width,height"."""


class MarkerCountError(InputError):
    """The video shows another number of markers. `png` pictures what was found, and `picture` is its file."""

    def __init__(self, message: str, png: bytes = b"", picture: Path | None = None) -> None:
        super().__init__(message)
        self.png, self.picture = png, picture

    def saved(self, video: Path, folder: PathLike | None) -> "MarkerCountError":
        """This error, with its picture written to a new file in `folder` and named in the message."""
        with tempfile.NamedTemporaryFile(
            prefix=f"{video.stem}-found-", suffix=".png", dir=folder, delete=False
        ) as file:
            file.write(self.png)
        return MarkerCountError(f"{self} See what was found in {file.name}", self.png, Path(file.name))


@dataclass(frozen=True)
class Search:
    """What to look for in a video. Equal searches of one video give equal tracks."""

    markers: int | None
    colour: tuple[int, ...]
    fps: float | None
    crop: tuple[int, ...] | None

    @classmethod
    def checked(cls, markers: int | None, colour: Colour, fps: float | None, crop: Crop) -> "Search":
        """The search for options as a user gives them."""
        if markers is not None and not (isinstance(markers, Integral) and 1 <= markers <= MAX_MARKERS):
            raise InputError(f"markers is {markers!r}, and must be a whole number from 1 to {MAX_MARKERS}.")
        if fps is not None and not 0 < fps < np.inf:
            raise InputError(f"fps is {fps}, and must be above 0.")
        return cls(markers and int(markers), to_rgb(colour), fps and float(fps), _checked_crop(crop))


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
        crop: Search only this (left, top, width, height). Positions are still those of the whole picture.
        layout: An earlier run of the same sheet, whose names the markers get. By default they are "m1",
            "m2", ... row by row from the top left.
        picture_folder: Where a `MarkerCountError` puts its picture; by default, the temporary folder.
    """
    places = None if layout is None else _as_pictured(layout)
    search = Search.checked(len(places) if places and markers is None else markers, colour, fps, crop)
    try:
        recording = search_video(Source(Path(path)), search, progress)
    except MarkerCountError as error:
        raise error.saved(Path(path), picture_folder) from None
    log_notes(recording)
    return recording if places is None else named_like(recording, places)


def search_video(source: Source, search: Search, progress: Progress = silent) -> Recording:
    """Track one video, without writing or logging anything: this also runs on a cluster's workers."""
    with open_video(source) as video:
        sightings = detect(video, search.colour, search.crop, search.markers, progress)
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
        raise MarkerCountError(message, found_picture(source, _in_order(tracks.points), search.crop))
    for x, y in np.nanmean(tracks.points[:, strays], axis=0):
        notes.append(
            f"The object at x={x:.0f}, y={y:.0f} is unlike the markers in motion or size, and is left out."
        )
    if tracks.doubtful.mean() > 0.05:
        notes.append(
            f"In {tracks.doubtful.mean():.0%} of the frames, from {time_s[tracks.doubtful][0]:.2f} s, a marker is "
            "missing while another spot of its colour is in view. Check the names with --overlay."
        )
    step = {
        "step": "track",
        "file": str(source.path),
        **asdict(search),
        "size": video.view.size,
        "notes": notes,
    }
    return Recording(time_s, _in_order(tracks.points[:, ~strays]), unit="px", history=[step])


def log_notes(recording: Recording) -> None:
    """Warn of what tracking left out."""
    step = recording.history[0]
    for note in step["notes"]:
        logging.getLogger("kappafold").warning("%s: %s", step["file"], note)


def named_like(recording: Recording, places: dict[str, list[float]]) -> Recording:
    """A tracked recording with the names, and the order, of the markers at `places`."""
    points, layout = np.nanmean(recording.positions, axis=0), np.array(list(places.values()), dtype=float)
    comparable = layout.shape == points.shape and np.isfinite(layout).all()
    order = order_like(points, _motion(recording.positions), layout) if comparable else None
    if order is None:
        raise InputError(
            f"The {len(points)} markers of {recording.history[0]['file']} don't lie as the {len(layout)} of the "
            "first run do, so they cannot get its names. Film the same sheet from the same side, and check "
            "what was found with `kappafold origami track --overlay`."
        )
    step = {"step": "name_like_layout"}
    return recording.processed(step, positions=recording.positions[:, order], markers=list(places))


def _as_pictured(layout: Layout) -> dict[str, list[float]]:
    """A layout's pose with y down. It may be a simulated run, which is seen from the front."""
    if isinstance(layout, Recording):
        front = np.stack([layout.positions[:, :, 0], -layout.vertical], axis=2)
        layout = Recording(layout.time_s, front, layout.markers)
    return pose(layout)


def _strays(tracks: Tracks, markers: int) -> np.ndarray:
    """The surplus tracks, if just that many stand out from the rest in one way. Otherwise none."""
    surplus = len(tracks.area) - markers
    if 0 < surplus <= markers:
        motion = _motion(tracks.points)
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


def _in_order(points: np.ndarray) -> np.ndarray:
    return points[:, reading_order(np.nanmean(points, axis=0), _motion(points))]


def _motion(points: np.ndarray) -> np.ndarray:
    """(markers,) the RMS distance from the mean position."""
    return np.sqrt(np.nanvar(points, axis=0).sum(axis=1))


def _checked_crop(crop: Crop) -> tuple[int, ...] | None:
    if crop is None:
        return None
    try:
        box = tuple(int(part) for part in (crop.split(",") if isinstance(crop, str) else crop))
    except (TypeError, ValueError):
        box = ()
    if len(box) != 4 or min(box) < 0 or min(box[2:]) < 8:
        raise InputError(
            f"The crop is {crop!r}, and must be left,top,width,height in whole pixels, at least 8 each way."
        )
    return box
