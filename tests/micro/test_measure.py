"""Fractions, connections, areas, sizes and profiles, against geometry."""

import csv

import numpy as np
import pytest

from benchmarks.media import medium
from kappafold import micro
from tests.micro.pages import fits_narrow_window

Z, Y, X = np.ogrid[-14:14, -14:14, -14:14]


@pytest.mark.parametrize("shift", [0, 0.3, 0.5])
def test_a_ball_of_radius_ten(shift):
    z, y, x = Z + shift, Y + shift, X + shift
    ball = z**2 + y**2 + x**2 <= 100
    found = micro.measure(ball, spacing=2)
    assert found.interface_areas[0, 1] == pytest.approx(4 * np.pi * 20**2, rel=0.02)
    assert found.specific_surface[1] * found.volume == pytest.approx(found.interface_areas[0, 1])
    assert found.feature_size[1] == pytest.approx(4 / 3 * 20, rel=0.03)
    np.testing.assert_allclose(found.chords[1], 4 / 3 * 20, rtol=0.03)
    assert found.triple_boundary_length == 0 and not found.connected[1].any() and found.connected[0].all()
    halves = micro.measure(ball * (1 + (z + 0.5 * y + 0.2 * x > 0.01)))
    assert halves.triple_boundary_length == pytest.approx(2 * np.pi * 10, rel=0.08)
    assert halves.interface_areas[1, 2] == pytest.approx(np.pi * 100, rel=0.04)


def test_stretched_voxels_and_a_disc():
    ball = micro.Sample(4 * Z**2 + Y**2 + X**2 <= 13**2, (2, 1, 1))
    assert micro.measure(ball).interface_areas[0, 1] == pytest.approx(4 * np.pi * 13**2, rel=0.03)
    disc = (Y**2 + X**2 <= 150)[0]
    # These pixels cover 2% more than the circle that chose them, so the truth is the disc of their own area.
    assert micro.measure(disc).interface_areas[0, 1] == pytest.approx(
        2 * np.sqrt(np.pi * disc.sum()), rel=0.02
    )
    assert micro.measure(disc * (1 + (X[0] > 0))).triple_boundary_length == 2


@pytest.mark.parametrize(("boundary", "planes"), [("periodic", 2), ("plates", 1)])
def test_layers(boundary, planes):
    found = micro.measure(np.broadcast_to(Z < -7, (28, 10, 12)), boundary=boundary, spacing=(1, 2, 3))
    assert found.interface_areas == {(0, 1): pytest.approx(planes * 20 * 36)}
    assert found.connected[1].tolist() == [0, 1, 1] and found.chords[1][0] == 7
    assert found.profiles[1][0].tolist() == [1] * 7 + [0] * 21 and set(found.profiles[1][2]) == {0.25}


def test_the_outside_counts_in_nothing():
    image = medium(np.random.default_rng(0), "field", (20, 30, 30), 3, 0.4)
    plain = micro.measure(image, boundary="plates")
    framed = micro.measure(
        np.pad(image, 4, constant_values=7), mask=np.pad(np.ones(image.shape), 4), boundary="plates"
    )
    assert (framed.fractions, framed.volume) == (plain.fractions, plain.volume)
    assert framed.specific_surface[1] == pytest.approx(plain.specific_surface[1])
    np.testing.assert_array_equal(framed.connected[1], plain.connected[1])
    np.testing.assert_array_equal(
        framed.profiles[1][1], np.pad(plain.profiles[1][1], 4, constant_values=np.nan)
    )


def test_a_fractions_error_covers_the_mediums_own():
    rng = np.random.default_rng(0)
    each = [micro.measure(medium(rng, "balls", (64, 64), 3, 0.3), boundary="plates") for _ in range(100)]
    assert (
        0.88 <= np.mean([abs(own.fractions[1] - 0.3) < own.fraction_errors[1].total for own in each]) <= 0.99
    )


def test_the_command(cli, open_report, tmp_path):
    np.save(path := tmp_path / "a.npy", (Z**2 + Y**2 + X**2 <= 100) * (1 + (Z > 0)))
    done = cli(
        "micro", "measure", path, "--json", "--csv", tmp_path / "a.csv", "--report", tmp_path / "a.html"
    )
    with (tmp_path / "a.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["label"] for row in rows] == ["0", "1", "2"]
    assert float(rows[2]["interface_area_1"]) == done.json[0]["interface_areas"]["1|2"]
    page = open_report(tmp_path / "a.html")
    assert page.is_visible("#profiles img") and fits_narrow_window(page)
    assert "Triple-phase boundary" in cli("micro", "measure", path).out
