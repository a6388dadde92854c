"""The paper's method on images that are not periodic, and `micro.predict` with its models."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import ndimage

from kappafold import InputError, micro
from kappafold.micro.dataset import make
from kappafold.micro.dataset.splits import microstructure_keys, split
from kappafold.micro.learn.augment import augmented
from kappafold.micro.learn.inputs import Inputs
from kappafold.micro.surrogate.hybrid import as_default_tensors, staircase_excess

STORED = Path(__file__).parents[1] / "stored"
K = [1, 0.2]


def scans(count, seed, side=24):
    """Cut-outs of a coarse random material."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(count, 40, 40)), (0, 1.5, 1.5))
    return list((noise[:, 4 : 4 + side, 4 : 4 + side] > 0).astype(np.uint8))


def tensors(answers, name="tensor"):
    return np.array([getattr(each, name) for each in answers])


def diagonals(values):
    return values.diagonal(axis1=-2, axis2=-1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    micro.make_dataset(folder / "scans.h5", scans(150, seed=0))
    micro.train(folder / "scans.h5", folder / "model.h5", model="features", steps=200)
    return folder


def test_scans_are_labelled_between_plates_unless_told_otherwise(cli, tmp_path):
    images = scans(3, seed=1)
    for index, image in enumerate(images):
        np.save(tmp_path / f"{index}.npy", image)
    for boundary, options in (("plates", ()), ("periodic", ("--boundary", "periodic"))):
        path = tmp_path / "made" / f"{boundary}.h5"
        path.parent.mkdir(exist_ok=True)
        assert f"boundary {boundary}" in cli("micro", "dataset", tmp_path, "-o", path, *options).out
        expected = tensors(micro.solve_many(images, K, boundary=boundary, scheme="element", tol=1e-8))
        with micro.open_dataset(path) as data:
            assert data.boundary == boundary
            assert data.tensors(5) == pytest.approx(expected, abs=1e-4, nan_ok=True)


def test_a_model_of_scans_is_as_close_to_solve_as_it_says(folder):
    images, model = scans(40, seed=2), micro.load_model(folder / "model.h5")
    solved, element = (
        tensors(micro.solve_many(images, K, boundary="plates", scheme=scheme))
        for scheme in ("bracket", "element")
    )
    answers = micro.predict_many(images, K, model=folder / "model.h5", boundary="plates", max_error=None)
    own = model.predict(images, K)
    assert model.boundary == "plates" and {each.source for each in answers} == {"hybrid"}
    for found, std, true in (
        (tensors(answers), tensors(answers, "std"), solved),
        (own.tensor, own.std, element),
    ):
        assert np.array_equal(np.isnan([found, std]), np.isnan([true, true]))
        assert 0.6 < np.sqrt(np.nanmean(((found - true) / std) ** 2)) < 1.5
        assert abs(np.nanmean(found / true) - 1) < np.nanmean(element / solved - 1) / 2


def test_another_boundary_than_the_models_is_solved_or_refused(folder):
    [image], model = scans(1, seed=3), folder / "model.h5"
    answer = micro.predict(image, K, model=model, boundary="periodic", max_error=0.5)
    assert answer.source == "solver" and "trained for plates" in answer.reason
    assert answer.tensor == pytest.approx(micro.solve(image, K, boundary="periodic").tensor)
    with pytest.raises(InputError, match="--boundary plates"):
        micro.evaluate(model, STORED / "dataset.h5")
    with pytest.raises(InputError, match="--boundary plates"):
        micro.mine(folder / "scans.h5", test=STORED / "dataset.h5")


def test_a_contrast_within_rounding_is_answered_for_that_contrast(folder):
    images, model = scans(5, seed=4), micro.load_model(folder / "model.h5")
    found = np.log(model.predict(images, [1, 0.196]).tensor / model.predict(images, K).tensor)
    solved = [tensors(micro.solve_many(images, k, boundary="plates", tol=1e-7)) for k in ([1, 0.196], K)]
    assert diagonals(found) == pytest.approx(diagonals(np.log(solved[0] / solved[1])), rel=0.25)
    with pytest.raises(InputError, match="trained for 5"):
        model.predict(images, [1, 0.19])


def test_scans_are_turned_but_never_shifted():
    [image] = scans(1, seed=5)
    batch = Inputs(np.zeros((40, 51)), np.array([image] * 40))
    drawn, _ = augmented(np.random.default_rng(0), batch, np.zeros((40, 3)), np.zeros((8, 51, 51)), "plates")
    views = {np.rot90(side, turns).tobytes() for side in (image, image.T) for turns in range(4)}
    assert {each.tobytes() for each in drawn.pooled} == views


def test_scans_are_held_out_in_one_run_since_neighbours_are_alike(folder):
    with micro.open_dataset(folder / "scans.h5") as data:
        training, validation = split(data, microstructure_keys(data), (0.8, 0.2), seed=0)
    assert validation.tolist() == list(range(60, 90)) and len(training) == 120


@pytest.mark.parametrize("correct", [True, False])
@pytest.mark.parametrize(("boundary", "contrast"), [("periodic", 3), ("plates", 1 / 8), ("periodic", 50)])
def test_exact_element_tensors_come_within_their_error_of_the_default_ones(boundary, contrast, correct):
    kinds = ("mixed", "fibres", "field", "packing")
    images = [
        image
        for kind in kinds
        for image in micro.generate(4, kind=kind, shape=(20, 28), feature_px=4, seed=9)
    ]
    default, element = (
        tensors(micro.solve_many(images, [contrast, 1], boundary=boundary, scheme=scheme))
        for scheme in ("bracket", "element")
    )
    level = abs(np.log(contrast))
    excess = np.array([staircase_excess(image == 1, level, boundary == "periodic") for image in images])
    found, std = as_default_tensors(element, 0 * element, excess, level, correct)
    scores = diagonals(abs(found - default) / std)
    assert np.mean(scores < 1.96) > 0.85 and np.median(scores) > 0.3


def test_format_1_keeps_its_answer_and_states_its_distance_from_solve():
    with micro.open_dataset(STORED / "dataset.h5") as data:
        images, path = list(data), STORED / "hybrid-model.h5"
    own = micro.load_model(path).predict(images, K)
    assert own.tensor[0].ravel() == pytest.approx([0.3125329, 0.0008466, 0.0008466, 0.2775079], abs=1e-6)
    assert own.std[0] == pytest.approx(np.full((2, 2), 0.00329226), rel=1e-5)
    answers = micro.predict_many(images, K, model=path, boundary="periodic", max_error=None)
    assert tensors(answers) == pytest.approx(own.tensor, abs=1e-7)  # float32, in batches of other sizes
    misses = diagonals(own.tensor - tensors(micro.solve_many(images, K, boundary="periodic")))
    before, now = (
        np.sqrt(np.mean((misses / diagonals(std)) ** 2)) for std in (own.std, tensors(answers, "std"))
    )
    assert now < 1.3 < before


def test_format_2_opens_whole():
    with micro.open_dataset(STORED / "dataset-2.h5") as data:
        images = list(data)
        assert data.tensors(5) == pytest.approx(
            tensors(micro.solve_many(images, K, boundary="plates", scheme="element")), abs=2e-4, nan_ok=True
        )
    answer = micro.predict(
        images[0], K, model=STORED / "hybrid-model-2.h5", boundary="plates", max_error=None
    )
    assert diagonals(answer.tensor) == pytest.approx([0.5748467, 0.5748467], abs=1e-6)


def test_scans_that_format_1_began_to_wrap_are_finished_so(tmp_path, monkeypatch, caplog):
    def interrupt(stage, done):
        if stage == "Labelling":
            raise KeyboardInterrupt

    monkeypatch.setattr(make, "_PART_IMAGES", 2)
    images, path = scans(4, seed=6), tmp_path / "a.h5"
    with pytest.raises(KeyboardInterrupt):
        micro.make_dataset(path, images, boundary="periodic", progress=interrupt)
    with h5py.File(tmp_path / "a.h5.parts/000000000.h5", "r+") as part:
        settings = {
            name: value for name, value in json.loads(part.attrs["made_with"]).items() if name != "boundary"
        }
        part.attrs.update(format_version=1, made_with=json.dumps(settings))
    with pytest.raises(InputError, match="other images or settings"):
        micro.make_dataset(path, images, boundary="plates")
    with micro.open_dataset(micro.make_dataset(path, images)) as data:
        wrapped = tensors(micro.solve_many(images, K, boundary="periodic", scheme="element"))
        assert data.tensors(5) == pytest.approx(wrapped, abs=2e-4)
    assert "add --force" in caplog.text
