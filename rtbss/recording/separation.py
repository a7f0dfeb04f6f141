"""Fits each section of a recording, filters it, and pushes down what leak is left."""

import bisect
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from rtbss.candidate import NO_MICROPHONE
from rtbss.dsp.convolution import Convolution
from rtbss.dsp.hum import HumFilter
from rtbss.dsp.meters import Decibels
from rtbss.errors import RtbssError
from rtbss.recording.fitter import Filters, Fitter
from rtbss.recording.helpers import Helpers, ahead
from rtbss.recording.hindsight import AHEAD_HOPS, Hindsight
from rtbss.recording.outcome import LEAST_GAIN_DB
from rtbss.recording.survey import listen, sections_of
from rtbss.recording.timeline import Timeline
from rtbss.recording.tracks import Block
from rtbss.samples import Audio, padded
from rtbss.settings import Settings
from rtbss.talkers.layout import Layout
from rtbss.talkers.leak import leak_db
from rtbss.talkers.network import Layers, layers_for
from rtbss.timing import Timing

_FADE_SECONDS = 0.05  # between sections
_BLOCK_HOPS = 384  # 3 s: twice the longest filters


class Part(NamedTuple):
    """A section, whose filters are fitted while the ones before it are played."""

    start: int
    layout: Layout
    fitted: Future[Filters]


class _Piece(NamedTuple):
    """A block, and what the gains look ahead to. All are (channels, frames)."""

    start: int
    frames: int
    filters: Filters
    heard: np.ndarray
    own: np.ndarray  # each output's microphone
    filtered: np.ndarray


class Separation:
    def __init__(
        self,
        audio: Audio,
        rate: int,
        helpers: Helpers,
        settings: Settings,
        progress: Callable[[float], None] = lambda _: None,
        layers: Layers | None = None,
    ) -> None:
        microphones, self._settings = settings.microphones, settings
        self.audio, self.rate, self._layers = audio, rate, layers or layers_for(microphones)
        self.outputs, self._hop, self._helpers = settings.outputs, Timing(rate, 0).hop, helpers
        self._convolutions: dict[Part, Convolution] = {}  # of the latest parts
        # How far down the other talkers are on each track, before and after. Known once `blocks` has ended.
        self.leak_db: tuple[Decibels, Decibels] = (None,) * self.outputs, (None,) * self.outputs
        self.heard = [False] * self.outputs  # likewise: which tracks have a talker
        layout = Layout.whole(microphones, self.outputs)
        hearing = listen(audio, rate, layout, self._layers, helpers, progress)
        self.activity = hearing.activity(self._hop, len(audio))  # until `blocks` knows better
        fitter, sections = Fitter(audio, rate, settings), sections_of(hearing)  # none without a second talker
        reference = settings.reference_microphone
        if sections and reference is not None and all(reference not in one.layout.channels for one in sections):
            raise RtbssError(f"reference_microphone {reference} is silent, or only repeats others: choose another")
        self.parts = [Part(one.start, one.layout, helpers.fitting.submit(fitter.fit, one)) for one in sections]

    @property
    def helps(self) -> bool:
        """If nobody ever pauses the leak is unknown, and the filters are trusted. So is a method that was named."""
        if self._settings.method != "auto":
            return bool(self.parts)
        pairs = zip(*self.leak_db, strict=True)
        gains = [after - before for before, after in pairs if before is not None and after is not None]
        return sum(self.heard) > 1 and max(gains, default=LEAST_GAIN_DB) >= LEAST_GAIN_DB

    @property
    def references(self) -> list[int]:
        """The microphone of each output."""
        if (reference := self._settings.reference_microphone) is not None:
            return [reference] * self.outputs
        fewer = self.parts and self.outputs < self.parts[0].layout.microphones
        return [
            m if m >= 0 else k for k, m in enumerate(self.parts[0].layout.references if fewer else range(self.outputs))
        ]

    @property
    def mixes(self) -> list[int]:
        """The outputs that are silent throughout, as their channels only repeat the others."""
        silent = [np.equal(part.layout.references, NO_MICROPHONE) for part in self.parts]
        return np.flatnonzero(np.all(silent, 0)).tolist() if silent else []

    def blocks(self, suppress: bool, timeline: Timeline | None = None) -> Iterator[Block]:
        """From the start to the end, if there are `parts`."""
        hindsight, hop = Hindsight(self.rate, self.outputs, self._layers, _BLOCK_HOPS + AHEAD_HOPS), self._hop
        pieces = itertools.starmap(self._piece, self._spans(hop))
        for start, frames, filters, heard, own, filtered in ahead(self._helpers.reading, pieces):
            hindsight.take_in(own, filtered, filters.evidence)
            hindsight.decide(on=not filters.final)
            played = filtered[-self.outputs :]
            blended = own if len(played) == len(filtered) else played
            talkers = hindsight.blended(blended, played) if suppress else played[:, : -AHEAD_HOPS * hop].copy()
            activity = hindsight.finish(heard, own, talkers)
            self.activity[start // hop :][: len(activity)] = activity
            if timeline:
                timeline.add(filtered[: self.outputs].T[:frames], self.activity)
            yield Block(talkers.T[:frames], heard.T[:frames])
        self.leak_db, self.heard = leak_db(hindsight.chain.meter), hindsight.chain.meter.talkers.tolist()

    def _spans(self, hop: int) -> Iterator[tuple[Part, int, int]]:
        """Each block's part, its first frame and its length. All but the last are of whole hops."""
        starts = [part.start // hop * hop for part in self.parts]
        for part, first, last in zip(self.parts, starts, [*starts[1:], len(self.audio)], strict=True):
            for start in range(first, last, _BLOCK_HOPS * hop):
                yield part, start, min(_BLOCK_HOPS * hop, last - start)

    def _piece(self, part: Part, start: int, frames: int) -> _Piece:
        count, filters = frames + -frames % self._hop + AHEAD_HOPS * self._hop, part.fitted.result()
        heard, filtered = padded(self.audio, start, count), self.filtered(start, count)
        own = (self._without_hum(start, count) if filters.hum else heard)[list(part.layout.references)]
        own[np.equal(part.layout.references, NO_MICROPHONE)] = 0
        if (beyond := start + count - len(self.audio)) > 0:  # silence ahead would pass for the room's true tone
            own, filtered = (np.pad(one[:, :-beyond], ((0, 0), (0, beyond)), "symmetric") for one in (own, filtered))
        return _Piece(start, frames, filters, heard, own, filtered)

    def _without_hum(self, start: int, count: int) -> np.ndarray:
        """The notches settle on the second before."""
        lead = min(start, self.rate)
        heard = padded(self.audio, start - lead, count + lead)
        return np.ascontiguousarray(HumFilter(self.rate, len(heard)).clean(heard.T)[:, lead:])

    def _part_at(self, frame: int) -> int:
        return max(bisect.bisect(self.parts, frame, key=lambda part: part.start) - 1, 0)

    def filtered(self, start: int, count: int) -> np.ndarray:
        """(outputs, count): the filters' outputs from frame `start` on, and then those at a reference microphone."""
        fade = round(_FADE_SECONDS * self.rate)
        first, *later = parts = self.parts[self._part_at(start - fade) : self._part_at(start + count) + 1]
        self._convolutions = {part: known for part, known in self._convolutions.items() if part in parts}
        talkers = self._through(first, start, count)
        for part in later:
            share = (np.arange(start - part.start, start - part.start + count, dtype=np.float32) / fade).clip(0, 1)
            talkers += share * (self._through(part, start, count) - talkers)
        return talkers

    def _through(self, part: Part, start: int, count: int) -> np.ndarray:
        taps, delay, *_ = part.fitted.result()
        length = taps.shape[-1]
        if part not in self._convolutions:
            self._convolutions[part] = Convolution(taps, (_BLOCK_HOPS + AHEAD_HOPS) * self._hop)
        return self._convolutions[part].of(padded(self.audio, start + delay - length, count + length), length, count)
