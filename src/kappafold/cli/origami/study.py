"""`origami study`."""

import typer

app = typer.Typer()
