"""`origami render` and `track`."""

import typer

app = typer.Typer()
