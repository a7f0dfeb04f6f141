"""Raw PCM on pipes."""

import os
from collections.abc import Iterator

import numpy as np

from rtbss.audio.files.formats import SAMPLE_BYTES, SAMPLE_FORMATS
from rtbss.audio.files.stdout import is_closed_pipe
from rtbss.errors import ReaderGoneError, RtbssError

_LARGEST_READ = 1 << 16  # bytes


def encoded(frames: np.ndarray, subtype: str) -> bytes:
    if subtype == "FLOAT":
        return frames.astype("<f4", copy=False).tobytes()
    size = SAMPLE_BYTES[subtype]
    full = 2.0 ** (8 * size - 1)
    steps = np.rint(frames.astype(np.float64) * full).clip(-full, full - 1).astype("<i2" if size == 2 else "<i4", "C")
    return (steps.view(np.uint8).reshape(-1, 4)[:, :3] if size == 3 else steps).tobytes()


def _decoded(data: bytes, subtype: str) -> np.ndarray:
    if subtype == "PCM_24":
        return np.pad(np.frombuffer(data, np.uint8).reshape(-1, 3), ((0, 0), (1, 0))).view("<i4")
    return np.frombuffer(data, "<f4" if subtype == "FLOAT" else f"<i{SAMPLE_BYTES[subtype]}")


def read_frames(descriptor: int, sample_format: str, channels: int) -> Iterator[np.ndarray]:
    """Whole frames, as soon as any have arrived, as floats or as integers that fill their type."""
    subtype, held = SAMPLE_FORMATS[sample_format], b""
    while arrived := os.read(descriptor, _LARGEST_READ):
        held += arrived
        whole = len(held) - len(held) % (channels * SAMPLE_BYTES[subtype])
        yield _decoded(held[:whole], subtype).reshape(-1, channels)
        held = held[whole:]
    if held:
        raise RtbssError(
            f"the input ended in the middle of a frame: check that it is {channels} channels of {sample_format}"
        )


class PcmWriter:
    name = "standard output"

    def __init__(self, descriptor: int, sample_format: str) -> None:
        self._descriptor, self._subtype = descriptor, SAMPLE_FORMATS[sample_format]
        self.bounded = self._subtype != "FLOAT"  # by full scale

    def write(self, frames: np.ndarray) -> None:
        data = memoryview(encoded(frames, self._subtype))
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            if is_closed_pipe(error):
                raise ReaderGoneError from None
            raise RtbssError(f"cannot write to standard output: {error.strerror}: send it elsewhere") from None

    def sync(self) -> None:
        """A pipe holds nothing to save."""

    def close(self) -> None:
        """The descriptor is not ours to close."""
