"""Fields by the names, and in the order of components, that ParaView shows."""

from collections.abc import Sequence

import numpy as np

from kappafold.micro.sample import axis_names


def named_by_load(
    scalar: tuple[str, np.ndarray], vector: tuple[str, np.ndarray]
) -> dict[str, Sequence[np.ndarray]]:
    """From a named scalar (load, *shape) and vector (load, component, *shape), each load's, with vectors as x, y, z."""
    arrays: dict[str, Sequence[np.ndarray]] = {}
    for axis, values, parts in zip(axis_names(len(scalar[1])), scalar[1], vector[1], strict=True):
        arrays[f"{scalar[0]}_load_{axis}"] = [values]
        arrays[f"{vector[0]}_load_{axis}"] = [
            *parts[::-1],
            np.broadcast_to(parts.dtype.type(0), values.shape),
        ][:3]
    return arrays
