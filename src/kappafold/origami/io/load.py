"""One way in for every file of marker positions or plain channels."""

import re
from pathlib import Path

import h5py
import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike
from kappafold._core.stored import open_checked, open_stored, stored_kind
from kappafold._core.table_reader import read_table
from kappafold.origami.io import kinovea
from kappafold.origami.io.channels import find_channel_header, holds_markers, read_channels
from kappafold.origami.io.coordinates import find_header
from kappafold.origami.io.deeplabcut import find_frame, read_deeplabcut
from kappafold.origami.io.openprc import read_openprc
from kappafold.origami.io.positions_table import read_positions
from kappafold.origami.io.raw import MILLIMETRES, Options, RawRecording, naming_file
from kappafold.origami.io.sleap import read_sleap
from kappafold.origami.processing import frame_numbers
from kappafold.origami.recording import Recording, run_of
from kappafold.origami.recording_files import KIND, VERSION, read_group
from kappafold.origami.signals import Signals
from kappafold.origami.summary import log_notes

_VIDEO_SUFFIX = re.compile(
    r"\.(mp4|mov|m4v|avi|mkv|webm|m?ts|m2ts|mpe?g|wmv|3gp|h26[45]|hevc|mxf|dv|flv|ogv|y4m|cine)"
)


def load(
    path: PathLike,
    *,
    fps: float | None = None,
    unit: str | None = None,
    up: str | None = None,
    variable: str | None = None,
    camera: int | None = None,
    drive: str | None = None,
    min_likelihood: float = 0.6,
) -> Recording:
    """Read a recording: our own, a CSV or xlsx table, a MATLAB file, or the export of DeepLabCut, SLEAP,
    DLTdv, Argus, Tracker, Kinovea or OpenPRC. Our own HDF5 file heeds only `fps` and `up`.

    Args:
        fps: The frame rate, for a file without times. It replaces the times of a file that has them.
        unit: "px", "mm", "cm", "m" or "in", for a file that doesn't say. Lengths become millimetres, and
            without a unit they keep their values and count as "px".
        up: The axis that points up, such as "y" or "-y", in place of the format's custom.
        variable: The MATLAB variable or the worksheet, if there are several.
        camera: Keep only this camera of a DLTdv or Argus file. By default each view of a point is a marker.
        drive: The column, variable or OpenPRC node that holds the drive signal.
        min_likelihood: DeepLabCut's points below this become NaN.
    """
    if unit is not None and unit.lower() not in MILLIMETRES:
        raise InputError(f"unit is {unit!r}, and must be px, mm, cm, m or in.")
    if not 0 <= min_likelihood <= 1:
        raise InputError(f"min_likelihood is {min_likelihood}, and must be from 0 to 1.")
    options = Options(fps, unit and unit.lower(), up, variable, camera, drive, min_likelihood)
    run = load_run(Path(path), options, markers_only=True)
    if not isinstance(run, Recording):
        raise InputError(f"{path} holds plain channels, and no markers. Open it with origami.load_signals.")
    return run


def load_signals(
    path: PathLike,
    *,
    fps: float | None = None,
    unit: str | None = None,
    variable: str | None = None,
    drive: str | None = None,
) -> Signals:
    """Read plain channels: each column of numbers in a CSV, text or xlsx table, or the arrays of a MATLAB file.

    The times are the column called time or, failing that, a first column that rises evenly. Without a header the
    other columns are called c1, c2, and so on. Our own HDF5 files open too.

    Args:
        fps: The sampling rate, for a file without times. It replaces the times of a file that has them.
        unit: That of the channels whose titles state none.
        variable: The MATLAB variable or the worksheet, if there are several.
        drive: The channel that is the drive, such as a hammer's force. By default one called drive, shaker or input.
    """
    return load_run(Path(path), Options(fps, unit, variable=variable, drive=drive, channels=True)).signals()


def load_run(path: Path, options: Options, *, markers_only: bool = False) -> Recording | Signals:
    """A file's markers if it has any and `options` don't ask for channels, and otherwise its plain channels."""
    if options.fps is not None and not 0 < options.fps < np.inf:
        raise InputError(f"fps is {options.fps}, and must be above 0.")
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if is_video(path):
        raise InputError(f"{path} is a video. Track it with `kappafold origami track` (origami.track).")
    with naming_file(path), np.errstate(over="ignore", invalid="ignore"):
        if stored_kind(path):
            with open_stored(path, KIND, VERSION) as file:
                return _adjusted(run_of(read_group(file)), options)
        raw = _read(path, options, markers_only)
        if raw.units is not None:
            return raw.signals(path, options)
        recording = raw.recording(path, options)
    log_notes(recording, path)
    return recording


def shared_fps(path: PathLike, fps: float | None) -> float | None:
    """A frame rate that was given for many files, if it holds for this one. Our own files know theirs."""
    return None if fps is None or stored_kind(path) else fps


def is_video(path: Path) -> bool:
    """Whether the file is named as a video."""
    return _VIDEO_SUFFIX.fullmatch(path.suffix.lower()) is not None


def _read(path: Path, options: Options, markers_only: bool) -> RawRecording:
    if path.suffix.lower() == ".mat":
        from kappafold.origami.io.matlab import read_matlab

        return read_matlab(path, options, markers_only=markers_only)
    if path.suffix.lower() in (".h5", ".hdf5") or h5py.is_hdf5(path):
        with open_checked(path) as file:
            try:
                if "tracks" in file and "node_names" in file:
                    return read_sleap(file)
                if frame := find_frame(file):
                    return read_deeplabcut(frame, options.min_likelihood)
                return read_openprc(file, options)
            except AttributeError as error:  # As for a group in an array's place, which is damage too.
                raise TypeError(error) from error
    if not options.channels:
        if kinovea.is_text_export(path):
            return kinovea.read_text_export(path)
        is_kinovea = kinovea.is_workbook_export
        table = read_table(path, lambda head: 0 if is_kinovea(head) else find_header(head), options.variable)
        if is_kinovea(table.head):
            return kinovea.read_workbook_export(table)
        if markers_only or holds_markers(table):
            return read_positions(table, options)
    return read_channels(read_table(path, find_channel_header, options.variable), options)


def _adjusted(run: Recording | Signals, options: Options) -> Recording | Signals:
    """One of our own recordings, at the frame rate and with the upward axis that `options` give."""
    if (
        options.unit in MILLIMETRES
        and isinstance(run, Recording)
        and MILLIMETRES[options.unit] != MILLIMETRES[run.unit]
    ):
        raise InputError(f"Its lengths are in {run.unit}, not in {options.unit}. Leave out --unit.")
    if options.fps and abs(options.fps / run.fps - 1) > 1e-3:
        frames = frame_numbers(run.time_s) + round(run.time_s[0] * run.fps)
        step = {"step": "set_fps", "settings": {"fps": options.fps}}
        run = run.processed(step, time_s=frames / options.fps)
    return run.processed({"step": "set_up"}, up=options.up) if options.up else run
