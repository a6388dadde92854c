"""Which sensors count as the reservoir's state."""

import numpy as np

from kappafold.origami.studies.reservoir.regression import beyond_chance, explained, lags_of, span_of

_SEEN = 0.8
# Real recordings stay under 4, and a marker that jumps to its neighbour reaches thousands.
_STRAY = 10.0
# The share of a channel's variance that the drive explains if it is a copy, and if it may be a noisy one.
_EXACT_COPY, _NOISY_COPY = 0.9999, 0.9
# The rest is more than noise if its own past and the drive's explain this share of it.
_STRUCTURE = 0.05


def reason_to_leave_out(track: np.ndarray, drive: np.ndarray) -> str | None:
    """Why a sensor's (T, axes) track is no part of the reservoir, or None if it is."""
    seen = np.isfinite(track).all(axis=1)
    if seen.mean() < _SEEN:
        return f"seen in only {seen.mean():.0%} of the frames"
    rows = np.flatnonzero(seen[2:] & seen[1:-1] & seen[:-2]) + 2
    if any(_repeats(series, drive, rows) for series in track.T):
        return "repeats the drive"
    return None


def strays(states: np.ndarray, training: int) -> list[int]:
    """The sensors of `states` (T, sensors, axes) that stop moving with the others after the `training` frames.

    A readout weighs small differences between neighbours heavily, so one mistracked marker among its test frames
    ruins the score. Each channel is regressed on all others in the training frames. A sensor strays if its mean
    squared residual is then many times larger in the test frames. If most do, the whole run has changed instead.
    """
    _, sensors, axes = states.shape
    centred = (states - states[:training].mean(axis=0)).reshape(len(states), -1)
    before, after = (part.T @ part / len(part) for part in (centred[:training], centred[training:]))
    precision = np.linalg.inv(before + (1e-10 * np.trace(before) + 1e-100) * np.eye(len(before)))
    kept = np.arange(sensors * axes)
    found: list[int] = []
    while 2 * len(found) <= sensors and kept.size:
        ratios = ((precision @ after[np.ix_(kept, kept)]) * precision).sum(axis=1) / np.diag(precision)
        # With few frames for each channel, a regression misses new frames by more even where nothing changes.
        if ratios.max() < _STRAY * (training / (training - len(kept))) ** 2:
            return found
        found.append(int(kept[ratios.argmax()] // axes))
        # The Schur complement is the precision of the channels that stay.
        stays = kept // axes != found[-1]
        kept, cross = kept[stays], precision[np.ix_(~stays, stays)]
        precision = precision[np.ix_(stays, stays)] - cross.T @ np.linalg.solve(
            precision[np.ix_(~stays, ~stays)], cross
        )
    return []


def _repeats(series: np.ndarray, drive: np.ndarray, rows: np.ndarray) -> bool:
    """Whether a coordinate is the drive, scaled and shifted, plus at most noise.

    A stiff sheet follows its shaker closely too, but what it adds has a pattern, which noise has not.
    """
    if not (np.ptp(series[rows]) and np.ptp(drive[rows])):
        return False
    share = np.corrcoef(series[rows], drive[rows])[0, 1] ** 2
    if not _NOISY_COPY < share < _EXACT_COPY:
        return bool(share >= _EXACT_COPY)
    rest = series - np.polynomial.Polynomial.fit(drive[rows], series[rows], 1)(drive)
    past = lags_of((drive - drive.mean()) / drive.std(), 5)[rows]
    span = span_of(np.hstack([lags_of(rest, 3)[rows, 1:], past, past**2, past**3]))
    structure = beyond_chance(explained(span, rest[rows, None]), span.shape[1], len(rows))
    return bool(structure[0] < _STRUCTURE + 20 / len(rows))
