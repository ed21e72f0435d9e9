"""The two classifiers: as scikit-learn estimators, and through `ptl train` and `load_model`."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import tangent_oracle as oracle
from PIL import Image
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from ptl_cli import PtlError, TangentKNN, TangentSVC, load_model, pairwise_tangent_distances
from ptl_cli.tangent import memory
from ptl_cli.tangent.deformation import deformation_distances
from ptl_cli.tangent.edges import edge_histograms
from ptl_cli.workflows.training.tangent import _chosen

DIGITS = load_digits()
IMAGES, LABELS = np.uint8(DIGITS.images * 15), DIGITS.target
TRAIN, TEST = slice(0, 120), slice(120, 200)


def save_set(images=IMAGES, labels=LABELS):
    parts = {"train": TRAIN, "test": TEST}
    arrays = {f"{name}_images": images[part] for name, part in parts.items()}
    np.savez("set.npz", **arrays, **{f"{name}_labels": labels[p] for name, p in parts.items()})


def test_plain_neighbours_are_the_nearest_by_the_definition():
    model = TangentKNN(3, rerank=False, smooth=0.6).fit(IMAGES[:30], LABELS[:30])
    distances, indices = model.kneighbors(IMAGES[30:40])
    true = oracle.matrix(IMAGES[30:40] / 255, IMAGES[:30] / 255, "two-sided", 0.6)
    assert (indices == true.argsort()[:, :3]).all()
    assert distances == pytest.approx(np.sort(true)[:, :3], 1e-4)

    votes = np.einsum("nk,nkc->nc", np.sort(true)[:, :3] ** -8, np.eye(10)[LABELS[indices]])
    shares = votes / votes.sum(axis=1, keepdims=True)
    assert model.predict_proba(IMAGES[30:40]) == pytest.approx(shares, abs=1e-4)


def test_reranking_combines_both_distances_over_the_likely_candidates():
    known, unknown = (
        np.float32(IMAGES[part, ..., None] / 255) for part in (slice(400), [500, 501])
    )
    distances, indices = TangentKNN(3).fit(known, LABELS[:400]).kneighbors(unknown)
    tangent = pairwise_tangent_distances(unknown, known, "two-sided")
    everything = np.tile(np.arange(400), (2, 1))
    deformation = deformation_distances(unknown, known, everything, np.float32([0]))
    true = np.cbrt(tangent * deformation**2)
    assert (indices == true.argsort()[:, :3]).all()
    assert distances == pytest.approx(np.sort(true)[:, :3], 1e-3)


@pytest.mark.parametrize("classes", [2, 10])
def test_the_machine_decides_as_libsvm_does(classes):
    labels = LABELS[TRAIN] % classes
    ours = TangentSVC(2, epsilon=0.08, edges=False, shifts=False).fit(IMAGES[TRAIN], labels)
    distances = pairwise_tangent_distances(IMAGES[:200], IMAGES[TRAIN], "two-sided")
    kernel = np.exp(-(distances**2) / (2 * 0.08**2))
    theirs = SVC(C=2, kernel="precomputed", break_ties=True).fit(kernel[TRAIN], labels)
    wanted = theirs.decision_function(kernel[TEST])
    assert ours.decision_function(IMAGES[TEST]) == pytest.approx(wanted, abs=0.01)
    assert (ours.predict(IMAGES[TEST]) == theirs.predict(kernel[TEST])).all()


def test_histograms_turn_with_the_image_and_ignore_its_contrast():
    images = np.float32(IMAGES[:20, ..., None] / 255)
    plain, turned, dimmed = (
        edge_histograms(one).reshape(20, 8, 6, 6)
        for one in (images, np.rot90(images, axes=(1, 2)), images / 4 + 0.5)
    )
    np.testing.assert_allclose(turned, np.roll(np.rot90(plain, axes=(2, 3)), -2, 1), atol=2e-3)
    np.testing.assert_allclose(dimmed, plain, atol=2e-3)
    assert not edge_histograms(np.ones((1, 8, 8, 3), np.float32)).any()


def test_edges_make_fewer_errors():
    known, unknown = np.s_[:400], np.s_[1000:]
    blended, plain = (
        1 - model.fit(IMAGES[known], LABELS[known]).score(IMAGES[unknown], LABELS[unknown])
        for model in (TangentSVC(shifts=False), TangentSVC(edges=False, shifts=False))
    )
    assert blended < 0.8 * plain


def test_shifted_copies_teach_shifts():
    images = np.pad(IMAGES[:200], ((0, 0), (1, 1), (1, 1)))
    moved = np.roll(images[TEST], (1, 1), axis=(1, 2))
    shifted, plain = (
        TangentSVC(shifts=shifts).fit(images[TRAIN], LABELS[TRAIN]).score(moved, LABELS[TEST])
        for shifts in (True, False)
    )
    assert shifted > plain + 0.1


@pytest.mark.parametrize("estimator", [TangentKNN(), TangentSVC()])
def test_estimators_work_in_scikit_learn(estimator):
    names, flat = np.array(list("abcdefghij"))[LABELS], DIGITS.data
    with pytest.raises(NotFittedError):
        estimator.predict(flat[:2])
    pipeline = make_pipeline(FunctionTransformer(np.sqrt), clone(estimator))
    grid = {f"{pipeline.steps[-1][0]}__tangents": ["classic", ["rotation", "scale"]]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(flat[TRAIN], names[TRAIN])
    assert search.score(flat[TEST], names[TEST]) > 0.85
    predicted = search.predict(flat[TEST])
    assert (pickle.loads(pickle.dumps(search)).predict(flat[TEST]) == predicted).all()
    assert search.predict(flat[TEST][:1]) == predicted[0]


@pytest.mark.parametrize("estimator", [TangentKNN(), TangentSVC()])
def test_two_blank_images_are_enough(estimator):
    images = np.float32([0, 1]).repeat(36).reshape(2, -1)
    model = clone(estimator).set_params(image_shape=(3, 4, 3)).fit(images, [7, 3])
    assert model.predict(images).tolist() == [7, 3]


@pytest.mark.parametrize(
    ("estimator", "images", "labels", "cause"),
    [
        (TangentKNN(0), IMAGES[:4], LABELS[:4], "n_neighbors"),
        (TangentKNN(), IMAGES[:4], LABELS[:3], "3 labels"),
        (TangentKNN(), np.zeros((4, 30)), LABELS[:4], "image_shape"),
        (TangentSVC(), IMAGES[:4], [1] * 4, "only the class 1"),
        (TangentSVC(variant="one-sided"), IMAGES[:4], LABELS[:4], "symmetric"),
    ],
)
def test_bad_fits_are_named(estimator, images, labels, cause):
    with pytest.raises(PtlError, match=cause):
        estimator.fit(images, labels)


def test_queries_on_another_scale_are_refused():
    model = TangentKNN().fit(IMAGES[:20], LABELS[:20])
    with pytest.raises(PtlError, match="white level"):
        model.predict(IMAGES[:2].astype(float))
    bits = (IMAGES[:20] > 100).reshape(20, -1)
    model = TangentKNN().fit(bits * 1.0, LABELS[:20])
    with pytest.raises(PtlError, match="white level"):
        model.predict(bits * 1)
    with pytest.raises(PtlError, match="rows of 49 values"):
        model.predict(bits[:, :49] * 1.0)


@pytest.mark.parametrize("model", ["tangent-knn", "tangent-svm"])
@pytest.mark.parametrize("form", ["plain", "deep, large and named"])
def test_a_run_reopens_with_the_same_labels(ptl, model, form):
    images, labels, flags = IMAGES, LABELS, []
    if form != "plain":
        images = (IMAGES[:200, ..., None] * np.uint16([3, 9, 12])).repeat(3, 1).repeat(2, 2)
        labels, flags = np.array(list("jihgfedcba"))[LABELS], ["--size", 10]
    save_set(images, labels)
    result = ptl("train", "set.npz", "--model", model, *flags, "--json").json
    assert (result["model"], result["layer"]) == (model, "none")
    assert result["test_accuracy"] > 0.85
    stored = json.loads(Path(result["run"], "run.json").read_text())
    assert [name for name, value in stored["model"].items() if value is None] == []

    Path("set.npz").unlink()
    loaded = load_model(shutil.move(result["run"], "moved"))
    assert loaded.classes == tuple(np.unique(labels))
    assert np.mean(loaded.predict(images[TEST]) == labels[TEST]) == result["test_accuracy"]


def test_flags_reach_the_estimator_and_every_training_image_is_kept(ptl):
    save_set()
    flags = ["--no-rerank", "--neighbours", 2, "--variant", "mean", "--tangents", "rotation"]
    assert ptl("train", "set.npz", "--model", "tangent-knn", *flags, "-o", "run").status == 0
    same = TangentKNN(2, rerank=False, variant="mean", tangents="rotation")
    wanted = same.fit(IMAGES[TRAIN], LABELS[TRAIN]).predict_proba(IMAGES[TEST])
    assert load_model("run").scores(IMAGES[TEST]) == pytest.approx(wanted)

    assert ptl("train", "set.npz", "--model", "tangent-svm", "--cost", 2, "-o", "svm").status == 0
    tried = np.genfromtxt("svm/metrics.csv", delimiter=",", names=True)
    assert (set(tried["C"]), len(set(tried["epsilon"]))) == ({2}, 3)


def test_validation_overrules_the_default_only_by_more_than_luck():
    labels = np.zeros(20, int)
    default, lucky, better = (np.arange(20) < wrong for wrong in (6, 5, 2))
    assert _chosen([("default", default), ("lucky", lucky)], labels)[0] == "default"
    assert _chosen([("default", default), ("better", better)], labels)[0] == "better"


def test_a_network_reopens_and_takes_files(ptl):
    save_set()
    result = ptl("train", "set.npz", "--layer", "none", "--epochs", 2, "--json").json
    model = load_model(result["run"])
    assert not model.module.training
    assert np.mean(model.predict(IMAGES[TEST]) == LABELS[TEST]) == result["test_accuracy"]

    Image.fromarray(IMAGES[0]).save("zero.png")
    scores = model.scores(["zero.png", Path("zero.png"), "set.npz:train:0", IMAGES[0] / 255])
    assert scores == pytest.approx(model.scores(IMAGES[[0] * 4]), abs=0.01)
    assert model.predict([]).shape == (0,)
    with pytest.raises(PtlError, match="in a list"):
        model.predict(np.zeros((28, 28, 3)))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model tangent-knn --epochs 3", "--epochs is for --model cnn"),
        ("--model tangent-knn --cost 3", "--cost is for --model tangent-svm"),
        ("--no-rerank", "--no-rerank is for --model tangent-knn"),
        ("--model tangent-svm --tangents twist", "'twist'"),
        ("--model tangent-svm --epsilon 0", "positive"),
        ("--model tangent-svm --variant one-sided", "symmetric"),
        ("--size 16", "at least 28"),
    ],
)
def test_mistakes_are_refused(refused, flags, cause):
    save_set()
    refused("train", "set.npz", *flags.split(), cause=cause)


def test_a_kernel_that_cannot_fit_is_refused(refused, monkeypatch):
    save_set()
    monkeypatch.setattr(memory, "usable_bytes", lambda: 12 * 100**2)
    refused(
        "train", "set.npz", "--model", "tangent-svm", cause="100 images; use fewer, or tangent-knn"
    )


def test_a_tangent_run_has_no_views_and_damage_is_named(ptl, refused):
    save_set()
    ptl("train", "set.npz", "--model", "tangent-knn", "--layer", "none", "-o", "run")
    refused("views", "run", cause="tangent model")
    settings = Path("run/run.json")
    settings.write_text(settings.read_text().replace("tangent-knn", "tangent-tree"))
    with pytest.raises(PtlError, match="settings are incomplete"):
        load_model("run")
