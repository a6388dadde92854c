"""Periodic two-phase images of every kind that the shipped models learn from."""

import numpy as np
import scipy.fft

from kappafold.micro.images.generate import Recipe

Shape = tuple[int, ...]

SMOOTH = ("mixed", "mixed", "mixed", "circles", "rectangles", "ellipses", "packing", "field")
VARIED = (*SMOOTH[2:], "fibres", "fibres", "rough", "rough", "scan", "scan", "bands", "bars", "waves")


def texture(random: np.random.Generator, kind: str, shape: Shape, width: float) -> np.ndarray:
    """A uint8 image of 0 and 1 whose features are about `width` pixels across."""
    fraction = random.uniform(0.03, 0.5 if kind == "packing" else 0.9)
    if kind == "rough":
        field = _noise(random, shape, width, decay=random.uniform(0.4, 1.6))
        image = field < np.quantile(field, fraction)
    elif kind == "scan":
        image = _scan(random, shape, width)
    elif kind == "bands":
        image = _bands(random, shape, width)
    elif kind == "bars":
        image = _bars(random, shape, width, fraction)
    elif kind == "waves":
        image = _waves(random, shape, width, fraction)
    else:
        # Seeds this large never meet the small ones of test sets.
        seed = int(random.integers(2**32, 2**62))
        image = Recipe(kind, shape, seed, min(width, max(shape)), fraction).image(0)
    return image.astype(np.uint8)


def _blurred(values: np.ndarray, lengths: np.ndarray, decay: float) -> np.ndarray:
    """`values` with the amplitude at frequency q scaled by (1 + |lengths q|^2)^-decay."""
    frequencies = np.ix_(*map(np.fft.fftfreq, values.shape[:-1]), np.fft.rfftfreq(values.shape[-1]))
    squares = sum(
        (q * length).astype(np.float32) ** 2 for q, length in zip(frequencies, lengths, strict=True)
    )
    return scipy.fft.irfftn(
        scipy.fft.rfftn(values.astype(np.float32)) * (1 + squares) ** -decay, values.shape
    )


def _noise(random: np.random.Generator, shape: Shape, width: float, decay: float) -> np.ndarray:
    lengths = 2 * width * np.exp(random.normal(0, 0.3, len(shape)))
    field = _blurred(random.standard_normal(shape, np.float32), lengths, decay)
    return (field - field.mean()) / field.std()


def _scan(random: np.random.Generator, shape: Shape, width: float) -> np.ndarray:
    """A blurred and noisy picture of inclusions, thresholded: ragged edges, and speckle if the noise is strong."""
    sharp = texture(random, random.choice([*SMOOTH, "fibres"]), shape, width)
    grey = _blurred(sharp, np.full(len(shape), random.uniform(0.5, 6)), 2)
    return grey + random.uniform(0.03, 0.35) * _noise(random, shape, random.uniform(0.2, 3), 2) > 0.5


def _bands(random: np.random.Generator, shape: Shape, width: float) -> np.ndarray:
    """Cracks and membranes, from broken ones up to a few pixels thick, along a contour of a smooth field."""
    field = _noise(random, shape, max(width, 5), 3)
    slope = np.sqrt(
        sum((np.roll(field, 1, axis) - np.roll(field, -1, axis)) ** 2 for axis in range(len(shape)))
    )
    return np.abs(field - random.normal(0, 0.4)) < slope / 4 * np.exp(random.uniform(-0.4, 1.6))


def _bars(random: np.random.Generator, shape: Shape, width: float, fraction: float) -> np.ndarray:
    """Boxes and layers along the axes, as in designed cells."""
    image = np.zeros(shape, bool)
    for _ in range(12):
        sides = np.clip(np.rint(width * np.exp(random.normal(0, 0.9, (4, len(shape))))), 1, shape).astype(int)
        for box in sides:
            spans = [(random.integers(n) + np.arange(side)) % n for n, side in zip(shape, box, strict=True)]
            image[np.ix_(*spans)] = True
            if image.mean() > fraction:
                return image
    return image


def _waves(random: np.random.Generator, shape: Shape, width: float, fraction: float) -> np.ndarray:
    """Laminates and checkerboards at any angle: one plane wave or the product of two, thresholded."""
    field = np.ones(shape)
    for _ in range(random.integers(1, 3)):
        direction = random.normal(size=len(shape)) * (random.uniform(size=len(shape)) < 0.7)
        periods = np.rint(direction / (np.linalg.norm(direction) + 1e-9) * shape / (2 * width))
        turns = sum(np.ix_(*(count * np.arange(n) / n for count, n in zip(periods, shape, strict=True))))
        field *= np.cos(2 * np.pi * (turns + random.uniform()))
    return field < (0 if random.uniform() < 0.3 else np.quantile(field, fraction)) + 1e-9
