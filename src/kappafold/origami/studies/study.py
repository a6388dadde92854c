"""Running every task that a campaign's labels allow."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from kappafold._core.display import Displayed
from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.jobs import Scheduler
from kappafold._core.process import one_blas_thread
from kappafold._core.progress import Progress, silent
from kappafold.origami.campaign import Campaign
from kappafold.origami.readout.setup import Trim
from kappafold.origami.studies import claims, markers, recognition, shift, side, unseen, weight
from kappafold.origami.studies.claims import Claim
from kappafold.origami.studies.data import StudyData
from kappafold.origami.studies.disturbances import disturbances
from kappafold.origami.studies.protocol import Protocol
from kappafold.origami.studies.results import Skipped, Task
from kappafold.origami.studies.wang_li import paper_campaign


@dataclass(frozen=True, eq=False, repr=False)
class Study(Displayed):
    """What `study` finds.

    Attributes:
        about: The campaign's size, whether it is simulated, its trim, and which column was taken for what.
        tasks: The tasks that ran, by name.
        skipped: For each task that did not, what it needs.
        campaign: The runs that were studied.
        claims: The paper's claims by name, each with what its readout gives here.
    """

    _VIEW = "origami.study"

    about: dict[str, Any]
    tasks: dict[str, Task]
    skipped: dict[str, str]
    campaign: Campaign = field(repr=False)
    claims: dict[str, Claim] = field(repr=False)

    @property
    def figures(self) -> dict[str, Any]:
        """Everything but the runs, as the JSON file holds it."""
        return {"about": self.about, "claims": self.claims, "tasks": self.tasks, "skipped": self.skipped}

    def save_report(self, path: PathLike, *, force: bool = False) -> None:
        """Write an HTML report to `path`, and its numbers beside it, with the suffix .json."""
        from kappafold.origami.studies.report.page import save_report

        save_report(path, self.figures, self.campaign, force=force)


def study(
    campaign: Campaign | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    trim_s: Trim | None = None,
    clamped: Sequence[str] = (),
    exclude: Sequence[str] = (),
    quick: bool = False,
    seed: int = 0,
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: Progress = silent,
) -> Study:
    """Run the paper's perception tasks with its readout, the default one and the baselines.

    Args:
        campaign: Labelled recordings or `Signals`. Without it, `paper_campaign()` simulates the paper's experiments.
        columns: The label for any of "mass", "position", "frequency" and "amplitude" whose name is unusual.
        trim_s: Seconds to drop from each end of a run, or from (start, end). By default up to 5 s, as long
            as 5 s remain, and none from plain channels.
        clamped: The markers on the shaker, for the controls. By default the campaign's own, or the stillest.
        exclude: The markers or channels to leave out.
        quick: Simulate a small campaign, and try fewer subsets of markers.
        seed: For the camera's noise, the sequences and the subsets.
        workers, scheduler: Jobs at once, or a Dask cluster, for the simulation.
    """
    if campaign is None:
        campaign = paper_campaign(
            quick=quick, seed=seed, workers=workers, scheduler=scheduler, progress=progress
        )
    progress("Windowing the runs", 0)
    tasks, skipped = {}, {}
    # The matrices are so small that more threads only wait for each other.
    with one_blas_thread():
        data = StudyData(_checked(campaign), columns or {}, trim_s, clamped, exclude)
        checked = claims.check(Protocol(data, found := _trials(data)))
        plan = _plan(data, found, quick, seed)
        for done, (name, task) in enumerate(plan.items()):
            progress("Running the tasks", done / len(plan))
            try:
                tasks[name] = task()
            except Skipped as reason:
                skipped[name] = str(reason)
    if not tasks:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in skipped.items())
        raise InputError(f"The labels ({', '.join(campaign.labels)}) allow no task.{reasons}")
    about = _about(data)
    if about["aliased_hz"]:
        logging.getLogger("kappafold").warning(
            f"At {about['fps']:.4g} frames a second, {data.frequency.text(*about['aliased_hz'])} look like lower "
            "frequencies. The scores for the frequency hold for these values alone."
        )
    return Study(about, tasks, skipped, campaign, checked)


def check_claims(
    campaign: Campaign, *, columns: Mapping[str, str] | None = None, trim_s: Trim | None = None
) -> dict[str, Claim]:
    """The `claims` of a study of `campaign`, which take far less time than its tasks."""
    with one_blas_thread():
        data = StudyData(_checked(campaign), columns or {}, trim_s, ())
        return claims.check(Protocol(data, _trials(data)))


def _checked(campaign: Campaign) -> Campaign:
    if not isinstance(campaign, Campaign) or len(campaign) < 2:
        raise InputError("A study needs a Campaign of at least two labelled runs.")
    return campaign


def _trials(data: StudyData) -> dict[str, list[recognition.SequenceTrial]]:
    found = {}
    for role in recognition.DRIVES:
        with suppress(Skipped):
            found[role] = recognition.trials(data, role)
    return found


def _plan(
    data: StudyData, found: dict[str, list[recognition.SequenceTrial]], quick: bool, seed: int
) -> dict[str, Callable[[], Task]]:
    def recognise(role: str) -> Task:
        # Where no trial was found, looking again raises the reason.
        return recognition.recognition(role, (found.get(role) or recognition.trials(data, role))[0])

    plan: dict[str, Callable[[], Task]] = {
        "unseen_masses": partial(unseen.unseen_masses, data),
        "training_pairs": partial(weight.training_pairs, data),
        "weight_by_frequency": partial(weight.weight_by_frequency, data),
        "weight_by_position": partial(weight.weight_by_position, data),
        "left_or_right": partial(side.left_or_right, data),
        "frequency_recognition": partial(recognise, "frequency"),
        "amplitude_recognition": partial(recognise, "amplitude"),
        "mean_shift": partial(shift.mean_shift, data, found, seed),
        "weight_and_side": partial(side.weight_and_side, data),
        "weight_and_frequency": partial(weight.weight_and_frequency, data),
        "disturbances": partial(disturbances, data),
        "payload_effect": partial(recognition.payload_effect, data, found),
        "markers": partial(markers.fewer_markers, data, found, quick, seed),
    }
    if others := unseen.uncovered_labels(data):
        plan["other_labels"] = partial(unseen.other_labels, data, others)
    return plan


def _about(data: StudyData) -> dict[str, Any]:
    setup, campaign = data.setup, data.campaign
    frequencies = data.roles.get("frequency", data.frequency).levels()
    return {
        "simulated": all(any(step.get("step") == "simulate" for step in run.history) for run in campaign),
        "runs": len(data.steady),
        "sequences": len(data.sequences),
        "markers": len(setup.chosen),
        "kind": setup.kind,
        "unit": setup.unit,
        "fps": setup.fps,
        "aliased_hz": frequencies[frequencies >= setup.fps / 2].tolist(),
        "trim_s": setup.trim_s,
        "window_s": data.windowed.windows.length_s,
        "columns": {role: label.name for role, label in data.roles.items()},
        "control_markers": [setup.chosen[marker] for marker in data.control],
        "control_is_guessed": not data.clamp_is_known,
        "made_with": campaign.made_with,
    }
