"""Several devices as one. Their callbacks only keep frames; a thread joins those and runs the separator."""

import subprocess
import sys
import threading

import numpy as np

from rtbss.audio.devices import callbacks
from rtbss.audio.devices.live import Live, Wiring
from rtbss.audio.devices.losses import Losses
from rtbss.audio.devices.portaudio import Device, Stream
from rtbss.runtime import ring
from rtbss.runtime.atomics import observe
from rtbss.runtime.pinned import Pinned
from rtbss.separator import Separator
from rtbss.sync.joiner import Joiner

_POLL_SECONDS = 0.002
_RING_SECONDS = 4
_LIST_DEVICES = (
    "from rtbss.audio.devices import portaudio\nfor one in portaudio.devices(): print(ascii(one.lasting_name))"
)


def new_input(channels: list[int], rate: int) -> callbacks.Capture:
    return callbacks.new_capture(0, channels, np.zeros((0, len(channels)), np.float32), _RING_SECONDS * rate)


def hand_over(capture: callbacks.Capture, calls: np.ndarray, joiner: Joiner, device: int) -> None:
    for first, count, time in calls[["frame", "frames", "time"]].tolist():
        if (frames := ring.read(capture.played, first, first + count)) is not None:
            joiner.push(device, frames, time)


class JoinedLive(Live):
    def __init__(self, separator: Separator, wiring: Wiring) -> None:
        self._rates = [separator.rate, *(device.own_rate() for device, _ in wiring.sources[1:])]
        self.joiner = Joiner(self._rates, [len(channels) for _, channels in wiring.sources])
        self._inputs = [
            new_input(channels, rate) for (_, channels), rate in zip(wiring.sources, self._rates, strict=True)
        ]
        self._calls_taken, self._flagged = [0] * len(self._inputs), 0
        self._joining = threading.Thread(target=self._join, name="rtbss joiner", daemon=True)
        self._ended = threading.Event()
        self._lister: subprocess.Popen[str] | None = None
        super().__init__(separator, wiring)
        self.losses = Losses(separator.rate, always_flagged=True)  # the joiner has filled every gap
        self._joining.start()

    def _open_sources(self) -> None:
        for (device, _), rate, capture in zip(self.wiring.sources, self._rates, self._inputs, strict=True):
            channels, callback = (capture.input_channels, 0), callbacks.capture_callback()
            self._streams.append(Stream((device, None), channels, rate, self.wiring.block, callback, Pinned(capture)))

    def _source_calls(self) -> list[int]:
        return [observe(capture.calls) for capture in self._inputs]

    @property
    def dropouts(self) -> int:
        return super().dropouts + self._flagged

    def can_go_on(self, lost: list[Device]) -> bool:
        return self.wiring.listener not in lost and len(lost) < len(self.wiring.sources)

    def _reopen(self) -> bool:
        """Looking for a device stops all streams, so another process looks first, while the others go on."""
        if not self._lister:
            command = [sys.executable, "-c", _LIST_DEVICES]
            self._lister = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        if self._lister.poll() is None:
            return False
        names, self._lister = self._lister.communicate()[0].splitlines(), None
        lost = [ascii(device.lasting_name) for device in self.lost_devices()]
        return all(name in names for name in lost) and super()._reopen()

    def _note_absence(self) -> None:
        self._flagged += 1

    def _join(self) -> None:
        pinned, callback = Pinned(self.capture), callbacks.without_gil(callbacks.capture_callback())
        try:
            while not self._ended.wait(_POLL_SECONDS):
                if sum(map(self._take, range(len(self._inputs)))) and len(frames := self.joiner.pull()):
                    times = np.full(3, 1 + self._separator.processor.frames / self._separator.rate)
                    callback(frames.ctypes.data, None, len(frames), times.ctypes.data, 0, pinned.address)
        except Exception as error:
            self._fail(error)

    def _take(self, device: int) -> int:
        """Hands a device's new blocks to the joiner, and returns their number."""
        calls = callbacks.logged_calls(self._inputs[device], self._calls_taken[device])
        hand_over(self._inputs[device], calls, self.joiner, device)
        self._calls_taken[device] = int(calls["number"].max(initial=self._calls_taken[device] - 1)) + 1
        self._flagged += int(np.count_nonzero(calls["flags"] & callbacks.INPUT_LOST))
        return len(calls)

    def _stop_input(self) -> None:
        super()._stop_input()
        self._ended.set()
        self._joining.join()
        if self._lister:
            self._lister.kill()
            self._lister.communicate()
