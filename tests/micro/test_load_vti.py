"""VTK's XML image data, as VTK itself and other programs write it."""

import base64
import itertools
import tracemalloc
import zlib

import numpy as np
import pytest

from kappafold import InputError, micro

VOLUME = np.random.default_rng(1).integers(0, 3, (6, 7, 9)).astype("<i2")


def array(name, values=VOLUME, components=1):
    text = " ".join(map(str, values.flat))
    return f'<DataArray Name="{name}" type="Int16" NumberOfComponents="{components}" format="ascii">{text}</DataArray>'


@pytest.fixture
def write(tmp_path):
    def written(
        data, *, file="", grid='Spacing="0.5 0.25 2.5"', extent="0 9 0 7 0 6", piece=None, appended=b""
    ):
        (tmp_path / "a.vti").write_bytes(
            f'<VTKFile type="ImageData" {file}><ImageData WholeExtent="{extent}" {grid}>'
            f'<Piece Extent="{piece or extent}">{data}</Piece></ImageData>'.encode()
            + appended
            + b"</VTKFile>"
        )
        return tmp_path / "a.vti"

    return written


@pytest.fixture(scope="module")
def vtk():
    xml = pytest.importorskip("vtkmodules.vtkIOXML")
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkImageData

    class Vtk:
        def write(self, path, values, cells, settings):
            image = vtkImageData()
            sizes = [size + cells for size in values.shape[::-1]] + [1] * (3 - values.ndim)
            image.SetExtent(-2, sizes[0] - 3, 3, sizes[1] + 2, 0, sizes[2] - 1)
            image.SetSpacing(0.5, 0.25, 2.5)
            data = image.GetCellData() if cells else image.GetPointData()
            for name, numbers in [("direction", np.ones((values.size, 3))), ("phase", values.ravel())]:
                converted = numpy_to_vtk(numbers, deep=True)
                converted.SetName(name)
                data.AddArray(converted)
            writer = xml.vtkXMLImageDataWriter()
            writer.SetInputData(image)
            writer.SetFileName(str(path))
            writer.SetBlockSize(64)
            writer.SetEncodeAppendedData(0)
            for setting in settings:
                getattr(writer, setting)()
            assert writer.Write()

        def read(self, path, name):
            reader = xml.vtkXMLImageDataReader()
            reader.SetFileName(str(path))
            reader.Update()
            image = reader.GetOutput()
            shape = [size - 1 for size in image.GetDimensions()[::-1] if size > 1]
            return vtk_to_numpy(image.GetCellData().GetArray(name)).reshape(shape), image.GetSpacing()[::-1]

    return Vtk()


@pytest.mark.parametrize(
    "mode", ["SetDataModeToAscii", "SetDataModeToBinary", "SetDataModeToAppended", "EncodeAppendedDataOn"]
)
@pytest.mark.parametrize("compressor", ["None", "ZLib", "LZ4", "LZMA"])
def test_every_encoding_that_vtk_writes(vtk, mode, compressor, tmp_path):
    dtypes = itertools.cycle(["u1", "i1", "i2", "u4", "i8", "f4", "f8"])
    choices = (
        ["UInt32", "UInt64"],
        ["LittleEndian", "BigEndian"],
        [True, False],
        [VOLUME, VOLUME[0], VOLUME[:4, :4, :8]],
    )
    for (header, order, cells, values), dtype in zip(itertools.product(*choices), dtypes, strict=False):
        settings = [
            mode,
            f"SetCompressorTypeTo{compressor}",
            f"SetHeaderTypeTo{header}",
            f"SetByteOrderTo{order}",
        ]
        vtk.write(path := tmp_path / "a.vti", values.astype(dtype), cells, settings)
        sample = micro.load_sample(path)
        assert sample.spacing == (2.5, 0.25, 0.5)[-values.ndim :]
        np.testing.assert_array_equal(sample.labels, values)
        box = (slice(1, -1),) * values.ndim
        np.testing.assert_array_equal(micro.load_sample(path, crop=box).labels, values[box])


def test_vtk_reads_our_fields_as_we_do(vtk, tmp_path):
    result = micro.solve(VOLUME, [1, 2, 3], spacing=(3, 2, 1), fields=True)
    micro.write_fields(path := tmp_path / "a.vti", VOLUME, result)
    (labels, spacing), sample = vtk.read(path, "label"), micro.load_sample(path)
    assert sample.spacing == spacing == (3, 2, 1)
    np.testing.assert_array_equal(sample.labels, labels)
    np.testing.assert_array_equal(vtk.read(path, "temperature_load_x")[0], result.fields.temperature[2])


def test_real_files_read_as_in_vtk(vtk, real_data):
    grains, fibres = (real_data / "micro" / name for name in ("grains20.vti", "fibres_oriented.vti"))
    np.testing.assert_array_equal(micro.load(grains), vtk.read(grains, "material")[0])
    np.testing.assert_array_equal(micro.load(fibres, threshold=128), vtk.read(fibres, "data")[0] >= 128)


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("way", ["raw", "together", "apart"])
def test_binary_arrays_of_other_writers(packed, way, write):
    data = zlib.compress(VOLUME.tobytes()) if packed else VOLUME.tobytes()
    header = np.array([1, VOLUME.nbytes, 0, len(data)] if packed else [len(data)], "<u4").tobytes()
    options = {"file": 'compressor="vtkZLibDataCompressor"' * packed}
    if way == "raw":
        body = 'format="appended" offset="0">'
        options["appended"] = b'<AppendedData encoding="raw">\n_' + header + data + b"\n</AppendedData>"
    else:
        parts = [header, data] if way == "apart" else [header + data]
        body = 'format="binary">' + b"".join(map(base64.encodebytes, parts)).decode()
    path = write(f'<CellData><DataArray Name="a" type="Int16" {body}</DataArray></CellData>', **options)
    sample = micro.load_sample(path)
    assert (sample.spacing, sample.unit) == ((2.5, 0.25, 0.5), None)
    np.testing.assert_array_equal(sample.labels, VOLUME)
    path.write_bytes(path.read_bytes().replace(b"0 7 0 6", b"0 7 0 7"))
    with pytest.raises(InputError, match="size that its extent needs"):
        micro.load_sample(path)


def test_which_array_is_the_image(write):
    two = array("a", VOLUME + 1) + array("b")
    with pytest.raises(InputError, match=r"holds a \(6, 7, 9\), b \(6, 7, 9\).*--array"):
        micro.load_sample(write(f"<CellData>{two}</CellData>"))
    for data, name in [
        (f"<CellData>{two}", "b"),
        (f'<CellData Scalars="b">{two}', None),
        (f"<CellData>{two}{array('material')}", None),
    ]:
        np.testing.assert_array_equal(
            micro.load_sample(write(f"{data}</CellData>"), array=name).labels, VOLUME
        )
    with pytest.raises(InputError, match="3 values for each voxel"):
        micro.load_sample(write(f"<CellData>{array('a', VOLUME.repeat(3), 3)}</CellData>"))


def test_hundreds_of_grains_are_not_a_scan(write):
    grains = np.arange(VOLUME.size).reshape(VOLUME.shape)
    np.testing.assert_array_equal(
        micro.load(write(f"<CellData>{array('material', grains)}</CellData>", grid="")), grains
    )
    with pytest.raises(InputError, match="grey-scale"):
        micro.load(write(f"<CellData>{array('data', grains)}</CellData>", grid=""))


def test_pieces_are_joined(write):
    left, right = (f"<CellData>{array('a', part)}</CellData>" for part in (VOLUME[..., :4], VOLUME[..., 4:]))
    path = write(f'{left}</Piece><Piece Extent="4 9 0 7 0 6">{right}', piece="0 4 0 7 0 6")
    np.testing.assert_array_equal(micro.load_sample(path).labels, VOLUME)
    with pytest.raises(InputError, match="part of its extent empty"):
        micro.load_sample(write(left, piece="0 4 0 7 0 6"))


def test_a_turned_grid_needs_a_spacing(write):
    path = write(f"<CellData>{array('a')}</CellData>", grid='Direction="0 -1 0 1 0 0 0 0 1"')
    with pytest.raises(InputError, match=r"turned.*--spacing"):
        micro.load_sample(path)
    assert micro.load_sample(path, spacing=1).shape == VOLUME.shape


def test_a_box_of_a_large_file_is_read_alone(write):
    block = zlib.compress(bytes(10**6))
    header = np.array([1000, 10**6, 0, *[len(block)] * 1000], "<u8").tobytes()
    path = write(
        '<CellData><DataArray Name="a" type="UInt8" format="appended" offset="0"/></CellData>',
        file='compressor="vtkZLibDataCompressor" header_type="UInt64"',
        extent="0 1000 0 1000 0 1000",
        appended=b'<AppendedData encoding="raw">_' + header + block * 1000 + b"</AppendedData>",
    )
    micro.load_sample(path, crop=":2,:2,:2")
    tracemalloc.start()
    shape = micro.load_sample(path, crop="500:550,:50,:50").shape
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shape == (50, 50, 50) and peak < 2e7
