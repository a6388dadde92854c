"""A campaign of simulated runs: every mass at every position under every drive."""

from collections.abc import Iterable
from dataclasses import asdict
from itertools import product
from typing import Any

from kappafold.origami.campaign import Campaign
from kappafold.origami.simulation.drives import Drive, Sine
from kappafold.origami.simulation.payload import Payload
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.simulate import simulate_many


def simulate_campaign(
    sheet: Sheet,
    *,
    masses_g: Iterable[float],
    positions: Iterable[str],
    drives: Iterable[Drive],
    **options: Any,
) -> Campaign:
    """Simulate masses x positions x drives as one batch. The options are those of `simulate_many`.

    The runs are labelled `mass_g`, `position`, and for a sine `frequency_hz` and the `amplitude_mm` asked for.
    """
    grid = list(product(drives, positions, masses_g))
    runs = simulate_many(sheet, [(drive, Payload(mass, at)) for drive, at, mass in grid], **options)
    sines = [drive if isinstance(drive, Sine) else None for drive, _, _ in grid]
    labels = {
        "mass_g": [mass for _, _, mass in grid],
        "position": [at for _, at, _ in grid],
        "frequency_hz": [sine and sine.frequency_hz for sine in sines],
        "amplitude_mm": [sine and sine.amplitude_mm for sine in sines],
    }
    return Campaign(runs, labels, sheet.edges, sheet.clamped, {"simulated": True, "sheet": asdict(sheet)})
