"""The file formats, and what each can hold."""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ptl_cli.errors import InputError

MOST_PIXELS = 250_000_000  # in a page, or in all the pages that are read at once


class Format(NamedTuple):
    name: str  # Pillow's
    alpha: bool = False
    deep: bool = False  # 16 bits a sample
    pages: bool = False
    profile: bool = True

    @property
    def is_lossy(self) -> bool:
        return self.name in ("JPEG", "WEBP", "AVIF", "HEIF", "PDF")


_SUFFIXES = {
    Format("JPEG"): ".jpg .jpeg .jpe .jfif",
    Format("PNG", alpha=True, deep=True, pages=True): ".png .apng",
    Format("TIFF", alpha=True, deep=True, pages=True): ".tif .tiff",
    Format("WEBP", alpha=True, pages=True): ".webp",
    Format("AVIF", alpha=True, pages=True): ".avif",
    Format("HEIF", alpha=True, pages=True): ".heic .heif",
    Format("GIF", alpha=True, pages=True, profile=False): ".gif",
    Format("PDF", pages=True, profile=False): ".pdf",
    Format("JPEG2000", alpha=True, profile=False): ".jp2",
    Format("BMP", profile=False): ".bmp",
    Format("PPM", deep=True, profile=False): ".ppm .pgm .pbm .pnm",
}
FORMATS = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def is_image_name(name: str) -> bool:
    return _suffix(name) in FORMATS


def format_of(path: Path | str) -> Format:
    if (kind := FORMATS.get(_suffix(str(path)))) is None:
        raise InputError(f"{path}: not the name of an image; end it in .png, .jpg or .tif")
    return kind


def check_size(pixels: float, path: Path, whole: str = "file") -> None:
    if pixels > MOST_PIXELS:
        raise too_large(path, whole)


def too_large(path: Path, whole: str = "file", most: int = MOST_PIXELS) -> InputError:
    return InputError(f"{path}: over the limit of {most // 10**6} megapixels a {whole}")


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def enable_heif(path: Path | str) -> None:
    import_extra("pillow_heif", "HEIC", path).register_heif_opener()


def import_extra(module: str, kind: str, path: Path | str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        package = module.replace("_", "-")
        raise InputError(f"{path}: {kind} files need an extra: pip install {package}") from None
