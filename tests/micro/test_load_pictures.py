"""Depths, palettes and pixel shapes of PNG, BMP, JPEG, GIF and Netpbm files."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from kappafold import InputError, micro
from kappafold.micro.colours import TRANSPARENT, label_of

LABELS = np.random.default_rng(0).integers(0, 3, (13, 22)).astype(np.uint8)
PICTURE = Image.fromarray(LABELS * 100)
SCAN = (np.arange(400).reshape(20, 20) * 255 // 399).astype(np.uint8)
DEEP_WRITERS = {
    "a.png": lambda path, pixels: path.write_bytes(imagecodecs.png_encode(pixels)),
    "a.tif": lambda path, pixels: tifffile.imwrite(path, pixels, photometric="rgb", metadata={"axes": "YXS"}),
    "a.ppm": lambda path, pixels: path.write_bytes(b"P6 22 13 65535\n" + pixels.astype(">u2").tobytes()),
}


@pytest.mark.parametrize("name", DEEP_WRITERS)
def test_sixteen_bit_colour(name, tmp_path):
    def load(colours, **options):
        DEEP_WRITERS[name](tmp_path / name, np.uint16(colours)[LABELS])
        return micro.load(tmp_path / name, **options)

    for greys in ([0, 1, 2], [40000, 40001, 65535]):
        np.testing.assert_array_equal(load(np.transpose([greys] * 3)), np.take(greys, LABELS))
    bright = [[65535, 0, 0], [65535, 65535, 65535], [0, 0, 65535]]
    np.testing.assert_array_equal(load(bright), np.take([*map(label_of, ("red", "white", "blue"))], LABELS))
    np.testing.assert_array_equal(load(bright, threshold=[10000, 30000]), np.take([1, 2, 0], LABELS))
    assert len(np.unique(load([[0, 0, 1], [0, 1, 0], [1, 0, 0]]))) == 3
    with pytest.raises(InputError, match="beyond 8 bits"):
        load([[40000, 0, 0], [40001, 0, 0], [0, 0, 0]])


def test_sixteen_bit_grey_with_alpha(tmp_path):
    pixels = np.dstack([LABELS + np.uint16(1000), np.full(LABELS.shape, 65535, np.uint16)])
    DEEP_WRITERS["a.png"](path := tmp_path / "a.png", pixels)
    np.testing.assert_array_equal(micro.load(path), pixels[..., 0])


def test_white_has_one_label_in_all_slices_of_a_deep_colour_stack(tmp_path):
    stack = np.full((5, 6, 7, 3), 65535, np.uint16)
    stack[3, 0, 0, 1:] = 0
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="rgb")
    assert set(np.unique(micro.load(tmp_path / "a.tif"))) == {255, label_of("red")}


@pytest.mark.parametrize("white", [1023, 4095, 65535])
def test_a_deep_pgm_keeps_its_numbers(white, tmp_path):
    values = LABELS.astype(int) * 500
    header = b" # a comment\n22 13\n%d\n" % white
    for content in (
        b"P5" + header + values.astype(">u2").tobytes(),
        b"P2" + header + " ".join(map(str, values.flat)).encode(),
    ):
        (tmp_path / "a.pgm").write_bytes(content)
        np.testing.assert_array_equal(micro.load(tmp_path / "a.pgm"), values)


@pytest.mark.parametrize(
    "content",
    [
        b"P1\n3 2\n011\n0 0 1\n",
        b"P2 3 2 2\n0 1 2 # row\n2 1 0",
        b"P3 1 2 15 0 0 0 7 7 7",
        b"P4\n3 2\n\x60\x20",
        b"P5\r\n3 2\r\n100\n\x00\x0a\x20\x64\x01\x02",
    ],
)
def test_a_shallow_netpbm_picture_is_what_pillow_shows(content, tmp_path):
    (path := tmp_path / "a.pnm").write_bytes(content)
    with Image.open(path) as picture:
        np.testing.assert_array_equal(micro.load(path), picture.convert("L"))


def test_netpbm_pictures_that_follow_each_other_are_slices(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"".join(b"P5 22 13 255\n" + (LABELS + n).tobytes() for n in range(3)))
    np.testing.assert_array_equal(micro.load(tmp_path / "a.pgm"), [LABELS, LABELS + 1, LABELS + 2])


@pytest.mark.parametrize("suffix", ["png", "bmp", "gif", "tif"])
def test_a_palette_that_may_hide_a_scan(suffix, tmp_path):
    picture = Image.fromarray(SCAN)
    picture.putpalette([channel for level in range(256) for channel in (level, 0, 0)])
    picture.save(path := tmp_path / f"a.{suffix}")
    with pytest.raises(InputError, match=r"lookup table.*--no-colour"):
        micro.load(path, threshold=50)
    np.testing.assert_array_equal(micro.load(path, threshold=50, colour=False), SCAN >= 50)
    np.testing.assert_array_equal(
        micro.load(path, threshold=50, colour=True), np.array(picture.convert("L")) >= 50
    )


def test_a_transparent_entry_of_a_palette(tmp_path):
    picture = Image.fromarray(LABELS)
    picture.putpalette([9, 9, 9, 255, 0, 0, 255, 255, 255])
    picture.save(tmp_path / "a.png", transparency=0, bits=2)
    np.testing.assert_array_equal(
        micro.load(tmp_path / "a.png"), np.take([TRANSPARENT, label_of("red"), 255], LABELS)
    )


@pytest.mark.parametrize("suffix", ["png", "bmp", "jpg", "tif"])
@pytest.mark.parametrize(
    ("dpi", "spacing", "unit"),
    [((300, 300), None, None), ((200, 100), (2, 1), None), ((25400, 12700), (2e-6, 1e-6), "m")],
)
def test_a_resolution_gives_the_shape_of_pixels_and_only_a_fine_one_their_size(
    suffix, dpi, spacing, unit, tmp_path
):
    PICTURE.save(path := tmp_path / f"a.{suffix}", dpi=dpi)
    sample = micro.load_sample(path, threshold=50)
    assert (sample.spacing, sample.unit) == (spacing and pytest.approx(spacing, rel=1e-3), unit)


@pytest.mark.parametrize(
    ("name", "data", "spacing", "unit"),
    [
        (b"pHYs", struct.pack(">IIB", 3, 1, 0), (3, 1), None),
        (b"sCAL", b"\x015e-7\x002e-6", (2e-6, 5e-7), "m"),
    ],
)
def test_chunks_that_state_a_pixel_size(name, data, spacing, unit, tmp_path):
    PICTURE.save(path := tmp_path / "a.png")
    chunk = struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
    path.write_bytes(path.read_bytes()[:33] + chunk + path.read_bytes()[33:])
    sample = micro.load_sample(path)
    assert (sample.spacing, sample.unit) == (pytest.approx(spacing), unit)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_pixels_turn_with_their_picture(suffix, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    PICTURE.save(path := tmp_path / f"a.{suffix}", dpi=(200, 100), exif=exif)
    sample = micro.load_sample(path, threshold=50)
    assert (sample.shape, sample.spacing) == ((22, 13), pytest.approx((1, 2), rel=1e-3))


def test_aspects_without_a_unit(tmp_path):
    for name, at, stated in [("a.gif", 12, bytes([128 - 15])), ("a.jpg", 13, struct.pack(">BHH", 0, 1, 2))]:
        PICTURE.save(path := tmp_path / name)
        content = path.read_bytes()
        path.write_bytes(content[:at] + stated + content[at + len(stated) :])
        assert micro.load_sample(path, threshold=50).spacing == (1, 2)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_that_lost_equal_slices_is_refused(suffix, tmp_path):
    frames = [Image.fromarray(np.roll(LABELS, shift) * 100) for shift in (0, 1, 1, 2)]
    options = {"save_all": True, "duration": 100, "lossless": True}
    frames[0].save(path := tmp_path / f"a.{suffix}", append_images=frames[2:], **options)
    np.testing.assert_array_equal(micro.load(path), np.array([frames[0], *frames[2:]]))
    frames[0].save(path, append_images=frames[1:], **options)
    with pytest.raises(InputError, match="merged"):
        micro.load(path)


def test_a_png_with_fewer_rows_than_it_declares(tmp_path):
    PICTURE.save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[20:24] = struct.pack(">I", 26)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(InputError, match="cut short"):
        micro.load(path)
