"""`micro.stiffness` on scans, in batches and on torch, and what it refuses."""

import pickle
import re
from functools import partial

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.media import medium
from kappafold import InputError, micro
from kappafold.micro import Elastic
from kappafold.micro.elasticity.settings import Settings
from kappafold.micro.elasticity.solve import stiffness_task
from tests.test_manual import blocks_of, numbers_in

EPOXY, GLASS = Elastic(3, 0.35, 6e-5), Elastic(72, 0.22, 5e-6)


def scan(shape, seed=0, size=3):
    return medium(np.random.default_rng(seed), "field", shape, size, 0.4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"young": 3}, "needs young and poisson"),
        ({"young": 3, "poisson": 0.3, "shear": 1}, "has young and poisson and shear"),
        ({"young": -3, "poisson": 0.3}, "not be negative"),
        ({"young": np.nan, "poisson": 0.3}, "finite number"),
        ({"young": "3 GPa", "poisson": 0.3}, "finite number"),
        ({"young": 3, "poisson": 0.5}, "take 0.49"),
        ({"young": 0.3, "poisson": 72}, "poisson is 72"),
        ({"bulk": 2.2, "shear": 0}, "bulk and shear give poisson 0.5"),
        ({"stiffness": np.ones((6, 6))}, "positive definite"),
        ({"stiffness": np.tril(np.ones((6, 6)))}, "symmetric"),
        ({"stiffness": np.eye(4)}, "6 x 6"),
        ({"stiffness": [121, 168, 75]}, "positive definite"),
        ({"young": [230, 15], "poisson": 0.2}, "A fibre needs"),
        ({"young": [15, 230], "poisson": [0.2, 0.4], "shear": 9}, "no stable fibre"),
        ({"young": [230, 0], "poisson": [0.2, 0.4], "shear": 9}, "no stable fibre"),
        ({"young": 3, "poisson": 0.3, "expansion": [1, 2, 3, 4]}, "a term for each axis"),
    ],
)
def test_bad_moduli(arguments, message):
    with pytest.raises(InputError, match=message):
        Elastic(**arguments)


@pytest.mark.parametrize(
    ("phases", "options", "message"),
    [
        ([3, 72], {}, "label 0 is 3, and must be like micro.Elastic"),
        ([EPOXY] * 3, {}, "3 materials for 2 phases.*--young"),
        ([EPOXY, Elastic(stiffness=np.eye(3))], {}, "a volume needs 6 x 6"),
        ([EPOXY, Elastic(1, 0.3, [1, 2])], {}, "along z, y and x"),
        ([EPOXY, Elastic(72e9, 0.2)], {}, "share a unit"),
        ([EPOXY, GLASS], {"plane": "stress"}, "for 2D images"),
        ([EPOXY, GLASS], {"scheme": "volume"}, "bracket or element"),
        ([EPOXY, GLASS], {"refine": 10**4}, "GB"),
    ],
)
def test_bad_calls(phases, options, message):
    with pytest.raises(InputError, match=message):
        micro.stiffness(scan((4, 5, 6), size=1), phases, **options)


def test_the_manuals_examples_print_the_values_beside_them(capsys):
    exec(code := "".join(blocks_of("docs/stiffness.md", "python")), {})
    stated = numbers_in(" ".join(re.findall("  # (.*)", code)))
    assert len(stated) == 9 and numbers_in(capsys.readouterr().out) == pytest.approx(stated, rel=2e-3)


def test_an_expansion_that_is_left_out_is_not_taken_for_zero():
    result = micro.stiffness(scan((12, 12)), [EPOXY, Elastic(72, 0.22)])
    assert np.isnan(result.expansion).all() and "label 1 has none" in result.notes[-1]


@pytest.mark.parametrize("boundary", ["periodic", "plates"])
def test_fields_average_to_the_loads_and_the_upper_bound(boundary):
    image = scan((36, 2, 5), size=1.5)  # which is solved with its axes in another order
    result = micro.stiffness(image, [EPOXY, GLASS], boundary=boundary, spacing=(1, 2, 3), fields=True)
    strain, stress = (
        each.mean(axis=(2, 3, 4), dtype=float) for each in (result.fields.strain, result.fields.stress)
    )
    defined = np.isfinite(result.upper)
    np.testing.assert_allclose(strain[:6][defined], np.eye(6)[defined], atol=1e-5)
    np.testing.assert_allclose(stress[:6][defined], result.upper[defined], atol=0.02)
    assert np.abs(stress[6, :3]).max() < 1e-3 * np.abs(result.fields.stress[6]).max()
    assert (result.expansion_lower.diagonal() <= strain[6, :3]).all()
    assert (strain[6, :3] <= result.expansion_upper.diagonal()).all()
    for label, phase in enumerate((EPOXY, GLASS)):
        elastic = result.fields.strain[6][:, image == label] - phase.expansion * (np.arange(6) < 3)[:, None]
        np.testing.assert_allclose(
            phase.tensor @ elastic, result.fields.stress[6][:, image == label], atol=1e-7
        )


def test_a_scan_lies_between_plates_unless_it_is_dense_and_askew():
    rows, columns = np.indices((45, 50))
    stripes = (rows + 0.6 * columns) % 11 < 5
    tilted = Elastic(stiffness=[[4, 1, 1], [1, 3, 0], [1, 0, 2]])
    for image, phases, boundary, note in (
        (scan((45, 50)), [EPOXY, GLASS], "plates", "orthotropic terms alone"),
        (stripes, [EPOXY, GLASS], "periodic", "wrapped round"),
        (scan((45, 50)), [Elastic(1, 0.3), tilted], "periodic", "wrapped round"),
        (stripes, [Elastic(0), GLASS], "plates", "askew"),
    ):
        result = micro.stiffness(image, phases)
        assert result.boundary == boundary and note in result.notes[-1]
        assert result.uncertainty.sampling[1] > 0


def test_the_sampling_error_covers_the_scatter_between_scans():
    images = [scan((64, 64), seed) for seed in range(40)]
    results = micro.stiffness_many(images, [EPOXY, GLASS], boundary="plates", scheme="element", tol=1e-2)
    moduli = [(each.moduli.value, each.moduli.uncertainty.sampling) for each in results]
    expansions = [(each.expansion.diagonal(), each.expansion_uncertainty.sampling) for each in results]
    for values, errors in (np.swapaxes(pairs, 0, 1) for pairs in (moduli, expansions)):
        assert (np.abs(values - values.mean(axis=0)) < errors).mean() > 0.88
        assert errors.mean() < 3.5 * values.std(axis=0).mean()


def test_a_barely_connected_scan_does_not_drift_in_its_voids(real_data):
    solid = micro.load(real_data / "micro/three_phase.tiff").squeeze()[::4, ::4] > 100
    result = micro.stiffness(solid, [Elastic(0), Elastic(200, 0.3)], scheme="element")
    assert result.young == pytest.approx([0.41, 0.46], abs=0.005)
    assert (result.moduli.uncertainty.sampling < 4 * result.moduli.value).all()


def test_a_grey_scan_gets_an_error_from_its_threshold():
    grey = ndimage.gaussian_filter(scan((96, 96), size=8) * 100.0, 1.5)
    sample = micro.segment(grey + np.random.default_rng(0).normal(0, 8, grey.shape), phases=2)
    result = micro.stiffness(sample, [EPOXY, GLASS], boundary="plates")
    moved = micro.stiffness(sample.segmentation.labels(-1), [EPOXY, GLASS], boundary="plates")
    shift = moved.moduli.value - result.moduli.value
    np.testing.assert_allclose(result.moduli.uncertainty.segmentation, shift, rtol=0.35)
    shift = (result.expansion - moved.expansion).diagonal()
    np.testing.assert_allclose(result.expansion_uncertainty.segmentation, shift, rtol=0.35)


def test_a_core_is_whole_along_its_axis_and_a_box_across_it():
    radii = np.hypot(*np.indices((24, 24)) - 11.5)
    labels = np.broadcast_to(np.where(radii < 12, radii > 11, 7), (3, 24, 24))
    inside = radii < 12
    result = micro.stiffness(
        labels, [Elastic(1, 0.3), Elastic(20, 0.3)], mask=inside, boundary="plates", fields=True
    )
    shell = (radii[inside] > 11).mean()
    assert result.young[0] == pytest.approx(1 + 19 * shell, rel=1e-3) and result.fractions[1] == shell
    assert (
        1 <= result.young[1] < 1.2 and "section" in result.regions[0] and "section" not in result.regions[1]
    )
    assert result.fields.strain.shape == (6, 6, 3, 24, 24) and np.isnan(result.fields.strain[..., 0, 0]).all()


def test_a_batch_gives_what_each_gives_alone():
    images = [scan((20, 22), seed) for seed in range(3)] + [np.ones((5, 6), int)]
    for phases in ([EPOXY, GLASS], [GLASS, Elastic(0)]):
        for image, result in zip(
            images, micro.stiffness_many(images, phases, boundary="plates"), strict=True
        ):
            alone = micro.stiffness(image, dict(enumerate(phases)), boundary="plates")
            for name in ("tensor", "expansion"):
                np.testing.assert_allclose(getattr(result, name), getattr(alone, name), rtol=1e-3)
            np.testing.assert_allclose(result.uncertainty.sampling, alone.uncertainty.sampling, rtol=0.02)
    assert pickle.loads(pickle.dumps((stiffness_task(Settings(), "auto"), EPOXY)))[1] == EPOXY


@pytest.mark.parametrize(("shape", "boundary"), [((9, 12), "plates"), ((4, 5, 6), "periodic")])
def test_torch_agrees_with_the_cpu(shape, boundary):
    pytest.importorskip("torch")
    solve = partial(
        micro.stiffness, scan(shape, size=1.5), boundary=boundary, spacing=[1, 2, 1][: len(shape)]
    )
    for phases in ([EPOXY, GLASS], [GLASS, Elastic(0)]):
        ours, theirs = (solve(phases, fields=True, device=device) for device in ("cpu", "torch-cpu"))
        for name in ("tensor", "lower", "upper"):
            np.testing.assert_allclose(
                getattr(theirs, name), getattr(ours, name), atol=1e-3 * ours.upper[0, 0]
            )
        np.testing.assert_allclose(theirs.expansion, ours.expansion, atol=1e-8)
        np.testing.assert_allclose(theirs.fields.stress, ours.fields.stress, atol=0.3)
