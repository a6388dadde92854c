"""Where a dataset's images come from: a generator's recipe, or the user's own files or arrays."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.notices import notices
from kappafold._core.progress import Progress
from kappafold.micro.boundary import is_periodic
from kappafold.micro.descriptors.phases import PhaseChoice, labels_of
from kappafold.micro.images.formats.open import images_in
from kappafold.micro.images.generate import Recipe
from kappafold.micro.labels import as_labels

Reader = Callable[[Path], np.ndarray]


@dataclass(frozen=True)
class Generated:
    """A run of a recipe's images, which whoever labels them also makes."""

    recipe: Recipe
    indices: range

    def unpack(self) -> tuple[np.ndarray, list[str]]:
        names = list(map(self.recipe.name, self.indices))
        return np.stack([self.recipe.image(index) for index in self.indices]), names


@dataclass(frozen=True)
class Packed:
    """A run of the user's images, a bit a pixel, for workers that may not see the files."""

    bits: np.ndarray
    width: int
    names: list[str]

    def unpack(self) -> tuple[np.ndarray, list[str]]:
        return np.unpackbits(self.bits, axis=-1, count=self.width), self.names


@dataclass(frozen=True)
class Source:
    """`settings` has the `count`, the `shape` and all else that decides the images; `run` gives some."""

    settings: dict[str, Any]
    run: Callable[[range], Generated | Packed]


def generated_source(recipe: Recipe, count: int | None) -> Source:
    """The first `count` images of `recipe`."""
    if count is None or count < 1:
        raise InputError(
            f"The number of images is {count}, and must be at least 1. Give it with -n (count=)."
        )
    return Source({"count": count, **asdict(recipe)}, lambda indices: Generated(recipe, indices))


def own_source(images: Any, count: int | None, read: Reader, progress: Progress) -> Source:
    """The first `count` of a folder's files, a list of files or a list of arrays. All are checked here."""
    items = _listed(images)[:count]
    if not items:
        raise InputError("There are no images. Give a folder of them, a list of files or a list of arrays.")
    names = [item.name if isinstance(item, Path) else f"image-{index}" for index, item in enumerate(items)]

    def labels(index: int) -> np.ndarray:
        return as_labels(read(items[index]) if isinstance(items[index], Path) else items[index])

    shape, label_sets, seams, fingerprint = labels(0).shape, [], [], hashlib.sha256()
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
        seams.append(is_periodic(image))
        fingerprint.update(
            repr((name, label_sets[-1])).encode() + np.packbits(image == image.max()).tobytes()
        )
        progress("Checking images", (index + 1) / len(names))
    if np.mean(seams) < 0.9:
        notices.warning(
            "These images don't look periodic. A dataset's labels are those of each image wrapped round, "
            "which can be lower than what `micro solve` gives between plates."
        )
    inclusions = [label for (label,) in map(PhaseChoice.for_batch(label_sets).of, label_sets)]

    def run(indices: range) -> Packed:
        bits = np.stack([np.packbits(labels(index) == inclusions[index], axis=-1) for index in indices])
        return Packed(bits, shape[-1], names[indices.start : indices.stop])

    return Source({"count": len(items), "shape": shape, "sha256": fingerprint.hexdigest()}, run)


def _listed(images: Any) -> Sequence[Any]:
    listed: list[Any] = []
    for item in [images] if isinstance(images, str | os.PathLike) else images:
        if not isinstance(item, str | os.PathLike):
            listed.append(item)
        elif Path(item).is_dir():
            listed += images_in(Path(item))
        else:
            listed.append(Path(item))
    return listed
