"""Recordings in HDF5: our own file, and OpenPRC's experiments and tracks."""

import json
from pathlib import Path

import h5py
import numpy as np

from kappafold._core import stored
from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path
from kappafold._core.memory import require_memory
from kappafold._core.tables import to_json
from kappafold.origami.formats.found import Found, Options
from kappafold.origami.recording import Recording

KIND, VERSION = "recording", 1


def write_recording(recording: Recording, path: PathLike, *, force: bool) -> None:
    """Write our own file, which keeps everything."""
    with stored.write_stored(
        path, KIND, VERSION, {"steps": [step.get("step") for step in recording.history]}, force=force
    ) as file:
        write_group(file, recording)


def read_recording(path: Path) -> Recording:
    """Read our own file."""
    with stored.open_stored(path, KIND, VERSION) as file:
        return read_group(file)


def write_group(group: h5py.Group, run: Recording) -> None:
    """Put a recording into an open file."""
    group["time_s"], group["positions"] = run.time_s, run.positions
    if run.drive is not None:
        group["drive"] = run.drive
    group["about"] = to_json({"markers": run.markers, "unit": run.unit, "up": run.up, "history": run.history})


def read_group(group: h5py.Group) -> Recording:
    """The recording that `write_group` put there."""
    drive = _array(group["drive"]) if "drive" in group else None
    return Recording(
        _array(group["time_s"]), _array(group["positions"]), drive=drive, **json.loads(group["about"][()])
    )


def write_openprc(recording: Recording, path: PathLike, *, force: bool) -> None:
    """Write an experiment for OpenPRC's loader. Lengths keep their unit, and 2D positions get z = 0."""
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


def read_openprc(path: Path, options: Options) -> Found:
    """Read an experiment or a tracker's file. Markers are named by their node's number."""
    with h5py.File(path, "r") as file:
        if "time_series/nodes/positions" in file:
            positions, time_s = _array(file["time_series/nodes/positions"]), _array(file["time_series/time"])
        elif "trajectories" in file:
            positions, time_s = _array(file["trajectories"]), _array(file["time"])
        elif "df_with_missing" in file:
            raise InputError(
                "DeepLabCut's .h5 holds pickles, which are not read. Use its CSV (save_as_csv=True)."
            )
        else:
            raise InputError(
                f"It is neither a kappafold recording nor an OpenPRC file. It holds {', '.join(list(file)[:20])}."
            )
        if positions.ndim != 3:
            raise InputError(f"Its positions have shape {positions.shape}, and must be frames x nodes x 3.")
        names = json.loads(file["marker_names"][()]) if "marker_names" in file else range(positions.shape[1])
        found = Found("OpenPRC", positions, list(map(str, names)), time_s.ravel())
        found.unit, found.up = file.attrs.get("length_unit"), file.attrs.get("up")
        filmed = "trajectories" in file or "source_video" in file.attrs
        if file.attrs.get("axes") == 2 or (filmed and not np.nan_to_num(positions[:, :, 2:]).any()):
            found.positions = positions[:, :, :2]
        signals = file.get("time_series/actuation_signals", {})
        if options.drive is not None and options.drive not in signals:
            raise InputError(
                f"It has no actuation signal {options.drive}. It has: {', '.join(signals) or 'none'}."
            )
        if len(signals):
            found.drive_name = options.drive or next(iter(signals))
            signal = _array(signals[found.drive_name])
            signal = signal.reshape(len(signal), -1)
            # A simulated actuator has a column for each axis, of which one moves.
            found.drive = signal[:, np.nan_to_num(signal - signal[0]).var(axis=0).argmax()]
    return found


def _array(dataset: h5py.Dataset) -> np.ndarray:
    require_memory(24 * dataset.size, f"The dataset {dataset.name}", "Split the recording.")
    return np.asarray(dataset[()], dtype=float)
