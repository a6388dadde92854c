"""Which phases of a batch of label images are described."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.colours import darkest_first
from kappafold.micro.labels import as_labels, count_labels

MAX_PHASES = 16


def as_images(images: Any) -> list[np.ndarray]:
    """One 2D image, or any number of them, as a list of arrays."""
    if isinstance(images, np.ndarray) and images.ndim == 3:
        as_labels(images)  # Refuses a colour picture, whose rows would pass for images.
    batch = [np.asarray(image) for image in images] if np.iterable(images) else []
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
    labels = [int(label) if label == int(label) else label for label in count_labels(image)]
    if len(labels) > MAX_PHASES:
        raise InputError(
            f"An image has {len(labels):,} levels, and the limit is {MAX_PHASES} phases. Segment it first, "
            "for example with --threshold (threshold= in micro.load)."
        )
    return tuple(darkest_first(labels))


@dataclass(frozen=True)
class PhaseChoice:
    """`every` label of a batch, darkest first, and whether any one image has over two."""

    every: tuple[Any, ...]
    multi_phase: bool

    @classmethod
    def for_batch(cls, label_sets: Collection[tuple[Any, ...]]) -> Self:
        """From each image's `labels_of`."""
        every, multi_phase = (
            darkest_first(set().union(*label_sets)),
            any(len(each) > 2 for each in label_sets),
        )
        if multi_phase and len(every) > MAX_PHASES:
            raise InputError(
                f"The images have {len(every)} labels between them, and at most {MAX_PHASES} can be described. "
                "Give each phase the same label in every image."
            )
        return cls(tuple(every), multi_phase)

    def of(self, labels: tuple[Any, ...]) -> tuple[Any, ...]:
        """What to describe in an image with these labels: every phase of the batch, or its own brighter one.

        A uniform image is all matrix if its label is 0 or the darkest of several. It gets NaN, which no pixel has.
        """
        if self.multi_phase:
            return self.every
        all_matrix = labels == (0,) or (len(self.every) > 1 and labels == self.every[:1])
        return (np.nan,) if all_matrix else labels[-1:]


def described_labels(images: Iterable[np.ndarray]) -> list[tuple[Any, ...]]:
    """The labels to describe in each image of a batch."""
    label_sets = list(map(labels_of, images))
    return list(map(PhaseChoice.for_batch(label_sets).of, label_sets))


def indicators(image: np.ndarray, labels: Iterable[Any]) -> Iterator[np.ndarray]:
    """For each label, a uint8 image that is 1 where `image` has it."""
    return (np.ascontiguousarray(image == label).view(np.uint8) for label in labels)
