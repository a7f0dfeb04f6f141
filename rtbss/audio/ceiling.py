"""Keeps a stream under full scale, for formats that end there. A talker freed of a rival may peak above the input."""

import numpy as np

_HIGHEST = 32_766 / 32_768  # what a limiter has lowered should not look clipped
_RELEASE_SECONDS = 0.2  # for the whole range of the gain: slow enough that the next periods of a voice keep their shape


class Ceiling:
    """It cannot look ahead, which would add to the delay. The result does not depend on the blocks."""

    def __init__(self, rate: int, channels: int) -> None:
        self._rise = 1 / (_RELEASE_SECONDS * rate)
        self._done = 0  # frames
        self._lowest = np.full(channels, np.inf)  # of all the gains that were needed, each less its frame's rise

    def apply(self, frames: np.ndarray) -> np.ndarray:
        start, self._done = self._done, self._done + len(frames)
        sizes = abs(frames)
        if sizes.max() <= 1 and self._lowest.min() + start * self._rise >= 1:
            return frames
        risen = np.arange(start, self._done)[:, None] * self._rise
        needed = np.where(sizes > 1, _HIGHEST / np.maximum(sizes, 1, dtype=float), np.inf)
        lowest = np.minimum(np.minimum.accumulate(needed - risen), self._lowest)
        self._lowest = lowest[-1]
        return (frames * np.minimum(lowest + risen, 1)).astype(np.float32)
