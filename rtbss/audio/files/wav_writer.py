"""A WAV file whose header is true after every write. It is as plain as can be, and becomes RF64 past 4 GB."""

import struct
from pathlib import Path

import numpy as np

from rtbss.audio.files.formats import SAMPLE_BYTES
from rtbss.audio.files.markers import Chunks
from rtbss.audio.files.pcm import encoded
from rtbss.audio.files.riff import FLOATS, INTEGERS, UNKNOWN_SIZE

_LONG_SIZES = struct.Struct("<QQQ4x")  # of the file and of the data, and the frames


class WavFile:
    def __init__(self, path: Path, rate: int, channels: int, subtype: str, chunks: Chunks, always_rf64: bool) -> None:
        self._subtype, self._always_rf64 = subtype, always_rf64
        self._frame_bytes, self._data_bytes = channels * SAMPLE_BYTES[subtype], 0
        tag, bits = FLOATS if subtype == "FLOAT" else INTEGERS, 8 * SAMPLE_BYTES[subtype]
        description = struct.pack("<HHIIHH", tag, channels, rate, rate * self._frame_bytes, self._frame_bytes, bits)
        self._description = _chunk(b"fmt ", description + bytes(2 * (tag == FLOATS)))  # floats need an extension
        self._markers = b"".join(_chunk(name, body) for name, body in chunks.items())
        self._file = path.open("wb", buffering=0)
        self._start = len(self._header())
        try:
            self._put(0, self._header())
        except OSError:
            self._file.close()
            raise

    def write(self, frames: np.ndarray) -> None:
        data = encoded(frames, self._subtype)
        self._put(self._start + self._data_bytes, data + bytes((self._data_bytes + len(data)) % 2))
        self._data_bytes += len(data)
        self._put(0, self._header())

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def _header(self) -> bytes:
        frames = self._data_bytes // self._frame_bytes
        count = _chunk(b"fact", struct.pack("<I", min(frames, UNKNOWN_SIZE))) if self._subtype == "FLOAT" else b""
        middle = self._description + count + self._markers + b"data"
        size = 4 + 8 + _LONG_SIZES.size + len(middle) + 4 + self._data_bytes + self._data_bytes % 2
        if size < UNKNOWN_SIZE and not self._always_rf64:
            room = _chunk(b"JUNK", bytes(_LONG_SIZES.size))
            return struct.pack("<4sI4s", b"RIFF", size, b"WAVE") + room + middle + struct.pack("<I", self._data_bytes)
        sizes, unknown = _chunk(b"ds64", _LONG_SIZES.pack(size, self._data_bytes, frames)), b"\xff" * 4
        return b"RF64" + unknown + b"WAVE" + sizes + middle + unknown

    def _put(self, position: int, data: bytes) -> None:
        self._file.seek(position)
        left = memoryview(data)
        while left:
            left = left[self._file.write(left) :]


def _chunk(name: bytes, body: bytes) -> bytes:
    return struct.pack("<4sI", name, len(body)) + body + bytes(len(body) % 2)
