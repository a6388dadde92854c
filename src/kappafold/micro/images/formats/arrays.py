"""From a stored array to an image: which array of several, and which of its axes are the image's."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold.micro.images.crop import Box, box_shape
from kappafold.micro.images.formats.channels import is_grey
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage, from_layers, require_room

_LISTED = 12
_LABEL_NAME = re.compile(r"labels?|material|grains|(feature|grain|parent|material|cell)[ _]?ids?", re.I)


def choose_array(
    shapes: Mapping[str, tuple[int, ...]], wanted: str | None, default: str | None = None
) -> str:
    """The array that was asked for, by its path or the end of it. Unasked, `default` or the only image."""
    if wanted in shapes:
        return str(wanted)
    images = [name for name, shape in shapes.items() if sum(size > 1 for size in shape) >= 2]
    if wanted is None and default in images:
        return str(default)
    ending = "" if wanted is None else f"/{wanted.strip('/').casefold()}"
    matches = [name for name in images if f"/{name}".casefold().endswith(ending)]
    if len(matches) == 1:
        return matches[0]
    if not images:
        raise InputError("It holds no 2D or 3D array. Save the image as a plain array.")
    listed = matches or images
    shared = os.path.commonprefix(listed).rfind("/") + 1  # noqa: RUF071
    listing = ", ".join(f"{name[shared:]} {shapes[name]}" for name in listed[:_LISTED])
    more = f" and {len(listed) - _LISTED} more" if len(listed) > _LISTED else ""
    missing = "" if matches else f"It has no array named {wanted!r}. "
    raise InputError(f"{missing}It holds {listing}{more}. Choose with --array NAME (array=).")


def names_labels(name: str | None) -> bool:
    """Whether an array's name says that it holds labels, such as grain numbers, however many they are."""
    return bool(name and _LABEL_NAME.fullmatch(name.rpartition("/")[2]))


def image_axes(shape: tuple[int, ...]) -> list[int]:
    """An array's axes, less those of length 1 that make them more than three, as in (z, y, x, 1)."""
    spare = [axis for axis, size in enumerate(shape) if size == 1][::-1][: max(0, len(shape) - 3)]
    return [axis for axis in range(len(shape)) if axis not in spare]


def from_array(array: Any, options: ReadOptions) -> StoredImage:
    """The image in anything that slices like an array, such as a memory map or an HDF5 dataset."""
    _check_numbers(array)
    axes = image_axes(array.shape)
    shape = tuple(array.shape[axis] for axis in axes)

    def read(box: Box) -> np.ndarray:
        require_room(box_shape(box), array.dtype.itemsize)
        sides = dict(zip(axes, box, strict=True))
        part = array[tuple(sides.get(axis, 0) for axis in range(len(array.shape)))]
        # A copy ends the tie to a mapped file.
        return np.array(part, order="C", copy=isinstance(part, np.memmap) or None)

    whole = tuple(slice(0, size) for size in shape)
    if _ends_in_channels(shape, array.dtype, lambda: read(whole), options.colour):
        if len(shape) == 3:
            return from_layers(lambda _: read(whole), 1, shape[:2], options)
        return from_layers(lambda z: read((slice(z, z + 1), *whole[1:]))[0], shape[0], shape[1:3], options)
    if len(shape) > 3:
        raise InputError(
            f"It holds an array of shape {array.shape}, and an image has 2 or 3 axes. Save one image."
        )
    return StoredImage(shape, read)


def from_grid(array: Any, options: ReadOptions) -> StoredImage:
    """The image in a (z, y, x[, component]) array that a box of three slices indexes. One layer is 2D."""
    _check_numbers(array)
    depth, height, width, components = (*array.shape, 1)[:4]

    def read(box: Box) -> np.ndarray:
        require_room(box_shape(box), components * array.dtype.itemsize)
        return array[box].reshape(*box_shape(box), components)

    if components in (3, 4) and array.dtype == np.uint8:
        plane = (slice(0, height), slice(0, width))
        return from_layers(lambda z: read((slice(z, z + 1), *plane))[0], depth, (height, width), options)
    if components != 1:
        raise InputError(
            f"The array has {components} values for each voxel, and an image has one. "
            "Choose another with --array NAME (array=)."
        )
    if depth == 1:
        return StoredImage((height, width), lambda box: read((slice(0, 1), *box))[0, ..., 0])
    return StoredImage((depth, height, width), lambda box: read(box)[..., 0])


def grid_values(array: Any, box: Box) -> np.ndarray:
    """(*box, components) of a (z, y, x[, component]) array, where the box of one layer has two sides."""
    components = (*array.shape, 1)[3]
    require_room(box_shape(box), 4 * components * array.dtype.itemsize)
    return array[(slice(0, 1), *box)[-3:]].reshape(*box_shape(box), components)


def is_colour_picture(values: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether the last axis of `values`, of 3 or 4, is colour and not depth. They were saved with `shape`."""
    # As colours, a few small whole numbers would all be black.
    if values.dtype.kind != "f" and values.max() < 16:
        return False
    if values.dtype.kind == "u" and is_grey(values):
        return True
    raise colour_or_volume(shape)


def colour_or_volume(shape: tuple[int, ...]) -> InputError:
    """The refusal of an array whose short axis could be either."""
    return InputError(
        f"Its array of shape {shape} could be a colour picture or a thin volume. "
        "Say which with --colour or --no-colour (colour=True or False)."
    )


def _ends_in_channels(
    shape: tuple[int, ...], dtype: np.dtype, read: Callable[[], np.ndarray], colour: bool | None
) -> bool:
    if len(shape) not in (3, 4) or shape[-1] not in (3, 4):
        return False
    if colour is not None:
        return colour
    if len(shape) == 3:
        return min(shape[:2]) > 4 and is_colour_picture(read(), shape)
    if dtype != np.uint8:
        raise InputError(
            f"Its {dtype} array of shape {shape} has {shape[-1]} values for each voxel, and an image has "
            "one. If they are colours, add --colour (colour=True)."
        )
    return True


def _check_numbers(array: Any) -> None:
    if array.dtype.kind not in "biuf" or len(array.shape or ()) < 2 or 0 in array.shape:
        raise InputError(
            f"It holds {array.dtype} of shape {array.shape}. An image is a 2D or 3D array of numbers."
        )
