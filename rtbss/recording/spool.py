"""A decoded recording in a temporary file, so that it can be read in any order without filling the memory."""

import tempfile
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from rtbss.errors import RtbssError
from rtbss.samples import sane


class Spool:
    def __init__(self, pieces: Iterable[np.ndarray], channels: int, folder: Path, on_piece: Callable[[], None]) -> None:
        """`folder` should be on a disk: the system's temporary folder may itself be in memory."""
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        try:
            for piece in pieces:
                on_piece()
                data = memoryview(sane(piece).tobytes())
                while data:
                    data = data[self._file.write(data) :]
        except OSError as error:
            raise RtbssError(
                f"cannot work in {folder}: {error.strerror}: free some space, or choose another -o"
            ) from None
        self._channels, self._frame_bytes, self._lock = channels, 4 * channels, threading.Lock()
        self._frames = self._file.tell() // self._frame_bytes

    def __len__(self) -> int:
        return self._frames

    def __getitem__(self, part: slice) -> np.ndarray:
        start, stop, _ = part.indices(self._frames)
        with self._lock:
            self._file.seek(start * self._frame_bytes)
            samples = np.fromfile(self._file, np.float32, self._channels * max(stop - start, 0))
        return samples.reshape(-1, self._channels)

    def close(self) -> None:
        self._file.close()
