"""Band features: how fully a straight band in each direction can lie within one phase."""

from functools import lru_cache

import numpy as np
import scipy.fft


def band_names(directions: int) -> list[str]:
    """Band j is turned by j pi / `directions` from the main diagonal, towards the x axis."""
    return [f"band_{j}_{phase}" for j in range(directions) for phase in ("inclusion", "matrix")]


def band_features(
    spectrum: np.ndarray, shape: tuple[int, int], directions: int, half_width_px: float
) -> np.ndarray:
    """For each band, the maximum and 1 - the minimum of its periodic convolution with a 0/1 image.

    `spectrum` is the image's `rfft2`.
    """
    features = np.empty((directions, 2))
    for j, (band, width, area) in enumerate(_band_spectra(shape, directions, half_width_px)):
        columns = scipy.fft.ifft(spectrum[: len(band), : band.shape[1]] * band, axis=0, overwrite_x=True)
        covered = scipy.fft.irfft(columns, width, axis=1)
        # Covered areas are whole quarters of a pixel, so rounding takes out the transform's round-off.
        most, least = (round(4 * float(extreme)) / 4 for extreme in (covered.max(), covered.min()))
        features[j] = most / area, 1 - least / area
    return features.ravel().clip(0, 1)


def band_mask(shape: tuple[int, int], angle: float, half_width_px: float) -> np.ndarray:
    """A band through pixel (0, 0) at `angle` from the y axis, cut half an image away on either side.

    Along an even side, the two cuts wrap onto one line of pixels, and each counts half. That makes the set of
    bands the same after a quarter turn or a mirroring.
    """
    y, x = np.ix_(*(np.arange(-(n // 2), n // 2 + 1) for n in shape))
    mask = (np.abs(y * np.sin(angle) - x * np.cos(angle)) <= half_width_px + 1e-9).astype(np.float32)
    for length in shape:
        if length % 2 == 0:
            mask[0] = (mask[0] + mask[-1]) / 2
        mask = np.fft.ifftshift(mask[:length], axes=0).T
    return mask


@lru_cache(maxsize=2)
def _band_spectra(
    shape: tuple[int, int], directions: int, half_width_px: float
) -> list[tuple[np.ndarray, int, float]]:
    """Each band's transform, which is real because the band is symmetric, with its width and area."""
    spectra = []
    for j in range(directions):
        mask = band_mask(shape, np.pi * (0.25 + j / directions), half_width_px)
        area = float(mask.sum(dtype=float))
        # A band along an axis covers the same wherever it starts on that axis, so one line stands for all.
        mask = mask[:1] if (mask == mask[:1]).all() else mask
        mask = mask[:, :1] if (mask == mask[:, :1]).all() else mask
        spectra.append((scipy.fft.rfft2(mask).real.copy(), mask.shape[1], area))
    return spectra
