"""A readout as an HDF5 file of plain arrays and JSON."""

import dataclasses
import json
from typing import Any

import h5py

from kappafold._core import stored
from kappafold._core.files import PathLike
from kappafold._core.tables import to_json
from kappafold.origami.readout.default import DefaultModel
from kappafold.origami.readout.discriminant import Discriminant
from kappafold.origami.readout.linear import LinearModel
from kappafold.origami.readout.model import Readout
from kappafold.origami.readout.ridge import Ridge
from kappafold.origami.readout.setup import Setup
from kappafold.origami.readout.targets import Target

KIND, VERSION = "readout", 1

_KINDS = {"default": DefaultModel, "linear": LinearModel, "ridge": Ridge, "discriminant": Discriminant}


def save_readout(readout: Readout, path: PathLike, *, force: bool) -> None:
    """Write `readout`, with a group of arrays for each target's model."""
    made_with = {"method": readout.method, "window_s": readout.window_s, "tracking": readout.tracking}
    with stored.write_stored(path, KIND, VERSION, made_with, force=force) as file:
        file["setup"], file["targets"] = to_json(readout.setup), to_json(readout.targets)
        file["training"] = readout.training
        _write(file.create_group("models"), readout.models)


def load_readout(path: PathLike) -> Readout:
    """Open a readout that `Readout.save` or `kappafold origami fit` wrote."""
    with stored.open_stored(path, KIND, VERSION) as file:
        made_with = stored.made_with(file)
        targets = tuple(Target(**_with_tuples(target)) for target in json.loads(file["targets"][()]))
        models = _read(file["models"])
        setup = Setup(**_with_tuples(json.loads(file["setup"][()])))
        return Readout(
            setup=setup, targets=targets, models=models, training=file["training"][()], **made_with
        )


def _write(parent: h5py.Group, items: tuple[Any, ...]) -> None:
    for number, item in enumerate(items):
        group = parent.create_group(str(number))
        group.attrs["kind"] = next(name for name, kind in _KINDS.items() if isinstance(item, kind))
        for field in dataclasses.fields(item):
            if isinstance(value := getattr(item, field.name), tuple):
                _write(group.create_group(field.name), value)
            else:
                group[field.name] = value


def _read(parent: h5py.Group) -> tuple[Any, ...]:
    items = []
    for group in (parent[str(number)] for number in range(len(parent))):
        kind = _KINDS[group.attrs["kind"]]
        nodes = [group[field.name] for field in dataclasses.fields(kind)]
        items.append(kind(*(_read(node) if isinstance(node, h5py.Group) else node[()] for node in nodes)))
    return tuple(items)


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
