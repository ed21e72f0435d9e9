"""`ptl export`: a run as one ONNX file, and a script that runs it."""

import json
import logging
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from ptl_cli.errors import InputError, PtlError
from ptl_cli.inputs.names import output_stem
from ptl_cli.results.files import check_suffix, not_ours
from ptl_cli.results.output_file import OutputFile
from ptl_cli.runs.folder import DATA, ONNX_MODEL, Run
from ptl_cli.workflows.inference.loading import EXPORT_VERSION, model_of_run
from ptl_cli.workflows.inference.models import (
    MOST_ONNX_BYTES,
    AdaptedModel,
    Model,
    NetworkModel,
    OnnxModel,
)
from ptl_cli.workflows.inference.onnx_classifier import (
    OnnxClassifier,
    OnnxGraph,
    require_onnx_extra,
)

if TYPE_CHECKING:
    from onnx import ModelProto

_SCRIPT = Path(__file__).with_name("standalone.py")
_INPUT, _OUTPUT = "images", "scores"
_LAYER_OPSET = 18  # the lowest that torch writes
# By how much the file's scores may differ from the run's. Another's model may be quantised, and
# then answers to the last digits of its input.
_TOLERANCE, _TOLERANCE_OF_OTHERS = 2e-3, 0.05


def export(run: Run, output: Path | None, overwrite: bool) -> tuple[Path, Path]:
    """Write the run's model and the script, and return their names."""
    if run.settings.get("kind") == "tangent":
        raise InputError(f"{run.path} is a tangent model; only networks export to ONNX")
    require_onnx_extra("exporting", "onnx", "onnxscript", "onnxruntime")
    if output:
        check_suffix(output, ".onnx")
    default = f"{output_stem(str(run.path))}.onnx"
    for script, source in _script_beside(output).items() if output else ():
        if script.is_file() and script.read_bytes() != source:
            raise not_ours(script)
    inputs = [run.path / ONNX_MODEL]
    file = OutputFile(output, overwrite, inputs, default, companions=_script_beside)

    model = model_of_run(run)
    if isinstance(model, AdaptedModel) and isinstance(model.inner, OnnxModel):
        graph, tolerance = _layer_before_graph(model.layer, model.inner), _TOLERANCE_OF_OTHERS
    else:
        assert isinstance(model, NetworkModel | AdaptedModel)
        if sum(one.nbytes for one in model.module.state_dict().values()) > MOST_ONNX_BYTES:
            raise InputError(f"{run.path} is over the limit of 2 GB for one ONNX file")
        graph, tolerance = (
            _from_torch(nn.Sequential(model.module, nn.Softmax(1)), model),
            _TOLERANCE,
        )
    written = _described(graph, model).SerializeToString()
    _check_agreement(written, model, run.arrays(DATA)["examples"], tolerance)
    path = file.write(written, _script_beside)
    return path, next(iter(_script_beside(path)))


def _script_beside(model: Path) -> dict[Path, bytes]:
    source = _SCRIPT.read_text().replace('"model.onnx"', ascii(model.name))
    return {model.with_name(f"{model.stem}_predict.py"): source.encode()}


def _from_torch(
    module: nn.Module,
    model: Model,
    output_name: str = _OUTPUT,
    fixed_batch: int = 0,
    opset: int | None = None,
) -> "ModelProto":
    example = torch.zeros(fixed_batch or 2, *model.preprocessing.shape).permute(0, 3, 1, 2)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module.eval(),
                (example.contiguous(),),
                input_names=[_INPUT],
                output_names=[output_name],
                dynamic_shapes=None if fixed_batch else ({0: "batch"},),
                opset_version=opset,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise PtlError(f"torch cannot export {model.title} to ONNX") from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto


class _AsGraphInput(nn.Module):
    """Converts (N, C, H, W) images with white at 1, as `OnnxClassifier` does for its graph."""

    def __init__(self, classifier: OnnxClassifier) -> None:
        super().__init__()
        self.mean = torch.tensor(classifier.mean).view(-1, 1, 1)
        self.std = torch.tensor(classifier.std).view(-1, 1, 1)
        self.dtype: torch.dtype = getattr(torch, classifier.graph.pixel_type)
        self.is_channels_last = classifier.layout.is_channels_last

    def forward(self, images: Tensor) -> Tensor:
        if self.dtype == torch.uint8:
            values = (images.clamp(0, 1) * 255).round()
        else:
            values = (images - self.mean) / self.std
        return (values.permute(0, 2, 3, 1) if self.is_channels_last else values).to(self.dtype)


def _layer_before_graph(layer: nn.Module, model: OnnxModel) -> "ModelProto":
    """Join the layer and a model that came as ONNX. The model's own operators stay as they are."""
    from onnx import compose

    classifier, prefix = model.classifier, "model/"
    batch = classifier.graph.fixed_batch
    converted = nn.Sequential(layer, _AsGraphInput(classifier))
    front = _from_torch(converted, model, "corrected", batch, _LAYER_OPSET)
    try:
        front, back = _at_one_version(front, _with_plain_inputs(model.whole_graph()))
        joined = compose.merge_models(
            front,
            compose.add_prefix(back, prefix),
            io_map=[("corrected", prefix + classifier.graph.input_name)],
            name="adapted",
        )
    except Exception as error:  # onnx's converter and checker raise errors of many kinds
        cause = " ".join(str(error).split())[-200:]
        raise PtlError(
            f"cannot join the layer to the model ({cause}); "
            f"export the model with opset {_LAYER_OPSET}, and adapt that file"
        ) from error
    _end_with_probabilities(joined, prefix + classifier.output_name, classifier)
    return joined


def _with_plain_inputs(model: "ModelProto") -> "ModelProto":
    """Stop listing the weights among the inputs, as old exporters did."""
    weights = {tensor.name for tensor in model.graph.initializer}
    for listed in [one for one in model.graph.input if one.name in weights]:
        model.graph.input.remove(listed)
    model.ir_version = max(model.ir_version, 4)  # earlier versions demand the listing
    del model.metadata_props[:]
    return model


def _at_one_version(*models: "ModelProto") -> list["ModelProto"]:
    """Raise the models to the newest opset and file version among them, which joining requires."""
    from onnx import version_converter

    opsets = [
        max(one.version for one in model.opset_import if one.domain in ("", "ai.onnx"))
        for model in models
    ]
    raised = [
        model if opset == max(opsets) else version_converter.convert_version(model, max(opsets))
        for model, opset in zip(models, opsets, strict=True)
    ]
    for model in raised:
        model.ir_version = max(one.ir_version for one in raised)
    return raised


def _end_with_probabilities(model: "ModelProto", scores: str, classifier: OnnxClassifier) -> None:
    """Make the only output (batch, classes) probabilities in float32, as in every exported file."""
    from onnx import TensorProto, helper, numpy_helper

    count, graph = classifier.output_count, model.graph
    graph.initializer.append(numpy_helper.from_array(np.array([-1, count]), "scores/shape"))
    last = "Identity" if classifier.gives_probabilities else "Softmax"
    graph.node.extend(
        [
            helper.make_node("Cast", [scores], ["scores/float"], to=TensorProto.FLOAT),
            helper.make_node("Reshape", ["scores/float", "scores/shape"], ["scores/rows"]),
            helper.make_node(last, ["scores/rows"], [_OUTPUT]),
        ]
    )
    shape = [classifier.graph.fixed_batch or "batch", count]
    del graph.output[:]
    graph.output.append(helper.make_tensor_value_info(_OUTPUT, TensorProto.FLOAT, shape))


def _described(graph: "ModelProto", model: Model) -> "ModelProto":
    about = {
        "version": EXPORT_VERSION,
        "classes": model.names,
        "classes_origin": model.outputs.origin,
        "preprocessing": asdict(model.preprocessing),
    }
    for key, value in about.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    return graph


def _check_agreement(written: bytes, model: Model, examples: np.ndarray, tolerance: float) -> None:
    graph = OnnxGraph(written, f"the ONNX form of {model.title}")
    scores = OnnxClassifier(graph, graph.layouts(None)).probabilities(examples)
    if not np.allclose(scores, model.scores_of_batch(examples), atol=tolerance):
        raise PtlError(f"{graph.title} gives other scores than the run")
