"""The GPU's code against the CPU's: on torch's CPU device always, and on a GPU where there is one."""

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
    return SCHEMES[scheme](medium, periodic, backend_for(device, np.float64))


@on_each_device
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("shape", [(7, 6), (4, 6, 5)])
def test_each_kernel_agrees(shape, periodic, scheme, device):
    for phase in (np.eye(len(shape)), tilted(len(shape))):
        outcomes = []
        for operator in (operator_on(name, scheme, shape, periodic, phase) for name in ("cpu", device)):
            backend = operator.backend
            u = backend.put(np.random.default_rng(0).normal(size=operator.shape))
            out, z = backend.zeros((2, *operator.shape))
            energy = operator.sweep(u, out)
            operator.inverse_laplacian(exact=True)(out, z)
            outcomes.append([backend.get(part) for part in (energy, out, z)])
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


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_operator_compiles_to_one_graph(scheme):
    operator = operator_on("torch-cpu", scheme, (6, 13), False, np.eye(2))
    arguments = (torch.rand(operator.grid.padded, dtype=torch.float64), *operator.coefficients)
    fused = torch.compile(operator.stencil.expression, backend="eager", fullgraph=True)(*arguments)
    assert fused.any() and torch.equal(fused, operator.stencil.expression(*arguments))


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
