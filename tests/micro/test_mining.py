import fnmatch

import numpy as np
import pytest
import torch
from scipy import stats

from kappafold import InputError, micro
from kappafold._core.progress import silent
from kappafold.micro.descriptors.describe import MEANINGS, Describer
from kappafold.micro.learn.mining.bayesian import shifted_loss
from kappafold.micro.learn.mining.custom_descriptors import import_descriptor
from kappafold.micro.learn.mining.mine import mine
from kappafold.micro.learn.mining.selection import select_features
from kappafold.micro.learn.mining.trial import Experiment
from tests.micro.pages import fits_narrow_window

NAME = "<script>=1+1"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Fine fibres, whose direction lies past what the two-point modes of a few images can tell."""
    folder = tmp_path_factory.mktemp("mining")
    for index, image in enumerate(
        micro.generate(150, kind="fibres", shape=(24, 24), feature_px=1, fraction=0.5)
    ):
        np.save(folder / f"{NAME} {index}.npy", image)
    return micro.make_dataset(folder / f"{NAME}.h5", folder)


def experiment(values, targets, steps):
    parts = np.split(np.arange(len(values)), [len(values) * 3 // 5, len(values) * 4 // 5])
    return Experiment(tuple("abcd")[: values.shape[1]], values, targets, *parts, seeds=2, steps=steps, seed=0)


def test_the_loss_is_the_shifted_log_density():
    mean, sigma, true = np.random.default_rng(0).uniform(0.1, 1, (3, 7, 3))
    expected = -np.log(stats.norm.pdf(true, mean, sigma) + 0.25).mean()
    assert float(shifted_loss(*map(torch.tensor, (mean, sigma, true)))) == pytest.approx(expected)


def test_sigma_follows_the_noise():
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, (5000, 1))
    noisy = experiment(x, 0.5 + 0.2 * x + (0.005 + 0.02 * x) * random.normal(size=(5000, 3)), 300)
    networks = noisy.fit([0], silent)
    means, sigmas = networks.predict(np.array([[0.25], [0.75]]))
    assert means.mean((0, 2)) == pytest.approx([0.55, 0.65], abs=0.003)
    assert sigmas.mean((0, 2)) == pytest.approx([0.01, 0.02], rel=0.2)
    assert 0.88 < noisy.score(networks, [0]).coverage < 0.97


def test_selection_finds_the_features_that_matter():
    x = np.random.default_rng(0).uniform(0, 1, (1000, 4))
    selection = select_features(
        experiment(x, 0.3 + (0.3 * x[:, 2:3] + 0.1 * x[:, :1]) * np.ones(3), 100), range(4), silent
    )
    assert selection.ranking[:2] == selection.selected == ("c", "a")
    assert [len(trial.features) for trial in selection.trials] == [4, 2, 1]


def test_a_useful_descriptor_helps_and_the_page_shows_a_selected_region(cli, dataset, tmp_path, open_report):
    (tmp_path / "own.py").write_text(
        "import numpy as np\n"
        "def steps(image):\n"
        f"    return {{{NAME!r} + str(s): abs(image - np.roll(image, s, (0, 1))).mean()"
        " for s in ((0, 1), (1, 0), (1, 1), (1, -1))}\n"
    )
    options = (
        "--features",
        "two-point",
        "--descriptor",
        f"{tmp_path}/own.py:steps",
        "--seeds",
        3,
        "--steps",
        100,
    )
    done = cli("micro", "mine", dataset, *options, "--rank", "--report", tmp_path / "mine.html", "--json")
    (result,) = done.json
    assert result["change"]["pooled"] < -result["change"]["margin"] < 0
    assert len(result["images"]) == 30

    page = open_report(tmp_path / "mine.html")
    assert NAME in page.inner_text("h1") and NAME in page.inner_text("ol")
    assert "better, beyond the spread" in page.inner_text(".finding")
    page.wait_for_selector(".scatterlayer .point")
    page.locator("#plot").scroll_into_view_if_needed()
    box = page.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 1)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 1, box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()
    page.wait_for_selector("#clear:enabled")
    shown, highlighted = selection(page, result["images"])
    by_error = [result["images"][at] for at in np.argsort(result["extended"]["errors"])[::-1]]
    assert 0 < len(shown) < 30
    assert shown == highlighted == set(by_error[: len(shown)])

    lowest = page.locator(".scatterlayer .point").nth(result["images"].index(by_error[-1])).bounding_box()
    page.wait_for_timeout(400)  # or Plotly takes this click and the drag for a double click
    page.mouse.move(lowest["x"] + lowest["width"] / 2, lowest["y"] + lowest["height"] / 2)
    page.wait_for_selector(".hoverlayer .hovertext")  # Plotly clicks what it last hovered over
    page.mouse.down()
    page.mouse.up()
    page.wait_for_function("count.textContent.startsWith('1 selected')")
    assert selection(page, result["images"]) == ({by_error[-1]},) * 2
    page.click("#clear")
    shown, highlighted = selection(page, result["images"])
    assert len(shown) == 12 and not highlighted and page.is_disabled("#clear")

    assert [cell.inner_text() for cell in page.locator("#key td:first-child").all()] == [
        "fraction",
        "two_point_*",
    ]
    assert fits_narrow_window(page)


def selection(page, names):
    """The images in the gallery, and those whose points are drawn highlighted."""
    shown = page.eval_on_selector_all("#gallery img", "all => all.map(picture => picture.alt)")
    opacities = page.eval_on_selector_all(
        ".scatterlayer .point", "all => all.map(point => +point.style.opacity)"
    )
    return set(shown), {name for name, opacity in zip(names, opacities, strict=True) if opacity > 0.5}


def test_the_key_explains_every_descriptor_once():
    names = Describer().names
    assert sorted(name for pattern in MEANINGS for name in fnmatch.filter(names, pattern)) == sorted(names)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda image: 1 / 0, "ZeroDivisionError"),
        (lambda image: np.nan, "finite"),
        (lambda image: np.flatnonzero(image[0]), "same count"),
    ],
)
def test_a_faulty_descriptor_is_named_with_its_image(dataset, function, cause):
    with pytest.raises(InputError, match=cause):
        mine(dataset, descriptors=[function])


def test_descriptors_are_imported_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "my_own_descriptors.py").write_text("def one(image): return 1")
    monkeypatch.chdir(tmp_path)
    assert import_descriptor("my_own_descriptors:one")(None) == 1
    for name, cause in (
        ("one", "module:function"),
        ("my_own_descriptors:two", "no function"),
        ("gone.py:one", "failed"),
    ):
        with pytest.raises(InputError, match=cause):
            import_descriptor(name)


def test_the_training_set_is_no_test_set(dataset):
    with pytest.raises(InputError, match="used in training"):
        mine(dataset, test=dataset)
