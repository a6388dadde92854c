"""Calibration curves: a label's value is where the nearest curve passes a run's transfer function, or its pose.

A transfer function loops through the complex plane as a load moves a resonance past the drive. A regression would
have to bend with the loops, and then magnifies any drift across them. The nearest point ignores such drift, and its
distance says how much there was.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kappafold.origami.readout.features import Inputs
from kappafold.origami.readout.folds import Fitted, Split

_COMPONENTS = 24
_POINTS = 96
# The curves go on past the trained values by this share of their range.
_BEYOND = 0.2
# A curve of the transfer function holds for drives within this share of its own frequency.
_SAME_DRIVE = 0.03
# What moved a run off a curve has probably moved it along the curve by this share of that.
_ALONG = 0.5
# So many held-out runs of a fold say enough about the error.
_MOST_TESTS = 60
_RUNS_AT_ONCE = 64


class Located(NamedTuple):
    """Each is (runs,), and NaN for a run without the feature, or with a drive for which there is no curve.

    Attributes:
        values: The label at the nearest point of any curve.
        width: How far off the run's noise and its distance could put that.
        distance: From that point, as a share of the training runs' spread.
        rival_distance: The same from the second nearest curve, or infinity if there is no other.
        claim_distance: The same from where the run would lie if a claimed value were true.
    """

    values: np.ndarray
    width: np.ndarray
    distance: np.ndarray
    rival_distance: np.ndarray
    claim_distance: np.ndarray


@dataclass(frozen=True, eq=False)
class Curves:
    """One curve for each series of training runs in which only the label changed.

    Attributes:
        feature: "transfer" or "pose".
        scale, basis: The feature times `scale` (channels,) is in units of its noise, and the curves lie in the span
            of `basis` (channels, components).
        levels: (levels,) the label's trained values.
        nodes: (curves, levels, components) with NaN where a series lacks a value.
        drive_hz: (curves,) the frequency of each series' sine drive, or 1 for other drives.
        usual_distance: The RMS `distance` of held-out runs, or that which noise gives one window.
    """

    feature: str
    scale: np.ndarray
    basis: np.ndarray
    levels: np.ndarray
    nodes: np.ndarray
    drive_hz: np.ndarray
    usual_distance: float = 0.0

    @property
    def features(self) -> tuple[str]:
        """The names of the inputs that it takes."""
        return (self.feature,)

    def locate(self, inputs: Inputs, claims: np.ndarray | None = None) -> Located:
        """Where each run lies. `claims` (runs,) are other estimates of the label, to be tested."""
        whole = _complex(self.feature, inputs[self.feature]) * self.scale
        points = (whole @ self.basis).view(float)
        outside = np.maximum((abs(whole) ** 2).sum(axis=1) - (points**2).sum(axis=1), 0)
        found, spreads = np.full((5, len(points)), np.nan), dict[bytes, float]()
        same = (abs(self.drive_hz / inputs["drive_hz"] - 1) < _SAME_DRIVE) | (self.feature == "pose")
        rows = np.flatnonzero(same.any(axis=1) & ~np.isnan(outside))
        for row, products in zip(rows, self._products(points[rows]), strict=True):
            curves = slice(None) if same[row].all() else same[row]
            found[:4, row] = self._nearest(points[row], products[curves], outside[row], curves)
            if claims is not None and not np.isnan(claims[row]):
                found[4, row] = self._off_blends(points[row], self._table[curves], claims[row]) + outside[row]
            if (key := same[row].tobytes()) not in spreads:
                nodes = self.nodes[curves].reshape(-1, self.nodes.shape[2])
                spreads[key] = 1 + nodes[~np.isnan(nodes[:, 0])].var(axis=0).sum()
            found[2:, row] = np.sqrt(found[2:, row] / spreads[key])
        return Located(*found)

    def _products(self, points: np.ndarray) -> Iterator[np.ndarray]:
        """(curves, points) for each run: its products with the table, both taken from the table's centre."""
        centre, table = self._segments[:2]
        for start in range(0, len(points), _RUNS_AT_ONCE):
            yield from np.tensordot(points[start : start + _RUNS_AT_ONCE] - centre, table, (1, 2))

    def _nearest(
        self, point: np.ndarray, products: np.ndarray, outside: float, curves: slice | np.ndarray
    ) -> tuple[float, ...]:
        """The value, its width, and the squared distances from the nearest curve and from the next."""
        centre, _, *sums = self._segments
        (norms, lengths, reach), point = (each[curves] for each in sums), point - centre
        along, offsets = np.diff(products) - reach, norms - 2 * products[:, :-1] + point @ point
        share = np.clip(along / lengths, 0, 1)
        squared = (offsets - share * (2 * along - share * lengths)).ravel() + outside
        if np.isnan(squared).all():
            return (np.nan,) * 4
        values, best = (self._grid[:-1] + share * np.diff(self._grid)).ravel(), np.nanargmin(squared)
        variance = 0.5 + _ALONG**2 * max(squared[best] - len(self.scale), 0)
        near = np.flatnonzero(squared <= squared[best] + 120 * variance)  # the others weigh nothing
        weights = np.exp((squared[best] - squared[near]) / (2 * variance))
        elsewhere = weights @ (values[near] - values[best]) ** 2 / weights.sum()
        here = min(
            variance / lengths.ravel()[best] * (self._grid[1] - self._grid[0]) ** 2, np.ptp(self.levels) ** 2
        )
        each = np.sort(np.append(np.fmin.reduce(squared.reshape(lengths.shape), axis=1), np.inf))
        return values[best], np.sqrt(max(elsewhere, here)), *np.maximum(each[:2], 0)

    def _off_blends(self, point: np.ndarray, table: np.ndarray, value: float) -> float:
        """The squared distance of `point` from the blends of all curves at `value`, such as a new position gives."""
        place = np.interp(value, self._grid, np.arange(_POINTS))
        before = min(int(place), _POINTS - 2)
        ends = table[:, before] + (place - before) * (table[:, before + 1] - table[:, before])
        if not len(ends := ends[~np.isnan(ends[:, 0])]):
            return np.inf
        offset = point - ends.mean(axis=0)
        _, sizes, axes = np.linalg.svd(ends - ends.mean(axis=0), full_matrices=False)
        explained = (axes @ offset) ** 2 * sizes**2 / (sizes**2 + 1e-4 * (sizes**2).sum() + len(ends))
        return max(offset @ offset - explained.sum(), 0)

    @cached_property
    def _segments(self) -> tuple[np.ndarray, ...]:
        """A centre, the table from there, and the products of each segment's start and step, which no run changes."""
        known = self._table[~np.isnan(self._table[:, :, 0])]
        centre = known.sum(axis=0) / max(len(known), 1)
        table = self._table - centre
        starts, steps = table[:, :-1], np.diff(table, axis=1)
        products = np.vecdot(starts, starts), np.vecdot(steps, steps) + 1e-300, np.vecdot(starts, steps)
        return centre, table, *products

    @cached_property
    def _grid(self) -> np.ndarray:
        margin = _BEYOND * np.ptp(self.levels)
        return np.linspace(self.levels[0] - margin, self.levels[-1] + margin, _POINTS)

    @cached_property
    def _table(self) -> np.ndarray:
        """(curves, points, 2 components) with NaN far past the ends of a series."""
        table = np.full((len(self.nodes), _POINTS, self.nodes.shape[2]), np.nan, complex)
        known = ~np.isnan(self.nodes[:, :, 0])
        for pattern in np.unique(known[known.sum(axis=1) > 1], axis=0):
            levels, alike = self.levels[pattern], (known == pattern).all(axis=1)
            near = abs(self._grid - levels[[0, -1]].mean()) <= (0.501 + _BEYOND) * np.ptp(levels)
            table[np.ix_(alike, near)] = _interpolated(
                levels, self.nodes[alike][:, pattern], self._grid[near]
            )
        return table.view(float)


def fit_curves(
    feature: str,
    inputs: Inputs,
    noise: np.ndarray,
    values: np.ndarray,
    series: np.ndarray,
    splits: list[Split],
) -> Fitted:
    """Curves of a `feature` with this `noise`, through the runs of each of `series` (runs,)."""
    scale = 1 / abs(_complex(feature, noise))
    whole = _complex(feature, inputs[feature]) * scale
    basis = np.linalg.eigh(whole.conj().T @ whole)[1][:, -_COMPONENTS:]
    levels, level = np.unique(values, return_inverse=True)
    drive_hz = np.bincount(series, inputs["drive_hz"][:, 0]) / np.bincount(series)

    def through(runs: np.ndarray) -> Curves:
        nodes = np.full((len(drive_hz), len(levels), basis.shape[1]), np.nan, complex)
        nodes[series[runs], level[runs]] = whole[runs] @ basis
        return Curves(feature, scale, basis, levels, nodes, drive_hz)

    loss, distance = np.full((2, len(values)), np.nan)
    for train, test in splits:
        tested = np.random.default_rng(0).permutation(np.flatnonzero(test))[:_MOST_TESTS]
        found = through(train).locate({name: inputs[name][tested] for name in (feature, "drive_hz")})
        loss[tested] = np.nan_to_num((found.values - values[tested]) ** 2, nan=values.var())
        distance[tested] = found.distance
    usual = np.sqrt(
        max(
            np.nansum(distance**2) / max(1, np.isfinite(distance).sum()),
            len(scale) / (1 + whole.var(axis=0).sum()),
        )
    )
    return Fitted(replace(through(np.ones(len(values), bool)), usual_distance=usual), loss)


def link_series(values: np.ndarray, conditions: np.ndarray) -> np.ndarray:
    """(runs,) a number for each chain of runs, one at each of `values`, whose `conditions` (runs, columns) are alike.

    Each value's runs continue the chains at the least total squared distance. That also pairs poses rightly that all
    grow in proportion to the load.
    """
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    series, ends = np.zeros(len(values), int), conditions[:0]
    for value in np.unique(values):
        runs = np.flatnonzero(values == value)
        chains, joined = linear_sum_assignment(cdist(ends, conditions[runs], "sqeuclidean"))
        series[runs[joined]], ends[chains] = chains, conditions[runs[joined]]
        new = np.delete(runs, joined)
        series[new], ends = len(ends) + np.arange(len(new)), np.vstack([ends, conditions[new]])
    return series


def _interpolated(levels: np.ndarray, nodes: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """(curves, points, components) through `nodes` (curves, levels, components).

    A point mass m changes a linear structure's response to (a + b m) / (1 + c m), with one c for all channels
    (Sherman and Morrison). So that denominator is fitted first, and a spline passes through the numerator.
    """
    from scipy.interpolate import CubicSpline

    at, between = ((each - levels.mean()) / np.ptp(levels) for each in (levels, grid))
    smooth = np.vander(at, min(len(at) - 1, 3))
    rough = np.eye(len(at)) - smooth @ np.linalg.pinv(smooth)
    plain, tilted = rough @ nodes, rough @ (at[:, None] * nodes)
    c = -(tilted.conj() * plain).sum(axis=(1, 2)) / ((abs(tilted) ** 2).sum(axis=(1, 2)) + 1e-300)
    c = c[:, None, None] * (len(at) > 2)
    return CubicSpline(at, nodes * (1 + c * at[:, None]), axis=1)(between) / (1 + c * between[:, None])


def _complex(feature: str, columns: np.ndarray) -> np.ndarray:
    """A transfer function's neighbouring columns are the real and the imaginary part."""
    return np.ascontiguousarray(columns).view(complex) if feature == "transfer" else columns.astype(complex)
