"""A result's sound, kept on disk for the report until the turns are known."""

import base64
import io
import tempfile
from pathlib import Path

import numpy as np
import soundfile as sf

RATE = 16_000
LONGEST_SECONDS = 3 * 3600  # an hour adds about 15 MB to the page
_COMPRESSION = 0.8  # about 25 kbit/s
_PEAK = 0.9


class Clips:
    def __init__(self, talkers: int, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._talkers = talkers

    def add(self, talkers: np.ndarray) -> None:
        self._file.write(talkers.tobytes())

    def of(self, output: int, start: float, end: float) -> str:
        self._file.seek(4 * self._talkers * round(start * RATE))
        data = self._file.read(4 * self._talkers * round((min(end, LONGEST_SECONDS) - start) * RATE))
        track = np.frombuffer(data, np.float32)[output :: self._talkers].copy()
        return mp3(at_full_level(track))

    def close(self) -> None:
        self._file.close()


def at_full_level(audio: np.ndarray) -> np.ndarray:
    audio /= max(audio.max(initial=0), -audio.min(initial=0)) / _PEAK + 1e-20
    return audio


def mp3(track: np.ndarray) -> str:
    sf.write(file := io.BytesIO(), track, RATE, format="MP3", compression_level=_COMPRESSION)
    return data_url("audio/mpeg", file.getvalue())


def data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
