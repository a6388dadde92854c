"""The 51 descriptors in plain numpy, straight from their definitions. Tests and benchmarks compare with it."""

from functools import cache

import numpy as np
from scipy import stats

from kappafold.micro.descriptors.band import band_mask
from kappafold.micro.descriptors.two_point import REACH, default_basis

_DIAGONAL = np.array([[0, 0.5, 1], [-0.5, 0, 0.5], [-1, -0.5, 0]])
_ROW = np.array([[0, 0, 0], [1, 0, -1], [0, 0, 0]])
EDGE_KERNELS = (_ROW, _ROW.T, _DIAGONAL, _DIAGONAL[::-1])


@cache
def _constants(shape):
    """The modes as pictures and the kernels' transforms, which are made once and so not timed."""
    waves = np.arange(-REACH, REACH + 1)
    y, x = (np.exp(2j * np.pi * np.outer(np.arange(n), waves) / n) for n in shape)
    modes = (y @ default_basis()[:13] @ x.T).real.reshape(13, -1)
    kernels = [band_mask(shape, np.pi / 4 + j * np.pi / 8, 4).astype(float) for j in range(8)]
    for small in EDGE_KERNELS:
        kernels.append(np.roll(np.pad(small, [(0, n - 3) for n in shape]), (-1, -1), (0, 1)).astype(float))
    return modes, [np.fft.fft2(kernel / np.abs(kernel).sum()) for kernel in kernels]


def plain_descriptors(image):
    """Of a 0/1 image with both phases, whose sides are multiples of 8 and above 64."""
    modes, kernels = _constants(image.shape)
    fraction, spectrum = image.mean(), np.fft.fft2(image)
    correlation = np.fft.ifft2(spectrum * spectrum.conj()).real / image.size
    values = [fraction, *(modes @ ((correlation - fraction**2) / fraction).ravel() / image.size)]
    maps = [np.fft.ifft2(spectrum * kernel).real for kernel in kernels]
    for band in maps[:8]:
        values += [band.max(), 1 - band.min()]
    values += [image.any(0).mean(), image.any(1).mean()]
    cells = _cell_means(image)
    classes = (
        cells == 0,
        (cells > 0) & (cells < 1 / 3),
        (cells >= 1 / 3) & (cells < 2 / 3),
        (cells >= 2 / 3) & (cells < 1),
        cells == 1,
    )
    values += [*np.mean(classes, 1), cells.std(), stats.skew(cells)]
    for edges in maps[8:]:
        cells = _cell_means(np.abs(edges))
        values += [cells.mean(), cells.std(), stats.skew(cells)]
    return np.array(values)


def _cell_means(values):
    return values.reshape(8, len(values) // 8, 8, -1).mean((1, 3)).ravel()
