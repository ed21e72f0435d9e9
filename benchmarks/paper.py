"""From paper to a PDF: python benchmarks/paper.py DATA [PART...]

DATA holds pdfs/ and invoices/. The parts `long_scan` and `reading` need the programs ocrmypdf and
tesseract, and `pdfs` compares with ocrmypdf if it is there.
"""

import argparse
import hashlib
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pikepdf
import pypdfium2
import repository_root  # noqa: F401
from matplotlib.figure import Figure

from ptl_cli import rectify
from ptl_cli.images.pdf_images import as_fax, as_jpeg
from ptl_cli.images.pdf_write import Placement, Sheet, pdf_blocks
from ptl_cli.images.picture import Picture
from ptl_cli.images.read import read_page
from scenes import sheets

PTL = sys.executable, "-m", "ptl_cli", "rectify"
# With no OCR, no conversion to PDF/A and no optimising, which is its fastest way to straighten.
# It needs a recent OCRmyPDF: in version 14, this timeout also turns the straightening off.
DESKEW = [
    "ocrmypdf",
    "-q",
    "--deskew",
    "--tesseract-timeout",
    "0",
    "--output-type",
    "pdf",
    "--optimize",
    "0",
]
FIRST_SEED = 310_000  # development used those below


def contents(path):
    """Return a PDF's text, and a digest of each of its images' compressed data."""
    text = "".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(path))
    with pikepdf.open(path) as pdf:
        streams = (one for one in pdf.objects if isinstance(one, pikepdf.Stream))
        images = (one.read_raw_bytes() for one in streams if one.get("/Subtype") == "/Image")
        return text, {hashlib.sha256(data).digest() for data in images}


def pdfs(options, work):
    figure = Figure(figsize=(8.5, 11))
    for row in range(40):
        figure.text(0.1, 0.9 - row * 0.02, f"Line {row} of a typeset page. " * 3, rotation=1.5)
    figure.savefig(work / "text.pdf")
    for path in [*sorted((options.data / "pdfs").glob("*.pdf")), work / "text.pdf"]:
        commands = {"ptl": [*PTL, path, "--overwrite", "-o"]}
        if shutil.which(DESKEW[0]):
            commands["ocrmypdf"] = [*DESKEW, "--force-ocr", path]
        for name, command in commands.items():
            subprocess.run([*command, work / "out.pdf"], check=True, capture_output=True)
            same = [a == b for a, b in zip(contents(path), contents(work / "out.pdf"), strict=True)]
            ratio = (work / "out.pdf").stat().st_size / path.stat().st_size
            print(f"{path.name}, {name}: same text {same[0]}, same images {same[1]}, {ratio:.2f}x")


def turned(page, degrees):
    height, width = page.shape[:2]
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    paper = np.median(page[::9, ::9], axis=(0, 1)).tolist()
    result = np.atleast_3d(cv2.warpAffine(page, turn, (width, height), borderValue=paper))
    return np.uint8(result > 127) * 255 if page.shape[2] == 1 else result


def own_skew(scan):
    """A real scan's skew, by trying every angle for the sharpest profile of all its ink."""
    y, x = np.nonzero(scan[..., 0] < 128)
    y = y + np.random.default_rng(0).random(len(y))  # or the pixel grid would favour zero
    angles = np.arange(-0.3, 0.3, 0.005)
    rows = (np.bincount((y + x * math.radians(angle) + 99).astype(int)) for angle in angles)
    return angles[np.argmax([(np.diff(row) ** 2).sum() for row in rows])]


def real_scans(data):
    return [read_page(data / "pdfs" / name, 0)[0].pixels for name in ("ccitt.pdf", "cardinal.pdf")]


def skew(options, _):
    def generated(rng):
        width = int(rng.integers(800, 1700))
        page = sheets.page(rng, (width, round(width * 1.414)))
        is_blank = page.std(axis=(0, 1)).max() < 1  # and so has no angle
        return generated(rng) if is_blank else (page, 0)

    scans = [(scan, own_skew(scan)) for scan in real_scans(options.data)]
    invoices = [
        (cv2.imread(str(path)), 0) for path in sorted(options.data.glob("invoices/*/flat.png"))
    ]
    kinds = {
        "generated pages": generated,
        "real 1-bit scans": lambda rng: scans[rng.integers(len(scans))],
        "typeset invoices": lambda rng: invoices[rng.integers(len(invoices))],
    }
    for name, make in kinds.items():
        for most in (15, 0.3):
            errors = []
            for seed in range(FIRST_SEED, FIRST_SEED + options.count):
                rng = np.random.default_rng(seed)
                (page, own), angle = make(rng), rng.uniform(-most, most)
                scan = turned(page, angle)
                matrix = rectify(scan > 0 if scan.shape[2] == 1 else scan, rotate="none").matrix
                undone = (
                    0 if matrix is None else math.degrees(math.atan2(matrix[1, 0], matrix[0, 0]))
                )
                errors.append(abs(undone - angle - own))
            print(
                f"{options.count} {name}, turned by up to {most}: mean {np.mean(errors):.3f}, "
                f"median {np.median(errors):.3f}, worst {max(errors):.3f} degrees"
            )


def tree_memory(pid):
    """The proportional set size of a process and all its descendants, in megabytes."""
    with suppress(OSError, TypeError):
        own = int(re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for file in lists for child in file.read_text().split()]
        return own / 1024 + sum(map(tree_memory, children))
    return 0


def measured(command):
    peak, started, before = 0, time.perf_counter(), os.times()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    (waiter := threading.Thread(target=process.wait)).start()
    while waiter.is_alive():
        peak = max(peak, tree_memory(process.pid))
        waiter.join(0.1)
    assert process.returncode == 0, command
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return f"{time.perf_counter() - started:.1f} s, {cpu:.1f} s of CPU, {peak:.0f} MB"


def long_scan(options, work):
    """Each page has an image of its own: a real 300 dpi scan, at one of ten angles."""
    scans = [turned(real_scans(options.data)[0], angle) for angle in np.linspace(-4, 4, 10)]
    images = list(map(as_fax, scans))
    if options.grey:
        softened = (cv2.GaussianBlur(scan, (0, 0), 1)[..., None] // 5 * 4 + 35 for scan in scans)
        images = [as_jpeg(Picture(scan), 75) for scan in softened]
    for count in (options.pages // 10, options.pages):
        pages = (Sheet(Placement((612, 792)), images[number % 10]) for number in range(count))
        (work / "scan.pdf").write_bytes(b"".join(pdf_blocks(pages)))
        ours = measured([*PTL, work / "scan.pdf", "--overwrite", "-o", work / "out.pdf"])
        print(f"{count} pages, ptl: {ours}")
        if count <= options.peer_pages:
            print(
                f"{count} pages, ocrmypdf: {measured([*DESKEW, work / 'scan.pdf', work / 'o.pdf'])}"
            )


def words(path):
    command = "tesseract", path, "-"
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    text = subprocess.run(command, capture_output=True, text=True, env=environment).stdout
    return Counter(re.findall(r"\w{2,}", text.lower()))


def reading(options, work):
    """A photo that fails counts as a recall of 0."""
    recalls = []
    for folder in sorted((options.data / "invoices").iterdir()):
        wanted, photos = words(folder / "flat.png"), sorted(folder.glob("*.jpg"))
        command = [*PTL, *photos, "--clean", options.clean, "-o", work / folder.name, "--json"]
        results = json.loads(subprocess.run(command, capture_output=True).stdout)["results"]
        for result in results:
            files = result["file"], result["output"]
            found = [(words(file) & wanted).total() if file else 0 for file in files]
            recalls.append(np.divide(found, wanted.total()))
            print(f"  {folder.name}/{Path(files[0]).name}: {recalls[-1].round(2)}", flush=True)
    raw, clean = np.transpose(recalls)
    print(
        f"mean recall {raw.mean():.2f} raw, {clean.mean():.2f} cleaned; of {len(raw)} photos, "
        f"{(clean > raw).sum()} are higher, {(clean == raw).sum()} equal"
    )


PARTS = [pdfs, skew, long_scan, reading]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=", ".join(part.__name__ for part in PARTS))
    parser.add_argument("--count", type=int, default=20, help="of each kind of crooked scan")
    parser.add_argument("--pages", type=int, default=300, help="of the long scan")
    parser.add_argument("--peer-pages", type=int, default=30, help="the most to give ocrmypdf")
    parser.add_argument("--grey", action="store_true", help="a long scan of JPEGs, not faxes")
    parser.add_argument("--clean", default="colour")
    arguments = parser.parse_args()
    for part in PARTS:
        if not arguments.parts or part.__name__ in arguments.parts:
            with tempfile.TemporaryDirectory() as temporary:
                part(arguments, Path(temporary))
