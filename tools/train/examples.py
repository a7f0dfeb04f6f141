"""Runs the engine on a scene, and keeps what the network saw beside what it should have said."""

import itertools
from concurrent.futures import wait
from typing import NamedTuple

import numpy as np
import scenes
import soxr
from rooms import RATE
from scipy import fft
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from voices import level

from rtbss.dsp.filterbank import new_bank
from rtbss.methods.kma import own_microphone_matrix
from rtbss.recording.helpers import Helpers
from rtbss.recording.hindsight import Hindsight
from rtbss.recording.separation import Separation
from rtbss.settings import Settings
from rtbss.stream.learner import Learner
from rtbss.stream.processor import Processor, run
from rtbss.stream.updater import Updater
from rtbss.talkers import guidance
from rtbss.talkers.network import load_layers
from rtbss.talkers.tuning import TUNING
from rtbss.timing import TICK_HOPS, Timing

HOP = 128
_OPENING_FRAMES = 80 * 2048  # 10 s
# The error is measured in these bins of a 16 ms window. Each of the higher ones stands for several.
BINS = np.concatenate([np.arange(1, 22), np.arange(23, 48, 2), np.arange(50, 70, 3), np.arange(72, 128, 5)])
_SPEAKING = 10 ** (-23 / 10)  # of a talker's usual power
FEATURE_SCALE = 42
_MOVED_METRES = 0.13  # from which a model is mostly out of date
_SPOILING_SHARE = 0.3  # of a model: with so much from elsewhere it is of no use
_SWITCH_TICKS = 30  # of speech, for which the filters must keep talkers in another order before the labels do
_HABIT = 0.15  # of a tick: the vote for the order that a scene expects, which settles what the filters leave open


class Example(NamedTuple):
    """Each is (outputs, hops, ...) float16, but for the features."""

    features: np.ndarray  # as bytes, in times FEATURE_SCALE
    spectra: np.ndarray  # (filtered | microphone | wanted, real | imaginary, BINS), beside the talker's level
    leaks: np.ndarray  # (filtered | microphone, BINS): the other talkers' magnitude in each
    labels: np.ndarray  # activity, staleness, and how much the staleness counts
    tones: np.ndarray  # (BANDS,): the logarithm of the room tone's power over the floor


class Heard(NamedTuple):
    """What an engine made of a scene."""

    features: np.ndarray  # (hops, outputs, FEATURES)
    floors: np.ndarray  # (hops, outputs, BANDS)
    filtered: np.ndarray  # (outputs, frames)
    images: np.ndarray  # (talkers, outputs, frames): each talker's part of that
    references: np.ndarray  # (outputs, hops): each one's microphone
    timing: Timing


def make(rng, scene, weights, taught, whole, opening):
    """Examples from the live engine, and if `whole`, from a recording's. If `taught`, it learns from the truth.

    An `opening` is only the start of a scene, where most is decided.
    """
    outputs, layers = len(scene.images), load_layers(weights)
    activity, hops = _activity(scene), (_OPENING_FRAMES if opening else scenes.FRAMES) // HOP
    scene, activity = scene.until(hops * HOP), activity[:, :hops]
    mixture = scene.images.sum(0) + scene.rest
    rate = int(rng.choice([RATE, 8000, 48_000], p=[0.88, 0.04, 0.08] if outputs == 2 else [0.94, 0.04, 0.02]))
    delay = 4 * rate // 1000 if rng.random() < 0.92 else int(rng.choice([0, 16])) * rate // 1000
    method = "auto" if rng.random() < 0.6 else "complexity"
    settings = Settings(method, suppress=False, microphones=len(mixture), talkers=outputs)
    live, examples = Live(scene, activity, taught, rng), []
    for heard in [
        live.play(mixture + scene.hum, settings, Timing(rate, delay), layers),
        *(_recorded(scene, mixture, layers) if whole else []),
    ]:
        orders = np.tile(scene.order[:, None], hops)
        if not (taught or scene.own_microphones):
            settled = 0 if examples else live.unfiltered_ticks * TICK_HOPS
            orders[:, settled:] = _orders(scene, heard, activity)[:, settled:]
        active = np.take_along_axis(activity, orders, 0)
        stale = np.zeros((outputs, hops, 2)) if examples else np.dstack([live.staleness(orders), active])
        parts = *_spectra(scene, mixture, heard, orders, activity), np.dstack([active, stale]), _tones(scene, heard)
        features = np.rint(heard.features.swapaxes(0, 1) * FEATURE_SCALE).astype(np.int8, order="C")
        examples.append(Example(features, *(np.ascontiguousarray(part, np.float16) for part in parts)))
    return examples


def _orders(scene, heard, activity):
    """(outputs, hops): the talker whom the filters give each. With shared microphones any order is right."""
    outputs = np.arange(len(activity))
    given = np.take_along_axis(_hop_powers(scene.images, TICK_HOPS), heard.references[None, :, ::TICK_HOPS], 1)
    kept = (_hop_powers(heard.images, TICK_HOPS) + 1e-12) / (given + 1e-12)
    votes = kept / kept.sum(1, keepdims=True)
    votes[scene.order, outputs] += _HABIT / 2 * (len(outputs) > 2)
    votes *= activity.reshape(len(outputs), 1, -1, TICK_HOPS).mean(3)
    orders = scene.order[list(itertools.permutations(outputs))]
    # Viterbi's algorithm.
    best, origins = np.zeros(len(orders)), []
    for scores in votes[orders, outputs].sum(1).T:
        origins.append(np.where(best < best.max() - _SWITCH_TICKS, best.argmax(), np.arange(len(orders))))
        best = np.maximum(best, best.max() - _SWITCH_TICKS) + scores
    path = list(itertools.accumulate(origins[:0:-1], lambda state, origin: origin[state], initial=best.argmax()))
    return orders[path[::-1]].T.repeat(TICK_HOPS, 1)


def _hop_powers(signal, hops=1):
    return np.square(signal).reshape(*signal.shape[:-1], -1, hops * HOP).mean(-1)


def _activity(scene):
    """(talkers, hops): whether each is within reach of their usual level, and not lost in the rest."""
    loudest = scene.images.var(2).argmax(1)
    images = scene.images[np.arange(len(loudest)), loudest]
    powers = uniform_filter1d(_hop_powers(images), 3, origin=1)
    hiss = np.median(_hop_powers(np.diff(scene.rest[loudest], prepend=0)), 1)
    bars = np.maximum([_SPEAKING * level(image) ** 2 for image in images], 0.3 * hiss) + 1e-12
    if scene.own_microphones:  # nobody speaks into a muted microphone
        powers *= _hop_powers(np.einsum("kkn->kn", scene.images)) > 0
    return maximum_filter1d(powers > bars[:, None], 9, origin=4).astype(np.float32)


class Live:
    """The stream, with a record of each tick's true talkers, by which a model's staleness is known."""

    def __init__(self, scene, activity, taught, rng):
        self._scene, self._taught, self._rng, self._activity = scene, taught, rng, activity
        self._spoke = activity.reshape(len(activity), -1, TICK_HOPS).mean(2)
        self._places = scene.places[:, 1024::2048] / _MOVED_METRES
        self._weights = np.zeros(self._spoke.shape)  # of each tick, in the model of each output's talker
        self._history = []
        self.unfiltered_ticks = 0  # at the start

    def play(self, mixture, settings, timing, layers):
        audio = np.ascontiguousarray(_resampled(mixture, RATE, timing.rate).T, np.float32)
        processor = Processor(timing, settings, layers)
        updater = Updater(processor, settings)
        updater.learner = updater._learners[None] = _Overheard(timing, settings.method, updater.learner.layout, self)
        out, recent = np.empty((len(audio), settings.outputs), np.float32), processor.state.postfilter.detector.recent
        features, floors, played, references = [], [], [], []
        for start in range(0, len(audio), timing.tick):
            candidate = processor.playing
            played.append(
                own_microphone_matrix(processor.state.kma.weights, candidate.swapped)
                if candidate.method == "kma"
                else candidate.filters
            )
            references.append(candidate.references)
            self.unfiltered_ticks += candidate.method == "input" and not candidate.final
            run(processor.address, audio[start : start + timing.tick], out[start : start + timing.tick])
            features.append(recent.features.copy())
            floors.append(recent.powers[:, :, 0].copy())
            updater.catch_up()
        images = _through(played, _resampled(self._scene.images, RATE, timing.rate), timing)
        filtered, images = (_resampled(np.roll(one, -timing.delay, -1), timing.rate, RATE) for one in (out.T, images))
        references = np.transpose(references).repeat(TICK_HOPS, 1)
        return Heard(np.concatenate(features), np.concatenate(floors), filtered, images, references, timing)

    def note(self, tick):
        number, order = len(self._history), self._scene.order
        if self._taught:  # the truth, a little late and now and then wrong
            truth = self._activity[order].take(np.arange(TICK_HOPS) + number * TICK_HOPS - 2, 1, mode="clip").T
            told = np.clip(truth + self._rng.normal(0, 0.3 / len(order), len(order)), 0.01, 0.99)
            activity = told.astype(np.float32).mean(0)
            late = self._stale(order, self._weights, max(number - 4, 0)) * self._rng.uniform(0.4, 1)
            tick = tick._replace(activity=activity, staleness=late, talkers=int(self._spoke[:, :number].any(1).sum()))
        self._history.append(self._weights.copy())
        self._weights[:, : max(number + 1 - TUNING.grace, 0)] *= np.exp(
            -guidance.forgotten(tick.activity, tick.staleness)
        )[:, None]
        self._weights[:, number] = guidance.heard(tick.activity)
        return tick

    def _stale(self, order, weights, number):
        places, spoke = (one[order, : number + 1] for one in (self._places, self._spoke))
        shares = weights[:, : number + 1] / (weights.sum(1, keepdims=True) + 1)
        moved = (shares * (1 - np.exp(-np.square(places - places[:, -1:])))).sum(1)
        mistaken = (shares * (spoke == 0)).sum(1)
        return np.minimum(moved / _SPOILING_SHARE + mistaken, 1)

    def staleness(self, orders):
        """(outputs, hops): how far each model is of another place or person."""
        stale = map(self._stale, orders.T[::TICK_HOPS], self._history, itertools.count())
        return np.transpose(list(stale)).repeat(TICK_HOPS, 1)


def _resampled(signals, rate, new_rate):
    if rate == new_rate:
        return signals
    return soxr.resample(signals.reshape(-1, signals.shape[-1]).T, rate, new_rate).T.reshape(*signals.shape[:-1], -1)


def _through(played, images, timing):
    """`images` (talkers, microphones, frames) through the filters that were `played` in each tick."""
    (talkers, microphones, frames), done = images.shape, 0
    out, padded = np.empty((talkers, talkers, frames), np.float32), np.pad(images, ((0, 0), (0, 0), (timing.taps, 0)))
    for _, ticks in itertools.groupby(played, id):
        filters, count = np.float32(played[done // timing.tick]), len(list(ticks)) * timing.tick
        part = padded[..., done : done + count + timing.taps]
        if filters.ndim == 2:
            out[..., done : done + count] = filters @ part[..., timing.taps - timing.delay :][..., :count]
        else:
            size, sounding = fft.next_fast_len(count + timing.taps, real=True), abs(part[..., ::16]).max((1, 2)) > 1e-8
            spectra, response = fft.rfft(part[sounding], size), fft.rfft(filters, size)
            mixed = sum(spectra[:, None, m] * response[:, m] for m in range(microphones))
            out[..., done : done + count] = 0
            out[sounding, :, done : done + count] = fft.irfft(mixed, size)[..., timing.taps :][..., :count]
        done += count
    return out


class _Overheard(Learner):
    def __init__(self, timing, method, layout, live):
        super().__init__(timing, method, layout)
        self._live = live

    def tick(self, tick, playing):
        return super().tick(self._live.note(tick), playing)


def _recorded(scene, mixture, layers):
    outputs, hops = len(scene.images), scenes.FRAMES // HOP
    with Helpers() as helpers:
        separation = Separation(
            np.ascontiguousarray(mixture.T),
            RATE,
            helpers,
            Settings(microphones=len(mixture), talkers=outputs),
            layers=layers,
        )
        wait(part.fitted for part in separation.parts)
    if not separation.parts:
        return []
    parts, images = separation.parts, []
    filtered, hindsight = separation.filtered(0, scenes.FRAMES), Hindsight(RATE, outputs, layers, hops)
    references = np.repeat(
        np.transpose([part.layout.references for part in parts]),
        np.diff([*(part.start // HOP for part in parts), hops]),
        1,
    )
    hindsight.take_in(_picked(mixture, references), filtered, parts[0].fitted.result().evidence)
    for image in scene.images:
        separation.audio = image.T
        images.append(separation.filtered(0, scenes.FRAMES) if image.any() else 0 * filtered)
    recent = hindsight.chain.detector.recent
    return [Heard(recent.features, recent.powers[:, :, 0], filtered, np.array(images), references, Timing(RATE, 0))]


def _picked(signals, *indices):
    """(outputs, frames), from the rows of `signals` that the `indices` (outputs, hops) name. -1 is silence."""
    hops = signals.reshape(*signals.shape[:-1], -1, HOP)[(*indices, np.arange(indices[0].shape[1]))]
    hops[indices[-1] < 0] = 0
    return hops.reshape(len(hops), -1)


def _spectra(scene, mixture, heard, orders, activity):
    """Around the moment at which each hop's gains are reached. All but the other talkers is wanted."""
    (outputs, hops), references, timing = orders.shape, heard.references, heard.timing
    own, rest, mixture = (
        _picked(scene.images, orders, references),
        *(_picked(one, references) for one in (scene.rest, mixture)),
    )
    # Where several speak the filters change the noise anyway, and less of it is welcome.
    wanted = own + rest * (1 - 0.6 * uniform_filter1d(np.float32(activity.sum(0) > 1), 9).repeat(HOP))
    leak = heard.images.sum(0) - _picked(heard.images, orders, np.arange(outputs).repeat(hops).reshape(outputs, -1))
    levels = [
        max(level(one if one.any() else mixed), 0.1 * level(mixed), 1e-5)
        for one, mixed in zip(own, mixture, strict=True)
    ]
    signals = np.stack([heard.filtered, mixture, wanted, leak, mixture - rest - own], 1)
    late = HOP + (26 - timing.delay * RATE // timing.rate if timing.delay else 0)  # a causal band lags by 26 samples
    halves = np.roll(signals.astype(np.float32), -late, -1).reshape(outputs, -1, hops, HOP)
    window = np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP)) ** 2
    angles = 2 * np.pi * np.outer(np.arange(2 * HOP), BINS) / (2 * HOP)
    basis = np.float32(
        np.hstack([np.cos(angles), -np.sin(angles)]) * (window / np.sqrt(HOP * window @ window))[:, None]
    )
    spectra = (halves @ basis[:HOP] + np.roll(halves @ basis[HOP:], -1, 2)) / np.float32(levels)[:, None, None, None]
    spectra = spectra.reshape(outputs, -1, hops, 2, len(BINS)).swapaxes(1, 2).clip(-100, 100)
    return spectra[:, :, :3], np.sqrt(np.square(spectra[:, :, 3:]).sum(3))


def _tones(scene, heard):
    rate, floors = heard.timing.rate, heard.floors.swapaxes(0, 1)
    bank, size = new_bank(rate), 1024 * rate // RATE
    audio = soxr.resample(scene.tone[:, -4 * RATE :].T, RATE, rate).T[:, : 60 * size].reshape(-1, 60, size)
    powers = np.mean(abs(fft.fft(audio * np.hanning(size))) ** 2, 1) / (size * np.sum(np.hanning(size) ** 2))
    turns = np.exp(-2j * np.pi * np.arange(size) / size)[:, None]
    bands = powers @ abs(bank.feeds / (1 - (bank.poles[0] + 1j * bank.poles[1]) * turns)) ** 4
    return np.log((bands[heard.references] + 1e-20) / floors).clip(-9, 2.5)
