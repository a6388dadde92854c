"""Which images are wrapped round."""

import numpy as np
import pytest

from kappafold import micro
from kappafold.micro.boundary import is_periodic
from tests.micro.test_solver_reference import blobs


@pytest.mark.parametrize("kind", ["paper", "fibres", "packing", "field"])
@pytest.mark.parametrize("shape", [(200, 200), (32, 32, 32)])
def test_generated_cells_are_periodic_and_their_parts_are_not(kind, shape):
    assert all(map(is_periodic, micro.generate(30, kind=kind, shape=shape, seed=1)))
    wholes = micro.generate(
        10, kind=kind, shape=tuple(2 * size for size in shape), feature_px=shape[0] ** 0.5 * 0.75, seed=1
    )
    assert not any(is_periodic(whole[tuple(map(slice, shape))]) for whole in wholes)


@pytest.mark.parametrize(("width", "label"), [(1, 0), (1, 1), (6, 0), (3, 255)])
@pytest.mark.parametrize("shape", [(90, 70), (30, 24, 28)])
def test_a_frame_does_not_make_a_cut_periodic(shape, width, label):
    cut = blobs(tuple(2 * size for size in shape), blur=2)[tuple(map(slice, shape))]
    assert not is_periodic(np.pad(cut, width, constant_values=label))


def test_a_margin_is_no_frame():
    disc = np.hypot(*(np.indices((20, 20)) - 9.5)) < 8
    triangle, square = np.tri(30, dtype=int), np.ones((5, 5), int)
    cells = [disc, np.tile(disc, (5, 4)), np.pad(triangle, 1), np.tile(np.pad(square, 1), (6, 6))]
    assert all(map(is_periodic, [*cells, np.zeros((4, 4)), np.zeros((1, 1, 1))]))


def test_one_cut_axis_outweighs_the_seamless_ones():
    volume = blobs((60, 40, 40), blur=2)
    assert is_periodic(volume) and not is_periodic(volume[:35]) and not is_periodic(volume[:1, :25])


def test_real_images(real_data):
    assert all(is_periodic(micro.load(path)) for path in (real_data / "micro/rve").iterdir())
    assert is_periodic(micro.load(real_data / "micro/fans_sphere32.h5"))
    for name in ("alloy.npy", "copolymer.npy", "sandstone.npy", "three_phase.tiff", "electrode.tiff"):
        scan = micro.load(real_data / "micro" / name)
        assert not is_periodic(scan) and not is_periodic(np.pad(scan.squeeze(), 1))
