"""`densecount count` on videos and folders."""

import csv
import json
import os
import pty
import subprocess

import av
import pytest

from benchmarks.rtsp import write_clip
from benchmarks.server import DENSECOUNT
from densecount import frames, video
from densecount.errors import DataError
from densecount.footage import shots_of
from tests.cameras import LEFT, damage, numbered, write_cameras
from tests.helpers import CARD, densecount, encode, write_model


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi", ".h264"])
@pytest.mark.parametrize("rate", [0.4, 1, 3, 100])
def test_a_video_is_sampled_on_time(tmp_path, suffix, rate):
    clip = write_clip(tmp_path / f"a{suffix}", map(numbered, range(130)), 20, bf="2")
    with video.open_file(clip) as stream:
        got = [(t, video.pixels_of(frame).mean()) for t, frame in video.sample(stream, rate)]
    assert len(got) == min(130, int(5.16 * rate) + 1)
    for index, (time_s, level) in enumerate(got):
        assert -0.001 < time_s - index / min(rate, 25) < 0.041
        assert level * 300 / 255 - 60 == pytest.approx(25 * time_s, abs=2.5)


def test_a_video_that_is_cut_off_says_so(tmp_path):
    clip = write_clip(tmp_path / "a.mkv", (numbered(n % 100) for n in range(200)))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 3])
    with pytest.raises(DataError, match="cut off"), video.open_file(clip) as stream:
        list(video.sample(stream, 1))


def times(clip):
    with video.open_file(clip) as stream:
        for time_s, _ in video.sample(stream, 1):
            yield round(time_s)


def test_joined_recordings_run_on(tmp_path):
    clip = write_clip(tmp_path / "a.ts", map(numbered, range(75)))
    clip.write_bytes(2 * clip.read_bytes())
    assert list(times(clip)) == [*range(6)]


def test_damaged_frames_are_left_out_and_reported(tmp_path):
    clip = damage(write_clip(tmp_path / "a.ts", map(numbered, range(100))), 25)
    got = []
    with pytest.raises(DataError, match="damaged after"):
        got.extend(times(clip))
    assert got == [0, 2, 3]


def record(path, codec, fps, seconds, **settings):
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, fps, width=160, height=120, **settings)
        for number in range(fps * seconds):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(7 * (number // 7)))))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize("fps", [1, 2])
def test_a_time_lapse_with_reordered_frames_keeps_its_times(tmp_path, fps):
    assert list(times(record(tmp_path / "a.mp4", "libx264", fps, 20))) == [*range(20)]


def test_the_shape_of_pixels_may_change_within_a_video(tmp_path):
    square = record(tmp_path / "a.ts", "libx264", 2, 2, options={"bf": "0"})
    oblong = record(tmp_path / "b.ts", "libx264", 2, 2, options={"x264-params": "sar=2/1"})
    square.write_bytes(square.read_bytes() + oblong.read_bytes())
    widths = [shot.image.shape[1] for shot in shots_of(square, 1)]
    assert (widths[0], widths[-1]) == (160, 320)


def test_a_cut_off_mjpeg_frame_is_left_out_and_reported(tmp_path):
    clip, got = record(tmp_path / "a.avi", "mjpeg", 1, 3, pix_fmt="yuvj420p"), []
    assert list(times(clip)) == [0, 1, 2]
    with pytest.raises(DataError, match="damaged after 1 s"):
        got.extend(times(damage(clip, 1)))
    assert got == [0, 2]


@pytest.fixture
def count(tmp_path):
    model = write_model(tmp_path / "stub.onnx")
    return lambda words: densecount("count", *words.split(), "--model", model, cwd=tmp_path)


def test_a_video_gives_a_series_with_zones_heat_maps_and_a_plot(tmp_path, count):
    pictures = [numbered(n) * (not 25 <= n < 50) for n in range(75)]
    write_clip(tmp_path / "=day.mp4", pictures)
    (tmp_path / "broken.mp4").write_text("no video")
    zones = {"=$a^$": {"polygon": LEFT, "area_m2": 20}}
    write_cameras(tmp_path, {"gate": {"source": "rtsp://a:${UNSET}@b/", "zones": zones}})
    done = count(
        "broken.mp4 =day.mp4 --config cameras.yaml --camera gate --json "
        "--out a.csv --plot a.svg --heatmaps maps"
    )
    assert done.returncode == 1
    assert done.stderr.startswith("error: cannot read the video broken.mp4")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["time_s"] for line in lines] == [0, 1, 2]
    assert [line["count"] for line in lines] == pytest.approx([60, None, 110], abs=2.5)
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert (rows[0]["path"], rows[1]["count"], rows[1]["faults"]) == ("'=day.mp4", "", "dark")
    assert float(rows[2]["'=$a^$.per_m2"]) == lines[2]["zones"]["=$a^$"]["per_m2"]
    assert "=$a^$" in (tmp_path / "a.svg").read_text()
    assert [frames.load(path).shape for path in (tmp_path / "maps").iterdir()] == [
        (120, 160, 3)
    ] * 3


def test_each_video_has_its_own_road_average(tmp_path, count):
    write_clip(tmp_path / "busy.ts", [numbered(120)] * 50)
    damage(write_clip(tmp_path / "a.ts", map(numbered, range(75))), 0)  # its counts begin at 1 s
    road = {"polygon": LEFT, "kind": "road", "length_m": 100, "lanes": 1}
    write_cameras(tmp_path, {"gate": {"zones": {"road": road}}})
    card = CARD.model_copy(update={"objects": "vehicles"})
    write_model(tmp_path / "stub.onnx", metadata=card.to_metadata())
    alone, second = (
        count(f"{clips} --config cameras.yaml --camera gate --json").stdout.splitlines()
        for clips in ("damaged.ts", "busy.ts damaged.ts")
    )
    assert json.loads(alone[0])["time_s"] > 0
    assert second[2:] == alone


def test_a_folder_is_sampled_in_the_order_of_its_numbers(tmp_path, count):
    for number in range(12):
        (tmp_path / f"{number}.png").write_bytes(encode(numbered(number)))
    assert count(". --every 5 --out a.json").returncode == 0
    rows = json.loads((tmp_path / "a.json").read_text())
    assert [row["path"] for row in rows] == ["0.png", "5.png", "10.png"]
    assert count("0.png --plot 0.png").returncode == 2
    assert count(". --plot 3.png").returncode == 2
    assert [count(". --plot plot.png").stdout.count("\n") for _ in range(2)] == [12, 12]


def test_a_terminal_shows_progress_apart_from_the_results(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", map(numbered, range(50)))
    ours, theirs = pty.openpty()
    command, env = [DENSECOUNT, "count", clip, "--json"], os.environ | {"TERM": "xterm"}
    lines = subprocess.check_output(command, stderr=theirs, env=env).splitlines()
    assert [json.loads(line)["time_s"] for line in lines] == [0, 1]
    assert b"counting" in os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
