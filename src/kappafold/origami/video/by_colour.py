"""Tracking the markers of one colour."""

import av
import numpy as np

from kappafold.origami.video.decode import View
from kappafold.origami.video.detect import Detector
from kappafold.origami.video.link import Tracks, link
from kappafold.origami.video.naming import rms_motion, track_order
from kappafold.origami.video.relink import Relinker
from kappafold.origami.video.search import MAX_MARKERS, Search


class NoMarkers(Exception):
    """What was found are not the markers. The message goes on from the video's name."""

    def __init__(self, message: str, points: np.ndarray) -> None:
        super().__init__(message)
        self.points = points


class ColourTracker:
    """Takes frames by `add`, gives their `tracks`, and after that can `follow` the markers frame by frame."""

    def __init__(self, view: View, search: Search) -> None:
        self._markers, self._detector = search.markers, Detector(view, search)
        self._relinker: Relinker | None = None

    def add(self, frame: av.VideoFrame) -> None:
        """Look at the next frame."""
        self._detector.add(frame)

    def tracks(self, time_s: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """(frames, markers, 2) in reading order, and sentences on what was left out."""
        sightings, markers = self._detector.take(), self._markers
        if np.median(sightings.counts) > 1.5 * MAX_MARKERS:
            message = f"shows over {MAX_MARKERS} spots of this colour. Use --crop or --colour."
            raise NoMarkers(message, np.empty((1, 0, 2)))
        tracks = link(sightings, markers)
        found = tracks.points.shape[1]
        strays = _strays(tracks, markers or found)
        if found == 0 or found - strays.sum() != (markers or found):
            wanted = f", and {markers} were expected" if markers else ""
            remedy = (
                "Leave other objects out with --crop, or correct --markers."
                if found > (markers or 0)
                else "Check --markers, --colour and --crop, and that every marker is in view."
            )
            message = f"shows {found} marker{'s' * (found != 1)} of this colour{wanted}. {remedy}"
            raise NoMarkers(message, tracks.points[:, track_order(tracks.points)])
        notes = [
            f"The object at x={x:.0f}, y={y:.0f} is unlike the markers in motion or size, and is left out."
            for x, y in np.nanmean(tracks.points[:, strays], axis=0)
        ]
        if tracks.doubtful.mean() > 0.05:
            notes.append(
                f"In {tracks.doubtful.mean():.0%} of the frames, from {time_s[tracks.doubtful][0]:.2f} s, a marker is "
                "missing while another spot of its colour is in view. Check the names with --overlay."
            )
        kept = np.flatnonzero(~strays)
        self._tracks = tracks.only(kept[track_order(tracks.points[:, kept])])
        return self._tracks.points, notes

    def follow(self, frame: av.VideoFrame) -> np.ndarray:
        """(markers, 2) in the next frame."""
        self._relinker = self._relinker or Relinker(self._tracks)
        self._detector.add(frame)
        return self._relinker.points_in(self._detector.take())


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
