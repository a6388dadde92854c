"""SLEAP's analysis .h5 file. Its CSV export is a table with a `track` column."""

import json

import h5py
import numpy as np

from kappafold.origami.io.raw import RawRecording
from kappafold.origami.recording_files import read_array

# The axes of `tracks` in files that don't name them.
_AXES = '["track", "xy", "node", "frame"]'


def read_sleap(file: h5py.File) -> RawRecording:
    """Read each node of each track as a marker. With one track, the markers have the nodes' own names."""
    axes = json.loads(file["tracks"].attrs.get("dims", _AXES))
    points = np.transpose(
        read_array(file["tracks"]), [axes.index(axis) for axis in ("frame", "track", "node", "xy")]
    )
    names = [name.decode() for name in file["node_names"][()]]
    if points.shape[1] > 1:
        names = [f"{track.decode()}_{node}" for track in file["track_names"][()] for node in names]
    return RawRecording("SLEAP", points.reshape(len(points), -1, 2), names, up="-y")
