"""A matrix written as text, a row of pixels on each line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kappafold._core.errors import InputError
from kappafold._core.table_reader import read_grid
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, from_array


@contextmanager
def open_text(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """Numbers between spaces, tabs, commas, semicolons or bars, less any titles and row or column numbers."""
    matrix = read_grid(path)
    if matrix.shape[1] == 1:
        raise InputError(
            "It has one number on each line, and an image needs a row of pixels on each, "
            "with spaces or commas between them."
        )
    yield from_array(matrix, options)
