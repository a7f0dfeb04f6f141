"""The two things about a WAV file's header that the decoder does not tell."""

import io
import struct
from typing import BinaryIO

from rtbss.errors import RtbssError

_MOST_CHUNKS = 1000  # before the audio; no real file comes near
_UNKNOWN_SIZE = 0xFFFFFFFF


def is_unfinished(file: BinaryIO) -> bool:
    """Whether `file` is a WAV whose audio goes on past the size in its header, as after a recorder's crash.

    Refuses the layouts that the decoder would misread.
    """
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    kind, _, form = struct.unpack("<4sI4s", file.read(12).ljust(12))
    if kind == b"RIFX":
        raise RtbssError("it is a big-endian WAV (RIFX), which cannot be read reliably: save it as an ordinary WAV")
    if kind not in (b"RIFF", b"RF64", b"BW64") or form != b"WAVE":
        return False
    long_size = 0
    for _ in range(_MOST_CHUNKS):
        header = file.read(8)
        if len(header) < 8:
            break
        name, length = struct.unpack("<4sI", header)
        start, body = file.tell(), file.read(24).ljust(24, b"\0")
        if name == b"ds64":
            long_size = struct.unpack_from("<Q", body, 8)[0]
        elif name == b"fmt ":
            _refuse_padded_samples(body)
        elif name == b"data":
            length = long_size if length == _UNKNOWN_SIZE else length
            return not any(_ends_audio(file, start + length + pad, size) for pad in (length % 2, 0))
        file.seek(start + length + length % 2)
    return False


def _ends_audio(file: BinaryIO, position: int, size: int) -> bool:
    """Whether the file's end, another chunk or an ID3 tag is at `position`."""
    if position + 8 > size:
        return True
    file.seek(position)
    name, length = struct.unpack("<4sI", file.read(8))
    is_chunk = name.rstrip(b" ").replace(b"_", b"").isalnum() and position + 8 + length <= size
    return is_chunk or name in (b"LIST", b"id3 ") or name[:3] in (b"ID3", b"TAG")


def _refuse_padded_samples(description: bytes) -> None:
    tag, channels, _, _, frame_bytes, bits, _, valid_bits = struct.unpack_from("<HHIIHHHH", description)
    if frame_bytes == 4 * channels and (bits == 24 or (tag == 0xFFFE and valid_bits == 24)):
        raise RtbssError("it holds 24-bit samples in 4 bytes, which programs read in different ways: save it as float")
