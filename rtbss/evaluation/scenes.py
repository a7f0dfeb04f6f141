"""Scenes with known answers, from any voices and responses or from the built-in ones."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile as sf
import soxr

from rtbss.dsp import convolution
from rtbss.errors import RtbssError
from rtbss.settings import MOST

RATE = 16_000  # of the built-in voices and rooms
VOICES = 4
LARGE_ROOMS = "table", "array"  # with 8 seats and 8 microphones, of which any first few are spread out
LEVEL = 0.04  # RMS of a talker at the microphone that hears them best
_ASSETS = Path(__file__).parent / "assets"
_SPEEDS = 1, 0.86  # the voices are used again, at another pitch
_TURN_SECONDS, _OVERLAP_SECONDS = 3, 1
_CONVERSATION_SECONDS = 24


@dataclass(frozen=True)
class Scene:
    mixture: np.ndarray  # (frames, microphones)
    images: np.ndarray  # (frames, talkers, microphones): each talker alone, as each microphone hears them


def voice(number: int, seconds: float, start: float = 0) -> np.ndarray:
    """A synthetic voice, from 0 to 7. Each has over 35 s, and then starts again."""
    speech, speed = _asset(f"voice-{number % VOICES + 1}.opus"), _SPEEDS[number // VOICES]
    speech = speech if speed == 1 else np.roll(soxr.resample(speech, speed, 1), len(speech) // 2)
    return speech.take(np.arange(round(seconds * RATE)) + round(start * RATE), mode="wrap")


def seats(room: str, rate: int = RATE) -> list[np.ndarray]:
    """The responses (taps, microphones) of the seats in a simulated room."""
    stored = _asset(f"{room}.flac")
    responses = np.vsplit(stored, MOST) if room in LARGE_ROOMS else np.hsplit(stored, 3)
    return [one if rate == RATE else soxr.resample(one, RATE, rate) for one in responses]


def room_for(wanted: str | None, talkers: int, microphones: int) -> str:
    if microphones > 2 and wanted not in (None, *LARGE_ROOMS):
        raise RtbssError(f"the room {wanted!r} has two microphones: for more, choose {' or '.join(LARGE_ROOMS)}")
    return wanted or ("room" if microphones == 2 else LARGE_ROOMS[talkers < microphones])


@functools.cache
def _asset(name: str) -> np.ndarray:
    return sf.read(_ASSETS / name)[0]


def convolved(signal: np.ndarray, response: np.ndarray) -> np.ndarray:
    """`signal` (frames,) through `response` (taps, microphones), as long as the signal."""
    return convolution.convolved(response.T[:, None], signal[None]).T


def image(speech: np.ndarray, response: np.ndarray) -> np.ndarray:
    """One talker at each microphone, at the standard level while they speak."""
    heard = convolved(speech, response)
    return heard * (LEVEL / (max(row[speech != 0].std() for row in heard.T) + 1e-30) if speech.any() else 0)


def mix(images: Sequence[np.ndarray], snr_db: float | None = 45, seed: int = 0) -> Scene:
    """Adds the talkers' `images`, and hiss that far under their sum."""
    heard = np.sum(images, 0)
    if snr_db is not None:
        heard += np.random.default_rng(seed).standard_normal(heard.shape) * heard.std() * 10 ** (-snr_db / 20)
    return Scene(heard.astype(np.float32, order="C"), np.stack(images, 1).astype(np.float32))


def conversation(room: str = "room", talkers: int = 2, microphones: int = 2) -> Scene:
    """The demo: people take turns, which overlap."""
    voices = turns(talkers, max(_CONVERSATION_SECONDS, 3 * talkers * _TURN_SECONDS))
    return mix([image(speech, seat[:, :microphones]) for speech, seat in zip(voices, seats(room), strict=False)])


def turns(talkers: int, seconds: float) -> list[np.ndarray]:
    """Voices that speak one after the other, round and round, each running into the next one's turn."""
    times, voices = np.arange(round(seconds * RATE)) / RATE, []
    for k in range(talkers):
        since = np.where(times < k * _TURN_SECONDS, np.inf, (times - k * _TURN_SECONDS) % (talkers * _TURN_SECONDS))
        gate = (np.minimum(since, _TURN_SECONDS + _OVERLAP_SECONDS - since) / 0.02).clip(0, 1)
        voices.append(voice(k, seconds)[np.cumsum(gate > 0) - 1] * gate)
    return voices
