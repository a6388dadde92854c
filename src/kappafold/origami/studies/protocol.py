"""Wang and Li's own experiments, run with their readout on a campaign that has just their conditions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from kappafold.origami.labels import Label
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.simulation.mounting import PLACE_NAMES
from kappafold.origami.studies.data import ALL, Markers, StudyData
from kappafold.origami.studies.recognition import SequenceTrial
from kappafold.origami.studies.results import Skipped
from kappafold.origami.studies.wang_li import Condition

SEVEN_HZ = (1, 1.5, 2, 3.5, 4, 5.5, 6)
SIDES_HZ = (1, 3, 5)
HEAVY_G, LIGHT_G, BETWEEN_G = range(8, 18), range(3, 7), range(4, 16)
WEIGHT_AND_SIDE = [(16, "b", 3), (9, "b", 3), (9, "g", 3), (11, "c", 3)]
WEIGHT_AND_FREQUENCY = [(6, "a", 2), (6, "a", 6), (9, "a", 4), (9, "a", 6)]
FITTED_CONDITIONS = sorted({*product(range(3, 17), "a", SEVEN_HZ), *product(HEAVY_G, PLACE_NAMES, SIDES_HZ)})
"""The runs behind the claims that the "fitted" rig was chosen to meet."""


class Protocol:
    """The paper's experiments on `data`. Each raises `Skipped` unless the campaign has all of its runs."""

    def __init__(self, data: StudyData, trials: Mapping[str, Sequence[SequenceTrial]]) -> None:
        self.data, self._trials = data, trials
        position = data.position
        names = [str(name).strip().lower() for name in position.classes]
        if len(names) == len(PLACE_NAMES) and position.places is not None:
            names = list(PLACE_NAMES)
        places = np.array([*names, ""])[np.nan_to_num(position.values, nan=-1).astype(int)]
        self._side = replace(position, values=np.where(np.isin(places, list("abcd")), -1.0, 1.0), classes=())
        grams = data.mass.values if data.mass.unit in ("g", "") else np.full(len(places), np.nan)
        self._rows: dict[Condition, list[int]] = {}
        for row, condition in enumerate(
            zip(grams.tolist(), places.tolist(), data.frequency.values.tolist(), strict=True)
        ):
            self._rows.setdefault(condition, []).append(row)

    def weighed(
        self,
        hz: float,
        place: str = "a",
        second_g: int = 16,
        masses_g: Iterable[int] = BETWEEN_G,
        markers: Markers = ALL,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The estimates and the true values of `masses_g`, after training on 3 g and one other mass."""
        train, test = (product(each, place, [hz]) for each in ((3, second_g), masses_g))
        return self._read(self.data.mass, train, test, markers)

    def sides_right(self, hz: float, masses_g: Iterable[int]) -> float:
        """The percentage of right sides at b to g, with a readout for each mass that was trained at a and h."""
        found = [
            self._read(self._side, product([g], "ah", [hz]), product([g], "bcdefg", [hz])) for g in masses_g
        ]
        estimates, truth = np.hstack(found)
        return float(100 * np.mean(np.sign(estimates) == truth))

    def weight_and_side(self) -> tuple[np.ndarray, np.ndarray]:
        """For the paper's four cases, the masses' relative errors and whether the sides are right."""
        train = list(product((8, 17), "ah", [3]))
        (grams, truth), (side, true_side) = (
            self._read(each, train, WEIGHT_AND_SIDE) for each in (self.data.mass, self._side)
        )
        return grams / truth - 1, np.sign(side) == true_side

    def weight_and_frequency(self) -> tuple[np.ndarray, np.ndarray]:
        """For the paper's four cases, the errors in g and in Hz."""
        train = list(product((3, 15), "a", (2, 4, 6)))
        mass, frequency = (
            self._read(each, train, WEIGHT_AND_FREQUENCY) for each in (self.data.mass, self.data.frequency)
        )
        return np.subtract(*mass), np.subtract(*frequency)

    def trial(self, role: str, mass_g: float = 6) -> SequenceTrial:
        """The sequence of three frequencies or amplitudes under a payload."""
        for trial in self._trials.get(role, ()):
            if trial.mass == mass_g and len(trial.taught.levels()) == 3:
                return trial
        raise Skipped(f"No sequence of three levels of {role} has {mass_g:g} g.")

    @property
    def bottom_four(self) -> np.ndarray:
        """The four lowest markers."""
        return np.sort(np.argsort(seen_mean(self.data.windowed.runs[0].vertical, axis=0))[:4])

    def _read(
        self, label: Label, train: Iterable[Condition], test: Iterable[Condition], markers: Markers = ALL
    ) -> tuple[np.ndarray, np.ndarray]:
        masks = self._runs(train), self._runs(test)
        estimates = self.data.estimate("linear", label, *masks, markers)
        if np.isnan(estimates).any():
            raise Skipped("Too many markers are hidden for the paper's readout.")
        return estimates, label.values[masks[1]]

    def _runs(self, conditions: Iterable[Condition]) -> np.ndarray:
        mask = np.zeros(len(self.data.steady), bool)
        for mass_g, place, hz in conditions:
            if (mass_g, place, hz) not in self._rows:
                raise Skipped(f"No run has {mass_g:g} g at {place} and {hz:g} Hz.")
            mask[self._rows[mass_g, place, hz]] = True
        return mask
