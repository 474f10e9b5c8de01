"""Cameras with a source: a real RTSP server, and HTTP cameras on loopback."""

import base64
import hashlib
import itertools
import re
import signal
import threading
import time

import av
import pytest

from benchmarks.rtsp import PASSWORD, rtsp_camera, write_clip
from benchmarks.server import free_port, metric
from densecount import video
from service.packets import LazyDecoder
from tests.cameras import damage, http_camera, numbered, status, watching
from tests.helpers import encode, program, wait_for


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", map(numbered, range(50)))


def jpeg(number):
    return encode(numbered(number % 100), "JPEG")


def counting(client, name):
    camera = status(client, name)
    return camera["count"] is not None and not camera["faults"]


def frames_counted(client):
    return metric(client, "stage_duration_seconds_count", stage="inference")


def test_rtsp_stalls_dies_and_recovers_while_passwords_stay_secret(clip, tmp_path):
    program("mediamtx")
    port, quick = free_port(), {"rate": 5, "timeout_s": 3, "expire_s": 2}
    with rtsp_camera(clip, port) as (url, server):
        cameras = {
            "good": {"source": url, **quick},
            "down": {"source": url.replace(str(port), str(free_port())), **quick},
            "wrong": {"source": url.replace(PASSWORD, f"not-{PASSWORD}"), **quick},
        }
        with watching(tmp_path, cameras) as client:
            wait_for(lambda: counting(client, "good"))
            assert 58 < status(client, "good")["count"] < 112
            wait_for(lambda: "offline" in status(client, "down")["faults"])
            began, before = time.monotonic(), frames_counted(client)
            wait_for(lambda: frames_counted(client) >= before + 10)
            assert 1.4 < time.monotonic() - began < 5

            server.send_signal(signal.SIGSTOP)  # its sockets stay open
            wait_for(lambda: status(client, "good")["faults"] == ["silent", "offline"], 15)
            assert metric(client, "objects") is None
            server.send_signal(signal.SIGCONT)
            wait_for(lambda: counting(client, "good"))

            server.kill()
            server.wait()
            wait_for(lambda: "offline" in status(client, "good")["faults"])
            with rtsp_camera(clip, port) as (_, server):
                wait_for(lambda: counting(client, "good"))
                shown = "".join(client.get(path).text for path in ("/cameras", "/metrics"))
                server.send_signal(signal.SIGSTOP)
                client.process.terminate()
                assert client.process.wait(2.5) == 0  # before any read has timed out
    log = (tmp_path / "log").read_text()
    assert "401" in log
    assert PASSWORD not in log + shown


def mjpeg(request, flowing, with_length=True):
    request.reply(200, Content_Type="multipart/x-mixed-replace; boundary=--frame")
    for number in itertools.count():
        flowing.wait(60)
        length = b"Content-Length: %d\r\n" % len(jpeg(number)) * with_length
        head = b"--frame\r\nContent-Type: image/jpeg\r\n" + length
        request.wfile.write(head + b"\r\n" + jpeg(number) + b"\r\n")
        time.sleep(0.04)


def digest_is_right(header):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    f = dict(re.findall(r'(\w+)="?([^",]+)', header))
    secret = md5("admin", "cam", "p@ss/word")
    return f and f["response"] == md5(
        secret, "n", f["nc"], f["cnonce"], "auth", md5("GET", f["uri"])
    )


def test_each_kind_of_source_is_counted_and_a_stalled_one_recovers(clip, tmp_path):
    always, flowing, numbers, paths = threading.Event(), threading.Event(), itertools.count(), set()
    always.set()
    flowing.set()

    def answer(request):
        paths.add(path := request.path.split("?")[0])
        given = request.headers.get("Authorization", "")
        if path == "/basic" and given != "Basic " + base64.b64encode(b"admin:p@ss/word").decode():
            request.reply(401, WWW_Authenticate='Basic realm="cam"')
        elif path == "/digest" and not digest_is_right(given):
            request.reply(401, WWW_Authenticate='Digest realm="cam", nonce="n", qop="auth"')
        elif path == "/moved":
            request.reply(302, Location="/elsewhere")
        elif path in ("/mjpeg", "/bare"):
            mjpeg(request, flowing if path == "/mjpeg" else always, path == "/mjpeg")
        else:
            body = jpeg(next(numbers))
            request.reply(200, body[:900] if path == "/cut" else body, Content_Type="image/jpeg")

    with http_camera(answer) as address:
        names = "basic", "digest", "mjpeg", "bare", "moved", "cut"
        sources = {name: f"http://admin:p@ss%2Fword@{address}/{name}?pwd=p%40ss" for name in names}
        sources["file"] = str(clip)
        quick = {"rate": 4, "timeout_s": 2, "expire_s": 2}
        with watching(tmp_path, {n: {"source": s, **quick} for n, s in sources.items()}) as client:
            for name in ("basic", "digest", "mjpeg", "bare", "file"):
                wait_for(lambda name=name: counting(client, name))
            flowing.clear()
            wait_for(lambda: status(client, "mjpeg")["faults"] == ["silent", "offline"], 15)
            assert counting(client, "bare")
            assert counting(client, "file")  # which has begun again
            flowing.set()
            wait_for(lambda: counting(client, "mjpeg"))
            assert status(client, "cut")["count"] is status(client, "moved")["count"] is None
            wait_for(
                lambda: "no usable frame: the image is damaged" in (tmp_path / "log").read_text()
            )
            assert metric(client, "frames_dropped_total", camera="cut", reason="damaged") > 0
            assert client.post("/count", content=f"http://{address}/asked").status_code == 415
    assert paths == {f"/{name}" for name in names}
    assert not re.search("p(@|%40)ss", (tmp_path / "log").read_text())


class Spy:
    def __init__(self, codec):
        self.codec, self.decoded, self.flush_buffers = codec, 0, codec.flush_buffers
        self.name = codec.name

    def decode(self, packet):
        self.decoded += packet is not None
        return self.codec.decode(packet)


@pytest.mark.parametrize(
    ("key_every", "b_frames", "rate", "most_decoded"),
    [
        (25, 0, 1, 8),
        (25, 2, 1, 8),
        (10, 0, 1, 8),
        (50, 0, 1, 110),
        (25, 2, 5, 200),
        (200, 0, 1, 200),
    ],
)
def test_only_what_a_count_needs_is_decoded(tmp_path, key_every, b_frames, rate, most_decoded):
    pictures = (numbered(number // 2) for number in range(200))
    clip = write_clip(tmp_path / "a.mp4", pictures, key_every, bf=str(b_frames))
    with av.open(clip) as file:
        decoder, due, taken = LazyDecoder(spy := Spy(file.streams.video[0].codec_context)), 0, 0
        for number, packet in enumerate(p for p in file.demux() if p.size):
            decoder.add(packet, now := number / 25)
            if decoder.is_time(now, due, 0.6 / rate):
                shown = video.pixels_of(decoder.newest()).mean() * 300 / 255 - 60
                assert shown == pytest.approx(number / 2, abs=3.5)  # the newest picture
                due, taken = due + 1 / rate, taken + 1
    assert 8 * rate - 1 <= taken <= 8 * rate + 1
    assert spy.decoded <= most_decoded + 1


def seconds_with_a_picture(clip, skipped=0):
    with av.open(clip) as file:
        decoder = LazyDecoder(file.streams.video[0].codec_context)
        for number, packet in [*enumerate(p for p in file.demux() if p.size)][skipped:]:
            decoder.add(packet, number / 25)
            if number % 25 == 20 and decoder.newest():
                yield number // 25


def test_nothing_is_counted_between_damage_and_the_next_key_frame(tmp_path):
    clip = write_clip(tmp_path / "a.ts", map(numbered, range(125)), 50)
    assert list(seconds_with_a_picture(damage(clip, 50))) == [0, 1, 4]


def test_a_camera_with_intra_refresh_is_counted(tmp_path):
    pictures = (numbered(number // 2) for number in range(200))
    clip = write_clip(tmp_path / "a.ts", pictures, **{"intra-refresh": "1"})
    assert {5, 6, 7} <= set(seconds_with_a_picture(clip, skipped=10))


def test_a_still_scene_is_not_frozen_between_key_frames(tmp_path):
    clips = {
        name: write_clip(tmp_path / f"{name}.mp4", [numbered(0)] * 250, every, qp="20")
        for name, every in {"still": 250, "frozen": 5}.items()
    }
    cameras = {name: {"source": str(c), "rate": 5, "frozen_s": 1.5} for name, c in clips.items()}
    with watching(tmp_path, cameras) as client:
        wait_for(lambda: status(client, "frozen")["faults"] == ["frozen"])
        assert counting(client, "still")
