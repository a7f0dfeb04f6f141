"""Users' arrays as the engine wants them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from rtbss.errors import RtbssError
from rtbss.settings import FEWEST, MOST

QUIETEST = 1e-15  # -300 dBFS: anything less becomes zero, before it can become a denormal
LOUDEST = 1e10  # beyond even 32-bit integers passed as floats; like NaN, anything more becomes zero
_FLOAT32 = np.dtype(np.float32)


class Audio(Protocol):
    """(frames, channels) float32 that can be read in slices, such as an array."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Computed:
    """Audio whose slices are made when they are asked for."""

    frames: int
    read: Callable[[slice], np.ndarray]

    def __len__(self) -> int:
        return self.frames

    def __getitem__(self, part: slice) -> np.ndarray:
        return self.read(part)


def padded(audio: Audio, start: int, count: int, channels: int | slice = slice(None)) -> np.ndarray:
    """A copy of `count` frames from `start` on, as (channels, frames) or (frames,), with silence around the audio."""
    found = audio[max(start, 0) : max(start + count, 0)][:, channels].T
    out = np.zeros((*found.shape[:-1], count), found.dtype)
    out[..., max(-start, 0) :][..., : found.shape[-1]] = found
    return out


def in_steps(pieces: Iterable[np.ndarray], size: int, channels: int) -> Iterator[np.ndarray]:
    """The same frames, `size` at a time, and then the rest."""
    held = np.zeros((0, channels), np.float32)
    try:
        for piece in pieces:
            held = np.concatenate([held, piece])
            while len(held) >= size:
                step, held = held[:size], held[size:]
                yield step
    except RtbssError:  # a file that is damaged further on still gives all that comes before
        yield held
        raise
    yield held


def as_track(audio: ArrayLike) -> np.ndarray:
    """(frames, 1): the mean of one recorder's channels."""
    samples = np.asarray(audio)
    samples = samples[:, None] if samples.ndim == 1 else samples
    if samples.ndim != 2 or not 0 < samples.shape[1] <= MOST:
        raise RtbssError(f"a track has shape {samples.shape}: give it as (frames,) or (frames, channels)")
    return as_frames(samples, samples.shape[1]).mean(1, keepdims=True)


def as_frames(audio: ArrayLike, channels: int | None = 2) -> np.ndarray:
    """(frames, channels) float32 in one piece of memory, with integers scaled so that their type's range is -1 to 1.

    Without a count of `channels`, any that can be separated will do.
    """
    plain = type(audio) is np.ndarray and audio.shape[1:] == (channels,) and audio.dtype.kind in "fiu"
    samples = cast("np.ndarray", audio) if plain else _checked(audio, channels)
    if samples.dtype == _FLOAT32:
        return samples if samples.flags.carray else samples.copy()
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):  # what float32 cannot hold is silenced later
            return samples.astype(np.float32, order="C")
    half = 2.0 ** (8 * samples.itemsize - 1)
    scaled = np.multiply(samples, 1 / half, dtype=np.float32, order="C")
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def sane(frames: np.ndarray) -> np.ndarray:
    """With zeros for the samples that the audio path would not take."""
    size, kept = abs(frames), frames.copy()
    kept[~((size > QUIETEST) & (size < LOUDEST))] = 0
    return kept


def read_sanely(frames: np.ndarray) -> Audio:
    """`sane`, without a copy of the whole."""
    return Computed(len(frames), lambda part: sane(frames[part]))


def collected(pieces: Iterable[np.ndarray], frames: int, channels: int) -> np.ndarray:
    """Pieces with so many `frames` in all, joined without holding them all twice."""
    whole, done = np.zeros((frames, channels), np.float32), 0
    for piece in pieces:
        whole[done : done + len(piece)] = piece
        done += len(piece)
    return whole


def in_16_bits(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Integers, and each channel's step: the least power of two that fits. What was 16 bits before loses nothing."""
    peaks = np.array([abs(channel).max(initial=0) for channel in frames.T]) * (1 - 2**-17)
    steps = np.ldexp(np.float32(1), np.frexp(peaks)[1] - 15)
    return np.rint(frames / steps).clip(max=32_767).astype(np.int16), steps


def _checked(audio: ArrayLike, channels: int | None) -> np.ndarray:
    allowed, shape = [channels] if channels else range(FEWEST, MOST + 1), f"(frames, {channels or 'microphones'})"
    if isinstance(audio, bytes | bytearray):
        example = f'np.frombuffer(data, "<i2").reshape(-1, {channels or 2})'
        raise RtbssError(f"the audio is bytes: decode them first, as {example} does for 16-bit samples")
    try:
        samples = np.asarray(audio)
    except ValueError:
        raise RtbssError(f"the audio's rows differ in length: give an array of shape {shape}") from None
    if samples.ndim != 2 or samples.shape[1] not in allowed:
        remedy = f"give {channels or f'{FEWEST} to {MOST}'} microphones as {shape}"
        if samples.ndim == 2 and len(samples) in allowed:
            remedy = f"transpose it to {shape}"
        elif samples.ndim == 2 and FEWEST <= samples.shape[1] <= MOST:
            remedy += f", or make the separator with microphones={samples.shape[1]}"
        raise RtbssError(f"the audio has shape {samples.shape}: {remedy}")
    if samples.dtype.kind not in "fiu":
        raise RtbssError(f"the audio's type is {samples.dtype}: give floats or integers")
    return samples
