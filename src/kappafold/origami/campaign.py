"""Many recordings with their labels, whether a simulator or a laboratory made them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

import h5py
import numpy as np
from numpy.typing import ArrayLike

from kappafold._core import stored
from kappafold._core.display import Plotted
from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.tables import to_json
from kappafold.origami.labels import as_column, require_labels
from kappafold.origami.recording import Recording, run_of
from kappafold.origami.recording_files import read_group, version_for, write_group
from kappafold.origami.signals import Run

KIND, VERSION = "campaign", 2
_MOST_COMPRESSION = 100


@dataclass(frozen=True, eq=False, init=False)
class Campaign(Sequence[Any], Plotted):
    """A sequence of recordings, and a table of labels with a row for each.

    A run whose labels change in time is held as its parts: consecutive rows with the same `file` label, each
    with its own `start_s` and `end_s`.

    Attributes:
        runs: Each a `Recording`, or each `Signals`.
        labels: A column for each name, such as `mass_g` or `position`. It holds float64 with NaN for "not
            given", or text with "".
        edges: Pairs of marker names that a crease or the border joins, for drawing. Empty if not known.
        clamped: The markers that are fixed to the shaker. Empty if not known.
        made_with: The settings that made it.
    """

    _VIEW = "origami.campaign"

    runs: tuple[Any, ...]
    labels: Mapping[str, np.ndarray]
    edges: tuple[tuple[str, str], ...]
    clamped: tuple[str, ...]
    made_with: Mapping[str, Any]

    def __init__(
        self,
        runs: Iterable[Run],
        labels: Mapping[str, Any] | None = None,
        edges: Iterable[Sequence[str]] = (),
        clamped: Iterable[str] = (),
        made_with: Mapping[str, Any] | None = None,
    ) -> None:
        runs = tuple(runs)
        if strangers := {type(run).__name__ for run in runs if not isinstance(run, Run)}:
            raise InputError(f"A campaign holds Recordings or Signals, not {', '.join(sorted(strangers))}.")
        if len({isinstance(run, Recording) for run in runs}) > 1:
            raise InputError(
                "A campaign holds Recordings or Signals, and not both. Convert with run.signals()."
            )
        vars(self).update(
            runs=runs,
            labels={name: as_column(name, values, len(runs)) for name, values in (labels or {}).items()},
            edges=tuple((first, second) for first, second in edges),
            clamped=tuple(clamped),
            made_with=dict(made_with or {}),
        )

    def __repr__(self) -> str:
        return f"<Campaign: {len(self)} runs, labelled {', '.join(self.labels) or 'with nothing'}>"

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.runs)

    @overload
    def __getitem__(self, rows: int) -> Any: ...
    @overload
    def __getitem__(self, rows: slice | Sequence[int] | np.ndarray) -> "Campaign": ...
    def __getitem__(self, rows: Any) -> Any:
        """One recording, or the campaign of the rows that a slice, a list or a mask picks."""
        if isinstance(rows, int | np.integer):
            return self.runs[rows]
        picked = np.arange(len(self))[rows]
        labels = {name: column[picked] for name, column in self.labels.items()}
        return replace(self, runs=tuple(self.runs[row] for row in picked), labels=labels)

    def where(self, **wanted: ArrayLike) -> "Campaign":
        """The runs whose labels have these values: `where(mass_g=[3, 16], position="a")`."""
        require_labels(list(wanted), self.labels)
        keep = np.ones(len(self), bool)
        for name, values in wanted.items():
            keep &= np.isin(self.labels[name], values)
        return self[keep]

    @property
    def has_markers(self) -> bool:
        """Whether its runs are `Recording`s, and not plain channels."""
        return all(isinstance(run, Recording) for run in self.runs)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write an HDF5 file that `load_campaign` opens."""
        version = max(map(version_for, self.runs), default=1)
        with stored.write_stored(path, KIND, version, self.made_with, force=force) as file:
            file["layout"] = to_json({"edges": self.edges, "clamped": self.clamped})
            # Names are the user's own, and a slash in a dataset's name would make a group.
            table = file.create_group("labels")
            for number, (name, column) in enumerate(self.labels.items()):
                values = column.astype(h5py.string_dtype()) if column.dtype.kind == "U" else column
                table.create_dataset(str(number), data=values).attrs["name"] = name
            runs = file.create_group("runs")
            for number, run in enumerate(self.runs):
                write_group(runs.create_group(str(number)), run)


def load_campaign(path: PathLike) -> Campaign:
    """Open a campaign that `Campaign.save` or `kappafold origami simulate` wrote."""
    with stored.open_stored(path, KIND, VERSION) as file:
        labels = {
            column.attrs["name"]: column[()] if column.dtype.kind == "f" else column.asstr()[()]
            for column in _numbered(file["labels"])
        }
        runs, room = [], _MOST_COMPRESSION * Path(path).stat().st_size
        for group in _numbered(file["runs"]):
            runs.append(run_of(read_group(group)))
            # With links, a tiny file could list one run any number of times.
            if (room := room - runs[-1].signals().values.nbytes) < 0:
                raise InputError(f"{path} is damaged: its runs are far larger than the file.")
        if "file" in labels:
            runs = list(map(_with_source, runs, labels["file"]))
        return Campaign(runs, labels, **json.loads(file["layout"][()]), made_with=stored.made_with(file))


def _numbered(group: h5py.Group) -> list[Any]:
    return [group[str(number)] for number in range(len(group))]


def _with_source(run: Any, file: Any) -> Any:
    """kappafold 0.1 recorded in the file label alone which recording a piece was cut from."""
    is_piece = any(step.get("step") == "between" for step in run.history)
    if file and is_piece and not any("source" in step for step in run.history):
        return run.processed({"step": "name_source", "source": str(file)})
    return run
