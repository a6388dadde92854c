"""`micro train`, `evaluate`, `mine` and `study`."""

import typer

app = typer.Typer()
