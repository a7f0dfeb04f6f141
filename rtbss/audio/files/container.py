"""A file opened by FFmpeg, which learns its type from its bytes alone and can open nothing else."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

_MOST_ZEROS = 1 << 25  # bytes in a row that hold no packet: the rest is space that a recorder had set aside


class _File:
    """It has no `name`, or FFmpeg would trust the extension, and search all of a file that holds nothing."""

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self.zeros = 0

    def read(self, count: int) -> bytes:
        data = self._file.read(count) if self.zeros < _MOST_ZEROS else b""
        self.zeros += 0 if data.strip(b"\0") else len(data)
        return data

    def tell(self) -> int:
        return self._file.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """A damaged header can send FFmpeg anywhere. It expects a failure to be returned, not raised."""
        try:
            return self._file.seek(offset, whence)
        except OSError:
            return -1


class Container:
    def __init__(self, path: Path) -> None:
        with contextlib.ExitStack() as opened:
            self._file = _File(opened.enter_context(io.FileIO(path)))
            # Without the empty whitelist, a playlist could make FFmpeg open other files or URLs.
            options = {"protocol_whitelist": "none"}
            self.media: InputContainer = av.open(self._file, "r", container_options=options)
            opened.enter_context(self.media)
            self._opened = opened.pop_all()

    @property
    def picture_start(self) -> float | None:
        """In seconds. A cover is no picture."""
        moving = [one for one in self.media.streams.video if not one.disposition & Disposition.attached_pic]
        starts = (
            float(one.start_time * one.time_base) for one in moving if one.time_base and one.start_time is not None
        )
        return min(starts, default=None)

    def packets(self, stream: Stream) -> Iterator[av.Packet]:
        for packet in self.media.demux(stream):
            if self._file.zeros < _MOST_ZEROS:
                self._file.zeros = 0
            yield packet

    def close(self) -> None:
        self._opened.close()
