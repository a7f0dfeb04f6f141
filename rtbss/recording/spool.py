"""A decoded recording in a temporary file, so that it can be read in any order without filling the memory."""

import bisect
import tempfile
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtbss.errors import RtbssError
from rtbss.samples import in_16_bits, sane


class _Piece(NamedTuple):
    start: int  # its first frame
    stop: int
    position: int  # in the file
    steps: np.ndarray | None  # of its integers. It has floats only if 16 bits would lose something


class Spool:
    def __init__(self, pieces: Iterable[np.ndarray], channels: int, folder: Path, on_piece: Callable[[], None]) -> None:
        """`folder` should be on a disk: the system's temporary folder may itself be in memory."""
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._channels, self._lock = channels, threading.Lock()
        self._pieces: list[_Piece] = []
        try:
            for piece in pieces:
                on_piece()
                self._append(sane(piece))
        except OSError as error:
            raise RtbssError(
                f"cannot work in {folder}: {error.strerror}: free some space, or choose another -o"
            ) from None

    def _append(self, frames: np.ndarray) -> None:
        integers, steps = in_16_bits(frames)
        exact = np.array_equal(integers * steps, frames)
        self._pieces.append(_Piece(len(self), len(self) + len(frames), self._file.tell(), steps if exact else None))
        data = memoryview((integers if exact else frames).tobytes())
        while data:
            data = data[self._file.write(data) :]

    def __len__(self) -> int:
        return self._pieces[-1].stop if self._pieces else 0

    def __getitem__(self, part: slice) -> np.ndarray:
        start, stop, _ = part.indices(len(self))
        frames = np.empty((max(stop - start, 0), self._channels), np.float32)
        first, last = (bisect.bisect_left(self._pieces, at, key=lambda piece: piece.stop) for at in (start, stop))
        for piece in self._pieces[first : last + 1]:
            skipped = max(start - piece.start, 0)
            own, kind = (
                frames[piece.start + skipped - start : piece.stop - start],
                np.dtype("f" if piece.steps is None else "h"),
            )
            with self._lock:
                self._file.seek(piece.position + skipped * self._channels * kind.itemsize)
                own[:] = np.fromfile(self._file, kind, own.size).reshape(own.shape)
            if piece.steps is not None:
                own *= piece.steps
        return frames

    def close(self) -> None:
        self._file.close()
