"""A shaker's log: a table with a column of times and one of the drive signal."""

from pathlib import Path
from typing import TypeVar

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.table_reader import read_table
from kappafold._core.table_reader.cells import Rows, is_number
from kappafold.origami.io.columns import Columns, Header, title_parts
from kappafold.origami.io.raw import DATE_S, TIME_NAMES, naming_file, plain
from kappafold.origami.signals import Run

AnyRun = TypeVar("AnyRun", bound=Run)


def read_log(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The times in seconds and the signal. A log with dates or times of day starts at 0."""
    table = read_table(path, _find_header)
    if table.header is None:
        raise InputError(f"{path} needs a column called time_s, and one with the drive signal.")
    header = Header(table.head, table.header)
    assert header.time is not None
    rows = table.head[header.first_row :]
    remarks = {at for row in rows for at, cell in enumerate(row) if cell[:1].isalpha()}
    remarks -= {at for row in rows for at, cell in enumerate(row) if is_number(cell)}
    others = [at for at, title in enumerate(header.titles) if title and at not in {header.time, *remarks}]
    if header.drive is None and len(others) != 1:
        titles = ", ".join(header.titles[at] for at in others) or "(none)"
        raise InputError(f"{path} has the signals {titles}. Name the one that drives the sheet drive.")
    with naming_file(path):
        columns = Columns(table, header)
        time_s = columns.seconds(header.time)
        signal = columns.values(others[0] if header.drive is None else header.drive)
        if (back := columns.cells.rows[1:][np.diff(time_s) < 0]).size:
            raise InputError(f"The time goes back in row {back[0]}. It must rise.")
    on_the_clock = time_s[0] > DATE_S or ":" in str(columns.cells.columns[header.time][0])
    return time_s - time_s[0] * on_the_clock, signal[:, 0]


def with_drive(recording: AnyRun, log: tuple[np.ndarray, np.ndarray], offset_s: float, name: str) -> AnyRun:
    """`recording` with the log as its drive. The log's time 0 is the recording's `offset_s`; outside it is NaN."""
    time_s, signal = log[0] + offset_s, log[1]
    drive = np.interp(recording.time_s, time_s, signal, left=np.nan, right=np.nan)
    if np.isnan(drive).all():
        raise InputError(
            f"The shaker log covers {time_s[0]:g} to {time_s[-1]:g} s, and the run {recording.time_s[0]:g} to "
            f"{recording.time_s[-1]:g} s. Set log_offset_s to the run's time at the log's time 0."
        )
    return recording.processed({"step": "shaker_log", "file": name, "offset_s": offset_s}, drive=drive)


def _find_header(head: Rows) -> int | None:
    """The last row with a time among its titles, since a line such as "Time, 14:03" may stand above it."""
    titles = ([plain(title_parts(cell)[0]) for cell in cells if cell] for cells in head)
    return max(
        (row for row, own in enumerate(titles) if len(own) > 1 and {*own} & {*TIME_NAMES}), default=None
    )
