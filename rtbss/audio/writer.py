"""Writes one audio file, whose header is true after every write. The only user of soundfile's private handle."""

import io
import os
from pathlib import Path

import numpy as np
import soundfile as sf

from rtbss.audio.formats import file_type
from rtbss.errors import RtbssError

# Commands from sndfile.h that soundfile does not wrap.
_SET_ADD_PEAK_CHUNK = 0x1050
_SET_UPDATE_HEADER_AUTO = 0x1061
_SET_BROADCAST_INFO = 0x10F1
_RF64_AUTO_DOWNGRADE = 0x1210
_BROADCAST_INFO = np.dtype(
    [
        ("description", "S256"),
        ("originator", "S32"),
        ("originator_reference", "S32"),
        ("origination_date", "S10"),
        ("origination_time", "S8"),
        ("time_reference", "u4", 2),
        ("version", "i2"),
        ("reserved", "S254"),
        ("coding_history_size", "u4"),
        ("coding_history", "S256"),
    ],
    align=True,
)
_LARGEST_WRITE = 65_536  # frames; libsndfile's Vorbis encoder puts each write on the stack


class Writer:
    def __init__(
        self, path: Path, rate: int, channels: int, sample_format: str | None = None, *, name: Path | None = None
    ) -> None:
        """`name` is what the file will be called in the end, if `path` is only where it is made."""
        self.path, self.name = path, name or path
        self.clipped = 0  # samples
        container, subtype = file_type(self.name, sample_format)
        self._limited = subtype != "FLOAT"
        try:
            self._file = sf.SoundFile(os.fsencode(path), "w", rate, channels, subtype, format=container)
        except sf.LibsndfileError as error:
            raise self._failure(error) from None
        if container == "RF64":
            self._command(_RF64_AUTO_DOWNGRADE, self.name.suffix.lower() == ".wav")
            self._command(_SET_ADD_PEAK_CHUNK, False)
            self._command(_SET_UPDATE_HEADER_AUTO, True)

    def set_timecode(self, tags: dict[str, str], scale: float) -> None:
        """Makes a WAV a Broadcast WAV that starts when the one with `tags` does. `scale` is the ratio of the rates."""
        if self._file.format == "RF64" and tags.get("time_reference", "").isdecimal():
            info = np.zeros(1, _BROADCAST_INFO)
            info["time_reference"] = divmod(round(int(tags["time_reference"]) * scale) % 2**64, 2**32)[::-1]
            info["originator"] = b"rtbss"
            for field, tag in (
                ("description", "comment"),
                ("origination_date", "date"),
                ("origination_time", "creation_time"),
            ):
                info[field] = tags.get(tag, "").encode(errors="replace")
            sf._snd.sf_command(self._file._file, _SET_BROADCAST_INFO, sf._ffi.from_buffer(info), info.nbytes)

    def write(self, frames: np.ndarray) -> None:
        if self._limited:
            self.clipped += int(np.count_nonzero(abs(frames) > 1))
            frames = frames.clip(-1, 1)
        try:
            for start in range(0, len(frames), _LARGEST_WRITE):
                self._file.write(frames[start : start + _LARGEST_WRITE])
        except (sf.LibsndfileError, AssertionError) as error:  # soundfile asserts that all was written
            raise self._failure(error) from None

    def sync(self) -> None:
        """Returns once all that was written would survive a power cut."""
        self._file.flush()

    def close(self) -> None:
        try:
            self._file.close()
        except sf.LibsndfileError as error:
            raise self._failure(error) from None

    def _command(self, command: int, on: bool) -> None:
        sf._snd.sf_command(self._file._file, command, sf._ffi.NULL, on)

    def _failure(self, error: Exception) -> RtbssError:
        code = sf._ffi.errno
        cause = os.strerror(code) if code else str(error)
        return RtbssError(f"cannot write {self.name}: {cause}: free some space, or choose another place")


def check_format(path: Path, rate: int, sample_format: str | None) -> None:
    """Refuses, without touching it, a file whose type cannot hold such audio."""
    container, subtype = file_type(path, sample_format)
    try:
        sf.SoundFile(io.BytesIO(), "w", rate, 2, subtype, format=container).close()
    except (ValueError, sf.LibsndfileError):
        wanted = f"{sample_format} samples" if not sf.check_format(container, subtype) else f"audio at {rate} Hz"
        raise RtbssError(f"cannot write {path}: {path.suffix} cannot hold {wanted}: use .wav") from None
