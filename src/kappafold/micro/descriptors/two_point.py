"""The two-point correlation and its reduced basis.

The correlation c enters as (c - f^2) / f, and is held as its Fourier coefficients up to `REACH` waves across
the image. Cutting or padding those resamples any image's correlation to one grid, and by Parseval's theorem
projecting them equals projecting the correlation, with the mean over the image as the inner product.
"""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from itertools import islice, product

import numpy as np
import scipy.fft

from kappafold._core.errors import InputError

REACH = 32
SIDE = 2 * REACH + 1
_BATCH = 128
_SPARE_MODES = 16


def transform(image: np.ndarray) -> np.ndarray:
    """The `rfft2` of a 0/1 image, in single precision."""
    return np.asarray(scipy.fft.rfft2(image.astype(np.float32)))


def correlation(spectrum: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(SIDE, SIDE) Fourier coefficients of (c - f^2) / f, with zero in the middle, from `transform`'s result."""
    pixels = shape[0] * shape[1]
    coefficients = np.zeros((SIDE, SIDE))
    if (inclusion_pixels := float(spectrum[0, 0].real)) < 0.5:
        return coefficients
    y, x = (np.arange(-min(REACH, n // 2), min(REACH, n // 2) + 1) for n in shape)
    half = np.abs(spectrum[y, : x[-1] + 1]).astype(float) ** 2 / (pixels * inclusion_pixels)
    # The highest wave along an even side appears with both signs, so each takes half.
    shares = np.outer(
        *(np.where(2 * np.abs(waves) == n, 0.5, 1) for waves, n in zip((y, x), shape, strict=True))
    )
    coefficients[np.ix_(y + REACH, x + REACH)] = np.hstack([half[::-1, :0:-1], half]) * shares
    coefficients[REACH, REACH] = 0
    return coefficients


def fit_basis(images: Iterable[np.ndarray], modes: int = 13) -> np.ndarray:
    """(modes, SIDE, SIDE) leading POD modes of the correlations of 0/1 images, read a batch at a time.

    The images count in every turned and mirrored position. So each mode is even or odd under mirroring and
    under transposition, the four classes can be fitted apart, and turning an image only changes signs.
    """
    kept = {signs: np.zeros((0, SIDE * SIDE)) for signs in product((1, -1), repeat=2)}
    correlations = (correlation(transform(image), image.shape) for image in images)
    while batch := list(islice(correlations, _BATCH)):
        snapshots = np.array(batch)
        for mirror, transpose in kept:
            part = snapshots + mirror * snapshots[:, ::-1]
            part = part + transpose * part.transpose(0, 2, 1)
            rows = np.vstack([kept[mirror, transpose], part.reshape(len(part), -1)])
            # The leading rows of S V^T, which stand in for all earlier snapshots.
            kept[mirror, transpose] = np.linalg.eigh(rows @ rows.T)[1][:, -(modes + _SPARE_MODES) :].T @ rows
    candidates = np.vstack(list(kept.values()))
    if not len(candidates):
        raise InputError("A two-point basis needs at least one image.")
    strengths = np.linalg.norm(candidates, axis=1)
    # Modes that the images don't span stay zero, so that the number of descriptors is the one asked for.
    leading = [i for i in np.argsort(-strengths)[:modes] if strengths[i] > 1e-6 * strengths.max()]
    basis = np.zeros((modes, SIDE * SIDE))
    for mode, i in zip(basis, leading, strict=False):
        mode[:] = candidates[i] / strengths[i]
        mode *= np.sign(mode[np.argmax(np.abs(mode) > 0.5 * np.abs(mode).max())])
    return basis.reshape(modes, SIDE, SIDE)


@cache
def default_basis() -> np.ndarray:
    """The 32 leading modes of `Recipe("paper", seed=1)`'s first 3,000 images."""
    with (files(__package__) / "basis.npz").open("rb") as file:
        basis = np.load(file)["modes"].astype(float)
    basis.flags.writeable = False
    return basis
