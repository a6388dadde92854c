"""Stored files that are damaged, or claim more than they hold."""

import re
import shutil
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest

from kappafold import InputError, TooLargeError, micro, origami
from kappafold._core import memory
from kappafold._core.stored import open_checked, open_stored, write_stored

STORED = Path(__file__).parents[1] / "stored"


def read_dataset(path):
    with micro.open_dataset(path) as data:
        return list(data), data.tensors(5), data.descriptors


def resume_training(path):
    return micro.train(STORED / "dataset.h5", path.with_suffix(""), model="fraction", steps=400)


READERS = {
    "dataset.h5": read_dataset,
    "hybrid-model.h5": lambda path: micro.load_model(path),
    "model.checkpoint": resume_training,
    "surrogate-model.h5": lambda path: micro.predict(np.eye(32, dtype=int), [1, 2], model=path),
    "recording.h5": lambda path: origami.load(path),
    "campaign.h5": lambda path: origami.load_campaign(path),
    "readout.h5": lambda path: origami.load_readout(path),
}


@pytest.mark.parametrize("name", READERS)
def test_an_array_that_claims_more_than_the_file_holds_is_refused_unread(tmp_path, name):
    arrays = []
    with h5py.File(STORED / name) as file:
        file.visititems(lambda where, item: arrays.append(where) if isinstance(item, h5py.Dataset) else None)
    READERS[name](Path(shutil.copy(STORED / name, tmp_path)))
    for number, where in enumerate(arrays[:: max(1, len(arrays) // 6)]):
        path = Path(shutil.copy(STORED / name, tmp_path / f"{number}-{name}"))
        with h5py.File(path, "r+") as file:
            old = file.pop(where)
            file.create_dataset(where, (2**26,), old.dtype, chunks=True)
        tracemalloc.start()
        try:
            with pytest.raises(InputError, match="does not hold"):
                READERS[name](path)
            assert tracemalloc.get_traced_memory()[1] < 2**25
        finally:
            tracemalloc.stop()


def test_a_real_array_is_refused_only_if_it_cannot_fit(tmp_path, monkeypatch):
    with write_stored(tmp_path / "a.h5", "test", 1, {}, force=False) as file:
        file.create_dataset("zeros", data=np.zeros(10**7), chunks=10**7, compression=9)
    with open_stored(tmp_path / "a.h5", "test", 1) as file:
        assert file["zeros"].shape == (10**7,)
        monkeypatch.setattr(memory, "available_bytes", lambda: 10**7)
        with pytest.raises(TooLargeError, match=r"a\.h5"):
            file["zeros"]


def with_a_damaged_type(path):
    """Damage each type of variable length in turn, so that it is neither text nor a sequence."""
    content = path.read_bytes()
    places = [found.start() + 1 for found in re.finditer(rb"[\x19\x29\x39][\0\1][\0\1]\0\x10\0\0\0", content)]
    for at in places:
        path.write_bytes(content[:at] + b"\x0f" + content[at + 1 :])
        yield at
    assert len(places) >= 5


def test_a_damaged_type_is_refused_before_it_crashes_hdf5(tmp_path):
    text, path = h5py.string_dtype(), tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        file.attrs["kappafold_kind"] = ""
        file.create_group("scan").attrs["signal"] = "image"
        file.create_dataset("scan/image", data=np.eye(8, dtype="u1")).attrs["axes"] = ["y", "x"]
        file.create_dataset("rows", data=np.array([(1, ("a", "b"))], [("n", int), ("names", text, 2)]))
        file.create_dataset("ragged", (1,), h5py.vlen_dtype(int))[0] = [1, 2]

    def read_all():
        with open_checked(path) as file:
            return dict(file.attrs), [
                dict(file[name].attrs) for name in ("scan", "scan/image", "rows", "ragged")
            ]

    read_all()
    assert micro.load(path).shape == (8, 8)
    for _ in with_a_damaged_type(path):
        for read in read_all, lambda: micro.load(path):
            with pytest.raises(InputError):
                read()
