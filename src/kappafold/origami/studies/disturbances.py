"""Weighing after something has changed since training: the camera, the creases, or the payload's position."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kappafold.origami.labels import Label
from kappafold.origami.readout.methods import Windowed
from kappafold.origami.recording import Recording
from kappafold.origami.signals import Run
from kappafold.origami.simulation.camera import Camera
from kappafold.origami.simulation.drives import Shaker, Sine
from kappafold.origami.simulation.material import Paper
from kappafold.origami.simulation.mechanics.mechanism import Mechanism
from kappafold.origami.simulation.payload import Payload
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.simulate import simulate_many
from kappafold.origami.simulation.statics import sag
from kappafold.origami.studies.data import StudyData, fit_and_apply
from kappafold.origami.studies.results import Skipped, Task, rmse

SHIFT, TURN_DEG, ZOOM = (3.0, 4.0), 1.0, 1.02
DRIFT_DEG, CREEP = -2.0, 0.15
_USUAL_HZ = 4.0
# A hinge that rests at less than this is no fold, but a facet's diagonal.
_FLAT = np.radians(1)


@dataclass(frozen=True, eq=False, repr=False)
class AgedSheet(Sheet):
    """A sheet whose hinges now rest at other angles.

    Attributes:
        drift_deg: How much further each fold, or all of them, is shut. A negative angle opens it.
        creep, left_under: Each hinge has kept this share of its turn under this payload and the sheet's weight.
    """

    drift_deg: Any = DRIFT_DEG
    creep: float = CREEP
    left_under: Payload | None = None

    @classmethod
    def of(cls, sheet: Sheet, **ageing: Any) -> "AgedSheet":
        """`sheet` after that ageing."""
        return cls(**_shape_of(sheet), **ageing)

    @cached_property
    def mechanism(self) -> Mechanism:
        """Its bars and hinges, as simulated."""
        fresh = Sheet(**_shape_of(self))
        rest = fresh.mechanism.rest_angle
        loaded = fresh.mechanism.fold_angles(sag(fresh, self.left_under).positions_mm / 1e3)
        drift = np.radians(self.drift_deg) * np.sign(rest) * (abs(rest) > _FLAT)
        return fresh.mechanism.resting_at(rest + drift + self.creep * (loaded - rest))


class _Test(NamedTuple):
    """A row of the table: its runs, which of the campaign's they stand for, and whether position is a label."""

    runs: list[Any]
    rows: np.ndarray
    labelled: bool = False


def moved_camera(run: Recording, about: np.ndarray) -> Recording:
    """`run` as a camera sees it that is shifted, and turned and zoomed `about` a point (axes,) of the picture."""
    up = "xyz".index(run.up[-1])
    plane, points = [int(up == 0), up], ZOOM * (run.positions - about)
    turned = points[..., plane] @ [1, 1j] * np.exp(1j * np.radians(TURN_DEG)) + complex(*SHIFT)
    points[..., plane] = np.stack([turned.real, turned.imag], axis=-1)
    return run.processed({"step": "move_camera"}, positions=about + points)


def disturbances(data: StudyData, drift_deg: Any = DRIFT_DEG) -> Task:
    """The mass after each disturbance, by readouts that were trained before it."""
    mass, position = data.need("mass", 3), data.position
    if not (frequencies := data.frequency.levels()).size:
        raise Skipped(f"The runs that it needs have no {data.frequency.name}.")
    hz = max(frequencies, key=lambda hz: (data.frequency.among(hz).sum(), -abs(hz - _USUAL_HZ)))
    here = data.frequency.among(hz)
    masses, places = mass.levels(here), position.levels(here)
    taught, trained_at = np.union1d(masses[::2], masses[-1:]), places[::2] if len(places) > 2 else places
    new = here & mass.among(np.setdiff1d(masses, taught))
    train, same = (runs & position.among(trained_at) for runs in (here & mass.among(taught), new))
    between = new & position.among(places[1:-1:2])
    if len(mass.levels(train)) < 2 or not same.any():
        raise Skipped(f"It needs three values of {mass.name} at one position and frequency.")

    def runs_of(rows: np.ndarray) -> list[Any]:
        return [data.campaign[int(row)] for row in data.steady[rows]]

    sheet = _simulated_sheet(data, runs_of(train | same | between))
    aged = sheet and AgedSheet.of(
        sheet, drift_deg=drift_deg, left_under=Payload(np.median(masses), _payloads(runs_of(same)[0])[0].at)
    )

    def tests(runs: list[Any], elsewhere: list[Any], drifted: list[Any]) -> dict[str, _Test]:
        about = np.nanmean(runs[0].positions, axis=(0, 1)) if data.campaign.has_markers else None
        table = {
            "nothing changes": _Test(runs, same),
            "moved camera": _Test([moved_camera(run, about) for run in runs if about is not None], same),
            "aged creases": _Test(drifted, same),
            "new position": _Test(elsewhere, between),
            "new position, labelled": _Test(elsewhere, between, labelled=True),
        }
        return {name: test for name, test in table.items() if test.runs}

    shaken = tests(runs_of(same), runs_of(between), _simulated_again(runs_of(same), aged) if aged else [])
    if len(shaken) < 2:
        raise Skipped("It needs markers, or three positions.")
    methods = ("linear", "default", "pose")
    found = _estimates(data, methods, runs_of(train), train, shaken)
    if sheet and aged:
        still = (
            _at_rest(runs_of(rows), each) for rows, each in ((same, sheet), (between, sheet), (same, aged))
        )
        off = _estimates(data, ["default"], _at_rest(runs_of(train), sheet), train, tests(*still))
        found = {name: found[name] | {"shaker_off": off[name]["default"]} for name in found}
    scores = [rmse(name, mass.unit, found[name], mass.values[shaken[name].rows]) for name in found]
    errors = {readout: [score.values[readout] for score in scores] for readout in scores[0].values}
    at = f", with the payload at {position.text(*trained_at)}" if "position" in data.roles else ""
    told = _in_words(data.setup.unit, drift_deg)
    setup = (
        f"Each readout is trained once on {mass.text(*taught)}{data.where(frequency=hz)}{at}, and tested on the "
        f"masses between them. {' '.join(told[name] for name in found if name in told)}"
    )
    details = {"unit": mass.unit, "by": "after training", "levels": list(found), "rmse": errors}
    return Task("Disturbances", setup.strip(), scores, details)


def _in_words(unit: Any, drift_deg: Any) -> dict[str, str]:
    return {
        "moved camera": f"The camera is shifted by {np.hypot(*SHIFT):g} {unit}, turned by {TURN_DEG:g}° "
        f"and zoomed by {ZOOM - 1:.0%}, which is computed from the same runs, with no reference markers.",
        "aged creases": f"The creases drift by {np.abs(drift_deg).max():g}°, and creep by {CREEP:.0%} of their turn "
        "under the middle mass. With the shaker off, the default readout is trained and tested on the sheet at rest.",
        "new position": "A new position is one between the trained ones. The readout is trained on the mass alone or, "
        "if labelled, on the position too.",
    }


def _estimates(
    data: StudyData,
    methods: Sequence[str],
    training: Sequence[Run],
    train: np.ndarray,
    tests: dict[str, _Test],
) -> dict[str, dict[str, np.ndarray]]:
    """For each of the `tests`, each method's masses after it has learned from the runs `training`."""

    def windowed(runs: Sequence[Run]) -> Windowed:
        return Windowed(list(map(data.setup.trimmed, runs)), data.windowed.windows)

    learned = windowed(training)
    found: dict[str, dict[str, np.ndarray]] = {name: {} for name in tests}
    for labelled in False, True:
        if names := [name for name, test in tests.items() if test.labelled == labelled]:
            tested = windowed([run for name in names for run in tests[name].runs])
            ends = np.cumsum([len(tests[name].runs) for name in names])
            others: list[Label] = [data.position[train]] * labelled
            for method in methods:
                values = fit_and_apply(
                    method,
                    learned.samples(method),
                    data.mass[train],
                    learned.sources,
                    tested.samples(method),
                    others,
                )
                for name, part in zip(names, np.split(values, ends[:-1]), strict=True):
                    found[name][method] = part
    return found


def _shape_of(sheet: Sheet) -> dict[str, Any]:
    return {name: getattr(sheet, name) for name in Sheet.__dataclass_fields__}


def _simulated_sheet(data: StudyData, runs: Sequence[Run]) -> Sheet | None:
    """The campaign's sheet, if its `runs` come straight from the simulator, under sines."""
    fields = data.campaign.made_with.get("sheet")
    if not isinstance(fields, dict) or not all(
        [step.get("step") for step in run.history] == ["simulate"]
        and run.history[0]["drive"]["kind"] == "Sine"
        for run in runs
    ):
        return None
    return replace(Sheet(**fields), paper=Paper(**fields["paper"]))


def _payloads(run: Run) -> list[Payload]:
    return [Payload(**each) for each in run.history[0]["payloads"]]


def _simulated_again(runs: Sequence[Run], sheet: Sheet) -> list[Recording]:
    """The same loads and drives on another `sheet`."""
    made = runs[0].history[0]
    sines = [{key: value for key, value in run.history[0]["drive"].items() if key != "kind"} for run in runs]
    return simulate_many(
        sheet,
        [(Sine(**sine), _payloads(run)) for sine, run in zip(sines, runs, strict=True)],
        duration_s=runs[0].duration_s,
        camera=Camera(**made["camera"]),
        shaker=Shaker(**made["shaker"]),
        gravity_m_s2=made["gravity_m_s2"],
        seed=made["seed"] + 1,
        workers=1,
    )


def _at_rest(runs: Sequence[Recording], sheet: Sheet) -> list[Recording]:
    """The same loads on `sheet`, filmed for as long with the shaker off."""
    filmed = []
    for run in runs:
        made, frames = run.history[0], len(run.time_s)
        pose = sag(sheet, _payloads(run), gravity_m_s2=made["gravity_m_s2"]).positions_mm
        seen = Camera(**made["camera"]).observe(
            np.broadcast_to(pose, (frames, *pose.shape)), int(run.source, 16)
        )
        filmed.append(run.processed({"step": "stop_shaker"}, positions=seen, drive=None))
    return filmed
