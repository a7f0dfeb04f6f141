"""Scenes from the built-in voices and rooms, and ways to run and score them."""

import functools
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile as sf
import soxr

from rtbss import Separator
from rtbss.evaluation import scenes
from rtbss.evaluation.scenes import RATE, Scene
from rtbss.evaluation.scores import score

RTBSS = [sys.executable, "-m", "rtbss"]

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX's signals, limits, links or names")


def need(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}")


def limited(kind, most):
    """For `preexec_fn`."""
    import resource

    return lambda: resource.setrlimit(getattr(resource, kind), (most, most))


def heed_sigint():
    """For `preexec_fn`: a background job hands down an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def span(start, stop, rate=RATE):
    return slice(round(start * rate), round(stop * rate))


def talk(number, seconds, *spans, start=0):
    """A voice that speaks only during `spans`, or throughout if there are none."""
    speech, times = scenes.voice(number, seconds, start), np.arange(round(seconds * RATE)) / RATE
    return speech * np.any([(begin <= times) & (times < end) for begin, end in spans or [(0, seconds)]], 0)


def seated(speech, room, seat):
    return scenes.image(speech, scenes.seats(room)[seat])


@functools.cache
def scene(room, seconds, voices=(0, 1)):
    """Both talk throughout. The room "gains" has no delay or echo."""
    first, second = (talk(number, seconds) for number in voices)
    if room == "gains":
        return scenes.mix([scenes.image(first, np.array([[1, 0.6]])), scenes.image(second, np.array([[0.7, 1]]))], 80)
    return scenes.mix([seated(first, room, 0), seated(second, room, 1)])


def scaled(original, gains):
    """`gains` broadcast to (frames, microphones)."""
    gains = np.broadcast_to(np.float32(gains), original.mixture.shape)
    return Scene(original.mixture * gains, original.images * gains[:, None])


def resampled(audio, rate, new_rate):
    return soxr.resample(audio.reshape(len(audio), -1), rate, new_rate).reshape(-1, *audio.shape[1:])


def read(path):
    return sf.read(path, dtype="float32")[0]


def aligned(separator, mixture):
    return np.concatenate([separator.process(mixture), separator.flush()])[separator.latency_samples :]


def separated(mixture, rate=RATE, **options):
    return aligned(Separator(rate, microphones=np.shape(mixture)[1], **options), mixture)


def scores(truth, outputs, start, stop):
    return score(outputs[span(start, stop)], truth.images[span(start, stop)])


def decibels(signal, reference):
    return 10 * np.log10((np.square(signal, dtype=float).mean() + 1e-30) / np.square(reference, dtype=float).mean())


def rtbss(*arguments, timeout=60, **options):
    options.setdefault("text", True)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([*RTBSS, *map(str, arguments)], capture_output=True, timeout=timeout, **options)


def assert_refused(result, *words):
    """One line with the cause and the remedy, and a failing exit."""
    assert result.returncode in (1, 2)
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for word in words:
        assert word in result.stderr


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
