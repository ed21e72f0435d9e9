"""The fused kernel and the plain formulation, against the oracles."""

import itertools
import random

import cv2
import numpy as np
import pytest
import torch
from conftest import needs_recent_torch
from oracles import oracle_sample

from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.sampling import PADDINGS, Sampling
from ptl_cli.geometry.theta import matrix_from_theta
from ptl_cli.layers.sampler import sample
from ptl_cli.native import openmp as fused_threads
from ptl_cli.native.sampler import launch, plan

KERNELS = [("bilinear", -0.75), ("bicubic", -0.75), ("bicubic", -0.5)]
MODES = [(*kernel, padding) for kernel, padding in itertools.product(KERNELS, PADDINGS)]
ACROSS_THE_HORIZON = torch.tensor([[1.0, 0.1, 0.2], [0.05, 0.9, -0.1], [1.7, -0.6, 1.0]])


def problem(
    shape, views, mix=True, per_channel=False, per_image=False, spread=0.3, dtype=torch.float64
):
    count, channels = shape[:2]
    sizes = count if per_image else 1, views, channels if per_channel else 1, 3, 3
    tensors = [torch.randn(shape), torch.eye(3) + spread * torch.randn(sizes)]
    if mix:
        tensors.append(torch.randn(channels, views * channels, 1, 1))
    return [tensor.to(dtype).requires_grad_() for tensor in tensors]


def assert_matches_oracle(tensors, sampling, tolerance, backend="auto"):
    output = sample(*tensors[:2], sampling, *tensors[2:], backend=backend)
    expected = oracle_sample(*tensors[:2], sampling, *tensors[2:])
    incoming = torch.randn_like(output)
    gradients = torch.autograd.grad(output, tensors, incoming)
    expected_gradients = torch.autograd.grad(expected, tensors, incoming.double())
    assert output.dtype == tensors[0].dtype
    for ours, theirs in zip([output, *gradients], [expected, *expected_gradients], strict=True):
        assert ours.shape == theirs.shape
        assert (ours - theirs).norm() <= tolerance * max(theirs.norm(), 1)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("shape", [(2, 3, 9, 7), (19, 2, 6, 11), (2, 18, 7, 6)], ids=str)
def test_every_mode_matches_the_oracle_in_and_out_of_frame(shape, mode, backend, kernel_calls):
    for mix, per_channel in itertools.product([True, False], repeat=2):
        tensors = problem(shape, 3, mix, per_channel)
        tensors[1].data[:, 1] = ACROSS_THE_HORIZON
        tensors[1].data[:, 2, :, 0, 2] += 2.3
        assert_matches_oracle(tensors, Sampling((8, 13), *mode), 1e-9, backend)
    assert kernel_calls == (["forward", "backward"] * 4 if backend == "auto" else [])


@pytest.mark.parametrize("seed", range(80))
def test_any_shape_layout_and_thread_count(seed, threads):
    choose = random.Random(seed).choice
    torch.manual_seed(seed)
    threads(choose([1, 2, 3, 5]))
    shape = (
        choose([1, 2, 5, 17, 33]),
        choose([1, 3, 4, 7, 16, 33]),
        choose([1, 5, 33]),
        choose([1, 8, 31]),
    )
    flags = [
        choose([True, False]),
        choose([True, False, False]),
        choose([True, False, False, False]),
    ]
    flags[1] &= shape[0] * shape[1] < 100
    tensors = problem(shape, choose([1, 2, 5]), *flags, dtype=torch.float32)
    if choose([True, False]):
        tensors[0] = tensors[0].detach().to(memory_format=torch.channels_last).requires_grad_()
    size = choose([shape[2:], (1, 1), (37, 29)])
    assert_matches_oracle(
        tensors, Sampling(size, choose(["bilinear", "bicubic"]), -0.75, choose(PADDINGS)), 2e-5
    )


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("count", [1, 16])
def test_float32_gradients_hold_at_224_px_on_white_noise(count, interpolation, kernel_calls):
    tensors = problem((count, 3, 224, 224), 2, spread=0.1, dtype=torch.float32)
    assert_matches_oracle(tensors, Sampling((224, 224), interpolation), 1e-5)
    assert kernel_calls == ["forward", "backward"]


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_gradcheck(mode, per_channel, kernel_calls):
    tensors = problem((2, 2, 4, 5), 2, per_channel=per_channel)
    tensors[1].data[:, 1] = ACROSS_THE_HORIZON
    sampling = Sampling((4, 3), *mode)
    # A fine step, since next to the horizon positions move thousands of times as far as entries.
    assert torch.autograd.gradcheck(
        lambda x, m, *mix: sample(x, m, sampling, *mix), tensors, eps=1e-8
    )
    assert "backward" in kernel_calls


@pytest.mark.parametrize("mode", [(*kernel, "reflection") for kernel in KERNELS], ids=str)
@needs_recent_torch
def test_double_backward(mode):
    tensors, sampling = problem((2, 2, 4, 5), 2), Sampling((4, 3), *mode)
    assert torch.autograd.gradgradcheck(
        lambda x, m, *mix: sample(x, m, sampling, *mix), tensors, fast_mode=True
    )


def test_a_differentiable_gradient_equals_the_ordinary_one_when_inputs_are_related():
    images, matrices = problem((2, 2, 6, 5), 1, mix=False)
    twice = (
        sample(sample(images, matrices, Sampling((6, 5))), matrices, Sampling((6, 5)))
        .square()
        .sum()
    )
    (ordinary,) = torch.autograd.grad(twice, matrices, retain_graph=True)
    (differentiable,) = torch.autograd.grad(twice, matrices, create_graph=True)
    torch.testing.assert_close(differentiable, ordinary)


def test_agrees_with_opencv_through_the_pixel_matrix(rng):
    image = cv2.GaussianBlur(rng.random((40, 60), np.float32), None, 2)
    theta = np.eye(3) + rng.normal(0, 0.1, (3, 3))
    matrix = matrix_from_theta(theta, Size(60, 40), Size(50, 30))
    ours = sample(
        torch.from_numpy(image)[None, None],
        torch.tensor(theta)[None, None, None],
        Sampling((30, 50)),
    )
    np.testing.assert_allclose(ours[0, 0], cv2.warpPerspective(image, matrix, (50, 30)), atol=0.02)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("entry", [float("nan"), float("inf"), 1e30, -2.0])
def test_a_broken_matrix_gives_finite_values_and_gradients(entry, padding, backend):
    images, matrices = problem((2, 1, 2, 2), 2, mix=False, spread=0, dtype=torch.float32)
    matrices.data[0, 0, 0, 0, 1] = matrices.data[0, 1, 0, 2, 0] = entry  # -2 puts w at exactly 0
    output = sample(images, matrices, Sampling((2, 2), padding=padding), backend=backend)
    output.sum().backward()
    assert all(tensor.isfinite().all() for tensor in (output, images.grad, matrices.grad))


@pytest.mark.parametrize("openmp", [True, False])
def test_threads_share_the_work_and_results_repeat_exactly(openmp, threads, monkeypatch):
    if not openmp:
        monkeypatch.setattr(fused_threads, "_OPENMP", None)
    threads(4)
    tensors, sampling = problem((3, 3, 90, 80), 4, dtype=torch.float32), Sampling((90, 80))
    assert_matches_oracle(tensors, sampling, 1e-5)
    first, second = (
        torch.autograd.grad(sample(*tensors[:2], sampling, *tensors[2:]).square().sum(), tensors)
        for _ in range(2)
    )
    assert all(map(torch.equal, first, second))


@pytest.mark.parametrize("shape", [(11, 3, 20, 9), (2, 19, 20, 9)], ids=str)
def test_with_the_narrower_vectors_of_other_processors(shape, monkeypatch):
    monkeypatch.setattr(plan, "_VECTOR_BYTES", 32)
    monkeypatch.setattr(launch, "make_plan", plan.make_plan.__wrapped__)
    assert_matches_oracle(problem(shape, 3, dtype=torch.float32), Sampling((20, 9)), 1e-5)
