"""Scattering convex inclusions over a periodic image until they cover a given number of pixels.

An inclusion is the set of points p whose coordinates u = frame (p - centre) lie in the unit ball along the
first `curved` axes and within -1 to 1 along the rest. That gives ellipsoids, cylinders and boxes, and each
cuts a row of pixels in one interval. A 2D image is a volume of one layer.
"""

import math

import numpy as np

from kappafold._core.compiled import kernel

_SIZE_SCATTER = 0.3
_FAILURES_BEFORE_SHRINKING = 200
_SMALLEST_RADIUS_PX = 0.5


def scatter(
    random: np.random.Generator, shape: tuple[int, ...], kind: str, width: float, count: int
) -> np.ndarray:
    """A uint8 image in which inclusions about `width` across cover `count` pixels, or a few more."""
    dimensions = len(shape)
    volume = np.zeros((1,) * (3 - dimensions) + shape, np.uint8)
    batch = min(4096, 16 + int(count / width**dimensions))
    direction = random_rotations(random, 1, dimensions)[0]
    disorder = random.uniform() ** 2 if kind in ("ellipses", "fibres") else 1.0
    packing_state = np.array([1.0, 0.0])
    while count > 0:
        half_axes, curved = _draw_shapes(random, kind, batch, dimensions)
        half_axes = np.minimum(half_axes * width / 2, max(shape))
        rotations = random_rotations(random, batch, dimensions, disorder) @ direction
        centres, reaches, frames = np.zeros((batch, 3)), np.zeros((batch, 3)), np.zeros((batch, 3, 3))
        centres[:, -dimensions:] = random.uniform(0, shape, (batch, dimensions))
        reaches[:, -dimensions:] = np.einsum("nij,ni->nj", np.abs(rotations), half_axes)
        frames[:, :dimensions, -dimensions:] = rotations / half_axes[:, :, None]
        if kind == "packing":
            reaches[:, -dimensions:] = half_axes
            count = _pack(volume, centres, frames, reaches, curved, count, packing_state)
        else:
            count = _overlay(volume, centres, frames, reaches, curved, count)
    return volume.reshape(shape)


def random_rotations(
    random: np.random.Generator, count: int, dimensions: int, disorder: float = 1.0
) -> np.ndarray:
    """(count, d, d) rotations: all the identity at `disorder` 0, and uniformly distributed at 1."""
    if dimensions == 2:
        angles = disorder * random.uniform(-np.pi, np.pi, count)
        return np.stack([np.cos(angles), np.sin(angles), -np.sin(angles), np.cos(angles)], 1).reshape(
            -1, 2, 2
        )
    from scipy.spatial.transform import Rotation

    uniform = Rotation.from_quat(random.standard_normal((count, 4)))
    return np.asarray(Rotation.from_rotvec(disorder * uniform.as_rotvec()).as_matrix())


def _draw_shapes(
    random: np.random.Generator, kind: str, count: int, dimensions: int
) -> tuple[np.ndarray, np.ndarray]:
    """Half axes (count, d) of about 1, and the number of curved axes of each inclusion."""
    sizes = np.exp(random.uniform(-_SIZE_SCATTER, _SIZE_SCATTER, (count, 1))) * np.ones(dimensions)
    curved = np.full(count, dimensions)
    if kind in ("rectangles", "mixed"):
        boxes = random.uniform(size=count) < (0.5 if kind == "mixed" else 1.0)
        sizes[boxes] *= np.exp(random.uniform(-0.6, 0.2, (count, dimensions)))[boxes]
        curved[boxes] = 0
    elif kind == "ellipses":
        aspect = random.uniform(1.2, 2.2, count)
        sizes[:, 0] /= aspect
        sizes[:, -1] *= aspect
    elif kind == "fibres":
        sizes[:, -1] *= random.uniform(8, 30, count)
        curved -= 1
    return sizes, curved


@kernel
def _overlay(
    volume: np.ndarray,
    centres: np.ndarray,
    frames: np.ndarray,
    reaches: np.ndarray,
    curved: np.ndarray,
    missing: int,
) -> int:
    """Paint inclusions over `missing` more pixels, shrinking the last to fit. Return the number left."""
    for i in range(len(centres)):
        low, scale = 0.0, 1.0
        if _cover(volume, centres[i], frames[i], reaches[i], curved[i], scale, np.uint8(0))[0] > missing:
            for _ in range(14):
                middle = (low + scale) / 2
                if (
                    _cover(volume, centres[i], frames[i], reaches[i], curved[i], middle, np.uint8(0))[0]
                    < missing
                ):
                    low = middle
                else:
                    scale = middle
        missing -= _cover(volume, centres[i], frames[i], reaches[i], curved[i], scale, np.uint8(1))[0]
        if missing <= 0:
            break
    return missing


@kernel
def _pack(
    volume: np.ndarray,
    centres: np.ndarray,
    frames: np.ndarray,
    reaches: np.ndarray,
    curved: np.ndarray,
    missing: int,
    state: np.ndarray,
) -> int:
    """Like `_overlay`, but skip balls that would touch others, and shrink new ones once few fit.

    `state` holds the balls' scale and the number of failures in a row, from one batch to the next.
    """
    for i in range(len(centres)):
        radius = max(state[0] * reaches[i, 2], _SMALLEST_RADIUS_PX)
        gap = 1.0 if radius >= 2 else 0.0
        scale, padded = radius / reaches[i, 2], (radius + gap) / reaches[i, 2]
        if _cover(volume, centres[i], frames[i], reaches[i], curved[i], padded, np.uint8(0))[1]:
            state[1] += 1
            if state[1] >= _FAILURES_BEFORE_SHRINKING:
                state[0], state[1] = 0.85 * state[0], 0.0
            continue
        state[1] = 0.0
        for axis in range(3):
            reaches[i, axis] *= scale
            for row in range(3):
                frames[i, row, axis] /= scale
        one = slice(i, i + 1)
        missing = _overlay(volume, centres[one], frames[one], reaches[one], curved[one], missing)
        if missing <= 0:
            break
    return missing


@kernel
def _cover(
    volume: np.ndarray,
    centre: np.ndarray,
    frame: np.ndarray,
    reach: np.ndarray,
    curved: int,
    scale: float,
    paint: int,
) -> tuple[int, int]:
    """Count the empty and the filled pixels under one inclusion, and fill them if `paint` is 1."""
    depth, height, width = volume.shape
    under, filled = 0, 0
    for z in range(math.ceil(centre[0] - scale * reach[0]), math.floor(centre[0] + scale * reach[0]) + 1):
        for y in range(math.ceil(centre[1] - scale * reach[1]), math.floor(centre[1] + scale * reach[1]) + 1):
            low, high = _chord(frame, curved, scale, z - centre[0], y - centre[1], scale * reach[2])
            first = math.ceil(centre[2] + low)
            length = min(math.floor(centre[2] + high) + 1 - first, width)
            while length > 0:
                run = volume[z % depth, y % height, first % width : first % width + length]
                for x in range(len(run)):
                    filled += run[x]
                    run[x] |= paint
                under, first, length = under + len(run), 0, length - len(run)
    return under - filled, filled


@kernel
def _chord(
    frame: np.ndarray, curved: int, scale: float, z: float, y: float, reach: float
) -> tuple[float, float]:
    """The interval of x, from the centre, that lies inside an inclusion. It is empty if low > high."""
    low, high = -reach, reach
    a, b, c = 0.0, 0.0, -scale * scale
    for axis in range(3):
        offset, slope = frame[axis, 0] * z + frame[axis, 1] * y, frame[axis, 2]
        if axis < curved:
            a, b, c = a + slope * slope, b + slope * offset, c + offset * offset
        elif slope != 0:
            low, high = (
                max(low, -offset / slope - scale / abs(slope)),
                min(high, -offset / slope + scale / abs(slope)),
            )
        elif abs(offset) > scale:
            return 1.0, 0.0
    if a > 0 and b * b >= a * c:
        root = math.sqrt(b * b - a * c)
        return max(low, (-b - root) / a), min(high, (-b + root) / a)
    return (low, high) if c <= 0 else (1.0, 0.0)
