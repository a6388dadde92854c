"""Each claim of Wang and Li's paper, beside what their readout gives on a campaign."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kappafold.origami.studies.protocol import HEAVY_G, LIGHT_G, SEVEN_HZ, SIDES_HZ, Protocol
from kappafold.origami.studies.recognition import DRIVES
from kappafold.origami.studies.results import Skipped, percent_under, root_mean_square
from kappafold.origami.studies.weight import SUCCESS

Finding = tuple[Any, str, Any]
"""Whether a claim holds, and what was found: as words with a place for each number, and those numbers."""

_DRAWS = 9


@dataclass(frozen=True)
class Claim:
    """One claim of the paper.

    Attributes:
        paper: What the authors measured, in words.
        criterion: What counts as reproducing it.
        found: What this campaign gives, or the run that it lacks.
        values: The numbers in `found`.
        reproduced: None if the campaign lacks runs for it.
        fitted: Whether the campaign's rig was chosen to meet this claim, which it then cannot confirm.
    """

    statement: str
    paper: str
    criterion: str
    found: str
    values: list[float]
    reproduced: bool | None
    fitted: bool


def check(protocol: Protocol) -> dict[str, Claim]:
    """Every claim, by name."""
    claims, is_fitted = {}, protocol.data.campaign.made_with.get("rig") == "fitted"
    for name, (test, statement, paper, criterion) in (_FITTED | _OTHERS).items():
        claim = partial(Claim, statement, paper, criterion, fitted=is_fitted and name in _FITTED)
        try:
            holds, text, values = test(protocol)
            claims[name] = claim(text.format(*values), list(map(float, values)), bool(holds))
        except Skipped as reason:
            claims[name] = claim(str(reason), [], None)
    return claims


def _rmse(found: tuple[np.ndarray, np.ndarray]) -> float:
    return root_mean_square(found[0] - found[1])


def _weight(protocol: Protocol) -> Finding:
    error = np.mean([_rmse(protocol.weighed(hz)) for hz in SEVEN_HZ], dtype=float)
    return error <= 0.4, "{:.2f} g", [error]


def _sides(protocol: Protocol) -> Finding:
    shares = [protocol.sides_right(hz, HEAVY_G) for hz in SIDES_HZ]
    return min(shares) >= 70 - 1e-9, "{:.0f}%, {:.0f}% and {:.0f}%", shares


def _level(role: str, least: float, protocol: Protocol) -> Finding:
    share = protocol.trial(role).right_percent("linear")
    return share >= least, "right in {:.1f}%", [share]


def _bottom_four(protocol: Protocol) -> Finding:
    shares = [protocol.trial(role).right_percent("linear", protocol.bottom_four) for role in DRIVES]
    return max(shares) < 70, "frequency right in {:.0f}%, amplitude in {:.0f}%", shares


def _weight_and_side(protocol: Protocol) -> Finding:
    errors, right = protocol.weight_and_side()
    worst = 100 * abs(errors).max()
    return (
        worst < 10 and right.all(),
        "within {:.1f}%, and {:.0f}% of the sides right",
        [worst, 100 * right.mean()],
    )


def _weight_and_frequency(protocol: Protocol) -> Finding:
    grams, hz = (abs(errors).max() for errors in protocol.weight_and_frequency())
    return hz < 1, "within {:.2f} Hz and {:.1f} g", [hz, grams]


def _successes(protocol: Protocol, seconds_g: Iterable[int], tested: Callable[[int], Iterable[int]]) -> float:
    """The percentage of estimates within 30%, for each second training mass and the masses `tested` with it."""
    estimates, truth = np.hstack([protocol.weighed(3, "a", second, tested(second)) for second in seconds_g])
    return percent_under(estimates / truth - 1, SUCCESS)


def _between(protocol: Protocol) -> Finding:
    inside = _successes(protocol, range(5, 19), lambda second: range(4, second))
    outside = _successes(protocol, range(4, 18), lambda second: range(second + 1, 19))
    return inside > outside, "{:.0f}% between, {:.0f}% beyond", [inside, outside]


def _heavier(protocol: Protocol) -> Finding:
    halves = range(12, 19), range(4, 12)
    heavy, light = (
        _successes(protocol, half, lambda second: set(range(4, 19)) - {second}) for half in halves
    )
    return heavy > light, "{:.0f}% with 12 to 18 g, {:.0f}% with 4 to 11 g", [heavy, light]


def _corner(protocol: Protocol) -> Finding:
    corner, centre = (_rmse(protocol.weighed(3, place)) for place in "ad")
    return corner < centre, "{:.2f} g at a, {:.2f} g at d", [corner, centre]


def _bias(protocol: Protocol) -> Finding:
    slow = np.mean([np.subtract(*protocol.weighed(hz, masses_g=range(4, 12))).mean() for hz in SEVEN_HZ[:4]])
    fast = np.mean([np.subtract(*protocol.weighed(hz, masses_g=range(13, 16))).mean() for hz in SEVEN_HZ[4:]])
    return slow < 0 < fast, "{:+.2f} g and {:+.2f} g", [slow, fast]


def _faster(protocol: Protocol) -> Finding:
    _, text, (slow, middle, fast) = _sides(protocol)
    return slow < middle < fast, text, [slow, middle, fast]


def _light(protocol: Protocol) -> Finding:
    light, heavy = (
        np.mean([protocol.sides_right(hz, each) for hz in SIDES_HZ]) for each in (LIGHT_G, HEAVY_G)
    )
    return light < 70 and light < heavy, "{:.0f}% for 3 to 6 g, {:.0f}% for 8 to 17 g", [light, heavy]


def _own_weight(protocol: Protocol) -> Finding:
    errors = np.array(
        [[protocol.trial(role, mass_g).error("linear") for mass_g in (3, 6, 9)] for role in DRIVES]
    )
    best = np.take((3, 6, 9), errors.argmin(axis=1))
    return (best == 6).all(), "best under {:g} g for frequency, {:g} g for amplitude", best


def _fewest(protocol: Protocol, is_enough: Callable[[np.ndarray], bool], low: float, high: float) -> Finding:
    """Whether the smallest seventh of the markers of which most random subsets are enough lies in a range."""
    count, random = len(protocol.data.setup.chosen), np.random.default_rng(0)
    for size in np.unique(np.ceil(count * np.arange(1, 8) / 7).astype(int)):
        if np.mean([is_enough(np.sort(random.permutation(count)[:size])) for _ in range(_DRAWS)]) > 0.5:
            return low <= size / count <= high, "{:g} of {:g} markers", [size, count]
    return False, "not even {:g} of {:g} markers", [count, count]


def _markers_for_weight(protocol: Protocol) -> Finding:
    return _fewest(
        protocol, lambda some: abs(np.divide(*protocol.weighed(3, markers=some)) - 1).max() < SUCCESS, 0, 0.3
    )


def _markers_for_drive(protocol: Protocol) -> Finding:
    trials = [protocol.trial(role) for role in DRIVES]
    return _fewest(
        protocol, lambda some: all(trial.right_percent("linear", some) >= 90 for trial in trials), 0.4, 0.72
    )


_Entry = tuple[Callable[[Protocol], Finding], str, str, str]
_SETTLED = "of 0.2 s averages name the right level, from 0.4 s after a change"
_FITTED: dict[str, _Entry] = {
    "weight": (
        _weight,
        "Trained on 3 and 16 g, it weighs the masses between.",
        "0.364 g",
        "RMSE of at most 0.40 g, as the mean over seven frequencies",
    ),
    "left_or_right": (
        _sides,
        "Trained at the two ends, it tells left from right at 1, 3 and 5 Hz.",
        "72%, 83% and 87%",
        "70% of the sides right at each frequency, with 8 to 17 g",
    ),
    "frequency": (
        partial(_level, "frequency", 95),
        "It recognises 2, 4 and 6 Hz in a new sequence.",
        "close to the truth",
        f"95% {_SETTLED}",
    ),
    "amplitude": (
        partial(_level, "amplitude", 90),
        "It recognises three amplitudes in a new sequence.",
        "close to the truth",
        f"90% {_SETTLED}",
    ),
    "bottom_four": (
        _bottom_four,
        "The bottom four markers alone recognise neither.",
        "no recognition",
        "Both under 70% right, where a guess gets 33%",
    ),
    "weight_and_side": (
        _weight_and_side,
        "It finds weight and side at once.",
        "within 10%, and the sides right",
        "The same in the paper's four cases, at 3 Hz",
    ),
    "weight_and_frequency": (
        _weight_and_frequency,
        "It finds weight and frequency at once.",
        "the right frequency",
        "Within 1 Hz, so nearest to the right level, in the paper's four cases",
    ),
}
_OTHERS: dict[str, _Entry] = {
    "between": (
        _between,
        "It weighs better between its two training masses than beyond them.",
        "most successes lie between",
        "More estimates within 30%, at 3 Hz",
    ),
    "heavier": (
        _heavier,
        "A heavier second training mass weighs better.",
        "more successes",
        "More estimates within 30%, at 3 Hz",
    ),
    "corner": (
        _corner,
        "It weighs better at the corner than at the centre.",
        "better at the corner",
        "A lower RMSE, at 3 Hz",
    ),
    "bias": (
        _bias,
        "It underweighs light payloads up to 3.5 Hz, and overweighs heavy ones above.",
        "too low, then too high",
        "The mean errors under and over 12 g have these signs",
    ),
    "faster": (
        _faster,
        "Left and right are told better at higher frequencies.",
        "72%, 83% and 87%",
        "The share rises from 1 to 3 to 5 Hz",
    ),
    "light": (
        _light,
        "A payload no heavier than the sheet gives no reliable side.",
        "not reliable",
        "Under 70% right, and below heavier payloads",
    ),
    "own_weight": (
        _own_weight,
        "Recognition is best when the payload weighs what the sheet does.",
        "best under 6 g",
        "The lowest RMSE of 3, 6 and 9 g, for frequency and amplitude",
    ),
    "markers_for_weight": (
        _markers_for_weight,
        "Few markers suffice for weighing.",
        "8 of 28",
        "Most random sets of up to 30% of them weigh all masses within 30%",
    ),
    "markers_for_drive": (
        _markers_for_drive,
        "Recognition needs about half of the markers.",
        "14 to 17 of 28",
        "The fewest of which most random sets get 90% right are 40% to 72% of them",
    ),
}
