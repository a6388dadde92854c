"""Options and input that the commands on labelled runs share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from kappafold._core.errors import InputError

if TYPE_CHECKING:
    from kappafold.origami.campaign import Campaign

RUNS_HELP = "A stored campaign, or a sheet (CSV, xlsx) with a file column and a column for each label."
Trim = Annotated[
    str | None, Option("--trim", metavar="SECONDS", help="Drop this from each end of a run, or START,END.")
]
Where = Annotated[
    list[str] | None,
    Option("--where", metavar="LABEL=A,B", help="Keep only the runs with these values. May be repeated."),
]


def open_campaign(path: Path, **tracking: Any) -> "Campaign":
    """The runs of a stored campaign or of a sheet."""
    from kappafold._core.stored import stored_kind
    from kappafold.origami.campaign import load_campaign
    from kappafold.origami.io.read_sheet import read_sheet

    return load_campaign(path) if stored_kind(path) else read_sheet(path, **tracking)


def picked(campaign: "Campaign", where: list[str] | None) -> "Campaign":
    """The runs that the --where options ask for."""
    for name, text in pairs(where, "--where", "mass_g=3,16").items():
        column = campaign.labels.get(name)
        wanted: list[Any] = (
            numbers(text, "--where") if column is not None and column.dtype.kind == "f" else names(text)
        )
        if absent := [str(value) for value in wanted if not campaign.where(**{name: value})]:
            raise InputError(f"No run has {name} {', '.join(absent)}. Check --where against the labels.")
        campaign = campaign.where(**{name: wanted})
    return campaign


def names(text: str | None) -> list[str]:
    """The parts of a list with commas."""
    return [part.strip() for part in (text or "").split(",") if part.strip()]


def numbers(text: str, option: str) -> list[float]:
    """The numbers in a list with commas."""
    try:
        return [float(part) for part in names(text)]
    except ValueError:
        raise InputError(f"{option} is given {text!r}, and needs numbers with commas between them.") from None


def pairs(texts: list[str] | None, option: str, example: str) -> dict[str, str]:
    """NAME=VALUE texts as a dict."""
    parts = [text.partition("=") for text in texts or ()]
    if wrong := ["".join(part) for part in parts if not (part[0] and part[2])]:
        raise InputError(f"{option} is given {wrong[0]!r}, and needs the form {example}.")
    return {name.strip(): value.strip() for name, _, value in parts}
