"""Tables as people save them: delimited text, workbooks, and grids of numbers without a header."""

from pathlib import Path

from kappafold._core.errors import InputError
from kappafold._core.table_reader.cells import FindHeader, Table
from kappafold._core.table_reader.delimited import read_delimited
from kappafold._core.table_reader.grid import read_grid

__all__ = ["read_grid", "read_table"]


def read_table(path: Path, find_header: FindHeader, sheet: str | None = None) -> Table:
    """Open a text table or a workbook. `find_header` tells the right separator, or worksheet, from the others."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is in a spreadsheet format that is not read. Save it as .xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        from kappafold._core.table_reader.workbook import read_workbook

        table = read_workbook(path, find_header, sheet)
    else:
        table = read_delimited(path, find_header)
    if not table.head:
        raise InputError(f"{path} is empty.")
    return table
