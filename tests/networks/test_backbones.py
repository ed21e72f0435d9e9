"""timm's models, and putting layers into any model."""

import copy
import pickle

import numpy as np
import pytest
import timm
import torch
from photo_sets import photo, save, save_classes, settings
from safetensors.torch import save_file
from torch import nn
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.models.feature_extraction import create_feature_extractor

from ptl_cli import PerspectiveLayer, PtlError, insert_layer, load_model

TINY = "test_resnet"  # timm's own small one


def layers_of(model):
    return [module for module in model.modules() if isinstance(module, PerspectiveLayer)]


def chain():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Conv2d(4, 1, 3)
    )


@pytest.mark.parametrize(("at", "split"), [("input", 0), ("1", 2), ("3", 4)])
def test_a_layer_runs_once_in_its_place_and_moves_with_copies(at, split):
    model, images = chain().eval(), torch.rand(2, 2, 12, 12)
    plain, keys = copy.deepcopy(model), set(model.state_dict())
    (layer,) = layers_of(insert_layer(model, at=at, example=images, views=3))
    layer.theta = layer.theta + 0.1
    wanted = plain[split:](layer(plain[:split](images)))
    torch.testing.assert_close(model(input=images), wanted)
    assert (len(model), keys < set(model.state_dict())) == (4, True)
    model(images).sum().backward()
    assert layer.offset.grad.any()

    copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    layer.reset_parameters()
    for twin in copies:
        torch.testing.assert_close(twin(images), wanted)


@pytest.mark.parametrize("layer", ["adaptive", "stn", "etn"])
def test_every_kind_of_layer_pickles(layer):
    model, images = nn.Sequential(nn.Conv2d(3, 2, 1)).eval(), torch.rand(2, 3, 16, 16)
    insert_layer(model, example=images, layer=layer)
    torch.testing.assert_close(pickle.loads(pickle.dumps(model))(images), model(images))


def test_a_trained_model_keeps_its_state_and_nearly_its_answers():
    model, images = timm.create_model(TINY).double(), torch.rand(2, 3, 64, 64).double()
    model.bn1.eval()
    before, modes = copy.deepcopy(model), [module.training for module in model.modules()]
    insert_layer(model, at=["input", "layer1", "layer2.0.conv1"])
    assert [module.training for module in model.modules()][: len(modes)] == modes
    torch.testing.assert_close(
        {key: model.state_dict()[key] for key in before.state_dict()}, before.state_dict()
    )
    assert len(layers_of(model)) == 3
    torch.testing.assert_close(model.eval()(images), before.eval()(images), atol=0.02, rtol=0)


def test_a_wrong_place_lists_the_right_ones_and_changes_nothing():
    model = timm.create_model(TINY)
    with pytest.raises(PtlError, match=r"'fc'; choose from input, .*layer1, .*layer4"):
        insert_layer(model, at=["layer1", "fc"])
    assert not layers_of(model)
    with pytest.raises(PtlError, match="already has"):
        insert_layer(insert_layer(model))


def test_every_way_into_a_model_passes_through_the_layer_once():
    model, images = timm.create_model(TINY).eval(), torch.rand(2, 3, 32, 32)
    plain = copy.deepcopy(model)
    (layer,) = layers_of(insert_layer(model))
    layer.theta = layer.theta + 0.1
    for method in ("__call__", "forward", "forward_features", "forward_intermediates"):
        wanted = getattr(plain, method)(layer(images))
        torch.testing.assert_close(getattr(model, method)(images), wanted)
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(images), plain(layer(images)))


def test_a_slice_of_a_sequential_keeps_the_layer_with_its_first_step():
    model, images = chain().eval(), torch.rand(2, 2, 12, 12)
    (layer,) = layers_of(insert_layer(model, example=images))
    layer.theta = layer.theta + 0.1
    torch.testing.assert_close(model[2:](model[:2](images)), model(images))


@pytest.mark.parametrize("at", ["input", "conv1", "layer1"])
def test_fx_refuses_to_drop_a_layer_and_its_advice_works(at):
    model, images = timm.create_model(TINY).eval(), torch.rand(2, 3, 32, 32)
    extractor = create_feature_extractor(copy.deepcopy(model), ["layer2"])
    insert_layer(model, at=at)
    for trace in (torch.fx.symbolic_trace, lambda one: create_feature_extractor(one, ["layer2"])):
        with pytest.raises(PtlError, match="trace the model first"):
            trace(model)
    before = extractor(images)["layer2"]
    (layer,) = layers_of(insert_layer(extractor))
    layer.theta = layer.theta + 0.1
    assert not torch.allclose(extractor(images)["layer2"], before)


class Detector(nn.Module):
    """Takes a list of images of any size, as torchvision's detectors do, or a dict with one."""

    def __init__(self):
        super().__init__()
        self.transform = GeneralizedRCNNTransform(32, 32, [0, 0, 0], [1, 1, 1])
        self.body = nn.Conv2d(3, 2, 3)

    def forward(self, given):
        images = given["image"] if isinstance(given, dict) else given
        return self.body(self.transform(images)[0].tensors)


@pytest.mark.parametrize("pack", [list, lambda some: {"depth": some[:1], "image": some, "id": 7}])
def test_a_detector_takes_a_layer_before_its_list_or_dict_of_images(pack):
    model, images = Detector().eval(), [torch.rand(3, 20, 30), torch.rand(3, 24, 24)]
    plain = copy.deepcopy(model)
    (layer,) = layers_of(insert_layer(model, example=pack(images)))
    layer.theta = layer.theta + 0.1
    wanted = plain(pack([layer(image[None])[0] for image in images]))
    torch.testing.assert_close(model(pack(images)), wanted)
    with pytest.raises(PtlError, match="both 'left' and 'right'"):
        model({"left": images, "right": images})


def test_a_transformer_offers_only_the_places_that_hold_images():
    with pytest.raises(PtlError, match=r"choose from input, patch_embed.proj$"):
        insert_layer(
            timm.create_model("test_vit"), "blocks.0.attn.q_norm", torch.rand(1, 3, 160, 160)
        )


class Caching(nn.Conv2d):
    """Keeps a copy of its bias in eval mode, as LeViT's attention does in timm 1.0.15."""

    def __init__(self):
        super().__init__(3, 3, 1)
        self.cache = {}

    def forward(self, images):
        return images + self.cache.setdefault("cpu", self.bias.detach().clone())[:, None, None]


def test_finding_places_fills_no_cache_that_would_outlive_the_loading_of_weights():
    model = insert_layer(nn.Sequential(Caching(), nn.LazyConv2d(2, 1))).eval()
    model.load_state_dict({"0.bias": torch.full((3,), 5.0)}, strict=False)
    assert model[:1](torch.zeros(1, 3, 4, 4)).unique().tolist() == [5]
    assert model(torch.zeros(1, 3, 4, 4)).shape == (1, 2, 4, 4)


def test_a_backbone_that_needs_even_halves_gets_a_size_that_has_them(ptl):
    for label in range(2):
        for seed in range(2):
            save(f"set/{label}/{seed}.png", photo(label, seed, (72, 54)))
    flags = ["--model", "dla46_c", "--no-pretrained", "--layer", "none", "--epochs", 1]
    preprocessing = settings(ptl("train", "set", *flags, "--json").json["run"])["preprocessing"]
    assert (preprocessing["width"], preprocessing["height"]) == (64, 64)


def test_weights_from_a_file_see_grey_images_as_they_were_trained_to(ptl):
    donor = timm.create_model(TINY).eval()
    save_file(donor.state_dict(), "donor.safetensors")
    for label in range(2):
        for seed in range(3):
            save(f"set/{label}/{seed}.png", photo(label, seed, (20, 20))[..., 0])
    flags = ["--weights", "donor.safetensors", "--lr", 1e-12, "--epochs", 1, "--layer", "none"]
    run = ptl("train", "set", "--model", TINY, *flags, "--json").json["run"]
    assert settings(run)["preprocessing"]["width"] == 64

    module, grey, seen = load_model(run).module, torch.rand(1, 1, 64, 64), []
    module.conv1.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0]))
    module(grey)
    mean, std = (torch.tensor(donor.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    torch.testing.assert_close(seen[0], (grey.repeat(1, 3, 1, 1) - mean) / std)
    torch.testing.assert_close(module.layer4[0].conv2.weight, donor.layer4[0].conv2.weight)


def test_a_backbone_takes_layers_anywhere_and_a_last_batch_of_one(ptl):
    save_classes("set", 4)
    flags = ["--at", "layer1,input", "--batch-size", 8, "--epochs", 1, "--size", 28]
    run = ptl("train", "set", "--model", TINY, *flags, "--json").json["run"]
    assert settings(run)["data"]["counts"]["train"] == 9
    assert [layer["at"] for layer in ptl("views", run, "--json").json["layers"]] == [
        "input",
        "layer1",
    ]


def test_large_photos_ask_for_pretrained_weights_and_say_when_those_cannot_be_had(ptl, monkeypatch):
    create = timm.create_model

    def offline(name, pretrained=False, **options):
        if pretrained:
            raise ConnectionError("no route")
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", offline)
    for label in range(2):
        save(f"set/{label}/a.png", photo(label, 0, (300, 200)))
    outcome = ptl("train", "set")
    assert (outcome.status, "Chose --model resnet18 --pretrained" in outcome.stderr) == (1, True)
    assert "(no route); check the network, give --weights" in outcome.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model resnet81", "did you mean"),
        (f"--model {TINY} --at layer9", "layer4"),
        (f"--model {TINY} --weights other.pt", "is not for"),
        (f"--model {TINY} --weights set.npz", "not a state_dict"),
        (f"--model {TINY} --weights none.pt", "no such file"),
        ("--model test_convnext --at stages.0.blocks.0.norm", "no layer can follow"),
        (f"--model {TINY} --size 16", "at least 28"),
        ("--model test_vit --size 40", "cannot take images of 40 x 40"),
    ],
)
def test_bad_input(refused, flags, cause):
    images = np.random.default_rng(0).integers(0, 256, (8, 9, 9), np.uint8)
    np.savez("set.npz", train_images=images, train_labels=[0, 1] * 4)
    torch.save(chain().state_dict(), "other.pt")
    refused("train", "set.npz", *flags.split(), cause=cause)
