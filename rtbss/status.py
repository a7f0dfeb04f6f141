"""A separator's status. It is measured when someone asks, so that a stream nobody watches pays nothing for it."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rtbss.candidate import KMA, NO_MICROPHONE, Arrivals, Candidate
from rtbss.dsp import meters
from rtbss.dsp.delays import lag_seconds
from rtbss.methods.kma import own_microphone_matrix
from rtbss.runtime import ring
from rtbss.runtime.atomics import observe
from rtbss.runtime.jit import realtime
from rtbss.runtime.pinned import Pinned
from rtbss.settings import Settings
from rtbss.stream import postfilter
from rtbss.stream.postfilter import Postfilter
from rtbss.stream.processor import Processor
from rtbss.stream.updater import Updater
from rtbss.talkers.leak import leak_db
from rtbss.timing import TICK_HOPS

_LEVEL_SECONDS = 0.1
_SIR_TICKS = 31  # 4 s
_SILENCE_DB = -120.0
_SOUND_SPEED = 343  # m/s


@dataclass(frozen=True, eq=False)
class Status:
    """A snapshot. All tuples but `input_db` are in the order of the outputs; docs/api.md explains each field."""

    seconds: float
    method: str
    state: str
    talkers: int
    microphones: tuple[int | None, ...]
    sir_db: tuple[float | None, ...]
    leak_db: tuple[float | None, ...]
    speaking: tuple[bool, ...]
    delays_ms: tuple[float, ...] | None
    angles: tuple[float, ...] | None
    input_db: tuple[float, ...]
    output_db: tuple[float, ...]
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
        self._lock = threading.Lock()
        self._read_until = self._listened_until = 0  # frames
        self._powers: np.ndarray | None = None  # of the outputs' bands, lately
        self._sir_db: meters.Decibels = (None,) * settings.outputs
        self._delays: tuple[Arrivals | None, list[float]] = None, []
        self._own_chain: Postfilter | None = None

    def status(self) -> Status:
        with self._lock:
            return self._status()

    def catch_up(self) -> None:
        """Sees to it that the detector has heard all that there is."""
        with self._lock:
            self._chain(self._processor.frames)

    def _status(self) -> Status:
        processor, state = self._processor, self._processor.state
        now, candidate, order = processor.frames, processor.playing, state.switches.order.tolist()
        weights, chain = state.kma.weights.copy(), self._chain(now)
        if candidate.method == "kma":
            unscaled = self._settings.preset == "paper"
            candidate = replace(
                candidate, filters=weights if unscaled else own_microphone_matrix(weights, candidate.swapped)
            )

        candidate = candidate.heard_at(self._settings.reference_microphone)

        def ordered[Value](values: Sequence[Value]) -> tuple[Value, ...]:
            return tuple(values[k] for k in order)

        filters, talkers = self._taps(candidate)[order].astype(np.float32), candidate.count(chain.meter.talkers)
        condition = self._condition(candidate, talkers)
        delays = ordered(self._talker_delays(candidate)) if condition == "separating" else None
        audible = ~state.switches.muted
        return Status(
            seconds=now / processor.timing.rate,
            method=candidate.method,
            state=condition,
            talkers=talkers,
            microphones=ordered([None if m == NO_MICROPHONE else m for m in candidate.references]),
            sir_db=ordered(self._sirs(now, chain) if candidate.separates else [None] * len(order)),
            leak_db=ordered(leak_db(chain.meter)[1]),
            speaking=ordered(chain.turns.speaking.tolist()),
            delays_ms=delays and tuple(1000 * delay for delay in delays),
            angles=delays and self._angles(delays),
            input_db=self._levels(state.heard, now),
            output_db=self._levels(state.separated, now),
            weights=weights if self._settings.microphones == 2 else filters[..., processor.timing.delay].astype(float),
            filters=filters,
            late_updates=processor.late_updates,
            failure=self._updater.failure,
            frozen=bool(observe(state.frozen)),
            bypassed=bool(state.switches.bypassed[0]),
            swapped=order != sorted(order),
            solo=int(audible.argmax()) if audible.sum() == 1 else None,
        )

    def _condition(self, candidate: Candidate, talkers: int) -> str:
        learner = self._updater.learner
        condition = learner.state if learner else "listening"
        if condition in ("listening", "one talker"):  # a learner hears of a newcomer a tick late
            condition = ("listening", "one talker", "separating")[min(talkers, 2)]
        # The first filters may be on their way.
        return "learning" if condition == "separating" and not candidate.separates else condition

    def _chain(self, now: int) -> Postfilter:
        """KMA by itself runs no detector, so one here catches up on the last seconds."""
        timing, state = self._processor.timing, self._processor.state
        if observe(state.learning) or self._settings.suppress:
            return state.postfilter
        chain = self._own_chain or postfilter.new_postfilter(
            timing, 2, state.postfilter.detector.network.layers
        )._replace(turns=state.postfilter.turns)
        start = max(self._listened_until, (now // timing.tick - _SIR_TICKS) * timing.tick)
        self._own_chain, self._listened_until = chain, now
        outputs = ring.read(state.filtered, start, now)
        heard = ring.read(state.heard, start - timing.delay, now - timing.delay)
        if outputs is not None and heard is not None:
            heard = heard.T.copy()
            _hear(Pinned(chain), start, heard, outputs.T.copy(), np.full(2, KMA.evidence))
        return chain

    def _taps(self, candidate: Candidate) -> np.ndarray:
        if candidate.filters.ndim == 3:
            return candidate.filters
        return np.pad(candidate.filters[..., None], ((0, 0), (0, 0), (self._processor.timing.delay, 0)))

    def _sirs(self, now: int, chain: Postfilter) -> meters.Decibels:
        """Only what has come since the last reading is transformed."""
        timing, ticks = self._processor.timing, now // self._processor.timing.tick
        hop, end, span = meters.hop_at(timing.rate), ticks * timing.tick, _SIR_TICKS * timing.tick
        start = max(self._read_until - hop, end - span - hop, 0)
        if end > self._read_until and (audio := ring.read(self._processor.state.filtered, start, end)) is not None:
            latest = meters.band_powers(audio, timing.rate)
            powers = latest if self._powers is None else np.concatenate([self._powers, latest], 1)
            self._read_until, self._powers = end, powers[:, -span // hop :]
            speech = postfilter.speech(chain, (ticks - _SIR_TICKS) * TICK_HOPS, ticks * TICK_HOPS)
            self._sir_db = meters.sir_db(self._powers, speech)
        return self._sir_db

    def _talker_delays(self, candidate: Candidate) -> list[float]:
        if (arrivals := candidate.arrivals) is None:
            return [0.0] * len(candidate.references)
        if self._delays[0] is not arrivals:
            self._delays = (
                arrivals,
                [lag_seconds(row, arrivals.bin_hz) if row.any() else 0.0 for row in arrivals.cross],
            )
        return self._delays[1]

    def _angles(self, delays: tuple[float, ...]) -> tuple[float, ...] | None:
        if self._settings.spacing is None:
            return None
        sines = (-np.array(delays) * _SOUND_SPEED / self._settings.spacing).clip(-1, 1)
        return tuple(np.degrees(np.arcsin(sines)).tolist())

    def _levels(self, source: ring.Ring, now: int) -> tuple[float, ...]:
        audio = ring.read(source, now - round(_LEVEL_SECONDS * self._processor.timing.rate), now)
        powers = [0] * source.frames.shape[1] if audio is None else np.einsum("ij,ij->j", audio, audio) / len(audio)
        return tuple(max(10 * math.log10(power + 1e-30), _SILENCE_DB) for power in map(float, powers))


@realtime
def _hear(chain: Any, now: int, heard: np.ndarray, outputs: np.ndarray, evidence: np.ndarray) -> None:
    postfilter.stream(chain, now, heard, heard, outputs, heard.shape[1], evidence, False)
