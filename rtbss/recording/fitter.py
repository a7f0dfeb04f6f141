"""The filters for each section of a recording, by the method that was chosen."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rtbss.candidate import stacked
from rtbss.methods import kma
from rtbss.recording.survey import Excerpt, Section
from rtbss.recording.whole import Guide, Whole, fit_whole
from rtbss.runtime.jit import realtime
from rtbss.samples import Audio, padded
from rtbss.settings import LONGEST_LATENCY_MS, TWO_BY_TWO, Settings
from rtbss.stream.processor import Processor, run
from rtbss.stream.updater import Updater
from rtbss.talkers.layout import Layout
from rtbss.timing import Timing

_FADE_SECONDS = 0.05  # at the ends of excerpts
_KMA_SECONDS = 6  # twice its memory
_STREAMED_SECONDS = 30  # a shorter section is heard again, by a method that learns as it goes


class Filters(NamedTuple):
    taps: np.ndarray  # (outputs, microphones, taps), and then the same outputs at a reference microphone
    delay: int
    evidence: np.ndarray
    final: bool  # a matrix is enough, and leaves the gains nothing to do
    hum: bool  # they remove it


class Fitter:
    def __init__(self, audio: Audio, rate: int, settings: Settings) -> None:
        self._audio, self._rate, self._settings = audio, rate, settings
        self._fits: dict[Layout, Whole] = {}  # the latest of each, whose talkers keep their outputs
        self._stream: tuple[Processor, Updater] | None = None
        self._crossed: bool | None = None  # KMA's rows. Asked once, so that talkers keep their outputs

    def fit(self, section: Section) -> Filters:
        """Takes the sections in their order."""
        layout, excerpts = section.layout, section.excerpts
        method, reference = self._settings.method, self._settings.reference_microphone
        weights, spoken = np.concatenate([one.weights for one in excerpts]), np.vstack([one.spoken for one in excerpts])
        guide, heard = Guide(layout.own_references, weights, spoken), self._joined(section)
        if method in TWO_BY_TWO:
            return self._streamed(np.ascontiguousarray(heard.T), guide.evidence)
        matrix = self._kma(heard.T) if method == "auto" and layout.microphones == 2 else None
        whole = fit_whole(heard, self._rate, guide, self._fits.get(layout), matrix)
        self._fits[layout], delay = whole, whole.timing.delay
        moved = None if reference is None else layout.at_reference(whole.filters, reference)
        taps = stacked(layout.widened(whole.filters(), delay), moved)
        return Filters(taps, delay, layout.for_all(guide.evidence), whole.matrix is not None, bool(whole.tones))

    def _streamed(self, heard: np.ndarray, evidence: np.ndarray) -> Filters:
        """What the live method has come to, at the end."""
        settings = replace(self._settings, latency_ms=LONGEST_LATENCY_MS, suppress=False)
        timing = Timing(self._rate, settings.latency_samples(self._rate))
        self._stream = self._stream or (processor := Processor(timing, settings), Updater(processor, settings))
        (processor, updater), out = self._stream, np.empty((timing.tick, 2), np.float32)
        for start in range(0, max(len(heard), _STREAMED_SECONDS * self._rate), timing.tick):
            run(processor.address, heard.take(np.arange(start, start + timing.tick), 0, mode="wrap"), out)
            updater.catch_up()
        own, reference = processor.playing, settings.reference_microphone
        if own.method == "kma":
            weights = processor.state.kma.weights
            self._crossed = kma.is_crossed(weights) if self._crossed is None else self._crossed
            own = replace(own, filters=kma.own_microphone_matrix(weights, self._crossed))
        taps = stacked(
            np.atleast_3d(own.filters), None if reference is None else np.atleast_3d(own.heard_at(reference).filters)
        )
        return Filters(taps.astype(np.float32), timing.delay * (own.filters.ndim == 3), evidence, False, False)

    def _kma(self, heard: np.ndarray) -> np.ndarray:
        """Its matrix for the loudest seconds, which are the likeliest to hold both talkers."""
        state, seconds = kma.new_kma(self._rate, Settings()), np.array_split(heard, max(1, len(heard) // self._rate))
        for second in sorted(seconds, key=lambda second: np.einsum("ij,ij->j", second, second).min())[-_KMA_SECONDS:]:
            _learn(state, np.ascontiguousarray(second.T), np.empty((4, len(second))))
        return state.weights

    def _joined(self, section: Section) -> np.ndarray:
        """(channels, frames)"""
        stops = np.cumsum([one.frames.stop - one.frames.start for one in section.excerpts])
        joined = np.empty((len(section.layout.channels), stops[-1]), np.float32)
        fade = round(_FADE_SECONDS * self._rate) if len(stops) > 1 else 0
        for excerpt, piece in zip(section.excerpts, np.split(joined, stops[:-1], 1), strict=True):
            self._read(excerpt, list(section.layout.channels), piece)
            for end in piece[:, :fade], piece[:, : -fade - 1 : -1]:
                end *= np.arange(end.shape[1], dtype=np.float32) / fade
        return joined

    def _read(self, excerpt: Excerpt, channels: list[int], piece: np.ndarray) -> None:
        count = piece.shape[1]
        for start in range(0, count, self._rate):  # a second at a time, as copies of all would set the peak memory
            second = piece[:, start : start + self._rate]
            second[:] = padded(self._audio, excerpt.frames.start + start, second.shape[1])[channels]
        for tick in np.flatnonzero(~excerpt.usable).tolist():
            piece[:, slice(*(math.ceil(edge * count / len(excerpt.usable)) for edge in (tick, tick + 1)))] = 0


@realtime
def _learn(state: kma.Kma, heard: np.ndarray, matrices: np.ndarray) -> None:
    kma.learn(state, heard, heard.shape[1], matrices, True)
