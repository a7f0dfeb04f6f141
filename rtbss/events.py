"""What has happened in a stream, for whoever asks."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from rtbss.runtime import log
from rtbss.talkers import turns
from rtbss.talkers.fault_log import FAULTS

_KINDS = {turns.START: "start", turns.STOP: "stop", turns.MET: "met"}


@dataclass(frozen=True)
class Event:
    """docs/api.md explains the kinds."""

    sample: int  # of the output
    kind: str
    output: int | None = None  # of a talker
    microphone: int | None = None  # of a fault
    fault: str | None = None


class Events:
    """One reader's place among them. It is safe from any thread."""

    def __init__(self, talkers: log.Log, faults: log.Log, hop: int, catch_up: Callable[[], object]) -> None:
        self._talkers, self._faults = log.Reader(talkers), log.Reader(faults)
        self._hop, self._catch_up, self._lock = hop, catch_up, threading.Lock()

    def news(self) -> list[Event]:
        self._catch_up()
        with self._lock:
            talkers, faults = self._talkers.news(), self._faults.news()
        found = [Event(hop * self._hop, _KINDS[kind], output) for hop, kind, output in talkers] + [
            Event(frame, "fault" if kind % 2 else "cleared", microphone=m, fault=FAULTS[kind // 2])
            for frame, kind, m in faults
        ]
        return sorted(found, key=lambda event: event.sample)
