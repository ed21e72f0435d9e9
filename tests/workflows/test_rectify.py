"""`ptl rectify`, through the command."""

import json
import os
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
import pytest
from PIL import Image

from ptl_cli.datasets.named import load_named
from scenes.pairs import blank_form, corner_error, form_photo, point_error, texture

REFERENCE = texture(np.random.default_rng(0), 200, 150)
POSE = np.array([[0.9, 0.1, 12], [-0.08, 0.95, 20], [1e-4, 0, 1]])


def save(name, pixels, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name, **options)


def posed(picture=REFERENCE):
    return cv2.warpPerspective(picture, POSE, (220, 180))


def other(seed=1):
    return texture(np.random.default_rng(seed), 200, 150)


@pytest.fixture(autouse=True)
def _pair(_in_empty_folder):
    save("ref.png", REFERENCE)
    save("photo.png", posed())


def test_one_pair_with_its_report(ptl):
    exif = Image.Exif()
    exif[0x0112] = 6
    save("phone.png", np.rot90(posed()), exif=exif)
    (result,) = ptl(
        "rectify", "phone.png", "--reference", "ref.png", "--report", "r.png", "--json"
    ).json["results"]
    fixed = {
        "file": "phone.png",
        "output": "phone-rectified.png",
        "status": "ok",
        "method": "reference",
        "corners": None,
        "reason": None,
    }
    assert fixed.items() <= result.items()
    assert corner_error(result["matrix"], POSE, REFERENCE) < 0.05
    expected = cv2.warpPerspective(posed(), np.array(result["matrix"]), (200, 150))
    assert np.array_equal(Image.open(result["output"]), expected)
    assert result["mse_after"] < result["mse_before"] / 10
    assert np.asarray(Image.open("r.png")).std() > 30


def test_a_failure_writes_no_image(ptl):
    save("stranger.png", other())
    outcome = ptl(
        "rectify", "stranger.png", "--reference", "ref.png", "--json", "--report", "r.png"
    )
    (result,) = json.loads(outcome.stdout)["results"]
    assert (outcome.status, result["status"], result["matrix"], result["output"]) == (
        1,
        "failed",
        None,
        None,
    )
    assert result["reason"] in outcome.stderr
    assert not list(Path().glob("*rectified*"))
    assert Path("r.png").exists()


def test_a_folder_is_mirrored_recorded_and_resumed(ptl, refused):
    for name in ("in/a.jpg", "in/a.png", "in/[b] é/c.png"):
        save(name, posed())
    save("in/stranger.png", other())
    Path("in/empty.png").touch()
    command = "rectify", "in", "--reference", "ref.png", "-o", "in/out", "--format", "png"
    outcome = ptl(*command, "--json", "--report", "sheet.png")
    results = outcome.json["results"]
    assert outcome.status == 3
    assert [result["output"] for result in results] == [
        "in/out/[b] é/c.png",
        "in/out/a.jpg.png",
        "in/out/a.png",
        None,
        None,
    ]
    assert json.loads(Path("in/out/results.json").read_text())["results"] == results
    assert "3 ok, 2 failed" in outcome.stderr
    assert "in/empty.png: the file is empty" in outcome.stderr

    refused(*command, cause="--overwrite")
    refused(*command, "--resume", "--scale", 2, cause="another scale")
    Path("in/out/a.png").write_text("done already")
    Path("in/out/a.jpg.png").unlink()
    save("in/empty.png", posed())
    assert "4 ok, 1 failed" in ptl(*command, "--resume").stdout
    assert Path("in/out/a.png").read_text() == "done already"
    assert Image.open("in/out/a.jpg.png").size == (200, 150)


def test_an_interrupted_job_resumes(ptl, stopped):
    for number in range(4):
        save(f"in/{number}.png", posed())
    stopped("rectify", "in", "--reference", "ref.png", "--jobs", 1)
    assert len(json.loads(Path("in-rectified/results.json").read_text())["results"]) == 1
    assert "4 ok" in ptl("rectify", "in", "--reference", "ref.png", "--resume").stdout


def test_overwrite_removes_only_earlier_results(ptl, refused):
    save("in/a.png", posed())
    save("in/b.png", posed())
    command = "rectify", "in", "--reference", "ref.png", "-o", "out", "--overwrite"
    ptl(*command)
    Path("in/b.png").unlink()
    save("out/mine.png", other())
    ptl(*command)
    assert sorted(path.name for path in Path("out").iterdir()) == [
        ".ptl-journal",
        "a.png",
        "mine.png",
        "results.json",
    ]
    save("in/mine.png", posed())
    refused(*command, cause="mine.png was not written by ptl")


def test_redoing_one_image_keeps_its_place_and_the_others_results(ptl):
    save("in/a.png", posed())
    save("in/sub/a.png", other())
    command = "rectify", "in", "--reference", "ref.png", "-o", "out", "--format", "tif"
    assert ptl(*command, "--report", "r.png").status == 3
    ptl("rectify", "in/sub/a.png", "--corners", "0,0,90,0,90,90,0,90", "-o", "out", "--overwrite")
    os.utime("in/sub/a.png")
    results = ptl(*command, "--report", "r.png", "--resume", "--json").json["results"]
    sizes = {entry["output"]: Image.open(entry["output"]).size for entry in results}
    assert sizes == {"out/a.tif": (200, 150), "out/sub/a.png": (90, 90)}


def test_resume_redoes_what_has_changed_or_had_other_settings(ptl):
    for name in ("in/a.png", "more/b.png"):
        save(name, posed())
    flags = "--reference", "ref.png", "-o", "out", "--json"
    ptl("rectify", "more", *flags)
    ptl("rectify", "in", *flags, "--scale", 2, "--overwrite")
    assert Image.open("out/b.png").size == (200, 150)
    ptl("rectify", "more", *flags, "--scale", 2, "--resume")
    assert Image.open("out/b.png").size == (400, 300)
    save("in/a.png", REFERENCE)
    (entry,) = ptl("rectify", "in", *flags, "--scale", 2, "--resume").json["results"]
    assert np.allclose(entry["matrix"], [[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]], atol=0.02)


def test_a_folder_of_references_pairs_by_name(ptl):
    for seed in (1, 2):
        save(f"golden/x/{seed}.png", other(seed))
    for seed in (1, 2, 3):
        save(f"boards/x/{seed}.jpg", posed(other(seed)), quality=95)
    results = ptl("rectify", "boards", "--reference", "golden", "--json").json["results"]
    assert [result["status"] for result in results] == ["ok", "ok", "failed"]
    assert "named x/3" in results[2]["reason"]


def test_forms_on_a_pdfs_pages_go_into_one_pdf(ptl, rng):
    forms = [blank_form(0), blank_form(1)]
    save(
        "form.pdf",
        forms[0],
        save_all=True,
        append_images=[Image.fromarray(forms[1])],
        dpi=(200, 200),
    )
    for number in (0, 1):
        save(f"scans/{number}.jpg", form_photo(rng, forms[1 - number], number, creased=False)[0])
    results = ptl("rectify", "scans", "--reference", "form.pdf", "-o", "all.pdf", "--json").json[
        "results"
    ]
    assert [result["reference_page"] for result in results] == [2, 1]
    assert all(result["size"][0] > 827 for result in results)
    sizes = [page.get_size() for page in pypdfium2.PdfDocument("all.pdf")]
    np.testing.assert_allclose(sizes, [pypdfium2.PdfDocument("form.pdf")[0].get_size()] * 2, atol=1)
    assert ptl("rectify", "scans/0.jpg", "--reference", "form.pdf", "--page", 1).status == 1


def test_every_page_of_an_input_has_a_result(ptl):
    save(
        "scan.tif",
        posed(),
        save_all=True,
        append_images=[Image.fromarray(one) for one in (other(), REFERENCE)],
    )
    results = ptl("rectify", "scan.tif", "--reference", "ref.png", "--json").json["results"]
    assert [(result["page"], result["status"]) for result in results] == [
        (1, "ok"),
        (2, "failed"),
        (3, "ok"),
    ]
    assert Image.open("scan-rectified.tif").n_frames == 3


def test_a_mask_file_is_black_where_to_ignore(ptl):
    save("split.png", np.hstack([np.roll(REFERENCE, 7, axis=0)[:, :120], REFERENCE[:, 120:]]))
    save("mask.png", np.uint8(np.broadcast_to(np.arange(200) >= 120, (150, 200))))
    (result,) = ptl(
        "rectify", "split.png", "--reference", "ref.png", "--mask", "mask.png", "--json"
    ).json["results"]
    np.testing.assert_allclose(result["matrix"], np.eye(3), atol=0.1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_fit_applies_to_other_images(ptl, encoding):
    printed = ptl("rectify", "photo.png", "--reference", "ref.png", "--json").stdout
    Path("fit.json").write_text(printed, encoding=encoding)
    save("next/same.png", posed(other()))
    save("next/double.png", cv2.resize(posed(other()), None, fx=2, fy=2))
    save("next/square.png", other()[:, :150])
    double, same, square = ptl("rectify", "next", "--using", "fit.json", "--json").json["results"]
    assert (same["method"], same["matrix"]) == (
        "saved",
        json.loads(printed)["results"][0]["matrix"],
    )
    for result in (same, double):
        assert np.abs(np.asarray(Image.open(result["output"])).astype(int) - other()).mean() < 6
    assert "220 x 180" in square["reason"]


def test_a_record_of_many_fits_serves_the_same_names(ptl):
    save("in/a/x.png", posed())
    save("in/b/x.png", REFERENCE)
    fitted = ptl("rectify", "in", "--reference", "ref.png", "-o", "out", "--json").json["results"]
    applied = ptl("rectify", "in", "--using", "out/results.json", "-o", "all.pdf", "--json").json[
        "results"
    ]
    assert [result["matrix"] for result in applied] == [result["matrix"] for result in fitted]
    assert len(pypdfium2.PdfDocument("all.pdf")) == 2


def test_resume_keeps_other_results_and_notices_another_reference(ptl, refused):
    save("in/a.png", posed())
    save("in/b.png", posed())
    flags = "--reference", "ref.png", "-o", "out", "--resume"
    ptl("rectify", "in", *flags, "--report", "r.png")
    assert ptl("rectify", "in/a.png", *flags, "--report", "r.png").status == 0
    assert len(json.loads(Path("out/results.json").read_text())["results"]) == 2
    refused("rectify", "in", *flags, "--report", "photo.png", cause="photo.png already exists")
    save("ref.png", other())
    refused("rectify", "in", *flags, cause="another reference")


def test_resume_does_not_take_the_place_of_a_namesakes_result(ptl, refused):
    save("monday/a.png", posed())
    save("tuesday/a.png", REFERENCE)
    flags = "--reference", "ref.png", "-o", "out", "--resume"
    ptl("rectify", "monday", *flags)
    refused(
        "rectify", "tuesday", *flags, cause=f"out/a.png is the result of {Path.cwd()}/monday/a.png"
    )
    Path("out/a.png").write_text("done already")
    assert ptl("rectify", Path("monday").absolute(), *flags).status == 0
    assert Path("out/a.png").read_text() == "done already"


@pytest.mark.parametrize("others", [[], [REFERENCE]])
def test_an_image_that_failed_gets_no_other_images_fit(ptl, others):
    for number, pixels in enumerate([posed(), *others]):
        save(f"in/a/{number}.png", pixels)
    save("in/b/0.png", np.zeros_like(posed()))
    ptl("rectify", "in", "--reference", "ref.png", "-o", "out")
    *good, failed = ptl("rectify", "in", "--using", "out", "--json").json["results"]
    assert {result["status"] for result in good} == {"ok"}
    assert "it failed there" in failed["reason"]


def test_results_keep_their_size_on_paper(ptl):
    save("scan.png", REFERENCE, dpi=(300, 300))
    turn = np.vstack([cv2.getRotationMatrix2D((100, 75), 2, 1), [0, 0, 1]])
    for name, matrix in {"turned": turn, "tilted": np.linalg.inv(POSE)}.items():
        Path("fit.json").write_text(json.dumps({"results": [{"matrix": matrix.tolist()}]}))
        ptl("rectify", "scan.png", "--using", "fit.json", "--scale", 2, "-o", f"{name}.png")
    assert Image.open("turned.png").info["dpi"] == pytest.approx((600, 600), abs=0.1)
    assert "dpi" not in Image.open("tilted.png").info

    ptl("rectify", "scan.png", "--corners=9,9,99,5,104,140,5,144", "--aspect=a4", "-o", "a4.pdf")
    assert pypdfium2.PdfDocument("a4.pdf").get_page_size(0) == pytest.approx((595, 842), rel=0.01)


def test_a_report_has_every_page_of_a_file(ptl):
    first, *others = (Image.fromarray(other(seed)[:40, :40]) for seed in range(13))
    first.save("pages.tif", save_all=True, append_images=others)
    flags = "--corners", "2,2,37,1,38,38,1,37", "--report", "r.png", "--json"
    assert ptl("rectify", "pages.tif", *flags).json["reports"] == ["r.png", "r-2.png"]


def test_corners_with_an_aspect(ptl):
    corners = cv2.perspectiveTransform(
        np.array([[[0.0, 0], [200, 0], [200, 150], [0, 150]]]) - 0.5, POSE
    )[0]
    flags = "--corners", ",".join(map(str, corners.ravel())), "--aspect", "4:3"
    (result,) = ptl("rectify", "photo.png", *flags, "--json").json["results"]
    np.testing.assert_allclose(result["corners"], corners)
    straight = cv2.resize(np.asarray(Image.open(result["output"])), (200, 150))
    assert np.abs(straight.astype(int) - REFERENCE).mean() < 7


def save_digits():
    splits = {
        name: (split.images[:40], split.labels[:40])
        for name, split in load_named("digits").splits.items()
    }
    np.savez(
        "a.npz",
        **{
            f"{name}_{key}": array
            for name, both in splits.items()
            for key, array in zip(("images", "labels"), both, strict=True)
        },
    )
    return splits["test"][0]


@pytest.mark.parametrize(
    "solver", [[], ["--solver", "adam", "--stack", 2]], ids=["gauss-newton", "adam"]
)
def test_one_shared_warp_is_recovered_and_holds_on_unseen_digits(ptl, solver):
    unseen = save_digits()
    ptl("distort", "a.npz", "-o", "b.npz", "--shared")
    outcome = ptl(
        "rectify",
        "b.npz",
        "--reference",
        "a.npz",
        "--shared",
        *solver,
        "--report",
        "r.png",
        "--json",
    )
    result, ink = outcome.json["results"][-1], np.argwhere(unseen.mean(0) > 64)[:, ::-1]
    assert (outcome.status, result["file"], result["output"]) == (
        0,
        "b.npz:test:39",
        "b-rectified.npz:test:39",
    )
    assert (
        point_error(np.linalg.inv(result["matrix"]), np.load("b.npz")["test_matrices"][0], ink)
        < 0.1
    )
    assert np.abs(np.load("b-rectified.npz")["test_images"].astype(int) - unseen).mean() < 6
    assert len(outcome.json["reports"]) == (1 if solver else 7)


def test_copies_in_a_set_find_their_originals(ptl):
    unseen = save_digits()
    ptl("distort", "a.npz", "-o", "b.npz", "--copies", 2)
    ptl("rectify", "b.npz", "--reference", "a.npz", "-o", "c.npz")
    rectified = np.load("c.npz")
    assert len(rectified["test_images"]) > 72
    assert (
        np.abs(rectified["test_images"].astype(int) - unseen[rectified["test_sources"]]).mean() < 6
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("photo.png --method page --reference ref.png", "give only one of"),
        ("photo.png --method lines --aspect a4", "--aspect goes with"),
        ("photo.png --motion affine", "go with --reference"),
        ("missing.png --reference ref.png", "missing.png"),
        ("photo.png --reference missing.png", "missing.png"),
        ("notes.png --reference ref.png", "not an image"),
        ("notes.png --reference ref.png -o out", "not an image"),
        ("photo.png --reference ref.png -o ref.png --overwrite", "also an input"),
        ("photo.png --reference ref.png --report photo.png --overwrite", "also an input"),
        ("photo.png ref.png --reference ref.png -o both.png", "folder or a .pdf"),
        ("photo.png ref.png --reference ref.png -o . --overwrite", "holds the input"),
        ("photo.png --reference ref.png --mask photo.png", "220 x 180"),
        ("photo.png --reference . -o ref.png --overwrite", "also an input"),
        ("photo.png --reference ref.png -o out --report out/photo.png", "name of a result"),
        ("photo.png --reference ref.png --page 2", "no page 2"),
        ("photo.png --reference ref.png --scale 0", "scale"),
        ("photo.png --reference ref.png --scale 1e200", "250 megapixels"),
        ("photo.png --reference ref.png --stack 2", "adam"),
        ("photo.png --reference ref.png --format doc", "doc"),
        ("photo.png --corners 1,2,3", "eight numbers"),
        ("photo.png --corners 0,0,9,0,9,0,0,9", "(9, 0), (9, 0) are the same"),
        ("photo.png --corners 0,0,5,5,9,9,0,9", "(0, 0), (5, 5), (9, 9) lie on one line"),
        ("photo.png --corners 0,0,90,0,20,20,0,90", "no view of a rectangle"),
        ("photo.png --corners 0,0,9,0,9,nan,0,9", "finite"),
        ("photo.png --corners 900,0,990,0,990,90,900,90", "outside the image"),
        ("photo.png --corners 0,0,9,0,9,9,0,9 --aspect 1:0", "aspect"),
        ("photo.png --using notes.png", "not JSON"),
        ("photo.png --using nan.json", "invertible"),
    ],
)
def test_bad_input(refused, arguments, cause):
    Path("notes.png").write_text("hello")
    Path("nan.json").write_text(json.dumps({"results": [{"matrix": [[float("nan")] * 3] * 3}]}))
    refused("rectify", *arguments.split(), cause=cause)
