"""The errors that the library raises. Each message is one line: the cause, then the fix."""


class PtlError(Exception):
    """Work that could not be done."""


class InputError(PtlError, ValueError):
    """A file, value or option that cannot be used."""
