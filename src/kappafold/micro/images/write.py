"""Writing generated images as files that any viewer opens."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path, check_writable
from kappafold._core.jobs import run_jobs
from kappafold.micro.images.generate import Recipe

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


def _save(image: np.ndarray, path: Path) -> None:
    if path.suffix.lower() == ".npy":
        with path.open("wb") as file:
            np.save(file, image)
    elif path.suffix.lower() == ".png":
        from PIL import Image

        Image.fromarray(image).save(path)
    else:
        import tifffile

        tifffile.imwrite(path, image, photometric="minisblack", compression="zlib")
