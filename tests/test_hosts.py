"""Sound systems that cannot be had here, as their device lists and their callbacks' logs show them."""

import numpy as np
import pytest

from rtbss import RtbssError, Separator
from rtbss.audio.devices import callbacks, portaudio
from rtbss.audio.devices.bridge import QUEUE_SECONDS, Bridge
from rtbss.audio.devices.losses import Losses
from rtbss.audio.devices.portaudio import Device
from rtbss.cli.keys import letters
from rtbss.runtime import ring
from rtbss.runtime.atomics import observe
from rtbss.runtime.pinned import Pinned

RATE, BLOCK = 48_000, 480
WINDOWS = [
    Device(4 * host_number + number, name[:longest], host, 2 * (number < 2), 2 * (number >= 2), RATE, False)
    for host_number, (host, longest) in enumerate([("MME", 31), ("Windows DirectSound", 99), ("Windows WASAPI", 99)])
    for number, name in enumerate(
        [
            "Microphone (Realtek(R) Audio)",
            "Line (Scarlett 2i2 USB)",
            "Speakers (Realtek(R) Audio)",
            "Out (Scarlett 2i2 USB)",
        ]
    )
]


def test_on_windows_a_name_means_wasapi_and_a_card_has_one_clock():
    source = portaudio.choose(WINDOWS, "USB")
    assert source.index == 9
    assert portaudio.choose(WINDOWS, "USB", output=True).shares_clock_with(source)
    assert not portaudio.choose(WINDOWS, "Realtek", output=True).shares_clock_with(source)


def test_a_loopback_stays_within_one_host():
    assert portaudio.find_partner(WINDOWS, WINDOWS[9], None).index == 11
    assert portaudio.find_partner(WINDOWS, WINDOWS[1], "USB").index == 3
    with pytest.raises(RtbssError, match="different hosts"):
        portaudio.find_partner(WINDOWS, WINDOWS[9], "3")


def test_an_alsa_card_is_found_under_another_number_but_its_twin_is_not_taken():
    ours, twin, back = (Device(n, f"Scarlett: USB Audio (hw:{n},0)", "ALSA", 2, 2, RATE, False) for n in (1, 2, 3))
    assert portaudio.find_again([twin, back], ours, [ours, twin]) is back
    with pytest.raises(RtbssError):
        portaudio.find_again([twin], ours, [ours, twin])


def test_keys_without_a_letter_do_nothing():
    assert letters(b"\xe0Q" + b"\xe0R" + b"B" + b"\0S" + b"\x1b[B") == "b"  # PageDown, Insert, Delete and an arrow


def losses_in(times, flags=0):
    calls, losses = np.zeros(len(times), callbacks.CALL), Losses(RATE)
    calls["frame"], calls["frames"], calls["heard_at"], calls["flags"] = (
        np.arange(len(times)) * BLOCK,
        BLOCK,
        times,
        flags,
    )
    for part in np.array_split(calls, len(calls) // 5):
        losses.take(part)
    return losses


STEADY = 100 + np.arange(600) * BLOCK / RATE
JITTER = np.random.default_rng(0).exponential(0.002, len(STEADY))


@pytest.mark.parametrize("flag", [0, 0b0010, 0b0100], ids=["unflagged", "input", "output"])
def test_a_loss_becomes_a_gap_however_it_is_flagged(flag):
    after = np.arange(len(STEADY)) >= 300
    losses = losses_in(STEADY + JITTER + 0.1 * after, np.diff(after, prepend=False) * flag)
    assert losses.dropouts == 1
    assert list(losses.gaps) == [(300 * BLOCK, pytest.approx(0.1 * RATE, abs=0.003 * RATE))]


@pytest.mark.parametrize(
    "times",
    [
        STEADY * (1 + 5e-4) + JITTER,
        np.ceil(STEADY / 0.08) * 0.08 + JITTER / 10,
        np.where(np.arange(len(STEADY)) >= 300, np.maximum(STEADY, STEADY[400]), STEADY),
    ],
    ids=["drift", "bursts", "a stall that the buffer outlasts"],
)
def test_late_calls_are_no_loss(times):
    losses = losses_in(times)
    assert (losses.dropouts, losses.lost_frames) == (0, 0)


def test_the_callback_tells_the_time_where_the_host_does_not():
    separator, samples, times = Separator(RATE), np.zeros((BLOCK, 2), np.float32), np.zeros(3)
    capture = callbacks.new_capture(separator.processor.address, [0, 1], callbacks.routing([0, 1], 2, 0), RATE)
    call, pinned = callbacks.without_gil(callbacks.capture_callback()), Pinned(capture)
    for _ in range(2):
        call(samples.ctypes.data, None, BLOCK, times.ctypes.data, 0, pinned.address)
    first, second = callbacks.logged_calls(capture, 0)["heard_at"]
    assert 0 < first < second


@pytest.mark.parametrize(("heard", "played"), [(256, 4096), (256, 12_000), (8192, 256), (6000, 8192)])
def test_the_bridge_carries_blocks_longer_than_its_cushion(heard, played):
    """The real callback, on simulated clocks 200 ppm apart."""
    source, playback = (
        ring.new_ring(RATE, 2),
        callbacks.new_playback(callbacks.routing([0, 1], 2, 2), QUEUE_SECONDS * RATE),
    )
    bridge, pinned = Bridge(source, RATE, playback, RATE), Pinned(playback)
    call, blocks = callbacks.without_gil(callbacks.playback_callback()), []
    bridge.source_block = heard
    for now in range(0, 40 * RATE, 256):
        while (written := observe(source.written)) + heard <= now * 1.0002:
            ring.append(source, np.outer(np.sin(0.05 * np.arange(written, written + heard)), [1, 1]))
        bridge.carry()
        if len(blocks) * played <= now:
            blocks.append(np.empty((played, 2), np.float32))
            call(None, blocks[-1].ctypes.data, played, None, 0, pinned.address)
    tone = np.concatenate(blocks)[2 * RATE :, 0].astype(float)
    assert observe(playback.dropouts) == 0 and tone.std() > 0.7
    assert abs(tone[2:] - 2 * np.cos(0.05) * tone[1:-1] + tone[:-2]).max() < 1e-3  # any sine obeys this
