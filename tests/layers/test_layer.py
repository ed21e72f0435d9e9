"""`PerspectiveLayer` as an `nn.Module`."""

import copy
import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnxruntime
import pytest
import torch
from conftest import needs_recent_torch
from torch import nn
from torch.testing import assert_close

from ptl_cli import PerspectiveLayer, PtlError

IDENTITY = torch.tensor([1.0, 0, 0, 0, 1, 0, 0, 0])


def used_layer(channels=3, **options):
    """One that has moved from its start, and so sits on no kink."""
    layer = PerspectiveLayer(channels, **options)
    layer.theta = layer.theta + 0.1 * torch.randn_like(layer.theta)
    if layer.mix is not None:
        layer.mix.reset_parameters()
    return layer


def output_and_gradients(module, images):
    images = images.detach().requires_grad_()
    output = module(images)
    return output, *torch.autograd.grad(output.sin().sum(), [images, *module.parameters()])


def test_shapes_and_parameters():
    images = torch.rand(2, 3, 10, 14)
    assert PerspectiveLayer(3)(images).shape == (2, 3, 10, 14)
    assert PerspectiveLayer(3, 5, mix=False, output_size=(4, 6))(images).shape == (2, 15, 4, 6)
    assert PerspectiveLayer(3, 5).theta.shape == (5, 8)
    assert PerspectiveLayer(3, 5, per_channel=True).theta.shape == (5, 3, 8)
    assert (
        sum(parameter.numel() for parameter in PerspectiveLayer(3, 5, mix=False).parameters()) == 40
    )
    assert PerspectiveLayer(3)(images[:0]).shape == (0, 3, 10, 14)


def test_theta_maps_output_to_input_and_views_come_one_by_one():
    layer = PerspectiveLayer(2, views=2, mix=False)
    layer.theta = nn.Parameter(
        torch.tensor([[1, 0, 0.4, 0, 1, 0, 0, 0], [1, 0, 0, 0, 1, -0.8, 0, 0]])
    )
    images = torch.zeros(1, 2, 5, 5)
    images[0, 1, 2, 2] = 1
    assert (layer(images)[0] > 0.01).nonzero().tolist() == [[1, 2, 1], [3, 4, 2]]
    assert [name for name, _ in layer.named_parameters()] == ["offset"]


@pytest.mark.parametrize("channels", [1, 3, 64])
@pytest.mark.parametrize("views", [1, 4, 32])
def test_a_new_layer_is_close_to_the_identity_even_on_noise(channels, views):
    images = torch.randn(2, channels, 56, 56)
    assert (PerspectiveLayer(channels, views)(images) - images).norm() < 0.04 * images.norm()


def test_new_views_differ_and_all_get_a_gradient():
    layer = PerspectiveLayer(3, 8)
    assert torch.pdist(layer.theta).min() > 0.02
    layer(torch.randn(4, 3, 16, 16)).square().sum().backward()
    assert (layer.offset.grad.abs().sum(1) > 0).all()


def test_weight_decay_pulls_views_to_the_identity():
    layer = used_layer()
    optimizer = torch.optim.SGD([layer.offset], lr=0.1, weight_decay=1)
    layer.offset.grad = torch.zeros_like(layer.offset)
    for _ in range(100):
        optimizer.step()
    assert_close(layer.theta, IDENTITY.expand(4, 8), atol=1e-4, rtol=0)


def test_two_stacked_layers_learn_to_undo_a_pose():
    images = nn.functional.interpolate(torch.rand(8, 1, 4, 4), 24, mode="bicubic")
    pose = PerspectiveLayer(1, 1, mix=False, padding="border")
    pose.theta = torch.tensor([[0.9, 0.08, 0.05, -0.06, 0.85, 0.03, 0.05, -0.04]])
    target = pose(images).detach()
    stack = nn.Sequential(*(PerspectiveLayer(1, 1, mix=False, padding="border") for _ in range(2)))
    optimizer = torch.optim.Adam(stack.parameters(), 0.05)
    for _ in range(200):
        optimizer.zero_grad()
        nn.functional.mse_loss(stack(images), target).backward()
        optimizer.step()
    both = (stack[0].matrices @ stack[1].matrices).flatten()
    assert_close(both[:8] / both[8], pose.theta[0], atol=0.02, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_kernel_is_the_default_and_the_torch_backend_agrees(dtype, kernel_calls):
    layer, images = used_layer().to(dtype), torch.randn(5, 3, 9, 8, dtype=dtype)
    fused = output_and_gradients(layer, images)
    layer.backend = "torch"
    assert_close(fused, output_and_gradients(layer, images), atol=1e-3, rtol=1e-4)
    assert kernel_calls == ["forward", "backward"]


def test_the_mix_is_an_ordinary_convolution_of_the_views():
    layer, images = used_layer(), torch.randn(2, 3, 9, 8)
    for mix in (layer.mix, nn.Conv2d(12, 3, 1), nn.Conv2d(12, 1, 1, bias=False)):
        layer.mix = mix
        assert_close(layer(images), layer.mix(layer.unmixed(images)))


def test_a_mix_that_works_by_hooks_trains():
    layer = used_layer()
    nn.utils.spectral_norm(layer.mix)
    for _ in range(2):
        layer(torch.randn(2, 3, 9, 8)).sum().backward()
    assert layer.mix.weight_orig.grad.abs().sum() > 0


def test_a_vectorised_jacobian():
    layer, images = used_layer().double(), torch.randn(1, 3, 3, 4, dtype=torch.float64)
    assert_close(
        *(
            torch.autograd.functional.jacobian(layer, images, vectorize=flag)
            for flag in (True, False)
        )
    )


def test_copies_behave_alike():
    layer, images = used_layer(offset_scale=1), torch.randn(2, 3, 9, 8)
    loaded = PerspectiveLayer(3)
    loaded.load_state_dict(layer.state_dict())
    for twin in (loaded, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(twin(images), layer(images))


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x.to(memory_format=torch.channels_last),
        lambda x: x.mT.contiguous().mT,
        lambda x: x.repeat_interleave(2, 3)[..., ::2],
        lambda x: x.repeat_interleave(2, 1).to(memory_format=torch.channels_last)[:, ::2],
        lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
        lambda x: x[:1].expand_as(x),
    ],
)
@pytest.mark.parametrize("shape", [(20, 3, 9, 8), (2, 32, 9, 8)], ids=str)
def test_any_memory_layout(arrange, shape):
    layer, images = used_layer(shape[1]), arrange(torch.randn(shape))
    assert_close(
        output_and_gradients(layer, images), output_and_gradients(layer, images.contiguous())
    )


def test_channels_last_stays_so():
    output = used_layer()(torch.randn(2, 3, 9, 8).to(memory_format=torch.channels_last))
    assert output.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_autocast_keeps_positions_exact(backend):
    layer = used_layer(backend=backend)
    images = torch.randn(1, 3, 4, 600).bfloat16()
    with torch.autocast("cpu"):
        output = layer(images)
    output.sum().backward()
    assert output.dtype == torch.bfloat16
    assert_close(output.float(), layer(images.float()), atol=0.03, rtol=0.02)
    assert layer.offset.grad.isfinite().all()


def test_a_half_precision_layer_works():
    layer = used_layer().half()
    images = torch.randn(2, 3, 9, 8).half()
    output, *gradients = output_and_gradients(layer, images)
    assert {tensor.dtype for tensor in (output, *gradients)} == {torch.float16}
    assert_close(output.float(), layer.float()(images.float()), atol=5e-3, rtol=0)


@pytest.mark.parametrize("mix", [True, False])
@needs_recent_torch
def test_compiles_into_one_graph_that_runs_the_kernel(mix, kernel_calls):
    layer = used_layer(mix=mix)
    compiled = torch.compile(layer, fullgraph=True, backend="inductor" if mix else "aot_eager")
    for images in (
        torch.randn(2, 3, 9, 8),
        torch.randn(3, 3, 7, 11).to(memory_format=torch.channels_last),
    ):
        expected = output_and_gradients(layer, images)
        kernel_calls.clear()
        assert_close(output_and_gradients(compiled, images), expected, atol=1e-3, rtol=1e-4)
        assert kernel_calls == ["forward", "backward"]


@needs_recent_torch
def test_per_sample_gradients_with_torch_func():
    layer, images = used_layer().double(), torch.randn(3, 3, 6, 5, dtype=torch.float64)

    def loss(offset, image):
        return torch.func.functional_call(layer, {"offset": offset}, image[None]).sum()

    each = torch.func.vmap(torch.func.grad(loss), in_dims=(None, 0))(layer.offset, images)
    assert_close(each.sum(0), torch.autograd.grad(layer(images).sum(), layer.offset)[0])


@pytest.mark.parametrize(
    "options", [{}, {"interpolation": "bicubic", "alpha": -0.5, "per_channel": True}]
)
def test_exports_to_onnx_with_a_dynamic_batch(options):
    layer, file = used_layer(**options).eval(), "layer.onnx"
    shapes = {"images": {0: "batch"}}
    torch.onnx.export(layer, (torch.randn(2, 3, 9, 8),), file, dynamic_shapes=shapes, verbose=False)
    images = torch.randn(5, 3, 9, 8)
    (output,) = onnxruntime.InferenceSession(file).run(None, {"images": images.numpy()})
    assert_close(torch.from_numpy(output), layer(images), atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore")
def test_a_traced_layer_can_be_saved():
    layer, images, file = used_layer(), torch.randn(2, 3, 9, 8), io.BytesIO()
    torch.jit.save(torch.jit.trace(layer, images), file)
    assert_close(
        torch.jit.load(io.BytesIO(file.getvalue()))(images), layer(images), atol=1e-4, rtol=0
    )


class Warped(torch.utils.data.Dataset):
    def __init__(self):
        self.layer, self.images = used_layer().requires_grad_(False), torch.randn(4, 1, 3, 128, 128)

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.layer(self.images[index])


def test_runs_in_dataloader_workers_after_the_parent_used_its_threads():
    dataset = Warped()
    expected = torch.stack([dataset[index] for index in range(len(dataset))])
    (batch,) = torch.utils.data.DataLoader(dataset, batch_size=4, num_workers=2, timeout=120)
    assert torch.equal(batch, expected)


def test_runs_on_several_python_threads_at_once():
    layer, batches = used_layer(), list(torch.randn(16, 4, 3, 64, 64))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda images: output_and_gradients(layer, images), batches))
    assert_close(
        results, [output_and_gradients(layer, images) for images in batches], rtol=1e-4, atol=1e-2
    )


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss differs by system")
def test_memory_does_not_grow_with_the_views():
    script = """
import resource, torch
from ptl_cli import PerspectiveLayer
images = torch.randn(16, 3, 128, 128, requires_grad=True)
for views in (2, 2, 128):
    PerspectiveLayer(3, views)(images).sum().backward()
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    _, few, many = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    stack_of_views = 128 * 16 * 3 * 128 * 128 * 4 / 1024
    assert many - few < stack_of_views / 20


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_agrees_with_the_cpu():
    layer, images = used_layer().double(), torch.randn(4, 3, 20, 20, dtype=torch.float64)
    expected = output_and_gradients(layer, images)
    assert_close(output_and_gradients(layer.cuda(), images.cuda()), expected, check_device=False)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: PerspectiveLayer(3, views=0), "views must be positive"),
        (lambda: PerspectiveLayer(3, padding="wrap"), "zeros, border, reflection"),
        (lambda: PerspectiveLayer(3, output_size=(0, 4)), "output_size"),
        (
            lambda: PerspectiveLayer(3)(torch.zeros(1, 2, 4, 4)),
            r"\(N, 3, H, W\), got \(1, 2, 4, 4\)",
        ),
        (lambda: PerspectiveLayer(3)(torch.zeros(1, 3, 4, 4, dtype=torch.uint8)), "floating-point"),
        (
            lambda: setattr(PerspectiveLayer(3), "theta", torch.zeros(4, 9)),
            r"\(4, 8\), got \(4, 9\)",
        ),
    ],
)
def test_misuse_is_named(misuse, message):
    with pytest.raises(PtlError, match=message):
        misuse()
