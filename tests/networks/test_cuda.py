"""What should work on a GPU. The layer's own check is in test_layer.py."""

import pytest
import torch
from photo_sets import save_classes

from ptl_cli import RandomHomography

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("layer", ["pt", "adaptive", "stn", "etn"])
def test_a_run_from_the_gpu_scores_the_same_on_the_cpu(ptl, layer):
    save_classes("set")
    flags = ["--layer", layer, "--size", 28, "--epochs", 2, "--test-share", 0.3, "--json"]
    trained = ptl("train", "set", "--device", "cuda", *flags).json
    evaluated = ptl("eval", "--device", "cpu", "--json").json
    assert evaluated["accuracy"] == pytest.approx(trained["test_accuracy"], abs=0.12)


def test_augmentation_stays_on_the_device():
    images, transform = torch.rand(4, 3, 20, 20), RandomHomography(roll=90)
    torch.testing.assert_close(
        transform(images.cuda()), transform(images).cuda(), atol=1e-4, rtol=0
    )
