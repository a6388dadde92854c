"""One pass over a video, which leaves a table of the marker-like blobs in every frame."""

from array import array
from dataclasses import dataclass

import numpy as np

from kappafold.origami.video import blobs
from kappafold.origami.video.colour import hue_of, to_yuv
from kappafold.origami.video.decode import View
from kappafold.origami.video.planes import Planes, stored_box
from kappafold.origami.video.search import MAX_MARKERS, Search

# The least contrast of a marker, in 8-bit levels of chroma and of luma.
_FAINTEST_HUE, _FAINTEST_SHADE = 8, 24
# A blob with less than this share of a marker's mass is a speck.
_SPECK = 0.2


@dataclass(frozen=True)
class Sightings:
    """Blobs, sorted by frame and then by y. Frame f has the rows `starts[f]` to `starts[f + 1]`.

    `points` (blobs, 2), `area` and `span`, its longer side, are in pixels. `mass` is a blob's summed contrast.
    """

    starts: np.ndarray
    points: np.ndarray
    mass: np.ndarray
    area: np.ndarray
    span: np.ndarray

    @property
    def frames(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> np.ndarray:
        """(frames,) how many blobs each frame has."""
        return np.diff(self.starts)

    @property
    def frame_of(self) -> np.ndarray:
        """(blobs,) the frame of each."""
        return np.repeat(np.arange(self.frames), self.counts)

    def in_frame(self, frame: int) -> slice:
        """The rows of one frame."""
        return slice(self.starts[frame], self.starts[frame + 1])

    def of_frame(self, frame: int) -> "Sightings":
        """The blobs of one frame alone."""
        rows = self.in_frame(frame)
        columns = self.points, self.mass, self.area, self.span
        return Sightings(np.array([0, rows.stop - rows.start]), *(column[rows] for column in columns))


def looked_up(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]` of a column of sightings, with NaN where the row is -1."""
    found = values[rows] if len(values) else np.empty(rows.shape + values.shape[1:], values.dtype)
    found[rows < 0] = np.nan
    return found


def track_medians(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(tracks,) the median of each track's values, for `rows` (frames, tracks)."""
    ranked = np.sort(looked_up(values, rows), axis=0)
    return ranked[(rows >= 0).sum(axis=0) // 2, np.arange(rows.shape[1])]


class Detector:
    """Collects the blobs of the markers' colour inside the crop, frame by frame."""

    def __init__(self, view: View, search: Search) -> None:
        self._view, self._markers, self._finder = view, search.markers, _Finder(view, search)
        self._table, self._counts = array("f"), array("q")
        self._least_mass: float | None = None

    def add(self, planes: Planes) -> None:
        """Look at the next frame."""
        found, markers = self._finder.blobs_in(planes), self._markers
        if markers and len(found) > 4 * markers + 64:
            found = found[np.argsort(found[:, blobs.MASS])[-4 * markers - 64 :]]
        self._table.frombytes(found[:, : blobs.LUMA_X].tobytes())
        self._counts.append(len(found))

    def take(self, apart_from: np.ndarray | None = None) -> Sightings:
        """The blobs since the last call, as a player shows them. The first call settles what a speck is.

        `apart_from` (frames, 2) is the place in each frame of something that is no marker.
        """
        rows, counts = np.frombuffer(self._table, np.float32).reshape(-1, blobs.LUMA_X), self._counts
        self._table, self._counts = array("f"), array("q")
        if self._least_mass is None:
            self._least_mass = _SPECK * _marker_mass(rows, np.cumsum([0, *counts]), self._markers)
        frame_of = np.repeat(np.arange(len(counts)), counts)
        points = self._view.to_shown(rows[:, blobs.X : blobs.Y + 1] + self._finder.origin)
        kept = rows[:, blobs.MASS] >= self._least_mass
        if apart_from is not None:
            kept &= ~(np.hypot(*(points - apart_from[frame_of]).T) < rows[:, blobs.SPAN] / 2)
        order = np.flatnonzero(kept)[np.argsort(frame_of[kept] * 1e6 + points[kept, 1], kind="stable")]
        mass, peak, span = (rows[order, column] for column in (blobs.MASS, blobs.PEAK, blobs.SPAN))
        starts = np.searchsorted(frame_of[kept], np.arange(len(counts) + 1))
        return Sightings(starts, points[order], mass, mass / peak, span)


class _Finder:
    """The settings and buffers for finding blobs in the frames of one video."""

    def __init__(self, view: View, search: Search) -> None:
        self._left, self._top, right, bottom = (edge // 2 for edge in stored_box(view, search))
        self.origin = 2.0 * np.array([self._left, self._top])
        self._hue, self._invert = hue_of(search.colour), 255 if to_yuv(search.colour)[0] < 140 else 0
        self._score = np.empty((bottom - self._top, right - self._left), np.uint8)
        # Blocks are about a 45th of the frame, so that the largest marker is a seventh of it at any resolution.
        self._shift = max(2, round(np.log2(min(view.stored_size) / 90)))
        self._lowest = np.empty([((side - 1) >> self._shift) + 1 for side in self._score.shape], np.uint8)
        self._pixels = np.empty((2, self._score.size, 2), np.int32)
        self._blobs = np.empty((2 * MAX_MARKERS, blobs.COLUMNS), np.float32)
        self._offset_sums = np.zeros(3)

    def blobs_in(self, planes: Planes) -> np.ndarray:
        """A table with the columns of `blobs`, measured from `origin`. The next call overwrites it."""
        luma, u, v = planes[:3]
        if self._hue is None:
            blobs.shade_score(luma, self._left, self._top, self._invert, self._score)
        else:
            blobs.hue_score(u, v, self._left, self._top, self._hue, self._score)
        noise = blobs.sample_blocks(self._score, self._shift, self._lowest)
        level = max(_FAINTEST_SHADE if self._hue is None else _FAINTEST_HUE, int(6 * noise))
        base = blobs.background(self._lowest)
        found = self._blobs[
            : blobs.find_blobs(self._score, base, self._shift, level, self._pixels, self._blobs)
        ]
        height, width = self._score.shape
        blobs.locate_in_luma(luma, 2 * self._left, 2 * self._top, 2 * width, 2 * height, found)
        blobs.blend_positions(found, self._offset_sums)
        return found


def _marker_mass(rows: np.ndarray, starts: np.ndarray, markers: int | None) -> float:
    """A typical marker's summed contrast: that of the most vivid blobs, unless they are far fewer than `markers`."""
    filled = np.flatnonzero(np.diff(starts))
    samples = [rows[starts[frame] : starts[frame + 1]] for frame in filled[:: len(filled) // 24 + 1]]
    if not samples:
        return 0.0
    vivid = [np.sort(row[row[:, blobs.PEAK] >= row[:, blobs.PEAK].max() / 2, blobs.MASS]) for row in samples]
    mass = float(np.quantile([masses[(len(masses) - 1) // 2] for masses in vivid], 0.6))
    if markers and max((row[:, blobs.MASS] >= _SPECK * mass).sum() for row in samples) < markers / 2:
        return float(np.median([np.median(np.sort(row[:, blobs.MASS])[-markers:]) for row in samples]))
    return mass
