"""Options of the commands that track videos or read other programs' files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from kappafold._core.errors import InputError
from kappafold.cli import lists
from kappafold.cli.options import filled

_tracking = partial(Option, rich_help_panel="Tracking")
_reading = partial(Option, rich_help_panel="Reading")

Fps = Annotated[
    float | None, Option("--fps", help="The true frame rate, for slow motion or a file without times.")
]
Scale = Annotated[
    str | None, _tracking("--scale", metavar="A,B,MM", help="Two markers and the millimetres between them.")
]
FillGaps = Annotated[
    float | None, _tracking("--fill-gaps", metavar="SECONDS", min=0, help="Fill gaps up to this long.")
]
Cache = Annotated[
    Path | None, filled("--cache", help="The folder of tracks. Default: kappafold-tracks beside the sheet.")
]
Variable = Annotated[str | None, _reading("--array", help="The MATLAB variable or worksheet to read.")]
Drive = Annotated[str | None, _reading("--drive", help="The column or variable that holds the drive signal.")]
Format = Annotated[str | None, Option("--format", help="hdf5, csv or openprc. Default: by the suffix.")]


def _ranges(text: str) -> str:
    if ":" not in text:
        raise InputError("It takes ranges of pixels: y=TOP:BOTTOM,x=LEFT:RIGHT.")
    return text


def _pairs(text: str) -> list[tuple[float, ...]]:
    numbers = lists.numbers(re.sub(r"[][()\s;:]", ",", text), "It")
    if len(numbers) % 2 or any(
        len(lists.items(re.sub(r"[][()\s]", ",", part))) % 2 for part in text.split(";")
    ):
        raise InputError('It takes the x and y of each point, such as "202,35;198,110".')
    return list(zip(numbers[::2], numbers[1::2], strict=True))


_points = partial(lists.option, _pairs, "--points", metavar="X,Y;X,Y", rich_help_panel="Tracking")
_crop = partial(lists.option, _ranges, "--crop", metavar="RANGES", rich_help_panel="Tracking")


@dataclass(frozen=True)
class Tracking:
    """How videos are tracked, and runs are scaled and filled: the fields of a `Preparation`."""

    markers: Annotated[int | None, _tracking("--markers", min=1, help="How many markers a video shows.")] = (
        None
    )
    colour: Annotated[
        str | None,
        _tracking(
            "--colour", "--color", help="Of the markers: green, another name, #rrggbb, dark or bright."
        ),
    ] = None
    fps: Fps = None
    crop: Annotated[str | None, _crop(help="Search only here: y=0:880,x=100:900.")] = None
    points: Annotated[
        Sequence[Any] | None,
        _points(help="Follow what lies at these pixels of the first frame, whatever its colour."),
    ] = None
    drive_colour: Annotated[
        str | None,
        _tracking(
            "--drive-colour", "--drive-color", help="Of one marker on the shaker, which gives the drive."
        ),
    ] = None
    scale: Scale = None
    reference: Annotated[
        str | None,
        _tracking("--reference", metavar="A,B", help="Fixed markers, which take out a camera that moved."),
    ] = None
    max_gap_s: FillGaps = None

    @property
    def given(self) -> dict[str, Any]:
        """The options that the user set, as keywords of `read_sheet` and `read_run`."""
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Reading:
    """How another program's file is read: the keywords of `origami.load`."""

    fps: Fps = None
    unit: Annotated[str | None, _reading("--unit", help="px, mm, cm, m or in, if the file doesn't say.")] = (
        None
    )
    up: Annotated[str | None, _reading("--up", metavar="AXIS", help="The upward axis: y, -y, z, ...")] = None
    variable: Variable = None
    camera: Annotated[int | None, _reading("--camera", help="Keep one camera of DLTdv or Argus.")] = None
    drive: Drive = None
    min_likelihood: Annotated[
        float, _reading("--min-likelihood", min=0, max=1, help="Leave out DeepLabCut's points below this.")
    ] = 0.6
