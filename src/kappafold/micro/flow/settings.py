"""The options of `permeability`, and the precision and memory that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kappafold.micro.brackets import check_accuracy

MEMORY_REMEDY = "Take a part with --crop (crop=), or lower --refine."


@dataclass(frozen=True)
class FlowSettings:
    """See `permeability`. `fluid` holds labels."""

    fluid: tuple[int, ...]
    tol: float = 1e-4
    refine: int = 1
    fields: bool = False
    uncertainty: bool = True

    def __post_init__(self) -> None:
        check_accuracy(self.tol, self.refine)


def round_off(sides: np.ndarray, dtype: type[np.floating]) -> float:
    """How far rounding may move a result, relatively. In a stretched voxel the strong links' drowns the weak ones."""
    return float(np.finfo(dtype).eps * (1 + (sides.max() / sides.min()) ** 2))


def precision(sides: np.ndarray, tol: float) -> type[np.floating]:
    return np.float32 if 4 * round_off(sides, np.float32) <= tol else np.float64


def peak_bytes(
    shape: Sequence[int], sides: np.ndarray, periodic: bool, dtype: type[np.floating], fields: bool = False
) -> float:
    """The peak memory of solving voxels of `shape` that are mostly pore, roughly."""
    d = len(shape)
    stretched = sides.max() > 1.5 * sides.min()  # then multigrid coarsens one axis at a time
    arrays = 25 + 10 * stretched + periodic * (d - 1) * (d + 1) + fields * d * (d + 1)
    return math.prod(size + 2 for size in shape) * (12 + arrays * np.dtype(dtype).itemsize)
