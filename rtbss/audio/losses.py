"""Finds, in the callback's log, where a device lost frames and how many."""

from collections import deque

import numpy as np

from rtbss.audio.callbacks import CALL, INPUT_LOST, OUTPUT_LOST

_NEAR_SECONDS = 0.2  # a host may raise its flag this long after the jump, and its timestamps need as long to settle


class Losses:
    def __init__(self, rate: int) -> None:
        self.dropouts = 0
        self.lost_frames = 0
        self.gaps: deque[tuple[int, int]] = deque()  # before which frame, and how many frames; the recorder pops them
        self.settled = 0  # no gap will yet be found before this frame
        self._rate = rate
        self._calls = np.zeros(0, CALL)
        self._stream_start = 0

    def restart(self, frame: int, missed: int) -> None:
        """From `frame` on the calls are a new stream's, with a clock of its own, which began `missed` frames late."""
        self._stream_start = frame
        self._add_gap(frame, missed)

    def take(self, new_calls: np.ndarray) -> None:
        self.dropouts += int(np.count_nonzero(new_calls["flags"] & (INPUT_LOST | OUTPUT_LOST)))
        calls = np.concatenate([self._calls, new_calls])
        calls = calls[calls["frame"] >= self._stream_start]
        if not len(new_calls) or not len(calls):
            return
        frames, near = calls["frame"], round(_NEAR_SECONDS * self._rate)
        settled = max(self.settled, int(frames[-1]) - near)
        flagged = frames[calls["flags"] & INPUT_LOST != 0]
        if len(flagged):
            # How far the device's clock is ahead of the frames that arrived. One late call raises it for a moment;
            # only a loss raises the least of all that is to come.
            ahead = (calls["heard_at"] - calls["heard_at"][0]) * self._rate - frames
            jumps = np.diff(np.minimum.accumulate(ahead[::-1])[::-1], prepend=ahead.min())
            for i in np.flatnonzero((jumps > calls["frames"] / 2) & (self.settled <= frames) & (frames < settled)):
                if abs(flagged - frames[i]).min() <= near:
                    self._add_gap(int(frames[i]), round(jumps[i]))
        self._calls, self.settled = calls[frames + calls["frames"] >= settled - near], settled

    def _add_gap(self, frame: int, frames: int) -> None:
        self.gaps.append((frame, frames))
        self.lost_frames += frames
