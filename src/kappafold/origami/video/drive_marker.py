"""The drive, read from one marker of a second colour that is fixed to the shaker."""

from dataclasses import replace

import numpy as np

from kappafold.origami.video.by_colour import ColourTracker, NoMarkers
from kappafold.origami.video.decode import View
from kappafold.origami.video.planes import Planes
from kappafold.origami.video.search import Search


class DriveMarker:
    """Takes frames by `add`, gives the marker's `track`, and after that can `follow` it frame by frame."""

    def __init__(self, view: View, search: Search) -> None:
        only = replace(search, markers=1, colour=search.drive_colour or (), points=None, drive_colour=None)
        self._tracker = ColourTracker(view, only)

    def add(self, planes: Planes) -> None:
        """Look at the next frame."""
        self._tracker.add(planes)

    def track(self, time_s: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Its (frames, 2) positions, and sentences on what was left out."""
        try:
            positions, notes = self._tracker.tracks(time_s)
        except NoMarkers as error:
            message = f"needs one marker of the drive's colour (--drive-colour), and {error}"
            raise NoMarkers(message, error.points) from None
        seen = positions[np.isfinite(positions[:, 0, 0]), 0]
        across, upward = seen.std(axis=0)
        self._start, self._axis = seen[0], np.array([1, 0] if across > max(2 * upward, 0.5) else [0, -1])
        return positions[:, 0], notes

    def follow(self, planes: Planes) -> np.ndarray:
        """Its (1, 2) position in the next frame."""
        return self._tracker.follow(planes)

    def drive(self, positions: np.ndarray) -> np.ndarray:
        """(frames,) pixels from where it was first seen: upwards, or to the right if it is shaken sideways."""
        return (positions - self._start) @ self._axis
