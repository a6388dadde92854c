"""`micro train`, `evaluate`, `mine` and `study`."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from kappafold import micro
from kappafold._core.errors import InputError
from kappafold._core.tables import to_json
from kappafold.cli import lists, options
from kappafold.cli.terminal import progress_bar, show_table

if TYPE_CHECKING:
    from kappafold._core.display import Table

app = typer.Typer()

_CONTRAST = "R, the matrix's (darker) conductivity over the inclusions'."
_contrasts = partial(lists.option, lists.sweep, "--contrast", "-R", metavar="R,...")
Dataset = Annotated[
    Path, Argument(metavar="DATASET", help="A file from micro dataset, or in a DaRUS layout.")
]
Group = Annotated[str | None, Option(metavar="NAME", help="The set in a DaRUS file. Default: train_set.")]
Json = Annotated[bool, Option("--json", help="Print the results as one JSON object.")]
Networks = Literal["compact", "paper"]


@app.command()
def train(
    dataset: Dataset,
    output: options.Output,
    architecture: Annotated[
        Literal["hybrid", "fraction", "features", "convolution", "surrogate"],
        Option(
            case_sensitive=False,
            metavar="NAME",
            help="hybrid; its parts fraction, features or convolution; or surrogate, as in micro predict.",
        ),
    ] = "hybrid",
    contrast: Annotated[
        Sequence[float] | None, _contrasts(help=f"{_CONTRAST} 2,100 trains for that range. Default: 5.")
    ] = None,
    network: Annotated[
        Networks,
        Option(case_sensitive=False, help="The image branch. The paper's is slower and less accurate."),
    ] = "compact",
    augment: Annotated[bool, Option(help="Shift, turn and mirror the images.")] = True,
    steps: Annotated[int | None, Option(min=1, help="Training steps. Default: some minutes' worth.")] = None,
    start_from: Annotated[
        str | None, Option(metavar="MODEL", help='Fine-tune this surrogate: "shipped" or a file.')
    ] = None,
    seed: options.Seed = 0,
    group: Group = None,
    device: options.Device = "cpu",
    as_json: Json = False,
    force: options.Force = False,
) -> None:
    """Train a model for `micro predict --model`. The paper's models resume if the command is repeated."""
    from kappafold.micro.learn.tables import contrast_table, percent

    shared: dict[str, Any] = {"steps": steps, "seed": seed, "device": device, "force": force}
    if architecture == "surrogate":
        if contrast or group or network != "compact" or not augment:
            raise InputError("--contrast, --network, --no-augment and --group don't apply to the surrogate.")
        with progress_bar() as progress:
            fitted = micro.train_surrogate(
                dataset, output, start_from=start_from, progress=progress, **shared
            )
        summary = (
            f"{output}: on {fitted.held_out:,} held-out images, from contrast 1/100 to 100, the per-sample RMS error "
            f"went from {percent(fitted.rms_before)} to {percent(fitted.rms)}, with the worst at "
            f"{percent(fitted.worst)}. The 95% intervals hold {percent(fitted.coverage)} of the terms."
        )
        typer.echo(to_json(fitted) if as_json else summary)
        return
    if start_from:
        raise InputError("--start-from fine-tunes a surrogate. Add --architecture surrogate.")
    design: dict[str, Any] = {"model": architecture, "network": network, "augment": augment, "group": group}
    with progress_bar() as progress:
        trained = micro.train(dataset, output, contrast=contrast or 5, progress=progress, **design, **shared)
    if as_json:
        typer.echo(
            to_json(
                {
                    "file": output,
                    "design": trained.design,
                    "boundary": trained.boundary,
                    "errors": trained.errors,
                }
            )
        )
        return
    typer.echo(
        f"{output}: trained on {len(trained.seen):,} images, with the boundary {trained.boundary}. "
        "On the validation images:"
    )
    _show(contrast_table(trained.design.contrasts, trained.errors))


@app.command()
def evaluate(
    model: Annotated[
        str, Argument(metavar="MODEL", help='A file from micro train, or "shipped" for the surrogate.')
    ],
    dataset: Dataset,
    contrast: Annotated[
        Sequence[float] | None, _contrasts(help=f"{_CONTRAST} Default: the model's own.")
    ] = None,
    group: Group = None,
    device: options.Device = "cpu",
    as_json: Json = False,
) -> None:
    """A model's errors on a dataset."""
    from kappafold.micro.learn.tables import contrast_table

    with progress_bar() as progress:
        scored = micro.evaluate(
            model, dataset, contrast=contrast, group=group, device=device, progress=progress
        )
    if as_json:
        typer.echo(to_json(scored))
        return
    typer.echo(f"{model} on {scored.images:,} images of {dataset}:")
    _show(contrast_table(scored.contrasts, scored.errors))


@app.command()
def mine(
    dataset: Dataset,
    test: Annotated[
        Path | None, Option(metavar="DATASET", help="Unseen images. Default: a fifth of the dataset.")
    ] = None,
    features: Annotated[
        Literal["two-point", "bands", "all"],
        Option(
            case_sensitive=False,
            help="The built-in descriptors: the paper's first, second or third iteration.",
        ),
    ] = "all",
    descriptor: Annotated[
        list[str] | None,
        Option(metavar="MODULE:FUNCTION", help="Add your own function of a 0/1 image. May be repeated."),
    ] = None,
    rank: Annotated[
        bool, Option("--rank", help="Rank the descriptors, with error against their number.")
    ] = False,
    contrast: Annotated[float, Option("--contrast", "-R", metavar="R", help=_CONTRAST)] = 5,
    seeds: Annotated[int, Option(help="Networks, whose differences give each error's spread.")] = 5,
    steps: Annotated[int, Option(min=1, help="Training steps.")] = 3000,
    seed: options.Seed = 0,
    group: Group = None,
    test_group: Annotated[str | None, Option(metavar="NAME", help="The unseen set in a DaRUS file.")] = None,
    report: options.Report = None,
    as_json: Json = False,
    force: options.Force = False,
) -> None:
    """Find the microstructures that the descriptors don't explain, and try descriptors of your own."""
    from kappafold.micro.learn.mining.custom_descriptors import import_descriptor
    from kappafold.micro.learn.mining.report import findings, mining_table

    with progress_bar() as progress:
        mining = micro.mine(
            dataset,
            test=test,
            features=features,
            descriptors=[import_descriptor(name) for name in descriptor or ()],
            rank=rank,
            contrast=contrast,
            seeds=seeds,
            steps=steps,
            seed=seed,
            group=group,
            test_group=test_group,
            report=report,
            force=force,
            progress=progress,
        )
    if as_json:
        typer.echo(to_json(mining))
        return
    typer.echo("\n".join(findings(mining)))
    _show(mining_table(mining))
    typer.echo(f"\nReport: {report}" if report else "\nAdd --report FILE.html to see the microstructures.")


@app.command()
def study(
    folder: Annotated[
        Path | None,
        options.filled(help="Keeps the datasets and models. Default: micro-study or micro-study-quick."),
    ] = None,
    report: Annotated[
        Path | None, options.filled(help="The HTML report. Default: report.html in the folder.")
    ] = None,
    quick: options.Quick = False,
    images: Annotated[
        int | None, Option(min=20, help="Images for training and validation. Default: 7500.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Training steps of each model at R = 5. Default: by network.")
    ] = None,
    network: Annotated[
        Networks, Option(case_sensitive=False, help="paper adds the paper's own network, which takes hours.")
    ] = "compact",
    seed: options.Seed = 0,
    device: options.Device = "cpu",
    as_json: Json = False,
    force: options.Force = False,
) -> None:
    """Repeat the homogenization paper, from data to report. Repeat the command to resume it."""
    from kappafold.micro.learn.study.report import finding, study_tables

    folder = folder or Path("micro-study-quick" if quick else "micro-study")
    report = report or folder / "report.html"
    with progress_bar() as progress:
        done = micro.study(
            folder,
            quick=quick,
            images=images,
            steps=steps,
            network=network,
            seed=seed,
            device=device,
            report=report,
            force=force,
            progress=progress,
        )
    if as_json:
        typer.echo(to_json(done))
        return
    typer.echo(finding(done))
    for table in chain(*study_tables(done).values()):
        _show(table)
    typer.echo(f"\nReport: {report}")


def _show(table: "Table") -> None:
    typer.echo()
    show_table(table.header, table.rows)
