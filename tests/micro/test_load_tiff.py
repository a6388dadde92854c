"""Voxel sizes, series, lookup tables and missing planes of TIFF files."""

import struct
import tomllib
import uuid
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from kappafold import InputError, micro
from kappafold.micro.colours import label_of

VOLUME = np.random.default_rng(1).integers(0, 3, (6, 7, 9), dtype=np.uint8) * 85
SCAN = (np.arange(400).reshape(20, 20) * 255 // 399).astype(np.uint8)
RED = np.outer([257, 0, 0], np.arange(256)).astype(np.uint16)
SIZES = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2.5}
METRES = (2.5e-6, 0.25e-6, 0.5e-6)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def imagej(resolution, **about):
    return {"imagej": True, "resolution": resolution, "metadata": {"axes": "ZYX", **about}}


def ome(**about):
    return {"ome": True, "metadata": {"axes": "ZYX", **about}}


@pytest.mark.parametrize(
    ("options", "spacing", "unit"),
    [
        (ome(**SIZES), METRES, "m"),
        (ome(**SIZES | {"PhysicalSizeZ": 2500, "PhysicalSizeZUnit": "nm"}), METRES, "m"),
        (ome(**SIZES | {"PhysicalSizeX": 5000, "PhysicalSizeXUnit": "Å"}), METRES, "m"),
        (ome(**SIZES, **{f"{name}Unit": "pixel" for name in SIZES}), (2.5, 0.25, 0.5), None),
        (ome(PhysicalSizeX=2, PhysicalSizeY=2), (2e-6,) * 3, "m"),
        (
            ome(
                PhysicalSizeX=2,
                PhysicalSizeY=2,
                Plane={"PositionZ": [9, 12, 15, 18, 21, 24], "PositionZUnit": ["µm"] * 6},
            ),
            (3e-6, 2e-6, 2e-6),
            "m",
        ),
        (ome(), None, None),
        *((imagej((2, 4), spacing=2.5, unit=unit), METRES, "m") for unit in ("um", "micron", "\\u00B5m")),
        (imagej((2, 4), spacing=-2500, unit="um", zunit="nm"), METRES, "m"),
        (imagej((2e4, 4e4), spacing=2.5, unit="um") | {"resolutionunit": "CENTIMETER"}, METRES, "m"),
        (imagej((2, 4), spacing=2.5), (2.5, 0.25, 0.5), None),
        (imagej((1, 1), unit="mm"), (1e-3,) * 3, "m"),
        (imagej((1000, 1000), spacing=0.002, unit="inch"), (5.08e-5, 2.54e-5, 2.54e-5), "m"),
        (imagej((100, 100), unit="inch"), None, None),
        (imagej((72, 72), unit="inch", spacing=1), None, None),
        (imagej((118.11, 118.11), unit="cm"), None, None),
        ({"metadata": SIZES}, METRES, "m"),
        ({"resolution": (2, 4), "metadata": {"spacing": 2.5, "unit": "um"}}, METRES, "m"),
        ({"metadata": {"spacing": [2.5, 0.25, 0.5], "unit": "um"}}, METRES, "m"),
        ({"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}, (5e-7,) * 3, "m"),
        ({"resolution": (300, 300)}, None, None),
    ],
)
def test_the_voxel_size_of_a_stack(options, spacing, unit, path):
    tifffile.imwrite(path, VOLUME, **options)
    sample = micro.load_sample(path)
    assert (sample.spacing, sample.unit) == (spacing and pytest.approx(spacing), unit)
    np.testing.assert_array_equal(sample.labels, VOLUME)


@pytest.mark.parametrize(
    "options",
    [
        imagej((2, 2), unit="um"),
        imagej((72, 72), unit="inch", spacing=2),
        imagej((2, 2), unit="um", spacing=2, zunit="sec"),
        ome(PhysicalSizeX=1, PhysicalSizeY=2),
        ome(PhysicalSizeZ=2),
        ome(**SIZES | {"PhysicalSizeZUnit": "m"}),
        ome(Plane={"PositionZ": [0, 1, 2, 4, 5, 6]}),
        {"resolution": (200, 100)},
        *({kind: True, "metadata": {"axes": "TYX"}} for kind in ("imagej", "ome", "shaped")),
    ],
)
def test_what_leaves_the_depth_open_needs_a_spacing(options, path):
    tifffile.imwrite(path, VOLUME, **options)
    with pytest.raises(InputError, match="--spacing Z,Y,X"):
        micro.load_sample(path)
    sample = micro.load_sample(path, spacing=(3, 2, 1))
    assert (sample.shape, sample.spacing, sample.unit) == (VOLUME.shape, (3, 2, 1), None)


def test_bare_labels_are_refused_unless_voxels_are_cubes(path):
    tifffile.imwrite(path, VOLUME, **imagej((2, 2), spacing=2, unit="um"))
    with pytest.raises(InputError, match=r"2e-06 x 5e-07 x 5e-07.*micro\.load_sample"):
        micro.load(path)
    np.testing.assert_array_equal(micro.load(path, spacing=1), VOLUME)
    np.testing.assert_array_equal(micro.load(path, crop="z=2:3"), VOLUME[2:3])
    tifffile.imwrite(path, VOLUME, **imagej((0.448139, 0.448139), spacing=2.2314, unit="um"))
    np.testing.assert_array_equal(micro.load(path), VOLUME)


def test_a_sample_records_how_it_was_read(path):
    tifffile.imwrite(path, VOLUME)
    history = micro.load_sample(path, crop="y=:-2", threshold="90").history
    assert history == {"file": str(path), "crop": "z=0:6,y=0:5,x=0:9", "threshold": [90]}


def record(fields, **values):
    header = np.zeros((), np.dtype(fields))
    for name, value in values.items():
        header[name] = value
    return header.tobytes()


def tagged(*tags):
    return {"extratags": [(code, "B", len(data), data, True) for code, data in tags], "metadata": None}


FEI = tagged((34682, b"[Beam]\r\nHV=5000\r\n[Scan]\r\nPixelWidth=5e-007\r\nPixelHeight=2.5e-007\r\n"))
METAMORPH = "".join(
    f'<prop id="spatial-calibration-{name}" type="{kind}" value="{value}"/>'
    for name, kind, value in [
        ("state", "bool", "on"),
        ("x", "float", 0.5),
        ("y", "float", 0.25),
        ("units", "string", "um"),
    ]
)
TVIPS = record(tifffile.TIFF.TVIPS_HEADER_V1, Version=2) + record(
    tifffile.TIFF.TVIPS_HEADER_V2, Magic=0xAAAAAAAA, PixelSizeX=500, PixelSizeY=250
)


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        (FEI, METRES[1:]),
        (tagged((34118, b"0\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 1.5 \xb5m\r\n")), (1.5e-6,) * 2),
        (
            tagged((34118, b"0\r\nAP_PIXEL_SIZE\r\nPixel Size = 4 nm\r\nAP_WIDTH\r\nWidth = 18 nm\r\n")),
            (2e-9,) * 2,
        ),
        (tagged((34118, b"0\r\n0\r\n0\r\n9.0e-009\r\n")), (1.024e-6,) * 2),
        (tagged((37706, TVIPS)), METRES[1:]),
        (
            {
                "software": "MetaSeries",
                "description": f"<MetaData><PlaneInfo>{METAMORPH}</PlaneInfo></MetaData>",
                "metadata": None,
            },
            METRES[1:],
        ),
    ],
)
def test_the_pixel_size_that_a_microscope_states(options, spacing, path):
    tifffile.imwrite(path, VOLUME[0], **options)
    sample = micro.load_sample(path)
    assert (sample.spacing, sample.unit) == (pytest.approx(spacing), "m")


def test_olympus_files(path):
    axes = [(b"X", 9, 0, 0.5, b"\xb5m"), (b"Y", 7, 0, 0.25, b"\xb5m"), (b"Z", 6, 0, 2.5, b"\xb5m")]
    header = record(tifffile.TIFF.MM_HEADER, Dimensions=axes + [(b"", 0, 0, 0, b"")] * 7)
    tifffile.imwrite(path, VOLUME, **tagged((34361, header), (34362, bytes(64))))
    assert micro.load_sample(path).spacing == pytest.approx(METRES)
    tifffile.imwrite(path, VOLUME[0], **tagged((33560, b"SIS0".ljust(180, b"\0"))))
    at = (content := path.read_bytes()).index(b"SIS0")
    header = struct.pack("<4s54xHhhI10xhdd", b"SIS0", 1, 1, 0, at + 68, -6, 0.5, 0.25)
    path.write_bytes(content[:at] + header + content[at + len(header) :])
    assert micro.load_sample(path).spacing == pytest.approx(METRES[1:])


def test_a_zeiss_lsm_stack_with_its_thumbnails(tmp_path):
    fields = np.dtype(tifffile.TIFF.CZ_LSMINFO)
    sizes = {
        f"Dimension{axis}": size
        for axis, size in zip(["Z", "Y", "X", "Channels", "Time"], (*VOLUME.shape, 1, 1), strict=True)
    }
    voxel = {f"VoxelSize{axis}": size for axis, size in zip("ZYX", METRES, strict=True)}
    info = record(fields, MagicNumber=67127628, StructureSize=fields.itemsize, **sizes, **voxel)
    with tifffile.TiffWriter(tmp_path / "a.lsm") as file:
        for index, layer in enumerate(VOLUME):
            file.write(layer, colormap=RED, **tagged(*[(34412, info)][index:]))
            file.write(
                np.zeros((3, 2, 2), np.uint8),
                photometric="rgb",
                planarconfig="separate",
                subfiletype=1,
                metadata=None,
            )
    sample = micro.load_sample(tmp_path / "a.lsm")
    assert sample.spacing == pytest.approx(METRES)
    np.testing.assert_array_equal(sample.labels, VOLUME)


def test_a_metamorph_stack(tmp_path):
    planes = (33629, 5, 18, (5, 2, 2450000, 0, 2450000, 0) * 6, True)
    about = (33628, 4, 8, (3, 1, 4, 0, 5, 0, 6, 0), True)
    tifffile.imwrite(path := tmp_path / "a.stk", VOLUME[0], extratags=[about, planes], metadata=None)
    with tifffile.TiffFile(path, is_stk=False) as file:
        tags, content = file.pages[0].tags, bytearray(path.read_bytes()) + VOLUME[1:].tobytes()
        # Its tags count their entries in a way of their own.
        struct.pack_into("<I", content, tags[33628].offset + 4, 4)
        struct.pack_into("<I", content, tags[33629].offset + 4, 6)
        end = len(content)
        struct.pack_into("<8I", content, tags[33628].valueoffset, 3, 1, 4, end, 5, end + 8, 6, end + 16)
    path.write_bytes(content + struct.pack("<5I3s", 1, 2, 1, 4, 3, b"um"))
    sample = micro.load_sample(path)
    assert sample.spacing == pytest.approx(METRES)
    np.testing.assert_array_equal(sample.labels, VOLUME)


def write_slices(folder, options, step=1):
    for number, layer in enumerate(VOLUME):
        tifffile.imwrite(folder / f"s{step * number}.tif", layer, **options)
    return folder


def test_the_voxel_size_of_a_folder(tmp_path):
    square = imagej((2, 2), unit="um", axes="YX")
    assert micro.load_sample(write_slices(tmp_path, square)).spacing == pytest.approx((5e-7,) * 3)
    assert micro.load_sample(write_slices(tmp_path, ome(axes="YX", **SIZES))).spacing == pytest.approx(METRES)
    tifffile.imwrite(tmp_path / "s3.tif", VOLUME[3], **square)
    with pytest.raises(InputError, match=r"s3\.tif is of 5e-07 x 5e-07 m pixels"):
        micro.load_sample(tmp_path)
    with pytest.raises(InputError, match="leaves out z"):
        micro.load_sample(
            write_slices(tmp_path, tagged((34682, b"[Scan]\nPixelWidth=1e-8\nPixelHeight=1e-8\n")))
        )
    (tmp_path / "sparse").mkdir()
    with pytest.raises(InputError, match="steps of 5"):
        micro.load_sample(write_slices(tmp_path / "sparse", square, step=5))


def ome_xml(planes, depth=6, identifier="urn:uuid:0"):
    sizes = " ".join(f'{name}="{size}"' for name, size in SIZES.items())
    return (
        f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{identifier}">'
        f'<Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="9" SizeY="7" SizeZ="{depth}" '
        f'SizeC="1" SizeT="1" {sizes}><Channel SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
    )


def write_described(path, pages, xml):
    tifffile.imwrite(
        path, pages, description=xml, metadata=None, photometric="minisblack", compression="zlib"
    )


@pytest.mark.parametrize("described_in", ["each", "part0.ome.tif", "all.companion.ome"])
def test_an_ome_volume_split_over_files(described_in, tmp_path):
    ids = [uuid.UUID(int=number).urn for number in (1, 2, 3)]
    planes = "".join(
        f'<TiffData FirstZ="{2 * n}" IFD="0" PlaneCount="2"><UUID FileName="part{n}.ome.tif">{ids[n]}</UUID></TiffData>'
        for n in range(3)
    )
    (tmp_path / "all.companion.ome").write_text(ome_xml(planes))
    for n in range(3):
        link = f'<OME UUID="{ids[n]}"><BinaryOnly MetadataFile="{described_in}"/></OME>'
        xml = ome_xml(planes, identifier=ids[n]) if described_in in ("each", f"part{n}.ome.tif") else link
        write_described(tmp_path / f"part{n}.ome.tif", VOLUME[2 * n : 2 * n + 2], xml)
    for name in ("part0.ome.tif", "part1.ome.tif", "."):
        sample = micro.load_sample(tmp_path / name)
        assert sample.spacing == pytest.approx(METRES)
        np.testing.assert_array_equal(sample.labels, VOLUME)
    (tmp_path / "part2.ome.tif").unlink()
    with pytest.raises(InputError, match=r"2 of its 6 planes are missing\. Put part2\.ome\.tif"):
        micro.load_sample(tmp_path / "part1.ome.tif")


def test_ome_planes_come_in_their_stated_order(path):
    write_described(
        path, VOLUME[::-1], ome_xml("".join(f'<TiffData FirstZ="{z}" IFD="{5 - z}"/>' for z in range(6)))
    )
    np.testing.assert_array_equal(micro.load_sample(path).labels, VOLUME)


@pytest.mark.parametrize(
    "planes", ["", "<TiffData/>", '<TiffData PlaneCount="9"/>', '<TiffData PlaneCount="6"/>']
)
def test_an_ome_file_with_fewer_planes_than_it_declares(planes, path):
    write_described(path, VOLUME, ome_xml(planes, depth=9))
    with pytest.raises(InputError, match="missing"):
        micro.load_sample(path)


def test_an_ome_file_with_more_planes_than_it_declares(path):
    write_described(path, VOLUME, ome_xml("<TiffData/>", depth=4))
    with pytest.raises(InputError, match="--array all"):
        micro.load_sample(path)
    np.testing.assert_array_equal(micro.load_sample(path, array="all").labels, VOLUME)


def test_a_renamed_ome_file(path):
    planes = '<TiffData PlaneCount="6"><UUID FileName="old.ome.tif">urn:uuid:7</UUID></TiffData>'
    write_described(path, VOLUME, ome_xml(planes))
    sample = micro.load_sample(path)
    assert (sample.shape, sample.spacing) == (VOLUME.shape, pytest.approx(METRES))
    write_described(path, VOLUME, ome_xml(planes, depth=3).replace('SizeC="1"', 'SizeC="2"'))
    with pytest.raises(InputError, match="3 Z and 2 C"):
        micro.load_sample(path)


@pytest.mark.parametrize("pages", [2, 150])
def test_pages_that_link_in_a_loop(pages, path):
    tifffile.imwrite(path, np.zeros((pages, 5, 5), np.uint8))
    with tifffile.TiffFile(path) as file:
        link, first = file.pages.next_page_offset, file.pages[0].offset
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, link, first)
    path.write_bytes(content)
    with pytest.raises(InputError, match="cut short"):
        micro.load(path)


def test_a_page_that_is_a_volume(path):
    tifffile.imwrite(path, VOLUME, volumetric=True)
    np.testing.assert_array_equal(micro.load(path), VOLUME)
    tifffile.imwrite(path, [VOLUME, VOLUME], volumetric=True)
    with pytest.raises(InputError, match="Each of its pages is a volume"):
        micro.load(path)


@pytest.mark.parametrize(
    "description", ["ImageJ=1.54f\nimages=9\nslices=9\n", "ImageJ=1.54f\nslices=9\n", '{"shape": [9, 7, 9]}']
)
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_stack_with_fewer_pages_than_it_declares(description, compression, path):
    tifffile.imwrite(path, VOLUME, description=description, metadata=None, compression=compression)
    with pytest.raises(InputError, match="missing"):
        micro.load(path)


def test_a_strip_that_was_never_written(path):
    tifffile.imwrite(path, VOLUME[0], compression="zlib", rowsperstrip=4)
    with tifffile.TiffFile(path, mode="r+") as file:
        counts = file.pages[0].tags["StripByteCounts"]
        counts.overwrite((counts.value[0], 0))
    with pytest.raises(InputError, match="cut short"):
        micro.load(path)


@pytest.mark.parametrize("is_ome", [True, False])
def test_several_volumes_are_not_stacked(is_ome, path):
    with tifffile.TiffWriter(path, ome=is_ome) as file:
        file.write(VOLUME, metadata={"axes": "ZYX"})
        file.write(255 - VOLUME, metadata={"axes": "ZYX", **SIZES})
    with pytest.raises(InputError, match=r"0 \(6, 7, 9\), \w*1 \(6, 7, 9\).*--array"):
        micro.load_sample(path)
    second = micro.load_sample(path, array="1")
    assert second.spacing == pytest.approx(METRES)
    np.testing.assert_array_equal(second.labels, 255 - VOLUME)
    np.testing.assert_array_equal(micro.load(path, array="all"), np.concatenate([VOLUME, 255 - VOLUME]))


def test_a_pyramid_is_read_at_full_size(path):
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(VOLUME, subifds=1, metadata={"axes": "ZYX"})
        file.write(VOLUME[:, ::2, ::2], subfiletype=1)
    np.testing.assert_array_equal(micro.load(path), VOLUME)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"mode": "composite"}},
        {"ome": True, "metadata": {"Channel": {"Name": ["Al", "Si", "O", "C", "Fe", "Ni"]}}},
        {"metadata": {"axes": "CYX"}},
    ],
)
def test_many_real_channels_are_not_slices(options, path):
    tifffile.imwrite(path, VOLUME, **options)
    with pytest.raises(InputError, match="marked as channels"):
        micro.load(path)
    np.testing.assert_array_equal(micro.load(path, colour=False), VOLUME)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "shape", [(3, 8, 9), (4, 8, 9), (8, 9, 3), (8, 3, 9), (2, 8, 9), (8, 9, 2), (6, 8, 9), (8, 9)]
)
@pytest.mark.parametrize(
    ("dtype", "white"), [(bool, 1), ("u1", 1), ("u1", 255), ("u2", 999), ("i8", 1), ("f4", 1)]
)
@pytest.mark.parametrize("metadata", [{}, None])
def test_a_saved_array_comes_back_or_is_refused(shape, dtype, white, metadata, path):
    array = (np.random.default_rng(0).integers(0, 2, shape) * white).astype(dtype)
    tifffile.imwrite(path, array, metadata=metadata)
    np.testing.assert_array_equal(micro.load(path, colour=False), array)
    if shape[-1] == 3 and white > 1:
        return  # That is how every colour picture is saved.
    try:
        np.testing.assert_array_equal(micro.load(path), array)
    except InputError as error:
        assert "--no-colour" in str(error) and {3, 4} & {shape[0], shape[-1]}


def test_stated_axes_tell_slices_from_colours(path):
    tifffile.imwrite(path, VOLUME[:3], photometric="rgb", planarconfig="separate", metadata={"axes": "ZYX"})
    np.testing.assert_array_equal(micro.load(path), VOLUME[:3])


@pytest.mark.parametrize(
    "options",
    [
        *({"colormap": RED, kind: True} for kind in ("imagej", "ome", "shaped")),
        {"photometric": "miniswhite", "description": "ImageJ=1.54f\n", "metadata": None},
    ],
)
def test_a_scan_keeps_its_numbers_under_a_lookup_table(options, path):
    tifffile.imwrite(path, SCAN, **options)
    np.testing.assert_array_equal(micro.load(path, max_phases=256), SCAN)
    np.testing.assert_array_equal(micro.load(path, threshold=128), SCAN >= 128)


def test_a_lookup_table_gives_colours_when_asked(path):
    tifffile.imwrite(path, np.uint8([[0, 255]]), colormap=RED, imagej=True)
    assert micro.load(path, colour=True).tolist() == [[0, label_of("red")]]


def test_deep_scans_keep_their_numbers(path):
    values = SCAN * np.int16(10) - 1000
    tifffile.imwrite(path, (values + 1000).astype(np.uint16), photometric="miniswhite", metadata=None)
    np.testing.assert_array_equal(micro.load(path, threshold=700), values >= -300)
    signed = {"cf": 0, "c0": -32768.0, "c1": 1.0}
    tifffile.imwrite(path, (values.astype(int) + 32768).astype(np.uint16), imagej=True, metadata=signed)
    np.testing.assert_array_equal(micro.load(path, threshold=-300), values >= -300)


def test_a_second_channel_is_not_transparency(path):
    tifffile.imwrite(
        path,
        np.moveaxis(VOLUME[:2], 0, -1),
        extrasamples=["unspecified"],
        planarconfig="contig",
        software="x",
        metadata=None,
    )
    with pytest.raises(InputError, match="one channel"):
        micro.load(path)


@pytest.mark.parametrize("compression", ["tiff_ccitt", "group3", "group4", "tiff_lzw", "packbits"])
def test_compressions_of_a_one_bit_picture(compression, path):
    Image.fromarray(VOLUME[0] > 0).save(path, compression=compression)
    np.testing.assert_array_equal(micro.load(path), (VOLUME[0] > 0) * 255)


def test_the_oldest_allowed_libraries_decode_fax_compression():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    oldest = dict(requirement.partition(">=")[::2] for requirement in project["dependencies"])
    for name, first in [("tifffile", (2026, 3, 3)), ("imagecodecs", (2026, 3, 6))]:
        assert tuple(map(int, oldest[name].split("."))) >= first


def test_real_files(real_data):
    fibres = micro.load_sample(real_data / "micro" / "fiberform_grey.tif", threshold=90)
    core = micro.load_sample(real_data / "micro" / "raw" / "core_0180.tif", threshold=90)
    assert (fibres.spacing, core.spacing, core.unit) == (
        None,
        pytest.approx((2.23145e-6,) * 2, rel=1e-5),
        "m",
    )
