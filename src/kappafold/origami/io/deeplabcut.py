"""DeepLabCut's .h5 file: a pandas data frame whose columns are (scorer, [individual,] body part, coordinate).

pandas stores the columns in a block for each number type, in its "table" or its "fixed" layout.
"""

import io
import pickle
from typing import Any, NoReturn

import h5py
import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold.origami.io.raw import RawRecording
from kappafold.origami.recording_files import read_array

_Label = tuple[str, ...]


class _PlainUnpickler(pickle._Unpickler):
    """Builds only lists, tuples and text, and so runs nothing. The one written in C lets a file size its memory."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"its column names hold a {module}.{name}")


def find_frame(file: h5py.File) -> h5py.Group | None:
    """The data frame, whose key differs between DeepLabCut's versions and steps."""
    groups = (file[name] for name in sorted(file, key=lambda name: name != "df_with_missing"))
    return next(
        (group for group in groups if "table" in _names(group) or "axis0_level0" in _names(group)), None
    )


def read_deeplabcut(frame: h5py.Group, min_likelihood: float) -> RawRecording:
    """Read what `find_frame` found."""
    if "table" in frame:
        table = frame["table"]
        require_memory(4 * table.nbytes, "Its table", "Split the recording.")
        rows, names = table[()], [name for name in table.dtype.names if name.startswith("values_block_")]
        index, blocks = (
            rows["index"],
            [(_unpickled(table.attrs[f"{name}_kind"]), rows[name]) for name in names],
        )
        order = _unpickled(frame.attrs["non_index_axes"], 0, 1) if len(blocks) > 1 else blocks[0][0]
    else:
        names = [name.removesuffix("_values") for name in frame if name.endswith("_values")]
        index = frame["axis1" if "axis1" in frame else "axis1_level0"][()]
        blocks = [(_levels(frame, f"{name}_items"), read_array(frame[f"{name}_values"])) for name in names]
        order = _levels(frame, "axis0")
    if index.dtype.kind not in "iuf":
        raise InputError(
            "Its rows are labelled images, not a video's frames. Give the file from analyze_videos."
        )
    columns = {label: cells for labels, block in blocks for label, cells in zip(labels, block.T, strict=True)}
    parts = list(dict.fromkeys(label[:-1] for label in order))
    axes = "xyz" if (*parts[0], "z") in columns else "xy"
    positions = np.array([[columns[*part, axis] for axis in axes] for part in parts], float).transpose(
        2, 0, 1
    )
    markers = ["_".join(part[1:] or part) for part in parts]
    raw = RawRecording("DeepLabCut", positions, markers, frames=index.astype(float), up="-y" * (axes == "xy"))
    if (*parts[0], "likelihood") in columns:
        raw.drop_unlikely(np.array([columns[*part, "likelihood"] for part in parts]).T, min_likelihood)
    return raw


def _names(item: Any) -> list[str]:
    return list(item) if isinstance(item, h5py.Group) else []


def _unpickled(attribute: bytes, *path: int) -> list[_Label]:
    """The column labels in an attribute of the table layout, which lie at the indices `path`."""
    try:
        labels = _PlainUnpickler(io.BytesIO(attribute)).load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise InputError(f"It cannot be read: {error}. Use DeepLabCut's CSV (save_as_csv=True).") from error
    for index in path:
        labels = labels[index]
    return [tuple(str(part) for part in label if isinstance(part, str | int)) for label in labels]


def _levels(frame: h5py.Group, axis: str) -> list[_Label]:
    """The column labels of the fixed layout, which keeps each level's values and a code for each column."""
    depths = range(sum(name.startswith(f"{axis}_level") for name in frame))
    levels = (frame[f"{axis}_level{depth}"][()][frame[f"{axis}_label{depth}"][()]] for depth in depths)
    texts = [[part.decode() if isinstance(part, bytes) else str(part) for part in level] for level in levels]
    return list(zip(*texts, strict=True))
