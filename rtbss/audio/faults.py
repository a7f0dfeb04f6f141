"""The usual faults of microphones, each with its remedy."""

import numpy as np

from rtbss.talkers.health import LASTING_TICKS, Fault, Health, is_clipped

TICKS = 16  # of input that are judged: 2 s
_LOW_DB = -60  # peak; 16-bit audio has only five bits left there
_FULL_SCALE = 0.999
_REMEDIES = {
    Fault.SILENT: "is silent: check its cable, gain and phantom power, or pick others with --channels.",
    Fault.COPY: "is a copy of another: it is not used; pick the microphones with --channels.",
    Fault.MIX: "is a mix of the others: it is not used; pick the microphones with --channels.",
}


def drifting(channel: int) -> str:
    remedy = "give each device to --device, or record them and use `rtbss separate`"
    return f"Channel {channel} drifts against channel 1: they are on two clocks; {remedy}."


def notices(audio: np.ndarray) -> list[str]:
    """What is wrong with `audio` (frames, channels), the last ticks of input."""
    if not audio.any():
        return ["The input is all zeros: unmute it, and allow this program to use the microphone."]
    ticks, health, history = audio.reshape(TICKS, -1, audio.shape[1]), Health(audio.shape[1]), []
    for tick in ticks:
        health.judge(tick)
        history.append(health.faults)
    lasting = [one[0] if len(set(one)) == 1 else Fault.NONE for one in zip(*history[-LASTING_TICKS:], strict=True)]
    found = [f"Channel {m + 1} {_REMEDIES[fault]}" for m, fault in enumerate(lasting) if fault is not Fault.NONE]
    if lasting.count(Fault.COPY) == len(lasting) - 1:
        which, count = ("Both", "two") if len(lasting) == 2 else ("All", "several")
        found = [f"{which} channels carry the same signal: use {count} microphones, and set the device to stereo."]
    pieces = np.ascontiguousarray(ticks.swapaxes(1, 2)).reshape(-1, ticks.shape[1])
    sizes = abs(pieces)
    if (sizes.max() <= 1 and np.count_nonzero(sizes >= _FULL_SCALE) > 3) or any(map(is_clipped, pieces)):
        found.append("The input is clipping: turn the gain down.")
    if np.ptp(pieces, axis=1).max() / 2 < 10 ** (_LOW_DB / 20):
        found.append("The level is very low: turn the gain up, or move the microphones closer.")
    return found
