"""Users' arrays as the engine wants them."""

import numpy as np
from numpy.typing import ArrayLike

from rtbss.errors import RtbssError

QUIETEST = 1e-15  # -300 dBFS: anything less becomes zero, before it can become a denormal
LOUDEST = 1e10  # beyond even 32-bit integers passed as floats; like NaN, anything more becomes zero
_FLOAT32 = np.dtype(np.float32)


def as_frames(audio: ArrayLike) -> np.ndarray:
    """(frames, 2) float32 in one piece of memory, with integers scaled so that their type's range is -1 to 1."""
    if type(audio) is np.ndarray and audio.dtype is _FLOAT32 and audio.shape[1:] == (2,) and audio.flags.carray:
        return audio
    samples = _checked_stereo(audio)
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):  # what float32 cannot hold is silenced later
            return np.require(samples, np.float32, ("C", "A", "W", "E"))
    half = 2.0 ** (8 * samples.itemsize - 1)
    scaled = np.multiply(samples, 1 / half, dtype=np.float32, order="C")
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def sane(frames: np.ndarray) -> np.ndarray:
    """With zeros for the samples that the audio path would not take."""
    size = abs(frames)
    return np.where((size > QUIETEST) & (size < LOUDEST), frames, np.float32(0))


def _checked_stereo(audio: ArrayLike) -> np.ndarray:
    try:
        samples = np.asarray(audio)
    except ValueError:
        raise RtbssError("the audio's rows differ in length: give an array of shape (frames, 2)") from None
    if samples.ndim != 2 or samples.shape[1] != 2:
        remedy = "transpose it to" if samples.ndim == 2 and len(samples) == 2 else "give two microphones as"
        raise RtbssError(f"the audio has shape {samples.shape}: {remedy} (frames, 2)")
    if samples.dtype.kind not in "fiu":
        raise RtbssError(f"the audio's type is {samples.dtype}: give floats or integers")
    return samples
