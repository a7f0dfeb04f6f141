"""What an editor finds beside the sound in a WAV: the timecode, the cue markers and their labels, and iXML."""

import struct

Chunks = dict[bytes, bytes]  # bodies, by name

# EBU Tech 3285: description, originator, its reference, date and time, timecode, version, UMID, loudness, reserved.
_BROADCAST = struct.Struct("<256s32s32s18sQH64s10s180x")
_NO_LOUDNESS = b"\xff\x7f" * 5
_CUE = struct.Struct("<II12sI")  # number, position, where the data chunk is, frame


def is_kept(name: bytes, opening: bytes) -> bool:
    return name in (b"bext", b"iXML", b"cue ") or (name, opening) == (b"LIST", b"adtl")


def from_tags(tags: dict[str, str]) -> Chunks:
    """For a Broadcast WAV that was saved as another type."""
    if not tags.get("time_reference", "").isdecimal():
        return {}
    comment, date, time = (tags.get(name, "").encode(errors="replace") for name in ("comment", "date", "creation_time"))
    return {b"bext": _broadcast(comment, date[:10].ljust(10, b"\0") + time, int(tags["time_reference"]))}


def timecode(chunks: Chunks) -> int | None:
    """In frames since midnight."""
    return _fields(chunks[b"bext"])[4] if b"bext" in chunks else None


def for_result(chunks: Chunks, ratio: float) -> Chunks:
    """For other sound with the same timing, at `ratio` times the rate."""
    kept: Chunks = {name: chunks[name] for name in (b"bext", b"iXML", b"cue ", b"LIST") if name in chunks}
    if b"bext" in kept:
        description, _, _, when, start, *_ = _fields(kept[b"bext"])
        kept[b"bext"] = _broadcast(description, when, round(start * ratio))
    if b"cue " in kept:
        kept[b"cue "] = _scaled_cues(kept[b"cue "], ratio)
    if b"LIST" in kept:
        kept[b"LIST"] = _scaled_regions(kept[b"LIST"], ratio)
    return kept


def _fields(broadcast: bytes) -> tuple:
    return _BROADCAST.unpack_from(broadcast.ljust(_BROADCAST.size, b"\0"))


def _broadcast(description: bytes, when: bytes, start: int) -> bytes:
    return _BROADCAST.pack(description, b"rtbss", b"", when, start % 2**64, 2, b"", _NO_LOUDNESS)


def _scaled(frame: int, ratio: float) -> int:
    return min(round(frame * ratio), 2**32 - 1)


def _scaled_cues(body: bytes, ratio: float) -> bytes:
    count = min(int.from_bytes(body[:4], "little"), len(body[4:]) // _CUE.size)
    return count.to_bytes(4, "little") + b"".join(
        _CUE.pack(number, _scaled(position, ratio), place, _scaled(frame, ratio))
        for number, position, place, frame in _CUE.iter_unpack(body[4 : 4 + count * _CUE.size])
    )


def _scaled_regions(body: bytes, ratio: float) -> bytes:
    """Among the labels, each `ltxt` holds a marker's length."""
    scaled, position = bytearray(body), 4
    while position + 16 <= len(body):
        name, length, frames = struct.unpack_from("<4sI4xI", body, position)
        if name == b"ltxt":
            struct.pack_into("<I", scaled, position + 12, _scaled(frames, ratio))
        position += 8 + length + length % 2
    return bytes(scaled)
