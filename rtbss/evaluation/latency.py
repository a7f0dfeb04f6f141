"""What one method costs at one rate on this machine: its delay, its learning time, and its callback under load."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np
import soxr

from rtbss.audio.devices.simulated import SimulatedCard
from rtbss.dsp.delays import arrival
from rtbss.evaluation import scenes
from rtbss.evaluation.truth import energies, microphones, sir_db
from rtbss.separator import Separator

SEPARATED_DB = 10  # of SIR over the microphones', as a mean of the outputs
SAFE_SHARE = 0.5  # of the deadline; the driver and other programs need the rest
_SCENE_SECONDS = 12  # by then the filters have their full length
_READING_SECONDS = 0.064
_JUDGED_SECONDS = 2  # of the scene, by which the filters of each moment are judged
_GAINS = (1, 0.6), (0.7, 1)  # each talker's at the two microphones
_WATCH_SECONDS = 0.05


class Callback(NamedTuple):
    block: int
    calls: int
    deadline_us: float
    median_us: float
    p99_us: float
    p999_us: float
    worst_us: float
    late_updates: int
    core_share: float  # of the callback, the updater and the console together

    @property
    def safe(self) -> bool:
        return (
            self.p999_us < SAFE_SHARE * self.deadline_us and self.worst_us < self.deadline_us and not self.late_updates
        )


class Measurement(NamedTuple):
    method: str
    rate: int
    delay_ms: float | None
    seconds_to_separate: float | None
    updater_mean_ms: float  # for each tick
    updater_worst_ms: float
    tick_ms: float
    safe_block: int | None
    realtime_priority: bool
    callbacks: list[Callback]


def measure(separator: Separator, blocks: Sequence[int], seconds: float, console: Callable[[], None]) -> Measurement:
    """Has a new inline `separator` learn a scene, then runs it live for `seconds` at each of the `blocks`."""
    rate, scene = separator.rate, _scene(separator)
    seconds_to_separate, outputs = _learn(separator, scene)
    delay = arrival(outputs[-rate:, 0], scene.mixture[-rate:, 0])
    separator.updater.seconds.clear()
    card, stop = SimulatedCard(separator), threading.Event()
    with ThreadPoolExecutor(1) as updater_thread, ThreadPoolExecutor(1) as audio_thread:
        updater_thread.submit(separator.updater.run, stop)
        try:
            callbacks = []
            for number, block in enumerate(sorted(blocks)):
                frames = max(round(seconds * rate), block)
                audio = scene.mixture.take(number * frames + np.arange(frames), axis=0, mode="wrap")
                late, used, started = (
                    separator.processor.late_updates,
                    time.process_time() - card.overhead,
                    time.monotonic(),
                )
                playing = audio_thread.submit(card.play, audio, block, stop)
                while not wait([playing], _WATCH_SECONDS).done:
                    console()
                share = (time.process_time() - card.overhead - used) / (time.monotonic() - started)
                spent, late = 1e6 * playing.result(), separator.processor.late_updates - late
                median, p99, p999, worst = np.quantile(spent, [0.5, 0.99, 0.999, 1]).tolist()
                callbacks.append(Callback(block, len(spent), 1e6 * block / rate, median, p99, p999, worst, late, share))
        finally:
            stop.set()
    ticks = 1000 * np.array(separator.updater.seconds or [0.0])
    return Measurement(
        method=separator.method,
        rate=rate,
        delay_ms=None if delay is None else 1000 * delay / rate,
        seconds_to_separate=seconds_to_separate,
        updater_mean_ms=float(ticks.mean()),
        updater_worst_ms=float(ticks.max()),
        tick_ms=1000 * separator.processor.timing.tick / rate,
        safe_block=next((one.block for i, one in enumerate(callbacks) if all(c.safe for c in callbacks[i:])), None),
        realtime_priority=card.realtime,
        callbacks=callbacks,
    )


def _scene(separator: Separator) -> scenes.Scene:
    """Everyone talks throughout, which costs most."""
    talkers, count, rate = separator.talkers, separator.microphones, separator.rate
    seats = [seat[:, :count] for seat in scenes.seats(scenes.room_for(None, talkers, count))[:talkers]]
    responses = np.array(_GAINS)[:, None] if separator.method == "kma" else seats
    images = [scenes.image(scenes.voice(k, _SCENE_SECONDS), response) for k, response in enumerate(responses)]
    return scenes.mix([soxr.resample(image, scenes.RATE, rate) for image in images])


def _learn(separator: Separator, scene: scenes.Scene) -> tuple[float | None, np.ndarray]:
    """The seconds of audio until the talkers were separated, and the outputs."""
    step, judged = round(_READING_SECONDS * separator.rate), _JUDGED_SECONDS * separator.rate

    def mean_sir(filters: np.ndarray) -> float:
        return float(np.mean([sir or 0 for sir in sir_db(energies(filters, scene.images, judged, 2 * judged))]))

    goal, found, outputs = mean_sir(microphones(separator)) + SEPARATED_DB, None, []
    for start in range(0, len(scene.mixture), step):
        outputs.append(separator.process(scene.mixture[start : start + step]))
        if found is None and (status := separator.status()).method != "input" and mean_sir(status.filters) >= goal:
            found = status.seconds
    return found, np.concatenate(outputs)
