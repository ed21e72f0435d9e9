"""`ptl export`: a network as one ONNX file, and a script that runs it."""

import json
import logging
import warnings
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ptl_cli.errors import InputError, PtlError
from ptl_cli.inputs.names import output_stem
from ptl_cli.networks.network import Network
from ptl_cli.results.files import check_suffix, not_ours
from ptl_cli.results.output_file import OutputFile
from ptl_cli.runs.folder import DATA, Run

VERSION = 1
_SCRIPT = Path(__file__).with_name("standalone.py")
_MOST_BYTES = 2**31 - 2**24  # that one protobuf holds


def export(run: Run, output: Path | None, overwrite: bool) -> tuple[Path, Path]:
    """The model's name and the script's."""
    if run.settings.get("kind") == "tangent":
        raise InputError(f"{run.path} is a tangent model; only networks export to ONNX")
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError(
            "exporting needs the extra [onnx]: pip install onnx onnxscript onnxruntime"
        )
    if output:
        check_suffix(output, ".onnx")
    default = f"{output_stem(str(run.path))}.onnx"
    for script, source in _script_beside(output).items() if output else ():
        if script.is_file() and script.read_bytes() != source:
            raise not_ours(script)
    model = OutputFile(output, overwrite, (), default, companions=_script_beside)

    network = Network.load(run)
    if sum(array.nbytes for array in network.weights().values()) > _MOST_BYTES:
        raise InputError(f"{run.path} is over the limit of 2 GB for one ONNX file")
    graph = _graph(network)
    _check_agreement(graph, network, run.arrays(DATA)["examples"])
    path = model.write(graph, _script_beside)
    return path, next(iter(_script_beside(path)))


def _script_beside(model: Path) -> dict[Path, bytes]:
    source = _SCRIPT.read_text().replace('"model.onnx"', ascii(model.name))
    return {model.with_name(f"{model.stem}_predict.py"): source.encode()}


def _graph(network: Network) -> bytes:
    module = nn.Sequential(network.module, nn.Softmax(dim=1)).eval()
    example = network.as_batch(np.zeros((2, *network.preprocessing.shape))).contiguous()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                (example,),
                input_names=["images"],
                output_names=["scores"],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise PtlError(f"torch cannot export {network.model.name} to ONNX") from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    about = {
        "version": VERSION,
        "classes": network.classes,
        "preprocessing": asdict(network.preprocessing),
    }
    program.model.metadata_props.update({key: json.dumps(value) for key, value in about.items()})
    return program.model_proto.SerializeToString()


def _check_agreement(graph: bytes, network: Network, examples: np.ndarray) -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    (scores,) = session.run(None, {"images": examples.transpose(0, 3, 1, 2)})
    if not np.allclose(scores, network.probabilities(examples), atol=2e-3):
        raise PtlError(f"the ONNX form of {network.model.name} gives other scores than the run")
