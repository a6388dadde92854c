"""Results drawn on one pair of axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from kappafold._core.digits import plus_minus
from kappafold._core.errors import InputError
from kappafold.micro.notebook import frames
from kappafold.micro.report.curve import draw_curves
from kappafold.micro.report.pictures import draw_sample, show_plane, thinned
from kappafold.micro.report.sentences import phase_name
from kappafold.micro.sample import Sample, axis_names
from kappafold.micro.surrogate.uncertainty import INTERVAL

if TYPE_CHECKING:
    from kappafold.micro.conduction.response import Response
    from kappafold.micro.conduction.result import Result
    from kappafold.micro.elasticity.result import Stiffness
    from kappafold.micro.flow.result import Permeability
    from kappafold.micro.morphology.measure import Measurement
    from kappafold.micro.surrogate.prediction import Prediction

_MOST_PROFILES = 8


def sample(found: Sample, ax: Axes, *, z: int | None = None) -> None:
    if legend := draw_sample(ax, found, z=None if z is None else _layer(z, found.shape)):
        ax.legend(handles=legend, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")


def conductivity(result: "Result", ax: Axes, *, field: str | None = None, axis: str = "x") -> None:
    if field:
        _field(ax, result, field, axis, ("flux", "temperature"))
    else:
        ends = result.lower.diagonal(), result.upper.diagonal()
        _values(ax, "effective conductivity", result.tensor.diagonal(), _total(result), ends)


def stiffness(result: "Stiffness", ax: Axes) -> None:
    from kappafold.micro.report.stiffness_tables import modulus_names

    moduli, names = result.moduli, [name.replace("_", " ") for name in modulus_names(len(result.shape))]
    _values(ax, "modulus", moduli.value, _total(moduli), (moduli.lower, moduli.upper), names)


def permeability(result: "Permeability", ax: Axes, *, field: str | None = None, axis: str = "x") -> None:
    if field:
        _field(ax, result, field, axis, ("velocity", "pressure"))
    else:
        _values(ax, f"permeability ({result.tensor_unit})", result.tensor.diagonal(), _total(result))


def prediction(found: "Prediction", ax: Axes) -> None:
    _values(
        ax, f"conductivity, from the {found.source}", found.tensor.diagonal(), INTERVAL * found.std.diagonal()
    )


def response(found: "Response", ax: Axes) -> None:
    contrasts = frames.contrasts(found)
    draw_curves(ax, contrasts, *np.stack([found.bracket([each, 1]) for each in contrasts], axis=1), ms=0)
    dark, bright = frames.phase_names(found)
    ax.set(xlabel=f"conductivity of {dark}, where {bright} conducts 1")


def measurement(found: "Measurement", ax: Axes, *, axis: str | None = None) -> None:
    along = _axis(axis or axis_names(len(found.shape))[0], found.shape)
    for label in list(found.profiles)[:_MOST_PROFILES]:
        [line] = ax.plot(100 * found.profiles[label][along], label=phase_name(label))
        ax.axhline(100 * found.fractions[label], color=line.get_color(), linestyle=":", linewidth=1)
    name = axis_names(len(found.shape))[along]
    ax.set(xlabel=f"{name} (pixels)", ylabel="fraction of the layer (%)", ylim=(0, 100))
    ax.legend(frameon=False)


def _values(
    ax: Axes,
    title: str,
    values: np.ndarray,
    errors: np.ndarray | None,
    ends: Sequence[np.ndarray] = (),
    names: Sequence[str] = (),
) -> None:
    """Values with their 95% intervals, over the brackets between `ends`. By default there is one for each axis."""
    names = names or [f"along {axis}" for axis in axis_names(len(values))]
    errors, places = np.nan * values if errors is None else errors, np.arange(len(values))
    if len(ends) and np.isfinite(ends).all():
        ax.bar(places, ends[1] - ends[0], 0.3, ends[0], color="C0", alpha=0.25, label="bracket")
    known = np.isfinite(errors)
    label = "estimate" + ", 95% interval" * bool(known.any())
    ax.errorbar(places, values, np.where(known, errors, np.nan), fmt="o", color="C0", capsize=5, label=label)
    ax.set_xticks(places, list(map("{}\n{}".format, names, map(plus_minus, values, errors))))
    ax.use_sticky_edges = False
    ax.margins(y=0.15)
    ax.set(xlim=(-0.6, len(values) - 0.4), ylabel=title)
    ax.set_ylim(bottom=max(ax.get_ylim()[0], 0))
    ax.grid(axis="y", alpha=0.3)
    ax.tick_params(axis="x", labelsize="small" if len(values) > 3 else "medium")
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize="small")


def _field(ax: Axes, result: Any, field: str, axis: str, names: Sequence[str]) -> None:
    """Of the `names`, a vector's length or its potential, in a middle plane that holds the load's `axis`."""
    if field not in names:
        raise InputError(f"field is {field!r}, and must be {' or '.join(map(repr, names))}.")
    if result.fields is None:
        raise InputError(f"The result holds no {field}. Compute it with fields=True.")
    load, d = _axis(axis, result.shape), len(result.shape)
    (vector, scalar), kept, where = (getattr(result.fields, name)[load] for name in names), list(range(d)), ""
    if d == 3:
        cut = kept.pop(int(load == 0))
        vector, scalar = (each.take(scalar.shape[cut] // 2, cut - d) for each in (vector, scalar))
        where = f", at {'zyx'[cut]} = {result.shape[cut] // 2}"
    plane, top = thinned(scalar), None
    if field == names[0]:
        size = np.linalg.norm(thinned(vector), axis=0)
        # Corners concentrate a flux without limit.
        plane, top = np.where(np.isnan(plane), np.nan, size), np.percentile(size, 99.8) or None
    sides, spacing = (np.take(each, kept).tolist() for each in (result.shape, result.fields.spacing))
    named = "".join(axis_names(d)[each] for each in kept)
    picture = show_plane(ax, plane, sides, spacing, named, cmap="inferno", vmax=top)
    ax.figure.colorbar(picture, ax=ax, label=field, extend="max" if top else "neither")
    ax.set_title(f"Under a unit gradient along {axis}{where}", fontsize="medium")


def _total(found: Any) -> np.ndarray | None:
    return found.uncertainty and found.uncertainty.total


def _axis(name: str, shape: Sequence[int]) -> int:
    if name not in (names := list(axis_names(len(shape)))):
        raise InputError(f"axis is {name!r}, and must be one of {', '.join(names)}.")
    return names.index(name)


def _layer(z: int, shape: Sequence[int]) -> int:
    if len(shape) < 3:
        raise InputError("z picks a slice of a volume, and this sample is 2D.")
    if z not in range(-shape[0], shape[0]):
        raise InputError(f"z is {z!r}, and must be a slice from 0 to {shape[0] - 1}.")
    return int(z) % shape[0]
