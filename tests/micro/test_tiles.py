"""Scans that are solved tile by tile."""

import numpy as np
import pytest
import tifffile

from benchmarks.media import medium
from benchmarks.simulated_scans import simulate
from kappafold import InputError, TooLargeError, micro
from kappafold.micro.conduction import tiled

pytest_plugins = ["tests.cluster"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kappafold-tiles"


def blobs(shape=(120, 150), size=2.5, fraction=0.25):
    return medium(np.random.default_rng(0), "field", shape, size, fraction)


def assert_within_the_tiles_error(found, whole, most):
    k = whole.tensor.diagonal()
    assert (abs(found.tensor.diagonal() - k) < np.minimum(found.uncertainty.tiles, most * k)).all()


@pytest.mark.parametrize(
    ("shape", "tile", "k"), [((120, 150), 40, 10), ((120, 150), 64, 0), ((32, 30, 36), 18, 10)]
)
def test_tiles_give_the_whole_solve(shape, tile, k):
    image, spacing = blobs(shape), (1.5, 1, 1)[: len(shape)]
    whole, found = (micro.solve(image, [1, k], spacing=spacing, tile=each) for each in (None, tile))
    assert_within_the_tiles_error(found, whole, 0.03)
    assert found.fractions == pytest.approx(whole.fractions) and found.shape == shape
    np.testing.assert_allclose(found.uncertainty.sampling, whole.uncertainty.sampling, rtol=0.6)
    np.testing.assert_allclose(found.sensitivity[0], whole.sensitivity[0], rtol=0.05)
    np.testing.assert_allclose(found.tortuosity.value, whole.tortuosity.value, rtol=0.03)


def test_layers_are_exact_in_uneven_tiles_and_a_wall_blocks():
    layers = np.broadcast_to(np.arange(50) > 20, (31, 50))
    for values in ([1, 7], [1, 0]):
        found, whole = (micro.solve(layers, values, boundary="plates", tile=tile) for tile in (12, None))
        np.testing.assert_allclose(found.tensor, whole.tensor, rtol=1e-3)
        assert found.blocked == whole.blocked


@pytest.mark.parametrize("grey", [False, True])
def test_a_core_in_a_file(grey, cli, tmp_path):
    scan = simulate(np.random.default_rng(0), blobs((24, 64, 64), 3.5, 0.7), outside="core", blur=0.6)
    tifffile.imwrite(path := tmp_path / "a.tif", scan.grey if grey else scan.labels * scan.inside)
    options = {"threshold": "auto"} if grey else {}
    whole, found = (micro.solve(path, [1, 5], tile=tile, tol=1e-3, **options) for tile in (None, 32))
    assert found.regions[0].startswith("the section") and "outside" in found.history
    np.testing.assert_allclose(found.tensor, whole.tensor, rtol=0.03)
    np.testing.assert_allclose(found.uncertainty.segmentation, whole.uncertainty.segmentation, rtol=0.25)
    if grey:
        done = cli(
            "micro",
            "solve",
            path,
            "-k",
            "1,5",
            "--tile",
            32,
            "--tol",
            1e-3,
            "--threshold",
            "auto",
            "--json",
            "--report",
            tmp_path / "a.html",
        )
        np.testing.assert_allclose(np.array(done.json[0]["tensor"], float), found.tensor)
        assert "at most 32 pixels" in (tmp_path / "a.html").read_text()


def test_a_stopped_run_carries_on_unless_the_file_has_changed(cache, tmp_path, monkeypatch):
    np.save(path := tmp_path / "a.npy", blobs((60, 60)))
    expected, solve_tiles, solved = micro.solve(path, [1, 5], tile=20), tiled._solve_tiles, []

    def run(stop_at):
        def counting(settings, stack, progress):
            if len(solved) == stop_at:
                raise KeyboardInterrupt
            solved.extend(stack.samples)
            return solve_tiles(settings, stack, progress)

        solved.clear()
        monkeypatch.setattr(tiled, "_solve_tiles", counting)
        return micro.solve(path, [1, 5], tile=20, workers=1)

    monkeypatch.setattr("kappafold.micro.batch._MOST_IMAGES", 1)
    for changed, left in ((False, 5), (True, 9)):
        with pytest.raises(KeyboardInterrupt):
            run(4)
        if changed:
            np.save(path, np.load(path))
        np.testing.assert_array_equal(run(None).tensor, expected.tensor)
        assert len(solved) == left
        assert changed or not list(cache.iterdir())


def test_a_cluster_gives_the_local_result(cluster):
    local, remote = (
        micro.solve(blobs((40, 40)), [1, 5], tile=20, scheduler=each) for each in (None, cluster.address)
    )
    np.testing.assert_allclose(remote.tensor, local.tensor, rtol=1e-4)


def test_the_memory_refusal_names_the_option(monkeypatch):
    monkeypatch.setattr("kappafold._core.memory.available_bytes", lambda: 2**27)
    with pytest.raises(TooLargeError, match="--tile"):
        micro.solve(np.eye(3000, dtype=np.uint8), [1, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 2}, "at least 8"),
        ({"boundary": "periodic"}, "between plates"),
        ({"fields": True}, "no fields"),
    ],
)
def test_what_tiles_cannot_do(options, message):
    with pytest.raises(InputError, match=message):
        micro.solve(blobs((20, 20)), [1, 2], **{"tile": 10, **options})
