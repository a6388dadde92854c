"""Following given points, refusing what are no markers, and the drive's marker."""

import json

import av
import numpy as np
import pytest
from PIL import Image

from benchmarks import scenes
from kappafold import InputError, origami
from kappafold.origami.video.decode import View
from kappafold.origami.video.planes import PlaneReader
from kappafold.origami.video.search import Search
from tests.origami.footage import errors, film, grid, rms, shaken, small_video
from tests.origami.test_tracking_stream import streamed

QUICK = {"options": {"preset": "ultrafast"}}


def moving(*courses):
    """A recording of things whose places in each frame are x + iy."""
    places = np.transpose(np.broadcast_arrays(*courses)).astype(complex)
    points = np.where(np.isnan(places)[..., None], np.nan, np.stack([places.real, places.imag], axis=2))
    return origami.Recording(np.arange(len(places)) / 25, points, unit="px")


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    path = tmp_path_factory.mktemp("points") / "sheet.mp4"
    return path, small_video(shaken(frames=34), path, colour="purple")


@pytest.mark.parametrize("kind", ["glare", "blur", "rotation", "collisions", "exits", "hiding"])
def test_points_are_found_or_nan_and_never_elsewhere(tmp_path, kind):
    truth, in_view, radii = scenes.film(kind, 0, tmp_path / "scene.mp4", frames=30)
    run = origami.track(tmp_path / "scene.mp4", points=np.c_[truth[0].real, truth[0].imag].round())
    misses = abs(run.positions @ [1, 1j] - truth)
    assert not (misses > radii).any()
    assert np.isfinite(misses[in_view]).mean() > (0.6 if kind == "glare" else 0.95)
    assert np.nanmedian(misses) < 0.7


def test_rough_points_give_the_centres_in_their_own_order(sheet):
    path, truth = sheet
    points = truth.positions[0, [7, 0, 5]] + [(3, 1), (-2, 2), (0, -6)]
    run = origami.track(path, points=points)
    assert run.markers == ("m1", "m2", "m3")
    assert errors(run, truth.select(["m8", "m1", "m6"])).max() < 0.25
    np.testing.assert_array_equal(streamed(path, points=points).positions, run.positions)


def test_a_quartered_target_is_followed_by_its_middle(tmp_path):
    truth = scenes.film("patterns", 5, tmp_path / "scene.mp4", frames=8)[0]
    run = origami.track(tmp_path / "scene.mp4", points=np.c_[truth[0].real, truth[0].imag].round())
    assert abs(run.positions @ [1, 1j] - truth).max() < 1.2


def test_a_point_that_vanishes_takes_no_twin(tmp_path, caplog):
    t = np.arange(30)
    path = tmp_path / "run.mp4"
    small_video(moving(np.where(t < 12, 100 + 3 * t + 100j, np.nan), 150 + 125j, 290 - 5 * t + 80j), path)
    seen = np.isfinite(origami.track(path, points=[(100, 100)]).vertical[:, 0])
    np.testing.assert_array_equal(seen, t < 12)
    assert "Point 1 is lost or out of view in 60% of the frames, from 0.48 s" in caplog.text


def test_a_point_that_cannot_be_told_from_its_neighbours_is_given_up(tmp_path, caplog):
    jumps = np.random.default_rng(0).uniform(-40, 40, (16, 1, 2)) * (np.arange(16) > 0)[:, None, None]
    small_video(origami.Recording(np.arange(16) / 25, grid() + jumps, unit="px"), tmp_path / "run.mp4")
    assert np.isnan(origami.track(tmp_path / "run.mp4", points=grid()[[5]]).positions[10:]).all()
    assert "given up" in caplog.text


@pytest.mark.parametrize("pixels", ["yuv420p10le", "yuv422p", "yuv444p", "gbrp", "gbrp12le"])
def test_planes_are_those_of_ffmpegs_scaler(pixels):
    rgb = np.random.default_rng(0).integers(256, size=(3, 4, 3), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
    frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(format=pixels)
    read = PlaneReader(View((64, 48), np.eye(2), 1.0), Search())
    scaled = frame.reformat(format="yuv420p", **{"dst_color_range": "MPEG"} if "gbr" in pixels else {})
    for ours, theirs, step in zip(read(frame), read(scaled), (16, 8, 8), strict=False):
        middles = slice(step // 2, None, step), slice(step // 2, 4 * step, step)
        np.testing.assert_allclose(ours[middles].astype(int), theirs[middles], atol=2)


def test_points_are_those_of_the_picture_as_shown(tmp_path):
    motion = shaken(grid(1, 2), frames=5)
    path = film(motion, tmp_path / "run.mp4", turn=90, **QUICK)
    assert errors(origami.track(path, points=motion.positions[0].round()), motion).max() < 0.4


def test_a_campaign_finds_the_same_things_where_they_have_sagged(tmp_path, cli):
    truths = [
        small_video(shaken(grid() + np.array([0, sag]), frames=8), tmp_path / f"{sag}.mp4") for sag in (0, 14)
    ]
    (tmp_path / "runs.csv").write_text("file,mass_g\n0.mp4,3\n14.mp4,9\n")
    first, second = origami.read_sheet(tmp_path / "runs.csv", points=[(134, 76), (90, 120)], workers=1).runs
    assert errors(second, truths[1].select(["m2", "m5"])).max() < 0.25
    settings = json.loads(json.dumps(origami.settings_of(first)))
    np.testing.assert_array_equal(
        origami.read_run(tmp_path / "14.mp4", **settings).positions, second.positions
    )
    other = origami.read_run(tmp_path / "0.mp4", **settings | {"points": [(90, 76), (222, 76)]})
    assert errors(other, truths[0].select(["m1", "m4"])).max() < 0.25
    first.save(tmp_path / "first.h5")
    command = "origami", "track", tmp_path / "14.mp4", "--layout", tmp_path / "first.h5", "--force"
    for text in "134,76;90,120", "(134, 76), (90, 120)":
        assert cli(*command, "--points", text, "-o", tmp_path / "out.h5").code == 0
        np.testing.assert_array_equal(origami.load(tmp_path / "out.h5").positions, second.positions)
    assert "x and y of each point" in cli(*command, "--points", "134,76,90;120").err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": (90, 76)}, "pairs of x and y"),
        ({"points": []}, "pairs of x and y"),
        ({"points": ["12"]}, "pairs of x and y"),
        ({"points": [(90, np.nan)]}, "pairs of x and y"),
        ({"points": [(90, 240)]}, "outside the picture"),
        ({"points": [(90, 76)], "crop": "x=100:"}, "outside the crop"),
        ({"points": [(90, 76)], "markers": 2}, "one for each"),
        ({"points": [(90, 76), (92, 77)]}, "one thing at 90,76 and at 92,77"),
        ({"points": [(20, 20)]}, "no spot, corner or texture at 20,20"),
        ({"drive_colour": "lime"}, "too like"),
        ({"colour": "purple", "drive_colour": "green"}, "one marker of the drive's colour"),
    ],
)
def test_bad_options(sheet, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        origami.track(sheet[0], picture_folder=tmp_path, **options)


def test_markers_of_another_colour_are_offered_as_points(sheet, tmp_path):
    path, truth = sheet
    with pytest.raises(origami.MarkerCountError, match=r"--points.*Candidates: 1 at") as caught:
        origami.track(path, picture_folder=tmp_path)
    assert Image.open(caught.value.picture).size == (960, 720)
    offered = np.array(caught.value.candidates[:12])
    assert (np.linalg.norm(truth.positions[0, :, None] - offered, axis=2).min(axis=1) < 1).all()


@pytest.mark.parametrize(
    ("flaw", "rows", "columns"),
    [
        ("not compact", slice(20, 24), slice(20, 56)),
        ("too large", slice(20, 36), slice(20, 120)),
        ("cut by the edge", slice(20, 32), slice(0, 6)),
    ],
)
def test_clutter_of_the_markers_colour_is_refused(tmp_path, flaw, rows, columns):
    scene = np.full((240, 320, 3), 200)
    scene[rows, columns] = 40, 170, 60
    path = film(shaken(grid(1, 3), frames=4), tmp_path / "run.mp4", scene=scene, **QUICK)
    with pytest.raises(origami.MarkerCountError, match=flaw):
        origami.track(path, picture_folder=tmp_path)


def test_a_track_that_leaps_from_one_thing_to_another_is_refused(tmp_path):
    t = np.arange(24)
    small_video(moving(60 + t + 100j + 150 * (t > 11)), tmp_path / "run.mp4")
    with pytest.raises(origami.MarkerCountError, match="jumping about"):
        origami.track(tmp_path / "run.mp4", picture_folder=tmp_path)


@pytest.mark.parametrize(("colour", "ink", "way"), [("green", (40, 170, 60), -1j), ("dark", (20, 20, 20), 1)])
def test_a_marker_of_a_second_colour_is_the_drive(tmp_path, colour, ink, way):
    stroke = 8 * np.sin(np.arange(33))
    run = moving(100 + 100j + 0.5j * stroke, 144 + 100j + 0.5j * stroke, 60 + 180j + way * stroke)
    path = film(run, tmp_path / "run.mp4", ink=[ink, ink, (200, 30, 30)], **QUICK)
    tracked = origami.track(path, colour=colour, drive_colour="red")
    assert errors(tracked, run.select(["m1", "m2"])).max() < 0.4
    np.testing.assert_allclose(tracked.drive, stroke, atol=0.4)
    np.testing.assert_array_equal(streamed(path, colour=colour, drive_colour="red").drive, tracked.drive)
    scaled = origami.to_millimetres(tracked, between=["m1", "m2"], distance_mm=11)
    np.testing.assert_allclose(scaled.drive, stroke / 4, atol=0.1)


def test_the_rim_dot_of_a_real_disc_goes_round_an_ellipse(real_data):
    run = origami.track(real_data / "origami/video/dots_on_disc.mp4", points=[(202, 35), (198, 110)])
    rim = run.positions[np.isfinite(run.vertical[:, 0]), 0] - (198, 110)
    assert len(rim) > 0.98 * len(run.time_s) and np.ptp(rim, axis=0).min() > 140
    terms = np.c_[rim, rim**2, rim.prod(axis=1)]
    level = terms @ np.linalg.lstsq(terms, np.ones(len(rim)))[0]
    assert rms(np.hypot(*rim.T) * (1 - level**-0.5)) < 1


def test_real_pucks_collide_and_stay_apart(real_data):
    run = origami.track(real_data / "origami/video/two_pucks.mp4", points=[(6, 63), (155, 114)])
    places = run.positions @ [1, 1j]
    assert abs(np.diff(places, axis=0)).max() < 5 and abs(np.diff(places, axis=1)).min() > 15
    assert abs(places[-1] - [142 + 103j, 239 + 156j]).max() < 2


@pytest.mark.parametrize(
    ("name", "colour", "thing"),
    [
        ("dots_on_disc", "dark", (202, 35)),
        ("two_pucks", "bright", (6, 63)),
        ("green_block", "green", (298, 60)),
    ],
)
def test_real_clutter_is_refused_with_the_moving_thing_on_offer(real_data, tmp_path, name, colour, thing):
    with pytest.raises(origami.MarkerCountError, match="no markers") as caught:
        origami.track(real_data / f"origami/video/{name}.mp4", colour=colour, picture_folder=tmp_path)
    assert np.linalg.norm(np.subtract(caught.value.candidates, thing), axis=1).min() < 2
