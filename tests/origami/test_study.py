import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from kappafold import InputError, origami
from kappafold.origami.labels import Label, find_columns
from kappafold.origami.studies.data import StudyData
from kappafold.origami.studies.disturbances import AgedSheet, disturbances
from kappafold.origami.studies.markers import best_subsets
from tests.origami.toy_beam import Beam
from tests.origami.toy_sheet import changed, hidden, toy_campaign, toy_run


def scores(study, task, readout="default"):
    return {score.name: score.values[readout] for score in study.tasks[task].scores}


@pytest.fixture(scope="module")
def simulated():
    return origami.study(quick=True)


def test_the_simulated_campaign_allows_every_task_of_the_paper(simulated):
    assert (len(simulated.tasks), simulated.skipped, simulated.about["simulated"]) == (13, {}, True)
    unseen = scores(simulated, "unseen_masses")
    assert unseen["mass RMSE"] < 0.5
    assert unseen["exact position of 4"] == 100
    assert unseen["frequency RMSE"] < 0.05
    assert scores(simulated, "frequency_recognition")["RMSE in windows without a change"] < 0.05
    assert scores(simulated, "amplitude_recognition")["nearest level is the true one"] > 90


def test_the_controls_know_only_what_physics_lets_them(simulated):
    clamped, pose = (scores(simulated, "unseen_masses", readout) for readout in ("clamped", "pose"))
    assert clamped["mass RMSE"] > 2.5 and clamped["frequency RMSE"] < 0.05
    assert pose["mass RMSE"] < 0.5 and pose["frequency RMSE"] > 5 * clamped["frequency RMSE"]


@pytest.mark.parametrize("method", ["default", "linear", "pose"])
def test_the_study_scores_what_fit_gives(simulated, method):
    runs = simulated.campaign.where(file="")
    train = runs.where(mass_g=[3, 9, 15])
    labels = {name: train.labels[name] for name in ("mass_g", "position")}
    readout = origami.fit(train, labels, method=method, trim_s=5)
    estimates = [readout.predict(run).values["mass_g"] for run in runs.where(mass_g=[6, 12])]
    np.testing.assert_allclose(
        simulated.tasks["unseen_masses"].details["mass"]["estimates"][method], estimates
    )


def test_the_mean_shift_is_that_of_exact_runs_and_too_much_noise_hides_it(simulated):
    rig, found = origami.rig(), simulated.tasks["mean_shift"].details["frequency"]
    cases = [(origami.Sine(hz, rig.amplitude_mm), origami.Payload(6, "a")) for hz in (2, 4)]
    exact = replace(rig.camera, noise_mm=0)
    runs = origami.simulate_many(rig.sheet, cases, camera=exact, shaker=rig.shaker, duration_s=3)
    shift = np.subtract(*(run.vertical[50:].mean(axis=0) for run in runs))
    shift -= shift[~rig.sheet.free].mean()
    assert next(iter(found["shifts"].values())) == pytest.approx(np.sqrt(np.mean(shift**2)), rel=0.1)
    assert found["noise"] == pytest.approx(rig.camera.noise_mm, rel=0.1)
    assert found["right_percent"][0] > 90 > 60 > found["right_percent"][-1]


@pytest.fixture(scope="module")
def report(simulated, tmp_path_factory):
    simulated.save_report(path := tmp_path_factory.mktemp("report") / "study.html")
    return path


def test_the_report_opens_with_the_claims_and_its_numbers_lie_beside_it(simulated, report, open_report):
    numbers, page = json.loads(report.with_suffix(".json").read_text()), open_report(report)
    mass_rmse = numbers["tasks"]["unseen_masses"]["scores"][0]["values"]["default"]
    for words in (f"{mass_rmse:.3g} g", "simulated", "fitted to the paper's results"):
        assert words in page.inner_text(".finding")
    rows = page.locator("table").first.locator("tr:has(td)").all_inner_texts()
    assert len(rows) == len(simulated.claims)
    for claim in simulated.claims.values():
        [row] = [row for row in rows if claim.statement in row]
        verdict = {True: "yes", False: "no", None: "not tested"}[claim.reproduced]
        assert claim.paper in row and claim.found in row and row.split("\t")[-1].splitlines()[0] == verdict
    assert page.locator("img").count() == len(simulated.tasks)
    links = page.eval_on_selector_all("nav a", "links => links.map(link => link.hash)")
    assert links == page.eval_on_selector_all("h2[id]", "titles => titles.map(title => `#${title.id}`)")
    page.set_viewport_size({"width": 700, "height": 768})
    assert page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('table')].every(each => "
        "each.scrollWidth <= each.clientWidth + 1 && each.getBoundingClientRect().right <= 700)"
    )


def test_the_best_readout_of_a_row_is_the_bold_one(simulated, report, open_report):
    page, task = open_report(report), simulated.tasks["weight_by_frequency"]
    cells = page.locator("#weight_by_frequency ~ table").first.locator("td + td")
    bold = cells.evaluate_all("cells => cells.map(cell => getComputedStyle(cell).fontWeight > 500)")
    errors = np.array(list(task.scores[0].values.values()))
    assert bold[errors.argmin()] and not np.any(bold & (errors > 1.01 * errors.min()))


def test_the_animation_shows_the_payload_and_plays_on_from_where_it_stopped(report, open_report):
    page = open_report(report)
    page.wait_for_function("document.getElementById('frame').value > 0")
    page.evaluate("() => { window.words = []; pen.fillText = text => words.push(text); }")
    pictures = set()
    for clip, frame in ((0, 0), (0, 3), (2, 3)):
        page.select_option("#clip", index=clip)
        page.fill("#frame", str(frame))
        pictures.add(page.evaluate("document.getElementById('sheet').toDataURL()"))
    assert len(pictures) == 3 and page.inner_text("#play") == "Play"
    assert set(page.evaluate("words")) > {*"abcdefgh", "15 g", "3 g"}
    # The page's own clock is driven by hand, so that a slow machine cannot skip frames.
    page.fill("#frame", "40")
    frames = page.evaluate(
        "() => { button.click(); return [9000, 9100, 9500].map(ms => (tick(ms), +slider.value)); }"
    )
    assert frames == pytest.approx([40, 42, 52], abs=1) and page.inner_text("#play") == "Pause"


def test_a_small_laboratory_gets_the_tasks_that_its_labels_allow(open_report, tmp_path):
    random, runs, masses = np.random.default_rng(0), [], [0, 2.1, 4.9, 7.4, 10.2, 12.0]
    nasty = "</script><script>alert(1)</script> $x^$"
    for mass in masses:
        frames = random.integers(150, 250)
        run = toy_run(mass, time=(np.arange(frames) + random.uniform(-0.2, 0.2, frames)) / 30)
        in_pixels = changed(run, positions=run.positions * [3, -3], unit="px", up=None)
        runs.append(hidden(changed(in_pixels, markers=[nasty, *"bcdef"]), random.random((frames, 6)) < 0.05))
    labels = {"weight": masses, "file": [nasty] * 6, nasty: ["=1+1", nasty] * 3}
    study = origami.study(origami.Campaign(runs, labels))
    assert list(study.tasks) == ["unseen_masses", "training_pairs", "disturbances", "markers", "other_labels"]
    assert "No column gives the position" in study.skipped["left_or_right"]
    assert study.about["control_markers"] == [nasty] and not study.about["simulated"]
    assert scores(study, "unseen_masses")["mass RMSE"] < 0.1
    study.save_report(tmp_path / "study.html")
    text = open_report(tmp_path / "study.html").inner_text("body")
    assert nasty in text and "No column gives the position" in text


def test_repeated_runs_serve_for_recognition_where_there_are_no_sequences():
    levels = [2, 5, 2, 5, 5]
    runs = [toy_run(hz=hz, seed=seed) for seed, hz in enumerate(levels)]
    study = origami.study(origami.Campaign(runs, {"Anregung": levels}), columns={"frequency": "Anregung"})
    assert list(study.tasks["frequency_recognition"].details["truth"]) == [2, 5, 5]
    assert scores(study, "frequency_recognition")["RMSE in windows without a change"] < 0.05


def test_labels_that_allow_nothing_are_explained():
    with pytest.raises(InputError, match="needs 3 values of mass_g, and the runs have 2"):
        origami.study(toy_campaign([3, 16]))


@pytest.mark.parametrize(
    ("names", "places"),
    [
        (["Right", "left", "centre"], [2, 0, 1]),
        (["R", "L", "M"], [2, 0, 1]),
        (["h", "A", "c"], [7, 0, 2]),
        (["p10", "p1", "p2"], [9, 0, 1]),
        ([12.5, -2.0, 3.0], [14.5, 0, 5]),
        (["tip", "root", "edge"], None),
    ],
)
def test_positions_are_put_in_order_from_left_to_right(names, places):
    found = Label.of("position", names, 3, is_class=True).places
    assert (found is None) if places is None else list(found - found.min()) == places


def test_columns_are_recognised_or_asked_for():
    number, text = np.zeros(1), np.array(["x"])
    labels = {
        "payload": text,
        "weight_g": number,
        "sheet_mass_g": number,
        "pos": text,
        "drive_freq_hz": number,
    }
    assert find_columns(labels, {}) == {"mass": "weight_g", "position": "pos", "frequency": "drive_freq_hz"}
    with pytest.raises(InputError, match="--column mass=weight_g"):
        find_columns(labels | {"mass": number}, {})
    with pytest.raises(InputError, match="mass=kilos"):
        find_columns(labels, {"mass": "kilos"})


def test_classes_ignore_letter_case():
    runs = [toy_run(8, at, seed=seed) for seed, at in enumerate([0, 1, 0, 1])]
    readout = origami.fit(runs, {"side": ["Left", "right", "LEFT ", "Right"]})
    assert readout.targets[0].levels == ("Left", "right")


def test_the_search_swaps_out_a_marker_that_only_looked_best_alone():
    def error(subset):
        return 10 - 2 * (0 in subset) - len({1, 2, 3, 4} & set(subset)) ** 2

    best = best_subsets(error, 9, [4, 5, 9], 9, np.random.default_rng(0))
    assert best == {4: [1, 2, 3, 4], 5: [0, 1, 2, 3, 4], 9: list(range(9))}


def test_studies_in_threads_leave_the_thread_limits_as_they_were():
    campaigns = [toy_campaign(range(3, 3 + count)) for count in (3, 5, 7)]
    origami.study(campaigns[0], quick=True)
    with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        list(pool.map(lambda campaign: origami.study(campaign, quick=True), campaigns))
        assert threadpool_info() == before


def test_only_the_vibration_weighs_on_aged_creases(simulated):
    default, pose, off = (
        scores(simulated, "disturbances", each) for each in ("default", "pose", "shaker_off")
    )
    assert default["aged creases"] < 1 and min(pose["aged creases"], off["aged creases"]) > 2
    # A moved camera is taken out by the markers' own layout, which needs no vibration.
    assert max(default["moved camera"], off["moved camera"]) < 0.3 and pose["moved camera"] > 2


def test_a_payload_between_the_trained_positions_is_weighed():
    grid = {"masses_g": range(3, 16, 2), "positions": "abc", "drives": [origami.Sine(4, 4)]}
    runs = origami.simulate_campaign(
        origami.miura(), **grid, duration_s=8, camera=origami.Camera(noise_mm=0.1)
    )
    # Without its sheet, the campaign is treated as a laboratory's.
    task = disturbances(StudyData(origami.Campaign(runs, runs.labels), {}, (3, 0), ()))
    found = {score.name: score.values["default"] for score in task.scores}
    assert list(found) == ["nothing changes", "moved camera", "new position", "new position, labelled"]
    assert max(found.values()) < 0.6


def test_an_aged_sheet_has_turned_its_folds_and_kept_some_of_its_sag():
    sheet, payload = origami.miura(3, 3), origami.Payload(5, "m3")
    fresh, opened = (abs(each.mechanism.rest_angle) for each in (sheet, AgedSheet.of(sheet, creep=0)))
    np.testing.assert_allclose(np.degrees(fresh - opened), 2 * (fresh > 0.1), atol=1e-9)
    crept = AgedSheet.of(sheet, drift_deg=0, creep=0.15, left_under=payload)
    assert origami.sag(crept, payload).largest_mm / origami.sag(sheet, payload).largest_mm == pytest.approx(
        1.15, abs=0.04
    )


def test_plain_channels_are_studied_without_cutting_off_the_blow(tmp_path):
    masses, beam = [0, 150, 400, 600, 900], Beam(fps=200, duration_s=12, zeta=0.03, ratios=())
    noise = np.random.default_rng(0).normal(size=(2400, 2))
    runs = [
        origami.Signals(np.arange(2400) / 200, np.c_[beam.struck(m).values, noise], ["<b>", "x", "y"])
        for m in masses
    ]
    study = origami.study(origami.Campaign(runs, {"mass_g": masses}), exclude=["y"], quick=True)
    [score] = study.tasks["unseen_masses"].scores
    assert score.values["default"] < 10 and score.values["pose"] > 50 and "clamped" not in score.values
    assert study.tasks["markers"].details["mass"]["best_markers"][-1] == ["<b>", "x"]
    study.save_report(tmp_path / "study.html")
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    assert "There are 2 channels at 200 frames" in page and "<canvas" not in page
