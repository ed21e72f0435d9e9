"""Small labelled sets for `ptl distort`, written as the labelling tools write them."""

import base64
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
from PIL import ExifTags, Image

SIZE = np.array([200, 160])
IDENTITY, SHIFT = "1,0,0,0,1,0,0,0,1", "1,0,-60,0,1,0,0,0,1"
BOX = [70, 60, 30, 20]  # left, top, width, height
OUTLINE = [70, 60, 100, 60, 100, 80, 70, 80]


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def read_json(name):
    return json.loads(Path(name).read_text())


def save_pixels(name, pixels):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name)


def save_lit(name):
    """A black picture in which BOX is white."""
    pixels = np.zeros(SIZE[::-1], np.uint8)
    pixels[60:80, 70:100] = 255
    save_pixels(name, pixels)


def save_turned(name, orientation=6, pixels=None):
    """A photo whose stored pixels have SIZE, and which a viewer turns."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pixels = np.zeros(SIZE[::-1], np.uint8) if pixels is None else pixels
    Image.fromarray(pixels).save(name, exif=exif)


def yolo_line(points, *extras):
    numbers = (np.reshape(points, (-1, 2)) / SIZE).ravel().round(8)
    return " ".join(map(str, [0, *numbers, *extras])) + "\n"


def yolo_rows(name):
    return [np.array(line.split()[1:], float) for line in Path(name).read_text().splitlines()]


def save_coco(name, files, *annotations):
    images = [
        {"id": number, "file_name": file, "width": 200, "height": 160}
        for number, file in enumerate(files, 1)
    ]
    own = [
        {"id": number, "image_id": 1, "category_id": 1, "iscrowd": 0, **one}
        for number, one in enumerate(annotations, 1)
    ]
    categories = [{"id": 1, "name": "thing"}]
    write(name, json.dumps({"images": images, "annotations": own, "categories": categories}))


def voc_object(box, more="", tag="object"):
    sides = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    bndbox = "".join(f"<{side}>{value}</{side}>" for side, value in sides)
    return (
        f"<{tag}><name>thing</name><truncated>0</truncated><bndbox>{bndbox}</bndbox>{more}</{tag}>"
    )


def save_voc(name, image, *objects, size=SIZE):
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height><depth>3</depth></size>"
    head = f"<filename>{image}</filename><path>/home/someone/{image}</path>{stated}"
    write(name, f'<annotation verified="yes">{head}{"".join(objects)}</annotation>')


def voc_boxes(name):
    boxes = ElementTree.parse(name).iter("bndbox")
    return [[float(side.text) for side in box] for box in boxes]


def labelme_shape(kind, points, **more):
    points = np.reshape(points, (-1, 2)).tolist()
    return {"label": kind, "points": points, "group_id": 4, "shape_type": kind, "flags": {}, **more}


def save_labelme(name, image, *shapes, embedded=None):
    data = embedded and base64.b64encode(Path(embedded).read_bytes()).decode()
    fields = {"version": "5.7.0", "flags": {"night": True}, "shapes": shapes, "imagePath": image}
    write(name, json.dumps(fields | {"imageData": data, "imageHeight": 160, "imageWidth": 200}))


def as_base64(pixels):
    return base64.b64encode(cv2.imencode(".png", pixels)[1]).decode()


def from_base64(text):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text))))
