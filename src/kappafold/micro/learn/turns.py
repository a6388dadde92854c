"""Turning and mirroring images, and what that does to their descriptors and targets.

A turn is a number from 0 to 7. Its bits mirror y, mirror x, and then transpose.
"""

import numpy as np

from kappafold.micro.descriptors.describe import Describer

QUARTER_TURNS = (0, 6, 3, 5)
"""The turns that equal `np.rot90` taken 0, 1, 2 and 3 times."""


def turns_of(shape: tuple[int, ...]) -> range:
    """The turns that keep an image's shape."""
    return range(8 if shape[0] == shape[1] else 4)


def turn_images(images: np.ndarray, turn: int) -> np.ndarray:
    """A turned view of (..., y, x)."""
    mirrored = images[..., :: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
    return mirrored.swapaxes(-1, -2) if turn & 4 else mirrored


def turn_targets(targets: np.ndarray, turn: int) -> np.ndarray:
    """The (..., 3) targets of turned images. Doing it twice undoes it."""
    signs = np.array([1, 1, -1 if _mirrors(turn) else 1], targets.dtype)
    return np.asarray(targets[..., [1, 0, 2] if turn & 4 else [0, 1, 2]] * signs)


def descriptor_turns(describer: Describer) -> np.ndarray:
    """(8, 51, 51) signed permutations: `values @ result[turn]` describes the turned image."""
    names, modes = describer.names, len(describer.basis)
    matrices = np.zeros((8, len(names), len(names)), np.float32)
    for turn, matrix in enumerate(matrices):
        for source, name in enumerate(names):
            matrix[source, names.index(_turned_name(name, turn, describer.directions))] = 1
        parities = np.einsum("mij,mij->m", describer.basis, turn_images(describer.basis, turn))
        matrix[1 : 1 + modes] *= np.sign(parities)[:, None]
    return matrices


def _mirrors(turn: int) -> bool:
    """Mirroring both axes is a half turn, which changes no descriptor and no tensor."""
    return (turn & 3) in (1, 2)


def _turned_name(name: str, turn: int, directions: int) -> str:
    words = name.split("_")
    if words[0] == "band":
        band = directions // 2 - int(words[1]) if _mirrors(turn) else int(words[1])
        words[1] = str((-band if turn & 4 else band) % directions)
    pairs = [("diagonal", "antidiagonal")] * _mirrors(turn) + [("x", "y"), ("rows", "columns")] * (turn >> 2)
    swaps = dict([*pairs, *(pair[::-1] for pair in pairs)])
    return "_".join(swaps.get(word, word) for word in words)
