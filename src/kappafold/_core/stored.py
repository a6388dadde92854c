"""Stored HDF5 files, which carry their kind, a format version and how they were made."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from kappafold import __version__
from kappafold._core.errors import InputError, KappafoldError
from kappafold._core.files import PathLike, atomic_path
from kappafold._core.memory import require_memory
from kappafold._core.tables import to_json

_SMALL_BYTES = 2**16
_BEST_COMPRESSION = 1032
"""The most by which gzip can shrink data."""


def stamp(file: h5py.File, kind: str, version: int, made_with: Mapping[str, Any]) -> None:
    """Mark `file` as ours. `made_with` holds the settings that made it."""
    file.attrs.update(
        kappafold_kind=kind,
        format_version=version,
        kappafold_version=__version__,
        made_with=to_json(made_with),
    )


def made_with(file: h5py.File) -> dict[str, Any]:
    """The settings that `stamp` stored."""
    return dict(json.loads(file.attrs["made_with"]))


def stored_kind(path: PathLike) -> str | None:
    """The kind of one of our files, or None for any other file."""
    if not h5py.is_hdf5(path):
        return None
    with open_checked(path) as file:
        return str(file.attrs.get("kappafold_kind", "")) or None


class _DeferredErrors(io.FileIO):
    """Keeps a failed write from HDF5, which crashes the process if it cannot close a file, as on a full disk."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        with self._deferring():
            while rest.nbytes and not self.failure:
                rest = rest[super().write(rest) :]
        return memoryview(data).nbytes

    def truncate(self, size: int | None = None) -> int:
        with self._deferring():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _deferring(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or error.with_traceback(None)


@contextmanager
def write_stored(
    path: PathLike, kind: str, version: int, made_with: Mapping[str, Any], *, force: bool
) -> Iterator[h5py.File]:
    """Yield a new stamped file, which appears at `path` only once it is whole."""
    with atomic_path(path, force=force) as temporary, _DeferredErrors(temporary, "w+") as stream:
        try:
            with h5py.File(stream, "w") as file:
                stamp(file, kind, version, made_with)
                yield file
        finally:
            if stream.failure:
                raise stream.failure


@contextmanager
def open_stored(path: PathLike, kind: str, version: int) -> Iterator[h5py.File]:
    """Yield a file of this `kind`, in format `version` or older, for reading.

    Taking an array from it raises if that is not really in the file, or cannot fit in memory.
    """
    with open_checked(path) as file:
        found = file.attrs.get("kappafold_kind")
        if found != kind:
            what = f"a kappafold {found}" if found else "no kappafold data"
            raise InputError(f"{path} holds {what}, and a {kind} is needed here.")
        if file.attrs["format_version"] > version:
            raise InputError(
                f"{path} is a {kind} in format {file.attrs['format_version']}, from kappafold "
                f"{file.attrs['kappafold_version']}. This release reads up to format {version}: upgrade kappafold."
            )
        yield file


def check_types(item: Any) -> None:
    """Raise if reading an object's values or attributes would crash HDF5. `item` is its low-level `id`."""
    kinds = [h5py.h5a.open(item, index=number).get_type() for number in range(h5py.h5a.get_num_attrs(item))]
    if isinstance(item, h5py.h5d.DatasetID):
        kinds.append(item.get_type())
    while kinds:
        kind = kinds.pop()
        # Two bytes of H5Tencode's own precede the type's class and its flags. HDF5 does not check that the
        # flags of a type of variable length say 0 (a sequence) or 1 (text).
        if isinstance(kind, h5py.h5t.TypeVlenID) and kind.encode()[3] & 15:
            raise ValueError("a type of variable length is neither a sequence nor text")
        if isinstance(kind, h5py.h5t.TypeVlenID | h5py.h5t.TypeArrayID):
            kinds.append(kind.get_super())
        elif isinstance(kind, h5py.h5t.TypeCompoundID):
            kinds += map(kind.get_member_type, range(kind.get_nmembers()))


class _CheckedGroup(h5py.Group):
    """HDF5 lets a tiny file claim arrays of any size, so each is checked as it is taken."""

    def __getitem__(self, name: str) -> Any:
        check_types(found := h5py.h5o.open(self.id, name.encode()))
        if isinstance(found, h5py.h5g.GroupID):
            return _CheckedGroup(found)
        item = h5py.Dataset(found, readonly=True)
        if (size := item.nbytes) > _SMALL_BYTES:
            if size > _BEST_COMPRESSION * item.id.get_storage_size():
                raise InputError(
                    f"{self.file.filename} is damaged: {item.name} claims {size:,} bytes that the file does not hold."
                )
            # Stacks of images, and other arrays that can grow, are read a row at a time.
            needed_bytes = size // len(item) if item.ndim > 2 or item.maxshape[:1] == (None,) else size
            require_memory(needed_bytes, f"Reading {self.file.filename}", "Use a machine with more.")
        return item

    def get(self, name: str, default: Any = None) -> Any:
        """h5py's `items` and `values` take their arrays through this."""
        return self[name] if name in self else default  # noqa: SIM401


class _CheckedFile(_CheckedGroup, h5py.File):
    """A file whose top group checks too."""


@contextmanager
def open_checked(path: PathLike) -> Iterator[h5py.File]:
    """Yield any HDF5 file for reading, with the checks of its arrays that `open_stored` makes."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    with reporting_damage(path), _CheckedFile(path, "r") as file:
        yield file


@contextmanager
def reporting_damage(path: PathLike) -> Iterator[None]:
    """Turn what h5py and the code after it raise for a broken file into an `InputError`."""
    try:
        yield
    except KappafoldError:
        raise
    except (OSError, AttributeError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, cut short or not an HDF5 file: {error}") from error
