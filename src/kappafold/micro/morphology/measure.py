"""The measurements of a sample's phases."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from kappafold._core.display import Plotted
from kappafold._core.errors import InputError
from kappafold._core.jobs import run_jobs
from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.micro.batch import Batch, Image, Task
from kappafold.micro.images.masks import Mask
from kappafold.micro.labels import count_labels
from kappafold.micro.morphology.interfaces import interfaces
from kappafold.micro.regions import bounding_box
from kappafold.micro.sample import Sample
from kappafold.micro.solver.grid import along
from kappafold.micro.stack import Stack
from kappafold.micro.uncertainty.blocks import block_sums, block_volumes
from kappafold.micro.uncertainty.sampling import sampling_error
from kappafold.micro.uncertainty.total import Uncertainty
from kappafold.micro.uncertainty.variants import segmentation_error

MOST_PHASES = 64


@dataclass(frozen=True, repr=False)
class Measurement(Plotted):
    """What lies inside a sample's mask. Lengths are in the unit of `spacing`, or in voxels without one.

    In 2D a volume is an area, an interface a line, and a triple-phase boundary a number of points.

    Attributes:
        shape, spacing, unit, history: those of the `Sample`.
        boundary: "periodic" if interfaces were followed across the sides, else "plates".
        volume: of the sample.
        fractions: each label's share of it.
        fraction_errors: their 95% half-widths, with the parts `sampling` and `segmentation` and the `total`.
        connected: for each label, (d,), the share of it that is joined through faces to both ends of each axis.
        specific_surface: each label's interface with all others, over the sample's volume.
        interface_areas: for each two labels that touch, darker first, the whole area between them.
        triple_boundary_length: of all lines along which three phases meet.
        feature_size: each label's mean chord, which is 4 V / S in 3D and pi A / P in 2D. A ball's is 2/3 of its
            diameter.
        chords: for each label, (d,), the mean length of its runs along each axis.
        profiles: for each label and axis, its fraction in each layer. NaN where a layer lies outside.
    """

    _VIEW = "micro.measurement"

    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    unit: str | None
    history: Mapping[str, Any]
    boundary: str
    volume: float
    fractions: dict[int, float]
    fraction_errors: dict[int, Uncertainty]
    connected: dict[int, np.ndarray]
    specific_surface: dict[int, float]
    interface_areas: dict[tuple[int, int], float]
    triple_boundary_length: float
    feature_size: dict[int, float]
    chords: dict[int, np.ndarray]
    profiles: dict[int, tuple[np.ndarray, ...]]


def measure(
    image: Image,
    *,
    boundary: str = "auto",
    spacing: Any = None,
    mask: Mask = "auto",
    progress: Progress = silent,
) -> Measurement:
    """Phase fractions with their errors, connected shares, areas, triple-phase boundaries, sizes and profiles.

    The arguments are those of `solve`. A periodic cell has no sampling error.
    """
    return next(
        Batch([image], boundary=boundary, spacing=spacing, mask=mask).run(MEASURING, progress=progress)
    )


def _measure_stack(stack: Stack, progress: Progress) -> list[Measurement]:
    if len(stack.labels) > MOST_PHASES:
        raise InputError(
            f"It has {len(stack.labels):,} labels, and at most {MOST_PHASES} phases can be measured. "
            "Give a map of phases, such as --array Phases, or segment it with --threshold (threshold=)."
        )
    require_memory(
        _bytes_needed(stack), f"Measuring {stack.shape} pixels", "Take a part with --crop (crop=)."
    )
    return [_measure(stack.part([at]), progress) for at in range(len(stack.samples))]


def _bytes_needed(stack: Stack) -> float:
    return 16.0 * math.prod(stack.shape)


def _measure(stack: Stack, progress: Progress) -> Measurement:
    [sample], [codes], [fractions], labels = stack.samples, stack.codes(), stack.fractions, stack.labels
    d, spacing = codes.ndim, stack.spacing
    volume = float(codes.size * stack.share * spacing.prod())
    progress("Measuring interfaces", 0.0)
    inside = codes if sample.mask is None else codes[bounding_box(sample.mask)]
    areas, triple = interfaces(inside, len(labels), spacing, stack.periodic)
    surfaces = areas.sum(axis=1) / volume
    progress("Following connections", 0.5)
    each = list(run_jobs(lambda code: _phase(codes == code, stack), range(len(labels)), workers=2))
    counts, sums, chords, connected = zip(*each, strict=True)
    layers = [sum(own) for own in zip(*counts, strict=True)]
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = (4 if d == 3 else math.pi) * fractions / surfaces
        profiles = [tuple(map(np.divide, own, layers)) for own in counts]
    volumes = block_volumes(codes.shape, sample.mask)
    sampling = 0 * fractions if stack.periodic else sampling_error(np.array(sums), volumes)
    errors = map(Uncertainty, 0 * fractions, sampling, _from_segmentation(sample, labels, fractions))

    def by_label(values: Any) -> dict[int, Any]:
        return dict(zip(labels, values, strict=True))

    pairs = combinations(range(len(labels)), 2)
    return Measurement(
        shape=sample.shape,
        spacing=sample.spacing,
        unit=sample.unit,
        history=sample.history,
        boundary="periodic" if stack.periodic else "plates",
        volume=volume,
        fractions=by_label(fractions.tolist()),
        fraction_errors=by_label(errors),
        connected=by_label(connected),
        specific_surface=by_label(surfaces.tolist()),
        interface_areas={(labels[a], labels[b]): float(areas[a, b]) for a, b in pairs if areas[a, b]},
        triple_boundary_length=triple,
        feature_size=by_label(sizes.tolist()),
        chords=by_label(chords),
        profiles=by_label(profiles),
    )


def _phase(marks: np.ndarray, stack: Stack) -> tuple[Any, ...]:
    """A phase's voxels in each layer along each axis and in each block, its chords, and its connected shares."""
    axes, count = range(marks.ndim), np.count_nonzero(marks)
    layers = [np.array([np.count_nonzero(layer) for layer in marks])]
    summed = marks.sum(axis=0, dtype=np.int32)
    layers += [summed.sum(axis=tuple({*range(summed.ndim)} - {axis})) for axis in range(summed.ndim)]
    runs = []
    for axis in axes:
        starts = np.count_nonzero(marks[along(axis, slice(1, None))] > marks[along(axis, slice(-1))])
        first = marks[along(axis, 0)]
        runs.append(starts + np.count_nonzero(first > marks[along(axis, -1)] if stack.periodic else first))
    with np.errstate(divide="ignore"):
        chords = count * stack.spacing / runs
    return layers, block_sums(marks, marks.ndim), chords, _connected(marks, stack)


def _connected(marks: np.ndarray, stack: Stack) -> np.ndarray:
    """In the region that `solve` takes along each axis."""
    from scipy import ndimage

    shares = np.zeros(marks.ndim)
    for region in stack.own_regions:
        inside = marks[region.box] if region.section is None else marks[region.box] & region.section
        pieces, count = ndimage.label(inside)
        sizes = sum(np.bincount(layer.ravel(), minlength=count + 1) for layer in np.array_split(pieces, 16))
        for axis in region.axes if count else ():
            spanning = np.intersect1d(pieces[along(axis, 0)], pieces[along(axis, -1)])
            shares[axis] = np.take(sizes, spanning[spanning > 0]).sum() / np.count_nonzero(inside)
    return shares


def _from_segmentation(sample: Sample, labels: tuple[Any, ...], fractions: np.ndarray) -> np.ndarray:
    """Every other phase grows at once, which moves each fraction as far as it can go."""

    def evaluate(variant: Sample) -> np.ndarray:
        counts = count_labels(variant.labels, variant.mask)
        return np.array([counts.get(label, 0) for label in labels]) / sum(counts.values())

    return segmentation_error(sample, {label: label % 2 for label in labels}, evaluate, fractions)


MEASURING = Task("Measuring", _measure_stack, _bytes_needed, takes_masks=True)
