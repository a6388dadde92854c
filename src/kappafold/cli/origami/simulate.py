"""`origami simulate`."""

import typer

app = typer.Typer()
