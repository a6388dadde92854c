"""A two-phase image's conductivity at every contrast."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from kappafold._core.display import Plotted
from kappafold._core.errors import InputError
from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.micro.batch import Batch, Image, Task
from kappafold.micro.brackets import geometric_mean
from kappafold.micro.conduction.bounds import contacts_may_matter
from kappafold.micro.conduction.homogenize import MEMORY_REMEDY, Settings
from kappafold.micro.conduction.material import Conductivities, phase_tensors
from kappafold.micro.conduction.medium import Medium, phase_medium
from kappafold.micro.conduction.result import Result
from kappafold.micro.conduction.solve import solve
from kappafold.micro.conduction.spectrum import Spectrum, spectra
from kappafold.micro.labels import darkest_first, match_phases
from kappafold.micro.solver.backends import backend_for, device_memory
from kappafold.micro.solver.problem import weakest_combination
from kappafold.micro.stack import Stack

MAX_CONTRAST = 1e5


@dataclass(frozen=True, repr=False)
class Response(Plotted):
    """Call it with two conductivities to get the (d, d) tensor that `solve` gives, within the run's `tol`.

    Up to `max_contrast` that is a short sum over the `spectra`, of which each scheme has one. Beyond it, and for pores
    or tensors, the image is solved.
    """

    _VIEW = "micro.response"

    spectra: Mapping[str, Spectrum]
    boundary: str
    labels: tuple[Any, ...]
    max_contrast: float
    _solve: Callable[[Conductivities], Result] = field(repr=False)

    def __call__(self, conductivity: Conductivities) -> np.ndarray:
        return self.bracket(conductivity)[0]

    def bracket(self, conductivity: Conductivities) -> np.ndarray:
        """(3, d, d): `tensor`, `lower` and `upper`, as in a `Result`."""
        spectrum = next(iter(self.spectra.values()))
        d, share = spectrum.weights.shape[-1], spectrum.fraction
        if len(self.labels) == 1 and not isinstance(conductivity, Mapping) and np.size(conductivity) == 2:
            # An image of one label is all dark if that label is 0, and else all bright.
            conductivity = [conductivity[bool(self.labels[0])]]
        shares = dict(zip(self.labels, (round(1e9 * (1 - share)), round(1e9 * share)), strict=False))
        matched = match_phases(conductivity, shares)
        numbers = {label: value for label, value in matched.items() if not np.iterable(value)}
        values = [tensor[0, 0] for tensor in phase_tensors(numbers, d).values()]
        if len(numbers) == len(matched) and 0 < max(values) <= min(values) * self.max_contrast * (1 + 1e-9):
            ends = self._summed(
                values[0], values[-1], defined=np.eye(d, dtype=bool) | (self.boundary == "periodic")
            )
            if not contacts_may_matter(max(values) / min(values), *ends[1:]):
                return ends
        result = self._solve(matched)
        return np.array([result.tensor, result.lower, result.upper])

    def _summed(self, dark: float, bright: float, defined: np.ndarray) -> np.ndarray:
        found = [
            spectrum.tensor(dark, bright)
            if scheme == "element"
            else np.linalg.inv(spectrum.tensor(1 / dark, 1 / bright))
            for scheme, spectrum in self.spectra.items()
        ]
        if len(found) == 1:
            ends = [found[0], np.nan * found[0], np.nan * found[0]]
        else:
            ends = [geometric_mean(found[1][None], found[0][None])[0], found[1], found[0]]
        return np.where(defined, ends, np.nan)


def response(
    image: Image,
    *,
    boundary: str = "auto",
    scheme: str = "bracket",
    max_contrast: float = 100,
    tol: float = 1e-4,
    spacing: Any = None,
    labels: Sequence[Any] | None = None,
    device: str = "cpu",
) -> Response:
    """One run that gives a two-phase image's tensor at any conductivities: `response(image)([1, 0.01])`.

    Either phase may conduct up to `max_contrast` (at most 1e5) times the other; the run's length grows with its root.
    `labels` names both phases for an image that may hold only one. The other options are those of `solve`.
    """
    options: dict[str, Any] = {"scheme": scheme, "tol": tol, "labels": labels, "device": device}
    return response_many([image], boundary=boundary, max_contrast=max_contrast, spacing=spacing, **options)[0]


def response_many(
    images: Iterable[Image],
    *,
    boundary: str = "auto",
    max_contrast: float = 100,
    spacing: Any = None,
    labels: Sequence[Any] | None = None,
    progress: Progress = silent,
    workers: int | None = None,
    scheduler: Scheduler = None,
    **options: Any,
) -> list[Response]:
    """`response` with its `options` for each image: on all cores, in batches on a GPU, or on a Dask cluster."""
    settings, batch = Settings(**options), Batch(images, boundary=boundary, spacing=spacing)
    task = response_task(settings, {*batch.labels, *(() if labels is None else labels)}, max_contrast)
    return list(batch.run(task, progress=progress, workers=workers, scheduler=scheduler))


def response_task(settings: Settings, labels: Iterable[Any], max_contrast: float) -> Task:
    if not (isinstance(max_contrast, int | float | np.number) and 1 <= max_contrast <= MAX_CONTRAST):
        raise InputError(f"max_contrast is {max_contrast!r}, and must be from 1 to {MAX_CONTRAST:g}.")
    if settings.interfaces:
        raise InputError("A response takes no interfaces. Use solve, which takes a range in -k too.")
    if len(both := tuple(darkest_first(labels))) > 2:
        raise InputError(
            f"A response needs two phases, and there are {len(both)} labels. Use solve, or a threshold."
        )
    run = partial(_respond, settings, both, float(max_contrast))
    return Task("Solving", run, partial(_bytes_needed, settings, max_contrast), settings.device)


def _respond(
    settings: Settings, labels: tuple[Any, ...], max_contrast: float, stack: Stack, progress: Progress
) -> list[Response]:
    medium, d = _medium(stack, max_contrast), len(stack.shape)
    bright = stack.fractions[:, -1] * (stack.labels[-1] != labels[0])
    uniform = [Spectrum(share, np.zeros(0), np.zeros((0, d, d))) for share in bright.tolist()]
    found = dict.fromkeys(settings.schemes, uniform)
    needed = len(bright) * _bytes_needed(settings, max_contrast, stack)
    with device_memory(settings.device, needed, "The response", MEMORY_REMEDY):
        if len(stack.labels) == 2:
            medium = replace(medium, codes=stack.codes(settings.refine))
            found = {scheme: _spectra(scheme, medium, bright, stack.periodic, settings) for scheme in found}
    boundary = "periodic" if stack.periodic else "plates"
    exact = partial(solve, boundary=boundary, **vars(settings))
    # The image is copied, so that the caller may go on to change it.
    solvers = [partial(exact, replace(sample, labels=sample.labels.copy())) for sample in stack.samples]
    return [
        Response({scheme: own[item] for scheme, own in found.items()}, boundary, labels, max_contrast, solver)
        for item, solver in enumerate(solvers)
    ]


def _spectra(
    scheme: str, medium: Medium, bright: np.ndarray, periodic: bool, settings: Settings
) -> list[Spectrum]:
    def within(tol: float) -> list[Spectrum]:
        return spectra(
            scheme, medium, bright, periodic, backend_for(settings.device, medium.precision(tol / 4)), tol
        )

    found = within(settings.tol)
    if settings.scheme == "element" or not periodic:
        return found
    # An inverse and a geometric mean feel the error of the weakest direction, which may lie between the axes.
    extremes = np.concatenate(
        [each.tensor([1, medium.min_eigenvalue], [medium.min_eigenvalue, 1]) for each in found]
    )
    weakest = weakest_combination(extremes, np.eye(len(medium.reference))[None]).min()
    return found if weakest == 1 else within(settings.tol * weakest / 4)


def _medium(stack: Stack, max_contrast: float) -> Medium:
    """The stack's medium at the highest contrast, as yet without its images."""
    tensors = np.multiply.outer([1, 1 / max(max_contrast, 2)][: len(stack.labels)], np.eye(len(stack.shape)))
    return phase_medium(np.empty(len(stack.samples)), tensors, stack.fractions, stack.spacing)


def _bytes_needed(settings: Settings, max_contrast: float, stack: Stack) -> float:
    medium = _medium(stack, max_contrast)
    shape = tuple(size * settings.refine for size in stack.shape)
    fields_each = 1 if settings.scheme == "element" else len(shape)
    return fields_each * medium.bytes_needed(shape, stack.periodic, medium.precision(settings.tol / 4), False)
