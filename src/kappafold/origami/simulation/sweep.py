"""A campaign of simulated runs: every mass at every position under every drive."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold._core.resume import Store
from kappafold.origami.campaign import Campaign
from kappafold.origami.recording_files import checked_format
from kappafold.origami.simulation.drives import Drive, Sine
from kappafold.origami.simulation.payload import Payload
from kappafold.origami.simulation.sheet import Sheet
from kappafold.origami.simulation.simulate import WARNINGS, simulate_many
from kappafold.origami.simulation.statics import natural_frequencies

# Even the shortest run takes this much, with its history.
_BYTES_A_RUN = 5000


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
    axes = list(drives), list(positions), list(masses_g)
    require_memory(
        _BYTES_A_RUN * len(axes[0]) * len(axes[1]) * len(axes[2]),
        "A campaign of so many runs",
        "Simulate fewer.",
    )
    cases = [(drive, Payload(mass, at)) for drive, at, mass in product(*axes)]
    runs, made_with = simulate_many(sheet, cases, **options), {"simulated": True, "sheet": asdict(sheet)}
    return Campaign(runs, labels_of(cases), sheet.edges, sheet.clamped, made_with)


def labels_of(cases: Sequence[tuple[Drive, Payload]]) -> dict[str, list[Any]]:
    """A campaign's labels for these runs. Only a sine has a frequency and an amplitude."""
    sines = [drive if isinstance(drive, Sine) else None for drive, _ in cases]
    return {
        "mass_g": [payload.mass_g for _, payload in cases],
        "position": [payload.at for _, payload in cases],
        "frequency_hz": [sine and sine.frequency_hz for sine in sines],
        "amplitude_mm": [sine and sine.amplitude_mm for sine in sines],
    }


def simulate_to_file(
    output: Path | None, sheet: Sheet, *, force: bool, **options: Any
) -> list[dict[str, Any]]:
    """Write `simulate_campaign` as a campaign, or its only run as a recording, and return a summary of each run.

    A campaign that was interrupted carries on from the folder `output`.partial.
    """
    count = math.prod(len(options[name]) for name in ("masses_g", "positions", "drives"))
    if count > 1 and (not output or output.suffix.lower() not in (".h5", ".hdf5")):
        raise InputError(f"These options make a campaign of {count} runs. Name its file with -o NAME.h5.")
    if output:
        checked_format(output, None, force=force)
    partial = f"{output}.partial" if count > 1 else None
    campaign = simulate_campaign(sheet, **options, checkpoints=partial)
    if output:
        (campaign if partial else campaign[0]).save(output, force=force)
    if partial:
        Store(partial, settings=()).discard(output)
    rows: list[dict[str, Any]] = [
        {name: column[row].item() for name, column in campaign.labels.items()}
        | {"duration_s": run.duration_s}
        | {key: run.history[0][key] for key in ("step_s", "sag_mm", *WARNINGS)}
        for row, run in enumerate(campaign)
    ]
    if count == 1:
        payload = Payload(rows[0]["mass_g"], rows[0]["position"])
        rows[0]["natural_frequencies_hz"] = natural_frequencies(sheet, payload, count=3)
    return rows
