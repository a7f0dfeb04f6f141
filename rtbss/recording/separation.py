"""Fits each section of a recording, and filters it."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from rtbss.dsp import limiter, suppressor
from rtbss.dsp.jit import realtime
from rtbss.iva.whole import Whole, fit_whole
from rtbss.methods import kma
from rtbss.recording.survey import Audio, survey
from rtbss.samples import as_frames, sane
from rtbss.settings import Settings, check_choice, checked_rate

_FADE_SECONDS = 0.05  # between sections, and at the ends of excerpts
_KMA_SECONDS = 6  # twice its memory
_BLOCK_FILTERS = 8  # each FFT filters a block this many times as long as the filters
_SURVEY_SHARE = 0.7  # of the time, for the progress bar


def separate(audio: ArrayLike, rate: int, *, suppress: bool = False) -> np.ndarray:
    """Both talkers of a whole recording (frames, 2), as (frames, 2) float32 with its length and timing.

    If there is no second talker, the result is the input.
    """
    check_choice("suppress", suppress, (False, True))
    samples = sane(as_frames(audio))
    out, done = np.empty_like(samples), 0
    for talkers, _ in Separation(samples, checked_rate(rate)).blocks(suppress):
        out[done : done + len(talkers)] = talkers
        done += len(talkers)
    return out


class Separation:
    def __init__(self, audio: Audio, rate: int, progress: Callable[[float], None] = lambda _: None) -> None:
        self.audio, self.rate = audio, rate
        self.parts: list[tuple[int, np.ndarray]] = []  # where each set of filters starts; none for a lone talker
        self._delay, whole = 0, None
        for section in survey(audio, rate, lambda share: progress(share * _SURVEY_SHARE)):
            if section.excerpts:  # otherwise the filters beside it go on
                whole = self._fit(section.excerpts, whole)
                self.parts.append((section.start if self.parts else 0, whole.filters))
                self._delay = whole.delay
                progress(_SURVEY_SHARE + (1 - _SURVEY_SHARE) * section.stop / len(audio))

    def _fit(self, excerpts: list[slice], before: Whole | None) -> Whole:
        pieces = [self.audio[excerpt] for excerpt in excerpts]
        heard = pieces[0] if len(pieces) == 1 else np.concatenate(list(map(self._softened, pieces)))
        state = kma.new_kma(self.rate, Settings())
        # The loudest seconds are the likeliest to hold both talkers.
        seconds = np.array_split(heard, max(1, len(heard) // self.rate))
        for second in sorted(seconds, key=lambda second: np.einsum("ij,ij->j", second, second).min())[-_KMA_SECONDS:]:
            _learn(state, np.ascontiguousarray(second.T), np.empty((4, len(second))))
        return fit_whole(heard, self.rate, before.fit if before else None, state.weights)

    def _softened(self, piece: np.ndarray) -> np.ndarray:
        steps = np.arange(len(piece), dtype=np.float32)
        return piece * np.minimum(np.minimum(steps, steps[::-1]) / (_FADE_SECONDS * self.rate), 1)[:, None]

    def blocks(self, suppress: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The talkers and the microphones, each (frames, 2), from the start to the end."""
        if not self.parts:
            for start in range(0, len(self.audio), self.rate):
                yield (block := self.audio[start : start + self.rate]), block
            return
        stages = suppressor.new_suppressor(self.rate), limiter.new_limiter(self.rate)
        for start, talkers in self._filtered():
            microphones = self.audio[start : start + talkers.shape[1]]
            _finish(*stages, bool(suppress), np.ascontiguousarray(microphones.T), talkers)
            yield talkers.T, microphones

    def _filtered(self) -> Iterator[tuple[int, np.ndarray]]:
        taps, earlier = max(filters.shape[-1] for _, filters in self.parts), None
        size = 2 * fft.next_fast_len(_BLOCK_FILTERS * max(taps, self._delay) // 2, real=True)
        stops = [start for start, _ in self.parts[1:]] + [len(self.audio)]
        for (first, filters), last in zip(self.parts, stops, strict=True):
            response = fft.rfft(filters, size)
            for start in range(first, last, size - taps):
                count = min(size - taps, last - start)
                heard = fft.rfft(self._padded(start + self._delay - taps, size).T)
                talkers = _through(response, heard, taps, count)
                if earlier is not None and start == first:
                    share = np.minimum(np.arange(count, dtype=np.float32) / (_FADE_SECONDS * self.rate), 1)
                    talkers = share * talkers + (1 - share) * _through(earlier, heard, taps, count)
                yield start, talkers
            earlier = response

    def _padded(self, start: int, count: int) -> np.ndarray:
        found = self.audio[max(start, 0) : start + count]
        return np.pad(found, ((max(-start, 0), count - len(found) - max(-start, 0)), (0, 0)))


def _through(response: np.ndarray, heard: np.ndarray, skipped: int, count: int) -> np.ndarray:
    size = 2 * (heard.shape[-1] - 1)
    return fft.irfft(response[:, 0] * heard[0] + response[:, 1] * heard[1], size)[:, skipped : skipped + count].copy()


@realtime
def _learn(state: kma.Kma, heard: np.ndarray, matrices: np.ndarray) -> None:
    kma.learn(state, heard, heard.shape[1], matrices, True)


@realtime
def _finish(
    gates: suppressor.Suppressor, ceiling: limiter.Limiter, suppress: bool, heard: np.ndarray, talkers: np.ndarray
) -> None:
    if suppress:
        suppressor.suppress(gates, heard, talkers, heard.shape[1])
    limiter.limit(ceiling, heard, talkers, heard.shape[1])
