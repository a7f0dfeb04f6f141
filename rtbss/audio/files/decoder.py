"""One audio stream of a container, decoded onto its timeline: what is missing or damaged becomes silence."""

import contextlib
import functools
import math
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from rtbss.audio.files.container import Container
from rtbss.audio.files.formats import PIECE_FRAMES, check_layout
from rtbss.errors import RtbssError

_JITTER_SECONDS = 0.05  # of timestamps: Vorbis's are off by half a block, and a screen recorder's by a buffer
_LONGEST_GAP_SECONDS = 3600
_NEW_CLOCK_SECONDS = 10  # a longer jump back is a recording joined on, as is one forward in a broadcast stream
_BROADCAST = "mpegts", "mpeg"
_UNTIMED = "mp3", "aac"  # FFmpeg makes up their timestamps by counting packets
_MOST_BAD_PACKETS = 200  # in a row
_MOST_STRANGE_PACKETS = 4  # damage can look like the header of another format
_FIRST_PACKET_BYTES = 4096


class _Decoded(NamedTuple):
    frame: av.AudioFrame
    packet_bytes: int
    bad_bytes: int  # just before it, that could not be decoded


class Decoder:
    def __init__(self, path: Path, index: int) -> None:
        """`index` counts the audio streams, from 0."""
        self.container, self._path = Container(path), path
        self._stream = self.container.media.streams.audio[index]
        if self._stream.codec_context.name == "flac":  # or a broken packet could be played as noise
            self._stream.codec_context.options = {"err_detect": "crccheck+explode"}
        self.rate: int = self._stream.codec_context.rate
        self.channels: int = self._stream.codec_context.channels
        self.is_lossy = not self._stream.codec_context.codec.lossless
        self.holes: list[tuple[float, float]] = []  # where silence was filled in, and how much, in seconds
        self._good_packets = 0

    @functools.cached_property
    def _opening(self) -> tuple[list[_Decoded], Iterator[_Decoded]]:
        check_layout(self.rate, self.channels)
        frames = self._frames()
        return [first] if (first := next(frames, None)) else [], frames

    @property
    def start(self) -> float:
        """The time of the first sample, in seconds."""
        return next((one.frame.time or 0 for one in self._opening[0]), 0)

    def pieces(self, origin: float, rate: int) -> Iterator[np.ndarray]:
        """(frames, channels) float32 at `rate`, from the time `origin` on. All but the last have one length."""
        converter = av.AudioResampler("flt", rate=rate, frame_size=PIECE_FRAMES)
        for decoded in chain(self._in_time(origin), [None]):
            for frame in converter.resample(decoded):
                yield frame.to_ndarray().reshape(-1, self.channels)

    def _in_time(self, origin: float) -> Iterator[av.AudioFrame]:
        done, kind = 0, self.container.media.format.name
        for frame, packet_bytes, bad_bytes in chain(*self._opening):
            late = 0 if frame.time is None else frame.time - origin - done / self.rate
            if kind in _UNTIMED:
                late = self._lost_packets(bad_bytes / packet_bytes) * frame.samples / self.rate if done else 0
            elif late < -_NEW_CLOCK_SECONDS or (kind in _BROADCAST and done and late > _NEW_CLOCK_SECONDS):
                origin, late = origin + late, 0
            if late > _LONGEST_GAP_SECONDS:
                raise RtbssError("its timestamps jump by over an hour: convert it to WAV first")
            if (gap := round(late * self.rate)) > 0 and (bad_bytes or not done or late > _JITTER_SECONDS):
                if done:
                    self.holes.append((done / self.rate, late))
                yield from _silence(frame, gap)
                done += gap
            done, frame.pts = done + frame.samples, None
            yield frame

    def _frames(self) -> Iterator[_Decoded]:
        bad_packets = bad_bytes = strangers = 0
        for packet in self.container.packets(self._stream):
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                frames = None
            if frames and (frames[0].sample_rate, frames[0].layout.nb_channels) != (self.rate, self.channels):
                frames, strangers = None, strangers + 1
            if strangers > _MOST_STRANGE_PACKETS:
                raise RtbssError("its rate or channels change part of the way through: convert it to WAV first")
            if bad_packets > _MOST_BAD_PACKETS:
                raise RtbssError("a long part of it is damaged: check that it plays, and save it again")
            if frames is not None:
                self._good_packets += packet.size > 0
            elif not bytes(packet).startswith((b"ID3", b"TAG")):  # joined MP3s have tags between them
                bad_packets, bad_bytes = bad_packets + 1, bad_bytes + packet.size
            for frame in frames or ():
                yield _Decoded(frame, packet.size or 1, bad_bytes)
                bad_packets = bad_bytes = strangers = 0

    def _lost_packets(self, by_size: float) -> int:
        """At one broken place. The bytes that are left of them give only the least that it can be."""
        return math.ceil(by_size) if not by_size or self._counted_loss is None else self._counted_loss

    @functools.cached_property
    def _counted_loss(self) -> int | None:
        """The packets lost at each broken place of an MP3 whose encoder noted how many it wrote."""
        with self._path.open("rb") as file:
            tag = file.read(10)
            file.seek(sum(byte << 7 * (3 - n) for n, byte in enumerate(tag[6:])) if tag.startswith(b"ID3") else 0)
            note = re.search(rb"(?s)(?:Xing|Info)\0\0\0[\1\3\7\17](....)", file.read(_FIRST_PACKET_BYTES))
        if not note:
            return None
        with contextlib.closing(Decoder(self._path, 0)) as again:
            places = sum(one.bad_bytes > 0 for one in again._frames())
        lost = round((int.from_bytes(note[1]) - again._good_packets) / max(places, 1))
        return lost if 0 < lost <= _MOST_BAD_PACKETS else None  # more is rather a cut end

    def close(self) -> None:
        self.container.close()


def _silence(like: av.AudioFrame, count: int) -> Iterator[av.AudioFrame]:
    for start in range(0, count, PIECE_FRAMES):
        frame = av.AudioFrame(like.format.name, like.layout, min(count - start, PIECE_FRAMES))
        frame.sample_rate = like.sample_rate
        for plane in frame.planes:
            plane.update((b"\x80" if like.format.name.startswith("u8") else b"\0") * plane.buffer_size)
        yield frame
