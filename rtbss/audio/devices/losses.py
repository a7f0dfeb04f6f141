"""Finds, in the callback's log, where a device lost frames and how many."""

import bisect
from collections import deque

import numpy as np

from rtbss.audio.devices.callbacks import CALL, INPUT_LOST, OUTPUT_LOST

_NEAR_SECONDS = 0.2  # a host may raise its flag this long after the jump, and its timestamps need as long to settle
_UNFLAGGED_SECONDS = 0.03  # a smaller jump may be a host that has grown its buffer, or a coarse clock
_LONGEST_BURST_SECONDS = 2  # the rings must not be outrun, even by a device that has no pace
_STARTING_SECONDS = 0.5  # in which a stream finds its pace


class Losses:
    def __init__(self, rate: int, always_flagged: bool = False) -> None:
        """Some hosts flag a loss on the output alone, and some never. JACK always does, and its clock may slip."""
        self._always_flagged = always_flagged
        self.dropouts = 0
        self.lost_frames = 0
        self.gaps: deque[tuple[int, int]] = deque()  # before which frame, and how many frames; the recorder pops them
        self.settled = 0  # no gap will yet be found before this frame
        self._rate = rate
        self._totals = [(0, 0)]  # before which frame, and how many frames in all
        self._calls = np.zeros(0, CALL)
        self._stream_start = 0

    def restart(self, frame: int, missed: int) -> None:
        """From `frame` on the calls are a new stream's, with a clock of its own, which began `missed` frames late."""
        self._stream_start = frame
        self.dropouts += 1
        self._add_gap(frame, missed)

    def take(self, new_calls: np.ndarray) -> None:
        self.dropouts += int(np.count_nonzero(new_calls["flags"] & (INPUT_LOST | OUTPUT_LOST)))
        calls = np.concatenate([self._calls, new_calls])
        calls = calls[calls["frame"] >= self._stream_start]
        if not len(new_calls) or not len(calls):
            return
        frames, near = calls["frame"], round(_NEAR_SECONDS * self._rate)
        # After a stall that lost nothing, the frames come in a burst. So time must pass too, before they are judged.
        waited = frames[calls["heard_at"] <= calls["heard_at"][-1] - _NEAR_SECONDS / 2]
        timed = frames[-1] - self.settled < _LONGEST_BURST_SECONDS * self._rate
        settled = max(
            self.settled, min(int(frames[-1]) - near, int(waited.max(initial=0)) if timed else int(frames[-1]))
        )
        flagged = frames[calls["flags"] & (INPUT_LOST | OUTPUT_LOST) != 0]
        if len(flagged) or not self._always_flagged:
            # How far the device's clock is ahead of the frames that arrived. One late call raises it for a moment;
            # only a loss raises the least of all that is to come.
            ahead = (calls["heard_at"] - calls["heard_at"][0]) * self._rate - frames
            jumps = np.diff(np.minimum.accumulate(ahead[::-1])[::-1], prepend=ahead.min())
            for i in np.flatnonzero((jumps > calls["frames"] / 2) & (self.settled <= frames) & (frames < settled)):
                if (abs(flagged - frames[i]) <= near).any():
                    self._add_gap(int(frames[i]), round(jumps[i]))
                elif self._is_loss(int(frames[i]), jumps[i]):
                    self.dropouts += 1
                    self._add_gap(int(frames[i]), round(jumps[i]))
        self._calls, self.settled = calls[frames + calls["frames"] >= settled - near], settled

    def _is_loss(self, frame: int, jump: float) -> bool:
        started = frame - self._stream_start > _STARTING_SECONDS * self._rate
        return not self._always_flagged and started and jump > _UNFLAGGED_SECONDS * self._rate

    def _add_gap(self, frame: int, frames: int) -> None:
        self.gaps.append((frame, frames))
        self.lost_frames += frames
        self._totals.append((frame, self.lost_frames))

    def lost_before(self, frame: int) -> int:
        return self._totals[bisect.bisect(self._totals, frame, key=lambda total: total[0]) - 1][1]
