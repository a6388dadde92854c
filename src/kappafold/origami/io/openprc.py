"""OpenPRC's HDF5 files: experiments, and its tracker's output."""

import json

import h5py
import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.io.raw import Options, RawRecording
from kappafold.origami.recording_files import read_array


def read_openprc(file: h5py.File, options: Options) -> RawRecording:
    """Read an experiment or a tracker's file. Markers are named by their node's number."""
    layouts = {"time_series/nodes/positions": "time_series/time", "trajectories": "time"}
    if (where := next((name for name in layouts if name in file), None)) is None:
        raise InputError(
            "It is not a file of kappafold, OpenPRC or DeepLabCut, nor SLEAP's analysis file. "
            f"It holds {', '.join(list(file)[:20])}."
        )
    positions, time_s = read_array(file[where]), read_array(file[layouts[where]])
    if positions.ndim != 3:
        raise InputError(f"Its positions have shape {positions.shape}, and must be frames x nodes x 3.")
    names = json.loads(file["marker_names"][()]) if "marker_names" in file else range(positions.shape[1])
    raw = RawRecording("OpenPRC", positions, list(map(str, names)), time_s.ravel())
    raw.unit, raw.up = file.attrs.get("length_unit"), file.attrs.get("up")
    filmed = "trajectories" in file or "source_video" in file.attrs
    if file.attrs.get("axes") == 2 or (filmed and not np.nan_to_num(positions[:, :, 2:]).any()):
        raw.positions = positions[:, :, :2]
    signals = file.get("time_series/actuation_signals", {})
    if options.drive is not None and options.drive not in signals:
        raise InputError(
            f"It has no actuation signal {options.drive}. It has: {', '.join(signals) or 'none'}."
        )
    if len(signals):
        raw.drive_name = options.drive or next(iter(signals))
        signal = read_array(signals[raw.drive_name])
        signal = signal.reshape(len(signal), -1)
        # A simulated actuator has a column for each axis, of which one moves.
        raw.drive = signal[:, np.nan_to_num(signal - signal[0]).var(axis=0).argmax()]
    return raw
