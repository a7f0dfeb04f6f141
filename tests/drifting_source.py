"""Plays a tone at 44.1 kHz, on a clock that is off by argv[1] ppm, through the bridge to the device "studio"."""

import sys
import time

import numpy as np

from rtbss.audio.devices import callbacks, portaudio
from rtbss.audio.devices.bridge import QUEUE_SECONDS, Bridge
from rtbss.runtime import ring
from rtbss.runtime.atomics import observe
from rtbss.runtime.pinned import Pinned

RATE = 44_100

if __name__ == "__main__":
    device, source = portaudio.find("studio", output=True), ring.new_ring(RATE, 2)
    playback = callbacks.new_playback(callbacks.routing([0, 1], 2, 2), QUEUE_SECONDS * device.rate)
    stream = portaudio.Stream(
        (None, device), (0, 2), device.rate, None, callbacks.playback_callback(), Pinned(playback)
    )
    bridge, speed = Bridge(source, RATE, playback, device.rate), 1 + float(sys.argv[1]) / 1e6
    stream.start()
    print("playing", flush=True)
    while True:
        # Timed from the device's own count of calls, so that a busy machine delays both alike.
        frames = np.arange(observe(source.written), observe(playback.calls) * 256 * speed * RATE // device.rate)
        ring.append(source, np.outer(0.5 * np.sin(2 * np.pi * 440 * frames / RATE), [1, 1]))
        bridge.carry()
        time.sleep(0.002)
