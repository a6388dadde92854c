"""`micro permeability`."""

import csv

import numpy as np
import pytest
from PIL import Image

from tests.test_manual import blocks_of

# A slit of 6 white pixels in 10, which passes 0.6 * 6^2 / 12 = 1.8 along x.
SLIT = np.repeat(np.uint8([0, 255, 255, 255, 0]), 24).reshape(10, 12)


@pytest.fixture
def permeability(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(SLIT).save("slit.png")
    return lambda *arguments: cli("micro", "permeability", *arguments)


def test_the_unit_is_said_and_darcy_needs_one(permeability):
    bare, sized, known = (
        permeability("slit.png", "--fluid", "white", *more).out
        for more in ((), ("--spacing", "1e-6"), ("--spacing", "1um"))
    )
    assert "0 along y, 1.8" in bare and "in voxel²" in bare and "label 255, a porosity of 60%" in bare
    assert "(darcy)" not in bare + sized and "(spacing unit)²" in sized
    assert "in m²" in known and "1.823" in known.partition("(darcy)")[2]


def test_a_batch_gives_json_and_a_table_and_goes_on_past_a_failure(permeability, tmp_path):
    np.save("volume.npy", np.stack([SLIT] * 5))
    np.save("empty.npy", np.full((6, 6), 255, np.uint8))
    files = ("slit.png", "empty.npy", "volume.npy")
    finished = permeability(*files, "--fluid", "255", "--spacing", "2um", "--json", "--csv", "k.csv")
    flat, failed, volume = finished.json
    assert finished.code == 2 and "no solid" in failed["failure"]
    assert flat["tensor"][1][1] == pytest.approx(7.2e-12, rel=1e-4, abs=0) and flat["tensor_unit"] == "m²"
    with (tmp_path / "k.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["k_zz"] == "" and float(rows[2]["darcy_zz"]) == volume["darcy"][0][0]
    assert float(rows[0]["tortuosity_x"]) == pytest.approx(1) and rows[2]["connected_y"] == "0.0"
    assert permeability(*files[::2], "--fluid", "255").out.count(" voxel²\n") == 2


def test_a_sample_that_is_far_too_small_leads_with_its_own_value(permeability):
    image = np.zeros((40, 50), np.uint8)
    image[4:12, 3:9] = 1
    np.save("grain.npy", image)
    first, _, smooth, *_ = permeability(
        "grain.npy", "--boundary", "plates", "--mask", "none"
    ).out.splitlines()
    value, error = map(float, first.split()[1:4:2])
    assert error < 0.02 * value and "from pixels), for this sample alone" in first and "% more" in smooth


def test_the_report_and_the_fields_are_written(permeability, tmp_path):
    (tmp_path / "slit.png").rename("<b>.png")
    assert permeability("<b>.png", "--fluid", "255", "--report", "k.html", "--fields", "k.vti").code == 0
    page = (tmp_path / "k.html").read_text()
    assert "Permeability of &lt;b&gt;.png" in page and 'id="paths"' in page and "is 0 along y, 1.8" in page
    assert (
        b'Name="velocity_load_x" type="Float32" NumberOfComponents="3"' in (tmp_path / "k.vti").read_bytes()
    )


def test_the_widest_tables_fit_a_narrow_window(permeability, open_report):
    np.save("grain.npy", np.pad(np.ones((3, 4), np.uint8), [(2, 9), (4, 7)]))
    permeability("grain.npy", "--boundary", "plates", "--spacing", "1.3e-6", "--report", "k.html")
    page = open_report("k.html")
    page.set_viewport_size({"width": 700, "height": 900})
    assert "if walls are smooth" in page.content()
    assert page.evaluate("document.documentElement.scrollWidth") <= 700


def test_the_manuals_example_runs():
    exec(blocks_of("docs/permeability.md", "python")[0], names := {})
    assert names["result"].boundary == "periodic" and names["result"].darcy.diagonal().all()


def test_a_grey_scan_of_fibres_goes_from_file_to_report(permeability, real_data, open_report):
    scan = real_data / "micro/fiberform_grey.tif"
    finished = permeability(scan, "--threshold", "auto", "--spacing", "1.3um", "--report", "k.html", "--json")
    [result] = finished.json
    assert result["porosity"] == pytest.approx(0.84, abs=0.02) and 300 < result["darcy"][0][0] < 400
    assert all(result["uncertainty"][part][0] > 0 for part in ("pixels", "sampling", "segmentation"))
    assert open_report("k.html").locator("img").count() == 4
