"""Options of the commands that track videos or read other programs' files."""

from pathlib import Path
from typing import Annotated

from typer import Option

Markers = Annotated[int | None, Option("--markers", min=1, help="How many markers a video shows.")]
Colour = Annotated[
    str, Option("--colour", "--color", help="Of the markers: a name, #rrggbb, R,G,B, dark or bright.")
]
Fps = Annotated[
    float | None, Option("--fps", help="The true frame rate, for slow motion or a file without times.")
]
Crop = Annotated[
    str | None, Option("--crop", metavar="LEFT,TOP,WIDTH,HEIGHT", help="Search only these pixels of a video.")
]
Scale = Annotated[
    str | None,
    Option("--scale", metavar="A,B,MM", help="Two markers and the millimetres between them: m1,m7,240."),
]
Reference = Annotated[
    str | None,
    Option(
        "--reference", metavar="A,B", help="Fixed markers, which take out a camera that moved between runs."
    ),
]
FillGaps = Annotated[
    float, Option("--fill-gaps", metavar="SECONDS", min=0, help="Fill gaps in a track up to this long.")
]
Cache = Annotated[
    Path | None, Option("--cache", help="The folder of tracks. Default: kappafold-tracks beside the sheet.")
]
Unit = Annotated[str | None, Option("--unit", help="px, mm, cm, m or in, for a file that doesn't say.")]
Up = Annotated[str | None, Option("--up", metavar="AXIS", help="The axis that points up: y, -y, z, ...")]
Variable = Annotated[
    str | None, Option("--variable", help="The MATLAB variable or worksheet that holds the positions.")
]
Camera = Annotated[int | None, Option("--camera", help="Keep one camera of a DLTdv or Argus file.")]
Drive = Annotated[str | None, Option("--drive", help="The column or variable that holds the drive signal.")]
MinLikelihood = Annotated[
    float, Option("--min-likelihood", min=0, max=1, help="Leave out DeepLabCut's points below this.")
]
Format = Annotated[str | None, Option("--format", help="hdf5, csv or openprc. Default: by the suffix.")]
