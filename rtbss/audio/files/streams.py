"""Which of a file's audio streams hold the microphones."""

import contextlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from av.audio.stream import AudioStream
from av.stream import Disposition

from rtbss.audio.files.decoder import Decoder
from rtbss.audio.files.formats import PIECE_FRAMES
from rtbss.errors import RtbssError

_HEARD_SECONDS = 60
_SAME = 1e-3  # of the power: a codec leaves this much between two copies of one signal
_SILENT = 1e-10  # -100 dBFS


class Source(NamedTuple):
    stream: int  # among the audio streams, from 0
    columns: slice = slice(None)


class _Heard(NamedTuple):
    source: Source
    one_signal: bool
    silent: bool


def choose(path: Path, streams: Sequence[AudioStream], wanted: Sequence[int] | None) -> list[Source]:
    """`wanted` are numbers as users count them."""
    usable = [index for index, stream in enumerate(streams) if stream.codec_context and stream.codec_context.channels]
    if not usable:
        raise RtbssError("it holds no sound that can be decoded: name an audio file, or a video with sound")
    if wanted and not {number - 1 for number in wanted} <= set(usable):
        raise RtbssError(f"it has no such sound: choose with --streams from {_listed(streams, usable)}")
    usable = [number - 1 for number in wanted] if wanted else usable
    if len(usable) == 1:
        return [Source(usable[0])]
    heard = {index: _listen(path, index) for index in usable}
    if wanted:
        return [one.source for one in heard.values()]
    sounding = [one for one in heard.values() if not one.silent] if len(heard) > 2 else list(heard.values())
    microphones = [one.source for one in sounding if one.one_signal]
    default = max(usable, key=lambda index: (_is_default(streams[index]), streams[index].codec_context.channels))
    if len(microphones) == len(sounding) == 2:
        return microphones
    if len(microphones) < 2 and not heard[default].one_signal:
        return [Source(default)]
    remedy = "choose one, or a microphone in each of several, as in --streams 1 2"
    raise RtbssError(f"it has several audio streams, {_listed(streams, usable)}: {remedy}")


def _is_default(stream: AudioStream) -> bool:
    return bool(stream.disposition & Disposition.default)


def _listed(streams: Sequence[AudioStream], indices: list[int]) -> str:
    def described(stream: AudioStream) -> str:
        count = stream.codec_context.channels
        words = [stream.metadata.get("title"), f"{count} channel{'s' * (count > 1)}", "default" * _is_default(stream)]
        return ", ".join(filter(None, words))

    return "; ".join(f"{index + 1} ({described(streams[index])})" for index in indices)


def _listen(path: Path, index: int) -> _Heard:
    with contextlib.closing(Decoder(path, index)) as decoder:
        products, frames = np.zeros((decoder.channels, decoder.channels)), 1
        for piece in islice(decoder.pieces(decoder.start, decoder.rate), _HEARD_SECONDS * decoder.rate // PIECE_FRAMES):
            products, frames = products + piece.T.astype(float) @ piece, frames + len(piece)
    powers = products.diagonal()
    loudest = int(powers.argmax())
    from_loudest = powers + powers[loudest] - 2 * products[loudest]
    one_signal = bool(((from_loudest <= _SAME * powers[loudest]) | (powers < _SILENT * frames)).all())
    source = Source(index, slice(loudest, loudest + 1) if one_signal else slice(None))
    return _Heard(source, one_signal, powers[loudest] < _SILENT * frames)
