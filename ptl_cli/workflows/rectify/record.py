"""One result as JSON: what `--json` prints and `results.json` holds for each page."""

from typing import Any

from ptl_cli.rectification.result import Rectified

PageRecord = dict[str, Any]


def record_of(file: str, result: Rectified) -> PageRecord:
    record: PageRecord = {
        "file": file,
        "output": None,
        "status": result.status,
        "method": result.method,
        "matrix": None if result.matrix is None else result.matrix.tolist(),
        "corners": None if result.corners is None else result.corners.tolist(),
        "confidence": result.confidence,
        "reason": result.reason,
        "input_size": result.input_size,
        "size": result.size,
    }
    if result.method == "reference":
        record |= {"mse_before": result.mse_before, "mse_after": result.mse_after}
    if result.item:
        record["item"] = result.item
    if result.stages:
        record["stages"] = [stage.tolist() for stage in result.stages]
    return record


def with_output(pages: list[PageRecord], output: object) -> list[PageRecord]:
    """Name the file that holds the pages. One that failed is only in a file of several."""
    return [
        page | {"output": str(output) if page["matrix"] or "output_page" in page else None}
        for page in pages
    ]
