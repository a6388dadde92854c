"""`origami study`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from kappafold._core.errors import InputError
from kappafold.cli import lists, options
from kappafold.cli.groups import grouped
from kappafold.cli.origami import campaigns, inputs, rigs
from kappafold.cli.terminal import progress_bar, show_table

if TYPE_CHECKING:
    from kappafold.origami.studies.study import Study

app = typer.Typer()


@app.command()
@grouped
def study(
    runs: Annotated[
        Path | None, Argument(help=f"{campaigns.RUNS_HELP} Default: simulate the paper's.")
    ] = None,
    *,
    rig: rigs.Named = None,
    report: Annotated[
        Path, options.written("--report", help="The HTML report. Its numbers go beside it, as .json.")
    ] = Path("study.html"),
    keep: Annotated[
        Path | None, options.written("--keep", help="Store the campaign in this HDF5 file.")
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="ROLE=NAME", help="The column for mass, position, frequency or amplitude."),
    ] = None,
    where: campaigns.Where = None,
    trim_s: campaigns.Trim = None,
    clamped: Annotated[
        Sequence[str], lists.option(lists.names, "--clamped", help="The shaker's markers.")
    ] = (),
    exclude: campaigns.Exclude = (),
    drive: inputs.Drive = None,
    channels: campaigns.Channels = False,
    tracking: inputs.Tracking,
    cache: inputs.Cache = None,
    quick: options.Quick = False,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    force: options.Force = False,
) -> None:
    """Run the paper's perception tasks on a simulated campaign or on your own, and write a report."""
    from kappafold import origami
    from kappafold._core.files import add_output
    from kappafold._core.tables import to_json
    from kappafold.origami.batch import open_campaign, picked
    from kappafold.origami.studies.report.page import numbers_beside

    if rig and runs:
        raise InputError("--rig chooses what is simulated. Leave it out to study the runs in a file.")
    add_output(numbers := numbers_beside(report), force=force)
    columns, wanted = lists.pairs(column, "--column", "mass=weight"), campaigns.wanted(where)
    with progress_bar() as progress:
        jobs: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "progress": progress}
        if runs is None:
            campaign = origami.paper_campaign(rig=rig or "fitted", quick=quick, seed=seed, **jobs)
        else:
            campaign = open_campaign(
                runs, **tracking.given, drive=drive, channels=channels, cache=cache, **jobs
            )
        if keep:
            campaign.save(keep, force=force)
        campaign = picked(campaign, wanted)
        found = origami.study(
            campaign,
            columns=columns,
            trim_s=trim_s,
            clamped=clamped,
            exclude=exclude,
            quick=quick,
            seed=seed,
            **jobs,
        )
        progress("Writing the report", 0)
        found.save_report(report, force=force)
    if as_json:
        typer.echo(to_json(found.figures))
    else:
        _show(found)
        typer.echo(f"Wrote {report} and {numbers}.")


def _show(found: "Study") -> None:
    from kappafold.origami.notebook import summaries

    summary = summaries.study(found)
    typer.echo(f"{summary.headline}.")
    show_table(**vars(summaries.task_table(found)))
    for note in summary.notes:
        typer.echo(note)
    if tested := [claim for claim in found.claims.values() if claim.reproduced is not None]:
        fitted = " The rig is fitted to those marked *." * any(claim.fitted for claim in tested)
        typer.echo(f"\nThe runs test {len(tested)} of the paper's {len(found.claims)} claims.{fitted}")
    for claim in tested:
        verdict = ("reproduced" if claim.reproduced else "NOT reproduced") + "*" * claim.fitted
        typer.echo(f"{verdict:16}{claim.statement} Here: {claim.found}.")
