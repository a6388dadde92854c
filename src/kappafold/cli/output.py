"""The one output loop of the commands that take many inputs: text or JSON, a table, and failures."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import typer

from kappafold._core.errors import KappafoldError
from kappafold._core.files import atomic_path
from kappafold._core.tables import to_json, write_csv
from kappafold.cli.terminal import exit_code, show_error


@dataclass(frozen=True)
class Shown:
    """One input's result in each form that a command gives it.

    Attributes:
        record: its JSON object, to which the loop adds `file`.
        rows: its rows of the table, to which the loop adds the columns `file` and `failure`.
        text: what the terminal shows without --json.
        notes: sentences that are shown once at the end, with the number of inputs that they concern.
    """

    record: Mapping[str, Any]
    rows: Sequence[Sequence[Any]]
    text: str = ""
    notes: Sequence[str] = ()


def deliver(
    outcomes: Iterable[tuple[object, Shown | BaseException]],
    total: int,
    *,
    as_json: bool,
    csv: Path | None,
    force: bool,
    header: Sequence[str],
    heading: str = "",
) -> None:
    """Show each of `total` named outcomes as it arrives, and write the table `csv` with the columns `header`.

    `heading` comes before the first text. A failed input gets a message, a JSON object and a row of its own, and
    the command goes on, to exit with that failure's code at the end.
    """
    codes, notes, shown = [], Counter[str](), 0

    def table() -> Iterator[Sequence[Any]]:
        nonlocal shown
        for name, outcome in outcomes:
            if isinstance(outcome, BaseException):
                if total == 1:
                    with failing_alone([name], as_json):
                        raise outcome
                codes.append(exit_code(outcome))
                show_error(outcome)
                outcome = Shown({"failure": str(outcome)}, [[""] * len(header)])
            if as_json:
                typer.echo(to_json({"file": str(name), **outcome.record}))
            elif outcome.text:
                typer.echo(outcome.text if shown or not heading else f"{heading}\n{outcome.text}")
                notes.update(outcome.notes)
                shown += 1
            yield from ([str(name), *row, outcome.record.get("failure", "")] for row in outcome.rows)

    if csv:
        _write_all_or_part(csv, ["file", *header, "failure"], table(), force)
    else:
        for _ in table():
            pass
    if notes:
        typer.echo()
    for note, number in notes.items():
        typer.echo(note if number == shown else f"{number} of {shown} inputs: {note}")
    if codes:
        show_error(f"{len(codes)} of {total} inputs failed.")
        raise typer.Exit(max(codes))


@contextmanager
def failing_alone(names: Sequence[object], as_json: bool) -> Iterator[None]:
    """An error ends the command. If there is just one input, it first gets the JSON object that it would in a batch."""
    try:
        yield
    except (KappafoldError, OSError, MemoryError) as error:
        if as_json and len(names) == 1:
            typer.echo(to_json({"file": str(names[0]), "failure": str(error)}))
        raise


def line(name: object, width: int, cells: Iterable[object]) -> str:
    """One line of a table whose other lines are not known yet. `width` is that of the longest name."""
    return " ".join([str(name).ljust(width), *(str(cell).rjust(11) for cell in cells)])


def _write_all_or_part(path: Path, header: Sequence[str], rows: Iterator[Sequence[Any]], force: bool) -> None:
    """If the work stops early, its finished rows are kept under another name, and `path` is left alone."""
    stopped, written = None, 0

    def finished() -> Iterator[Sequence[Any]]:
        nonlocal stopped, written
        try:
            for row in rows:
                written += 1
                yield row
        except (KeyboardInterrupt, Exception) as error:
            stopped = error

    with atomic_path(path, force=force) as temporary:
        write_csv(temporary, header, finished(), force=True)
        if stopped and written:
            names = (path.with_stem(f"{path.stem}-partial-{number}") for number in count(1))
            part = temporary.replace(next(name for name in names if not name.exists()))
            typer.echo(f"Stopped early. The {written} finished rows are in {part}.", err=True)
        if stopped:
            raise stopped
