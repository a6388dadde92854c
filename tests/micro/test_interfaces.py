"""Resistance at interfaces, against formulas and direct solves."""

import numpy as np
import pytest
from scipy import ndimage

from kappafold import InputError, micro
from kappafold.micro.surfaces import Staircase, sides
from tests.micro import direct

LAYERS = np.zeros((7, 5, 6), np.uint8)
LAYERS[2:5] = 1
BLOBS = np.digitize(ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 36)), 3), [-0.03, 0.05])


@pytest.mark.parametrize("boundary", ["periodic", "plates"])
@pytest.mark.parametrize("resistance", [1e-9, 3e-6, 1e-2])
def test_a_laminate_is_exact(boundary, resistance):
    options = {"boundary": boundary, "spacing": "2,1,1.5um", "tol": 1e-7, "refine": 2}
    found = micro.solve(LAYERS, [1, 10], interfaces={(1, 0): resistance}, **options)
    across = 14e-6 / (8.6e-6 + 2 * resistance)
    for end in (found.tensor, found.lower, found.upper):
        assert end.diagonal() == pytest.approx([across, 34 / 7, 34 / 7], rel=1e-5)
    assert found.sensitivity[0, 1][0, 0] == pytest.approx(-2 * across**2 / 14e-6, rel=1e-3)
    assert found.wiener[0, 0, 0] <= across
    assert found.hashin_shtrikman is None


def test_grain_boundaries_resist_within_one_phase():
    expected = pytest.approx(7 / (7 / 4 + 2 * 0.5), rel=1e-4)
    one_phase = micro.Sample(0 * LAYERS, 1, orientation=micro.Grains(LAYERS))
    assert micro.solve(one_phase, [4], interfaces={(0, 0): 0.5}).tensor[0, 0] == expected
    assert micro.solve(one_phase, [4], interfaces=0.5).tensor[0, 0] == expected
    assert micro.solve(LAYERS, [4, 4], interfaces=0.5, spacing=1).tensor[0, 0] == expected


@pytest.mark.parametrize(("d", "side", "resistance"), [(2, 160, 0.2), (2, 160, 2), (2, 160, 50), (3, 72, 2)])
def test_hasselman_and_johnson(d, side, resistance):
    image = ((np.indices([side] * d) - (side - 1) / 2) ** 2).sum(axis=0) < 20**2
    inclusion = 10 / (1 + resistance * 10 / 20)
    share = image.mean() * (inclusion - 1) / (inclusion + d - 1)
    found = micro.solve(image, [1, 10], interfaces=resistance, spacing=1, uncertainty=False)
    for end in (found.lower, found.upper):
        assert end[0, 0] == pytest.approx((1 + (d - 1) * share) / (1 - share), rel=0.01)


@pytest.mark.parametrize("seed", range(16))
def test_both_schemes_agree_with_direct_solves(seed):
    rng, d, periodic = np.random.default_rng(seed), 2 + seed % 2, seed % 4 < 2
    image = rng.integers(0, 3, rng.integers(2, 12 if d == 2 else 5, d))
    image.flat[:3] = range(3)
    conductivity, spacing = 10 ** rng.uniform(-3, 0, 3) * [1, 1, seed % 3 > 0], rng.choice([1.0, 2.0], d)
    table = np.triu(10 ** rng.uniform(-4, 3, (3, 3)), 1) * [1, seed % 5 > 0, 1]
    staircase, resistances = Staircase(image, spacing, periodic), np.zeros((d, *image.shape))
    for axis in range(d):
        faces = staircase.faces(axis)
        own = (table + table.T)[sides(image, faces, axis)]
        resistances[axis][tuple(faces)] = own / np.maximum(staircase.shares(axis, faces), 0.1)
    boundary, interfaces = (
        "periodic" if periodic else "plates",
        {p: table[p] for p in ((0, 1), (0, 2), (1, 2))},
    )
    found = micro.solve(
        image, conductivity, interfaces=interfaces, spacing=spacing, boundary=boundary, mask="none"
    )
    for end, solver in ((found.lower, direct.volume_tensor), (found.upper, direct.split_element_tensor)):
        expected = solver(image, conductivity, boundary, spacing, resistances).diagonal()
        assert end.diagonal() == pytest.approx(expected, rel=3e-4, abs=1e-10)


@pytest.mark.parametrize("boundary", ["periodic", "plates"])
def test_sensitivities_match_finite_differences(boundary):
    def solved(k=5.0, resistance=1.0):
        interfaces = {(0, 1): resistance, (1, 2): 0.3}
        return micro.solve(
            BLOBS, [1, k, 2], interfaces=interfaces, spacing=1, boundary=boundary, tol=1e-6, scheme="volume"
        )

    base = solved()
    for key, moved in (((0, 1), solved(resistance=1.01)), (1, solved(k=5.01))):
        slopes = (moved.tensor - base.tensor).diagonal() / 0.01
        assert base.sensitivity[key].diagonal() == pytest.approx(slopes, rel=0.01)


def test_batches_ranges_and_the_command_heed_the_resistance(cli, tmp_path):
    expected = 7 / (4.3 + 2 * 0.5)
    batch = micro.solve_many([LAYERS, LAYERS], [1, 10], interfaces=0.5, spacing=1)
    assert [each.tensor[0, 0] for each in batch] == pytest.approx([expected] * 2, rel=1e-4)
    np.save(path := tmp_path / "a.npy", LAYERS)
    options = (path, "--interface", "0:1=5e-7", "--spacing", "1um")
    [found] = cli("micro", "solve", *options, "-k", "1,10", "--json").json
    assert found["tensor"][0][0] == pytest.approx(expected, rel=1e-4)
    assert found["history"]["interfaces"] == {"0:1": 5e-7}
    [curve] = cli("micro", "solve", *options, "-k", "1,(2,5,10)", "--json").json
    assert curve["tensors"][2][0][0] == pytest.approx(expected, rel=1e-4)
    cli("micro", "solve", *options, "-k", "1,10", "--report", tmp_path / "a.html")
    assert "resistance per area of 5e-07 between 0 and 1" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spacing": None}, "real size"),
        ({"interfaces": -1}, "not negative"),
        ({"interfaces": {(0, 5): 1}}, "no interface between 0 and 5"),
        ({"interfaces": {(1, 1): 1}}, "no grains"),
        ({"interfaces": {(0, 1): 1, (1, 0): 2}}, "twice"),
        ({"interfaces": {0: 1}}, "pair of labels"),
        ({"interfaces": 1e6, "spacing": 1e-9}, "Check the units"),
        ({"tile": 16}, "no interfaces"),
    ],
)
def test_bad_interfaces_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        micro.solve(LAYERS, [1, 10], **{"interfaces": 1, "spacing": 1, **options})


def test_a_file_whose_spacing_has_no_unit_needs_a_real_one(tmp_path):
    micro.write_fields(path := tmp_path / "a.vti", LAYERS, micro.solve(LAYERS, [1, 10], fields=True))
    with pytest.raises(InputError, match="without a unit"):
        micro.solve(path, [1, 10], interfaces=0.5)
    for image in (path, micro.load_sample(path)):
        found = micro.solve(image, [1, 10], interfaces=0.5, spacing=1)
        assert found.tensor[0, 0] == pytest.approx(7 / 5.3, rel=1e-4)
