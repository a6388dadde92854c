"""Writing a recording: as our HDF5 file, as a wide CSV table, or for OpenPRC."""

import csv
from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path, check_writable
from kappafold._core.tables import spreadsheet_cell
from kappafold.origami.io.hdf5 import write_recording
from kappafold.origami.io.openprc import write_openprc
from kappafold.origami.recording import Recording

_SUFFIXES = {"hdf5": (".h5", ".hdf5"), "csv": (".csv",), "openprc": (".h5", ".hdf5")}


def save(recording: Recording, path: PathLike, *, format: str | None = None, force: bool = False) -> None:
    """Write `recording` in `format`, which by default follows the suffix."""
    writers = {"hdf5": write_recording, "csv": _write_table, "openprc": write_openprc}
    writers[checked_format(path, format, force=force)](recording, path, force=force)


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


def _write_table(recording: Recording, path: PathLike, *, force: bool) -> None:
    frames, _, axes = recording.positions.shape
    # The upward axis is marked only where `load` would take another for it.
    usual = Recording([0], recording.positions[:1], unit=recording.unit).up
    plain_names = not any("_cam" in name.lower() for name in recording.markers)
    marks = (
        {}
        if recording.up == usual and plain_names
        else {recording.up[-1]: "_down" if recording.up[0] == "-" else "_up"}
    )
    header = ["time_s"]
    header += [
        f"{name}_{axis}_{recording.unit}{marks.get(axis, '')}"
        for name in recording.markers
        for axis in "xyz"[:axes]
    ]
    columns = [recording.time_s, recording.positions.reshape(frames, -1)]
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
