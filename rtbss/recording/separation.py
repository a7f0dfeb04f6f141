"""Fits each section of a recording, filters it, and pushes down what leak is left."""

import bisect
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from rtbss.dsp import limiter
from rtbss.dsp.hum import HumFilter
from rtbss.methods import kma
from rtbss.recording.hindsight import AHEAD_HOPS, Hindsight
from rtbss.recording.outcome import LEAST_GAIN_DB
from rtbss.recording.survey import Audio, Excerpt, survey
from rtbss.recording.whole import Guide, Whole, fit_whole
from rtbss.runtime.jit import realtime
from rtbss.samples import as_frames, sane
from rtbss.settings import Settings, check_choice, checked_rate
from rtbss.talkers import guidance
from rtbss.talkers.leak import Decibels, leak_db
from rtbss.talkers.network import Layers, load_layers

_FADE_SECONDS = 0.05  # between sections, and at the ends of excerpts
_KMA_SECONDS = 6  # twice its memory
_BLOCK_HOPS = 1152  # 9 s: several times as long as the filters
_SURVEY_SHARE = 0.5  # of the time, for the progress bar


def separate(audio: ArrayLike, rate: int, *, suppress: bool = True) -> np.ndarray:
    """Both talkers of a whole recording (frames, 2), as (frames, 2) float32 with its length and timing.

    If there is no second talker, or no leak that can be lowered, the result is the input.
    """
    check_choice("suppress", suppress, (False, True))
    samples = sane(as_frames(audio))
    separation, out, done = Separation(samples, checked_rate(rate)), np.empty_like(samples), 0
    for talkers, *_ in separation.blocks(suppress):
        out[done : done + len(talkers)] = talkers
        done += len(talkers)
    return out if separation.helps else samples


class Part(NamedTuple):
    """A section's filters."""

    start: int
    filters: np.ndarray
    delay: int
    evidence: np.ndarray
    final: bool  # a matrix is enough, and leaves the gains nothing to do
    hum: bool  # the filters remove it


class Block(NamedTuple):
    """Each is (frames, 2)."""

    talkers: np.ndarray
    microphones: np.ndarray
    filtered: np.ndarray  # the talkers before the gains


class Separation:
    def __init__(
        self, audio: Audio, rate: int, progress: Callable[[float], None] = lambda _: None, layers: Layers | None = None
    ) -> None:
        self.audio, self.rate, self._layers = audio, rate, layers or load_layers()
        self.parts: list[Part] = []  # none without a second talker
        # How far down the other talker is on each track, before and after. Known once `blocks` has ended.
        self.leak_db: tuple[Decibels, Decibels] = (None, None), (None, None)
        self.two_talkers = False  # likewise
        whole = None
        for section in survey(audio, rate, self._layers, lambda share: progress(share * _SURVEY_SHARE)):
            whole, evidence = self._fit(section.excerpts, whole)
            self.parts.append(Part(section.start, whole.filters, whole.delay, evidence, whole.exact, whole.hum))
            progress(_SURVEY_SHARE + (1 - _SURVEY_SHARE) * section.start / len(audio))

    @property
    def helps(self) -> bool:
        """If nobody ever pauses the leak is unknown, and the filters are trusted."""
        pairs = zip(*self.leak_db, strict=True)
        gains = [after - before for before, after in pairs if before is not None and after is not None]
        return self.two_talkers and max(gains, default=LEAST_GAIN_DB) >= LEAST_GAIN_DB

    def _fit(self, excerpts: list[Excerpt], before: Whole | None) -> tuple[Whole, np.ndarray]:
        pieces = list(map(self._usable, excerpts))
        heard = pieces[0] if len(pieces) == 1 else np.concatenate(list(map(self._softened, pieces)))
        weights = np.concatenate([one.weights for one in excerpts])
        evidence = weights.astype(float) @ np.concatenate([one.spoken for one in excerpts])
        state = kma.new_kma(self.rate, Settings())
        # The loudest seconds are the likeliest to hold both talkers.
        seconds = np.array_split(heard, max(1, len(heard) // self.rate))
        for second in sorted(seconds, key=lambda second: np.einsum("ij,ij->j", second, second).min())[-_KMA_SECONDS:]:
            _learn(state, np.ascontiguousarray(second.T), np.empty((4, len(second))))
        guide = Guide(weights, guidance.doubts(evidence))
        return fit_whole(heard, self.rate, guide, before.fit if before else None, state.weights), evidence

    def _usable(self, excerpt: Excerpt) -> np.ndarray:
        count = excerpt.frames.stop - excerpt.frames.start
        piece = self._padded(excerpt.frames.start, count)
        if not excerpt.usable.all():
            piece[~excerpt.usable[np.arange(count) * len(excerpt.usable) // count]] = 0
        return piece

    def _softened(self, piece: np.ndarray) -> np.ndarray:
        steps = np.arange(len(piece), dtype=np.float32)
        return piece * np.minimum(np.minimum(steps, steps[::-1]) / (_FADE_SECONDS * self.rate), 1)[:, None]

    def untouched(self) -> Iterator[Block]:
        for start in range(0, len(self.audio), self.rate):
            yield Block(*[self.audio[start : start + self.rate]] * 3)

    def blocks(self, suppress: bool) -> Iterator[Block]:
        """From the start to the end."""
        if not self.parts:
            yield from self.untouched()
            return
        hindsight, ceiling = (
            Hindsight(self.rate, 2, self._layers, _BLOCK_HOPS + AHEAD_HOPS),
            limiter.new_limiter(self.rate),
        )
        hop = hindsight.hop
        for part, start, frames in self._spans(hop):
            count = frames + -frames % hop + AHEAD_HOPS * hop
            microphones, filtered = np.ascontiguousarray(self._padded(start, count).T), self.filtered(start, count)
            clean = self._without_hum(start, count) if part.hum else microphones
            hindsight.take_in(clean, filtered, part.evidence)
            hindsight.decide(on=not part.final)
            talkers = hindsight.blended(clean, filtered) if suppress else filtered[:, : -AHEAD_HOPS * hop].copy()
            _limit(ceiling, microphones, talkers)
            hindsight.measure(clean, talkers)
            yield Block(talkers.T[:frames], microphones.T[:frames], filtered.T[:frames])
        self.leak_db, self.two_talkers = leak_db(hindsight.meter), bool(hindsight.meter.talkers.all())

    def _spans(self, hop: int) -> Iterator[tuple[Part, int, int]]:
        """Each block's part, its first frame and its length. All but the last are of whole hops."""
        starts = [part.start // hop * hop for part in self.parts]
        for part, first, last in zip(self.parts, starts, [*starts[1:], len(self.audio)], strict=True):
            for start in range(first, last, _BLOCK_HOPS * hop):
                yield part, start, min(_BLOCK_HOPS * hop, last - start)

    def _without_hum(self, start: int, count: int) -> np.ndarray:
        """The notches settle on the second before."""
        lead = min(start, self.rate)
        return np.ascontiguousarray(HumFilter(self.rate).clean(self._padded(start - lead, count + lead))[:, lead:])

    def _part_at(self, frame: int) -> int:
        return max(bisect.bisect(self.parts, frame, key=lambda part: part.start) - 1, 0)

    def filtered(self, start: int, count: int) -> np.ndarray:
        """(2, count): the filters' outputs from frame `start` on."""
        fade = round(_FADE_SECONDS * self.rate)
        first, *later = self.parts[self._part_at(start - fade) : self._part_at(start + count) + 1]
        talkers = self._through(first, start, count)
        for part in later:
            share = (np.arange(start - part.start, start - part.start + count, dtype=np.float32) / fade).clip(0, 1)
            talkers += share * (self._through(part, start, count) - talkers)
        return talkers

    def _through(self, part: Part, start: int, count: int) -> np.ndarray:
        taps = part.filters.shape[-1]
        size = fft.next_fast_len(count + taps, real=True)
        heard, response = fft.rfft(self._padded(start + part.delay - taps, size).T), fft.rfft(part.filters, size)
        return fft.irfft(response[:, 0] * heard[0] + response[:, 1] * heard[1], size)[:, taps : taps + count].copy()

    def _padded(self, start: int, count: int) -> np.ndarray:
        found = self.audio[max(start, 0) : start + count]
        return np.pad(found, ((max(-start, 0), count - len(found) - max(-start, 0)), (0, 0)))


@realtime
def _learn(state: kma.Kma, heard: np.ndarray, matrices: np.ndarray) -> None:
    kma.learn(state, heard, heard.shape[1], matrices, True)


@realtime
def _limit(ceiling: limiter.Limiter, heard: np.ndarray, talkers: np.ndarray) -> None:
    limiter.limit(ceiling, heard, talkers, talkers.shape[1])
