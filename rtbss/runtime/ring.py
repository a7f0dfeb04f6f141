"""A ring of frames with one writer, who never waits, and any number of readers."""

from typing import NamedTuple

import numpy as np

from rtbss.runtime.atomics import counter, fence, observe, publish
from rtbss.runtime.jit import inlined

# The most that a writer may have stored and not yet published, in frames.
LARGEST_WRITE = 512


class Ring(NamedTuple):
    frames: np.ndarray  # (a power of two, channels) float32
    written: np.ndarray  # counter of all frames ever written


def new_ring(least_frames: int, channels: int) -> Ring:
    frames = np.empty((1 << (least_frames + LARGEST_WRITE).bit_length(), channels), np.float32)
    frames.fill(0)  # touches every page now, so that the audio thread meets no page fault
    return Ring(frames, counter())


@inlined
def write(ring: Ring, samples: np.ndarray, count: int) -> None:
    """Appends the first `count` columns of `samples` (channels, frames)."""
    start, mask = ring.written[0], len(ring.frames) - 1
    fence()  # a reader who sees these frames must also see the count that came before them
    for channel in range(len(samples)):
        for n in range(count):
            ring.frames[np.uint64((start + n) & mask), channel] = samples[channel, n]
    publish(ring.written, start + count)


@inlined
def peek(ring: Ring, start: int, count: int, samples: np.ndarray) -> None:
    """Copies `count` frames from frame `start` on into the columns of `samples` (channels, frames)."""
    mask = len(ring.frames) - 1
    for channel in range(len(samples)):
        for n in range(count):
            samples[channel, n] = ring.frames[np.uint64((start + n) & mask), channel]


def oldest(ring: Ring) -> int:
    """The first frame that is sure not to have been overwritten."""
    return observe(ring.written) + LARGEST_WRITE - len(ring.frames)


def read(ring: Ring, start: int, stop: int) -> np.ndarray | None:
    """A copy of frames `start` to `stop`, or None if the writer has overtaken them. Before frame 0 is silence."""
    first = start % len(ring.frames)
    head = ring.frames[first : first + stop - start]
    frames = np.concatenate([head, ring.frames[: stop - start - len(head)]])
    fence()
    return frames if start >= oldest(ring) else None


def append(ring: Ring, frames: np.ndarray) -> None:
    """Writes (frames, channels) from Python, for a writer who knows that the reader has left room."""
    start = observe(ring.written)
    ring.frames[np.arange(start, start + len(frames)) % len(ring.frames)] = frames
    publish(ring.written, start + len(frames))
