"""The microphones of a recording: channels of one file, or two mono tracks that belong together."""

from collections.abc import Iterator

import numpy as np

from rtbss.audio.files.markers import timecode
from rtbss.audio.files.reader import Reader, side_by_side
from rtbss.errors import RtbssError
from rtbss.recording.spool import Spool

_COMPARED_SECONDS = 20
_APART_SECONDS = 0.1, 5  # the filters can bridge less; more is not looked for
_SAME_START = "export both from the same start"


def microphones(readers: list[Reader], channels: list[int] | None) -> tuple[int, Iterator[np.ndarray]]:
    """Their count, and their pieces."""
    if len(readers) == 1:
        columns = readers[0].columns(channels)
        return len(columns), (piece[:, columns] for piece in readers[0].pieces())
    for reader in readers:
        if reader.channels != 1:
            raise RtbssError(f"{reader.path} has {reader.channels} channels: --pair takes two mono tracks")
    first, second = readers
    if first.rate != second.rate:
        raise RtbssError(f"the tracks are at {first.rate} and {second.rate} Hz: give two of one recorder")
    if len({timecode(reader.chunks) for reader in readers} - {None}) > 1:
        raise RtbssError(f"the tracks' timecodes differ: {_SAME_START}")
    return 2, side_by_side([first.pieces(), second.pieces()], [1, 1])


def check_aligned(audio: Spool, rate: int) -> None:
    """Refuses tracks in which the same sound clearly comes at different times."""
    from rtbss.dsp.delays import arrival  # with scipy, which no refusal should wait for

    least, most = _APART_SECONDS
    start = max(0, len(audio) - _COMPARED_SECONDS * rate) // 2
    first, second = audio[start : start + _COMPARED_SECONDS * rate].T
    lag = arrival(np.pad(second, (most * rate, 0)), first)
    if lag is not None and least < abs(apart := lag / rate - most) < most:
        raise RtbssError(f"the second track is {abs(apart):.2f} s {'later' if apart > 0 else 'earlier'}: {_SAME_START}")
