"""Timing a peer at equal accuracy: at its loosest tolerance that is within 1e-4 of the converged value."""

import shutil
import signal
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import numpy as np

from benchmarks.peers import amg, fans, mugrid, taufactor
from benchmarks.timing import best_time

ACCURACY = 1e-4
_TOLERANCES = [digits * 10.0**-power for power in range(1, 7) for digits in (7, 5, 3, 2, 1.5, 1)]


@dataclass(frozen=True)
class Peer:
    """`variants` are ways to run it, of which the fastest counts. Each takes (image, values, tolerance)."""

    name: str
    installed: bool
    scheme: str
    variants: dict[str, Callable]
    fixed_tolerance: float | None = None
    is_program: bool = False
    boundary: str = "periodic"


@dataclass(frozen=True)
class Timed:
    """`error` is None if the peer was stopped at the time limit."""

    seconds: float
    variant: str
    tolerance: float
    error: float | None
    start_up_s: float


MUGRID = Peer("muGrid", bool(find_spec("muGrid")), "element", {"float32": mugrid.conductivity})
FANS = Peer(
    "FANS",
    bool(shutil.which("FANS")),
    "element",
    {"2 ranks": partial(fans.conductivity, ranks=2), "1 rank": fans.conductivity},
    is_program=True,
)
AMG = Peer("scipy + pyamg", bool(find_spec("pyamg")), "volume", {"Ruge-Stuben": amg.conductivity})
# One run is slow, so it stops at its own default, and the table shows how far off that leaves it.
TAUFACTOR = Peer(
    "TauFactor",
    bool(find_spec("taufactor")),
    "volume",
    {"on the CPU": taufactor.conductivity},
    1e-2,
    boundary="plates",
)


def error_of(tensor, converged):
    """The largest relative error of a diagonal term."""
    return float(np.abs(tensor.diagonal() / converged.diagonal() - 1).max())


def race(peer, values, case, trial, limit_s):
    """Time `peer` on `case`, with the settings that suit `trial`. Each is an image and its converged tensor."""
    image, converged = case
    tiny = np.random.default_rng(0).permutation(np.arange(8**image.ndim) % 8 == 0).astype(np.uint8)
    tiny = tiny.reshape((8,) * image.ndim)
    first = next(iter(peer.variants.values()))
    first(tiny, values, 0.1)
    tolerance = peer.fixed_tolerance or _loosest(lambda t: error_of(first(trial[0], values, t), trial[1]))

    def timed(variant, picture):
        return best_time(lambda: peer.variants[variant](picture, values, tolerance), budget_s=3)

    times = {name: timed(name, trial[0]) for name in peer.variants} if not peer.fixed_tolerance else {}
    variant = min(peer.variants, key=lambda name: times.get(name, (0,))[0])
    start_up_s = timed(variant, tiny)[0] if peer.is_program else 0.0
    try:
        with _time_limit(limit_s):
            seconds, tensor = times[variant] if times and trial is case else timed(variant, image)
    except TimeoutError:
        return Timed(limit_s, variant, tolerance, None, start_up_s)
    return Timed(seconds, variant, tolerance, error_of(tensor, converged), start_up_s)


def _loosest(error_at):
    """Narrow the gap between a tolerance that fails and one that passes. The error goes as its square."""
    fails, passes, rung = -1, len(_TOLERANCES), _TOLERANCES.index(0.1)
    while passes - fails > 1:
        error = error_at(_TOLERANCES[rung])
        fails, passes = (fails, rung) if error <= ACCURACY else (rung, passes)
        guess = _TOLERANCES[rung] * (ACCURACY / max(error, 1e-12)) ** 0.5
        rung = int(np.clip(np.abs(np.log(np.divide(_TOLERANCES, guess))).argmin(), fails + 1, passes - 1))
    return _TOLERANCES[min(passes, len(_TOLERANCES) - 1)]


@contextmanager
def _time_limit(seconds):
    def expire(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
