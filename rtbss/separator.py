"""The public interface to the stream."""

import os
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rtbss.errors import RtbssError
from rtbss.events import Event, Events
from rtbss.runtime.atomics import publish
from rtbss.samples import as_frames
from rtbss.settings import Settings, check_choice, checked_rate
from rtbss.status import Monitor, Status
from rtbss.stream.processor import Processor, run
from rtbss.stream.updater import Updater
from rtbss.stream.warmup import warm_up
from rtbss.talkers import profile_file
from rtbss.talkers.profile import Profile
from rtbss.timing import Timing


class Separator:
    """Puts talkers, heard by 2 to 8 microphones, on an output each. docs/api.md explains the options.

    Call `process`, `flush` and `reset` from one thread at a time. Everything else is safe from any thread.
    """

    def __init__(
        self,
        rate: int,
        method: str = "auto",
        latency_ms: float = 4,
        background: bool = False,
        *,
        microphones: int = 2,
        talkers: int | None = None,
        reference_microphone: int | None = None,
        suppress: bool | None = None,
        spacing: float | None = None,
        norm: str = "l2",
        preset: str = "default",
        step: float | None = None,
        forgetting: float | None = None,
        initial: Sequence[Sequence[float]] | None = None,
        profile: str | os.PathLike[str] | None = None,
    ) -> None:
        self.rate = checked_rate(rate)
        self._settings = Settings(
            method,
            latency_ms,
            suppress,
            spacing,
            norm,
            preset,
            step,
            forgetting,
            initial,
            microphones,
            talkers,
            reference_microphone,
        )
        self.microphones, self.talkers, self.methods = int(microphones), self._settings.outputs, self._settings.methods
        check_choice("background", background, (False, True))
        self.latency_samples = self._settings.latency_samples(self.rate)
        if profile is not None and method == "complexity-gradient":
            raise RtbssError("the method 'complexity-gradient' keeps no profile: choose another, or leave it out")
        if profile is not None and reference_microphone is not None:
            raise RtbssError("a profile has each talker at their own microphone: leave it out, or reference_microphone")
        self._profile = None if profile is None else profile_file.load(Path(profile), self.microphones, self.talkers)
        self._background = background
        self._until_tick = 0  # frames
        self._stop_thread: weakref.finalize | None = None
        warm_up(method)
        self.reset()

    def process(self, x: ArrayLike) -> np.ndarray:
        """From the next (frames, microphones), gives (frames, talkers) float32 that lag by `latency_samples`."""
        samples = as_frames(x, self.microphones)
        frames = len(samples)
        out = np.empty((frames, self.talkers), np.float32)
        if self._stop_thread or self.updater.idle or frames < self._until_tick:
            run(self._address, samples, out)
            self._until_tick = (self._until_tick - frames - 1) % self._tick + 1
            return out
        done = 0
        while done < frames:
            stop = min(frames, done + self._until_tick)
            run(self._address, samples[done:stop], out[done:stop])
            self._until_tick, done = self._until_tick - (stop - done), stop
            if not self._until_tick:
                self._until_tick = self._tick
                self.updater.catch_up()
        return out

    def flush(self) -> np.ndarray:
        """The last `latency_samples` frames of output, as if silence followed."""
        return self.process(np.zeros((self.latency_samples, self.microphones), np.float32))

    def status(self) -> Status:
        return self._monitor.status()

    def events(self) -> list[Event]:
        """What has happened since the last call."""
        return self._events.news()

    def new_reader(self) -> Events:
        """For the package's own use: all events, whoever else asks for them."""
        talkers, hop = self.processor.state.postfilter.turns.log, self.processor.timing.hop
        return Events(talkers, self.updater.faults.log, hop, self._monitor.catch_up)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes what has been learned of the room, for `Separator(rate, profile=path)`."""
        state = self.processor.state
        order, weights = tuple(state.switches.order.tolist()), state.kma.weights.copy()
        profile_file.save(Profile(self.microphones, order, weights, self.updater.seating), Path(path))

    def reset(self) -> None:
        """Starts a new stream, as a new separator would. Within a stream, use `forget`."""
        self._end_thread()
        # The path and the updater are for the package's own use: a device's callback runs the path directly.
        self.processor = Processor(Timing(self.rate, self.latency_samples), self._settings, profile=self._profile)
        self.updater = Updater(self.processor, self._settings, self._profile.seating if self._profile else None)
        self._monitor = Monitor(self.processor, self.updater, self._settings)
        self._events = self.new_reader()
        self._address = self.processor.address
        self._until_tick = self._tick = self.processor.timing.tick
        if self._background:
            stop = threading.Event()
            thread = threading.Thread(target=self.updater.run, args=(stop,), name="rtbss updater", daemon=True)
            thread.start()
            self._stop_thread = weakref.finalize(self, _stop, stop, thread)

    def forget(self) -> None:
        """Drops all that was learned, without breaking the stream."""
        self.updater.forget = True

    @property
    def method(self) -> str:
        """The one that was chosen. `status().method` is what is playing."""
        return self.updater.method

    def set_method(self, method: str) -> None:
        """Fades to another method. The latency stays as it is."""
        self._settings.check_method(method)
        self.updater.method = method

    def freeze(self, on: bool = True) -> None:
        """Stops learning, and keeps playing what has been learned."""
        publish(self.processor.state.frozen, int(bool(on)))

    def bypass(self, on: bool = True) -> None:
        """Plays the input, with the same latency, while learning goes on."""
        self.processor.state.switches.bypassed[0] = bool(on)

    def swap(self, first: int = 0, second: int = 1) -> None:
        """Gives the talkers on two outputs each other's."""
        for output in first, second:
            check_choice("output", output, tuple(range(self.talkers)))
        order, pair = self.processor.state.switches.order, [int(first), int(second)]
        order[pair] = order[pair[::-1]]

    def solo(self, output: int | None) -> None:
        """Mutes all but that output. None unmutes."""
        check_choice("output", output, (*range(self.talkers), None))
        self.processor.state.switches.muted[:] = [output not in (k, None) for k in range(self.talkers)]

    def close(self) -> None:
        """Ends the background thread, if there is one. Any later call updates inline."""
        self._background = False
        self._end_thread()

    def _end_thread(self) -> None:
        if self._stop_thread:
            self._stop_thread()
            self._stop_thread = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _stop(stop: threading.Event, thread: threading.Thread) -> None:
    stop.set()
    if thread is not threading.current_thread():  # the collector may run in any thread
        thread.join()
