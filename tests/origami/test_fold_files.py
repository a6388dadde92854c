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


def with_edges(edges, letters, points=()):
    added = {"edges_vertices": edges, "edges_assignment": letters, "vertices_coords": points}
    return SQUARE | {name: [*SQUARE[name], *more] for name, more in added.items()}


def disc(corners):
    turns = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return {
        "vertices_coords": np.c_[np.cos(turns), np.sin(turns)].tolist(),
        "faces_vertices": [[*range(corners)]],
    }


def strip(letters):
    count = len(letters) + 2
    return {
        "vertices_coords": [[x, y] for y in (0, 1) for x in range(count)],
        "edges_vertices": [[x, x + count] for x in range(1, count - 1)],
        "edges_assignment": list(letters),
        "faces_vertices": [[x, x + 1, x + 1 + count, x + count] for x in range(count - 1)],
    }


def vertex(degrees, letters):
    """Creases that meet in one point."""
    count, turns = len(letters), np.radians(degrees)
    return {
        "vertices_coords": [*np.c_[np.cos(turns), np.sin(turns)].tolist(), [0, 0]],
        "edges_vertices": [[count, n] for n in range(count)] + [[n, (n + 1) % count] for n in range(count)],
        "edges_assignment": [*letters, *"B" * count],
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
        ({"faces_vertices": [[0.0, 1.0, 3.0], [1, 2, 3]]}, 90),
        ({"faces_vertices": [[0, 1, 3], [3, 2, 1]]}, 90),
        ({"edges_assignment": list("BBBBF")}, 0),
        ({"edges_assignment": [*"BBBB", None], "edges_foldAngle": [0, 0, 0, 0, -60]}, -30),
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


@pytest.mark.parametrize("faces", [True, False], ids=["faces", "no faces"])
@pytest.mark.parametrize(
    "content",
    [
        with_edges([[3, 1]], "V"),
        with_edges([[3, 1], [0, 1], [2, 2]], "FUM"),
        with_edges([[4, 5]], "F", [[0.5, 0.5], [1, 1]]),
        with_edges([[4, 5]], "F", [[9, 9], [12, 9]]),
        with_edges([[0, 4], [4, 5]], "FU", [[1, 1], [1, 2]])
        | {"faces_vertices": [[4, 5, 4, 0, 1, 3, 0], [1, 2, 3]]},
        with_edges([[4, 5], [5, 6], [6, 4]], "FFF", [[1, 1], [2, 1], [1, 2]]),
        with_edges([[0, 2]], "F"),
    ],
    ids=["twice", "line on a crease", "loose", "outside", "dangling", "island", "crossing"],
)
def test_repeated_edges_and_loose_lines_change_nothing(load, content, faces):
    clean, sheet = (load(each if faces else each | {"faces_vertices": []}) for each in (SQUARE, content))
    np.testing.assert_allclose(sheet.positions_mm, clean.positions_mm, atol=0.05)
    assert sheet.mechanism.hinge_stiffness == pytest.approx(clean.mechanism.hinge_stiffness, rel=1e-3)


def test_a_ring_of_borders_is_a_hole(load):
    ring = [[n, (n + 1) % 4] for n in range(4)]
    content = {
        "frame_unit": "cm",
        "vertices_coords": [*SQUARE["vertices_coords"], [1, 1], [3, 1], [3, 3], [1, 3]],
        "edges_vertices": [*ring, *np.add(ring, 4).tolist(), *([n, n + 4] for n in range(4))],
        "edges_assignment": [*"B" * 8, *"JJJJ"],
    }
    assert load(content).mass_g == pytest.approx(160 * (16 - 4) * 1e-4)


def test_frames_inherit_from_their_parents_and_only_if_they_say_so(load):
    mesh = {name: value for name, value in SQUARE.items() if name != "vertices_coords"}
    flat, heir = {"vertices_coords": SQUARE["vertices_coords"]}, {"frame_inherit": True}
    frames = [
        heir | flat | {"frame_parent": 2},
        heir | {"frame_parent": 3, "edges_foldAngle": [0, 0, 0, 0, 60]},
        mesh,
        flat | {"frame_parent": 3, "faces_vertices": SQUARE["faces_vertices"]},
    ]
    content = {"frame_unit": "cm", "file_frames": frames}
    assert np.degrees(load(content).mechanism.rest_angle) == pytest.approx([30], abs=0.2)
    alone = load(content, frame=4)
    assert np.ptp(alone.positions_mm, axis=0) == pytest.approx([150, 0, 150])
    with pytest.raises(InputError, match="no frame 5"):
        load(content, frame=5)


@pytest.mark.parametrize(
    ("content", "fold", "message"),
    [
        (strip("VVVV"), 0.5, "passes through itself"),
        (strip("M" * 9), 0.3, "passes through itself"),
        (vertex([0, 60, 180, 300], "VVVV"), 0.5, "stay flat"),
        (vertex([0, 60, 180, 300], "VVMV"), 0.5, "wrong way"),
        (vertex([0, 120, 240], "VVV"), 0.5, "do not fit together"),
        (vertex([0, 120, 240], "VVV"), 0.2, "do not fit together|stretch"),
        (
            vertex([0, 60, 180, 300], "MVVV") | {"edges_foldAngle": [-90, 90, 90, 90, 0, 0, 0, 0]},
            1,
            "do not fit",
        ),
    ],
)
def test_a_pattern_that_paper_cannot_follow_is_refused(load, content, fold, message):
    with pytest.raises(InputError, match=message):
        load(content, fold=fold)


@pytest.mark.parametrize("fold", [0.2, 0.5, 0.9])
@pytest.mark.parametrize(
    "content", [strip("MVMVMV"), vertex([0, 60, 180, 300], "MVVV"), vertex(range(0, 360, 45), "MV" * 4)]
)
def test_creases_fold_their_way_and_the_paper_keeps_its_size(load, content, fold):
    flat, sheet = (load(content, fold=share, clamp="corner") for share in (0, fold))
    mountains = sheet.mesh.hinges_among(sheet.mountains)
    creases = sheet.mesh.hinges_among(content["edges_vertices"])
    assert (np.where(mountains, -1, 1) * sheet.mechanism.rest_angle)[creases].min() > 0.3 * fold * np.pi
    assert sheet.mass_g == pytest.approx(flat.mass_g, rel=0.006)


def test_a_folded_form_that_passes_through_itself_is_refused(load):
    def band(end):
        points = [[x, y, z] for y in (0, 1) for x, z in [(0, 0), (2, 0), (2, 1), (1, 1), (1, end)]]
        return {"vertices_coords": points, "faces_vertices": strip("VVV")["faces_vertices"]}

    assert len(load(band(0)).markers) == 10
    with pytest.raises(InputError, match="face 0 cuts through face 3"):
        load(band(-0.1))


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
        (SQUARE | {"edges_assignment": list("BBBBX")}, "assignment 'X'"),
        (SQUARE | {"edges_assignment": [*"BBBB", ""]}, "assignment ''"),
        (SQUARE | {"edges_assignment": list("BBBBB")}, "paper on both sides"),
        (SQUARE | {"edges_foldAngle": [0, 0, 0, 0, -90]}, "assigned V and folds by -90"),
        (SQUARE | {"edges_assignment": list("BBBBF"), "edges_foldAngle": [0, 0, 0, 0, 9]}, "assigned F and"),
        (with_edges([[3, 1]], "M"), "listed twice, as V by 180 and as M"),
        (with_edges([[0, 9]], "F"), r"Edge 5 is \[0, 9\]"),
        (with_edges([[0, 2]], "M"), r"\(0, 2\) is assigned M, and is the side of no face"),
        (with_edges([[0, 2]], "M") | {"faces_vertices": None}, "cross without a vertex"),
        (with_edges([[0, 4]], "V", [[1, 1]]) | {"faces_vertices": None}, "side of no face"),
        (SQUARE | {"vertices_coords": [[0, 0, 0, 1], [4, 0], [4, 4], [0, 4]]}, "three dimensions"),
        (SQUARE | {"faces_vertices": [[0, 1, 3], [1, 2.5, 3]]}, "Face 1 is"),
        ({"file_frames": [{"frame_inherit": True, "frame_parent": 1}]}, "inherits from frame 1"),
        ({"file_frames": [{"frame_inherit": True, "frame_parent": 10**12}]}, "missing"),
        (
            SQUARE | {"vertices_coords": [[0, 0], [1e300, 0], [1e300, 1e300], [0, 1e300]], "frame_unit": "m"},
            "1e.303 mm",
        ),
        (disc(20_000), "20,000 corners"),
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


def test_the_large_real_pattern_cannot_be_folded_at_once(real_data):
    with pytest.raises(InputError, match="of 3264 stay flat or go the wrong way"):
        origami.load_fold(real_data / "origami/patterns/BoxPleatPyramid.fold")
