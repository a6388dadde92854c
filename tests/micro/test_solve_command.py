import csv
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from kappafold import ComputationError, micro
from kappafold.cli.micro.inputs import parse_conductivity
from kappafold.micro import batch
from kappafold.micro.colours import label_of
from kappafold.micro.conduction.solve import solve_stack

pytest_plugins = ["tests.cluster"]

# A quarter of the rows are bright, so with 1 and 0.2 the tensor is 0.5 across them and 0.8 along.
LAMINATE = np.repeat(np.uint8([0, 255, 0, 0]), 40).reshape(16, 10)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(LAMINATE).save("laminate.png")
    return tmp_path


@pytest.fixture
def solve(cli):
    return lambda *arguments: cli("micro", "solve", *arguments)


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def save_images(folder, count, shape=(24, 24)):
    folder.mkdir()
    images = micro.generate(count, kind="circles", shape=shape)
    for number, image in enumerate(images):
        np.save(folder / f"{number}.npy", image)
    return images


def fail_at(monkeypatch, image, error):
    """Make the solver raise for each stack that holds `image`, and return the list of the images that it solved."""
    solved = []

    def solve_or_fail(settings, stack, progress, **options):
        if any(np.array_equal(each, image) for each in stack.images):
            raise error
        solved.extend(stack.images)
        return solve_stack(settings, stack, progress, **options)

    monkeypatch.setattr("kappafold.micro.conduction.solve.solve_stack", solve_or_fail)
    return solved


def expected_cases(real_data):
    return json.loads((real_data / "micro" / "expected.json").read_text())


def test_every_expected_case_but_the_electrode(solve, real_data):
    cases = [case for case in expected_cases(real_data) if "taufactor" not in case]
    assert len(cases) >= 31
    for case in cases:
        phases = case["conductivity"].items()
        values = ",".join(str(k) if label in ("dark", "bright") else f"{label}={k}" for label, k in phases)
        options = ["-k", values, "--boundary", case["boundary"], "--shape", "100,100,100", "--json"]
        options += ["--threshold", case["threshold"]] if "threshold" in case else []
        [result] = solve(real_data / "micro" / case["file"], *options).json
        ends = {end: np.array(result[end], float) for end in ("lower", "tensor", "upper")}
        for key, end in (("element", "upper"), ("volume", "lower"), ("volume_diagonal", "lower")):
            if key in case:
                wanted = np.array(case[key])
                found = ends[end] if wanted.ndim == 2 else ends[end].diagonal()
                scale = (
                    np.sqrt(np.outer(wanted.diagonal(), wanted.diagonal())) if wanted.ndim == 2 else wanted
                )
                # The lower end has its iteration error taken off, and the file is rounded to six decimals.
                assert (np.abs(found - wanted) <= 2e-4 * scale + 1e-6).all(), (case, found)
        if "published" in case:
            np.testing.assert_allclose(ends["upper"], case["published"], atol=0.001)
        if "published_last_axis" in case:
            end = "upper" if "element" in case else "lower"
            assert ends[end][-1, -1] == pytest.approx(case["published_last_axis"], rel=0.001)
        assert (np.diff([end.diagonal() for end in ends.values()], axis=0) >= 0).all()


def test_the_electrode_has_taufactors_value_at_the_lower_end(solve, real_data):
    [case] = [case for case in expected_cases(real_data) if "taufactor" in case]
    [result] = solve(real_data / "micro" / case["file"], "-k", "0=1,85=0,170=0", "--json").json
    assert result["boundary"] == "plates"
    np.testing.assert_allclose(np.array(result["lower"], float).diagonal(), case["taufactor"], rtol=0.002)
    np.testing.assert_allclose(result["tortuosity"]["upper"], case["taufactor_tortuosity"], rtol=0.002)


def test_readable_output(solve):
    done = solve("laminate.png", "-k", "1,0.2")
    lines = [line.split() for line in done.out.splitlines()]
    assert done.code == 0 and "Boundary: periodic" in done.out
    along = {line[1]: list(map(float, line[2:5])) for line in lines if line[:1] == ["along"]}
    assert along == {"y": pytest.approx([0.5] * 3, rel=2e-4), "x": pytest.approx([0.8] * 3, rel=2e-4)}
    assert ["255", "25%", "0.2"] in [line[:3] for line in lines]


def test_plates_give_null_and_say_how_to_get_more(solve):
    arguments = ("laminate.png", "-k", "1,0", "--boundary", "Plates")
    [result] = solve(*arguments, "--json").json
    assert result["tensor"] == [[0, None], [None, pytest.approx(0.75, rel=2e-4)]]
    text = solve(*arguments).out
    assert "exactly 0" in text and "boundary periodic" in text and "Tortuosity" in text


def test_colours_name_phases_and_a_list_goes_darkest_first(solve):
    Image.fromarray(np.where(LAMINATE[..., None], 255, [255, 0, 0]).astype(np.uint8)).save("red.png")
    for values in ("1,0.2", "white=0.2, Red=1", "#FF0000=1,255=0.2,blue=7"):
        [result] = solve("red.png", "-k", values, "--json").json
        assert result["fractions"] == {"#ff0000": 0.75, "255": 0.25}
        assert np.diagonal(result["tensor"]) == pytest.approx([0.5, 0.8], rel=2e-4)


def test_conductivities_may_be_tensors():
    assert parse_conductivity(["[2, 1],[[2,1],[1,2]], 1e-3"]) == [[2, 1], [[2, 1], [1, 2]], 0.001]
    assert parse_conductivity(["0=[2,1]", "rgb(255,0,0)=3,"]) == {0: [2, 1], label_of("red"): 3}


def test_options_reach_the_solver(solve, folder):
    [image] = save_images(folder / "in", 1)
    options = {"boundary": "plates", "scheme": "volume", "tol": 1e-7, "refine": 2}
    flags = [f"--{name}={value}" for name, value in options.items()]
    [result] = solve("in/0.npy", "-k", "[2,1],9", "--spacing", "1,3", "--crop", "x=2:", *flags, "--json").json
    expected = micro.solve(image[:, 2:], [[2, 1], 9], spacing=(1, 3), **options).tensor
    np.testing.assert_allclose(np.array(result["tensor"], float), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--json", "-k is missing"),
        ("-k 1,0,2", "label=value"),
        ("-k 0=1", "label 255"),
        ("-k 0=1,5", "Name all or none"),
        ("-k 0=1,black=2", "twice"),
        ("-k 1,-2", "not negative"),
        ("-k 1,nan", "finite"),
        ("-k 1,[2,", "must be a number"),
        ("-k 1,[1,2,3]", "2 diagonal terms"),
        ("-k 1,2 --tol 5", "tol"),
        ("-k 1,2 --spacing wide", "spacing is 'wide'"),
        ("-k 1,2 --device tpu", "cpu, cuda"),
        ("-k 1,2 --fields a.vtk", ".vti"),
        ("-k 1,2 --csv laminate.png --force", "is an input"),
        ("-k 1,2 --csv a --report a", "same name"),
        ("-k 1,2 --csv nowhere/a.csv", "does not exist"),
        ("laminate.png -k 1,2 --report a.html", "one image"),
        ("-k 1,2 --plot a.png", "needs a range"),
        ("-k 1,(1,2) --report a.html", "need none"),
        ("-k 1,0:1:5", "FROM:TO:COUNT"),
        ("-k (1,2),1:2:3", "Give a range to one"),
        ("--plot a.doc", ".png"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments, message, solve, folder):
    done = solve("laminate.png", *arguments.split())
    assert (done.code, done.out) == (2, "")
    assert message in done.err
    assert [path.name for path in folder.iterdir()] == ["laminate.png"]


def test_one_bad_file_does_not_lose_the_others(solve, folder):
    (folder / "broken.png").write_bytes((folder / "laminate.png").read_bytes()[:50])
    Image.fromarray(LAMINATE // 2).save("other.png")
    Image.fromarray(LAMINATE.T).save("=1+1.png")
    names = ["broken.png", "laminate.png", "other.png", "absent.png", "=1+1.png"]
    done = solve(*names, "-k", "0=1,255=0.2", "--json", "--csv", "table.csv")
    assert done.code == 2 and "3 of 5 inputs failed" in done.err
    assert [result["file"] for result in done.json] == names
    assert ["tensor" in result for result in done.json] == [False, True, False, False, True]
    rows = read_rows(folder / "table.csv")
    assert "other.png: No conductivity is given for label 127" in rows[2]["failure"]
    assert rows[4]["file"] == "'=1+1.png"
    assert [float(rows[index]["k_yy"]) for index in (1, 4)] == pytest.approx([0.5, 0.8], rel=2e-4)


@pytest.mark.parametrize(
    "command", ["solve -k 1,2", "solve -k 1,2 --tile 8", "predict -k 1,2", "measure", "describe"]
)
def test_a_lone_bad_file_has_its_json_failure_too(command, cli, folder):
    done = cli("micro", *command.split(), "absent.png", "--json")
    assert done.code == 2 and done.json == [{"file": "absent.png", "failure": done.err[len("Error: ") : -1]}]


def test_a_lone_failed_solve_has_its_json_failure_too(solve, folder, monkeypatch):
    fail_at(monkeypatch, save_images(folder / "in", 1)[0], ComputationError("No convergence."))
    done = solve("in", "--each", "-k", "1,0.2", "--json")
    assert done.code == 1 and ["No convergence." in each["failure"] for each in done.json] == [True]


def test_a_failed_solve_is_kept_apart_from_its_group(solve, folder, monkeypatch):
    images = save_images(folder / "in", 40)
    fail_at(monkeypatch, images[7], ComputationError("No convergence."))
    done = solve("in", "--each", "-k", "1,0.2", "--json")
    assert done.code == 1 and "7.npy: No convergence." in done.err
    assert [index for index, result in enumerate(done.json) if "tensor" not in result] == [7]


def test_a_batch_shares_its_labels_but_not_its_boundary(solve, folder):
    Image.fromarray(np.full((8, 8), 255, np.uint8)).save("white.png")
    np.save("cut.npy", np.repeat(np.uint8([0, 255]), 500).reshape(10, 10, 10))
    done = solve("white.png", "laminate.png", "cut.npy", "-k", "1,0.2", "--csv", "table.csv")
    rows = read_rows(folder / "table.csv")
    assert [row["boundary"] for row in rows] == ["periodic", "periodic", "plates"]
    assert [float(row["k_xx"]) for row in rows] == pytest.approx([0.2, 0.8, 0.6], rel=2e-4)
    assert [bool(row["k_zz"]) for row in rows] == [False, False, True]
    assert ["white.png", "-", "0.2", "0.2"] in [line.split()[:4] for line in done.out.splitlines()]


def test_text_files_among_separate_images_are_not_left_out_unseen(solve, folder):
    (folder / "notes.txt").write_text("polished twice")
    done = solve(".", "--each", "-k", "1,0.2", "--json")
    assert (done.code, len(done.json)) == (0, 1) and "notes.txt" in done.err


def test_ctrl_c_keeps_the_finished_rows_and_the_old_table(solve, folder, monkeypatch):
    images = save_images(folder / "in", 12)
    (folder / "table.csv").write_text("old")
    monkeypatch.setattr(batch, "_MOST_IMAGES", 3)
    fail_at(monkeypatch, images[-1], KeyboardInterrupt)
    done = solve("in", "--each", "-k", "1,2", "--csv", "table.csv", "--force", "--workers", "1")
    assert done.code == 130 and "table-partial-1.csv" in done.err
    assert (folder / "table.csv").read_text() == "old"
    assert len(read_rows(folder / "table-partial-1.csv")) == 9


def test_a_stopped_batch_carries_on_unless_a_file_or_an_option_has_changed(solve, folder, monkeypatch):
    images = save_images(folder / "in", 12)
    arguments = ("in", "--each", "-k", "1,2", "--workers", "1", "--json", "--csv")
    whole = solve(*arguments, "whole.csv")
    monkeypatch.setattr(batch, "_MOST_IMAGES", 3)
    fail_at(monkeypatch, images[-1], KeyboardInterrupt)
    assert solve(*arguments, "table.csv").code == solve(*arguments, "other.csv").code == 130
    np.save(folder / "in/0.npy", images[0])
    solved = fail_at(monkeypatch, None, None)
    assert solve(*arguments, "table.csv").json == whole.json and len(solved) == 4
    assert (folder / "table.csv").read_text() == (folder / "whole.csv").read_text()
    assert solve(*arguments, "other.csv", "--tol", "1e-3").code == 0 and len(solved) == 4 + 12
    assert not list(folder.glob("*.partial"))


def test_memory_does_not_grow_with_the_number_of_files(monkeypatch, folder):
    monkeypatch.setattr(batch, "_KEPT_BYTES", 0)
    monkeypatch.setattr("kappafold._core.jobs._machine_cores", lambda: 2)
    paths = [folder / str(number) for number in range(200)]
    tracemalloc.start()
    files = batch.Batch(
        paths, [1], boundary="plates", read=lambda _: micro.Sample(np.zeros((1000, 1000), np.uint8))
    )
    task = batch.Task("Sizing", lambda stack, _: [image.size for image in stack.images], lambda _: 1)
    sizes = list(files.run(task, workers=2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sizes == [10**6] * 200
    assert peak < 40e6


def test_a_cluster_gives_the_local_results(solve, folder, cluster):
    save_images(folder / "in", 9)
    (folder / "in" / "4.npy").write_text("broken")
    arguments = ("in", "--each", "-k", "1,0.2", "--boundary", "periodic", "--json")
    local, remote = solve(*arguments), solve(*arguments, "--scheduler", cluster.address)
    # A slow run also logs its progress.
    errors = [[line for line in done.err.splitlines() if "Error" in line] for done in (local, remote)]
    assert remote.code == 2 and errors[0] == errors[1] and len(errors[0]) == 2
    tensors = [[result["tensor"] for result in done.json if "tensor" in result] for done in (local, remote)]
    assert len(tensors[0]) == 8
    np.testing.assert_allclose(*tensors, atol=1e-4)


def test_the_contrast_table_and_plot(solve, folder):
    done = solve("laminate.png", "-k", "1,0.01:100:5", "--csv", "a.csv", "--plot", "a.png", "--json")
    ratios = np.array([0.01, 0.1, 1, 10, 100])
    rows = read_rows(folder / "a.csv")
    assert [float(row["conductivity_255"]) for row in rows] == pytest.approx(ratios)
    assert [float(row["k_yy"]) for row in rows] == pytest.approx(1 / (0.75 + 0.25 / ratios), rel=2e-4)
    assert np.array(done.json[0]["tensors"])[:, 1, 1] == pytest.approx(0.75 + 0.25 * ratios, rel=2e-4)
    assert Image.open("a.png").width > 500
    assert solve("laminate.png", "-k", "1,(0)").out.splitlines()[2].split()[:4] == ["0", "0", "0.75", "0"]


def test_a_png_needs_no_library_that_it_does_not_use():
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from kappafold.cli import main; main()"
    heavy = {
        "h5py",
        "tifffile",
        "pandas",
        "matplotlib",
        "skimage",
        "sklearn",
        "torch",
        "distributed",
        "jinja2",
    }
    for arguments, unused in (
        ("laminate.png -k 1,2", heavy),
        ("--help", heavy | {"numpy", "scipy", "numba"}),
    ):
        command = [sys.executable, "-c", script, "micro", "solve", *arguments.split()]
        loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1]
        assert "typer" in loaded.split() and not unused & set(loaded.split())
