"""The command line: parse, call, format. Commands import the library inside their bodies, so help is quick."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

import typer

from kappafold import KappafoldError, __version__
from kappafold._core.process import Shared
from kappafold.cli import micro, origami
from kappafold.cli.demo import demo
from kappafold.cli.guard import guard_commands
from kappafold.cli.terminal import exit_code, show_error

_TYPER_VARIABLE = "PYDANTIC_DISABLE_PLUGINS"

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


guard_commands(app)


def main(arguments: list[str] | None = None) -> None:
    """Run a command, by default the process's own, and exit.

    Exit 2 is bad input, 1 a computation that failed, and 130 Ctrl-C or SIGTERM. None shows a traceback.
    """
    if arguments is None:
        # The process ends with the command, so its last search for garbage would be wasted.
        atexit.register(gc.freeze)
    try:
        with _command_settings, _terminated_like_interrupted():
            app(arguments, prog_name="kappafold")
    except (KappafoldError, OSError, MemoryError) as error:
        show_error(error)
        sys.exit(exit_code(error))


@Shared
@contextmanager
def _command_settings() -> Iterator[None]:
    """Notices go to stderr, and garbage is collected rarely."""
    log, notices = logging.getLogger("kappafold"), logging.StreamHandler()
    level, thresholds = log.level, gc.get_threshold()
    log.setLevel(logging.INFO)
    log.addHandler(notices)
    # Imports make many objects that never die. Searching them for garbage costs a sixth of a short command.
    gc.set_threshold(50_000)
    # Typer sets and removes this for each option, so commands in two threads could leave it set.
    unset = _TYPER_VARIABLE not in os.environ
    os.environ.setdefault(_TYPER_VARIABLE, "1")
    try:
        yield
    finally:
        if unset:
            del os.environ[_TYPER_VARIABLE]
        gc.set_threshold(*thresholds)
        log.removeHandler(notices)
        log.setLevel(level)


@contextmanager
def _terminated_like_interrupted() -> Iterator[None]:
    """A scheduler's time limit sends SIGTERM, which would otherwise end the process without tidying up."""

    def interrupt(*_: object) -> None:
        # `timeout` sends the signal twice, and the second must not break into the tidying.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise KeyboardInterrupt

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, interrupt))
        yield
