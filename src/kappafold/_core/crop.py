"""The one way to write a crop, for images and for videos."""

from collections.abc import Sequence

from kappafold._core.errors import InputError

Crop = str | Sequence[slice | tuple[int | None, int | None]]
"""A range for each axis, as in "0:880,:" or `np.s_[:880, :]`, or for named axes, as in "y=:880"."""


def axis_ranges(crop: Crop, axes: str) -> dict[str, slice]:
    """The range of each of `axes`, such as "yx", that `crop` cuts."""
    try:
        if isinstance(crop, str):
            parts = [part.rpartition("=") for part in crop.casefold().split(",")]
            names = "".join(name.strip() for name, _, _ in parts) or axes
            sides = [_parsed(bounds) for _, _, bounds in parts]
        else:
            names, sides = axes, [side if isinstance(side, slice) else slice(*side) for side in crop]
        ranges = dict(zip(names, sides, strict=True))
        if len(ranges) == len(sides) and set(names) <= set(axes) and {s.indices(1)[2] for s in sides} == {1}:
            return ranges
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The crop {crop!r} does not fit a {len(axes)}D image. "
        f"Give start:stop for each of {', '.join(axes)}, "
        f"as in {','.join(['0:100'] * len(axes))}, or name the axes to cut, as in y=0:880."
    )


def _parsed(bounds: str) -> slice:
    start, stop = (int(bound) if bound.strip() else None for bound in bounds.split(":"))
    return slice(start, stop)
