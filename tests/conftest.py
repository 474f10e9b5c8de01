import pytest
from hypothesis import settings

from benchmarks.server import serving
from tests.helpers import SHARED, TINY, train, write_brt

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip(f"the labelled images are not at {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def street(shared):
    """A real 1024x768 frame with 23 people."""
    return shared / "data/shanghaitech/part_B/test_data/images/IMG_1.jpg"


@pytest.fixture(scope="session")
def client():
    """The real server, with default settings."""
    with serving() as client:
        yield client


@pytest.fixture(scope="session")
def dots(tmp_path_factory):
    return write_brt(tmp_path_factory.mktemp("data") / "dots")


@pytest.fixture(scope="session")
def trained(dots, tmp_path_factory):
    """The best checkpoint of a real, short run on `dots`."""
    return train(TINY.model_copy(update={"steps": 120}), dots, tmp_path_factory.mktemp("run"))
