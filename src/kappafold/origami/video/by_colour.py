"""Tracking the markers of one colour."""

import numpy as np

from kappafold.origami.video.decode import View
from kappafold.origami.video.detect import Detector
from kappafold.origami.video.link import Tracks, link
from kappafold.origami.video.marker_like import flaws, unfollowed_share
from kappafold.origami.video.naming import rms_motion, track_order
from kappafold.origami.video.planes import Planes
from kappafold.origami.video.relink import Relinker
from kappafold.origami.video.search import MAX_MARKERS, Search


class NoMarkers(Exception):
    """What was found are not the markers. The message goes on from the video's name.

    `points` (n, 2) are those in the first frame that could be.
    """

    def __init__(self, message: str, points: np.ndarray) -> None:
        super().__init__(message)
        self.points = points


class ColourTracker:
    """Takes frames by `add`, gives their `tracks`, and after that can `follow` the markers frame by frame."""

    def __init__(self, view: View, search: Search) -> None:
        self._markers, self._detector = search.markers, Detector(view, search)
        self._box, self._side = search.box(view.size), min(view.size)
        self._relinker: Relinker | None = None

    def add(self, planes: Planes) -> None:
        """Look at the next frame."""
        self._detector.add(planes)

    def tracks(self, time_s: np.ndarray, drive: np.ndarray | None = None) -> tuple[np.ndarray, list[str]]:
        """(frames, markers, 2) in reading order, and sentences on what was left out.

        `drive` (frames, 2) is where the drive's marker is, which is none of these even if it is dark or bright.
        """
        sightings, markers = self._detector.take(drive), self._markers
        if np.median(sightings.counts) > 1.5 * MAX_MARKERS:
            message = f"shows over {MAX_MARKERS} spots of this colour. Use --crop or --colour."
            raise NoMarkers(message, np.empty((0, 2)))
        tracks = link(sightings, markers)
        strays = _strays(tracks, markers or tracks.points.shape[1])
        kept = np.flatnonzero(~strays)
        self._tracks = tracks.only(kept[track_order(tracks.points[:, kept])])
        self._check(self._tracks)
        notes = [
            f"The object at x={x:.0f}, y={y:.0f} is unlike the markers in motion or size, and is left out."
            for x, y in np.nanmean(tracks.points[:, strays], axis=0)
        ]
        if tracks.doubtful.mean() > 0.05:
            notes.append(
                f"In {tracks.doubtful.mean():.0%} of the frames, from {time_s[tracks.doubtful][0]:.2f} s, a marker is "
                "missing while another spot of its colour is in view. Check the names with --overlay."
            )
        return self._tracks.points, notes

    def follow(self, planes: Planes, drive: np.ndarray | None = None) -> np.ndarray:
        """(markers, 2) in the next frame."""
        self._relinker = self._relinker or Relinker(self._tracks)
        self._detector.add(planes)
        return self._relinker.points_in(self._detector.take(drive))

    def _check(self, tracks: Tracks) -> None:
        """Raise unless `tracks` are as many as expected, and all look and move like markers."""
        markers, found = self._markers, tracks.points.shape[1]
        reasons = flaws(tracks, self._box, self._side, counted=markers == found)
        sound = tracks.points[0, [not reason for reason in reasons]]
        if found == 0 or found != (markers or found):
            wanted = f", and {markers} were expected" if markers else ""
            remedy = (
                "Leave other objects out with --crop, or correct --markers."
                if found > (markers or 0)
                else "Check --markers, --colour and --crop, and that every marker is in view."
            )
            raise NoMarkers(
                f"shows {found} marker{'s' * (found != 1)} of this colour{wanted}. {remedy}", sound
            )
        if any(reasons):
            places = zip(np.nanmean(tracks.points, axis=0), reasons, strict=True)
            odd = [f"the one at x={x:.0f}, y={y:.0f} is {reason}" for (x, y), reason in places if reason]
            listed = "; ".join(odd[:3]) + "; and more" * (len(odd) > 3)
            raise NoMarkers(
                f"shows things of this colour that are no markers: {listed}. "
                "Leave them out with --crop or --markers.",
                sound,
            )
        if not markers and unfollowed_share(tracks) > 0.75:
            message = f"shows more spots of this colour than the {found} that move like markers."
            raise NoMarkers(f"{message} Say how many there are with --markers.", sound)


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
