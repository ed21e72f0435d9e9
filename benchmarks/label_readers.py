"""Whether the readers that people train with get every object from a distorted set.

python benchmarks/label_readers.py VOC_FOLDER LABELME_FOLDER [--keep FOLDER]

It needs `pip install ultralytics labelme`, and runs both offline. The VOC set's photos and boxes
are also written out in the layouts that CVAT, Label Studio, Roboflow and Ultralytics export.
"""

import argparse
import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

POSE = ["--tilt", "-40:40", "--roll", "-30:30", "--zoom", "0.9:1.3"]
COPIES = 3


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def copy(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, path)


def photos_of(voc):
    """Yield the path, the split, the size and the boxes of each photo."""
    for split in ("train", "val"):
        for stem in (voc / f"ImageSets/Main/{split}.txt").read_text().split():
            tree = ElementTree.parse(voc / f"Annotations/{stem}.xml")
            size = np.array([int(tree.findtext(f"size/{side}")) for side in ("width", "height")])
            boxes = [[float(side.text) for side in box] for box in tree.iter("bndbox")]
            yield voc / f"JPEGImages/{stem}.jpg", split, size, np.reshape(boxes, (-1, 2, 2))


def ellipse(box, corners=12):
    angles = np.arange(corners) * 2 * np.pi / corners
    return box.mean(axis=0) + np.c_[np.cos(angles), np.sin(angles)] * (box[1] - box[0]) / 2


def yolo_text(boxes, size, task):
    rows = []
    for box in boxes / size:
        centred, points = [*box.mean(axis=0), *(box[1] - box[0])], ellipse(box, 4)
        numbers = {
            "detect": centred,
            "segment": ellipse(box).ravel(),
            "obb": cv2.boxPoints((box.mean(axis=0), (box[1] - box[0]) * [0.8, 0.4], 30)).ravel(),
            "pose-2": [*centred, *points.ravel()],
            "pose-3": [*centred, *np.c_[points, [2] * 4].ravel()],
        }[task]
        rows.append("0 " + " ".join(f"{number:.6f}" for number in numbers) + "\n")
    return "".join(rows)


def yolo_export(voc, root, image, label, described, line=None, task="detect"):
    lists = {"train": "", "val": ""}
    for photo, split, size, boxes in photos_of(voc):
        names = {"split": split, "valid": split.replace("val", "valid"), "stem": photo.stem}
        copy(photo, root / image.format(**names))
        write(root / label.format(**names), yolo_text(boxes, size, task))
        lists[split] += f"{line}{image.format(**names)}\n"
    for split in lists if line is not None else ():
        write(root / f"{split}.txt", lists[split])
    shape = f"kpt_shape: [4, {task[-1]}]\n" if "pose" in task else ""
    write(root / "data.yaml", described.format(root=root) + f"\nnames: [cell]\n{shape}")


def coco_export(voc, root, image, file, file_name):
    from pycocotools import mask

    documents = {}
    for number, (photo, split, size, boxes) in enumerate(photos_of(voc)):
        names = {"split": split, "valid": split.replace("val", "valid"), "stem": photo.stem}
        copy(photo, root / image.format(**names))
        empty = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "cell"}]}
        document = documents.setdefault(file.format(**names), empty)
        entry = {"id": number, "file_name": file_name.format(**names), "coco_url": ""}
        document["images"].append(entry | {"width": int(size[0]), "height": int(size[1])})
        for place, box in enumerate(boxes):
            outline = [ellipse(box).ravel().tolist()]
            (runs,) = mask.frPyObjects(outline, *size[::-1])
            runs["counts"] = runs["counts"].decode()
            shapes = {"segmentation": runs if place % 3 else outline, "iscrowd": 0}
            shapes |= {"bbox": [*box[0], *(box[1] - box[0])], "area": int(mask.area(runs))}
            ids = {"id": len(document["annotations"]), "image_id": number, "category_id": 1}
            document["annotations"].append(ids | shapes | {"attributes": {"occluded": False}})
    for name, document in documents.items():
        write(root / name, json.dumps(document))


def voc_export(voc, root):
    """With the masks and the list of colours that CVAT adds."""
    shutil.copytree(voc, home := root / "VOCdevkit/VOC2012", copy_function=shutil.copyfile)
    for folder in (home, *home.rglob("*/")):
        folder.chmod(0o755)
    shutil.copytree(home / "ImageSets/Main", home / "ImageSets/Segmentation")
    write(home / "labelmap.txt", "background:0,0,0::\ncell:128,0,0::\n")
    for photo, _, size, boxes in photos_of(voc):
        for folder in ("SegmentationClass", "SegmentationObject"):
            pixels = np.zeros((*size[::-1], 3), np.uint8)
            for number, box in enumerate(boxes):
                colour = (0, 0, 128) if "Class" in folder else (number * 7, 40, 128)
                cv2.fillPoly(pixels, [np.int32(ellipse(box))], colour)
            (home / folder).mkdir(exist_ok=True)
            cv2.imwrite(str(home / folder / f"{photo.stem}.png"), pixels)


def read_ultralytics(root, task="detect"):
    from ultralytics.data.dataset import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    data = check_det_dataset(root / "data.yaml", autodownload=False)
    counts = []
    for split in ("train", "val"):
        dataset = YOLODataset(data[split], data=data, task=task.split("-")[0], augment=False)
        assert all(Path(file).resolve().is_relative_to(root) for file in dataset.im_files)
        for number, label in enumerate(dataset.labels):
            assert task != "obb" or all(len(corners) == 4 for corners in label["segments"])
            if "pose" in task:  # no visible keypoint lies in the corner
                assert (label["keypoints"][label["keypoints"][..., 2] > 0][:, :2].sum(1) > 0).all()
            dataset[number]
            counts.append(len(label["cls"]))
    return counts


def read_coco(root, folder):
    from pycocotools.coco import COCO

    counts = []
    for path in root.rglob("*.json"):
        coco = COCO(path)
        for number, image in coco.imgs.items():
            pixels = cv2.imread(str(path.parent / folder / image["file_name"]))
            masks = list(map(coco.annToMask, coco.imgToAnns[number]))
            assert all(mask.shape == pixels.shape[:2] for mask in masks)
            counts.append(len(masks))
    return counts


def read_voc(root):
    from torchvision.datasets import VOCDetection, VOCSegmentation

    counts = []
    for split in ("train", "val"):
        assert all(
            image.size == mask.size for image, mask in VOCSegmentation(root, image_set=split)
        )
        for image, target in VOCDetection(root, image_set=split):
            for one in (objects := target["annotation"]["object"]):
                left, top, right, bottom = map(int, one["bndbox"].values())
                assert 0 <= left <= right <= image.width
                assert 0 <= top <= bottom <= image.height
            counts.append(len(objects))
    return counts


def read_labelme(root):
    from labelme import LabelFile, utils

    counts = []
    for path in root.glob("*.json"):
        file = LabelFile(str(path))
        pixels = utils.img_data_to_arr(file.image_data)
        assert np.array_equal(pixels[..., ::-1], cv2.imread(str(path.with_suffix(".jpg"))))
        numbers = {shape["label"]: 1 for shape in file.shapes}
        utils.shapes_to_label(pixels.shape, file.shapes, numbers)
        counts.append(len(file.shapes))
    return counts


def cases(voc, labelme):
    """Yield a title, a function that writes the set, and one that counts each image's objects."""
    yield "VOC, with CVAT's masks", partial(voc_export, voc), read_voc
    yield "LabelMe", partial(shutil.copytree, labelme, copy_function=shutil.copyfile), read_labelme
    folders = "images/{split}/{stem}.jpg", "labels/{split}/{stem}.txt"
    for task in ("detect", "segment", "obb", "pose-2", "pose-3"):
        described = "path: {root}\ntrain: images/train\nval: images/val"
        export = partial(yolo_export, voc, image=folders[0], label=folders[1], task=task)
        read = partial(read_ultralytics, task=task)
        yield f"Ultralytics, {task}", partial(export, described=described), read
    listed = "path: .\ntrain: train.txt\nval: val.txt"
    for title, image, label, described, line in [
        ("CVAT, Ultralytics", *folders, listed, "data/"),
        (
            "CVAT, Darknet",
            "obj_{split}_data/{stem}.jpg",
            "obj_{split}_data/{stem}.txt",
            listed,
            "data/",
        ),
        ("Label Studio, YOLO", "images/3f-{stem}.jpg", "labels/3f-{stem}.txt", listed, "my-set/"),
        (
            "Roboflow, YOLO",
            "{valid}/images/{stem}_jpg.rf.9c.jpg",
            "{valid}/labels/{stem}_jpg.rf.9c.txt",
            "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
            None,
        ),
    ]:
        export = partial(yolo_export, voc, image=image, label=label, described=described, line=line)
        yield title, export, read_ultralytics
    for title, image, file, file_name, folder in [
        (
            "CVAT, COCO",
            "images/{stem}.jpg",
            "annotations/instances_{split}.json",
            "{stem}.jpg",
            "../images",
        ),
        ("Label Studio, COCO", "images/{stem}.jpg", "result.json", "images\\{stem}.jpg", "."),
        (
            "Roboflow, COCO",
            "{valid}/{stem}.jpg",
            "{valid}/_annotations.coco.json",
            "{stem}.jpg",
            ".",
        ),
    ]:
        export = partial(coco_export, voc, image=image, file=file, file_name=file_name)
        yield title, export, partial(read_coco, folder=folder)


def stay_offline(folder):
    """Turn off Ultralytics' telemetry and downloads. It would fetch a font that it did not find."""
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
    write(folder / "Ultralytics/Arial.ttf", "")
    os.environ["YOLO_CONFIG_DIR"] = str(folder)
    from ultralytics.utils import ONLINE, SETTINGS, USER_CONFIG_DIR

    SETTINGS.update(sync=False)
    assert not ONLINE
    assert (USER_CONFIG_DIR / "Arial.ttf").exists()


def distort(source, output, *flags):
    command = [sys.executable, "-m", "ptl_cli", "distort", source, "-o", output, *flags, "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def main(voc, labelme, work):
    stay_offline(work)
    print("| set | flags | images | objects | dropped | read |\n|---|---|---|---|---|---|")
    for number, (title, export, read) in enumerate(cases(voc, labelme)):
        export(root := work / f"{number}-in")
        if title == "LabelMe":
            objects = {
                "train": sum(len(json.loads(p.read_text())["shapes"]) for p in root.glob("*.json"))
            }
        else:
            objects = {"train": 0, "val": 0}
            for _, split, _, boxes in photos_of(voc):
                objects[split] += len(boxes)
        jobs = {"": COPIES * sum(objects.values())}
        if title not in ("LabelMe", "Label Studio, COCO"):  # which have no splits
            jobs["--split train --keep-originals"] = (COPIES + 1) * objects["train"] + objects[
                "val"
            ]
        for flags, expected in jobs.items():
            output = work / f"{number}-out{'-train' * bool(flags)}"
            result = distort(root, output, *POSE, "--copies", str(COPIES), *flags.split())
            with contextlib.redirect_stdout(io.StringIO()):
                counts = read(output)
            dropped = result.get("dropped", 0)
            print(f"| {title} | {flags} | {len(counts)} | {expected} | {dropped} | {sum(counts)} |")
            assert (len(counts), sum(counts)) == (result["count"], expected - dropped)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path)
    parser.add_argument("labelme", type=Path)
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the sets")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(arguments.voc, arguments.labelme, (arguments.keep or Path(temporary)).resolve())
