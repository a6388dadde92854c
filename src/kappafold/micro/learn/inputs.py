"""The networks' inputs. A dataset is split first, so that the two-point basis sees training images only."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kappafold._core.memory import require_memory
from kappafold._core.progress import Progress, silent
from kappafold.micro.dataset.dataset import Dataset
from kappafold.micro.dataset.splits import microstructure_keys, split
from kappafold.micro.descriptors.two_point import correlation, fit_basis, transform
from kappafold.micro.learn.layers import FULL_CELL

TWO_POINT = slice(1, 14)


@dataclass(frozen=True)
class Inputs:
    """(n, 51) `descriptors`, and (n, side, side) uint8 `pooled` images where a network needs them."""

    descriptors: np.ndarray
    pooled: np.ndarray | None

    def __len__(self) -> int:
        return len(self.descriptors)

    def __getitem__(self, rows: np.ndarray | slice) -> "Inputs":
        return Inputs(self.descriptors[rows], None if self.pooled is None else self.pooled[rows])


@dataclass(frozen=True)
class TrainingData:
    """A dataset's `inputs` and `keys`, the rows of each of its `parts`, and the first part's `basis`."""

    dataset: Dataset
    keys: np.ndarray
    parts: list[np.ndarray]
    basis: np.ndarray
    inputs: Inputs

    @property
    def fingerprint(self) -> str:
        """Differs between sets of images, between their boundaries and between splits."""
        plates = b"plates" if self.dataset.boundary == "plates" else b""
        return hashlib.sha256(self.keys[self.parts[0]].tobytes() + plates).hexdigest()


def prepare(
    dataset: Dataset, shares: Sequence[float], side: int | None, seed: int, progress: Progress
) -> TrainingData:
    """Split `dataset` in `shares`, fit the two-point basis on the first, and read every image."""
    dataset.require_planar()
    keys = microstructure_keys(dataset)
    parts = split(dataset, keys, shares, seed)
    basis = fit_basis(_images(dataset, parts[0], "Fitting the two-point basis", progress))
    return TrainingData(dataset, keys, parts, basis, read_inputs(dataset, basis, side, progress))


def read_inputs(dataset: Dataset, basis: np.ndarray, side: int | None, progress: Progress = silent) -> Inputs:
    """The stored descriptors, with their two-point part on `basis`, and the images pooled to `side`."""
    descriptors, pooled = dataset.descriptors.values.astype(np.float32), None
    if side:
        require_memory(len(dataset) * side**2, f"Holding {len(dataset):,} images", "Use a smaller dataset.")
        pooled = np.empty((len(dataset), side, side), np.uint8)
    for row, image in enumerate(_images(dataset, np.arange(len(dataset)), "Reading images", progress)):
        descriptors[row, TWO_POINT] = np.einsum(
            "mij,ij->m", basis, correlation(transform(image), image.shape)
        )
        if pooled is not None:
            pooled[row] = pool(image, pooled.shape[1])
    return Inputs(descriptors, pooled)


def scaling(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, with 1 for a column that is constant but for round-off."""
    values = descriptors.astype(float)
    mean, deviation = values.mean(0), values.std(0)
    return mean, np.where(deviation > 1e-6 * np.abs(mean) + 1e-30, deviation, 1)


def pool(image: np.ndarray, side: int) -> np.ndarray:
    """The inclusions' share of each of side x side equal cells, from 0 to `FULL_CELL`."""
    rows, columns = (_overlaps(length, side) for length in image.shape)
    return np.asarray(np.rint(FULL_CELL * (rows @ image.astype(np.float32) @ columns.T)), np.uint8)


@lru_cache(maxsize=4)
def _overlaps(length: int, side: int) -> np.ndarray:
    """(side, length): the share of each cell that each pixel covers."""
    edges = np.linspace(0, length, side + 1)[:, None]
    return np.asarray(np.diff(np.clip(edges - np.arange(length), 0, 1), axis=0) * side / length, np.float32)


def _images(dataset: Dataset, rows: np.ndarray, stage: str, progress: Progress) -> Iterator[np.ndarray]:
    for done, row in enumerate(rows, 1):
        yield dataset.image(row)
        progress(stage, done / len(rows))
