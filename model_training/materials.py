"""Collects the free photographs, textures and fonts that the generated scenes are made from.

    python -m model_training.materials FOLDER

It unpacks Debian packages and one npm package into FOLDER, and installs nothing. It needs
`apt-get`, `npm` and `pip install OpenEXR`. Each package's copyright file credits its authors.
"""

import argparse
import base64
import subprocess
import zipfile
from pathlib import Path

import cv2
import numpy as np

_DEBIAN = """
fonts-noto-core fonts-noto-cjk fonts-liberation2 fonts-urw-base35 fonts-ocr-b fonts-breip
fonts-dkg-handwriting fonts-comic-neue fonts-dancingscript libgtk2.0-common
mate-backgrounds plasma-workspace-wallpapers ukui-wallpapers lomiri-wallpapers-16.04
lomiri-wallpapers-20.04 palapeli-data tuxpaint-data tuxpaint-stamps-default blender-data sweethome3d
"""
_PHOTOS = "backgrounds", "wallpapers", "palapeli/collection", "tuxpaint/templates"
_CUTOUTS = "animals", "clothes", "food", "hobbies", "household", "plants", "sports", "vehicles"


def unpack_packages(folder):
    subprocess.run(["apt-get", "download", *_DEBIAN.split()], cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, folder], check=True)
    subprocess.run(["npm", "pack", "@pmndrs/assets@1.7.0"], cwd=folder, check=True)
    subprocess.run(["tar", "xzf", "pmndrs-assets-1.7.0.tgz"], cwd=folder, check=True)


def photos(folder):
    for part in _PHOTOS:
        for file in sorted((folder / "usr/share" / part).rglob("*.jpg")):
            is_copy_or_thumbnail = file.is_symlink() or file.stat().st_size < 100_000
            if not is_copy_or_thumbnail:
                yield _at_most(cv2.imread(str(file)), 1100)


def textures(folder):
    with zipfile.ZipFile(folder / "usr/share/sweethome3d/sweethome3d.jar") as archive:
        for name in sorted(archive.namelist()):
            if "/textures/" in name and name.endswith(".jpg"):
                yield cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), cv2.IMREAD_COLOR)
    for file in sorted((folder / "usr/share/palapeli/backgrounds").glob("*.jpg")):
        yield _at_most(cv2.imread(str(file)), 512)


def cutouts(folder):
    """Photographs of single objects, with an alpha channel."""
    for part in _CUTOUTS:
        for file in sorted((folder / "usr/share/tuxpaint/stamps" / part).rglob("*.png")):
            image = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
            if image.shape[2:] == (4,) and image.dtype == np.uint8 and min(image.shape[:2]) > 40:
                yield _at_most(image, 256)


def panoramas(folder):
    """Rooms and streets from Poly Haven, brought from high dynamic range to 8 bits."""
    import OpenEXR

    for script in (folder / "package/hdri").glob("*.exr.js"):
        encoded = script.read_text().partition("base64,")[2].rstrip("'\";\n")
        script.with_suffix("").write_bytes(base64.b64decode(encoded))
    worlds = folder / "usr/share/blender/datafiles/studiolights/world"
    for file in sorted([*(folder / "package/hdri").glob("*.exr"), *worlds.glob("*.exr")]):
        (channels,) = OpenEXR.File(str(file)).channels().values()
        light = np.float32(channels.pixels[..., 2::-1]).clip(0)
        light /= 2.5 * np.median(light)
        yield np.uint8(255 * (light / (1 + light)) ** (1 / 1.6))


def _at_most(image, side):
    scale = min(side / max(image.shape), 1)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    if not (folder / "package").exists():
        folder.mkdir(parents=True, exist_ok=True)
        unpack_packages(folder)
    for kind in (photos, textures, cutouts, panoramas):
        (folder / kind.__name__).mkdir(exist_ok=True)
        for number, image in enumerate(kind(folder)):
            cv2.imwrite(str(folder / kind.__name__ / f"{number:03}.png"), image)


if __name__ == "__main__":
    main()
