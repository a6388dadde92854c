"""`origami live` gives what `predict --windows` gives, from rows, files, videos and cameras."""

import io
import sys
import time

import av
import numpy as np
import pytest

from kappafold import origami
from kappafold.origami.live import live_estimates
from tests.origami.toy_beam import Beam
from tests.origami.toy_sheet import toy_run

BEAM = Beam(fps=250, ratios=())


class Trickle(io.RawIOBase):
    """A pipe that gives a few bytes at a time."""

    def __init__(self, text):
        self.source = io.BytesIO(text.encode())

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.source.readinto(memoryview(buffer)[:700])


@pytest.fixture
def pipe(monkeypatch):
    def feed(text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(trickle := Trickle(text))))
        return trickle.source

    return feed


@pytest.fixture(scope="module")
def beam(tmp_path_factory):
    """A stored readout, and a run with two blows."""
    path = tmp_path_factory.mktemp("live") / "beam.h5"
    origami.fit([BEAM.struck(mass) for mass in (0, 400, 900)], {"mass_g": [0, 400, 900]}).save(path)
    return path, origami.Signals(
        np.arange(1500) / 250, np.vstack([BEAM.struck(m, 1).values for m in (200, 700)])
    )


def check(lines, expected):
    assert [line["time_s"] for line in lines] == pytest.approx(expected.time_s, abs=1e-6)
    found = np.array([line["values"]["mass_g"] for line in lines], float)
    np.testing.assert_allclose(found, expected.values["mass_g"], rtol=1e-5)


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{t}\t{a}\n"),
        ("", "{a}\r\n"),
        ("Logger ready\nTime (ms);C1\n", "{ms};{comma}\n"),
        ("t,c1\n", "{t},{a}\n\n"),
        ("t,c1\r", "{t},{a}\r"),
        ("0417\n", "{t},{a}\n"),
    ],
)
def test_rows_give_what_follow_gives(cli, pipe, beam, head, line):
    path, run = beam
    cells = zip(run.time_s, run.values[:, 0], strict=True)
    lines = [line.format(t=t, ms=round(1e3 * t), a=a, comma=str(a).replace(".", ",")) for t, a in cells]
    pipe(head + "".join(lines[:900]) + "battery low\n" + "".join(lines[900:]).rstrip())
    check(cli("origami", "live", path, "-", "--json").json, origami.load_readout(path).follow(run))


def test_an_estimate_comes_before_the_later_rows_are_read(pipe, beam):
    path, run = beam
    source = pipe(text := "".join(f"{t},{a}\n" for t, a in zip(run.time_s, run.values[:, 0], strict=True)))
    first = next(live_estimates(origami.load_readout(path), "-"))
    assert first.values["mass_g"] == pytest.approx([200], abs=5) and source.tell() < 0.3 * len(text)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "No rows arrived"),
        ("t,c1\n0,1\n0.004,2\n", "ended before the first window"),
        ("t,strain\n0,1\n0.004,2\n", "lacks the channels c1"),
        ("t,c1\n" + "".join(f"{n / 100},1\n" for n in range(99)), "100 frames a second, not 250"),
        (
            "t,c1\n" + "".join(f"{n / 250},1\n" for n in range(99)) + "0.4,x\n",
            "Row 101 of the column c1 holds 'x'",
        ),
        ("1" * 2**21, "over 1,048,576 bytes"),
    ],
    ids=range(6),
)
def test_bad_rows_are_explained(cli, pipe, beam, text, reason):
    pipe(text)
    done = cli("origami", "live", beam[0], "-")
    assert done.code == 2 and reason in done.err


def test_a_missing_file_is_named(cli, beam):
    assert "There is no file gone.txt" in cli("origami", "live", beam[0], "gone.txt").err


def test_a_file_is_played_at_its_own_rate(cli, beam, tmp_path, monkeypatch):
    path, run = beam
    run.save(tmp_path / "run.csv")
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    monkeypatch.setattr(time, "monotonic", lambda: sum(waits))
    lines = cli("origami", "live", path, tmp_path / "run.csv").out.splitlines()
    assert lines[0].split() == ["time_s", "mass_g", "unfamiliar"] and len(lines) == 8
    assert sum(waits) == pytest.approx(run.time_s[-1])


def test_markers_come_as_rows_too(cli, pipe, tmp_path):
    (readout := origami.fit([toy_run(3), toy_run(16)], {"mass_g": [3, 16]})).save(tmp_path / "readout.h5")
    (run := toy_run(9)).select(run.markers[::-1]).save(tmp_path / "run.csv")
    pipe(text := (tmp_path / "run.csv").read_text())
    check(cli("origami", "live", tmp_path / "readout.h5", "-", "--json").json, readout.follow(run))
    pipe(text.replace("_mm", "_px"))
    assert "It is in px" in cli("origami", "live", tmp_path / "readout.h5", "-").err


def test_a_video_and_a_camera_are_tracked_and_scaled_as_in_training(cli, tmp_path, monkeypatch):
    for mass in 3, 16, 9:
        view = {"size": (320, 240), "radius_px": 4, "view_mm": (-30, -70, 180, 100)}
        origami.render(toy_run(mass, mm=2).between(0, 2.4), tmp_path / f"{mass}.mp4", **view)
    (tmp_path / "runs.csv").write_text("file,mass_g\n3.mp4,3\n16.mp4,16\n")
    runs = origami.read_sheet(tmp_path / "runs.csv", markers=6, scale="m1,m3,60", workers=1)
    (readout := origami.fit(runs, {"mass_g": [3, 16]})).save(path := tmp_path / "readout.h5")
    expected = readout.follow(origami.read_run(tmp_path / "9.mp4", **readout.settings))
    assert expected.values["mass_g"] == pytest.approx(9, abs=0.5)
    check(cli("origami", "live", path, tmp_path / "9.mp4", "--no-wait", "--json").json, expected)

    asked, open_file = [], av.open
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(
        av, "open", lambda name, _, **how: asked.append((name, how)) or open_file(tmp_path / "9.mp4")
    )
    check(cli("origami", "live", path, "7", "--camera-size", "320x240", "--json").json, expected)
    assert asked == [
        ("/dev/video7", {"format": "v4l2", "options": {"framerate": "25", "video_size": "320x240"}})
    ]
