"""The manual's examples run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from conftest import ROOT

import ptl_cli


def examples(page):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert blocks
    return blocks


def run_lines(ptl, code):
    for line in code.splitlines():
        outcome = ptl(*shlex.split(line, comments=True)[1:])
        assert outcome.status == 0, f"{line}: {outcome.stderr}"


@pytest.mark.parametrize(
    "page", ["layer", "distort", "train", "using", "rectify", "paper", "tdist"]
)
def test_examples_run(page, ptl):
    shutil.copytree(ROOT / "samples", "samples")
    names = {}
    for language, code in examples(f"docs/{page}.md"):
        exec(code, names) if language == "python" else run_lines(ptl, code)


def test_the_guide_to_adapting_runs_with_less_training(ptl):
    shutil.copytree(ROOT / "samples", "samples")
    names = {}
    for language, code in examples("docs/adapt.md"):
        code = re.sub(r"(--steps |steps=|--epochs )\d+", r"\g<1>1", code)
        code = code.replace("--sweep tilt,pan,roll", "--sweep tilt --tilt 1")
        exec(code, names) if language == "python" else run_lines(ptl, code)

    # In an image of its own coordinates, the layer shows where each corner of a box came from.
    layer = ptl_cli.PerspectiveLayer(2, views=1, mix=False)
    layer.theta = torch.tensor([[0.8, 0.1, 0.05, -0.1, 0.7, 0, 0.2, -0.1]])
    positions = torch.stack(torch.meshgrid(torch.arange(40), torch.arange(30), indexing="xy")) + 0.5
    box, matrix = torch.tensor([[8.5, 5.5, 30.5, 20.5]]), layer.homographies(positions[None])[0]
    shown = layer(positions[None])[0, :, [5, 5, 20, 20], [8, 30, 30, 8]].T
    torch.testing.assert_close(names["corners_in_input"](box, matrix, 40, 30)[0], shown)


def test_the_readmes_commands_run_in_the_samples(ptl):
    shutil.copytree(ROOT / "samples", ".", dirs_exist_ok=True)
    (commands,) = (code for _, code in examples("README.md") if code.startswith("ptl "))
    run_lines(ptl, commands.replace("ptl train ", "ptl train --epochs 1 "))
    assert Path("digits-distorted.npz").exists()


def test_the_api_page_has_every_public_name():
    assert all(f"`{name}" in (ROOT / "docs/api.md").read_text() for name in ptl_cli.__all__)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w-]", "", one.lower().replace(" ", "-")) for one in headings
            ]


def test_the_files_that_pages_name_are_there():
    for page in ROOT.glob("docs/*.md"):
        for name in re.findall(r"(benchmarks/\w+\.py|[\w-]+-[\w-]+\.toml)", page.read_text()):
            assert (ROOT / name).exists() or (ROOT / "configs" / name).exists(), name
