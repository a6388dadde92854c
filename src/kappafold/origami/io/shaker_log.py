"""A shaker's log: a table with a column of times and one of the drive signal."""

from pathlib import Path

import numpy as np

from kappafold._core.errors import InputError
from kappafold.origami.io.cells import Rows, read_table
from kappafold.origami.io.columns import header_columns
from kappafold.origami.io.positions_table import rows_of, seconds, values
from kappafold.origami.io.raw import DATE_S
from kappafold.origami.recording import Recording


def read_log(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The times in seconds and the signal. A log with dates or times of day starts at 0."""
    table = read_table(path, lambda head: _header_row(head) is not None)
    if (row := _header_row(table.head)) is None:
        raise InputError(f"{path} needs a column called time_s, and one with the drive signal.")
    columns = header_columns(table.head, row)
    assert columns.time is not None
    others = [at for at, title in enumerate(columns.titles) if title and at != columns.time]
    if columns.drive is None and len(others) > 1:
        titles = ", ".join(columns.titles[at] for at in others)
        raise InputError(f"{path} has the signals {titles}. Rename the one that drives the sheet to drive.")
    try:
        body = rows_of(table, columns)
        time_s = seconds(table, columns, body, columns.time)
        signal = values(table, columns, body, others[0] if columns.drive is None else columns.drive)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if (back := np.flatnonzero(np.diff(time_s) < 0)).size:
        raise InputError(f"{path}: the time goes back in row {body.index[back[0] + 1]}. It must rise.")
    on_the_clock = time_s[0] > DATE_S or ":" in str(body[columns.time].iloc[0])
    return time_s - time_s[0] * on_the_clock, signal


def with_drive(
    recording: Recording, log: tuple[np.ndarray, np.ndarray], offset_s: float, name: str
) -> Recording:
    """`recording` with the log as its drive. The log's time 0 is the recording's `offset_s`; outside it is NaN."""
    time_s, signal = log[0] + offset_s, log[1]
    drive = np.interp(recording.time_s, time_s, signal, left=np.nan, right=np.nan)
    if np.isnan(drive).all():
        raise InputError(
            f"The shaker log covers {time_s[0]:g} to {time_s[-1]:g} s, and the run {recording.time_s[0]:g} to "
            f"{recording.time_s[-1]:g} s. Set log_offset_s to the run's time at the log's time 0."
        )
    return recording.processed({"step": "shaker_log", "file": name, "offset_s": offset_s}, drive=drive)


def _header_row(head: Rows) -> int | None:
    rows = (row for row, cells in enumerate(head) if sum(map(bool, cells)) > 1)
    timed = [row for row in rows if header_columns(head, row).time is not None]
    # A line such as "Time, 14:03" may stand above the header.
    return timed[-1] if timed else None
