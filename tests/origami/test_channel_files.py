"""Plain channels in tables, MATLAB files, campaign sheets and our own files."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from kappafold import InputError, origami
from tests.origami.toy_beam import Beam
from tests.origami.toy_sheet import toy_run

TIME_S, VALUES = np.arange(12) / 100, np.random.default_rng(0).normal(size=(12, 2)).round(4)
STORED = Path(__file__).parents[1] / "stored"


def rows(line):
    return "".join(
        line.format(n=n, half=n // 2, t=t, ms=10 * n, a=a, b=b) + "\n"
        for n, (t, (a, b)) in enumerate(zip(TIME_S, VALUES, strict=True))
    )


@pytest.mark.parametrize(
    ("text", "names", "unit"),
    [
        ("\n" + rows("{t}\t{a}\t{b}"), "c1 c2", ""),
        ("Beam test\nRate, 100\n\n" + rows("  {t:.3f}   {a}  {b}"), "c1 c2", ""),
        (rows("{t};{a};{b};").replace(".", ","), "c1 c2", ""),
        ("Time (ms),Strain [µm/m],Force (N)\n" + rows("{ms},{a},{b}"), "Strain Force", ("μm/m", "N")),
        (",time_s,a,b,remark\n" + rows("{n},{t},{a},{b},ok"), "a b", ""),
        ("Sample;Zeit;DMS;DMS\n-;s;mV;mV\n" + rows("{n};{t};{a};{b}").replace(".", ","), "DMS_1 DMS_2", "mV"),
        ("x-axis,1,2\nsecond,Volt,Volt\n" + rows("{t:E},{a:+E},{b:+E}"), "1 2", "Volt"),
        (
            "Date\t2026/01/02\nChannels\t2\n***End***\n\nX_Value\ta\tb\tComment\n" + rows("{t}\t{a}\t{b}"),
            "a b Comment",
            "",
        ),
        ("timestamp,a,b\n" + rows("2026-01-02 10:00:0{t:.2f},{a},{b}"), "a b", ""),
        ("# t a b\n" + rows("{t} {a} {b}"), "a b", ""),
        ("t,acc_x,acc_y\n" + rows("{t},{a},{b}"), "acc_x acc_y", ""),
        ("Time (s),a x (m/s^2),a y (m/s^2)\n" + rows("{t},{a},{b}"), "a x,a y", "m/s^2"),
    ],
)
def test_a_table_is_read_as_loggers_write_it(text, names, unit, tmp_path):
    (path := tmp_path / "run.txt").write_text(text, encoding="utf-8")
    for run in origami.load_signals(path), origami.read_run(path):
        assert (list(run.names), run.unit) == (names.split("," if "," in names else " "), unit)
        np.testing.assert_allclose(run.time_s, TIME_S, atol=1e-6)
        np.testing.assert_allclose(run.values[:, :2], VALUES)


@pytest.mark.parametrize("line", ["{a},{b}", "{n},{a},{b}", "{ms},{a},{b}", "0.0{half},{a},{b}"])
def test_times_that_are_missing_or_unclear_need_the_rate(line, tmp_path):
    (path := tmp_path / "run.csv").write_text(rows(line))
    with pytest.raises(InputError, match=r"--fps|more digits"):
        origami.load_signals(path)
    run = origami.load_signals(path, fps=100, drive="C2")
    np.testing.assert_allclose(np.column_stack([run.time_s, run.values, run.drive]), np.c_[TIME_S, VALUES])


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ("a,b\nc,d\n", {}, "no rows of numbers"),
        (rows("{t}"), {}, "no column of numbers beside"),
        (rows("{n},{ms}"), {"fps": 100}, "commas may be decimal"),
        (rows("{t},{a},{b}") + "0.2,oops,1\n", {}, "Row 13 .* 'oops'"),
        ("NaN,0.5,0.25\n" + rows("{t},{a},{b}"), {}, "Row 1 has no readable"),
        ("t,a,b\nca. 0,0.5,0.25\n" + rows("{t},{a},{b}"), {}, "Row 2 .* 'ca. 0'"),
        (rows("{t},{a},{b}"), {"drive": "force"}, "no channel force. Its channels are c1, c2"),
    ],
)
def test_a_bad_table_is_explained(text, options, reason, tmp_path):
    (path := tmp_path / "run.csv").write_text(text)
    with pytest.raises(InputError, match=reason):
        origami.load_signals(path, **options)


@pytest.mark.parametrize(
    ("variables", "names"),
    [
        ({"t": TIME_S, "strain": VALUES[:, 0], "force": VALUES[:, 1], "gain": 3}, ("strain", "force")),
        ({"run": {"fs": 100, "acc": VALUES.T}}, ("c1", "c2")),
        ({"time": TIME_S, "acc": VALUES, "u": TIME_S}, ("acc_1", "acc_2")),
        ({"data": np.c_[TIME_S, VALUES]}, ("c1", "c2")),
    ],
)
def test_matlab_arrays_are_channels(variables, names, tmp_path):
    savemat(path := tmp_path / "run.mat", variables)
    run = origami.read_run(path)
    assert run.names == names and (run.drive is not None) == ("u" in variables)
    np.testing.assert_allclose(np.c_[run.time_s, run.values], np.c_[TIME_S, VALUES])


def test_a_workbook_holds_channels(tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    for row in [["Test 3"], ["Time (s)", "a", "b"], *np.c_[TIME_S, VALUES].tolist()]:
        book.active.append(row)
    book.save(tmp_path / "run.xlsx")
    np.testing.assert_allclose(origami.load_signals(tmp_path / "run.xlsx").values, VALUES)


def stored_run():
    return origami.Signals(TIME_S, VALUES, ["=a", "b"], ["V", "m/s^2"], drive=TIME_S**2)


def same(first, second):
    assert (first.names, first.unit) == (second.names, second.unit)
    for name in "time_s", "values", "drive":
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), rtol=1e-12)


def test_channels_are_stored_alone_and_in_campaigns(tmp_path):
    for name in "run.h5", "run.csv":
        stored_run().save(tmp_path / name)
        same(origami.load_signals(tmp_path / name), stored_run())
    origami.Campaign([stored_run()], {"mass_g": [3]}).save(tmp_path / "runs.h5")
    for path in tmp_path / "runs.h5", STORED / "campaign-2.h5":
        same(origami.load_campaign(path).where(mass_g=3)[0], stored_run())
    same(origami.load_signals(STORED / "recording-2.h5"), stored_run())
    with pytest.raises(InputError, match="load_signals"):
        origami.load(tmp_path / "run.h5")
    with pytest.raises(InputError, match="not both"):
        origami.Campaign([stored_run(), toy_run()])


@pytest.fixture
def bench(tmp_path):
    """Blows on a beam, with its force, in files whose columns differ in order and letter case."""
    for mass in 50, 400, 900, 250:
        run = Beam(fps=250, ratios=()).struck(mass, drive=True)
        table, titles = np.c_[run.time_s, run.values, run.drive], np.array(["time_s", "Acc (g)", "Force (N)"])
        order = [0, 2, 1] if mass == 400 else [0, 1, 2]
        header = ",".join(titles[order])
        np.savetxt(
            tmp_path / f"{mass}.csv",
            table[:, order],
            delimiter=",",
            header=header.lower() if mass == 900 else header,
            comments="",
        )
    (tmp_path / "runs.csv").write_text("file,mass_g\n50.csv,50\n400.csv,400\n900.csv,900\n")
    return tmp_path


@pytest.mark.parametrize("options", [(), ("--drive", "force"), ("--exclude", "force")])
def test_a_sheet_of_channels_is_fitted_and_new_files_may_lack_what_is_not_read(cli, bench, options):
    done = cli("origami", "fit", bench / "runs.csv", *options, "-o", bench / "readout.h5")
    assert done.code == 0 and "resonance" in done.out
    lines = (bench / "250.csv").read_text().splitlines()
    (bench / "bare.csv").write_text("\n".join(line.rpartition(",")[0] for line in lines))
    (bench / "other.csv").write_text("\n".join(lines).replace("(g)", "(m/s2)"))
    files = [bench / name for name in ("250.csv", "bare.csv", "other.csv")]
    spared = () if options else ("--exclude", "Force")
    *good, other = cli("origami", "predict", bench / "readout.h5", *files, *spared, "--json").json
    assert [each["values"]["mass_g"] for each in good] == pytest.approx([250, 250], abs=3)
    assert "Acc is in m/s2, not g" in other["failure"]


def test_a_channel_can_be_the_label(cli, bench):
    run = Beam(fps=250, ratios=()).shaken(0, drive=True)
    origami.Signals(run.time_s, np.c_[run.values, run.drive], ["acc", "force"]).save(bench / "shaken.csv")
    (bench / "one.csv").write_text("file\nshaken.csv\n")
    assert (
        "delay taps"
        in cli("origami", "fit", bench / "one.csv", "--labels", "force", "-o", bench / "force.h5").out
    )
    new = Beam(fps=250, ratios=()).shaken(0, 1, drive=True)
    origami.Signals(new.time_s, new.values, "acc").save(bench / "new.csv")
    assert (
        cli("origami", "predict", bench / "force.h5", bench / "new.csv", "--csv", bench / "out.csv").code == 0
    )
    found = [float(row["force"]) for row in csv.DictReader((bench / "out.csv").read_text().splitlines())]
    assert np.corrcoef(found, new.drive)[0, 1] > 0.9


def test_a_sheet_names_the_file_that_differs(bench):
    toy_run().save(bench / "400.csv", force=True)
    with pytest.raises(InputError, match=r"row 3: 400.csv has markers, and 50.csv has channels Acc, Force"):
        origami.read_sheet(bench / "runs.csv")


def test_benchmark_takes_channels_in_any_unit_and_leaves_some_out(cli, tmp_path):
    drive = np.random.default_rng(0).uniform(size=800)
    values = np.column_stack([1e-12 * np.roll(drive, 1), 1e6 * np.roll(drive, 2), np.roll(drive, 3)])
    origami.Signals(np.arange(800), values, drive=drive).save(tmp_path / "run.csv")
    [found] = cli(
        "origami", "benchmark", tmp_path / "run.csv", "--exclude", "c3", "--max-lag", 6, "--json"
    ).json
    assert found["markers"] == ["c1", "c2"] and found["capacity"]["memory"] == pytest.approx(2, abs=0.01)


def test_the_real_beam_is_weighed_from_a_sheet_of_its_files(cli, real_data, tmp_path):
    shutil.copytree(real_data / "origami" / "beam", tmp_path, dirs_exist_ok=True)
    (tmp_path / "runs.csv").write_text(
        "file,mass_g\n" + "".join(f"{m}g.txt,{m}\n" for m in (128, 270, 712, 1437))
    )
    assert cli("origami", "fit", tmp_path / "runs.csv", "-o", tmp_path / "beam.h5").code == 0
    [found] = cli("origami", "predict", tmp_path / "beam.h5", tmp_path / "128g_again.txt", "--json").json
    assert (found["values"]["mass_g"], found["unfamiliar"]) == (pytest.approx(128, abs=40), [])
