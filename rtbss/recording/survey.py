"""A first pass over a recording with the live engine: who speaks when, and where the seating changes."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import soxr

from rtbss.recording.helpers import Helpers, ahead
from rtbss.samples import Audio
from rtbss.settings import Settings
from rtbss.stream.learner import Learner
from rtbss.stream.postfilter import chances
from rtbss.stream.processor import Processor, run
from rtbss.stream.updater import Updater
from rtbss.talkers import guidance
from rtbss.talkers.detector import ACTIVITY, STALENESS
from rtbss.talkers.layout import Layout
from rtbss.talkers.network import Layers
from rtbss.talkers.tuning import TUNING
from rtbss.timing import TICK_HOPS, Timing

_RATE = 16_000  # enough to follow talkers
_THRIFT = 3  # its filters are never played
_PIECE_SECONDS = 4  # that are read at a time; the detector remembers its chances for 8
_EXCERPT_TICKS = 16  # 2 s
_HEARD_EXCERPTS = 30  # for each fit: more gain little
_LEAST_SECTION_TICKS = 40  # 5 s: a shorter seating is an accident, or too short to fit
_LONGEST_SECTION_TICKS = 1400  # 3 minutes: people shift in their seats
_MOVE_TICKS, _MOVE_NATS = 16, 2.5  # a talker whose model is forgotten this fast has moved
_NOTICING_TICKS = 4  # that the detector takes to see it


class Excerpt(NamedTuple):
    frames: slice
    spoken: np.ndarray  # (ticks, talkers): the evidence that each tick is worth
    usable: np.ndarray  # (ticks,): not where the channels carry one signal, such as a jingle
    weights: np.ndarray  # (ticks,): 0 where someone speaks from another seat than in the section


class Section(NamedTuple):
    start: int
    layout: Layout
    excerpts: list[Excerpt]  # to fit its filters to


class Hearing(NamedTuple):
    chances: np.ndarray  # (ticks, hops, talkers, 2): the detector's
    usable: np.ndarray  # (ticks,)
    layouts: list[Layout]  # for each tick
    talkers: int  # that were met
    tick: float  # in frames of the recording

    def activity(self, hop: int, frames: int) -> np.ndarray:
        """(hops, talkers), for the recording's own hops."""
        own = self.chances[..., ACTIVITY].reshape(-1, self.chances.shape[2]).astype(np.float16)
        return own.take((np.arange(0, frames, hop) * (TICK_HOPS / self.tick)).astype(int), axis=0, mode="clip")


def sections_of(hearing: Hearing) -> list[Section]:
    """Sections that cover the recording, or none if it has no second talker."""
    told, usable, layouts, talkers, tick = hearing
    if talkers < 2:
        return []
    activity = told[..., ACTIVITY].mean(1) * usable[:, None]
    spoken = guidance.heard(activity)
    forgotten = guidance.forgotten(activity, told[:, -1, :, STALENESS])
    seats = np.transpose([_seats(*columns) for columns in zip(activity.T, forgotten.T, strict=True)])
    sections = []
    channels = np.array([sum(1 << m for m in layout.channels) for layout in layouts])
    for start, stop in _spans(np.column_stack([seats, channels])):
        usual = Counter(channels[start:stop].tolist()).most_common(1)[0][0]
        layout = layouts[np.flatnonzero(channels == usual)[-1]]
        weights = guidance.weights(spoken, seats == seats[(start + stop) // 2]) * (channels & usual == usual)
        excerpts = [
            Excerpt(
                slice(round(begin * tick), round(end * tick)),
                spoken[begin:end, layout.fitted],
                usable[begin:end],
                weights[begin:end].copy(),
            )
            for begin, end in _excerpts(spoken * weights[:, None], (start + stop) / 2, stop - start)
        ]
        sections.append(Section(round(start * tick), layout, excerpts))
    return sections


def listen(
    audio: Audio,
    rate: int,
    first: Layout,
    layers: Layers,
    helpers: Helpers,
    progress: Callable[[float], None] = lambda _: None,
) -> Hearing:
    timing = Timing(min(rate, _RATE), min(rate, _RATE) // 250, _THRIFT, hasty=False)
    settings = Settings(suppress=False, microphones=first.microphones, talkers=len(first.references))
    processor = Processor(timing, settings, layers)
    updater, out = Updater(processor, settings), np.empty((timing.tick, settings.outputs), np.float32)
    told: list[np.ndarray] = []
    faulty: list[bool] = []
    layouts: list[Layout] = []
    learner = updater.learner
    assert isinstance(learner, Learner)
    for ticks in ahead(helpers.reading, _in_ticks(audio, rate, timing)):
        for tick in ticks:
            run(processor.address, tick, out)
            updater.catch_up()
            faulty.append(learner.state == "one signal")
            layouts.append(learner.layout)
        hops = (len(layouts) - len(ticks)) * TICK_HOPS, len(layouts) * TICK_HOPS
        told.append(chances(processor.state.postfilter, *hops))
        progress(min(processor.frames * rate / timing.rate / len(audio), 1))
    usable = np.convolve([*faulty, False], np.ones(3))[1:-2] == 0  # nor are the ticks in which a fault comes and goes
    talkers = processor.playing.count(processor.state.postfilter.meter.talkers)
    heard = np.concatenate([chances(processor.state.postfilter, 0, 0), *told]).reshape(
        -1, TICK_HOPS, settings.outputs, 2
    )
    return Hearing(heard, usable, layouts, talkers, timing.tick * rate / timing.rate)


def _in_ticks(audio: Audio, rate: int, timing: Timing) -> Iterator[np.ndarray]:
    """A few (ticks, frames, microphones) at a time, at the timing's rate. Silence fills the last."""
    held, size = audio[:0], _PIECE_SECONDS * rate
    resampler = soxr.ResampleStream(rate, timing.rate, held.shape[1], quality="LQ")
    for start in range(0, len(audio), size):
        piece, last = audio[start : start + size], start + size >= len(audio)
        held = np.concatenate([held, resampler.resample_chunk(piece, last) if rate != timing.rate else piece])
        held = np.pad(held, ((0, -len(held) % timing.tick), (0, 0))) if last else held
        whole, held = np.split(np.ascontiguousarray(held), [len(held) // timing.tick * timing.tick])
        yield whole.reshape(-1, timing.tick, held.shape[1])


def _seats(activity: np.ndarray, forgotten: np.ndarray) -> np.ndarray:
    """For each tick, how many times one talker has moved so far."""
    ticks, moves = np.flatnonzero(activity > TUNING.least_activity), np.zeros(len(activity), int)
    ahead = np.convolve(np.append(forgotten[ticks], 0), np.ones(_MOVE_TICKS))[_MOVE_TICKS - 1 : -1]
    for first, last in np.flatnonzero(np.diff(ahead > _MOVE_NATS, prepend=False, append=False)).reshape(-1, 2):
        rates = forgotten[ticks[first : last + _MOVE_TICKS]]
        rise = first + np.argmax(rates > rates.max() / 3)
        moves[ticks[max(rise - _NOTICING_TICKS, 0)]] = 1
    return moves.cumsum()


def _spans(seats: np.ndarray) -> list[tuple[int, int]]:
    """The ticks at which each section starts and stops."""
    borders = [0]
    for move in np.flatnonzero(np.diff(seats, axis=0).any(1)) + 1:
        if min(move - borders[-1], len(seats) - move) >= _LEAST_SECTION_TICKS:
            borders.append(int(move))
    parts = (
        np.linspace(first, last, 1 - (first - last) // _LONGEST_SECTION_TICKS).astype(int).tolist()
        for first, last in pairwise([*borders, len(seats)])
    )
    return [span for part in parts for span in pairwise(part)]


def _excerpts(spoken: np.ndarray, centre: float, width: float) -> list[tuple[int, int]]:
    """Runs of ticks, near `centre`, that hold the most of each talker. A long monologue cannot crowd one out."""
    starts = np.arange(0, len(spoken), _EXCERPT_TICKS)
    worth = np.add.reduceat(spoken, starts) / (1 + ((starts - centre) / width) ** 4)[:, None]
    ranks = np.argsort(np.argsort(-worth, axis=0, kind="stable"), axis=0, kind="stable")
    ranks = np.where(worth > 0, ranks, len(starts)).min(1)
    chosen = np.zeros(len(starts) + 2, int)
    chosen[1 + np.argsort(ranks, kind="stable")[: np.clip(np.sum(ranks < len(starts)), 1, _HEARD_EXCERPTS)]] = 1
    edges = np.minimum(np.flatnonzero(np.diff(chosen)) * _EXCERPT_TICKS, len(spoken))
    return [(int(start), int(stop)) for start, stop in edges.reshape(-1, 2)]
