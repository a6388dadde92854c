"""From a measured effective conductivity back to one phase's conductivity, or to one interface's resistance."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from kappafold._core.display import Displayed
from kappafold._core.errors import InputError
from kappafold._core.progress import Progress, silent
from kappafold.micro.batch import Batch, Image, check_reading
from kappafold.micro.colours import label_name
from kappafold.micro.conduction.interfaces import ALL_INTERFACES, checked_pair
from kappafold.micro.conduction.material import Conductivities, stack_tensors
from kappafold.micro.conduction.result import Result
from kappafold.micro.conduction.solve import solve
from kappafold.micro.conduction.trend import Point, Trend, self_consistent
from kappafold.micro.labels import count_labels
from kappafold.micro.sample import Sample, axis_names
from kappafold.micro.stack import Stack

MOST_SOLVES = 5

_REACH, _LONGEST_STEP, _NEAR, _FAR = 1e6, 300.0, 0.02, 0.1

_LEAST_ERROR = 1e-4
"""Relative. Where the bracket closes, the trend between the solves is still no better than this."""


@dataclass(frozen=True, repr=False)
class Fit(Displayed):
    """A fitted conductivity, or resistance per area.

    Attributes:
        value: where the solver's estimate meets the measurement.
        lower, upper: all between them meet it within the sample's whole error and the measurement's own, both at 95%.
            An end that the measurement leaves open is 0 or infinite.
        unknown: the phase's label, the interface's pair of labels, or "interfaces" for all of them.
        axis: that of the measurement by name, or None for the mean of all.
        solves: how many it took.
        result: the solve that came nearest, which was made with the unknown at `solved_at`.
    """

    _VIEW = "micro.fit"

    value: float
    lower: float
    upper: float
    unknown: Any
    measured: float
    error: float
    axis: str | None
    solves: int
    solved_at: float
    result: Result = field(repr=False)

    @property
    def name(self) -> str:
        """What was fitted, in words."""
        return _name(self.unknown)

    @property
    def statement(self) -> str:
        """The result as a sentence, to the digits that its interval supports."""
        width = (
            min(self.upper - self.value, self.value - self.lower) / self.value
            if 0 < self.value < math.inf
            else 1
        )
        digits = int(np.clip(2 - math.log10(max(width, 1e-6)), 2, 7))
        value, lower, upper = (f"{each:.{digits}g}" for each in (self.value, self.lower, self.upper))
        measurement = (
            f"{self.measured:g}"
            + f" ± {self.error:g}" * (self.error > 0)
            + f" along {self.axis}" * bool(self.axis)
        )
        return (
            f"Fitted to {measurement}, {self.name} is {value}, with a 95% interval from {lower} to {upper}."
        )


def fit_conductivity(
    image: Image,
    conductivity: Conductivities,
    *,
    measured: float,
    axis: str | int | None = None,
    error: float = 0.0,
    interfaces: Any = None,
    boundary: str = "auto",
    spacing: Any = None,
    mask: Any = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Fit:
    """The one unknown conductivity or interface resistance that explains a measurement, in at most five solves.

    Args:
        conductivity, interfaces: as for `solve`, with None for the one value that is unknown. An unknown phase is
            isotropic. `interfaces="unknown"` stands for one resistance at every interface and grain boundary.
        measured: the sample's effective conductivity along `axis`, in the phases' unit.
        axis: "z", "y", "x" or an array axis. It may be left out if the sample conducts alike along all.
        error: the measurement's 95% half-width.
        options: `tol`, `refine` and `device` as for `solve`, and for a file those of `load_sample`.

    Raises:
        InputError: if no value can explain the measurement. The message gives the range that can be reached.
    """
    if not (isinstance(measured, Real) and isinstance(error, Real) and 0 <= error < measured < math.inf):
        raise InputError(
            f"The measurement is {measured!r} +- {error!r}, and must be positive and above its error."
        )
    solving = {name: options.pop(name) for name in ("tol", "refine", "device") if name in options}
    check_reading(image, options)
    batch = Batch([image], conductivity, boundary=boundary, spacing=spacing, mask=mask, reading=options)
    sample, axes = batch.sample(0), _axes(axis, batch.dimensions)
    unknown = _Unknown(sample, batch.values, interfaces, measured)
    results: dict[float, Result] = {}

    def evaluate(x: float) -> Point:
        def report(_: str, done: float) -> None:
            progress("Fitting", min((len(results) + done) / MOST_SOLVES, 1))

        values, resistances = unknown.at(x)
        results[x] = solve(
            sample, values, interfaces=resistances, boundary=boundary, progress=report, **solving
        )
        return unknown.point(x, results[x], axes)

    trend = _search(evaluate, unknown, measured, error)
    nearest = min(trend.points, key=lambda point: abs(math.log(point.value / measured)))
    if axis is None:
        _require_isotropy(results[nearest.x])
    x, low, high = _interval(trend, measured, error)
    value, *ends = (unknown.in_users_terms(each) for each in (x, low, high))
    name = None if axis is None else axis_names(batch.dimensions)[axes[0]]
    solved = (len(results), unknown.in_users_terms(nearest.x), results[nearest.x])
    return Fit(value, min(ends), max(ends), unknown.key, float(measured), float(error), name, *solved)


class _Unknown:
    """What is sought, as an x with which the effective value rises: a conductivity, or a voxel over a resistance."""

    def __init__(self, sample: Sample, values: Mapping[Any, Any], interfaces: Any, measured: float) -> None:
        self.values, self.interfaces, d = values, interfaces, len(sample.shape)
        keys = [label for label, value in values.items() if value is None]
        if isinstance(interfaces, Mapping):
            self.interfaces = {checked_pair(pair): value for pair, value in interfaces.items()}
            keys += [pair for pair, value in self.interfaces.items() if value is None]
        keys += [ALL_INTERFACES] * (isinstance(interfaces, str) and interfaces == "unknown")
        if len(keys) != 1:
            raise InputError(
                f"{len(keys)} values are unknown, and one measurement can fix one. Mark it as unknown (None in Python)."
            )
        [self.key], self.voxel = keys, min(sample.spacing or (1.0,))
        known = {label: value for label, value in values.items() if value is not None}
        tensors: Any = (
            stack_tensors(Stack([sample], tuple(known), np.zeros(0), False, known)) if known else []
        )
        self.levels = {label: each.trace() / len(each) for label, each in zip(known, tensors, strict=True)}
        self.counts, self.dimensions = count_labels(sample.labels, sample.mask), d
        scales = [measured, *filter(None, self.levels.values())]
        self.limits, self.measured = (min(scales) / _REACH, max(scales) * _REACH), measured

    @property
    def is_phase(self) -> bool:
        return self.key in self.values

    def at(self, x: float) -> tuple[Any, Any]:
        """The conductivities and the interfaces."""
        if self.is_phase:
            return {**self.values, self.key: x}, self.interfaces
        resistance = self.in_users_terms(x) if x > self.limits[0] else self.voxel / x
        return self.values, resistance if self.key == ALL_INTERFACES else {
            **self.interfaces,
            self.key: resistance,
        }

    def in_users_terms(self, x: float) -> float:
        """The limits stand for 0 and infinity."""
        x = 0.0 if x <= self.limits[0] else math.inf if x >= self.limits[1] else x
        return x if self.is_phase else self.voxel / x if x else math.inf

    def point(self, x: float, result: Result, axes: list[int]) -> Point:
        assert result.uncertainty and result.sensitivity
        value = float(result.tensor.diagonal()[axes].mean())
        if not value > 0:
            raise InputError(
                f"No conducting path crosses the sample that way, whatever {_name(self.key)} is."
            )
        change = result.sensitivity.get(self.key, 0 * result.tensor).diagonal()[axes].mean()
        slope = change * (x if self.is_phase else -self.voxel / x) / value
        error = max(result.uncertainty.total[axes].mean() / value, _LEAST_ERROR)
        return Point(x, value, float(slope), float(error))

    def guesses(self) -> list[Point]:
        """From a random mixture of particles, which for an interface are 20 voxels across."""
        fractions, points = np.array(list(self.counts.values())) / sum(self.counts.values()), []
        for x in np.geomspace(*self.limits, 25).tolist():
            values = np.array([self.levels.get(label, x) for label in self.counts])
            value = self_consistent(values, fractions, self.dimensions) if values.any() else self.measured
            points.append(Point(x, value if self.is_phase else value * (0.3 + 0.7 / (1 + value / (20 * x)))))
        return points


def _search(evaluate: Callable[[float], Point], unknown: _Unknown, measured: float, error: float) -> Trend:
    """Solve where the trend meets the measurement until it has settled, and then at any far end of the interval."""
    limits, guesses, points = unknown.limits, unknown.guesses(), list[Point]()
    x = min(
        max(Trend(guesses, [], limits, measured).where(measured), limits[0] * _REACH / 30),
        limits[1] / _REACH * 30,
    )
    while True:
        points.append(evaluate(x))
        trend, last = Trend(points, guesses, limits, measured), points[-1]
        too_high = last.value * (1 - last.error) > measured + error
        if x in limits and (too_high if x == limits[0] else last.value * (1 + last.error) < measured - error):
            raise _out_of_reach(unknown, measured, {point.x: point for point in points}, evaluate)
        x, *ends = _interval(trend, measured, error)
        ends = [each for each in ends if each not in limits] or [x]  # an open end is safe as it is
        distances = {each: min(abs(math.log(each / point.x)) for point in points) for each in (x, *ends)}
        if distances[x] < _NEAR and distances[x := max(ends, key=distances.__getitem__)] < _FAR:
            return trend
        if len(points) >= MOST_SOLVES and trend.where(measured) not in {*limits} - {
            point.x for point in points
        }:
            return trend
        if len(points) == 1:  # one slope says little of what lies far away
            x = min(max(x, last.x / _LONGEST_STEP), last.x * _LONGEST_STEP)


def _interval(trend: Trend, measured: float, error: float) -> tuple[float, float, float]:
    """The best x, and the least and most that the errors allow. Being independent, they add as squares."""
    x = trend.where(measured)
    own = min(trend.points, key=lambda point: abs(math.log(point.x / x))).error * measured
    share = math.hypot(own, error) / (own + error or 1)
    return (
        x,
        min(x, trend.where(measured - share * error, share)),
        max(x, trend.where(measured + share * error, -share)),
    )


def _out_of_reach(
    unknown: _Unknown, measured: float, points: Mapping[float, Point], evaluate: Callable[[float], Point]
) -> InputError:
    low, high = (points.get(x) or evaluate(x) for x in unknown.limits)
    least = "0" if low.slope > 0.4 else f"{low.value:.4g}"
    most = "infinity" if high.slope > 0.4 else f"{high.value:.4g}"
    return InputError(
        f"No value of {_name(unknown.key)} explains a measurement of {measured:g}: this sample can reach from {least} "
        f"to {most}. Check the other conductivities, the units, the axis and the segmentation."
    )


def _axes(axis: str | int | None, dimensions: int) -> list[int]:
    names = list(axis_names(dimensions))
    if axis is None:
        return list(range(dimensions))
    if isinstance(axis, str) and axis.lower() in names:
        return [names.index(axis.lower())]
    if isinstance(axis, int | np.integer) and -dimensions <= axis < dimensions:
        return [int(axis) % dimensions]
    raise InputError(f"axis is {axis!r}, and must be one of {', '.join(names)}.")


def _require_isotropy(result: Result) -> None:
    assert result.uncertainty
    values = result.tensor.diagonal()
    if (np.abs(values - values.mean()) > result.uncertainty.total + 0.01 * values).any():
        each = ", ".join(
            f"{k:.3g} along {name}" for k, name in zip(values, axis_names(len(values)), strict=True)
        )
        raise InputError(f"The sample conducts {each}. Say which was measured with --axis (axis=).")


def _name(key: Any) -> str:
    if isinstance(key, tuple):
        return f"the resistance between labels {label_name(key[0])} and {label_name(key[1])}"
    return (
        "the interfaces' resistance"
        if key == ALL_INTERFACES
        else f"the conductivity of label {label_name(key)}"
    )
