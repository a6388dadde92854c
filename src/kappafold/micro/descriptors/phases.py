"""Which phases of a batch of label images are described."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.images.colours import darkest_first
from kappafold.micro.solver.phases import count_labels

MAX_PHASES = 16


def as_images(images: Any) -> list[np.ndarray]:
    """One 2D image, or any number of them, as a list of arrays."""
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


def inclusion_labels(label_sets: Sequence[tuple[Any, ...]]) -> list[Any]:
    """The inclusions' label for each image of a batch in which none has over two labels.

    It is the brighter of two. A uniform image has none, and gets NaN, if its label is 0 or the darkest of
    several in the batch.
    """
    every = darkest_first(set().union(*label_sets))
    matrix = {(0,), (every[0],)} if len(every) > 1 else {(0,)}
    return [np.nan if labels in matrix else labels[-1] for labels in label_sets]


def described_labels(images: Sequence[np.ndarray]) -> list[tuple[Any, ...]]:
    """For each image, its inclusions' label, or all the batch's labels if any image has over two."""
    label_sets = [labels_of(image) for image in images]
    if max(map(len, label_sets)) <= 2:
        return [(label,) for label in inclusion_labels(label_sets)]
    every = tuple(darkest_first(set().union(*label_sets)))
    if len(every) > MAX_PHASES:
        raise InputError(
            f"The images have {len(every)} labels between them, and at most {MAX_PHASES} can be described. "
            "Give each phase the same label in every image."
        )
    return [every] * len(images)


def indicators(image: np.ndarray, labels: Iterable[Any]) -> Iterator[np.ndarray]:
    """For each label, a uint8 image that is 1 where `image` has it."""
    return (np.ascontiguousarray(image == label).view(np.uint8) for label in labels)
