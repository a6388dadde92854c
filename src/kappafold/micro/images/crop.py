"""The box to keep of an image."""

from collections.abc import Sequence

from kappafold._core.errors import InputError

Box = tuple[slice, ...]
Crop = str | Sequence[slice | tuple[int | None, int | None]]
"""A range for each axis, as in "0:880,:" or `np.s_[:880, :]`, or for named axes, as in "y=:880"."""


def crop_box(crop: Crop | None, shape: tuple[int, ...]) -> Box:
    """A slice for each axis of `shape`, with plain bounds. Negative bounds count from the end."""
    axes = "zyx"[-len(shape) :]
    ranges = {} if crop is None else _ranges(crop, axes)
    box = []
    for axis, size in zip(axes, shape, strict=True):
        wanted = ranges.get(axis, slice(None))
        start, stop, _ = wanted.indices(size)
        if start >= stop or any(abs(bound or 0) > size for bound in (wanted.start, wanted.stop)):
            raise InputError(
                f"The crop {crop!r} must keep some of the {size} pixels along {axis}, and stay inside them. "
                f"The image's shape is {shape}, in the order {', '.join(axes)}."
            )
        box.append(slice(start, stop))
    return tuple(box)


def box_shape(box: Box) -> tuple[int, ...]:
    """The shape of what `crop_box` keeps."""
    return tuple(side.stop - side.start for side in box)


def _ranges(crop: Crop, axes: str) -> dict[str, slice]:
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
