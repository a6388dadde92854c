"""Predicting where something will be in the next frame.

Its steps are fitted by v(t) = a v(t-1) + b v(t-2), which is exact for a sine, a circle and a free fall. Places and
steps are x + iy.
"""

import numpy as np

from kappafold._core.compiled import kernel

# The entries of a motion: the place, the last two steps, and the fading sums of the fit's normal equations.
PLACE, STEP, _EARLIER_STEP, _S11, _S12, _S22, _R1, _R2 = range(8)
_MEMORY = 0.9


def at_rest(place: complex = 0) -> np.ndarray:
    """The motion of something that lies at `place`."""
    return np.array([place, 0, 0, 0, 0, 0, 0, 0], complex)


@kernel
def next_place(motion: np.ndarray) -> complex:
    """Where the fit puts the next frame."""
    s11, s12, s22 = motion[_S11].real, motion[_S12].real, motion[_S22].real
    r1, r2, ridge = motion[_R1].real, motion[_R2].real, 1e-3 * (s11 + s22) + 1.0
    a, b = (s22 + ridge) * r1 - s12 * r2, (s11 + ridge) * r2 - s12 * r1
    step = (a * motion[STEP] + b * motion[_EARLIER_STEP]) * (1 / ((s11 + ridge) * (s22 + ridge) - s12**2))
    return motion[PLACE] + step


@kernel
def move_to(motion: np.ndarray, place: complex) -> None:
    """Add the next frame's `place` to the motion."""
    step, last, earlier = place - motion[PLACE], motion[STEP], motion[_EARLIER_STEP]
    products = (last, last), (last, earlier), (earlier, earlier), (step, last), (step, earlier)
    for entry, (first, second) in enumerate(products):
        motion[_S11 + entry] = _MEMORY * motion[_S11 + entry] + (first * second.conjugate()).real
    motion[PLACE], motion[STEP], motion[_EARLIER_STEP] = place, step, last
