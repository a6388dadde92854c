"""The exports of Kinovea, SLEAP, DeepLabCut and Tracker, laid out as those programs write them."""

from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest

from kappafold import InputError, origami
from tests.origami.test_recording_files import POINTS, assert_sample, loaded

# POINTS, as pandas 2.3 and sleap-io 0.9 wrote them. The data frames mix float32, float64 and int64 columns.
EXPORTS = Path(__file__).parent / "exports"
FRAMES = np.array([3, 4, 5, 6, 9, 10, 11, 12])
KINOVEA_TITLE = "#Kinovea Trajectory data export\r\n#T X Y\r\n\r\n"


def kinovea_times(unit, fps):
    ms = FRAMES * 1000 / fps
    in_unit = {"s": ms.round() / 1000, "F": FRAMES, "ms": ms, "μs": ms * 1000}
    return (in_unit | {"min/100": ms.round() / 600, "hour/10000": ms.round() / 360})[unit].astype(np.float32)


def kinovea_workbook(path, objects, *, time_unit="s", length_unit="px", key_images=0):
    """`objects` maps a name to its points' names and its rows."""
    rows = [[]]
    if key_images:
        rows += [["Key images"], ["Name", f"Time ({time_unit})"], *[["1", 0]] * key_images, [], []]
        titles = ["Name", f"Time ({time_unit})", f"X ({length_unit})", f"Y ({length_unit})"]
        rows += [["Positions"], titles, ["Marker 1", 0, 7, 8], ["Marker 1", 0.04, 9, 8], [], []]
        rows += [["Angles"], ["Name", f"Time ({time_unit})", "Value (°)"], ["Angle 1", 0, 90], [], []]
    for name, (points, lines) in objects.items():
        rows += [[name], [None, *(cell for point in points for cell in (point, None))]]
        rows += [[f"Time ({time_unit})", *[f"X ({length_unit})", f"Y ({length_unit})"] * len(points)]]
        rows += [*lines, [], []]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("fps", [25, 30, 80, 240])
@pytest.mark.parametrize("unit", ["s", "F", "ms", "μs", "min/100", "hour/10000"])
def test_kinoveas_times_in_every_unit(tmp_path, unit, fps):
    times = kinovea_times(unit, fps)
    (tmp_path / "k.txt").write_text(KINOVEA_TITLE + "# A\r\n" + "".join(f"{t:.7g} 5 6\r\n" for t in times))
    rows = "".join(f'"{t:.7g}";"5";"6.5"\r\n' for t in times).replace(".", ",")
    (tmp_path / "k.csv").write_text('"Time";"A/0/X";"A/0/Y"\r\n' + rows)
    kinovea_workbook(tmp_path / "k.xlsx", {"A": (["0"], [[t, 5, 6] for t in times.tolist()])}, time_unit=unit)
    for name in "k.txt", "k.csv", "k.xlsx":
        if unit == "s" or (name == "k.xlsx" and unit != "F"):
            np.testing.assert_allclose(origami.load(tmp_path / name).time_s, FRAMES / fps, atol=6e-4)
        else:
            with pytest.raises(InputError, match=r"unit.*--fps"):
                origami.load(tmp_path / name)
        run = origami.load(tmp_path / name, fps=fps)
        np.testing.assert_allclose(run.time_s, (FRAMES - 3) / fps)
        assert run.up == "y"


@pytest.mark.parametrize("key_images", [0, 2, 70])
def test_kinoveas_workbook_with_tracks_and_an_angle(tmp_path, key_images):
    objects = {
        "T": (["0"], [[0, 1.5, 2], [0.04, 5, 6], [0.08, 9, 10]]),
        "2": (["0"], [[0, 3, 4], [0.08, 11, 12.25]]),
        "Angle 1": (["o", "a", "b"], [[0.04, 1, 2, 3, 4, 5, 6]]),
    }
    run = origami.load(
        kinovea_workbook(tmp_path / "k.xlsx", objects, length_unit="ft", key_images=key_images)
    )
    assert run.markers[2:] == ("Angle 1/o", "Angle 1/a", "Angle 1/b") and (run.unit, run.up) == ("mm", "y")
    assert_sample(run.select(["T/0", "2/0"]), ("T/0", "2/0"), scale=304.8)
    np.testing.assert_allclose(run.positions[1, 2:].ravel(), 304.8 * np.arange(1, 7))


def test_kinoveas_workbook_with_only_marked_points(tmp_path):
    run = origami.load(kinovea_workbook(tmp_path / "k.xlsx", {}, key_images=1))
    assert (run.markers, run.up, run.positions.tolist()) == (("Marker 1",), "y", [[[7, 8]], [[9, 8]]])


@pytest.mark.parametrize(
    ("text", "markers"),
    [
        ("# A\n0 1,5 2 3 4\n0,04 5 6 NaN NaN\n0,08 9 10 11 12,25\n", ("A/1", "A/2")),
        ("# A\n0 1.5 2\n0.04 5 6\n0.08 9 10\n\n# A\n0 3 4\n0.08 11 12.25\n", ("A", "A 2")),
        (
            "0:00:00:00 1.5 2 \n0:00:00:04 5 6 \n0:00:00:08 9 10 \n\n\n0:00:00:00 3 4 \n0:00:00:08 11 12.25 \n",
            ("track 1", "track 2"),
        ),
    ],
    ids=["an object of two points", "one name twice", "an old version"],
)
def test_kinoveas_text(tmp_path, text, markers):
    assert_sample(loaded(tmp_path, KINOVEA_TITLE + text, "k.txt"), markers)


@pytest.mark.parametrize(
    "text",
    [
        "track,frame_idx,instance.score,a.x,a.y,a.score\np,0,,1.5,2,\nq,0,,3,4,\np,1,,5,6,\n,1,,7,7,\n"
        "p,2,1,9,10,0.2\nq,2,1,11,12.25,1\n",
        "frame_idx,node,x,y,track,score\n0,a,1.5,2,p,1\n0,a,3,4,q,1\n1,a,5,6,p,1\n2,a,11,12.25,q,1\n2,a,9,10,p,1\n",
    ],
    ids=["a row for each instance", "a row for each point"],
)
def test_sleaps_tracks_stay_apart(tmp_path, text):
    assert_sample(run := loaded(tmp_path, text, fps=25, unit="mm"), ("p_a", "q_a"))
    assert run.up == "-y"


def test_sleaps_instances_without_tracks(tmp_path):
    header = "track,frame_idx,instance.score,a.x,a.y,b.x,b.y\n"
    assert_sample(loaded(tmp_path, header + ",0,1,1.5,2,3,4\n,1,1,5,6,,\n,2,1,9,10,11,12.25\n", fps=25))
    with pytest.raises(InputError, match=r"Rows 2 and 3.*track"):
        loaded(tmp_path, header + ",0,1,1.5,2,3,4\n,0,1,5,6,7,8\n", fps=25)
    with pytest.raises(InputError, match="one track each"):
        loaded(tmp_path, "frame_idx,inst0.track,inst0.a.x,inst0.a.y,inst1.track\n0,p,1,2,q\n", fps=25)


def test_sleaps_analysis_file_in_either_order_of_axes(tmp_path):
    run = origami.load(EXPORTS / "sleap-standard.h5", fps=25)
    assert run.markers == ("p_a", "p_b", "q_a", "q_b")
    np.testing.assert_array_equal(run.positions[1:4], np.hstack([POINTS, POINTS + 100]))
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file["tracks"], file["node_names"], file["track_names"] = POINTS.T[None], [b"a", b"b"], []
    assert_sample(origami.load(tmp_path / "run.h5", fps=25))


@pytest.mark.parametrize("layout", ["fixed", "table"])
def test_deeplabcut_in_both_of_pandas_layouts(layout):
    assert_sample(run := origami.load(EXPORTS / f"deeplabcut-{layout}.h5", fps=25, unit="mm"), ("b", "näsa"))
    assert run.up == "-y"


@pytest.mark.parametrize(
    ("text", "up"),
    [
        ("mass_A\nt\tx\ty\n0\t1\t2\n0.04\t3\t4\n", "y"),
        ("masa_B\nt;x;y\n0;1;2\n0,04;3;4\n", "y"),
        (",mass A,,\nt,x,y,\n0,1,2,\n0.04,3,4,\n", "y"),
        ("t\tx\ty\n0.000000E0\t1.000000E0\t2.000000E0\n4.000000E-2\t3.000000E0\t4.000000E0\n", "y"),
        ("t,x,y,pixelx,pixely\n0,1,2,7,7\n0.04,3,4,7,7\n", "y"),
        ("t,x,y\n0,1,2\n4.0E-02,3,4\n", "-y"),
        ("Run 3, pixels\nt,x,y\n0,1,2\n0.04,3,4\n", "-y"),
    ],
)
def test_trackers_tables_have_y_up_and_plain_ones_down(tmp_path, text, up):
    run = loaded(tmp_path, text, "mass.txt")
    assert (run.up, run.positions.tolist(), run.time_s.tolist()) == (up, [[[1, 2]], [[3, 4]]], [0, 0.04])
