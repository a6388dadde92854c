"""The noise in many channels that move together."""

import numpy as np


def noise_level(values: np.ndarray) -> float:
    """The standard deviation of the part of (frames, channels) `values` that is independent between channels.

    Motion has a few shapes, whose singular values stand above the edge that Marchenko and Pastur's law gives for
    noise. The rest is noise. Channels and frames that are mostly NaN are left out.
    """
    values = values[:, (~np.isnan(values)).mean(axis=0) > 0.5]
    values = values[np.isnan(values).sum(axis=1) <= np.median(np.isnan(values).sum(axis=1))]
    centred = np.nan_to_num(values - np.nanmean(values, axis=0)) if values.size else np.zeros((2, 1))
    squares, (frames, channels) = np.linalg.svdvals(centred) ** 2, centred.shape
    for shapes, largest in enumerate(squares):
        variance = squares[shapes:].sum() / max(1, (frames - 1 - shapes) * (channels - shapes))
        if largest <= 1.2 * variance * (np.sqrt(frames - shapes) + np.sqrt(channels - shapes)) ** 2:
            break
    return float(np.sqrt(variance))
