"""A matrix written as text, a row of pixels on each line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.table_reader import read_grid
from kappafold.micro.images.formats.arrays import from_array
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage


@contextmanager
def open_text(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """Numbers between spaces, tabs, commas, semicolons or bars, less any titles and row or column numbers."""
    matrix = read_grid(path)
    if matrix.shape[1] == 1:
        raise InputError(
            "It has one number on each line, and an image needs a row of pixels on each, "
            "with spaces or commas between them."
        )
    if _lists_points(matrix):
        raise InputError(
            f"Its {len(matrix):,} rows of {matrix.shape[1]} numbers look like a list of points, such as x, y and "
            "phase. Save the image itself, with a row of pixels on each line or as a .npy file."
        )
    yield from_array(matrix, options)


def _lists_points(matrix: np.ndarray) -> bool:
    """Whether it is long and narrow, and no two rows start alike. Rows of a few phases soon repeat."""
    rows, columns = matrix.shape
    return rows >= max(16, 4 * columns) and columns <= 16 and len(np.unique(matrix[:, :4], axis=0)) == rows
