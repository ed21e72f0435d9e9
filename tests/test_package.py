"""The installed command, what it imports, and the direction of the package's own imports."""

import ast
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import COMMAND, SAMPLES
from PIL import Image

import ptl_cli

PACKAGE = Path(ptl_cli.__file__).parent
LEVELS = [
    {"errors", "progress", "text"},
    {"geometry"},
    {"native"},
    {"parallel"},
    {"results"},
    {"images"},
    {"layers", "datasets", "runs"},
    {"inputs", "annotations"},
    {"distortion"},
    {"networks", "rectification"},
    {"tangent", "adaptation"},
    {"reports"},
    {"workflows"},
    {"cli"},
    {"__init__", "__main__"},
]
HEAVY = {"torch", "torchvision", "numba", "cv2", "sklearn", "matplotlib", "numpy"}


def heavy_imports(*arguments):
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    log = subprocess.run(
        [COMMAND, *arguments], env=environment, capture_output=True, text=True
    ).stderr
    return {line.split("|")[-1].strip() for line in log.splitlines()} & HEAVY


@pytest.mark.parametrize(
    "command",
    [
        [],
        ["distort"],
        ["train"],
        ["views"],
        ["eval"],
        ["adapt"],
        ["predict"],
        ["export"],
        ["compare"],
        ["rectify"],
        ["tdist"],
    ],
)
def test_help_is_light_and_ends_with_examples(command):
    text = subprocess.check_output([COMMAND, *command, "--help"], text=True)
    assert text.splitlines()[-1].strip().startswith("ptl ")
    assert heavy_imports(*command, "--help") == set()


def test_one_image_needs_only_numpy_and_opencv():
    Image.new("RGB", (8, 8)).save("a.png")
    assert heavy_imports("distort", "a.png") == {"cv2", "numpy"}
    assert Path("a-distorted.png").exists()


def test_the_default_solver_needs_only_numpy_and_opencv():
    page = str(SAMPLES / "page.png")
    assert heavy_imports("rectify", page, "--reference", page) == {"cv2", "numpy"}
    assert Path("page-rectified.png").exists()


def test_a_pairs_distance_needs_only_numpy_and_opencv():
    pair = (str(SAMPLES / name) for name in ("a.png", "b.png"))
    assert heavy_imports("tdist", *pair, "--align", "--report", "r.png") == {"cv2", "numpy"}
    assert Path("r.png").exists()


def test_a_mistake_is_reported_without_waiting_for_torch():
    assert heavy_imports("train", "missing.npz") == {"cv2", "numpy"}


def test_version_and_exit_status_reach_the_shell():
    assert (
        subprocess.check_output([COMMAND, "--version"], text=True) == f"ptl {ptl_cli.__version__}\n"
    )
    process = subprocess.run(
        [sys.executable, "-m", "ptl_cli", "twist"], capture_output=True, text=True
    )
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize(
    ("words", "offered"), [("ptl di", "distort"), ("ptl train --epo", "--epochs")]
)
def test_the_shell_completes_commands_and_flags(words, offered):
    asked = {
        "_PTL_COMPLETE": "complete_bash",
        "COMP_WORDS": words,
        "COMP_CWORD": str(words.count(" ")),
    }
    assert subprocess.check_output([COMMAND], env=os.environ | asked, text=True).split() == [
        offered
    ]


def test_imports_point_only_downwards():
    level = {name: number for number, names in enumerate(LEVELS) for name in names}
    for file in PACKAGE.rglob("*.py"):
        own = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text())):
            for name in imported_names(node):
                other = name.split(".")[1] if name.startswith("ptl_cli.") else own
                assert other in (own, "__version__") or level[other] < level[own], (
                    f"{file} imports {name}"
                )


def imported_names(node):
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return []
    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
    return [prefix + alias.name for alias in node.names]


def test_the_benchmarks_name_only_what_exists():
    """Without importing them, since their peers may not be installed."""
    for file in (PACKAGE.parent / "benchmarks").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            for name in imported_names(node):
                if name.startswith("ptl_cli"):
                    assert pkgutil.resolve_name(name) is not None


def test_the_library_leaves_its_host_as_it_was():
    script = """
import logging, warnings
import cv2, numpy as np
from PIL import Image

def state():
    filters = [one for one in warnings.filters if one[3] and "PIL" in str(one[3])]
    opencv = cv2.utils.logging.getLogLevel(), cv2.getNumThreads()
    return Image.MAX_IMAGE_PIXELS, filters, opencv, logging.getLogger("tifffile").handlers[:]

before = state()
import ptl_cli.images.read
from ptl_cli import rectify
rectify(np.zeros((40, 40), np.uint8))
assert state() == before, state()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
