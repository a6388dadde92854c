"""`micro generate`, `describe` and `dataset`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from kappafold import micro
from kappafold._core.display import table_text
from kappafold._core.errors import InputError
from kappafold.cli import lists, options
from kappafold.cli.groups import grouped
from kappafold.cli.micro import inputs
from kappafold.cli.output import Shown, failing_alone
from kappafold.cli.terminal import progress_bar

app = typer.Typer()

_generating = partial(Option, rich_help_panel="Generating images")
_numbers = partial(lists.option, lists.numbers, rich_help_panel="Generating images")
_Kinds = Literal["paper", "circles", "rectangles", "mixed", "ellipses", "fibres", "packing", "field"]
_KIND_HELP = "paper alternates circles and rectangles, and mixed has both in each image."
FeaturePx = Annotated[
    Sequence[float] | None,
    _numbers(metavar="PX", help="An inclusion's typical width, or a range: 10,40. Default: by kind."),
]
Fraction = Annotated[
    Sequence[float] | None,
    _numbers(metavar="SHARE", help="The inclusions' share, or a range: 0.2,0.5. Default: by kind."),
]


@app.command()
def generate(
    output: Annotated[
        Path, options.filled("--output", "-o", help="A folder, or for one image a .png, .tif or .npy file.")
    ],
    count: Annotated[int, Option("--count", "-n", min=1, max=10**6, help="The number of images.")] = 1,
    start: Annotated[int, Option(min=0, help="The index of the first image.")] = 0,
    seed: options.Seed = 0,
    force: options.Force = False,
    kind: Annotated[_Kinds, _generating(case_sensitive=False, help=_KIND_HELP)] = "mixed",
    shape: Annotated[str, _generating(metavar="Z,Y,X", help="Two or three sides in pixels.")] = "400,400",
    feature_px: FeaturePx = None,
    fraction: Fraction = None,
) -> None:
    """Periodic two-phase microstructures in 2D or 3D, with white inclusions."""
    from kappafold.micro.images.write import write_generated

    recipe = _recipe(kind, shape, seed, feature_px, fraction)
    with progress_bar() as progress:
        paths = write_generated(recipe, range(start, start + count), output, force=force)
        for done, path in enumerate(paths, 1):
            typer.echo(path)
            progress("Generating", done / count)


@app.command()
@grouped
def describe(
    context: typer.Context,
    images: inputs.Images,
    modes: Annotated[int, Option(help="Coefficients of the two-point correlation.")] = 13,
    directions: Annotated[int, Option(help="Directions of the bands.")] = 8,
    half_width_px: Annotated[float, Option(help="The bands' half-width.")] = 4.0,
    cells: Annotated[int, Option(help="Cells along each side of the coarse grid.")] = 8,
    each: inputs.Each = False,
    *,
    running: inputs.Running,
    reading: inputs.Reading,
) -> None:
    """The paper's 51 descriptors of 2D images: of the brighter phase of two, or of every phase of more."""
    from kappafold.micro.descriptors.files import describe_files

    paths, read = inputs.image_paths(images, each), partial(micro.load_sample, **vars(reading))
    settings = {"modes": modes, "directions": directions, "half_width_px": half_width_px, "cells": cells}
    with progress_bar() as progress:
        with failing_alone(paths, running.as_json):
            names, batch, task = describe_files(paths, read, progress, **settings)

        def show(path: Path, values: Any) -> Shown:
            text = table_text([str(path), "value"], zip(names, map("{:.6g}".format, values), strict=True))
            return Shown({"names": names, "values": values}, [values], "" if running.csv else text)

        running.deliver(context, batch, task, progress, show, names)


@app.command()
@grouped
def dataset(
    output: options.Output,
    images: Annotated[
        list[Path] | None,
        Argument(metavar="[IMAGE]...", help="Your own images, or folders of them. Default: generated ones."),
    ] = None,
    count: Annotated[
        int | None, Option("--count", "-n", min=1, help="The number of images. Default for your own: all.")
    ] = None,
    seed: options.Seed = 0,
    boundary: inputs.Boundary = "auto",
    max_contrast: Annotated[
        float, Option(help="Labels hold while either phase conducts up to this many times the other.")
    ] = 100,
    tol: Annotated[float, Option(help="The labels' relative error.")] = 1e-4,
    force: options.Force = False,
    device: options.Device = "cpu",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    kind: Annotated[
        _Kinds | None, _generating(case_sensitive=False, help=f"{_KIND_HELP} Default: paper.")
    ] = None,
    feature_px: FeaturePx = None,
    fraction: Fraction = None,
    *,
    reading: inputs.Reading,
) -> None:
    """Label and describe images for training, at every contrast. Repeat the command to resume it."""
    own = {name: value for name, value in vars(reading).items() if name != "shape"}
    generating = {"kind": kind, "feature-px": feature_px, "fraction": fraction}
    if unused := [name for name, value in (generating if images else own).items() if value is not None]:
        raise InputError(f"--{unused[0]} does not apply to {'your own' if images else 'generated'} images.")
    source = images or _recipe(kind or "paper", reading.shape or "400,400", seed, feature_px, fraction)
    with progress_bar() as progress:
        micro.make_dataset(
            output,
            source,
            count,
            read=partial(micro.load_sample, **vars(reading)),
            boundary=boundary,
            max_contrast=max_contrast,
            tol=tol,
            device=device,
            workers=workers,
            scheduler=scheduler,
            force=force,
            progress=progress,
        )
    with micro.open_dataset(output) as made:
        sides = " x ".join(map(str, made.shape))
        typer.echo(f"{output}: {len(made):,} images of {sides} pixels, with the boundary {made.boundary}.")


def _recipe(kind: str, shape: str, seed: int, *ranges: Sequence[float] | None) -> "micro.Recipe":
    """`ranges` are --feature-px and --fraction, each one number or two."""
    sides: Any = tuple(lists.sides(shape, "--shape"))
    values: list[Any] = [each and (each[0] if len(each) == 1 else tuple(each)) for each in ranges]
    return micro.Recipe(kind, sides, seed, *values)
