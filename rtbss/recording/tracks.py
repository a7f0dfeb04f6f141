"""The microphones of a recording, on one clock: channels of one file, or tracks of their own."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rtbss.samples import Audio, Computed, padded
from rtbss.sync.comparison import Track
from rtbss.sync.retiming import retimed
from rtbss.sync.tracks import CHANNELS_APART_SECONDS, Alignment

_BLEED, _BLEED_SECONDS = 0.15, 0.0025  # as across a table

Keep = Callable[[Iterable[np.ndarray], int], Audio]  # stores pieces with so many channels


class Block(NamedTuple):
    talkers: np.ndarray  # (frames, outputs)
    microphones: np.ndarray  # (frames, microphones)


def in_memory(pieces: Iterable[np.ndarray], channels: int) -> Audio:
    return np.concatenate([np.zeros((0, channels), np.float32), *pieces])


class Channels:
    """Those of one file, which aggregate devices and wireless kits give with a drift or an offset."""

    def __init__(self, audio: Audio, rate: int, keep: Keep) -> None:
        self._audio, self._rate, self._keep = audio, rate, keep
        self.alignment = Alignment([Track(audio, rate, m) for m in range(audio[:0].shape[1])], CHANNELS_APART_SECONDS)
        self._whole = self.alignment.from_the_earliest()
        self.aligned = keep(self._whole.pieces(), len(self._whole.tracks)) if self.alignment.needed else audio

    def with_own_timing(self, blocks: Iterator[Block], references: list[int]) -> Iterator[Block]:
        """From the `blocks` of the aligned channels. Each output gets back the timing of its microphone."""
        if not self.alignment.needed:
            yield from blocks
            return
        kept, done = self._keep((block.talkers for block in blocks), len(references)), 0
        columns = [
            retimed(Track(kept, self._rate, k), self._whole.clocks[m].inverse(), self._rate, len(self._audio))
            for k, m in enumerate(references)
        ]
        for talkers in map(np.column_stack, zip(*columns, strict=True)):
            start, done = done, done + len(talkers)
            yield Block(talkers, self._audio[start:done])

    def own_time(self, microphone: int, seconds: float) -> float:
        """Where a moment of the aligned channels lies in that one."""
        return float(np.clip(self._whole.clocks[microphone].place(seconds), 0, len(self._audio) / self._rate))


def bleeding(audio: Audio, rate: int) -> Audio:
    """Tracks that have nothing in common, as if they shared a room. The detector knows only such."""

    def read(part: slice) -> np.ndarray:
        frames = audio[part]
        earlier = padded(audio, (part.start or 0) - round(_BLEED_SECONDS * rate), len(frames)).T
        return frames + _BLEED * (earlier.sum(1, keepdims=True) - earlier)

    return Computed(len(audio), read)


def without(audio: Audio, channels: list[int]) -> Audio:
    """With those channels silent."""
    return Computed(len(audio), lambda part: audio[part] * np.isin(range(audio[:0].shape[1]), channels, invert=True))


def put_back(blocks: Iterator[Block], audio: Audio, channels: list[int]) -> Iterator[Block]:
    """Those channels of `audio` pass as they are."""
    done = 0
    for block in blocks:
        heard, done = audio[done : done + len(block.talkers)], done + len(block.talkers)
        block.talkers[:, channels] = heard[:, channels]
        yield block._replace(microphones=heard)
