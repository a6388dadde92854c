"""What is taken for the outside of a sample, and what is not."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from benchmarks.media import medium
from benchmarks.simulated_scans import as_jpeg, caption, simulate
from kappafold import InputError, micro
from kappafold.micro.images.outside.find import with_outside


def blobs(shape=(160, 180), size=5, fraction=0.65):
    return medium(np.random.default_rng(1), "field", shape, size, fraction)


def disc(shape, radius=0.92):
    y, x = np.ogrid[-1 : 1 : shape[-2] * 1j, -1 : 1 : shape[-1] * 1j]
    return np.broadcast_to(np.hypot(y, x) < radius, shape)


def found(labels):
    return with_outside(micro.Sample(labels)).mask


def assert_close(mask, inside, most_lost):
    assert np.mean(~inside[mask]) < 0.005 and np.mean(~mask[inside]) < most_lost


@pytest.mark.parametrize("outside", [0, 9])
@pytest.mark.parametrize("fraction", [0.4, 0.9])
@pytest.mark.parametrize(("shape", "turn"), [((160, 180), 0), ((20, 60, 60), 0), ((20, 60, 60), 2)])
def test_a_labelled_core(shape, turn, fraction, outside):
    inside = np.moveaxis(disc(shape), 0, turn)
    labels = np.where(inside, blobs(inside.shape, 3, fraction), outside)
    assert_close(found(labels), inside, 0.08)


@pytest.mark.parametrize(("width", "label"), [(1, 0), (1, 1), (12, 0), (3, 255), (((2, 9), (5, 1)), 0)])
def test_a_frame_changes_no_result(width, label):
    scan = blobs((70, 90), 3)
    plain, framed = (
        micro.solve(image, [1, 5]) for image in (scan, np.pad(scan, width, constant_values=label))
    )
    np.testing.assert_array_equal(framed.tensor, plain.tensor)
    assert framed.fractions == plain.fractions and framed.history["outside"] == "a frame"


def test_a_list_may_have_a_value_for_the_outside_and_the_search_can_be_turned_off():
    framed = np.pad(blobs((70, 90), 3) + 1, 4)
    assert micro.solve(framed, [0, 1, 5]).fractions.keys() == {1, 2}
    for options in ({"mask": "none"}, {"boundary": "periodic"}):
        assert micro.solve(framed, [0, 1, 5], **options).fractions.keys() == {0, 1, 2}


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("outside", ["core", "sleeve", "mount", "frame", "bar"])
def test_the_outside_of_a_grey_scan(outside, compressed):
    scan = simulate(np.random.default_rng(compressed), blobs((240, 280)), outside=outside)
    grey = as_jpeg(scan.grey) if compressed else scan.grey
    for threshold in ("auto", 90):
        assert_close(micro.segment(grey, threshold=threshold).mask, scan.inside, 0.12)


def test_a_caption_under_a_map_of_phases():
    picture = 255 * blobs((300, 400))
    bar = 255 * (caption(np.random.default_rng(0), 30, 400) > 127)
    assert_close(
        found(np.vstack([picture, bar])), np.broadcast_to(np.arange(330)[:, None] < 300, (330, 400)), 0.001
    )


def test_no_periodic_cell_and_no_layer_is_an_outside():
    rng, ball = np.random.default_rng(0), disc((15, 15), 1.01)
    scattered = np.zeros((200, 200), int)
    for y, x in rng.integers(20, 166, (60, 2)):
        scattered[y : y + 15, x : x + 15] |= ball
    cells = [
        disc((99, 99), 0.7) * 1 + disc((99, 99), 0.5),
        np.pad(np.tile(np.pad(ball, 1), (6, 6)), 9),
        np.pad(np.tile(np.pad(np.ones((5, 5)), 1), (9, 9)), 3),
        scattered,
        np.pad(blobs((240, 240)), ((0, 40), (0, 0)), constant_values=2),
        *micro.generate(150, shape=(64, 64), seed=9),
        *micro.generate(10, shape=(24, 24, 24), seed=9),
    ]
    assert [index for index, cell in enumerate(cells) if found(cell) is not None] == []
    for cell in cells[1:4]:
        assert micro.segment(simulate(rng, cell.astype(np.uint8), blur=0.6).grey).mask is None


def test_dim_corners_are_no_outside():
    scan = simulate(np.random.default_rng(0), blobs((240, 280)), hardening=-0.4, noise=0.05)
    assert micro.segment(scan.grey).mask is None


def test_a_mask_from_a_file_follows_the_crop_and_may_hide_nan(cli, tmp_path):
    inside, grey = disc((40, 50)), 10.0 * blobs((6, 40, 50), 3)
    np.save(scan := tmp_path / "scan.npy", np.where(inside, grey, np.nan))
    Image.fromarray(inside).save(mask := tmp_path / "mask.png")
    [result] = cli(
        "micro", "solve", scan, "--mask", mask, "--crop", "x=5:", "--threshold", 5, "-k", "1,3", "--json"
    ).json
    assert result["fractions"]["1"] == pytest.approx(grey[..., 5:][:, inside[:, 5:]].mean() / 10)
    assert result["regions"][0].startswith("the section")
    assert "auto, none, or a file" in cli("micro", "solve", scan, "--mask", "circle", "-k", "1,3").err
    assert "is an input" in cli("micro", "segment", scan, "--mask", mask, "-o", mask, "--force").err


def test_feis_data_bar_is_read_from_its_tags(tmp_path):
    header = (
        "[Scan]\r\nPixelWidth=1e-8\r\nPixelHeight=1e-8\r\n[Image]\r\nResolutionX=50\r\nResolutionY=34\r\n"
    )
    tifffile.imwrite(
        path := tmp_path / "a.tif", blobs((40, 50)), extratags=[(34682, "s", 0, header)], metadata=None
    )
    np.testing.assert_array_equal(micro.load_sample(path, crop="y=4:").mask.sum(axis=0), 30)
    assert micro.load_sample(path, mask="none").mask is None
    with pytest.raises(InputError, match="data bar"):
        micro.load(path)


def test_vtks_hidden_cells(tmp_path):
    arrays = {"material": "0 1 1 0 1 5", "vtkGhostType": "0 0 1 0 32 32"}
    cells = "".join(
        f'<DataArray Name="{n}" type="UInt8" format="ascii">{v}</DataArray>' for n, v in arrays.items()
    )
    (path := tmp_path / "a.vti").write_text(
        '<VTKFile type="ImageData"><ImageData WholeExtent="0 3 0 2 0 0"><Piece Extent="0 3 0 2 0 0">'
        f"<CellData>{cells}</CellData></Piece></ImageData></VTKFile>"
    )
    assert micro.load_sample(path).mask.tolist() == [[True, True, True], [True, False, False]]


def test_grain_numbers_are_not_called_grey_levels(cli, tmp_path):
    np.save(tmp_path / "grains.npy", np.arange(1, 21).repeat(20).reshape(20, 20))
    np.save(tmp_path / "greys.npy", np.arange(100, 140, 2).repeat(20).reshape(20, 20))
    hints = [
        "grey levels" in cli("micro", "solve", tmp_path / name, "-k", "1,2").err
        for name in ("grains.npy", "greys.npy")
    ]
    assert hints == [False, True]


def test_real_images(real_data):
    for name in ("core_0180_labels.png", "core_0400_labels.tif"):
        assert micro.load_sample(real_data / "micro/raw" / name).mask.mean() == pytest.approx(
            0.585, abs=0.015
        )
    names = ["fans_sphere32.h5", "alloy.npy", "sandstone.npy", "three_phase.tiff", "grains20.vti"]
    for path in [*(real_data / "micro/rve").iterdir(), *(real_data / "micro" / name for name in names)]:
        assert micro.load_sample(path).mask is None


def test_a_tiny_cell_is_no_core():
    assert not micro.solve(micro.generate(1, shape=(32, 32), start=28)[0], [1, 2]).regions
