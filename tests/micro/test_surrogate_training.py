"""Fitting the surrogate to a user's dataset, and making the shipped weights again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kappafold import InputError, micro
from kappafold.micro.images.generate import Recipe
from kappafold.micro.learn.surrogate.textures import VARIED, texture
from kappafold.micro.learn.surrogate.train import train_surrogate
from kappafold.micro.surrogate.model import load_surrogate, save_surrogate

load_model = pytest.importorskip("kappafold.micro.learn.model").load_model


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return micro.make_dataset(
        tmp_path_factory.mktemp("data") / "set.h5", Recipe("circles", (96, 96), seed=8), 30
    )


def test_a_fresh_model_learns_and_knows_its_limits(dataset, tmp_path):
    path = tmp_path / "model.h5"
    trained = train_surrogate(dataset, path, steps=50, seed=2, device="torch-cpu")
    assert (
        trained.rms < trained.rms_before / 2
        and trained.coverage > 0.8
        and trained.held_out < trained.images / 5
    )
    image = micro.generate(1, kind="circles", shape=(96, 96), seed=9)[0]
    found = micro.predict(image, [1, 0.2], model=path, max_error=None)
    np.testing.assert_allclose(found.tensor, micro.solve(image, [1, 0.2]).tensor, atol=5e-3)
    speckle = np.random.default_rng(0).integers(2, size=(64, 64))
    assert "rougher" in micro.predict(speckle, [1, 0.5], model=path).reason
    with pytest.raises(InputError, match="already exists"):
        train_surrogate(dataset, path)


def test_fine_tuning_reduces_a_models_bias(dataset, tmp_path):
    finest = [network for network in load_surrogate() if network.geometry.dimensions == 2][-1]
    biased = replace(finest, weights={**finest.weights, "links_bias": finest.weights["links_bias"] + 0.2})
    save_surrogate(tmp_path / "biased.h5", [biased], {}, force=False)
    tuned = train_surrogate(dataset, tmp_path / "tuned.h5", start_from=tmp_path / "biased.h5", steps=60)
    assert tuned.rms < 0.85 * tuned.rms_before


def test_tuning_that_harms_keeps_the_shipped_weights_in_both_dimensions(cli, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("kappafold.micro.learn.surrogate.train._TUNING_RATE", 0.5)
    path = tmp_path / "tuned.h5"
    options = ("--architecture", "surrogate", "--start-from", "shipped", "--steps", 4, "--json")
    [trained] = cli("micro", "train", dataset, "-o", path, *options).json
    assert trained["rms"] == trained["rms_before"] < 0.017
    for kept, shipped in zip(load_surrogate(path), load_surrogate(), strict=True):
        np.testing.assert_array_equal(kept.weights["links"], shipped.weights["links"])


def test_intervals_calibrated_on_two_images_still_hold_for_others(tmp_path):
    few = micro.make_dataset(tmp_path / "few.h5", Recipe("mixed", (96, 96), seed=5), 12)
    train_surrogate(few, tmp_path / "tuned.h5", start_from="shipped", steps=20)
    images, options = micro.generate(60, shape=(96, 96), seed=6), {"boundary": "periodic"}
    found = micro.predict_many(images, [1, 0.5], model=tmp_path / "tuned.h5", max_error=None, **options)
    solved = micro.solve_many(images, [1, 0.5], **options)
    held = [
        np.abs(one.tensor - other.tensor) < 1.96 * one.std for one, other in zip(found, solved, strict=True)
    ]
    assert np.mean(held) > 0.95


def test_the_shipped_recipe_runs(cli, tmp_path):
    assert cli("micro", "rebuild-surrogate", "-o", tmp_path / "again.h5", "--quick").code == 0
    for made, shipped in zip(load_surrogate(tmp_path / "again.h5"), load_surrogate(), strict=True):
        assert made.geometry == shipped.geometry and made.weights["links"].any()
        assert {k: w.shape for k, w in made.weights.items()} == {
            k: w.shape for k, w in shipped.weights.items()
        }


@pytest.mark.parametrize("kind", sorted(set(VARIED)))
def test_textures_depend_on_their_seed_alone(kind):
    first, again, other = (texture(np.random.default_rng(seed), kind, (20, 24, 22), 5) for seed in (1, 1, 2))
    assert set(np.unique(first)) == {0, 1} and (first == again).all() and (first != other).any()


def test_predict_takes_a_hybrid_model(cli, tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "hybrid-model.h5"
    model = load_model(stored)
    image, values = (
        micro.generate(1, shape=model.shape, seed=3, fraction=0.5)[0],
        [1, 1 / model.design.contrasts[0]],
    )
    np.save(tmp_path / "image.npy", image)
    command = (
        "micro",
        "predict",
        tmp_path / "image.npy",
        "-k",
        f"1,{values[1]}",
        "--model",
        stored,
        "--json",
    )
    [found] = cli(*command, "--max-error", "none", "--boundary", "periodic").json
    assert found["source"] == "hybrid"
    np.testing.assert_allclose(found["tensor"], model.predict([image], values).tensor[0])
    assert "periodic images only" in cli(*command, "--boundary", "plates").err
