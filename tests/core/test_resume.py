import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kappafold import InputError
from kappafold._core.resume import Store, file_state


def test_rows_come_back_exactly_and_only_for_their_settings(tmp_path):
    with Store(tmp_path / "store", {"tol": 1e-4}) as store:
        assert "a" not in store and not store.folder.exists()
        store["a"] = {"tensor": np.array([[0.1 + 0.2, math.inf]]), "steps": np.int64(3)}
        store["line\nbreak"] = "é\n"
        assert store["a"]["steps"] == 3
        store["b"] = 2
    with Store(tmp_path / "store", {"tol": 1e-4}) as store:
        assert store["a"] == {"tensor": [[0.1 + 0.2, math.inf]], "steps": 3}
        assert (store["line\nbreak"], store["b"]) == ("é\n", 2)
    assert "a" not in Store(tmp_path / "store", {"tol": 1e-5})


@pytest.mark.parametrize("filler", [b"", b"\0" * 9])
def test_rows_cut_off_anywhere_lose_only_the_end(tmp_path, filler):
    rows = {"a": [1.25, 100], "b": {"x": [12345]}, "c": 678}
    with Store(tmp_path, {}) as store:
        for key, row in rows.items():
            store[key] = row
    (log,) = tmp_path.iterdir()
    content = log.read_bytes()
    for length in range(len(content)):
        log.write_bytes(content[:length] + filler)
        with Store(tmp_path, {}) as store:
            kept = {key: store[key] for key in rows if key in store}
            assert kept.items() <= rows.items() and len(kept) >= content[:length].count(b"\n") - 1
            store["d"] = 4
        with Store(tmp_path, {}) as store:
            assert {key: store[key] for key in (*kept, "d")} == {**kept, "d": 4}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_and_a_kill_keep_what_was_stored(tmp_path):
    script = f"""
import os, resource
from kappafold import ComputationError
from kappafold._core.resume import Store
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
store = Store({str(tmp_path)!r}, 1)
store.write("small.bin", lambda path: path.write_bytes(b"whole"))
try:
    store.write("large.bin", lambda path: path.write_bytes(bytes(2000)))
except ComputationError:
    try:
        for number in range(1000):
            store[str(number)] = number
    except ComputationError as error:
        print(number, error, flush=True)
os.kill(os.getpid(), 9)
"""
    count, message = subprocess.run([sys.executable, "-c", script], capture_output=True).stdout.split(b" ", 1)
    assert str(tmp_path).encode() in message and int(count) > 50
    with Store(tmp_path, 1) as store:
        assert [store[str(number)] for number in range(int(count))] == list(range(int(count)))
        assert store.names("*.bin") == ["small.bin"]
        assert store.read("small.bin", Path.read_bytes) == b"whole"


def test_a_missing_or_refused_file_reads_as_none(tmp_path):
    def refuse(path):
        raise InputError("damaged")

    store = Store(tmp_path, 1)
    store.write("a.txt", lambda path: path.write_text("a"))
    assert store.read("b.txt", Path.read_text) is store.read("a.txt", refuse) is None
    assert Store(tmp_path, 2).read("a.txt", Path.read_text) is None


def test_discarding_spares_the_users_files(tmp_path):
    folder = tmp_path / "store"
    Store(folder, 2).write("a.txt", Path.touch)
    store = Store(folder, 1)
    store["a"] = 1
    (folder / "2024 notes.txt").touch()
    store.discard()
    assert "a" not in store and [file.name for file in folder.iterdir()] == ["2024 notes.txt"]
    (folder / "2024 notes.txt").unlink()
    store.discard()
    assert not folder.exists()


def test_the_state_of_a_folder_follows_its_files(tmp_path):
    (tmp_path / "slice.png").write_text("a")
    before = file_state(tmp_path)
    (tmp_path / "slice.png").write_text("ab")
    assert file_state(tmp_path) != before
