import contextlib
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from densecount import frames
from densecount.errors import BadInputError, TooLargeError, UnsupportedFormatError
from densecount.faults import find_faults
from densecount.glance import Look
from densecount.png import encode_png
from tests.helpers import encode, scene

KINDS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF"]
T = Image.Transpose
# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    2: T.FLIP_LEFT_RIGHT,
    3: T.ROTATE_180,
    4: T.FLIP_TOP_BOTTOM,
    5: T.TRANSPOSE,
    6: T.ROTATE_90,
    7: T.TRANSVERSE,
    8: T.ROTATE_270,
}


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


@pytest.mark.parametrize("kind", KINDS)
def test_each_format_decodes_to_rgb(kind):
    assert difference(frames.decode(encode(scene(), kind)), scene()) < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientations_come_out_upright(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(scene()).transpose(STORED[orientation])
    assert difference(frames.decode(encode(stored, kind, exif=exif)), scene()) < 4


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_sloppy_exif_block_does_no_harm():
    # Orientation 6, then a resolution that is text.
    tags = struct.pack("<HHHIIHHI4sI", 2, 0x0112, 3, 1, 6, 0x011A, 2, 3, b"72", 0)
    stored = Image.fromarray(scene()).transpose(STORED[6])
    jpeg = encode(stored, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    assert difference(frames.decode(jpeg), scene()) < 4
    assert difference(frames.decode(encode(scene(), exif=b"unreadable")), scene()) == 0


def test_a_jpeg_with_lost_data_is_refused_but_padding_is_not():
    data = encode(scene(640, 480), "JPEG")
    third = len(data) // 3
    for damaged in (data[:third] + b"\xff\xd9", data[:third] + data[2 * third :]):
        with pytest.raises(BadInputError, match="damaged or cut off"):
            frames.decode(damaged)
    for padded in (data[:-2] + b"\1" * 30 + data[-2:], data + bytes(99)):
        assert difference(frames.decode(padded), frames.decode(data)) == 0


def test_padding_in_a_jpeg_header_does_not_hide_lost_data():
    whole = encode(scene(640, 480), "JPEG")
    data = whole.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)
    assert difference(frames.decode(data), frames.decode(whole)) == 0
    third = len(data) // 3
    for damaged in (data[:third] + b"\xff\xd9", data[:third] + data[2 * third :]):
        with pytest.raises(BadInputError, match="damaged or cut off"):
            frames.decode(damaged)


@pytest.mark.parametrize("gain", [4, 16, 257])
def test_16_bit_grey_keeps_its_gradient(gain):
    ramp = np.tile(np.arange(256, dtype=np.uint16), (4, 1))
    assert (frames.decode(encode(ramp * gain))[..., 0] == ramp).all()


def test_jpeg_without_huffman_tables_decodes_alike():
    whole = data = encode(scene(), "JPEG")
    while (at := data.find(b"\xff\xc4", 0, data.index(b"\xff\xda"))) > 0:
        data = data[:at] + data[at + 2 + int.from_bytes(data[at + 2 : at + 4]) :]
    assert len(data) < len(whole)
    assert (frames.decode(data) == frames.decode(whole)).all()


def test_ordinary_files_decode(shared):
    folder = shared / "formats/images"
    images = {path.name: frames.load(path) for path in folder.glob("*/*g")}
    assert len(images) == 18
    assert all(image.dtype == np.uint8 and image.shape[2] == 3 for image in images.values())
    assert len(np.unique(images["basn0g16.png"])) > 100
    assert difference(images["pil_sample_cmyk.jpg"], images["pil_sample_rgb.jpg"]) < 25


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", KINDS)
@given(share=st.floats(0, 0.95))
def test_a_cut_off_file_is_refused(kind, share):
    data = encode(scene(), kind)
    with pytest.raises(BadInputError):
        frames.decode(data[: int(share * len(data))])


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(KINDS), st.integers(0, 200), st.binary(min_size=1, max_size=8))
def test_a_damaged_header_decodes_or_is_bad_input(kind, at, damage):
    data = encode(scene(), kind)
    with contextlib.suppress(BadInputError):
        assert frames.decode(data[:at] + damage + data[at + len(damage) :]).shape[2] == 3


def test_other_formats_are_refused():
    with pytest.raises(UnsupportedFormatError):
        frames.decode(encode(scene(), "GIF"))


@pytest.mark.parametrize("side", [7100, 10_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = encode(scene())
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(TooLargeError, match="50,000,000 pixels"):
        frames.decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


@pytest.mark.parametrize(
    "array",
    [scene() / 255, scene().transpose(2, 0, 1), scene()[None], scene()[:0], np.zeros(5, np.uint8)],
)
def test_ambiguous_arrays_are_refused(array):
    with pytest.raises(BadInputError, match="uint8 array"):
        frames.load(array)


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(64, 2048))
def test_fit_gives_whole_cells_and_keeps_the_shape(width, height, max_side):
    fitted = frames.fit(np.zeros((height, width, 3), np.uint8), max_side, 8)
    scale = min(1, max_side / max(width, height))
    for got, side in zip(fitted.shape[:2], (height, width), strict=True):
        assert got % 8 == 0
        assert 8 <= got <= max_side
        assert abs(got - side * scale) < 8


@pytest.mark.parametrize(
    ("level", "fault"), [(0, "dark"), (12, "dark"), (128, "covered"), (255, "washed_out")]
)
def test_a_flat_frame_is_a_fault_despite_noise_captions_and_bars(level, fault):
    noise = np.random.default_rng(0).normal(0, 5, (480, 640, 3))
    pixels = (level + noise).clip(0, 255).astype(np.uint8)
    pixels[10:50, 10:600] = pixels[430:470, 300:600] = pixels[230:250, 260:380] = 255 - level
    pixels[:, :80] = pixels[:, -80:] = 0
    assert find_faults(Look(pixels)) == [fault]


def test_a_shaded_cover_is_a_fault():
    y, x = np.mgrid[-1:1:480j, -1:1:640j]
    shaded = 130 + 25 * x - 30 * (x**2 + y**2) + np.random.default_rng(0).normal(0, 3, x.shape)
    assert find_faults(Look(np.dstack([shaded.astype(np.uint8)] * 3))) == ["covered"]


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(("side", "shape"), [(301, (601, 403)), (300, (301, 202)), (64, (76, 51))])
def test_a_large_jpeg_is_decoded_smaller_and_keeps_its_size(side, shape, padded):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode(Image.fromarray(scene(403, 601)).transpose(STORED[6]), "JPEG", exif=exif)
    picture = frames.load_reduced(data.replace(b"\xff\xdb", b"\0" * padded + b"\xff\xdb", 1), side)
    assert (picture.width, picture.height) == (403, 601)
    assert difference(picture.pixels, scene(*shape[::-1])) < 7


@given(st.integers(1, 70), st.integers(1, 70))
def test_a_written_png_reads_back(width, height):
    pixels = scene(width, height)[..., ::-1]
    assert (frames.decode(encode_png(pixels)) == pixels).all()


def test_a_dim_street_is_no_fault(street):
    assert find_faults(Look(frames.load(street) // 8)) == []
