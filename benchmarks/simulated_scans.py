"""Grey-scale scans of known media, with the faults of real ones."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from benchmarks.media import medium


@dataclass
class Scan:
    """`grey` shows `labels` wherever `inside` is True."""

    grey: np.ndarray
    labels: np.ndarray
    inside: np.ndarray


def phases_of(rng, kind, shape, size, fractions):
    """Two or three phases with these `fractions`. The brightest lies over the other two."""
    labels = medium(rng, kind, shape, size, fractions[1] / sum(fractions[:2]))
    if len(fractions) == 3:
        labels[medium(rng, "balls", shape, 1.2 * size, fractions[2]) > 0] = 2
    return labels


def simulate(
    rng, labels, *, blur=1.0, noise=0.1, grain=0.0, shading=0.0, hardening=0.0, mineral=0.0, outside=None
):
    """An 8-bit scan.

    Args:
        blur, grain: the standard deviations, in pixels, of the optics and of the noise's correlation.
        noise: its standard deviation, as a share of the least contrast.
        shading, hardening: the range of a smooth random gain, and of one that rises with the radius.
        mineral: the share of the brightest phase that is far brighter still.
        outside: "core" in air, "sleeve" for one in a holder, "mount" for a section in resin, "frame", or "bar".
    """
    shape, count = labels.shape, int(labels.max()) + 1
    levels = np.array([50.0, 130.0] if count == 2 else [40.0, rng.uniform(90, 110), 160.0])
    grey, contrast, inside = levels[labels], np.diff(levels).min(), np.ones(shape, bool)
    if mineral:
        grey[(medium(rng, "balls", shape, min(shape) / 25, mineral) > 0) & (labels == count - 1)] = 250
    x = [
        (index + 0.5) / size * 2 - 1
        for index, size in zip(np.ogrid[tuple(map(slice, shape))], shape, strict=True)
    ]
    radius = np.hypot(x[-1] - rng.uniform(-0.03, 0.03), x[-2] - rng.uniform(-0.03, 0.03)) + np.zeros(shape)
    grey *= 1 + hardening * (np.minimum(radius / 0.85, 1.2) ** 3 - 0.4)
    if outside in ("core", "sleeve"):
        inside = radius < (0.95 if outside == "core" else 0.8)
        grey[~inside] = rng.choice([levels[0], 20])
        if outside == "sleeve":
            grey[(radius > rng.choice([0.8, 0.85])) & (radius < 0.92)] = rng.choice([65, levels[1]])
    elif outside == "mount":
        turn = rng.uniform(0, 0.3)
        u, v = np.cos(turn) * x[-1] + np.sin(turn) * x[-2], np.cos(turn) * x[-2] - np.sin(turn) * x[-1]
        inside = (np.abs(u) < 0.75) & (np.abs(v) < 0.7) & inside
        grey[~inside] = rng.choice([levels[0], 20, 210])
    spot = np.exp(-sum((each - rng.uniform(-0.7, 0.7)) ** 2 for each in x) / 2)
    field = spot + sum(rng.normal(0, 0.25) * each for each in x)
    grey = ndimage.gaussian_filter(grey, blur) * (1 + shading * (field - field.mean()) / np.ptp(field))
    speckle = ndimage.gaussian_filter(rng.standard_normal(shape), grain)
    grey = np.rint(grey + noise * contrast * speckle / speckle.std()).clip(0, 255).astype(np.uint8)
    if outside == "sleeve":
        grey[radius > 0.99] = 0
    elif outside == "frame":
        width = rng.integers(1, shape[-1] // 10)
        inside = np.pad(
            inside[..., width:-width, width:-width], [(0, 0)] * (len(shape) - 2) + [(width, width)] * 2
        )
        grey[~inside] = rng.choice([0, 255])
    elif outside == "bar":
        top = shape[-2] - max(shape[-2] // 10, 16)
        grey[..., top:, :], inside[..., top:, :] = caption(rng, shape[-2] - top, shape[-1]), False
    return Scan(grey, labels, inside)


def caption(rng, height, width):
    """A bar as electron microscopes write it."""
    paper = int(rng.choice([0, 255]))
    bar = Image.new("L", (width, height), paper)
    draw = ImageDraw.Draw(bar)
    draw.text((4, height // 4), "15.0 kV  WD 9.8 mm  x2,500  10 um", 255 - paper, font_size=height // 2)
    draw.rectangle((width * 0.8, height * 0.4, width * 0.95, height * 0.5), 255 - paper)
    if rng.random() < 0.5:
        draw.rectangle((0, 0, width - 1, height - 1), outline=255 - paper)
    return np.array(bar)


def as_jpeg(grey, quality=80):
    Image.fromarray(grey).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.array(Image.open(file))


def random_scan(seed, dimensions):
    """A scan with faults drawn at random, and a conductivity for each of its two or three phases."""
    rng, flat = np.random.default_rng([seed, dimensions]), dimensions == 2
    share, count = rng.uniform(0.15, 0.7), 2 + (seed % 3 == 2)
    fractions = [share, 1 - share] if count == 2 else [0.7 * share, 0.7 * (1 - share), 0.3]
    kind = rng.choice(["field", "balls", "grains", "rods", "mixed balls"] if flat else ["field", "balls"])
    size = rng.uniform(6, 12) if flat else rng.uniform(4, 6)
    labels = phases_of(rng, kind, (320, 360) if flat else (40, 72, 72), size, fractions)
    outside = rng.choice([None, None, "core", "sleeve", "mount", "frame", "bar"][: 9 - dimensions])
    is_round, grain = outside in ("core", "sleeve"), rng.choice([0, 0, 0.7])
    scan = simulate(
        rng,
        labels,
        blur=rng.uniform(0.5, 1.5 if flat else 1.1),
        noise=min(rng.choice([0.03, 0.1, 0.2, 0.4, 0.6]), 0.3 if grain else 1),
        grain=grain,
        shading=0 if is_round else rng.choice([0, 0, 0.3, 0.7]),
        hardening=rng.choice([0, 0.2, 0.35]) if is_round else 0,
        mineral=rng.choice([0, 0, 0.04]),
        outside=outside,
    )
    if flat and rng.random() < 0.25:
        scan.grey = as_jpeg(scan.grey)
    choices = [[0.6, 7.7], [1, 20], [10, 1]] if count == 2 else [[0.5, 3, 10], [5, 1, 20]]
    return scan, choices[rng.integers(len(choices))]
