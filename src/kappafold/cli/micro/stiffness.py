"""`micro stiffness`."""

import ast
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from kappafold import micro
from kappafold._core.errors import InputError
from kappafold.cli import options
from kappafold.cli.groups import grouped
from kappafold.cli.micro import inputs
from kappafold.cli.output import Shown
from kappafold.cli.terminal import progress_bar

app = typer.Typer()

_phase = partial(Option, metavar="VALUES", rich_help_panel="Phases", show_default=False)
_Texts = list[str] | None


@app.command()
@grouped
def stiffness(
    context: typer.Context,
    images: inputs.Images,
    young: Annotated[
        _Texts,
        _phase(
            help="Young's moduli: darkest phase first (3,72), or by label or colour (0=3,255=72). 0 is a void. "
            "A fibre has [along,across]. In any of these lists, - skips a phase."
        ),
    ] = None,
    poisson: Annotated[
        _Texts, _phase(help="Poisson's ratios, likewise, or one for all. A fibre has [nu12,nu23].")
    ] = None,
    bulk: Annotated[_Texts, _phase(help="Bulk moduli, with --shear, in place of the two above.")] = None,
    shear: Annotated[_Texts, _phase(help="Shear moduli. A fibre needs its G12.")] = None,
    matrices: Annotated[
        _Texts,
        _phase(
            "--stiffness",
            help="[C11,C12,C44] if cubic, [C11,C12,C13,C33,C44] if hexagonal, or a 6 x 6 matrix. The axes 1, 2, 3 "
            "follow the orientation, or else are z, y, x.",
        ),
    ] = None,
    expansion: Annotated[
        _Texts,
        _phase(help="Thermal expansions, or one for all. Each may be a term for each own axis: [1,5,5]."),
    ] = None,
    boundary: inputs.Boundary = "auto",
    plane: Annotated[
        Literal["strain", "stress"],
        Option(
            case_sensitive=False, help="In 2D: strain for a section of a long body, stress for a thin sheet."
        ),
    ] = "strain",
    scheme: Annotated[
        Literal["bracket", "element"],
        Option(
            case_sensitive=False, help="Both bounds and the estimate between them, or finite elements alone."
        ),
    ] = "bracket",
    tol: Annotated[float, Option(help="Relative error at which each bound stops.")] = 1e-4,
    refine: Annotated[
        int, Option(min=1, help="Split each pixel along each axis, to narrow the bracket.")
    ] = 1,
    report: options.Report = None,
    fields: Annotated[
        Path | None, options.written(help="Write strain and stress to this .vti (ParaView) or .npz file.")
    ] = None,
    device: options.Device = "cpu",
    each: inputs.Each = False,
    *,
    running: inputs.Running,
    reading: inputs.Reading,
) -> None:
    """The effective stiffness and thermal expansion of images, with their whole error."""
    from kappafold.cli.micro.moduli import StiffnessView
    from kappafold.micro.elasticity.settings import Settings
    from kappafold.micro.elasticity.solve import stiffness_task
    from kappafold.micro.report.fields import check_fields_name

    paths, force = inputs.image_paths(images, each, report=report, fields=fields), running.force
    if fields:
        check_fields_name(fields)
    settings = Settings(plane, scheme, tol, refine, bool(report or fields), device=device)
    phases = _phases(
        young=young, bulk=bulk, shear=shear, stiffness=matrices, poisson=poisson, expansion=expansion
    )

    with progress_bar() as progress:
        batch = reading.batch(paths, phases, boundary, progress, running, report)
        view = StiffnessView(batch)

        def show(path: Path, result: Any) -> Shown:
            if fields:
                micro.write_fields(fields, batch.sample(0), result, force=force)
            if report:
                micro.write_report(report, batch.sample(0), batch.values, result, name=path.name, force=force)
            return view.show(path, result)

        running.deliver(
            context, batch, stiffness_task(settings, boundary), progress, show, view.header, view.heading
        )


def _phases(**texts: _Texts) -> list[Any] | dict[int, Any]:
    """An `Elastic` for each phase, from the options by the names of its arguments."""
    from kappafold.micro.colours import label_name

    given: dict[str, Any] = {
        name: values
        for name, own in texts.items()
        if (values := inputs.by_phase(own, f"--{name}", partial(_value, name)))
    }
    if not given.keys() - {"poisson", "expansion"}:
        raise InputError("Give each phase's moduli, darkest first, such as --young 3,72 --poisson 0.35,0.22.")
    for_all = {
        name: given.pop(name)[0]
        for name in ("poisson", "expansion")
        if isinstance(given.get(name), list) and len(given[name]) == 1
    }
    by_label = any(isinstance(values, dict) for values in given.values())
    if len({isinstance(values, dict) or -len(values) for values in given.values()}) > 1:
        counts = " and ".join(f"--{name} has {len(values)}" for name, values in given.items())
        raise InputError(
            "Name the labels in all of the phases' options, or in none."
            if by_label
            else f"Each option needs a value for each phase, and {counts}. Decimals take a point."
        )
    arguments: dict[int, dict[str, Any]] = {}
    for name, values in given.items():
        for key, value in values.items() if by_label else enumerate(values):
            arguments.setdefault(key, {}).update({} if value is None else {name: value})
    phases = {}
    for key, own in arguments.items():
        common = {name: value for name, value in for_all.items() if name != "poisson" or "young" in own}
        try:
            phases[key] = micro.Elastic(**common, **own)
        except InputError as error:
            raise InputError(
                f"{f'Label {label_name(key)}' if by_label else f'Phase {key + 1}'}: {error}"
            ) from None
    return phases if by_label else list(phases.values())


def _value(name: str, text: str) -> Any:
    if text.strip() == "-":
        return None
    try:
        return ast.literal_eval(text) if text.startswith("[") else float(text)
    except (ValueError, SyntaxError):
        form = {"stiffness": "a list such as [168,121,75], or a matrix"}.get(name, "a number, without a unit")
        raise InputError(
            f"--{name} has {text!r}, which must be {form}. Commas go between the phases."
        ) from None
