"""What a calibration finds, and runs that are simulated with it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kappafold._core.display import Plotted
from kappafold._core.errors import InputError
from kappafold.origami.campaign import Campaign
from kappafold.origami.preparation import settings_of
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.recording import Recording
from kappafold.origami.simulation.calibration.misfit import Parts, rms
from kappafold.origami.simulation.calibration.model import (
    FOLD,
    LEAN,
    MATERIAL,
    NEARNESS,
    SCALE,
    TURN,
    Model,
)
from kappafold.origami.simulation.calibration.runs import Measured
from kappafold.origami.simulation.calibration.table import Table
from kappafold.origami.simulation.camera import Camera
from kappafold.origami.simulation.drives import Drive, Shaker, Sine
from kappafold.origami.simulation.payload import Payload
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.sweep import simulate_campaign

# A camera this many sheets away has no perspective that a tracker could see.
_DISTANT = 200
_MASSES = 8
_SHAPE = ("fold_ratio", "lean_right_deg", "lean_back_deg")
_NAMES = (*MATERIAL, *_SHAPE, "yaw_deg", "pitch_deg", "roll_deg", "scale", "distance_mm")


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Plotted):
    """A sheet, shaker and camera that move and see as the measured ones do.

    Attributes:
        parameters: The paper's `modulus_gpa`, `crease_ratio` and `damping_per_s`. The `fold_ratio` of its creases'
            angles to the given sheet's, and its `lean_right_deg` and `lean_back_deg`. The camera's `yaw_deg`,
            `pitch_deg`, `roll_deg`, `scale` (the runs' unit for a millimetre) and `distance_mm` (infinite from afar).
        std: Their standard errors. They cover noise and the misfit, but not an error in what was taken as true.
        residual_mm: The RMS difference between measured and simulated coordinates.
        run_residuals_mm: The same for each run that was used, by its name.
        offset_mm: The RMS of the markers' fixed offsets from their vertices, which `camera` adds.
        payloads, drives: For each of those runs, its load, and the sine that the shaker delivered, if it was one.
    """

    _VIEW = "origami.calibration"

    sheet: Sheet
    camera: Camera = field(repr=False)
    shaker: Shaker
    parameters: dict[str, float]
    std: dict[str, float]
    residual_mm: float
    run_residuals_mm: dict[str, float]
    offset_mm: float
    payloads: tuple[Payload | None, ...] = field(repr=False)
    drives: tuple[Sine | None, ...] = field(repr=False)
    _like: Recording = field(repr=False)

    @property
    def figures(self) -> dict[str, Any]:
        """All but the sheet's shape, as the command's JSON holds it."""
        names = (
            "parameters",
            "std",
            "residual_mm",
            "run_residuals_mm",
            "offset_mm",
            "drives",
            "shaker",
            "camera",
        )
        return {name: getattr(self, name) for name in names}

    def simulate(
        self,
        *,
        masses_g: Iterable[float] | None = None,
        positions: Iterable[str] | None = None,
        drives: Iterable[Drive] | None = None,
        seed: int = 0,
        **options: Any,
    ) -> Campaign:
        """`simulate_campaign` with this sheet, shaker and camera, so that a readout trained on it takes real runs.

        The runs have the measured runs' markers and tracking settings. By default they span the measured masses in
        eight steps, at each measured position and under each measured sine.
        """
        loads = list(filter(None, self.payloads))
        if masses_g is None:
            measured = [payload.mass_g if payload else 0 for payload in self.payloads]
            masses_g = np.unique(np.linspace(min(measured), max(measured), _MASSES).round(2)).tolist()
        if positions is None:
            positions = dict.fromkeys(load.at for load in loads) or ["a"]
        drives = _distinct(self.drives) if drives is None else list(drives)
        if not drives:
            raise InputError(
                "No measured run was driven by a sine. Give the drives (--frequency and --amplitude)."
            )
        options = {"camera": self.camera, "shaker": self.shaker, "seed": seed} | options
        campaign = simulate_campaign(
            self.sheet, masses_g=masses_g, positions=positions, drives=drives, **options
        )
        like, random = self._like, np.random.default_rng(seed)
        step = {"step": "calibrate", "parameters": self.parameters, "settings": settings_of(like)}
        others = [name for name in like.markers if name not in self.sheet.markers]
        fixed = seen_mean(like.positions[:, like.indices(others)], axis=0)

        def as_tracked(run: Recording) -> Recording:
            noise = random.normal(
                0, self.camera.scale * self.camera.noise_mm, (len(run.time_s), *fixed.shape)
            )
            positions = np.concatenate([run.positions, fixed + noise], axis=1)
            whole = run.processed(step, positions=positions, markers=(*run.markers, *others), drive=None)
            return whole if whole.markers == like.markers else whole.select(like.markers)

        edges = [edge for edge in campaign.edges if set(edge) <= set(like.markers)]
        clamped = [name for name in campaign.clamped if name in like.markers]
        return replace(
            campaign, runs=tuple(map(as_tracked, campaign)), edges=tuple(edges), clamped=tuple(clamped)
        )


def summarise(
    model: Model,
    unknowns: np.ndarray,
    spread: np.ndarray,
    parts: Parts,
    axis: int,
    runs: Sequence[Measured],
    tables: Sequence[Table],
    like: Recording,
) -> Calibration:
    """The calibration for fitted `unknowns`, whose covariance is `spread` and whose misfit is `parts`."""
    sheet, errors, scale = (
        model.sheet_at(unknowns),
        np.sqrt(spread.diagonal()),
        float(np.exp(unknowns[SCALE])),
    )
    distance_mm = model.sheet.size_mm / unknowns[NEARNESS] if unknowns[NEARNESS] > 1 / _DISTANT else np.inf
    turn_deg = (np.degrees(unknowns[TURN]) + 180) % 360 - 180
    ratios = [*(getattr(sheet.paper, name) for name in MATERIAL), np.exp(unknowns[FOLD])]
    values = np.array([*ratios, *np.degrees(unknowns[LEAN]), *turn_deg, scale, distance_mm])
    slopes = [*ratios, *np.degrees(np.ones(5)), scale, distance_mm**2 / model.sheet.size_mm]
    camera = replace(
        model.camera,
        noise_mm=parts.noise,
        distance_mm=distance_mm if np.isfinite(distance_mm) else None,
        aim_mm=tuple(model.aim_mm(unknowns)),
        turn_deg=tuple(turn_deg),
        scale=scale,
        centre=scale * np.median(parts.shifts, axis=0),
        offsets=scale * np.nan_to_num(parts.offsets),
    )
    return Calibration(
        sheet=sheet,
        camera=camera,
        shaker=Shaker(axis="xyz"[axis]),
        parameters=dict(zip(_NAMES, values.tolist(), strict=True)),
        std=dict(zip(_NAMES, (slopes * errors[: len(values)]).tolist(), strict=True)),
        residual_mm=rms(parts.by_run),
        run_residuals_mm=dict(zip((run.name for run in runs), parts.by_run.tolist(), strict=True)),
        offset_mm=rms(parts.offsets),
        payloads=tuple(run.payload for run in runs),
        drives=tuple(table.sine for table in tables),
        _like=like,
    )


def _distinct(sines: Iterable[Sine | None]) -> list[Sine]:
    """One sine for each setting of the shaker, to three digits."""
    found: list[Sine] = []
    for sine in filter(None, sines):
        pair = sine.frequency_hz, sine.amplitude_mm
        if not any(
            np.allclose(pair, (each.frequency_hz, each.amplitude_mm), rtol=(0.01, 0.05)) for each in found
        ):
            found.append(Sine(*(float(f"{value:.3g}") for value in pair)))
    return found
