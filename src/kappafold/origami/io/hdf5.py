"""Our own HDF5 file of a recording."""

import json
from pathlib import Path

import h5py
import numpy as np

from kappafold._core import stored
from kappafold._core.files import PathLike
from kappafold._core.memory import require_memory
from kappafold._core.tables import to_json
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
    for name, values in ("time_s", run.time_s), ("positions", run.positions), ("drive", run.drive):
        if values is not None:
            # The checksum turns a flipped bit into an error, where it would otherwise be a wrong position.
            group.create_dataset(name, data=values, chunks=values[:1024].shape, fletcher32=True)
    group["about"] = to_json({"markers": run.markers, "unit": run.unit, "up": run.up, "history": run.history})


def read_group(group: h5py.Group) -> Recording:
    """The recording that `write_group` put there."""
    drive = read_array(group["drive"]) if "drive" in group else None
    return Recording(
        read_array(group["time_s"]),
        read_array(group["positions"]),
        drive=drive,
        **json.loads(group["about"][()]),
    )


def read_array(dataset: h5py.Dataset) -> np.ndarray:
    """A dataset as float64, if it fits in memory."""
    require_memory(24 * dataset.size, f"The dataset {dataset.name}", "Split the recording.")
    return np.asarray(dataset[()], dtype=float)
