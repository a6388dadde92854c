"""`predict` with the shipped weights, against the solver and against mathematics."""

import csv
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.unseen_shapes import KINDS, unseen_images
from kappafold import InputError, micro
from kappafold._core.digits import plus_minus
from kappafold.micro.surrogate.model import SHIPPED

pytest_plugins = ["tests.cluster"]

STORED = Path(__file__).parents[1] / "stored" / "surrogate-model.h5"
ALONE = {"max_error": None, "boundary": "periodic"}


def stacked(results, name="tensor"):
    return np.array([getattr(result, name) for result in results])


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(2, size=shape, dtype=np.uint8)


@pytest.fixture(scope="module")
def image():
    return micro.generate(1, shape=(163, 200), seed=5)[0]


@pytest.mark.parametrize(
    ("shape", "boundary", "contrast", "limit"),
    [
        ((200, 200), "periodic", 5, 4e-4),
        ((200, 200), "periodic", 100, 1e-2),
        ((157, 203), "plates", 1 / 100, 1e-2),
        ((32, 32, 32), "periodic", 1 / 20, 1e-2),
        ((23, 30, 33), "plates", 5, 2e-3),
    ],
)
def test_errors_are_small_and_as_stated(shape, boundary, contrast, limit):
    images, values = micro.generate(16, shape=shape, seed=7), [3.0, 3.0 / contrast]
    true = stacked(micro.solve_many(images, values, boundary=boundary))
    found = micro.predict_many(images, values, boundary=boundary, max_error=None)
    misses = stacked(found) - true
    np.testing.assert_array_equal(np.isnan(stacked(found)), np.isnan(true))
    assert np.sqrt(np.mean(np.nansum(misses**2, (1, 2)) / np.nansum(true**2, (1, 2)))) < limit
    assert 0.4 < np.sqrt(np.nanmean((misses / stacked(found, "std")) ** 2)) < 1.6
    assert {(each.source, each.boundary) for each in found} == {("surrogate", boundary)}


@pytest.mark.parametrize("contrast", [1 / 100, 5, 100])
def test_default_answers_on_unseen_kinds_are_within_twice_max_error(contrast):
    images = [image for kind in KINDS for image in unseen_images(kind, 3, (96, 96), seed=99)]
    true = stacked(micro.solve_many(images, [1, 1 / contrast], boundary="periodic"))
    found = stacked(micro.predict_many(images, [1, 1 / contrast], boundary="periodic"))
    assert np.abs((found / true).diagonal(axis1=1, axis2=2) - 1).max() < 0.02


@pytest.mark.parametrize("name", ["alloy.npy", "copolymer.npy", "sandstone.npy", "rve/circle_example3.tif"])
def test_default_answers_on_real_micrographs_are_within_twice_max_error(real_data, name):
    picture = micro.load(real_data / "micro" / name)
    for values in ([1, 0.2], [1, 0.01], [1, 100]):
        found, true = micro.predict(picture, values), micro.solve(picture, values)
        np.testing.assert_allclose(found.tensor.diagonal(), true.tensor.diagonal(), rtol=0.02)


@given(
    st.lists(st.integers(1, 40), min_size=2, max_size=3),
    st.floats(-2, 2),
    st.booleans(),
    st.floats(0.05, 0.95),
)
def test_any_image_is_symmetric_and_inside_the_wiener_bounds(shape, exponent, periodic, share):
    picture, value = np.random.default_rng(0).uniform(size=shape) < share, 10**exponent
    found = micro.predict(
        picture, {0: 1, 1: value}, boundary="periodic" if periodic else "plates", max_error=None
    )
    tensor, cells = np.nan_to_num(found.tensor), np.where(picture, value, 1.0)
    np.testing.assert_array_equal(tensor, tensor.T)
    strengths = np.linalg.eigvalsh(tensor)
    assert (1 - 1e-12) / np.mean(1 / cells) <= strengths[0] <= strengths[-1] <= cells.mean() * (1 + 1e-12)
    assert np.isfinite(found.std.diagonal()).all()


def test_a_uniform_medium_is_exact(image):
    for picture, values, expected in (
        (image, [0.3, 0.3], 0.3 * np.eye(2)),
        (0 * image, {0: 0.7, 1: 0}, 0.7 * np.eye(2)),
        (0 * image, [0], np.zeros((2, 2))),
        (0 * image, [[2, 1]], np.diag([2, 1])),
    ):
        found = micro.predict(picture, values, **ALONE)
        np.testing.assert_array_equal(found.tensor, expected)
        assert found.interval == 0 == found.std.max()


def test_it_rises_smoothly_with_contrast(image):
    curve = np.log([micro.predict(image, [1, k], **ALONE).tensor[0, 0] for k in np.geomspace(0.01, 100, 61)])
    assert (np.diff(curve) > 0).all()
    assert np.abs(np.diff(curve, 3)).max() < 1e-3


@pytest.mark.parametrize("shape", [(163, 200), (24, 27, 32)])
def test_shifts_mirrors_and_turns_leave_the_answer_alone(shape):
    picture, values, signs = micro.generate(1, shape=shape, seed=5)[0], [1, 0.02], np.ones(len(shape))
    found, signs[0] = micro.predict(picture, values, **ALONE), -1
    shifted = micro.predict(np.roll(picture, (5, 3), (0, 1)), values, **ALONE)
    np.testing.assert_allclose(shifted.tensor, found.tensor, atol=1e-7)
    mirrored = micro.predict(picture[::-1], values, **ALONE)
    np.testing.assert_allclose(mirrored.tensor * signs * signs[:, None], found.tensor, atol=1e-7)
    turned = micro.predict(picture.T, values, **ALONE)
    assert (np.abs(turned.tensor[::-1, ::-1] - found.tensor) < found.std).all()


def test_repeating_a_tile_does_not_make_it_surer():
    tile = micro.generate(1, shape=(64, 64), seed=5, feature_px=40, fraction=0.3)[0]
    once, often = (micro.predict(np.tile(tile, (n, n)), [1, 0.05], **ALONE) for n in (1, 6))
    np.testing.assert_allclose(often.std, once.std, rtol=0.05)


def test_a_tighter_max_error_climbs_from_coarse_cells_to_the_solver(image):
    coarse = micro.predict(image, [1, 0.01], **ALONE)
    fine = micro.predict(image, [1, 0.01], max_error=0.99 * coarse.interval)
    exact = micro.predict(image, [1, 0.01], max_error=1e-4)
    assert [(each.source, each.cell) for each in (coarse, fine, exact)] == [
        ("surrogate", 8),
        ("surrogate", 4),
        ("solver", None),
    ]
    assert "wider than --max-error" in exact.reason
    np.testing.assert_array_equal(exact.tensor, micro.solve(image, [1, 0.01]).tensor)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        ([1, 0, 0], {}, "pores"),
        ([1, 2, 3], {}, "3 conductivities"),
        ([1, 101, 1], {}, "contrast is 101"),
        ([1, [2, 3], 1], {}, "anisotropic"),
        ([1, 2, 2], {"spacing": (1, 2)}, "sides differ"),
    ],
)
def test_what_it_was_not_trained_on_is_solved_or_refused(values, options, cause):
    picture = micro.generate(2, shape=(40, 48), seed=1, fraction=0.2).sum(axis=0, dtype=np.uint8)
    picture[0, 0] = 2
    found = micro.predict(picture, values, **options)
    assert found.source == "solver" and cause in found.reason
    np.testing.assert_array_equal(found.tensor, micro.solve(picture, values, **options).tensor)
    with pytest.raises(InputError, match=f"{cause}.*max_error=0.01.*micro solve"):
        micro.predict(picture, values, max_error=None, **options)


def test_labels_with_one_conductivity_are_one_phase(image):
    labels = image * (1 + noise(image.shape)) * np.float32(0.1)
    merged = micro.predict(labels, [1, 0.2, 0.2], **ALONE)
    np.testing.assert_array_equal(merged.tensor, micro.predict(image, [1, 0.2], **ALONE).tensor)


def test_a_volume_too_large_to_solve_names_the_choices(monkeypatch):
    volume = np.tile(noise((16, 16, 16)), (8, 8, 9))
    monkeypatch.setattr("kappafold._core.memory.available_bytes", lambda: 7e7)
    with pytest.raises(InputError, match=r"wider than --max-error.*memory.*Crop.*--max-error 0\.\d+"):
        micro.predict(volume, [1, 0.05], boundary="periodic", max_error=1e-3)


@pytest.mark.parametrize("max_error", [0, -0.1, 5, float("nan"), "1%"])
def test_a_bad_max_error_is_refused(image, max_error):
    with pytest.raises(InputError, match="max_error is"):
        micro.predict(image, [1, 2], max_error=max_error)


def test_a_mixed_batch_keeps_its_order_and_its_inputs(image):
    images = [image, noise(image.shape), 0 * image, image[::-1], noise((9, 12, 10)), image.T]
    copies, values = [each.copy() for each in images], {0: 1, 1: 0.05}
    together = micro.predict_many(iter(images), values, boundary="periodic")
    for picture, copy, found in zip(images, copies, together, strict=True):
        alone = micro.predict(picture, values, boundary="periodic")
        assert (found.source, found.cell) == (alone.source, alone.cell)
        np.testing.assert_allclose(found.tensor, alone.tensor, atol=2e-5)
        np.testing.assert_array_equal(picture, copy)
    assert micro.predict_many([], []) == []


def test_learning_beats_the_unlearned_coarse_solve(image):
    true = micro.solve(image, [1, 0.2]).tensor
    learned, plain = (micro.predict(image, [1, 0.2], model=model, **ALONE) for model in (None, "unlearned"))
    assert 10 * np.linalg.norm(learned.tensor - true) < np.linalg.norm(plain.tensor - true) < 0.03
    assert np.isnan(plain.std).all()
    assert micro.predict(image, [1, 0.2], model="unlearned").source == "solver"


@pytest.mark.parametrize(("shape", "boundary"), [((90, 96), "periodic"), ((16, 19, 20), "plates")])
def test_torch_gives_the_same_answers(shape, boundary):
    pytest.importorskip("torch")
    images, options = micro.generate(3, shape=shape, seed=4), {"boundary": boundary, "max_error": None}
    here, there = (
        micro.predict_many(images, [1, 0.2], device=device, **options) for device in ("cpu", "torch-cpu")
    )
    np.testing.assert_allclose(stacked(there), stacked(here), atol=5e-5)
    np.testing.assert_allclose(stacked(there, "std"), stacked(here, "std"), rtol=0.05)


def test_a_cluster_gives_the_same_answers(cluster):
    images = micro.generate(6, shape=(96, 96), seed=4)
    here, there = (
        micro.predict_many(images, [1, 0.2], scheduler=at, **ALONE) for at in (None, cluster.address)
    )
    np.testing.assert_array_equal(stacked(there), stacked(here))


def test_it_needs_no_torch_and_small_weights():
    code = "from kappafold import micro; micro.predict([[0, 1], [1, 1]], [1, 2], max_error=None)"
    subprocess.run(
        [sys.executable, "-c", f"import sys; {code}; assert 'torch' not in sys.modules"], check=True
    )
    assert SHIPPED.stat().st_size < 2e6


def test_a_stored_model_opens_and_a_faulty_one_is_refused(tmp_path, image):
    found = micro.predict(image, [1, 0.2], model=STORED, **ALONE)
    np.testing.assert_allclose(found.tensor, micro.solve(image, [1, 0.2]).tensor, atol=2e-3)
    assert "no network for 3D" in micro.predict(noise((8, 8, 8)), [1, 2], model=STORED).reason
    path = tmp_path / "model.h5"
    for change, message in (
        ({"format_version": 99}, "upgrade"),
        ({"kappafold_kind": "dataset"}, "a kappafold dataset"),
    ):
        path.write_bytes(STORED.read_bytes())
        with h5py.File(path, "r+") as file:
            file.attrs.update(change)
        with pytest.raises(InputError, match=message):
            micro.predict(image, [1, 2], model=path)
    path.write_bytes(STORED.read_bytes()[:9000])
    with pytest.raises(InputError, match="cut short"):
        micro.predict(image, [1, 2], model=path)


def test_the_command_prints_json_text_and_a_table(cli, tmp_path, image):
    good, other, table = tmp_path / "a.png", tmp_path / "b.png", tmp_path / "out.csv"
    Image.fromarray(image * 255).save(good)
    Image.fromarray(image.T * 255).save(other)
    expected = micro.predict(image, [1, 0.2])
    [record] = cli("micro", "predict", good, "-k", "1,0.2", "--json").json
    assert (record["tensor"], record["std"]) == (expected.tensor.tolist(), expected.std.tolist())
    assert (record["source"], record["boundary"]) == ("surrogate", "periodic")
    shown = cli("micro", "predict", good, "-k", "1,0.2", "--max-error", "None").out
    assert f"a.png: {plus_minus(expected.tensor[0, 0], 1.96 * expected.std[0, 0])} along y" in shown

    ran = cli(
        "micro",
        "predict",
        good,
        tmp_path / "lost.png",
        other,
        "-k",
        "1,0.01",
        "--max-error",
        "0.01%",
        "--csv",
        table,
    )
    assert ran.code == 2 and "The solver took over" in ran.out
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [row["source"] for row in rows] == ["solver", "", "solver"]
    assert float(rows[0]["k_yy"]) == pytest.approx(float(rows[2]["k_xx"]), rel=1e-3)

    for option, value, message in (
        ("--max-error", "tight", "--max-error is"),
        ("--model", "lost.h5", "no file"),
    ):
        ran = cli("micro", "predict", good, "-k", "1,0.2", option, value)
        assert ran.code == 2 and message in ran.err


@pytest.mark.parametrize("boundary", ["periodic", "plates"])
@pytest.mark.parametrize(("rise", "run", "width"), [(1, 1, 1), (1, 2, 2), (1, -1, 2), (0, 1, 1)])
@pytest.mark.parametrize("k", [0.01, 0.03, 100])
def test_a_straight_crack_is_within_the_stated_error(k, rise, run, width, boundary):
    rows, columns = np.indices((192, 192))
    crack = (rise * rows + run * columns) % 192 < width
    found, exact = (ask(crack, [1, k], boundary=boundary) for ask in (micro.predict, micro.solve))
    assert found.interval <= 0.01
    np.testing.assert_allclose(found.tensor.diagonal(), exact.tensor.diagonal(), rtol=found.interval + 2e-4)


def test_a_prediction_does_not_depend_on_the_batch():
    cut = micro.generate(1, kind="field", shape=(160, 160), feature_px=12)[0, :96, :96]
    alone, together = (
        micro.predict(cut, [1, 5]),
        micro.predict_many([*micro.generate(12, shape=(96, 96)), cut], [1, 5]),
    )
    assert alone.boundary == together[-1].boundary == "plates"
    np.testing.assert_allclose(alone.tensor, together[-1].tensor, rtol=1e-5)


def test_threads_leave_blas_as_they_found_it():
    images = micro.generate(8, shape=(96, 96))
    with threadpool_limits(2):
        before = [pool["num_threads"] for pool in threadpool_info()]
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda image: micro.predict(image, [1, 2]), images))
        assert [pool["num_threads"] for pool in threadpool_info()][: len(before)] == before
