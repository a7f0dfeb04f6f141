"""A real JACK server without hardware, and a client that stands in for microphones and loudspeakers."""

import contextlib
import os
import shutil
import subprocess
import time

import numpy as np
import pytest
from helpers import RTBSS, wait_for

NAME = "rtbss-test"  # always the same: JACK has room for only a few names, and killed servers keep theirs


def _jack():
    try:
        import jack
        import sounddevice  # noqa: F401
    except OSError as error:
        missing = str(error)
    else:
        if shutil.which("jackd"):
            jack.set_error_function(lambda _: None)
            return jack
        missing = "jackd not found"
    if os.environ.get("CI"):
        pytest.fail(f"CI must have JACK and PortAudio: {missing}")
    pytest.skip(f"needs JACK and PortAudio: {missing}")


class JackServer:
    def __init__(self, folder, rate=16_000, period=256, synchronous=True):
        self.jack, self.rate, self.period, self._synchronous = _jack(), rate, period, synchronous
        (folder / "alsa.conf").write_text("pcm.default { type null }\n")
        self.environment = os.environ | {
            "JACK_DEFAULT_SERVER": NAME,
            "JACK_NO_START_SERVER": "1",
            "JACK_NO_AUDIO_RESERVATION": "1",
            "ALSA_CONFIG_PATH": str(folder / "alsa.conf"),
        }
        self._studios, self._commands = [], []

    def __enter__(self):
        self.start()
        return self

    def start(self):
        waiting = ["-S", "-t", "2000"] if self._synchronous else []
        command = ["jackd", "-n", NAME, "-R", *waiting, "-d", "dummy", "-r", str(self.rate), "-p", str(self.period)]
        self._process = subprocess.Popen(
            command, env=self.environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_for(self._answers, 20)

    def _answers(self):
        with contextlib.suppress(self.jack.JackError):
            self.client("probe").close()
            return True

    def client(self, name):
        return self.jack.Client(name, no_start_server=True, servername=NAME)

    def studio(self, audio, name="studio", loudspeakers=2):
        self._studios.append(Studio(self.client(name), audio, loudspeakers))
        return self._studios[-1]

    def rtbss(self, *arguments, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        } | options
        self._commands.append(subprocess.Popen([*RTBSS, *map(str, arguments)], env=self.environment, **options))
        return self._commands[-1]

    def kill(self):
        self._process.kill()  # asked politely, it waits 20 s for any client that was killed
        self._process.wait()
        time.sleep(0.2)  # so that no client is closed while its own thread is still learning of the loss
        self.close_studios()

    def close_studios(self):
        while self._studios:
            self._studios.pop().close()

    def __exit__(self, *_):
        self.kill()
        for command in self._commands:
            command.kill()
            command.communicate()


class Studio:
    """Plays `audio` (frames, channels) once something listens, and keeps what it is sent meanwhile."""

    def __init__(self, client, audio, loudspeakers):
        self._client, self.audio, self.position = client, audio, 0
        self.heard = np.full((len(audio), loudspeakers), 0, np.float32)  # a first touch would outlast a period
        self._microphones = [client.outports.register(f"microphone_{k}") for k in range(audio.shape[1])]
        self._loudspeakers = [client.inports.register(f"loudspeaker_{k}") for k in range(loudspeakers)]
        self._started = False
        client.set_process_callback(self._process)
        client.activate()

    def _process(self, frames):
        part = slice(self.position, self.position + frames)
        playing = self.audio[part] if self._started else self.audio[:0]
        for k, port in enumerate(self._microphones):
            port.get_array()[:] = 0
            port.get_array()[: len(playing)] = playing[:, k]
        for k, port in enumerate(self._loudspeakers):
            self.heard[part, k][: len(playing)] = port.get_array()[: len(playing)]
        self.position += len(playing)

    def play(self, seconds=None):
        """Waits for a listener, starts, and returns after that many seconds of audio or at its end."""
        if not self._started:
            wait_for(lambda: self._microphones[-1].number_of_connections)
            time.sleep(0.2)
            self._started = True
        stop = len(self.audio) if seconds is None else seconds * self._client.samplerate
        wait_for(lambda: self.position >= stop, 20 + 2 * stop / self._client.samplerate)

    def start_with(self, other):
        """Both start within a period of each other."""
        wait_for(lambda: all(one._microphones[0].number_of_connections for one in (self, other)))
        self._started = other._started = True

    def record(self):
        """Like `play`, for a program that only plays."""
        self._started = True
        self.play()

    def close(self):
        self._client.close()
