"""The orientation of a sample that is read from a file: the file's own, another file's, or an estimate."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, add_inputs
from kappafold.micro.images.crop import Box
from kappafold.micro.images.formats.open import open_image
from kappafold.micro.images.formats.stored import ReadOptions, StoredImage
from kappafold.micro.orientation.given import Orientation
from kappafold.micro.sample import Sample

_MATERIAL = (".yaml", ".yml")


def orientation_source(given: Any) -> str | Path:
    """One of "auto", "none" and "estimate", or a file."""
    if given is None or (isinstance(given, str) and given.lower() in ("auto", "none", "estimate")):
        return (given or "auto").lower()
    if not isinstance(given, str | Path) or not (path := Path(given).expanduser()).is_file():
        shown = repr(str(given)) if isinstance(given, str | Path) else type(given).__name__
        raise InputError(
            f"orientation is {shown}, and must be auto, none, estimate or a file. Arrays and rotations go to Sample."
        )
    add_inputs([path])
    return path


def is_material_file(source: PathLike) -> bool:
    return Path(source).suffix.lower() in _MATERIAL


def stored_orientation(source: str | Path, image: StoredImage, box: Box) -> Orientation | None:
    """What the open `image`, or another file on the same grid, holds for a box."""
    if source == "auto" and image.orientation:
        return image.orientation(box)
    if isinstance(source, str) or is_material_file(source):
        return None
    with open_image(source, ReadOptions()) as other:
        if other.orientation is None or other.shape != image.shape:
            raise InputError(f"It must hold directions or Euler angles on the image's grid of {image.shape}.")
        return other.orientation(box)


def oriented(sample: Sample, values: np.ndarray, source: str | Path, stored: Orientation | None) -> Sample:
    """`sample`, whose file holds these `values`, with its orientation."""
    steps: dict[str, Any] = {"orientation": "the file's" if source == "auto" else f"from {source}"}
    if source == "estimate":
        from kappafold.micro.orientation.structure_tensor import fibre_directions

        stored, steps = fibre_directions(values, spacing=sample.spacing), {"orientation": "estimated"}
    elif is_material_file(source):
        from kappafold.micro.images.formats.damask import read_material

        if sample.segmentation:
            raise InputError(
                f"{source} is for a grid of material numbers. Leave out --threshold (threshold=)."
            )
        labels, stored, steps["phase_names"] = read_material(Path(source), sample.labels)
        sample = replace(sample, labels=labels)
    if stored is None:
        return sample
    return replace(sample, orientation=stored, history={**sample.history, **steps})
