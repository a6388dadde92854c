import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from scipy.linalg import expm

from kappafold import InputError, micro
from kappafold._core.progress import silent
from kappafold.micro.dataset.scores import errors_of, from_mandel, to_mandel
from kappafold.micro.descriptors.describe import Describer
from kappafold.micro.descriptors.two_point import fit_basis
from kappafold.micro.images.generate import Recipe
from kappafold.micro.learn import hybrid, layers, run, symmetry
from kappafold.micro.learn.augment import augmented
from kappafold.micro.learn.evaluate import evaluate
from kappafold.micro.learn.inputs import Inputs, pool, prepare
from kappafold.micro.learn.model import load_model
from kappafold.micro.learn.stages import stages_of
from kappafold.micro.learn.train import train, training_contrasts

STORED = Path(__file__).parents[1] / "stored"
SHAPE = (24, 24)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrid")
    micro.make_dataset(folder / "train.h5", Recipe("paper", SHAPE, 1), 100)
    micro.make_dataset(folder / "test.h5", Recipe("paper", SHAPE, 2), 20)
    train(folder / "train.h5", folder / "model.h5", contrast=(2, 10), steps=50)
    return folder


def test_training_beats_the_geometric_mean_it_starts_from(folder):
    with micro.open_dataset(folder / "test.h5") as test:
        start = 4.0 ** -test.descriptors.values[:, 0, None, None] * np.eye(2)
        untrained = errors_of(start, test.tensors(4)).pooled
    assert evaluate(folder / "model.h5", folder / "test.h5", contrast=4).errors[0].pooled < untrained / 2


def test_predictions_scale_turn_and_match_the_evaluation(folder):
    model = load_model(folder / "model.h5")
    with micro.open_dataset(folder / "train.h5") as data:
        images, true = np.array(list(data))[:4], data.tensors(4)[:4]
    predicted = model.predict(images, [1, 0.25])
    assert errors_of(predicted.tensor, true).pooled < 3 * model.errors[1].pooled
    assert model.predict(40 + 200 * images, {40: 8, 240: 2}).tensor == pytest.approx(8 * predicted.tensor)
    turn = np.array([[0, -1], [1, 0]])
    turned = model.predict(np.rot90(images, 1, (1, 2)), [1, 0.25]).tensor
    assert turned == pytest.approx(turn @ predicted.tensor @ turn.T, abs=1e-6)


@pytest.mark.parametrize(
    ("image", "k", "cause"),
    [
        (Recipe("paper", (24, 25)).image(0), [1, 0.2], "shape"),
        (Recipe("paper", SHAPE).image(0), [1, 0.05], "trained for 2 to 10"),
        (Recipe("paper", SHAPE).image(0), [0.2, 1], "trained for 2 to 10"),
        (Recipe("paper", SHAPE).image(0), [1, 0], "both conduct"),
        (Recipe("paper", SHAPE, fraction=0.02).image(0), [1, 0.2], "fraction"),
        (Recipe("field", SHAPE, feature_px=1, fraction=0.5).image(0), [1, 0.2], "edge density"),
    ],
)
def test_input_outside_the_training_is_refused(folder, image, k, cause):
    with pytest.raises(InputError, match=cause):
        load_model(folder / "model.h5").predict(image, k)


@pytest.mark.parametrize(
    ("model", "steps", "branch"), [("features", 80, "feature"), ("convolution", 40, "image")]
)
def test_an_interrupted_run_resumes_and_ends_with_the_same_weights(folder, tmp_path, model, steps, branch):
    options, seen = {"model": model, "steps": steps}, []
    unbroken = train(folder / "train.h5", tmp_path / "a.h5", **options)

    def interrupt(stage, done):
        if f"{branch} branch" in stage and done > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(folder / "train.h5", tmp_path / "b.h5", progress=interrupt, **options)
    with pytest.raises(InputError, match="other data or settings"):
        train(folder / "train.h5", tmp_path / "b.h5", seed=1, **options)
    resumed = train(
        folder / "train.h5", tmp_path / "b.h5", progress=lambda *told: seen.append(told), **options
    )
    assert next(told for told in seen if "Training" in told[0]) == (f"Training: {branch} branch", 21 / 40)
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=0)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.h5", "b.h5"]


def test_the_papers_order_shrinks_the_feature_branch_once_even_if_resumed(folder, tmp_path, monkeypatch):
    # The paper's stages, on the quicker compact network.
    monkeypatch.setattr(run, "stages_of", lambda model, network: stages_of(model, "paper"))

    def output_weights_after(name):
        def interrupt(stage, done):
            if name in stage and done == 1:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            train(folder / "train.h5", tmp_path / "model.h5", steps=12, progress=interrupt)
        with h5py.File(tmp_path / "model.h5.checkpoint") as file:
            return file["best/branches.features.output.weight"][()]

    whole = output_weights_after("feature branch")
    assert whole.any()
    assert output_weights_after("image branch") == pytest.approx(0.3 * whole)
    assert output_weights_after("fine-tuning") == pytest.approx(0.3 * whole, abs=0.002)


def test_nothing_is_fitted_on_validation_images_or_scored_on_training_ones(folder):
    model = load_model(folder / "model.h5")
    with micro.open_dataset(folder / "train.h5") as data:
        training = [data.image(row) for row in prepare(data, (0.8, 0.2), None, 0, silent).parts[0]]
    assert np.array_equal(model.basis, fit_basis(training))
    assert float(model.network.offset[0]) == pytest.approx(np.mean(training))
    scored = evaluate(folder / "model.h5", folder / "train.h5")
    assert scored.images == 100 - len(training) == 20
    assert scored.errors[0].pooled == pytest.approx(model.errors[0].pooled, rel=1e-4)


def test_turned_descriptors_and_targets_are_those_of_the_turned_image():
    image, describer = Recipe("ellipses", (32, 32)).image(0), Describer()
    views = [np.ascontiguousarray(symmetry.transform_images(image, turn)) for turn in range(8)]
    results = micro.solve_many(views, [1, 0.1], boundary="periodic", scheme="element", tol=1e-9)
    values, targets = (
        np.array(list(map(describer, views))),
        to_mandel(np.array([each.tensor for each in results])),
    )
    assert values[0] @ symmetry.descriptor_symmetries(describer) == pytest.approx(values, abs=1e-6)
    assert all(
        np.array_equal(views[turn], np.rot90(image, n)) for n, turn in enumerate(symmetry.QUARTER_TURNS)
    )
    batch = Inputs(values[[0] * 30], image[None][[0] * 30])
    drawn, drawn_targets = augmented(
        np.random.default_rng(0),
        batch,
        targets[[0] * 30],
        symmetry.descriptor_symmetries(describer),
        "periodic",
    )
    assert len({each.tobytes() for each in drawn.pooled}) > 25
    assert drawn.descriptors[:, :32] == pytest.approx(
        np.array(list(map(describer, drawn.pooled)))[:, :32], abs=1e-6
    )
    results = micro.solve_many(drawn.pooled, [1, 0.1], boundary="periodic", scheme="element", tol=1e-9)
    assert from_mandel(drawn_targets) == pytest.approx(np.array([each.tensor for each in results]), abs=1e-7)


def test_the_papers_network_has_its_size():
    network = hybrid.HybridNetwork("hybrid", "paper", [5], "periodic")
    assert sum(weights.numel() for weights in network.parameters()) == pytest.approx(243_000, rel=0.01)
    untrained = network(
        torch.full((1, 51), 0.5), torch.zeros(1, 400, 400, dtype=torch.uint8), torch.tensor([4.0])
    )
    assert untrained.flatten().tolist() == pytest.approx([0.5, 0.5, 0])


def test_the_output_is_a_matrix_exponential():
    vectors = np.random.default_rng(0).normal(size=(5, 3))
    assert from_mandel(hybrid._exponential(torch.tensor(vectors)).numpy()) == pytest.approx(
        expm(from_mandel(vectors))
    )


def test_pooling_keeps_the_fraction_at_any_size():
    for shape in ((400, 400), (37, 211)):
        image = Recipe(shape=shape).image(0)
        assert pool(image, 80).mean() / layers.FULL_CELL == pytest.approx(image.mean(), abs=1e-3)


def test_wide_gaps_between_contrasts_are_filled():
    assert training_contrasts([100, 2, 5, 10, 20, 50]) == (2, 5, 10, 20, 50, 100)
    assert training_contrasts([0.25, 4]) == pytest.approx([0.25, 0.5, 1, 2, 4])


def test_the_commands_train_evaluate_and_predict(cli, folder, tmp_path):
    data, model = folder / "train.h5", tmp_path / "m.h5"
    assert (
        "80 images"
        in cli("micro", "train", data, "-o", model, "--architecture", "fraction", "--steps", 50).out
    )
    assert cli("micro", "evaluate", model, folder / "test.h5", "--json").json[0]["images"] == 20
    assert "trained for 5" in cli("micro", "evaluate", model, data, "-R", 6).err
    assert "is an input" in cli("micro", "train", data, "-o", data, "--force").err
    assert "no GPU" in cli("micro", "train", data, "-o", tmp_path / "x.h5", "--device", "cuda:99").err
    image = Recipe("paper", SHAPE, 1).image(0)
    np.save(tmp_path / "a.npy", image)
    options = ("-k", "1,0.2", "--model", model, "--boundary", "periodic", "--max-error", "none", "--json")
    (answer,) = cli("micro", "predict", tmp_path / "a.npy", *options).json
    direct = micro.predict(image, [1, 0.2], model=model, boundary="periodic", max_error=None)
    assert answer["source"] == "hybrid" and np.array(answer["tensor"]) == pytest.approx(direct.tensor)


def test_a_surrogate_is_scored_against_the_solvers_default_tensor(tmp_path):
    micro.make_dataset(tmp_path / "a.h5", Recipe(shape=(96, 96)), 3)
    images, options = micro.generate(3, shape=(96, 96)), {"conductivity": [1, 0.2], "boundary": "periodic"}
    answers = micro.predict_many(images, max_error=None, **options), micro.solve_many(images, **options)
    expected = errors_of(*(np.array([each.tensor for each in found]) for found in answers))
    assert evaluate("shipped", tmp_path / "a.h5", contrast=5).errors[0].rms == pytest.approx(expected.rms)


def test_without_torch_the_error_gives_the_install_command():
    script = (
        "import sys; sys.modules['torch'] = None; from kappafold.cli import main; main(['micro', 'study'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[learn]"' in done.stderr


def test_files_of_this_release_open_whole():
    with micro.open_dataset(STORED / "dataset.h5") as data:
        images, true = list(data), data.tensors(5)
        assert data.descriptors.values == pytest.approx(micro.describe(images).values, abs=1e-6)
    results = micro.solve_many(images, [1, 0.2], boundary="periodic", scheme="element")
    assert errors_of(true, np.array([result.tensor for result in results])).worst < 2e-4
    model = load_model(STORED / "hybrid-model.h5")
    assert errors_of(model.predict(images, [1, 0.2]).tensor, true).pooled < 2 * model.errors[0].pooled < 0.1


def resume(checkpoint, progress=silent):
    output = checkpoint.with_suffix("")
    return train(STORED / "dataset.h5", output, model="fraction", steps=400, progress=progress)


def test_a_checkpoint_of_this_release_resumes(tmp_path):
    told = {}
    resume(Path(shutil.copy(STORED / "model.checkpoint", tmp_path)), told.setdefault)
    assert told["Training: bypass"] == 21 / 40


@pytest.mark.parametrize(
    ("name", "read"),
    [("dataset.h5", micro.open_dataset), ("hybrid-model.h5", load_model), ("model.checkpoint", resume)],
)
def test_newer_wrong_and_cut_files_get_clear_errors(tmp_path, name, read):
    path, content = tmp_path / name, (STORED / name).read_bytes()
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="cut short"):
        read(path)
    path.write_bytes(content)
    for change, cause in (
        ({"format_version": 99}, "upgrade"),
        ({"kappafold_kind": "recording"}, "is needed here"),
    ):
        with h5py.File(path, "r+") as file:
            file.attrs.update(change)
        with pytest.raises(InputError, match=cause):
            read(path)
