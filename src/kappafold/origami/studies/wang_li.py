"""Wang and Li's experiments as a simulated campaign."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

import numpy as np

from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.origami.campaign import Campaign
from kappafold.origami.simulation import rigs
from kappafold.origami.simulation.drives import Sine, SineSequence
from kappafold.origami.simulation.payload import Payload
from kappafold.origami.simulation.rigs import Rig
from kappafold.origami.simulation.simulate import simulate_many
from kappafold.origami.simulation.sweep import labels_of

Condition = tuple[float, str, float]
"""A payload's mass in g, its place, and the frequency in Hz."""

# The seven frequencies of the paper's 896 runs, and the 3 and 5 Hz that its tasks use besides.
_FULL = (range(3, 19), "abcdefgh", (1, 1.5, 2, 3, 3.5, 4, 5, 5.5, 6))
_QUICK = ((3, 6, 9, 12, 15), "acfh", (2, 4, 6))


def paper_campaign(
    *,
    rig: str | Rig = "fitted",
    quick: bool = False,
    seed: int = 0,
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: Progress = silent,
) -> Campaign:
    """Simulate every payload and drive that the paper's tasks need.

    That is 16 masses x 8 positions x 9 frequencies for 15 s each, and sequences of frequencies and of amplitudes
    under 3, 6 and 9 g. `quick` makes it 5 x 4 x 3, and halves the sequences.

    Args:
        rig: A `Rig`, or the name of one. The default is fitted to the paper's results, and "plain" is not.
    """
    jobs: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "progress": progress}
    return experiments(rig, product(*(_QUICK if quick else _FULL)), (3, 6, 9), quick=quick, seed=seed, **jobs)


def experiments(
    rig: str | Rig,
    conditions: Iterable[Condition],
    sequence_masses_g: Sequence[float],
    *,
    quick: bool = False,
    duration_s: float = 15.0,
    seed: int = 0,
    **jobs: Any,
) -> Campaign:
    """A steady run of `duration_s` for each of `conditions`, and the two sequences under each of the other masses."""
    name, rig = (None, rig) if isinstance(rig, Rig) else (str(rig).lower(), rigs.rig(rig))
    sheet, stroke_mm, random = rig.sheet, rig.amplitude_mm, np.random.default_rng(seed)
    levels = {
        "frequency": [Sine(hz, stroke_mm) for hz in (4, 2, 6)],
        "amplitude": [Sine(4, stroke_mm * level / 2) for level in (2, 1, 4)],
    }
    grid = [(Sine(hz, stroke_mm), Payload(mass_g, at)) for mass_g, at, hz in conditions]
    plans = {
        role: _sequence(sines, 6 if quick else 12, rig.camera.fps, random) for role, sines in levels.items()
    }
    sequences = [(role, Payload(mass_g, "a")) for role in plans for mass_g in sequence_masses_g]
    options: dict[str, Any] = {"camera": rig.camera, "shaker": rig.shaker}
    kept = simulate_many(sheet, grid, duration_s=duration_s, seed=2 * seed, **options, **jobs)
    changing = [(SineSequence(plans[role]), payload) for role, payload in sequences]
    runs = simulate_many(sheet, changing, seed=2 * seed + 1, **options, **jobs)

    # Each part of a sequence is a row of its own, as in a laboratory's sheet.
    parts = [("", np.nan, np.nan)] * len(grid)
    for (role, payload), run in zip(sequences, runs, strict=True):
        edges = np.cumsum([0, *(part_s for _, part_s in plans[role])])
        for (drive, _), start_s, end_s in zip(plans[role], edges, edges[1:], strict=False):
            grid.append((drive, payload))
            kept.append(run.between(start_s, end_s))
            parts.append((f"{role} sequence under {payload.mass_g:g} g", start_s, end_s))
    labels = labels_of(grid) | dict(zip(("file", "start_s", "end_s"), zip(*parts, strict=True), strict=True))
    made_with = {
        "design": "paper",
        "rig": name,
        "quick": quick,
        "seed": seed,
        "sheet": asdict(sheet),
        **options,
    }
    return Campaign(kept, labels, edges=sheet.edges, clamped=sheet.clamped, made_with=made_with)


def _sequence(
    levels: list[Sine], changes: int, fps: float, random: np.random.Generator
) -> list[tuple[Sine, float]]:
    """Each level for 5 s, to train on, and then a random other level for 2 to 5 s, again and again."""
    order = (len(levels) - 1 + random.integers(1, len(levels), changes).cumsum()) % len(levels)
    durations_s = random.integers(round(2 * fps), round(5 * fps), changes) / fps
    tests = [(levels[level], float(duration_s)) for level, duration_s in zip(order, durations_s, strict=True)]
    return [*((level, 5.0) for level in levels), *tests]
