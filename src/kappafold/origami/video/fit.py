"""Fitting a template to a picture by Gauss-Newton steps, to a fraction of a pixel."""

import cmath
import math

import numpy as np
from numpy import float32 as f4

from kappafold._core.compiled import kernel
from kappafold.origami.video.planes import Planes
from kappafold.origami.video.template import colours_around, drawn, fine_cell, inside, likeness

# The unknowns of a fit: offset, gain, x, y, angle, scale and the smear's squared length.
_UNKNOWNS = 7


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
def _dot(weights: np.ndarray, one: np.ndarray, other: np.ndarray) -> float:
    total = f4(0)
    for k in range(len(weights)):
        total += weights[k] * one[k] * other[k]
    return float(total)


@kernel
def _terms(planes: Planes, layers: np.ndarray, like: np.ndarray, seen: np.void, cell: int) -> np.ndarray:
    """(unknowns + 2, cells) the model's derivative by each unknown, the likeness, and how much each cell counts."""
    size, flat = len(like), like.ravel()
    terms, length = np.zeros((_UNKNOWNS + 2, size * size), f4), size * size - 2 * size
    left, right = f4(planes.left - 0.5 - seen["place"].real), f4(planes.right - 0.5 - seen["place"].real)
    top, bottom = f4(planes.top - 0.5 - seen["place"].imag), f4(planes.bottom - 0.5 - seen["place"].imag)
    model, per_pixel, per_length = layers[0], f4(0.5 / cell), f4(0.5 / abs(seen["smear"]) ** 2)
    before, after, below, by_x, by_y = (
        model[size - 1 :],
        model[size + 1 :],
        model[2 * size :],
        terms[2, size:],
        terms[3, size:],
    )
    for k in range(length):
        by_x[k], by_y[k] = (before[k] - after[k]) * per_pixel, (model[k] - below[k]) * per_pixel
    for k in range(size * size):
        x, y = layers[3, k], layers[4, k]
        terms[4, k], terms[5, k] = x * terms[3, k] - y * terms[2, k], x * terms[2, k] + y * terms[3, k]
    for k in range(size * size):
        terms[0, k], terms[1, k], terms[6, k] = 1, model[k], (layers[1, k] - model[k]) * per_length
    for k in range(size * size):
        x, y = layers[3, k], layers[4, k]
        terms[7, k], terms[8, k] = (
            flat[k],
            layers[2, k] * f4((left <= x) & (x <= right) & (top <= y) & (y <= bottom)),
        )
    return terms


@kernel
def fit(planes: Planes, template: np.ndarray, seen: np.void, longest: float, growth: float) -> None:
    """Move, turn, smear and scale `seen` until it fits the picture, and give it its score and its colours there.

    The smear stays under `longest` pixels, and the extent changes by less than the factor `growth`.
    """
    start, first_extent, offset, gain = seen["place"], seen["extent"], 0.0, 0.0
    cell, system = fine_cell(first_extent), np.empty((_UNKNOWNS + 1, _UNKNOWNS + 1))
    seen["score"] = 0
    for attempt in range(10):
        length = min(max(abs(seen["smear"]), cell), longest + cell)
        seen["smear"] = cmath.rect(length, cmath.phase(seen["smear"]))
        half = int((seen["extent"] + length / 2) / cell) + 2
        colours, middle = colours_around(planes, seen["place"], cell, half)
        terms = _terms(planes, drawn(template, seen, middle, cell, half), likeness(colours, seen), seen, cell)
        ones, model, like, counts = terms[0], terms[1], terms[7], terms[8]
        weights, strictness = np.empty(len(ones), f4), f4(4 / gain if attempt else 0)
        for k in range(len(ones)):
            # Cauchy's weights: what touches or covers the object must not pull at it.
            residual = (like[k] - f4(offset) - f4(gain) * model[k]) * strictness
            weights[k] = counts[k] / (f4(1) + residual * residual)
        for row in range(_UNKNOWNS):
            for column in range(row, _UNKNOWNS + 1):
                system[row, column] = system[column, row] = _dot(weights, terms[row], terms[column])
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
        count, of_model, of_like = (
            _dot(counts, ones, ones),
            _dot(counts, ones, model),
            _dot(counts, ones, like),
        )
        spreads = (_dot(counts, model, model) - of_model**2 / count) * (
            _dot(counts, like, like) - of_like**2 / count
        )
        seen["score"] = (_dot(counts, model, like) - of_model * of_like / count) / math.sqrt(
            abs(spreads) + 1e-9
        )
        if seen["round"]:
            _measure_colours(colours, model, counts, seen)


@kernel
def _measure_colours(colours: np.ndarray, model: np.ndarray, counts: np.ndarray, seen: np.void) -> None:
    """Set a disc's colour, freed of the background that its smear mixes in, and its contrast with that background."""
    sums, size, core = np.zeros((2, 5)), colours.shape[1], 0.8 * model[len(model) // 2]
    for j in range(size):
        for i in range(size):
            cover = model[j * size + i]
            if counts[j * size + i] > 0 and not 0.05 < cover < core:
                y, u, v, part = colours[0, j, i], colours[1, j, i], colours[2, j, i], int(cover >= core)
                away = math.sqrt((y - seen["y"]) ** 2 + (u - seen["u"]) ** 2 + (v - seen["v"]) ** 2)
                sums[part, 0] += 1
                sums[part, 1] += y
                sums[part, 2] += u
                sums[part, 3] += v
                sums[part, 4] += cover if part else min(away, 1.5 * seen["contrast"])
    around, within = sums[0], sums[1]
    if around[0] and within[4]:
        mixed = (within[0] - within[4]) / around[0]
        before = after = 0.0
        for channel, old in enumerate((seen["y"], seen["u"], seen["v"]), 1):
            within[channel] = (within[channel] - mixed * around[channel]) / within[4]
            before += (old - around[channel] / around[0]) ** 2
            after += (within[channel] - around[channel] / around[0]) ** 2
        seen["y"], seen["u"], seen["v"] = within[1], within[2], within[3]
        seen["contrast"] = max(around[4] / around[0] + math.sqrt(after) - math.sqrt(before), 8.0)
