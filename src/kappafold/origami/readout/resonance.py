"""Following one mode from run to run, among the peaks of other modes, of the mains and of channels that don't ring."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from kappafold.origami.readout.features import Inputs
from kappafold.origami.readout.modes import Mode, find_modes, without_hum
from kappafold.origami.readout.observations import Observations
from kappafold.origami.readout.transfer import Reference

# Each rule for picking a mode, and how many times better than the first it has to follow the label to be taken.
_RULES = {"fundamental": 1.0, "lowest": 1.5, "strongest": 2.0, "second": 3.0}
# The same for what is proportional to the label: 1 / f^2 to a mass, f^2 to a tension, the decay to a damper.
_LAWS = {"period_squared": 1.0, "frequency": 1.5, "frequency_squared": 2.0, "decay": 3.0}
# More channels than this are analysed together, and so are markers.
_MOST_APART = 8
_FOUND_SHARE = 0.75
# A mode is looked for up to this factor beyond the frequencies that it had in training.
_REACH = 1.6
# Frequencies this near are the same. Those further apart than the jump are likelier two modes than one under two loads.
_SAME, _JUMP = 0.01, 2.5
# The fit's standard errors leave out what other modes do to it.
_UNDERSTATED = 3.0
_MOST_MODES = 3
# Two values of a label always lie on a line, so a misfit below this share proves nothing. It falls with more values.
_CHANCE = 0.3
_ANY_HZ = np.array([0, np.inf])
_NONE = Mode(np.nan, np.nan, np.nan, np.nan)

View = tuple[int, ...]
"""A sensor's number, or -1 for all together, and 1 if the drive is divided out."""


@dataclass(frozen=True, eq=False)
class Resonance:
    """Where a mode is found, and what of it a label is proportional to.

    Attributes:
        views: (views, 2) each `View` that shows it.
        hum_hz: The lines of the mains, which are subtracted first.
        fixed_hz: Other frequencies that do not change from run to run, and are passed over.
        rule: Which of the remaining modes in `range_hz` it is.
        modes: How many modes, from the fundamental up, the first view shows in all training runs.
    """

    views: np.ndarray
    hum_hz: np.ndarray
    fixed_hz: np.ndarray
    rule: str
    range_hz: np.ndarray
    law: str
    modes: int

    @classmethod
    def find(
        cls, observed: Observations, reference: Reference | None, outputs: np.ndarray
    ) -> "Resonance | None":
        """The mode that follows a label's `outputs` (runs, outputs) best, or None if the runs share none."""
        count, axes = observed.phasors.shape[2:]
        sensors = range(count) if axes == 1 and count <= _MOST_APART else [-1]
        views: list[View] = list(product(sensors, [1, 0] if reference else [0]))
        level = np.unique(outputs, axis=0, return_inverse=True)[1].ravel()
        lines = [_fixed_hz(_modes(observed, view, reference, ()), level) for view in views if not view[1]]
        hum_hz = _mains(np.concatenate(lines))
        found = [_modes(observed, view, reference, hum_hz) for view in views]
        best, least = None, np.inf
        for modes in found:
            for (fixed_hz, rule, picked), law in product(_candidates(modes, level), _LAWS):
                error = _unexplained(*_by_law(law, picked), outputs) * _RULES[rule] * _LAWS[law]
                error *= max(1, np.nanmax(picked[:, 0]) / np.nanmin(picked[:, 0]) / _JUMP)
                if error < least:
                    best, least = (fixed_hz, rule, picked[:, 0], law), error
        if best is None:
            return None
        fixed_hz, rule, hz, law = best
        range_hz = np.array([np.nanmin(hz) / _REACH, np.nanmax(hz) * _REACH])
        # Every view that sees the same mode helps, and can stand in for a channel that is lost.
        counts = {}
        for view, modes in zip(views, found, strict=True):
            own = [_pick(each, rule, fixed_hz, range_hz) for each in modes]
            own_hz, _, std_hz, _ = np.transpose(own)
            if np.mean(abs(own_hz - hz) < 2 * _SAME * hz + 3 * std_hz) >= _FOUND_SHARE:
                counts[view] = min(len(_from_fundamental(each, fixed_hz)) for each in modes)
        if not counts:
            return None
        views = sorted(counts, key=lambda view: -counts[view])
        return cls(np.array(views), hum_hz, fixed_hz, rule, range_hz, law, min(counts[views[0]], _MOST_MODES))

    @property
    def lowest_hz(self) -> float:
        """The lowest frequency that the mode had in training."""
        return float(self.range_hz[0] * _REACH)

    def inputs(self, observed: Observations, reference: Reference | None) -> tuple[Inputs, Inputs]:
        """Columns, and their standard errors, with NaN for a run that does not ring.

        "resonance" is what the law takes, and "modes" are 1 / f^2 of the lowest modes.
        """
        picked, higher = np.full((len(observed), 4), np.nan), np.full((len(observed), self.modes, 4), np.nan)
        views = (_modes(observed, tuple(view), reference, self.hum_hz) for view in self.views.tolist())
        for row, found in enumerate(zip(*views, strict=True)):
            seen = np.array([_pick(modes, self.rule, self.fixed_hz, self.range_hz) for modes in found])
            picked[row] = _pooled(seen[~np.isnan(seen[:, 0])])
            if above := _from_fundamental(found[0], self.fixed_hz)[: self.modes]:
                higher[row, : len(above)] = above
        law, modes = _by_law(self.law, picked), _by_law("period_squared", higher)
        values, errors = ({"resonance": law[n][:, None], "modes": modes[n]} for n in (0, 1))
        return values, errors


def _modes(
    observed: Observations, view: View, reference: Reference | None, hum_hz: Sequence[float] | np.ndarray
) -> list[list[Mode]]:
    """Each run's modes in one `view`."""
    sensor, driver = view[0], reference if view[1] else None
    key = "modes", tuple(observed.sensors), sensor, driver and tuple(driver.clamp), tuple(hum_hz)
    for span in (span for span in observed.spans if key not in span.found):
        alone = sensor >= 0 and not (driver and len(driver.clamp))
        points, drive, fps = span.evenly(observed.sensors[[sensor]] if alone else observed.sensors)
        excited = driver.of(points, drive) if driver else None
        values = (points if alone or sensor < 0 else points[:, sensor]).reshape(len(points), -1)
        values = values[:, ~np.isnan(values[0])]
        usable = values.size and (excited is None or not np.isnan(excited[0]))
        span.found[key] = find_modes(without_hum(values, fps, hum_hz), fps, excited) if usable else []
    return [span.found[key] for span in observed.spans]


def _fixed_hz(modes: Sequence[list[Mode]], level: np.ndarray) -> np.ndarray:
    """The frequencies at which the runs of most `level`s (runs,) of the label have a mode."""
    hz, needed = (
        np.array([mode.frequency_hz for each in modes for mode in each]),
        max(2, 0.6 * (1 + level.max())),
    )
    level, fixed_hz = np.repeat(level, [len(each) for each in modes]), []
    while hz.size:
        lines = hz[:: max(1, len(hz) // 200)]
        shared = [len(set(level[abs(hz / line - 1) < _SAME])) for line in lines]
        if max(shared) < needed:
            break
        near = abs(hz / lines[np.argmax(shared)] - 1) < 2 * _SAME
        fixed_hz.append(np.median(hz[near]))
        hz, level = hz[~near], level[~near]
    return np.array(fixed_hz)


def _mains(lines_hz: np.ndarray) -> np.ndarray:
    """The harmonics of 50 and 60 Hz, up to the seventh, that are among `lines_hz`."""
    harmonics = np.unique(np.outer([50.0, 60.0], np.arange(1, 8)))
    return harmonics[(abs(lines_hz[:, None] / harmonics - 1) < _SAME).any(axis=0)]


def _candidates(
    modes: Sequence[list[Mode]], level: np.ndarray
) -> Iterator[tuple[np.ndarray, str, np.ndarray]]:
    """The frequencies passed over, the rule, and the mode (runs, 4) that it picks, wherever most runs have one."""
    fixed_hz = _fixed_hz(modes, level)
    # A light load may move a mode so little that it passes for fixed.
    for without, rule in product([fixed_hz, fixed_hz[:0]][: 1 + len(fixed_hz)], _RULES):
        picked = np.array([_pick(each, rule, without, _ANY_HZ) for each in modes])
        if np.mean(known := ~np.isnan(picked[:, 0])) >= _FOUND_SHARE:
            yield without, rule, picked
            jumps = abs(np.log(picked[:, 0] / np.median(picked[known, 0]))) > np.log(_JUMP)
            if jumps.any() and np.mean(known & ~jumps) >= _FOUND_SHARE:
                yield without, rule, np.where(jumps[:, None], np.nan, picked)


def _upwards(modes: list[Mode], lowest_hz: float, fixed_hz: np.ndarray) -> list[Mode]:
    return [
        m for m in modes if m.frequency_hz >= lowest_hz and all(abs(m.frequency_hz / fixed_hz - 1) > _SAME)
    ]


def _pick(modes: list[Mode], rule: str, fixed_hz: np.ndarray, range_hz: np.ndarray) -> Mode:
    modes = [mode for mode in _upwards(modes, 0, fixed_hz) if mode.frequency_hz <= range_hz[1]]
    if rule == "second":
        return modes[1] if len(modes) > 1 else _NONE
    # A lone peak below the range is the mode under a far heavier load. One above it is a higher mode.
    modes = _upwards(modes, range_hz[0], fixed_hz) or modes
    # A lower peak is the fundamental unless it is far fainter.
    slope = {"fundamental": 3, "strongest": 0, "lowest": 1000}[rule]
    return min(
        modes, key=lambda mode: slope * np.log(mode.frequency_hz) - np.log(mode.contrast), default=_NONE
    )


def _from_fundamental(modes: list[Mode], fixed_hz: np.ndarray) -> list[Mode]:
    return _upwards(modes, _pick(modes, "fundamental", fixed_hz, _ANY_HZ).frequency_hz, fixed_hz)


def _pooled(seen: np.ndarray) -> np.ndarray:
    """One mode from several views (views, 4) of it. The precise ones count most, and a stray one not at all."""
    if not len(seen):
        return np.array(_NONE)
    alike = abs(seen[:, :1] / seen[:, 0] - 1) < 10 * _SAME
    weights = alike[(alike @ np.log(seen[:, 3])).argmax()] / (seen[:, 2] + 1e-9 * seen[:, 0]) ** 2
    return weights @ seen / weights.sum()


def _by_law(law: str, modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the `law` takes of `modes` (..., 4), and its standard error."""
    hz, std_hz = modes[..., 0], _UNDERSTATED * modes[..., 2]
    if law == "decay":
        return modes[..., 1], 2 * np.pi * std_hz
    power = {"period_squared": -2, "frequency": 1, "frequency_squared": 2}[law]
    return hz**power, abs(power) * hz ** (power - 1) * std_hz


def _unexplained(values: np.ndarray, std: np.ndarray, outputs: np.ndarray) -> float:
    """The share of the spread of `values` (runs,) that is noise or does not follow the `outputs`, with handicaps."""
    known, is_number = ~np.isnan(values), outputs.shape[1] == 1
    design = np.column_stack([np.ones(known.sum()), outputs[known] - outputs[known].mean(axis=0)])
    terms, _, rank, _ = np.linalg.lstsq(design, values[known], rcond=1e-12)
    if rank < 2:
        return np.inf
    scatter = ((design @ terms - values[known]) ** 2).sum() / max(1, known.sum() - rank)
    share = np.sqrt((scatter + np.median(std[known]) ** 2) / (values[known].var() + 1e-300))
    floor = _CHANCE / (1 + len(np.unique(outputs[known], axis=0)) - rank) ** 2
    # Each law rises with what it stands for.
    against = 3 if is_number and terms[1] < 0 else 1
    return float(against * max(share, floor) / known.mean() ** 2)
