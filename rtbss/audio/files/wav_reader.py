"""The samples of a WAV that is not compressed."""

import threading
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from rtbss.audio.files.formats import PIECE_FRAMES
from rtbss.audio.files.riff import Wav
from rtbss.errors import RtbssError

_PROBES = 64


class WavSamples:
    """(frames, channels) float32, read in slices from any thread."""

    def __init__(self, file: BinaryIO, wav: Wav) -> None:
        self._file, self._wav, self._lock = file, wav, threading.Lock()
        self.are_floats = wav.subtype in ("FLOAT", "DOUBLE")
        self._starts = range(0, len(self), PIECE_FRAMES)
        probed = self._starts[:: len(self._starts) // _PROBES + 1]
        padded = wav.subtype == "PCM_32" and wav.valid_bits == 24
        self._low = padded and _in_low_bytes(
            self._read(slice(start, start + PIECE_FRAMES), "int32") for start in probed
        )

    def __len__(self) -> int:
        return (self._wav.stop - self._wav.start) // self._wav.frame_bytes

    def __getitem__(self, part: slice) -> np.ndarray:
        if self._low:
            return (self._read(part, "int32") << 8).astype(np.float32) / np.float32(2**31)
        return self._read(part, "float32")

    def pieces(self) -> Iterator[np.ndarray]:
        return (self[start : start + PIECE_FRAMES] for start in self._starts)

    def _read(self, part: slice, kind: str) -> np.ndarray:
        (start, stop, _), wav = part.indices(len(self)), self._wav
        with self._lock:
            self._file.seek(wav.start + start * wav.frame_bytes)
            data = self._file.read(size := max(stop - start, 0) * wav.frame_bytes)
        if len(data) < size:
            raise RtbssError("it became shorter while it was read: let it be written to its end first")
        return wav.samples(data, kind)


def _in_low_bytes(pieces: Iterator[np.ndarray]) -> bool:
    """24 bits belong in the high bytes of four, but ALSA's recorder and others put them in the low ones."""
    low_used, high_used = False, False
    for piece in pieces:
        low_used |= bool((piece & 0xFF).any())
        high_used |= bool(((piece >> 24 != 0) & (piece >> 23 != -1)).any())
    return low_used and not high_used
