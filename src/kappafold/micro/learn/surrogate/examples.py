"""Images with the solver's answers, which the surrogate is trained and calibrated on."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from kappafold._core.jobs import Scheduler, run_jobs
from kappafold.micro.conduction.solve import solve_many
from kappafold.micro.learn.surrogate.textures import Shape, texture

_LOG_CONTRASTS = (0.3, math.log(100))
_PIXELS_AT_ONE_CONTRAST = 2**17


@dataclass(frozen=True)
class Examples:
    """Images of one shape and boundary, in which phase 0 conducts 1 and phase 1 exp(-log_contrast).

    Attributes:
        bits: (n, bytes), each image packed.
        log_contrast: (n,), above 0.
        tensors: (n, d, d), `solve`'s default. Between plates the off-diagonal terms are 0.
    """

    shape: Shape
    periodic: bool
    bits: np.ndarray
    log_contrast: np.ndarray
    tensors: np.ndarray

    def __len__(self) -> int:
        return len(self.bits)

    def images(self, picked: np.ndarray | slice) -> np.ndarray:
        return np.unpackbits(self.bits[picked], axis=1, count=math.prod(self.shape)).reshape(-1, *self.shape)


@dataclass(frozen=True)
class ImageSet:
    """`count` images of these `kinds`, with features of `widths` pixels, whole or cut from a larger `scene`.

    Those `for_calibration` are solved as `solve` would by default, since that is what the intervals must hold.
    """

    count: int
    shape: Shape
    kinds: tuple[str, ...]
    widths: tuple[float, float]
    periodic: bool = True
    scene: Shape | None = None
    for_calibration: bool = False

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Images that hold both phases, with either one as phase 1."""
        images: list[np.ndarray] = []
        while len(images) < count:
            width = math.exp(random.uniform(*np.log(self.widths)))
            whole = texture(random, str(random.choice(self.kinds)), self.scene or self.shape, width)
            whole ^= np.uint8(random.integers(2))
            images += [image for image in self._cuts(random, whole) if 0 < image.sum() < image.size]
        return np.array(images[:count])

    def _cuts(self, random: np.random.Generator, whole: np.ndarray) -> list[np.ndarray]:
        """A few pieces, preferring those with much interface, where the narrow gaps are."""
        if self.scene is None:
            return [whole]
        spans = [
            [slice(at, at + side) for at in range(0, n - side + 1, side)]
            for n, side in zip(self.scene, self.shape, strict=True)
        ]
        pieces = [whole[box] for box in product(*spans)]
        edges = [sum(np.count_nonzero(np.diff(p, axis=a)) for a in range(p.ndim)) for p in pieces]
        return [
            pieces[at]
            for at in np.argsort(random.uniform(size=len(edges)) * np.array(edges))[-len(pieces) // 3 :]
        ]


def generated_examples(image_set: ImageSet, seed: tuple[int, ...], scheduler: Scheduler = None) -> Examples:
    """Draw and solve the images of a set."""
    size = images_at_once(image_set.shape)
    seeds = [(*seed, part) for part in range(math.ceil(image_set.count / size))]
    return joined(list(run_jobs(partial(_generated_part, image_set, size), seeds, scheduler=scheduler)))


def solved_examples(
    images: np.ndarray, log_contrast: float, periodic: bool, for_calibration: bool, device: str = "cpu"
) -> Examples:
    """`images` (n, *shape) of 0 and 1, solved well within the error that the surrogate will have."""
    results = solve_many(
        images,
        {0: 1.0, 1: math.exp(-log_contrast)},
        boundary="periodic" if periodic else "plates",
        tol=1e-4 if for_calibration else max(1e-5, 5e-5 * log_contrast**2),
        device=device,
    )
    bits = np.packbits(images.reshape(len(images), -1), axis=1)
    tensors = np.nan_to_num([result.tensor for result in results])
    return Examples(images.shape[1:], periodic, bits, np.full(len(images), log_contrast), tensors)


def random_contrast(random: np.random.Generator) -> float:
    """A log contrast. A sixth are the highest, where errors are largest."""
    least, most = _LOG_CONTRASTS
    return min(most, random.uniform(least, most + (most - least) / 5))


def images_at_once(shape: Shape) -> int:
    """How many images share a contrast, so that they can be solved as one."""
    return max(1, _PIXELS_AT_ONE_CONTRAST // math.prod(shape))


def joined(parts: list[Examples]) -> Examples:
    columns = zip(*((part.bits, part.log_contrast, part.tensors) for part in parts), strict=True)
    return Examples(parts[0].shape, parts[0].periodic, *map(np.concatenate, columns))


def _generated_part(image_set: ImageSet, size: int, seed: tuple[int, ...]) -> Examples:
    random = np.random.default_rng(seed)
    log_contrast = random_contrast(random)
    return solved_examples(
        image_set.draw(random, size), log_contrast, image_set.periodic, image_set.for_calibration
    )
