"""Scraps of print in many scripts, as a camera or a scanner shows them.

The words are those of GTK's translations, and the fonts are those in the materials folder.
"""

import gettext
import re
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from scenes import paint, sheets, surfaces
from scenes.paint import clouds, log_uniform, pick

_TYPE_SIZE, _LINE_HEIGHT, _LINE_LENGTH = 28, 44, 760
_LATIN_FONTS = (
    "Liberation*.ttf", "Nimbus*.otf", "C059*.otf", "P052*.otf", "URW*.otf", "NotoS*[sf]-*.ttf",
    "Liberation*-Regular.ttf", "LiberationSans-[RB]*[rd].ttf", "OCRB.otf",
)  # fmt: skip
_HANDWRITING = "dkg*.ttf", "Breip.ttf", "ComicNeue*.otf", "Dancing*.otf", "Z003*.otf"
_EUROPEAN_FONTS = "Liberation*.ttf", "NotoSans-*.ttf", "NotoSerif-*.ttf"
_OTHER_SCRIPTS = {
    "hi": "Devanagari", "bn": "Bengali", "ta": "Tamil", "te": "Telugu", "kn": "Kannada",
    "ml": "Malayalam", "gu": "Gujarati", "pa": "Gurmukhi", "si": "Sinhala", "my": "Myanmar",
    "ka": "Georgian", "hy": "Armenian", "am": "Ethiopic",
}  # fmt: skip
# Each has its languages, its fonts, and its share of the lines.
_SCRIPTS = [
    ("en_GB en_GB en_GB de fr es it pl cs tr fi nl pt", _LATIN_FONTS, 40),
    ("en_GB de fr es", _HANDWRITING, 6),
    ("ru uk bg sr", _EUROPEAN_FONTS, 8),
    ("el", _EUROPEAN_FONTS, 3),
    ("vi", _EUROPEAN_FONTS, 1),
    ("zh_CN zh_TW", ("Noto*CJK*.ttc",), 9),
    ("ja", ("Noto*CJK*.ttc",), 5),
    ("ko", ("Noto*CJK*.ttc",), 3),
    ("ar fa", ("Noto*Arabic-*.ttf",), 5),
    ("he", ("NotoS*Hebrew-*.ttf",), 3),
    ("th", ("Noto*Thai-*.ttf",), 2),
    *((language, (f"Noto*{name}-*.ttf",), 1.2) for language, name in _OTHER_SCRIPTS.items()),
]
_NUMBERS = "#.##", "##,##", "###.##", "##/##/20##", "##.##.19##", "#####", "$##.##", "#", "### ####"


def typeset(rng, folder, count):
    """Return `count` styles. Each is an (8, height, length) array of lines of ink in one font."""
    share, styles = Path(folder) / "usr/share", []
    fonts = sorted((share / "fonts").rglob("*.[ot]t[fc]"))
    total = sum(weight for *_, weight in _SCRIPTS)
    for languages, patterns, weight in _SCRIPTS:
        words = [_words(share, language) for language in languages.split()]
        families = [[font for font in fonts if font.match(pattern)] for pattern in patterns]
        for _ in range(round(count * weight / total)):
            font = ImageFont.truetype(pick(rng, pick(rng, families)), _TYPE_SIZE)
            styles.append(_lines(rng, font, pick(rng, words), languages))
    return styles


def _words(share, language):
    with (share / "locale" / language / "LC_MESSAGES/gtk20.mo").open("rb") as file:
        messages = gettext.GNUTranslations(file)._catalog
    text = re.sub(r"%\S+|\(_.\)|[_<>]", "", " ".join(messages[key] for key in messages if key))
    words = text.split()
    foreign = [word for word in words if not re.search("[ -~]", word.rstrip(".,:"))]
    return foreign if len(foreign) > len(words) / 5 else words


def _lines(rng, font, words, languages):
    is_cjk = languages[:2] in ("zh", "ja", "ko")
    has_digits = is_cjk or "Noto" not in font.getname()[0]
    numbers = pick(rng, [0, 0.1, 0.5, 0.9], [5, 3, 2, 1]) * has_digits
    case = pick(rng, [str, str.title, str.upper], [5, 1, 3])
    is_vertical = is_cjk and rng.random() < 0.15
    lines = []
    for _ in range(8):
        chosen = [
            _number(rng) if rng.random() < numbers else case(words[index])
            for index in rng.integers(len(words), size=12)
        ]
        text = ("" if is_cjk and languages != "ko" else " ").join(chosen)[: 30 if is_cjk else 64]
        line = Image.new("L", (_LINE_LENGTH, _LINE_HEIGHT))
        ImageDraw.Draw(line).text((0, 31), text, 255, font, anchor="ls")
        lines.append(np.asarray(line))
    return _in_columns(np.stack(lines)) if is_vertical else np.stack(lines)


def _in_columns(lines):
    """Set square characters in columns, by leaving gaps across the lines and none down them."""
    squares = lines[:, 6 : 6 + _TYPE_SIZE, : 18 * _TYPE_SIZE].reshape(8, _TYPE_SIZE, 18, -1)
    return np.pad(squares, [(0, 0)] * 3 + [(7, 7)]).reshape(8, _TYPE_SIZE, -1)


def _number(rng):
    return re.sub("#", lambda _: str(rng.integers(10)), pick(rng, _NUMBERS))


def scrap(rng, styles, side):
    """Return a grey square of upright print, or of something with none, and the print's ink."""
    if rng.random() < 0.22:
        return _worn(rng, _without_print(rng, side)), np.zeros((side, side), np.uint8)
    ink = _ink(rng, styles, side)
    marks = ink.copy()
    for _ in range(pick(rng, [0, 2, 6])):  # the rules of a form
        ends = rng.uniform(0, side) * np.ones((2, 2))
        ends[:, rng.integers(2)] = rng.uniform(-side, side / 2), rng.uniform(side / 2, 2 * side)
        paint.stroke(marks, ends, int(rng.integers(80, 256)), pick(rng, [1, 1, 2]))
    paper = np.float32(rng.uniform(150, 240))
    if rng.random() < 0.4:  # a card's pattern, or creases
        paper = paper + (_without_print(rng, side) - np.float32(128)) * rng.uniform(0.05, 0.4)
    grey = paper * (1 - marks * np.float32(rng.uniform(0.35, 1) / 255))
    grey = np.uint8(grey.clip(0, 255))
    return _worn(rng, 255 - grey if rng.random() < 0.1 else grey), ink


def clean_scrap(rng, styles, side):
    """Return a square of sharp black print on white, in an easy size, and its ink."""
    ink = _ink(rng, styles, side, sizes=(11, 22))
    return 255 - ink, ink


def english_scrap(rng, side):
    """Return the easiest of scraps: dense, sharp English in lower case."""
    shown, (top, left) = int(side * rng.uniform(1, 2)), rng.integers(1000, size=2)
    part = sheets.galley(pick(rng, sheets.FONTS[:3]))[top : top + shown, left : left + shown]
    grey = cv2.resize(part, (side, side), interpolation=cv2.INTER_AREA)
    return grey, 255 - grey


def _ink(rng, styles, side, sizes=(7.5, 30)):
    type_size = log_uniform(rng, *sizes)
    down = min(round(side * _TYPE_SIZE / type_size), 700)
    across = min(round(down * pick(rng, [1, log_uniform(rng, 0.75, 1.5)])), 700)
    ink, style = np.zeros((down + 2 * _LINE_HEIGHT, across), np.uint8), pick(rng, styles)
    spacing, is_form, top = pick(rng, [1, 1, 1.3, 2.2]) * rng.uniform(30, 40), rng.random() < 0.5, 0
    while top < down + _LINE_HEIGHT:
        line = (pick(rng, styles) if is_form and rng.random() < 0.1 else style)[rng.integers(8)]
        start = rng.integers(line.shape[1] - across)
        left, right = np.sort(rng.integers(-across // 2, 3 * across // 2, 2)).clip(0, across)
        part = slice(left, right) if is_form else slice(across)
        rows = ink[top : top + len(line), part]
        np.maximum(rows, line[:, start : start + across][:, part], out=rows)
        top += len(line) if len(line) < _LINE_HEIGHT else int(spacing)
    ink = ink[_LINE_HEIGHT:-_LINE_HEIGHT]
    if rng.random() < 0.15:
        ink = cv2.dilate(ink, np.ones((2, 2)))
    ink = cv2.resize(ink, (side, side), interpolation=cv2.INTER_AREA)
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), rng.normal(0, pick(rng, [0.5, 2, 6])), 1)
    return cv2.warpAffine(ink, turn, (side, side), flags=cv2.INTER_CUBIC)


def _without_print(rng, side):
    size = (int(side * log_uniform(rng, 1, 2)),) * 2
    kinds = [surfaces.picture, surfaces.surface, surfaces.facade, surfaces.clutter, _ruled]
    grey = cv2.cvtColor(pick(rng, kinds, [5, 2, 1, 3, 1])(rng, size), cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA)


def _ruled(rng, size):
    return pick(rng, [sheets.notes, sheets.barcode])(rng, size)


def _worn(rng, grey):
    """Blurred, unevenly lit and noisy, and then either thresholded or compressed."""
    blur = [log_uniform(rng, 0.3, 1.2) for _ in range(2)]
    values = cv2.GaussianBlur(np.float32(grey), None, blur[0], sigmaY=blur[1])
    values *= 1 + clouds(rng, grey.shape, rng.integers(2, 8)) * pick(rng, [0, 0.03, 0.12])
    values += rng.standard_normal(grey.shape, np.float32) * log_uniform(rng, 0.3, 7)
    if rng.random() < 0.06:
        return (values > values.mean() - rng.uniform(0.4, 1) * values.std()) * np.uint8(255)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 98))]
    return cv2.imdecode(cv2.imencode(".jpg", np.uint8(values.clip(0, 255)), quality)[1], 0)
