"""What `solve`, `solve_many` and `response` accept, refuse and report."""

import re

import numpy as np
import pytest

from kappafold import ComputationError, InputError, micro
from kappafold.micro.conduction.response import response_many
from kappafold.micro.solver import krylov
from tests.micro.test_solver_reference import blobs

IMAGE = blobs((40, 36), blur=2)


@pytest.mark.parametrize(
    ("image", "conductivity", "options", "message"),
    [
        (IMAGE, {0: 1}, {}, "label 1. The labels are 0 (50%), 1 (50%)"),
        (IMAGE, [1, 2, 3], {}, "label=value"),
        (IMAGE, [1, -2], {}, "not negative"),
        (IMAGE, [1, np.nan], {}, "finite"),
        (IMAGE, [1, np.inf], {}, "finite"),
        (IMAGE, [1, "2"], {}, "real number"),
        (IMAGE, [1, 1e-30], {}, "Give the poorest phase 0"),
        (IMAGE, [1, [1, 2, 3]], {}, "2 x 2 tensor"),
        (IMAGE, [1, [[1, 0.5], [0, 1]]], {}, "symmetric"),
        (IMAGE, [1, [[1, 2], [2, 1]]], {}, "positive definite"),
        (IMAGE, [1, 2], {"scheme": "fem"}, "bracket, element or volume"),
        (IMAGE, [1, 2], {"boundary": "open"}, "auto, periodic or plates"),
        (IMAGE, [1, 2], {"tol": 0}, "tol is 0"),
        (IMAGE, [1, 2], {"refine": 1.5}, "whole number"),
        (IMAGE, [1, 2], {"refine": 100_000}, "GB of memory"),
        (IMAGE, [1, 2], {"spacing": (1, 0)}, "positive"),
        (IMAGE, [1, 2], {"spacing": (1, 1, 1)}, "each of 2 axes"),
        (IMAGE, [1, 2], {"device": "gpu"}, "cpu, cuda"),
        (IMAGE, [1, 2], {"device": "cuda:99"}, "no GPU cuda:99"),
        (np.arange(100).reshape(10, 10), [1, 2], {}, "--threshold"),
        (np.zeros((0, 4)), [1], {}, "at least one pixel"),
        (np.zeros(4), [1], {}, "2D or 3D"),
        (np.full((2, 2), np.nan), [1], {}, "NaN"),
        (np.zeros((64, 64, 3), np.uint8), [1], {}, "colour picture"),
        (np.broadcast_to(np.uint8(0), (10**5,) * 3), [1], {}, "GB of memory"),
        ("scan.png", [1], {}, "no such file"),
    ],
)
def test_bad_input_names_its_cause(image, conductivity, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        micro.solve(image, conductivity, **options)


def test_labels_of_any_type_and_layout_give_one_answer_and_stay_unchanged():
    expected = micro.solve(IMAGE, [1, 0.1]).tensor
    for image in (
        IMAGE > 0,
        IMAGE * 255,
        IMAGE / 2,
        IMAGE.astype(">i4") - 1,
        np.asfortranarray(IMAGE),
        IMAGE.tolist(),
    ):
        before = np.array(image)
        np.testing.assert_array_equal(micro.solve(image, [1, 0.1]).tensor, expected)
        np.testing.assert_array_equal(image, before)


def test_hundreds_of_phases():
    labels = np.arange(300).repeat(2).reshape(300, 2) * 1000
    values = np.linspace(1, 5, 300)
    result = micro.solve(labels, values)
    np.testing.assert_allclose(result.tensor.diagonal(), [1 / np.mean(1 / values), 3], rtol=1e-4)


def test_the_step_limit_and_round_off_raise(monkeypatch):
    with pytest.raises(ComputationError, match="Round-off"):
        micro.solve(np.pad(np.ones((8, 8), int), 4), [1, 1e15])
    monkeypatch.setattr(krylov, "MAX_STEPS", 2)
    with pytest.raises(ComputationError, match="No convergence"):
        micro.solve(IMAGE, [1, 0.01])


def test_the_boundary_is_periodic_only_on_evidence_of_the_image_itself():
    whole = blobs((128, 128), blur=3)
    cut, noise = whole[:70, :90], blobs((64, 64), blur=0)
    assert [micro.solve(image, [1, 2]).boundary for image in (whole, cut, noise)] == [
        "periodic",
        "plates",
        "plates",
    ]
    assert [each.boundary for each in micro.solve_many([whole] * 20 + [cut], [1, 2])] == ["periodic"] * 20 + [
        "plates"
    ]
    plates = micro.solve(cut, [1, 2])
    assert np.isnan([plates.tensor[0, 1], plates.lower[1, 0], *plates.principal_values]).all()
    assert "boundary periodic" in plates.notes[-1]


@pytest.mark.parametrize("k", [0.05, 0])
def test_a_batch_equals_single_solves(k):
    images = [blobs((24, 24), seed, share=0.2 + seed / 10) for seed in range(6)]
    images += [np.ones((5, 5), int), blobs((6, 7, 8))]
    seen = []
    batch = micro.solve_many(
        iter(images), [1, k], boundary="periodic", progress=lambda *call: seen.append(call[1])
    )
    for image, result in zip(images, batch, strict=True):
        single = micro.solve(image, {0: 1, 1: k}, boundary="periodic")
        np.testing.assert_allclose(result.tensor, single.tensor, atol=1e-7)
        assert result.steps == single.steps
    assert seen == sorted(seen) and seen[-1] == 1
    assert micro.solve_many([], [1, 2]) == []


def test_progress_is_reported_and_can_stop_a_solve():
    seen = []
    micro.solve(IMAGE, [1, 0.01], progress=lambda stage, done: seen.append(done))
    assert len(seen) > 10 and min(seen) >= 0 and seen[-1] == 1

    def interrupt(stage, done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        micro.solve(IMAGE, [1, 0.01], progress=interrupt)


def test_response_of_laminates_and_uniform_images():
    layers = np.repeat([0, 1, 1, 1], 3)[:, None].repeat(5, axis=1)
    across, dark, bright = response_many([layers, 0 * layers, 0 * layers + 1], boundary="periodic")
    np.testing.assert_allclose(across([1, 0.01]), np.diag([1 / 75.25, 0.2575]), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose([dark([2, 3]), bright([2, 3])], [2 * np.eye(2), 3 * np.eye(2)])
    np.testing.assert_allclose(micro.response(0 * layers)([2, 3]), 2 * np.eye(2))
    with pytest.raises(InputError, match="two phases"):
        micro.response(np.arange(9).reshape(3, 3))
