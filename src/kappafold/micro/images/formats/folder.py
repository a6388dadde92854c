"""A folder of slices as one volume."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.notices import notices
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, layered

_NUMBER = re.compile(r"(\d+)")


def files_in(folder: Path, kinds: Sequence[Collection[str]]) -> list[Path]:
    """In natural order, the folder's files of the first of `kinds`, each a set of suffixes, that it has."""
    visible = sorted((file for file in folder.iterdir() if not file.name.startswith(".")), key=_natural_key)
    for suffixes in kinds:
        if files := [file for file in visible if file.suffix.lower() in suffixes]:
            return files
    raise InputError("The folder has no pictures, .npy files or text matrices. Name the files to read.")


def stack_folder(files: list[Path], read: Callable[[Path], np.ndarray], options: ReadOptions) -> StoredImage:
    """The volume whose slices are `files`."""
    _check_one_series(files)
    first = read(files[0])
    if first.ndim != 2:
        raise InputError(
            f"{files[0].name} is a volume, and a folder is read as 2D slices. "
            "For separate images, add --each."
        )

    def layer(index: int) -> np.ndarray:
        pixels = read(files[index]) if index else first
        depths = {pixels.dtype.name, first.dtype.name}
        # Labels of colours are uint32, and sit well beside 8-bit greys.
        if pixels.shape != first.shape or (len(depths) > 1 and depths != {"uint8", "uint32"}):
            raise InputError(
                f"{files[index].name} is {pixels.dtype} of shape {pixels.shape}, and {files[0].name} is "
                f"{first.dtype} of shape {first.shape}. Slices must be alike. "
                "For separate images, add --each."
            )
        return pixels

    return layered(layer, len(files), first.shape, options, threads=True)


def _natural_key(file: Path) -> list[str | int]:
    """Sorts slice2 before slice10."""
    return [
        int(part) if index % 2 else part for index, part in enumerate(_NUMBER.split(file.name.casefold()))
    ]


def _check_one_series(files: list[Path]) -> None:
    """A preview or a second series among numbered slices would be stacked with them unseen."""
    patterns = [_NUMBER.sub("#", file.stem.casefold()) for file in files]
    usual, count = Counter(patterns).most_common(1)[0]
    if count == 1:
        return
    if count < len(files):
        stray = next(file for file, pattern in zip(files, patterns, strict=True) if pattern != usual)
        raise InputError(
            f"{stray.name} is not named like {files[patterns.index(usual)].name} and the other slices. "
            "Keep one series of slices in the folder."
        )
    numbers = [tuple(map(int, _NUMBER.findall(file.stem))) for file in files]
    steps = [after[-1] - before[-1] if after != before else 0 for before, after in pairwise(numbers)]
    for (before, after), (one, other), step in zip(pairwise(files), pairwise(numbers), steps, strict=True):
        if one == other:
            raise InputError(
                f"{before.name} and {after.name} are the same slice. Keep one of them in the folder."
            )
        if step != steps[0]:
            notices.warning(
                "The slices of %s are not evenly numbered near %s. Is one missing?", after.parent, before.name
            )
            return
