"""NARMA: imitating a nonlinear filter with memory, from the reservoir's present state alone."""

import numpy as np

INPUT_RANGE = 0.5


def narma_series(drive: np.ndarray, order: int) -> np.ndarray | None:
    """(T,) the filter's output y, or None if it blows up, as high orders do. u is the drive scaled to 0..0.5.

    Order 2:  y(t+1) = 0.4 y(t) + 0.4 y(t) y(t-1) + 0.6 u(t)^3 + 0.1
    Order n:  y(t+1) = 0.3 y(t) + 0.05 y(t) (y(t) + ... + y(t-n+1)) + 1.5 u(t) u(t-n+1) + 0.1
    """
    u = [0.0] * order + (INPUT_RANGE * (drive - drive.min()) / np.ptp(drive)).tolist()
    y = [0.0] * (order + 1)
    for t in range(order, len(u) - 1):
        if order == 2:
            y.append(0.4 * y[t] + 0.4 * y[t] * y[t - 1] + 0.6 * u[t] ** 3 + 0.1)
        else:
            y.append(0.3 * y[t] + 0.05 * y[t] * sum(y[-order:]) + 1.5 * u[t] * u[t - order + 1] + 0.1)
        if y[-1] > 10:
            return None
    return np.array(y[order:])


def held_out_nmse(states: np.ndarray, target: np.ndarray, training: int) -> float:
    """Fit least squares with a bias to the first `training` rows. Returns the rest's squared error over variance."""
    centred, level = states - states[:training].mean(axis=0), target[:training].mean()
    weights = np.linalg.lstsq(centred[:training], target[:training] - level)[0]
    errors = level + centred[training:] @ weights - target[training:]
    variance = target[training:].var()
    return float(np.mean(errors**2) / variance) if variance > 1e-20 else float("nan")
