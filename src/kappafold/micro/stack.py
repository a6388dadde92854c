"""Like samples that are run as one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kappafold.micro.labels import count_labels, encode
from kappafold.micro.regions import Region, regions
from kappafold.micro.sample import Sample


@dataclass(frozen=True)
class Stack:
    """Samples that can be run as one, as they share their shape, spacing, `labels` and boundary.

    `fractions` is (samples, labels), and `values` has the phase value of each label of the whole batch.
    A sample with a mask or an orientation comes alone. `labels` and `fractions` are those inside the mask.
    """

    samples: Sequence[Sample]
    labels: tuple[Any, ...]
    fractions: np.ndarray
    periodic: bool
    values: Mapping[Any, Any]

    @property
    def own_values(self) -> dict[Any, Any]:
        """The phase values of its own labels."""
        return {label: self.values[label] for label in self.labels}

    @property
    def images(self) -> list[np.ndarray]:
        return [sample.labels for sample in self.samples]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.samples[0].shape

    @property
    def spacing(self) -> np.ndarray:
        return np.array(self.samples[0].spacing or (1.0,) * len(self.shape))

    @property
    def mask(self) -> np.ndarray | None:
        return self.samples[0].mask

    @cached_property
    def share(self) -> float:
        """Of the voxels, those inside the mask."""
        return 1.0 if self.mask is None else np.count_nonzero(self.mask) / self.mask.size

    def fine_mask(self, refine: int) -> np.ndarray | None:
        """The mask, split as `codes` are."""
        return None if self.mask is None else refined(self.mask[None], refine)[0]

    def codes(self, refine: int = 1) -> np.ndarray:
        """(samples, *shape), each pixel's index into `labels`, with each split `refine` times along every axis.

        What lies outside a mask has the index `len(labels)`.
        """
        each = [encode(image, self.labels) for image in self.images]
        if self.mask is not None:
            each = [np.where(self.mask, each[0], np.min_scalar_type(len(self.labels)).type(len(self.labels)))]
        return refined(np.stack(each) if len(each) > 1 else each[0][None], refine)

    def part(self, indices: Sequence[int]) -> "Stack":
        return replace(self, samples=[self.samples[at] for at in indices], fractions=self.fractions[indices])

    def of(self, sample: Sample) -> "Stack":
        """Another sample, such as a region or a variant of this one, with the same boundary and phase values."""
        counts = count_labels(sample.labels, sample.mask)
        return Stack([sample], tuple(counts), fractions_of([counts]), self.periodic, self.values)

    def as_box(self) -> "Stack | None":
        """The one box that is solved along every axis, or None for a core."""
        if self.mask is None:
            return self
        (region, box), *others = self.regions()
        return None if others or region.section is not None else box

    @cached_property
    def own_regions(self) -> list[Region]:
        """By the rule of `regions.py`."""
        return regions(self.samples[0], self.periodic)

    def regions(self) -> list[tuple[Region, "Stack"]]:
        """The parts to solve. Without a mask, that is this stack for all axes."""
        return [
            (each, self if self.mask is None else self.of(each.cut(self.samples[0])))
            for each in self.own_regions
        ]


def refined(images: np.ndarray, refine: int) -> np.ndarray:
    for axis in range(1, images.ndim) if refine > 1 else ():
        images = images.repeat(refine, axis)
    return images


def fractions_of(counts: Sequence[Mapping[Any, int]]) -> np.ndarray:
    table = np.array([list(each.values()) for each in counts])
    return table / table.sum(axis=1, keepdims=True)
