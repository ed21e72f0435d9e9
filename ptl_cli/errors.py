"""The errors that the library raises. Each message is one line: the cause, then the fix."""

from collections.abc import Collection


class PtlError(Exception):
    """Work that could not be done."""


class InputError(PtlError, ValueError):
    """A file, value or option that cannot be used."""


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def check_version(stored: object, version: int, known: int) -> None:
    if version > known:
        raise InputError(f"{stored} was written by a newer ptl; upgrade to open it")
