"""A campaign made ready for many fits: its steady runs windowed once, and its labels by role."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.jobs import stop_if_cancelled
from kappafold.origami.campaign import Campaign
from kappafold.origami.labels import ROLES, Label, find_columns
from kappafold.origami.readout.gaps import seen_mean
from kappafold.origami.readout.methods import Samples, Windowed, fit_model
from kappafold.origami.readout.setup import Setup, Trim
from kappafold.origami.studies.results import Estimates, Skipped

READOUTS = ("linear", "default", "pose", "clamped")
"""The paper's readout, the default one, the static-pose baseline, and the default on the shaker's markers."""

Markers = Sequence[int] | np.ndarray | slice
ALL = slice(None)

_KEPT_S = 5.0
_CONTROL_MARKERS = 4


class StudyData:
    """What every task works from.

    Attributes:
        roles: The mass, position, frequency and amplitude of all the campaign's runs, where it has them.
        sequences: For each file in which the drive changes, the rows of its parts, in order of time.
        steady: The rows that the tasks on whole runs use. Masks of runs in those tasks count along these.
        mass, position, frequency, amplitude: For the steady runs. One without a column is the same for all.
        control: The markers on or nearest to the shaker.
    """

    def __init__(
        self,
        campaign: Campaign,
        columns: Mapping[str, str],
        trim_s: Trim | None,
        clamped: Sequence[str],
        exclude: Sequence[str] = (),
    ) -> None:
        self.campaign = campaign
        self.columns = find_columns(campaign.labels, columns)
        found = {
            role: Label.of(column, campaign.labels[column], len(campaign), is_class=role == "position")
            for role, column in self.columns.items()
        }
        self.roles = {role: label for role, label in found.items() if role == "position" or not label.classes}
        self.sequences = self._sequences()
        whole = np.setdiff1d(np.arange(len(campaign)), np.concatenate([[], *self.sequences]))
        # A campaign that is filmed as sequences throughout has only their parts to offer.
        self.steady = whole.astype(int) if len(whole) >= 3 else np.arange(len(campaign))
        same = Label("", np.zeros(len(campaign)))
        self.labels = {role: self.roles.get(role, same)[self.steady] for role in ROLES}
        self.mass, self.position, self.frequency, self.amplitude = self.labels.values()
        runs = [campaign[int(row)] for row in self.steady]
        if trim_s is None:
            # Plain channels often record a blow, which a trim would cut off.
            most_s = _KEPT_S if campaign.has_markers else 0
            trim_s = float(np.clip((min(run.duration_s for run in runs) - _KEPT_S) / 2, 0, most_s))
        self.setup = Setup.of(runs, trim_s=trim_s, exclude=exclude)
        self.windowed = Windowed.for_training(runs, self.setup, [self.name(row) for row in self.steady])
        held = self.setup.numbers_of(clamped or campaign.clamped)
        self.clamp_is_known, self.control = bool(held), held or self._stillest_markers()

    def name(self, row: int | np.integer) -> str:
        """What to call one of the campaign's runs."""
        file = self.campaign.labels["file"][row] if "file" in self.campaign.labels else ""
        return f"Run {row + 1}{f' ({file})' if file else ''}"

    def need(self, role: str, levels: int) -> Label:
        """The steady runs' label for `role`, or `Skipped` unless it has so many values."""
        self.need_column(role)
        label = self.labels[role]
        if (count := len(label.levels())) < levels:
            raise Skipped(f"It needs {levels} values of {label.name}, and the runs have {count}.")
        return label

    def need_column(self, role: str) -> Label:
        """All runs' label for `role`, or `Skipped` if no column gives it."""
        if role not in self.columns:
            raise Skipped(f"No column gives the {role}. If one does, name it: --column {role}=NAME.")
        if role not in self.roles:
            raise Skipped(f"The column {self.columns[role]} holds text, and the {role} must be a number.")
        return self.roles[role]

    def where(self, **levels: float) -> str:
        """Conditions in words, such as " at position a and 3 Hz", without those that have no column."""
        words = [
            f"{'' if label.unit and role != 'position' else role + ' '}{label.text(levels[role])}"
            for role, label in self.roles.items()
            if role in levels
        ]
        return f" at {' and '.join(words)}" if words else ""

    def compare(self, label: Label, train: np.ndarray, test: np.ndarray) -> Estimates:
        """Each readout's estimates of `label` for the `test` runs, after training on the `train` runs."""
        # Nothing shows which plain channel sits on the shaker.
        readouts = READOUTS if self.clamp_is_known or self.setup.axes > 1 else READOUTS[:-1]
        return {readout: self.estimate(readout, label, train, test) for readout in readouts}

    def estimate(
        self, readout: str, label: Label, train: np.ndarray, test: np.ndarray, markers: Markers = ALL
    ) -> np.ndarray:
        """One readout's estimates, from `markers` alone."""
        method, markers = self.method_and_markers(readout, markers)
        samples, train = self.windowed.samples(method), train & label.known
        training, tests = samples[train][:, :, markers], samples[test][:, :, markers]
        sources = self.windowed.sources[train]
        return fit_and_apply(method, training, label[train], sources, tests, [self.position[train]])

    def method_and_markers(self, readout: str, markers: Markers = ALL) -> tuple[str, Markers]:
        """A control is one of the methods, confined to the shaker's markers."""
        controls = {"clamped": "default", "linear_clamped": "linear"}
        return (controls[readout], self.control) if readout in controls else (readout, markers)

    def usual_frequency(self, runs: np.ndarray) -> float:
        """The frequency that most of `runs` have, and among equals the nearest to the paper's 3 Hz."""
        if not (levels := self.frequency.levels(runs)).size:
            raise Skipped(f"The runs that it needs have no {self.frequency.name}.")
        return max(levels, key=lambda level: ((runs & self.frequency.among(level)).sum(), -abs(level - 3)))

    def usual_position(self) -> float:
        """The position with most runs, and among equals the first, which is the paper's corner."""
        if not (levels := self.position.levels()).size:
            raise Skipped(f"The column {self.position.name} is empty.")
        return max(levels, key=lambda level: self.position.among(level).sum())

    def _sequences(self) -> list[np.ndarray]:
        labels = self.campaign.labels
        if not {"file", "start_s"} <= set(labels):
            return []
        drives = [self.roles[role] for role in ("frequency", "amplitude") if role in self.roles]
        parts = ~np.isnan(labels["start_s"])
        files = [np.flatnonzero(labels["file"] == file) for file in dict.fromkeys(labels["file"][parts])]
        changing = [rows for rows in files if any(len(drive.levels(rows)) > 1 for drive in drives)]
        return [rows[np.argsort(np.nan_to_num(labels["start_s"][rows]))] for rows in changing]

    def _stillest_markers(self) -> list[int]:
        """The markers whose pose the loads move least, which are the ones that the shaker holds."""
        pose = self.windowed.features.mean(axis=1).pose
        wander = seen_mean((pose - seen_mean(pose, axis=0)) ** 2, axis=0).sum(axis=1)
        return sorted(np.argsort(wander)[: min(_CONTROL_MARKERS, max(1, len(wander) // 4))].tolist())


def fit_and_apply(
    method: str,
    training: Samples,
    label: Label,
    sources: np.ndarray,
    tests: Samples,
    others: Sequence[Label] = (),
) -> np.ndarray:
    """The values of `label` for `tests`, as `origami.fit` would estimate them, or NaN where markers are lacking."""
    stop_if_cancelled()
    try:
        target, model = label.target, fit_model(method, training, label, sources, others)
    except InputError:
        return np.full(len(tests), np.nan)
    return replace(target, levels=tuple(label.levels())).decode(model.predict(tests)[0]).astype(float)


def evenly(levels: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of `levels`, evenly from the lowest to the highest."""
    return levels[np.unique(np.linspace(0, len(levels) - 1, count).round().astype(int))]


def preferred(levels: np.ndarray, papers: Sequence[float]) -> np.ndarray:
    """The paper's choice of levels if the campaign has them, and otherwise as many from its own."""
    return np.array(papers, dtype=float) if np.isin(papers, levels).all() else evenly(levels, len(papers))
