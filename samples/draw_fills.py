"""Draws the manual's picture of the fills: python samples/draw_fills.py"""

from pathlib import Path

from PIL import Image

from ptl_cli.distortion.settings import Distortion
from ptl_cli.geometry.poses import camera_ranges
from ptl_cli.images.read import read_pages
from ptl_cli.reports.grid import INK, Cell, Panel, draw_grid

HERE = Path(__file__).parent
FILLS = {"default": None, "reflect": "reflect", "edge": "edge", "crop": "crop"}

if __name__ == "__main__":
    photo = read_pages(HERE / "photo.jpg")
    cells = [Cell(photo[0].pixels)]
    for fill in FILLS.values():
        distortion = Distortion(camera=camera_ranges(tilt=35, pan=25), fill=fill)
        cells.append(Cell(distortion.of_pages(photo, distortion.poses(1)[0])[0].pixels))
    headings = [(name, INK) for name in ("input", *FILLS)]
    sheet = draw_grid([Panel("--tilt 35 --pan 25, with each --fill", headings, [("", cells)], 220)])
    Image.fromarray(sheet.pixels).save(HERE.parent / "docs/images/fills.jpg", quality=88)
