"""`kappafold demo`: a tour made of ordinary commands, each shown before it runs."""

from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from kappafold._core.errors import InputError
from kappafold.cli import options

_TOUR = {
    "A matrix of conductivity 1 with inclusions of 0.2: solved exactly, and then estimated.": [
        "micro generate --seed 4 -o cell.png",
        "micro solve cell.png -k 1,0.2 --report cell.html",
        "micro predict cell.png -k 1,0.2",
    ],
    "A simulated sheet learns from four payloads, and then weighs 11 g at position f.": [
        "origami simulate --mass 3,8,13,18 --at a,c,f,h --frequency 3 --noise 0.1 -o runs.h5",
        "origami fit runs.h5 --trim 5 -o readout.h5",
        "origami simulate --mass 11 --at f --frequency 3 --noise 0.1 --seed 1 -o unknown.h5",
        "origami predict readout.h5 unknown.h5",
    ],
}


def demo(
    context: typer.Context,
    folder: Annotated[Path, options.filled(help="Where its files go.")] = Path("kappafold-demo"),
    force: options.Force = False,
) -> None:
    """Show both instruments on made-up data, in a few seconds."""
    if folder.exists() and any(folder.iterdir()) and not force:
        raise InputError(
            f"{folder} already holds files. Choose another --folder, or replace them with --force."
        )
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder):
        for story, commands in _TOUR.items():
            typer.secho(f"# {story}", bold=True)
            for command in commands:
                typer.secho(f"\n$ kappafold {command}", fg="cyan")
                arguments = command.split() + ["--force"] * (force and "predict" not in command)
                if code := context.find_root().command.main(arguments, "kappafold", standalone_mode=False):
                    raise typer.Exit(code)
            typer.echo()
    typer.echo(f"The files are in {folder}. Open {folder / 'cell.html'} in a browser.")
