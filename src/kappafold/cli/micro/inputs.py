"""What the commands that read images share: their options, and a batch from the files to the output."""

import ast
import json
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from kappafold._core.errors import InputError
from kappafold._core.files import add_inputs
from kappafold._core.progress import Progress
from kappafold._core.tables import to_json
from kappafold.cli import lists, options
from kappafold.cli.output import Shown, deliver, failing_alone

if TYPE_CHECKING:
    from kappafold.micro.batch import Batch, Task

UNKNOWN = "unknown"
"""In place of the value that `micro fit` is to find."""

_PANEL = {"rich_help_panel": "Reading images", "show_default": False}
_reading = partial(Option, **_PANEL)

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
        "A value may be diagonal terms, [2,1], or a tensor, [[2,1],[1,2]], in the order z, y, x. "
        "In solve, one may be a range: 0.01:100:17 on a log scale, or (0,0.1,10).",
    ),
]
Interface = Annotated[
    list[str] | None,
    Option(
        "--interface",
        metavar="[A:B=]R",
        help="A resistance per area, as in m^2 K/W: at every interface and grain boundary (2e-8), or between two "
        "labels (0:1=2e-8). It needs the real --spacing.",
    ),
]
Boundary = Annotated[
    Literal["auto", "periodic", "plates"],
    Option(case_sensitive=False, help="periodic suits generated cells and plates suit scans."),
]
Each = Annotated[bool, _reading("--each", help="A folder holds separate images, not the slices of one.")]


@dataclass(frozen=True)
class Reading:
    """The options of `load_sample`."""

    threshold: Annotated[
        str | None,
        _reading(
            metavar="LEVELS", help="Segment a grey-scale scan: auto, a level, several (90,170), or otsu."
        ),
    ] = None
    phases: Annotated[
        int | None,
        _reading(
            metavar="N",
            help="The phases that --threshold auto finds. Default: one for each value given, or 2.",
        ),
    ] = None
    mask: Annotated[
        str | None,
        _reading(
            metavar="auto|none|FILE",
            help="What is inside the sample: found (the default), all of it, or where this image is not 0.",
        ),
    ] = None
    orientation: Annotated[
        str | None,
        _reading(
            metavar="auto|none|estimate|FILE",
            help="How the phases lie: as the file says (the default), not at all, along the fibres that the image "
            "shows, or as DAMASK's material.yaml says. Tensors are then in a phase's own axes.",
        ),
    ] = None
    crop: Annotated[
        str | None,
        _reading(metavar="RANGES", help="The part to keep: y=0:880, or 0:100,0:100,0:100 for z, y, x."),
    ] = None
    spacing: Annotated[
        str | None,
        _reading(
            metavar="Z,Y,X",
            help="A voxel's side or sides, with or without a unit: 1.3um or 2,1,1. Default: what the file says.",
        ),
    ] = None
    shape: Annotated[
        str | None, _reading(metavar="Z,Y,X", help="The shape of a raw file, or of generated images.")
    ] = None
    dtype: Annotated[
        str | None, _reading(metavar="TYPE", help="The type of a raw file's values. Default: uint8.")
    ] = None
    array: Annotated[
        str | None, _reading(metavar="NAME", help="The image's name in a file that holds several.")
    ] = None
    colour: Annotated[
        bool | None,
        _reading(
            "--colour/--no-colour",
            "--color/--no-color",
            help="Whether an array's last axis of 3 or 4 is colour.",
        ),
    ] = None

    def batch(
        self,
        paths: Sequence[Path],
        values: Any,
        boundary: str,
        progress: Progress,
        running: "Running",
        report: Path | None = None,
    ) -> "Batch":
        """Read the files. If a single scan cannot be segmented, a picture of why goes to `report` or a new file."""
        from kappafold.micro.batch import Batch

        with failing_alone(paths, running.as_json), picturing_refusals(paths[0], report, running.force):
            return Batch(
                paths, values, boundary=boundary, reading=vars(self), keep_going=True, progress=progress
            )


@contextmanager
def picturing_refusals(path: Path, report: Path | None, force: bool) -> Iterator[None]:
    from kappafold.micro.images.grey.refusal import SegmentationError

    try:
        yield
    except SegmentationError as error:
        if error.evidence is None:
            raise
        from kappafold.micro.report.phase_pages import write_refusal
        from kappafold.micro.report.pictures import evidence_figure

        if report:
            write_refusal(report, error, path.name, force)
        else:
            with tempfile.NamedTemporaryFile(prefix="kappafold-", suffix=".png", delete=False) as file:
                evidence_figure(error.evidence).savefig(file, format="png")
        raise InputError(f"{error}\nThere is a picture of it in {report or file.name}.") from None


@dataclass(frozen=True)
class Running:
    """Where a batch runs, and where its results go."""

    as_json: options.Json = False
    csv: options.Csv = None
    force: options.Force = False
    workers: options.Workers = None
    scheduler: options.Scheduler = None

    def deliver(
        self,
        context: typer.Context,
        batch: "Batch",
        task: "Task",
        progress: Progress,
        show: Callable[[Any, Any], Shown],
        header: Sequence[str],
        heading: str = "",
    ) -> None:
        """Run the task and show each outcome. A batch with a table carries on where the same command stopped."""
        from kappafold._core.resume import Store, digest, file_state

        paths = batch.images
        decisive = {
            name: value for name, value in context.params.items() if name not in ("images", *vars(self))
        }
        files = [
            file_state(value)
            for value in decisive.values()
            if isinstance(value, str) and Path(value).is_file()
        ]
        resumes = self.csv is not None and len(paths) > 1
        keys = [digest([path, Path(path).exists() and file_state(path)]) for path in paths] if resumes else []

        def outcomes(store: Store) -> Iterator[tuple[Any, Shown | BaseException]]:
            finished = {index for index, key in enumerate(keys) if key in store}
            if finished:
                typer.echo(f"Carrying on: {len(finished)} of {len(paths)} inputs are finished.", err=True)
            fresh = batch.run(
                task, progress=progress, workers=self.workers, scheduler=self.scheduler, skip=finished
            )
            for index, path in enumerate(paths):
                with failing_alone(paths, self.as_json):
                    outcome = Shown(**store[keys[index]]) if index in finished else next(fresh)
                if not isinstance(outcome, Shown | BaseException):
                    outcome = show(path, outcome)
                    if resumes:
                        store[keys[index]] = {**vars(outcome), "record": json.loads(to_json(outcome.record))}
                yield path, outcome

        with Store(
            f"{self.csv}.partial", [context.info_name, decisive, files, batch.values, header]
        ) as store:
            output: dict[str, Any] = {"as_json": self.as_json, "csv": self.csv, "force": self.force}
            deliver(outcomes(store), len(paths), header=header, heading=heading, **output)
            if resumes:
                store.discard(self.csv)


def list_labels(batch: "Batch", running: Running, *outputs: Path | None) -> None:
    """What a command does without `-k`. That is a mistake only if it was to write a result."""
    from kappafold.cli.micro.results import described, label_table
    from kappafold.micro.colours import label_name

    first = batch.sample(0)
    example = ",".join(f"{label_name(label)}=..." for label in batch.labels[:4]) + ",..." * (
        len(batch.labels) > 4
    )
    text = f"{label_table(batch)}\n\nGive each a conductivity with -k: darkest first, or as -k {example}"
    if running.as_json or running.csv or any(outputs):
        raise InputError(f"-k is missing, so there is no result to write. The phases are:\n\n{text}")
    typer.echo(f"{batch.images[0]}: {described(first)}\n\n{text}" if len(batch.images) == 1 else text)


def image_paths(given: Sequence[Path], each: bool, **for_one: Any) -> list[Path]:
    """The inputs, with each folder replaced by its files if they are separate images.

    `for_one` has the options that a batch cannot take.
    """
    from kappafold.micro.images.formats.open import images_in

    paths = [file for path in given for file in (images_in(path) if each and path.is_dir() else [path])]
    add_inputs(paths)
    if len(paths) > 1 and (name := next(filter(for_one.get, for_one), None)):
        raise InputError(f"--{name} takes one image, and there are {len(paths)}. Use --csv.")
    return paths


def parse_conductivity(texts: Sequence[str] | None) -> list[Any] | dict[int, Any]:
    """The values of `-k`, which may be given more than once: a list, or a dict by label.

    Without `-k` the list is empty.
    """
    return by_phase(texts, "-k", _value)


def parse_interfaces(texts: Sequence[str] | None) -> Any:
    """The values of `--interface`: one resistance, a dict by pair of labels, or None without any."""
    items = lists.items(",".join(texts or ()))
    if len(items) == 1 and "=" not in items[0]:
        return UNKNOWN if (value := _resistance(items[0])) is None else value
    found = lists.pairs(items, "--interface", "0:1=2e-8, or one resistance for all")
    return {tuple(pair.split(":")): _resistance(value) for pair, value in found.items()} or None


def _resistance(text: str) -> float | None:
    return None if text.lower() == UNKNOWN else lists.numbers(text, "--interface")[0]


def by_phase(
    texts: Sequence[str] | None, option: str, parse: Callable[[str], Any]
) -> list[Any] | dict[int, Any]:
    """An option's value for each phase: a list, or a dict by label if they are written as LABEL=VALUE."""
    from kappafold.micro.colours import label_name, label_of

    text = ",".join(texts or ())
    items = [item.rpartition("=") for item in lists.items(text)]
    named = [bool(equals) for _, equals, _ in items]
    if any(named) and not all(named):
        raise InputError(
            f"{option} {text} names the phases of some values only. Name all or none; decimals take a point."
        )
    if not any(named):
        return [parse(value) for _, _, value in items]
    values: dict[int, Any] = {}
    for key, _, value in items:
        if (label := label_of(key)) in values:
            raise InputError(f"{option} {text} names the label {label_name(label)} twice. Give it one value.")
        values[label] = parse(value.strip())
    return values


def _value(text: str) -> Any:
    from kappafold.micro.conduction.material import Sweep

    if text.strip().lower() == UNKNOWN:
        return None
    if ":" in text or text.startswith("("):
        return Sweep(tuple(_value(str(number)) for number in lists.sweep(text.strip("()"), "A range in -k")))
    try:
        value = ast.literal_eval(text) if text.startswith("[") else float(text)
    except (ValueError, SyntaxError):
        raise InputError(
            f"The conductivity {text!r} must be a number such as 0.2, diagonal terms such as [2,1], "
            "or a tensor such as [[2,1],[1,2]]. Commas go between the phases."
        ) from None
    if isinstance(value, float) and not 0 <= value < math.inf:
        raise InputError(f"The conductivity {text} must be finite and not negative.")
    return value
