import numpy as np
import pytest
from scipy.io import savemat

from densecount.errors import DataError
from tests.helpers import encode, scene, write_brt
from training import datasets
from training.holdout import cut_validation
from training.labels.known_sets import sources_of
from training.samples import by_domain


@pytest.mark.parametrize(
    ("path", "split", "sizes"),
    [
        ("shanghaitech", "train", {"shanghaitech-a": 300, "shanghaitech-b": 400}),
        ("shanghaitech/part_A", "test", {"shanghaitech-a": 182}),
        ("shanghaitech/part_B/test_data", "test", {"shanghaitech-b": 316}),
        ("shanghaitech/part_B", "val", {"shanghaitech-b": 32}),
        ("empty", "test", {"empty": 19}),
    ],
)
def test_real_sets_are_recognised(shared, path, split, sizes):
    groups = by_domain(datasets.read([shared / "data" / path], split))
    assert {domain: len(group) for domain, group in groups.items()} == sizes


def test_shanghaitech_points_are_x_then_y(shared):
    samples = datasets.read([shared / "data/shanghaitech/part_B"], "test")
    assert len(samples[0].points) == 23
    largest = np.concatenate([sample.points for sample in samples]).max(axis=0)
    assert largest == pytest.approx((1024, 768), abs=3)


def test_brt_is_credited_by_its_file_names(tmp_path):
    for path in list(write_brt(tmp_path, 1).glob("train/*/0.*")):
        path.rename(path.with_stem("1-20170419093122"))
    (source,) = sources_of(datasets.read([tmp_path], "train"))
    assert (source.name, source.credit[:4]) == ("beijing-brt", "Ding")


def test_brt_keeps_a_frame_with_nobody_and_skips_archive_litter(tmp_path):
    root = write_brt(tmp_path, 2)
    savemat(root / "train/ground_truth/0.mat", {"loc": np.zeros((0, 0))})
    (root / "train/frame/._0.png").write_bytes(b"\0\5\26\7")
    (root / "train/frame/Thumbs.db").touch()
    (root / "train/frame/1.png").rename(root / "train/frame/1.PNG")
    samples = datasets.read([root, root], "train")
    assert [sample.domain for sample in samples] == [tmp_path.name] * 2
    assert samples[0].points.shape == (0, 2)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda image, labels: labels.unlink(), r"1\.png has no labels"),
        (lambda image, labels: image.unlink(), r"1\.mat has no image"),
        (lambda image, labels: labels.write_text("x"), r"cannot read points from .*1\.mat"),
        (lambda image, labels: savemat(labels, {"loc": np.ones((2, 3))}), r"1\.mat does not hold"),
        (lambda image, labels: savemat(labels, {"loc": [[1, np.nan]]}), r"1\.mat does not hold"),
    ],
)
def test_damage_is_reported_by_file(tmp_path, damage, message):
    root = write_brt(tmp_path, 2)
    damage(root / "train/frame/1.png", root / "train/ground_truth/1.mat")
    with pytest.raises(DataError, match=message):
        datasets.read([root], "train")


def test_unlabelled_images_are_not_taken_for_empty_scenes(tmp_path):
    (tmp_path / "train").mkdir()
    (tmp_path / "train/1.png").write_bytes(encode(scene()))
    with pytest.raises(DataError, match="no train split"):
        datasets.read([tmp_path], "train")


def test_a_test_folder_is_never_trained_on(dots):
    with pytest.raises(DataError, match="no train split"):
        datasets.read([dots / "test"], "train")


def test_validation_is_a_fixed_part_of_the_training_split(dots):
    samples = datasets.read([dots], "train")
    training, validation = cut_validation(samples, 0.25)
    assert (len(training), len(validation)) == (12, 4)
    assert set(training) | set(validation) == set(samples)
    assert cut_validation(samples[::-1], 0.25)[1] == validation
