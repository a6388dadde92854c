"""Describing many files, without holding them all, and going on past one that can't be used."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.progress import Progress
from kappafold.micro.batch import survey
from kappafold.micro.descriptors.describe import describe
from kappafold.micro.descriptors.phases import PhaseChoice, labels_of


def describe_files(
    paths: Sequence[Path],
    read: Callable[[Path], np.ndarray],
    workers: int | None,
    progress: Progress,
    **options: Any,
) -> tuple[tuple[str, ...], Iterator[tuple[Path, Any]]]:
    """The descriptors' names, and each path with its values or its error. `options` are those of `describe`."""
    label_sets = set()

    def read_picture(path: Path) -> np.ndarray:
        image = read(path)
        image = image[0] if image.ndim == 3 and len(image) == 1 else image
        if image.ndim != 2:
            raise InputError(
                f"It is a volume of shape {image.shape}, and descriptors are 2D. For a folder of separate "
                "images add --each, and for one slice of a stack --crop z=0:1."
            )
        label_sets.add(labels_of(image))
        return image

    batch = survey(paths, read_picture, None, "periodic", progress)
    choice = PhaseChoice.for_batch(label_sets)

    def values(images: list[np.ndarray]) -> list[np.ndarray]:
        return [describe(image, labels=choice.of(labels_of(image)), **options).values[0] for image in images]

    names = describe(np.zeros((1, 1)), labels=choice.of((0,)), **options).names
    return names, batch.run(values, progress, stage="Describing", workers=workers)
