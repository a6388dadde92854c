"""The stiffness against a direct solve and exact results."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappafold import micro
from kappafold.micro import Elastic
from kappafold.micro.elasticity.moduli import isotropic_moduli
from kappafold.micro.elasticity.voigt import isotropic
from tests.micro import direct_elastic as direct

TIGHT = {"tol": 1e-10, "mask": "none"}


def noise(shape, kinds=2, seed=0):
    return np.random.default_rng(seed).integers(0, kinds, shape)


def crystals(count, n, seed=0):
    roots = np.random.default_rng(seed).normal(size=(count, n, n))
    return roots @ roots.swapaxes(1, 2) + np.eye(n)


def by_label(tensors, expansions=None):
    expansions = [None] * len(tensors) if expansions is None else expansions
    return {
        at: Elastic(stiffness=c, expansion=a)
        for at, (c, a) in enumerate(zip(tensors, expansions, strict=True))
    }


def exceeds(larger, smaller):
    """The least, over all strains, by which one energy exceeds the other, relative to its size."""
    return np.linalg.eigvalsh(np.nan_to_num(larger - smaller)).min() / np.nanmax(larger)


@pytest.mark.parametrize(
    ("shape", "kinds", "boundary"),
    [
        ((7, 10), 2, "periodic"),
        ((5, 67), 300, "periodic"),
        ((1, 4), 2, "plates"),
        ((2, 34), 20, "plates"),
        ((4, 5, 3), 2, "periodic"),
        ((1, 2, 33), 20, "periodic"),
        ((2, 3, 2), 20, "plates"),
    ],
)
def test_both_bounds_equal_a_direct_solve(shape, kinds, boundary):
    d, image = len(shape), noise(shape, kinds)
    tensors = crystals(kinds, 3 * d - 3) if kinds > 2 else np.array([isotropic(2, 1, d), isotropic(90, 7, d)])
    spacing = [1, 2.5, 0.7][:d]
    result = micro.stiffness(image, by_label(tensors), boundary=boundary, spacing=spacing, **TIGHT)
    cell = tensors[image] if boundary == "periodic" else direct.mirrored(tensors[image])
    for ours, scheme in ((result.lower, direct.lower), (result.upper, direct.upper)):
        np.testing.assert_allclose(np.nan_to_num(ours), scheme(cell, spacing), atol=1e-7)
    assert np.isnan(result.tensor).sum() == (0 if boundary == "periodic" else {2: 4, 3: 24}[d])


def test_voids_get_the_elements_above_and_softened_ones_as_estimate():
    image = np.ones((6, 7), int)
    image[1:4, 2:5] = image[4, 5] = 0
    solid = isotropic(2, 1, 2)
    result = micro.stiffness(image, [Elastic(0), Elastic(stiffness=solid)], boundary="periodic", **TIGHT)
    cell = solid * image[..., None, None]
    np.testing.assert_allclose(result.upper, direct.upper(cell, [1, 1]), atol=1e-7)
    np.testing.assert_allclose(result.tensor, direct.upper(cell, [1, 1], share=0.01), atol=1e-7)
    assert (
        np.isnan(result.lower).all() and result.estimate == "softened" and "no lower bound" in result.notes[0]
    )


@pytest.mark.parametrize("boundary", ["periodic", "plates"])
@pytest.mark.parametrize("axis", range(3))
def test_a_laminate_is_backus_average_and_expands_as_levin_says(axis, boundary):
    image = np.moveaxis(np.arange(40).repeat(6).reshape(40, 2, 3) // 20, 0, axis)
    result = micro.stiffness(image, [Elastic(1, 0.3, 5), Elastic(10, 0.2, 1)], boundary=boundary)
    across = np.arange(3) == axis
    normal = np.where(np.add.outer(across, across), 0.814751, 1.482935)
    np.fill_diagonal(normal, np.where(across, 2.401372, 6.034217))
    for tensor in (result.tensor, result.lower, result.upper):
        np.testing.assert_allclose(tensor[:3, :3], normal, rtol=1e-4)
        np.testing.assert_allclose(tensor.diagonal()[3:], np.where(across, 2.275641, 0.704225), rtol=1e-4)
    for expansion in (result.expansion, result.expansion_lower, result.expansion_upper):
        np.testing.assert_allclose(expansion.diagonal(), np.where(across, 4.435897, 1.410256), rtol=1e-4)


def test_a_long_laminate_keeps_its_bracket_despite_round_off():
    image = (np.arange(3001) < 1200) * np.ones((3, 1), int)
    result = micro.stiffness(image, [Elastic(0.01, 0.45), Elastic(1, 0.3)], boundary="plates")
    exact = 1 / (1801 / 3001 * 290 + 1200 / 3001 * 2.6)
    assert exact * (1 - 1e-4) < result.lower[2, 2] <= exact <= result.upper[2, 2] < exact * (1 + 1e-4)


def test_hills_bulk_modulus_lies_in_the_bracket_and_is_hashin_and_shtrikmans():
    image = noise((3, 3, 4)).repeat(3, 0).repeat(3, 1).repeat(3, 2)
    result = micro.stiffness(image, [Elastic(bulk=1, shear=1), Elastic(bulk=5, shear=1)], boundary="periodic")
    exact = 1 / np.mean(1 / (np.array([1, 5])[image] + 4 / 3)) - 4 / 3
    lower, estimate, upper = isotropic_moduli(np.array([result.lower, result.tensor, result.upper]))[:, 0]
    assert lower < exact < upper < 1.03 * lower and estimate == pytest.approx(exact, rel=0.01)
    np.testing.assert_allclose(result.hashin_shtrikman, [[exact, 1], [exact, 1]])


def test_levins_formula_ties_the_expansion_to_the_compliance():
    bulks, expansions = np.array([2.0, 30]), np.array([6e-5, 5e-6])
    phases = [
        Elastic(bulk=k, shear=g, expansion=a) for k, g, a in zip(bulks, (1, 9), expansions, strict=True)
    ]
    result = micro.stiffness(noise((4, 5, 6)), phases, boundary="periodic", **TIGHT)
    swelling = 3 * np.linalg.inv(result.tensor)[:, :3].sum(axis=1) - (np.arange(6) < 3) / bulks[1]
    strain = expansions[1] * (np.arange(6) < 3) + np.diff(expansions) / np.diff(1 / bulks) * swelling
    np.testing.assert_allclose(
        [result.expansion[a, b] * (1 + (a != b)) for a, b in direct.PAIRS[3]], strain, rtol=1e-6
    )


def test_the_lower_bound_obeys_the_clm_shift():
    image, shift = noise((9, 8), 3), 0.03

    def compliance(shift):
        moduli = [
            (1 / (1 / bulk + shift), 1 / (1 / shear - shift)) for bulk, shear in ((2, 1), (9, 8), (4, 0.5))
        ]
        phases = [Elastic(stiffness=isotropic(*own, 2)) for own in moduli]
        return np.linalg.inv(micro.stiffness(image, phases, boundary="periodic", **TIGHT).lower)

    expected = shift * np.array([[0, 0.5, 0], [0.5, 0, 0], [0, 0, -1]])
    np.testing.assert_allclose(compliance(shift) - compliance(0), expected, atol=1e-9)


def test_plane_strain_is_a_slice_of_an_extruded_volume_and_plane_stress_a_free_sheet():
    image, phases = noise((6, 7)), [Elastic(1, 0.4, 3), Elastic(8, 0.2, [1, 2, 4])]
    flat, volume = (
        micro.stiffness(each, phases, boundary="periodic", **TIGHT) for each in (image, image[None])
    )
    np.testing.assert_allclose(flat.upper, volume.upper[1:4, 1:4], atol=1e-8)
    for plane, expected in (("stress", (5, 0.25, 2)), ("strain", (5 / (1 - 0.25**2), 0.25 / 0.75, 2.5))):
        uniform = micro.stiffness(0 * image, Elastic(5, 0.25, 2), plane=plane)
        assert (uniform.young[0], uniform.poisson[0, 1], uniform.expansion[1, 1]) == pytest.approx(expected)
        assert uniform.shear == pytest.approx([2]) and uniform.gap == 0


@given(
    shape=st.lists(st.integers(1, 6), min_size=2, max_size=3),
    seed=st.integers(0, 999),
    moduli=st.lists(st.sampled_from([0, 1e-4, 0.05, 1, 3]), min_size=3, max_size=3),
    poisson=st.sampled_from([-0.5, 0.3, 0.49]),
    boundary=st.sampled_from(["periodic", "plates"]),
)
def test_the_bracket_holds_against_refined_solves(shape, seed, moduli, poisson, boundary):
    random = np.random.default_rng(seed)
    phases = {label: Elastic(moduli[label], poisson / (1 + label), random.normal()) for label in (0, 1)}
    phases[2] = Elastic(stiffness=moduli[2] * crystals(1, 6, seed)[0], expansion=random.normal(size=3))
    options = {"boundary": boundary, "spacing": 3 ** random.random(len(shape)), "mask": "none"}
    image = noise(shape, 3, seed)
    coarse, converged = (micro.stiffness(image, phases, tol=tol, **options) for tol in (1e-4, 1e-7))
    fine = micro.stiffness(image, phases, refine=2, tol=1e-6, **options)
    if not coarse.carried.any():
        assert not np.nan_to_num(coarse.upper).any() and "exactly 0" in coarse.notes[0]
        return
    assert coarse.error <= 1e-4 and exceeds(coarse.upper, coarse.tensor) > -1e-12
    assert exceeds(coarse.upper, fine.upper) > -2e-6
    np.testing.assert_allclose(coarse.upper.diagonal(), converged.upper.diagonal(), rtol=1e-4)
    np.testing.assert_allclose(coarse.lower.diagonal(), converged.lower.diagonal(), rtol=1e-4)
    if not np.isnan(coarse.lower).all():
        assert exceeds(fine.lower, coarse.lower) > -2e-6 and exceeds(coarse.tensor, coarse.lower) > -1e-12
        assert exceeds(coarse.upper, fine.lower) > -1e-12 and exceeds(fine.upper, coarse.lower) > -1e-12
        assert exceeds(coarse.voigt, coarse.upper) > -1e-4 and exceeds(coarse.lower, coarse.reuss) > -1e-4
    assert not (fine.expansion_lower > coarse.expansion_upper + 1e-12).any()
    assert not (fine.expansion_upper < coarse.expansion_lower - 1e-12).any()


def test_what_carries_no_load_is_exactly_zero():
    phases = [Elastic(0), Elastic(6, 0.2, 3)]
    bars = np.zeros((6, 6, 6), int)
    bars[:, :2, :2] = bars[3:5, 3:5] = 1  # along z and x, and they do not meet
    bars[0, 2, 2] = 1  # held by an edge alone
    for boundary in ("periodic", "plates"):
        result = micro.stiffness(bars, phases, boundary=boundary, mask="none")
        np.testing.assert_allclose(result.young, [6 / 9, 0, 6 / 9], rtol=1e-3)
        assert not result.shear.any() and not np.nan_to_num(result.tensor[1]).any()
        assert "yy, yx, zx, zy" in result.notes[0]
        np.testing.assert_array_equal(result.expansion.diagonal(), [3, np.nan, 3])
    stripes = micro.stiffness(np.add.outer(range(12), range(12)) % 6 // 3, phases, boundary="periodic")
    assert np.linalg.matrix_rank(stripes.tensor, 1e-12) == 1 and not stripes.young.any()
    assert [1, 1, -2] @ stripes.tensor @ [1, 1, -2] > 1 and "obliquely" in stripes.notes[0]


def test_paths_that_the_lower_bound_misses_do_not_drag_the_estimate_down():
    rows, columns = np.indices((16, 16))
    lattice = ((rows + columns) % 8 < 2) | ((rows - columns) % 8 < 2)
    soft, empty = (micro.stiffness(lattice, [Elastic(young, 0.3), Elastic(1, 0.3)]) for young in (1e-5, 0))
    assert soft.lower[0, 0] < 0.01 * soft.upper[0, 0] and "tens of percent" in soft.notes[0]
    np.testing.assert_allclose(soft.tensor.diagonal(), empty.tensor.diagonal(), rtol=5e-3)


def test_slabs_and_cores_do_not_change_the_answer(monkeypatch):
    from kappafold.micro.solver.splines import layout

    image, phases = noise((9, 4, 40)), [Elastic(1, 0.3), Elastic(5, 0.2)]

    def bounds():
        layout.shared_layout.cache_clear()
        results = [micro.stiffness(image, phases, boundary=each, **TIGHT) for each in ("periodic", "plates")]
        return [(each.lower, each.upper) for each in results]

    whole = bounds()
    monkeypatch.setattr(layout, "_SLAB_LAYERS", 1)
    monkeypatch.setattr(layout, "_SLAB_CELLS", 200)
    monkeypatch.setattr("kappafold.micro.solver.backends.cpu.SHARED_FROM", 1)
    np.testing.assert_allclose(bounds(), whole, atol=1e-9)
    layout.shared_layout.cache_clear()
