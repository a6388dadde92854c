"""The dataset file, and the folder of parts that a run fills before it joins them into one.

HDF5 files don't survive a kill or a full disk while they grow. So each part is a small, whole dataset that
appears at once, and the joined file replaces the parts only when it is whole too.
"""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from kappafold._core.files import PathLike
from kappafold._core.stored import made_with, open_stored, stamp, write_stored
from kappafold.micro.conduction.spectrum import Spectrum

KIND = "dataset"
VERSION = 2
PART_NAMES = "[0-9]" * 9 + ".h5"
"""A part is named after the index of its first image."""
_CHUNK_ROWS = 256


def parts_folder(path: PathLike) -> Path:
    """Where an unfinished dataset lies."""
    return Path(f"{Path(path)}.parts")


def settings_of(file: h5py.File) -> dict[str, Any]:
    """How a dataset was made. Format 1 states no boundary, as all its labels are periodic."""
    return {"boundary": "periodic"} | made_with(file)


def encode_part(
    settings: Mapping[str, Any],
    images: np.ndarray,
    names: Sequence[str],
    spectra: Sequence[Spectrum],
    descriptors: np.ndarray | None,
) -> bytes:
    """The bytes of a dataset file that holds these images."""
    columns = {
        "images": images,
        "names": np.array(names, h5py.string_dtype()),
        "fractions": np.array([spectrum.fraction for spectrum in spectra]),
        "pole_counts": np.array([len(spectrum.poles) for spectrum in spectra]),
        "poles": np.concatenate([spectrum.poles for spectrum in spectra]),
        "weights": np.concatenate([spectrum.weights for spectrum in spectra]),
    }
    if descriptors is not None:
        columns["descriptors"] = descriptors
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        stamp(file, KIND, VERSION, settings)
        for name, values in columns.items():
            _new_column(file, name, values, len(values))[...] = values
    return buffer.getvalue()


def join_parts(parts: Sequence[Path], path: PathLike, settings: Mapping[str, Any], *, force: bool) -> None:
    """Write the parts as one file, with one of them in memory at a time."""
    with write_stored(path, KIND, VERSION, settings, force=force) as joined:
        for part in parts:
            with open_stored(part, KIND, VERSION) as file:
                columns = {name: column[...] for name, column in file.items() if name != "images"}
                pixels = file["images"]
                chunks = [
                    pixels.id.read_direct_chunk((i, *[0] * (pixels.ndim - 1)))[1] for i in range(len(pixels))
                ]
                if "images" not in joined:
                    for name, column in file.items():
                        _new_column(joined, name, column, 0)
            # The images are copied as they are, since compressing them again would cost more than the rest.
            start = _grow(joined["images"], len(chunks))
            for offset, chunk in enumerate(chunks):
                joined["images"].id.write_direct_chunk((start + offset, *[0] * len(settings["shape"])), chunk)
            for name, values in columns.items():
                joined[name][_grow(joined[name], len(values)) :] = values


def _new_column(file: h5py.File, name: str, like: Any, rows: int) -> h5py.Dataset:
    row = like.shape[1:]
    return file.create_dataset(
        name,
        (rows, *row),
        like.dtype,
        maxshape=(None, *row),
        chunks=(1 if name == "images" else _CHUNK_ROWS, *row),
        compression="gzip",
        compression_opts=3,
        shuffle=name != "images",
    )


def _grow(column: h5py.Dataset, rows: int) -> int:
    """Add `rows` rows, and return the index of the first."""
    column.resize(len(column) + rows, axis=0)
    return len(column) - rows
