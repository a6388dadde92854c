"""A table whose rows are still arriving, as through a pipe from a logger."""

import csv
from codecs import getincrementaldecoder
from collections.abc import Iterator
from io import BufferedIOBase, IncrementalNewlineDecoder
from itertools import chain

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.table_reader.cells import HEAD_ROWS, Cells, Rows, Table, shows_decimal_comma, tidy
from kappafold._core.table_reader.delimited import best_separator
from kappafold.origami.io.channels import ChannelColumns, find_channel_header, is_data
from kappafold.origami.io.raw import Options, RawRecording

MAX_LINE_BYTES = 2**20

# So many rows of numbers tell a column of times from a channel.
_OPENING_ROWS = 8


def read_rows(source: BufferedIOBase, options: Options) -> Iterator[RawRecording]:
    """The rows that have arrived, again and again, as plain channels. The table is read as a file would be."""
    lines: list[str] = []
    batches = _arriving(source)
    for batch in batches:
        lines += batch
        if (
            len(lines) >= HEAD_ROWS
            or sum(line.lstrip(' "+-.')[:1].isdigit() for line in lines) >= _OPENING_ROWS
        ):
            break
    if not (filled := [line for line in lines if line.strip()]):
        raise InputError("No rows arrived.")
    separator = best_separator(filled[-1].strip())
    if separator == "\t" and "," in filled[-1] and "\t" not in filled[-1]:
        separator = ","
    head = [list(map(tidy, row)) for row in _split(filled[:HEAD_ROWS], separator)]
    if len(head) > 2 and is_data(head[0]) and len(head[0]) < min(map(len, head[1:])):
        # A serial port is often opened in the middle of a row.
        lines[lines.index(filled[0])], head = "", head[1:]
    layout = ChannelColumns.of(
        Table(head, find_channel_header(head), lambda *_: Cells(np.empty(0), [])), options
    )
    first, width = layout.header.first_row, len(layout.header.titles)
    comma = any(shows_decimal_comma(cell, separator) for row in head[first:] for cell in row)
    number = 1 + [n for n, line in enumerate(lines) if line.strip()][first]
    for batch in chain([lines[number - 1 :]], batches):
        # A logger may say something between its rows, or repeat its header.
        rows = {n: row for n, row in enumerate(_split(batch, separator), number) if _holds_data(row)}
        if rows:
            cells = Cells(np.array(list(rows)), _columns(list(rows.values()), width), separator, comma)
            yield layout.read(
                Table(head, None, lambda *_, cells=cells: cells), by_rate=options.fps is not None
            )[0]
        number += len(batch)


def _arriving(source: BufferedIOBase) -> Iterator[list[str]]:
    """The whole lines that have arrived. It waits only while there is none."""
    text, rest = IncrementalNewlineDecoder(getincrementaldecoder("utf-8-sig")("replace"), translate=True), ""
    while data := source.read1(2**16):
        *lines, rest = (rest + text.decode(data)).split("\n")
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"A row is over {MAX_LINE_BYTES:,} bytes long. End each row with a line break.")
        if lines:
            yield lines
    yield [(rest + text.decode(b"", final=True)).rstrip("\n")]


def _split(lines: list[str], separator: str) -> Rows:
    try:
        return [
            next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
            for line in lines
        ]
    except csv.Error as error:
        raise InputError(f"A row cannot be read: {error}.") from None


def _holds_data(row: list[str]) -> bool:
    return bool(row) and (row[0][:1].isdigit() or is_data(list(map(tidy, row))))


def _columns(rows: Rows, width: int) -> list[np.ndarray]:
    """As in `Cells`, with one more column for what spills over the `width`."""
    columns = []
    for cells in zip(*([*row, *[""] * (width + 1)][: width + 1] for row in rows), strict=True):
        try:
            columns.append(np.array(cells, float))
        except ValueError:
            columns.append(np.array(list(map(tidy, cells)), object))
    return columns
