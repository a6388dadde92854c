"""Campaigns, their files, and the command that simulates them."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from kappafold import InputError, origami

STORED = Path(__file__).parents[1] / "stored" / "campaign.h5"


def test_runs_and_labels_of_any_kind_survive_a_file(tmp_path):
    short = origami.Recording([0, 1], np.full((2, 1, 2), np.nan), ["tip"], "px")
    long = origami.Recording([0, 1, 3], np.ones((3, 2, 3)), drive=[1, 2, 3])
    labels = {"mass/g": [None, 2], "<script>": ["=1+1 \N{DEGREE SIGN}", None]}
    origami.Campaign([short, long], labels, [("m1", "m2")], ["m1"], {"by": "test"}).save(tmp_path / "c.h5")
    opened = origami.load_campaign(tmp_path / "c.h5")
    np.testing.assert_equal(
        dict(opened.labels), {"mass/g": [np.nan, 2], "<script>": ["=1+1 \N{DEGREE SIGN}", ""]}
    )
    assert (opened.edges, opened.clamped, opened.made_with) == ((("m1", "m2"),), ("m1",), {"by": "test"})
    for found, saved in zip(opened, (short, long), strict=True):
        np.testing.assert_equal(vars(found), vars(saved))
    with pytest.raises(InputError, match="already exists"):
        opened.save(tmp_path / "c.h5")


def test_picking_runs():
    campaign = origami.load_campaign(STORED)
    assert campaign.where(mass_g=[3, 4], position="h").runs == (campaign[2],)
    assert campaign[::-1].labels["mass_g"].tolist() == [16, 3, 16, 3]
    with pytest.raises(InputError, match="no label mass"):
        campaign.where(mass=3)
    with pytest.raises(InputError, match="one value for each of 4 runs"):
        origami.Campaign(campaign, {"mass_g": [1]})


def test_the_stored_campaign_opens_whole():
    campaign = origami.load_campaign(STORED)
    assert list(campaign.labels) == ["mass_g", "position", "frequency_hz", "amplitude_mm"]
    assert [run.positions.shape for run in campaign] == [(5, 28, 2)] * 4
    assert campaign[3].history[0]["payloads"] == [{"mass_g": 16, "at": "h"}]
    assert campaign[3].vertical[0, 6] < campaign[2].vertical[0, 6] - 10
    assert (len(campaign.edges), len(campaign.clamped), campaign.made_with["simulated"]) == (45, 4, True)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"format_version": 99}, "upgrade kappafold"),
        ({"kappafold_kind": "readout"}, "a campaign is needed"),
        ({}, "cut short"),
    ],
)
def test_newer_foreign_and_cut_files_are_refused(tmp_path, attributes, message):
    path = Path(shutil.copyfile(STORED, tmp_path / "c.h5"))
    with h5py.File(path, "r+") as file:
        file.attrs.update(attributes)
    if not attributes:
        path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match=message):
        origami.load_campaign(path)


def test_pieces_that_name_no_source_are_grouped_by_their_file(tmp_path):
    cut = [{"step": "between", "start_s": 0, "end_s": 2}]
    runs = [origami.Recording([0, 1], np.full((2, 1, 2), number), history=cut) for number in range(3)]
    origami.Campaign(runs, {"file": ["a.mp4", "b.mp4", "a.mp4"]}).save(tmp_path / "c.h5")
    first, second, third = (run.source for run in origami.load_campaign(tmp_path / "c.h5"))
    assert first == third != second


def test_a_small_file_that_claims_many_or_huge_runs_is_refused(tmp_path):
    origami.Campaign([origami.Recording(np.arange(9999), np.ones((9999, 9, 3)))]).save(
        path := tmp_path / "c.h5"
    )
    with h5py.File(path, "r+") as file:
        for number in range(1, 3000):
            file["runs"][str(number)] = file["runs/0"]
    with pytest.raises(InputError, match="far larger than the file"):
        origami.load_campaign(path)
    with h5py.File(path, "r+") as file:
        del file["runs/0/positions"]
        file["runs/0"].create_dataset("positions", (10**8, 28, 3), float, chunks=True)
    with pytest.raises(InputError, match="claims"):
        origami.load_campaign(path)


def test_the_command_writes_one_run_as_a_recording(cli, tmp_path):
    options = [
        "--mass",
        9,
        "--at",
        "H",
        "--frequency",
        2,
        "--duration",
        1,
        "--clamp",
        "bottom",
        "--view",
        "3d",
    ]
    [row] = cli("origami", "simulate", *options, "-o", tmp_path / "run.h5", "--json").json
    sheet, load = origami.miura(clamp="bottom"), origami.Payload(9, "h")
    expected = origami.simulate(sheet, origami.Sine(2, 4), payload=load, duration_s=1)
    np.testing.assert_array_equal(origami.load(tmp_path / "run.h5").positions, expected.positions)
    assert row["sag_mm"] == pytest.approx(origami.sag(sheet, load).largest_mm)
    assert row["natural_frequencies_hz"] == pytest.approx(origami.natural_frequencies(sheet, load, count=3))


def test_the_command_writes_a_grid_as_a_campaign(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("kappafold.origami.simulation.checkpoint.SAVE_EVERY_S", 0)
    options = ["--mass", "3..5", "--at", "a..b, m14", "--frequency", "1,2.5", "--duration", 0.2]
    assert "18 runs" in cli("origami", "simulate", *options, "-o", tmp_path / "grid.h5").out
    campaign = origami.load_campaign(tmp_path / "grid.h5")
    assert campaign.where(mass_g=4, frequency_hz=2.5).labels["position"].tolist() == ["a", "b", "m14"]
    assert [path.name for path in tmp_path.iterdir()] == ["grid.h5"]


def test_the_command_takes_sequences_and_signals(cli, tmp_path):
    (tmp_path / "log.csv").write_text("Time (s);Stroke\n0;0\n0,2;1,5\n0,4;-1\n")
    assert cli("origami", "simulate", "--signal", tmp_path / "log.csv", "-o", tmp_path / "a.csv").code == 0
    assert origami.load(tmp_path / "a.csv").drive[::5] == pytest.approx([0, 1.5, -1])
    assert cli("origami", "simulate", "--sequence", "4:2:0.4,6:1:0.6", "--json").json[0][
        "duration_s"
    ] == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--mass", "3,4"], 2, "campaign of 2 runs"),
        (["--mass", "heavy"], 2, "'heavy'"),
        (["--mass", "18..3"], 2, "must rise"),
        (["--frequency", "1..9999", "--amplitude", "1..9999"], 2, "sines, and the limit"),
        (["--mass", "1..9999", "--frequency", "1..9999", "--at", "a..h", "-o", "a.h5"], 2, "GB of memory"),
        (["--at", "z"], 2, "no point 'z'"),
        (["--frequency", 2, "--random", 1], 2, "Choose one drive"),
        (["--sequence", "4:2"], 2, "HZ:MM:S"),
        (["--size-mm", 100], 2, "go with --pattern"),
        (["--pattern", "missing.fold"], 2, "missing.fold"),
        (["-o", STORED], 2, "already exists"),
        (["--step", 0.001], 1, "diverged"),
    ],
)
def test_the_command_explains_faults(cli, options, code, message):
    ended = cli("origami", "simulate", *options)
    assert ended.code == code
    assert message in ended.err
