"""`micro generate`, `describe` and `dataset`."""

import typer

app = typer.Typer()
