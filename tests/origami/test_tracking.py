import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageCms

from kappafold import InputError, origami
from kappafold.origami.video import blobs
from tests.origami.footage import SIZE, errors, film, grid, interlaced, rms, shaken, small_video

SHORT = shaken(frames=8)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "run.mp4"
    return path, small_video(shaken(), path)


def test_hue_score_is_its_formula():
    u, v = np.random.default_rng(0).integers(16, 241, (2, 9, 70), dtype=np.uint8)
    hue, score = np.array([-0.6, -0.8]), np.empty((7, 65), np.uint8)
    blobs.hue_score(u, v, 5, 2, hue, score)
    du, dv = u[2:, 5:] - 128.0, v[2:, 5:] - 128.0
    expected = np.maximum(0, hue[0] * du + hue[1] * dv - 0.6 * abs(hue[0] * dv - hue[1] * du))
    np.testing.assert_allclose(score, expected, atol=4)


def test_a_clean_clip_is_within_a_tenth_of_a_pixel(tmp_path):
    truth = shaken()
    tracked = origami.track(film(truth, tmp_path / "run.mp4"), markers=12)
    assert (tracked.unit, tracked.up, tracked.markers) == ("px", "-y", truth.markers)
    assert np.isfinite(tracked.positions).all() and rms(errors(tracked, truth)) < 0.1
    np.testing.assert_allclose(tracked.time_s, truth.time_s, atol=1e-9)


@pytest.mark.parametrize(
    "colour", ["green", "Red", "#2040e0", "255,140,0", (200, 0, 200), "yellow", "dark", "bright"]
)
def test_any_colour(tmp_path, colour):
    truth = small_video(SHORT, tmp_path / "run.mp4", colour=colour, noise=2, lighting=0.4)
    assert errors(origami.track(tmp_path / "run.mp4", colour=colour), truth).max() < 0.4


@pytest.mark.parametrize("paper", [(205, 200, 195), (175, 205, 175)], ids=["white", "green cast"])
def test_markers_on_the_edge_of_creased_paper(tmp_path, paper):
    scene = np.full((*SIZE[::-1], 3), 50.0)
    scene[76:164, 90:222] = paper
    scene[:, 134:178] *= 0.8
    scene[10:50, 10:60] = (200, 30, 30)
    tracked = origami.track(film(SHORT, tmp_path / "run.mp4", scene=scene))
    assert np.isfinite(tracked.positions).all() and rms(errors(tracked, SHORT)) < 0.5


def test_no_swap_at_6_hz_with_blur_occlusion_and_a_stray(tmp_path):
    motion = shaken(frames=100, frequency_hz=6, amplitude=30)
    assert np.abs(np.diff(motion.positions, axis=0)).max() > 44 * 0.9
    truth = small_video(motion, tmp_path / "run.mp4", blur=0.3, occlusion=0.1, strays=1, noise=2)
    missed = errors(origami.track(tmp_path / "run.mp4", markers=12), truth)
    assert np.nanmax(missed) < 6 and rms(missed) < 0.7 and 0.03 < np.isnan(missed).mean() < 0.2


def test_an_unseen_marker_is_nan(tmp_path):
    points = shaken().positions.copy()
    points[:9, 0] = points[12:20, 5] = points[22:25] = np.nan
    truth = small_video(origami.Recording(np.arange(30) / 25, points, unit="px"), tmp_path / "run.mp4")
    tracked = origami.track(tmp_path / "run.mp4", markers=12)
    np.testing.assert_allclose(tracked.positions, truth.positions, atol=0.2)
    summary = origami.quality(tracked)
    np.testing.assert_allclose(summary.seen[[0, 1, 5]], [18 / 30, 27 / 30, 19 / 30])
    np.testing.assert_allclose(summary.longest_gap_s[[0, 1, 5]], [0.36, 0.12, 0.32])


@pytest.mark.parametrize(("turn", "mirror"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_rotation_tags_and_crop(tmp_path, turn, mirror):
    path = film(SHORT, tmp_path / "run.mov", turn=turn, mirror=mirror)
    top_row = origami.track(path, crop=(60, 50, 200, 48))
    assert errors(top_row, SHORT.select(["m1", "m2", "m3", "m4"])).max() < 0.3
    np.testing.assert_array_equal(origami.track(path, crop="x=60:-60,y=50:98").positions, top_row.positions)
    with pytest.raises(InputError, match="is an input"):
        origami.overlay(path, top_row, path, force=True)
    origami.overlay(path, top_row, tmp_path / "names.png")
    picture = np.asarray(Image.open(tmp_path / "names.png"), int)
    x, y = (SHORT.positions[0, -1] * picture.shape[1] / SIZE[0]).astype(int)
    assert picture[y, x, 1] > picture[y, x, 0] + 80


def test_variable_frame_rate_and_its_override(tmp_path):
    time_s = np.array([0, 33, 66, 130, 150, 190, 300, 333]) / 1000
    path = film(origami.Recording(time_s + 2, SHORT.positions), tmp_path / "run.mp4")
    tracked = origami.track(path)
    np.testing.assert_allclose(tracked.time_s, time_s, atol=1e-9)
    assert tracked.history[0]["notes"] == []
    np.testing.assert_allclose(origami.track(path, fps=240).time_s, np.arange(8) / 240)
    frames = np.array([0, 1, 2, 5, 6, 7, 9, 10])
    dropped = film(origami.Recording(frames / 30, SHORT.positions), tmp_path / "dropped.mp4")
    np.testing.assert_allclose(origami.track(dropped, fps=240).time_s, frames / 240)


@pytest.mark.parametrize(
    ("name", "video"),
    [
        ("run.mkv", {"pixels": "yuv444p"}),
        ("run.mov", {"pixels": "yuv420p10le"}),
        ("run.avi", {"tick": Fraction(1, 25)}),
        ("run.avi", {"codec": "mjpeg", "pixels": "yuvj422p", "tick": Fraction(1, 25)}),
        ("run.ts", {}),
    ],
)
def test_other_containers_and_pixel_formats(tmp_path, name, video):
    tracked = origami.track(film(SHORT, tmp_path / name, **video))
    assert rms(errors(tracked, SHORT)) < 0.2 and tracked.history[0]["notes"] == []
    np.testing.assert_allclose(tracked.time_s, SHORT.time_s, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "pixels", "first_field", "codec"),
    [
        ("run.mov", "yuv422p", "tff", "libx264"),
        ("run.mkv", "yuv422p10le", "bff", "libx264"),
        ("run.ts", "yuv420p", "bff", "mpeg2video"),
        ("run.h264", "yuv420p", "tff", "libx264"),
    ],
)
def test_interlaced_video_gives_the_instants_of_its_first_fields(tmp_path, name, pixels, first_field, codec):
    fields = shaken(frames=20, frequency_hz=2, amplitude=25)
    source = film(fields, tmp_path / "fields.mkv", pixels="yuv444p")
    path = interlaced(source, tmp_path / name, pixels, first_field, codec)
    np.testing.assert_allclose(origami.track(path, fps=25).positions, fields.positions[::2], atol=0.6)


@pytest.mark.parametrize(
    "matrix", [10, 12, 14], ids=["BT.2020 constant luminance", "chroma-derived", "ICtCp"]
)
def test_colour_matrices_that_ffmpeg_cannot_convert(tmp_path, matrix):
    tracked = origami.track(path := film(SHORT, tmp_path / "run.mkv", pixels="yuv420p10le", matrix=matrix))
    assert rms(errors(tracked, SHORT)) < 0.2
    origami.overlay(path, tracked, tmp_path / "names.png")
    with pytest.raises(InputError, match="YCgCo"):
        origami.track(film(SHORT, tmp_path / "other.mkv", matrix=8))


def test_a_picture_with_a_colour_profile_is_turned_and_crashes_nothing(tmp_path):
    picture, exif = Image.new("RGBA", (200, 160), "white"), Image.Exif()
    picture.paste("blue", (50, 30, 62, 42))
    exif[0x0112] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    picture.save(tmp_path / "still.png", exif=exif, icc_profile=profile)
    command = "-m kappafold origami track still.png --colour blue -o still.csv --overlay names.png"
    assert subprocess.run([sys.executable, *command.split()], cwd=tmp_path).returncode == 0
    np.testing.assert_allclose(origami.load(tmp_path / "still.csv").positions, [[[123.5, 55.5]]], atol=0.1)


@pytest.mark.parametrize("clearance", [15, 0], ids=["apart", "through each other"])
def test_markers_that_change_places_keep_their_names(tmp_path, clearance):
    motion, done = shaken(frames=60), np.clip(np.arange(60) / 20 - 0.5, 0, 1)
    detour, points = np.stack([44 * done, clearance * np.sin(np.pi * done)], axis=1), motion.positions.copy()
    points[:, 5] += detour
    points[:, 6] -= detour
    truth = small_video(origami.Recording(motion.time_s, points, unit="px"), tmp_path / "run.mp4")
    missed = errors(origami.track(tmp_path / "run.mp4"), truth)
    assert np.nanmax(missed) < (1 if clearance else 3) and np.isnan(missed).mean() <= 0.02 * (not clearance)


def test_a_stream_without_timestamps_asks_for_the_rate(tmp_path):
    path = film(SHORT, tmp_path / "run.h264")
    with pytest.raises(InputError, match="--fps"):
        origami.track(path)
    assert origami.track(path, fps=50).fps == pytest.approx(50)


@pytest.mark.parametrize("markers", [11, 13])
def test_the_wrong_count_comes_with_a_picture(clip, tmp_path, markers):
    with pytest.raises(
        origami.MarkerCountError, match=f"shows 12 markers.*{markers} were expected"
    ) as caught:
        origami.track(clip[0], markers=markers, picture_folder=tmp_path)
    assert str(caught.value.picture) in str(caught.value)
    assert (np.asarray(Image.open(caught.value.picture)) == (255, 0, 255)).all(axis=2).any()


def test_a_still_object_is_left_out_or_named_last(tmp_path, caplog):
    points = np.concatenate([shaken().positions, np.full((30, 1, 2), 30.0)], axis=1)
    truth = small_video(origami.Recording(np.arange(30) / 25, points, unit="px"), tmp_path / "run.mp4")
    assert errors(origami.track(tmp_path / "run.mp4", markers=13), truth).max() < 0.2
    assert errors(origami.track(tmp_path / "run.mp4", markers=12), shaken()).max() < 0.2
    assert "x=30, y=30" in caplog.text


def test_the_sliding_block_is_followed_apart_from_the_still_object(real_data):
    video = real_data / "origami/video/green_block.mp4"
    both, block = origami.track(video, markers=2), origami.track(video, markers=1)
    assert len(block.time_s) == 505 and np.nanstd(both.positions[:, 1], axis=0).max() < 1
    x, y = block.positions[np.isfinite(block.vertical[:, 0]), 0].T
    assert len(x) > 350 and x[0] > 290 and x[-1] < 30
    x, y = x[x > 35], y[x > 35]  # It tips over at the foot of the ramp.
    assert rms(y - np.polyval(np.polyfit(x, y, 1), x)) < 1


def test_a_truncated_video_gives_an_error_or_its_frames(tmp_path, caplog):
    truth = shaken(frames=40)
    for name, container in ("late.mp4", {}), ("early.mp4", {"movflags": "faststart"}):
        path = film(truth, tmp_path / name, container=container)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    with pytest.raises(InputError, match="damaged or cut short"):
        origami.track(tmp_path / "late.mp4")
    tracked = origami.track(tmp_path / "early.mp4")
    frames = np.rint(tracked.time_s * 25).astype(int)
    assert 5 < len(frames) < 40 and f"read {len(frames)} frames" in caplog.text
    np.testing.assert_allclose(tracked.positions, truth.positions[frames], atol=0.5)


def test_a_title_that_is_not_utf8_does_not_matter(tmp_path):
    path = film(SHORT, tmp_path / "run.mp4", title="Grosse Last")
    before, after = path.read_bytes().split(b"Grosse")
    path.write_bytes(before + "Größte".encode("latin-1") + after)
    np.testing.assert_allclose(origami.track(path).positions, SHORT.positions, atol=0.5)


def test_damaged_frames_are_left_out_and_named(tmp_path, caplog):
    truth = shaken(frames=40)
    path = film(truth, tmp_path / "run.mp4", options={"g": "10", "sc_threshold": "0"})
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[14]
        content = bytearray(path.read_bytes())
        content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(content)
    for fps in None, 25:
        tracked = origami.track(path, fps=fps)
        frames = np.rint(tracked.time_s * 25).astype(int)
        assert 25 < len(frames) < 40 and frames[-1] == 39 and "and 0.8 s" in caplog.text
        np.testing.assert_allclose(tracked.positions, truth.positions[frames], atol=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colour": "greenish"}, "not known"),
        ({"colour": "blue"}, "shows 0 markers"),
        ({"crop": "0,0,400,100"}, "320 x 240"),
        ({"crop": "0,0,10"}, "y=0:880"),
        ({"crop": "z=0:10"}, "2D"),
        ({"crop": "y=-4:"}, "at least 8"),
        ({"fps": 0}, "above 0"),
        ({"markers": 2.5}, "whole number"),
    ],
)
def test_bad_options(clip, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        origami.track(clip[0], picture_folder=tmp_path, **options)


def test_render_keeps_one_view_and_puts_up_at_the_top(tmp_path):
    points = np.array([[[0, 7, 0], [40, 7, 30]]], float)
    truth = small_video(origami.Recording([0], points), tmp_path / "run.mp4", view_mm=(-40, -60, 120, 60))
    np.testing.assert_allclose(truth.positions[0], [[79.5, 119.5], [159.5, 59.5]])
    np.testing.assert_allclose(
        origami.track(tmp_path / "run.mp4").positions, truth.positions[:, ::-1], atol=0.1
    )


def test_simulated_runs_of_one_sheet_share_a_view(tmp_path):
    history = [{"step": "simulate", "sheet": {"bounds_mm": [[0, 0, 0], [100, 5, 80]]}}]
    light, heavy = (
        small_video(
            origami.Recording([0], [[[0, 0], [100, top]]], history=history), tmp_path / f"{top}.mp4"
        ).vertical
        for top in (78, 55)
    )
    assert light[0, 0] == heavy[0, 0] and light[0, 1] > heavy[0, 1] + 30
    with pytest.raises(InputError, match="--view-mm -30,-70,135,100"):
        small_video(origami.Recording([0], [[[0, 0], [100, -60]]], history=history), tmp_path / "far.mp4")


def test_a_simulated_layout_lends_its_names_and_not_its_millimetres(clip):
    layout = origami.Recording([0], [grid()[::-1] * [2, -2]], list("abcdefghijkl"))
    tracked = origami.track(clip[0], layout=layout)
    np.testing.assert_allclose(tracked.positions, clip[1].positions[:, ::-1], atol=0.2)
    with pytest.raises(InputError, match="needs the layout's pixels"):
        origami.read_run(clip[0], layout=layout, scale="a,d,100")


def test_render_and_track_commands(cli, tmp_path):
    shaken(grid(2, 3), frames=10).save(tmp_path / "run.csv")
    video, out, truth = tmp_path / "run.mp4", tmp_path / "out.h5", tmp_path / "truth.h5"
    assert (
        cli(
            "origami", "render", tmp_path / "run.csv", "-o", video, "--size", "320x240", "--truth", truth
        ).code
        == 0
    )
    command = ["origami", "track", video, "-o", out, "--scale", "m1,m3,22", "--json"]
    done = cli(*command, "--overlay", tmp_path / "check.mp4")
    assert (done.code, done.json[0]["frames"], done.json[0]["seen"]) == (0, 10, [1.0] * 6)
    np.testing.assert_allclose(origami.load(out).positions, origami.load(truth).positions / 4, atol=0.05)
    with av.open(str(tmp_path / "check.mp4")) as container:
        assert len(list(container.decode(video=0))) == 10
    assert cli(*command).code == 2
    again = cli(*command, "--force", "--layout", out.rename(tmp_path / "1.h5"), "--reference", "m4,m6")
    assert again.json[0]["motion"] == pytest.approx(done.json[0]["motion"])
    assert "itself" in cli("origami", "track", video, "--overlay", video, "--force").err
    assert cli("origami", "track", video, "--crop", "y=:100", "--json").json[0]["seen"] == [1.0] * 3
    assert "y=TOP:BOTTOM" in cli("origami", "track", video, "--crop", "0,0,320,100").err
    wrong = cli(*command, "--force", "--markers", "7")
    assert wrong.code == 2 and str(next(tmp_path.glob("run-found-*.png"))) in wrong.err
