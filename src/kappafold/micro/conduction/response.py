"""A two-phase image's conductivity at every contrast."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.jobs import run_jobs
from kappafold.micro.boundary import resolve_boundary
from kappafold.micro.colours import darkest_first
from kappafold.micro.conduction.material import Conductivities, phase_tensors
from kappafold.micro.conduction.result import Result
from kappafold.micro.conduction.solve import solve
from kappafold.micro.conduction.spectrum import Spectrum
from kappafold.micro.labels import match_conductivities, total_counts
from kappafold.micro.solver import plan
from kappafold.micro.solver.backends import backend_for, batch_size, device_memory, local_workers
from kappafold.micro.solver.lanczos import gauss_rules
from kappafold.micro.solver.medium import Medium, phase_medium
from kappafold.micro.solver.pictures import Stack, checked_images, checked_spacing, checked_tol, stacks

MAX_CONTRAST = 1e5


@dataclass(frozen=True)
class Response:
    """Call it with two conductivities to get the (d, d) element tensor, within the run's `tol`.

    Up to `max_contrast` that is a short sum over `spectrum`. Beyond it, and for pores or tensors, the image is solved.
    """

    spectrum: Spectrum
    boundary: str
    labels: tuple[Any, ...]
    max_contrast: float
    _solve: Callable[[Conductivities], Result] = field(repr=False)

    def __call__(self, conductivity: Conductivities) -> np.ndarray:
        dimensions, share = self.spectrum.weights.shape[-1], self.spectrum.fraction
        if len(self.labels) == 1 and not isinstance(conductivity, Mapping) and np.size(conductivity) == 2:
            # An image of one label is all dark if that label is 0, and else all bright.
            conductivity = [conductivity[bool(self.labels[0])]]
        shares = dict(zip(self.labels, (round(1e9 * (1 - share)), round(1e9 * share)), strict=False))
        tensors = phase_tensors(match_conductivities(conductivity, shares), dimensions)
        values = [tensor[0, 0] for tensor in tensors.values()]
        isotropic = all((tensor == tensor[0, 0] * np.eye(dimensions)).all() for tensor in tensors.values())
        if not (isotropic and 0 < max(values) <= min(values) * self.max_contrast * (1 + 1e-9)):
            return self._solve(tensors).tensor
        tensor = self.spectrum.tensor(values[0], values[-1])
        return tensor if self.boundary == "periodic" else np.where(np.eye(dimensions), tensor, np.nan)


def response(
    image: np.ndarray,
    *,
    boundary: str = "auto",
    max_contrast: float = 100,
    tol: float = 1e-4,
    spacing: Any = None,
    labels: Sequence[Any] | None = None,
    device: str = "cpu",
) -> Response:
    """One run that gives a two-phase image's element tensor at any conductivities: `response(image)([1, 0.01])`.

    Either phase may conduct up to `max_contrast` times the other; the run's length grows with its square root.
    `labels` names both phases for an image that may hold only one. The other options are those of `solve`.
    """
    return response_many(
        [image],
        boundary=boundary,
        max_contrast=max_contrast,
        tol=tol,
        spacing=spacing,
        labels=labels,
        device=device,
    )[0]


def response_many(
    images: Iterable[np.ndarray],
    *,
    boundary: str = "auto",
    max_contrast: float = 100,
    tol: float = 1e-4,
    spacing: Any = None,
    labels: Sequence[Any] | None = None,
    device: str = "cpu",
    workers: int | None = None,
) -> list[Response]:
    """`response` for each image, on all cores or in batches on a GPU."""
    if not (isinstance(max_contrast, int | float | np.number) and 1 <= max_contrast <= MAX_CONTRAST):
        raise InputError(f"max_contrast is {max_contrast!r}, and must be from 1 to {MAX_CONTRAST:g}.")
    pictures, counts = checked_images(images)
    both = tuple(darkest_first({*total_counts(counts), *(() if labels is None else labels)}))
    if len(both) > 2:
        raise InputError(
            f"A response needs two phases, and there are {len(both)} labels. Use solve, or a threshold."
        )
    boundary, tol = resolve_boundary(boundary, pictures), checked_tol(tol)
    periodic, probe = boundary == "periodic", 1 / max(max_contrast, 2)

    exact = partial(solve, boundary=boundary, scheme="element", tol=tol, spacing=spacing, device=device)

    def sized(stack: Stack) -> tuple[Medium, type[np.floating], float]:
        """The stack's medium, as yet without its pictures, with its precision and the bytes for each picture."""
        d = len(stack.shape)
        tensors = np.multiply.outer([1, probe][: len(stack.labels)], np.eye(d))
        medium = phase_medium(
            np.empty(len(stack.images)), tensors, stack.fractions, checked_spacing(spacing, d)
        )
        dtype = plan.precision(medium, tol / 4)
        return medium, dtype, plan.bytes_needed(medium, stack.shape, periodic, dtype, False)

    def capacity(stack: Stack) -> int:
        medium, _, needed = sized(stack)
        return batch_size(device, medium, stack.images[0].size, needed)

    def respond(stack: Stack) -> list[Response]:
        medium, dtype, needed = sized(stack)
        rules = [(np.zeros(0), np.zeros((0, *medium.unit.shape)))] * len(stack.images)
        with device_memory(device, needed * len(stack.images), "The response", plan.MEMORY_REMEDY):
            if len(stack.labels) == 2:
                rules = gauss_rules(
                    replace(medium, codes=stack.codes()), periodic, backend_for(device, dtype), tol
                )
        bright = stack.fractions[:, -1] * (stack.labels[-1] != both[0])
        # The image is copied, so that the caller may go on to change it.
        return [
            Response(
                Spectrum(share, *rule), boundary, both, float(max_contrast), partial(exact, image.copy())
            )
            for image, share, rule in zip(stack.images, bright.tolist(), rules, strict=True)
        ]

    pending = list(stacks(pictures, counts, capacity))
    if workers is None:
        workers = local_workers(device, len(pending), max((sized(stack)[2] for stack in pending), default=0))
    return list(chain.from_iterable(run_jobs(respond, pending, workers=workers)))
