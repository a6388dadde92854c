"""Online augmentation: each image of each batch is shifted and turned afresh."""

import numpy as np

from kappafold.micro.learn.samples import Samples
from kappafold.micro.learn.turns import turn_images, turn_targets


def augmented(
    random: np.random.Generator, batch: Samples, targets: np.ndarray, descriptor_turns: np.ndarray
) -> tuple[Samples, np.ndarray]:
    """The batch and its targets, with each image under one of the turns in `descriptor_turns`.

    Shifts are by whole pooled cells. As in the paper they leave the descriptors alone, although the cell
    statistics depend a little on where the frame lies.
    """
    turns = random.integers(len(descriptor_turns), size=len(batch))
    descriptors, targets = batch.descriptors.copy(), targets.copy()
    for turn, matrix in enumerate(descriptor_turns):
        rows = turns == turn
        descriptors[rows], targets[rows] = descriptors[rows] @ matrix, turn_targets(targets[rows], turn)
    if batch.pooled is None:
        return Samples(descriptors, None), targets
    shifts = random.integers(batch.pooled.shape[1], size=(len(batch), 2))
    pooled = [
        np.roll(turn_images(image, turn), shift, (0, 1))
        for image, turn, shift in zip(batch.pooled, turns, shifts, strict=True)
    ]
    return Samples(descriptors, np.array(pooled)), targets
