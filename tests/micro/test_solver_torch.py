"""The GPU's code against the CPU's: on torch's CPU device always, and on a GPU where there is one."""

from functools import partial

import numpy as np
import pytest
import torch

from kappafold import InputError, micro
from kappafold.micro.conduction.homogenize import SCHEMES
from kappafold.micro.conduction.medium import phase_medium
from kappafold.micro.solver.backends import backend_for, gpu
from tests.micro.test_solver_reference import BOUNDARIES, blobs, distance, serpentine, tilted

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
on_each_device = pytest.mark.parametrize("device", ["torch-cpu", pytest.param("cuda", marks=needs_gpu)])


def operator_on(device, scheme, shape, periodic, first_phase):
    tensors = np.array([first_phase, 0.1 * np.eye(len(shape))])
    codes = np.stack([blobs(shape, seed) for seed in range(2)])
    medium = phase_medium(codes, tensors, np.full((2, 2), 0.5), np.arange(1.0, len(shape) + 1))
    return SCHEMES[scheme](medium, None if periodic else 0, backend_for(device, np.float64))


@on_each_device
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("shape", [(7, 6), (4, 6, 5)])
def test_each_kernel_agrees(shape, periodic, scheme, device):
    for phase in (np.eye(len(shape)), np.diag(tilted(len(shape)).diagonal())):
        outcomes = []
        for operator in (operator_on(name, scheme, shape, periodic, phase) for name in ("cpu", device)):
            backend = operator.backend
            u = backend.put(np.random.default_rng(0).normal(size=operator.shape))
            out, z = backend.zeros((2, *operator.shape))
            operator.sweep(u, out)
            operator.inverse_laplacian()(out, z)
            outcomes.append([backend.get(part) for part in (out, z)])
        for ours, theirs in zip(*outcomes, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-11)


@on_each_device
@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("k", [0.05, 1e-4, 0])
def test_a_batch_agrees(k, boundary, device):
    images = [blobs((20, 23), seed, share=0.2 + seed / 7) for seed in range(4)]
    images += [serpentine(21), blobs((6, 8, 7)), blobs((1, 9))]
    on_cpu, on_device = (
        micro.solve_many(images, [1, k], boundary=boundary, device=name) for name in ("cpu", device)
    )
    for ours, theirs in zip(on_cpu, on_device, strict=True):
        assert max(distance(theirs.lower, ours.lower), distance(theirs.upper, ours.upper)) < 1e-4
        assert theirs.blocked == ours.blocked


@on_each_device
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_fields_tilted_phases_and_the_response_agree(boundary, device):
    image = blobs((20, 23))
    for phases in ([1, 0.1], [tilted(2), 0.1]):
        ours, theirs = (
            micro.solve(image, phases, boundary=boundary, fields=True, device=d) for d in ("cpu", device)
        )
        assert distance(theirs.tensor, ours.tensor) < 1e-4
        np.testing.assert_allclose(theirs.fields.flux, ours.fields.flux, atol=0.01)
    ours, theirs = (
        micro.response(image, boundary=boundary, device=name)([1, 0.02]) for name in ("cpu", device)
    )
    assert distance(theirs, ours) < 1e-4


def test_every_kind_of_solve_compiles_once_to_small_graphs(monkeypatch):
    graphs = []

    def counting(graph, inputs):
        graphs.append(sum(node.op.startswith("call") for node in graph.graph.nodes))
        return graph.forward

    def solve_all(shape, seed):
        image = blobs(shape, seed)
        for phases, boundary in (([1, 0.1], "periodic"), ([tilted(2), 0.1], "plates"), ([1, 1e-5], "plates")):
            ours, theirs = (
                micro.solve(image, phases, boundary=boundary, device=d) for d in ("cpu", "torch-cpu")
            )
            assert distance(theirs.tensor, ours.tensor) < 1e-4
        micro.predict(np.kron(image, np.ones((8, 8), int)), [1, 0.5], max_error=None, device="torch-cpu")

    monkeypatch.setattr(
        gpu.TorchBackend, "fused", lambda _, function: partial(gpu.run_compiled, function, counting)
    )
    solve_all((9, 12), 0)
    first = len(graphs)
    solve_all((14, 11), 1)
    assert len(graphs) == first <= 16 and 50 < max(graphs) < 300


def test_nothing_is_compiled_without_triton(monkeypatch):
    backend = gpu.TorchBackend("cuda", torch.device("cuda"), np.float32)
    for found in (None, "triton"):
        monkeypatch.setattr(gpu, "find_spec", lambda name, found=found: found)
        assert (backend.fused(abs) is abs) == (found is None)


def test_a_client_of_a_gpu_cluster_needs_no_gpu(monkeypatch):
    def on_the_cluster(work, groups, workers=None, scheduler=None):
        return [["solved there"] * len(group) for group in groups] if scheduler else map(work, groups)

    monkeypatch.setattr("kappafold.micro.batch.run_jobs", on_the_cluster)
    for run in (micro.solve_many, micro.predict_many):
        assert (
            run([blobs((9, 9))] * 3, [1, 2], device="cuda:7", scheduler="elsewhere") == ["solved there"] * 3
        )


def test_batches_fit_the_free_memory_and_too_little_is_an_error(monkeypatch):
    images, batches = [blobs((32, 32), seed) for seed in range(6)], []
    zeros = gpu.TorchBackend.zeros
    monkeypatch.setattr(
        gpu.TorchBackend, "zeros", lambda self, shape: batches.append(shape[0]) or zeros(self, shape)
    )
    monkeypatch.setattr(gpu, "free_bytes", lambda device: 250_000)
    assert len(micro.solve_many(images, [1, 2], boundary="periodic", device="torch-cpu")) == 6
    assert set(batches) == {2}
    with pytest.raises(InputError, match="GB on torch-cpu"):
        micro.solve(images[0], [1, 2], refine=4, device="torch-cpu")
