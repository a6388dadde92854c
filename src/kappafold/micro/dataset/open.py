"""Reading a dataset, a piece at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import ArrayLike

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.notices import notices
from kappafold._core.stored import made_with, open_stored, stored_kind
from kappafold.micro.conduction.spectrum import Spectrum
from kappafold.micro.dataset import layout
from kappafold.micro.descriptors.describe import Describer, Descriptors

_BLOCK = 1024


class Dataset(ABC):
    """Two-phase images of one `shape`, with their `names` and labels. Use it in a `with` block.

    `settings` says how it was made. Iterating gives the images.
    """

    path: Path
    shape: tuple[int, ...]
    names: list[str]
    settings: dict[str, Any]

    @abstractmethod
    def image(self, index: int) -> np.ndarray:
        """One image as uint8, with 1 in the inclusions."""

    @abstractmethod
    def tensors(self, contrast: ArrayLike) -> np.ndarray:
        """(images, d, d) periodic element tensors for a matrix of 1 and inclusions of 1 / `contrast`.

        A list of contrasts gives (images, contrasts, d, d).
        """

    @abstractmethod
    def close(self) -> None:
        """Let go of the file."""

    @cached_property
    def descriptors(self) -> Descriptors:
        """The 51 descriptors of each image, on the shipped two-point basis."""
        self.require_planar()
        return Descriptors(self._descriptor_values(), Describer().names)

    def require_planar(self) -> None:
        """Raise if the images are volumes."""
        if len(self.shape) != 2:
            raise InputError(
                f"{self.path} holds volumes, and the paper's descriptors and networks are 2D. "
                "Of the models, only the surrogate takes volumes."
            )

    def _descriptor_values(self) -> np.ndarray:
        return np.array(list(map(Describer(), self)))

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.image, range(len(self)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class StoredDataset(Dataset):
    """Our own file, or the parts of an unfinished one. One file is open at a time."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path, self.names, self._files, self._starts = path, [], files, []
        self._open, self._open_at = ExitStack(), -1
        for at in range(len(files)):
            file = self._file(at)
            self._starts.append(len(self.names))
            self.names += file["names"].asstr()[...].tolist()
            self.settings = made_with(file)
        self.shape = tuple(self.settings["shape"])

    def image(self, index: int) -> np.ndarray:
        index = range(len(self))[index]
        at = int(np.searchsorted(self._starts, index, "right")) - 1
        return np.asarray(self._file(at)["images"][index - self._starts[at]])

    def tensors(self, contrast: ArrayLike) -> np.ndarray:
        contrasts, limit = np.asarray(contrast, float), self.settings["max_contrast"]
        if not np.all((contrasts * limit >= 1 - 1e-9) & (contrasts <= limit * (1 + 1e-9))):
            raise InputError(
                f"The contrast is {contrasts.tolist()}, and the labels of {self.path} hold from 1/{limit:g} to "
                f"{limit:g}. Make a dataset with a larger --max-contrast."
            )
        return np.array([spectrum.tensor(1.0, 1 / contrasts) for spectrum in self._spectra()])

    def close(self) -> None:
        self._open.close()
        self._open_at = -1

    def _spectra(self) -> Iterator[Spectrum]:
        for file in map(self._file, range(len(self._files))):
            fractions, ends = file["fractions"][...], np.cumsum([0, *file["pole_counts"][...]])
            for start in range(0, len(fractions), _BLOCK):
                edges = ends[start : start + _BLOCK + 1]
                poles, weights = (
                    np.split(file[name][edges[0] : edges[-1]], edges[1:-1] - edges[0])
                    for name in ("poles", "weights")
                )
                yield from map(Spectrum, fractions[start : start + _BLOCK], poles, weights)

    def _descriptor_values(self) -> np.ndarray:
        return np.concatenate([self._file(at)["descriptors"][...] for at in range(len(self._files))])

    def _file(self, at: int) -> h5py.File:
        if at != self._open_at:
            self.close()
            self._current = self._open.enter_context(
                open_stored(self._files[at], layout.KIND, layout.VERSION)
            )
            self._open_at = at
        return self._current


def open_dataset(path: PathLike, *, group: str | None = None) -> Dataset:
    """Open a file from `make_dataset`, the finished part of an interrupted one, or one of the authors' files.

    `group` chooses the set in a file of theirs: "train_set" (the default), "val_set" or "benchmark_set".
    """
    from kappafold.micro.dataset.darus import DarusDataset, darus_groups

    path = Path(path)
    if path.is_file() and stored_kind(path) is None and darus_groups(path):
        return DarusDataset(path, group)
    parts = [] if path.is_file() else layout.list_parts(path if path.is_dir() else layout.parts_folder(path))
    if path.is_dir() and not parts:
        raise InputError(
            f"{path} is a folder, and a dataset is needed. Make one with: micro dataset {path} -o FILE"
        )
    if group is not None:
        raise InputError(f"{path} has no group {group!r}. Only files in the DaRUS layouts have groups.")
    dataset = StoredDataset(path, parts or [path])
    if len(dataset) < dataset.settings["count"]:
        notices.warning(
            "%s is unfinished: it has %d of %d images.", path, len(dataset), dataset.settings["count"]
        )
    return dataset
