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


def test_a_readout_fitted_in_python_tracks_new_videos_as_its_own_were(cli, tmp_path):
    for mass in 3, 16, 9:
        view = {"size": (320, 240), "radius_px": 4, "colour": "blue", "view_mm": (-30, -70, 180, 100)}
        origami.render(toy_run(mass, mm=2).between(0, 2), tmp_path / f"{mass}.mp4", **view)
    (tmp_path / "runs.csv").write_text("file,mass_g\n3.mp4,3\n16.mp4,16\n")
    from_sheet = origami.read_sheet(tmp_path / "runs.csv", markers=6, colour="blue", scale="m1,m3,60")
    tracked = [origami.track(tmp_path / f"{mass}.mp4", markers=6, colour="blue") for mass in (3, 16)]
    for runs in from_sheet, tracked:
        origami.fit(runs, {"mass_g": [3, 16]}).save(tmp_path / "readout.h5", force=True)
        [found] = cli("origami", "predict", tmp_path / "readout.h5", tmp_path / "9.mp4", "--json").json
        assert found["values"]["mass_g"] == pytest.approx(9, abs=0.3)


def test_json_has_an_object_for_each_run_and_each_failure(cli, tmp_path):
    toy_campaign([3, 16]).save(runs := tmp_path / "runs.h5")
    [fitted] = cli("origami", "fit", runs, "-o", tmp_path / "readout.h5", "--json").json
    assert fitted["targets"] == [{"name": "mass_g", "levels": [3, 16], "is_class": False, "is_series": False}]
    assert (fitted["runs"], fitted["held_out_error"], fitted["flaws"]) == (2, {"mass_g": None}, [])
    done = cli("origami", "predict", tmp_path / "readout.h5", tmp_path / "missing.h5", runs, "--json")
    missing, light, _ = done.json
    assert done.code == 2 and "missing.h5" in missing["failure"] and "1 of 3 inputs failed" in done.err
    assert (light["file"], light["values"]) == (f"{runs}, run 1", {"mass_g": pytest.approx(3, abs=0.1)})


@pytest.mark.parametrize(
    "line",
    [
        "fit runs.h5 -o runs.h5",
        "fit runs.csv -o 3.h5",
        "predict readout.h5 9.csv --csv 9.csv",
        "predict readout.h5 9.csv --csv readout.h5",
        "study runs.csv --report runs.csv",
        "study runs.csv --report 9.csv",
        "study runs.json --report runs.html",
        "study runs.h5 --keep runs.h5",
        "study runs.csv --keep 3.h5",
        "study runs.h5 --keep study.json",
        "simulate --signal log.csv -o log.csv",
    ],
)
def test_no_output_replaces_an_input_or_another_output(cli, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    runs = toy_campaign([3, 9, 16])
    for saved, name in zip(
        [runs, runs, *runs], ["runs.h5", "runs.json", "3.h5", "9.csv", "16.h5"], strict=True
    ):
        saved.save(name)
    origami.fit(runs, {"mass_g": [3, 9, 16]}).save("readout.h5")
    (tmp_path / "runs.csv").write_text("file,mass_g\n3.h5,3\n9.csv,9\n16.h5,16\n")
    (tmp_path / "log.csv").write_text("time_s,stroke\n0,0\n0.2,1\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = cli("origami", *line.split(), "--force")
    assert done.code == 2 and ("is an input" in done.err or "same name" in done.err)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
