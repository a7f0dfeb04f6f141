"""A separator between devices: opens the streams, and tends the recording and the listener while they run."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from rtbss.audio.devices import callbacks, portaudio
from rtbss.audio.devices.bridge import QUEUE_SECONDS, Bridge
from rtbss.audio.devices.jack_watch import JackWatch
from rtbss.audio.devices.losses import Losses
from rtbss.audio.devices.portaudio import Device, Stream
from rtbss.audio.outputs import Outputs
from rtbss.audio.recorder import Recorder, Tap
from rtbss.errors import RtbssError
from rtbss.runtime.atomics import observe
from rtbss.runtime.pinned import Pinned
from rtbss.separator import Separator

_TEND_SECONDS = 0.004
_LOSSES_SECONDS = 0.05
_LOST_SECONDS = 1.0  # without a callback. A lost device raises nothing


@dataclass(frozen=True)
class Wiring:
    sources: list[tuple[Device, list[int]]]  # each with its microphones' channels, from 0
    listener: Device | None
    talkers: list[int]  # the outputs that the listener gets
    block: int | None

    @property
    def devices(self) -> list[Device]:
        return [device for device, _ in self.sources] + ([self.listener] if self.listener else [])


class Live:
    def __init__(self, separator: Separator, wiring: Wiring) -> None:
        """Opens the devices, but does not start them."""
        self.wiring = wiring
        (source, microphones), alone = wiring.sources[0], len(wiring.sources) == 1
        self.losses = Losses(separator.rate, always_flagged=source.on_jack)
        self.failure: Exception | None = None
        self._separator = separator
        self._duplex = bool(alone and wiring.listener and wiring.listener.shares_clock_with(source))
        self._routing = callbacks.routing(
            wiring.talkers, separator.talkers, wiring.listener.outputs if wiring.listener else 0
        )
        ring_frames = len(separator.processor.state.heard.frames) // 2
        self.capture = callbacks.new_capture(
            separator.processor.address,
            microphones if alone else list(range(separator.microphones)),
            self._routing[: None if self._duplex else 0],
            ring_frames,
        )
        self._streams: list[Stream] = []
        self._playback: callbacks.Playback | None = None
        self._bridge: Bridge | None = None
        self._recording: tuple[Tap, Recorder, bool] | None = None
        self._stop = threading.Event()
        self._tender = threading.Thread(target=self._tend, name="rtbss tender", daemon=True)
        self._calls_seen = 0
        self._away_until = 0.0  # the time before which an absence has been counted
        self._progress = [(0, time.monotonic())] * len(
            wiring.devices
        )  # of each stream: a count, and when it last changed
        self._neighbours = portaudio.devices()
        self._watch: JackWatch | None = None
        self._lost: list[Device] = []
        self._open()

    def _open_sources(self) -> None:
        wiring, capture, rate = self.wiring, self.capture, self._separator.rate
        sides = wiring.sources[0][0], wiring.listener if self._duplex else None
        channels = capture.input_channels, len(capture.routing)
        self._streams.append(Stream(sides, channels, rate, wiring.block, callbacks.capture_callback(), Pinned(capture)))

    def _source_calls(self) -> list[int]:
        return [observe(self.capture.calls)]

    def _open(self) -> None:
        wiring, rate, capture = self.wiring, self._separator.rate, self.capture
        self._open_sources()
        if (listener := wiring.listener) and not self._duplex:
            count = len(self._routing)
            self._playback = callbacks.new_playback(self._routing, QUEUE_SECONDS * listener.rate)
            callback, state = callbacks.playback_callback(), Pinned(self._playback)
            self._streams.append(Stream((None, listener), (0, count), listener.rate, None, callback, state))
            self._bridge = Bridge(capture.played, rate, self._playback, listener.rate)

    def start(self, outputs: Outputs | None = None, piped: bool = False) -> None:
        """A pipe gets what a listener would, at once. Files get all talkers whatever is soloed, and lost frames."""
        if outputs:
            state = self._separator.processor.state
            tap = Tap(state.heard, self.capture.played if piped else state.separated, state.delay)
            self._recording = tap, Recorder(outputs, self._fail), piped
        self._start_streams()
        self._tender.start()

    def _start_streams(self) -> None:
        self._close_watch()
        if on_jack := [device.name for device in self.wiring.devices if device.on_jack]:
            self._watch = JackWatch(on_jack)
        for stream in self._streams:
            stream.start()
        self._progress = [(count, time.monotonic()) for count, _ in self._progress]

    @property
    def dropouts(self) -> int:
        return self.losses.dropouts + (observe(self._playback.dropouts) if self._playback else 0)

    def lost_devices(self) -> list[Device]:
        """They stay lost until `reconnect` succeeds."""
        gone = [device for device in self.wiring.devices if self._watch and device.name in self._watch.gone]
        self._lost = list(dict.fromkeys(self._lost + gone + self._stalled_devices()))
        return self._lost

    def can_go_on(self, lost: list[Device]) -> bool:
        return not lost

    def _stalled_devices(self) -> list[Device]:
        counts, stalled = self._source_calls() + ([observe(self._playback.calls)] if self._playback else []), []
        for number, (count, device) in enumerate(zip(counts, self.wiring.devices, strict=False)):
            if count != self._progress[number][0]:
                self._progress[number] = count, time.monotonic()
            elif time.monotonic() - self._progress[number][1] > _LOST_SECONDS:
                stalled.append(device)
        return stalled

    def reconnect(self) -> bool:
        """Tries once to open the same devices again."""
        return not (self._watch and self._watch.misses_any) and self._reopen()

    def _reopen(self) -> bool:
        if self._watch and not self._watch.is_waiting:
            self._close_watch()
        self._close_streams()
        self._stalled_devices()  # which notes when the last frames came
        try:
            portaudio.rescan()
            listed, wiring = portaudio.devices(), self.wiring
            sources = [
                (portaudio.find_again(listed, one, self._neighbours), channels) for one, channels in wiring.sources
            ]
            listener = wiring.listener and portaudio.find_again(listed, wiring.listener, self._neighbours)
            self.wiring, self._neighbours = replace(wiring, sources=sources, listener=listener), listed
            self._open()
            self._note_absence()
            self._start_streams()
        except RtbssError:
            return False
        self._lost = []
        return True

    def _note_absence(self) -> None:
        """The time away counts as lost frames."""
        since, self._away_until = max(self._progress[0][1], self._away_until), time.monotonic()
        self.losses.restart(self._separator.processor.frames, round((self._away_until - since) * self._separator.rate))

    def _tend(self) -> None:
        counted = time.monotonic()
        try:
            while not self._stop.wait(_TEND_SECONDS if self._bridge or self._piped else _LOSSES_SECONDS):
                if bridge := self._bridge:
                    bridge.carry()
                if time.monotonic() - counted >= _LOSSES_SECONDS:
                    counted = time.monotonic()
                    self._count_losses()
                self._record(final=False)
        except Exception as error:
            self._fail(error)

    @property
    def _piped(self) -> bool:
        return bool(self._recording and self._recording[2])

    def _count_losses(self) -> None:
        calls = callbacks.logged_calls(self.capture, self._calls_seen)
        self._calls_seen = int(calls["number"][-1]) + 1 if len(calls) else self._calls_seen
        self.losses.take(calls)
        if bridge := self._bridge:
            bridge.source_block = int(calls["frames"].max(initial=bridge.source_block))

    def _record(self, final: bool) -> None:
        if not self._recording:
            self.losses.gaps.clear()
            return
        tap, recorder, piped = self._recording
        done = observe(self.capture.played.written) if piped else self._separator.processor.frames
        stop = done - self._separator.latency_samples
        for piece in tap.pieces(stop if final or piped else min(stop, self.losses.settled), self.losses.gaps):
            recorder.put(piece)

    def _fail(self, error: Exception) -> None:
        self.failure = self.failure or error

    def _close_watch(self) -> None:
        if self._watch:
            self._watch.close()
            self._watch = None

    def _close_streams(self) -> None:
        self._bridge = None
        while self._streams:
            self._streams.pop().close()

    def _stop_input(self) -> None:
        self._close_streams()

    def close(self, go_on_waiting: Callable[[int], bool] = lambda _: True) -> None:
        """Stops the devices, and completes the recording, unless the function gives up on the frames that wait."""
        self._close_watch()
        self._stop_input()
        self._stop.set()
        if self._tender.is_alive():
            self._tender.join()
        if self._recording:
            recorder = self._recording[1]
            with contextlib.suppress(RtbssError):  # the tender has met it too, and said so
                self._count_losses()
                self._separator.flush()
                self._record(final=True)
            if not recorder.close(go_on_waiting):
                seconds = recorder.queued_frames / self._separator.rate
                self._fail(
                    RtbssError(f"the last {seconds:.1f} s were lost, as they had not been taken yet: wait longer")
                )
            self._recording = None
