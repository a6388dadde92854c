"""Wang and Li's experiments as a simulated campaign."""

from itertools import product
from typing import Any

import numpy as np

from kappafold._core.jobs import Scheduler
from kappafold._core.progress import Progress, silent
from kappafold.origami.campaign import Campaign
from kappafold.origami.simulation.camera import Camera
from kappafold.origami.simulation.drives import Shaker, Sine, SineSequence
from kappafold.origami.simulation.miura import miura
from kappafold.origami.simulation.payload import Payload
from kappafold.origami.simulation.simulate import simulate_many
from kappafold.origami.simulation.sweep import labels_of

AMPLITUDE_MM = 4.0
"""The paper's "level 2". It gives no strokes, so levels 1, 2 and 4 are 2, 4 and 8 mm here."""

_NOISE_MM = 0.1
_FPS = 25
# The paper's shaker lost stroke towards 6 Hz. With this corner, 57% of it is left there.
_SHAKER_CORNER_HZ = 5.0
# The seven of the paper's 896 runs, and the 3 and 5 Hz that its tasks use besides.
_FULL = (range(3, 19), "abcdefgh", (1, 1.5, 2, 3, 3.5, 4, 5, 5.5, 6))
_QUICK = ((3, 6, 9, 12, 15), "acfh", (2, 4, 6))
_LEVELS = {
    "frequency": [Sine(frequency_hz, AMPLITUDE_MM) for frequency_hz in (4, 2, 6)],
    "amplitude": [Sine(4, AMPLITUDE_MM * level / 2) for level in (2, 1, 4)],
}


def paper_campaign(
    *,
    quick: bool = False,
    seed: int = 0,
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: Progress = silent,
) -> Campaign:
    """Simulate the paper's sheet under every payload and drive that its tasks need.

    That is 16 masses x 8 positions x 9 frequencies for 15 s each, and sequences of frequencies and of amplitudes
    under 3, 6 and 9 g, all filmed at 25 frames a second with 0.1 mm of noise. `quick` makes it 5 x 4 x 3.
    """
    sheet, random = miura(), np.random.default_rng(seed)
    options: dict[str, Any] = {
        "camera": Camera(fps=_FPS, noise_mm=_NOISE_MM),
        "shaker": Shaker(corner_hz=_SHAKER_CORNER_HZ),
    }
    conditions = product(*(_QUICK if quick else _FULL))
    grid = [(Sine(hz, AMPLITUDE_MM), Payload(mass_g, at)) for mass_g, at, hz in conditions]
    plans = {role: _sequence(levels, 6 if quick else 12, random) for role, levels in _LEVELS.items()}
    sequences = [(role, Payload(mass_g, "a")) for role in plans for mass_g in (3, 6, 9)]
    cases: list[Any] = [*grid, *((SineSequence(plans[role]), payload) for role, payload in sequences)]
    runs = simulate_many(
        sheet, cases, **options, seed=seed, workers=workers, scheduler=scheduler, progress=progress
    )

    # Each part of a sequence is a row of its own, as in a laboratory's sheet.
    kept, parts = runs[: len(grid)], [("", np.nan, np.nan)] * len(grid)
    for (role, payload), run in zip(sequences, runs[len(grid) :], strict=True):
        edges = np.cumsum([0, *(duration_s for _, duration_s in plans[role])])
        for (drive, _), start_s, end_s in zip(plans[role], edges, edges[1:], strict=False):
            grid.append((drive, payload))
            kept.append(run.between(start_s, end_s))
            parts.append((f"{role} sequence under {payload.mass_g:g} g", start_s, end_s))
    labels = labels_of(grid) | dict(zip(("file", "start_s", "end_s"), zip(*parts, strict=True), strict=True))
    made_with = {"design": "paper", "quick": quick, "seed": seed, **options}
    return Campaign(kept, labels, edges=sheet.edges, clamped=sheet.clamped, made_with=made_with)


def _sequence(levels: list[Sine], changes: int, random: np.random.Generator) -> list[tuple[Sine, float]]:
    """Each level for 5 s, to train on, and then a random other level for 2 to 5 s, again and again."""
    order = (len(levels) - 1 + random.integers(1, len(levels), changes).cumsum()) % len(levels)
    durations_s = random.integers(2 * _FPS, 5 * _FPS, changes) / _FPS
    tests = [(levels[level], float(duration_s)) for level, duration_s in zip(order, durations_s, strict=True)]
    return [*((level, 5.0) for level in levels), *tests]
