"""The symmetries of the square, and what they do to images, their descriptors and their targets.

A symmetry is a number from 0 to 7. Its bits mirror y, mirror x, and then transpose.
"""

import numpy as np

from kappafold.micro.descriptors.describe import Describer

QUARTER_TURNS = (0, 6, 3, 5)
"""The symmetries that equal `np.rot90` taken 0, 1, 2 and 3 times."""


def symmetries_of(shape: tuple[int, ...]) -> range:
    """The symmetries that keep an image's shape."""
    return range(8 if shape[0] == shape[1] else 4)


def transform_images(images: np.ndarray, symmetry: int) -> np.ndarray:
    """A transformed view of (..., y, x)."""
    mirrored = images[..., :: -1 if symmetry & 1 else 1, :: -1 if symmetry & 2 else 1]
    return mirrored.swapaxes(-1, -2) if symmetry & 4 else mirrored


def transform_targets(targets: np.ndarray, symmetry: int) -> np.ndarray:
    """The (..., 3) targets of transformed images. Doing it twice undoes it."""
    signs = np.array([1, 1, -1 if _mirrors(symmetry) else 1], targets.dtype)
    return np.asarray(targets[..., [1, 0, 2] if symmetry & 4 else [0, 1, 2]] * signs)


def descriptor_symmetries(describer: Describer) -> np.ndarray:
    """(8, 51, 51) signed permutations: `values @ result[symmetry]` describes the transformed image."""
    names, modes = describer.names, len(describer.basis)
    matrices = np.zeros((8, len(names), len(names)), np.float32)
    for symmetry, matrix in enumerate(matrices):
        for source, name in enumerate(names):
            matrix[source, names.index(_transformed_name(name, symmetry, describer.directions))] = 1
        parities = np.einsum("mij,mij->m", describer.basis, transform_images(describer.basis, symmetry))
        matrix[1 : 1 + modes] *= np.sign(parities)[:, None]
    return matrices


def _mirrors(symmetry: int) -> bool:
    """Mirroring both axes is a half turn, which changes no descriptor and no tensor."""
    return (symmetry & 3) in (1, 2)


def _transformed_name(name: str, symmetry: int, directions: int) -> str:
    words = name.split("_")
    if words[0] == "band":
        band = directions // 2 - int(words[1]) if _mirrors(symmetry) else int(words[1])
        words[1] = str((-band if symmetry & 4 else band) % directions)
    pairs = [("diagonal", "antidiagonal")] * _mirrors(symmetry) + [("x", "y"), ("rows", "columns")] * (
        symmetry >> 2
    )
    swaps = dict([*pairs, *(pair[::-1] for pair in pairs)])
    return "_".join(swaps.get(word, word) for word in words)
