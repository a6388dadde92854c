"""A medium's tensor by one scheme or both, with its axes in whatever order suits the solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress
from kappafold.micro.conduction.element import Elements
from kappafold.micro.conduction.medium import Medium
from kappafold.micro.conduction.result import axis_names
from kappafold.micro.conduction.scheme import Scheme
from kappafold.micro.conduction.volume import Volumes
from kappafold.micro.solver.backends import backend_for
from kappafold.micro.solver.backends.cpu import parallel_map
from kappafold.micro.solver.grid import Array, axis_orders
from kappafold.micro.solver.problem import Solution, converge

SCHEMES: dict[str, type[Elements] | type[Volumes]] = {"element": Elements, "volume": Volumes}

MEMORY_REMEDY = "Crop the image, lower refine, or use micro predict."


@dataclass(frozen=True)
class Settings:
    """The options of `solve`, checked."""

    scheme: str = "bracket"
    tol: float = 1e-4
    refine: int = 1
    fields: bool = False
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.scheme not in ("bracket", *SCHEMES):
            raise InputError(f"scheme is {self.scheme!r}, and must be bracket, element or volume.")
        if not (isinstance(self.tol, int | float | np.floating) and 1e-13 <= self.tol <= 0.1):
            raise InputError(f"tol is {self.tol!r}, and must be a relative error from 1e-13 to 0.1.")
        if not isinstance(self.refine, int | np.integer) or self.refine < 1:
            raise InputError(f"refine is {self.refine!r}, and must be a whole number from 1 up.")

    @property
    def schemes(self) -> tuple[str, ...]:
        return tuple(SCHEMES) if self.scheme == "bracket" else (self.scheme,)


@dataclass
class SchemeTensor:
    """One scheme's solutions joined, for each cell, in the medium's axes and units. See `Solution`.

    Plates leave off-diagonal terms 0. `projector` (batch, d, d) is on to the directions in which it conducts.
    """

    projector: np.ndarray
    tensor: np.ndarray
    energy_error: np.ndarray
    round_off: np.ndarray
    steps: np.ndarray


@dataclass(frozen=True)
class Homogenized:
    """`temperature` (batch, load, *cells) and `flows` (batch, load, component, *cells) are there on request."""

    schemes: dict[str, SchemeTensor]
    temperature: np.ndarray | None
    flows: np.ndarray | None


def homogenize(medium: Medium, periodic: bool, settings: Settings, progress: Progress) -> Homogenized:
    batch, *shape = medium.codes.shape
    d, dtype, volume = len(shape), medium.precision(settings.tol), medium.codes[0].size
    joined = {
        scheme: SchemeTensor(projector, 0 * projector, *np.zeros((2, batch, d)), np.zeros(batch, int))  # type: ignore[call-arg]
        for scheme, projector in _projectors(medium, periodic, settings).items()
    }
    temperature = np.empty((batch, d, *shape), dtype) if settings.fields else None
    flows = np.empty((batch, d, d, *shape), dtype) if settings.fields else None
    orders = axis_orders(tuple(shape), periodic)

    def solve_order(index: int) -> dict[str, Solution]:
        order = orders[index]
        loads = list(order if periodic else order[:1])
        back = (0, *(order.index(axis) + 1 for axis in range(d)))

        def report(scheme: str, load: int, done: float) -> None:
            before = index * len(joined) + settings.schemes.index(scheme) * len(loads) + load
            progress(
                f"Solving along {axis_names(d)[loads[load]]} by {scheme}s",
                (before + done) / (d * len(joined)),
            )

        def keep_fields(operator: Scheme, fields: list[Array]) -> None:
            for load, u in enumerate(fields) if temperature is not None and flows is not None else ():
                assert temperature is not None and flows is not None
                temperature[:, loads[load]] = _temperature(operator, u, load).transpose(back)
                for axis, component in zip(order, operator.cell_flows(u, load), strict=True):
                    flows[:, loads[load], axis] = component.transpose(back)

        projectors = {scheme: each.projector[:, loads][:, :, loads] for scheme, each in joined.items()}
        return _solve_schemes(medium.transposed(order), periodic, settings, projectors, report, keep_fields)

    solved = parallel_map(solve_order, range(len(orders)), medium.codes.size, settings.device)
    for order, solutions in zip(orders, solved, strict=True):
        for scheme, part in solutions.items():
            loads, whole = np.array(order[: part.energy.shape[1]]), joined[scheme]
            whole.tensor[:, loads[:, None], loads] = part.energy / volume
            whole.energy_error[:, loads] = part.energy_error / volume
            whole.round_off[:, loads] = part.round_off / volume
            whole.steps += part.steps
    return Homogenized(joined, temperature, flows)


def _projectors(medium: Medium, periodic: bool, settings: Settings) -> dict[str, np.ndarray]:
    d = len(medium.reference)
    projectors = {scheme: np.tile(np.eye(d), (len(medium.codes), 1, 1)) for scheme in settings.schemes}
    if not medium.min_eigenvalue:
        from kappafold.micro.percolation import percolation_projector

        for item, codes in enumerate(medium.codes):
            conducts = (medium.tensors[:, 0, 0] > 0)[codes]
            for scheme in reversed(settings.schemes):
                projectors[scheme][item] = percolation_projector(conducts, periodic, scheme == "element")
                if projectors[scheme][item].trace() == d:
                    break  # corners only add paths
    return projectors


def _solve_schemes(
    medium: Medium,
    periodic: bool,
    settings: Settings,
    projectors: dict[str, np.ndarray],
    report: Callable[[str, int, float], None],
    keep_fields: Callable[[Scheme, list[Array]], None],
) -> dict[str, Solution]:
    """The schemes in turn, with the volumes starting from the elements' temperatures."""
    solutions: dict[str, Solution] = {}
    means: list[Array] = []
    precision = medium.precision(settings.tol)
    for scheme, projector in projectors.items():

        def build(dtype: type[np.floating], scheme: str = scheme) -> Scheme:
            if dtype is not precision:
                needed = medium.bytes_needed(medium.codes.shape[1:], periodic, dtype, False)
                require_memory(needed * len(medium.codes) / 2, "Going on in float64", MEMORY_REMEDY)
            return SCHEMES[scheme](medium, periodic, backend_for(settings.device, dtype))

        loads = np.eye(len(medium.reference))[: projector.shape[1]]
        # The lower bound gives up the errors of all loads together, since they may add in some direction.
        tol = settings.tol / len(loads) if solutions else settings.tol
        operator, solved = converge(
            build,
            precision,
            loads,
            tol,
            projector=projector,
            accurate_fields=settings.fields,
            start=(lambda volumes, load: volumes.field_from(means.pop(0))) if means else None,
            report=lambda load, done, scheme=scheme: report(scheme, load, done),  # type: ignore[misc]
        )
        solutions[scheme] = replace(solved, fields=[])
        if scheme == settings.schemes[-1] or medium.has_off_diagonal:
            keep_fields(operator, solved.fields)
        if scheme != settings.schemes[-1]:
            if medium.has_off_diagonal:
                from kappafold.micro.conduction.dual import dual_bound

                bound = dual_bound(operator, solved, projectors["volume"], tol / len(loads), settings.device)
                return {**solutions, "volume": bound}
            while solved.fields:
                means.append(operator.cell_means(solved.fields.pop(0)))
        del operator, solved
    return solutions


def _temperature(operator: Scheme, u: Array, load: int) -> np.ndarray:
    """Each cell's temperature, which rises by 1 a cell along `load` from 0 at the side, and is NaN in a pore."""
    medium, cells = operator.medium, operator.grid.cells
    temperature = operator.backend.get(operator.cell_means(u))
    temperature += (np.arange(cells[load]) + 0.5).reshape(-1, *[1] * (len(cells) - 1 - load))
    temperature[(medium.tensors[:, 0, 0] == 0)[medium.codes]] = np.nan
    return temperature
