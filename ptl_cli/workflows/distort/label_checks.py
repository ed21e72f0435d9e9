"""Reading some labels before the job starts, so that a doubt about them all refuses it at once."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

from ptl_cli.annotations import coco, masks, unmovable, yolo
from ptl_cli.annotations.interface import LabelFile, SourceImage, UnknownFrameError, read_bytes
from ptl_cli.annotations.layout import Layout
from ptl_cli.annotations.naming import folder_of, grouped, sample_of
from ptl_cli.annotations.options import pattern_for
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size

_SAMPLE = 16  # folders, and files in each
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap the width and the height


class _Header(NamedTuple):
    size: Size  # when upright
    is_turned: bool  # stored on its side


def check_frames(layout: Layout, images: Iterable[str]) -> None:
    """Refuse labels that could have been drawn on a photo before its EXIF turn, or after it.

    YOLO files state no size, and a mask's size shows its frame, so those leave no such doubt.
    """
    for name in images:
        files = layout.labels.get(name, [])
        files = [file for file in files if file.format.title not in (yolo.TITLE, masks.TITLE)]
        if files and (header := _read_header(layout.root / name)) and header.is_turned:
            for file in files:
                _reading_error(file, SourceImage(name, layout.root / name, header.size))


def check_formats(layout: Layout, images: Iterable[str], label_frame: str | None) -> None:
    """Refuse a folder of label files none of which can be read, such as DOTA's or KITTI's.

    One bad file among good ones is left to fail its own image.
    """

    def error_of(name: str, file: LabelFile) -> InputError | None:
        path = layout.root / name
        header = _read_header(path)
        image = header and SourceImage(name, path, header.size, label_frame)
        return _reading_error(file, image) if image else None

    pairs = [
        (name, file)
        for name in images
        for file in layout.labels.get(name, [])
        if file.format.title not in (coco.TITLE, masks.TITLE)
    ]
    folders = grouped(pairs, lambda pair: (folder_of(pair[1].name), pair[1].format.title))
    errors, readable = {}, []
    for own in sample_of(list(folders.values()), _SAMPLE):
        sample = [pair for pair in sample_of(own, _SAMPLE) if _has_text(pair[1])]
        is_enough = len(sample) >= min(2, len(layout.images))
        if is_enough and all(error_of(*pair) for pair in sample):
            errors[sample[0][1].name] = error_of(*sample[0])
        elif sample:
            readable.append(sample[0][1].name)
    for name, error in errors.items():
        pattern = pattern_for(name, [*layout.images, *layout.cocos, *layout.lists, *readable])
        cause = f"{str(error).partition('; ')[0]}, and no file like it can be read"
        advice = f"{unmovable.ADVICE}, or leave them out with --ignore {pattern}"
        raise InputError(f"{cause}; {advice}")


def _has_text(file: LabelFile) -> bool:
    try:
        return bool(read_bytes(file.path, 64).strip())
    except InputError:  # which the job will report
        return False


def _reading_error(file: LabelFile, image: SourceImage) -> InputError | None:
    """Why the file would fail its image, if it would. A doubt about the frame is raised."""
    try:
        file.read(image)
    except UnknownFrameError:
        raise
    except InputError as error:
        return error
    return None


def _read_header(path: Path) -> _Header | None:
    """Look at an image without decoding its pixels."""
    try:
        with Image.open(path) as file:
            exif = file.getexif() if "exif" in file.info else {}  # or a PNG is decoded to find it
            is_turned = exif.get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            return _Header(Size(*(file.size[::-1] if is_turned else file.size)), is_turned)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None  # the job has other decoders, and reports a file that none of them opens
