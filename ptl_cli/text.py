"""Showing users' names as text. They may hold line breaks, terminal codes or undecodable bytes."""

import re

# Control characters other than a line break, and the surrogates that stand for undecodable bytes.
_UNSAFE_IN_A_TABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def one_line(text: object) -> str:
    """Return `text` with each character that cannot be printed spelled out, as in `\\n`."""
    return "".join(letter if letter.isprintable() else _spelled(letter) for letter in str(text))


def as_cell(text: str, prefix: str = "./") -> str:
    """Return `text` as a CSV cell that is safe in a spreadsheet and on a terminal.

    A spreadsheet would run text that starts like a formula, so that gets a `prefix`. With `./`, a
    file's name still names the same file.
    """
    cell = _UNSAFE_IN_A_TABLE.sub(lambda match: _spelled(match[0]), text)
    return prefix + cell if text.startswith(tuple("=+-@\t\r")) else cell


def page_name(name: str, page: int | None) -> str:
    """Name one page of a file. `page` counts from 1, and is None if the file has only one."""
    return f"{name}, page {page}" if page else name


def _spelled(letter: str) -> str:
    return ascii(letter)[1:-1]
