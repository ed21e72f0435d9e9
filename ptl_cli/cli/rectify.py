"""`ptl rectify`"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ptl_cli.cli.console import exit_status, note, report, working
from ptl_cli.cli.options import Jobs, Json, Overwrite, Resume, examples
from ptl_cli.progress import MOST_FAILURES_NAMED
from ptl_cli.rectification.options import Clean, FitOptions, Motion, Paper, Rotation, Search, Solver
from ptl_cli.text import page_name
from ptl_cli.workflows.rectify.request import Recipe, Request

if TYPE_CHECKING:
    from ptl_cli.workflows.rectify.job import RectifyOutcome

_FOUND_BY = {
    "page": "the page's outline",
    "lines": "its straight lines",
    "verticals": "its verticals",
}
EXAMPLES = examples(
    "ptl rectify img.png",
    "ptl rectify photos/ --clean colour --paper a4 -o all.pdf",
    "ptl rectify scan.pdf -o straight.pdf",
    "ptl rectify facade.jpg --method lines --report report.png",
    "ptl rectify street.jpg --method verticals --fill crop",
    "ptl rectify photo.jpg --reference page.png --report report.png",
    "ptl rectify scans/ --reference form.pdf -o all.pdf",
    "ptl rectify photo.jpg --corners 150,50,570,120,520,670,30,560 --aspect a4",
    "ptl rectify frames/ --using results.json",
    "ptl rectify distorted.npz --reference mnist --shared --solver adam --stack 2",
)


def rectify(
    inputs: Annotated[
        list[str], typer.Argument(metavar="IMAGE|FOLDER|DATA...", help="What to rectify.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="An image for one input; a folder or .pdf; an .npz for a set."
        ),
    ] = None,
    method: Annotated[
        Search | None,
        typer.Option(
            help="Go by a page's outline, by the straight lines on a plane, or only by a "
            "building's verticals.  [default: auto]"
        ),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="IMAGE|FOLDER|DATA", help="Or what to lay them on. A folder pairs by name."
        ),
    ] = None,
    corners: Annotated[
        str | None,
        typer.Option(metavar="X,Y,...", help="Or four corners, clockwise from the top left."),
    ] = None,
    using: Annotated[
        Path | None, typer.Option(metavar="RESULTS.json", help="Or a saved fit.")
    ] = None,
    page: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The reference's page.  [default: whichever fits]"),
    ] = None,
    mask: Annotated[
        Path | None,
        typer.Option(metavar="IMAGE", help="In the reference's frame, black where to ignore it."),
    ] = None,
    motion: Annotated[Motion, typer.Option(help="How the images may differ.")] = "homography",
    shared: Annotated[
        bool, typer.Option("--shared", help="Fit one warp for all the pairs.")
    ] = False,
    solver: Annotated[
        Solver, typer.Option(help="adam trains PT layers, as the paper does.")
    ] = "gauss-newton",
    stack: Annotated[int, typer.Option(metavar="N", help="How many layers adam trains.")] = 1,
    aspect: Annotated[
        str | None,
        typer.Option(metavar="a4|letter|W:H", help="Of a page.  [default: estimated]"),
    ] = None,
    scale: Annotated[
        str | None,
        typer.Option(
            metavar="N|auto",
            help="Of the output; auto keeps the detail.  [default: 1; auto for a PDF]",
        ),
    ] = None,
    fill: Annotated[
        str | None,
        typer.Option(
            metavar="crop|reflect|edge|COLOUR",
            help="Where the input ends: crop the empty wedges away, mirror it, repeat its edge, or "
            "use a colour's name, #rrggbb or R,G,B.  [default: black, transparent, or the paper's]",
        ),
    ] = None,
    border: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Keep a rim around a page, such as 0.02 of its width."),
    ] = None,
    rotate: Annotated[
        Rotation | None,
        typer.Option(help="A quarter turn, clockwise; auto goes by the print.  [default: auto]"),
    ] = None,
    clean: Annotated[
        Clean | None, typer.Option(help="Remove shadows and colour casts, and whiten the paper.")
    ] = None,
    paper: Annotated[
        Paper | None, typer.Option(help="Fit every result on a sheet of this size.")
    ] = None,
    dpi: Annotated[
        int | None,
        typer.Option(metavar="N", help="The output's resolution.  [default: keep the detail]"),
    ] = None,
    quality: Annotated[
        int | None,
        typer.Option(
            min=1, max=100, metavar="N", help="Of JPEG and other lossy outputs.  [default: 95]"
        ),
    ] = None,
    keep_metadata: Annotated[
        bool, typer.Option("--keep-metadata", help="Keep the date and the copyright.")
    ] = False,
    only_page: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Work on this page of the input; copy the others."),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(metavar="png|jpg|...", help="Of the outputs.  [default: each input's]"),
    ] = None,
    report_file: Annotated[
        Path | None, typer.Option("--report", metavar="FILE.png", help="Draw how well it went.")
    ] = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Straighten crooked photos, or lay them on a reference."""
    fit = FitOptions(motion, solver, stack)
    recipe = Recipe(
        *(reference, page, mask, fit, shared, corners, aspect, using, scale, fill, format, method),
        rotate=rotate,
        clean=clean,
        paper=paper,
        dpi=dpi,
        quality=quality,
        keep_metadata=keep_metadata,
        only_page=only_page,
        border=border,
    )
    from ptl_cli.results.records import VERSION
    from ptl_cli.workflows.rectify.job import rectify_files

    with working() as on_progress:
        outcome = rectify_files(
            Request(tuple(inputs), recipe, output, report_file, overwrite, resume), on_progress
        )
    failures = [entry for entry in outcome.results if entry["status"] == "failed"]
    lines = _summary(outcome, failures)
    if as_json:
        for line in lines:
            note(line)
    report(
        as_json, {"version": VERSION, "results": outcome.results, "reports": outcome.reports}, lines
    )
    raise typer.Exit(exit_status(len(failures), len(outcome.results)))


def _summary(outcome: "RectifyOutcome", failures: list[dict[str, Any]]) -> list[str]:
    kept = [entry for entry in outcome.results if entry["matrix"] and entry["reason"]]
    lines = [*_listed("Failed", failures), *_listed("Kept", kept)]
    first, done = outcome.results[0], len(outcome.results) - len(failures)
    if len(outcome.results) > 1:
        counts = Counter(entry["status"] for entry in outcome.results)
        shown = ["ok", "unchanged", "failed"] if counts["unchanged"] else ["ok", "failed"]
        tally = ", ".join(f"{counts[status]:,} {status}" for status in shown)
        lines.append(tally + (f"; wrote {outcome.output}" if done else ""))
    elif done:
        lines.append(f"Wrote {first['output']}")
        if first["status"] == "unchanged" and not kept:
            lines.append("It was already straight, so it is unchanged")
        elif first["method"] in _FOUND_BY and first["confidence"] is not None:
            found_by = _FOUND_BY[first["method"]]
            lines.append(f"Straightened by {found_by}, with confidence {first['confidence']:.2f}")
        elif None not in (first.get("mse_before"), first.get("mse_after")):
            errors = f"MSE {first['mse_before']:.2g} before, {first['mse_after']:.2g} after"
            lines.append(f"Aligned, with confidence {first['confidence']:.2f}; {errors}")
    if outcome.reports:
        lines.append(f"Report: {', '.join(map(str, outcome.reports))}")
    return lines


def _listed(heading: str, entries: list[dict[str, Any]]) -> list[str]:
    lines = [f"{heading}: {_with_reason(entry)}" for entry in entries[:MOST_FAILURES_NAMED]]
    if len(entries) > MOST_FAILURES_NAMED:
        lines.append(f"...and {len(entries) - MOST_FAILURES_NAMED:,} more, which --json lists")
    return lines


def _with_reason(entry: dict[str, Any]) -> str:
    reason = entry["reason"].removeprefix(f"{entry['file']}: ")
    line = f"{page_name(entry['file'], entry.get('page'))}: {reason}"
    if entry["status"] == "failed" and "output_page" in entry:
        line += f". It stays as it was, on page {entry['output_page']} of {entry['output']}"
    return line
