"""Run a classifier that is stored as ONNX, whatever layout and number type it takes."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ptl_cli.errors import InputError, PtlError
from ptl_cli.geometry.homography import Size
from ptl_cli.parallel import slices, worker_count

_PIXEL_TYPES = {
    "tensor(float)": "float32",
    "tensor(float16)": "float16",
    "tensor(double)": "float64",
    "tensor(uint8)": "uint8",
}
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_SILENT = 4  # onnxruntime's log level. Its errors reach us as exceptions anyway
_PIXELS_AT_A_TIME = 2**18  # few enough for the feature maps to stay in cache


class Layout(NamedTuple):
    channels: int
    is_channels_last: bool
    size: Size


def require_onnx_extra(task: str, *packages: str) -> None:
    if not all(map(find_spec, packages)):
        raise InputError(f"{task} needs the extra [onnx]: pip install onnx onnxscript onnxruntime")


class OnnxGraph:
    """An ONNX model with one image input, opened with onnxruntime."""

    def __init__(self, source: Path | bytes, title: str, device: str = "cpu") -> None:
        require_onnx_extra("an ONNX model", "onnxruntime")
        self.source, self.title = source, title
        # onnxruntime takes only paths that are valid UTF-8.
        if isinstance(source, Path) and not str(source).isprintable():
            source = source.read_bytes()
        self.session = _session(source, title, device)
        inputs = self.session.get_inputs()
        if len(inputs) != 1:
            names = ", ".join(one.name for one in inputs)
            raise InputError(f"{title} has {len(inputs)} inputs ({names}), not one for images")
        self.input_name: str = inputs[0].name
        self.shape = [side if isinstance(side, int) and side > 0 else 0 for side in inputs[0].shape]
        if len(self.shape) != 4 or inputs[0].type not in _PIXEL_TYPES:
            raise InputError(
                f"{title} takes a {inputs[0].type} of shape {inputs[0].shape}, "
                "not (N, C, H, W) or (N, H, W, C) images as floats or bytes"
            )
        self.pixel_type = _PIXEL_TYPES[inputs[0].type]
        self.fixed_batch = self.shape[0]  # or 0, if it takes any

    @property
    def metadata(self) -> dict[str, str]:
        return self.session.get_modelmeta().custom_metadata_map

    def layouts(self, size: Size | None) -> list[Layout]:
        """List the layouts that the input's declared shape allows, the most usual first.

        `size` supplies the sides that the graph leaves open, and must agree with the others.
        """
        _, first, second, third = self.shape
        axes = [(first, False, Size(third, second)), (third, True, Size(second, first))]
        # An axis that is declared to have 1 or 3 entries is the channels', not a side.
        axes = [one for one in axes if one[0] in (1, 3)] or [one for one in axes if not one[0]]
        if not axes:
            shape = self.session.get_inputs()[0].shape
            raise InputError(f"{self.title} takes a shape of {shape}, not grey or RGB images")
        fixed = axes[0][2]
        if size is None and not all(fixed):
            raise InputError(f"{self.title} takes images of any size; give --size, as in training")
        if size and any(own not in (0, given) for own, given in zip(fixed, size, strict=True)):
            sides = " x ".join(str(side or "any") for side in fixed)
            raise InputError(f"{self.title} takes only images of {sides} px; leave --size out")
        return [
            Layout(channels, is_last, size or sides)
            for declared, is_last, sides in axes
            for channels in ([declared] if declared else [3, 1])
        ]


class OnnxClassifier:
    """Gives class probabilities for (n, H, W, C) images with white at 1.

    A trial on two pictures of noise finds which of `layouts` the graph runs on, which of its
    outputs holds the scores, and whether those are logits or already probabilities.
    """

    def __init__(
        self,
        graph: OnnxGraph,
        layouts: list[Layout],
        mean: tuple[float, ...] = (0.0,),
        std: tuple[float, ...] = (1.0,),
    ) -> None:
        self.graph, self.mean, self.std = graph, mean, std
        outputs = self._outputs_of_trial(layouts)
        names = [one.name for one in graph.session.get_outputs()]
        batch = graph.fixed_batch or 2
        found = {n: one for n, one in zip(names, outputs, strict=True) if _are_scores(one, batch)}
        if len(found) != 1:
            shapes = ", ".join(
                f"{name} {getattr(one, 'shape', '')}"
                for name, one in zip(names, outputs, strict=True)
            )
            raise InputError(
                f"{graph.title} must have one output of (N, classes) scores, for two classes or "
                f"more, but has {shapes}"
            )
        ((self.output_name, scores),) = found.items()
        scores = scores.reshape(batch, -1).astype(np.float64)
        self.output_count = scores.shape[1]
        self.gives_probabilities = scores.min() >= 0 and np.allclose(scores.sum(1), 1, atol=0.01)

    def probabilities(self, prepared: np.ndarray) -> np.ndarray:
        width, height = self.layout.size
        step = self.graph.fixed_batch or _PIXELS_AT_A_TIME // (width * height)
        parts = []
        for part in slices(len(prepared), step):
            (scores,) = self._run(prepared[part], [self.output_name])
            parts.append(scores.reshape(-1, self.output_count)[: len(prepared[part])])
        scores = np.concatenate(parts).astype(np.float32)
        if not np.isfinite(scores.max(axis=1)).all():
            raise PtlError(f"{self.graph.title} gives scores that are not finite numbers")
        if self.gives_probabilities:
            return scores
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def _outputs_of_trial(self, layouts: list[Layout]) -> list[Any]:
        """Settle on the first layout that runs, and return all the graph's outputs."""
        errors = []
        for layout in layouts:
            if len(self.mean) not in (1, layout.channels):
                errors.append(f"{self.graph.title} takes grey images; give --normalise MEAN:STD")
                continue
            self.layout, (width, height) = layout, layout.size
            noise = np.random.default_rng(0).random((2, height, width, layout.channels), np.float32)
            try:
                return self._run(noise[: self.graph.fixed_batch or 2], None)
            except PtlError as error:
                errors.append(str(error))
        if not self.graph.fixed_batch:  # a traced graph may have a batch of one built in after all
            self.graph.fixed_batch = 1
            with suppress(InputError):
                return self._outputs_of_trial(layouts)
        raise InputError(errors[0])

    def _run(self, prepared: np.ndarray, names: list[str] | None) -> list[Any]:
        if len(prepared) < self.graph.fixed_batch:
            prepared = np.resize(prepared, (self.graph.fixed_batch, *prepared.shape[1:]))
        axes, per_channel = (0, 1, 2, 3), (-1,)
        if not self.layout.is_channels_last:
            axes, per_channel = (0, 3, 1, 2), (-1, 1, 1)  # type: ignore[assignment]
        batch = np.array(prepared.transpose(axes), np.float32, order="C")
        if self.graph.pixel_type == "uint8":
            batch = np.rint(batch.clip(0, 1) * 255)
        else:
            batch -= np.array(self.mean, np.float32).reshape(per_channel)
            batch /= np.array(self.std, np.float32).reshape(per_channel)
        given = {self.graph.input_name: batch.astype(self.graph.pixel_type, copy=False)}
        try:
            return self.graph.session.run(names, given)
        except Exception as error:  # onnxruntime's errors share no other base
            cause = f"fails on an input of shape {batch.shape} ({_cause(error)})"
            raise PtlError(f"{self.graph.title} {cause}") from error


def _are_scores(output: Any, batch: int) -> bool:
    """Whether it is (N, classes), perhaps with more axes of one entry, as (N, classes, 1, 1) is."""
    if not isinstance(output, np.ndarray) or output.ndim == 0 or output.dtype.kind not in "fiu":
        return False
    classes = output.size // batch
    is_number_list = output.dtype.kind != "f" and output.dtype.itemsize > 1  # such as top-5 labels
    shape = [side for side in output.shape if side != 1]
    return classes > 1 and shape in ([classes], [batch, classes]) and not is_number_list


def _session(source: Path | bytes, title: str, device: str) -> Any:
    import onnxruntime

    has_cuda = _CUDA in onnxruntime.get_available_providers()
    if device not in ("auto", "cpu") and not (device == "cuda" and has_cuda):
        choices = "cpu and cuda" if has_cuda else "cpu; onnxruntime-gpu adds cuda"
        raise InputError(f"--device {device} is not available for ONNX here; there is {choices}")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _SILENT
    options.intra_op_num_threads = worker_count()
    # Idle threads would spin on the cores that decode and warp the next images.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [_CUDA, _CPU] if has_cuda and device != "cpu" else [_CPU]
    try:
        return onnxruntime.InferenceSession(source, options, providers)
    except Exception as error:  # onnxruntime's errors share no other base
        raise InputError(f"{title} cannot be opened as ONNX ({_cause(error)})") from error


def _cause(error: Exception) -> str:
    """Return the end of onnxruntime's message. Its start is error codes and places in C++ files."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))
    return text if len(text) <= 200 else f"...{text[-200:]}"
