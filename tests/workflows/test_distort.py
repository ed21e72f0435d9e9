"""`ptl distort`, through the command."""

import struct
import urllib.error
from pathlib import Path

import cv2
import numpy as np
import pytest
from distorted_sets import assert_made_by, contents, photo, record, save_set
from PIL import Image
from torchvision import datasets

from ptl_cli.workflows.distort import folder_plan
from ptl_cli.workflows.distort import source as distorting


@pytest.mark.parametrize("seed", range(4))
def test_one_image_stays_in_frame_and_opencv_repeats_it(ptl, seed):
    original = photo("page.png", (200, 120))
    result = ptl("distort", "page.png", "--json", "--seed", seed, "--fill", "#ff0000").json
    assert (result["output"], result["count"]) == ("page-distorted.png", 1)
    distorted = np.asarray(Image.open(result["output"]))
    assert_made_by(result["matrix"], original, distorted)
    assert (distorted == (255, 0, 0)).all(axis=2).any()
    corners = np.array([[[0.0, 0], [199, 0], [199, 119], [0, 119]]])
    moved = cv2.perspectiveTransform(corners, np.array(result["matrix"]))
    assert ((moved > -0.5) & (moved < (199.5, 119.5))).all()


def test_depth_and_alpha_survive(ptl):
    cv2.imwrite("deep.png", np.full((30, 30, 4), (1000, 2000, 3001, 65535), np.uint16))
    assert ptl("distort", "deep.png", "-o", "out.png").status == 0
    distorted = cv2.imread("out.png", cv2.IMREAD_UNCHANGED)
    assert distorted[15, 15].tolist() == [1000, 2000, 3001, 65535]
    assert distorted[..., 3].min() == 0


def test_every_page_is_distorted(ptl, refused):
    pages = [Image.fromarray(photo("page.png", size)) for size in ((60, 40), (50, 80))]
    pages[0].save("scan.tif", save_all=True, append_images=pages[1:])
    refused("distort", "scan.tif", "-o", "out.jpg", cause="2 pages")
    result = ptl("distort", "scan.tif", "--json").json
    with Image.open(result["output"]) as distorted:
        for number, matrix in enumerate(result["page_matrices"]):
            distorted.seek(number)
            assert_made_by(matrix, np.asarray(pages[number]), np.asarray(distorted))
        assert distorted.tell() == 1


def test_a_folder_is_mirrored_with_its_matrices(ptl):
    names = ["a.jpg", "a.png", "café [red]/=1+1 b.JPG", "x/y/thin.png"]
    for seed, name in enumerate(names):
        photo(f"in/{name}", (1, 9) if "thin" in name else (60, 40), seed)
    for clutter in ("__MACOSX/._a.jpg", "._a.jpg", ".ipynb_checkpoints/a.png", "README.md"):
        Path("in", clutter).parent.mkdir(exist_ok=True)
        Path("in", clutter).write_text("clutter")
    outcome = ptl("distort", "in", "--json")
    assert outcome.json == {"output": "in-distorted", "count": 4}
    assert "README.md" in outcome.stderr
    lines = record("in-distorted")
    assert [(line["file"], line["output"]) for line in lines] == [(name, name) for name in names]
    assert set(contents("in-distorted")) == set(map(Path, [*names, "homographies.jsonl"]))
    assert_made_by(
        lines[1]["matrix"], *(cv2.imread(f"{folder}/a.png") for folder in ("in", "in-distorted"))
    )


def test_the_same_bytes_for_any_number_of_workers(ptl):
    for number in range(12):
        photo(f"in/{number}.jpg", seed=number)
    for workers in (1, 5):
        ptl("distort", "in", "-o", workers, "--copies", 2, "--jobs", workers)
    ptl("distort", "in", "-o", "other", "--copies", 2, "--seed", 1)
    assert len(contents("1")) == 25
    assert contents("1") == contents("5") != contents("other")


def test_a_preset_knows_a_folders_splits(ptl):
    for number in range(12):
        photo(f"in/Train/cat/{number}.png")
        photo(f"in/Testing/cat/{number}.png")
    ptl("distort", "in", "-o", "out", "--preset", "paper-mnist")
    unwarped = [line["file"] for line in record("out") if line["matrix"] == np.eye(3).tolist()]
    assert [name.split("/")[0] for name in unwarped] == ["Train"]


def test_bad_files_are_named_and_the_rest_goes_on(ptl, refused):
    photo("in/good.png")
    Path("in/[bold]empty.png").touch()
    outcome = ptl("distort", "in", "-o", "out", "--json")
    assert (outcome.status, outcome.json["count"]) == (3, 1)
    assert "[bold]empty.png: the file is empty" in outcome.stderr
    Path("in/good.png").unlink()
    assert ptl("distort", "in", "-o", "nothing").status == 1
    assert sorted(path.name for path in Path().iterdir()) == ["in", "out"]


def test_outputs_inside_the_input_are_not_read_back(ptl):
    photo("a.png")
    assert [ptl("distort", ".", "--json").json["count"] for _ in range(2)] == [1, 1]
    assert (
        len(
            ptl("rectify", ".", "-o", "flat", "--corners", "0,0,9,0,9,9,0,9", "--json").json[
                "results"
            ]
        )
        == 1
    )
    assert ptl("distort", ".", "--json").json["count"] == 1


def test_overwrite_removes_only_what_ptl_wrote(ptl, refused):
    photo("in/old/a.png")
    ptl("distort", "in", "-o", "out")
    Path("in/old").rename("in/new")
    mine = photo("out/mine.png")
    refused("distort", "in", "-o", "out", cause="--overwrite")
    assert ptl("distort", "in", "-o", "out", "--overwrite").status == 0
    assert sorted(path.name for path in Path("out").iterdir()) == [
        ".ptl-journal",
        "homographies.jsonl",
        "mine.png",
        "new",
    ]
    photo("in/mine.png", seed=1)
    refused("distort", "in", "-o", "out", "--overwrite", cause="mine.png was not written by ptl")
    assert np.array_equal(Image.open("out/mine.png"), mine)


def test_a_stopped_job_is_not_taken_for_a_whole_set(ptl, refused, stopped):
    photo("in/a.png")
    ptl("distort", "in", "-o", "out")
    before = contents("out")
    stopped("distort", "in", "-o", "out", "--overwrite", "--seed", 1)
    assert not Path("out/homographies.jsonl").exists()
    refused("tdist", "out", cause="out is unfinished")
    ptl("distort", "in", "-o", "out", "--overwrite")
    assert contents("out") == before


def test_a_stopped_job_resumes_to_the_same_bytes(ptl, stopped):
    for number in range(100):
        photo(f"in/{number:02}.jpg", seed=number)
    stopped("distort", "in", "--jobs", 1)
    Path("in-distorted/03.jpg").write_bytes(b"")  # as a power cut may leave it
    with Path("in-distorted/.ptl-journal").open("a") as journal:
        journal.write('[1,"40.jpg",{"40')
    photo("in/05.jpg", seed=500)
    assert "Resuming after 30 of 100" in ptl("distort", "in").stderr
    ptl("distort", "in", "-o", "whole")
    assert contents("in-distorted") == contents("whole")
    assert sorted(path.name for path in Path().iterdir()) == ["in", "in-distorted", "whole"]


def test_many_files_are_warped_as_few_are(ptl, monkeypatch):
    for number in range(70):
        photo(f"in/{number}.png", (20 + number % 3, 16), seed=number)
    ptl("distort", "in", "-o", "few", "--fill", "teal")
    monkeypatch.setattr(distorting, "_MANY_BYTES", 0)
    monkeypatch.setattr(folder_plan, "_BATCH_FILES", 1)  # enough batches for processes
    ptl("distort", "in", "-o", "many", "--fill", "teal")
    assert record("few") == record("many")
    for line in record("few"):
        few, many = (cv2.imread(f"{folder}/{line['output']}") for folder in ("few", "many"))
        assert cv2.absdiff(few, many).max() <= 1


def test_copies_of_one_image_fill_a_folder(ptl):
    original = photo("a.png")
    assert ptl("distort", "a.png", "--copies", 3, "--json").json["count"] == 3
    assert ptl("distort", "digits:test:3", "--copies", 2, "--json").json["count"] == 2
    for line in record("a-distorted"):
        distorted = np.asarray(Image.open(Path("a-distorted", line["output"])))
        assert_made_by(line["matrix"], original, distorted)


def test_a_roll_is_opencvs_rotation_and_a_range_varies(ptl):
    photo("in/a.png")
    turned = ptl("distort", "in/a.png", "--roll", -30, "--no-keep-in-frame", "--json").json
    expected = cv2.getRotationMatrix2D((29.5, 19.5), -30, 1)
    np.testing.assert_allclose(turned["matrix"], [*expected, [0, 0, 1]], atol=1e-9)
    ptl("distort", "in", "-o", "out", "--tilt", "10:50", "--copies", 8)
    corners = np.array([[[0.0, 0], [59, 0], [59, 39], [0, 39]]])
    moved = [cv2.perspectiveTransform(corners, np.array(one["matrix"]))[0] for one in record("out")]
    narrowing = {(quad[1, 0] - quad[0, 0]) / (quad[2, 0] - quad[3, 0]) for quad in moved}
    assert len(narrowing) == 8
    assert max(narrowing) < 1


@pytest.mark.parametrize(
    "given", ["1,0,5,0,1,2,0,0,1", "[[-2 0 -10] [0 -2 -4] [0 0 -2]]", "m.json"]
)
def test_a_given_matrix_is_applied_as_it_is(ptl, given):
    original = photo("a.png")
    Path("m.json").write_text('{"count": 1, "matrix": [[1, 0, 5], [0, 1, 2], [0, 0, 1]]}')
    result = ptl("distort", "a.png", "--matrix", given, "--json").json
    assert result["matrix"] == [[1, 0, 5], [0, 1, 2], [0, 0, 1]]
    assert np.array_equal(np.asarray(Image.open(result["output"]))[2:, 5:], original[:-2, :-5])


def test_a_horizon_in_a_given_matrix_leaves_the_side_that_opencv_shows(ptl):
    original, matrix = photo("a.png"), np.array([[1, 0, 0], [0, 1, 0], [-0.05, 0, 1]])
    ptl("distort", "a.png", "-o", "b.png", "--matrix", matrix.tolist())
    assert_made_by(matrix, original, np.asarray(Image.open("b.png")))


def test_the_projective_preset_makes_its_own_splits(ptl):
    original = save_set(train=30, test=4)
    ptl("distort", "set.npz", "-o", "out.npz", "--preset", "projective-mnist", "--copies", 8)
    made = np.load("out.npz")
    counts = [made[f"{split}_images"].shape for split in ("train", "val", "test")]
    assert counts == [(160, 64, 64), (10, 64, 64), (32, 64, 64)]
    assert not set(made["train_sources"]) & set(made["val_sources"])
    digit, matrix = original["train_images"][made["val_sources"][3]], made["val_matrices"][3]
    expected = cv2.warpPerspective(digit, matrix, (64, 64), flags=cv2.INTER_CUBIC)
    assert np.array_equal(made["val_images"][3], expected)


def test_a_set_keeps_its_labels_and_saves_true_matrices(ptl):
    original = save_set()
    assert ptl("distort", "set.npz", "--copies", 2, "--json").json["count"] == 144
    distorted = np.load("set-distorted.npz")
    for split in ("train", "test"):
        sources = distorted[f"{split}_sources"]
        assert np.array_equal(
            distorted[f"{split}_labels"], original[f"{split}_labels"].repeat(2, 0)
        )
        for image, matrix, source in zip(
            distorted[f"{split}_images"], distorted[f"{split}_matrices"], sources, strict=True
        ):
            assert_made_by(matrix, original[f"{split}_images"][source], image)
    assert not np.allclose(distorted["train_matrices"][:48], distorted["test_matrices"])


@pytest.mark.parametrize(
    ("flags", "unwarped"),
    [
        (["--preset", "paper-mnist"], [4, 0]),
        (["--preset", "paper-imagenette"], [6, 3]),
        (["--unwarped", 0.5], [24, 12]),
    ],
)
def test_an_exact_share_is_left_as_it_is(ptl, flags, unwarped):
    original = save_set()
    ptl("distort", "set.npz", "-o", "out.npz", *flags)
    distorted = np.load("out.npz")
    same = [
        (distorted[key] == original[key]).all(axis=(1, 2)).sum()
        for key in ("train_images", "test_images")
    ]
    assert same == unwarped


def test_shared_means_one_matrix_for_all_splits(ptl):
    save_set()
    ptl("distort", "set.npz", "-o", "out.npz", "--shared")
    distorted = np.load("out.npz")
    (matrix,) = np.unique(
        np.concatenate([distorted["train_matrices"], distorted["test_matrices"]]), axis=0
    )
    assert not np.allclose(matrix, np.eye(3), atol=0.01)


def test_with_no_arguments_twice_over(ptl):
    assert "ptl train digits-distorted.npz" in ptl("distort").stdout
    assert "ptl train digits-distorted-2.npz" in ptl("distort").stdout
    digits = np.load("digits-distorted.npz")
    assert digits["train_images"].shape == (1438, 28, 28)
    assert set(np.bincount(digits["test_labels"])) <= {35, 36, 37}
    assert Image.open("digits-distorted-2.png").width > 800


def test_a_named_set_comes_through_torchvision(ptl, rng):
    images = rng.integers(0, 256, (5, 28, 28), np.uint8)
    raw = Path(".data/MNIST/raw")
    raw.mkdir(parents=True)
    for split in ("train", "t10k"):
        (raw / f"{split}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 2051, 5, 28, 28) + images.tobytes()
        )
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2I", 2049, 5) + bytes(range(5))
        )
    assert ptl("distort", "mnist", "--json").json == {"output": "mnist-distorted.npz", "count": 10}
    ptl("distort", "mnist:test:3", "--strength", 0)
    assert np.array_equal(Image.open("mnist-test-3-distorted.png"), images[3])


def test_imagenettes_val_is_our_test(ptl):
    for split in ("train", "val"):
        photo(f".data/imagenette2-320/{split}/n01440764/a.JPEG")
    ptl("distort", "imagenette", "-o", "out", "--preset", "paper-imagenette")
    assert [line["output"] for line in record("out")] == [
        "train/n01440764/a.JPEG",
        "test/n01440764/a.JPEG",
    ]


def test_no_network_is_one_line_with_the_fix(ptl, monkeypatch):
    def offline(*_, **__):
        raise urllib.error.URLError("no route")

    monkeypatch.setattr(datasets.mnist, "download_and_extract_archive", offline)
    outcome = ptl("distort", "mnist")
    assert (outcome.status, outcome.stderr.count("\n")) == (1, 1)
    assert "PTL_DATA_DIR" in outcome.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.png", "missing.png: no such"),
        ("notes.png", "notes.png: not an image"),
        ("notes.npz", "notes.npz: not an .npz"),
        ("keras.npz", "has x_train"),
        ("a.png -o taken.png", "taken.png already exists"),
        ("a.png -o a.png --overwrite", "also an input"),
        ("a.png -o out.xyz", "out.xyz"),
        ("a.png -o a.png/out.png", "a.png is a file"),
        ("a.png --copies 2 -o out.png", "must be a folder"),
        ("a.png --tilt 90", "between -90 and 90"),
        ("a.png --pan 20:-20", "the lower end first"),
        ("a.png --roll a-lot", "--roll takes degrees"),
        ("a.png --fov 40", "alone moves nothing"),
        ("a.png --tilt 5 --strength 0.1", "not both"),
        ("a.png --pan 85 --fov 150", "cannot be kept in the frame"),
        ("a.png --matrix 1,2,3", "9 numbers"),
        ("a.png --matrix 1,0,0,0,1,0,0,nan,1", "finite"),
        ("a.png --matrix 1,2,3,2,4,6,0,0,1", "no inverse"),
        ("a.png --strength nan", "strength"),
        ("a.png --unwarped 2", "unwarped"),
        ("a.png --fill blurple", "blurple"),
        ("a.png --preset nope", "paper-mnist"),
        ("a.png --preset paper-mnist --strength 0.1", "not both"),
        (". -o in --overwrite", "in holds the input"),
        ("a.png --matrix 1,0,0,0,1,0,-.07,0,1 --keep-in-frame", "horizon"),
        ("in -o in --overwrite", "in holds the input"),
        ("in -o . --overwrite", "holds the input"),
        ("empty", "no images"),
        ("digits -o out.png", ".npz"),
        ("digits:test:999", "0 to 358"),
        ("digits --copies 0", "--copies"),
    ],
)
def test_bad_input(refused, arguments, cause):
    for name in ("a.png", "taken.png", "in/a.png"):
        photo(name)
    for name in ("notes.png", "notes.npz"):
        Path(name).write_text("hello")
    np.savez("keras.npz", x_train=np.zeros((2, 4, 4)))
    Path("empty").mkdir()
    refused("distort", *arguments.split(), cause=cause)
