"""Finding a template roughly, by normalised correlation on a coarse grid."""

import math

import numpy as np
from numpy import float32 as f4

from kappafold._core.compiled import kernel
from kappafold.origami.video.planes import Planes
from kappafold.origami.video.template import colours_around, drawn, inside, likeness


@kernel
def peaks(planes: Planes, template: np.ndarray, seen: np.void, reach: float, places: np.ndarray) -> int:
    """Fill `places` with the best peaks of the correlation within `reach` of `seen`, and return their number."""
    cell = max(1, int(seen["extent"] / (4 if seen["round"] else 7) + 0.5))
    half, span = int((seen["extent"] + abs(seen["smear"]) / 2) / cell) + 1, int(reach / cell) + 2
    colours, middle = colours_around(planes, seen["place"], cell, half + span)
    like, layers, size = (
        likeness(colours, seen),
        drawn(template, seen, seen["place"], cell, half),
        2 * span + 1,
    )
    count, total, squares, side = 0.0, 0.0, 0.0, 2 * half + 1
    model = layers[0]
    for tap in range(len(model)):
        if layers[2, tap] > 0.25:
            count, total, squares = count + 1, total + model[tap], squares + model[tap] * model[tap]
    # The rows are taken as one, so that each sum is a single long loop.
    width, flat = len(like), like.ravel()
    length = (size - 1) * width + size
    sums = np.zeros((3, length), f4)
    for tap in range(len(model)):
        if layers[2, tap] > 0.25:
            weight, shifted = f4(model[tap] - total / count), flat[tap // side * width + tap % side :]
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
