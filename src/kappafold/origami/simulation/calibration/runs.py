"""A campaign's runs as a calibration needs them: the load of each, and the tracks of the sheet's markers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.campaign import Campaign
from kappafold.origami.labels import Label, find_columns
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.recording import Recording
from kappafold.origami.simulation.payload import Payload
from kappafold.origami.simulation.sheet import Sheet

_GRAMS = {"": 1.0, "g": 1.0, "kg": 1e3, "mg": 1e-3}
_FEWEST_MARKERS, _FEWEST_FRAMES = 6, 25
_LONGEST_S = 60.0


@dataclass(frozen=True, eq=False)
class Measured:
    """One tracked run.

    Attributes:
        name: What to call it in a message.
        frequency_hz: Its label, or NaN.
        time_s: (T,) from 0.
        positions: (T, vertices, axes) in the picture, with NaN where a vertex was not seen.
    """

    name: str
    payload: Payload | None
    frequency_hz: float
    time_s: np.ndarray
    positions: np.ndarray

    @property
    def pose(self) -> np.ndarray:
        """(vertices, axes) the mean positions."""
        return seen_mean(self.positions, axis=0)


def measured_runs(sheet: Sheet, campaign: Campaign, columns: Mapping[str, str]) -> list[Measured]:
    """The campaign's runs, or an error that says why they cannot calibrate `sheet`."""
    if not isinstance(campaign, Campaign) or not len(campaign):
        raise InputError(
            "A calibration needs a Campaign of runs, labelled with each payload's mass and position."
        )
    found, runs = find_columns(campaign.labels, columns), []
    if "mass" not in found:
        raise InputError(
            "No column gives the mass. Name it with --column mass=NAME, and write 0 for no payload."
        )
    mass, frequency = (_numbers(campaign, found.get(role)) for role in ("mass", "frequency"))
    if mass.classes or mass.unit not in _GRAMS:
        raise InputError(f"The column {mass.name} must hold numbers in g, kg or mg.")
    places = campaign.labels[found["position"]] if "position" in found else [""] * len(campaign)
    for row, run in enumerate(campaign):
        file = campaign.labels["file"][row] if "file" in campaign.labels else ""
        name = f"Run {row + 1}{f' ({file})' if file else ''}"
        try:
            payload = _payload(sheet, float(mass.values[row]) * _GRAMS[mass.unit], places[row])
            run = _checked(run, campaign[0]).between(end_s=run.time_s[0] + _LONGEST_S)
            positions = _by_vertex(sheet, run)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        hz = np.nan if frequency.classes else float(frequency.values[row])
        if hz >= run.fps / 2:
            raise InputError(
                f"{name}: {run.fps:.4g} frames a second cannot follow {hz:g} Hz. Film faster, or give a "
                "slow-motion clip its true frame rate with fps (--fps)."
            )
        runs.append(Measured(name, payload, hz, run.time_s - run.time_s[0], positions))
    return runs


def _numbers(campaign: Campaign, column: str | None) -> Label:
    count = len(campaign)
    return Label.of(column, campaign.labels[column], count) if column else Label("", np.full(count, np.nan))


def _payload(sheet: Sheet, mass_g: float, place: object) -> Payload | None:
    if np.isnan(mass_g):
        raise InputError("Its mass is not given. Write 0 for no payload.")
    if mass_g == 0:
        return None
    if not (typed := f"{place:g}" if isinstance(place, float) else str(place).strip()).replace("nan", ""):
        raise InputError(
            "Its payload's position is not given. Add a position column, with a place or a marker."
        )
    names = {name.casefold(): name for name in (*sheet.markers, *sheet.places)}
    payload = Payload(mass_g, names.get(typed.casefold(), typed))
    sheet.masses_kg(payload)  # refuses a place that the sheet lacks
    return payload


def _checked(run: Recording, first: Recording) -> Recording:
    if not isinstance(run, Recording):
        raise InputError("It holds plain channels, and a calibration needs the markers' positions.")
    kinds = [f"{each.positions.shape[2]}D in {each.unit} with {each.up} up" for each in (run, first)]
    if kinds[0] != kinds[1]:
        raise InputError(f"It is {kinds[0]}, and the first run is {kinds[1]}. Give runs from one camera.")
    if len(run.time_s) < _FEWEST_FRAMES:
        raise InputError(f"It has {len(run.time_s)} frames, and a calibration needs {_FEWEST_FRAMES}.")
    return run


def _by_vertex(sheet: Sheet, run: Recording) -> np.ndarray:
    names = [name for name in sheet.markers if name in run.markers]
    positions = np.full((len(run.time_s), len(sheet.markers), run.positions.shape[2]), np.nan)
    positions[:, np.isin(sheet.markers, names)] = run.positions[:, run.indices(names)] if names else 0
    positions[np.isnan(positions).any(axis=2)] = np.nan
    seen = ~np.isnan(positions[:, :, 0])
    if (count := seen.any(axis=0).sum()) < _FEWEST_MARKERS:
        raise InputError(
            f"It shows {count} of the sheet's markers, m1 to {sheet.markers[-1]}, and a calibration needs "
            f"{_FEWEST_MARKERS}. Name its markers as the sheet's vertices."
        )
    if seen[:, ~sheet.free].any(axis=1).mean() < 0.5:
        raise InputError(
            f"The clamped markers ({', '.join(sheet.clamped)}) tell how the shaker moved, and most frames show none."
        )
    return positions
