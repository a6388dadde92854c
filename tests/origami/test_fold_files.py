"""Sheets from FOLD files."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kappafold import InputError, origami

SQUARE = {
    "vertices_coords": [[0, 0], [4, 0], [4, 4], [0, 4]],
    "edges_vertices": [[0, 1], [1, 2], [2, 3], [3, 0], [1, 3]],
    "edges_assignment": ["B", "B", "B", "B", "V"],
    "faces_vertices": [[0, 1, 3], [1, 2, 3]],
}


@pytest.fixture
def load(tmp_path):
    def written(content, **options):
        (tmp_path / "sheet.fold").write_text(json.dumps(content), encoding="utf-8-sig")
        return origami.load_fold(tmp_path / "sheet.fold", **options)

    return written


@pytest.mark.parametrize(
    ("changes", "degrees"),
    [
        ({}, 90),
        ({"edges_assignment": list("BBBBm")}, -90),
        ({"edges_foldAngle": [None, 0, 0, 0, 60]}, 30),
        ({"edges_foldAngles": [0, 0, 0, 0, 60]}, 30),
        ({"faces_vertices": None}, 90),
        ({"faces_vertices": [[0, 1, 3], [3, 2, 1]]}, 90),
        ({"edges_assignment": list("BBBBF")}, 0),
    ],
)
def test_a_crease_folds_halfway(load, changes, degrees):
    sheet = load(SQUARE | changes)
    assert np.degrees(sheet.mechanism.rest_angle) == pytest.approx([degrees], abs=0.2)
    tips_depth, crease_depth = sheet.positions_mm[:2, 1]
    assert np.sign(round(crease_depth - tips_depth, 6)) == np.sign(degrees), (
        "a valley lies further from the camera"
    )


@pytest.mark.parametrize(
    ("changes", "options", "side_mm"),
    [({}, {}, 150), ({"frame_unit": "cm"}, {}, 40), ({"frame_unit": "in"}, {"size_mm": 80}, 80)],
)
def test_size(load, changes, options, side_mm):
    sheet = load({"file_frames": [SQUARE | changes]}, fold=0, **options)
    np.testing.assert_allclose(np.ptp(sheet.positions_mm, axis=0), [side_mm, 0, side_mm])


def test_a_flat_miura_pattern_folds_into_the_miura(load):
    flat, folded = origami.miura(tilt_deg=0), origami.miura()
    bars, angles = folded.mechanism.bars[:45], np.degrees(folded.mechanism.rest_angle)
    creased = abs(angles) > 1
    content = {
        "frame_unit": "mm",
        "vertices_coords": flat.positions_mm[:, [0, 2]].tolist(),
        "edges_vertices": bars[creased].tolist(),
        "edges_foldAngle": angles[creased].tolist(),
        "faces_vertices": flat.faces,
    }
    sheet = load(content, fold=1, clamp="corner")
    shapes = [each.positions_mm - each.positions_mm.mean(axis=0) for each in (sheet, folded)]
    np.testing.assert_allclose(*(np.linalg.norm(x[:, None] - x, axis=2) for x in shapes), atol=0.5)
    assert sheet.clamped == folded.clamped


def test_a_shut_crease_knows_which_way_it_opens(load):
    shut = SQUARE | {"vertices_coords": [[0, 0], [4, 0], [0, 0], [0, 4]]}
    for kind, degrees in (("V", 180), ("M", -180)):
        sheet = load(shut | {"edges_assignment": [*"BBBB", kind]}, clamp=["m1", "m2", "m4"])
        assert np.degrees(sheet.mechanism.rest_angle) == pytest.approx([degrees])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([1, 2], "not a valid FOLD file"),
        ({}, "no vertices_coords"),
        (SQUARE | {"faces_vertices": [[0, 1, 3], [1, 2, 9]]}, "Face 1 is"),
        (SQUARE | {"faces_vertices": [[0, 1, 3], [1, 2, 3], [3, 1, 2]]}, "joins 3 faces"),
        (SQUARE | {"vertices_coords": [[0, 0], [4, 0], [2, 2], [0, 4]]}, "Face 1 has no area"),
        (SQUARE | {"edges_assignment": list("BBBBC")}, "Edge 4 is a cut"),
        (SQUARE | {"edges_assignment": list("BB")}, "5 edges, 2 assignments"),
        (SQUARE | {"edges_foldAngle": [0, 0, 0, 0, 400]}, "folds by 400"),
    ],
)
def test_faults_are_named(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


_LEAVES = st.none() | st.integers(-2, 6) | st.floats() | st.sampled_from(["V", "mm", ""])


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([*SQUARE, "edges_foldAngle", "frame_unit"]),
    _LEAVES | st.lists(_LEAVES, max_size=4),
    st.integers(0, 6),
)
def test_any_damage_ends_in_a_sheet_or_a_clear_error(load, key, junk, row):
    rows = list(SQUARE.get(key, [0] * 5))
    value = [*rows[:row], junk, *rows[row + 1 :]] if row < len(rows) else junk
    try:
        sheet = load(SQUARE | {key: value})
    except InputError as error:
        assert len(str(error)) > 20
    else:
        assert np.isfinite(sheet.positions_mm).all()


@pytest.mark.parametrize(("name", "markers"), [("box", 39), ("diagonal-cp", 4), ("diagonal-folded", 4)])
def test_real_files_stand_and_shake(real_data, name, markers):
    sheet = origami.load_fold(real_data / f"origami/patterns/{name}.fold")
    run = origami.simulate(sheet, origami.Sine(3, 2), duration_s=2)
    assert run.positions.shape == (50, markers, 3)
    assert not run.history[0]["buckled"]
    assert np.ptp(run.vertical[:, sheet.free] - run.drive[:, None], axis=0).max() > 1e-3


def test_the_large_real_pattern_loads(real_data):
    sheet = origami.load_fold(real_data / "origami/patterns/BoxPleatPyramid.fold", fold=0, size_mm=500)
    assert (len(sheet.markers), len(sheet.uncreased)) == (2704, 1836)
    assert sheet.mass_g == pytest.approx(0.25 * 160, rel=1e-5)
