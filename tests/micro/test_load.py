import struct
import tracemalloc
import zlib

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from skimage.filters import threshold_otsu

from kappafold import InputError, micro
from kappafold.micro.colours import TRANSPARENT, darkest_first, label_name, label_of

MASK = np.random.default_rng(0).random((13, 22)) < 0.3
GREY = np.where(MASK, 255, 0).astype(np.uint8)
VOLUME = np.random.default_rng(1).integers(0, 3, (12, 7, 9), dtype=np.uint8) * 85


def painted(dark, bright):
    return np.where(MASK[..., None], bright, dark).astype(np.uint8)


def with_reversed_palette(path):
    picture = Image.fromarray((~MASK).astype(np.uint8))
    picture.putpalette([255, 255, 255, 0, 0, 0])
    picture.save(path)


def with_plain_palette(path):
    picture = Image.fromarray(MASK.astype(np.uint8))
    picture.putpalette([0, 0, 0, 255, 255, 255])
    picture.save(path)


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_mat_73(path, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["image"] = array.T
        file["image"].attrs["MATLAB_class"] = "uint8"
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


PICTURES = {
    **{
        f"{mode}.{suffix}": lambda path, mode=mode: Image.fromarray(GREY).convert(mode).save(path)
        for mode in ("1", "L", "P", "RGB", "RGBA")
        for suffix in ("png", "bmp", "TIF")
    },
    **{f"alpha.{s}": lambda path: Image.fromarray(GREY).convert("LA").save(path) for s in ("png", "tif")},
    **{f"palette.{suffix}": with_reversed_palette for suffix in ("png", "tif", "gif", "bmp")},
    "fax.tif": lambda path: Image.fromarray(MASK).save(path, compression="group4"),
    "white-is-zero.tif": lambda path: Image.fromarray(MASK).save(
        path, compression="group4", tiffinfo={262: 0}
    ),
    **{
        f"{mode}.pnm": lambda path, mode=mode: Image.fromarray(GREY).convert(mode).save(path)
        for mode in ("1", "L", "RGB")
    },
    "black-and-white-palette.bmp": with_plain_palette,
    "tiff-misnamed.png": lambda path: tifffile.imwrite(path, GREY),
    "inverted.tiff": lambda path: tifffile.imwrite(path, ~GREY, photometric="miniswhite", compression="lzw"),
    "four-bit.tif": lambda path: tifffile.imwrite(path, GREY // 17, bitspersample=4),
    "planar.tif": lambda p: tifffile.imwrite(
        p, np.stack([GREY] * 3), photometric="rgb", planarconfig="separate"
    ),
    "tiled.tif": lambda path: tifffile.imwrite(path, GREY, tile=(16, 16), compression="zlib", bigtiff=True),
    "one-page.tif": lambda path: tifffile.imwrite(path, GREY[None]),
    "float.tif": lambda path: tifffile.imwrite(path, GREY.astype(">f4")),
    "misnamed.jpg": lambda path: Image.fromarray(GREY).save(path, "png"),
    "rgb.npy": lambda path: np.save(path, painted(0, [255] * 3)),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(GREY, ">i8")),
}


@pytest.mark.parametrize("name", PICTURES)
def test_one_picture_gives_one_answer_in_every_format(name, tmp_path):
    PICTURES[name](tmp_path / name)
    labels = micro.load(tmp_path / name)
    np.testing.assert_array_equal(labels, GREY, strict=True)
    assert labels.flags.writeable and labels.flags.c_contiguous and type(labels) is np.ndarray


def write_slices(folder, volume=VOLUME):
    folder.mkdir()
    for number, layer in enumerate(volume, 1):
        Image.fromarray(layer).save(folder / f"Slice {number}.png")
    (folder / "notes.txt").write_text("scanned on Monday")
    (folder / "._Slice 1.png").write_text("a resource fork")


def write_page_by_page(path):
    with tifffile.TiffWriter(path) as file:
        for layer in VOLUME:
            file.write(layer)
        file.write(VOLUME[0, ::2, ::2], subfiletype=1)


VOLUMES = {
    "stack.tif": lambda path: tifffile.imwrite(path, VOLUME, compression="zstd"),
    "imagej.tif": lambda path: tifffile.imwrite(path, VOLUME, imagej=True),
    "imagej-large.tif": lambda path: tifffile.imwrite(path, VOLUME, imagej=True, truncate=True),
    "rgb.tif": lambda path: tifffile.imwrite(path, np.stack([VOLUME] * 3, -1), photometric="rgb"),
    "pages.tif": write_page_by_page,
    "slices": write_slices,
    "a.npy": lambda path: np.save(path, VOLUME),
    "a.npz": lambda path: np.savez_compressed(path, image=VOLUME, spacing=[1, 1, 1]),
    "a.h5": lambda path: write_hdf5(path, **{"deep/in/groups": VOLUME[..., None], "size": 3.0}),
    "a.mat": lambda path: scipy.io.savemat(path, {"image": VOLUME.astype(float), "size": 2, "title": "scan"}),
    "new.mat": lambda path: write_mat_73(path, VOLUME),
    "a.raw": VOLUME.tofile,
    "no-suffix": VOLUME.tofile,
}


@pytest.mark.parametrize("name", VOLUMES)
def test_one_volume_gives_one_answer_in_every_format(name, tmp_path):
    VOLUMES[name](path := tmp_path / name)
    np.testing.assert_array_equal(micro.load(path, shape="12x7x9"), VOLUME, strict=True)
    np.testing.assert_array_equal(micro.load(path, shape=(12, 7, 9), crop="2:-1,:5,3:"), VOLUME[2:-1, :5, 3:])


@pytest.mark.parametrize(
    "name", [*(name for name in VOLUMES if name != "slices"), "L.png", "L.bmp", "fax.tif"]
)
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.8])
def test_a_file_cut_short_is_refused(name, share, tmp_path):
    (VOLUMES | PICTURES)[name](path := tmp_path / name)
    whole = path.read_bytes()
    path.write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(InputError, match=name):
        micro.load(path, shape=(12, 7, 9))


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bit_levels_are_kept(suffix, tmp_path):
    levels = np.where(MASK, 40001, 40000).astype(np.uint16)
    Image.fromarray(levels).save(path := tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(micro.load(path), levels)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_as_a_viewer_turns_it(suffix, orientation, tmp_path):
    picture = Image.fromarray(GREY)
    picture.getexif()[274] = orientation
    picture.save(path := tmp_path / f"a.{suffix}", exif=picture.getexif())
    np.testing.assert_array_equal(micro.load(path), ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp", "palette.png", "palette.tif"])
def test_colours_of_equal_brightness_stay_distinct(name, tmp_path):
    picture = Image.fromarray(painted([255, 0, 0], [0, 130, 0]))
    assert len(np.unique(picture.convert("L"))) == 1
    (picture.quantize(2) if "palette" in name else picture).save(tmp_path / name)
    expected = np.where(MASK, label_of("#008200"), label_of("Red"))
    np.testing.assert_array_equal(micro.load(tmp_path / name), expected)


def test_a_colour_that_first_appears_deep_in_a_stack(tmp_path):
    write_slices(tmp_path / "scan", [GREY, GREY, painted(0, [255, 0, 0])])
    np.testing.assert_array_equal(
        micro.load(tmp_path / "scan"), [GREY, GREY, MASK * np.uint32(label_of("red"))]
    )


@pytest.mark.parametrize("ink", [0, 255])
def test_a_transparent_background_is_a_phase(ink, tmp_path):
    Image.fromarray(painted([ink, ink, ink, 0], [ink, ink, ink, 255])).save(tmp_path / "a.png")
    np.testing.assert_array_equal(micro.load(tmp_path / "a.png"), np.where(MASK, ink, TRANSPARENT))
    assert darkest_first([TRANSPARENT, ink]) == ([0, TRANSPARENT] if ink == 0 else [TRANSPARENT, 255])


@given(
    st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 100, 254, 255])] * 3), min_size=2, max_size=8, unique=True)
)
def test_labels_of_colours_are_distinct_named_and_ordered_by_brightness(colours):
    labels = [label_of(colour) for colour in colours]
    assert len(set(labels)) == len(colours)
    assert [label_of(label_name(label)) for label in labels] == labels
    shown = dict(
        zip(labels, np.array(Image.fromarray(np.uint8([colours])).convert("L"), int)[0], strict=True)
    )
    assert (np.diff([shown[label] for label in darkest_first(labels)]) >= -1).all()


@pytest.mark.parametrize("key", ["reddish", "0.5", "", (1, 2), (300, 0, 0), None])
def test_a_key_that_names_no_phase(key):
    with pytest.raises(InputError, match="names no phase"):
        label_of(key)


def test_a_bare_array_of_three_channels(tmp_path):
    np.save(
        path := tmp_path / "a.npy", thin := np.random.default_rng(0).integers(0, 2, (40, 50, 3), np.uint8)
    )
    np.testing.assert_array_equal(micro.load(path), thin)
    assert micro.solve(micro.load(path), [1, 1]).shape == (40, 50, 3)
    np.save(path, thin.astype(float))
    with pytest.raises(InputError, match="colour picture or a thin volume"):
        micro.load(path)
    assert micro.load(path, colour=False).shape == (40, 50, 3)
    assert (micro.load(path, colour=True) == label_of("red")).sum() == (thin == [1, 0, 0]).all(-1).sum()


def test_an_array_is_not_taken_for_colours_by_guess(tmp_path):
    np.save(path := tmp_path / "a.npy", thin := VOLUME[..., :3])
    with pytest.raises(InputError, match="colour picture or a thin volume"):
        micro.load(path)
    np.testing.assert_array_equal(micro.load(path, colour=False), thin)
    np.save(path, np.random.default_rng(0).random((5, 6, 7, 3)))
    with pytest.raises(InputError, match="3 values for each voxel"):
        micro.load(path, threshold=0.5)


@pytest.mark.parametrize(("shape", "axes"), [((3, 8, 9), "CYX"), ((5, 2, 8, 9), "ZCYX")])
def test_channels_are_not_stacked_as_slices(shape, axes, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(shape, np.uint8), imagej=True, metadata={"axes": axes})
    with pytest.raises(InputError, match="one channel"):
        micro.load(tmp_path / "a.tif")


@pytest.fixture
def scan(tmp_path):
    noise = np.random.default_rng(2).normal(0, 18, (60, 70))
    values = (np.where(np.arange(70) < 30, 70, 170) + noise).clip(0, 255).astype(np.uint8)
    Image.fromarray(values).save(tmp_path / "scan.png")
    return tmp_path / "scan.png", values


def test_a_grey_scan_says_how_many_levels_and_what_to_do(scan):
    path, values = scan
    with pytest.raises(InputError, match=f"{len(np.unique(values))} levels.*--threshold"):
        micro.load(path)
    np.testing.assert_array_equal(micro.load(path, max_phases=256), values)


def test_a_threshold_counts_as_the_brighter_phase(scan):
    path, values = scan
    np.testing.assert_array_equal(micro.load(path, threshold=90), values >= 90)
    np.testing.assert_array_equal(micro.load(path, threshold="90, 160.5"), np.digitize(values, [90, 161]))
    np.testing.assert_array_equal(micro.load(path, threshold="Otsu"), values > threshold_otsu(values))
    np.save(path := path.with_suffix(".npy"), np.float32([[0.7, 0.69], [-3, 1]]))
    assert micro.load(path, threshold=0.7).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("values", [MASK, GREY, GREY / 255 - 0.5, GREY.astype(np.int16) * 100 - 1000])
def test_otsu_splits_two_levels_of_any_type(values, tmp_path):
    np.save(tmp_path / "a.npy", values)
    np.testing.assert_array_equal(micro.load(tmp_path / "a.npy", threshold="otsu"), MASK)


def test_a_jpeg_of_a_segmentation_is_recovered_by_a_threshold(tmp_path):
    Image.fromarray(painted([0, 0, 90], [255, 255, 0])).save(tmp_path / "a.jpg", quality=95, subsampling=0)
    np.testing.assert_array_equal(micro.load(tmp_path / "a.jpg", threshold=128), MASK)


def test_a_scale_bar_is_cut_off_before_levels_are_counted(tmp_path):
    bar = np.arange(220, dtype=np.uint8).reshape(10, 22)
    Image.fromarray(np.vstack([GREY, bar])).save(tmp_path / "a.png")
    for crop in ("Y=:-10", "0:13, :", np.s_[:13, :], [(0, 13), (None, None)]):
        np.testing.assert_array_equal(micro.load(tmp_path / "a.png", crop=crop), GREY)


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"crop": crop}
            for crop in ("0:5", "z=0:2", "y=0:99", "5:5,:", "y=3", "y=0:4,y=1:2", np.s_[::2, :], 4)
        ),
        *({"threshold": threshold} for threshold in ("high", "170,90", "nan", [])),
    ],
)
def test_bad_options_are_named(options, tmp_path):
    np.save(tmp_path / "a.npy", GREY)
    with pytest.raises(InputError, match=f"The {next(iter(options))}"):
        micro.load(tmp_path / "a.npy", **options)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[0, np.nan], [np.inf, 1]], "2 of its pixels are NaN or infinite"),
        ([[0, -1], [1, 1]], "negative value -1"),
        ([[0.2, 12.5], [0.2, 0.2]], "not whole-number labels"),
        ([1, 2, 3], "2D or 3D"),
        (np.zeros((2, 2, 2, 2)), "2 or 3 axes"),
        ([["a", "b"]], "array of numbers"),
        (np.array([[{}, {}]]), "objects"),
    ],
)
def test_values_that_are_not_labels(values, message, tmp_path):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(InputError, match=message):
        micro.load(tmp_path / "a.npy")


def test_shades_between_zero_and_one_are_the_brightness_shown(tmp_path):
    np.save(tmp_path / "a.npy", VOLUME / 255)
    np.testing.assert_array_equal(micro.load(tmp_path / "a.npy"), VOLUME)


def test_one_of_several_arrays_must_be_chosen(tmp_path):
    write_hdf5(path := tmp_path / "a.h5", **{"raw/scan": VOLUME, "mask": GREY})
    with pytest.raises(InputError, match=r"mask \(13, 22\), raw/scan \(12, 7, 9\).*--array"):
        micro.load(path)
    np.testing.assert_array_equal(micro.load(path, array="/raw/scan"), VOLUME)


def test_raw_layouts(tmp_path):
    VOLUME.astype(">u2").tofile(path := tmp_path / "a.raw")
    np.testing.assert_array_equal(micro.load(path, shape="12,7,9", dtype=">u2"), VOLUME)
    for options, message in [
        ({}, "1,512 bytes.*--shape"),
        ({"shape": (12, 7, 9)}, "takes 756"),
        ({"shape": "12,seven"}, "whole numbers"),
        ({"shape": (12, 7, 9), "dtype": "word"}, "dtype 'word'"),
    ]:
        with pytest.raises(InputError, match=message):
            micro.load(path, **options)


@pytest.mark.parametrize(
    ("name", "pixels", "message"),
    [
        ("preview.png", VOLUME[0], "preview.png is not named like"),
        ("Slice 3.tif", VOLUME[0], "the same slice"),
        ("Slice 13.png", GREY, r"Slice 13.png is uint8 of shape \(13, 22\)"),
        ("Slice 13.png", VOLUME[0].astype(np.uint16), "Slice 13.png is uint16"),
    ],
)
def test_a_stray_file_is_not_stacked(name, pixels, message, tmp_path):
    write_slices(tmp_path / "scan")
    Image.fromarray(pixels).save(tmp_path / "scan" / name)
    with pytest.raises(InputError, match=message):
        micro.load(tmp_path / "scan")


def write_named(folder, names):
    folder.mkdir()
    for name, layer in zip(names, VOLUME, strict=False):
        Image.fromarray(layer).save(folder / f"{name}.png")
    return folder


@pytest.mark.parametrize("form", ["s{:03}", "s{:03}_ch1", "scan2_{}_0.5um", "{}", "z={}.5"])
@pytest.mark.parametrize("numbers", [(0, 1, 2, 5, 6, 7), (0, 2, 3, 4), (8, 9, 10, 12), (0, 10, 20, 40)])
def test_missing_slices_are_refused(form, numbers, tmp_path):
    with pytest.raises(InputError, match="Slices are missing between"):
        micro.load(write_named(tmp_path / "scan", map(form.format, numbers)))


@pytest.mark.parametrize(
    "names",
    [
        ["s0", "s10", "s20", "s30"],
        ["z0", "z0.25", "z0.5", "z0.75", "z1"],
        ["z0.33", "z0.67", "z1.00", "z1.33"],
        ["v2.8", "v2.9", "v2.10", "v2.11"],
        ["235958_1", "000007_2", "000019_3", "000021_4"],
        ["a", "b", "c"],
    ],
)
def test_slices_are_stacked_by_the_number_that_counts_them(names, tmp_path):
    np.testing.assert_array_equal(micro.load(write_named(tmp_path / "scan", names)), VOLUME[: len(names)])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([f"z{z}_ch{c}" for z in range(3) for c in range(2)], "one series"),
        (["a_ch0", "a_ch1", "a_ch2"], "numbered by ch"),
        (["a_t001", "a_t002", "a_t003"], "numbered by t"),
    ],
)
def test_files_of_channels_or_times_are_not_slices(names, message, tmp_path):
    with pytest.raises(InputError, match=message):
        micro.load(write_named(tmp_path / "scan", names))


def test_what_would_not_fit_is_refused_before_allocating_and_can_be_cropped(tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("scan", (10**5,) * 3, np.uint8, chunks=(16,) * 3)[:12, :7, :9] = VOLUME
    Image.fromarray(GREY).save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", 10**6, 10**6)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    tifffile.imwrite(tmp_path / "huge.tif", GREY, metadata=None)
    with tifffile.TiffFile(tmp_path / "huge.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(10**6)
    tracemalloc.start()
    for name, amount in [("huge.h5", "2,000,000.0"), ("huge.png", "1,000.0"), ("huge.tif", "3,000.0")]:
        with pytest.raises(InputError, match=f"{amount} GB"):
            micro.load(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
    np.testing.assert_array_equal(micro.load(tmp_path / "huge.h5", crop=":12,:7,:9"), VOLUME)


def test_real_files(real_data):
    folder = real_data / "micro"
    assert micro.load(folder / "three_phase.tiff").shape == (896, 1024)
    fax = folder / "rve" / "circle_example2.tif"
    np.testing.assert_array_equal(micro.load(fax), Image.open(fax).convert("L"))
    with pytest.raises(InputError, match="256 levels"):
        micro.load(folder / "fiberform_grey.tif")
