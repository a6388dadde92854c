"""The files that a recording writes: our own HDF5 file, a wide CSV table, and an experiment for OpenPRC."""

import csv
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from kappafold._core import stored
from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path, check_writable
from kappafold._core.memory import require_memory
from kappafold._core.tables import spreadsheet_cell, to_json

KIND, VERSION = "recording", 2

_ARRAYS = ("time_s", "positions", "values", "drive")
_ABOUT = ("markers", "names", "sensors", "unit", "up", "history")
_SUFFIXES = {"hdf5": (".h5", ".hdf5"), "csv": (".csv",), "openprc": (".h5", ".hdf5")}

Saved = Any
"""A `Recording` or `Signals`. Their `save` calls this module, which therefore cannot import them."""


def save(recording: Saved, path: PathLike, *, format: str | None = None, force: bool = False) -> None:
    """Write `recording` in `format`, which by default follows the suffix."""
    writers = {"hdf5": _write_hdf5, "csv": _write_table, "openprc": _write_openprc}
    writers[checked_format(path, format, force=force)](recording, path, force)


def checked_format(path: PathLike, format: str | None, *, force: bool) -> str:
    """The format in which `path` would be written. Raises if it cannot be."""
    check_writable(path, force=force)
    if format is not None and format.lower() not in _SUFFIXES:
        raise InputError(f"The format is {format!r}, and must be one of {', '.join(_SUFFIXES)}.")
    choices = _SUFFIXES if format is None else {format.lower(): _SUFFIXES[format.lower()]}
    for name, suffixes in choices.items():
        if Path(path).suffix.lower() in suffixes:
            return name
    endings = dict.fromkeys(suffixes[0] for suffixes in choices.values())
    raise InputError(f"{path} must end in {' or '.join(endings)}.")


def version_for(run: Saved) -> int:
    """Format 2 added plain channels. Markers stay in format 1, which every release opens."""
    return 1 if hasattr(run, "positions") else 2


def write_group(group: h5py.Group, run: Saved) -> None:
    """Put a recording into an open HDF5 file."""
    for name in _ARRAYS:
        if (values := getattr(run, name, None)) is not None:
            # The checksum turns a flipped bit into an error, where it would otherwise be a wrong position.
            group.create_dataset(name, data=values, chunks=values[:1024].shape, fletcher32=True)
    group["about"] = to_json({name: getattr(run, name) for name in _ABOUT if hasattr(run, name)})


def read_group(group: h5py.Group) -> dict[str, Any]:
    """What `write_group` put there, as the keywords of `Recording` or of `Signals`."""
    names = ["time_s", "values" if "values" in group else "positions"] + ["drive"] * ("drive" in group)
    return {name: read_array(group[name]) for name in names} | json.loads(group["about"][()])


def read_array(dataset: h5py.Dataset) -> np.ndarray:
    """A dataset as float64, if it fits in memory."""
    require_memory(24 * dataset.size, f"The dataset {dataset.name}", "Split the recording.")
    return np.asarray(dataset[()], dtype=float)


def _write_hdf5(recording: Saved, path: PathLike, force: bool) -> None:
    made_with = {"steps": [step.get("step") for step in recording.history]}
    with stored.write_stored(path, KIND, version_for(recording), made_with, force=force) as file:
        write_group(file, recording)


def _titles(recording: Saved) -> list[str]:
    """Of the columns that hold the samples."""
    if not hasattr(recording, "positions"):
        return [
            f"{name} ({unit})" if unit else name
            for name, unit in zip(recording.names, recording.units, strict=True)
        ]
    axes = recording.positions.shape[2]
    # The upward axis is marked only where `load` would assume another: names with _cam suggest DLTdv or Argus.
    usual = (
        recording.up == replace(recording, up=None).up and "_cam" not in " ".join(recording.markers).lower()
    )
    marks = {} if usual else {recording.up[-1]: "_down" if recording.up[0] == "-" else "_up"}
    suffixes = [f"_{axis}_{recording.unit}{marks.get(axis, '')}" for axis in "xyz"[:axes]]
    return [name + suffix for name in recording.markers for suffix in suffixes]


def _write_table(recording: Saved, path: PathLike, force: bool) -> None:
    header, columns = ["time_s", *_titles(recording)], [recording.time_s, recording.signals().values]
    if recording.drive is not None:
        header, columns = [*header, "drive"], [*columns, recording.drive]
    with (
        atomic_path(path, force=force) as temporary,
        temporary.open("w", newline="", encoding="utf-8") as file,
    ):
        csv.writer(file).writerow(map(spreadsheet_cell, header))
        # Only the header holds users' text, and checking each number as a cell would double the time.
        for row in np.column_stack(columns):
            file.write(",".join(map(repr, row.tolist())).replace("nan", "") + "\r\n")


def _write_openprc(recording: Saved, path: PathLike, force: bool) -> None:
    """Lengths keep their unit, and 2D positions get z = 0."""
    if not hasattr(recording, "positions"):
        raise InputError("OpenPRC's files hold markers, and these are plain channels. Write HDF5 or CSV.")
    frames, markers, axes = recording.positions.shape
    with atomic_path(path, force=force) as temporary, h5py.File(temporary, "w") as file:
        file.attrs.update(dt=1 / recording.fps, fps=recording.fps, n_frames=frames, n_nodes=markers)
        file.attrs.update(length_unit=recording.unit, up=recording.up, axes=axes)
        file["marker_names"] = to_json(recording.markers)
        file["time_series/time"] = recording.time_s
        file["time_series/nodes/positions"] = np.pad(recording.positions, [(0, 0), (0, 0), (0, 3 - axes)])
        signals = file.create_group("time_series/actuation_signals")
        if recording.drive is not None:
            signals["0"] = recording.drive[:, None]
