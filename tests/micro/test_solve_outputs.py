import re
import struct
from xml.etree import ElementTree

import numpy as np
import pytest

from kappafold import InputError, micro
from tests.micro.pages import fits_narrow_window


def read_vti(path):
    """The grid's attributes, and each cell array as (cells, components)."""
    head, _, appended = path.read_bytes().partition(b'<AppendedData encoding="raw">\n_')
    grid = ElementTree.fromstring(head + b"</VTKFile>").find("ImageData")
    arrays = {}
    for entry in grid.iter("DataArray"):
        start = int(entry.get("offset")) + 8
        [length] = struct.unpack_from("<Q", appended, start - 8)
        values = np.frombuffer(appended[start : start + length], entry.get("type").lower())
        arrays[entry.get("Name")] = values.reshape(-1, int(entry.get("NumberOfComponents")))
    return grid.attrib, arrays


@pytest.mark.parametrize(
    ("shape", "extent", "spacing"),
    [((6, 10), "0 20 0 12 0 0", "1.0 0.5 1.0"), ((5, 6, 7), "0 14 0 12 0 10", "1.5 1.0 0.5")],
)
def test_fields_for_paraview(shape, extent, spacing, cli, tmp_path):
    np.save(path := tmp_path / "a.npy", image := np.random.default_rng(0).integers(0, 2, shape))
    options = ["--spacing", ",".join("123"[: len(shape)]), "--refine", 2, "--boundary", "periodic", "--json"]
    options += ["-k", "1,4", "--scheme", "element", "--tol", 1e-8]
    [result] = cli("micro", "solve", path, *options, "--fields", tmp_path / "a.vti").json
    grid, arrays = read_vti(tmp_path / "a.vti")
    assert (grid["WholeExtent"], grid["Spacing"]) == (extent, spacing)
    np.testing.assert_array_equal(arrays["label"].ravel(), np.kron(image, np.ones((2,) * len(shape))).ravel())
    along_x = [*result["tensor"][-1][::-1], 0][:3]
    np.testing.assert_allclose(-arrays["flux_load_x"].mean(axis=0), along_x, atol=1e-3)

    cli("micro", "solve", path, *options, "--fields", tmp_path / "a.npz")
    with np.load(tmp_path / "a.npz") as stored:
        np.testing.assert_allclose(stored["temperature"][-2].ravel(), arrays["temperature_load_y"].ravel())


def test_fields_must_be_there_and_belong_to_the_image(tmp_path):
    image = np.eye(6, dtype=int)
    with pytest.raises(InputError, match="fields=True"):
        micro.write_fields(tmp_path / "a.vti", image, micro.solve(image, [1, 2]))
    with pytest.raises(InputError, match="shape"):
        micro.write_report(tmp_path / "a.html", image[1:], [1, 2], micro.solve(image, [1, 2], fields=True))


@pytest.mark.parametrize(
    ("shape", "options"), [((20, 30), "-k 1,0.2"), ((1, 9, 12), "-k 1,0 --scheme volume --refine 2")]
)
def test_the_report(shape, options, cli, open_report, tmp_path):
    name = "<script>alert(1)<img src=x onerror=alert(2)>=1+1$x^$.npy"
    np.save(tmp_path / name, micro.generate(1, kind="circles", shape=shape, feature_px=1, fraction=0.2)[0])
    done = cli("micro", "solve", tmp_path / name, *options.split(), "--json", "--report", tmp_path / "a.html")
    page = open_report(tmp_path / "a.html")
    assert page.inner_text("h1") == f"Effective conductivity of {name}"
    stated = re.search(r"(\S+)( ± \S+)? along x", page.inner_text(".finding"))[1]
    assert float(stated) == pytest.approx(done.json[0]["tensor"][-1][-1], abs=10.0 ** (2 - len(stated)))
    assert page.is_visible("#flux img") and page.is_visible("#phases img")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert fits_narrow_window(page)


def test_the_widest_tables_fit_a_narrow_window(open_report, tmp_path):
    image = np.random.default_rng(0).integers(2, size=(5, 6, 7))
    values = [1.23456e-7 * np.array([[3, 1, 1], [1, 3, 1], [1, 1, 3]]) / 7, 2.34567e-8]
    result = micro.solve(image, values, boundary="periodic", fields=True)
    micro.write_report(tmp_path / "a.html", image, values, result, name=200 * "x")
    assert fits_narrow_window(open_report(tmp_path / "a.html"))


def test_no_output_replaces_the_scan_that_it_came_from(tmp_path):
    np.savez(path := tmp_path / "scan.npz", np.eye(6, dtype=int))
    sample, before = micro.load_sample(path), path.read_bytes()
    result = micro.solve(sample, [1, 2], fields=True)
    with pytest.raises(InputError, match="is an input"):
        micro.write_fields(path, sample, result, force=True)
    with pytest.raises(InputError, match="is an input"):
        micro.write_report(path, sample, [1, 2], result, force=True)
    assert path.read_bytes() == before
