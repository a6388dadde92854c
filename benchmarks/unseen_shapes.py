"""Periodic images of kinds that the surrogate was not trained on."""

import numpy as np
from scipy.ndimage import maximum_filter, uniform_filter
from scipy.spatial import KDTree


def _nearest(random, shape, width):
    """Each pixel's distances to, and the numbers of, its two nearest random seeds."""
    seeds = random.uniform(0, shape, (max(3, int(np.prod(shape) / width ** len(shape))), len(shape)))
    distances, numbers = KDTree(seeds, boxsize=shape).query(np.indices(shape).reshape(len(shape), -1).T, 2)
    return distances.T.reshape(2, *shape), numbers[:, 0].reshape(shape)


def grains(random, shape, width):
    """Voronoi cells, each of either phase."""
    _, numbers = _nearest(random, shape, width)
    return (random.permutation(numbers.max() + 1) < random.uniform(0.2, 0.7) * (numbers.max() + 1))[numbers]


def foam(random, shape, width):
    """The walls between Voronoi cells."""
    (first, second), _ = _nearest(random, shape, 2 * width)
    return second - first < random.uniform(1, 1 + width / 3)


def shells(random, shape, width):
    """Hollow discs or spheres that merge where they meet."""
    (first, _), _ = _nearest(random, shape, 2 * width)
    return np.abs(first - 0.7 * width) < random.uniform(0.5, 0.5 + width / 5)


def gyroid(random, shape, width):
    """A gyroid lattice, or a cut through one: a tile repeated many times."""
    turns = [2 * np.pi * (max(1, round(n / width / 3)) * np.arange(n) / n + random.uniform()) for n in shape]
    x, y, z = (*np.ix_(*turns), random.uniform(0, 2 * np.pi))[:3]
    level = np.sin(x) * np.cos(y) + np.sin(y) * np.cos(z) + np.sin(z) * np.cos(x)
    level = np.abs(level) if random.uniform() < 0.5 else level
    return level < np.quantile(level, random.uniform(0.2, 0.6))


def coarsened(random, shape, width):
    """Noise after rounds of local majority votes, like a phase separation."""
    image = random.uniform(size=shape) < random.uniform(0.47, 0.53)
    for _ in range(min(int(width), 6)):
        image = uniform_filter(image.astype(np.float32), 2 * int(width / 6) + 3, mode="wrap") > 0.5
    return image


def worms(random, shape, width):
    """Tangled threads: the tracks of walkers that keep their heading for about `width` pixels."""
    image, length = np.zeros(shape, bool), int(20 * width)
    for _ in range(1 + int(random.uniform(0.02, 0.15) * image.size / length / width ** (len(shape) - 1) * 8)):
        headings = uniform_filter(random.normal(size=(length, len(shape))), (int(2 * width), 1))
        steps = 0.7 * headings / np.linalg.norm(headings, axis=1, keepdims=True)
        image[tuple(((random.uniform(0, shape) + steps.cumsum(axis=0)) % shape).astype(int).T)] = True
    return maximum_filter(image, 1 + int(width / 4), mode="wrap")


def sintered(random, shape, width):
    """Voronoi cells worn round, which touch through narrow necks."""
    (first, second), _ = _nearest(random, shape, 1.5 * width)
    level = first / width - (second - first) / width / 2
    return level < np.quantile(level, random.uniform(0.45, 0.85))


KINDS = (grains, foam, shells, gyroid, coarsened, worms, sintered)


def unseen_images(kind, count, shape, seed):
    """`count` images with features from 3 pixels to a fifth of the side."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    images = []
    while len(images) < count:
        image = kind(random, shape, np.exp(random.uniform(np.log(3), np.log(min(shape) / 5))))
        images += [image.astype(np.uint8)] * bool(image.any() and not image.all())
    return images
