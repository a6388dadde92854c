"""A stack's kinds of voxel, whatever the property."""

from dataclasses import dataclass

import numpy as np

from kappafold.micro.orientation.kinds import Kinds
from kappafold.micro.stack import Stack, refined


@dataclass(frozen=True)
class StackCells:
    """Without an orientation the kinds are the stack's labels, and then any mask's outside.

    Attributes:
        tensors: (kinds, n, n), in array axes.
        fractions: (samples, kinds), of the whole image.
        owners: (kinds,), each one's index into the stack's labels. The outside has the one past the last.
        oriented: the voxels' kinds and frames, if there is an orientation to follow.
    """

    stack: Stack
    tensors: np.ndarray
    fractions: np.ndarray
    owners: np.ndarray
    oriented: Kinds | None

    def codes(self, refine: int = 1) -> np.ndarray:
        """As `Stack.codes`, but into `tensors`."""
        return refined(self.oriented.codes[None], refine) if self.oriented else self.stack.codes(refine)

    def inside(self) -> tuple[np.ndarray, np.ndarray]:
        """`tensors` and `fractions` without the outside."""
        if not self.oriented:
            return self.tensors[: len(self.stack.labels)], self.stack.fractions
        kept = self.owners < len(self.stack.labels)
        return self.tensors[kept], self.fractions[:, kept] / self.stack.share
