"""Fibres and grains, against the same tensors turned by hand, and the files that hold them."""

import h5py
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from kappafold import InputError, micro
from kappafold.micro.conduction.cells import stack_cells
from kappafold.micro.stack import Stack

OWN = np.array([9.0, 4.0, 1.0])
GRAINS = np.random.default_rng(0).integers(0, 5, (3, 2, 3)).repeat(2, 0).repeat(3, 1).repeat(2, 2)
ANGLES = np.random.default_rng(1).uniform(0, 3, (5, 3))
ROTATIONS = Rotation.from_euler("ZXZ", ANGLES)


def bunge(first, tilt, second):
    """The passive matrix of the textbooks, from the sample's x, y, z to the crystal's axes."""

    def turn(angle, i, j):
        matrix = np.eye(3)
        matrix[[i, i, j, j], [i, j, i, j]] = np.cos(angle), np.sin(angle), -np.sin(angle), np.cos(angle)
        return matrix

    return turn(second, 0, 1) @ turn(tilt, 1, 2) @ turn(first, 0, 1)


TURNED = [(bunge(*each).T @ np.diag(OWN) @ bunge(*each))[::-1, ::-1] for each in ANGLES]


def same(one, other):
    for end in ("tensor", "lower", "upper", "wiener"):
        np.testing.assert_allclose(getattr(one, end), getattr(other, end), rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("boundary", ["periodic", "plates"])
@pytest.mark.parametrize(
    "sample",
    [
        micro.Sample(GRAINS, orientation=ROTATIONS),
        micro.Sample(GRAINS + 7, orientation={7 + at: ROTATIONS[at] for at in range(5)}),
        micro.Sample(0 * GRAINS, orientation=micro.Grains(GRAINS, ROTATIONS)),
    ],
    ids=["by label", "dict", "one phase"],
)
def test_grains_conduct_as_their_turned_tensors(sample, boundary):
    same(micro.solve(sample, [OWN], boundary=boundary), micro.solve(GRAINS, TURNED, boundary=boundary))


def test_a_map_takes_the_plane_of_tensors_of_three_axes():
    expected = micro.solve(GRAINS[0], {at: each[1:, 1:] for at, each in enumerate(TURNED)})
    same(micro.solve(GRAINS[0], dict(enumerate(TURNED))), expected)
    same(micro.solve(micro.Sample(GRAINS[0], orientation=ROTATIONS), [OWN]), expected)


def test_two_terms_serve_a_map_only_if_its_grains_turn_in_its_plane():
    flat = micro.Sample(np.zeros((4, 4)), orientation=Rotation.from_euler("z", 30, degrees=True))
    along = np.array([0.5, 0.75**0.5])  # y, x
    assert micro.solve(flat, [[5, 1]]).tensor == pytest.approx(np.eye(2) + 4 * np.outer(along, along))
    with pytest.raises(InputError, match="three own axes"):
        micro.solve(micro.Sample(GRAINS[0], orientation=ROTATIONS), [[5, 1]])


@pytest.mark.parametrize("d", [2, 3])
def test_fibres_conduct_along_their_direction_inside_a_mask_too(d):
    rng = np.random.default_rng(d)
    grains = GRAINS if d == 3 else GRAINS.reshape(18, 12)
    units = rng.normal(size=(5, d))
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    by_hand = {0: 0.5} | {at: 2 * np.eye(d) + 6 * np.outer(units[at], units[at]) for at in range(1, 5)}
    # Neither the length nor the sign of a direction counts, and the matrix has none.
    field = units[grains] * rng.choice([-3, 0.5], (*grains.shape, 1)) * (grains > 0)[..., None]
    mask = np.ones(grains.shape[-2:], bool)
    mask[0, 0] = mask[-1, -1] = False
    for inside in (True, mask):
        found = micro.solve(micro.Sample(grains > 0, None, inside, field), [0.5, [8, 2]], boundary="plates")
        same(found, micro.solve(micro.Sample(grains, None, inside), by_hand, boundary="plates"))
        assert set(found.fractions) == set(found.sensitivity) == {0, 1}
        assert found.history["own_axes"]


def test_every_way_to_an_answer_heeds_the_orientation_or_refuses():
    field = np.ones((16, 16, 2))
    plain, k = np.indices((16, 16))[0] // 8, [[5, 1], [5, 1]]
    sample, expected = micro.Sample(plain, orientation=field), np.array([[3, 2], [2, 3]])
    options = {"boundary": "periodic"}
    assert micro.predict(sample, k, **options).tensor == pytest.approx(expected, rel=1e-4)
    assert micro.response(sample, **options)(k) == pytest.approx(expected, rel=1e-4)
    found = micro.solve_many([plain, sample, plain], k, **options)
    assert [each.tensor[0, 1] for each in found] == pytest.approx([0, 2, 0], abs=1e-4)
    with pytest.raises(InputError, match="oriented tensors"):
        micro.solve(sample, k, tile=16)


def test_the_solver_holds_few_tensors_however_many_directions_there_are():
    field = np.random.default_rng(0).normal(size=(50, 50, 50, 3))
    sample = micro.Sample(np.zeros((50, 50, 50)), orientation=field)
    cells = stack_cells(Stack([sample], (0,), np.ones((1, 1)), True, {0: [10, 1]}))
    units = field / np.linalg.norm(field, axis=-1, keepdims=True)
    along = np.einsum("...i,...ij,...j->...", units, cells.tensors[cells.codes()[0]], units)
    assert len(cells.tensors) <= 2**14
    assert along.min() > 1 + 9 * np.cos(np.radians(1.8)) ** 2


def test_a_polycrystal_of_one_phase_is_judged_periodic_by_its_grains():
    points = np.random.default_rng(3).uniform(0, 60, (30, 2))
    numbers = np.linalg.norm(np.indices((60, 60)).T[:, :, None] - points, axis=-1).argmin(axis=-1)
    assert micro.solve(micro.Sample(0 * numbers, orientation=micro.Grains(numbers)), [1]).boundary == "plates"


@pytest.mark.parametrize(
    ("orientation", "conductivity", "message"),
    [
        (np.ones((6, 6, 6, 2)), 1, "a direction for each voxel"),
        (ROTATIONS[:3], 1, "3 rotations for 5 labels"),
        ({0: ROTATIONS[0]}, 1, "No rotation is given for label 1"),
        (dict.fromkeys(range(5), (0, 0, 0)), 1, "scipy's Rotation"),
        (np.ones((6, 6, 6, 3)), [OWN] * 5, r"\[along, across\]"),
        (ROTATIONS, OWN, "a list of one"),
    ],
)
def test_bad_orientations_are_refused(orientation, conductivity, message):
    with pytest.raises(InputError, match=message):
        micro.solve(micro.Sample(GRAINS, orientation=orientation), conductivity)


@pytest.mark.parametrize("radius", [2.5, 5])
def test_directions_are_found_within_3_degrees_in_a_noisy_scan(radius):
    rng, places = np.random.default_rng(5), np.moveaxis(np.indices((48, 48, 48), np.float32), 0, -1)
    grey, truth = np.zeros((48, 48, 48)), np.zeros((48, 48, 48, 3))
    for _ in range(14):
        along = Rotation.random(random_state=rng).apply([1, 0, 0])
        distance = np.linalg.norm(np.cross(places - rng.uniform(8, 40, 3), along), axis=-1)
        if not grey[distance < radius + 1].any():
            grey, truth[distance < radius] = grey + np.clip(radius + 0.5 - distance, 0, 1), along
    found = micro.fibre_directions(ndimage.gaussian_filter(grey, 0.7) + rng.normal(0, 0.1, grey.shape))
    angles = np.degrees(np.arccos(np.abs((found * truth).sum(axis=-1))[truth.any(axis=-1)].clip(0, 1)))
    assert angles.mean() < 3


def write_dream3d(path, **arrays):
    with h5py.File(path, "w") as file:
        geometry = file.create_group("DataStructure/Volume")
        geometry.attrs.update(_DIMENSIONS=np.array(GRAINS.shape), _SPACING=np.ones(3), Units=np.uint32([6]))
        geometry["CellData/Phases"] = np.ones((*GRAINS.shape, 1), "i4")
        geometry.update({name.replace("_", "/"): values for name, values in arrays.items()})
    return path


NUMBERS = {"CellData_FeatureIds": GRAINS[..., None].astype("i4")}


@pytest.mark.parametrize(
    "arrays",
    [
        {**NUMBERS, "CellData_EulerAngles": ANGLES[GRAINS]},
        {**NUMBERS, "Grains_AvgEulerAngles": ANGLES},
        {"CellData_EulerAngles": np.degrees(ANGLES)[GRAINS]},
    ],
    ids=["by cell", "by grain", "degrees without grains"],
)
def test_dream3d_gives_its_orientations(arrays, tmp_path):
    path, expected = (
        write_dream3d(tmp_path / "a.dream3d", **arrays),
        micro.solve(GRAINS, TURNED, boundary="plates"),
    )
    same(micro.solve(path, [OWN], boundary="plates"), expected)
    if "CellData_FeatureIds" in arrays:
        same(micro.solve(path, [OWN], array="FeatureIds", boundary="plates"), expected)
    assert micro.solve(path, [OWN], orientation="none").tensor == pytest.approx(np.diag(OWN))
    cropped = micro.solve(path, [OWN], crop="x=1:5", boundary="plates")
    same(cropped, micro.solve(GRAINS[..., 1:5], TURNED, boundary="plates"))


def material(count=5, extra=""):
    quaternions = ROTATIONS.as_quat(scalar_first=True).tolist()
    return "phase: {Zinc: {}, Tin: {}}\nmaterial:\n" + "".join(
        f"- constituents: [{{phase: {'Tin' if at == 4 else 'Zinc'}, v: 1, O: {quaternions[at]}}}{extra}]\n"
        for at in range(count)
    )


def test_damask_gives_phases_and_rotations(cli, tmp_path):
    np.save(grid := tmp_path / "grid.npy", GRAINS)
    (path := tmp_path / "material.YAML").write_text(material())
    options = ("--orientation", path, "-k", "[9,4,1],3", "--boundary", "periodic")
    [found] = cli("micro", "solve", grid, *options, "--json").json
    expected = micro.solve(GRAINS, [*TURNED[:4], 3], boundary="periodic")
    np.testing.assert_allclose(found["tensor"], expected.tensor, atol=1e-3)
    assert "0 is Zinc, 1 is Tin" in cli("micro", "solve", grid, *options).out
    assert "is an input" in cli("micro", "solve", grid, *options, "--csv", path, "--force").err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (material(3), "has 3 materials"),
        (material(extra=", {phase: Tin}"), "several constituents"),
        (material().replace("Tin: {}", ""), "no material.yaml of DAMASK"),
        ("just words", "no material.yaml of DAMASK"),
        ("a: [", "cannot be read"),
        ("[" * 100, "nested"),
    ],
    ids=range(6),
)
def test_a_bad_material_file_is_refused(text, message, tmp_path):
    np.save(grid := tmp_path / "grid.npy", GRAINS)
    (path := tmp_path / "material.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        micro.load_sample(grid, orientation=path)


@pytest.mark.parametrize("labels", [GRAINS > 1, GRAINS[0] > 1], ids=["3D", "2D"])
def test_our_own_vti_keeps_the_directions(labels, tmp_path):
    sample = micro.Sample(
        labels, orientation=np.random.default_rng(0).normal(size=(*labels.shape, labels.ndim))
    )
    result = micro.solve(sample, [1, [8, 2]], fields=True)
    micro.write_fields(path := tmp_path / "a.vti", sample, result)
    same(micro.solve(path, [1, [8, 2]]), result)
    np.save(bare := tmp_path / "a.npy", labels)
    same(micro.solve(bare, [1, [8, 2]], orientation=path), result)


def test_puma_directions_agree_with_those_that_its_image_shows(real_data):
    path = real_data / "micro" / "fibres_oriented.vti"
    stored, found = (micro.load_sample(path, threshold=128, orientation=how) for how in ("auto", "estimate"))
    cosines = np.abs((stored.orientation * found.orientation).sum(axis=-1))[stored.labels > 0]
    assert np.median(cosines) > np.cos(np.radians(3))


def test_real_grains_come_within_5_percent_of_a_refined_solve(cli, real_data):
    folder = real_data / "micro"
    options = ("--orientation", folder / "grains20_material.yaml", "-k", "[400,400,2]")
    [found] = cli("micro", "solve", folder / "grains20.vti", *options, "--json").json
    assert np.diagonal(found["tensor"]) == pytest.approx([221.0, 158.2, 251.4], rel=0.05)  # at refine=4


def test_fibres_at_a_high_contrast_take_few_steps():
    fibres = micro.generate(1, shape=(96, 96), seed=4, feature_px=10)[0]
    sample = micro.Sample(fibres, orientation=np.ones((96, 96, 2)))
    assert micro.solve(sample, [0.01, [12, 1]]).steps < 4 * micro.solve(fibres, [0.01, 12]).steps
