"""A comparison's figures, as Markdown and CSV."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from ptl_cli.results.files import csv_writer, write_file, writing_file
from ptl_cli.runs.folder import Run
from ptl_cli.workflows.comparing.grid import Row


@dataclass(frozen=True)
class Line:
    row: Row
    runs: list[Run]  # those that finished
    parameters: int

    def accuracies(self, split: str) -> list[float]:
        values = (run.settings["results"][f"{split}_accuracy"] for run in self.runs)
        return [value for value in values if value is not None]

    def fields(self) -> dict[str, Any]:
        """The spread is the standard deviation over seeds. Seconds are of training steps alone."""
        fields = {**self.row._asdict(), "at": "+".join(self.row.at), "seeds": len(self.runs)}
        for split in ("val", "test"):
            values = self.accuracies(split)
            fields[f"{split}_accuracy"] = fmean(values) if values else None
            fields[f"{split}_spread"] = stdev(values) if len(values) > 1 else None
        seconds = fmean(map(_training_seconds, self.runs)) if self.runs else None
        return fields | {"parameters": self.parameters, "seconds": seconds}


def as_markdown(table: Sequence[Line]) -> list[str]:
    lines = [
        "| layer | views | at | seeds | validation % | test % | parameters | seconds |",
        "|---" * 8 + "|",
    ]
    for fields in map(Line.fields, table):
        cells = [fields["layer"], fields["views"] or "", fields["at"], fields["seeds"]]
        cells += [
            _percent(fields[f"{split}_accuracy"], fields[f"{split}_spread"])
            for split in ("val", "test")
        ]
        cells += [
            f"{fields['parameters']:,}",
            f"{fields['seconds']:.0f}" if fields["seeds"] else "",
        ]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return lines


def write_tables(folder: Path, table: Sequence[Line]) -> None:
    write_file(folder / "table.md", "\n".join([*as_markdown(table), ""]).encode())
    with writing_file(folder / "table.csv") as aside, csv_writer(aside) as rows:
        rows.writerow(table[0].fields())
        rows.writerows(line.fields().values() for line in table)


def _percent(mean: float | None, spread: float | None) -> str:
    if mean is None:
        return ""
    return f"{100 * mean:.2f}" + ("" if spread is None else f" ± {100 * spread:.2f}")


def _training_seconds(run: Run) -> float:
    """Which, unlike the time that the command took, survives a stop."""
    images = run.settings["data"]["counts"]["train"] * run.settings["training"]["epochs"]
    return images / run.settings["results"]["images_per_second"]
