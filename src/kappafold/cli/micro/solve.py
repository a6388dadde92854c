"""`micro solve`."""

import typer

app = typer.Typer()
