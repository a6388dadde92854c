"""Results as JSON and CSV."""

import csv
import dataclasses
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kappafold._core.files import PathLike, atomic_path

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_json(value: Any, *, indent: int | None = None) -> str:
    """Strict JSON of dataclasses, arrays and containers, with null for NaN and infinity."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False)


def spreadsheet_cell(value: Any) -> Any:
    """`value` as a CSV cell: NaN is empty, and text that a spreadsheet would run gets an apostrophe first."""
    if isinstance(value, str):
        return "'" + value if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return "" if value is None or value != value else value


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]], *, force: bool) -> None:
    """Write a table atomically, a row at a time."""
    with (
        atomic_path(path, force=force) as temporary,
        temporary.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_cell, header))
        writer.writerows(map(spreadsheet_cell, row) for row in rows)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
