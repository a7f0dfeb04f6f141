"""The true round trip through a device: plays bursts of noise, and finds them in what it records."""

import contextlib
import time
from typing import Any, NamedTuple

import numba
import numpy as np

from rtbss.audio.devices.callbacks import CONTINUE, SIGNATURE
from rtbss.audio.devices.portaudio import Device, Stream
from rtbss.dsp.delays import arrival
from rtbss.errors import RtbssError
from rtbss.runtime.atomics import counter, observe, publish
from rtbss.runtime.jit import c_callback
from rtbss.runtime.pinned import Pinned, loader

_BURSTS = 3
_BURST_SECONDS, _LONGEST_TRIP_SECONDS = 0.25, 0.75
_LEVEL = 0.05  # peak: -26 dBFS, in case someone wears the headphones
_PATIENCE_SECONDS = 2


class RoundTrip(NamedTuple):
    measured_ms: float  # the median over the bursts
    spread_ms: float
    claimed_ms: float | None


class _Probe(NamedTuple):
    input_channels: int
    output_channels: int
    signal: np.ndarray  # (frames,)
    heard: np.ndarray  # (frames,): the last of the input channels
    done: np.ndarray  # counter of frames


_load_probe = loader(_Probe(1, 1, np.zeros(1, np.float32), np.zeros(1, np.float32), counter()))


def _play_and_record(inputs: Any, outputs: Any, frames: int, times: Any, flags: int, address: int) -> int:
    probe = _load_probe(address)
    done = probe.done[0]
    for n in range(numba.int64(frames)):
        running = done + n < len(probe.signal)
        for channel in range(probe.output_channels):
            outputs[n * probe.output_channels + channel] = probe.signal[done + n] if running else 0
        if running:
            probe.heard[done + n] = inputs[(n + 1) * probe.input_channels - 1]
    publish(probe.done, done + numba.int64(frames))
    return CONTINUE


def round_trip(source: Device, channel: int, listener: Device, rate: int, block: int | None) -> RoundTrip:
    """From `listener`'s outputs back to input `channel` of `source`, counted from 1."""
    source.check_channel(channel)
    burst, pause = round(_BURST_SECONDS * rate), round(_LONGEST_TRIP_SECONDS * rate)
    bursts = np.pad(np.random.default_rng(0).uniform(-_LEVEL, _LEVEL, (_BURSTS, burst)), ((0, 0), (0, pause)))
    signal = np.pad(bursts.ravel(), (burst, 0)).astype(np.float32)  # a stream needs a moment to settle
    probe = _Probe(channel, min(listener.outputs, 2), signal, np.zeros_like(signal), counter())
    callback = c_callback(_play_and_record, SIGNATURE)
    with contextlib.closing(Stream((source, listener), probe[:2], rate, block, callback, Pinned(probe))) as stream:
        stream.start()
        claimed, deadline = stream.claimed_latency, time.monotonic() + len(signal) / rate + _PATIENCE_SECONDS
        while observe(probe.done) < len(signal):
            if time.monotonic() > deadline:
                raise RtbssError(f"device {source} stopped during the measurement: check its cable, and try again")
            time.sleep(0.02)
    trips = [arrival(heard, sent) for heard, sent in zip(probe.heard[burst:].reshape(_BURSTS, -1), bursts, strict=True)]
    found = 1000 / rate * np.array([trip for trip in trips if trip is not None])
    if len(found) <= _BURSTS // 2:
        remedy = "join the output to it with a cable, or hold the microphone to the loudspeaker"
        raise RtbssError(f"the signal did not come back on channel {channel} of device {source}: {remedy}")
    return RoundTrip(float(np.median(found)), float(np.ptp(found)), claimed and 1000 * claimed)
