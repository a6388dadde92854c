"""The sheet's geometry, forces and statics against mathematics."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappafold import InputError, origami
from kappafold.origami.simulation.mechanics import equilibrium, stiffness
from kappafold.origami.simulation.mechanics.mechanism import area_vectors
from kappafold.origami.simulation.mechanics.mesh import triangulate
from kappafold.origami.simulation.mechanics.stiffness import Assembly, forces
from kappafold.origami.simulation.statics import GRAVITY_M_S2

SHEET = origami.miura()


def creases(sheet):
    left, right = sheet.mesh.face_of[sheet.mechanism.hinges.T]
    return left != right


def test_the_default_sheet_is_the_papers():
    assert (len(SHEET.markers), len(SHEET.edges)) == (28, 45)
    assert SHEET.mass_g == pytest.approx(6, abs=0.005)
    assert SHEET.clamped == ("m15", "m16", "m22", "m23")
    assert "".join(SHEET.places) == "abcdefgh"
    grid = SHEET.positions_mm.reshape(4, 7, 3)
    assert (np.diff(grid[:, :, 0], axis=1) > 0).all()
    assert (np.diff(grid[:, :, 2], axis=0) < 0).all()


def test_payloads_lie_evenly_along_the_top_edge():
    added = np.array([SHEET.masses_kg(origami.Payload(7, at)) - SHEET.masses_kg() for at in "abcdefgh"])
    np.testing.assert_allclose(added.sum(axis=1), 7e-3)
    np.testing.assert_allclose(added @ np.arange(28) / 7e-3, np.linspace(0, 6, 8), atol=1e-12)


@pytest.mark.parametrize("ridges", ["vertical", "horizontal"])
def test_dihedral_angles(ridges):
    sheet = origami.miura(sector_deg=60, tilt_deg=50, ridges=ridges)
    dihedral = 180 - abs(np.degrees(sheet.mechanism.rest_angle))
    assert set(dihedral[creases(sheet)].round(4)) == {80.0, 118.4205}
    np.testing.assert_allclose(dihedral[~creases(sheet)], 180)


def test_poisson_ratio():
    def cell(tilt):
        grid = origami.miura(tilt_deg=tilt).positions_mm.reshape(4, 7, 3)
        return np.log([grid[0, 2, 0] - grid[0, 0, 0], grid[0, 0, 2] - grid[2, 0, 2]])

    across, along = cell(50.001) - cell(49.999)
    assert -along / across == pytest.approx(-0.806759, abs=1e-6)


@given(st.floats(10, 80), st.floats(10, 80), st.floats(20, 85), st.floats(0, 85))
def test_folding_keeps_the_facets_shape(a, b, sector, tilt):
    sheet = origami.miura(3, 4, a_mm=a, b_mm=b, sector_deg=sector, tilt_deg=tilt)
    corners = sheet.positions_mm[np.array(sheet.faces)]
    down, right = corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]
    np.testing.assert_allclose(corners[:, 2], corners[:, 0] + down + right, atol=1e-9)
    np.testing.assert_allclose(np.linalg.norm([down, right], axis=2).T, [[b, a]] * 6)
    np.testing.assert_allclose(abs(np.vecdot(down, right)), a * b * np.cos(np.radians(sector)))


@pytest.mark.parametrize(("rigid_facets", "expected"), [(False, 21), (True, 7)])
def test_zero_modes_of_the_free_mesh(rigid_facets, expected):
    hinges = SHEET.mechanism.hinge_stiffness * ~creases(SHEET) * rigid_facets
    loose, mechanism = (
        Assembly(SHEET.mesh, np.ones(28, bool)),
        SHEET.mechanism._replace(hinge_stiffness=hinges),
    )
    matrix = loose.stiffness(mechanism, SHEET.positions_mm / 1e3, np.ones(28))
    assert (np.linalg.eigvalsh(matrix.toarray()) < 1e-4).sum() == expected


@given(st.integers(0, 10**6), st.sampled_from([0, 50, 84]), st.sampled_from([1e-4, 3e-3, 1e-2]))
def test_force_is_minus_the_gradient_and_has_no_resultant(seed, tilt, spread):
    """At a tilt of 84 degrees the disturbed facets are in contact."""
    sheet = origami.miura(3, 3, tilt_deg=tilt)
    # Limp bars, or they would hide an error in the hinges.
    mechanism = sheet.mechanism._replace(bar_stiffness=np.ones(len(sheet.mechanism.bars)))
    random = np.random.default_rng(seed)
    x = sheet.positions_mm / 1e3 + random.normal(0, spread, (9, 3))
    [force] = forces(mechanism, x[None])
    nudges = 1e-8 * np.eye(27).reshape(27, 9, 3)
    gradient = [(mechanism.energy(x + nudge) - mechanism.energy(x - nudge)) / 2e-8 for nudge in nudges]
    scale = abs(force).max()
    np.testing.assert_allclose(force.ravel(), np.negative(gradient), atol=1e-5 * scale)
    np.testing.assert_allclose([force.sum(axis=0), np.cross(x, force).sum(axis=0)], 0, atol=1e-12 * scale)


@pytest.mark.parametrize("rest", [0.0, 1.7, -2.6, np.pi])
def test_a_hinges_torque_is_linear_up_to_contact(rest):
    def flap(angle):
        return np.array([[0, 0, 0], [0, 1, 0], [-1, 0.5, 0], [np.cos(angle), 0.5, np.sin(angle)]])

    sheet = origami.Sheet(flap(rest) * 1e3, [(0, 1, 2), (1, 0, 3)], ["m1", "m2", "m3"])
    angles = rest / 2 + np.linspace(-2.8, 2.8, 401)
    tip = forces(sheet.mechanism, np.array([flap(angle) for angle in angles]))[:, 3]
    torque = tip[:, 0] * np.sin(angles) - tip[:, 2] * np.cos(angles)
    overlap = np.sign(angles) * np.maximum(abs(angles) - max(np.radians(160), abs(rest)), 0)
    [stiffness], [contact] = sheet.mechanism.hinge_stiffness, sheet.mechanism.contact_stiffness
    np.testing.assert_allclose(torque / stiffness, angles - rest + contact / stiffness * overlap, 1e-8, 1e-9)


def test_contact_keeps_a_loaded_flap_from_passing_through_its_neighbour():
    points = [[0, 0, 0], [0, 50, 0], [50, 25, 0], [40, 25, 30]]
    sheet = origami.Sheet(points, [(0, 2, 1), (0, 1, 3)], ["m1", "m2", "m3"])
    crease = sheet.mechanism.hinge_stiffness[0]
    # Without contact, the flap would close under a torque of 0.64 radians' worth.
    load = origami.Payload(1e3 * 6 * crease / (GRAVITY_M_S2 * 0.05), "m4")
    assert 0 < origami.sag(sheet, load).positions_mm[3, 2] < 50 * np.sin(np.radians(20))


def test_a_flap_sags_and_swings_as_one_torsion_spring():
    points = [[0, 0, 0], [0, 50, 0], [-40, 25, 0], [40, 25, 0]]
    sheet = origami.Sheet(points, [(0, 1, 2), (1, 0, 3)], ["m1", "m2", "m3"], origami.Paper(softening=0))
    load = origami.Payload(4, "m4")
    stiffness, mass = sheet.mechanism.hinge_stiffness[0], sheet.masses_kg(load)[3]
    [hz] = origami.natural_frequencies(sheet, load, count=1, gravity_m_s2=0)
    assert (2 * np.pi * hz) ** 2 == pytest.approx(stiffness / (mass * 0.04**2), rel=1e-5)
    droop = np.arcsin(-origami.sag(sheet, load).displacement_mm[3, 2] / 40)
    assert droop > 0.3
    assert stiffness * droop == pytest.approx(mass * GRAVITY_M_S2 * 0.04 * np.cos(droop), rel=1e-4)


def test_an_upright_flap_falls_over_at_its_critical_load():
    points = [[0, 0, 0], [50, 0, 0], [25, 0, -40], [25, 0, 40]]
    sheet = origami.Sheet(points, [(0, 2, 1), (0, 1, 3)], ["m1", "m2", "m3"], origami.Paper(softening=0))
    critical_g = 1e3 * (sheet.mechanism.hinge_stiffness[0] / (GRAVITY_M_S2 * 0.04) - sheet.masses_kg()[3])
    assert origami.sag(sheet, origami.Payload(0.95 * critical_g, "m4")).largest_mm < 0.1
    assert origami.sag(sheet, origami.Payload(1.2 * critical_g, "m4")).buckled


def test_the_sheet_carries_18_g_anywhere_and_buckles_under_more():
    assert not any(origami.sag(SHEET, origami.Payload(18, at)).buckled for at in "abcdefgh")
    assert origami.sag(SHEET, origami.Payload(24, "a")).buckled


@pytest.mark.parametrize("options", [{}, {"clamp": "bottom"}, {"ridges": "horizontal", "tilt_deg": 30}])
def test_softened_bars_keep_the_lowest_frequencies(options):
    soft, real = (origami.miura(**options, paper=origami.Paper(softening=share)) for share in (0.02, 0))
    ratios = np.divide(
        *(origami.natural_frequencies(sheet, count=3, gravity_m_s2=0) for sheet in (soft, real))
    )
    assert 0.97 < ratios.min() <= ratios.max() < 1
    assert soft.stable_step_s > 2 * real.stable_step_s


@pytest.mark.parametrize("rounds", [0, 1])
def test_newton_and_descent_find_the_same_pose(monkeypatch, rounds):
    load = origami.Payload(18, "h")
    descended = origami.sag(SHEET, load)
    monkeypatch.setattr(equilibrium, "_DESCENT_ROUNDS", rounds)
    np.testing.assert_allclose(origami.sag(SHEET, load).positions_mm, descended.positions_mm, atol=1e-3)


def test_the_stiffness_is_the_forces_derivative_in_any_order_of_the_vertices():
    sheet, random = origami.miura(3, 14), np.random.default_rng(0)
    x, step = sheet.positions_mm / 1e3 + random.normal(0, 1e-3, (42, 3)), random.normal(0, 1e-7, (42, 3))
    rows = sheet.assembly.vertices
    assert (np.diff(rows) < 0).any(), "a long sheet is renumbered across"
    behind, ahead = forces(sheet.mechanism, x + np.multiply.outer([-1, 1], step * sheet.free[:, None]))
    change = sheet.assembly.stiffness(sheet.mechanism, x, np.ones(42)) @ step[rows].ravel()
    np.testing.assert_allclose(change, (behind - ahead)[rows].ravel() / 2, atol=1e-6 * abs(change).max())


def test_a_large_sheet_settles_alike_with_a_banded_and_a_sparse_factor(monkeypatch):
    sheet, load = origami.miura(14, 13, a_mm=20, b_mm=20), origami.Payload(2, "h")
    banded = origami.sag(sheet, load)
    net = forces(sheet.mechanism, banded.positions_mm[None] / 1e3)[0]
    net[:, 2] -= GRAVITY_M_S2 * sheet.masses_kg(load)
    assert banded.largest_mm > 30 and abs(net[sheet.free]).max() < 1e-7
    monkeypatch.setattr(stiffness, "_WIDEST_BAND", 0)
    np.testing.assert_allclose(origami.sag(sheet, load).positions_mm, banded.positions_mm, atol=1e-3)


@pytest.mark.parametrize("size", [5, 9, 14])
def test_a_flat_sheet_that_cannot_stand_does_not_balance(size):
    sheet = origami.miura(size, size, tilt_deg=0, clamp="bottom", paper=origami.Paper(softening=0))
    for mass_g in (3, 10, 30):
        assert origami.natural_frequencies(sheet, origami.Payload(mass_g, "d"), count=1) > 0.05


def test_sparse_and_dense_solvers_agree_on_a_larger_sheet():
    sheet = origami.miura(11, 12, clamp="top")
    few, every = (origami.natural_frequencies(sheet, count=count, gravity_m_s2=0) for count in (4, 1000))
    assert len(every) == 3 * 120
    np.testing.assert_allclose(few, every[:4], rtol=1e-6)


def test_faces_that_are_not_convex_are_covered_exactly():
    outline = np.array([(0, 0), (2, 0), (4, 0), (4, 3), (3, 3), (3, 1), (1, 1), (1, 3), (0, 3)], float)
    points = np.column_stack([outline, np.zeros(9)])
    areas = area_vectors(points, triangulate(points, [tuple(range(9))]).triangles)[:, 2]
    assert areas.min() > 0
    assert areas.sum() == pytest.approx(8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: origami.miura(1, 7), "rows is 1"),
        (lambda: origami.miura(10**5, 10**5), "limit is 250,000"),
        (lambda: origami.miura(tilt_deg=90), "below 90"),
        (lambda: origami.miura(a_mm=float("nan")), "a_mm is nan"),
        (lambda: origami.miura(clamp="middle"), "must be corner, bottom"),
        (lambda: origami.miura(clamp=["m22"]), "free to turn"),
        (lambda: origami.miura(clamp=["m1", "m3", "m5"]), "free to turn"),
        (lambda: origami.miura(clamp=["m1", "m2", "m99"]), "no point 'm99'"),
        (lambda: origami.miura(2, 2), "nothing can move"),
        (lambda: origami.Paper(thickness_mm=0), "thickness_mm is 0"),
        (lambda: origami.Payload(-1), "mass_g is -1"),
        (lambda: origami.sag(SHEET, origami.Payload(3, "z")), "places for payloads are a, b"),
        (lambda: replace(SHEET, faces=SHEET.faces[1:]), "Vertex 0 belongs to no face"),
    ],
)
def test_bad_sheets_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
