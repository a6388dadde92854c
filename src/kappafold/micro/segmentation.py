"""The grey values behind a sample's labels, from which other plausible labels can be made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kappafold.micro.labels import slabs
from kappafold.micro.solver.grid import along


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Label n goes to each voxel whose `grey` reaches n of the `thresholds`.

    Attributes:
        grey: the scan in its own unit, after any denoising and flattening.
        thresholds: ascending.
        margins: how far each threshold may lie from the right one, at 95%.
        picture: the middle slice as it was scanned, for a reader to check the labels against.
        edge_px: how many voxels an edge from a dark phase to a bright one may spend at the level of a phase
            between them. Such rims go to the two sides. 0 keeps them.
    """

    grey: np.ndarray
    thresholds: tuple[float, ...]
    margins: tuple[float, ...]
    picture: np.ndarray
    edge_px: int = 0

    def labels(self, shifts: Sequence[float] | float = 0) -> np.ndarray:
        """The labels 0, 1, ..., with each threshold moved by its shift, in units of its margin."""
        thresholds = np.sort(self.thresholds + np.multiply(shifts, self.margins)).tolist()
        labels = np.zeros(self.grey.shape, np.min_scalar_type(len(thresholds)))
        for slab in slabs(labels.shape):
            # Python's own numbers compare in the image's type, so that 0.7 reaches a float32 0.7.
            for threshold in thresholds:
                labels[slab] += self.grey[slab] >= threshold
        for label in range(1, len(thresholds)) if self.edge_px else ():
            rim, reach = labels == label, self.edge_px
            rim &= ~grown(~grown(~rim, (reach + 1) // 2), (reach + 1) // 2)
            rim &= grown(labels < label, reach) & grown(labels > label, reach)
            midway = (thresholds[label - 1] + thresholds[label]) / 2
            labels[rim] = np.where(self.grey[rim] < midway, label - 1, label + 1)
        return labels

    def cut(self, box: tuple[slice, ...]) -> "Segmentation":
        return replace(self, grey=self.grey[box])


def grown(marks: np.ndarray, steps: int) -> np.ndarray:
    """All that lies within `steps` of a mark along every axis. Shifts do this ten times as fast as scipy's dilation."""
    for axis in [*range(marks.ndim)] * steps:
        ahead, behind, before = along(axis, slice(1, None)), along(axis, slice(-1)), marks
        marks = before.copy()
        marks[ahead] |= before[behind]
        marks[behind] |= before[ahead]
    return marks
