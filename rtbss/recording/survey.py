"""A first pass over a recording with the live learner: who speaks when, and where the seating changes."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import soxr

from rtbss.methods.tracker import LEAST_KNOWN, both_known
from rtbss.stream.learner import Learner
from rtbss.timing import Timing

_RATE = 16_000  # enough to follow talkers
_THRIFT = 4  # its filters are never played
_EXCERPT_TICKS = 16  # 2 s
_HEARD_EXCERPTS = 16  # for each fit: more gain little
_SHORT_SECONDS = 20.5  # within the live memory, a recording is taken to have one seating
_LEAST_SEATING_SECONDS = 5  # a shorter one is an accident, or too short to fit
_LONGEST_SECTION_SECONDS = 180  # people shift in their seats
_EARLY_WORTH = 0.1  # of a tick before the second talker was met, as a share of cancelled cells


class Audio(Protocol):
    """(frames, 2) float32 that can be read in slices, such as an array."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> np.ndarray: ...


class Section(NamedTuple):
    start: int
    stop: int
    excerpts: list[slice]  # to fit its filters to; none if only one talker speaks


def survey(audio: Audio, rate: int, progress: Callable[[float], None]) -> list[Section]:
    """Sections that cover the recording. If it has no second talker, none has excerpts."""
    short = len(audio) <= _SHORT_SECONDS * rate
    own_rate = min(rate, _RATE)
    timing = Timing(own_rate, own_rate // 250, _THRIFT)
    learner, tick = Learner(timing, "complexity"), timing.tick * rate / own_rate
    resampler, held = soxr.ResampleStream(rate, own_rate, 2, quality="LQ"), np.zeros((0, 2), np.float32)
    heard: list[np.ndarray] = []  # for each tick: how much of each talker alone
    spoken, changes, met = [0], [0], 0  # the ticks of the moments, of the changes, and of meeting the second talker
    for start in range(0, len(audio), rate):
        piece = audio[start : start + rate]
        held = np.concatenate([held, resampler.resample_chunk(piece) if rate != own_rate else piece])
        while len(held) >= timing.tick:
            learner.tick(held[: timing.tick], np.eye(2))
            held, tracker = held[timing.tick :], learner.tracker
            if short and tracker.two_talkers:
                return [Section(0, len(audio), [slice(0, len(audio))])]
            met = met if tracker.two_talkers else len(heard)
            speaks = learner.moments == len(spoken)
            spoken += [len(heard)] * speaks
            heard.append(tracker.cancelled * (speaks and tracker.two_talkers))
            if tracker.changes:
                changes.append(spoken[max(0, len(spoken) - tracker.changes.pop())])
        progress(start / len(audio))
    if not learner.tracker.two_talkers:
        return [Section(0, len(audio), [])]
    alone = np.array(heard)
    borders = _borders(alone, changes, _LEAST_SEATING_SECONDS * rate / tick)
    # Whoever spoke before the second was met counts too: the fit needs them, and cannot yet say which they are.
    alone[[spot for spot in spoken if met - 2 * _EXCERPT_TICKS < spot <= met]] += _EARLY_WORTH
    return _sections(alone, borders, tick, len(audio), rate)


def _borders(alone: np.ndarray, changes: list[int], least: float) -> list[int]:
    """The ticks at which a seating starts. None ends before both talkers were heard, as its filters may live on."""
    borders = [0]
    for start, stop in pairwise([*changes[1:], len(alone)]):
        if min(stop - start, start - borders[-1]) >= least and both_known(alone[borders[-1] : start].sum(0)):
            borders.append(start)
    return borders


def _sections(alone: np.ndarray, borders: list[int], tick: float, frames: int, rate: int) -> list[Section]:
    sections = []
    for first, last in pairwise([*borders, len(alone)]):
        parts = int(np.ceil((last - first) * tick / rate / _LONGEST_SECTION_SECONDS))
        for start, stop in pairwise(np.linspace(first, last, parts + 1).tolist()):
            spans = _excerpts(alone[first:last], (start + stop) / 2 - first, stop - start)
            excerpts = [slice(round((first + a) * tick), round((first + b) * tick)) for a, b in spans]
            sections.append(Section(round(start * tick), round(stop * tick), excerpts))
    return [*sections[:-1], sections[-1]._replace(stop=frames)]


def _excerpts(alone: np.ndarray, centre: float, width: float) -> list[tuple[int, int]]:
    """Runs of ticks, near `centre`, that hold the most of each talker. A long monologue cannot crowd one out."""
    if alone.sum(0).min() < LEAST_KNOWN:
        return []
    starts = np.arange(0, len(alone), _EXCERPT_TICKS)
    worth = np.add.reduceat(alone, starts) / (1 + ((starts - centre) / width) ** 4)[:, None]
    ranks = np.argsort(np.argsort(-worth, axis=0, kind="stable"), axis=0).min(1)
    chosen = np.zeros(len(starts) + 2, int)
    chosen[1 + np.argsort(ranks, kind="stable")[:_HEARD_EXCERPTS]] = 1
    edges = np.minimum(np.flatnonzero(np.diff(chosen)) * _EXCERPT_TICKS, len(alone))
    return [(int(start), int(stop)) for start, stop in edges.reshape(-1, 2)]
