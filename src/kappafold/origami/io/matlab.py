"""MATLAB files of version 5 to 7.3: plain arrays, and DLTdv's projects."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pymatreader import read_mat
from scipy import sparse

from kappafold._core.errors import InputError
from kappafold._core.memory import require_memory
from kappafold._core.process import no_warnings
from kappafold.origami.io.matlab_sizes import check_sizes
from kappafold.origami.io.raw import (
    DRIVE_NAMES,
    FRAME_NAMES,
    TIME_NAMES,
    Options,
    RawRecording,
    plain,
    rises_evenly,
)

_RATE_NAMES = ("fps", "framerate", "samplerate", "samplingrate", "fs")


def read_matlab(path: Path, options: Options, *, markers_only: bool) -> RawRecording:
    """Read the positions or plain channels, and the times, frame rate and drive that lie beside them."""
    require_memory(4 * path.stat().st_size, f"Reading {path}", "Save the positions in a file of their own.")
    try:
        with no_warnings:
            check_sizes(path)
            arrays = dict(_arrays(read_mat(path), ""))
    except InputError:
        raise
    except Exception as error:  # A damaged file fails anywhere in scipy's or h5py's parsers.
        raise InputError(f"It is damaged, or is not a MATLAB file: {error}") from error
    if options.variable is None and "udExport.data.xypts" in arrays:
        return _dltdv_project(arrays)
    solid = {} if options.channels else _solid(arrays)
    if markers_only or solid:
        name, positions = _positions(arrays, solid, options.variable)
        raw = RawRecording("MATLAB", positions)
    else:
        name, raw = _channels(arrays, options)
    beside, positions = _beside(arrays, name), raw.positions
    if time := _named(beside, TIME_NAMES, len(positions)):
        raw.time_s = arrays[time]
    if frames := _named(beside, FRAME_NAMES, len(positions)):
        raw.frames = arrays[frames]
    if rate := _named(beside, _RATE_NAMES, None):
        raw.fps = float(arrays[rate])
    if raw.drive is not None:
        return raw
    raw.drive_name = _named(beside, DRIVE_NAMES, len(positions))
    if options.drive is not None:
        signals = {key: array for key, array in arrays.items() if array.shape[:1] == (len(positions),)}
        with suppress(*[] if options.needs_drive else [InputError]):
            raw.drive_name = _chosen(signals, options.drive, "--drive (drive=)")
    if raw.drive_name:
        raw.drive = arrays[raw.drive_name].reshape(len(positions), -1)[:, 0]
    return raw


def _arrays(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Every numeric array, under a name such as run.positions or trials.2.positions."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _arrays(item, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _arrays(item, f"{name}.{number}")
    elif sparse.issparse(value):
        require_memory(
            32 * value.shape[0] * value.shape[1], f"The variable {name}", "Remove it from the file."
        )
        value = value.tocsc()
        value.check_format(full_check=True)  # Filling it in trusts its indices.
        yield name, value.toarray()
    elif (array := np.asarray(value)).dtype.kind in "fiu" and array.size:
        yield name, array.astype(float)


def _channels(arrays: dict[str, np.ndarray], options: Options) -> tuple[str, RawRecording]:
    """The columns of one array, or of all arrays with the most samples, and the name of the first of those."""
    clocks = {*TIME_NAMES, *FRAME_NAMES}
    tables = {
        name: array.reshape(len(array), -1) if array.shape[0] >= array.shape[-1] else array.T
        for name, array in arrays.items()
        if array.ndim in (1, 2) and array.size > 1 and _short(name) not in clocks
    }
    if not tables:
        raise InputError(f"It has no array of positions or samples. It holds {_listed(arrays)}.")
    frames = max(map(len, tables.values()))
    tables = {name: table for name, table in tables.items() if len(table) == frames or options.variable}
    if options.variable or len({name.rpartition(".")[0] for name in tables}) > 1:
        name = _chosen(tables, options.variable, "--array (variable=)")
        tables = {name: tables[name]}
    columns = {
        name.rpartition(".")[2] + f"_{n + 1}" * (table.shape[1] > 1): column
        for name, table in tables.items()
        for n, column in enumerate(table.T)
    }
    first, times = next(iter(tables)), None
    if (
        len(tables) == 1
        and len(columns) > 1
        and not _named(_beside(arrays, first), TIME_NAMES, len(tables[first]))
    ):
        # A lone table, as from a text file without a header.
        times = tables[first][:, 0] if rises_evenly(tables[first][:, 0]) else None
        columns = {f"c{n + 1}": column for n, column in enumerate(tables[first].T[int(times is not None) :])}
    drives = DRIVE_NAMES if options.drive is None else [plain(options.drive)]
    drive_name = next((name for name in columns if plain(name) in drives and len(columns) > 1), None)
    drive = columns.pop(drive_name) if drive_name else None
    values = np.column_stack(list(columns.values()))[:, :, None]
    raw = RawRecording(
        "MATLAB", values, list(columns), units=[""] * len(columns), drive=drive, drive_name=drive_name
    )
    if times is not None:
        raw.set_untitled_times(times)
    return first, raw


def _solid(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays of frames x markers x axes, in any order, and the pairs of x and y arrays."""
    solid = {name: array for name, array in arrays.items() if array.ndim == 3 and {2, 3} & set(array.shape)}
    for name, x in arrays.items():
        y = arrays.get(name[:-1] + {"x": "y", "X": "Y"}.get(name[-1], "?"))
        if y is not None and x.shape == y.shape and x.ndim in (1, 2):
            z = arrays.get(name[:-1] + ("z" if name[-1] == "x" else "Z"), np.empty(0))
            solid[name] = np.stack(
                [axis.reshape(len(x), -1) for axis in (x, y, z) if axis.shape == x.shape], axis=2
            )
    return solid


def _positions(
    arrays: dict[str, np.ndarray], solid: dict[str, np.ndarray], variable: str | None
) -> tuple[str, np.ndarray]:
    """The one `solid` array, or else one of x1, y1, x2, ... columns."""
    flat = {
        name: array.reshape(len(array), -1, 2)
        for name, array in arrays.items()
        if array.ndim == 2 and array.shape[1] % 2 == 0 and name not in solid
    }
    if variable is None and len(solid) == 1:
        name = next(iter(solid))
    elif solid or flat:
        name = _chosen(solid | flat if variable or not solid else solid, variable, "--array (variable=)")
    else:
        raise InputError(
            f"It has no array of frames x markers x 2 or 3, nor a pair called x and y. It holds {_listed(arrays)}."
        )
    return name, _frames_first((solid | flat)[name], _beside(arrays, name))


def _frames_first(array: np.ndarray, beside: dict[str, np.ndarray]) -> np.ndarray:
    """Turn an array so that its axes are frames (as many as there are times, or the most), markers and x, y."""
    lengths = {len(times) for name, times in beside.items() if times.ndim == 1 and _short(name) in TIME_NAMES}
    frames = next((axis for axis in range(3) if array.shape[axis] in lengths), int(np.argmax(array.shape)))
    axes = [axis for axis in (2, 1, 0) if axis != frames and array.shape[axis] in (2, 3)]
    if not axes:
        raise InputError(f"Its positions have shape {array.shape}, and must be frames x markers x 2 or 3.")
    return np.moveaxis(array, [frames, axes[0]], [0, 2])


def _beside(arrays: dict[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """The arrays in the struct that holds `name` and in those around it, the innermost first."""
    near = [key for key in arrays if name.startswith(key[: key.rfind(".") + 1])]
    return {key: arrays[key] for key in sorted(near, key=lambda key: -key.count("."))}


def _named(arrays: dict[str, np.ndarray], names: tuple[str, ...], length: int | None) -> str | None:
    """The first array with one of `names` and this length, where None means a single number."""
    shape = () if length is None else (length,)
    fitting = [key for key, array in arrays.items() if array.shape[:1] == shape]
    return next((key for name in names for key in fitting if _short(key) == name), None)


def _chosen(arrays: dict[str, np.ndarray], wanted: str | None, option: str) -> str:
    matches = [name for name in arrays if wanted and f".{name}".lower().endswith(f".{wanted}".lower())]
    if wanted in arrays or len(matches) == 1:
        return wanted if wanted in arrays else matches[0]
    raise InputError(f"Choose one of its variables with {option}: {_listed(arrays)}.")


def _short(name: str) -> str:
    return plain(name.rsplit(".", 1)[-1])


def _listed(arrays: dict[str, np.ndarray]) -> str:
    shown = [f"{name} ({' x '.join(map(str, array.shape)) or 1})" for name, array in arrays.items()]
    return ", ".join(shown[:30]) or "no numbers"


def _dltdv_project(arrays: dict[str, np.ndarray]) -> RawRecording:
    """DLTdv8 keeps x and y for each camera of each point in a sparse table, with 0 where nothing was marked."""
    table, cameras = arrays["udExport.data.xypts"], int(np.ravel(arrays.get("udExport.data.nvid", 1))[0])
    if table.ndim != 2 or cameras < 1 or table.shape[1] % (2 * cameras):
        raise InputError(f"Its xypts has shape {table.shape}, which does not suit {cameras} cameras.")
    positions = np.where(table == 0, np.nan, table).reshape(len(table), -1, 2)
    names = [f"pt{at // cameras + 1}_cam{at % cameras + 1}" for at in range(positions.shape[1])]
    raw = RawRecording("DLTdv", positions, names, unit="px", up="-y")
    if (rates := arrays.get("udExport.data.movFrameRates")) is not None:
        raw.fps = float(rates.flat[0])
    return raw
