"""Describing many files, without holding them all, and going on past one that can't be used."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.progress import Progress
from kappafold.micro.batch import Batch, Stack, Task
from kappafold.micro.descriptors.describe import describe
from kappafold.micro.descriptors.phases import PhaseChoice, labels_of
from kappafold.micro.sample import Sample


def describe_files(
    paths: Sequence[Path], read: Callable[[Path], Sample], progress: Progress, **options: Any
) -> tuple[tuple[str, ...], Batch, Task]:
    """The descriptors' names, the files, and the task that gives their values. `options` are those of `describe`."""
    label_sets = set()

    def read_picture(path: Path) -> Sample:
        sample = read(path)
        if len(sample.shape) == 3 and sample.shape[0] > 1:
            raise InputError(
                f"It is a volume of shape {sample.shape}, and descriptors are 2D. For a folder of separate "
                "images add --each, and for one slice of a stack --crop z=0:1."
            )
        label_sets.add(labels_of(sample.labels))
        return replace(
            sample,
            labels=sample.labels.reshape(sample.shape[-2:]),
            spacing=sample.spacing and sample.spacing[-2:],
        )

    batch = Batch(paths, boundary="periodic", read=read_picture, keep_going=True, progress=progress)
    choice = PhaseChoice.for_batch(label_sets)
    names = describe(np.zeros((1, 1)), labels=choice.of((0,)), **options).names
    return (
        names,
        batch,
        Task("Describing", partial(_values, choice, options), lambda stack: 100 * stack.images[0].size),
    )


def _values(
    choice: PhaseChoice, options: dict[str, Any], stack: Stack, progress: Progress
) -> list[np.ndarray]:
    return [
        describe(image, labels=choice.of(labels_of(image)), **options).values[0] for image in stack.images
    ]
