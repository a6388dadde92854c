"""Online augmentation: each image of each batch is shifted and turned afresh."""

import numpy as np

from kappafold.micro.learn.inputs import Inputs
from kappafold.micro.learn.symmetry import transform_images, transform_targets


def augmented(
    random: np.random.Generator, batch: Inputs, targets: np.ndarray, matrices: np.ndarray, boundary: str
) -> tuple[Inputs, np.ndarray]:
    """The batch and its targets, with each image under one of the symmetries that `matrices` stand for.

    Only periodic images are shifted, by whole pooled cells. As in the paper that leaves the descriptors alone,
    although the cell statistics depend a little on where the frame lies.
    """
    symmetries = random.integers(len(matrices), size=len(batch))
    descriptors, targets = batch.descriptors.copy(), targets.copy()
    for symmetry, matrix in enumerate(matrices):
        rows = symmetries == symmetry
        descriptors[rows] = descriptors[rows] @ matrix
        targets[rows] = transform_targets(targets[rows], symmetry)
    if batch.pooled is None:
        return Inputs(descriptors, None), targets
    shifts = random.integers(batch.pooled.shape[1] if boundary == "periodic" else 1, size=(len(batch), 2))
    pooled = [
        np.roll(transform_images(image, symmetry), shift, (0, 1))
        for image, symmetry, shift in zip(batch.pooled, symmetries, shifts, strict=True)
    ]
    return Inputs(descriptors, np.array(pooled)), targets
