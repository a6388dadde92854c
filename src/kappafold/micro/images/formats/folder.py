"""A folder of slices as one volume."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import add_inputs
from kappafold.micro.images.crop import crop_box
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, from_layers
from kappafold.micro.images.formats.voxels import VoxelSize

_WHOLE_NUMBER = re.compile(r"(\d+)")
_DECIMAL = re.compile(r"(\d+(?:\.\d+)?)")
_NOT_DEPTH = re.compile(r".*[\W_](ch|channel|t|time)[\W_]?", re.I)


def files_in(folder: Path, kinds: Sequence[Collection[str]]) -> list[Path]:
    """In natural order, the folder's files of the first of `kinds`, each a set of suffixes, that it has."""
    visible = sorted((file for file in folder.iterdir() if not file.name.startswith(".")), key=_natural_key)
    for suffixes in kinds:
        if files := [file for file in visible if file.suffix.lower() in suffixes]:
            add_inputs(files)
            return files
    raise InputError("The folder has no pictures, .npy files or text matrices. Name the files to read.")


@contextmanager
def open_slices(
    files: list[Path], open_file: Callable[[Path], AbstractContextManager[StoredImage]], options: ReadOptions
) -> Iterator[StoredImage]:
    """The volume whose slices are `files`."""
    with open_file(files[0]) as image:
        # The parts of an OME-TIFF say themselves how they fit together.
        if len(image.files) > 1 and image.files.issuperset(map(Path.resolve, files)):
            yield image
            return
        if len(image.shape) != 2:
            raise InputError(
                "It is a volume, and a folder is read as 2D slices. For separate images, add --each."
            )
        model, first, voxel = files[0], image.read(crop_box(None, image.shape)), image.voxel
    files, doubt = _in_order(files, voxel)

    def layer(index: int) -> np.ndarray:
        if files[index] == model:
            return first
        with open_file(files[index]) as image:
            pixels = image.read(crop_box(None, image.shape))
        depths = {pixels.dtype.name, first.dtype.name}
        # Labels of colours are uint32, and sit well beside 8-bit greys.
        if pixels.shape != first.shape or (len(depths) > 1 and depths != {"uint8", "uint32"}):
            found, usual = (f"{values.dtype} of shape {values.shape}" for values in (pixels, first))
        elif any(abs(a / b - 1) > 0.01 for a, b in zip(image.voxel.sizes, voxel.sizes, strict=True)):
            found, usual = (f"of {stated.text(2)} pixels" for stated in (image.voxel, voxel))
        else:
            return pixels
        raise InputError(
            f"{files[index].name} is {found}, and {model.name} is {usual}. Slices must be alike. "
            "For separate images, add --each."
        )

    volume = from_layers(layer, len(files), first.shape, options, threads=True)
    yield replace(volume, voxel=VoxelSize(doubt=doubt) if doubt else voxel)


def _natural_key(file: Path) -> list[str | int]:
    """Sorts slice2 before slice10."""
    parts = _WHOLE_NUMBER.split(file.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _in_order(files: list[Path], voxel: VoxelSize) -> tuple[list[Path], str]:
    """The files by the number in their names that counts the slices, and any doubt about what it counts."""
    patterns = [_DECIMAL.sub("#", file.stem.casefold()) for file in files]
    usual, count = Counter(patterns).most_common(1)[0]
    if count == 1:
        return files, ""
    if count < len(files):
        stray = next(file for file, pattern in zip(files, patterns, strict=True) if pattern != usual)
        raise InputError(
            f"{stray.name} is not named like {files[patterns.index(usual)].name} and the other slices. "
            "Keep one series of slices in the folder."
        )
    faults = [(0, f"{files[0].name} and {files[1].name}", True)]
    for before, numbers, rounding in _numberings(files):
        order = np.argsort(numbers, kind="stable")
        steps = np.diff(numbers[order])
        uneven = np.flatnonzero(steps > steps.min() + rounding if steps.all() else steps == 0)
        if not uneven.size:
            doubt = ""
            if kind := _NOT_DEPTH.fullmatch(before):
                doubt = f"Its files are numbered by {kind[1]}, and can only be solved as slices."
            elif steps[0] != 1 and voxel.unit and np.isnan(voxel.sizes[0]):
                doubt = f"Its slices are numbered in steps of {steps[0]:g}, and state no distance."
            return [files[index] for index in order], doubt
        pair = " and ".join(files[index].name for index in order[uneven[0] :][:2])
        faults.append((-len(set(numbers)), pair, steps[uneven[0]] == 0))
    _, pair, same = min(faults, key=lambda fault: fault[0])
    if same:
        raise InputError(f"{pair} are the same slice. Keep one series of slices in the folder.")
    raise InputError(
        f"Slices are missing between {pair}. Restore them, keep an unbroken run of slices in the folder, or "
        "for separate images add --each."
    )


def _numberings(files: list[Path]) -> Iterator[tuple[str, np.ndarray, float]]:
    """For each number in the names: the text before it, its value in each file, and its rounding error."""
    for number in (_WHOLE_NUMBER, _DECIMAL):
        parts = [number.split(file.stem) for file in files]
        if len(set(map(len, parts))) == 1:
            for place in range(1, len(parts[0]), 2):
                values = np.array([name[place] for name in parts], float)
                rounding = 0.2 * np.ptp(values) / len(files) if (values % 1).any() else 0
                yield "".join(parts[0][:place]), values, rounding
