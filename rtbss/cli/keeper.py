"""The files that a stream keeps up to date beside its audio: the turns and the profile."""

import contextlib
import threading
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Self

from rtbss.audio.files import turn_files
from rtbss.drafts import write_whole
from rtbss.errors import RtbssError
from rtbss.separator import Separator
from rtbss.talkers.turns import TurnList

_TURNS_SECONDS = 0.5
_TURNS_SHARE = 0.02  # of the time, at most, since the whole file is written each time
_PROFILE_SECONDS = 10


class Keeper:
    """It writes in a thread of its own, so that a slow disk holds nothing up."""

    def __init__(
        self, separator: Separator, args: Namespace, name: str | None, lost_before: Callable[[int], int] = lambda _: 0
    ) -> None:
        """The recording has that `name`, and silence for the frames that were lost before each."""
        self._separator, self._name, self._lost_before = separator, name, lost_before
        self._turns_path: Path | None = args.turns
        self._profile_path: Path | None = args.profile
        self.paths = [path for path in (args.turns, args.profile) if path]
        self._events, self._turns, self._written = separator.new_reader(), TurnList(), b"?"
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep, name="rtbss keeper", daemon=True)

    def __enter__(self) -> Self:
        self._write_turns()
        if self.paths:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        try:
            self._write_turns()
        finally:
            self._save_profile()

    def listen(self) -> None:
        """A stream that runs faster than real time must call this every second of audio."""
        if self._turns_path:
            with self._lock:
                for event in self._events.news():
                    if event.kind in ("start", "stop") and event.output is not None:
                        self._turns.mark(event.output, event.sample, event.kind == "start")

    def _keep(self) -> None:
        saved, spent = time.monotonic(), 0.0
        while not self._stop.wait(max(_TURNS_SECONDS, spent / _TURNS_SHARE)):
            started = time.thread_time()
            with contextlib.suppress(RtbssError):  # the next try may succeed, and the last is reported
                self._write_turns()
            spent = time.thread_time() - started
            if time.monotonic() > saved + _PROFILE_SECONDS:
                saved = time.monotonic()
                with contextlib.suppress(RtbssError):
                    self._save_profile()

    def _write_turns(self) -> None:
        if path := self._turns_path:
            self.listen()
            with self._lock:
                turns = self._turns.until(self._separator.processor.frames)
            timed = [(output, self._seconds(start), self._seconds(end)) for output, start, end in turns]
            if (data := turn_files.encoded(timed, path, self._name or path.stem)) != self._written:
                write_whole(path, data)
                self._written = data

    def _seconds(self, sample: float) -> float:
        frame = max(int(sample) - self._separator.latency_samples, 0)
        return (frame + self._lost_before(frame)) / self._separator.rate

    def _save_profile(self) -> None:
        if self._profile_path:
            self._separator.save(self._profile_path)
