"""The whole error, the sensitivities, and their wording."""

import numpy as np
import pytest

from benchmarks.media import medium
from benchmarks.scans import ROUGH, coverage
from kappafold import micro
from kappafold._core.digits import plus_minus
from kappafold.micro.uncertainty.blocks import block_sums, block_volumes
from kappafold.micro.uncertainty.sampling import sampling_error
from kappafold.micro.uncertainty.wording import FLAT_NOTE, TOO_SMALL_NOTE, advice

TILTED = [[3, 1], [1, 2]]


def blobs(shape, seed=0, size=4, fraction=0.35):
    return medium(np.random.default_rng(seed), "field", shape, size, fraction)


@pytest.mark.parametrize("shape", [(40, 50), (12, 16, 20)])
@pytest.mark.parametrize("masked", [False, True])
def test_the_mean_of_white_noise_is_covered(shape, masked):
    mask = np.broadcast_to(np.hypot(*np.ogrid[-1 : 1 : shape[-2] * 1j, -1 : 1 : shape[-1] * 1j]) < 1, shape)
    mask = mask if masked else np.ones(shape, bool)
    fields = np.random.default_rng(0).normal(5, 1, (600, *shape)) * mask
    widths = sampling_error(block_sums(fields, len(shape)), block_volumes(shape, mask))
    assert 0.93 < np.mean(abs(fields[:, mask].mean(axis=1) - 5) < widths) < 0.99


@pytest.mark.parametrize(
    ("kind", "shape", "size", "stretch", "k"),
    [
        ("mixed balls", (72, 72), 3, 1, 0),
        ("walls", (64, 96), 2, 3, 10),
        ("grains", (20, 20, 20), 1.5, 1, 20),
    ],
)
def test_sampling_covers_the_mean_of_many_samples(kind, shape, size, stretch, k):
    rng = np.random.default_rng(5)
    images = [medium(rng, kind, shape, size, 0.25, stretch) for _ in range(70)]
    _, ratio, covered, _ = coverage(results := micro.solve_many(images, {0: 1, 1: k}, **ROUGH))
    assert 0.88 <= covered <= 0.995 and 0.8 < ratio < 1.5
    values = np.array([each.tortuosity.value for each in results])
    assert (
        np.mean(
            abs(values - values.mean(axis=0)) < [each.tortuosity.uncertainty.sampling for each in results]
        )
        > 0.85
    )


def test_few_paths_are_called_too_small_and_a_fair_sample_is_not():
    assert TOO_SMALL_NOTE in micro.solve(blobs((96, 96), fraction=0.5), [1, 1e-3]).notes
    assert TOO_SMALL_NOTE not in micro.solve(blobs((96, 96)), [1, 0.2]).notes


def test_the_parts_of_a_cell_a_scan_and_one_scheme():
    [cell], scan = micro.generate(shape=(48, 48), kind="circles"), blobs((10, 30, 30))
    result = micro.solve(cell, [1, 9])
    assert not result.uncertainty.sampling.any() and FLAT_NOTE in result.notes
    np.testing.assert_allclose(result.uncertainty.total, (result.upper - result.tensor).diagonal())
    result = micro.solve(scan, [1, 9])
    error = result.uncertainty
    assert error.sampling.all() and not error.segmentation.any() and FLAT_NOTE not in result.notes
    np.testing.assert_allclose(error.total, np.hypot(error.pixels, error.sampling))
    assert np.isnan(micro.solve(scan, [1, 9], scheme="volume").uncertainty.total).all()
    assert micro.solve(scan, [1, 9], uncertainty=False).uncertainty is None


def test_sampling_does_not_depend_on_how_the_scan_is_solved():
    scan = blobs((60, 80))
    expected = micro.solve(scan, [1, 9]).uncertainty.sampling
    for options in ({"scheme": "element"}, {"refine": 2}, {"device": "torch-cpu"}):
        if "device" in options:
            pytest.importorskip("torch")
        np.testing.assert_allclose(
            micro.solve(scan, [1, 9], **options).uncertainty.sampling, expected, rtol=0.15
        )
    nearly_isotropic = micro.solve(scan, [1, [[9, 1e-3], [1e-3, 9]]]).uncertainty.sampling
    np.testing.assert_allclose(nearly_isotropic, expected, rtol=0.1)
    np.testing.assert_allclose(
        micro.solve(scan.T, [1e-9, 9e-9]).uncertainty.sampling, 1e-9 * expected[::-1], rtol=0.02
    )
    np.testing.assert_allclose(
        micro.solve_many([scan[::-1], scan], [1, 9])[1].uncertainty.sampling, expected, rtol=0.01
    )


@pytest.mark.parametrize("boundary", ["periodic", "plates"])
@pytest.mark.parametrize(
    ("shape", "others", "rtol"),
    [
        ((24, 20), [1, 3], 2e-3),
        ((8, 10, 9), [1, 3], 2e-3),
        ((24, 20), [0, 3], 0.1),
        ((24, 20), [TILTED, 1], 0.1),
    ],
)
def test_sensitivities_are_the_derivatives(shape, others, rtol, boundary):
    image = np.where(blobs(shape, 1, 3), 2, blobs(shape, 2, 3, 0.75))
    spacing = (1.5, 1, 2)[-len(shape) :]

    def solved(k):
        return micro.solve(image, [*others, k], boundary=boundary, spacing=spacing, tol=1e-8)

    slope = (solved(10.01).tensor - solved(9.99).tensor) / 0.02
    np.testing.assert_allclose(solved(10).sensitivity[2], slope, rtol=rtol, atol=rtol * np.nanmax(slope) / 4)


def test_many_phases_have_sensitivities_that_add_up():
    image, values = np.random.default_rng(0).integers(0, 9, (12, 12)), np.arange(9.0)
    result = micro.solve(image, values, boundary="plates")
    assert np.isnan(result.sensitivity[0]).all()
    np.testing.assert_allclose(sum(k * result.sensitivity[k] for k in range(1, 9)), result.tensor)


def test_tortuosity_of_several_phases_is_their_mean_over_the_effective_value():
    result = micro.solve(np.tile([0, 1, 1, 2], (4, 1)), [1, 2, 4])
    np.testing.assert_allclose(result.tortuosity.value, [1, 2.25 * 2.25 / 4], rtol=2e-4)
    assert result.formation_factor is None


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (5.83, 0.41, "5.8 ± 0.4"),
        (5.834, 0.12, "5.83 ± 0.12"),
        (1234.5, 96, "1230 ± 100"),
        (1.234e-12, 1.2e-13, "(1.23 ± 0.12)e-12"),
        (0.5, 1e-12, "0.500000 ± 0.000001"),
        (0, 0.04, "0.00 ± 0.04"),
        (0.123456, np.nan, "0.12346"),
    ],
)
def test_digits_match_the_error(value, error, text):
    assert plus_minus(value, error) == text


def test_advice_names_the_largest_part_and_the_size_for_two_percent():
    values, small = np.array([5.0, 0.0]), np.array([0.05, 0])
    assert "from sampling, up to ±8%. For ±2%, scan about 400 x 800" in advice(
        values, micro.Uncertainty(small, 8 * small), (100, 200)
    )
    assert "too small. For ±10%, scan at least 600 x 1,200" in advice(
        values, micro.Uncertainty(small, 0.6 * values), (100, 200)
    )
    assert "--refine 2" in advice(values, micro.Uncertainty(8 * small, small), (100, 200))
