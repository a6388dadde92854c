"""Which phases of a batch of label images are described."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.colours import darkest_first
from kappafold.micro.labels import as_labels, count_labels
from kappafold.micro.regions import largest_box
from kappafold.micro.sample import Sample

MAX_PHASES = 16


def cubic_labels(image: Any, name: str = "An image") -> np.ndarray:
    """The labels of an array or of a `Sample`'s largest box. Descriptors and networks take voxels to be cubes."""
    if not isinstance(image, Sample):
        return np.asarray(image)
    if len({size for size, count in zip(image.spacing or (), image.shape, strict=False) if count > 1}) > 1:
        raise InputError(
            f"{name} has voxels of {' x '.join(f'{size:g}' for size in image.spacing)}, and descriptors and datasets "
            "need cubes. Resample it, or if the file is wrong, say so with --spacing 1 (spacing=1)."
        )
    return image.labels if image.mask is None else image.labels[largest_box(image.mask)]


def as_images(images: Any) -> list[np.ndarray]:
    """One 2D image, or any number of them, as a list of arrays."""
    if isinstance(images, np.ndarray) and images.ndim == 3:
        as_labels(images)  # Refuses a colour picture, whose rows would pass for images.
    images = [images] if isinstance(images, Sample) else images
    batch = list(map(cubic_labels, images)) if np.iterable(images) else []
    if batch and batch[0].ndim == 1 and len({row.shape for row in batch}) == 1:
        batch = [np.asarray(images if isinstance(images, np.ndarray) else batch)]
    if not batch:
        raise InputError("There are no images. Give a 2D array of phase labels, or a list of them.")
    for index, image in enumerate(batch):
        if image.ndim != 2 or not image.size or image.dtype.kind not in "buif":
            raise InputError(
                f"Image {index} has shape {image.shape} and type {image.dtype}, and must be a 2D array of "
                "phase labels. Read files with micro.load, and give a volume as its slices."
            )
    return batch


def labels_of(image: np.ndarray) -> tuple[Any, ...]:
    """An image's labels, darkest first."""
    labels = list(map(_plain, count_labels(image)))
    if len(labels) > MAX_PHASES:
        raise InputError(
            f"An image has {len(labels):,} levels, and the limit is {MAX_PHASES} phases. Segment it first, "
            "for example with --threshold (threshold= in micro.load)."
        )
    return tuple(darkest_first(labels))


@dataclass(frozen=True)
class PhaseChoice:
    """`every` label of a batch, darkest first, and whether each gets its own descriptors."""

    every: tuple[Any, ...]
    multi_phase: bool

    @classmethod
    def for_batch(cls, label_sets: Iterable[tuple[Any, ...]]) -> Self:
        """From each image's `labels_of`. The batch is multi-phase if any one image has over two."""
        distinct = set(label_sets)
        every, multi_phase = darkest_first(set().union(*distinct)), any(len(each) > 2 for each in distinct)
        if multi_phase and len(every) > MAX_PHASES:
            raise InputError(
                f"The images have {len(every)} labels between them, and at most {MAX_PHASES} can be described. "
                "Give each phase the same label in every image."
            )
        return cls(tuple(every), multi_phase)

    def indicators(self, image: np.ndarray) -> list[np.ndarray]:
        """A uint8 0/1 image for each phase to describe: every phase of the batch, or else its own brighter one.

        A uniform image is all matrix if its label is 0 or the darkest of several.
        """
        if self.multi_phase:
            return [indicator(image, label) for label in self.every]
        labels = tuple(darkest_first({_plain(image.min()), _plain(image.max())}))
        if labels == (0,) or (len(self.every) > 1 and labels == self.every[:1]):
            return [np.zeros(image.shape, np.uint8)]
        return [indicator(image, labels[-1])]


def indicator(image: np.ndarray, label: Any) -> np.ndarray:
    """A uint8 image that is 1 where `image` has `label`."""
    return np.ascontiguousarray(image == label).view(np.uint8)


def _plain(label: Any) -> Any:
    return int(label) if label == int(label) else label
