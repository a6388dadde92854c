"""Reading a dataset, a piece at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kappafold._core.errors import InputError
from kappafold._core.stored import open_stored, reporting_damage
from kappafold.micro.conduction.spectrum import Spectrum
from kappafold.micro.dataset.layout import KIND, VERSION, settings_of
from kappafold.micro.dataset.scores import without_undefined
from kappafold.micro.descriptors.describe import Describer, Descriptors

_BLOCK = 1024


class Dataset:
    """Two-phase images of one `shape`, with their `names` and labels. Use it in a `with` block.

    `settings` says how it was made. Iterating gives the images.
    """

    def __init__(self, path: Path, files: list[Path]) -> None:
        """`files` is `path` alone, or the parts of an unfinished dataset. One of them is open at a time."""
        self.path, self._files, self._starts = path, files, []
        self.names: list[str] = []
        self._open, self._open_at = ExitStack(), -1
        for file in files:
            with open_stored(file, KIND, VERSION) as opened:
                self._starts.append(len(self.names))
                self.names += opened["names"].asstr()[...].tolist()
                self.settings, self.shape = settings_of(opened), opened["images"].shape[1:]

    @property
    def boundary(self) -> str:
        """That of the labels: "periodic" or "plates"."""
        return str(self.settings["boundary"])

    def image(self, index: int) -> np.ndarray:
        """One image as uint8, with 1 in the inclusions."""
        index = range(len(self))[index]
        part = int(np.searchsorted(self._starts, index, "right")) - 1
        return self._read(part, "images", index - self._starts[part])

    def tensors(self, contrast: ArrayLike) -> np.ndarray:
        """(images, d, d) element tensors for a matrix of 1 and inclusions of 1 / `contrast`.

        A list of contrasts gives (images, contrasts, d, d). Between plates the off-diagonal terms are NaN.
        """
        contrasts, limit = np.asarray(contrast, float), self.settings["max_contrast"]
        if not np.all((contrasts * limit >= 1 - 1e-9) & (contrasts <= limit * (1 + 1e-9))):
            raise InputError(
                f"The contrast is {contrasts.tolist()}, and the labels of {self.path} hold from 1/{limit:g} to "
                f"{limit:g}. Make a dataset with a larger --max-contrast."
            )
        tensors = np.array([spectrum.tensor(1.0, 1 / contrasts) for spectrum in self._spectra()])
        return without_undefined(tensors, self.boundary)

    @cached_property
    def descriptors(self) -> Descriptors:
        """The 51 descriptors of each image, on the shipped two-point basis."""
        self.require_planar()
        stored = [self._read(part, "descriptors") for part in range(len(self._files))]
        return Descriptors(np.concatenate(stored), Describer().names)

    def require_planar(self) -> None:
        """Raise if the images are volumes."""
        if len(self.shape) != 2:
            raise InputError(
                f"{self.path} holds volumes, and the paper's descriptors and networks are 2D. "
                "Of the models, only the surrogate takes volumes."
            )

    def require_boundary(self, boundary: str, whose: str) -> None:
        """Raise unless the labels are for `boundary`, which is that of the model or dataset `whose`."""
        if self.boundary != boundary:
            raise InputError(
                f"The labels of {self.path} are for the boundary {self.boundary}, and {whose} is for {boundary}. "
                f"Make the dataset with --boundary {boundary} (boundary=)."
            )

    def close(self) -> None:
        """Let go of the file."""
        self._open.close()
        self._open_at = -1

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.image, range(len(self)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _spectra(self) -> Iterator[Spectrum]:
        for part in range(len(self._files)):
            fractions, ends = self._read(part, "fractions"), np.cumsum([0, *self._read(part, "pole_counts")])
            for start in range(0, len(fractions), _BLOCK):
                edges = ends[start : start + _BLOCK + 1]
                poles, weights = (
                    np.split(self._read(part, name, slice(edges[0], edges[-1])), edges[1:-1] - edges[0])
                    for name in ("poles", "weights")
                )
                yield from map(Spectrum, fractions[start : start + _BLOCK], poles, weights)

    def _read(self, part: int, column: str, rows: Any = ...) -> np.ndarray:
        with reporting_damage(self._files[part]):
            if part != self._open_at:
                self.close()
                file = self._open.enter_context(open_stored(self._files[part], KIND, VERSION))
                self._columns, self._open_at = dict(file), part
            return np.asarray(self._columns[column][rows])
