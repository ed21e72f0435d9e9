"""Which model to train, and on images of what size."""

import logging
from dataclasses import replace

from ptl_cli.errors import InputError
from ptl_cli.networks.preprocessing import Preprocessing, Sample
from ptl_cli.networks.recipes import own_model
from ptl_cli.networks.specs import OWN_NETWORKS, SMALLEST_SIDE, ModelSpec, Sides
from ptl_cli.runs.folder import Run
from ptl_cli.tangent.options import DEFAULT_SIZE
from ptl_cli.workflows.training.options import TrainOptions
from ptl_cli.workflows.training.sources import FolderSource, Source

_PHOTO_SIDE = 128  # larger images would lose too much at the cnn's size
_USUAL_BACKBONE = "resnet18"
_log = logging.getLogger(__name__)


def choose_model(
    options: TrainOptions, source: Source, like: Run | None = None
) -> tuple[ModelSpec | None, Preprocessing]:
    """The network, if it is one, and what the model takes."""
    if like:
        with like.rebuilding():
            return ModelSpec(**like.settings["model"]), Preprocessing(
                **like.settings["preprocessing"]
            )
    sample, name, pretrained = source.sample(), options.model, bool(options.pretrained)
    if name is None:
        name, pretrained = _by_data(options, source, sample)
    model = None
    if name in OWN_NETWORKS:
        model, sides = own_model(name, options.recipe), OWN_NETWORKS[name]
    elif not options.is_network:
        sides = Sides(1, DEFAULT_SIZE)
    else:
        from ptl_cli.networks.backbones import describe_backbone

        model, sides = describe_backbone(name, pretrained, options.weights)
    # Backbones stride over smaller images' last, single pixel, where torch's gradients go wrong.
    smallest = min(sides.smallest, SMALLEST_SIDE)
    if options.size is not None and options.size < smallest:
        raise InputError(f"--size must be at least {smallest} for {name}")
    preprocessing = Preprocessing.chosen(sample, options.size, sides, options.resize)
    if model and model.is_backbone and options.size is None:
        from ptl_cli.networks.backbones import nearest_usable_size

        width, height = nearest_usable_size(model, preprocessing.size)
        preprocessing = replace(preprocessing, width=width, height=height)
    return model, preprocessing


def _by_data(options: TrainOptions, source: Source, sample: Sample) -> tuple[str, bool]:
    if options.pretrained or options.weights:
        return _USUAL_BACKBONE, True
    if not isinstance(source, FolderSource):
        return "cnn", False
    side = min(max(sample.size), options.size or max(sample.size))
    what = "the images are" if side == max(sample.size) else "--size is"
    if side <= _PHOTO_SIDE:
        _log.info("Chose --model cnn, since %s small: about %s px", what, side)
        return "cnn", False
    pretrained = options.pretrained is None
    chosen = _USUAL_BACKBONE + " --pretrained" * pretrained
    _log.info("Chose --model %s, since %s large: about %s px", chosen, what, side)
    return _USUAL_BACKBONE, pretrained
