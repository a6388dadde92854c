"""Voxel sizes, names and missing slices of HDF5, DREAM.3D, .npz and .mat files."""

import json

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse

from kappafold import InputError, micro

VOLUME = np.random.default_rng(1).integers(0, 3, (6, 7, 9), dtype=np.uint8)
GRAINS = np.arange(VOLUME.size, dtype=np.int32).reshape(VOLUME.shape)
MICRONS = np.array([2.5, 0.25, 0.5])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.h5"


def nexus(file, z=None):
    group = file.create_group("entry/data")
    group.attrs.update(NX_class="NXdata", signal="data", axes=["z", "y", "x"])
    file["entry/dark"] = VOLUME
    group["data"] = h5py.SoftLink("/scan")
    for name, size, step in zip("zyx", VOLUME.shape, MICRONS, strict=True):
        group[name] = z if name == "z" and z is not None else 5 + step * np.arange(size + (name == "x"))
        group[name].attrs["units"] = np.bytes_("um")


def dimension_scales(file):
    for axis, (name, size, step) in enumerate(zip("zyx", VOLUME.shape, MICRONS, strict=True)):
        file[name] = step * 1e-3 * np.arange(size)
        file[name].attrs["units"] = "mm"
        file[name].make_scale(name)
        file["scan"].dims[axis].attach_scale(file[name])


@pytest.mark.parametrize(
    "describe",
    [
        lambda file: file["scan"].attrs.update(element_size_um=MICRONS.astype("f4")),
        lambda file: file.attrs.update(voxel_size=MICRONS * 1e3, unit="nm"),
        lambda file: file.create_dataset("spacing", data=MICRONS).attrs.update(units="micron"),
        nexus,
        dimension_scales,
    ],
)
def test_the_voxel_size_of_an_hdf5_file(describe, path):
    with h5py.File(path, "w") as file:
        file["scan"] = VOLUME
        describe(file)
    sample = micro.load_sample(path)
    assert (sample.spacing, sample.unit) == (pytest.approx(1e-6 * MICRONS), "m")
    np.testing.assert_array_equal(sample.labels, VOLUME)


@pytest.mark.parametrize(
    ("describe", "message"),
    [
        (lambda file: nexus(file, z=[0, 1, 2, 4, 5, 6]), "along z run from 1 to 2"),
        (lambda file: file["scan"].attrs.update(voxel_size=[1, 1, 5]), "which size is z's"),
        (lambda file: setattr(file["scan"].dims[0], "label", "time"), "called time"),
        (
            lambda file: file["scan"].attrs.update(
                axistags=json.dumps({"axes": [{"key": k} for k in "yxc"]})
            ),
            "called c",
        ),
    ],
)
def test_axes_that_need_a_spacing(describe, message, path):
    with h5py.File(path, "w") as file:
        file["scan"] = VOLUME
        describe(file)
    with pytest.raises(InputError, match=f"{message}.*--spacing"):
        micro.load_sample(path)
    assert micro.load_sample(path, spacing=1).shape == VOLUME.shape


def test_slices_that_were_never_written(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("scan", VOLUME.shape, "u1", chunks=(1, 7, 9))[:4] = VOLUME[:4]
        file.create_dataset("empty", VOLUME.shape, "u1")
        file.create_dataset("sparse", VOLUME.shape, "u1", chunks=(1, 7, 9), fillvalue=1)[0] = 0
        layout = h5py.VirtualLayout(VOLUME.shape, "u1")
        layout[:] = h5py.VirtualSource("part.h5", "scan", VOLUME.shape)
        file.create_virtual_dataset("virtual", layout)
    for name, message in [
        ("scan", "slice 4 was never"),
        ("empty", "slice 0"),
        ("virtual", "part.h5, which is missing"),
    ]:
        with pytest.raises(InputError, match=message):
            micro.load(path, array=name)
    np.testing.assert_array_equal(micro.load(path, array="scan", crop="z=:4"), VOLUME[:4])
    assert micro.load(path, array="sparse").sum() == 5 * 7 * 9
    with h5py.File(path.with_name("part.h5"), "w") as file:
        file["scan"] = VOLUME
    np.testing.assert_array_equal(micro.load(path, array="virtual"), VOLUME)


def test_the_end_of_a_path_names_an_array(path):
    with h5py.File(path, "w") as file:
        file.update({"a/scan": VOLUME, "b/scan": VOLUME + 1, "b/labels": GRAINS, "b/grey": GRAINS})
    assert micro.load_sample(path, array="Labels").history["array"] == "b/labels"
    for name, message in [
        ("scan", r"holds a/scan \(6, 7, 9\), b/scan \(6, 7, 9\)\."),
        ("grey", "378 levels"),
        ("can", "no array named"),
    ]:
        with pytest.raises(InputError, match=message):
            micro.load(path, array=name)


def write_dream3d(path, version, depth=6):
    dimensions, spacing = np.array([9, 7, depth]), MICRONS[::-1].astype("f4")
    with h5py.File(path, "w") as file:
        if version == 6:
            geometry = file.create_group("DataContainers/Volume")
            geometry.update({"_SIMPL_GEOMETRY/DIMENSIONS": dimensions, "_SIMPL_GEOMETRY/SPACING": spacing})
        else:
            geometry = file.create_group("DataStructure/Volume")
            geometry.attrs.update(_DIMENSIONS=dimensions, _SPACING=spacing, Units=np.uint32([6]))
        geometry["CellData/Phases"] = VOLUME[:depth, ..., None].astype("i4")
        geometry["CellData/FeatureIds"] = GRAINS[:depth, ..., None]
        geometry["CellData/EulerAngles"] = np.ones((depth, 7, 9, 3), "f4")
        geometry["Grain Data/Phases"] = np.ones((378, 1), "i4")
        geometry["Grain Data/EulerAngles"] = np.ones((378, 3), "f4")


@pytest.mark.parametrize(("version", "scale", "unit"), [(6, 1, None), ("NX", 1e-6, "m")])
def test_dream3d(version, scale, unit, tmp_path):
    write_dream3d(path := tmp_path / "a.dream3d", version)
    for name, labels in [(None, VOLUME), ("CellData/FeatureIds", GRAINS)]:
        sample = micro.load_sample(path, array=name, crop="x=:3")
        assert (sample.spacing, sample.unit) == (pytest.approx(scale * MICRONS), unit)
        np.testing.assert_array_equal(sample.labels, labels[..., :3])
    for name, message in [
        ("Grains", r"FeatureIds \(6, 7, 9, 1\), Phases"),
        ("EulerAngles", "3 values for each voxel"),
    ]:
        with pytest.raises(InputError, match=message):
            micro.load_sample(path, array=name)
    write_dream3d(path, version, depth=1)
    sample = micro.load_sample(path, array="Phases")
    assert (sample.shape, sample.spacing) == ((7, 9), pytest.approx(scale * MICRONS[1:]))


@pytest.mark.parametrize("suffix", ["npz", "vti"])
@pytest.mark.parametrize(("labels", "spacing"), [(VOLUME[0], (2, 1)), (VOLUME[..., :3] * 100, (1, 1, 3))])
def test_our_own_fields_file_reads_back(suffix, labels, spacing, tmp_path):
    result = micro.solve(labels, [1, 2, 3], spacing=spacing, fields=True)
    micro.write_fields(tmp_path / f"a.{suffix}", labels, result)
    sample = micro.load_sample(tmp_path / f"a.{suffix}")
    assert sample.spacing == spacing
    np.testing.assert_array_equal(sample.labels, labels)


@pytest.mark.parametrize(
    ("name", "save"), [("a.npz", lambda p, d: np.savez(p, **d)), ("a.mat", scipy.io.savemat)]
)
def test_a_voxel_size_beside_the_array(name, save, tmp_path):
    save(tmp_path / name, {"image": VOLUME, "voxelSize": MICRONS, "unit": "um"})
    sample = micro.load_sample(tmp_path / name)
    assert (sample.spacing, sample.unit) == (pytest.approx(1e-6 * MICRONS), "m")


def test_a_sparse_matlab_array(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"image": scipy.sparse.csc_array(VOLUME[0].astype(float))})
    np.testing.assert_array_equal(micro.load(tmp_path / "a.mat"), VOLUME[0])


def test_a_real_dream3d_file(real_data):
    sample = micro.load_sample(real_data / "micro" / "two_phase.dream3d", array="Phases")
    assert (sample.shape, sample.spacing, sample.unit) == ((10, 8, 13), pytest.approx((0.8,) * 3), None)
    assert np.unique(sample.labels).tolist() == [1, 2]
