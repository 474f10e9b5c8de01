"""The same frames, labelled as each tool and public data set would save them."""

import json

import h5py
import numpy as np
from scipy.io import savemat

from tests.helpers import encode, scene

WIDTH, HEIGHT = 80, 60
FRAMES = {"gate 1": [(10, 20), (70.5, 5), (40, 40)], "gate 2": [], "gate 3": [(33, 44)]}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | list):
        content = json.dumps(content, indent=1)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_mat(path, **variables):
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, {name: np.array(value, float) for name, value in variables.items()})


def write_images(folder, frames):
    for name in frames:
        write(folder / f"{name}.jpg", encode(scene(WIDTH, HEIGHT), "JPEG"))


def cvat(root, frames, size=(WIDTH, HEIGHT)):
    images = (
        f'<image name="{name}.jpg" width="{size[0]}" height="{size[1]}">\n'
        + "".join(f'<points label="person" points="{x},{y}"/>\n' for x, y in points)
        + "</image>"
        for name, points in frames.items()
    )
    write(root / "annotations.xml", f"<annotations>{''.join(images)}</annotations>")
    write_images(root / "images", frames)


def label_studio(root, frames):
    def task(name, points):
        results = [
            {
                "type": "keypointlabels",
                "original_width": WIDTH,
                "original_height": HEIGHT,
                "value": {"x": 100 * x / WIDTH, "y": 100 * y / HEIGHT, "keypointlabels": ["Head"]},
            }
            for x, y in points
        ]
        url = f"/data/upload/3/0f3a9c1e-{name.replace(' ', '_')}.jpg"
        skipped = {"result": [], "was_cancelled": True}
        return {"id": 7, "data": {"image": url}, "annotations": [{"result": results}, skipped]}

    untouched = {"data": {"image": "never-opened.jpg"}, "annotations": []}
    write(root / "project-3.json", [*(task(*frame) for frame in frames.items()), untouched])
    write_images(root, frames)


def labelme(root, frames):
    for name, points in frames.items():
        shapes = [{"label": "person", "shape_type": "point", "points": [p]} for p in points]
        content = {"imagePath": f"..\\frames\\{name}.jpg", "shapes": shapes}
        write(root / f"json/{name}.json", content | {"imageWidth": WIDTH, "imageHeight": HEIGHT})
    write_images(root / "frames", frames)


def coco(root, frames, **extra):
    content = {
        "categories": [{"id": 1, "name": "person"}, {"id": 2, "name": "car"}],
        "images": [
            {"id": name, "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT}
            for name in frames
        ],
        "annotations": [
            {"image_id": name, "category_id": 1, "bbox": [x - 2, y - 3, 4, 6]}
            for name, points in frames.items()
            for x, y in points
        ]
        + [{"image_id": next(iter(frames)), "category_id": 2, "bbox": [0, 0, 20, 10]} | extra],
    }
    write(root / "annotations/instances_default.json", content)
    write_images(root / "images/default", frames)


def yolo(root, frames):
    for name, points in frames.items():
        if points:  # a frame of background needs no file
            rows = (f"0 {x / WIDTH} {y / HEIGHT} 0.05 0.1\n" for x, y in points)
            write(root / f"train/labels/{name}.txt", "".join(rows))
    write(root / "data.yaml", "names: [person]\n")
    write(root / "README.txt", "Exported.\n")
    write_images(root / "train/images", frames)


def table(root, frames):
    rows = (f"{n}.jpg,{x},{y}\n" for n, points in frames.items() for x, y in points or [("", "")])
    write(root / "points.csv", "image,x,y\n" + "".join(rows))
    write_images(root, frames)


def ucf_qnrf(root, frames):
    ucf_cc_50(root / "Train", frames)
    ucf_cc_50(root / "Test", dict.fromkeys(frames, ((1, 1),)))


def ucf_cc_50(root, frames):
    for name, points in frames.items():
        write_mat(root / f"{name}_ann.mat", annPoints=points)
    write_images(root, frames)


def nwpu(root, frames):
    everything = {name.replace(" ", "_"): points for name, points in frames.items()}
    write(root / "train.txt", "".join(f"{name} 1 0\n" for name in everything))
    write(root / "val.txt", "3110 1 0\n")
    write(root / "test.txt", "3610 1 0\n")
    for name, points in (everything | {"3110": []}).items():
        write(root / f"jsons/{name}.json", {"img_id": f"{name}.jpg", "points": points})
        write_mat(root / f"mats/{name}.mat", annPoints=points)
    write_images(root / "images", [*everything, "3110", "3610"])


def jhu(root, frames):
    for name, points in frames.items():
        write(root / f"train/gt/{name}.txt", "".join(f"{x} {y} 5 6 1 0\n" for x, y in points))
    write(root / "train/image_labels.txt", "0001,161,stadium,0,0\n")
    write_images(root / "train/images", frames)


def worldexpo(root, frames):
    """The region leaves out the bottom ten rows. A part of the set is in MATLAB's HDF5 format."""
    labels = root / "train_label/100156"
    xs, ys = [[1], [80], [80], [1]], [[1], [1], [50], [50]]
    write_mat(labels / "roi.mat", maskVerticesXCoordinates=xs, maskVerticesYCoordinates=ys)
    write_mat(root / "train_perspective/100156.mat", pMap=np.ones((HEIGHT, WIDTH)))
    for name, points in frames.items():
        with h5py.File(labels / f"{name}.mat", "w", userblock_size=512) as file:
            file["point_position"] = np.array(points).T if points else np.zeros(2, np.uint64)
            file["point_position"].attrs.update({} if points else {"MATLAB_empty": 1})
    write_images(root / "train_frame", frames)


def trancos(root, frames):
    everything = frames | {"image-3-000001": [(1, 1)]}
    for name, points in everything.items():
        write(root / f"images/{name}.txt", "".join(f"{x}\t{y}\n" for x, y in points))
        write(root / f"images/{name}dots.png", encode(scene(WIDTH, HEIGHT)))
        write_mat(root / f"images/{name}mask.mat", BW=np.indices((HEIGHT, WIDTH))[0] < 50)
    for split in ("training", "trainval"):
        write(root / f"image_sets/{split}.txt", "".join(f"{name}.jpg\n" for name in frames))
    write(root / "image_sets/test.txt", "image-3-000001.jpg\n")
    write_images(root / "images", everything)


TOOLS = cvat, label_studio, labelme, coco, yolo, table
PUBLIC_SETS = ucf_qnrf, ucf_cc_50, nwpu, jhu, worldexpo, trancos
