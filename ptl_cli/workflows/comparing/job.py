"""Training every row with every seed. Whatever has been done already is kept."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ptl_cli.errors import InputError, PtlError, check_version
from ptl_cli.images.write import write_pages
from ptl_cli.inputs.names import output_stem
from ptl_cli.networks.inspection import inspect_layers
from ptl_cli.networks.network import Network
from ptl_cli.networks.team import current_team
from ptl_cli.networks.training import Diverged
from ptl_cli.progress import OnProgress, ignore_progress, in_stage
from ptl_cli.reports.curves import draw_errors
from ptl_cli.reports.views import draw_outputs
from ptl_cli.results.files import is_empty_folder, write_file
from ptl_cli.results.locks import claimed_folder
from ptl_cli.runs.folder import DATA, SETTINGS, Run, open_run
from ptl_cli.workflows.comparing.grid import Row
from ptl_cli.workflows.comparing.table import Line, write_tables
from ptl_cli.workflows.training.choice import choose_model
from ptl_cli.workflows.training.job import checked_source, train
from ptl_cli.workflows.training.network import new_network
from ptl_cli.workflows.training.options import TrainOptions, flag
from ptl_cli.workflows.training.record import TrainingOutcome, given_as_json
from ptl_cli.workflows.training.resuming import resume

VERSION = 1
_RECORD = "compare.json"
_log = logging.getLogger(__name__)


def compare(
    options: TrainOptions,
    rows: Sequence[Row],
    seeds: int,
    output: Path | None = None,
    on_progress: OnProgress = ignore_progress,
) -> tuple[Path, list[Line], set[str]]:
    """Seed by seed, so that a comparison that is cut short has all its rows.

    Gives its folder, these rows of its table, and the files that were left out.
    """
    if not options.is_network or current_team().size > 1:
        raise InputError("a comparison is of networks, in one process")
    with claimed_folder(output, f"{output_stem(options.source)}-compare") as (folder, _):
        return folder, *_compare_in(folder, options, rows, seeds, on_progress)


def _compare_in(
    output: Path, options: TrainOptions, rows: Sequence[Row], seeds: int, on_progress: OnProgress
) -> tuple[list[Line], set[str]]:
    recipe = {
        name: one for name, one in given_as_json(options).items() if name not in ("device", "seed")
    }
    # An earlier run sets the recipe, since the defaults may have changed with ptl's version.
    like = next((open_run(file.parent) for file in output.glob(f"*/seed-*/{SETTINGS}")), None)
    all_rows = list(dict.fromkeys([*_earlier_rows(output, recipe, has_runs=bool(like)), *rows]))
    lines, failures = _empty_table(options, all_rows, like), set[str]()
    for line in lines:
        if line.row not in rows:
            line.runs.extend(_finished_runs(output / line.row.folder))
    table = [line for line in lines if line.row in rows]
    shown = [line for line in lines if line.row in rows or line.runs]
    record = {"version": VERSION, "options": recipe, "rows": all_rows}
    write_file(output / _RECORD, json.dumps(record).encode())
    _log.info("Comparing in %s; after a stop, repeat the command with -o %s", output, output)
    for seed in range(options.seed, options.seed + seeds):
        for line in table:
            own = replace(_for_row(options, line.row), seed=seed)
            progress = in_stage(on_progress, f"{line.row.title}, seed {seed}")
            path = output / line.row.folder / f"seed-{seed}"
            if outcome := _trained(own, path, progress, like):
                failures.update(outcome.failures)
                line.runs.append(open_run(path))
                write_tables(output, shown)
    if not any(line.runs for line in table):
        raise PtlError("no run finished; try a lower --lr, in another folder")
    _draw(output, [line for line in shown if line.runs])
    return table, failures


def _earlier_rows(output: Path, recipe: dict[str, object], has_runs: bool) -> list[Row]:
    """Refuses a folder that is no comparison, or has runs under another recipe."""
    if is_empty_folder(output):
        return []
    try:
        record = json.loads((output / _RECORD).read_bytes())
        earlier, version = dict(record["options"]), int(record["version"])
        rows = [Row(layer, views, tuple(at)) for layer, views, at in record.get("rows", [])]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{output} already exists, and is no comparison; choose another name"
        ) from None
    check_version(output, version, VERSION)
    for name in sorted(recipe.keys() | earlier.keys()):
        if has_runs and recipe.get(name) != earlier.get(name):
            raise InputError(f"{output} was made with another {flag(name)}; choose another name")
    return rows


def _finished_runs(folder: Path) -> list[Run]:
    runs = (open_run(file.parent) for file in sorted(folder.glob(f"*/{SETTINGS}")))
    return [run for run in runs if run.is_finished]


def _empty_table(options: TrainOptions, rows: Sequence[Row], like: Run | None) -> list[Line]:
    """Building every network first finds a wrong place now, and not hours in."""
    source = checked_source(options)
    model, preprocessing = choose_model(options, source, like)
    networks = (
        new_network(_for_row(options, row), model, source.classes, preprocessing) for row in rows
    )
    counts = [sum(one.numel() for one in network.module.parameters()) for network in networks]
    return [Line(row, [], count) for row, count in zip(rows, counts, strict=True)]


def _for_row(options: TrainOptions, row: Row) -> TrainOptions:
    return replace(options, **{name: value for name, value in row._asdict().items() if value})


def _trained(
    options: TrainOptions, path: Path, on_progress: OnProgress, like: Run | None
) -> TrainingOutcome | None:
    try:
        if (path / SETTINGS).exists():
            return resume(path, options, set(options.given), on_progress)
        return train(options, path, on_progress=on_progress, like=like)
    except Diverged:
        _log.info("Leaving out %s, whose loss stopped being finite", path)
        return None


def _draw(output: Path, table: Sequence[Line]) -> None:
    for split in [name for name in ("test", "val") if table[0].accuracies(name)][:1]:
        errors = {line.row.title: [1 - one for one in line.accuracies(split)] for line in table}
        write_pages(
            output / "errors.png", [draw_errors(errors, f"{split} error: each seed, and the mean")]
        )
    images = table[0].runs[0].arrays(DATA)["examples"]
    layers = {
        line.row.title: inspect_layers(Network.load(line.runs[0]), images)[0]
        for line in table
        if line.row.at
    }
    write_pages(output / "outputs.png", [draw_outputs(images, layers)])
