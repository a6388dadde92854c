"""`kappafold micro stiffness`."""

import csv

import numpy as np
import pytest

from kappafold import micro
from tests.micro.test_solve_outputs import read_vti


@pytest.fixture
def path(tmp_path):
    np.save(path := tmp_path / "a.npy", 255 * np.random.default_rng(0).integers(0, 2, (5, 6, 7)))
    return path


def test_the_sphere_of_fans(cli, real_data):
    moduli = ["--bulk", "62.5,222.222", "--shear", "28.8462,166.6667"]
    [result] = cli("micro", "stiffness", real_data / "micro/fans_sphere32.h5", *moduli, "--json").json
    for end, expected in (
        ("upper", (145.489548, 51.5234, 41.666106)),
        ("lower", (144.036846, 51.664183, 41.142828)),
    ):
        assert np.array(result[end])[[0, 0, 3], [0, 1, 3]] == pytest.approx(expected, rel=1e-4)


def test_the_cast_iron_of_chfem(cli, real_data):
    options = "--shape 100,100,100 --young 87=39.7,182=210 --poisson 87=0.2225,182=0.3 --boundary periodic"
    file = real_data / "micro/cast_iron_100x100x100.raw"
    [result] = cli("micro", "stiffness", file, *options.split(), "--scheme", "element", "--json").json
    assert result["tensor"][1][2::-1] == pytest.approx([94.1960, 233.1614, 92.8791], rel=1e-4)


def test_every_way_to_give_the_phases(cli, path):
    soft, stiff = micro.Elastic(3, 0.25), micro.Elastic(72, 0.25)
    expected = micro.stiffness(path, [soft, stiff]).tensor
    for options in (
        ["--young", "3, 72", "--poisson", "0.25"],
        ["--young", "255=72", "--young", "0=3", "--poisson", "0=0.25,255=0.25"],
        ["--bulk", "2,48", "--shear", "1.2,28.8"],
        ["--young", "0=3", "--poisson", "0.25", "--stiffness", f"255={stiff.tensor.tolist()}"],
    ):
        [result] = cli("micro", "stiffness", path, *options, "--json").json
        np.testing.assert_allclose(np.array(result["tensor"], float), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "such as --young 3,72"),
        ("--young 3,72", "Phase 1: A phase needs young and poisson"),
        ("--young 3,72 --poisson 0,35,0,22", "Decimals take a point"),
        ("--young 3GPa,72GPa --poisson 0.3", "without a unit"),
        ("--young 0=3,255=72 --poisson 0.3,0.2", "Name the labels in all"),
        ("--young 0=3,255=72 --poisson 0=0.3,255=0.5", "Label 255: poisson is 0.5"),
        ("--young 0=3 --poisson 0.3", "No material is given for label 255"),
    ],
)
def test_bad_phases(cli, path, options, message):
    done = cli("micro", "stiffness", path, *options.split())
    assert done.code == 2 and message in done.err


def test_a_batch_of_a_volume_and_a_picture_as_a_table(cli, path, tmp_path):
    np.save(flat := tmp_path / "b.npy", np.load(path)[0])
    options = ["--young", "3,72", "--poisson", "0.3", "--expansion", "6e-5,5e-6", "--boundary", "plates"]
    assert "young_z" in cli("micro", "stiffness", path, flat, *options, "--csv", tmp_path / "a.csv").out
    with (tmp_path / "a.csv").open() as file:
        volume, picture = csv.DictReader(file)
    alone = micro.stiffness(
        flat, [micro.Elastic(3, 0.3, 6e-5), micro.Elastic(72, 0.3, 5e-6)], boundary="plates"
    )
    cells = [
        float(picture[name]) for name in ("young_x", "shear_lower_yx", "poisson_yx", "c_yyxx", "expansion_xx")
    ]
    expected = [
        alone.young[1],
        alone.moduli.lower[2],
        alone.poisson[0, 1],
        alone.tensor[0, 1],
        alone.expansion[1, 1],
    ]
    assert cells == pytest.approx(expected)
    assert (picture["young_z"], volume["c_zzyx"], picture["plane"]) == ("", "", "strain") and volume[
        "young_z"
    ]


def test_the_fields_and_the_report(cli, path, open_report, tmp_path):
    named = path.rename(tmp_path / "<img src=x onerror=alert(1)>$x^$.npy")
    options = ["--young", "3,72", "--poisson", "0.3", "--expansion", "6e-5,5e-6", "--boundary", "periodic"]
    outputs = ["--fields", tmp_path / "a.vti", "--report", tmp_path / "a.html", "--json"]
    [result] = cli("micro", "stiffness", named, *options, *outputs).json
    _, arrays = read_vti(tmp_path / "a.vti")
    np.testing.assert_allclose(arrays["strain_load_zy"].mean(axis=0), [0, 0, 0, 0, 0.5, 0], atol=1e-5)
    column = np.array(result["upper"])[[2, 1, 0, 3, 5, 4], 2]
    np.testing.assert_allclose(arrays["stress_load_xx"].mean(axis=0), column, atol=0.02)
    page = open_report(tmp_path / "a.html")
    assert page.inner_text("h1") == f"Effective stiffness of {named.name}"
    assert all(page.is_visible(f"#{name} img") for name in ("directions", "stress", "heating"))
    assert f"{result['young'][0]:.0f}" in page.inner_text("body")
