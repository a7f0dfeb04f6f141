"""The usual faults of a pair of microphones, each with its remedy."""

import numpy as np

from rtbss.talkers.health import is_clipped

SECONDS = 2  # of input that are judged
_PIECES = 16
_DEAD_DB = -50  # under the other channel: more than any gain setting and distance explain
_FLAT, _LIVELY = 1.5, 30  # loudest piece over quietest: only hiss on one channel, while the other hears speech
_SAME_DB = -60
_LOW_DB = -60  # peak; 16-bit audio has only five bits left there
_FULL_SCALE = 0.999


def notices(audio: np.ndarray) -> list[str]:
    """What is wrong with `audio` (frames, 2), the last seconds of input."""
    if not audio.any():
        return ["The input is all zeros: unmute it, and allow this program to use the microphone."]
    pieces = np.ascontiguousarray(audio[len(audio) % _PIECES :].reshape(_PIECES, -1, 2).transpose(0, 2, 1))
    changes = np.diff(pieces)  # deaf to offsets and hum
    powers = np.einsum("pcn,pcn->pc", changes, changes).astype(float) + 1e-40
    levels, swings = 10 * np.log10(powers.sum(0)), powers.max(0) / powers.min(0)
    found = [
        f"Channel {k + 1} is silent: check its cable, gain and phantom power, or pick others with --channels."
        for k in range(2)
        if levels[k] < levels[1 - k] + _DEAD_DB or (swings[k] < _FLAT and swings[1 - k] > _LIVELY)
    ]
    difference = changes[:, 0] - changes[:, 1]
    if np.einsum("pn,pn->", difference, difference) < 10 ** ((levels[0] + _SAME_DB) / 10):
        found.append("Both channels carry the same signal: use two microphones, and set the device to stereo.")
    at_full_scale = np.count_nonzero((abs(pieces) >= _FULL_SCALE) & (abs(pieces) <= 1)) > 3 and abs(pieces).max() <= 1
    if at_full_scale or any(map(is_clipped, pieces)):
        found.append("The input is clipping: turn the gain down.")
    if np.ptp(pieces, axis=2).max() / 2 < 10 ** (_LOW_DB / 20):
        found.append("The level is very low: turn the gain up, or move the microphones closer.")
    return found
