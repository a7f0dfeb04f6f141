"""The samples of a WAV that is not compressed."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from rtbss.audio.files.formats import PIECE_FRAMES
from rtbss.audio.files.riff import Wav

_PROBES = 64


def wav_pieces(file: BinaryIO, wav: Wav) -> Iterator[np.ndarray]:
    starts = range(wav.start, wav.stop - wav.frame_bytes + 1, PIECE_FRAMES * wav.frame_bytes)

    def piece(start: int, kind: str) -> np.ndarray:
        file.seek(start)
        return wav.samples(file.read(min(starts.step, wav.stop - start)), kind)

    padded = wav.subtype == "PCM_32" and wav.valid_bits == 24
    if padded and _in_low_bytes(piece(start, "int32") for start in starts[:: len(starts) // _PROBES + 1]):
        return ((piece(start, "int32") << 8).astype(np.float32) / np.float32(2**31) for start in starts)
    return (piece(start, "float32") for start in starts)


def _in_low_bytes(pieces: Iterator[np.ndarray]) -> bool:
    """24 bits belong in the high bytes of four, but ALSA's recorder and others put them in the low ones."""
    low_used, high_used = False, False
    for piece in pieces:
        low_used |= bool((piece & 0xFF).any())
        high_used |= bool(((piece >> 24 != 0) & (piece >> 23 != -1)).any())
    return low_used and not high_used
