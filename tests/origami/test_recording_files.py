import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from kappafold import InputError, origami

STORED = Path(__file__).parents[1] / "stored" / "recording.h5"
POINTS = np.array([[[1.5, 2], [3, 4]], [[5, 6], [np.nan, np.nan]], [[9, 10], [11, 12.25]]])
WIDE = "time_s,a_x,a_y,b_x,b_y\n0,1.5,2,3,4\n0.04,5,6,,\n0.08,9,10,11,12.25\n"
ROWS = WIDE.split("\n", 1)[1]


def loaded(tmp_path, text, name="run.csv", **options):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return origami.load(tmp_path / name, **options)


def assert_sample(run, markers=("a", "b"), scale=1):
    np.testing.assert_allclose(run.positions, POINTS * scale)
    np.testing.assert_allclose(run.time_s, [0, 0.04, 0.08], atol=1e-6)
    assert run.markers == markers


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        "\ufeff" + WIDE.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "Sheet 3, take 2\nfps,25\n\n" + WIDE.replace("\n0.04", "\n,,,,\n\n0.04"),
        WIDE.replace(",,", ",NaN,N/A").replace(",", "   "),
        "Time (s)\tX a\tY a\tX b\tY b\n" + ROWS.replace(",", "\t"),
        "index,T,aX,aY,bX,bY\n" + "".join(f"7,{row}\n" for row in ROWS.split()[::-1]),
        "time,a x,a y,b x,b y\nms,px,px,px,px\n"
        + ROWS.replace("0.0", "").replace("\n4", "\n40").replace("\n8", "\n80"),
        "time,a_x,a_y,b_x,b_y\n" + "".join(f"2026-03-19 10:00:0{row}\n" for row in ROWS.split()),
        *(
            "time,a_x,a_y,b_x,b_y\n" + "".join(f"{date} 10:00:0{row}\n" for row in ROWS.split())
            for date in ("19/03/2026", "3/19/2026", "01.02.2026", "19 Mar 2026")
        ),
        "time,a_x,a_y,b_x,b_y\n"
        + "".join(
            f"{46100.5 + float(t) / 86400!r},{rest}\n" for t, rest in (r.split(",", 1) for r in ROWS.split())
        ),
        "t,a_x,a_y,b_x,b_y\ns,-,-,[-],-\n" + ROWS,
        "t,a_x,a_y,b_x [-],b_y\n-,-,-,-,-\n" + ROWS,
        "marker,t,y,x\na,0,2,1.5\na,0.04,6,5\na,0.08,10,9\nb,0.08,12.25,11\nB ,0,4,3\n",
        "#multi:\n,a,,,b,,\nt,x,y,vx,x,y,vx\n0,1.5,2,0,3,4,0\n0.04,5,6,0,,,\n0.08,9,10,0,11,12.25,0\n",
        "#Kinovea Trajectory data export\n#T X Y\n\n# a\n0 1,5 2\n0.04 5 6\n0.08 9 10\n\n# b\n0 3 4\n0.08 11 12,25\n",
    ],
)
def test_one_table_in_many_spellings(tmp_path, text):
    assert_sample(loaded(tmp_path, text))


def test_a_first_frame_of_dashes_is_no_row_of_units(tmp_path):
    assert loaded(tmp_path, "t,x,y\n0:01,-,-\n0:02,1,1\n").time_s.tolist() == [1, 2]


def test_a_frame_rate_keeps_the_gaps_between_rows(tmp_path):
    run = loaded(tmp_path, "t,x,y\n0,1,1\n0.033,1,1\n0.067,1,1\n0.167,1,1\n", fps=240)
    np.testing.assert_allclose(run.time_s * 240, [0, 1, 2, 5])


def test_units_become_millimetres(tmp_path):
    assert_sample(loaded(tmp_path, "t,a_x (cm),a_y (cm),b_x (cm),b_y (cm)\n" + ROWS), scale=10)
    in_metres = loaded(tmp_path, WIDE, unit="m")
    assert_sample(in_metres, scale=1000)
    assert (in_metres.unit, in_metres.up) == ("mm", "y")


def test_deeplabcut_with_several_animals(tmp_path):
    text = (
        "scorer,s,s,s,s,s,s\nindividuals,p,p,p,q,q,q\nbodyparts,1,1,1,1,1,1\ncoords,x,y,likelihood,x,y,likelihood\n"
        "0,1.5,2,1,3,4,1\n1,5,6,0.9,70,80,0.1\n2,9,10,1,11,12.25,1\n"
    )
    assert_sample(loaded(tmp_path, text, fps=25), ("p_1", "q_1"))


def test_deeplabcuts_hdf5_is_read_without_running_its_pickle(tmp_path):
    values = np.dstack([np.nan_to_num(POINTS), np.isfinite(POINTS[:, :, 0])]).reshape(3, 6)
    table = np.array(list(enumerate(values)), [("index", int), ("values_block_0", float, 6)])
    labels = [("net", name, coordinate) for name in "ab" for coordinate in ("x", "y", "likelihood")]
    for name, content in ("run.h5", labels), ("code.h5", [print]):
        with h5py.File(tmp_path / name, "w") as file:
            file["df_with_missing/table"] = table
            file["df_with_missing/table"].attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(content, 0))
    assert_sample(origami.load(tmp_path / "run.h5", fps=25))
    with pytest.raises(InputError, match="column names hold"):
        origami.load(tmp_path / "code.h5", fps=25)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,x,y\n0,1,2\n", "--fps"),
        ("0,1,2\n1,3,4\n", "No header row"),
        (WIDE.replace("b_y", "notes"), "no column for the y of b"),
        (WIDE.replace("9,", "nine,"), "Row 4 of the column a_x holds 'nine'"),
        (WIDE.replace("9,", '"1,234",'), "decimal or for thousands"),
        (WIDE.replace("9,", "9,5,"), "Row 4 has more cells"),
        (WIDE.replace("0.08", "0.04"), "Rows 3 and 4 have the same time"),
        (WIDE.replace("0.08", ""), "Row 4 has no readable time"),
        ("t,x,y\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, text)


def test_a_workbook_with_two_recordings_names_them(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for name in "left", "right":
        sheet = book.create_sheet(name)
        for row in ["Title"], [], ["t", "a_x", "a_y", "b_x", "b_y"], [0, 1.5, 2, 3, 4], [0.04, "5", 6]:
            sheet.append(row)
        sheet.append([0.08, 9, 10, 11, 12.25])
    book.save(tmp_path / "runs.xlsx")
    with pytest.raises(InputError, match="left, right"):
        origami.load(tmp_path / "runs.xlsx")
    assert_sample(origami.load(tmp_path / "runs.xlsx", variable="right"))


def test_matlab_layouts_and_choices(tmp_path):
    path, time_s = tmp_path / "run.mat", [0, 0.04, 0.08]
    for content in (
        {"t": time_s, "pos": POINTS},
        {"run": {"Time": time_s, "pos": POINTS.transpose(1, 2, 0)}},
        {"fps": 25, "X": POINTS[:, :, 0], "Y": POINTS[:, :, 1]},
    ):
        scipy.io.savemat(path, content)
        assert_sample(origami.load(path), ("m1", "m2"))
    scipy.io.savemat(path, {"raw": POINTS + 1, "smooth": POINTS, "volts": [7, 8, 9]})
    with pytest.raises(InputError, match=r"raw \(3 x 2 x 2\), smooth"):
        origami.load(path)
    run = origami.load(path, variable="smooth", fps=25, drive="volts")
    assert_sample(run, ("m1", "m2"))
    assert run.drive.tolist() == [7, 8, 9]


@given(
    st.lists(
        st.sampled_from(["a", "=1+1", "<script>", "x", "b, c", "näsa 2", "7", "p_cam_1"]),
        min_size=1,
        unique=True,
    ),
    st.sampled_from([(2, "px", "-y"), (2, "px", "y"), (2, "mm", "-y"), (3, "mm", "z"), (3, "mm", "y")]),
    st.sampled_from([("run.h5", None), ("run.csv", None), ("run.h5", "openprc")]),
)
def test_what_is_written_is_read_back(tmp_path_factory, names, space, target):
    points = np.random.default_rng(0).normal(size=(4, len(names), space[0]))
    points[1] = np.nan
    run = origami.Recording([0, 0.1, 0.3, 1 / 3], points, names, *space[1:], drive=[1, 2, np.nan, 4])
    path = tmp_path_factory.mktemp("written") / target[0]
    run.save(path, format=target[1])
    back = origami.load(path)
    assert (back.markers, back.unit, back.up) == (run.markers, run.unit, run.up)
    for name in "time_s", "positions", "drive":
        np.testing.assert_array_equal(getattr(back, name), getattr(run, name))
    assert b",=1+1" not in path.read_bytes()


def test_convert_writes_what_openprc_reads_and_keeps_an_existing_file(cli, tmp_path):
    (tmp_path / "run.csv").write_text("t,x,y,drive\n0,1,2,5\n0.5,3,4,6\n")
    command = "origami", "convert", tmp_path / "run.csv", "-o", tmp_path / "run.h5"
    assert cli(*command, "--format", "openprc").code == 0
    assert cli(*command).code == 2
    with h5py.File(tmp_path / "run.h5") as file:
        assert file.attrs["dt"] == 0.5 and file["time_series/time"][()].tolist() == [0, 0.5]
        assert file["time_series/nodes/positions"][()].tolist() == [[[1, 2, 0]], [[3, 4, 0]]]
        assert file["time_series/actuation_signals/0"][()].tolist() == [[5], [6]]


def test_our_own_file_heeds_the_frame_rate_and_keeps_its_unit():
    run = origami.load(STORED, fps=100, up="y")
    assert (run.time_s.tolist(), run.up) == ([0, 0.01, 0.02], "y")
    with pytest.raises(InputError, match="in px, not in m"):
        origami.load(STORED, unit="m")


def test_the_stored_recording_opens_whole_or_says_why_not(tmp_path):
    run = origami.load(STORED)
    assert_sample(run)
    assert (run.unit, run.up, run.drive.tolist(), run.history) == (
        "px",
        "-y",
        [1, 2, 3],
        ({"step": "example"},),
    )
    for attribute, value, message in (
        ("format_version", 99, "upgrade"),
        ("kappafold_kind", "readout", "a kappafold readout"),
    ):
        with h5py.File(shutil.copy(STORED, tmp_path / "other.h5"), "r+") as file:
            file.attrs[attribute] = value
        with pytest.raises(InputError, match=message):
            origami.load(tmp_path / "other.h5")
    (tmp_path / "cut.h5").write_bytes(STORED.read_bytes()[:3000])
    with pytest.raises(InputError, match="cut short"):
        origami.load(tmp_path / "cut.h5")


@pytest.mark.parametrize(
    ("name", "options", "shape", "fps", "up", "frame", "point"),
    [
        ("crumpled_paper.mat", {}, (1270, 11), 60, "-y", 0, [768.016, 263.435]),
        ("exports/argus_B195-xypts.csv", {"fps": 30, "camera": 2}, (4931, 1), 30, "y", 0, [np.nan, np.nan]),
        ("exports/deeplabcut_bat.csv", {"fps": 800}, (271, 16), 800, "-y", 0, [272.268, 387.707]),
        ("exports/dltdv8_dvProject.mat", {"camera": 2}, (271, 16), 30, "-y", 24, [332.965, 341.973]),
        ("exports/kinovea_pas_camera_01.txt", {}, (100, 5), 120, "y", 1, [72.19, -25.96]),
        ("exports/tracker_single_mass.txt", {"unit": "m"}, (99, 1), 20, "y", 0, [-152.632, 23.158]),
        ("openprc/experiment_0.h5", {}, (899, 16), 29.97, "-y", 0, [1142.110, 348.246]),
        ("openprc/tracking_data.h5", {}, (6645, 16), 29.97, "-y", 0, [1142.135, 347.679]),
    ],
)
def test_real_files(real_data, name, options, shape, fps, up, frame, point):
    run = origami.load(real_data / "origami" / name, **options)
    assert (run.positions.shape, run.up, run.time_s[0]) == ((*shape, 2), up, 0)
    assert run.fps == pytest.approx(fps, rel=1e-4)
    np.testing.assert_allclose(run.positions[frame, 0], point, atol=1e-3)
    assert (run.drive is not None) == ("crumpled" in name or "experiment" in name)
