"""The flow through one box, or through one prism of a core, along some of its axes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from kappafold._core.errors import ComputationError
from kappafold._core.memory import require_memory
from kappafold.micro.flow.settings import MEMORY_REMEDY, peak_bytes, precision, round_off
from kappafold.micro.flow.stokes import Stokes
from kappafold.micro.flow.sums import FlowSums
from kappafold.micro.flow.walls import FLUID
from kappafold.micro.percolation import crossed_axes, percolation_projector
from kappafold.micro.solver.backends.cpu import parallel_map
from kappafold.micro.solver.grid import axis_order
from kappafold.micro.solver.problem import weakest_combination
from kappafold.micro.solver.saddle import stationary_point

Report = Callable[[int, float], None]
"""Called with an axis and the share of its iteration that is done."""

_HALVED_FROM = 2**24


@dataclass
class Flows:
    """What is known along each axis of a sample. Each of its prisms fills in its own axes.

    Attributes:
        tensor: (d, d), with the shortest side of a split voxel as the unit of length.
        error, pixels, sampling, gain: (d,), relative to the diagonal. The last is what smooth walls would add.
        lost: how many principal values of a periodic cell are exactly 0.
    """

    tensor: np.ndarray
    connected: np.ndarray
    tortuosity: np.ndarray
    error: np.ndarray
    pixels: np.ndarray
    sampling: np.ndarray
    gain: np.ndarray
    steps: np.ndarray
    lost: int = 0

    @classmethod
    def blocked(cls, d: int) -> "Flows":
        connected, error, pixels, sampling, gain, steps = np.zeros((6, d))
        return cls(np.zeros((d, d)), connected, np.full(d, np.nan), error, pixels, sampling, gain, steps)


@dataclass
class Prism:
    """Voxels of the given `states` and `sides`, already split, of which a `share` lies inside the sample.

    `fields` are the velocity (d, d, *shape) and the pressure (d, *shape) to write to, if any.
    """

    states: np.ndarray
    share: float
    sides: np.ndarray
    periodic: bool
    tol: float
    flows: Flows
    report: Report | None = None
    fields: tuple[np.ndarray, np.ndarray] | None = None

    def solve(self, axes: Sequence[int]) -> None:
        """Fill in `flows` along these axes."""
        d, crossed = self.states.ndim, crossed_axes(self.states == FLUID, self.periodic)
        pores = np.count_nonzero(self.states == FLUID) or 1
        for axis in axes:
            self.flows.connected[axis] = np.count_nonzero(crossed & 1 << axis) / pores
        axes = [axis for axis in axes if self.flows.connected[axis]]
        if not self.periodic:
            parallel_map(lambda axis: self._converge(crossed, [axis], np.eye(1)), axes, crossed.size, "cpu")
            return
        projector = percolation_projector(crossed > 0, True, False)
        self.flows.lost = round(d - projector.trace())
        if axes:
            self._converge(crossed, axes, projector[np.ix_(axes, axes)])

    def _converge(self, crossed: np.ndarray, axes: list[int], projector: np.ndarray) -> None:
        """Go on more tightly, or in float64, until every combination of these loads is within `tol`."""
        tol, dtype, both = self.tol, precision(self.sides, self.tol), np.ix_(axes, axes)
        while (reach := tol - round_off(self.sides, dtype)) > 0:
            found = self._loads(crossed, axes, reach, dtype)
            if found is not None:
                found = projector @ found @ projector
                needed = self.tol * float(weakest_combination(found[None], projector[None])[0])
                if self.flows.error[axes].max() <= needed:
                    scale = np.outer(self.sides, self.sides)[both] / (self.states.size * self.share)
                    self.flows.tensor[both] = found * scale
                    return
                tol = min(tol, needed) / 2
            elif dtype is np.float64:
                break
            if found is None or precision(self.sides, tol) is not dtype:
                dtype = np.float64
                needed = peak_bytes(crossed.shape, self.sides, self.periodic, dtype)
                require_memory(needed, "Going on in float64", MEMORY_REMEDY)
        raise ComputationError(f"Round-off keeps the permeability from tol={self.tol:g}. Raise tol.")

    def _loads(
        self, crossed: np.ndarray, axes: list[int], tol: float, dtype: type[np.floating]
    ) -> np.ndarray | None:
        """The flow along each of `axes` under a load along each, in the units of `Stokes`. None if `tol` is not met."""
        flows, d = self.flows, self.states.ndim
        others = (axis for axis in range(d) if axis != axes[0])
        order = axis_order(crossed.shape) if self.periodic else (axes[0], *others)
        # Pores that do not cross would only add to the work, so they count as solid.
        states = self.states - ((self.states == FLUID) & (crossed & sum(1 << axis for axis in axes) == 0))
        stokes = Stokes(states.transpose(order), self.sides[list(order)], self.periodic, dtype)
        del states
        found, earlier = np.zeros((len(axes),) * 2), list[Callable[[np.ndarray], float]]()
        for column, axis in enumerate(axes):
            load = np.eye(d)[order.index(axis)]
            solved = stationary_point(stokes, load, tol, self.report and partial(self.report, axis))
            if solved is None:
                return None
            totals = np.take(stokes.flows(solved.x), np.argsort(order))
            found[column, column] = solved.value
            # In the form whose error is the product of two fields' errors.
            for row, times in enumerate(earlier):
                found[row, column] = found[column, row] = totals[axes[row]] + times(solved.r)
            flows.error[axis] = solved.error / solved.value + round_off(self.sides, dtype)
            flows.steps[axis] += solved.steps
            self._record(stokes, solved.x, order, axis, totals * self.sides)
            if column + 1 < len(axes):
                earlier.append(_product_with(solved.x, stokes))
            del solved
        # A term far below the error is 0, as symmetry often demands.
        sizes = np.sqrt(found.diagonal() * flows.error[axes])
        return np.where(4 * np.abs(found) < np.outer(sizes, sizes), 0.0, found)

    def _record(
        self, stokes: Stokes, x: np.ndarray, order: Sequence[int], axis: int, total: np.ndarray
    ) -> None:
        """All but the tensor, from the solution `x` and its velocity summed over the voxels."""
        sums, flows = FlowSums(stokes, x, order.index(axis)), self.flows
        flows.tortuosity[axis] = sums.speed / (math.hypot(*total) if self.periodic else total[axis])
        flows.pixels[axis], flows.gain[axis] = sums.pixel_error(), sums.smoothing_gain()
        flows.sampling[axis] = 0 if self.periodic else sums.sampling_error()
        if self.fields:
            velocity, pressure = (each[axis] for each in self.fields)
            turned = [velocity[own].transpose(order) for own in order]
            stokes.write_fields(x, order.index(axis), turned, pressure.transpose(order))


def _product_with(x: np.ndarray, stokes: Stokes) -> Callable[[np.ndarray], float]:
    """The function x . r of a residual. That is a small correction, so a large x is kept in half the precision."""
    dot = stokes.backend.dot
    if x.size < _HALVED_FROM or x.dtype != np.float32:
        return partial(dot, x)
    scales = [float(np.abs(part).max()) / 2**15 or 1.0 for part in stokes.parts(x)]
    halves = [(part / scale).astype(np.float16) for part, scale in zip(stokes.parts(x), scales, strict=True)]
    return lambda r: sum(
        scale * dot(half.astype(np.float32)[None], part[None])
        for scale, half, part in zip(scales, halves, stokes.parts(r), strict=True)
    )
