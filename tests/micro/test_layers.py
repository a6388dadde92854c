"""The image branch against torch's own layers on padded floats."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from kappafold.micro.images.generate import Recipe
from kappafold.micro.learn import inception
from kappafold.micro.learn.inputs import pool
from kappafold.micro.learn.padding import pad


def plain_pad(maps, window, stride, boundary):
    side = maps.shape[-1]
    width = max(0, (side - 1) // stride * stride + window - side)
    mode = "wrap" if boundary == "periodic" else "symmetric"
    lines = np.pad(np.arange(side), (width // 2, width - width // 2), mode)
    return maps[:, :, lines][..., lines]


def plain_paper_network(weights, images, boundary):
    """The weights are found by the names that stored models have."""

    def chain(name, steps):
        maps = images
        for number, (kind, size, *rest) in enumerate(steps):
            maps = plain_pad(maps, size, rest[0] if rest else size, boundary)
            if kind == "conv":
                layer = [weights[f"{name}.{number}.{part}"] for part in ("weight", "bias")]
                maps = functional.selu(functional.conv2d(maps, *layer, rest[0]))
            else:
                maps = (functional.avg_pool2d if kind == "avg" else functional.max_pool2d)(maps, size)
        return maps

    first = [chain(f"first.{at}", steps) for at, steps in enumerate(inception._PAPER_FIRST)]
    second = [chain(f"second.{at}", steps) for at, steps in enumerate(inception._PAPER_SECOND)]
    joined = torch.cat([functional.adaptive_avg_pool2d(maps, 10) for maps in first], 1)
    merged = functional.selu(functional.conv2d(joined, weights["merge.weight"], weights["merge.bias"]))
    return torch.cat([maps.flatten(1) for maps in (merged, *second)], 1)


@pytest.mark.parametrize("boundary", ["periodic", "plates"])
def test_the_papers_network_and_its_gradient_are_those_of_plain_layers(boundary):
    random = np.random.default_rng(0)
    resampled = pool(Recipe(shape=(90, 130), seed=1).image(0), 400)
    specks = 250 * (random.random((400, 400)) < 0.01)
    cells = torch.tensor(np.array([resampled, specks], np.uint8))[:, None]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = inception.PaperInception(boundary)
    weights = dict(module.named_parameters())
    found, expected = module(cells), plain_paper_network(weights, cells / 125 - 1, boundary)
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)
    mix = torch.tensor(random.normal(size=found.shape), dtype=torch.float32)
    gradients = (torch.autograd.grad(each, list(weights.values()), mix) for each in (found, expected))
    for name, ours, plain in zip(weights, *gradients, strict=True):
        assert (ours - plain).norm() < 2e-3 * plain.norm(), name


def test_off_the_cpu_the_network_needs_only_torch():
    cells = torch.empty(2, 1, 400, 400, dtype=torch.uint8, device="meta")
    assert inception.PaperInception("plates").to("meta")(cells).shape == (2, inception.PaperInception.width)


@pytest.mark.parametrize("boundary", ["periodic", "plates"])
@pytest.mark.parametrize(
    ("side", "window", "stride"), [(7, 3, 1), (7, 2, 2), (5, 8, 4), (2, 7, 1), (6, 2, 2)]
)
def test_padding_and_its_gradient(boundary, side, window, stride):
    maps = torch.arange(6.0 * side**2).reshape(2, 3, side, side).requires_grad_()
    found, expected = (each(maps, window, stride, boundary) for each in (pad, plain_pad))
    assert torch.equal(found, expected)
    assert torch.equal(*(torch.autograd.grad(each.square().sum(), maps)[0] for each in (found, expected)))


def test_periodic_padding_makes_a_shift_by_the_total_stride_change_nothing():
    module = inception.CompactInception("periodic")
    cells = torch.tensor(np.random.default_rng(0).integers(251, size=(2, 1, 80, 80), dtype=np.uint8))
    torch.testing.assert_close(module(cells.roll((16, 48), (2, 3))), module(cells))
