"""Putting markers in order: row by row from the top left, or as they were in another video."""

from collections.abc import Iterator

import numpy as np

from kappafold.origami.video.still import distances

_TILTS = np.radians([0, *(sign * tilt for tilt in range(4, 45, 4) for sign in (1, -1))])
# At most this many markers may stand apart from the grid, as reference markers do.
_MOST_APART = 6
# The most that a sheet's short distances change between runs, as a share of their length.
_MOST_STRAIN = 0.3


def track_order(tracks: np.ndarray) -> np.ndarray:
    """The `reading_order` of `tracks` (frames, markers, 2)."""
    if tracks.shape[1] < 2:
        return np.arange(tracks.shape[1])
    means = np.nanmean(tracks, axis=0)
    # Markers that first show at different times are put together by taking out the sheet's move until then.
    moves = tracks[np.isfinite(tracks[:, :, 0]).argmax(axis=0)] - means
    start = means + np.diagonal(moves).T - np.nanmedian(moves, axis=1)
    return reading_order(means, rms_motion(tracks), start)


def rms_motion(tracks: np.ndarray) -> np.ndarray:
    """(markers,) each one's RMS distance from its mean position."""
    return np.sqrt(np.nanvar(tracks, axis=0).sum(axis=1))


def reading_order(points: np.ndarray, motion: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """Indices that put the markers' mean `points` (markers, 2), with y down, row by row.

    The rows of a grid may zigzag, bend and tilt by up to 44 degrees. Markers that stand apart from a grid, or
    whose `motion` is less than any in it, come last. Without a grid, rows are bands of similar height.

    Markers that pass each other have means that say little, so where they `start` counts if it is far from
    those and is no worse a grid.
    """
    order, twist = _best_order(points, motion)
    if start is not None:
        moves = start - points - np.median(start - points, axis=0)
        if (np.hypot(*moves.T) > 0.15 * np.sort(distances(start, start), axis=1)[:, 1]).any():
            return min(_best_order(start, motion), (order, twist), key=lambda found: found[1])[0]
    return order


def _best_order(points: np.ndarray, motion: np.ndarray) -> tuple[np.ndarray, float]:
    """The order of `reading_order`, and how far its grid's cells are from parallelograms: 1 without a grid."""
    count = len(points)
    if count >= 6:
        isolation = np.sort(distances(points, points), axis=1)[:, 3]
        for apart in range(min(_MOST_APART, count // 5) + 1):
            for ranking in np.argsort(motion), np.argsort(-isolation):
                rest, sheet = ranking[:apart], ranking[apart:]
                if grid := _grid_order(points[sheet]):
                    return np.concatenate([sheet[grid[0]], rest[_band_order(points[rest])]]), grid[1]
    return _band_order(points), 1.0


def order_like(points: np.ndarray, motion: np.ndarray, layout: np.ndarray) -> np.ndarray | None:
    """Indices that pair `points` with the rows of `layout`, or None if no pairing leaves the sheet whole."""
    if len(points) < 4:
        return min(
            _pairings(points, motion, layout), key=lambda order: np.var(points[order] - layout, axis=0).sum()
        )
    neighbours = np.argsort(distances(layout, layout), axis=1)[:, 1:5]
    before = _complex(layout[neighbours] - layout[:, None])

    def strain(order: np.ndarray) -> np.ndarray:
        """For each marker, the change in the way to its neighbours that turning and scaling don't explain."""
        after = _complex(points[order][neighbours] - points[order][:, None])
        length = (abs(before) ** 2).sum(axis=1)
        turn = (after * before.conj()).sum(axis=1) / length
        left = np.sqrt((abs(after - turn[:, None] * before) ** 2).sum(axis=1) / (abs(after) ** 2).sum(axis=1))
        # A grid fits itself upside down, and a square one on its side.
        return left + (abs(np.angle(turn)) > np.pi / 3) + 0.05 * abs(np.angle(turn))

    best = None
    for order in _pairings(points, motion, layout):
        if best is None or strain(order).mean() < strain(best).mean():
            best = order
        if strain(best).max() < _MOST_STRAIN:
            break
    return best if best is not None and np.quantile(strain(best), 0.8) < _MOST_STRAIN else None


def _pairings(points: np.ndarray, motion: np.ndarray, layout: np.ndarray) -> Iterator[np.ndarray]:
    """Candidates: the order given, the reading order, then the closest pairs as the layout is turned and bent."""
    yield np.arange(len(points))
    yield reading_order(points, motion)
    from scipy.optimize import linear_sum_assignment

    centred = _complex(layout - layout.mean(axis=0))
    size = np.sqrt(np.mean(abs(centred) ** 2)) or 1.0
    x, y = centred.real / size, centred.imag / size
    terms = np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y])
    for tilt in _TILTS:
        turned = centred / size * np.exp(1j * tilt) * np.sqrt(points.var(axis=0).sum())
        guess = np.column_stack([turned.real, turned.imag]) + points.mean(axis=0)
        for used in (3, 3, 6, 6) if len(points) >= 12 else (3,):
            order = linear_sum_assignment(distances(guess, points) ** 2)[1]
            guess = terms[:, :used] @ np.linalg.lstsq(terms[:, :used], points[order])[0]
        yield order


def _grid_order(points: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The order of the most compact grid whose cells are near parallelograms, as a Miura-ori's are, and how near."""
    count = len(points)
    turned = _complex(points) * np.exp(-1j * _TILTS)[:, None]
    best, shortest = None, np.inf
    for lines in (lines for lines in range(2, count // 2 + 1) if count % lines == 0):
        for by_rows in True, False:
            # Either the rows or the columns are straight enough to be told apart by one coordinate.
            across, along = (turned.imag, turned.real) if by_rows else (turned.real, turned.imag)
            order = np.argsort(across, axis=1)
            places = np.take_along_axis(along, order, axis=1).reshape(len(_TILTS), lines, -1)
            order = np.take_along_axis(order.reshape(places.shape), np.argsort(places, axis=2), axis=2)
            order = order if by_rows else order.swapaxes(1, 2)
            grids = _complex(points)[order]
            right, down = np.diff(grids, axis=2), np.diff(grids, axis=1)
            side = np.minimum(np.median(abs(right), axis=(1, 2)), np.median(abs(down), axis=(1, 2)))
            twist = abs(np.diff(right, axis=1)).max(axis=(1, 2))
            longest = np.maximum(abs(right).max(axis=(1, 2)), abs(down).max(axis=(1, 2)))
            upright = (right.real.mean(axis=(1, 2)) > abs(right.imag.mean(axis=(1, 2)))) & (
                down.imag.min(axis=(1, 2)) > 0
            )
            length = abs(right).mean(axis=(1, 2)) + abs(down).mean(axis=(1, 2)) + twist
            length[(twist > 0.6 * side) | (longest > 4 * side) | ~upright] = np.inf
            if length.min() < shortest:
                tilt, shortest = length.argmin(), length.min()
                best = order[tilt].ravel(), twist[tilt] / side[tilt]
    return best


def _band_order(points: np.ndarray) -> np.ndarray:
    """Left to right within bands, which end at a gap in height of a third of the spacing."""
    if len(points) < 2:
        return np.arange(len(points))
    spacing = np.median(np.sort(distances(points, points), axis=1)[:, 1])
    order = np.argsort(points[:, 1])
    band = np.cumsum(np.diff(points[order, 1], prepend=-np.inf) > spacing / 3)
    return order[np.lexsort([points[order, 0], band])]


def _complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]
