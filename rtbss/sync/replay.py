"""Files as devices that all start at once, and whose timestamps claim the nominal rates."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rtbss.samples import in_steps
from rtbss.sync.joiner import Joiner

_BLOCK_SECONDS = 0.02
_LAST_BLOCKS = 50  # of silence, to push out what waits


def joined(joiner: Joiner, tracks: Sequence[Iterable[np.ndarray]], rates: Sequence[int]) -> Iterator[np.ndarray]:
    """Each track is pieces of (frames, 1). It runs until the last ends."""
    sizes, ends, done = [round(_BLOCK_SECONDS * rate) for rate in rates], [0] * len(rates), 0
    blocks = [in_steps(track, size, 1) for track, size in zip(tracks, sizes, strict=True)]
    pushed, left = [0] * len(rates), _LAST_BLOCKS
    for number in itertools.count(1):
        for device, rate in enumerate(rates):
            while pushed[device] < number * _BLOCK_SECONDS * rate:
                block = next(blocks[device], np.zeros((0, 1), np.float32))
                ends[device] += len(block)
                joiner.push(
                    device,
                    np.pad(block, ((0, sizes[device] - len(block)), (0, 0))) if len(block) < sizes[device] else block,
                    pushed[device] / rate,
                )
                pushed[device] += sizes[device]
        frames = joiner.pull()
        if all(end < count for end, count in zip(ends, pushed, strict=True)):
            last = max(
                round(end / rate * rates[0] / (1 + ppm / 1e6))
                for end, rate, ppm in zip(ends, rates, joiner.ppm, strict=True)
            )
            frames, left = frames[: max(last - done, 0)], left - 1
            if done >= last or not left:
                return
        done += len(frames)
        yield frames
