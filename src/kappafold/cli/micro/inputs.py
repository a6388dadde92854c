"""What the commands that read images share: their options, `-k`, and going on past a bad file."""

import ast
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from kappafold._core.errors import InputError
from kappafold._core.files import atomic_path, check_writable
from kappafold._core.progress import Progress
from kappafold._core.tables import to_json, write_csv
from kappafold.cli.terminal import exit_code, show_error

if TYPE_CHECKING:
    from kappafold.micro.batch import Batch

_reading = partial(Option, rich_help_panel="Reading images", show_default=False)

Images = Annotated[
    list[Path],
    Argument(
        metavar="IMAGE", help="Pictures, stacks, array files, or folders of slices.", show_default=False
    ),
]
Conductivity = Annotated[
    list[str] | None,
    Option(
        "--conductivity",
        "-k",
        metavar="VALUES",
        help="Darkest phase first (1,0.2), or by label or colour (0=1,255=0.2 or red=1,white=0). "
        "A value may be diagonal terms, [2,1], or a tensor, [[2,1],[1,2]], in the order z, y, x.",
    ),
]
Boundary = Annotated[
    Literal["auto", "periodic", "plates"],
    Option(case_sensitive=False, help="periodic suits generated cells and plates suit scans."),
]
Threshold = Annotated[
    str | None,
    _reading(metavar="LEVELS", help="Segment a grey-scale scan: a level, several (90,170), or otsu."),
]
Crop = Annotated[
    str | None,
    _reading(metavar="RANGES", help="The part to keep: y=0:880, or 0:100,0:100,0:100 for z, y, x."),
]
Shape = Annotated[str | None, _reading(metavar="Z,Y,X", help="The shape of a raw file.")]
Dtype = Annotated[
    str | None, _reading(metavar="TYPE", help="The type of a raw file's values. Default: uint8.")
]
Array = Annotated[
    str | None, _reading(metavar="NAME", help="The image's name in an HDF5, .npz or .mat file.")
]
Colour = Annotated[
    bool | None, _reading("--colour/--no-colour", help="Whether an array's last axis of 3 or 4 is colour.")
]
Each = Annotated[bool, _reading("--each", help="A folder holds separate images, not the slices of one.")]

_ITEM = re.compile(r"(?:\[(?:\[[^][]*\]|[^][])*\]|\([^()]*\)|[^,])+")


def parse_conductivity(texts: Sequence[str] | None) -> list[Any] | dict[int, Any]:
    """The values of `-k`, which may be given more than once: a list, or a dict by label.

    Without `-k` the list is empty, and the error that follows names the image's labels.
    """
    from kappafold.micro.colours import label_name, label_of

    text = ",".join(texts or ())
    items = [item.rpartition("=") for item in _ITEM.findall(text) if item.strip()]
    named = [bool(equals) for _, equals, _ in items]
    if any(named) and not all(named):
        raise InputError(
            f"-k {text} names the phases of some values only. Name all or none; decimals take a point."
        )
    if not any(named):
        return [_value(value) for _, _, value in items]
    values: dict[int, Any] = {}
    for key, _, value in items:
        if (label := label_of(key)) in values:
            raise InputError(f"-k {text} names the label {label_name(label)} twice. Give it one value.")
        values[label] = _value(value)
    return values


def parse_numbers(text: str, option: str) -> list[float]:
    """Numbers between commas."""
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f"{option} is {text!r}, and must be numbers with commas between them.") from None


def _value(text: str) -> Any:
    try:
        value = ast.literal_eval(text.strip()) if text.strip().startswith("[") else float(text)
    except (ValueError, SyntaxError):
        raise InputError(
            f"The conductivity {text!r} must be a number such as 0.2, diagonal terms such as [2,1], "
            "or a tensor such as [[2,1],[1,2]]. Commas go between the phases."
        ) from None
    if isinstance(value, float) and not 0 <= value < math.inf:
        raise InputError(f"The conductivity {text.strip()} must be finite and not negative.")
    return value


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path], *, force: bool) -> None:
    """Raise before the work unless each output can be written without harm to an input or another output."""
    targets = [check_writable(path, force=force).resolve() for path in outputs if path]
    if len(set(targets)) < len(targets):
        raise InputError("Two outputs have the same name. Give each its own.")
    for path in inputs if any(target.exists() for target in targets) else ():
        if path.resolve() in targets:
            raise InputError(f"{path} is an input, and would be overwritten. Write to another name.")


def image_paths(given: Sequence[Path], each: bool) -> list[Path]:
    """The inputs, with each folder replaced by its files if they are separate images."""
    from kappafold.micro.images.load import images_in

    return [file for path in given for file in (images_in(path) if each and path.is_dir() else [path])]


def open_batch(
    paths: Sequence[Path], conductivity: Any, boundary: str, progress: Progress, **reading: Any
) -> "Batch":
    """Survey the files with the options of `load`. A lone file that can't be used raises."""
    from kappafold.micro.batch import survey
    from kappafold.micro.images.load import MAX_PHASES, load

    read = partial(load, max_phases=max(MAX_PHASES, len(conductivity or ())), **reading)
    batch = survey(paths, read, conductivity, boundary, progress)
    if len(paths) == 1 and batch.failures:
        raise batch.failures[0]
    return batch


def deliver(
    outcomes: Iterable[tuple[Path, Any]],
    total: int,
    show: Callable[[Path, Any], object],
    *,
    as_json: bool,
    csv: Path | None = None,
    header: Sequence[str] = (),
    rows: Callable[[Any], Iterable[Sequence[Any]]] = lambda outcome: (),
    force: bool = False,
) -> int:
    """Show each outcome as it arrives, and write its `rows` between a file and a failure column.

    A failed file gets a message, a JSON object and a row of its own. Returns the command's exit code.
    """
    codes = []

    def table() -> Iterator[Sequence[Any]]:
        for path, outcome in outcomes:
            if not isinstance(outcome, BaseException):
                show(path, outcome)
                yield from ([str(path), *row, ""] for row in (rows(outcome) if csv else ()))
                continue
            if total == 1:
                raise outcome
            codes.append(exit_code(outcome))
            show_error(outcome)
            if as_json:
                typer.echo(to_json({"file": path, "failure": str(outcome)}))
            yield [str(path), *[""] * len(header), str(outcome)]

    if csv:
        _write_all_or_part(csv, ["file", *header, "failure"], table(), force)
    else:
        for _ in table():
            pass
    if codes:
        show_error(f"{len(codes)} of {total} inputs failed.")
    return max(codes, default=0)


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
