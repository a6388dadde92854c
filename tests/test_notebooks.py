"""Summaries, plots and tables of everything that a notebook shows."""

import subprocess
import sys
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import kappafold
from kappafold import InputError, micro, origami

matplotlib.use("agg")

HOSTILE = r"<img src=x onerror=alert(1)> $\nope$"
LAMINATE = np.tile(np.repeat([0, 1], [12, 4]), (16, 1))
SERIES, PARALLEL = 1 / (0.75 + 0.25 / 5), 0.75 + 0.25 * 5


def drawn(thing, **options):
    ax = Figure().subplots()
    assert thing.plot(ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


@pytest.fixture(scope="module")
def result():
    return micro.solve(LAMINATE, [1, 5], boundary="periodic", fields=True)


@pytest.fixture(scope="module")
def campaign():
    """Three markers that sag and swing by their load."""
    time_s, random = np.arange(100) / 25, np.random.default_rng(0)
    masses, runs = [2, 4, 6, 8, 10, 12], []
    for mass in masses:
        height = np.outer(np.sin(6 * np.pi * time_s) * (1 + mass / 10) - mass / 2, [1, 2, 3])
        positions = np.stack([0 * height + [0, 30, 60], height], axis=2) + random.normal(0, 0.01, (100, 3, 2))
        runs.append(origami.Recording(time_s, positions, ["left", HOSTILE, "right"]))
    return origami.Campaign(runs, {"mass_g": masses, HOSTILE: ["$a", "$a", "$a", HOSTILE, HOSTILE, HOSTILE]})


def test_a_result_shows_the_digits_of_its_error_and_no_nan():
    [cell] = micro.generate(shape=(96, 96), feature_px=8, seed=1)
    result = micro.solve(cell[:64, :80], [1, 5], boundary="plates")
    rows = result.to_frame()
    assert rows.axis.tolist() == ["y", "x"] and rows.error.tolist() == result.uncertainty.total.tolist()
    for text in repr(result), str(result), result._repr_html_():
        value, _, error = text.split("conductivity ")[1].split()[:3]
        assert "nan" not in text.lower() and len(value.split(".")[1]) == len(error.split(".")[1]) <= 2
        assert float(value) == pytest.approx(rows.conductivity[0], abs=rows.error[0] / 5)
    assert "\n" not in repr(result) and "label 1: k = 5" in str(result) and "Wiener" not in str(result)


def test_a_laminate_in_tables_and_plots(result):
    rows = result.to_frame().set_index("axis")
    assert rows.conductivity.to_dict() == pytest.approx({"y": PARALLEL, "x": SERIES, "yx": 0}, abs=1e-3)
    assert rows.lower.isna().tolist() == [False, False, True] and (rows.k_1 == 5).all()
    assert drawn(result).lines[0].get_ydata().tolist() == pytest.approx([PARALLEL, SERIES], rel=1e-3)
    assert drawn(result, field="flux").images[0].get_array().data == pytest.approx(SERIES, rel=1e-2)
    assert np.ptp(drawn(result, field="temperature", axis="y").images[0].get_array(), axis=1).max() < 1e-3

    response = micro.response(LAMINATE, boundary="periodic")
    across = response.to_frame().query("axis == 'x'")
    assert across.conductivity.tolist() == pytest.approx(1 / (0.75 / across.contrast + 0.25), rel=1e-3)
    assert drawn(response).lines[1].get_ydata().tolist() == across.conductivity.tolist()
    assert "75.25" in str(response)

    guess = micro.predict(LAMINATE, [1, 5], boundary="periodic")
    assert guess.to_frame().conductivity[1] == pytest.approx(SERIES, rel=0.02) and guess.source in repr(guess)
    assert drawn(guess).lines[0].get_ydata().tolist() == guess.tensor.diagonal().tolist()

    measured = micro.measure(LAMINATE)
    assert measured.to_frame()[["fraction", "connected_x"]].values.tolist() == [[0.75, 0], [0.25, 0]]
    assert drawn(measured, axis="x").lines[0].get_ydata().tolist() == [100] * 12 + [0] * 4 and "25" in str(
        measured
    )

    fit = micro.fit_conductivity(LAMINATE, [1, None], measured=PARALLEL, axis="y", boundary="periodic")
    assert fit.to_frame().value[0] == pytest.approx(5, rel=0.01) and fit.statement in str(fit)


def test_a_stiffness_and_a_permeability():
    phases = [micro.Elastic(young=young, poisson=0, expansion=2e-5) for young in (1, 5)]
    stiffness = micro.stiffness(LAMINATE, phases, boundary="periodic")
    values = stiffness.to_frame().set_index(["quantity", "axis"]).value
    assert values["young"].to_dict() == pytest.approx({"y": PARALLEL, "x": SERIES}, rel=1e-3)
    assert values["expansion", "x"] == pytest.approx(2e-5) and "young 5" in str(stiffness)
    assert drawn(stiffness).lines[0].get_ydata().tolist() == stiffness.moduli.value.tolist()

    flow = micro.permeability(micro.Sample(LAMINATE, "1um"), fluid=0, boundary="periodic", fields=True)
    assert flow.to_frame().permeability[0] == pytest.approx(0.75 * 12e-6**2 / 12, rel=0.03, abs=0)
    assert "porosity of 75%" in str(flow) and drawn(flow).get_ylabel() == "permeability (m²)"
    speed = drawn(flow, field="velocity", axis="y").images[0].get_array()
    assert speed.mask[:, 12:].all() and speed[0].argmax() in (5, 6)


def test_a_sample_counts_what_lies_inside_and_shows_any_slice():
    labels = np.zeros((5, 8, 10), np.uint8)
    labels[4] = 7
    sample = micro.Sample(labels, "2um", np.broadcast_to(np.arange(10) < 5, (8, 10)))
    assert sample.to_frame().values.tolist() == [["0", 160, 0.8], ["7", 40, 0.2]] and "2 µm" in str(sample)
    middle, last = (drawn(sample, z=z).images[0].get_array()[0, 0, 0] for z in (None, -1))
    assert middle < 0.2 and last > 0.8


def test_many_results_make_one_table(result, campaign):
    other = micro.solve(LAMINATE[None].repeat(2, 0), [1, 2], boundary="plates", uncertainty=False)
    table = kappafold.to_frame({"flat": result, "deep": other}, temperature_k=[280, 300], batch="A")
    assert table.result.tolist() == ["flat"] * 3 + ["deep"] * 3 and table.axis.tolist()[3:] == list("zyx")
    assert table.groupby("temperature_k").k_1.max().to_dict() == {280: 5, 300: 2} and set(table.batch) == {
        "A"
    }
    runs = kappafold.to_frame(campaign, mass_g=campaign.labels["mass_g"])
    assert runs.query("marker == 'right'").groupby("mass_g").y_mm.mean()[8] == pytest.approx(-12, abs=0.01)
    assert kappafold.to_frame([]).empty and len(kappafold.to_frame(result)) == 3


def test_a_sheet_its_runs_and_their_readout(campaign):
    sheet, run = origami.miura(), campaign[1]
    vertices = sheet.to_frame()
    assert vertices.mass_g.sum() == pytest.approx(sheet.mass_g)
    assert tuple(vertices.marker[vertices.clamped]) == sheet.clamped and "18 facets" in str(sheet)
    assert len(drawn(sheet).collections[0].get_paths()) == 18

    assert drawn(run, markers=["right"]).lines[0].get_ydata().max() == pytest.approx(4.2, abs=0.05)
    assert drawn(run).get_yticklabels()[2].get_text() == "right\n±4.2 mm"
    gauges = origami.Signals([0, 1, 2], [[1, np.nan], [3, np.nan], [5, np.nan]], ["a", "b"], ["V", "N"])
    assert gauges.to_frame().values[2].tolist() == [1, "a", 3, "V"] and "nan" not in str(gauges)
    assert drawn(gauges, channels=["a"]).lines[0].get_ydata().tolist() == [-2, 0, 2]

    spike = drawn(origami.Signals(np.arange(10**5), np.arange(10**5) == 77_777)).lines[0]
    assert len(spike.get_xdata()) < 5000 and 77_700 < spike.get_xdata()[spike.get_ydata().argmax()] <= 77_777

    assert campaign.to_frame().frames.tolist() == [100] * 6 and "2, 4, 6, 8, 10, 12" in str(campaign)
    assert (np.diff(np.concatenate([line.get_ydata() for line in drawn(campaign).lines])[:3]) > 0).all()
    readout = origami.fit(campaign, {"mass_g": campaign.labels["mass_g"]})
    assert readout.to_frame().held_out_error[0] == readout.held_out_error["mass_g"]
    assert drawn(readout, runs=campaign).lines[1].get_ydata() == pytest.approx([2, 4, 6, 8, 10, 12], abs=0.1)
    estimates = kappafold.to_frame(map(readout.predict, campaign))
    assert estimates.mass_g.tolist() == pytest.approx([2, 4, 6, 8, 10, 12], abs=0.1)
    timeline = readout.follow(run)
    assert drawn(timeline).lines[0].get_ydata().tolist() == timeline.to_frame().mass_g.tolist()


def test_a_delay_line_and_a_study_as_tables(campaign):
    drive = np.random.default_rng(0).uniform(size=1500)
    delays = origami.Signals(
        np.arange(1500), np.transpose([np.roll(drive, lag) for lag in (1, 2, 3)]), drive=drive
    )
    scores = origami.benchmark(delays, max_lag=12, max_degree=1)
    memory = scores.to_frame().set_index("score").loc["memory_capacity"]
    assert memory.tolist() == pytest.approx([3, 10], abs=0.05) and "3.00" in str(scores)
    study = origami.study(campaign, quick=True)
    errors = study.to_frame().query("task == 'unseen_masses' and unit == 'g'").set_index("readout").value
    assert errors["default"] < 0.1 and repr(study) == "<Study: 6 recorded runs>"
    assert "static pose" in study._repr_html_()


def test_users_text_stays_text(result, campaign, open_report, tmp_path):
    readout = origami.fit(campaign, campaign.labels)
    named = replace(result, history={"file": HOSTILE})
    things = [campaign, campaign[0], campaign[0].signals(), readout, readout.follow(campaign[0])]
    for thing in things:
        drawn(thing)
    drawn(readout, runs=campaign, label=HOSTILE)
    for thing in [*things, readout.predict(campaign[5]), named]:
        (tmp_path / "cell.html").write_text(thing._repr_html_(), encoding="utf-8-sig")
        page = open_report(tmp_path / "cell.html")
        assert HOSTILE in page.text_content("body") and not page.query_selector("[onerror]")


def test_wrong_requests_are_named_and_leave_no_figure(result, campaign):
    for call, message in [
        (lambda: result.plot(field="heat"), "must be 'flux' or 'temperature'"),
        (lambda: result.plot(field="flux", axis="z"), "one of y, x"),
        (lambda: replace(result, fields=None).plot(field="flux"), "fields=True"),
        (lambda: micro.Sample(LAMINATE).plot(z=0), "2D"),
        (lambda: campaign.plot(x="weight"), "weight"),
        (lambda: kappafold.to_frame([result.tensor]), "not ndarray"),
        (lambda: kappafold.to_frame([result], run=[1, 2]), "2 values"),
        (lambda: kappafold.to_frame([result], axis=["a"]), "column axis"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert not pyplot.get_fignums()
    pyplot.close(result.plot().figure)


def test_text_needs_no_heavy_library():
    code = """
import sys
from kappafold import micro, origami
print(micro.Sample([[0, 1], [1, 1]]), origami.Signals([0, 1], [2, 3]))
assert not {"matplotlib", "pandas"} & set(sys.modules)"""
    assert (
        "75%"
        in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    )
