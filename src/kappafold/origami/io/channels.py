"""Tables of plain channels, such as a logger or an oscilloscope writes: with a header, or just numbers."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.table_reader.cells import MISSING, Rows, Table, is_number, split_unit
from kappafold.origami.io.columns import Columns, Header, unquoted
from kappafold.origami.io.coordinates import find_markers
from kappafold.origami.io.raw import (
    MILLIMETRES,
    SECONDS,
    TIME_NAMES,
    Options,
    RawRecording,
    gathered,
    plain,
    rises_evenly,
)

_COUNTERS = ("sample", "samples", "sampleno", "samplenumber", "index", "n", "no", "nr", "scan", "count")
_QUANTITY = re.compile(
    r"(linear)?(acc|accel|acceleration|accelerometer|gyro|gyroscope|mag|strain|force|velocity)\d*"
)
_CLOCK = re.compile(r".*\d:\d\d([.,]\d+)?(Z|[+-]\d\d:?\d\d| ?[AP]M)?", re.IGNORECASE)
# A number, perhaps in groups of thousands and with its unit.
_AMOUNT = re.compile(r"[+-]?[.,]?\d[\d., ']*([eE][+-]?\d+)? ?[^\d\s]{0,4}")


def find_channel_header(head: Rows) -> int | None:
    """The row that names the columns, or None if the numbers start without one."""
    first = _first_numbers(head)
    width = max(map(_width, head[first:]), default=0)
    rows = [row for row in range(first) if width and _width(head[row]) in (width, width + 1)]
    rows = [row for row in rows if sum(map(bool, head[row])) >= max(1, width - 1)]
    timed = [row for row in rows if Header(head, row).time is not None and not _is_units(head[row])]
    if timed or len(rows) < 2:
        return max(timed or rows, default=None)
    return rows[-2] if rows[-1] - rows[-2] == 1 and _is_units(head[rows[-1]]) else rows[-1]


def holds_markers(table: Table) -> bool:
    """Whether a table that was opened with `coordinates.find_header` holds positions, and not a sensor's x and y."""
    if table.header is None:
        return False
    header = Header(table.head, table.header)
    markers = find_markers(header, table.head[: table.header])
    units = {header.units[marker["x"]] for marker in markers.values()}
    return bool(units & {"", *MILLIMETRES}) and not all(_QUANTITY.fullmatch(plain(name)) for name in markers)


@dataclass(frozen=True)
class ChannelColumns:
    """Which column holds what. The header's `time`, `frame` and `drive` are those that were found or asked for.

    Attributes:
        columns, names, units: Those of the channels.
    """

    header: Header
    columns: list[int]
    names: list[str]
    units: list[str]
    drive_name: str | None

    @classmethod
    def of(cls, table: Table, options: Options) -> "ChannelColumns":
        """From the first rows of a table that was opened with `find_channel_header`."""
        head, first = table.head, _first_numbers(table.head)
        if first == len(head):
            raise InputError(
                f"It has no rows of numbers; the first row starts with {', '.join(head[0][:6])[:80]!r}."
            )
        width = max(map(_width, [_titles(table), *head[first:]]))
        titles, below, *rows = (
            [*row, *[""] * width][:width] for row in (_titles(table), _units_row(table, first), *head[first:])
        )
        if table.header is None and width == 1 and any("," in row[0] for row in rows):
            raise InputError(
                "Its commas may be decimal or part two columns. Give it a header, such as time_s,strain."
            )
        header = Header([titles, below], 0)
        header.first_row, header.titles = (
            first,
            [title or f"column {n + 1}" for n, title in enumerate(header.titles)],
        )
        cells = list(zip(*rows, strict=True))
        columns = [n for n in range(width) if (titles[n] or any(cells[n])) and not _is_text(cells[n])]
        columns = _without_clocks(header, titles, cells, columns)
        if not columns:
            raise InputError("It has no column of numbers beside its times.")
        parts = [split_unit(unquoted(titles[n].lstrip("#% "))) for n in columns]
        names = _distinct([name or f"c{n + 1}" for n, (name, _) in enumerate(parts)])
        units = [
            (unit or below[n].strip("()[]")).strip("-") for (_, unit), n in zip(parts, columns, strict=True)
        ]
        header.drive = _drive_column(header, dict(zip(columns, names, strict=True)), options)
        kept = [n for n, column in enumerate(columns) if column != header.drive]
        if not kept:
            raise InputError(f"Its only channel, {names[0]}, is the drive. A response is needed beside it.")
        drive_name = None if header.drive is None else names[columns.index(header.drive)]
        return cls(
            header, [columns[n] for n in kept], [names[n] for n in kept], [units[n] for n in kept], drive_name
        )

    def read(self, table: Table, *, by_rate: bool) -> tuple[RawRecording, np.ndarray]:
        """The rows of `table` in their order, and their numbers. `by_rate` says that a frame rate will be given."""
        header = self.header
        # Where the rows are the only clock, an empty one is a frame without samples.
        columns = Columns(table, header, keep_empty=header.time is None and header.frame is None)
        values = columns.values(*self.columns)[:, :, None]
        raw = RawRecording("table", values, self.names, units=self.units, drive_name=self.drive_name)
        if header.drive is not None:
            raw.drive = columns.values(header.drive)[:, 0]
        if header.frame is not None and (by_rate or header.time is None):
            raw.frames = columns.complete(header.frame)
        elif header.time is not None:
            times = columns.seconds(header.time)
            if header.units[header.time] or plain(header.titles[header.time]) in TIME_NAMES:
                raw.time_s = times
            else:
                raw.set_untitled_times(times)
        return raw, columns.cells.rows


def read_channels(table: Table, options: Options) -> RawRecording:
    """Read a table that was opened with `find_channel_header`."""
    raw, rows = ChannelColumns.of(table, options).read(table, by_rate=options.fps is not None)
    for name in "time_s", "frames", "ticks":
        clock = getattr(raw, name)
        # Times with too few digits repeat, and a frame rate then replaces them.
        if clock is not None and not (options.fps and name != "frames" and (np.diff(clock) >= 0).all()):
            clock, order = gathered(clock, 0 * rows, np.arange(len(rows))[:, None], rows, 1)
            order = order.ravel().astype(int)
            raw.positions, raw.drive = raw.positions[order], None if raw.drive is None else raw.drive[order]
            setattr(raw, name, clock)
    return raw


def is_data(row: list[str]) -> bool:
    """Whether a row of tidy cells starts with a number or a time, or holds mostly numbers."""
    cells = [cell for cell in row if cell]
    numbers = sum(bool(is_number(cell) or _CLOCK.fullmatch(cell)) for cell in cells)
    words = sum(
        not (_AMOUNT.fullmatch(cell) or _CLOCK.fullmatch(cell) or cell.lower() in MISSING) for cell in cells
    )
    return numbers > 0 and (words == 0 or (numbers > 1 and (numbers > words or is_number(cells[0]))))


def _width(row: list[str]) -> int:
    return max((n + 1 for n, cell in enumerate(row) if cell), default=0)


def _first_numbers(head: Rows) -> int:
    """The first row of the data. Settings above it, such as "Rate, 1000", are numbers too, but no block of them."""
    data = [row for row, cells in enumerate(head) if is_data(cells)]
    words = [row for row, cells in enumerate(head) if any(cell.lower() not in MISSING for cell in cells)]
    for row in data:
        following = [later for later in words if later >= row][:3]
        if set(following) <= set(data) and not (
            following[1:] and _numbers_channels(head[row], head[following[1]])
        ):
            return row
    return data[0] if data else len(head)


def _numbers_channels(row: list[str], below: list[str]) -> bool:
    """Whether `row` is a header such as an oscilloscope's "x-axis,1,2", and no row of data with a bad first cell."""
    starts_with_word = row[0][:1].isalpha() and row[0].lower() not in MISSING and not below[0][:1].isalpha()
    return starts_with_word and all(cell.isdigit() for cell in row[1:] if is_number(cell))


def _is_units(row: list[str]) -> bool:
    has_time = any(cell.strip("()[]").lower() in {*SECONDS, "second"} for cell in row[:2])
    return has_time or all(re.fullmatch(r"[(\[].*[)\]]|-?", cell) for cell in row)


def _titles(table: Table) -> list[str]:
    """The header's cells, without the mark that makes a comment of it."""
    cells = [] if table.header is None else table.head[table.header]
    return cells[1:] if cells[:1] in (["#"], ["%"]) and len(cells) > len(table.head[-1]) else cells


def _units_row(table: Table, first: int) -> list[str]:
    """The row of units between the header and the `first` row of numbers, if there is one."""
    rows = [] if table.header is None else [row for row in table.head[table.header + 1 : first] if any(row)]
    return ["s" if cell == "second" else cell for cell in rows[0]] if rows else []


def _is_text(cells: tuple[str, ...]) -> bool:
    given = [cell for cell in cells if cell.lower() not in MISSING]
    return bool(given) and not any(_AMOUNT.fullmatch(cell) or _CLOCK.fullmatch(cell) for cell in given)


def _without_clocks(
    header: Header, titles: list[str], cells: list[tuple[str, ...]], columns: list[int]
) -> list[int]:
    """The `columns` that neither count nor time the rows. `header` gets those that do, whatever their titles."""
    clocks = {header.time, header.frame} | {n for n in columns if plain(header.titles[n]) in TIME_NAMES}
    for n in columns[:2]:
        given = [cell.replace(",", ".") for cell in cells[n] if cell]
        numbers = np.array([float(cell) for cell in given if is_number(cell)])
        counts = set(np.diff(numbers)) == {1} and (not titles[n] or plain(titles[n]) in _COUNTERS)
        if counts and header.frame is None:
            header.frame = n
        elif (
            header.time is None
            and n not in clocks
            and (rises_evenly(numbers) or (given and _CLOCK.fullmatch(given[0])))
        ):
            header.time = n
        clocks |= {header.time, header.frame}
        if n not in clocks:
            break
    repeats = {n for n in columns if header.time is not None and cells[n] == cells[header.time]}
    times_of_day = {n for n in columns if any(map(_CLOCK.fullmatch, cells[n]))}
    return [n for n in columns if n not in clocks | repeats | times_of_day]


def _distinct(names: list[str]) -> list[str]:
    """Repeated names get numbers."""
    uses, seen = Counter(map(str.casefold, names)), Counter[str]()
    return [
        f"{name}_{seen.update([key]) or seen[key]}" if uses[key := name.casefold()] > 1 else name
        for name in names
    ]


def _drive_column(header: Header, names: dict[int, str], options: Options) -> int | None:
    if options.drive is None:
        return header.drive if header.drive in names and len(names) > 1 else None
    column = next(
        (n for n, name in names.items() if plain(name) == plain(split_unit(options.drive)[0])), None
    )
    if column is None and options.needs_drive:
        raise InputError(
            f"It has no channel {options.drive}. Its channels are {', '.join([*names.values()][:60])}."
        )
    return column
