"""A label that is a series in time, by ridge regression with delay taps.

The estimate is y(t) = w0 + the sum over channels c and taps k of w(k, c) x_c(t - k).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.signals import Signals

HELD_FRAMES = 10
"""A missing sample is taken from the last frame that had it, for up to so many frames."""

_MOST_TAPS, _MOST_WEIGHTS, _FRAMES_A_WEIGHT = 256, 512, 5
_PENALTIES = 10.0 ** np.arange(-10, 1, 2)
_FOLDS = 4
# Fewer taps are taken unless they are worse by this factor.
_NO_WORSE = 1.02
_USUALLY_SEEN = 0.9
# A channel is unfamiliar if its RMS about the training mean is so many times that of training.
_WILD = 3.0


@dataclass(frozen=True, eq=False)
class SeriesModel:
    """Fitted weights.

    Attributes:
        used: (sensors,) False for a sensor that was missing in over a tenth of the training frames.
        centre, scale: (channels,) each used channel's mean and standard deviation in training.
        weights: (taps, channels) for the channels less `centre`, the present frame first.
        opening: (taps - 1, 1 + taps * channels) for each of a run's first frames, the intercept and weights of the
            readout with only as many taps as there are frames yet.
        ridge: The penalty on the weights of the standardised channels, beside the mean squared error.
        held_out_error: The RMSE on stretches of the training runs that were held out in turn.
    """

    used: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    intercept: float
    opening: np.ndarray
    ridge: float
    held_out_error: float

    reads = "delay taps"

    @classmethod
    def fit(
        cls, runs: Sequence[Signals], series: Sequence[np.ndarray], taps: int | None, ridge: float | None
    ) -> "SeriesModel":
        """Fit a value (T,) for each frame of each run, or NaN. Cross-validation picks `taps` and `ridge` if None."""
        _check_options(taps, ridge)
        seen = np.sum([run.frames_seen for run in runs], axis=0)
        used = seen >= _USUALLY_SEEN * sum(len(run.time_s) for run in runs)
        if not used.any():
            raise InputError("No marker or channel is seen in nine of ten frames. Fill the gaps first.")
        x, y = [_channels(run, used) for run in runs], np.concatenate(series)
        centre, mean = seen_mean(joined := np.concatenate(x), axis=0), np.nanmean(y)
        joined -= centre
        scale = _rms(joined)
        scale = np.where(scale > 1e-12 * abs(centre), scale, np.inf)
        known, channels = int(np.isfinite(y).sum()), len(centre)
        room = min(_MOST_WEIGHTS, known // _FRAMES_A_WEIGHT) // channels
        most = taps or int(np.clip(min(room, min(map(len, x)) // 4), 1, _MOST_TAPS))
        require_memory(
            120 * (most * channels) ** 2, f"A readout with {most} taps", "Use fewer taps or channels."
        )

        # A row is a frame whose label and whole past are known.
        whole = np.concatenate([_has_past(np.isfinite(each).all(axis=1), most) for each in x])
        whole &= np.isfinite(y)
        if (rows := np.flatnonzero(whole)).size < 2 * _FOLDS:
            raise InputError(f"Only {rows.size} frames have a label and {most} taps. Record for longer.")
        joined /= scale
        table = np.column_stack([joined, y - mean])
        table[np.isnan(table)] = 0
        cuts = np.cumsum([len(each) for each in x])
        parts = np.array([_moments(table, part, cuts, most) for part in np.array_split(rows, _FOLDS)])
        penalties = _PENALTIES if ridge is None else [ridge]
        errors = np.array([_held_out_errors(parts, penalty, most, channels) for penalty in penalties])
        best = errors.min(axis=0)
        count = taps or 1 + int(np.argmax(best <= _NO_WORSE * best.min()))
        penalty = float(penalties[errors[:, count - 1].argmin()])
        terms = _weights(parts.sum(axis=0), penalty, count, channels).T / np.r_[1, np.tile(scale, count)]
        terms[:, 0] += mean
        weights = terms[-1, 1:].reshape(count, channels)
        return cls(used, centre, scale, weights, terms[-1, 0], terms[:-1], penalty, best[count - 1])

    @property
    def history(self) -> int:
        """How many earlier frames an estimate can depend on."""
        return len(self.weights) + HELD_FRAMES

    def predict(self, run: Signals) -> np.ndarray:
        """(T,) an estimate for each frame, or NaN after a long gap."""
        x = _channels(run, self.used) - self.centre
        estimates = np.full(len(x), self.intercept)
        for tap, term in enumerate((self.weights @ x.T)[: len(x)]):
            estimates[tap:] += term[: len(x) - tap]
        for frame, terms in enumerate(self.opening[: len(x)]):
            past = x[frame::-1].ravel()
            estimates[frame] = terms[0] + terms[1 : 1 + len(past)] @ past
        return estimates

    def wild(self, run: Signals) -> np.ndarray:
        """(sensors,) whether each leaves the values that it had in training."""
        spread = _rms(_channels(run, self.used) - self.centre)
        wild = np.zeros(len(self.used), bool)
        wild[self.used] = (spread > _WILD * self.scale).reshape(self.used.sum(), -1).any(axis=1)
        return wild


def _check_options(taps: int | None, ridge: float | None) -> None:
    if taps is not None and not (isinstance(taps, Integral) and taps >= 1):
        raise InputError(f"taps is {taps!r}, and must be a whole number of frames from 1 up.")
    if ridge is not None and not (isinstance(ridge, Real) and 0 <= ridge < np.inf):
        raise InputError(f"ridge is {ridge!r}, and must be a number from 0 up.")


def _channels(run: Signals, used: np.ndarray) -> np.ndarray:
    """(T, channels) of the `used` sensors, with short gaps held."""
    x = (run.by_sensor if used.all() else run.by_sensor[:, used]).reshape(len(run.time_s), -1)
    if not (missing := np.isnan(x)).any():
        return x
    frames = np.arange(len(x))[:, None]
    last = np.maximum.accumulate(np.where(missing, 0, frames), axis=0)
    return np.where(frames - last <= HELD_FRAMES, np.take_along_axis(x, last, axis=0), np.nan)


def _rms(x: np.ndarray) -> np.ndarray:
    """(channels,) of what was seen of `x` (T, channels)."""
    squares = np.einsum("tc,tc->c", x, x) / len(x)
    return np.sqrt(seen_mean(x**2, axis=0) if np.isnan(squares).any() else squares)


def _has_past(seen: np.ndarray, taps: int) -> np.ndarray:
    """(T,) whether a frame and the `taps` - 1 before it are all `seen`."""
    frames = np.arange(len(seen))
    return frames - np.maximum.accumulate(np.where(seen, -1, frames)) >= taps


def _moments(table: np.ndarray, rows: np.ndarray, cuts: np.ndarray, taps: int) -> np.ndarray:
    """The sum over `rows` of v v', for v = (1, x(t), ..., x(t - taps + 1), y(t)) and a `table` of x beside y.

    Over unbroken rows, the block of taps (i + 1, j + 1) is that of (i, j) but for one term at each end. So the work
    grows with the taps, and not with their square.
    """
    x, channels = table[:, :-1], table.shape[1] - 1
    breaks = np.flatnonzero((np.diff(rows) > 1) | np.isin(rows[1:], cuts)) + 1
    first, last = rows[np.r_[0, breaks]], rows[np.r_[breaks - 1, -1]]
    span, inside = slice(rows[0], rows[-1] + 1), np.zeros(len(table))
    inside[rows] = 1
    now = np.column_stack([inside[span], table[span]])
    now[inside[span] == 0] = 0
    lagged = np.array([now.T @ x[span.start - k : span.stop - k] for k in range(taps)]).transpose(1, 0, 2)
    moments = np.empty((taps * channels + 2,) * 2)
    edge = np.r_[0 : channels + 1, -1]
    moments[edge, 1:-1] = lagged.reshape(len(edge), -1)
    moments[np.ix_(edge, [0, -1])] = now.T @ now[:, [0, -1]]
    moments[:, edge] = moments[edge].T
    before, after = (
        x[ends[:, None] - np.arange(taps - 1)].reshape(len(ends), -1) for ends in (first - 1, last)
    )
    change = before.T @ before - after.T @ after
    for row in range(0, (taps - 1) * channels, channels):
        above, below = slice(1 + row, 1 + row + channels), slice(1 + row + channels, 1 + row + 2 * channels)
        moments[below, 1 + channels : -1] = moments[above, 1 : -1 - channels] + change[row : row + channels]
    return moments


def _weights(moments: np.ndarray, penalty: float, taps: int, channels: int) -> np.ndarray:
    """(1 + taps * channels, taps) the intercept and weights for one tap, for two, and so on.

    Fewer taps take the leading part of the same Cholesky factor.
    """
    index = np.arange(size := 1 + taps * channels)
    # The least penalty keeps the factor real where channels repeat each other.
    ridge = moments[0, 0] * max(penalty, 1e-12) * (index > 0)
    factor = cholesky(moments[:size, :size] + np.diag(ridge), overwrite_a=True, check_finite=False)
    along = solve_triangular(factor, moments[:size, -1], trans="T", check_finite=False)
    return solve_triangular(
        factor, along[:, None] * (index[:, None] <= index[channels::channels]), check_finite=False
    )


def _held_out_errors(parts: np.ndarray, penalty: float, taps: int, channels: int) -> np.ndarray:
    """(taps,) the RMSE for each number of taps, where each of the `parts` of the moments is held out in turn."""
    total, squared = parts.sum(axis=0), np.zeros(taps)
    for part in parts:
        terms = np.vstack([_weights(total - part, penalty, taps, channels), -np.ones(taps)])
        squared += (terms * (part @ terms)).sum(axis=0)
    return np.sqrt(np.maximum(squared, 0) / total[0, 0])
