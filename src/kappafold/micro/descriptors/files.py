"""Describing many files, without holding them all, and going on past one that can't be used."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.progress import Progress
from kappafold.micro.batch import Batch, Task
from kappafold.micro.descriptors.describe import Describer
from kappafold.micro.descriptors.phases import PhaseChoice, cubic_labels, labels_of
from kappafold.micro.sample import Sample
from kappafold.micro.stack import Stack


def describe_files(
    paths: Sequence[Path], read: Callable[[Path], Sample], progress: Progress, **options: Any
) -> tuple[tuple[str, ...], Batch, Task]:
    """The descriptors' names, the files, and the task that gives their values. `options` are those of `describe`."""
    describer, label_sets = Describer.with_modes(**options), set()

    def read_picture(path: Path) -> Sample:
        sample = read(path)
        if len(sample.shape) == 3 and sample.shape[0] > 1:
            raise InputError(
                f"{path}: It is a volume of shape {sample.shape}, and descriptors are 2D. For a folder of "
                "separate images add --each, and for one slice of a stack --crop z=0:1."
            )
        labels = cubic_labels(sample, f"{path}: It")
        label_sets.add(labels_of(labels))
        return Sample(labels.reshape(labels.shape[-2:]), mask=True)

    batch = Batch(paths, boundary="periodic", read=read_picture, keep_going=True, progress=progress)
    choice = PhaseChoice.for_batch(label_sets)

    def values(stack: Stack, progress: Progress) -> list[np.ndarray]:
        return [describer.of_phases(choice, image) for image in stack.images]

    return (
        describer.names_of_phases(choice),
        batch,
        Task("Describing", values, lambda stack: 100 * stack.images[0].size),
    )
