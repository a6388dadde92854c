"""Kernels that find a template in a picture: by correlation on a coarse grid, then by Gauss-Newton.

They compare not colours but likeness, max(0, 1 - |colour - the object's colour| / contrast). It is linear in how
much of a pixel the object covers, so blur keeps its shape, and it is 0 on any other colour, so clutter vanishes.
The model is offset + gain * template, turned, scaled and smeared along a line. Places are x + iy in stored pixels.
"""

import cmath
import math

import numpy as np

from kappafold._core.compiled import inlined, kernel
from kappafold.origami.video.planes import Planes

SIGHTING = np.dtype(
    [
        ("place", "c16"),
        ("smear", "c16"),  # The way that it moves while the shutter is open.
        ("angle", "f8"),
        ("extent", "f8"),  # The template's radius in pixels, which takes in some background.
        ("y", "f8"),
        ("u", "f8"),
        ("v", "f8"),
        ("contrast", "f8"),  # The distance from its colour (y, u, v) to its surroundings'.
        ("score", "f8"),  # The correlation of model and picture, or 0 if the fit failed.
        ("round", "?"),  # The template is a disc, and not a patch of the picture.
    ],
    align=True,
)
# A template has this many cells from its middle to each edge.
HALF = 12
# Light and shadow change luma more than chroma, so chroma counts for more.
_CHROMA = 2.0
# The unknowns of a fit: offset, gain, x, y, angle, scale and the smear's squared length.
_UNKNOWNS = 7


@kernel
def colours_around(planes: Planes, place: complex, cell: int, half: int) -> tuple[np.ndarray, complex]:
    """The mean colours (3, n, n) of n = 2 half + 1 square cells each way, and the middle cell's centre.

    Cells outside the crop repeat its edge.
    """
    size, stride = 2 * half + 1, (cell + 3) // 4
    left = math.floor(place.real + 1 - cell / 2) - half * cell
    top = math.floor(place.imag + 1 - cell / 2) - half * cell
    colours, count = np.empty((3, size, size), np.float32), (cell + stride - 1) // stride
    columns, share = np.empty((size, count), np.uint64), 1 / count**2
    for i in range(size):
        for k in range(count):
            columns[i, k] = min(max(left + i * cell + k * stride, planes.left), planes.right - 1)
    for j in range(size):
        for i in range(size):
            y = u = v = np.uint64(0)
            for step in range(count):
                row = np.uint64(min(max(top + j * cell + step * stride, planes.top), planes.bottom - 1))
                for k in range(count):
                    column, one = columns[i, k], np.uint64(1)
                    y += planes.luma[row, column]
                    u += planes.u[row >> one, column >> one]
                    v += planes.v[row >> one, column >> one]
            colours[0, j, i] = np.int64(y) * share
            colours[1, j, i], colours[2, j, i] = np.int64(u) * share * _CHROMA, np.int64(v) * share * _CHROMA
    middle = half * cell + (count - 1) * stride / 2
    return colours, complex(left + middle, top + middle)


@kernel
def likeness(colours: np.ndarray, seen: np.void) -> np.ndarray:
    """(n, n) from 1 at the colour of `seen` to 0 at its contrast from there."""
    like = np.empty(colours.shape[1:], np.float32)
    y, u, v = np.float32(seen["y"]), np.float32(seen["u"]), np.float32(seen["v"])
    one, slope = np.float32(1), np.float32(1 / seen["contrast"])
    for j in range(len(like)):
        for i in range(len(like)):
            dy, du, dv = colours[0, j, i] - y, colours[1, j, i] - u, colours[2, j, i] - v
            like[j, i] = max(one - slope * np.sqrt(dy * dy + du * du + dv * dv), np.float32(0))
    return like


@kernel
def _drawn(template: np.ndarray, seen: np.void, middle: complex, cell: int, half: int) -> np.ndarray:
    """(3, n, n) on the cells round `middle`: the model, the mean of its smear's two ends, and where it counts."""
    size, smear = 2 * half + 1, seen["smear"]
    layers = np.zeros((3, size, size), np.float32)
    turn = cmath.rect(HALF / seen["extent"], -seen["angle"])
    steps = min(2 + int(abs(smear) / cell / 2), 12)
    # With this weight for the ends, even three copies have the spread of an even smear.
    end_weight = 0.5 - 0.5 / steps
    for step in range(steps + 1):
        is_end = step == 0 or step == steps
        share = (end_weight if is_end else 1.0) / (steps - 1 + 2 * end_weight)
        corner = middle - seen["place"] - half * cell * (1 + 1j) - smear * (step / steps - 0.5)
        for j in range(size):
            for i in range(size):
                at = (corner + complex(i * cell, j * cell)) * turn
                away = at.real * at.real + at.imag * at.imag
                if away > 2 * HALF * HALF:
                    continue
                x = min(max(at.real + HALF, 0.0), 2 * HALF - 1e-6)
                y = min(max(at.imag + HALF, 0.0), 2 * HALF - 1e-6)
                column, row, one = np.uint64(x), np.uint64(y), np.uint64(1)
                x, y = x - np.int64(column), y - np.int64(row)
                upper = template[row, column] * (1 - x) + template[row, column + one] * x
                lower = template[row + one, column] * (1 - x) + template[row + one, column + one] * x
                value = upper * (1 - y) + lower * y
                layers[0, j, i] += share * value
                layers[1, j, i] += 0.5 * is_end * value
                layers[2, j, i] = max(layers[2, j, i], min(4 - away * (4 / HALF**2), 1.0))
    return layers


@inlined
def inside(planes: Planes, place: complex) -> bool:
    """Whether `place` is within the crop."""
    return (planes.left <= place.real + 0.5 <= planes.right) & (
        planes.top <= place.imag + 0.5 <= planes.bottom
    )


@kernel
def peaks(planes: Planes, template: np.ndarray, seen: np.void, reach: float, places: np.ndarray) -> int:
    """Fill `places` with the best peaks of the correlation within `reach` of `seen`, and return their number."""
    cell = max(1, int(seen["extent"] / (4 if seen["round"] else 7) + 0.5))
    half, span = int((seen["extent"] + abs(seen["smear"]) / 2) / cell) + 1, int(reach / cell) + 2
    colours, middle = colours_around(planes, seen["place"], cell, half + span)
    like, layers, size = (
        likeness(colours, seen),
        _drawn(template, seen, seen["place"], cell, half),
        2 * span + 1,
    )
    count = total = squares = 0.0
    for j in range(2 * half + 1):
        for i in range(2 * half + 1):
            if layers[2, j, i] > 0.25:
                count, total, squares = count + 1, total + layers[0, j, i], squares + layers[0, j, i] ** 2
    # The rows are taken as one, so that each sum is a single long loop.
    width, flat = len(like), like.ravel()
    length = (size - 1) * width + size
    sums = np.zeros((3, length), np.float32)
    for j in range(2 * half + 1):
        for i in range(2 * half + 1):
            if layers[2, j, i] > 0.25:
                weight, shifted = np.float32(layers[0, j, i] - total / count), flat[j * width + i :]
                for k in range(length):
                    sums[0, k] += weight * shifted[k]
                    sums[1, k] += shifted[k]
                    sums[2, k] += shifted[k] * shifted[k]
    scores, spread = sums[0], squares - total**2 / count
    for k in range(length):
        # The added term ranks a faint copy below a strong one.
        scores[k] /= math.sqrt(spread * (max(sums[2, k] - sums[1, k] ** 2 / count, 0.0) + 0.05 * spread))
    found, ranks = 0, np.zeros(len(places))
    for j in range(1, size - 1):
        for i in range(1, size - 1):
            k, way = j * width + i, complex(i - span, j - span) * cell
            if scores[k] < 0.45 or abs(way) > reach + cell or not inside(planes, middle + way):
                continue
            highest = True
            for near in (1, width - 1, width, width + 1):
                highest &= scores[k] > scores[k + near] and scores[k] >= scores[k - near]
            worst, rank = int(ranks.argmin()), scores[k] - 0.2 * abs(way) / (reach + cell)
            if highest and rank > ranks[worst]:
                ranks[worst], places[worst], found = rank, middle + way, max(found, worst + 1)
    return found


@kernel
def _solved(system: np.ndarray) -> np.ndarray:
    """The solution of the positive definite equations whose right-hand side is the last column."""
    for pivot in range(_UNKNOWNS):
        for row in range(_UNKNOWNS):
            factor = (row != pivot) * system[row, pivot] / system[pivot, pivot]
            for column in range(pivot + 1, _UNKNOWNS + 1):
                system[row, column] -= factor * system[pivot, column]
    for row in range(_UNKNOWNS):
        system[-1, row] = system[row, -1] / system[row, row]
    return system[-1]


@kernel
def fit(planes: Planes, template: np.ndarray, seen: np.void, longest: float, growth: float) -> None:
    """Move, turn, smear and scale `seen` until it fits the picture, and give it its score and its colours there.

    The smear stays under `longest` pixels, and the extent changes by less than the factor `growth`.
    """
    start, first_extent, offset, gain = seen["place"], seen["extent"], 0.0, 0.0
    cell, terms = max(1, int(first_extent / 8 + 0.3)), np.ones(_UNKNOWNS + 1)
    seen["score"] = 0
    for attempt in range(10):
        length = min(max(abs(seen["smear"]), cell), longest + cell)
        seen["smear"] = cmath.rect(length, cmath.phase(seen["smear"]))
        half = int((seen["extent"] + length / 2) / cell) + 2
        colours, middle = colours_around(planes, seen["place"], cell, half)
        like, layers = likeness(colours, seen), _drawn(template, seen, middle, cell, half)
        model, system = layers[0], np.zeros((_UNKNOWNS + 1, _UNKNOWNS + 1))
        count = sum_m = sum_l = sum_mm = sum_ml = sum_ll = 0.0
        for j in range(1, 2 * half):
            for i in range(1, 2 * half):
                at, weight = middle + complex(i - half, j - half) * cell, float(layers[2, j, i])
                if weight == 0 or not inside(planes, at):
                    continue
                value, target, at = model[j, i], like[j, i], at - seen["place"]
                count, sum_m, sum_l = count + weight, sum_m + weight * value, sum_l + weight * target
                sum_mm, sum_ll = sum_mm + weight * value * value, sum_ll + weight * target * target
                sum_ml += weight * value * target
                if attempt:
                    # Cauchy's weights: what touches or covers the object must not pull at it.
                    weight /= 1 + ((target - offset - gain * value) / (0.25 * gain)) ** 2
                by_x = (model[j, i - 1] - model[j, i + 1]) / (2 * cell)
                by_y = (model[j - 1, i] - model[j + 1, i]) / (2 * cell)
                terms[1], terms[2], terms[3] = value, by_x, by_y
                terms[4], terms[5] = at.real * by_y - at.imag * by_x, at.real * by_x + at.imag * by_y
                terms[6], terms[7] = (layers[1, j, i] - value) / (2 * length * length), target
                for row in range(_UNKNOWNS):
                    for column in range(_UNKNOWNS + 1):
                        system[row, column] += weight * terms[row] * terms[column]
        # Damping holds what the picture says little of, such as a disc's angle.
        strength = (system[2, 2] + system[3, 3]) * first_extent**2
        system[4, 4] += 0.002 * strength
        system[5, 5] += 0.01 * strength
        system[6, 6] += 1e-5 * strength / (first_extent + length) ** 4 + 1e9 * (longest == 0)
        step = _solved(system)
        offset, gain = step[0], step[1]
        if not gain > 0.1:
            return
        move, turn = complex(step[2], step[3]) / gain, min(max(step[4] / gain, -0.4), 0.4)
        seen["place"] += move * min(1.0, 0.4 * first_extent / (abs(move) + 1e-9))
        if abs(seen["place"] - start) > first_extent + length / 2:
            return
        extent = seen["extent"] * (1 + min(max(step[5] / gain, -0.2), 0.2))
        seen["extent"] = min(max(extent, first_extent / growth), first_extent * growth)
        longer = math.sqrt(min(max(length**2 + step[6] / gain, length**2 / 4), (length + first_extent) ** 2))
        longer = min(longer, longest + cell)
        seen["smear"] *= cmath.rect(longer / length, turn * seen["round"])
        seen["angle"] += turn
        if attempt and abs(move) + 0.1 * abs(turn) * length + 0.05 * abs(longer - length) < 0.08 * cell:
            break
    # An object of another colour fits the shape as well, but stays far below a likeness of 1.
    if inside(planes, seen["place"]) and (offset + gain > 0.5 or not seen["round"]):
        spreads = (sum_mm - sum_m**2 / count) * (sum_ll - sum_l**2 / count)
        seen["score"] = (sum_ml - sum_m * sum_l / count) / math.sqrt(spreads + 1e-9)
        if seen["round"]:
            _measure_colours(colours, layers, seen)


@kernel
def _measure_colours(colours: np.ndarray, layers: np.ndarray, seen: np.void) -> None:
    """Set a disc's colour, freed of the background that its smear mixes in, and its contrast with that background."""
    model, sums = layers[0], np.zeros((2, 5))
    core = 0.8 * model[len(model) // 2, len(model) // 2]
    for j in range(len(model)):
        for i in range(len(model)):
            if layers[2, j, i] > 0 and not 0.05 < model[j, i] < core:
                part = sums[int(model[j, i] >= core)]
                y, u, v = colours[0, j, i], colours[1, j, i], colours[2, j, i]
                part[0], part[1], part[2], part[3] = part[0] + 1, part[1] + y, part[2] + u, part[3] + v
                away = math.sqrt((y - seen["y"]) ** 2 + (u - seen["u"]) ** 2 + (v - seen["v"]) ** 2)
                part[4] += model[j, i] if model[j, i] >= core else min(away, 1.5 * seen["contrast"])
    around, within = sums[0], sums[1]
    if around[0] and within[4]:
        mixed = (within[0] - within[4]) / around[0]
        seen["y"] = (within[1] - mixed * around[1]) / within[4]
        seen["u"] = (within[2] - mixed * around[2]) / within[4]
        seen["v"] = (within[3] - mixed * around[3]) / within[4]
        seen["contrast"] = max(around[4] / around[0], 8.0)
