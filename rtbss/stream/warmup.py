"""Compiles or loads a method's kernels before the stream starts, so that no audio has to wait for them."""

import functools

import numpy as np

from rtbss.iva.balance import Balance
from rtbss.iva.estimator import Prior
from rtbss.settings import LOWEST_RATE, Settings
from rtbss.stream.learner import Learner
from rtbss.stream.processor import Processor, run
from rtbss.stream.updater import Updater
from rtbss.talkers.detector import ACTIVITY
from rtbss.timing import Timing

_TICKS = 14  # enough for the updater to reach each of its kernels


@functools.cache
def warm_up(method: str) -> None:
    """Runs two bursting noises, from two directions, through a path and an updater that are then thrown away."""
    settings, timing = Settings(method), Timing(LOWEST_RATE, 32)
    processor = Processor(timing, settings)
    updater = Updater(processor, settings)
    generator = np.random.default_rng(0)
    for _ in range(_TICKS if updater.learner else 1):
        bursts = generator.standard_normal((timing.tick, 2)) * generator.random((4, 2)).repeat(timing.tick // 4, 0) ** 4
        mixture = (bursts + 0.7 * np.roll(bursts[:, ::-1], 2, axis=0)).astype(np.float32)
        run(processor.address, mixture, np.empty_like(mixture))
        processor.state.postfilter.detector.chances[..., ACTIVITY] = 1  # it knows better than to take them for talkers
        processor.state.postfilter.met[:] = True
        updater.catch_up()
    if isinstance(updater.learner, Learner):  # what only a move or a turned knob needs
        fit, frames = updater.learner.model.fit, updater.learner.model.frames()
        fit.improve(frames, 1, Prior(anchors=(1, 1)))
        Balance(2).score(fit, frames.spectra[0])
