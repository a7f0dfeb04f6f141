"""The audio path: every sample, from the API, a file, a pipe or a device, goes through `run`.

    input -> KMA update -> playing slot, crossfaded -> postfilter -> swap -> bypass, solo -> output
      \\-> `heard` ring                             \\-> `filtered`   \\-> `separated` ring

It never waits, locks or allocates. The updater reads the input ring, and posts what should play next into a free
slot. All changes happen at partition boundaries, counted in samples, so blocks of any size give the same bits.
"""

from typing import NamedTuple

import numba
import numpy as np

from rtbss.candidate import KMA, NO_MICROPHONE, Candidate, stacked
from rtbss.dsp import convolver, hum, limiter
from rtbss.methods import kma
from rtbss.runtime import ring
from rtbss.runtime.atomics import counter, observe, publish
from rtbss.runtime.jit import inlined, realtime
from rtbss.runtime.pinned import Pinned, loader
from rtbss.samples import LOUDEST, QUIETEST
from rtbss.settings import Settings
from rtbss.stream import postfilter, switches
from rtbss.talkers.layout import Layout
from rtbss.talkers.network import Layers, layers_for
from rtbss.talkers.profile import Profile
from rtbss.timing import Timing

SLOTS = 3  # playing, fading out, and being written
UNTOUCHED, FIR, FOLLOW_KMA, FOLLOW_KMA_SWAPPED, FOLLOW_KMA_UNSCALED = range(5)  # what a slot can hold

_RING_SECONDS = 5  # the meters look back 4 s
_FADE_SECONDS = 0.032
_KMA_LOG_TICKS = 128  # outlasts the ring


class Mailbox(NamedTuple):
    """Post number n lives in slot n % SLOTS."""

    kinds: np.ndarray  # (SLOTS,)
    suppressed: np.ndarray  # (SLOTS,): whether the gains follow the filters
    humming: np.ndarray  # (SLOTS,): whether the filters remove hum
    evidence: np.ndarray  # (SLOTS, talkers): what the filters were learned from
    references: np.ndarray  # (SLOTS, talkers): the microphone of each
    due: np.ndarray  # (SLOTS,): the frame at which to start playing
    posted: np.ndarray  # counter, written by the updater
    taken: np.ndarray  # counter, written by the audio thread
    answered: np.ndarray  # counter: ticks that the updater has dealt with
    late: np.ndarray  # counter: ticks whose answer was not there in time


class Scratch(NamedTuple):
    """Up to one partition of work in progress, as (channels, frames)."""

    heard: np.ndarray
    delayed: np.ndarray
    # For each output:
    own: np.ndarray  # its microphone, delayed
    cleaned: np.ndarray  # the same without hum
    out: np.ndarray
    # With a reference microphone these have all outputs twice: as the detector hears them, then as they are played.
    talkers: np.ndarray
    fading: np.ndarray
    kma_matrices: np.ndarray


class State(NamedTuple):
    delay: int
    reference: int  # the microphone at which all are heard, or NO_MICROPHONE
    tick: int
    fade: int
    fade_left: np.ndarray  # (1,)
    learning: np.ndarray  # counter: 1 unless KMA runs by itself, which needs no delay line
    heard: ring.Ring
    filtered: ring.Ring
    separated: ring.Ring
    frozen: np.ndarray  # counter: 1 while nothing may be learned
    forgotten: np.ndarray  # counter: times that the updater has started afresh
    kma: kma.Kma
    kma_log: np.ndarray  # (ticks, 2, 2): W at the end of each tick, a ring
    convolver: convolver.Convolver
    notches: hum.Notches
    postfilter: postfilter.Postfilter
    switches: switches.Switches
    mailbox: Mailbox
    scratch: Scratch


def _first_candidate(settings: Settings) -> Candidate:
    return KMA if settings.method == "kma" else Layout.whole(settings.microphones, settings.outputs).untouched()


def _kind(candidate: Candidate, settings: Settings) -> int:
    if candidate.method != "kma":
        return UNTOUCHED if candidate.method == "input" else FIR
    if settings.preset == "paper":
        return FOLLOW_KMA_UNSCALED
    return FOLLOW_KMA_SWAPPED if candidate.swapped else FOLLOW_KMA


def _references(candidate: Candidate, reference: int | None) -> tuple[int, ...]:
    return candidate.references + (() if reference is None else candidate.heard_at(reference).references)


def _new_state(
    timing: Timing, settings: Settings, ring_frames: int, layers: Layers, profile: Profile | None = None
) -> State:
    size, microphones, outputs, first = (
        timing.partition,
        settings.microphones,
        settings.outputs,
        _first_candidate(settings),
    )
    reference = settings.reference_microphone
    rows = len(references := _references(first, reference))
    mailbox = Mailbox(
        kinds=np.full(SLOTS, _kind(first, settings), np.int64),
        suppressed=np.full(SLOTS, settings.suppresses(settings.method)),
        humming=np.zeros(SLOTS, bool),
        evidence=np.full((SLOTS, outputs), first.evidence, float),
        references=np.full((SLOTS, rows), references, np.int64),
        due=np.zeros(SLOTS, np.int64),
        posted=counter(),
        taken=counter(),
        answered=counter(),
        late=counter(),
    )
    chain, learner = postfilter.new_postfilter(timing, outputs, layers), kma.new_kma(timing.rate, settings)
    if profile:
        chain.turns.order[:] = profile.order
        if settings.initial is None and settings.preset != "paper":
            learner.weights[:] = profile.kma
    return State(
        delay=timing.delay,
        reference=NO_MICROPHONE if reference is None else reference,
        tick=timing.tick,
        fade=round(_FADE_SECONDS * timing.rate),
        fade_left=np.zeros(1, np.int64),
        learning=counter() + (settings.method != "kma"),
        heard=ring.new_ring(ring_frames, microphones),
        filtered=ring.new_ring(ring_frames, outputs),
        separated=ring.new_ring(ring_frames, outputs),
        frozen=counter(),
        forgotten=counter(),
        kma=learner,
        kma_log=np.zeros((_KMA_LOG_TICKS, 2, 2)),
        convolver=convolver.new_convolver(size, (rows, microphones, timing.taps), SLOTS),
        notches=hum.new_notches(timing.rate, outputs),
        postfilter=chain,
        switches=switches.new_switches(timing.rate, chain.turns.order),
        mailbox=mailbox,
        scratch=Scratch._make(
            [
                *np.zeros((2, microphones, size), "f"),
                *np.zeros((3, outputs, size), "f"),
                *np.zeros((2, rows, size), "f"),
                np.zeros((4, size)),
            ]
        ),
    )


_load_state = loader(_new_state(Timing(8000, 0), Settings(), 0, layers_for(2)))


@realtime
def run(address: int, samples: np.ndarray, out: np.ndarray) -> None:
    """Separates `samples` (frames, microphones) into `out`, with the state pinned at `address`."""
    state = _load_state(address)
    scratch, size, done = state.scratch, len(state.convolver.basis), 0
    while done < len(samples):
        now = state.heard.written[0]
        offset = now % size
        count = min(size - offset, len(samples) - done)
        for m in range(len(scratch.heard)):
            for n in range(count):
                sample = samples[np.uint64(done + n), m]
                scratch.heard[m, n] = sample if QUIETEST < abs(sample) < LOUDEST else 0
        if len(scratch.heard) == 2:
            kma.learn(state.kma, scratch.heard, count, scratch.kma_matrices, observe(state.frozen) == 0)
        if (now + count) % state.tick == 0:
            _end_tick(state, (now + count) // state.tick)
        if not offset and observe(state.learning):
            _start_partition(state)
        _separate(state, now, count)
        if offset + count == size:
            _end_partition(state, now + count)
        # Last, so that an updater that sees this tick also sees that its post was taken.
        ring.write(state.heard, scratch.heard, count)
        ring.write(state.separated, scratch.out, count)
        bypassed = scratch.delayed if len(scratch.delayed) == len(scratch.out) else scratch.own
        switches.monitor(state.switches, bypassed, scratch.out, count)
        for k in range(len(scratch.out)):
            for n in range(count):
                out[np.uint64(done + n), k] = scratch.out[k, n]
        done += count


@inlined
def _separate(state: State, now: int, count: int) -> None:
    scratch, offset, playing = state.scratch, now % len(state.convolver.basis), state.mailbox.taken[0]
    ring.peek(state.heard, now - state.delay, min(count, state.delay), scratch.delayed)
    for m in range(len(scratch.heard)):
        for n in range(count - state.delay):
            scratch.delayed[m, n + state.delay] = scratch.heard[m, n]
    fade_left, new, old = state.fade_left[0], playing % SLOTS, (playing - 1) % SLOTS
    state.fade_left[0] = max(fade_left - count, 0)
    convolver.take(state.convolver, scratch.heard, offset, count)
    for age in range(2 if fade_left else 1):
        _render(state, old if age else new, offset, count, scratch.fading if age else scratch.talkers)
    _fade(scratch.fading, scratch.talkers, count, fade_left, state.fade)
    played = scratch.talkers[-len(scratch.out) :]
    ring.write(state.filtered, scratch.talkers[: len(played)], count)
    on, evidence = state.mailbox.suppressed[new], state.mailbox.evidence[new]
    if on or observe(state.learning):
        for age in range(2 if fade_left else 1):
            _pick(state, old if age else new, count, scratch.fading[: len(played)] if age else scratch.own)
        _fade(scratch.fading, scratch.own, count, fade_left, state.fade)
        microphones = scratch.cleaned if _remove_hum(state, count, fade_left) else scratch.own
        postfilter.stream(state.postfilter, now, scratch.delayed, microphones, scratch.talkers, count, evidence, on)
    else:
        limiter.limit(state.postfilter.limiter, scratch.delayed, played, numba.int64(0), count)
    switches.route(state.switches, played, scratch.out, count)


@inlined
def _fade(old: np.ndarray, new: np.ndarray, count: int, left: int, length: int) -> None:
    for k in range(len(new)):
        for n in range(min(count, left)):
            new[k, n] += (old[k, n] - new[k, n]) * (left - n - 1) / length


@inlined
def _pick(state: State, slot: int, count: int, out: np.ndarray) -> None:
    """Each output's microphone."""
    for k in range(len(out)):
        m = state.mailbox.references[slot, k]
        for n in range(count):
            out[k, n] = 0 if m == NO_MICROPHONE else state.scratch.delayed[m, n]


@inlined
def _remove_hum(state: State, count: int, fade_left: int) -> bool:
    """If the filters remove hum, so must the gains from the microphones. Returns whether it has filled `cleaned`."""
    scratch, playing = state.scratch, state.mailbox.taken[0]
    new, old = state.mailbox.humming[playing % SLOTS], state.mailbox.humming[(playing - 1) % SLOTS]
    if not (new or (old and fade_left)):
        return False
    # The notches stop with the fade, wherever the block ends.
    notched = count if new else min(count, fade_left)
    hum.cancel(state.notches, scratch.own, scratch.cleaned, notched)
    for k in range(len(scratch.own)):
        for n in range(notched, count):
            scratch.cleaned[k, n] = scratch.own[k, n]
    for n in range(notched if new != old else 0):
        faded = max(fade_left - n - 1, 0) / state.fade
        for k in range(len(scratch.own)):
            scratch.cleaned[k, n] += (scratch.own[k, n] - scratch.cleaned[k, n]) * (faded if new else 1 - faded)
    return True


@inlined
def _render(state: State, slot: int, offset: int, count: int, out: np.ndarray) -> None:
    kind, delayed, weights = state.mailbox.kinds[slot], state.scratch.delayed, state.scratch.kma_matrices
    if kind == FIR:
        convolver.render(state.convolver, slot, offset, count, out)
    elif kind == UNTOUCHED:
        _pick(state, slot, count, out)
    else:
        top, bottom = (2, 0) if kind == FOLLOW_KMA_SWAPPED else (0, 2)
        for n in range(count):
            a, b, c, d = weights[top, n], weights[top + 1, n], weights[bottom, n], weights[bottom + 1, n]
            if kind != FOLLOW_KMA_UNSCALED or len(out) > 2:
                a, b, c, d = kma.at_own_microphone(a, b, c, d)
            out[0, n], out[1, n] = a * delayed[0, n] + b * delayed[1, n], c * delayed[0, n] + d * delayed[1, n]
        m = state.reference
        for n in range(count if m != NO_MICROPHONE else 0):
            out[2 + m, n], out[3 - m, n] = out[m, n], delayed[m, n] - out[m, n]


@inlined
def _end_tick(state: State, number: int) -> None:
    if kma.restart_if_behind(state.kma, observe(state.forgotten)):
        postfilter.forget(state.postfilter)
    for row in range(2):
        for column in range(2):
            state.kma_log[number % len(state.kma_log), row, column] = state.kma.weights[row, column]
    if state.learning[0] and observe(state.mailbox.answered) < number - 1:
        publish(state.mailbox.late, state.mailbox.late[0] + 1)


@inlined
def _end_partition(state: State, now: int) -> None:
    mailbox = state.mailbox
    waiting = mailbox.taken[0] + 1
    if observe(mailbox.posted) == waiting and mailbox.due[waiting % SLOTS] <= now and not state.fade_left[0]:
        state.fade_left[0] = state.fade
        publish(mailbox.taken, waiting)


@inlined
def _start_partition(state: State) -> None:
    """Not at the end of the last one, where a hop may end too: in small blocks, no callback then has both to do."""
    convolver.close_partition(state.convolver)
    for age in range(2 if state.fade_left[0] else 1):
        slot = (state.mailbox.taken[0] - age) % SLOTS
        if state.mailbox.kinds[slot] == FIR:
            convolver.sum_tail(state.convolver, slot)


class Processor:
    """The path's state, and its side that other threads use."""

    def __init__(
        self, timing: Timing, settings: Settings, layers: Layers | None = None, profile: Profile | None = None
    ) -> None:
        self.timing, self._settings = timing, settings
        self.state = _new_state(
            timing, settings, _RING_SECONDS * timing.rate, layers or layers_for(settings.microphones), profile
        )
        self._pinned = Pinned(self.state)
        self.address = self._pinned.address
        self._candidates = [_first_candidate(settings)] * SLOTS

    @property
    def frames(self) -> int:
        """How many have gone in and come out."""
        return observe(self.state.separated.written)

    @property
    def late_updates(self) -> int:
        return observe(self.state.mailbox.late)

    @property
    def playing(self) -> Candidate:
        return self._candidates[observe(self.state.mailbox.taken) % SLOTS]

    def kma_weights(self, tick: int) -> np.ndarray:
        return self.state.kma_log[tick % _KMA_LOG_TICKS].copy()

    def post(self, candidate: Candidate, due: int, suppress: bool = False) -> None:
        """Has `candidate` play from frame `due`. Does nothing if it plays already, or if the last post still waits."""
        mailbox = self.state.mailbox
        number = observe(mailbox.posted) + 1
        kind, last = _kind(candidate, self._settings), (number - 1) % SLOTS
        suppress = suppress and not candidate.final
        unchanged = candidate is self._candidates[last] or kind == mailbox.kinds[last] > FIR
        if (unchanged and suppress == mailbox.suppressed[last]) or observe(mailbox.taken) != number - 1:
            return
        slot = number % SLOTS
        mailbox.kinds[slot], mailbox.suppressed[slot], mailbox.evidence[slot] = kind, suppress, candidate.evidence
        mailbox.humming[slot], mailbox.references[slot] = (
            candidate.hum,
            _references(candidate, self._settings.reference_microphone),
        )
        if kind == FIR:
            convolver.set_filters(self.state.convolver, slot, stacked(candidate.filters, candidate.at_reference))
        self._candidates[slot], mailbox.due[slot] = candidate, due
        publish(mailbox.posted, number)
