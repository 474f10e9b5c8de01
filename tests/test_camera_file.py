import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from densecount.camera_file import load_cameras
from densecount.errors import ConfigError

CLEAN = """cameras:
  Süd 2:
    source: rtsp://admin:hunter2@camera.example/stream
    expire_s: 30
    masks: [[[0.8, 0], [1, 0], [1, 0.2], [0.8, 0.2]]]
    zones:
      edge: {polygon: [[0, 0.5], [1, 0.5], [1, 1], [0, 1]], area_m2: 40, kind: platform}
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "cameras.yaml"

    def load(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_cameras(path, sources=True)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("  ", "\xa0 ").replace(": ", ":\xa0").replace("\n", "\xa0\n"),
        CLEAN.replace("\n", "  \r"),
        CLEAN.replace("zones", "Zones").replace("kind: platform", "KIND: Platform"),
        CLEAN.replace("rtsp:", "RTSP:").replace("40", '"40.0"'),
        "---\n# a comment\n" + CLEAN + "    calibration:\n",
        CLEAN.replace("    expire_s: 30", "    <<: [{expire_s: 3e1}, {expire_s: 5}]"),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(load, saved):
    assert load(saved) == load(CLEAN)


def test_a_shipped_models_name_matches_in_any_case(load):
    assert load("cameras: {a: {model: Vehicles}}").cameras["a"].model == "vehicles"


def test_names_stay_as_they_are_typed(load):
    assert [*load("cameras: {010: , no: , 1.10: , 12:30: }").cameras] == [
        "010",
        "no",
        "1.10",
        "12:30",
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("expire_s", "expires", "line 4: cameras.Süd 2.expires: unknown key"),
        (
            "[1, 1], [0, 1]",
            "[0, 1], [1, 1]",
            "line 7: cameras.Süd 2.zones.edge.polygon: .* crosses",
        ),
        ("[1, 1], [0, 1]", "[0.5, 0.5]", "zones.edge.polygon: .* no area"),
        ("[1, 0.2]", "[1920, 216]", r"line 5: .*masks.0.2: .* from 0 to 1"),
        ("[1, 0.2]", "[1, 0,2]", "masks.0.2"),
        ("40,", "0,", "area_m2"),
        ("40,", "nan,", "area_m2"),
        ("40,", "40,5,", "edge.5: unknown key"),
        ("platform", "road", "length_m and lanes"),
        ("kind: platform", "levels: [1, 2, 2, 3, 4]", "five rising"),
        ("expire_s: 30", "rate: 0.01", "expire_s must span"),
        ("expire_s: 30", "zones: {}", "line 6: .* twice"),
        ("    expire_s", "\texpire_s", "line 4: not valid YAML"),
        ("hunter2", "hunter2#1", "%23"),
        ("hunter2", "1/hunter2", "%2F"),
        ("hunter2", "${UNSET_PASSWORD}", "UNSET_PASSWORD is not set"),
        ("rtsp://", "ftp://", "must start with"),
        ("rtsp://", "", "neither a URL nor"),
        ("source: rtsp", 'source: "rtsp', "not valid YAML"),
        ("/stream", "/stream: x", "line 3"),
        (
            "source: rtsp://admin:hunter2@camera.example/stream",
            "rtsp://a:hunter2@b: 1",
            "unknown key",
        ),
        (CLEAN, "cameras: {a: {source: rtsp://a:b,hunter2,c@d}}", "quotes round a URL"),
        (CLEAN, "", "is empty"),
        (CLEAN, "[" * 5000, "too deep"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_place_and_no_password(load, old, new, message):
    with pytest.raises(ConfigError, match=message) as error:
        load(CLEAN.replace(old, new))
    assert "hunter2" not in str(error.value)


def test_another_encoding_is_named(load):
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        load(CLEAN.encode("cp1252"))


def test_aliases_cannot_blow_up(load):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else '0'] * 10)}]" for n in range(12)]
    with pytest.raises(ConfigError, match="too large"):
        load("\n".join(lines))


def test_a_password_may_come_from_a_variable(load, monkeypatch):
    monkeypatch.setenv("PASSWORD", "a/b#c")
    cameras = load(CLEAN.replace("hunter2", "${PASSWORD}"))
    assert "admin:a%2Fb%23c@" in cameras.cameras["Süd 2"].source.get_secret_value()
    assert "a%2Fb" not in repr(cameras)


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text("[]{}:,-#&*!|>'\" \n0a", max_size=3))
def test_any_slip_loads_or_is_a_config_error(load, at, cut, typed):
    with contextlib.suppress(ConfigError):
        assert len(load(CLEAN[:at] + typed + CLEAN[at + cut :]).cameras) <= 3
