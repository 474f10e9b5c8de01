"""What the tests of cameras share."""

import json
import os
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np

from benchmarks.server import serving
from tests.helpers import scene, write_model

WHOLE = [[0, 0], [1, 0], [1, 1], [0, 1]]
LEFT = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
RIGHT = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]


def write_cameras(folder, cameras, **more):
    (path := folder / "cameras.yaml").write_text(json.dumps({"cameras": cameras, **more}))
    return path


def numbered(number):
    """A 160x120 frame in which the stub model counts about 60 + `number`, up to 140."""
    pixels = scene(seed=number % 7) / 5
    pixels[56:60], pixels[60:64] = 0, 255  # so that its contrast is left alone
    rest = np.r_[:56, 64:120]
    pixels[rest] += ((60 + number) * 255 / 300 - pixels.mean()) * 120 / len(rest)
    return pixels.round().astype(np.uint8)


def damage(clip, number):
    """A copy of the clip in which this packet has lost its second half."""
    copy = clip.with_stem("damaged")
    with av.open(clip) as source, av.open(copy, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for index, old in enumerate(p for p in source.demux() if p.size):
            packet = av.Packet(bytes(old)[: old.size // 2]) if index == number else old
            packet.pts, packet.dts, packet.time_base = old.pts, old.dts, old.time_base
            packet.stream = stream
            target.mux(packet)
    return copy


@contextmanager
def watching(folder, cameras, **variables):
    """A real server with the stub model, which counts brightness. It logs to `folder`/log."""
    options = (
        "--model",
        write_model(folder / "stub.onnx"),
        "--config",
        write_cameras(folder, cameras),
    )
    env = os.environ | {f"DENSECOUNT_{name.upper()}": str(v) for name, v in variables.items()}
    with (
        (folder / "log").open("wb") as log,
        serving(*map(str, options), env=env, stdout=log, stderr=log) as client,
    ):
        if "api_key" in variables:
            client.headers["Authorization"] = f"Bearer {variables['api_key']}"
        yield client


def status(client, name):
    return next(camera for camera in client.get("/cameras").json() if camera["name"] == name)


@contextmanager
def http_camera(answer):
    """The address of a server on loopback that calls `answer(request)` for each GET."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                answer(self)

        def reply(self, code, body=b"", **headers):
            self.send_response(code)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
