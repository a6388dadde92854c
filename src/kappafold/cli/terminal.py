"""What commands show: results on stdout, progress and errors on stderr."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from kappafold._core.display import table_text
from kappafold._core.errors import InputError
from kappafold._core.progress import Progress

_QUIET_S = 0.7
_LOG_EVERY_S = 10.0


def exit_code(error: BaseException) -> int:
    """2 for bad input, 1 for a computation that failed."""
    bad_path = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)
    return 2 if isinstance(error, (InputError, *bad_path)) else 1


def show_error(error: BaseException | str) -> None:
    """Print an error without a traceback."""
    if isinstance(error, OSError) and error.filename:
        error = f"{error.filename}: {error.strerror}."
    typer.echo(f"Error: {str(error) or 'out of memory.'}", err=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    typer.echo(table_text(header, rows))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a progress callback: a bar on a terminal, a line now and then in a log, nothing for a short job."""
    interactive = sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_S if interactive else _LOG_EVERY_S)
    lock = threading.Lock()
    bar: Any = None

    def update(stage: str, done: float) -> None:
        nonlocal bar, due
        with lock:
            if time.monotonic() < due:
                return
            if interactive:
                bar = bar or _started_bar()
                bar.update(bar.task_ids[0], description=stage, completed=done)
            else:
                typer.echo(f"{stage}: {done:.0%}", err=True)
                due = time.monotonic() + _LOG_EVERY_S

    try:
        yield update
    finally:
        if bar:
            bar.stop()


def _started_bar() -> Any:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    bar.add_task("", total=1.0)
    bar.start()
    return bar
