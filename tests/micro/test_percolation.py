"""Which pieces of an image cross it."""

import numpy as np
import pytest
from scipy import ndimage

from kappafold.micro import percolation


def test_a_path_is_followed_across_slabs_where_it_ends_one_row_and_starts_the_next(monkeypatch):
    monkeypatch.setattr(percolation, "_SLAB_CELLS", 1)
    for image in np.random.default_rng(0).random((600, 18, 3, 4)) < 0.55:
        crossed = (percolation.crossed_axes(image, False) & 1).any()
        assert percolation.percolation_projector(image, False, False)[0, 0] == crossed


@pytest.mark.parametrize("shape", [(4, 5), (3, 1, 4), (3, 3, 2)])
def test_a_piece_crosses_a_periodic_image_if_it_meets_its_own_copy_further_along(shape):
    for image in np.random.default_rng(1).random((40, *shape)) < 0.5:
        pieces = ndimage.label(np.tile(image, [9] * image.ndim))[0]
        bits = percolation.crossed_axes(image, True)
        for voxel in np.ndindex(shape):
            copies = pieces[tuple(map(slice, voxel, pieces.shape, shape))]
            moved = (np.argwhere(copies == copies[(4,) * image.ndim]) != 4).any(axis=0) & image[voxel]
            assert bits[voxel] == moved @ 2 ** np.arange(image.ndim)
