"""DeepLabCut's .h5 file: a pandas table whose column names are a pickled list of (scorer, ..., coordinate)."""

import io
import pickle
from typing import NoReturn

import h5py
import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold.origami.io.raw import RawRecording

TABLES = ("df_with_missing/table", "tracks/table")


class _PlainUnpickler(pickle.Unpickler):
    """Builds lists, tuples and text. Without a way to name a class or function, a pickle can run nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"its column names hold a {module}.{name}")


def read_deeplabcut(table: h5py.Dataset, min_likelihood: float) -> RawRecording:
    """Read one of `TABLES`."""
    try:
        labels = _PlainUnpickler(io.BytesIO(table.attrs["values_block_0_kind"])).load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise InputError(f"It cannot be read: {error}. Use DeepLabCut's CSV (save_as_csv=True).") from error
    require_memory(3 * table.nbytes, "This table", "Split the recording.")
    values = table["values_block_0"].astype(float)
    columns = {("_".join(map(str, label[1:-1])), label[-1]): at for at, label in enumerate(labels)}
    names = list(dict.fromkeys(name for name, _ in columns))
    axes = "xyz" if (names[0], "z") in columns else "xy"
    positions = values[:, np.array([[columns[name, axis] for axis in axes] for name in names])]
    raw = RawRecording("DeepLabCut", positions, names, frames=table["index"].astype(float))
    if (names[0], "likelihood") in columns:
        raw.drop_unlikely(values[:, [columns[name, "likelihood"] for name in names]], min_likelihood)
    return raw
