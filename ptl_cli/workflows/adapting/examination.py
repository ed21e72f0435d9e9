"""Measure a model on held-out images, upright and angled, alone and behind the layer."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ptl_cli.distortion.settings import Distortion
from ptl_cli.errors import InputError
from ptl_cli.geometry.homography import Size
from ptl_cli.geometry.theta import source_from_output
from ptl_cli.images.colours import Fill, FillMode
from ptl_cli.images.picture import Picture
from ptl_cli.images.warp import warp_image
from ptl_cli.layers.perspective import PerspectiveLayer
from ptl_cli.parallel import spread
from ptl_cli.progress import OnProgress, in_stage
from ptl_cli.reports.adaptation import Corrections
from ptl_cli.workflows.adapting.data import NO_LABEL, Decoded, Division
from ptl_cli.workflows.adapting.table import ALONE, POSE_UNDONE, ROW_ORDER, Row, Table
from ptl_cli.workflows.inference.classes import readable
from ptl_cli.workflows.inference.held_out import Trial, match_labels
from ptl_cli.workflows.inference.models import AdaptedModel, Model
from ptl_cli.workflows.inference.trials import UPRIGHT, Answers, Viewpoint, ask, posed

_FILL_OF_PADDING: dict[str, FillMode] = {"border": "edge", "reflection": "reflect"}
_EXAMPLES = 8
_MOST_CAMERA_PICTURES = 256  # on which the model's confidence is compared
_log = logging.getLogger(__name__)


@dataclass
class Examination:
    """Scores several models on the same held-out images, in the same poses."""

    adapted: AdaptedModel
    held_out: Trial
    truths: np.ndarray | None  # the right output for each listed image
    angled: Viewpoint
    undone: Viewpoint | None  # none for a fixed camera, whose true pose is not known
    labelled_camera: Trial | None = None  # its own pictures are then the angled images
    answers: Answers = field(init=False)  # of the model alone, once `table` has run

    @classmethod
    def plan(
        cls,
        adapted: AdaptedModel,
        held_out: Trial,
        truths: Mapping[str, np.ndarray],
        distortion: Distortion,
        camera: Trial | None,
    ) -> "Examination":
        own_truths = truths.get(held_out.split)
        if camera is None:
            undone = _pose_undone(distortion, held_out, adapted.layer.padding)
            return cls(adapted, held_out, own_truths, posed(distortion, held_out), undone)
        preprocessing = adapted.preprocessing
        turn = posed(camera_pose(adapted.layer, preprocessing.size, distortion.fill), held_out).show
        angled = Viewpoint(lambda page, number: turn(Picture(preprocessing.fitted(page)), number))
        has_labels = bool(truths) and _are_its_classes(adapted, camera)
        return cls(adapted, held_out, own_truths, angled, None, camera if has_labels else None)

    @property
    def description(self) -> str:
        held_out = f"{len(self.answers.digests):,} held-out images of {self.held_out.description}"
        if camera := self.labelled_camera:
            return (
                f"{held_out}, and the {len(camera.numbers):,} angled ones of {camera.description}"
            )
        return held_out if self.undone else f"{held_out}, angled by the camera's fitted pose"

    def table(
        self, models: Mapping[str, Model], askew: Decoded | None, on_progress: OnProgress
    ) -> Table:
        """Score the model alone, and then each of `models`."""
        rows, wanted = {}, None
        for name, model in {ALONE: self.adapted.inner, **models}.items():
            progress = in_stage(on_progress, f"measuring {name}")
            viewpoints = [UPRIGHT] if self.labelled_camera else [UPRIGHT, self.angled]
            undone = [self.undone] if name == ALONE and self.undone else []
            answers = ask(model, self.held_out, viewpoints + undone, progress)
            if wanted is None:
                self.answers, truths = answers, self.truths
                wanted = answers.said[UPRIGHT] if truths is None else truths[answers.numbers]
            right = {viewpoint: said == wanted for viewpoint, said in answers.said.items()}
            if camera := self.labelled_camera:
                own = ask(model, camera, [UPRIGHT], progress)
                right[self.angled] = own.said[UPRIGHT] == match_labels(model, camera)[own.numbers]
            rows[name] = Row(right[UPRIGHT], right[self.angled])
            if undone:
                rows[POSE_UNDONE] = Row(right[UPRIGHT], right[undone[0]])
        rows = {name: rows[name] for name in ROW_ORDER if name in rows}
        return Table(rows, self.truths is not None, not self.undone, self._confidences(askew))

    def caveats(self, division: Division) -> list[str]:
        """Say what the table cannot show by itself."""
        sentences, model = [], self.adapted.inner
        if repeated := np.isin(self.answers.digests, division.learned.digests).sum():
            sentences.append(f"{repeated:,} held-out images are also in train, which flatters all.")
        if self.truths is None or not division.shares_a_split:
            return sentences
        if (are_known := model.trained_on(self.answers.digests)) is None:
            sentences.append("If the model was trained on these images, its accuracy is flattered.")
        elif seen := are_known.sum():
            sentences.append(f"The model trained on {seen:,} of these images, which flatters it.")
        return sentences

    def examples(self, askew: Decoded | None) -> Corrections:
        """Choose a few images evenly, not for how well they turn out."""
        prepare, trial, upright = self.adapted.preprocessing.prepared, self.held_out, []
        if askew:
            angled = _prepared(self.adapted, askew.pictures, _EXAMPLES)
        else:
            chosen = self.answers.numbers[spread(len(self.answers.numbers), _EXAMPLES)].tolist()
            pages = {number: trial.listed.pages(number)[0] for number in chosen}
            upright = [prepare(page) for page in pages.values()]
            angled = np.stack([prepare(self.angled.show(one, n)) for n, one in pages.items()])
        stages = {"angled": angled, "behind the layer": self.adapted.corrected(angled)}
        if upright:
            stages = {"upright": np.stack(upright), **stages}
        return Corrections(stages, {name: self._labels(one) for name, one in stages.items()})

    def _labels(self, prepared: np.ndarray) -> list[str]:
        model = self.adapted.inner
        scores = model.scores_of_prepared(prepared)
        return [readable(model.names[one.argmax()]) for one in scores]

    def _confidences(self, askew: Decoded | None) -> tuple[float, float] | None:
        """Return the mean top score on a camera's unlabelled pictures, alone and behind the layer.

        The table then only simulates that camera, so this is the one check on its own pictures.
        """
        if askew is None or self.labelled_camera:
            return None
        images = _prepared(self.adapted, askew.pictures, _MOST_CAMERA_PICTURES)
        before, after = (
            np.mean([model.shares(scores).max() for scores in model.scores_of_prepared(images)])
            for model in (self.adapted.inner, self.adapted)
        )
        return float(before), float(after)


def _are_its_classes(model: Model, camera: Trial) -> bool:
    """Whether a camera's folders name the model's classes, rather than days or places."""
    if NO_LABEL in camera.all_labels:
        return False
    try:
        match_labels(model, camera)
    except InputError as error:
        _log.info("Taking the camera's pictures as unlabelled, since %s", error)
        return False
    return True


def camera_pose(layer: PerspectiveLayer, size: Size, fill: Fill | None) -> Distortion:
    """Return the distortion that a fixed layer undoes, for images of that size."""
    theta = layer.matrices[0, 0, 0].double().numpy(force=True)
    return Distortion(matrix=source_from_output(theta, size, size).tolist(), fill=fill)


def _pose_undone(distortion: Distortion, trial: Trial, padding: str) -> Viewpoint:
    """Turn each image and turn it back. What left the frame stays lost, as it is to the layer."""
    poses = distortion.poses(len(trial.listed), trial.split)

    def show(page: Picture, number: int) -> Picture:
        matrix = distortion.matrices(poses[number], Size.of(page.pixels))
        angled, fill = distortion.of_page(page, matrix).pixels, _FILL_OF_PADDING.get(padding)
        return replace(page, pixels=warp_image(angled, np.linalg.inv(matrix), fill=fill))

    return Viewpoint(show)


def _prepared(model: Model, pictures: Sequence[Picture], most: int) -> np.ndarray:
    chosen = spread(len(pictures), most)
    return np.stack([model.preprocessing.prepared(pictures[number]) for number in chosen])
