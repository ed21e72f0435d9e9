"""A classifier that is simple enough to check by hand, as NumPy and as ONNX files of any form."""

import cv2
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from photo_sets import save

SIDE = 16
NAMES = ("falling", "level", "upright")  # sorted
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_TYPES = {"float32": TensorProto.FLOAT, "float16": TensorProto.FLOAT16, "uint8": TensorProto.UINT8}


def bar(label, seed=None):
    """A bright bar through the centre, over noise. Its direction is its class."""
    image = np.zeros((SIDE, SIDE, 3), np.uint8)
    if seed is not None:
        image[:] = np.random.default_rng([label, seed]).integers(0, 120, image.shape)
    ends = [((1, 1), (14, 14)), ((0, 8), (15, 8)), ((8, 0), (8, 15))][label]
    return cv2.line(image, *ends, (255, 230, 200), 2)


def save_bars(folder, count=6, first=0, names=NAMES):
    for label, name in enumerate(names):
        for seed in range(first, first + count):
            save(f"{folder}/{name}/{seed}.png", bar(label, seed))


_TEMPLATES = np.stack([bar(label).transpose(2, 0, 1).ravel() / 255 for label in range(3)], axis=1)
WEIGHTS = (_TEMPLATES - _TEMPLATES.mean(axis=0)) / np.linalg.norm(_TEMPLATES, axis=0) / 10


def probabilities(images):
    """For (n, H, W, 3) bytes."""
    values = ((np.asarray(images) / 255 - MEAN) / STD).transpose(0, 3, 1, 2)
    weights = np.exp(values.reshape(len(values), -1) @ WEIGHTS)
    return weights / weights.sum(axis=1, keepdims=True)


def save_onnx(
    path,
    shape=("batch", 3, SIDE, SIDE),
    dtype="float32",
    last="Identity",
    opset=17,
    external=False,
    outputs=(0, 1, 2),
    count=3,
):
    """It takes ImageNet's normalisation, or bytes. Its classes are these `outputs` of `count`."""
    weights = np.zeros((len(WEIGHTS), count))
    weights[:, outputs] = WEIGHTS
    is_bytes = dtype == "uint8"
    constants = {
        "mean": (MEAN * 255 * is_bytes)[:, None, None],
        "std": (STD * 255 if is_bytes else np.ones(3))[:, None, None],
        "weights": weights,
    }
    order = [0, 3, 1, 2] if shape[3] == 3 else [0, 1, 2, 3]
    steps = [
        ("Cast", [], {"to": TensorProto.FLOAT}),
        ("Transpose", [], {"perm": order}),
        ("Sub", ["mean"], {}),
        ("Div", ["std"], {}),
        ("Flatten", [], {}),
        ("MatMul", ["weights"], {}),
        (last, [], {}),
    ]
    names = ["images", *(f"step{number}" for number in range(len(steps) - 1)), "scores"]
    graph = helper.make_graph(
        [
            helper.make_node(kind, [names[number], *others], [names[number + 1]], **attributes)
            for number, (kind, others, attributes) in enumerate(steps)
        ],
        "bars",
        [helper.make_tensor_value_info("images", _TYPES[dtype], shape)],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [shape[0], count])],
        [numpy_helper.from_array(one.astype(np.float32), name) for name, one in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    onnx.save(model, path, save_as_external_data=external, location=f"{path}.data")
