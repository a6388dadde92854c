"""Reading a file as an array of phase labels."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.notices import notices
from kappafold.micro.images import segment
from kappafold.micro.images.crop import Crop, crop_box
from kappafold.micro.images.formats import arrays
from kappafold.micro.images.formats.folder import files_in, stack_folder
from kappafold.micro.images.formats.pictures import open_picture
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage
from kappafold.micro.images.formats.text import open_text
from kappafold.micro.sample import Sample

MAX_PHASES = 64

_TIFF = (".tif", ".tiff", ".btf")
_PICTURES = (*_TIFF, ".png", ".bmp", ".jpg", ".jpeg", ".gif", ".pbm", ".pgm", ".ppm", ".webp")
_TEXT = (".txt", ".csv", ".tsv", ".dat", ".asc")
_SLICE_KINDS = (_PICTURES, (".npy",), _TEXT)
_READERS = {
    ".npy": arrays.open_npy,
    ".npz": arrays.open_npz,
    ".mat": arrays.open_mat,
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5", ".nxs", ".dream3d"), arrays.open_hdf5),
    **dict.fromkeys((".raw", ".bin", ".vol"), arrays.open_raw),
    **dict.fromkeys(_TEXT, open_text),
}


def load_sample(
    path: PathLike,
    *,
    spacing: Any = None,
    threshold: segment.Threshold | None = None,
    crop: Crop | None = None,
    shape: str | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    array: str | None = None,
    colour: bool | None = None,
    max_phases: int = MAX_PHASES,
) -> Sample:
    """Read a picture, a stack, a folder of slices or an array file as (y, x) or (z, y, x) phase labels.

    A grey's label is the brightness that a viewer shows. Each other colour has a label of its own, and
    `solve` takes the colour in its place, as in `{"red": 1, "white": 0.2}`.

    Args:
        spacing: a voxel's size along each array axis. It replaces what the file says.
        threshold: segments a grey-scale scan into the labels 0, 1, ... It is one level, several, or "otsu".
            A pixel at a threshold belongs to the brighter phase.
        crop: the part to keep, as in "y=:880", "0:100,0:100,0:100" or `np.s_[:880, :]`. It is cut first.
        shape, dtype: the layout of a raw file, whose last axis runs fastest. The default type is uint8.
        array: the name of the image in an HDF5, .npz or .mat file that holds several.
        colour: whether an axis of 3 or 4 holds colour channels, where the file leaves that open.
        max_phases: with more levels than this and no threshold, the image is refused as a grey-scale scan.
    """
    path = Path(path).expanduser()
    levels = None if threshold is None else segment.threshold_levels(threshold)
    with _naming_errors(path):
        values = _read(path, ReadOptions(shape, dtype, array, colour, threshold is not None), crop)
        segment.check_finite(values)
        if threshold is not None and levels is None:
            levels = np.array([segment.otsu(values)])
            notices.info("%s: Otsu's threshold is %.8g.", path, levels[0])
        labels = (
            segment.levels_as_labels(values, max_phases) if levels is None else segment.cut(values, levels)
        )
    # The solver would refuse a volume of bytes with this shape as a colour picture.
    thin = labels.dtype == np.uint8 and labels.shape[2:] in ((3,), (4,))
    cuts = None if levels is None else levels.tolist()
    history = {"file": str(path), "array": array, "crop": crop and str(crop), "threshold": cuts}
    history = {key: value for key, value in history.items() if value is not None}
    return Sample(labels.astype(np.uint16) if thin else labels, spacing, history=history)


def load(path: PathLike, **options: Any) -> np.ndarray:
    """The bare labels of `load_sample(path, **options)`."""
    return load_sample(path, **options).labels


def images_in(folder: Path) -> list[Path]:
    """The files of a folder of separate images, in natural order. Text counts only if it is alone."""
    with _naming_errors(folder):
        files = files_in(folder, ({*_PICTURES, *_READERS} - {*_TEXT}, _TEXT))
    if left := sorted(file.name for file in {*folder.iterdir()} - {*files} if file.suffix.lower() in _TEXT):
        notices.warning(
            "%s: %d text files are left out, such as %s. Name any that are images.",
            folder,
            len(left),
            left[0],
        )
    return files


def _read(path: Path, options: ReadOptions, crop: Crop | None) -> np.ndarray:
    with _open(path, options) as image:
        return np.ascontiguousarray(image.read(crop_box(crop, image.shape)))


def _open(path: Path, options: ReadOptions) -> AbstractContextManager[StoredImage]:
    def read_slice(file: Path) -> np.ndarray:
        with _naming_errors(file.name):
            return _read(file, options, None)

    suffix = path.suffix.lower()
    if path.is_dir():
        return nullcontext(stack_folder(files_in(path, _SLICE_KINDS), read_slice, options))
    if not path.is_file():
        raise InputError("There is no such file or folder.")
    if path.stat().st_size == 0:
        raise InputError("The file is empty.")
    if suffix in _TIFF:
        from kappafold.micro.images.formats.tiff import open_tiff

        return open_tiff(path, options)
    if options.shape is not None and (suffix == ".dat" or suffix not in (*_READERS, *_PICTURES)):
        return arrays.open_raw(path, options)
    return _READERS.get(suffix, open_picture)(path, options)


@contextmanager
def _naming_errors(name: PathLike) -> Iterator[None]:
    """Start every error with the file's name."""
    try:
        yield
    except (InputError, PermissionError) as error:
        raise InputError(f"{name}: {error}") from None
    except MemoryError:
        raise
    # Each decoder has errors of its own for a broken file, and few of them are documented.
    except Exception as error:
        raise InputError(
            f"{name}: It is damaged, cut short or not what its name says ({error}). Copy or export it again."
        ) from error
