"""Fibres and crystals whose stiffness and expansion follow a sample's orientation."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from kappafold import InputError, micro
from kappafold.micro import Elastic, Sample
from kappafold.micro.elasticity.moduli import isotropic_moduli
from tests.micro.direct_elastic import PAIRS

EPOXY = Elastic(3, 0.35, 6e-5)
CARBON = Elastic([230, 15], [0.2, 0.4], [-5e-7, 1e-5], shear=12)
COPPER = Elastic(stiffness=[168.4, 121.4, 75.4], expansion=1.7e-5)
ZINC = Elastic(stiffness=[165, 31, 50, 62, 40], expansion=[1.3e-5, 1.3e-5, 6.4e-5])
PERIODIC = {"boundary": "periodic", "tol": 1e-8}


def by_hand(phase, rotation):
    """The phase in the axes z, y, x, by turning all four indices."""
    rows = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])
    turn, (a, b) = rotation.as_matrix()[::-1], np.transpose(PAIRS[3])
    full = np.einsum("ia,jb,kc,ld,abcd", *[turn] * 4, phase.tensor[rows[:, :, None, None], rows])
    return Elastic(stiffness=full[a, b][:, a, b], expansion=turn @ np.diag(phase.expansion) @ turn.T)


def test_a_fibre_has_its_constants_along_its_direction():
    directions = np.broadcast_to([0, 0, -2.0], (2, 2, 5, 3))
    result = micro.stiffness(Sample(np.ones((2, 2, 5), int), orientation=directions), CARBON)
    np.testing.assert_allclose(result.moduli.value, [15, 15, 230, 12, 12, 15 / 2.8])
    assert (result.poisson[2, 0], result.poisson[0, 1]) == pytest.approx((0.2, 0.4))
    np.testing.assert_allclose(result.expansion.diagonal(), [1e-5, 1e-5, -5e-7])
    alone = micro.stiffness(np.ones((2, 2, 5), int), CARBON)
    assert alone.young[0] == pytest.approx(230) and "lie along z, y, x" in alone.notes[-1]


def test_a_lamina_off_its_axis_follows_the_textbook():
    cos, sin = np.cos(0.5), np.sin(0.5)
    lamina = Sample(np.ones((3, 3), int), orientation=np.broadcast_to([sin, cos], (3, 3, 2)))
    result = micro.stiffness(lamina, CARBON, plane="stress")
    assert 1 / result.young[1] == pytest.approx(
        cos**4 / 230 + (1 / 12 - 0.4 / 230) * (sin * cos) ** 2 + sin**4 / 15
    )
    assert result.expansion[0, 1] == pytest.approx((-5e-7 - 1e-5) * sin * cos)


@pytest.mark.parametrize(("shape", "plane"), [((3, 4, 5), "strain"), ((5, 6), "strain"), ((5, 6), "stress")])
def test_grains_equal_their_tensors_turned_by_hand(shape, plane):
    grains, rotations = np.random.default_rng(0).integers(0, 5, shape), Rotation.random(5, random_state=1)
    options = {"plane": plane, "refine": 2, **PERIODIC}
    expected = micro.stiffness(grains, [by_hand(ZINC, each) for each in rotations], **options)
    for sample in (
        Sample(grains, orientation=rotations),
        Sample(0 * grains, orientation=micro.Grains(grains, rotations)),
    ):
        result = micro.stiffness(sample, [ZINC], **options)
        for name in ("lower", "upper", "reuss", "voigt"):
            np.testing.assert_allclose(getattr(result, name), getattr(expected, name), atol=1e-5)
        np.testing.assert_allclose(result.expansion, expected.expansion, atol=1e-11)
        assert result.history["own_axes"]


def test_cubic_grains_keep_their_bulk_modulus_and_expansion():
    grains = Sample(np.arange(27).reshape(3, 3, 3), orientation=Rotation.random(27, random_state=0))
    result = micro.stiffness(grains, COPPER, **PERIODIC)
    bulks = isotropic_moduli(np.array([result.lower, result.upper]))[:, 0]
    np.testing.assert_allclose(bulks, (168.4 + 2 * 121.4) / 3, rtol=1e-7)
    np.testing.assert_array_equal([result.expansion_lower, result.expansion_upper], [1.7e-5 * np.eye(3)] * 2)


def test_a_core_of_wavy_fibres_lies_between_plates_and_follows_the_rule_of_mixtures():
    inside = np.hypot(*np.indices((16, 16)) - 7.5) < 8
    fibres = np.broadcast_to(np.arange(16) < 6, (5, 16, 16))
    directions = np.random.default_rng(1).normal([1, 0, 0], 0.005, (5, 16, 16, 3))
    result = micro.stiffness(Sample(fibres, mask=inside, orientation=directions), [EPOXY, CARBON])
    assert result.boundary == "plates" and "section" in result.regions[0]
    assert result.young[0] == pytest.approx(3 + 227 * fibres[0, inside].mean(), rel=0.01)


@pytest.mark.parametrize(
    ("phase", "fibres", "message"),
    [
        (ZINC, True, "the same all round its own axis 1"),
        (Elastic(1, 0.3, [1, 2, 3]), True, "the same all round its own axis 1"),
        (Elastic(1, 0.3, [1, 2]), False, "all three of its own axes"),
        (Elastic(stiffness=np.eye(3)), False, "needs 6 x 6"),
    ],
)
def test_constants_that_the_orientation_cannot_turn(phase, fibres, message):
    sample = Sample(np.ones((3, 3), int), orientation=np.ones((3, 3, 2)) if fibres else Rotation.identity())
    with pytest.raises(InputError, match=message):
        micro.stiffness(sample, [phase])


def test_the_grains_of_damask_as_copper_are_near_hersheys_shear_modulus(cli, real_data):
    files = [real_data / "micro/grains20.vti", "--orientation", real_data / "micro/grains20_material.yaml"]
    [result] = cli("micro", "stiffness", *files, "--stiffness", "[168.4,121.4,75.4]", "--json").json
    assert isotropic_moduli(np.array(result["tensor"])) == pytest.approx([137.07, 48.2], rel=0.01)


def test_the_fibres_of_puma_stiffen_most_where_they_point(cli, real_data):
    phases = [
        "--young",
        "3,[230,15]",
        "--poisson",
        "0.35,[0.2,0.4]",
        "--shear",
        "-,12",
        "--scheme",
        "element",
    ]
    file = [real_data / "micro/fibres_oriented.vti", "--threshold", "128", "--tol", "1e-2"]
    [result] = cli("micro", "stiffness", *file, *phases, "--json").json
    sample = micro.load_sample(file[0], threshold=128)
    alignment = (sample.orientation[sample.labels > 0] ** 4).mean(axis=0)
    assert np.argsort(result["young"]).tolist() == np.argsort(alignment).tolist()
