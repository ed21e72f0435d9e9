"""The manual's examples run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["layer", "distort", "train", "using", "rectify", "tdist"])
def test_examples_run(page, ptl):
    shutil.copytree(ROOT / "samples", "samples")
    blocks = re.findall(
        r"```(sh|python)\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.S
    )
    assert blocks
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            outcome = ptl(*shlex.split(line, comments=True)[1:])
            assert outcome.status == 0, f"{line}: {outcome.stderr}"
