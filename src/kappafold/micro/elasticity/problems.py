"""A medium's cell problems: a scheme's least energies under all loads, to the tolerance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.micro.elasticity.medium import Medium
from kappafold.micro.elasticity.schemes import Elements, Scheme, SoftenedElements
from kappafold.micro.elasticity.settings import MEMORY_REMEDY, Settings
from kappafold.micro.elasticity.support import supported
from kappafold.micro.elasticity.voigt import PAIRS
from kappafold.micro.solver.backends.cpu import parallel_map
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.problem import Solution, converge

Observer = Callable[[Elements, list[int], list[Array], np.ndarray], None]
"""Is shown the elements, some loads' rows, their fields, and their mean energies (batch, loads, loads)."""

_NOISE_SHARE = 0.2
"""Of `tol`, kept for the round-off of the transforms."""


@dataclass(frozen=True)
class _Group:
    """Loads that share a boundary, by their rows. Heating is row n. For `odd`, see `Space`."""

    odd: tuple[bool, ...] | None
    rows: list[int]


class CellProblems:
    """Between plates the normal loads and heating share a boundary, and each shear has its own.

    Attributes:
        medium, projector: what `supported` gives.
        energies: for each scheme that has run, (batch, n + 1, n + 1), the mean energies. They are 0 between groups.
        error, steps: (batch,), the bounds' largest relative error from the iteration, and all its steps.
    """

    def __init__(self, medium: Medium, periodic: bool, settings: Settings, progress: Progress) -> None:
        self.settings, self.progress = settings, progress
        self.medium, self.projector = supported(medium, periodic, drop_loose=settings.bracket)
        (batch, n, _), d = self.projector.shape, medium.codes.ndim - 1
        heating = [n] * bool(medium.kinds.misfit_unit)
        self.groups = [_Group(None, [*range(n), *heating])]
        if not periodic:
            shears = [_Group(tuple(axis in PAIRS[d][row] for axis in range(d)), [row]) for row in range(d, n)]
            self.groups = [_Group((False,) * d, [*range(d), *heating]), *shears]
        self.energies: dict[type[Scheme], np.ndarray] = {}
        self.error, self.steps = np.zeros(batch), np.zeros(batch, int)
        self._done = np.zeros((1 + settings.bracket, n + len(heating)))

    def solve(self, schemes: Sequence[type[Scheme]], observers: Sequence[Observer] = ()) -> None:
        """Add these to `energies`. Each starts from the fields of the one before."""
        batch, n, _ = self.projector.shape
        self.energies.update({scheme: np.zeros((batch, n + 1, n + 1)) for scheme in schemes})
        run, shears = partial(self._solve_group, schemes, observers), range(1, len(self.groups))
        # The first group has several loads, which may take a core each by themselves.
        for error, steps in (
            run(0),
            *parallel_map(run, shears, self.medium.codes.size, self.settings.device),
        ):
            self.error, self.steps = np.maximum(self.error, error), self.steps + steps

    def _solve_group(
        self, schemes: Sequence[type[Scheme]], observers: Sequence[Observer], index: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns its part of `error` and `steps`."""
        group, volume = self.groups[index], self.medium.codes[0].size
        block = np.ix_(range(len(self.steps)), group.rows, group.rows)
        projector = np.pad(self.projector, ((0, 0), (0, 1), (0, 1)))
        projector[:, -1, -1] = self.projector.any(axis=(1, 2))
        error, steps = 0 * self.error, 0 * self.steps
        dtype, fields = self.medium.kinds.precision(self.settings.tol), None
        for scheme in schemes if projector[block].any() else ():
            operator, solved = self._converge(scheme, group, projector[block], dtype, fields)
            energy, dtype, fields = solved.energy / volume, operator.backend.dtype, solved.fields
            for show in observers if scheme is Elements else ():
                show(operator, group.rows, fields, energy)
            del operator
            steps += solved.steps
            if scheme is not SoftenedElements:
                least = solved.energy.diagonal(axis1=1, axis2=2)
                error = ((solved.energy_error + solved.round_off) / np.where(least > 0, least, np.inf)).max(1)
                if self.settings.bracket:  # every iterate is a bound, but for round-off
                    energy += solved.round_off[..., None] / volume * np.eye(len(group.rows))
            self.energies[scheme][block] = energy
        return error, steps

    def _converge(
        self, scheme: type[Scheme], group: _Group, projector: np.ndarray, dtype: Any, starts: Any
    ) -> tuple[Any, Solution]:
        """The `starts`, if there are any, are used up."""
        medium, settings = self.medium, self.settings
        loads, tol = np.eye(self.projector.shape[1] + 1)[group.rows], settings.tol * (1 - _NOISE_SHARE)
        if scheme is SoftenedElements:  # its own error is far larger, and it is the slowest to converge
            tol = min(10 * settings.tol, max(settings.tol, 1e-3))

        def build(precision: type[np.floating]) -> Scheme:
            if precision is not medium.kinds.precision(settings.tol):
                more = medium.kinds.bytes_needed(medium.codes.shape[1:], not group.odd, settings.tol, False)
                require_memory(more * len(medium.codes), "Going on in float64", MEMORY_REMEDY)
            return scheme(medium, group.odd, settings.device, precision)

        def start(operator: Scheme, load: int) -> Array:
            u = operator.backend.zeros(operator.shape)
            u += starts[load]
            starts[load] = None
            return u

        def report(load: int, share: float) -> None:
            at = int(scheme is not Elements), group.rows[load]
            self._done[at] = max(self._done[at], share)  # the error can rise for a while
            self.progress(f"Solving by {scheme.name}", float(self._done.mean()))

        operator, solved = converge(
            build,
            dtype,
            loads,
            tol,
            projector=projector,
            accurate_fields=settings.fields and scheme is Elements,
            start=start if starts else None,
            report=None if self.progress is silent else report,
        )
        carried, gross, least = (
            each.diagonal(axis1=1, axis2=2)
            for each in (projector, operator.load_energy(loads), solved.energy)
        )
        round_off = solved.round_off + operator.noise(solved.fields) * gross * (carried > 0)
        allowed = tol / (1 - _NOISE_SHARE) * least
        if operator.backend.dtype is np.float64 or (solved.energy_error + round_off <= allowed).all():
            return operator, replace(solved, round_off=round_off)
        del operator
        operator, again = self._converge(scheme, group, projector, np.float64, solved.fields)
        return operator, replace(again, steps=solved.steps + again.steps)
