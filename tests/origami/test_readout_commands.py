import csv

import pytest

from kappafold import origami
from tests.origami.toy_sheet import changed, toy_campaign, toy_run


def test_simulate_render_track_fit_predict(cli, tmp_path):
    drives, camera = [origami.Sine(2, 4)], origami.Camera()
    runs = origami.simulate_campaign(
        origami.miura(), masses_g=[3, 5, 7, 6], positions="d", drives=drives, duration_s=3, camera=camera
    )
    for number, run in enumerate(runs):
        path = tmp_path / f"{number}.mp4"
        origami.render(
            run, path, size=(320, 240), radius_px=4, noise=2, view_mm=(-30, -40, 250, 170), seed=number
        )
    (tmp_path / "runs.csv").write_text("File;Weight (g)\n0.mp4;3,0\n1.mp4;5,0\n2.mp4;7,0\n")
    stored = tmp_path / "readout.h5"
    assert (
        cli("origami", "fit", tmp_path / "runs.csv", "--markers", 28, "--trim", "1,0", "-o", stored).code == 0
    )
    (found,) = cli("origami", "predict", stored, tmp_path / "3.mp4", "--json").json
    assert (found["values"], found["unfamiliar"]) == ({"weight_g": pytest.approx(6, abs=0.1)}, [])


def test_fit_picks_runs_and_predict_goes_on_after_a_bad_file(cli, tmp_path):
    runs = toy_campaign([3, 6, 9, 12], [0, 1])
    names = ["=1+1" if place == "b" else "a" for place in runs.labels["position"]]
    origami.Campaign(runs, {**runs.labels, "position": names}).save(tmp_path / "runs.h5")
    stored, table = tmp_path / "readout.h5", tmp_path / "found.csv"
    fitted = cli("origami", "fit", tmp_path / "runs.h5", "--where", "mass_g=3,12", "-o", stored)
    assert "trained on 4 runs" in fitted.out and "frequency_hz" not in fitted.out
    files = {"pixels": changed(toy_run(), unit="px"), "good": toy_run(7, 1), "fast": toy_run(7, hz=6)}
    for name, run in files.items():
        run.save(tmp_path / f"{name}.h5")
    done = cli("origami", "predict", stored, *(tmp_path / f"{name}.h5" for name in files), "--csv", table)
    assert done.code == 2 and "pixels.h5: The recording does not match" in done.err
    assert "fast.h5 is unlike the training runs: it moves at 6 Hz" in done.err
    _, good, fast = csv.DictReader(table.read_text().splitlines())
    assert float(good["mass_g"]) == pytest.approx(7, abs=0.1) and good["position"] == "'=1+1"
    assert (good["unfamiliar"], fast["unfamiliar"]) == ("False", "True")
    windows = cli("origami", "predict", stored, tmp_path / "runs.h5", "--windows", "--json").json
    assert windows[2]["values"]["mass_g"] == pytest.approx([6] * len(windows[2]["time_s"]), abs=0.3)


def test_study_of_a_sheet_says_what_it_skipped_and_keeps_existing_files(cli, tmp_path):
    for mass in (2, 5, 9):
        toy_run(mass).save(tmp_path / f"{mass}.csv")
    (tmp_path / "runs.csv").write_text("file,load\n2.csv,2\n5.csv,5\n9.csv,9\n")
    command = ("origami", "study", tmp_path / "runs.csv", "--report", tmp_path / "study.html")
    (tmp_path / "study.json").write_text("mine")
    assert cli(*command).code == 2 and (tmp_path / "study.json").read_text() == "mine"
    done = cli(*command, "--force")
    assert done.code == 0 and "Skipped left or right: No column gives the position" in done.out
    assert (tmp_path / "study.html").exists()


@pytest.mark.parametrize(
    ("option", "value", "reason"),
    [
        ("--where", "mass_g=4", "No run has mass_g 4"),
        ("--where", "mass_g", "needs the form"),
        ("--where", "colour=red", "no label colour"),
        ("--labels", "colour", "no label colour"),
        ("--trim", "5 s", "must be numbers"),
    ],
)
def test_bad_options_are_explained(cli, tmp_path, option, value, reason):
    toy_campaign([3, 16]).save(tmp_path / "runs.h5")
    done = cli("origami", "fit", tmp_path / "runs.h5", option, value, "-o", tmp_path / "readout.h5")
    assert done.code == 2 and reason in done.err
