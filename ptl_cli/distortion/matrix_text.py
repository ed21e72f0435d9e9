"""Reading a matrix that a user typed or saved, for `ptl distort --matrix`.

A comma may separate two numbers, stand for a decimal point, or group thousands. The text is read in
each of these ways, and is accepted only if they lead to exactly one matrix.
"""

import json
import re
from itertools import zip_longest
from pathlib import Path

from ptl_cli.errors import InputError

Matrix = list[list[float]]
_SHAPES = (3, 3), (2, 3), (1, 9), (1, 6), (9, 1), (6, 1)  # six numbers are an affine matrix
_SEPARATOR = re.compile(r"\s*[,;]\s*| *\t *|\s+")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_THOUSANDS_COMMA = re.compile(r"(?<![\d.,])([1-9]\d{0,2}),(?=\d{3}(?!\d|,\d))")
_WANTED = "--matrix takes 9 numbers, row by row, or a file of them in UTF-8"


def read_matrix(given: str) -> Matrix:
    """Read a 3x3 matrix from its numbers, or from a file of them or of `--json` output."""
    text, readings, problems = _text(given), [], []
    for spelling in (text, _DECIMAL_COMMA.sub(".", text), _THOUSANDS_COMMA.sub(r"\1", text)):
        try:
            readings.append(_as_matrix(_cells(spelling)))
        except InputError as problem:
            problems.append(problem)
    if not readings:
        raise InputError(f"{_WANTED}; in {given!r}, {problems[0]}")
    if other := next((one for one in readings if str(one) != str(readings[0])), None):
        cause = f"the commas in --matrix {given!r} can mean {readings[0]} or {other}"
        raise InputError(f"{cause}; write decimals with a point, and no thousands separator")
    return readings[0]


def _text(given: str) -> str:
    """The numbers themselves, whether `given` holds them or names their file."""
    has_letters = re.search(r"[a-df-z/]", given, re.IGNORECASE)  # e is an exponent
    is_name = has_letters and given.count(",") < 5
    try:
        text = Path(given).read_text(encoding="utf-8-sig") if is_name else given
        return str(json.loads(text)["matrix"]) if text.lstrip().startswith("{") else text
    except OSError as error:
        raise InputError(f"--matrix {given}: {error.strerror}") from None
    except (ValueError, KeyError):
        raise InputError(f"{_WANTED}; got {given!r}") from None


def _cells(text: str) -> list[list[str]]:
    """Split text into rows of cells. A cell that was left empty stays, as an empty string."""
    if negative := re.search(r"\([\d.]+\)", text):
        raise InputError(f"{negative[0]} needs a minus sign if it is negative, and no brackets")
    if re.match(r"\s*[\[(]\s*[\[(]", text):  # nested lists may wrap their lines anywhere
        text = " ".join(text.split())
    text = re.sub(r"[\])]\s*[,;]?", "\n", re.sub(r"[\[(]", " ", text))
    lines = [line for line in text.splitlines() if line.strip(' \t,;"')]
    if len(lines) == 1 and _SEPARATOR.search(lines[0].partition(";")[0].strip()):
        lines = lines[0].strip().rstrip(";").split(";")  # rows, as in MATLAB: 1 0 0; 0 1 0
    return [_SEPARATOR.split(line.strip().rstrip(",; \t")) for line in lines]


def _as_matrix(rows: list[list[str]]) -> Matrix:
    """The matrix in these cells, which must all be numbers, and in one of its shapes."""
    if len(rows) > 1:  # a spreadsheet may have whole columns that are not in use
        columns = [column for column in zip_longest(*rows, fillvalue="") if any(column)]
        rows = [list(row) for row in zip(*columns, strict=True)]
    cells = [cell for row in rows for cell in row]
    numbers = [_number(cell) for cell in cells if cell] + [0.0, 0.0, 1.0]
    if "" in cells:
        raise InputError("a cell is empty, or the rows differ in length")
    if (shape := (len(rows), len(rows[0]) if rows else 0)) not in _SHAPES:
        raise InputError("the numbers make a {}x{} table".format(*shape))
    return [numbers[0:3], numbers[3:6], numbers[6:9]]


def _number(cell: str) -> float:
    try:
        return float(re.sub(r'^"(.*)"$', r"\1", cell).replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise InputError(f"{cell!r} is not a number") from None
