import csv
import json
from functools import partial

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from benchmarks.plain_descriptors import plain_descriptors
from kappafold import InputError, micro
from kappafold.micro.descriptors.band import band_mask
from kappafold.micro.descriptors.transformer import DescriptorTransformer
from kappafold.micro.descriptors.two_point import correlation, default_basis, fit_basis, transform


def named(image, **options):
    described = micro.describe(image, **options)
    return dict(zip(described.names, described.values[0], strict=True))


def test_all_51_agree_with_plain_numpy():
    image = micro.generate(shape=(72, 96), seed=1)[0]
    described = micro.describe(image)
    assert len(set(described.names)) == 51
    assert described.values[0] == pytest.approx(plain_descriptors(image), abs=1e-6)


def test_the_37_agree_with_the_authors_code(real_data):
    for name, expected in json.loads((real_data / "micro/descriptors.json").read_text()).items():
        values = micro.describe(micro.load(real_data / "micro" / name)).values[0, 14:]
        assert values[:16] == pytest.approx(expected[:16], abs=0.013)
        assert values[16:] == pytest.approx(expected[16:], abs=1e-6)


def test_a_stripe_fills_only_the_band_along_it():
    image = np.zeros((60, 80), bool)
    image[10:25] = True
    values = named(image)
    assert [values[f"band_2_{phase}"] for phase in ("inclusion", "matrix")] == [1, 1]
    assert [values[f"band_6_{phase}"] for phase in ("inclusion", "matrix")] == [0.25, 0.75]
    assert (values["columns_blocked"], values["rows_blocked"], values["edge_x_mean"]) == (1, 0.25, 0)
    assert named(image, half_width_px=9)["band_2_inclusion"] == pytest.approx(15 / 19)


@pytest.mark.parametrize("side", [40, 41])
def test_a_quarter_turn_maps_bands_onto_bands(side):
    masks = [band_mask((side, side), np.pi * (0.25 + j / 8), 4) for j in range(8)]
    for j, mask in enumerate(masks):
        assert np.array_equal(np.roll(np.rot90(mask), 1, 0), masks[(j + 4) % 8])


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=19)), st.integers(0, 18))
def test_any_image_gives_finite_values_and_a_shift_changes_only_the_cell_statistics(image, shift):
    values = micro.describe([image, np.roll(image, shift, (0, 1))]).values
    assert np.isfinite(values).all()
    assert values[0, :32] == pytest.approx(values[1, :32], abs=1e-6)


def test_uniform_images_take_their_phase_from_the_batch():
    ones, mixed = np.ones((9, 9), int), 1 + np.eye(9, dtype=int)
    assert micro.describe([0 * ones, ones]).values[:, 0].tolist() == [0, 1]
    assert micro.describe([ones, mixed, 2 * ones]).values[:, 0].tolist() == [0, 1 / 9, 1]


def test_two_point_coefficients_hardly_depend_on_the_resolution():
    image = micro.generate(shape=(100, 100), seed=2)[0]
    coarse, fine = micro.describe([image, image.repeat(3, 0).repeat(2, 1)]).values[:, :14]
    assert fine == pytest.approx(coarse, abs=2e-4)


def test_the_incremental_basis_is_the_pod_of_all_turned_snapshots():
    images = micro.generate(140, shape=(24, 24))
    snapshots = np.array([correlation(transform(image), image.shape) for image in images])
    snapshots = np.concatenate([snapshots, snapshots[:, ::-1]])
    snapshots = np.concatenate([snapshots, snapshots.transpose(0, 2, 1)]).reshape(560, -1)
    basis = fit_basis(iter(images), 6).reshape(6, -1)
    assert basis @ basis.T == pytest.approx(np.eye(6), abs=1e-9)
    energies = np.linalg.eigvalsh(snapshots @ snapshots.T)[::-1][:6]
    assert ((snapshots @ basis.T) ** 2).sum(0) == pytest.approx(energies, rel=1e-6)


def test_the_shipped_basis_suits_the_generator():
    images = micro.generate(30, kind="paper", shape=(200, 200), seed=9)
    snapshots = np.array([correlation(transform(image), image.shape) for image in images])
    assert (np.einsum("mij,nij->nm", default_basis()[:13], snapshots) ** 2).sum() > 0.95 * (
        snapshots**2
    ).sum()


def test_each_phase_of_a_multi_phase_image_gets_its_own_set():
    image = np.repeat([[0, 85, 170, 170]], 12, 1).repeat(30, 0)
    values = named(image)
    assert len(values) == 153
    assert [values[f"phase_{label}_band_2_inclusion"] for label in (0, 85, 170)] == [0.25, 0.25, 0.5]


def test_the_transformer_fits_its_basis_on_training_images_alone():
    images = micro.generate(30, shape=(24, 24))
    pipeline = make_pipeline(DescriptorTransformer(modes=4, directions=2), Ridge(1e-9))
    pipeline.fit(images[:20], images[:20].mean((1, 2)))
    assert np.array_equal(pipeline[0].basis_, fit_basis(images[:20], 4))
    assert (
        pipeline[0].transform(images[20:]).shape == (10, len(pipeline[0].get_feature_names_out())) == (10, 30)
    )
    assert np.array_equal(
        DescriptorTransformer(refit_basis=False).fit_transform(images), micro.describe(images).values
    )
    with pytest.raises(InputError, match="more phases"):
        pipeline.predict([images[0] + images[1]])


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        ([], {}, "no images"),
        ([np.zeros((3, 3, 3))], {}, "2D"),
        (np.zeros((40, 40, 3), np.uint8), {}, "colour"),
        (np.arange(100).reshape(10, 10), {}, "threshold"),
        (np.full((3, 3), np.nan), {}, "NaN"),
        (np.eye(3), {"modes": 99}, "modes"),
        (np.eye(3), {"cells": 0}, "cells"),
        (np.eye(3), {"directions": 0}, "directions"),
        (np.eye(3), {"half_width_px": 0}, "half-width"),
    ],
)
def test_bad_input_is_refused(images, options, cause):
    with pytest.raises(InputError, match=cause):
        micro.describe(images, **options)


def test_a_pipeline_gives_a_uniform_image_the_phase_that_it_had_in_training():
    fitted = DescriptorTransformer().fit(1 + micro.generate(4, shape=(12, 12)))
    assert [fitted.transform([np.full((12, 12), label)])[0, 0] for label in (1, 2)] == [0, 1]


def test_stretched_pixels_are_never_taken_for_squares(cli, tmp_path):
    image, file = micro.generate(shape=(20, 20))[0], tmp_path / "stretched.tif"
    tifffile.imwrite(file, image, imagej=True, resolution=(1, 2), metadata={"unit": "um"})
    for call in (micro.describe, DescriptorTransformer().fit, partial(micro.make_dataset, tmp_path / "a.h5")):
        with pytest.raises(InputError, match="need cubes"):
            call([micro.load_sample(file)])
    with pytest.raises(InputError, match="cubes"):
        micro.make_dataset(tmp_path / "a.h5", [file])
    for command in (("describe", file), ("dataset", file, "-o", tmp_path / "a.h5")):
        refused = cli("micro", *command)
        assert refused.code == 2 and "stretched.tif" in refused.err and "--spacing 1" in refused.err
        assert cli("micro", *command, "--spacing", 1).code == 0
    assert np.array_equal(micro.describe(micro.Sample(image, 3e-6)).values, micro.describe(image).values)


def test_the_command_describes_any_format_alike_and_goes_past_a_bad_file(cli, tmp_path):
    image = micro.generate(shape=(30, 40))[0]
    Image.fromarray(255 * image).save(tmp_path / "a.png")
    np.save(tmp_path / "b.npy", image)
    np.save(tmp_path / "c.npy", np.zeros((5, 5, 5)))
    done = cli("micro", "describe", tmp_path, "--each", "--json", "--csv", tmp_path / "out.csv")
    assert done.code == 2
    assert done.json[0]["values"] == done.json[1]["values"] == micro.describe(image).values[0].tolist()
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert float(rows[1]["fraction"]) == image.mean()
    assert "volume" in rows[2]["failure"]
