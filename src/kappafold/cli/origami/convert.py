"""`origami convert`."""

import typer

app = typer.Typer()
