"""Principal component analysis of chosen features, each in units of its noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kappafold.origami.readout.features import Inputs


@dataclass(frozen=True, eq=False)
class Projection:
    """z = (x - centre) matrix, where x holds the columns of the named `features`."""

    features: Sequence[str]
    centre: np.ndarray
    matrix: np.ndarray

    def __call__(self, inputs: Inputs) -> np.ndarray:
        """(runs, components)"""
        return (np.hstack([inputs[name] for name in self.features]) - self.centre) @ self.matrix


def principal_components(inputs: Inputs, scales: Inputs) -> tuple[Projection, np.ndarray]:
    """The projection of the features in `scales` on their principal axes, and their standard deviation there.

    Each column is first multiplied by its scale. An SVD is used, because neighbouring sensors move almost alike.
    """
    columns, scale = np.hstack([inputs[name] for name in scales]), np.concatenate(list(scales.values()))
    centre = columns.mean(axis=0)
    _, sizes, axes = np.linalg.svd((columns - centre) * scale / np.sqrt(len(columns)), full_matrices=False)
    return Projection(list(scales), centre, scale[:, None] * axes.T), sizes
