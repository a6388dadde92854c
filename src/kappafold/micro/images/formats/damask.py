"""DAMASK's material.yaml, which gives a phase and a rotation to each number of a grid."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from kappafold._core.errors import InputError
from kappafold.micro.orientation.given import Grains

_MOST_BYTES, _DEEPEST = 2**27, 32


def read_material(path: Path, numbers: np.ndarray) -> tuple[np.ndarray, Grains, list[str]]:
    """Each voxel's phase, its grains, and the phases' names in the order of their labels, which is the file's."""
    from scipy.spatial.transform import Rotation

    content = _parsed(path)
    try:
        constituents = [each["constituents"] for each in content["material"]]
        names = {name: label for label, name in enumerate(content["phase"].keys())}
        phases = [names[own[0]["phase"]] for own in constituents]
        # DAMASK's quaternions are passive with P = -1, which makes them scipy's from the crystal to the sample.
        quaternions = [[float(term) for term in own[0]["O"]] for own in constituents]
        rotations = Rotation.from_quat(quaternions, scalar_first=True)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is no material.yaml of DAMASK 3: each material needs constituents with a phase of the file, "
            f"and a quaternion O ({error!r})."
        ) from None
    if mixed := [at for at, own in enumerate(constituents) if len(own) > 1]:
        raise InputError(f"In {path}, material {mixed[0]} has several constituents. A voxel must have one.")
    if numbers.max() >= len(phases):
        raise InputError(
            f"{path} has {len(phases)} materials, and the grid a number {numbers.max()}. Give the grid's own file."
        )
    labels = np.array(phases, np.uint16)[numbers]
    return labels, Grains(numbers, rotations, index=numbers), list(names)


def _parsed(path: Path) -> Any:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over {_MOST_BYTES >> 20} MB, the limit for a material.yaml.")
        text, depth = path.read_bytes(), 0
        for event in yaml.parse(
            text, yaml.CBaseLoader
        ):  # libyaml builds by recursion, and could overflow the stack
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST:
                raise InputError(f"{path} is nested over {_DEEPEST} deep, and so is no material.yaml.")
        return yaml.load(text, yaml.CBaseLoader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{path} cannot be read as DAMASK's material.yaml: {error}") from None
