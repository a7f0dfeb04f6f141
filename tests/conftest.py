import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, scene
from jack_server import JackServer

from rtbss import separate
from rtbss.stream.warmup import warm_up


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two JACK servers would collide, so one worker runs all the tests that start one."""
    for item in items:
        if "server" in item.fixturenames or item.path.name in ("test_live.py", "test_latency.py", "test_examples.py"):
            item.add_marker(pytest.mark.xdist_group("jack"))


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """Fills the kernel cache once, so that no command's time limit has to allow for compiling."""
    from rtbss.audio.devices.callbacks import capture_callback, playback_callback

    warm_up("auto")
    separate(scene("room", 8).mixture, RATE)
    capture_callback()
    playback_callback()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def recording(tmp_path):
    """A file of two people talking for 8 s."""
    path = tmp_path / "talk.wav"
    sf.write(path, scene("room", 8).mixture, RATE, "FLOAT")
    return path


@pytest.fixture
def server(tmp_path):
    with JackServer(tmp_path) as running:
        yield running
