"""A medium's tensor by one scheme or both, with its axes in whatever order suits the solver."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.micro.brackets import check_accuracy
from kappafold.micro.conduction.element import Elements
from kappafold.micro.conduction.interfaces import Interfaces
from kappafold.micro.conduction.medium import Medium
from kappafold.micro.conduction.scheme import Scheme, Shared
from kappafold.micro.conduction.volume import Volumes
from kappafold.micro.sample import axis_names
from kappafold.micro.solver.backends import backend_for
from kappafold.micro.solver.backends.cpu import parallel_map
from kappafold.micro.solver.grid import Array, axis_order
from kappafold.micro.solver.problem import converge

SCHEMES: dict[str, type[Elements] | type[Volumes]] = {"element": Elements, "volume": Volumes}

_KEEP_MEANS_UP_TO = 2**23

MEMORY_REMEDY = "Crop the image, lower refine, or use micro predict."


@dataclass(frozen=True)
class Settings:
    """The options of `solve`, checked."""

    scheme: str = "bracket"
    tol: float = 1e-4
    refine: int = 1
    fields: bool = False
    device: str = "cpu"
    interfaces: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "interfaces", Interfaces.of(self.interfaces))
        if self.scheme not in ("bracket", *SCHEMES):
            raise InputError(f"scheme is {self.scheme!r}, and must be bracket, element or volume.")
        check_accuracy(self.tol, self.refine)

    @property
    def schemes(self) -> tuple[str, ...]:
        return tuple(SCHEMES) if self.scheme == "bracket" else (self.scheme,)


@dataclass
class SchemeTensor:
    """One scheme's solutions joined, for each cell, in the medium's axes and units. See `Solution`.

    Plates leave the off-diagonal terms of `tensor` (batch, d, d) 0. The others are (batch, d).
    """

    tensor: np.ndarray
    energy_error: np.ndarray
    round_off: np.ndarray
    steps: np.ndarray


Observer = Callable[[Scheme, Sequence[int], list[Array], tuple[int, ...]], None]
"""Is shown an operator, its loads' axes, their fields, and the medium's axis that each of the operator's is."""


class Homogenization:
    """The cell problems of a medium. `projector` (batch, d, d) is on to the directions that conduct.

    Between plates, `axes` may name the only ones to solve along. The terms of the others stay 0.
    """

    def __init__(
        self, medium: Medium, periodic: bool, settings: Settings, progress: Progress, axes: Sequence[int] = ()
    ) -> None:
        self.axes = axes or range(len(medium.reference))
        self.medium, self.periodic, self.settings, self.progress = medium, periodic, settings, progress
        self.projector, self.dtype = _projector(medium, periodic, settings), medium.precision(settings.tol)
        self.schemes: dict[str, SchemeTensor] = {}

    def solve(
        self, schemes: Mapping[str, type[Scheme]], observe: Observer | None = None, *each: Observer
    ) -> None:
        """Add these to `schemes`. The last one's fields are shown to `observe`, and every one's to `each`."""
        batch, *shape = self.medium.codes.shape
        d, order = len(shape), axis_order(tuple(shape))
        turned, means = self.medium.transposed(order), dict[int, Array]()
        self._done, self._each = {name: [0.0] * d for name in schemes}, each

        def keep_means(operator: Scheme, loads: Sequence[int], fields: list[Array], order: Any) -> None:
            for load in loads:
                means[load] = operator.cell_means(fields.pop(0), load)

        # Volumes start from the elements' temperatures. Multigrid leaves no room for those of a large image.
        crowded = turned.needs_multigrid and turned.codes.size > _KEEP_MEANS_UP_TO
        starts = None if crowded or turned.has_off_diagonal else keep_means
        plates = [None] if self.periodic else [order.index(axis) for axis in self.axes]
        for name, kind in schemes.items():
            self.schemes[name] = SchemeTensor(
                np.zeros((batch, d, d)), *(np.zeros((batch, d), kind) for kind in "ddl")
            )
            shown = observe if name == [*schemes][-1] else starts
            run = partial(
                self._solve_loads, name, partial(kind, turned, shared=Shared()), order, means, shown
            )
            parallel_map(run, plates, turned.codes.size, self.settings.device)

    def _solve_loads(
        self,
        name: str,
        make: Callable[..., Scheme],
        order: tuple[int, ...],
        means: dict[int, Array],
        observe: Observer | None,
        plates: int | None,
    ) -> None:
        """One scheme under the loads of one boundary, from the cell `means` if there are any."""
        medium, settings, whole, d = self.medium, self.settings, self.schemes[name], len(order)
        loads = list(range(d)) if plates is None else [plates]
        axes, volume = np.take(order, loads), medium.codes[0].size

        def build(dtype: type[np.floating]) -> Scheme:
            if dtype is not self.dtype:
                needed = medium.bytes_needed(medium.codes.shape[1:], self.periodic, dtype, False)
                require_memory(needed * len(medium.codes) / 2, "Going on in float64", MEMORY_REMEDY)
            return make(plates, backend_for(settings.device, dtype))

        def report(load: int, share: float) -> None:
            self._done[name][axes[load]] = share
            done = sum(map(sum, self._done.values())) / (len(self.axes) * len(self._done))
            self.progress(f"Solving along {axis_names(d)[axes[load]]} by {name}s", done)

        operator, solved = converge(
            build,
            self.dtype,
            np.eye(d)[loads],
            # The lower bound gives up the errors of all loads together, since they may add in some direction.
            settings.tol / len(loads) if name == "volume" and settings.scheme == "bracket" else settings.tol,
            projector=self.projector[:, axes[:, None], axes],
            accurate_fields=settings.fields and name == settings.schemes[-1],
            start=(lambda volumes, load: volumes.field_from(means.pop(loads[load])))
            if name == "volume" and means
            else None,
            report=None if self.progress is silent else report,
        )
        whole.tensor[:, axes[:, None], axes] = solved.energy / volume
        whole.energy_error[:, axes] = solved.energy_error / volume
        whole.round_off[:, axes], whole.steps[:, axes[0]] = solved.round_off / volume, solved.steps
        for show in filter(None, (*self._each, observe)):
            show(operator, loads, solved.fields, order)


def scheme_type(scheme: str, medium: Medium, settings: Settings) -> type[Scheme]:
    """The discretisation that stands for a scheme in this medium."""
    if scheme == "volume" and medium.has_off_diagonal:
        from kappafold.micro.conduction.mixed import MixedVolumes

        return MixedVolumes
    if scheme == "volume" and medium.faces:
        from kappafold.micro.conduction.resistive import ResistiveVolumes

        return ResistiveVolumes
    if (
        scheme == "element"
        and not _joins_at_corners(medium, settings)
        and (medium.faces or not medium.min_eigenvalue)
    ):
        from kappafold.micro.conduction.split_element import SplitElements

        return SplitElements
    return SCHEMES[scheme]


def _joins_at_corners(medium: Medium, settings: Settings) -> bool:
    return settings.scheme == "element" and not medium.faces


def _projector(medium: Medium, periodic: bool, settings: Settings) -> np.ndarray:
    if medium.min_eigenvalue:
        return np.tile(np.eye(len(medium.reference)), (len(medium.codes), 1, 1))
    from kappafold.micro.percolation import percolation_projector

    conducts = medium.tensors[:, 0, 0] > 0
    return np.array(
        [
            percolation_projector(conducts[codes], periodic, _joins_at_corners(medium, settings))
            for codes in medium.codes
        ]
    )
