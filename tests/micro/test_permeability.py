"""Permeability against closed forms, published arrays and direct solves."""

import numpy as np
import pytest
from scipy import ndimage

from kappafold import ComputationError, InputError, micro
from kappafold.micro.flow import prism
from kappafold.micro.flow.paths import flow_paths
from tests.micro.direct_flow import direct_permeability, ordered_array

pytest_plugins = ["tests.cluster"]

BOUNDARIES = ("periodic", "plates")


def blobs(shape, seed, porosity=0.65, blur=1.2):
    """Solid 1 in fluid 0."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur, mode="wrap")
    return (noise > np.quantile(noise, porosity)).astype(np.uint16)


def slit(width, shape):
    """Walls across axis 0."""
    return np.pad(np.zeros((width, *shape), int), [(1, 2)] + [(0, 0)] * len(shape), constant_values=1)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize(("width", "shape"), [(1, (5,)), (2, (1, 6)), (7, (3, 2)), (40, (9,))])
def test_a_slit_is_exact_and_blocks_the_flow_across_it(width, shape, boundary):
    image, sides = slit(width, shape), (0.5, 2, 1)[: 1 + len(shape)]
    result = micro.permeability(image, boundary=boundary, spacing=sides, tol=1e-11)
    exact = (image == 0).mean() * (0.5 * width) ** 2 / 12
    assert result.tensor.diagonal()[1:] == pytest.approx(exact, rel=1e-11)
    assert result.tensor[0, 0] == 0 and result.blocked == (0,)
    assert result.tortuosity[1:] == pytest.approx(1) and result.connected.tolist() == [0] + [1] * len(shape)
    assert (
        result.uncertainty.pixels.max() < 1e-5 * exact and (result.smoothed == result.tensor.diagonal()).all()
    )


@pytest.mark.parametrize(("width", "allowed"), [(1, 0.19), (3, 0.11), (8, 0.02), (16, 0.005)])
def test_a_square_duct_is_near_and_inside_its_error(width, allowed):
    image = np.pad(np.zeros((3, width, width), int), [(0, 0), (1, 1), (1, 1)], constant_values=1)
    result, exact = micro.permeability(image), 0.0351442537 * (image == 0).mean() * width**2
    assert abs(result.tensor[0, 0] - exact) < min(allowed * exact, result.uncertainty.pixels[0])


@pytest.mark.parametrize(
    ("d", "share", "drag", "sizes", "allowed"),
    [(2, 0.3, 102.9, (16, 64, 256), 0.015), (3, 0.125, 4.292, (12, 24, 48), 0.07)],
)
def test_the_arrays_of_sangani_and_acrivos_and_of_zick_and_homsy_are_approached(
    d, share, drag, sizes, allowed
):
    errors, steps = [], []
    for size in sizes:
        image, radius = ordered_array(d, size, share)
        result = micro.permeability(image, boundary="periodic")
        exact = size**2 / drag if d == 2 else size**3 / (6 * np.pi * radius * drag)
        errors.append(abs(result.tensor.trace() / d / exact - 1))
        steps.append(result.steps / d)
    assert errors[2] < min(0.7 * errors[1], allowed) and errors[1] < 0.7 * errors[0]
    assert abs(result.smoothed.mean() / exact - 1) < 0.5 * errors[2] and max(steps) <= 11


@pytest.mark.parametrize("seed", range(24))
def test_a_direct_solve_agrees_within_the_stated_error(seed):
    rng = np.random.default_rng(seed)
    d, periodic, tol = 2 + seed % 2, bool(seed & 2), (1e-2, 1e-4, 1e-9)[seed % 3]
    shape = rng.integers(2, ((16, 30), (6, 9))[d - 2][periodic], d)
    image, sides = blobs(shape, seed, rng.uniform(0.65, 0.95), 0.8), rng.choice([1, 4, 9]) ** rng.random(d)
    result = micro.permeability(image, boundary=BOUNDARIES[not periodic], spacing=sides, tol=tol, mask="none")
    exact = direct_permeability(image == 0, periodic, sides)
    sizes = np.sqrt(np.abs(exact.diagonal()))
    assert 0 < result.error <= tol
    allowed = result.error * np.outer(sizes, sizes) + 1e-13 * exact.max()
    assert (np.abs(np.nan_to_num(result.tensor) - exact) <= allowed).all()


def test_steps_hardly_grow_with_a_tight_image():
    small, large = (micro.permeability(blobs((size,) * 3, 1, 0.3), boundary="plates") for size in (20, 50))
    assert not small.blocked and large.steps < 1.4 * small.steps < 80


def test_large_cells_keep_their_off_diagonal_terms_in_half_the_memory(monkeypatch):
    image = blobs((40, 50), 3, 0.75)
    monkeypatch.setattr(prism, "_HALVED_FROM", 0)
    result, exact = micro.permeability(image, boundary="periodic"), direct_permeability(image == 0, True)
    assert abs(exact[0, 1]) > 0.005 * exact[0, 0]
    np.testing.assert_allclose(result.tensor, exact, atol=1e-5 * exact.max())


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_closed_pores_change_nothing_and_dead_ends_little(boundary):
    plain = np.ones((16, 20), int)
    plain[1:5] = 0
    closed, branched = plain.copy(), plain.copy()
    closed[8:12, :9], branched[5:14, 7] = 0, 0
    first, second, third = (micro.permeability(each, boundary=boundary) for each in (plain, closed, branched))
    assert second.tensor[1, 1] == first.tensor[1, 1] == pytest.approx(third.tensor[1, 1], rel=0.01)
    assert (second.porosity, *second.connected) == pytest.approx((116 / 320, 0, 80 / 116))


def test_an_oblique_channel_carries_nothing_across_itself():
    y, x = np.indices((24, 24))
    result = micro.permeability((y - x) % 24 >= 12, boundary="periodic")
    assert result.principal_values[0] == 0 and not result.blocked and "obliquely" in result.notes[0]
    assert result.principal_axes[:, 1] == pytest.approx([0.5**0.5] * 2)
    assert result.tortuosity == pytest.approx([1, 1], abs=0.01)


def test_a_weak_direction_between_the_axes_is_within_tol_too():
    y, x = np.indices((32, 32))
    image = ((y - x) % 32 >= 26) & (y != 5)
    exact = np.linalg.eigvalsh(direct_permeability(~image, True))
    assert exact[0] < 1e-3 * exact[1]
    assert micro.permeability(image, boundary="periodic").principal_values == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize(
    ("shape", "sides"), [((30, 26), (1, 1)), ((9, 10, 8), (1, 1, 1)), ((20, 30), (3, 1))]
)
def test_the_error_from_pixels_covers_a_refined_solve(shape, sides):
    image = blobs(shape, 5, 0.75)
    coarse, fine = (micro.permeability(image, spacing=sides, refine=n, boundary="plates") for n in (1, 4))
    distance = np.abs(coarse.tensor - fine.tensor).diagonal()
    assert (distance / 0.75 < coarse.uncertainty.pixels).all()
    assert (fine.uncertainty.pixels < 0.35 * coarse.uncertainty.pixels).all()
    assert (coarse.uncertainty.pixels < 0.2 * max(sides) * coarse.tensor.diagonal()).all()


def test_smooth_walls_are_estimated_from_their_steps():
    """A round pipe and an oblique slit, whose edges run along the flow and across it."""
    y, x = np.indices((14, 14))
    pipe = np.stack([(y - 6.3) ** 2 + (x - 6.6) ** 2 > 36] * 2)
    for image, exact in (
        (pipe, (~pipe).mean() ** 2 * 14**2 / (8 * np.pi)),
        ((y - x) % 14 >= 10, 10 / 14 * 50 / 24),
    ):
        for refine in (1, 2):
            result = micro.permeability(image, boundary="periodic", refine=refine)
            assert abs(result.smoothed[0] - exact) < 0.5 * (exact - result.tensor[0, 0])
            assert any("stepped" in note for note in result.notes)


def test_the_error_from_sampling_matches_the_scatter_of_windows():
    whole = blobs((96, 96 * 16), 6, 0.8, 0.9)
    results = micro.permeability_many(np.split(whole, 16, axis=1), boundary="plates", tol=1e-2)
    values = np.array([result.tensor.diagonal() for result in results])
    stated = np.array([result.uncertainty.sampling for result in results])
    assert (np.abs(values - values.mean()) < stated).mean() > 0.8
    assert 1.4 < np.median(stated) / values.std() < 3.2


def test_the_error_from_segmentation_is_that_of_the_moved_thresholds():
    grey = ndimage.gaussian_filter(100.0 * blobs((60, 70), 7, 0.75, 2.5), 0.8)
    sample = micro.segment(grey, threshold=50, mask="none")
    result, scan = micro.permeability(sample), sample.segmentation
    moved = [micro.permeability(scan.labels(by), boundary=result.boundary).tensor for by in (-1, 1)]
    expected = np.abs(moved - result.tensor).max(axis=0).diagonal()
    assert expected.all() and result.uncertainty.segmentation == pytest.approx(expected, rel=0.05)
    assert micro.permeability(sample, uncertainty=False).uncertainty is None


def test_the_outside_of_a_core_adds_no_drag_and_counts_in_nothing():
    image, section = np.tile(slit(4, (12,)), (5, 2, 1)), np.zeros((14, 12), bool)
    section[:7, :5] = section[7:, 6:] = True
    result = micro.permeability(image * section, mask=section, boundary="plates")
    assert result.tensor.diagonal() == pytest.approx([4 / 7 * 16 / 12, 0, 4 / 7 * 16 / 12], rel=1e-4)
    assert result.porosity == pytest.approx(4 / 7) and "section" in result.regions[0]
    image[:, :7] = 0
    with pytest.raises(InputError, match="no solid in a piece of the section"):
        micro.permeability(image, mask=section, boundary="plates")


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_the_fields_carry_the_tensor(boundary):
    image, sides = blobs((6, 33, 7), 8, 0.8), np.array([2e-6, 1e-6, 3e-6])
    result = micro.permeability(image, boundary=boundary, spacing=sides, fields=True, tol=1e-7)
    velocity, pressure = result.fields.velocity, result.fields.pressure
    means = velocity.mean(axis=(2, 3, 4))
    defined = ~np.isnan(result.tensor)
    np.testing.assert_allclose(means[defined], result.tensor[defined], atol=1e-3 * means.max())
    assert np.isnan(pressure[:, image == 1]).all() and not velocity[:, :, image == 1].any()
    flow = np.linalg.norm(means, axis=1) if boundary == "periodic" else means.diagonal()
    assert result.tortuosity == pytest.approx(np.linalg.norm(velocity, axis=1).mean(axis=(1, 2, 3)) / flow)
    if boundary == "plates":
        assert np.nanmean(pressure[1][:, [0, -1]], axis=(0, 2)) == pytest.approx([0, -33e-6], abs=1.5e-6)


def test_flow_paths_cross_the_sample_and_keep_to_the_pores():
    image = ordered_array(2, 40, 0.3)[0]
    paths = flow_paths(micro.permeability(image, boundary="plates", fields=True).fields, 1, 12, False)
    assert (np.nanmax(paths[..., 1], axis=0) >= 40).all() and (np.diff(paths[0, :, 0]) > 0).all()
    assert not image[tuple(paths[paths[..., 1] < 40].astype(int).T)].any()


def test_darcy_is_given_only_where_the_unit_is_known():
    image = slit(3, (4,))
    bare, sized, known = (micro.permeability(image, spacing=each) for each in (None, 2e-6, "2um"))
    assert (bare.tensor_unit, bare.darcy, sized.darcy) == ("voxel²", None, None)
    assert "voxel²" in bare.notes[-1] and "no unit" in sized.notes[-1]
    assert known.tensor[1, 1] == sized.tensor[1, 1] == pytest.approx(4e-12 * bare.tensor[1, 1], abs=0)
    assert known.darcy[1, 1] == pytest.approx(known.tensor[1, 1] / 9.869233e-13)


def test_several_labels_may_be_fluid():
    image = slit(4, (6,)) * 7
    image[2] = 3
    for labels, fluid in ((image, [0, 3]), (image, (0.0, 3)), (image < 7, True)):
        result = micro.permeability(labels, fluid)
        assert result.tensor[1, 1] == pytest.approx(4 / 7 * 16 / 12, rel=1e-4)
        assert all(type(label) is int for label in result.fluid)


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.zeros((4, 5)), {}, "no solid"),
        (slit(2, (3,)), {"fluid": [0, 1]}, "no solid"),
        (slit(2, (3,)) + 5, {}, r"label 0, which no pixel has. The labels are 5 \(40%\), 6"),
        (slit(2, (3,)), {"fluid": []}, "empty"),
        (slit(2, (3,)), {"tol": 0}, "tol"),
        (slit(2, (3,)), {"refine": 10**5}, "memory"),
    ],
)
def test_what_cannot_be_solved_is_refused(image, options, cause):
    with pytest.raises(InputError, match=cause):
        micro.permeability(image, **options)


def test_all_solid_is_blocked_and_a_tolerance_below_round_off_raises():
    assert micro.permeability(np.ones((4, 5))).tensor.diagonal().tolist() == [0, 0]
    with pytest.raises(ComputationError, match="Raise tol"):
        micro.permeability(slit(2, (3,)), spacing=(1, 1000), tol=1e-13)


def test_a_batch_gives_the_same_on_cores_and_on_a_cluster(cluster):
    images = [blobs((20, 24), 1), slit(3, (4, 5)), blobs((20, 24), 2)]
    alone = [micro.permeability(image).tensor for image in images]
    for where in ({"workers": 2}, {"scheduler": cluster.address}):
        for result, tensor in zip(micro.permeability_many(images, **where), alone, strict=True):
            np.testing.assert_array_equal(result.tensor, tensor)
    np.testing.assert_array_equal(micro.permeability(images[0], scheduler=cluster.address).tensor, alone[0])
