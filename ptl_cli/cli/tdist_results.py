"""What `ptl tdist` prints: for each kind of result, its JSON fields and its lines."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ptl_cli.tangent.options import UNITS

if TYPE_CHECKING:
    from ptl_cli.tangent.comparison import Comparison
    from ptl_cli.tangent.space import Space
    from ptl_cli.tangent.sweep import Sweep
    from ptl_cli.workflows.tdist.pair import Alignment
    from ptl_cli.workflows.tdist.sets import ComparedSets

Printed = tuple[dict[str, Any], list[str]]


def of_pair(
    comparison: "Comparison", alignment: "Alignment | None", picture: Path | None
) -> Printed:
    fields = {
        "tangent": comparison.tangent,
        "euclidean": comparison.euclidean,
        **_settings(comparison.space, comparison.variant),
        "move": comparison.move,
        "within_reach": comparison.within_reach,
    }
    lines = [
        f"Tangent distance    {comparison.tangent:.4f} ({comparison.variant})",
        f"Euclidean distance  {comparison.euclidean:.4f}",
        f"Compared {comparison.space.summary}",
    ]
    if alignment:
        fields["alignment"] = vars(alignment) | {"matrix": alignment.matrix.tolist()}
        lines.append(f"Aligned first, over {alignment.overlap:.0%} of A. The move at its centre:")
        lines += _move(alignment.move)
    else:
        lines += ["The closest move from A to B:", *_move(comparison.move)]
    if not comparison.within_reach:
        lines.append(
            "They differ by more than a move."
            if alignment
            else "Beyond the tangents' reach: the move is too large, or they differ by more than "
            "a move. For two views of one thing, add --align."
        )
    if picture:
        fields["report"] = picture
        lines.append(f"Report: {picture}")
    return fields, lines


def of_sweep(sweep: "Sweep", variant: str, picture: Path) -> Printed:
    curves = {name: getattr(sweep, name).tolist() for name in ("amounts", "tangent", "euclidean")}
    about = {"output": picture, "sweep": sweep.name, "unit": sweep.unit}
    lines = [f"{sweep.unit:>8}  tangent  Euclidean"]
    lines += map("{:8.4g}  {:7.4f}  {:9.4f}".format, *curves.values())
    return about | curves | _settings(sweep.space, variant), [*lines, f"Plot: {picture}"]


def of_sets(outcome: "ComparedSets") -> Printed:
    fields = {
        "output": outcome.output,
        **_settings(outcome.metric.space, outcome.metric.variant),
        "failures": [{"file": file, "reason": why} for file, why in outcome.failures.items()],
    }
    if outcome.neighbours is None:
        shape = f"{len(outcome.rows):,} x {len(outcome.columns):,}"
        names = {"rows": outcome.rows, "columns": outcome.columns}
        return fields | names, [f"Wrote {shape} distances to {outcome.output}"]

    fields["results"] = results = [
        {"file": name, "neighbours": _neighbours(outcome.columns, indices, distances)}
        for name, indices, distances in zip(outcome.rows, *outcome.neighbours, strict=True)
    ]
    if outcome.output:
        return fields, [f"Wrote the neighbours of {len(results):,} images to {outcome.output}"]
    return fields, _closest_first(results)


def _neighbours(names: list[str], indices: Any, distances: Any) -> list[dict[str, Any]]:
    return [
        {"file": names[index], "tangent": distance}
        for index, distance in zip(indices.tolist(), distances.tolist(), strict=True)
    ]


def _closest_first(results: list[dict[str, Any]]) -> list[str]:
    return [
        f"{neighbour['tangent']:.4f}  {result['file']}  {neighbour['file']}"
        for result in sorted(results, key=lambda result: result["neighbours"][0]["tangent"])
        for neighbour in result["neighbours"]
    ]


def _move(amounts: dict[str, float]) -> list[str]:
    return [f"  {name:14}{amount:+z8.2f} {UNITS[name]}" for name, amount in amounts.items()]


def _settings(space: "Space", variant: str) -> dict[str, Any]:
    return {
        "variant": variant,
        "tangents": space.names,
        "size": space.frame,
        "smooth": space.smooth,
        "margin": space.margin,
    }
