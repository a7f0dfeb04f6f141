"""The one reader of audio files. It decodes in pieces, and opens nothing but the file that it is given."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import av
import numpy as np

from rtbss.audio import riff
from rtbss.errors import RtbssError
from rtbss.settings import checked_rate

MOST_CHANNELS = 64
_PIECE_FRAMES = 16_384


class _File(io.FileIO):
    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """A damaged header can send FFmpeg anywhere. It expects a failure to be returned, not raised."""
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1


class Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        with contextlib.ExitStack() as self._resources, self._explained():
            if path.exists() and not path.is_file():
                raise RtbssError("it is not a regular file: name an audio file")
            file = self._resources.enter_context(_File(path))
            if not file.read(1):
                raise RtbssError("it is empty: name a recording")
            # Without the empty whitelist, a playlist could make FFmpeg open other files or URLs.
            options = {"protocol_whitelist": "none"} | ({"ignore_length": "1"} if riff.is_unfinished(file) else {})
            file.seek(0)
            self._container = av.open(file, "r", container_options=options)
            self._resources.enter_context(self._container)
            if not self._container.streams.audio or self._container.streams.audio[0].codec_context is None:
                raise RtbssError("it holds no sound that can be decoded: name an audio file, or a video with sound")
            self._stream = self._container.streams.audio[0]
            self.rate = checked_rate(self._stream.codec_context.rate, "its sample rate in Hz")
            self.channels: int = self._stream.codec_context.channels
            if not 0 < self.channels <= MOST_CHANNELS:
                raise RtbssError(f"it has {self.channels} channels: keep at most {MOST_CHANNELS}")
            self._resources = self._resources.pop_all()

    @property
    def seconds(self) -> float | None:
        """What the header claims. Only reading to the end tells for sure."""
        return self._container.duration / av.time_base if self._container.duration else None

    @property
    def tags(self) -> dict[str, str]:
        return dict(self._container.metadata)

    def pair(self, channels: Sequence[int] | None) -> list[int]:
        """The columns of the two microphones, from `channels` as users count them."""
        if self.channels == 1:
            remedy = "give a file with a microphone on each channel, or two mono tracks to `rtbss separate --pair`"
            raise RtbssError(f"{self.path} is mono: {remedy}")
        if channels is None and self.channels > 2:
            raise RtbssError(f"{self.path} has {self.channels} channels: choose two, as in --channels 1 2")
        if channels is not None and max(channels) > self.channels:
            raise RtbssError(f"{self.path} has no channel {max(channels)}: choose from 1 to {self.channels}")
        return [0, 1] if channels is None else [channel - 1 for channel in channels]

    def pieces(self) -> Iterator[np.ndarray]:
        """(frames, channels) float32, from the start to the end. Call it once."""
        converter, count = av.AudioResampler("flt", frame_size=_PIECE_FRAMES), 0
        with self._explained():
            for decoded in self._decoded():
                for frame in converter.resample(decoded):
                    count += frame.samples
                    yield frame.to_ndarray().reshape(-1, self.channels)
            if not count:
                raise RtbssError("it holds no samples: name a recording")

    def _decoded(self) -> Iterator[av.AudioFrame | None]:
        for frame in self._frames():
            if (frame.sample_rate, frame.layout.nb_channels) != (self.rate, self.channels):
                raise RtbssError("its rate or channels change part of the way through: convert it to WAV first")
            frame.pts = None  # the samples are taken as they come, whatever times they claim
            yield frame
        yield None

    def _frames(self) -> Iterator[av.AudioFrame]:
        """A recording may be cut in its last packet, and joined MP3s have tags between them. Neither is damage."""
        failure = None
        for packet in self._container.demux(self._stream):
            if failure and packet.size:
                raise failure
            try:
                yield from packet.decode()
            except av.InvalidDataError as error:
                failure = None if bytes(packet).startswith((b"ID3", b"TAG")) else error

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except RtbssError as error:
            raise RtbssError(f"cannot read {self.path}: {error}") from None
        except av.FFmpegError as error:
            cause = f"it is damaged or not audio ({error.strerror})"
            raise RtbssError(f"cannot read {self.path}: {cause}: check that it plays, and save it again") from None
        except OSError as error:
            raise RtbssError(f"cannot read {self.path}: {error.strerror}: check the name and permissions") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()


def read_whole(path: Path) -> tuple[np.ndarray, int]:
    """(frames, channels) and the rate."""
    with Reader(path) as reader:
        return np.concatenate(list(reader.pieces())), reader.rate
