"""Choosing the reader for a file or folder."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path

from kappafold._core.errors import InputError, TooLargeError
from kappafold._core.files import PathLike
from kappafold._core.notices import notices, unprinted
from kappafold.micro.images.formats.folder import files_in, open_slices
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage

_TIFF = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".lsm", ".stk")
_PICTURES = (*_TIFF, ".png", ".bmp", ".jpg", ".jpeg", ".gif", ".pbm", ".pgm", ".ppm", ".pnm", ".webp")
_TEXT = (".txt", ".csv", ".tsv", ".dat", ".asc")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# Each reader's module is imported when a file needs it.
_RAW = "numpy_files.open_raw"
_READERS = {
    ".npy": "numpy_files.open_npy",
    ".npz": "numpy_files.open_npz",
    ".mat": "matlab.open_mat",
    ".vti": "vti.open_vti",
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5", ".nxs", ".nx", ".dream3d"), "hdf5.open_hdf5"),
    **dict.fromkeys((".raw", ".bin", ".vol"), _RAW),
    **dict.fromkeys(_TEXT, "text.open_text"),
}


@contextmanager
def open_image(path: Path, options: ReadOptions) -> Iterator[StoredImage]:
    """Open a file or a folder of slices. Any error inside the block starts with its path."""
    # These libraries remark on every vendor's odd tag. The readers check for the faults that matter.
    with unprinted("tifffile", "imagecodecs"), _naming_errors(path), _open(path, options) as image:
        yield image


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


def _open(path: Path, options: ReadOptions) -> AbstractContextManager[StoredImage]:
    @contextmanager
    def open_slice(file: Path) -> Iterator[StoredImage]:
        with _naming_errors(file.name), _open(file, options) as image:
            yield image

    if not path.is_file():
        if path.is_dir():
            return open_slices(files_in(path, (_PICTURES, (".npy",), _TEXT)), open_slice, options)
        raise InputError("There is no such file or folder.")
    if path.stat().st_size == 0:
        raise InputError("The file is empty.")
    suffix = path.suffix.lower()
    if options.shape is not None and (suffix == ".dat" or suffix not in (*_READERS, *_PICTURES)):
        reader = _RAW
    else:
        reader = _READERS.get(suffix) or _picture_reader(path)
    return _imported(reader)(path, options)


@cache
def _imported(reader: str) -> Callable[[Path, ReadOptions], AbstractContextManager[StoredImage]]:
    module, function = reader.split(".")
    return getattr(import_module(f"{__package__}.{module}"), function)


def _picture_reader(path: Path) -> str:
    """Pictures are told apart by their first bytes, since their names are often wrong."""
    with path.open("rb", buffering=0) as file:
        start = file.read(4)
    if start in _TIFF_STARTS:
        return "tiff.open_tiff"
    return "pnm.open_pnm" if b"P1" <= start[:2] <= b"P6" else "pictures.open_picture"


@contextmanager
def _naming_errors(name: PathLike) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError) as error:
        kind = TooLargeError if isinstance(error, TooLargeError) else InputError
        raise kind(f"{name}: {error}") from None
    except MemoryError:
        raise TooLargeError(
            f"{name}: It needs more memory than is free, or is damaged and claims to."
        ) from None
    # Each decoder has errors of its own for a broken file, and few of them are documented.
    except Exception as error:
        raise InputError(
            f"{name}: It is damaged, cut short or not what its name says ({error}). Copy or export it again."
        ) from error
