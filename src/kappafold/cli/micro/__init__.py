"""`kappafold micro`."""

import typer

from kappafold.cli.micro import data, fit, learn, permeability, phases, predict, solve, stiffness

app = typer.Typer(no_args_is_help=True, help="From a picture of a material to its effective properties.")
for commands in (solve, fit, stiffness, permeability, phases, predict, data, learn):
    app.add_typer(commands.app)
