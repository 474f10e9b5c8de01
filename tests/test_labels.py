import json
import shutil
from fractions import Fraction
from pathlib import PurePath

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from densecount.errors import DataError
from tests import label_files as formats
from tests.helpers import encode, scene, tiny
from tests.label_files import FRAMES, PUBLIC_SETS, TOOLS, write
from training import datasets
from training.labels.names import cameras_of
from training.unlabelled import read_unlabelled


def read(path, split="train", **settings):
    return datasets.read([path], split, tiny(**{"objects": "people"} | settings))


def assert_frames(samples, frames=FRAMES):
    found = {sample.image.stem.replace("_", " "): sample.points for sample in samples}
    assert found.keys() == frames.keys()
    for name, points in frames.items():
        np.testing.assert_allclose(found[name], np.reshape(points, (-1, 2)), atol=0.01)


@pytest.mark.parametrize("layout", TOOLS + PUBLIC_SETS)
def test_every_format_gives_the_same_points_and_keeps_the_empty_frame(tmp_path, layout):
    layout(tmp_path, FRAMES)
    assert_frames(read(tmp_path))


@pytest.mark.parametrize("layout", [*TOOLS, formats.jhu, formats.trancos])
def test_files_as_windows_saves_them_read_alike(tmp_path, layout):
    layout(tmp_path, FRAMES)
    for path in list(tmp_path.rglob("*.*")):
        if path.suffix in (".xml", ".json", ".txt", ".csv", ".yaml"):
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
        if path.suffix in (".jpg", ".xml", ".csv"):
            path.rename(path.with_suffix(path.suffix.upper()))
        write(path.with_name(f"._{path.name}"), b"\0\5\26\7")
    assert_frames(read(tmp_path))


@pytest.mark.parametrize("layout", TOOLS + PUBLIC_SETS)
def test_a_missing_image_is_named(tmp_path, layout):
    layout(tmp_path, FRAMES)
    sorted(tmp_path.rglob("gate?3.jpg"))[-1].unlink()
    with pytest.raises(DataError, match=r"has no image: .*gate.3"):
        read(tmp_path)


@pytest.mark.parametrize("layout", TOOLS)
def test_a_wildly_misplaced_point_names_its_file(tmp_path, layout):
    layout(tmp_path, FRAMES | {"gate 3": [(33, 44), (3300, 44), (5, 5)]})
    with pytest.raises(DataError, match=r"\.(xml|json|txt|csv).*1 of 3 points lie far.*gate 3"):
        read(tmp_path)


@pytest.mark.parametrize("layout", [formats.cvat, formats.coco, formats.table])
def test_a_label_file_may_be_given_in_place_of_its_folder(tmp_path, layout):
    layout(tmp_path, FRAMES)
    (path,) = (path for path in tmp_path.rglob("*.*") if path.suffix != ".jpg")
    assert_frames(read(path))


@pytest.mark.parametrize("layout", [formats.worldexpo, formats.trancos])
def test_regions_of_interest_become_masks(tmp_path, layout):
    layout(tmp_path, FRAMES)
    for sample in read(tmp_path):
        assert (sample.mask == (np.indices((60, 80))[0] < 50)).all()


@pytest.mark.parametrize(
    ("layout", "frames"), [(formats.ucf_qnrf, 3), (formats.nwpu, 1), (formats.trancos, 1)]
)
def test_evaluation_takes_a_sets_own_held_out_split(tmp_path, layout, frames):
    layout(tmp_path, FRAMES)
    held_out = datasets.for_evaluation(tmp_path, None, tiny())
    assert len(held_out) == frames
    assert not {s.image for s in held_out} & {s.image for s in read(tmp_path)}


def test_a_coco_crowd_region_is_left_unlabelled(tmp_path):
    formats.coco(tmp_path, FRAMES, iscrowd=1, category_id=1)
    assert_frames(samples := read(tmp_path))
    assert (~samples[0].mask).sum() == (~samples[0].mask[:10, :20]).sum() == 200


def test_numbers_as_text_and_either_spelling_of_an_accent_read_alike(tmp_path):
    image = {"id": 1, "file_name": "caf\u00e9.jpg", "width": "80", "height": "60"}
    box = {"image_id": 1, "bbox": ["8", "6", "4", "2"], "iscrowd": "0"}
    write(tmp_path / "a.json", {"images": [image], "annotations": [box]})
    formats.write_images(tmp_path, ["cafe\u0301"])
    assert read(tmp_path)[0].points.tolist() == [[10, 7]]


def test_classes_follow_the_objects_or_the_users_choice(tmp_path):
    formats.coco(tmp_path, FRAMES)
    for settings, total in (
        ({}, 4),
        ({"objects": "vehicles"}, 1),
        ({"labels": ["CAR", "person"]}, 5),
    ):
        assert sum(len(sample.points) for sample in read(tmp_path, **settings)) == total
    with pytest.raises(DataError, match="no class 'bus'; it has 'car', 'person'"):
        read(tmp_path, labels=["bus"])
    with pytest.raises(DataError, match="choose with --label"):
        read(tmp_path, objects="bicycles")


@pytest.mark.parametrize("other", ["head", "staff"])
def test_classes_that_may_or_may_not_be_further_people_are_an_error(tmp_path, other):
    write(tmp_path / "a.csv", f"image,x,y,label\na.jpg,5,5,person\na.jpg,5,3,{other}\n")
    formats.write_images(tmp_path, ["a"])
    with pytest.raises(DataError, match="choose with --label"):
        read(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "Y;X;File Name\n20;10,5;a.jpg\n;;\n",
        'filename\tx\ty\n"C:\\Users\\me\\a.jpg"\t10.5\t20',
        "a.jpg, 10.5, 20\n",
        ",x,y\n0,10.5,20\n",
        "sep=;\nPlatform 2, May\n\nimage;x;y\na.jpg;10,5;20\n",
    ],
)
def test_csv_as_people_type_it(tmp_path, text):
    write(tmp_path / "a.csv", text)
    formats.write_images(tmp_path, ["a"])
    assert_frames(read(tmp_path), {"a": [(10.5, 20)]})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "image,x,y\na.jpg,1,\n", r"a\.csv: row 2: x and y must be numbers"),
        ("a.csv", "image,x,y\na.jpg,10,5,20,5\n", "row 2 has more cells"),
        ("a.csv", "image,x,y\na.jpg,nan,2\n", r"a\.csv, row 2 does not hold rows of two finite"),
        ("a.csv", "image,x,y\na.jpg,0.2,0.5\na.jpg,0.9,0.1\n", "give them in pixels"),
        ("a.csv", "image,x,y\na.jpg,5,5".encode("utf-16"), "save it as UTF-8"),
        ("a.csv", "image,count\na.jpg,5\n", r"expected CVAT.*a\.csv is none of them"),
        ("a.json", '{"images": [], "annot', r"cannot read labels from .*a\.json"),
        ("a.json", "[" * 100_000, r"cannot read labels from .*a\.json"),
        ("a.json", {"images": [{"id": 1}], "annotations": []}, "it lacks 'file_name'"),
        ("a.xml", "<annotations><image", r"cannot read labels from .*a\.xml"),
        ("a.xml", '<annotations><image name="a"><polygon/></image></annotations>', "outlines"),
        ("a.csv", "image,x,y,width,height\na.jpg,5,5,2,2\n", "it holds boxes"),
        ("a.txt", "0 0.5 0.5\n", r"a\.txt: a row is not YOLO's"),
        ("a.txt", "0 40 30 4 4\n", "far outside"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_labels_name_the_cause(tmp_path, name, content, cause):
    write(tmp_path / name, content)
    formats.write_images(tmp_path, ["a"])
    with pytest.raises(DataError, match=cause):
        read(tmp_path)


def test_frames_that_nobody_labelled_never_teach_zero(tmp_path, caplog):
    for layout in formats.labelme, formats.yolo:
        layout(tmp_path / layout.__name__, FRAMES)
    for folder in "labelme/frames", "yolo/train/images":
        formats.write_images(tmp_path / folder, ["new 1", "new 2", "new 3"])
    assert_frames(read(tmp_path / "labelme"))
    assert "3 images without labels" in caplog.text
    with pytest.raises(DataError, match="have no label file"):
        read(tmp_path / "yolo")


def test_of_a_long_cvat_video_only_the_labelled_frames_count(tmp_path):
    formats.cvat(tmp_path, {f"frame_{n:06}": [(5, 5)] * (n % 10 == 3) for n in range(30)})
    assert [len(sample.points) for sample in read(tmp_path)] == [1, 1, 1]


@pytest.mark.parametrize("shape", ["polygon", "rectangle"])
def test_a_frame_marked_with_another_shape_is_not_taught_as_empty(tmp_path, shape):
    formats.labelme(tmp_path, FRAMES)
    shapes = [{"label": "person", "shape_type": shape, "points": [[1, 1], [9, 9]]}]
    write(tmp_path / "json/gate 2.json", {"imagePath": "gate 2.jpg", "shapes": shapes})
    with pytest.raises(DataError, match=r"gate 2\.json marks 'person'.*another shape"):
        read(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        {"test.csv": "image,x,y\ncam2/0.jpg,5,5"},
        {"autosplit_train.txt": "./cam1/0.jpg", "autosplit_test.txt": "./cam2/0.jpg"},
        {
            "cam2/task.xml": "<annotations><meta><task><subset>Test</subset></task></meta>"
            '<image name="0.jpg"><points points="5,5"/></image></annotations>'
        },
    ],
)
def test_a_frame_that_any_file_calls_test_is_not_trained_on(tmp_path, files):
    for name, text in (files | {"all.csv": "image,x,y\ncam1/0.jpg,5,5\ncam2/0.jpg,5,5"}).items():
        write(tmp_path / name, text)
    formats.write_images(tmp_path, ["cam1/0", "cam2/0"])
    assert [sample.camera for sample in read(tmp_path)] == ["cam1"]


def test_another_cameras_image_does_not_stand_in_for_a_lost_one(tmp_path):
    write(tmp_path / "labels/cam2/2.txt", "0 0.5 0.5 0.1 0.1")
    formats.write_images(tmp_path / "images", ["cam1/2", "cam2/1"])
    with pytest.raises(DataError, match=r"2\.txt has no image"):
        read(tmp_path)


def test_yolos_own_yaml_names_the_classes_and_the_key_points(tmp_path):
    write(tmp_path / "gt/a.txt", "0 0.5 0.5 0.1 0.1 0.9 0.9\n1 0.2 0.2 0.1 0.1 0 0")
    formats.write_images(tmp_path, ["a"])
    config = write(tmp_path / "mall.yaml", "names: {0: person, 1: car}\nkpt_shape: [1, 2]")
    assert_frames(read(config), {"a": [(40, 30)]})


def test_linked_folders_are_followed_once(tmp_path):
    formats.cvat(tmp_path / "set", FRAMES)
    (tmp_path / "set/images").rename(tmp_path / "store")
    (tmp_path / "set/images").symlink_to(tmp_path / "store")
    (tmp_path / "store/back").symlink_to(tmp_path / "set")
    assert_frames(read(tmp_path / "set"))


def test_sets_of_one_name_stay_apart_and_splits_of_one_set_together(tmp_path):
    paths = [tmp_path / name for name in ("a/export", "b/export", "c/train", "c/valid")]
    for path in paths:
        formats.table(path, FRAMES)
    domains = [sample.domain for sample in datasets.for_training(paths, tiny())[1]]
    assert domains == ["a/export", "b/export", "c", "c", "c"]


def test_two_exports_that_disagree_are_an_error(tmp_path):
    formats.cvat(tmp_path, FRAMES)
    write(tmp_path / "old.csv", "image,x,y\ngate 1.jpg,5,5\n")
    with pytest.raises(DataError, match=r"annotations\.xml gives .* 3 objects, but .*old\.csv"):
        read(tmp_path)


def test_labels_follow_a_resized_image_but_not_a_cropped_one(tmp_path):
    formats.cvat(tmp_path, {"a": [(100, 40)]}, size=(160, 120))
    assert_frames(read(tmp_path), {"a": [(50, 20)]})
    formats.cvat(tmp_path, {"a": [(10, 4)]}, size=(160, 90))
    with pytest.raises(DataError, match="for a picture of 160x90"):
        read(tmp_path)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_labels_follow_exif_rotation(tmp_path, kind, orientation):
    """Labels made on the upright picture, and on the stored one where its size gives that away."""
    stored, exif = np.zeros((60, 80, 3), np.uint8), Image.Exif()
    stored[8:12, 68:72], exif[274] = 255, orientation
    formats.cvat(tmp_path, {"a": [(70, 10)]})
    write(tmp_path / "images/a.jpg", picture := encode(stored, kind, exif=exif))
    (sample,) = read(tmp_path)
    pixels = sample.load()
    spot = np.argwhere(pixels[..., 0] > 128).mean(axis=0)[::-1] + 0.5
    if orientation >= 5:
        assert sample.points[0] == pytest.approx(spot)
    formats.cvat(tmp_path, {"a": [spot]}, size=pixels.shape[1::-1])
    write(tmp_path / "images/a.jpg", picture)
    assert read(tmp_path)[0].points[0] == pytest.approx(spot)


def test_the_real_cvat_project(shared, tmp_path):
    shutil.copy(shared / "formats/annotations/cvat_images.xml", tmp_path)
    for seed, subset in enumerate(["Train", "Validation", "Test"]):
        for name, side in ("img0.jpg", 8), ("img1.jpg", 10):
            write(tmp_path / "images" / subset / name, encode(scene(side, side, seed), "JPEG"))
    for split, subset in ("train", "Train"), ("val", "Validation"), ("test", "Test"):
        assert_frames(
            samples := read(tmp_path, split), {"img0": [], "img1": [(1, 2), (3, 4), (5, 6)]}
        )
        assert {sample.image.parent.name for sample in samples} == {subset}


@pytest.mark.parametrize("with_images", [True, False])
def test_the_real_cvat_video(shared, tmp_path, with_images):
    shutil.copy(shared / "formats/annotations/cvat_video.xml", tmp_path)
    pictures = [np.full((20, 25, 3), 10 * number, np.uint8) for number in range(20)]
    if with_images:
        for number in 10, 13, 16, 19:
            write(tmp_path / f"images/frame_{number:06}.PNG", encode(pictures[number]))
    else:
        with av.open(tmp_path / "t.mp4", "w") as container:
            stream = container.add_stream("png", width=25, height=20, pix_fmt="rgb24")
            for picture in pictures:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
            container.mux(stream.encode())
    samples = read(tmp_path)
    assert [len(sample.points) for sample in samples] == [3, 0, 0, 0]
    assert samples[0].points[0] == pytest.approx((21.95, 8))
    assert [sample.load().mean() for sample in samples] == pytest.approx(
        [100, 130, 160, 190], abs=1
    )


@pytest.mark.parametrize("marked_width", [40, 80])
def test_a_video_with_oblong_pixels_is_learned_as_it_is_counted(tmp_path, marked_width):
    with av.open(tmp_path / "v.mp4", "w") as container:
        stream = container.add_stream("libx264", width=40, height=60)
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(scene(40, 60))) + stream.encode())
    write(
        tmp_path / "a.xml",
        "<annotations><meta><task><source>v.mp4</source></task></meta>"
        f'<image name="frame_000000" width="{marked_width}" height="60">'
        f'<points label="person" points="{marked_width / 4},9"/></image></annotations>',
    )
    for (sample,) in read_unlabelled([tmp_path], 1024), read(tmp_path):
        assert sample.load().shape == (60, 80, 3)
    assert sample.points.tolist() == [[20, 9]]


def test_heat_maps_among_the_frames_are_not_taught_as_empty(tmp_path):
    formats.write_images(tmp_path, ["a"])
    write(tmp_path / "a.txt", "0 0.5 0.5 0.1 0.1")
    write(tmp_path / "a.heatmap.png", encode(scene()))
    assert len(read(tmp_path)) == len(read_unlabelled([tmp_path], 1024)) == 1


def test_the_real_label_studio_task(shared, tmp_path):
    tasks = json.loads((shared / "formats/annotations/label_studio_keypoints.json").read_bytes())
    write(tmp_path / "image1.jpg", encode(scene(216, 174), "JPEG"))
    (sample,) = read(write(tmp_path / "export.json", tasks))
    np.testing.assert_allclose(
        sample.points, [(139.2, 68.4), (126.1, 53.6), (152.3, 56)], atol=0.06
    )
    tasks[0]["annotations"][0]["result"][0]["value"]["x"] = 6444
    with pytest.raises(DataError, match=r"export\.json, task 10764"):
        read(write(tmp_path / "export.json", tasks))


def test_the_real_ucf_qnrf_file_with_a_photograph_too_large_to_serve(shared, tmp_path):
    shutil.copy(shared / "formats/annotations/img_0001_ann.mat", tmp_path)
    Image.new("L", (9999, 6666)).save(tmp_path / "img_0001.jpg")
    (sample,) = read(tmp_path)
    assert (len(sample.points), sample.load().shape) == (977, (6666, 9999, 3))


def test_the_real_yolo_set(shared):
    training, validation = datasets.for_training([shared / "data/vehicles"], tiny())
    assert (len(training), len(validation), training[0].objects) == (314, 34, "vehicles")
    assert len(read(shared / "data/vehicles/data.yaml", "test")) == 104


@pytest.mark.parametrize(
    ("pattern", "camera"),
    [
        ("1-2017041909312{}.jpg", "1"),
        ("cam2_000{}.jpg", "cam2"),
        ("gate_2026-05-01_12-00-0{}.png", "gate"),
        ("images/train/hall/2026-05-01/frame_{}.jpg", "hall"),
        ("0f3a9c1e-east ({}).jpg", "east"),
        ("10_mp4-{}_jpg.rf.9c1e.jpg", "10_mp4"),
        ("20260501-12000{}.jpg", ""),
        ("hall/f{0}3{0}x.jpg", "hall"),
    ],
)
def test_a_camera_is_told_from_names(pattern, camera):
    assert set(cameras_of([PurePath(pattern.format(n)) for n in range(4)])) == {camera}


@given(st.lists(st.tuples(st.floats(2, 79), st.floats(2, 59)), max_size=20), st.sampled_from(TOOLS))
def test_any_points_survive_any_tool(tmp_path_factory, points, layout):
    frames = FRAMES | {"gate 3": points}
    layout(root := tmp_path_factory.mktemp("set"), frames | {"gate 4": [(5, 5)]})
    assert_frames(read(root), frames | {"gate 4": [(5, 5)]})
