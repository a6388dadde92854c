"""The solver against closed forms, and on the pictures that trip other tools."""

import numpy as np
import pytest

from kappafold import micro
from kappafold.micro import percolation
from tests.micro.test_solver_reference import BOUNDARIES, blobs, tilted

SCHEMES = ("bracket", "element", "volume")


def inside(value, result):
    return (result.lower.diagonal() <= value).all() and (value <= result.upper.diagonal()).all()


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("k", [0.2, 1e-6, 0])
@pytest.mark.parametrize("shape", [(11, 6), (11, 1, 5)])
def test_laminate(shape, k, boundary, scheme):
    image = np.zeros(shape, int)
    image[3:7] = 1
    f = 4 / 11
    exact = np.array([k / (k * (1 - f) + f)] + [1 - f + f * k] * (len(shape) - 1))
    result = micro.solve(image, [1, k], boundary=boundary, scheme=scheme)
    np.testing.assert_allclose(result.tensor.diagonal(), exact, rtol=1e-4)
    if scheme == "bracket":
        assert (result.lower.diagonal() <= exact * (1 + 1e-12)).all()
        assert (result.upper.diagonal() >= exact * (1 - 1e-12)).all()
        np.testing.assert_allclose([result.wiener[0, 0, 0], result.wiener[1, 1, 1]], exact[:2])


def test_a_diagonal_laminate_fixes_the_sign_and_the_principal_axes():
    rows, columns = np.indices((200, 200))
    result = micro.solve((rows - columns) % 100 < 50, [1, 0.2])
    across, along = 1 / 3, 0.6
    assert result.boundary == "periodic"
    np.testing.assert_allclose(result.tensor[0, 1], (along - across) / 2, rtol=0.03)
    np.testing.assert_allclose(result.principal_values, [across, along], rtol=0.01)
    np.testing.assert_allclose(result.principal_axes[:, 1], [0.5**0.5] * 2, atol=1e-4)


def test_a_laminate_of_tilted_phases():
    phases, image = (
        np.array([tilted(2, 1), tilted(2, 2) / 5]),
        np.repeat([0, 1], 4)[:, None].repeat(3, axis=1),
    )
    across = 1 / np.mean(1 / phases[:, 0, 0])
    shear = np.mean(phases[:, 0, 1] / phases[:, 0, 0])
    along = np.mean(np.linalg.det(phases) / phases[:, 0, 0]) + across * shear**2
    result = micro.solve(image, phases, boundary="periodic")
    for end in (result.lower, result.tensor, result.upper):
        np.testing.assert_allclose(end, [[across, across * shear], [across * shear, along]], rtol=1e-4)


def test_a_tilted_crystal_between_plates():
    crystal = np.array([[2.0, 1], [1, 2]])
    result = micro.solve(np.zeros((200, 4)), [crystal], boundary="plates")
    long_bar, thin_sheet = 1 / np.linalg.inv(crystal)[0, 0], crystal[1, 1]
    np.testing.assert_allclose(result.tensor.diagonal(), [long_bar, thin_sheet], rtol=0.01)
    assert (result.wiener[0].diagonal() <= result.lower.diagonal()).all() and 0 < result.gap < 0.01


@pytest.mark.parametrize("k", [0, 0.01, 5, 1e6])
def test_obnosovs_square(k):
    image = np.pad(np.ones((32, 32), int), 16)
    coarse, fine = (micro.solve(image, [1, k], refine=refine) for refine in (1, 3))
    exact = np.sqrt((1 + 3 * k) / (3 + k))
    assert inside(exact, coarse) and inside(exact, fine)
    assert fine.gap < coarse.gap / 3 < 0.01
    assert coarse.hashin_shtrikman[0] < exact < coarse.hashin_shtrikman[1]


@pytest.mark.parametrize("k", [0.1, 1e-6])
def test_checkerboard(k):
    result = micro.solve(np.kron(np.eye(2, dtype=int), np.ones((32, 32), int)), [1, k], boundary="periodic")
    assert inside(np.sqrt(k), result)
    np.testing.assert_allclose(result.tensor.diagonal(), np.sqrt(k), rtol=0.1)


def test_kellers_duality():
    image = blobs((24, 24), blur=2)
    misses = []
    for refine in (1, 8):
        direct, swapped = (micro.solve(image, [1, k], refine=refine) for k in (0.1, 10))
        assert np.linalg.eigvalsh(direct.upper - swapped.upper / np.linalg.det(swapped.upper))[0] > 0
        misses.append(np.abs(direct.tensor - swapped.tensor / np.linalg.det(swapped.tensor)).max())
    assert misses[1] < misses[0] / 5 and misses[1] < 1e-3


@pytest.mark.parametrize("k", [0, 0.2, 50])
def test_square_array_of_discs(k):
    image = np.hypot(*(np.indices((400, 400)) - 199.5)) < 150
    f, t = image.mean(), (1 + k) / (1 - k)
    exact = 1 - 2 * f / (t + f - 0.305827 * f**4 * t / (t**2 - 1.402958 * f**8) - 0.013362 * f**8 / t)
    np.testing.assert_allclose(micro.solve(image, [1, k]).tensor, exact * np.eye(2), atol=4e-3 * exact)


@pytest.mark.parametrize("scheme", ["element", "volume"])
def test_plates_equal_the_mirrored_periodic_image(scheme):
    image = blobs((7, 9, 8))
    mirrored = np.pad(image, [(0, size) for size in image.shape], "symmetric")
    plates = micro.solve(image, [1, 0.05], boundary="plates", scheme=scheme, tol=1e-7)
    periodic = micro.solve(mirrored, [1, 0.05], boundary="periodic", scheme=scheme, tol=1e-7)
    np.testing.assert_allclose(plates.tensor.diagonal(), periodic.tensor.diagonal(), rtol=2e-7)


def test_hashin_shtrikman_is_maxwells_formula():
    image = np.pad(np.ones((2, 2, 2), int), 1)
    f, bounds = 1 / 8, micro.solve(image, [1, 10]).hashin_shtrikman
    np.testing.assert_allclose(bounds, [1 + f / (1 / 9 + (1 - f) / 3), 10 + (1 - f) / (-1 / 9 + f / 30)])


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("shape", [(1, 1), (13, 7), (1, 5, 7), (3, 1, 1)])
def test_uniform_images_and_equal_conductivities(shape, boundary, scheme):
    uniform = micro.solve(np.zeros(shape), [0.37], boundary=boundary, scheme=scheme)
    assert (uniform.tensor.diagonal() == 0.37).all()
    mixed = micro.solve(blobs(shape), {0: 0.37, 1: 0.37}, boundary=boundary, scheme=scheme)
    np.testing.assert_allclose(mixed.tensor.diagonal(), 0.37, rtol=1e-12)
    assert (micro.solve(np.zeros(shape), [0], boundary=boundary, scheme=scheme).tensor.diagonal() == 0).all()


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_a_dead_end_gives_exactly_zero_and_a_channel_its_area(boundary):
    image = np.zeros((12, 9, 10), int)
    image[:-1, 2:4, 2:5] = 1
    dead = micro.solve(image, [0, 3], boundary=boundary)
    assert dead.blocked == (0, 1, 2) and not np.nan_to_num([dead.tensor, dead.lower, dead.upper]).any()
    assert "exactly 0" in dead.notes[0] and dead.gap == 0
    image[-1, 2:4, 2:5] = 1
    through = micro.solve(image, [0, 3], boundary=boundary)
    np.testing.assert_allclose(through.tensor.diagonal(), [3 * 6 / 90, 0, 0], rtol=1e-6)
    np.testing.assert_allclose(through.tortuosity.value, [1, np.inf, np.inf], rtol=1e-6)
    np.testing.assert_allclose(through.formation_factor.value[0], 15, rtol=1e-6)


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_corners_alone_carry_nothing(boundary):
    result = micro.solve(np.eye(8, dtype=int), [0, 1], boundary=boundary)
    assert not np.nan_to_num([result.tensor, result.lower, result.upper]).any()
    assert (micro.solve(np.eye(8), [0, 1], boundary=boundary, scheme="element").tensor.diagonal() > 0).all()


def test_a_channel_that_winds_only_along_a_diagonal():
    rows, columns = np.indices((12, 24))
    result = micro.solve((2 * rows - columns) % 24 < 8, [0, 1], boundary="periodic")
    assert result.blocked == () and result.principal_values[0] == 0 < result.principal_values[1]
    np.testing.assert_allclose(result.principal_axes[:, 1], np.array([1, 2]) / 5**0.5)
    assert "obliquely" in result.notes[0]


def test_touching_both_sides_is_not_winding_round():
    image = np.zeros((9, 9), int)
    image[:5, 2] = image[4, 2:7] = image[4:, 6] = 1
    assert micro.solve(image, [0, 1], boundary="periodic").blocked == (0, 1)
    assert micro.solve(image, [0, 1], boundary="plates").blocked == (1,)


@pytest.mark.parametrize("unit", [1e-25, 1e25])
def test_any_units(unit):
    image = blobs((20, 24))
    scaled = micro.solve(image, [unit, unit / 30], spacing=(1e-9, 1e-9))
    np.testing.assert_allclose(scaled.tensor / unit, micro.solve(image, [1, 1 / 30]).tensor, rtol=1e-5)


def test_stretched_pixels_bracket_the_same_geometry_as_repeated_ones():
    image = blobs((16, 16), blur=2)
    stretched = micro.solve(image, [1, 0.1], spacing=(3, 1), refine=6)
    repeated = micro.solve(image.repeat(3, axis=0), [1, 0.1], refine=6, boundary="periodic")
    np.testing.assert_allclose(stretched.tensor, repeated.tensor, atol=2e-3)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_fields_of_a_laminate(boundary, scheme):
    image = np.zeros((4, 3, 20), int)
    image[..., 10:] = 1
    fields = micro.solve(
        image, [6, 2], boundary=boundary, scheme=scheme, spacing=(1, 2, 0.5), fields=True
    ).fields
    np.testing.assert_allclose(fields.flux[2, 2], -3, rtol=1e-3)
    np.testing.assert_allclose(fields.flux[1, 1], -np.array([6, 2])[image], rtol=1e-3)
    np.testing.assert_allclose(fields.flux[2, :2], 0, atol=1e-3)
    np.testing.assert_allclose(np.diff(fields.temperature[2, 0, 0])[[0, -1]], [0.25, 0.75], rtol=1e-3)
    np.testing.assert_allclose(np.diff(fields.temperature[1], axis=1), 2, rtol=1e-3)


@pytest.mark.parametrize("scheme", ["element", "volume"])
def test_mean_flux_is_the_tensor_and_pores_have_no_temperature(scheme):
    image = blobs((31, 16), share=0.3)
    result = micro.solve(image, [2, 0], scheme=scheme, spacing=(1, 2), boundary="periodic", fields=True)
    np.testing.assert_allclose(-result.fields.flux.mean(axis=(2, 3)), result.tensor, atol=1e-3)
    assert (np.isnan(result.fields.temperature[0]) == (image == 1)).all()


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("shape", [(41, 20), (26, 7, 8)])
def test_paths_are_found_across_slabs(shape, periodic, monkeypatch):
    images = [blobs(shape, seed, blur=0.8, share=0.2 + seed / 50) > 0 for seed in range(24)]
    whole = [percolation.percolation_projector(image, periodic, False) for image in images]
    monkeypatch.setattr(percolation, "_SLAB_CELLS", 1)
    np.testing.assert_allclose(
        [percolation.percolation_projector(image, periodic, False) for image in images], whole, atol=1e-12
    )
    assert 0 < np.mean([projector[0, 0] for projector in whole]) < 1
