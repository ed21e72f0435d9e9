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
