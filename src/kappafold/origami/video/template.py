"""The model of a thing that is followed, and the picture in the form that it is compared with.

That form is not colour but likeness, max(0, 1 - |colour - the object's colour| / contrast). It is linear in how
much of a pixel the object covers, so blur keeps its shape, and it is 0 on any other colour, so clutter vanishes.
The model is offset + gain * template, turned, scaled and smeared along a line. Places are x + iy in stored pixels.
"""

import cmath
import math

import numpy as np
from numpy import float32 as f4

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
# A patch's template has this many cells from its middle to each edge.
HALF = 12
# A disc's extent is its radius times the first, and the second more.
MARGIN, MARGIN_PX = 1.4, 1.5
# A disc needs no template.
DISC = np.empty((0, 0), f4)
# Light and shadow change luma more than chroma, so chroma counts for more.
_CHROMA = 2.0
GREY = 128 * _CHROMA


@inlined
def fine_cell(extent: float) -> int:
    """The side in pixels of the cells on which a template of this extent is fitted."""
    return max(1, int(extent / 8 + 0.3))


@kernel
def colours_around(planes: Planes, place: complex, cell: int, half: int) -> tuple[np.ndarray, complex]:
    """The mean colours (3, n, n) of n = 2 half + 1 square cells each way, and the middle cell's centre.

    Cells outside the crop repeat its edge.
    """
    size, stride = 2 * half + 1, (cell + 3) // 4
    left = math.floor(place.real + 1 - cell / 2) - half * cell
    top = math.floor(place.imag + 1 - cell / 2) - half * cell
    colours, count = np.empty((3, size, size), f4), (cell + stride - 1) // stride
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
    like = np.empty(colours.shape[1:], f4)
    y, u, v = f4(seen["y"]), f4(seen["u"]), f4(seen["v"])
    one, slope = f4(1), f4(1 / seen["contrast"])
    for j in range(len(like)):
        for i in range(len(like)):
            dy, du, dv = colours[0, j, i] - y, colours[1, j, i] - u, colours[2, j, i] - v
            like[j, i] = max(one - slope * np.sqrt(dy * dy + du * du + dv * dv), f4(0))
    return like


@kernel
def drawn(template: np.ndarray, seen: np.void, middle: complex, cell: int, half: int) -> np.ndarray:
    """Five layers of the n x n cells round `middle`, each as one row, so that loops are long and vectorise.

    They are the model, the mean of its smear's two ends, where it counts, and x and y from its place.
    """
    size, smear, extent = 2 * half + 1, seen["smear"], seen["extent"]
    layers, values = np.zeros((5, size * size), f4), np.empty(size * size, f4)
    model, ends, counts, xs, ys = layers[0], layers[1], layers[2], layers[3], layers[4]
    corner = middle - seen["place"] - half * cell * (1 + 1j)
    for j in range(size):
        for i in range(size):
            xs[j * size + i], ys[j * size + i] = corner.real + i * cell, corner.imag + j * cell
    turn, steps = cmath.rect(HALF / extent, -seen["angle"]), min(2 + int(abs(smear) / cell / 2), 12)
    # With this weight for the ends, even three copies have the spread of an even smear.
    end_weight = 0.5 - 0.5 / steps
    # A disc's edge is as soft as a camera's.
    radius, slope, taper = (
        f4(max(extent - MARGIN_PX, 1) / MARGIN),
        f4(1 / max(1.5, extent / 5.5)),
        f4(4 / extent**2),
    )
    for step in range(steps + 1):
        is_end, shift = step == 0 or step == steps, smear * (step / steps - 0.5)
        dx, dy, end_share = f4(shift.real), f4(shift.imag), f4(0.5 * is_end)
        share = f4((end_weight if is_end else 1.0) / (steps - 1 + 2 * end_weight))
        for k in range(len(values)):
            away = (xs[k] - dx) * (xs[k] - dx) + (ys[k] - dy) * (ys[k] - dy)
            counts[k] = max(counts[k], min(f4(4) - away * taper, f4(1)))
            edge = min(max((radius - np.sqrt(away)) * slope, f4(-1)), f4(1))
            values[k] = f4(0.5) + edge * (f4(0.75) - f4(0.25) * edge * edge)
        for k in range(0 if seen["round"] else len(values)):
            at = complex(xs[k] - dx, ys[k] - dy) * turn
            x, y = (
                min(max(at.real + HALF, 0.0), 2 * HALF - 1e-6),
                min(max(at.imag + HALF, 0.0), 2 * HALF - 1e-6),
            )
            i, j = int(x), int(y)
            upper = template[j, i] + (template[j, i + 1] - template[j, i]) * (x - i)
            lower = template[j + 1, i] + (template[j + 1, i + 1] - template[j + 1, i]) * (x - i)
            values[k] = upper + (lower - upper) * (y - j)
        for k in range(len(values)):
            model[k] += share * values[k]
            ends[k] += end_share * values[k]
    return layers


@inlined
def inside(planes: Planes, place: complex) -> bool:
    """Whether `place` is within the crop."""
    return (planes.left <= place.real + 0.5 <= planes.right) & (
        planes.top <= place.imag + 0.5 <= planes.bottom
    )
