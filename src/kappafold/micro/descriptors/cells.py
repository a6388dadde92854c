"""Features from a coarse grid of cells: projections, local fractions and edges."""

import numpy as np

from kappafold._core.compiled import kernel

PROJECTION_NAMES = ["columns_blocked", "rows_blocked"]
CELL_NAMES = [f"cells_{name}" for name in ("empty", "low", "middle", "high", "full", "sd", "skewness")]
EDGE_NAMES = [
    f"edge_{direction}_{moment}"
    for direction in ("x", "y", "antidiagonal", "diagonal")
    for moment in ("mean", "sd", "skewness")
]
_DIVISORS = np.array([1, 2, 2, 8, 8])


def cell_features(image: np.ndarray, cells: int) -> np.ndarray:
    """The 2 projections, 7 statistics of local fractions and 12 of edges, of a uint8 0/1 image.

    An image narrower than `cells` pixels has a cell for each pixel.
    """
    rows, columns = (np.linspace(0, n, min(cells, n) + 1).round().astype(np.int64) for n in image.shape)
    areas = np.outer(np.diff(rows), np.diff(columns)).ravel()
    means = _cell_sums(np.pad(image, 1, "wrap"), rows, columns).reshape(5, -1) / (_DIVISORS[:, None] * areas)
    local = means[0]
    classes = np.digitize(local, [np.nextafter(0, 1), 1 / 3, 2 / 3, 1])
    centred = means - means.mean(1, keepdims=True)
    sd = np.sqrt((centred**2).mean(1))
    skewness = np.divide((centred**3).mean(1), sd**3, out=np.zeros(5), where=sd > 1e-12)
    return np.concatenate(
        [
            [image.max(0).mean(), image.max(1).mean()],
            np.bincount(classes, minlength=5) / len(local),
            [sd[0], skewness[0]],
            np.stack([means.mean(1), sd, skewness], 1)[1:].ravel(),
        ]
    )


@kernel
def _cell_sums(padded: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(5, cells, cells) sums of the image and of its absolute response to each edge kernel.

    The kernels are (1, 0, -1), its transpose, [[0, 1, 2], [-1, 0, 1], [-2, -1, 0]] and that upside down.
    """
    width = padded.shape[1] - 2
    sums = np.zeros((5, len(rows) - 1, len(columns) - 1))
    lines = np.empty((5, width), np.int32)
    responses = np.empty((5, width), np.int8)
    for i in range(len(rows) - 1):
        lines[:] = 0
        for y in range(rows[i], rows[i + 1]):
            above, row, below = padded[y], padded[y + 1], padded[y + 2]
            for x in range(width):
                responses[0, x] = row[x + 1]
            for x in range(width):
                responses[1, x] = row[x + 2] - row[x]
            for x in range(width):
                responses[2, x] = below[x + 1] - above[x + 1]
            for x in range(width):
                responses[3, x] = responses[1, x] - responses[2, x] + 2 * np.int8(above[x + 2] - below[x])
            for x in range(width):
                responses[4, x] = responses[1, x] + responses[2, x] + 2 * np.int8(below[x + 2] - above[x])
            for m in range(5):
                for x in range(width):
                    lines[m, x] += abs(np.int32(responses[m, x]))
        for m in range(5):
            for j in range(len(columns) - 1):
                for x in range(columns[j], columns[j + 1]):
                    sums[m, i, j] += lines[m, x]
    return sums
