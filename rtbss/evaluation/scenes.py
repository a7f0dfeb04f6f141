"""Two-talker scenes with known answers, from any voices and responses or from the built-in ones."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile as sf
import soxr
from scipy import fft

RATE = 16_000  # of the built-in voices and rooms
VOICES = 4
LEVEL = 0.04  # RMS of a talker at the microphone that hears them best
_ASSETS = Path(__file__).parent / "assets"
_LEAST_BLOCK = 4096  # frames
_CONVERSATION_SECONDS = 20
_SECOND_JOINS_SECONDS = 2


@dataclass(frozen=True)
class Scene:
    mixture: np.ndarray  # (frames, 2 microphones)
    images: np.ndarray  # (frames, 2 talkers, 2 microphones): each talker alone, as each microphone hears them


def voice(number: int, seconds: float, start: float = 0) -> np.ndarray:
    """A synthetic voice, from 0 to 3. Each has over 35 s, and then starts again."""
    return _asset(f"voice-{number + 1}.opus").take(np.arange(round(seconds * RATE)) + round(start * RATE), mode="wrap")


def seats(room: str, rate: int = RATE) -> list[np.ndarray]:
    """The responses (taps, 2 microphones) of three seats in a simulated room."""
    responses = _asset(f"{room}.flac")
    return np.hsplit(responses if rate == RATE else soxr.resample(responses, RATE, rate), 3)


@functools.cache
def _asset(name: str) -> np.ndarray:
    return sf.read(_ASSETS / name)[0]


def convolved(signal: np.ndarray, response: np.ndarray) -> np.ndarray:
    """`signal` (frames,) through `response` (taps, 2), as long as the signal."""
    # Overlap and add. scipy.signal has it, but its import would double the time that the demo takes to start.
    step = fft.next_fast_len(max(len(response), _LEAST_BLOCK), real=True)
    blocks = np.pad(signal, (0, -len(signal) % step)).reshape(-1, step)
    parts = fft.irfft(fft.rfft(blocks, 2 * step) * fft.rfft(response.T, 2 * step)[:, None])
    parts[:, 1:, :step] += parts[:, :-1, step:]
    return parts[..., :step].reshape(len(parts), -1)[:, : len(signal)].T


def image(speech: np.ndarray, response: np.ndarray) -> np.ndarray:
    """One talker at both microphones, at the standard level while they speak."""
    heard = convolved(speech, response)
    return heard * (LEVEL / (max(row[speech != 0].std() for row in heard.T) + 1e-30) if speech.any() else 0)


def mix(images: Sequence[np.ndarray], snr_db: float | None = 45, seed: int = 0) -> Scene:
    """Adds two talkers' `images`, and hiss that far under their sum."""
    both = images[0] + images[1]
    if snr_db is not None:
        both += np.random.default_rng(seed).standard_normal(both.shape) * both.std() * 10 ** (-snr_db / 20)
    return Scene(both.astype(np.float32, order="C"), np.stack(images, 1).astype(np.float32))


def conversation(room: str = "room") -> Scene:
    """The demo: one talker begins, and the other soon talks over them."""
    first, second = voice(0, _CONVERSATION_SECONDS), voice(1, _CONVERSATION_SECONDS - _SECOND_JOINS_SECONDS)
    voices = first, np.pad(second, (len(first) - len(second), 0))
    return mix(list(map(image, voices, seats(room))))
