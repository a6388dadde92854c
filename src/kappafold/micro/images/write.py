"""Writing generated images and labels as files that any viewer opens."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path, check_writable
from kappafold._core.jobs import run_jobs
from kappafold.micro.images.formats.stored import OUTSIDE_ENTRY
from kappafold.micro.images.generate import Recipe
from kappafold.micro.sample import Sample

OUTSIDE = 255

_SUFFIXES = {2: (".png", ".tif", ".tiff", ".npy"), 3: (".tif", ".tiff", ".npy")}


def write_generated(
    recipe: Recipe, indices: range, output: PathLike, *, force: bool = False
) -> Iterator[Path]:
    """Write the images with white inclusions, and yield their paths.

    `output` is a folder, which gets PNG pictures or TIFF stacks, or for one image a file with a suffix.
    """
    output, suffixes = Path(output), _SUFFIXES[len(recipe.shape)]
    if output.suffix and not output.is_dir():
        if len(indices) != 1 or output.suffix.lower() not in suffixes:
            raise InputError(
                f"{output} names a file, which can hold one image as {', '.join(suffixes)}. "
                "For several, name a folder, or use micro dataset."
            )
        paths = [output]
    else:
        if output.is_file():
            raise InputError(f"{output} is a file. Name a folder for the images.")
        output.mkdir(exist_ok=True)
        paths = [output / f"{recipe.name(index)}{suffixes[0]}" for index in indices]
    for path in paths:
        check_writable(path, force=force)

    def write(at: int) -> Path:
        with atomic_path(paths[at], force=force) as temporary:
            _save(recipe.image(indices[at]) * 255, temporary)
        return paths[at]

    return run_jobs(write, range(len(paths)))


def check_labels_name(path: Path, dimensions: int = 2) -> None:
    if path.suffix.lower() not in _SUFFIXES[dimensions]:
        raise InputError(
            f"{dimensions}D labels are saved as {', '.join(_SUFFIXES[dimensions])}, and {path} is none."
        )


def write_labels(path: Path, sample: Sample, *, force: bool = False) -> None:
    """Save a segmented sample's labels, with `OUTSIDE` beyond its mask. A TIFF also keeps the mask and voxel size."""
    check_labels_name(path, len(sample.shape))
    labels, about = sample.labels.astype(np.uint8), dict[str, Any]()
    if sample.mask is not None:
        labels[~sample.mask], about[OUTSIDE_ENTRY] = OUTSIDE, OUTSIDE
    for axis, size in zip("XYZ", (sample.spacing or ())[::-1], strict=False):
        about |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": sample.unit or "pixel"}
    with atomic_path(path, force=force) as temporary:
        _save(labels, temporary, about)


def _save(image: np.ndarray, path: Path, about: dict[str, Any] | None = None) -> None:
    if path.suffix.lower() == ".npy":
        with path.open("wb") as file:
            np.save(file, image)
    elif path.suffix.lower() == ".png":
        from PIL import Image

        Image.fromarray(image).save(path)
    else:
        import tifffile

        tifffile.imwrite(path, image, photometric="minisblack", compression="zlib", metadata=about or {})
