"""Voices and rooms for the benchmarks: the built-in ones, or those of a folder.

A folder holds speech/*.flac (one talker each, 16 kHz, at least 50 s), rooms/ROOM/SEAT.wav and close/ROOM/SEAT.wav
(impulse responses at 16 kHz, a channel for each microphone), and paper-room/SEAT.wav (two seats, at 8 kHz).
"""

import itertools
import time

import numpy as np
import soundfile as sf
import soxr

from rtbss import Separator
from rtbss.evaluation import scenes
from rtbss.evaluation.scenes import RATE


class Corpus:
    def __init__(self, folder, seed=0):
        self.rng, self._folder = np.random.default_rng(seed), folder
        if folder:
            self._speech = [sf.read(path)[0] for path in sorted(folder.glob("speech/*.flac"))]
            if len(self._speech) < 8:
                raise SystemExit(f"{folder}/speech holds fewer than eight FLAC files: see benchmarks/corpus.py")
        else:
            self._speech = [scenes.voice(number, 60) for number in range(2 * scenes.VOICES)]

    def voices(self, seconds, count=2):
        """Excerpts of different talkers, with unit variance."""
        frames, chosen = round(seconds * RATE), self.rng.choice(len(self._speech), count, replace=False)
        excerpts = [self._speech[i][self.rng.integers(len(self._speech[i]) - frames) :][:frames] for i in chosen]
        return [excerpt / excerpt.std() for excerpt in excerpts]

    def rooms(self, close=False):
        """Each room's seats. With `close`, each of the first two has a microphone of its own."""
        if not self._folder:
            return [scenes.seats(name) for name in (["podcast"] if close else ["room", "booth"])] * 2
        folders = sorted(path for path in self._folder.glob("close/*" if close else "rooms/*") if path.is_dir())
        return [[sf.read(path)[0] for path in sorted(room.glob("*.wav"))] for room in folders]

    def paper_room(self):
        """Two seats at 8 kHz: 4 cm between the microphones, RT60 130 ms."""
        if self._folder:
            return [sf.read(path)[0] for path in sorted(self._folder.glob("paper-room/*.wav"), reverse=True)]
        return scenes.seats("booth", 8000)[:2]

    def gains(self):
        """A mixing matrix that is not close to singular."""
        while np.linalg.cond(matrix := self.rng.uniform(0.2, 1, (2, 2)) * self.rng.choice([-1, 1], (2, 2))) >= 10:
            pass
        return matrix


def streamed(mixture, rate, **options):
    """rtbss, fed 10 ms at a time. The result is aligned with the mixture."""
    separator = Separator(rate, microphones=mixture.shape[1], **options)
    blocks = [separator.process(mixture[start : start + rate // 100]) for start in range(0, len(mixture), rate // 100)]
    return np.concatenate([*blocks, separator.flush()])[separator.latency_samples :]


def during(voice, *spans):
    times = np.arange(len(voice)) / RATE
    return voice * np.any([(start <= times) & (times < stop) for start, stop in spans], 0)


def conversation(corpus, seconds):
    """The microphones (frames, 2) while two people talk throughout, in a multiple of 20 s."""
    voices = np.hstack([corpus.voices(20) for _ in range(seconds // 20)])
    return scenes.mix(list(map(scenes.image, voices, corpus.rooms()[0], strict=False))).mixture


def minutes(corpus, count, rate):
    """Turns of 6 s that overlap, a minute at a time, each with other speech."""
    seats, times = corpus.rooms(close=True)[0], np.arange(60 * RATE) / RATE
    for _ in range(count):
        voices = np.hstack([corpus.voices(30), corpus.voices(30)]) * [(times + 5 * k) % 10 < 6 for k in range(2)]
        yield soxr.resample(scenes.mix(list(map(scenes.image, voices, seats, strict=False))).mixture, RATE, rate)


def processor_seconds(function, *arguments):
    """Of all threads. Set OPENBLAS_NUM_THREADS=1, or a peer is charged for idle ones."""
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def at_8_khz(audio):
    return soxr.resample(audio, RATE, 8000)


def print_table(title, header, rows):
    """As Markdown, for the docs."""
    print(f"\n{title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)


def new_figure(columns, width=4.0):
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    return pyplot.subplots(1, columns, figsize=(width * columns, 3.2), layout="constrained", dpi=80)
