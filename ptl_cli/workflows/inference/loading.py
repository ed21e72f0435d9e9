"""`load_model`: from the name of a run, an ONNX file or a timm model to a `Model`."""

import json
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from os import PathLike, fspath
from pathlib import Path
from typing import NamedTuple, get_args

from ptl_cli.errors import InputError, check_version, require_choice
from ptl_cli.geometry.homography import Size
from ptl_cli.inputs.names import output_stem
from ptl_cli.networks.preprocessing import Preprocessing
from ptl_cli.networks.specs import Resize
from ptl_cli.results.output_folder import RUN
from ptl_cli.runs.folder import LAYER, ONNX_MODEL, SETTINGS, Run, open_run
from ptl_cli.workflows.inference.classes import OutputNames, imagenet_ids
from ptl_cli.workflows.inference.models import (
    AdaptedModel,
    Model,
    NetworkModel,
    OnnxModel,
    TangentModel,
)
from ptl_cli.workflows.inference.onnx_classifier import OnnxClassifier, OnnxGraph

EXPORT_VERSION = 1  # of the metadata in the ONNX files that `ptl export` writes
_TIMM = "timm:"
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".tar")
_NORMALISE_CHOICES = "none, imagenet, or the means and deviations as R,G,B:R,G,B"


class Normalisation(NamedTuple):
    """The mean and the deviation of pixels in 0..1: one value, or one for each of R, G and B."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


_NAMED_NORMALISATIONS = {
    "none": Normalisation((0.0,), (1.0,)),
    "imagenet": Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


@dataclass(frozen=True)
class ModelOptions:
    """A command's flags for `load_model`."""

    device: str = "auto"
    weights: Path | None = None
    normalise: str | None = None
    size: int | None = None
    resize: Resize | None = None
    classes: Path | None = None

    def load(self, name: str) -> Model:
        return load_model(name, **asdict(self))

    def files(self, name: str) -> list[Path]:
        """List what loading the model may read, so that no output replaces it."""
        given = [path for path in (self.weights, self.classes) if path]
        return [Path(name), *(Path(name, file) for file in RUN.names), *given]


def load_model(
    run: str | PathLike[str],
    device: str = "cpu",
    *,
    weights: str | PathLike[str] | None = None,
    normalise: str | None = None,
    size: int | None = None,
    resize: Resize | None = None,
    classes: str | PathLike[str] | None = None,
) -> Model:
    """Open a classifier, ready to `predict` on image files or arrays of any size.

    Args:
        run: a folder that `ptl train` or `ptl adapt` wrote, an ONNX file, or "timm:NAME".
        device: where a network runs. "auto" takes a GPU if there is one.
        weights: for a timm model, a checkpoint to load with its own classifier, in place of the
            hub's weights.
        normalise: "none", "imagenet" or "R,G,B:R,G,B", the mean and deviation of pixels in 0..1.
        size: the side of the square that images are resized to. By default, the graph's or timm's.
        resize: how other shapes fit that size: "pad", "squash" or "crop".
        classes: a text file with one name a line, in the order of the outputs.

    Example:
        >>> load_model("signs.onnx", normalise="imagenet").predict(["stop.jpg"])
    """
    name = fspath(run)
    model: Model
    normalisation = None if normalise is None else _parse_normalisation(normalise)
    if resize is not None:
        require_choice("resize", resize, get_args(Resize))
    if _is_timm(name):
        model = _timm_model(name, device, weights, normalisation, size, resize)
    elif weights is not None:
        raise InputError(f"--weights is for a model named as timm:NAME, unlike {name}")
    elif _is_onnx(name):
        model = _onnx_model(Path(name), device, normalisation, size, resize)
    elif Path(name).suffix.lower() in _CHECKPOINT_SUFFIXES and Path(name).is_file():
        cause = f"{name} holds only weights, so name its architecture"
        raise InputError(f"{cause}, as in: timm:resnet18 --weights {name}")
    else:
        stored = open_run(Path(name))
        given = {"normalise": normalise, "size": size, "resize": resize}
        if flags := [flag for flag, value in given.items() if value is not None]:
            raise InputError(f"{name} records how to prepare its images; leave --{flags[0]} out")
        model = model_of_run(stored, device)
    if classes is not None:
        model.outputs = OutputNames.read(Path(classes), len(model.names))
    return model


def names_a_model(name: str) -> bool:
    is_checkpoint = Path(name).suffix.lower() in _CHECKPOINT_SUFFIXES
    return _is_timm(name) or _is_onnx(name) or is_checkpoint or Path(name, SETTINGS).exists()


def model_stem(name: str) -> str:
    """Return a start for the name of something that is made from the model `name`."""
    return name.removeprefix(_TIMM) if _is_timm(name) else output_stem(name)


def model_of_run(run: Run, device: str = "cpu") -> Model:
    with run.rebuilding():
        settings, title = run.settings, str(run.path)
        outputs = OutputNames(tuple(settings["classes"]), settings.get("classes_origin", "trained"))
        preprocessing = Preprocessing(**settings["preprocessing"])
        model: Model
        if settings["kind"] == "tangent":
            model = TangentModel(run, outputs, preprocessing)
        elif settings["kind"] == "onnx":
            graph = OnnxGraph(run.path / ONNX_MODEL, str(run.path / ONNX_MODEL), device)
            mean, std = (tuple(settings["model"][key]) for key in ("mean", "std"))
            classifier = OnnxClassifier(graph, graph.layouts(preprocessing.size), mean, std)
            model = OnnxModel(outputs, preprocessing, classifier)
        else:
            from ptl_cli.networks.hardware import choose_device
            from ptl_cli.networks.network import Network

            model = NetworkModel(title, outputs, Network.load(run).to(choose_device(device)))
        if "adapted_layer" in settings:
            model = _behind_its_layer(run, model)
    model.run, model.title = run, title
    return model


def _behind_its_layer(run: Run, inner: Model) -> AdaptedModel:
    import torch

    from ptl_cli.adaptation.api import rebuild_layer

    layer = rebuild_layer(run.settings["adapted_layer"])
    layer.load_state_dict({name: torch.tensor(one) for name, one in run.arrays(LAYER).items()})
    return AdaptedModel(layer, inner)


def _is_timm(name: str) -> bool:
    return name.startswith(_TIMM) and not Path(name).exists()


def _is_onnx(name: str) -> bool:
    return Path(name).suffix.lower() == ".onnx" and not Path(name).is_dir()


def _parse_normalisation(text: str) -> Normalisation:
    if text in _NAMED_NORMALISATIONS:
        return _NAMED_NORMALISATIONS[text]
    try:
        mean, std = (
            tuple(float(Fraction(number)) for number in half.split(",")) for half in text.split(":")
        )
        is_valid = len(mean) == len(std) and len(mean) in (1, 3) and min(std) > 0
    except (ValueError, ArithmeticError):
        is_valid = False
    if not is_valid:
        raise InputError(f"--normalise takes {_NORMALISE_CHOICES}, not {text!r}")
    if max(mean) > 1:
        raise InputError(f"--normalise is for pixels in 0..1, so divide {text} by 255")
    return Normalisation(mean, std)


def _onnx_model(
    path: Path,
    device: str,
    normalisation: Normalisation | None,
    side: int | None,
    resize: Resize | None,
) -> OnnxModel:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    graph, plain = OnnxGraph(path, str(path), device), _NAMED_NORMALISATIONS["none"]
    recorded = _recorded_by_export(graph)
    if recorded or graph.pixel_type == "uint8":
        if normalisation not in (None, plain):
            raise InputError(f"{path} normalises its own input; leave --normalise out")
        normalisation = plain
    elif normalisation is None:
        cause = f"{path} does not record how its input is normalised"
        raise InputError(f"{cause}; give --normalise {_NORMALISE_CHOICES}")
    classifier = OnnxClassifier(
        graph, graph.layouts(Size(side, side) if side else None), *normalisation
    )
    if recorded:
        outputs, preprocessing = recorded
        return OnnxModel(
            outputs, replace(preprocessing, resize=resize or preprocessing.resize), classifier
        )
    channels, _, size = classifier.layout
    preprocessing = _for_ordinary_photos(size, channels, resize or "squash")
    return OnnxModel(OutputNames.unknown(classifier.output_count), preprocessing, classifier)


def _recorded_by_export(graph: OnnxGraph) -> tuple[OutputNames, Preprocessing] | None:
    """Read what `ptl export` put in the file's metadata. Other tools use some of its keys too."""
    try:
        version, names, preparation = (
            json.loads(graph.metadata[key]) for key in ("version", "classes", "preprocessing")
        )
        if isinstance(version, int) and "white" in preparation:
            check_version(graph.title, version, EXPORT_VERSION)
        origin = json.loads(graph.metadata.get("classes_origin", '"trained"'))
        return OutputNames(tuple(names), origin), Preprocessing(**preparation)
    except (KeyError, TypeError, json.JSONDecodeError):
        return None


def _timm_model(
    name: str,
    device: str,
    weights: str | PathLike[str] | None,
    normalisation: Normalisation | None,
    side: int | None,
    resize: Resize | None,
) -> NetworkModel:
    from ptl_cli.networks.checkpoints import open_classifier
    from ptl_cli.networks.hardware import choose_device
    from ptl_cli.networks.network import Network
    from ptl_cli.networks.training import seeded

    chosen_device = choose_device(device)
    with seeded(0):
        found = open_classifier(name.removeprefix(_TIMM), Path(weights) if weights else None, side)
        mean, std = normalisation or (found.spec.mean, found.spec.std)
        if len(mean) not in (1, found.channels):
            raise InputError(f"{weights} is for grey images; give --normalise MEAN:STD")
        repeats = found.channels // len(mean)
        spec = replace(found.spec, mean=mean * repeats, std=std * repeats)
        size = Size(side, side) if side else found.size
        preprocessing = _for_ordinary_photos(size, found.channels, resize or found.resize)
        outputs = OutputNames.unknown(found.outputs)
        network = Network(outputs.names, preprocessing, spec, layers=())
        found.load_into(network.module)
    if weights is None and (ids := imagenet_ids(found.outputs)):
        outputs = OutputNames(ids, "given")
    network.module.eval()
    return NetworkModel(name, outputs, network.to(chosen_device))


def _for_ordinary_photos(size: Size, channels: int, resize: Resize) -> Preprocessing:
    return Preprocessing(*size, channels, "uint8", 255.0, resize)
