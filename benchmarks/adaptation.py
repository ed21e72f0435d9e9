"""How much of a frozen classifier's loss at camera angles `adapt` wins back.

    python benchmarks/adaptation.py signs SIGNS [--seeds 3]    a ResNet-18 on traffic signs
    python benchmarks/adaptation.py camera SIGNS               the same, behind one fixed camera
    python benchmarks/adaptation.py control SIGNS              the layer against fine-tuning
    python benchmarks/adaptation.py photos IMAGENETTE          ImageNet's ResNet-18, 1,000 classes
    python benchmarks/adaptation.py speed                      the exported layer in ONNX Runtime

Each folder has train/ and test/, with a folder for each class. "Won back" is the share of the gap
between the model alone and the model with the true pose undone. OpenCV draws every view, on random
blotches unless a row says otherwise: the locator never trains on that fill. The signs' classifier
and the layers are kept in --keep, so that later commands need not train them again.
"""

import argparse
import math
import time
from copy import deepcopy
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock

import cv2
import numpy as np
import timm
import torch
from torch.nn.functional import cross_entropy, grid_sample
from torchvision.transforms import RandomPerspective

from ptl_cli import adapt, load_model
from ptl_cli.adaptation import fine_tuning
from ptl_cli.adaptation.api import DEFAULT_STEPS
from ptl_cli.adaptation.camera import fit_camera
from ptl_cli.distortion.settings import Distortion
from ptl_cli.geometry.homography import Size, affine
from ptl_cli.geometry.poses import CameraTurns, CornerMoves, camera_ranges, cropped
from ptl_cli.geometry.theta import theta_from_matrix
from ptl_cli.images.picture import Picture
from ptl_cli.native.allocator import keep_freed_memory
from ptl_cli.networks.hardware import fastest_dtype
from ptl_cli.progress import ignore_progress

BACKBONE = "resnet18.a1_in1k"
SIGN_ANGLES = {"tilt": (-50, 50), "pan": (-60, 60), "roll": (-30, 30)}
PHOTO_ANGLES = {"tilt": (-50, 50), "pan": (-50, 50), "roll": (-45, 45)}
CAMERAS = [(35, -45, 20), (-45, 30, -25), (20, 55, -10), (-40, -40, 28)]  # tilt, pan and roll
CAMERA_PICTURES = 32
BORDERS = {"reflect": cv2.BORDER_REFLECT, "crop": cv2.BORDER_REPLICATE}


class Task(NamedTuple):
    name: str
    classifier: torch.nn.Module  # takes images in 0..1
    side: int
    angles: dict
    train: list  # (image, label) pairs, at their own size
    spare: list  # more of them, which neither the classifier nor the layer learns from
    test: list


class Views(NamedTuple):
    images: torch.Tensor
    poses: torch.Tensor  # what undoes each, as a layer's theta
    labels: torch.Tensor


def read_split(folder, label_of):
    files = sorted(folder.glob("*/*.*"))
    return files, [
        (cv2.imread(str(one))[..., ::-1].copy(), label_of(one.parent.name)) for one in files
    ]


def signs_task(folder, keep):
    files, pairs = read_split(folder / "train", int)
    is_spare = [int(file.name.split("_")[0]) % 5 == 0 for file in files]  # by the sign's pole
    train = [pair for pair, spare in zip(pairs, is_spare, strict=True) if not spare]
    spare = [pair for pair, spare in zip(pairs, is_spare, strict=True) if spare]
    if not (weights := keep / "signs-resnet18.pt").exists():
        torch.save(train_signs_classifier(draw(train, 64, upright)), weights)
    classifier = signs_model(keep).network.module
    return Task(
        "signs", classifier, 64, SIGN_ANGLES, train, spare, read_split(folder / "test", int)[1]
    )


def signs_model(keep):
    return load_model("timm:resnet18", weights=keep / "signs-resnet18.pt", size=64, resize="squash")


def train_signs_classifier(views, epochs=6, batch=64):
    """The model that a user already has: fine-tuned on upright signs, with no augmentation."""
    torch.manual_seed(0)
    model, steps = timm.create_model(BACKBONE, True, num_classes=62), len(views.labels) // batch
    mean, std = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, epochs * steps)
    for _ in range(epochs):
        for rows in torch.randperm(len(views.labels))[: steps * batch].view(steps, batch):
            with fastest_precision():
                logits = model((views.images[rows] - mean) / std).float()
            optimizer.zero_grad()
            cross_entropy(logits, views.labels[rows], label_smoothing=0.1).backward()
            optimizer.step()
            schedule.step()
    return model.state_dict()


def photos_task(folder):
    label_of = timm.data.ImageNetInfo().label_names().index
    train, test = (read_split(folder / split, label_of)[1] for split in ("train", "test"))
    classifier = load_model(f"timm:{BACKBONE}").network.module
    learned = [pair for number, pair in enumerate(train) if number % 4]
    return Task("photos", classifier, 224, PHOTO_ANGLES, learned, train[::4], test)


def upright(rng, size):
    return np.eye(3)


def poses_of(kind):
    return lambda rng, size: kind.matrices(kind.draw(rng, 1), size)[0]


def camera_poses(**angles):
    return poses_of(CameraTurns(camera_ranges(**angles)))


def other_camera(angles, rng, size):
    """Not ptl's: the turns come in another order, and the lens, aim and distance all vary."""
    tilt, pan, roll = (math.radians(rng.uniform(*ends)) for ends in angles.values())
    turns = [cv2.Rodrigues(np.float64(one))[0] for one in ([tilt, 0, 0], [0, pan, 0], [0, 0, roll])]
    focal = max(size) / 2 / math.tan(math.radians(rng.uniform(20, 75)) / 2)
    place = [*(rng.uniform(-0.1, 0.1, 2) * size), focal * rng.uniform(0.85, 1.3)]
    plane = np.c_[np.linalg.multi_dot(turns)[:, :2], place]
    return affine(focal, np.array(size.centre)) @ plane @ affine(1, -np.array(size.centre))


def torchvision_pose(rng, size):
    torch.manual_seed(int(rng.integers(2**31)))
    return cv2.getPerspectiveTransform(*np.float32(RandomPerspective.get_params(*size, 0.6)))


def draw(pairs, side, pose, fill="blotches"):
    """Each image is turned at its own size, and then squashed to the classifier's."""
    rng, backgrounds, images, poses = np.random.default_rng(0), np.random.default_rng(1), [], []
    for image, _ in pairs:
        size = Size.of(image)
        matrix = pose(rng, size)
        matrix = cropped(matrix, size, size) if fill == "crop" else matrix
        blotches = backgrounds.integers(0, 256, (12, 12, 3), np.uint8)
        view = cv2.resize(blotches, size, interpolation=cv2.INTER_CUBIC)
        border = BORDERS.get(fill, cv2.BORDER_TRANSPARENT)
        view = cv2.warpPerspective(image, matrix, size, view, borderMode=border)
        images.append(cv2.resize(view, (side, side), interpolation=cv2.INTER_AREA))
        poses.append(theta_from_matrix(np.linalg.inv(matrix), size, size))
    batch = torch.from_numpy(np.array(images)).permute(0, 3, 1, 2) / 255
    return Views(batch, torch.tensor(np.array(poses)).float(), torch.tensor([y for _, y in pairs]))


def resampled(images, theta):
    """As the layer does it, but by torch alone."""
    centres = (torch.arange(images.shape[3]) * 2 + 1) / images.shape[3] - 1
    x, y = torch.meshgrid(centres, centres, indexing="xy")
    points = torch.einsum("nij,hwj->nhwi", theta, torch.stack([x, y, torch.ones_like(x)], dim=2))
    grid = points[..., :2] / points[..., 2:].clamp(min=1e-6)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)


def fastest_precision():
    return torch.autocast("cpu", torch.bfloat16, enabled=fastest_dtype() == torch.bfloat16)


@torch.no_grad()
def accuracy(classifier, views, layer=None, poses=None):
    """In %: of the classifier alone, behind a `layer`, or with the (N, 3, 3) `poses` undone."""
    right = 0
    for rows in torch.arange(len(views.labels)).split(2**19 // views.images[0, 0].numel()):
        images = views.images[rows] if layer is None else layer(views.images[rows])
        images = images if poses is None else resampled(images, poses[rows])
        with fastest_precision():
            right += (classifier.eval()(images).argmax(dim=1) == views.labels[rows]).sum().item()
    return 100 * right / len(views.labels)


def trained_layer(task, seed, options):
    """The layer, and the CPU seconds that it took."""
    if not (path := options.keep / f"{task.name}-{options.steps}-steps-seed-{seed}.pt").exists():
        started, images = time.process_time(), [image for image, _ in task.train]
        layer = adapt(images, **task.angles, steps=options.steps, seed=seed)
        torch.save((layer, time.process_time() - started), path)
    return torch.load(path, weights_only=False)


def print_row(title, classifier, views, behind):
    alone, undone = accuracy(classifier, views), accuracy(classifier, views, poses=views.poses)
    scores = " / ".join(f"{one:.1f}" for one in behind)
    shares = " / ".join(f"{(one - alone) / (undone - alone):.0%}" for one in behind)
    verdict = f"won back {shares}" if undone > alone else "no gap to win back"
    print(f"{title}: alone {alone:.1f}, layer {scores}, undone {undone:.1f}, {verdict}")


def won_back(task, options):
    layers, seconds = zip(
        *(trained_layer(task, one, options) for one in range(options.seeds)), strict=True
    )
    print(f"{options.steps} steps took {median(seconds):.0f} CPU seconds")
    views = draw(task.test, task.side, upright)
    behind = " / ".join(f"{accuracy(task.classifier, views, layer):.2f}" for layer in layers)
    print(f"upright: alone {accuracy(task.classifier, views):.2f}, layer {behind}")

    camera = camera_poses(**task.angles)
    views = draw(task.test * math.ceil(2000 / len(task.test)), task.side, camera)
    print_row(
        "blotches",
        task.classifier,
        views,
        [accuracy(task.classifier, views, one) for one in layers],
    )
    rows = {fill: (camera, fill) for fill in BORDERS} | {
        "another camera": (partial(other_camera, task.angles), "blotches"),
        "torchvision's poses": (torchvision_pose, "blotches"),
        "moved corners": (poses_of(CornerMoves(0.25)), "blotches"),
    }
    for title, (pose, fill) in rows.items():
        views = draw(task.test, task.side, pose, fill)
        print_row(title, task.classifier, views, [accuracy(task.classifier, views, layers[0])])


def fixed_cameras(task, options):
    """What `adapt(camera=...)` does, without training the same locator again for each camera."""
    locators = [trained_layer(task, seed, options)[0].locator for seed in range(options.seeds)]
    for tilt, pan, roll in CAMERAS:
        pose, scores = camera_poses(tilt=tilt, pan=pan, roll=roll), []
        views = draw(task.test, task.side, pose)
        for seed, locator in enumerate(locators):
            chosen = np.random.default_rng(seed).permutation(len(task.spare))[:CAMERA_PICTURES]
            pictures = draw([task.spare[one] for one in chosen], task.side, pose).images
            poses = fit_camera(locator, pictures).expand_as(views.poses)
            scores.append(accuracy(task.classifier, views, poses=poses))
        print_row(f"tilt {tilt}, pan {pan}, roll {roll}", task.classifier, views, scores)


def control(task, options):
    """`ptl adapt --fine-tune`'s training, with its clock on CPU time."""
    layer, layer_seconds = trained_layer(task, 0, options)
    images, labels = zip(*task.train, strict=True)
    distortion = Distortion(camera=camera_ranges(**task.angles), fill="reflect")
    lessons = fine_tuning.Lessons(list(map(Picture, images)), np.array(labels), distortion, 0)
    frozen, camera = signs_model(options.keep).network, camera_poses(**task.angles)
    tests = {fill: draw(task.test, task.side, camera, fill) for fill in ("blotches", "reflect")}
    tests["upright"] = draw(task.test, task.side, upright)

    def row(title, seconds_before, layer, **length):
        network, started = deepcopy(frozen), time.process_time()
        if length:
            with mock.patch.object(fine_tuning.time, "perf_counter", time.process_time):
                fine_tuning.fine_tune(network, lessons, ignore_progress, layer, **length)
        seconds = seconds_before + time.process_time() - started
        scores = (
            f"{name} {accuracy(network.module, one, layer):.1f}" for name, one in tests.items()
        )
        print(f"{title}, {seconds:.0f} CPU seconds: {', '.join(scores)}")
        return seconds

    row("the layer alone", layer_seconds, layer)
    epochs = fine_tuning.default_epochs(len(labels), Size(task.side, task.side))
    seconds = row("the layer and fine-tuning", layer_seconds, layer, epochs=epochs)
    row("augmentation for the time of both", 0, None, seconds=seconds)
    row("augmentation for the layer's time", 0, None, seconds=layer_seconds)


def speed():
    """One thread. The layer's time does not depend on its weights, so it is barely trained."""
    import onnxruntime

    images, settings, sessions = torch.rand(8, 3, 224, 224), onnxruntime.SessionOptions(), []
    settings.intra_op_num_threads = 1
    for module in (adapt(images, steps=2), timm.create_model(BACKBONE).eval()):
        program = torch.onnx.export(
            module, (images,), input_names=["images"], dynamic_shapes=({0: "batch"},), verbose=False
        )
        sessions.append(
            onnxruntime.InferenceSession(program.model_proto.SerializeToString(), settings)
        )
    for batch in (1, 8):
        times = np.empty((40 // batch + 5, 2))
        for trial, which in np.ndindex(times.shape):
            started = time.process_time()
            sessions[which].run(None, {"images": images[:batch].numpy()})
            times[trial, which] = (time.process_time() - started) * 1000 / batch
        layer, model = np.median(times, axis=0)
        print(
            f"batch {batch}: layer {layer:.2f}, model {model:.2f} ms an image: {layer / model:.0%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command", choices=["signs", "camera", "control", "photos", "speed"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--steps", type=int, default=DEFAULT_STEPS)
    parser.add_argument("--keep", type=Path, default=Path("runs/adaptation-benchmark"))
    options = parser.parse_args()
    if options.command == "speed":
        return speed()
    if options.data is None:
        parser.error(f"{options.command} needs its data folder")
    keep_freed_memory()
    options.keep.mkdir(parents=True, exist_ok=True)
    is_photos = options.command == "photos"
    task = photos_task(options.data) if is_photos else signs_task(options.data, options.keep)
    return {"camera": fixed_cameras, "control": control}.get(options.command, won_back)(
        task, options
    )


if __name__ == "__main__":
    main()
