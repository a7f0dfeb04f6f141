"""What a WAV file's header says, and where its sound really ends."""

import io
import struct
from dataclasses import dataclass, field, replace
from typing import BinaryIO

import numpy as np
import soundfile as sf

from rtbss.audio.files.formats import check_layout
from rtbss.audio.files.markers import Chunks, is_kept
from rtbss.errors import RtbssError

UNKNOWN_SIZE = 0xFFFFFFFF
INTEGERS, FLOATS, _A_LAW, _MU_LAW, _EXTENSIBLE = 1, 3, 6, 7, 0xFFFE
# By the format's tag and the bytes of a sample: libsndfile's name for it.
_SUBTYPES = {
    **{(INTEGERS, size): name for size, name in enumerate(("PCM_U8", "PCM_16", "PCM_24", "PCM_32"), 1)},
    **{(FLOATS, 4): "FLOAT", (FLOATS, 8): "DOUBLE", (_A_LAW, 1): "ALAW", (_MU_LAW, 1): "ULAW"},
}
_MOST_CHUNKS = 1000  # no real file comes near
_LARGEST_KEPT_CHUNK = 1 << 24
# These are no sound even if they are cut short.
_WELL_KNOWN = (
    *(b"iXML", b"LIST", b"bext", b"cue ", b"JUNK", b"junk", b"PAD ", b"FLLR", b"axml", b"_PMX", b"id3 ", b"RIFF"),
    *(b"ID3", b"TAG", b"APETAGEX"),
)
_SEARCHED_BYTES = 1 << 24  # for the end of a run of zeros
_JUDGED_FRAMES = 4096
_LOUDEST_SOUND = 0.2  # mean magnitude. Text and random bytes give 0.25 and more


@dataclass(frozen=True)
class Wav:
    rate: int
    channels: int
    subtype: str | None  # None if it is compressed
    frame_bytes: int
    big_endian: bool
    valid_bits: int
    start: int = 0  # of the samples, in bytes
    stop: int = 0
    chunks: Chunks = field(default_factory=dict)

    def samples(self, data: bytes, kind: str = "float32") -> np.ndarray:
        """(frames, channels)"""
        raw = {"format": "RAW", "subtype": self.subtype, "endian": "BIG" if self.big_endian else "LITTLE"}
        return sf.read(
            io.BytesIO(data), dtype=kind, always_2d=True, samplerate=self.rate, channels=self.channels, **raw
        )[0]


def parse(file: BinaryIO) -> Wav | None:
    """None unless `file` is a WAV."""
    size = file.seek(0, io.SEEK_END)
    kind, form = struct.unpack("4s4x4s", _read(file, 0, 12).ljust(12))
    if kind not in (b"RIFF", b"RIFX", b"RF64", b"BW64") or form != b"WAVE":
        return None
    order, position, long_size = ">" if kind == b"RIFX" else "<", 12, UNKNOWN_SIZE << 31
    described, data, chunks = None, None, {}
    for _ in range(_MOST_CHUNKS):
        if position + 8 > size:
            break
        name, length = struct.unpack(order + "4sI", _read(file, position, 8))
        start = position + 8
        if name == b"ds64":
            long_size = int.from_bytes(_read(file, start + 8, 8), "little")
        elif name == b"fmt " and not described:
            described = _described(_read(file, start, min(length, 28)).ljust(28, b"\0"), order)
        elif name == b"data" and not data:
            length = min(long_size if length == UNKNOWN_SIZE else length, size - start)
            if described and _is_unfinished(file, described, start, length, size):
                length = size - start
            data = start, start + length
        elif order == "<" and length <= min(size - start, _LARGEST_KEPT_CHUNK) and is_kept(name, _read(file, start, 4)):
            chunks[name] = _read(file, start, length)
        position = start + length
        position += length % 2 and not _is_chunk(file, position, size)  # some programs leave out the padding
    if not described or not data:
        raise RtbssError("its WAV header is damaged: check that it plays, and save it again")
    return replace(described, start=data[0], stop=data[1], chunks=chunks)


def _read(file: BinaryIO, start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count)


def _described(body: bytes, order: str) -> Wav:
    tag, channels, rate, _, frame_bytes, bits, _, valid_bits, _, inner_tag = struct.unpack(order + "HHIIHHHHII", body)
    check_layout(rate, channels)
    if tag == _EXTENSIBLE:
        tag, bits = inner_tag & 0xFFFF or inner_tag >> 16, valid_bits or bits
    # Some recorders give a frame's size wrongly. It counts only where it leaves room for the bits.
    size = max(frame_bytes // channels if bits > 16 else 0, (bits + 7) // 8)
    return Wav(rate, channels, _SUBTYPES.get((tag, size)), size * channels, order == ">", bits)


def _is_unfinished(file: BinaryIO, wav: Wav, start: int, length: int, size: int) -> bool:
    """Whether the sound goes on past the `length` in the header, as after a recorder's crash."""
    end = start + length
    if any(_is_chunk(file, end + padding, size) for padding in {0, length % 2}):
        return False
    if not length or wav.subtype is None:
        return not length
    finished = int.from_bytes(_read(file, 4, 4), "big" if wav.big_endian else "little") + 8 == end + length % 2
    if finished and size - end < wav.rate * wav.frame_bytes // 4:  # too little to have been worth a header
        return False
    tail = _read(file, end, _SEARCHED_BYTES)
    zeros = len(tail) - len(tail.lstrip(b"\0"))
    if zeros == len(tail) or _is_chunk(file, end + zeros, size):
        return False
    zeros -= (length + zeros) % wav.frame_bytes
    return _is_sound(wav.samples(_read(file, end + zeros, _JUDGED_FRAMES * wav.frame_bytes)))


def _is_sound(frames: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return bool(len(frames) > 1 and abs(frames).mean() < _LOUDEST_SOUND and np.ptp(frames, axis=0).any())


def _is_chunk(file: BinaryIO, position: int, size: int) -> bool:
    header = _read(file, position, 8)
    fits = position + 8 + min(int.from_bytes(header[4:], "little"), int.from_bytes(header[4:], "big")) <= size
    return header.startswith(_WELL_KNOWN) or (fits and header[:4].rstrip(b" ").replace(b"_", b"").isalnum())
