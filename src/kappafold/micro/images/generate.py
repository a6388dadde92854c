"""Seeded periodic two-phase microstructures, in 2D and 3D."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.fft

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold.micro.images.inclusions import random_rotations, scatter

KINDS = ("paper", "circles", "rectangles", "mixed", "ellipses", "fibres", "packing", "field")

Range = float | tuple[float, float]

# Default feature sizes, as shares of the image's side. Those of circles and rectangles are calibrated so
# that "paper" has the mean descriptors of the paper's training set.
_FEATURE_SHARES = {
    "circles": (0.19, 0.66),
    "rectangles": (0.16, 0.45),
    "mixed": (0.175, 0.55),
    "ellipses": (0.10, 0.40),
    "fibres": (0.02, 0.08),
    "packing": (0.08, 0.25),
    "field": (0.05, 0.25),
}


@dataclass(frozen=True)
class Recipe:
    """An endless series of periodic images, 1 in the inclusions and 0 in the matrix.

    Attributes:
        kind: "circles" (spheres in 3D), "rectangles" (boxes) or "mixed", at any angle and free to overlap;
            "paper", whose even images have circles and odd ones rectangles; "ellipses" or "fibres", aligned
            to a degree that varies by image; "packing", discs or spheres that don't overlap; or "field",
            a thresholded Gaussian random field.
        shape: two or three lengths in pixels.
        seed: the same seed and index always give the same image.
        feature_px: the typical width of an inclusion, from 1 up, or a range that each image draws it from,
            evenly in the logarithm. The default depends on `kind` and grows with `shape`.
        fraction: the inclusions' share, or a range that each image draws it from. The default is 0.21 to
            0.82, as in the paper, and for a packing 0.1 to 0.5 in 2D and 0.1 to 0.3 in 3D.
    """

    kind: str = "mixed"
    shape: tuple[int, ...] = (400, 400)
    seed: int = 0
    feature_px: Range | None = None
    fraction: Range | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"The kind {self.kind!r} is not known. Choose one of {', '.join(KINDS)}.")
        if np.shape(self.shape) not in ((2,), (3,)) or not all(n >= 1 and n % 1 == 0 for n in self.shape):
            raise InputError(f"The shape is {self.shape}, and must be two or three lengths, like (400, 400).")
        object.__setattr__(self, "shape", tuple(map(int, self.shape)))
        if self.seed < 0:
            raise InputError(f"The seed is {self.seed}, and must be a whole number from 0 up.")
        _check_range("The feature size in pixels", self.feature_px, 1, max(self.shape))
        _check_range("The fraction", self.fraction, 0, 1)
        bytes_per_pixel = 24 if self.kind == "field" else 1
        require_memory(math.prod(self.shape) * bytes_per_pixel, "One image", "Choose a smaller shape.")

    def name(self, index: int) -> str:
        """The name of image number `index` in files and datasets."""
        return f"{self.kind}-{self.seed}-{index}"

    def image(self, index: int) -> np.ndarray:
        """Image number `index`, as uint8."""
        random = np.random.default_rng([self.seed, KINDS.index(self.kind), index])
        kind = ("circles", "rectangles")[index % 2] if self.kind == "paper" else self.kind
        side = math.prod(self.shape) ** (1 / len(self.shape))
        widths = self.feature_px or [max(1.0, side * share) for share in _FEATURE_SHARES[kind]]
        width = math.exp(_draw(random, np.log(widths)))
        usual = (0.21, 0.82) if kind != "packing" else (0.1, 0.5 if len(self.shape) == 2 else 0.3)
        fraction = _draw(random, np.asarray(usual if self.fraction is None else self.fraction))
        count = round(fraction * math.prod(self.shape))
        if kind == "field":
            return _random_field(random, self.shape, width, count)
        return scatter(random, self.shape, kind, width, count)


def generate(
    count: int = 1,
    *,
    kind: str = "mixed",
    shape: tuple[int, ...] = (400, 400),
    seed: int = 0,
    start: int = 0,
    feature_px: Range | None = None,
    fraction: Range | None = None,
) -> np.ndarray:
    """Images `start` to `start + count - 1` of a `Recipe`, as uint8 of shape (count, *shape)."""
    recipe = Recipe(kind, shape, seed, feature_px, fraction)
    if count < 0 or start < 0:
        raise InputError(f"count is {count} and start is {start}. Neither may be negative.")
    require_memory(count * math.prod(shape), f"Holding {count:,} images", "Take them in parts, with start=.")
    images = np.empty((count, *recipe.shape), np.uint8)
    for offset in range(count):
        images[offset] = recipe.image(start + offset)
    return images


def _random_field(
    random: np.random.Generator, shape: tuple[int, ...], width: float, count: int
) -> np.ndarray:
    """A Gaussian random field with its `count` highest pixels set to 1. Its spectrum varies by image."""
    dimensions = len(shape)
    stretch = random_rotations(random, 1, dimensions)[0] * np.exp(random.uniform(-0.4, 0.4, (dimensions, 1)))
    frequencies = [*map(np.fft.fftfreq, shape[:-1]), np.fft.rfftfreq(shape[-1])]
    axes = np.ix_(*(axis.astype(np.float32) for axis in frequencies))
    squares = (sum(float(term) * axis for term, axis in zip(row, axes, strict=True)) ** 2 for row in stretch)
    wavenumber = 2 * width * np.sqrt(sum(squares))
    peak = random.uniform()
    # The heavy tail leaves some amplitude at every wavenumber, so that no field is flat.
    amplitude = (1 + ((wavenumber - peak) / (1.2 - peak)) ** 2) ** -3
    field = scipy.fft.irfftn(scipy.fft.rfftn(random.standard_normal(shape, np.float32)) * amplitude, shape)
    image = np.zeros(shape, np.uint8)
    if count:
        image.flat[np.argpartition(field, -count, axis=None)[-count:]] = 1
    return image


def _draw(random: np.random.Generator, limits: np.ndarray) -> float:
    return float(random.uniform(limits.min(), limits.max()))


def _check_range(name: str, value: Range | None, lowest: float, highest: float) -> None:
    if value is not None and (
        np.shape(value) not in ((), (2,)) or not lowest <= np.min(value) <= np.max(value) <= highest
    ):
        raise InputError(f"{name} is {value}, and must be one number or two, from {lowest} to {highest}.")
