import numpy as np
import pytest
from scipy import ndimage

from kappafold import InputError, micro
from kappafold.micro.descriptors.cells import cell_features
from kappafold.micro.images.generate import KINDS, Recipe
from kappafold.micro.images.inclusions import _cover, random_rotations


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(40, 57), (12, 17, 20), (1, 30)])
@pytest.mark.parametrize("feature_px", [None, 1, (2, 9)])
def test_every_kind_reaches_the_fraction_asked_for(kind, shape, feature_px):
    images = micro.generate(2, kind=kind, shape=shape, fraction=0.3, feature_px=feature_px)
    assert images.shape == (2, *shape)
    assert set(np.unique(images)) == {0, 1}
    assert np.abs(images.reshape(2, -1).sum(1) - 0.3 * images[0].size).max() <= 2


@pytest.mark.parametrize("kind", KINDS)
def test_an_image_depends_on_its_seed_and_index_alone(kind):
    options = {"kind": kind, "shape": (32, 32)}
    images = micro.generate(4, seed=3, **options)
    assert np.array_equal(images[2:], micro.generate(2, seed=3, start=2, **options))
    others = micro.generate(4, seed=4, **options)
    assert len({image.tobytes() for image in (*images, *others)}) == 8


@pytest.mark.parametrize("kind", KINDS)
def test_the_seam_is_like_any_other_row(kind):
    images = micro.generate(60, kind=kind, shape=(48, 48))
    for axis in (1, 2):
        changes = np.moveaxis(images != np.roll(images, 1, axis), axis, 0).mean((1, 2))
        assert changes[0] < 1.5 * changes[1:].mean()


@pytest.mark.parametrize("curved", [0, 2, 3])
def test_painting_follows_the_definition_across_the_border(curved):
    random = np.random.default_rng(curved)
    frame = random_rotations(random, 1, 3)[0] / np.array([[3.0], [4.5], [6.0]])
    centre, volume = np.array([1.3, 20.2, 22.9]), np.zeros((20, 22, 24), np.uint8)
    _cover(volume, centre, frame, np.full(3, 9.0), curved, 1.0, np.uint8(1))
    sides = np.array(volume.shape)
    u = ((np.moveaxis(np.indices(sides), 0, -1) - centre + sides / 2) % sides - sides / 2) @ frame.T
    inside = ((u[..., :curved] ** 2).sum(-1) <= 1) & (np.abs(u[..., curved:]) <= 1).all(-1)
    assert np.array_equal(volume, inside)


def test_packed_discs_do_not_touch():
    image = Recipe("packing", (200, 200), feature_px=14, fraction=0.45).image(0)
    areas = np.bincount(ndimage.label(image)[0].ravel())[1:]
    assert areas.max() < 1.05 * np.pi * (7 * np.exp(0.3)) ** 2


def test_paper_images_have_the_statistics_of_the_papers_training_set():
    recipe = Recipe("paper", seed=5)
    rows = np.array([[image.mean(), *cell_features(image, 8)] for image in map(recipe.image, range(400))])
    published = [0.517, 0.932, 0.932, 0.208, 0.196, 0.154, 0.232, 0.211, 0.367]
    assert rows.mean(0)[:9] == pytest.approx(published, abs=0.025)
    assert rows[:, 0].std() == pytest.approx(0.176, abs=0.012)
    assert (rows[:, 10].mean(), rows[:, 10].std()) == pytest.approx((0.0076, 0.0030), abs=0.0004)


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "stars"},
        {"shape": (5,)},
        {"shape": (5, 0)},
        {"shape": (5, float("nan"))},
        {"shape": (10**6,) * 3},
        {"fraction": 40},
        {"fraction": (0.1, 0.2, 0.3)},
        {"feature_px": 0.1},
        {"seed": -1},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        micro.generate(**options)


@pytest.mark.parametrize("shape", [(20, 30), (6, 7, 3)])
def test_written_images_load_as_they_were_made(cli, tmp_path, shape):
    command = (
        "micro",
        "generate",
        "-n",
        2,
        "--seed",
        4,
        "--shape",
        ",".join(map(str, shape)),
        "-o",
        tmp_path / "a",
    )
    files = cli(*command).out.split()
    assert np.array_equal([micro.load(file) for file in files], 255 * micro.generate(2, shape=shape, seed=4))
    assert "already exists" in cli(*command).err
    assert "name a folder" in cli("micro", "generate", "-n", 2, "-o", tmp_path / "a.png").err
