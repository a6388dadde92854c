import errno
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from kappafold import ComputationError, InputError, micro
from kappafold.micro.dataset import make
from kappafold.micro.dataset.scores import errors_of, from_mandel, to_mandel
from kappafold.micro.dataset.splits import microstructure_keys, split
from kappafold.micro.images.generate import Recipe

pytest_plugins = ["tests.cluster"]

RECIPE = Recipe("mixed", (20, 24), seed=1)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(make, "_PART_IMAGES", 4)


def contents(path):
    with h5py.File(path) as file:
        return {name: column[...].tolist() for name, column in file.items()} | dict(file.attrs)


@pytest.fixture
def whole(tmp_path):
    return micro.make_dataset(tmp_path / "whole.h5", RECIPE, 14, workers=1)


def solved(images, contrast):
    results = micro.solve_many(
        images, {0: 1, 1: 1 / contrast}, boundary="periodic", scheme="element", tol=1e-8
    )
    return np.array([result.tensor for result in results])


def test_a_dataset_holds_its_images_descriptors_and_every_contrast(whole):
    with micro.open_dataset(whole) as data:
        images = list(data)
        assert np.array_equal(images, micro.generate(14, shape=RECIPE.shape, seed=1))
        assert np.array_equal(data.descriptors.values, micro.describe(images).values)
        for column, contrast in enumerate((0.01, 3.7, 100)):
            assert errors_of(data.tensors([0.01, 3.7, 100])[:, column], solved(images, contrast)).worst < 1e-4
        with pytest.raises(InputError, match="max-contrast"):
            data.tensors(101)
    assert [file.name for file in whole.parent.iterdir()] == ["whole.h5"]


def test_volumes_have_labels_and_no_descriptors(tmp_path):
    with micro.open_dataset(micro.make_dataset(tmp_path / "a.h5", Recipe("field", (6, 7, 8)), 2)) as data:
        assert errors_of(data.tensors(5), solved(list(data), 5)).worst < 1e-4
        with pytest.raises(InputError, match="volumes"):
            _ = data.descriptors


def test_workers_and_a_cluster_change_nothing(whole, tmp_path, cluster):
    assert contents(micro.make_dataset(tmp_path / "a.h5", RECIPE, 14, workers=3)) == contents(whole)
    assert contents(micro.make_dataset(tmp_path / "b.h5", RECIPE, 14, scheduler=cluster.address)) == contents(
        whole
    )


def test_the_gpus_code_gives_the_same_labels(tmp_path):
    with micro.open_dataset(micro.make_dataset(tmp_path / "a.h5", RECIPE, 2, device="torch-cpu")) as data:
        assert errors_of(data.tensors(20), solved(list(data), 20)).worst < 1e-4


def test_a_killed_client_resumes_and_repeats_no_work(whole, tmp_path, cluster):
    path = tmp_path / "killed.h5"
    script = f"""
import os, signal
from kappafold.micro.dataset import make
make._PART_IMAGES = 4
def progress(stage, done):
    if done >= 0.5:
        os.kill(os.getpid(), signal.SIGKILL)
make.make_dataset({str(path)!r}, make.{RECIPE!r}, 14, scheduler={cluster.address!r}, progress=progress)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    with pytest.raises(InputError, match="other images or settings"):
        micro.make_dataset(path, RECIPE, 15)
    shares = []
    micro.make_dataset(path, RECIPE, 14, progress=lambda stage, done: shares.append(done))
    assert shares == [0.75, 1]
    assert contents(path) == contents(whole)


def test_a_full_disk_leaves_the_earlier_images_readable(whole, tmp_path, monkeypatch, caplog):
    path, write_bytes = tmp_path / "full.h5", Path.write_bytes

    def fills_up(file, data):
        full = len(list(file.parent.glob("0*"))) == 2
        write_bytes(file, data[: 100 if full else None])
        if full:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(ComputationError, match="No space"):
        patched.setattr(Path, "write_bytes", fills_up)
        micro.make_dataset(path, RECIPE, 14)
    with micro.open_dataset(path) as data, micro.open_dataset(whole) as expected:
        assert np.array_equal(data.tensors(5), expected.tensors(5)[:8])
        assert np.array_equal(data.image(5), expected.image(5))
    assert "8 of 14" in caplog.text
    # As after a power cut.
    (tmp_path / "full.h5.parts/000000004.h5").write_bytes(b"")
    assert contents(micro.make_dataset(path, RECIPE, 14)) == contents(whole)


def test_a_disk_that_fills_while_the_parts_are_joined_is_an_error_and_no_crash(whole, tmp_path):
    script = f"""
import resource
from kappafold.micro.dataset.layout import join_parts
resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
join_parts([{str(whole)!r}] * 20, {str(tmp_path / "joined.h5")!r}, {{"shape": {RECIPE.shape}}}, force=False)
"""
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].endswith(f"File too large: {str(tmp_path / 'joined.h5')!r}")
    assert list(tmp_path.iterdir()) == [whole]


def test_a_finished_dataset_is_replaced_only_by_force(cli, whole):
    before, command = whole.read_bytes(), ("micro", "dataset", "-n", 2, "--shape", "8x8", "-o", whole)
    assert cli(*command).code == 2
    assert whole.read_bytes() == before
    assert "2 images of 8 x 8" in cli(*command, "--force").out


def test_own_images_in_any_format(cli, tmp_path):
    images, folder = micro.generate(2, shape=(24, 24)), tmp_path / "own"
    folder.mkdir()
    Image.fromarray(40 + 200 * images[0]).save(folder / "scan2.png")
    np.save(folder / "scan10.npy", images[1])
    np.save(folder / "scan11.npy", 0 * images[1])
    assert cli("micro", "dataset", folder, "-o", tmp_path / "own.h5").code == 0
    with micro.open_dataset(tmp_path / "own.h5") as data:
        assert data.names == ["scan2.png", "scan10.npy", "scan11.npy"]
        assert np.array_equal(list(data), [*images, 0 * images[1]])
        assert np.array_equal(data.tensors(5)[2], np.eye(2))
    for bad, cause in ((images[0, :9], "scan12.npy has shape"), (images.sum(0), "3 phases")):
        np.save(folder / "scan12.npy", bad)
        assert cause in cli("micro", "dataset", folder, "-o", tmp_path / "bad.h5").err
    assert (
        "does not apply" in cli("micro", "dataset", folder, "--kind", "field", "-o", tmp_path / "bad.h5").err
    )


@pytest.mark.parametrize(
    ("names", "order", "sign"),
    [
        (
            {"effective_heat_conductivity/contrast_5": 5, "effective_heat_conductivity/contrast_20": 20},
            [0, 1, 2],
            1,
        ),
        ({"k/contrast_R_5": 5, "k/contrast_invR_5": 0.2, "k/contrast_R_20": 20}, [1, 0, 2], -1),
        ({"k/contrast_5": 5, "k/contrast_5_inv": 0.2, "k/contrast_20": 20}, [0, 1, 2], -1),
    ],
)
def test_the_authors_layouts_open_in_any_axis_order(tmp_path, names, order, sign):
    images = micro.generate(6, kind="ellipses", shape=(20, 20))
    with h5py.File(tmp_path / "theirs.h5", "w") as file:
        for group, scale in (("train_set", 1), ("val_set", 2)):
            file[f"{group}/image_data"] = images.astype(np.float32)
            for name, contrast in names.items():
                file[f"{group}/{name}"] = scale * to_mandel(solved(images, contrast))[:, order] * (1, 1, sign)
    with micro.open_dataset(tmp_path / "theirs.h5") as data:
        for contrast in names.values():
            assert data.tensors([5, contrast])[:, 1] == pytest.approx(solved(images, contrast))
        assert np.array_equal(data.descriptors.values, micro.describe(images).values)
        with pytest.raises(InputError, match="no labels at contrast 7"):
            data.tensors(7)
    with (
        micro.open_dataset(tmp_path / "theirs.h5", group="val_set") as data,
        pytest.raises(InputError, match="differ"),
    ):
        data.tensors(5)


def test_copies_of_a_microstructure_stay_on_one_side_of_a_split(whole):
    with micro.open_dataset(whole) as data:
        copies = [
            copy
            for image in data
            for copy in (image, np.roll(image, (3, 5), (0, 1)), np.rot90(image), image[::-1])
        ]
        parts = split(data, microstructure_keys(copies), (0.5, 0.5), seed=0)
    assert [len(part) for part in parts] == [28, 28]
    assert not set(parts[0] // 4) & set(parts[1] // 4)


def test_copies_of_a_volume_share_a_key_and_other_volumes_do_not():
    one, other = micro.generate(2, kind="field", shape=(9, 10, 11), fraction=0.5)
    copies = [one, np.roll(one, (1, 2, 3), (0, 1, 2)), one[:, ::-1], one.transpose(2, 0, 1), other]
    keys = microstructure_keys(copies)
    assert (keys == keys[0]).all(1).tolist() == [True] * 4 + [False]


def test_the_parts_that_format_1_left_open_and_resume(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/unfinished.h5.parts", tmp_path / "a.h5.parts")
    with micro.open_dataset(tmp_path / "a.h5") as data:
        assert np.array_equal(list(data), micro.generate(4, shape=RECIPE.shape, seed=1))
    shares = []
    micro.make_dataset(tmp_path / "a.h5", RECIPE, 6, progress=lambda stage, done: shares.append(done))
    assert shares == [1] and [file.name for file in tmp_path.iterdir()] == ["a.h5"]
    with micro.open_dataset(tmp_path / "a.h5") as data:
        assert len(data) == 6 and errors_of(data.tensors(5), solved(list(data), 5)).worst < 1e-4


def test_errors_are_those_of_the_target_vector():
    true, predicted = np.array([[3.0, 0, 4], [0, 12, 0]]), np.array([[3.0, 1, 4], [0, 12, 0]])
    for errors in (errors_of(predicted, true), errors_of(from_mandel(predicted), from_mandel(true))):
        assert (errors.pooled, errors.rms, errors.worst) == pytest.approx((1 / 13, 0.2 / np.sqrt(2), 0.2))
