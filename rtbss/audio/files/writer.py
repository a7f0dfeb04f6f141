"""Writes one audio file, of the type that its name asks for."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile as sf

from rtbss.audio.files.formats import file_type
from rtbss.audio.files.markers import Chunks
from rtbss.audio.files.wav_writer import WavFile
from rtbss.errors import RtbssError

_LARGEST_WRITE = 65_536  # frames; libsndfile's Vorbis encoder puts each write on the stack
_MOST_CHANNELS = {"FLAC": 8, "MP3": 2, "OGG": 2}  # Ogg takes more for surround sound, which it reorders and filters


class Writer:
    def __init__(
        self,
        path: Path,
        rate: int,
        channels: int,
        sample_format: str | None = None,
        *,
        name: Path | None = None,
        chunks: Chunks | None = None,
    ) -> None:
        """`name` is what the file is called in the end, if `path` is only where it is made. A WAV gets `chunks`."""
        self.path, self.name = path, name or path
        container, subtype = file_type(self.name, sample_format)
        self.bounded = subtype != "FLOAT"  # by full scale
        with self._explained():
            if container == "RF64":
                self._file = WavFile(path, rate, channels, subtype, chunks or {}, self.name.suffix.lower() == ".rf64")
            else:
                # On Windows, libsndfile reads bytes in the ANSI code page. Elsewhere only bytes hold every name.
                place = str(path) if sys.platform == "win32" else os.fsencode(path)
                self._file = sf.SoundFile(place, "w", rate, channels, subtype, format=container)

    def write(self, frames: np.ndarray) -> None:
        frames = frames.clip(-1, 1) if self.bounded else frames
        with self._explained():
            for start in range(0, len(frames), _LARGEST_WRITE):
                self._file.write(frames[start : start + _LARGEST_WRITE])

    def sync(self) -> None:
        """Returns once all that was written would survive a power cut."""
        with self._explained():
            if isinstance(self._file, WavFile):
                _sync(self._file.fileno())
            else:
                self._file.flush()

    def close(self) -> None:
        with self._explained():
            self._file.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sf.LibsndfileError, AssertionError) as error:  # soundfile asserts that all was written
            code = error.errno if isinstance(error, OSError) else sf._ffi.errno
            cause = os.strerror(code) if code else str(error)
            raise RtbssError(f"cannot write {self.name}: {cause}: free some space, or choose another place") from None


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # whose fsync leaves the data in the drive's cache
        import fcntl

        with contextlib.suppress(OSError):  # a network disk cannot
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # it is a device, with nothing to save
            raise


def check_format(path: Path, rate: int, channels: int, sample_format: str | None) -> None:
    """Refuses, without touching it, a file whose type cannot hold such audio."""
    container, subtype = file_type(path, sample_format)
    if channels > _MOST_CHANNELS.get(container, channels):
        raise RtbssError(f"cannot write {path}: {path.suffix} cannot hold {channels} separate channels: use .wav")
    try:
        sf.SoundFile(io.BytesIO(), "w", rate, channels, subtype, format=container).close()
    except ValueError, sf.LibsndfileError:
        wanted = f"{sample_format} samples" if not sf.check_format(container, subtype) else f"audio at {rate} Hz"
        raise RtbssError(f"cannot write {path}: {path.suffix} cannot hold {wanted}: use .wav") from None
