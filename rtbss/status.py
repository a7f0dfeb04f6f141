"""A separator's status. It is measured when someone asks, so that a stream nobody watches pays nothing for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from rtbss.candidate import INPUT, Candidate
from rtbss.dsp import meters
from rtbss.dsp.delays import talker_delays
from rtbss.methods.kma import own_microphone_matrix
from rtbss.runtime import ring
from rtbss.runtime.atomics import observe
from rtbss.settings import Settings
from rtbss.stream import switches
from rtbss.stream.processor import Processor
from rtbss.stream.suppressor import chances
from rtbss.stream.updater import Updater
from rtbss.talkers.detector import ACTIVITY
from rtbss.talkers.leak import leak_db

_LEVEL_SECONDS = 0.1
_SIR_SECONDS = 4
_SPEAKING_HOPS, _LEAST_HOPS = 30, 4  # of the detector's: someone speaks who was heard for 30 ms of the last 0.24 s
_READING_HOPS = 4  # 128 ms
_NOTHING_HEARD = meters.Reading((None, None), (False, False), False)
_SILENCE_DB = -120.0
_SOUND_SPEED = 343  # m/s

Pair = tuple[float, float]
Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Status:
    """A snapshot. Pairs are in the order of the outputs; docs/api.md explains each field."""

    seconds: float
    method: str
    state: str
    sir_db: tuple[float | None, float | None]
    leak_db: tuple[float | None, float | None]
    speaking: tuple[bool, bool]
    delays_ms: Pair | None
    angles: Pair | None
    input_db: Pair
    output_db: Pair
    weights: np.ndarray
    filters: np.ndarray
    late_updates: int
    failure: str | None
    frozen: bool
    bypassed: bool
    swapped: bool
    solo: int | None


class Monitor:
    """Takes snapshots, from any thread. The slow measures are renewed once a tick."""

    def __init__(self, processor: Processor, updater: Updater, settings: Settings) -> None:
        self._processor, self._updater, self._settings = processor, updater, settings
        # Up to which frame, the band powers of the outputs and the microphones, and what they show.
        self._reading: tuple[int, np.ndarray | None, meters.Reading] = 0, None, _NOTHING_HEARD
        self._delays: tuple[Candidate, Pair] = INPUT, (0.0, 0.0)

    def status(self) -> Status:
        processor, state = self._processor, self._processor.state
        now, candidate, learner = processor.frames, processor.playing, self._updater.learner
        weights, on = state.kma.weights.copy(), state.switches.wanted.astype(bool).tolist()
        if candidate.method == "kma":
            unscaled = self._settings.preset == "paper"
            candidate = replace(
                candidate, filters=weights if unscaled else own_microphone_matrix(weights, candidate.swapped)
            )
        reading, swapped = self._read(now), on[switches.SWAP]
        condition = learner.state if learner else _state_by_ear(reading)
        if condition == "separating" and not candidate.separates:  # the first filters are on their way
            condition = "learning"
        delays = _ordered(self._talker_delays(candidate), swapped) if condition == "separating" else None
        muted = on[switches.MUTE_FIRST], on[switches.MUTE_SECOND]
        return Status(
            seconds=now / processor.timing.rate,
            method=candidate.method,
            state=condition,
            sir_db=_ordered(reading.sir_db if candidate.separates else (None, None), swapped),
            leak_db=_ordered(leak_db(state.suppressor.meter)[1], swapped),
            speaking=_ordered(self._speaking(now) if learner else reading.speaking, swapped),
            delays_ms=delays and (1000 * delays[0], 1000 * delays[1]),
            angles=delays and self._angles(delays),
            input_db=self._levels(state.heard, now),
            output_db=self._levels(state.separated, now),
            weights=weights,
            filters=self._taps(candidate)[:: -1 if swapped else 1].astype(np.float32),
            late_updates=processor.late_updates,
            failure=self._updater.failure,
            frozen=bool(observe(state.frozen)),
            bypassed=on[switches.BYPASS],
            swapped=swapped,
            solo=muted.index(False) if muted[0] != muted[1] else None,
        )

    def _speaking(self, now: int) -> list[bool]:
        hops = now // self._processor.timing.hop
        recent = chances(self._processor.state.suppressor, hops - _SPEAKING_HOPS, hops)[..., ACTIVITY]
        return (np.count_nonzero(recent > 0.5, axis=0) >= _LEAST_HOPS).tolist()

    def _taps(self, candidate: Candidate) -> np.ndarray:
        if candidate.filters.ndim == 3:
            return candidate.filters
        return np.pad(candidate.filters[..., None], ((0, 0), (0, 0), (self._processor.timing.delay, 0)))

    def _read(self, now: int) -> meters.Reading:
        """Only what has come since the last reading is transformed."""
        timing, state, (then, powers, reading) = self._processor.timing, self._processor.state, self._reading
        hop = meters.hop_at(timing.rate)
        end, kept = now // (_READING_HOPS * hop) * _READING_HOPS * hop, _SIR_SECONDS * timing.rate // hop - 1
        if end <= then:
            return reading
        start = max(then - hop, end - (kept + 1) * hop, 0)
        outputs = ring.read(state.filtered, start, end)
        microphones = ring.read(state.heard, start - timing.delay, end - timing.delay)
        if outputs is not None and microphones is not None:
            latest = np.array([meters.band_powers(audio, timing.rate) for audio in (outputs, microphones)])
            powers = (latest if powers is None else np.concatenate([powers, latest], 2))[:, :, -kept:]
            reading = meters.read(*powers)
            self._reading = end, powers, reading
        return reading

    def _talker_delays(self, candidate: Candidate) -> Pair:
        if candidate.filters.ndim == 2:
            return 0.0, 0.0
        measured = self._delays
        if measured[0] is not candidate:
            measured = self._delays = candidate, talker_delays(candidate.filters, self._processor.timing.rate)
        return measured[1]

    def _angles(self, delays: Pair) -> Pair | None:
        if self._settings.spacing is None:
            return None
        first, second = np.degrees(np.arcsin((-np.array(delays) * _SOUND_SPEED / self._settings.spacing).clip(-1, 1)))
        return float(first), float(second)

    def _levels(self, source: ring.Ring, now: int) -> Pair:
        audio = ring.read(source, now - round(_LEVEL_SECONDS * self._processor.timing.rate), now)
        powers = (0, 0) if audio is None else np.einsum("ij,ij->j", audio, audio) / len(audio)
        first, second = (max(10 * math.log10(power + 1e-30), _SILENCE_DB) for power in map(float, powers))
        return first, second


def _ordered(pair: Sequence[Value], swapped: bool) -> tuple[Value, Value]:
    return pair[swapped], pair[not swapped]


def _state_by_ear(reading: meters.Reading) -> str:
    return "separating" if None not in reading.sir_db else "one talker" if reading.anyone else "listening"
