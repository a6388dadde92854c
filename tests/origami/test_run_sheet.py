import json
import shutil

import numpy as np
import openpyxl
import pytest

from kappafold import InputError, origami
from kappafold.origami.io import track_cache as cache
from tests.origami.footage import grid, shaken, small_video

pytest_plugins = ["tests.cluster"]

CLEAN = "file,mass_g,position\nclips/a.mp4,3,a\nclips/b.mp4,4.5,h\n"
POSTS = np.array([[25.0, 215.0], [295.0, 215.0]])


def scene(sag):
    sheet = shaken(grid() + np.outer(np.arange(12) % 4, [0, sag]), frames=25).positions
    return np.concatenate([sheet, np.tile(POSTS, (25, 1, 1))], axis=1)


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """Two runs with two fixed posts. In the second the sheet sags, and the camera has moved."""
    folder = tmp_path_factory.mktemp("filmed")
    moved = (scene(9) @ [1, 1j]) * 0.97 * np.exp(0.02j) + 9 - 6j
    for name, points in ("a", scene(0)), ("b", np.stack([moved.real, moved.imag], axis=2)):
        small_video(origami.Recording(np.arange(25) / 25, points, unit="px"), folder / f"{name}.mp4")
    return folder


@pytest.fixture
def read(filmed, tmp_path):
    shutil.copytree(filmed, tmp_path / "clips")

    def read_text(text=CLEAN, **options):
        (tmp_path / "runs.csv").write_text(text, encoding="utf-8")
        return origami.read_sheet(tmp_path / "runs.csv", **options)

    return read_text


def test_runs_share_names_frame_and_scale(read, tmp_path):
    campaign = read(scale=("m13", "m14", 135), reference="m13,m14")
    for run, sag in zip(campaign, (0, 9), strict=True):
        assert run.unit == "mm"
        np.testing.assert_allclose(run.positions, scene(sag) / 2, atol=0.1)
    settings = json.loads(json.dumps(origami.settings_of(campaign[0])))
    np.testing.assert_allclose(
        origami.read_run(tmp_path / "clips/b.mp4", **settings).positions, campaign[1].positions
    )


def test_a_run_keeps_its_settings_however_it_was_made(read, tmp_path):
    tracked = origami.track(tmp_path / "clips/a.mp4", colour="#20b040", crop="y=20:", fps=50)
    run = origami.fill_gaps(origami.to_millimetres(tracked, between=["m13", "m14"], distance_mm=135), 0.1)
    run.save(tmp_path / "a.h5")
    for same in run, read("file\na.h5\n")[0]:
        settings = origami.settings_of(same)
        assert (settings["crop"], settings["fps"], settings["max_gap_s"]) == ("y=20:", 50, 0.1)
        np.testing.assert_allclose(
            origami.read_run(tmp_path / "clips/a.mp4", **settings).positions, run.positions
        )
    assert origami.settings_of(read("file,fps\nclips/a.mp4,50\nclips/b.mp4,100\n")[0])["fps"] is None


def test_a_prepared_run_can_be_read_again_with_its_own_settings(read, tmp_path):
    run = read(scale="m13,m14,135", reference="m13,m14")[1]
    run.save(tmp_path / "b.h5")
    again = origami.read_run(tmp_path / "b.h5", **origami.settings_of(run) | {"fps": 240})
    np.testing.assert_array_equal(again.time_s, run.time_s)
    np.testing.assert_array_equal(again.positions, run.positions)


def test_settings_from_the_first_release_still_track(read, tmp_path):
    stored = {
        "markers": 12,
        "colour": "green",
        "fps": None,
        "crop": "0,0,320,200",
        "scale": None,
        "reference": [],
    }
    run = origami.Recording([0], [grid()], history=[{"step": "prepare", "settings": stored}])
    assert len(origami.read_run(tmp_path / "clips/a.mp4", **origami.settings_of(run)).markers) == 12


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffTests, May;;\r\n;;\r\nFile;Mass (g);POSITION\r\nclips\\a.mp4;3;a\r\n\r\nCLIPS\\B.MP4;4,5;h\r\n",
        "Video\tmass [g]\t Position \nC:\\Users\\kim\\clips\\a.mp4\t3 g\ta\n.\\clips\\b.mp4\t4.5g\t h\n",
        'sep=,\n,mass_g,file,position,\n,3,"clips/a.mp4",a,\n,"4,5",/home/kim/clips/b.mp4,h,\n',
    ],
)
def test_a_sheet_as_people_save_it(read, text):
    campaign = read(text)
    assert list(campaign.labels) == ["file", "mass_g", "position"]
    assert (campaign.labels["mass_g"].tolist(), campaign.labels["position"].tolist()) == (
        [3, 4.5],
        ["a", "h"],
    )
    assert [run.history[0]["file"][-5:] for run in campaign] == ["a.mp4", "b.mp4"]


def test_a_workbook_of_tracker_files(tmp_path):
    (tmp_path / "1.csv").write_text("t,a_x,a_y,b_x,b_y\n0,1,2,3,4\n")
    (tmp_path / "2.csv").write_text("b_x,b_y,a_x,a_y\n3,4,1,2\n")
    book = openpyxl.Workbook()
    for row in (
        ["Runs"],
        [],
        ["File", "Mass (g)", "Side", "FPS"],
        ["1.csv", 3, "Left"],
        ["2.csv", None, "left", 30],
    ):
        book.active.append(row)
    book.save(tmp_path / "runs.xlsx")
    campaign = origami.read_sheet(tmp_path / "runs.xlsx")
    np.testing.assert_array_equal(campaign.labels["mass_g"], [3, np.nan])
    np.testing.assert_array_equal(campaign[0].positions, campaign[1].positions)
    assert campaign.labels["side"].tolist() == ["Left", "Left"]


def test_parts_of_a_video_with_a_shaker_log(read, tmp_path):
    (tmp_path / "log.csv").write_text("Time (ms);Volts;Remarks\n0;0;on\n2000;20,0;\n")
    rows = "clips/a.mp4,2,0,0.4,log.csv,-0.5\nclips/A.mp4,4,0.4,,log.csv,0.6\n"
    campaign = read("file,frequency_hz,start_s,end_s,shaker_log,log_offset_s\n" + rows)
    first, second = campaign
    assert (len(first.time_s), len(second.time_s), len(set(campaign.labels["file"]))) == (10, 15, 1)
    assert first.source == second.source != read()[1].source
    np.testing.assert_allclose(first.drive, 10 * (first.time_s + 0.5))
    np.testing.assert_allclose(second.drive[6:], 10 * (second.time_s[6:] - 0.6))
    assert np.isnan(second.drive[:5]).all()


def test_all_faults_are_listed_by_row(read):
    text = (
        "Title\nfile,mass_g,start_s,end_s\nclips/a.mp4,heavy,,\n\nclips/c.mp4,3,,\n,4,,\nclips/b.mp4,5,2,1\n"
    )
    with pytest.raises(InputError) as caught:
        read(text + "clips/A.mp4,6,,\n")
    assert [line[:27] for line in str(caught.value).split("\n")[1:]] == [
        "  row 3: mass_g holds 'heav",
        "  row 5: There is no file c",
        "  row 6: It names no file. ",
        "  row 7: start_s is 2 and e",
        "  row 8: It repeats clips/A",
    ]


def test_faults_of_the_videos_are_listed_too(read, tmp_path):
    (tmp_path / "clips/c.mp4").write_text("not a video")
    small_video(shaken(frames=5), tmp_path / "clips/d.mp4")
    with pytest.raises(
        InputError, match=r"(?s)row 2: end_s is 9.*row 3: .*as a video.*row 4: .*shows 12.*d-found"
    ):
        read("file,end_s\nclips/a.mp4,9\nclips/c.mp4,\nclips/d.mp4,\n", markers=14)


def test_only_new_changed_or_damaged_tracks_are_made_again(read, tmp_path, monkeypatch):
    tracked, search_video = [], cache.search_video
    monkeypatch.setattr(
        cache, "search_video", lambda *job: tracked.append(job[0].path.stem) or search_video(*job)
    )

    def interrupt(stage, done):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        read(workers=1, progress=interrupt)
    whole = read()
    np.testing.assert_array_equal(read(max_gap_s=0.1)[1].positions, whole[1].positions)
    assert tracked == ["a", "b"]
    next((tmp_path / "kappafold-tracks").glob("*-a-*")).write_text("cut")
    shutil.copyfile(tmp_path / "clips/a.mp4", tmp_path / "clips/b.mp4")
    np.testing.assert_array_equal(read(workers=1)[1].positions, whole[0].positions)
    assert read(fps=50, workers=1)[0].fps == pytest.approx(50) and tracked == ["a", "b"] * 3


def test_a_cluster_needs_no_shared_disk(read, tmp_path, cluster, monkeypatch):
    here, run_jobs = read(), cache.run_jobs

    def out_of_reach(function, items, **options):
        items = list(items)
        (tmp_path / "clips").rename(tmp_path / "hidden")
        outcomes = list(run_jobs(function, items, **options))
        (tmp_path / "hidden").rename(tmp_path / "clips")
        yield from outcomes

    monkeypatch.setattr(cache, "run_jobs", out_of_reach)
    for local, remote in zip(here, read(scheduler=cluster.address, cache=tmp_path / "other"), strict=True):
        np.testing.assert_array_equal(remote.positions, local.positions)
    with pytest.raises(InputError, match="shows 14 markers"):
        read(scheduler=cluster.address, markers=20)
    assert next((tmp_path / "kappafold-tracks").glob("a-found-*.png")).stat().st_size > 1000
