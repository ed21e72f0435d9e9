"""`ptl rectify` on PDFs, and from a stack of pictures to a PDF."""

import io
import json
import zlib
from pathlib import Path

import cv2
import numpy as np
import pikepdf
import pypdfium2
import pytest
from matplotlib.figure import Figure
from paper_pages import crooked, degrees_of, image_data, likeness, rendered, save_pdf, typed
from pikepdf import Dictionary, Name
from PIL import ExifTags, Image, ImageOps

from ptl_cli.images import formats, pdf_write
from ptl_cli.images.read import read_page

PAGE = typed()
A4 = pytest.approx((595.276, 841.89), abs=0.01)
NOISE = np.random.default_rng(0).integers(0, 256, (90, 70, 3), np.uint8)
VIEW = np.array([[0.8, 0.05, 60], [-0.04, 0.8, 70], [1e-4, 5e-5, 1]])
# Where that view puts the page's corners, in a PDF's coordinates at 200 dpi.
FRAME = np.array([[[0.0, 0], [640, 0], [640, 860], [0, 860]]]) - 0.5
CORNERS = ",".join(map(str, (cv2.perspectiveTransform(FRAME, VIEW).ravel() * 2 + 0.5)))


def save_fit(*matrices, size=None):
    """A saved fit for each page, which spares the search."""
    results = [
        {"file": "in.pdf", "page": page, "matrix": np.array(matrix).tolist(), "size": size}
        for page, matrix in enumerate(matrices, 1)
    ]
    Path("fit.json").write_text(json.dumps({"results": results}))


def add_text_layer(name, at=(72, 300)):
    """Hidden text, with a link over it."""
    with pikepdf.open(name, allow_overwriting_input=True) as pdf:
        page, font = pdf.pages[0], Dictionary(Subtype=Name.Type1, BaseFont=Name.Helvetica)
        page.Resources.Font = Dictionary(F=font)
        page.contents_add(b"BT 3 Tr /F 12 Tf %d %d Td (searchable) Tj ET" % at)
        box = [at[0], at[1] - 2, at[0] + 58, at[1] + 10]
        link = Dictionary(Subtype=Name.Link, Rect=box, Border=[0, 0, 0], Dest=[page.obj, Name.Fit])
        page.Annots = [pdf.make_indirect(link)]
        with pdf.open_outline() as outline:
            outline.root.append(pikepdf.OutlineItem("Start", 0))
        pdf.docinfo.Author, pdf.docinfo.Title = "A. Private", "Minutes"
        pdf.save()


def text_of(name, index=0):
    return pypdfium2.PdfDocument(name)[index].get_textpage().get_text_range()


def test_a_crooked_searchable_scan_is_turned_with_all_that_it_holds(ptl):
    save_pdf("in.pdf", [crooked(PAGE, 3) > 127, PAGE > 127])
    add_text_layer("in.pdf")
    first, second = ptl("rectify", "in.pdf", "-o", "out.pdf", "--json").json["results"]
    assert degrees_of(first["matrix"]) == pytest.approx(3, abs=0.05)
    assert (second["status"], second["matrix"]) == ("unchanged", np.eye(3).tolist())
    assert first["size"] == first["input_size"] == pytest.approx([1280, 1720], abs=1)
    assert image_data("out.pdf") == image_data("in.pdf")
    assert Path("out.pdf").stat().st_size < 1.1 * Path("in.pdf").stat().st_size
    assert likeness(rendered("out.pdf"), PAGE) > 0.75 > 2 * likeness(rendered("in.pdf"), PAGE)
    assert np.array_equal(rendered("out.pdf", 1), rendered("in.pdf", 1))

    text = pypdfium2.PdfDocument("out.pdf")[0].get_textpage()
    with pikepdf.open("out.pdf") as pdf, pdf.open_outline() as outline:
        box = np.float64([float(value) for value in pdf.pages[0].Annots[0].Rect])
        assert text.get_text_bounded(*box) == "searchable"
        assert box[1] > 302  # the left side has risen
        assert outline.root[0].destination[0] == pdf.pages[0].obj
        assert dict(pdf.docinfo) == {"/Title": "Minutes"}


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize("turn", ["none", "90"])
def test_the_page_shows_what_the_matrix_says(ptl, rotate, turn):
    save_pdf("in.pdf", [cv2.resize(NOISE[:15, :12, 0], (240, 300))])
    with pikepdf.open("in.pdf", allow_overwriting_input=True) as pdf:
        pdf.pages[0].Rotate, pdf.pages[0].CropBox = rotate, [18, 9, 162, 198]
        pdf.save()
    save_fit(np.vstack([cv2.getRotationMatrix2D((150, 150), 7, 1), [0, 0, 1]]))
    flags = "--using", "fit.json", "--rotate", turn, "-o", "out.pdf", "--json"
    (result,) = ptl("rectify", "in.pdf", *flags).json["results"]
    before, matrix = rendered("in.pdf", dpi=200), np.array(result["matrix"])
    expected = cv2.warpPerspective(before, matrix, result["size"], borderValue=255)
    assert likeness(rendered("out.pdf", dpi=200), expected) > 0.95
    assert image_data("out.pdf") == image_data("in.pdf")


def test_sideways_pages_are_stood_upright_by_their_rotation_alone(ptl):
    save_pdf("in.pdf", [np.rot90(PAGE, turns) > 127 for turns in range(4)])
    results = ptl("rectify", "in.pdf", "-o", "out.pdf", "--json").json["results"]
    assert [result["status"] for result in results] == ["unchanged", "ok", "ok", "ok"]
    assert [round(degrees_of(result["matrix"])) % 360 for result in results] == [0, 90, 180, 270]
    assert [page.get_rotation() for page in pypdfium2.PdfDocument("out.pdf")] == [0, 90, 180, 270]
    assert image_data("out.pdf") == image_data("in.pdf")


def test_a_typeset_page_keeps_its_text_and_its_patterns(ptl):
    figure = Figure(figsize=(3, 4))
    figure.text(0.1, 0.9, "Typeset")
    figure.add_axes((0.1, 0.1, 0.8, 0.6)).bar([0, 1], [2, 3], hatch="-", color="w")
    figure.savefig("in.pdf")
    save_fit(turn := np.vstack([cv2.getRotationMatrix2D((300, 400), 10, 1), [0, 0, 1]]))
    ptl("rectify", "in.pdf", "--using", "fit.json", "--clean", "grey", "-o", "out.pdf")
    expected = cv2.warpPerspective(rendered("in.pdf", dpi=200), turn, (600, 800), borderValue=255)
    assert likeness(rendered("out.pdf", dpi=200), expected) > 0.85
    assert "Typeset" in text_of("out.pdf")
    assert image_data("out.pdf") == [[]]


def test_a_slide_is_not_straightened_by_the_picture_behind_its_text(ptl):
    figure = Figure(figsize=(6.4, 8.6))
    figure.add_axes((0, 0, 1, 1)).imshow(crooked(PAGE, 5), aspect="auto")
    figure.text(0.1, 0.1, "A caption that is far longer than any stamp that a scanner would add")
    figure.savefig("in.pdf")
    assert "unchanged" in ptl("rectify", "in.pdf", "-o", "out.pdf").stdout
    assert np.array_equal(rendered("out.pdf"), rendered("in.pdf"))


@pytest.mark.parametrize("is_bilevel", [True, False])
def test_one_page_is_corrected_at_its_own_resolution_and_depth(ptl, is_bilevel):
    seen = cv2.warpPerspective(PAGE, VIEW, (640, 860), borderValue=90)
    save_pdf("in.pdf", [NOISE, seen > 127 if is_bilevel else seen, NOISE[::-1]])
    flags = "--only-page", 2, "--corners", CORNERS, "-o", "out.pdf", "--json"
    (result,) = ptl("rectify", "in.pdf", *flags).json["results"]
    assert (result["page"], result["output_page"], result["status"]) == (2, 2, "ok")
    assert image_data("out.pdf")[::2] == image_data("in.pdf")[::2]
    assert image_data("in.pdf")[1][0] not in Path("out.pdf").read_bytes()
    assert likeness(rendered("out.pdf", 1), PAGE) > 0.8
    (image,) = pypdfium2.PdfDocument("out.pdf")[1].get_objects()
    about = image.get_metadata()
    assert (round(about.horizontal_dpi), about.bits_per_pixel) == (100, 1 if is_bilevel else 8)


@pytest.mark.parametrize("flags", [["--corners", CORNERS], ["--dpi", 50], ["--clean", "grey"]])
def test_a_page_that_would_lose_its_text_is_kept_and_named(ptl, flags):
    save_pdf("in.pdf", [PAGE])
    add_text_layer("in.pdf")
    outcome = ptl("rectify", "in.pdf", *flags, "-o", "out.pdf")
    assert (outcome.status, "would lose its text" in outcome.stdout) == (0, True)
    assert (text_of("out.pdf"), image_data("out.pdf")) == ("searchable", image_data("in.pdf"))


def test_a_stack_becomes_one_pdf_in_order_with_no_page_missing(ptl, monkeypatch):
    monkeypatch.setattr(pdf_write, "_MOST_BYTES_HELD", 1)  # as in a long stack
    Path("in").mkdir()
    Image.fromarray(crooked(PAGE, -2)).save("in/p1.jpg", dpi=(100, 100))
    Image.fromarray(NOISE).save("in/P2.png")
    save_pdf("in/p3.pdf", [PAGE])
    add_text_layer("in/p3.pdf")
    Path("in/p10.png").touch()
    outcome = ptl("rectify", "in", "--paper", "a4", "-o", "all.pdf", "--json")
    results = outcome.json["results"]
    assert outcome.status == 3
    assert [(one["status"], one.get("output_page")) for one in results] == [
        ("ok", 1),
        ("failed", 2),
        ("ok", 3),
        ("failed", None),
    ]
    assert "stays as it was, on page 2 of all.pdf" in outcome.stderr
    assert [page.get_size() for page in pypdfium2.PdfDocument("all.pdf")] == [A4] * 3
    assert image_data("all.pdf")[0] == [Path("in/p1.jpg").read_bytes()]
    assert text_of("all.pdf", 2) == "searchable"
    with pikepdf.open("all.pdf") as pdf:
        assert not pdf.check_pdf_syntax()
        assert np.array_equal(
            pikepdf.PdfImage(pdf.pages[1].get_images()["/Picture"]).as_pil_image(), NOISE
        )
        assert pdf.pages[2].Annots[0].Dest[0] == pdf.pages[2].obj


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_goes_into_a_pdf_upright_and_without_its_location(ptl, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = orientation, "Private"
    Image.fromarray(PAGE[40:120, 50:170]).save("a.jpg", exif=exif)
    save_pdf("b.pdf", [PAGE[:20, :20]])
    Path("fit.json").write_text(
        json.dumps({"results": [{"matrix": np.eye(3).tolist(), "input_size": [9, 9]}]})
    )
    assert ptl("rectify", "a.jpg", "b.pdf", "--using", "fit.json", "-o", "all.pdf").status == 3
    upright = np.asarray(ImageOps.exif_transpose(Image.open("a.jpg")))
    assert np.array_equal(read_page(Path("all.pdf"), 0)[0].pixels[..., 0], upright)
    assert b"Private" not in Path("all.pdf").read_bytes()


def test_one_page_may_give_several():
    save_pdf("in.pdf", [PAGE, NOISE])
    left = pdf_write.Placement((230.4, 619.2), np.diag([2.0, 1, 1]))
    right = left._replace(matrix=np.array([[2.0, 0, -1], [0, 1, 0], [0, 0, 1]]))
    plan = [(left, 0), (right, 0), (None, 1)]
    sheets = [pdf_write.Sheet(place, origin=(Path("in.pdf"), index)) for place, index in plan]
    Path("out.pdf").write_bytes(b"".join(pdf_write.pdf_blocks(sheets)))
    assert likeness(np.hstack([rendered("out.pdf", half) for half in (0, 1)]), PAGE) > 0.85
    assert image_data("out.pdf")[2] == image_data("in.pdf")[1]


def test_dpi_and_quality_set_the_size(ptl):
    save_pdf("in.pdf", [PAGE])
    save_fit(np.eye(3))
    sizes = []
    for flags in ([], ["--quality", 40], ["--quality", 40, "--dpi", 50]):
        ptl("rectify", "in.pdf", "--using", "fit.json", *flags, "-o", "out.pdf", "--overwrite")
        sizes.append(Path("out.pdf").stat().st_size)
        assert pypdfium2.PdfDocument("out.pdf").get_page_size(0) == pytest.approx((460.8, 619.2))
    assert sizes[0] > 1.5 * sizes[1] > 3 * sizes[2]


def test_the_limit_is_for_each_page_and_each_has_its_own_size(ptl, monkeypatch):
    monkeypatch.setattr(formats, "MOST_PIXELS", 10_000)
    Path("in").mkdir()
    save_pdf("in/in.pdf", [NOISE, NOISE[:50], PAGE, NOISE])
    Path("in/in.pdf").write_bytes(
        b"Content-Type: application/pdf\n\n" + Path("in/in.pdf").read_bytes()
    )
    save_fit(np.eye(3))
    outcome = ptl("rectify", "in", "--using", "fit.json", "-o", "out")
    assert (outcome.status, "3 ok, 1 failed" in outcome.stdout) == (3, True)
    assert "page 3: over the limit" in outcome.stdout
    assert image_data("out/in.pdf") == image_data("in/in.pdf")
    for before, after in zip(*map(pypdfium2.PdfDocument, ["in/in.pdf", "out/in.pdf"]), strict=True):
        assert after.get_size() == pytest.approx(before.get_size(), abs=0.01)


def test_a_long_pdf_gives_the_same_file_on_any_number_of_cores(ptl):
    save_pdf("in.pdf", [NOISE[: 20 + page % 7] for page in range(70)])
    save_fit([[1, 0.1, 0], [-0.1, 1, 0], [0, 0, 1]])
    for jobs in (1, 2):
        ptl("rectify", "in.pdf", "--using", "fit.json", "--jobs", jobs, "-o", f"{jobs}.pdf")
    assert Path("1.pdf").read_bytes() == Path("2.pdf").read_bytes()
    assert image_data("2.pdf") == image_data("in.pdf")


def test_bad_input(refused):
    save_pdf("in.pdf", [NOISE, NOISE])
    refused("rectify", "in.pdf", "--only-page", 3, cause="has no page 3, only 2")
    refused("rectify", ".", "--only-page", 1, cause="needs one input file")
    refused("rectify", "in.pdf", "--dpi", 0, cause="dpi")
    refused("rectify", "in.pdf", "--dpi", 100, "--scale", 2, cause="only one of")
    with pikepdf.open("in.pdf") as pdf:
        pdf.save("locked.pdf", encryption=pikepdf.Encryption(user="secret", owner="secret"))
    refused("rectify", "locked.pdf", cause="needs a password")


@pytest.mark.parametrize("flags", [[], ["--keep-metadata"]])
def test_no_location_survives_anywhere_in_a_pdf(ptl, flags):
    save_pdf("in.pdf", [PAGE] * 2)
    Image.fromarray(PAGE).save(photo := io.BytesIO(), "JPEG", xmp=b"<x>SECRET</x>")
    with pikepdf.open("in.pdf", allow_overwriting_input=True) as pdf:
        first, second = (next(iter(page.get_images().values())) for page in pdf.pages)
        first.write(zlib.compress(photo.getvalue()), filter=[Name.FlateDecode, Name.DCTDecode])
        second.write(photo.getvalue(), filter=Name.DCTDecode)
        page = pdf.pages[1]
        form = page.as_form_xobject()
        form.write(form.read_bytes())
        page.Resources = Dictionary(XObject=Dictionary(Inner=form))
        page.Contents = pdf.make_stream(b"/Inner Do")
        first.Metadata = page.obj.Metadata = pdf.make_stream(b"SECRET")
        with pdf.open_metadata() as record:
            record["{http://ns.adobe.com/exif/1.0/}GPSLatitude"] = "SECRET"
        pdf.save(compress_streams=False)
    assert ptl("rectify", "in.pdf", "-o", "out.pdf", *flags).status == 0
    with pikepdf.open("out.pdf") as pdf:
        for stream in (one for one in pdf.objects if isinstance(one, pikepdf.Stream)):
            data = stream.read_raw_bytes()
            is_packed = "/FlateDecode" in repr(stream.get("/Filter"))
            assert b"SECRET" not in (zlib.decompress(data) if is_packed else data)
    assert likeness(rendered("out.pdf", 1), PAGE) > 0.9


def test_a_turned_page_is_straight_the_second_time_even_with_a_stray_restore(ptl):
    save_pdf("in.pdf", [crooked(PAGE, 2.8)])
    with pikepdf.open("in.pdf", allow_overwriting_input=True) as pdf:
        pdf.pages[0].contents_add(b"Q\n", prepend=True)
        pdf.save()
    assert ptl("rectify", "in.pdf", "-o", "once.pdf").status == 0
    (again,) = ptl("rectify", "once.pdf", "-o", "twice.pdf", "--json").json["results"]
    assert again["status"] == "unchanged"


def test_a_later_pdf_keeps_its_attachments(ptl):
    for name in ("a", "b"):
        save_pdf(f"{name}.pdf", [PAGE > 127])
        with pikepdf.open(f"{name}.pdf", allow_overwriting_input=True) as pdf:
            pdf.attachments["invoice.xml"] = name.encode()
            pdf.save()
    assert ptl("rectify", "a.pdf", "b.pdf", "-o", "out.pdf").status == 0
    with pikepdf.open("out.pdf") as pdf:
        assert sorted(one.get_file().read_bytes() for one in pdf.attachments.values()) == [
            b"a",
            b"b",
        ]


def test_a_coloured_stencil_is_read_in_colour():
    with pikepdf.new() as pdf:
        stamp = pdf.make_stream(bytes(8), Subtype=Name.Image, Width=8, Height=8, ImageMask=True)
        page = pdf.add_blank_page(page_size=(8, 8))
        page.Resources = Dictionary(XObject=Dictionary(Stamp=stamp))
        page.Contents = pdf.make_stream(b"1 0.6 0.6 rg 8 0 0 8 0 0 cm /Stamp Do")
        pdf.save("in.pdf")
    assert read_page(Path("in.pdf"), 0)[0].pixels[4, 4].tolist() == [255, 153, 153]
