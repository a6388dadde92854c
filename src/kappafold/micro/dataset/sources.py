"""Where a dataset's images come from: a generator's recipe, or the user's own files or arrays."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import add_inputs
from kappafold._core.progress import Progress
from kappafold.micro.boundary import is_periodic
from kappafold.micro.descriptors.phases import PhaseChoice, cubic_labels, labels_of
from kappafold.micro.images.formats.open import images_in
from kappafold.micro.images.generate import Recipe
from kappafold.micro.labels import as_labels
from kappafold.micro.sample import Sample

Reader = Callable[[Path], np.ndarray | Sample]
Part = tuple[Iterable[np.ndarray], list[str]]
"""Some uint8 images that are 1 in the inclusions, and their names. It pickles, to reach a cluster."""


@dataclass(frozen=True)
class ImageSource:
    """`settings` has the `count`, the `shape` and all else that decides the images. `part` gives some of them.

    `boundary` is the one that `solve` would choose for most of them.
    """

    settings: dict[str, Any]
    boundary: str
    part: Callable[[range], Part]


def from_recipe(recipe: Recipe, count: int | None) -> ImageSource:
    """The first `count` images of `recipe`. Each is generated only by the worker that labels it."""
    if count is None:
        raise InputError("Generated images never run out. Give their number with -n (count=).")
    return ImageSource(
        {"count": count, **asdict(recipe)},
        "periodic",
        lambda indices: (map(recipe.image, indices), list(map(recipe.name, indices))),
    )


def from_images(images: Any, count: int | None, read: Reader, progress: Progress) -> ImageSource:
    """The first `count` of a folder's files, a list of files or a list of arrays. All are checked here."""
    items = _listed(images)[:count]
    if not items:
        raise InputError("There are no images. Give a folder of them, a list of files or a list of arrays.")
    names = [item.name if isinstance(item, Path) else f"image-{index}" for index, item in enumerate(items)]

    def labels(index: int) -> np.ndarray:
        image = read(items[index]) if isinstance(items[index], Path) else items[index]
        return as_labels(cubic_labels(image, names[index]))

    shape, label_sets, periodic, fingerprint = labels(0).shape, [], [], hashlib.sha256()
    for index, name in enumerate(names):
        image = labels(index)
        if image.shape != shape:
            raise InputError(
                f"{name} has shape {image.shape} and {names[0]} has {shape}. A dataset's images share one "
                "shape: cut them alike with --crop, or make a dataset for each shape."
            )
        label_sets.append(labels_of(image))
        if len(label_sets[-1]) > 2:
            raise InputError(
                f"{name} has {len(label_sets[-1])} phases, and a dataset's images have two. "
                "Merge them with --threshold (threshold= in micro.load)."
            )
        periodic.append(is_periodic(image))
        fingerprint.update(
            repr((name, label_sets[-1])).encode() + np.packbits(image == image.max()).tobytes()
        )
        progress("Checking images", (index + 1) / len(names))
    choice = PhaseChoice.for_batch(label_sets)

    def part(indices: range) -> Part:
        binary = [choice.indicators(labels(index))[0] for index in indices]
        return binary, names[indices.start : indices.stop]

    settings = {"count": len(items), "shape": shape, "sha256": fingerprint.hexdigest()}
    return ImageSource(settings, "periodic" if np.mean(periodic) > 0.5 else "plates", part)


def _listed(images: Any) -> Sequence[Any]:
    listed: list[Any] = []
    for item in [images] if isinstance(images, str | os.PathLike | Sample) else images:
        if not isinstance(item, str | os.PathLike):
            listed.append(item)
        elif Path(item).is_dir():
            listed += images_in(Path(item))
        else:
            listed.append(Path(item))
    add_inputs(listed)
    return listed
