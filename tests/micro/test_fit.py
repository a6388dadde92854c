"""From a measurement back to the value that made it."""

import numpy as np
import pytest

from kappafold import InputError, micro

CELL = micro.generate(1, shape=(64, 64), seed=2, feature_px=12)[0]
LAYERS = np.repeat([0, 1, 1, 0], 4)[:, None].repeat(8, 1)


@pytest.mark.parametrize("boundary", ["periodic", "plates"])
@pytest.mark.parametrize("truth", [0.01, 0.5, 4, 40])
def test_a_phase_is_found_again_in_five_solves(truth, boundary):
    measured = micro.solve(CELL, [0.3, truth], boundary=boundary).tensor[1, 1]
    fit = micro.fit_conductivity(CELL, [0.3, None], measured=measured, axis="x", boundary=boundary)
    assert fit.value == pytest.approx(truth, rel=0.01)
    assert fit.lower < truth < fit.upper
    assert fit.solves <= 5


@pytest.mark.parametrize("truth", [2e-7, 3e-6, 5e-5])
def test_a_resistance_is_found_again_in_five_solves(truth):
    measured = micro.solve(CELL, [1, 20], interfaces=truth, spacing="1um").tensor[0, 0]
    for unknown in ("unknown", {(0, 1): None}):
        fit = micro.fit_conductivity(
            CELL, [1, 20], interfaces=unknown, spacing="1um", measured=measured, axis="y"
        )
        assert fit.value == pytest.approx(truth, rel=0.02)
        assert fit.lower < truth < fit.upper
        assert fit.solves <= 5


def test_the_interval_carries_the_error_of_the_measurement():
    fit = micro.fit_conductivity(LAYERS, [1, None], measured=1.6, error=0.1, axis="y")
    in_series = [1 / (2 / k - 1) for k in (1.5, 1.6, 1.7)]
    assert [fit.lower, fit.value, fit.upper] == pytest.approx(in_series, rel=0.02)
    assert micro.fit_conductivity(LAYERS, [1, None], measured=1.95, error=0.1, axis="y").upper == np.inf


def test_the_interval_of_an_exact_sample_holds_the_truth():
    fit = micro.fit_conductivity(LAYERS, [1, None], measured=1.5, axis="y")
    assert 2.99 < fit.lower < 3 < fit.upper < 3.01


def test_the_interval_carries_the_whole_error_of_a_scan():
    scan = micro.generate(1, shape=(200, 200), seed=1, feature_px=8)[0][:150, :150]
    fit = micro.fit_conductivity(scan, [1, None], measured=1.5, axis=0, boundary="plates")
    for end, sign in ((fit.lower, 1), (fit.upper, -1)):
        found = micro.solve(scan, [1, end], boundary="plates")
        assert found.tensor[0, 0] + sign * found.uncertainty.total[0] == pytest.approx(1.5, rel=0.01)


@pytest.mark.parametrize(
    ("conductivity", "options", "message"),
    [
        ([1, None], {"measured": 2.5}, "can reach from 0 to 2\\."),
        ([1, None], {"measured": 0.4, "axis": "x"}, "can reach from 0.5 to infinity"),
        ([1, 3], {"measured": 1.7, "interfaces": "unknown", "spacing": 1}, "can reach from 0 to 1.5"),
        ([1, None], {"axis": None}, "Say which was measured"),
        ([1, None], {"axis": "z"}, "one of y, x"),
        ([None, None], {}, "2 values are unknown"),
        ([1, 2], {}, "0 values are unknown"),
        ([0, None], {}, "No conducting path"),
        ([1, None], {"measured": -1}, "must be positive"),
    ],
)
def test_what_cannot_be_fitted_is_refused(conductivity, options, message):
    with pytest.raises(InputError, match=message):
        micro.fit_conductivity(LAYERS, conductivity, **{"measured": 1.6, "axis": "y", **options})


def test_the_command(cli, tmp_path):
    np.save(path := tmp_path / "a.npy", LAYERS)
    [found] = cli("micro", "fit", path, "-k", "1,Unknown", "--measured", 1.6, "--axis", "Y", "--json").json
    assert (found["unknown"], found["value"]) == ("1", pytest.approx(4, rel=1e-3))
    options = (
        "--interface",
        "0:1=unknown",
        "--spacing",
        "1um",
        "--measured",
        1,
        "--error",
        0.01,
        "--axis",
        "y",
    )
    assert "between labels 0 and 1 is 3e-06" in cli("micro", "fit", path, "-k", "1,4", *options).out
    assert "use micro fit" in cli("micro", "solve", path, "-k", "1,unknown").err
