"""The files in an input folder, without what `ptl` wrote there earlier."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from ptl_cli.datasets.dataset import split_named
from ptl_cli.datasets.distorting.record import RECORD

RECTIFIED = "results.json"
_MOST_EXAMPLES = 12
_log = logging.getLogger(__name__)


def skipping_outputs(output: Path | None = None) -> Callable[[Path], bool]:
    """For `find_images`: this job's `output`, and those of earlier ones."""
    return partial(_is_output, output and output.resolve())


def holds_results(folder: Path) -> bool:
    """Whether `ptl` wrote it, and not to be a split of the set that it is in."""
    is_ours = (folder / RECORD).is_file() or holds_rectified(folder)
    return is_ours and not split_named(folder.name)


def holds_rectified(folder: Path) -> bool:
    """Other tools have a results.json too."""
    return (folder / RECTIFIED).is_file() and b'"written"' in (folder / RECTIFIED).read_bytes()


def note_skipped(folder: Path) -> None:
    _log.info("Leaving out %s, which ptl wrote", folder)


def note_left_out(files: Iterable[Path | str], cause: str = "is not an image") -> None:
    """With an example of each kind, so that a README cannot hide the labels."""
    kinds: dict[tuple[str, str], list[Path]] = {}
    for file in map(Path, files):
        if file.name not in (RECORD, RECTIFIED):
            top = file.parts[0] if len(file.parts) > 1 else ""
            kinds.setdefault((top, file.suffix.lower()), []).append(file)
    examples = [
        f"{one} and {len(more):,} like it" if more else str(one) for one, *more in kinds.values()
    ]
    if examples:
        more = ", and others" * (len(examples) > _MOST_EXAMPLES)
        _log.info("Leaving out what %s: %s%s", cause, ", ".join(examples[:_MOST_EXAMPLES]), more)


def _is_output(output: Path | None, folder: Path) -> bool:
    if output and folder.resolve() == output:
        return True
    if is_earlier := holds_results(folder):
        note_skipped(folder)
    return is_earlier
