"""`origami fit` and `predict`."""

import typer

app = typer.Typer()
