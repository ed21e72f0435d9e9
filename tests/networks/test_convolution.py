"""The convolution that trains on CPUs without bfloat16, against torch's own in float64."""

import copy

import pytest
import torch
from photo_sets import settings
from torch import nn

from ptl_cli.networks import convolution


def output_and_gradients(conv, images):
    images = images.to(conv.weight.dtype).requires_grad_()
    output = conv(images)
    weights = torch.arange(output.numel()).view(output.shape).remainder(7) - 3.0
    return output, *torch.autograd.grad(output, [images, *conv.parameters()], weights.to(output))


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize("shape", [(70, 3, 3), (65, 4, 4), (33, 8, 5), (11, 10, 13), (1, 41, 50)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_it_is_torchs_convolution(shape, padding, layout, monkeypatch):
    monkeypatch.setattr(convolution, "_VALUES_AT_A_TIME", 30_000)  # so that batches come in parts
    torch.manual_seed(0)
    conv = nn.Conv2d(16, 48, 3, padding=padding, bias=bool(padding))
    images = torch.randn(shape[0], 16, *shape[1:]).contiguous(memory_format=layout)
    expected = output_and_gradients(copy.deepcopy(conv).double(), images)
    convolution.speed_up_convolutions(conv)
    found = output_and_gradients(conv, images)
    assert "Convolution" not in found[0].grad_fn.name()
    for own, wanted in zip(found, expected, strict=True):
        tolerance = 2e-5 * wanted.abs().max().item()
        torch.testing.assert_close(own.double(), wanted, rtol=0, atol=tolerance)


def test_other_convolutions_are_left_alone():
    odd = [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding": 2}, {"padding": "same"}]
    network = nn.Sequential(nn.Conv2d(3, 32, 3), *(nn.Conv2d(32, 32, 3, **one) for one in odd))
    convolution.speed_up_convolutions(network)
    assert {type(conv) for conv in network} == {nn.Conv2d}


def test_a_run_in_float32_learns_through_it(ptl, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    calls, move = [], convolution.to_tiles
    monkeypatch.setattr(convolution, "to_tiles", lambda *given: calls.append(1) or move(*given))
    flags = "--layer", "none", "--epochs", 2, "--augment", "none", "--device", "cpu"
    assert ptl("train", "digits", *flags, "-o", "run", "--json").json["test_accuracy"] > 0.9
    assert calls
    assert settings("run")["training"]["precision"] == "float32"
