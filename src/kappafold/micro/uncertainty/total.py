"""The parts of a result's error, and their total."""

from dataclasses import dataclass, field

import numpy as np

PARTS = ("pixels", "sampling", "segmentation", "tiles")

TOO_WIDE = 0.35
"""Past this share of the value, a sampling interval rests on too few features or paths to be relied on."""


@dataclass(frozen=True)
class Uncertainty:
    """95% half-widths of some values, in their unit and shape. For a tensor's diagonal that is (d,).

    Attributes:
        pixels: the distance to the further end of the bracket. NaN where one scheme ran alone.
        sampling: from the size of the scan. 0 for a periodic cell, which is taken to be the material itself.
        segmentation: from the thresholds. 0 for an image that came as labels, which are taken as they are.
        tiles: from solving in tiles, else 0.
        total: the root of the sum of their squares.
    """

    pixels: np.ndarray
    sampling: np.ndarray
    segmentation: np.ndarray = 0.0  # type: ignore[assignment]
    tiles: np.ndarray = 0.0  # type: ignore[assignment]
    total: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        parts = np.zeros((len(PARTS), *np.shape(self.pixels)))
        for at, name in enumerate(PARTS):
            parts[at] = getattr(self, name)
            object.__setattr__(self, name, parts[at])
        object.__setattr__(self, "total", np.hypot.reduce(parts))

    def too_small(self, values: np.ndarray) -> np.ndarray:
        """For each of the `values`, whether the sample is too small to stand for the material."""
        return ~(self.sampling <= TOO_WIDE * np.abs(values))


def pixel_error(value: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The `pixels` part of a value in its bracket."""
    return np.maximum(upper - value, value - lower)
