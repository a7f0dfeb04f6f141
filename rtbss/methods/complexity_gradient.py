"""The paper's one-unit gradient in the stream, block by block, with both talkers.

Left to itself the unit finds its talker in a narrow band and drops the rest. Here each step is whitened by the
input's covariance, and its output is held to the first microphone's spectrum, so that it must separate in every
band. The second talker is what remains: in each bin, the mix of the microphones that is uncorrelated with the
first.
"""

import math

import numpy as np
import soxr
from scipy import fft
lazy from scipy.ndimage import uniform_filter1d

from rtbss.candidate import Candidate, untouched
from rtbss.dsp.stft import grid_of
from rtbss.iva import ordering
from rtbss.iva.estimator import Iva
from rtbss.iva.filters import causal_filters
from rtbss.iva.frame_store import FrameStore
from rtbss.methods.one_unit import Segments
from rtbss.runtime.jit import kernel
from rtbss.talkers.front_end import FrontEnd, Tick
from rtbss.talkers.health import Sound
from rtbss.timing import Timing

METHOD = "complexity-gradient"
_CAPACITY = 96  # segments of one tick each, as in the paper: 12 s
_LEAST_BLOCKS = 8
_GUIDED_BLOCKS = 96  # by the last method's filters: our first ones separate too little to hold the outputs
_ITERATIONS = 8  # for each tick
_LONGEST_SEGMENT = 2048  # as at 16 kHz. With more, the empty top of the spectrum misleads the predictor
_EDGE = 32  # samples that the resampler spoils
_STEP_SAMPLES = 60_000  # a step hears every few segments, in turn, so as not to pass this
_STEP = 0.05  # for all the segments. A step that hears a share of them is that share as long
_MOMENTUM = 0.7
_AVERAGING = 0.1  # per step: the unit's mean is played, without the jitter of single steps
_FILTER_STEPS = 4
_SMOOTHED_BINS = 5, 9  # of the covariance and of the output's spectrum: the unit's taps resolve no finer
_LOADING = 1e-4
_INPUT, _ONE_SIGNAL = (untouched(2, (0, 1), final) for final in (False, True))


class GradientLearner:
    def __init__(self, timing: Timing, reference: int | None = None) -> None:
        self._reference = reference
        self._timing, self._playing, self._inherited = timing, _INPUT, _INPUT
        self._front_end = FrontEnd(timing, 2, ticks=2)
        self._fit = Iva(grid_of(timing.tick, timing.rate), 2, (0, 1))
        self._store = FrameStore(self._fit.grid, timing.tick, 2, _CAPACITY)
        self._size = min(timing.tick, _LONGEST_SEGMENT)
        self._segments = Segments(self._size, self._size // 4, _CAPACITY)  # 32 ms of taps, as in the paper
        self._unit = np.zeros((2, self._segments.taps), np.float32)
        self._unit[0, self._segments.taps // 2] = 1
        self._velocity, self._mean = np.zeros_like(self._unit), self._unit.copy()

    @property
    def state(self) -> str:
        return self._front_end.state(self._playing.separates)

    def tick(self, tick: Tick, playing: Candidate) -> Candidate:
        if playing.method not in (METHOD, "input"):
            self._playing = self._inherited = playing
        if block := self._front_end.take(tick):
            self._store.put(block, (block.number - 1) % _CAPACITY)
            audio = block.audio(2 * self._timing.tick)
            if self._size < self._timing.tick:
                audio = soxr.resample(audio.T, self._timing.tick, self._size)[:-_EDGE].T
            self._segments.add(audio)
            if block.number >= _LEAST_BLOCKS:
                self._fit.measure(self._store.frames(np.ones(len(self._store.blocks))))
                # Both powers, then the real and the imaginary part of the cross-spectrum.
                covariance = self._fit.mean[:, [0, 1, 0, 1], [0, 1, 1, 0]].swapaxes(0, 1).reshape(4, -1).astype(float)
                covariance = covariance[:, : self._size // 2]
                self._descend(uniform_filter1d(covariance, _SMOOTHED_BINS[0]))
                self._make_candidate(covariance)
        return _ONE_SIGNAL if tick.health.sound is Sound.ONE_SIGNAL else self._playing

    def _descend(self, covariance: np.ndarray) -> None:
        size, taps = self._size, self._segments.taps
        covariance[:2] += _LOADING * covariance[:2] + 1e-7 * covariance[:2].mean(1, keepdims=True)
        covariance = np.pad(covariance, ((0, 0), (0, 1)), "edge")
        stride = math.ceil(len(self._store.blocks) * size / _STEP_SAMPLES)
        for step in range(first := self._front_end.blocks * _ITERATIONS, first + _ITERATIONS):
            response = fft.rfft(self._unit, size)
            power = (response.conj() * _times(covariance, response)).real.sum(0)
            response *= np.sqrt(covariance[0] / np.maximum(uniform_filter1d(power, _SMOOTHED_BINS[1]), 1e-30))
            self._unit = fft.irfft(response)[:, :taps]
            gradient = fft.rfft(self._segments.gradient(self._unit, 1.0, slice(step % stride, None, stride))[1], size)
            self._velocity = _MOMENTUM * self._velocity + fft.irfft(_whitened(covariance, response, gradient))[:, :taps]
            self._unit = self._unit - _STEP / stride * self._velocity
            self._mean += _AVERAGING * (self._unit - self._mean)

    def _make_candidate(self, covariance: np.ndarray) -> None:
        fit, playing = self._fit, self._playing
        first = fft.rfft(self._mean, self._size)[:, :-1].copy()
        u, v = _times(covariance, first).conj()  # how the first output shows at each microphone
        fit.demixing[:] = np.eye(2)[..., None]
        fit.demixing[..., : len(u)] = first, [v, -u]
        fit.rescale()
        # Any candidate but the input has given someone an output, a lone talker's too.
        guide = (
            self._inherited if self._inherited is not _INPUT and self._front_end.blocks < _GUIDED_BLOCKS else playing
        )
        if guide is _INPUT:
            ordering.seat(fit, ordering.ANY_CROSSING)
        else:
            ordering.follow(fit, fit.response_of(guide.filters))
        start = playing.filters if playing.method == METHOD else None
        filters = causal_filters(fit, self._timing.delay, _FILTER_STEPS, start)
        moved = None
        if self._reference is not None:
            moved = causal_filters(fit, self._timing.delay, 2 * _FILTER_STEPS, microphone=self._reference)
        self._playing = Candidate(METHOD, filters, arrivals=fit.arrivals(), at_reference=moved)


@kernel
def _times(covariance: np.ndarray, response: np.ndarray) -> np.ndarray:
    """E[x* xᵀ] w for each bin, from cross-spectra (4, bins) and a response (2, bins)."""
    product = np.empty(response.shape, np.complex128)
    for f in range(response.shape[1]):
        cross = complex(covariance[2, f], covariance[3, f])
        product[0, f] = covariance[0, f] * response[0, f] + cross.conjugate() * response[1, f]
        product[1, f] = cross * response[0, f] + covariance[1, f] * response[1, f]
    return product


@kernel
def _whitened(covariance: np.ndarray, response: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The gradient through the covariance's inverse, less the part that would only colour the output."""
    step = np.empty_like(gradient)
    for f in range(gradient.shape[1]):
        uu, vv, cross = covariance[0, f], covariance[1, f], complex(covariance[2, f], covariance[3, f])
        first, second, scale = (
            gradient[0, f],
            gradient[1, f],
            uu / (uu * vv - (cross * cross.conjugate()).real + 1e-100),
        )
        colouring = response[0, f].conjugate() * first + response[1, f].conjugate() * second
        step[0, f] = (vv * first - cross.conjugate() * second) * scale - response[0, f] * colouring
        step[1, f] = (uu * second - cross * first) * scale - response[1, f] * colouring
    return step
