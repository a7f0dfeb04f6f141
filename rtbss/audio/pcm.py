"""Raw PCM on pipes."""

import os
from collections.abc import Iterator

import numpy as np

from rtbss.audio.formats import SAMPLE_FORMATS
from rtbss.errors import ReaderGoneError, RtbssError

_LARGEST_READ = 1 << 16  # bytes


def read_frames(descriptor: int, sample_format: str) -> Iterator[np.ndarray]:
    """Whole stereo frames, as soon as any have arrived, in their own type."""
    kind = np.dtype(SAMPLE_FORMATS[sample_format][0])
    held = b""
    while arrived := os.read(descriptor, _LARGEST_READ):
        held += arrived
        whole = len(held) // (2 * kind.itemsize) * 2
        yield np.frombuffer(held, kind, whole).reshape(-1, 2)
        held = held[whole * kind.itemsize :]
    if held:
        raise RtbssError(f"the input ended in the middle of a frame: check that it is stereo {sample_format}")


class PcmWriter:
    name = "standard output"

    def __init__(self, descriptor: int, sample_format: str) -> None:
        self._descriptor, self._kind = descriptor, np.dtype(SAMPLE_FORMATS[sample_format][0])
        self.clipped = 0  # samples

    def write(self, frames: np.ndarray) -> None:
        if self._kind.kind == "i":
            self.clipped += int(np.count_nonzero(abs(frames) > 1))
            full = 2.0 ** (8 * self._kind.itemsize - 1)
            frames = np.rint(frames.astype(np.float64) * full).clip(-full, full - 1)
        data = memoryview(frames.astype(self._kind).tobytes())
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except BrokenPipeError:
            raise ReaderGoneError from None
        except OSError as error:
            raise RtbssError(f"cannot write to standard output: {error.strerror}: send it elsewhere") from None

    def sync(self) -> None:
        """A pipe holds nothing to save."""

    def close(self) -> None:
        """The descriptor is not ours to close."""
