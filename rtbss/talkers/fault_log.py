"""When each microphone's faults come and go. Only what lasts is told."""

from rtbss.runtime import log
from rtbss.talkers.health import LASTING_TICKS, Fault, Health

FAULTS = "silent", "copy", "mix", "clipping"  # a row's kind is twice its place here, and one more when it comes
_CLIPPING_TICKS = 16  # 2 s: only the loudest syllables clip


class FaultLog:
    def __init__(self, microphones: int) -> None:
        self.log = log.new_log()  # of (frame, kind, microphone)
        self._told = [Fault.NONE] * microphones
        self._seen = self._told.copy()
        self._ticks = [0] * microphones  # for which that has been seen
        self._clipping = [0] * microphones  # ticks until it counts as gone

    def follow(self, health: Health, frame: int) -> None:
        """After each tick, which ends at that frame of the output."""
        hears = any(health.powers.tolist())
        for m, clipped in enumerate(health.clipped):
            fault = health.faults[m] if hears else Fault.SILENT
            self._seen[m], self._ticks[m] = fault, self._ticks[m] + 1 if fault is self._seen[m] else 1
            if fault is not self._told[m] and self._ticks[m] >= LASTING_TICKS:
                for one in self._told[m], fault:
                    if one is not Fault.NONE:
                        self._note(frame, one.name.lower(), one is fault, m)
                self._told[m] = fault
            left = _CLIPPING_TICKS if clipped else max(self._clipping[m] - 1, 0)
            if bool(left) != bool(self._clipping[m]):
                self._note(frame, "clipping", clipped, m)
            self._clipping[m] = left

    def _note(self, frame: int, fault: str, comes: bool, microphone: int) -> None:
        log.note(self.log, frame, 2 * FAULTS.index(fault) + comes, microphone)
