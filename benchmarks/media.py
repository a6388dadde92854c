"""Stationary random media, of which any window is a fair sample. None is periodic."""

import numpy as np
from scipy import ndimage, spatial, stats


def medium(rng, kind, shape, size, fraction, stretch=1.0):
    """Labels 0 and 1, with features of radius about `size`, `stretch` times as long along the last axis.

    `fraction` is the share of label 1 that the medium has on average. A window's own is free to scatter.
    """
    scale = np.array([*[1.0] * (len(shape) - 1), stretch]) * size
    return KINDS[kind](rng, np.array(shape), scale, fraction).astype(np.uint8)


def _noise(rng, shape, sigma):
    """Smooth Gaussian noise of unit variance."""
    pad = np.ceil(3 * sigma).astype(int)
    smooth = ndimage.gaussian_filter(rng.standard_normal(shape + 2 * pad, np.float32), sigma, radius=pad)
    return smooth[tuple(map(slice, pad, pad + shape))] * np.prod(2 * np.sqrt(np.pi) * sigma) ** 0.5


def _field(rng, shape, scale, fraction):
    return _noise(rng, shape, scale / 2) > stats.norm.isf(fraction)


def _two_scales(rng, shape, scale, fraction):
    """Fine features whose density varies over three times their size."""
    both = 0.95 * _noise(rng, shape, scale / 2) + 0.312 * _noise(rng, shape, 1.5 * scale)
    return both > stats.norm.isf(fraction)


def _walls(rng, shape, scale, fraction):
    return np.abs(_noise(rng, shape, scale)) < stats.norm.isf(0.5 - fraction / 2)


def _points(rng, shape, scale, density, reach):
    """Poisson points in units of `scale`, out to `reach` beyond the window."""
    sides = shape / scale + 2 * reach
    return rng.random((rng.poisson(density * sides.prod()), len(shape))) * sides - reach


def _paint(image, centre, reach, inside):
    box = tuple(
        slice(max(int(at - far), 0), max(min(int(at + far) + 2, size), 0))
        for at, far, size in zip(centre, reach, image.shape, strict=True)
    )
    if image[box].size:
        image[box] |= inside([index - at for index, at in zip(np.ogrid[box], centre, strict=True)])


def _balls(rng, shape, scale, fraction, radii=(1.0,)):
    image, volume = np.zeros(shape, bool), np.pi * (1 if len(shape) == 2 else 4 / 3)
    for radius in radii:
        density, own = -np.log(1 - fraction) / len(radii) / volume, radius * scale
        for centre in _points(rng, shape, own, density, 1) * own:
            _paint(image, centre, own, lambda x, own=own: sum(map(np.square, map(np.divide, x, own))) <= 1)
    return image


def _rods(rng, shape, scale, fraction):
    """Overlapping rods in all directions, five times as long as thick."""
    image, radius, half = np.zeros(shape, bool), 0.5, 2.5
    volume = 2 * half * (2 * radius if len(shape) == 2 else np.pi * radius**2)
    for centre in _points(rng, shape, scale, -np.log(1 - fraction) / volume, 3) * scale:
        direction = stats.uniform_direction(len(shape)).rvs(random_state=rng)

        def inside(offsets, direction=direction):
            x = list(map(np.divide, offsets, scale))
            along = sum(map(np.multiply, x, direction))
            return (np.abs(along) <= half) & (sum(map(np.square, x)) - along**2 <= radius**2)

        _paint(image, centre, (half * np.abs(direction) + radius) * scale, inside)
    return image


def _grains(rng, shape, scale, fraction):
    """Voronoi cells, each of either phase."""
    seeds = _points(rng, shape, scale, 2.0 ** -len(shape), 4)
    nearest = spatial.KDTree(seeds).query(np.indices(shape).reshape(len(shape), -1).T / scale)[1]
    return (rng.random(len(seeds)) < fraction)[nearest].reshape(shape)


KINDS = {
    "field": _field,
    "balls": _balls,
    "grains": _grains,
    "rods": _rods,
    "walls": _walls,
    "two scales": _two_scales,
    "mixed balls": lambda *arguments: _balls(*arguments, radii=(0.5, 1.0, 1.6)),
}
