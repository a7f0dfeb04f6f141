import pytest
import soundfile as sf
from helpers import RATE, scene
from jack_server import JackServer

from rtbss import separate
from rtbss.stream.rehearsal import rehearse


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """Fills the kernel cache once, so that no command's time limit has to allow for compiling."""
    from rtbss.audio.callbacks import capture_callback, playback_callback

    rehearse("auto")
    separate(scene("room", 8).mixture, RATE)
    capture_callback()
    playback_callback()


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
