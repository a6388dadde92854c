"""A readout's fields as an HDF5 file of plain arrays and JSON."""

import json
from collections.abc import Mapping
from dataclasses import fields as fields_of
from typing import Any

import h5py
import numpy as np

from kappafold._core import stored
from kappafold._core.files import PathLike
from kappafold._core.tables import to_json
from kappafold.origami.labels import Target
from kappafold.origami.readout.curves import Curves
from kappafold.origami.readout.discriminant import Discriminant
from kappafold.origami.readout.estimator import Estimator
from kappafold.origami.readout.extractor import Extractor
from kappafold.origami.readout.features import Features
from kappafold.origami.readout.linear import LinearModel
from kappafold.origami.readout.pose_space import PoseSpace
from kappafold.origami.readout.projection import Projection
from kappafold.origami.readout.regression import FeatureModel
from kappafold.origami.readout.resonance import Resonance
from kappafold.origami.readout.ridge import Ridge
from kappafold.origami.readout.series import SeriesModel
from kappafold.origami.readout.setup import Setup
from kappafold.origami.readout.transfer import Reference
from kappafold.origami.readout.windows import Windows

KIND, VERSION = "readout", 2

_CLASSES = {
    "default": FeatureModel,
    "linear": LinearModel,
    "series": SeriesModel,
    "extractor": Extractor,
    "estimator": Estimator,
    "poses": PoseSpace,
    "reference": Reference,
    "resonance": Resonance,
    "ridge": Ridge,
    "curves": Curves,
    "discriminant": Discriminant,
    "projection": Projection,
    "features": Features,
}


def write_fields(path: PathLike, fields: Mapping[str, Any], *, force: bool) -> None:
    """Write the fields of a `Readout`."""
    made_with = {
        name: fields[name] for name in ("method", "windows", "tracking", "flaws", "trained_s", "span_s")
    }
    with stored.write_stored(path, KIND, VERSION, made_with, force=force) as file:
        file["setup"], file["targets"] = to_json(fields["setup"]), to_json(fields["targets"])
        _write(file, {name: fields[name] for name in ("training", "models")})


def read_fields(path: PathLike) -> dict[str, Any]:
    """The fields of the `Readout` in a file of any format."""
    with stored.open_stored(path, KIND, VERSION) as file:
        visited: set[Any] = set()
        fields = stored.made_with(file) | {
            name: _read(file[name], visited) for name in ("training", "models") if name in file
        }
        fields["setup"] = setup = Setup(**_with_tuples(json.loads(file["setup"][()])))
        fields["targets"] = tuple(Target(**_with_tuples(each)) for each in json.loads(file["targets"][()]))
        if file.attrs["format_version"] > 1:
            return fields | {"windows": Windows(**fields["windows"])}
        windows = Windows(fields.pop("window_s"), setup.fps, hop_s=None)
        return fields | {"windows": windows, "training": _unpacked(fields["training"])}


def _write(group: h5py.Group, parts: Mapping[str, Any]) -> None:
    """An array becomes a dataset, and a tuple or an object of `_CLASSES` a group. None is left out."""
    for name, part in parts.items():
        if isinstance(part, tuple):
            _write(group.create_group(name), {str(number): item for number, item in enumerate(part)})
        elif kind := next((kind for kind, known in _CLASSES.items() if isinstance(part, known)), None):
            _write(
                group.create_group(name), {each.name: getattr(part, each.name) for each in fields_of(part)}
            )
            group[name].attrs["kind"] = kind
        elif part is not None:
            group[name] = part


def _read(node: h5py.Group | h5py.Dataset, visited: set[Any]) -> Any:
    # With links, a tiny file could be a tree of any size.
    if node.id in visited:
        raise ValueError(f"{node.name} is linked twice")
    visited.add(node.id)
    if isinstance(node, h5py.Dataset):
        return np.asarray(node.asstr()[()]).tolist() if node.dtype.kind == "O" else node[()]
    parts = {name: _read(node[name], visited) for name in node}
    if "kind" not in node.attrs:
        return tuple(parts[str(number)] for number in range(len(parts)))
    # Format 1 had one estimator, packed the features into one array, and projected them all.
    if node.attrs["kind"] == "default" and "steps" in parts:
        extractor, error = Extractor(parts["used"], _unpacked(parts["examples"])), parts["held_out_error"]
        estimator = Estimator(
            _reads(parts["steps"][-1], extractor.examples), parts["steps"], parts["std"], error
        )
        return FeatureModel(extractor, (estimator,), 0.0, error)
    if isinstance(parts.get("projection"), np.ndarray):
        features = ["pose", "amplitude", "residual_rms", "frequency_hz"]
        parts["projection"] = Projection(features, parts.pop("centre"), parts["projection"])
    return _CLASSES[node.attrs["kind"]](**parts)


def _unpacked(packed: np.ndarray) -> Features:
    pose, amplitude, residual_rms = np.split(packed[..., :-1], 3, axis=-1)
    return Features(pose, amplitude, residual_rms, packed[..., -1])


def _reads(step: Ridge | Discriminant, examples: Features) -> str:
    """The first feature that has any weight in a step of format 1."""
    first = np.flatnonzero(step.projection.matrix.any(axis=1))[0] // examples.pose[0].size
    return ("pose", "amplitude", "amplitude", "frequency")[first]


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
