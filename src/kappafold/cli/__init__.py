"""The command line: parse, call, format. Commands import the library inside their bodies, so help is quick."""

import atexit
import gc
import logging
import sys
from typing import Annotated

import typer

from kappafold import KappafoldError, __version__
from kappafold.cli import micro, origami
from kappafold.cli.demo import demo
from kappafold.cli.terminal import exit_code, show_error

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo)
app.add_typer(micro.app, name="micro")
app.add_typer(origami.app, name="origami")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"kappafold {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Effective conductivity from pictures of materials, and sensing with vibrating origami."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Exit 2 is bad input and exit 1 a computation that failed; neither shows a traceback."""
    # Imports make many objects that never die. Searching them for garbage costs a sixth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    log, notices = logging.getLogger("kappafold"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(notices)
    try:
        app(arguments, prog_name="kappafold")
    except (KappafoldError, OSError, MemoryError) as error:
        show_error(error)
        sys.exit(exit_code(error))
    finally:
        log.removeHandler(notices)
