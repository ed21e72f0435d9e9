"""Draws docs/images/labels.png: a preview of one drawing with LabelMe shapes, in four poses."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw

SHAPES = {
    "rectangle": [(40, 40), (170, 150)],
    "circle": [(350, 100), (410, 100)],
    "polygon": [(90, 310), (60, 230), (150, 190), (240, 240), (200, 320)],
    "linestrip": [(290, 310), (330, 220), (380, 300), (440, 210)],
    "point": [(230, 90)],
}
OUTPUT = Path(__file__).resolve().parents[1] / "docs/images/labels.png"

picture = Image.new("RGB", (480, 360), "#f0ede6")
draw = ImageDraw.Draw(picture)
draw.rectangle(SHAPES["rectangle"], "#c9c4b8")
draw.circle(SHAPES["circle"][0], 60, "#c9c4b8")
draw.polygon(SHAPES["polygon"], "#c9c4b8")
draw.line(SHAPES["linestrip"], "#c9c4b8", 16, "curve")
draw.circle(SHAPES["point"][0], 14, "#c9c4b8")
shapes = [{"label": kind, "shape_type": kind, "points": points} for kind, points in SHAPES.items()]
with TemporaryDirectory() as folder:
    os.chdir(folder)
    Path("shapes").mkdir()
    picture.save("shapes/a.png")
    Path("shapes/a.json").write_text(json.dumps({"shapes": shapes, "imagePath": "a.png"}))
    flags = "--tilt -45:45 --pan -30:30 --roll -25:25 --copies 4 --fill white --preview -o p.png"
    subprocess.run(
        [sys.executable, "-m", "ptl_cli", "distort", "shapes", *flags.split()], check=True
    )
    OUTPUT.write_bytes(Path("p.png").read_bytes())
