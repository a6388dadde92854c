"""Users' own descriptors: plain functions of an image."""

import importlib
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import add_inputs
from kappafold._core.progress import Progress
from kappafold.micro.dataset.dataset import Dataset
from kappafold.micro.descriptors.describe import Descriptors

CustomDescriptor = Callable[[np.ndarray], Any]
"""Takes a 2D integer array that is 1 in the inclusions. Returns a number, several, or a dict of them."""

MAX_VALUES = 1000


def import_descriptor(name: str) -> CustomDescriptor:
    """The function that "module:function" or "file.py:function" names. Modules may lie in the working folder."""
    source, _, attribute = name.rpartition(":")
    if not source:
        raise InputError(f"The descriptor {name!r} must be module:function or file.py:function.")
    folder = str(Path(source).resolve().parent if source.endswith(".py") else Path.cwd())
    sys.path.insert(0, folder)
    try:
        found = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except Exception as error:
        raise InputError(f"Importing {source} failed: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    add_inputs([found.get("__file__")])
    if not callable(function := found.get(attribute)):
        raise InputError(f"{source} has no function {attribute!r}.")
    return function


def describe_with(function: CustomDescriptor, datasets: Sequence[Dataset], progress: Progress) -> Descriptors:
    """`function` on every image of the datasets, one after another."""
    title = getattr(function, "__name__", "descriptor")
    rows, names, total = [], None, sum(map(len, datasets))
    for dataset in datasets:
        for name, image in zip(dataset.names, dataset, strict=True):
            try:
                # Signed, since differences of uint8 wrap round.
                found, values = _named(title, function(image.astype(int)))
            except Exception as error:
                raise InputError(f"{title} failed on {name}: {type(error).__name__}: {error}") from error
            names = names or found
            if found != names or not 1 <= len(values) <= MAX_VALUES or not np.isfinite(values).all():
                raise InputError(
                    f"{title} gave {np.array2string(values, threshold=6)} for {name}. It must give the same "
                    f"count of finite numbers, from 1 to {MAX_VALUES}, for every image."
                )
            rows.append(values)
            progress(f"Computing {title}", len(rows) / total)
    return Descriptors(np.array(rows), names or ())


def _named(title: str, outcome: Any) -> tuple[tuple[str, ...], np.ndarray]:
    if isinstance(outcome, Mapping):
        return tuple(map(str, outcome)), np.array([float(value) for value in outcome.values()])
    values = np.asarray(outcome, float).ravel()
    return (title,) if len(values) == 1 else tuple(f"{title}_{i}" for i in range(len(values))), values
