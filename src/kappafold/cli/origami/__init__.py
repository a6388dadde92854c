"""`kappafold origami`."""

import typer

from kappafold.cli.origami import benchmark, calibrate, convert, live, readout, simulate, study, video

app = typer.Typer(no_args_is_help=True, help="A vibrating folded sheet as a sensor.")
for commands in (simulate, calibrate, video, convert, readout, live, study, benchmark):
    app.add_typer(commands.app)
