"""From grey values to labels."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from benchmarks.media import medium
from benchmarks.scans import against_truth
from benchmarks.simulated_scans import caption, phases_of, random_scan, simulate
from kappafold import InputError, micro
from tests.micro.pages import fits_narrow_window


def scan_of(shape=(200, 240), fractions=(0.3, 0.7), size=7, **faults):
    rng = np.random.default_rng(3)
    return simulate(rng, phases_of(rng, "field", shape, size, fractions), **faults)


def wrong_share(sample, scan):
    return np.mean((sample.labels != scan.labels)[scan.inside if sample.mask is None else sample.mask])


@pytest.mark.parametrize(
    ("faults", "most_wrong"),
    [
        ({"noise": 0, "blur": 0}, 0),
        ({"noise": 0.02}, 0.015),
        ({"noise": 0.6}, 0.08),
        ({"shading": 0.9}, 0.025),
        ({"mineral": 0.05, "noise": 0.4}, 0.06),
        ({"hardening": 0.4, "outside": "sleeve"}, 0.025),
        ({"fractions": (0.3, 0.4, 0.3)}, 0.04),
        ({"fractions": (0.01, 0.99), "size": 4}, 0.006),
        ({"shape": (30, 48, 48), "size": 5, "shading": 0.5, "noise": 0.2}, 0.05),
    ],
)
def test_the_labels_are_the_true_ones(faults, most_wrong):
    scan = scan_of(**faults)
    assert wrong_share(micro.segment(scan.grey, int(scan.labels.max()) + 1), scan) <= most_wrong


def test_a_clean_scan_is_left_as_it_is_in_any_unit():
    grey = scan_of(noise=0.03).grey
    sample = micro.segment(grey)
    assert (sample.history["denoised_px"], sample.history["flattened"]) == (0, False)
    for other in (grey.astype(np.uint16) * 257, grey * 1e-6 - 3e-5, 1e5 + grey.astype(np.int32)):
        assert np.mean(micro.segment(other).labels != sample.labels) < 0.003


def test_a_real_gradient_survives_flattening():
    rng = np.random.default_rng(0)
    noise = ndimage.gaussian_filter(rng.normal(size=(240, 240)), 3)
    scan = simulate(rng, (noise / noise.std() > np.linspace(-1.3, 1.3, 240)).astype(np.uint8), shading=0.6)
    sample = micro.segment(scan.grey)
    assert sample.mask is None
    for part in (np.s_[:, :60], np.s_[:, -60:]):
        assert sample.labels[part].mean() == pytest.approx(scan.labels[part].mean(), abs=0.015)


def test_a_few_small_pores_are_not_smeared_into_a_common_level():
    scan = scan_of((240, 240), (0.08, 0.92), size=2.5, blur=0.4, noise=0.07)
    sample = micro.segment(scan.grey)
    assert sample.history["denoised_px"] == 0 and wrong_share(sample, scan) < 0.003


@pytest.mark.parametrize("border", ["frame", "bar"])
def test_a_core_in_a_black_surround_may_have_a_border_too(border):
    rng, scan = np.random.default_rng(0), scan_of((240, 240), outside="core")
    grey = np.pad(scan.grey * scan.inside, 12)
    grey = np.pad(grey, 8, constant_values=255) if border == "frame" else np.r_[grey, caption(rng, 26, 264)]
    assert micro.segment(grey).mask.sum() == pytest.approx(scan.inside.sum(), rel=0.06)


def test_sparse_particles_have_no_outside_and_a_shaded_mount_is_one():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        grey = simulate(rng, medium(rng, "field", (160, 180), 9, 0.94), shading=0.5 * (seed % 2)).grey
        assert micro.segment(grey).mask is None
    for seed in (30_004, 30_028):  # a frame in a JPEG, and a mount under uneven light
        scan = random_scan(seed, 2)[0]
        assert np.mean(micro.segment(scan.grey).mask != scan.inside) < 0.03


def test_the_fringe_of_phase_contrast_is_no_phase():
    fibres = medium(np.random.default_rng(0), "balls", (240, 240), 9, 0.15)
    grey = 60 + 110.0 * fibres - 260 * (ndimage.gaussian_filter(fibres * 1.0, 5) * (1 - fibres))
    grey = ndimage.gaussian_filter(grey, 0.8) + np.random.default_rng(1).normal(0, 3, grey.shape)
    assert np.mean(micro.segment(grey.clip(0, 255).astype(np.uint8)).labels != fibres) < 0.02


@pytest.mark.parametrize("threshold", ["auto", "otsu"])
@pytest.mark.parametrize(("grain", "slope"), [(0, 0), (1.5, 0), (0, 60)])
def test_one_noisy_phase_is_refused(grain, slope, threshold):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(128, 128)), grain)
    with pytest.raises(InputError, match=r"1 grey level|levels that overlap"):
        micro.segment(120 + 12 * noise / noise.std() + np.linspace(0, slope, 128), threshold=threshold)


@pytest.mark.parametrize(
    ("grey", "phases"), [(np.full((40, 40), 7), 2), (np.eye(2), 3), (np.ones((1, 1, 1)), 2), (np.eye(9), 1)]
)
def test_what_cannot_hold_the_phases_is_refused(grey, phases):
    with pytest.raises(InputError, match="phases"):
        micro.segment(grey, phases)


def test_otsu_is_right_or_refused():
    core = scan_of(outside="core")
    assert wrong_share(micro.segment(core.grey, threshold="otsu"), core) < 0.025
    for faults in ({"shading": 1.2}, {"noise": 0.6}):
        with pytest.raises(InputError, match="--threshold auto"):
            micro.segment(scan_of(**faults).grey, threshold="otsu")


def test_the_error_from_segmentation_covers_the_true_labels():
    error, stated, total = np.hstack(
        [against_truth(*random_scan(seed, 2))[0] for seed in range(20_000, 20_012)]
    )
    assert np.mean(error <= total) >= 0.9 and np.mean(error <= stated) >= 0.8 and np.median(stated) < 0.1


def test_a_sharp_scan_has_no_error_from_segmentation_and_a_given_level_has_one():
    sharp, blurred = scan_of(noise=0.02, blur=0).grey, scan_of(blur=1.5).grey
    assert not micro.solve(micro.segment(sharp), [1, 9]).uncertainty.segmentation.any()
    result = micro.solve(sample := micro.segment(blurred, threshold=90), [1, 9])
    [margin] = sample.segmentation.margins
    moved = [micro.solve(blurred >= 90 + sign * margin, [1, 9]).tensor.diagonal() for sign in (1, -1)]
    np.testing.assert_allclose(
        result.uncertainty.segmentation, abs(moved - result.tensor.diagonal()).max(axis=0), rtol=0.15
    )


def test_the_commands(cli, open_report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(scan_of(fractions=(0.3, 0.4, 0.3), outside="core").grey).save("core.png")
    options = "--threshold auto -k 0.6,3,7.7 --crop y=2: --spacing 2um --report core.html"
    done = cli("micro", "solve", "core.png", *options.split())
    first, second = done.out.splitlines()[:2]
    assert first.count("±") == 2 and "sampling and segmentation" in first and "largest part" in second
    page = open_report("core.html")
    page.set_viewport_size({"width": 1366, "height": 768})
    assert first.removeprefix("core.png: ") in page.inner_text(".finding") and page.is_visible(
        "#segmentation img"
    )
    for part in ("#phases", ".inputs"):
        assert page.evaluate(f"document.querySelector('{part}').getBoundingClientRect().bottom") < 768
    stated = page.inner_text(".inputs")
    for part in ("label 2: k = 7.7", "(auto", "y=2:", "pixels of 2 x 2 µm", "two isothermal faces"):
        assert part in stated
    assert "--mask" in page.inner_text(".inputs code") and fits_narrow_window(page)

    assert (
        cli("micro", "segment", "core.png", "--phases", 3, "--spacing", "2,1", "-o", "labels.tif").code == 0
    )
    saved, direct = (
        micro.load_sample("labels.tif"),
        micro.load_sample("core.png", threshold="auto", phases=3, spacing=(2, 1)),
    )
    np.testing.assert_array_equal(saved.mask, direct.mask)
    np.testing.assert_array_equal(saved.labels[saved.mask], direct.labels[direct.mask])
    assert saved.spacing == (2, 1) and tifffile.imread("labels.tif")[0, 0] == 255
    listed = cli("micro", "solve", "labels.tif")
    assert listed.code == 0 and "-k 0=...,1=...,2=..." in listed.out and not listed.err


def test_a_refusal_comes_with_a_picture(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    np.save(path := tmp_path / "a.npy", np.random.default_rng(0).normal(100, 9, (64, 64)))
    done = cli("micro", "solve", path, "--threshold", "auto", "-k", "1,2")
    [picture] = tmp_path.glob("*.png")
    assert (
        done.code == 2 and str(picture) in done.err and "####" in done.err and Image.open(picture).width > 500
    )
    assert cli("micro", "segment", path, "--report", tmp_path / "a.html").code == 2
    assert "was not segmented" in (tmp_path / "a.html").read_text()


def test_real_scans(real_data):
    def solved(name, values, **options):
        return micro.solve(real_data / "micro" / name, values, tol=1e-3, **options)

    clean, shaded, noisy = (
        solved(f"raw/alloy{each}.jpg", [1, 20], threshold="auto") for each in ("", "_shaded", "_noisy")
    )
    np.testing.assert_allclose(shaded.tensor, clean.tensor, rtol=0.01)
    np.testing.assert_allclose(noisy.tensor, clean.tensor, rtol=0.05)
    for name, labels in (
        ("core_0180.tif", "core_0180_labels.png"),
        ("core_0400.tif", "core_0400_labels.tif"),
    ):
        found = solved(f"raw/{name}", [0.6, 7.7], threshold="auto")
        wanted = solved(f"raw/{labels}", [0.6, 7.7, 7.7, 7.7]).tensor.diagonal()
        assert (
            abs(found.tensor.diagonal() - wanted) < np.minimum(0.1 * wanted, found.uncertainty.total)
        ).all()
    with pytest.raises(InputError, match="wrong phase"):
        solved("raw/core_0400.tif", [0.6, 7.7], threshold="otsu")
    fibres = micro.load_sample(real_data / "micro/fiberform_grey.tif", threshold="auto")
    assert fibres.mask is None and fibres.labels.mean() == pytest.approx(0.167, abs=0.025)
