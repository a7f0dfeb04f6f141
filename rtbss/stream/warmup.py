"""Compiles or loads a method's kernels before the stream starts, so that no audio has to wait for them."""

import functools

import numpy as np

from rtbss.candidate import Candidate
from rtbss.iva.balance import Balance
from rtbss.iva.estimator import Prior
from rtbss.settings import LOWEST_RATE, Settings
from rtbss.stream.learner import Learner
from rtbss.stream.processor import Processor, run
from rtbss.stream.updater import new_learner
from rtbss.talkers.front_end import Tick
from rtbss.talkers.health import Health
from rtbss.talkers.layout import Layout
from rtbss.timing import Timing

_TICKS = 14  # enough for a learner to reach each of its kernels
_TIMING = Timing(LOWEST_RATE, 32)


@functools.cache
def warm_up(method: str) -> None:
    processor, silence = Processor(_TIMING, Settings(method)), np.zeros((1, 2), np.float32)
    run(processor.address, silence, silence.copy())
    if method != "kma":
        processor.post(warm_up_learner(method), 0)


def warm_up_learner(method: str) -> Candidate:
    """Has it learn two bursting noises, from two directions."""
    layout, health, generator = Layout.whole(2, 2), Health(2), np.random.default_rng(0)
    learner, playing, frames = new_learner(_TIMING, method, layout), layout.untouched(), _TIMING.tick
    for _ in range(_TICKS):
        bursts = generator.standard_normal((frames, 2)) * generator.random((4, 2)).repeat(frames // 4, 0) ** 4
        health.judge(mixture := (bursts + 0.7 * np.roll(bursts[:, ::-1], 2, axis=0)).astype(np.float32))
        activity = np.ones(2, np.float32)
        playing = learner.tick(Tick(mixture, health, activity, 0 * activity, 2, np.eye(2)), playing)
    if isinstance(learner, Learner):  # what only a move or a turned knob needs
        fit, heard = learner.model.fit, learner.model.frames()
        fit.improve(heard, 1, Prior(anchors=(1, 1)))
        Balance(2).score(fit, heard.spectra[0])
    return playing
