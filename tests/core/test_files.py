import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import pytest

from kappafold import InputError
from kappafold._core.files import add_inputs, add_output, atomic_path, claim
from kappafold._core.jobs import run_jobs


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(path, text="new", force=True):
    with atomic_path(path, force=force) as temporary:
        temporary.write_text(text)


def other_names(folder):
    """Ways to spell data.txt."""
    Path("data.txt").write_text("precious")
    Path("sub").mkdir()
    Path("link.txt").symlink_to("data.txt")
    Path("here").symlink_to(".")
    os.link("data.txt", "hard.txt")
    names = ["data.txt", folder / "data.txt", "sub/../data.txt", "link.txt", "here/data.txt", "hard.txt"]
    return names + ["DATA.TXT"] * Path("DATA.TXT").exists()


def test_a_failed_write_names_the_file_and_leaves_only_the_old_one(folder):
    write("table.csv", "old")
    with pytest.raises(InputError, match="--force"):
        write("table.csv", force=False)
    for failure in (OSError(errno.ENOSPC, "full"), OSError("8 requested and 0 written")):
        with pytest.raises(OSError, match=r"table\.csv"), atomic_path("table.csv", force=True) as temporary:
            temporary.write_text("half")
            raise failure
    assert [each.read_text() for each in folder.iterdir()] == ["old"]


def test_an_output_is_never_an_input_under_any_name(folder):
    names = other_names(folder)
    for output in names:
        for source in names:
            with pytest.raises(InputError, match="is an input"), claim(output, inputs=[source], force=True):
                pass
            with claim(output, force=True), pytest.raises(InputError, match="is an input"):
                add_inputs([source])
            with claim(inputs=[source], force=True), pytest.raises(InputError, match="is an input"):
                write(output)
    assert Path("data.txt").read_text() == "precious"
    write("data.txt")


def test_two_outputs_never_share_a_name(folder):
    pairs = [("data.txt", name) for name in other_names(folder)]
    for one, other in [*pairs, ("new.txt", "here/new.txt"), ("new.txt", "sub/../new.txt")]:
        with claim(one, force=True), pytest.raises(InputError, match="same name"):
            add_output(other, force=True)


def test_a_claim_reaches_into_jobs():
    write("input.txt")
    with claim("output.txt", inputs=["input.txt"], force=True):
        list(run_jobs(write, [Path("output.txt").resolve()], workers=2))
        with pytest.raises(InputError, match="is an input"):
            list(run_jobs(write, ["input.txt"], workers=2))


def test_a_second_thread_is_refused(folder):
    with claim("out.txt", force=False), ThreadPoolExecutor(1) as other:
        with pytest.raises(InputError, match="being written"):
            other.submit(write, "out.txt").result()
        write("out.txt")
    assert [file.name for file in folder.iterdir()] == ["out.txt"]


@pytest.mark.parametrize("links", [True, False])
def test_of_two_writers_without_a_claim_the_slower_one_replaces_nothing(folder, monkeypatch, links):
    def no_links(*_):
        raise PermissionError

    if not links:
        monkeypatch.setattr(Path, "hardlink_to", no_links)
    with pytest.raises(InputError, match="already exists"), atomic_path("out.txt", force=False) as slower:
        slower.write_text("slower")
        write("out.txt", "quicker", force=False)
    assert [file.read_text() for file in folder.iterdir()] == ["quicker"]


def test_a_second_process_is_refused_until_the_first_is_killed(folder):
    script = """
from kappafold._core.files import atomic_path, claim
with claim("out[1].txt", force=False), atomic_path("out[1].txt", force=False) as temporary:
    temporary.write_text("half")
    print(flush=True)
    input()
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        with pytest.raises(InputError, match="being written"):
            write("out[1].txt")
        first.kill()
    write("out[1].txt", force=False)
    assert [file.name for file in folder.iterdir()] == ["out[1].txt"]


def test_a_drive_without_locks_and_the_longest_name_can_be_written(folder, monkeypatch):
    def no_locks(lock):
        raise OSError(errno.ENOLCK, "No locks available")

    write("é" * 125 + ".txt")
    monkeypatch.setattr(filelock.FileLock, "acquire", no_locks)
    with claim("out.txt", force=False):
        write("out.txt")
    assert len(list(folder.iterdir())) == 2


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_replaced():
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="a pipe"):
        write("pipe")
