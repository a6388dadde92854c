"""A medium's tensor by one scheme or both, to a tolerance, in whatever order and precision that takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kappafold._core.errors import ComputationError
from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress
from kappafold.micro.conduction.result import axis_names
from kappafold.micro.solver import plan
from kappafold.micro.solver.backends import backend_for
from kappafold.micro.solver.cell import CellSolution, each, solve_cell
from kappafold.micro.solver.element import Elements
from kappafold.micro.solver.fields import cell_fields
from kappafold.micro.solver.grid import Array
from kappafold.micro.solver.medium import Medium
from kappafold.micro.solver.volume import Volumes

OPERATORS: dict[str, type[Elements] | type[Volumes]] = {"element": Elements, "volume": Volumes}


@dataclass(frozen=True)
class Settings:
    """The checked options of `solve`."""

    periodic: bool
    scheme: str
    tol: float
    fields: bool
    device: str

    @property
    def schemes(self) -> tuple[str, ...]:
        return tuple(OPERATORS) if self.scheme == "bracket" else (self.scheme,)


@dataclass
class Estimate:
    """One scheme's `CellSolution`s joined, in the medium's axes and units. Plates leave off-diagonal terms 0.

    `span` (batch, d, d) projects on to the directions in which this scheme conducts.
    """

    span: np.ndarray
    tensor: np.ndarray
    excess: np.ndarray
    round_off: np.ndarray
    steps: np.ndarray


@dataclass(frozen=True)
class Homogenized:
    """`temperature` (batch, load, *cells) and `flows` (batch, load, component, *cells) are there on request."""

    estimates: dict[str, Estimate]
    temperature: np.ndarray | None
    flows: np.ndarray | None


def homogenize(medium: Medium, settings: Settings, progress: Progress) -> Homogenized:
    batch, *shape = medium.codes.shape
    dimensions, dtype = len(shape), plan.precision(medium, settings.tol)
    spans = _conducting_spans(medium, settings)
    temperature = np.empty((batch, dimensions, *shape), dtype) if settings.fields else None
    flows = np.empty((batch, dimensions, dimensions, *shape), dtype) if settings.fields else None
    orders = plan.axis_orders(tuple(shape), settings.periodic)

    def solve_order(index: int) -> dict[str, CellSolution]:
        order = orders[index]
        loads = list(order if settings.periodic else order[:1])
        back = (0, *(order.index(axis) + 1 for axis in range(dimensions)))

        def report(scheme: str, load: int, done: float) -> None:
            before = index * len(settings.schemes) + settings.schemes.index(scheme) * len(loads) + load
            stage = f"Solving along {axis_names(dimensions)[loads[load]]} by {scheme}s"
            progress(stage, (before + done) / (dimensions * len(settings.schemes)))

        def keep_fields(operator: Elements | Volumes, fluctuations: list[Array]) -> None:
            if temperature is not None and flows is not None:
                for load, u in enumerate(fluctuations):
                    values, components = cell_fields(operator, u, load)
                    temperature[:, loads[load]] = values.transpose(back)
                    for axis, component in zip(order, components, strict=True):
                        flows[:, loads[load], axis] = component.transpose(back)

        turned_spans = {scheme: span[:, loads][:, :, loads] for scheme, span in spans.items()}
        return _solve_schemes(medium.transposed(order), settings, dtype, turned_spans, report, keep_fields)

    solved = each(backend_for(settings.device, dtype), medium.codes.size, solve_order, range(len(orders)))
    estimates = {}
    for scheme, span in spans.items():
        excess, round_off = np.zeros((2, batch, dimensions))
        joined = Estimate(span, np.zeros(span.shape), excess, round_off, np.zeros(batch, int))
        for order, solutions in zip(orders, solved, strict=True):
            part = solutions[scheme]
            loads = np.array(order[: part.tensor.shape[1]])
            joined.tensor[:, loads[:, None], loads] = part.tensor
            joined.excess[:, loads], joined.round_off[:, loads] = part.excess, part.round_off
            joined.steps += part.steps
        estimates[scheme] = joined
    return Homogenized(estimates, temperature, flows)


def _conducting_spans(medium: Medium, settings: Settings) -> dict[str, np.ndarray]:
    dimensions = len(medium.reference)
    spans = {scheme: np.tile(np.eye(dimensions), (len(medium.codes), 1, 1)) for scheme in settings.schemes}
    if not medium.floor.all():
        from kappafold.micro.solver.percolation import conducting_span

        for item, codes in enumerate(medium.codes):
            conducts = (medium.tensors[:, 0, 0] > 0)[codes]
            for scheme in reversed(settings.schemes):
                spans[scheme][item] = conducting_span(conducts, settings.periodic, scheme == "element")
                if spans[scheme][item].trace() == dimensions:
                    break  # corners only add paths
    return spans


def _solve_schemes(
    medium: Medium,
    settings: Settings,
    dtype: type[np.floating],
    spans: dict[str, np.ndarray],
    report: Callable[[str, int, float], None],
    keep_fields: Callable[[Elements | Volumes, list[Array]], None],
) -> dict[str, CellSolution]:
    """The schemes in turn, with the volumes starting from the elements' temperatures."""
    solutions: dict[str, CellSolution] = {}
    starts = None
    for scheme, span in spans.items():
        # The lower bound gives up the errors of all loads together, since they may add in some direction.
        tol = settings.tol / span.shape[1] if solutions else settings.tol
        operator, solved = _converge(scheme, medium, settings, dtype, span, tol, starts, report)
        solutions[scheme] = replace(solved, fluctuations=[])
        if scheme == settings.schemes[-1] or medium.tilted:
            keep_fields(operator, solved.fluctuations)
        if scheme == "element" and settings.scheme == "bracket":
            assert isinstance(operator, Elements)
            if medium.tilted:
                from kappafold.micro.solver.dual import dual_bound

                bound = dual_bound(operator, solved, spans["volume"], tol / span.shape[1], settings.device)
                return {**solutions, "volume": bound}
            starts = solved.fluctuations
            for load in range(len(starts)):
                starts[load] = operator.cell_means(starts[load])
        del operator, solved
    return solutions


def _converge(
    scheme: str,
    medium: Medium,
    settings: Settings,
    dtype: type[np.floating],
    span: np.ndarray,
    tol: float,
    starts: list[Array] | None,
    report: Callable[[str, int, float], None],
) -> tuple[Elements | Volumes, CellSolution]:
    """Solve, and go on more tightly or in float64 if the tensor turns out to need it."""
    open_axes = span.diagonal(axis1=1, axis2=2) > 0
    # A field's error is the root of its energy's.
    wanted = np.full(open_axes.shape, tol / 100) if settings.fields else np.where(open_axes, tol, np.inf)
    for attempt in range(5):
        operator = OPERATORS[scheme](medium, settings.periodic, backend_for(settings.device, dtype))
        solved = solve_cell(operator, wanted, starts, lambda load, done: report(scheme, load, done))
        tensor = span @ solved.tensor @ span
        needed = tol * _tilt_factor(tensor, span)[:, None]
        room = needed * tensor.diagonal(axis1=1, axis2=2)
        excess, round_off = solved.excess * open_axes, solved.round_off * open_axes
        if (excess + round_off <= room).all():
            return operator, replace(solved, tensor=tensor, excess=excess, round_off=round_off)
        if (3 * round_off > room).any() or attempt:
            if dtype is np.float64 and (round_off > room).any():
                break
            dtype = np.float64
            needs = plan.bytes_needed(medium, medium.codes.shape[1:], settings.periodic, dtype, False)
            require_memory(needs * len(medium.codes) / 2, "Going on in float64", plan.MEMORY_REMEDY)
        wanted = np.where(open_axes, np.minimum(wanted, needed / 2), wanted)
        starts = [u[operator.grid.interior] for u in solved.fluctuations]
        del operator, solved
    raise ComputationError(
        f"Round-off keeps the result from tol={settings.tol:g}: it lies too far below the best phase's "
        "conductivity. Raise tol, or lower the contrast, which by now hardly changes the result."
    )


def _tilt_factor(tensor: np.ndarray, span: np.ndarray) -> np.ndarray:
    """How much tighter the axes must be solved, for a weak principal value that lies between them to be right."""
    diagonal = tensor.diagonal(axis1=1, axis2=2)
    scale = np.where(diagonal > 0, diagonal, math.inf) ** -0.5
    values = np.linalg.eigvalsh(tensor * scale[:, :, None] * scale[:, None, :])
    lost = np.rint(span.shape[1] - span.trace(axis1=1, axis2=2))
    weakest = np.where(np.arange(span.shape[1]) < lost[:, None], 1.0, values).min(axis=1)
    return np.clip(2.5 * weakest, 1e-12, 1.0)
