"""Runs the engine on a scene, and keeps what the network saw beside what it should have said."""

import itertools
from typing import NamedTuple

import numpy as np
import scenes
import soxr
from rooms import RATE
from scipy import fft
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from voices import level

from rtbss.candidate import INPUT
from rtbss.dsp.filterbank import new_bank
from rtbss.methods.kma import own_microphone_matrix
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

HOP, HOPS = 128, scenes.FRAMES // 128
# The error is measured in these bins of a 16 ms window. Each of the higher ones stands for several.
BINS = np.concatenate([np.arange(1, 22), np.arange(23, 48, 2), np.arange(50, 70, 3), np.arange(72, 128, 5)])
_SPEAKING = 10 ** (-23 / 10)  # of a talker's usual power
FEATURE_SCALE = 42
_MOVED_METRES = 0.13  # from which a model is mostly out of date
_SPOILING_SHARE = 0.3  # of a model: with so much from elsewhere it is of no use
_SWITCH_TICKS = 30  # of speech, for which the filters must keep talkers the other way round before the labels do


class Example(NamedTuple):
    """Each is (outputs, hops, ...) float16, but for the features."""

    features: np.ndarray  # as bytes, in times FEATURE_SCALE
    spectra: np.ndarray  # (filtered | microphone | wanted, real | imaginary, BINS), beside the talker's level
    leaks: np.ndarray  # (filtered | microphone, BINS): the other talker's magnitude in each
    labels: np.ndarray  # activity, staleness, and how much the staleness counts
    tones: np.ndarray  # (BANDS,): the logarithm of the room tone's power over the floor


class Heard(NamedTuple):
    """What an engine made of a scene."""

    features: np.ndarray  # (hops, outputs, FEATURES)
    floors: np.ndarray  # (hops, outputs, BANDS)
    filtered: np.ndarray  # (outputs, frames)
    images: np.ndarray  # (talkers, outputs, frames): each talker's part of that
    timing: Timing


def make(seed, speech, weights, taught, whole):
    """Examples from the live engine, and if `whole`, from a recording's. If `taught`, it learns from the truth."""
    rng = np.random.default_rng(seed)
    scene, layers = scenes.draw(rng, speech), load_layers(weights)
    mixture, activity = scene.images.sum(0) + scene.rest, _activity(scene)
    first = np.argmin([np.append(row, 1).argmax() for row in activity])
    crossed = not scene.own_microphones and scene.nearer[first] != first  # the first to speak takes the nearer output
    rate = int(rng.choice([RATE, 8000, 48_000], p=[0.88, 0.04, 0.08]))
    delay = 4 * rate // 1000 if rng.random() < 0.92 else int(rng.choice([0, 16])) * rate // 1000
    method = "auto" if rng.random() < 0.6 else "complexity"
    live = Live(scene, activity, crossed if taught else None, rng)
    examples = []
    for heard in [
        live.play(mixture + scene.hum, method, Timing(rate, delay), layers),
        *(_recorded(scene, mixture, layers) if whole else []),
    ]:
        crossings = np.full(HOPS, crossed) if taught or scene.own_microphones else _crossings(scene, heard, activity)
        if not examples:
            crossings[: live.unfiltered_ticks * TICK_HOPS] = crossed
        stale = np.zeros((2, HOPS, 2)) if examples else live.staleness(crossings[::TICK_HOPS])
        labels = np.dstack([np.where(crossings, activity[::-1], activity), stale])
        parts = *_spectra(scene, mixture, heard, crossings, activity), labels, _tones(scene, heard)
        features = np.rint(heard.features.swapaxes(0, 1) * FEATURE_SCALE).astype(np.int8, order="C")
        examples.append(Example(features, *(np.ascontiguousarray(part, np.float16) for part in parts)))
    return examples


def _crossings(scene, heard, activity):
    """For each hop, whether the filters give each talker the other's output. With a shared pair either is right."""
    kept = np.log(np.divide(*(_hop_powers(one, TICK_HOPS) + 1e-12 for one in (heard.images, scene.images))))
    votes = (
        np.tanh((kept[[0, 1], [1, 0]] - kept[[0, 1], [0, 1]]) / 2) * activity.reshape(2, -1, TICK_HOPS).mean(2)
    ).sum(0)
    leads = np.zeros(len(votes) + 1)  # of the best way to be crossed at each tick over the best way not to be
    for tick, vote in enumerate(votes):
        leads[tick + 1] = np.clip(leads[tick], -_SWITCH_TICKS, _SWITCH_TICKS) + vote
    crossings = leads > 0
    for tick in reversed(range(len(votes))):
        crossings[tick] = crossings[tick] if abs(leads[tick]) > _SWITCH_TICKS else crossings[tick + 1]
    return crossings[1:].repeat(TICK_HOPS)


def _hop_powers(signal, hops=1):
    return np.square(signal).reshape(*signal.shape[:-1], -1, hops * HOP).mean(-1)


def _activity(scene):
    """(talkers, hops): whether each is within reach of their usual level, and not lost in the rest."""
    loudest = scene.images.var(2).argmax(1)
    images = scene.images[[0, 1], loudest]
    powers = uniform_filter1d(_hop_powers(images), 3, origin=1)
    hiss = np.median(_hop_powers(np.diff(scene.rest[loudest], prepend=0)), 1)
    bars = np.maximum([_SPEAKING * level(image) ** 2 for image in images], 0.3 * hiss) + 1e-12
    return maximum_filter1d(powers > bars[:, None], 9, origin=4).astype(np.float32)


class Live:
    """The stream, with a record of each tick's true talkers, by which a model's staleness is known."""

    def __init__(self, scene, activity, taught_crossed, rng):
        self._scene, self._crossed, self._rng, self._activity = scene, taught_crossed, rng, activity
        self._spoke = activity.reshape(2, -1, TICK_HOPS).mean(2)
        self._places = scene.places[:, 1024::2048] / _MOVED_METRES
        self._weights = np.zeros(self._spoke.shape)  # of each tick, in the model of each output's talker
        self._history = []
        self.unfiltered_ticks = 0  # at the start

    def play(self, mixture, method, timing, layers):
        audio = np.ascontiguousarray(_resampled(mixture, RATE, timing.rate).T, np.float32)
        processor = Processor(timing, Settings(method, suppress=False), layers)
        updater = Updater(processor, Settings(method, suppress=False))
        updater.learner = updater._learners[None] = _Overheard(timing, method, self)
        out, recent, features, floors, played = (
            np.empty_like(audio),
            processor.state.suppressor.detector.recent,
            [],
            [],
            [],
        )
        for start in range(0, len(audio), timing.tick):
            candidate = processor.playing
            played.append(
                own_microphone_matrix(processor.state.kma.weights, candidate.swapped)
                if candidate.method == "kma"
                else candidate.filters
            )
            self.unfiltered_ticks += candidate is INPUT
            run(processor.address, audio[start : start + timing.tick], out[start : start + timing.tick])
            features.append(recent.features.copy())
            floors.append(recent.powers[:, :, 0].copy())
            updater.catch_up()
        images = _through(played, _resampled(self._scene.images, RATE, timing.rate), timing)
        filtered, images = (_resampled(np.roll(one, -timing.delay, -1), timing.rate, RATE) for one in (out.T, images))
        return Heard(np.concatenate(features), np.concatenate(floors), filtered, images, timing)

    def note(self, tick):
        number = len(self._history)
        if self._crossed is not None:  # the truth, a little late and now and then wrong
            truth = np.roll(self._activity, 2, 1)[:: -1 if self._crossed else 1].reshape(2, -1, TICK_HOPS)[:, number].T
            activity = np.clip(truth + self._rng.normal(0, 0.15, 2), 0.01, 0.99).astype(np.float32)
            late = self._stale(self._crossed, self._weights, max(number - 4, 0)) * self._rng.uniform(0.4, 1)
            tick = tick._replace(activity=activity, staleness=late, talkers=int(self._spoke[:, :number].any(1).sum()))
        self._history.append(self._weights.copy())
        self._weights[:, : max(number + 1 - TUNING.grace, 0)] *= np.exp(
            -guidance.forgotten(tick.activity.mean(0), tick.staleness)
        )[:, None]
        self._weights[:, number] = guidance.heard(tick.activity.mean(0))
        return tick

    def _stale(self, crossed, weights, number):
        places, spoke = (one[:: -1 if crossed else 1, : number + 1] for one in (self._places, self._spoke))
        shares = weights[:, : number + 1] / (weights.sum(1, keepdims=True) + 1)
        moved = (shares * (1 - np.exp(-np.square(places - places[:, -1:])))).sum(1)
        mistaken = (shares * (spoke == 0)).sum(1)
        return np.minimum(moved / _SPOILING_SHARE + mistaken, 1)

    def staleness(self, crossings):
        """(outputs, hops, 2): how far each model is of another place or person, and whether that shows."""
        stale = np.transpose(list(map(self._stale, crossings, self._history, range(len(crossings)))))
        return np.dstack(
            [stale.repeat(TICK_HOPS, 1), np.where(crossings.repeat(TICK_HOPS), self._activity[::-1], self._activity)]
        )


def _resampled(signals, rate, new_rate):
    if rate == new_rate:
        return signals
    return soxr.resample(signals.reshape(-1, signals.shape[-1]).T, rate, new_rate).T.reshape(*signals.shape[:-1], -1)


def _through(played, images, timing):
    """`images` (talkers, microphones, frames) through the filters that were `played` in each tick."""
    out, padded, done = np.empty_like(images), np.pad(images, ((0, 0), (0, 0), (timing.taps, 0))), 0
    for _, ticks in itertools.groupby(played, id):
        filters, count = played[done // timing.tick], len(list(ticks)) * timing.tick
        if filters.ndim == 2:
            out[..., done : done + count] = filters @ padded[..., done + timing.taps - timing.delay :][..., :count]
        else:
            size = fft.next_fast_len(count + timing.taps, real=True)
            spectra = fft.rfft(padded[..., done : done + count + timing.taps], size)[:, None] * fft.rfft(filters, size)
            out[..., done : done + count] = fft.irfft(spectra.sum(2), size)[..., timing.taps :][..., :count]
        done += count
    return out


class _Overheard(Learner):
    def __init__(self, timing, method, live):
        super().__init__(timing, method)
        self._live = live

    def tick(self, tick, playing):
        return super().tick(self._live.note(tick), playing)


def _recorded(scene, mixture, layers):
    separation = Separation(np.ascontiguousarray(mixture.T), RATE, layers=layers)
    if not separation.parts:
        return []
    filtered, hindsight, images = separation.filtered(0, scenes.FRAMES), Hindsight(RATE, 2, layers, HOPS), []
    hindsight.take_in(mixture, filtered, separation.parts[0].evidence)
    for image in scene.images:
        separation.audio = image.T
        images.append(separation.filtered(0, scenes.FRAMES))
    recent = hindsight.detector.recent
    return [Heard(recent.features, recent.powers[:, :, 0], filtered, np.array(images), Timing(RATE, 0))]


def _spectra(scene, mixture, heard, crossings, activity):
    """Around the moment at which each hop's gains are reached. All but the other talker is wanted."""
    crossed, timing = crossings.repeat(HOP), heard.timing

    def of_talker(images, own):
        return np.where(crossed == own, images[[1, 0], [0, 1]], images[[0, 1], [0, 1]])

    own = of_talker(scene.images, True)
    # Where both speak the filters change the noise anyway, and less of it is welcome.
    wanted = own + scene.rest * (1 - 0.6 * uniform_filter1d(activity.prod(0), 9).repeat(HOP))
    levels = [
        max(level(one if one.any() else mixed), 0.1 * level(mixed), 1e-5)
        for one, mixed in zip(own, mixture, strict=True)
    ]
    signals = np.stack(
        [heard.filtered, mixture, wanted, of_talker(heard.images, False), of_talker(scene.images, False)], 1
    )
    late = HOP + (26 - timing.delay * RATE // timing.rate if timing.delay else 0)  # a causal band lags by 26 samples
    halves = np.roll(signals.astype(np.float32), -late, -1).reshape(2, -1, HOPS, HOP)
    window = np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP)) ** 2
    angles = 2 * np.pi * np.outer(np.arange(2 * HOP), BINS) / (2 * HOP)
    basis = np.float32(
        np.hstack([np.cos(angles), -np.sin(angles)]) * (window / np.sqrt(HOP * window @ window))[:, None]
    )
    spectra = (halves @ basis[:HOP] + np.roll(halves @ basis[HOP:], -1, 2)) / np.float32(levels)[:, None, None, None]
    spectra = spectra.reshape(2, -1, HOPS, 2, len(BINS)).swapaxes(1, 2).clip(-100, 100)
    return spectra[:, :, :3], np.sqrt(np.square(spectra[:, :, 3:]).sum(3))


def _tones(scene, heard):
    rate, floors = heard.timing.rate, heard.floors.swapaxes(0, 1)
    bank, size = new_bank(rate), 1024 * rate // RATE
    audio = soxr.resample(scene.tone[:, -4 * RATE :].T, RATE, rate).T[:, : 60 * size].reshape(2, 60, size)
    powers = np.mean(abs(fft.fft(audio * np.hanning(size))) ** 2, 1) / (size * np.sum(np.hanning(size) ** 2))
    turns = np.exp(-2j * np.pi * np.arange(size) / size)[:, None]
    bands = powers @ abs(bank.feeds / (1 - (bank.poles[0] + 1j * bank.poles[1]) * turns)) ** 4
    return np.log((bands[:, None] + 1e-20) / floors).clip(-9, 2.5)
