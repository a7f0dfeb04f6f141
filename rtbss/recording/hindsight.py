"""The chain after the filters, on a recording, where the gains can look ahead and need shift no phase."""

from typing import Any

import numba
import numpy as np

from rtbss.dsp import gains
from rtbss.dsp.filterbank import BANDS
from rtbss.runtime.jit import realtime
from rtbss.runtime.pinned import Pinned
from rtbss.stream import postfilter
from rtbss.talkers import detector, network
from rtbss.timing import Timing

AHEAD_HOPS = 64  # the least future that a decision sees: half a second
_RUN_HOPS = 256  # the backward layer was trained on runs of this length
_LAG_HOPS = 2  # a hop's gains are for the end of the next


class Hindsight:
    def __init__(self, rate: int, outputs: int, layers: network.Layers, hops: int) -> None:
        """It takes at most that many `hops` at a time."""
        self.hop = Timing(rate, 0).hop
        self.chain = postfilter.new_postfilter(Timing(rate, 0), outputs, layers, hops)
        self._pinned = Pinned(self.chain)
        self._backward = gains.new_gains(rate, self.hop, outputs)
        self._plain = self._backward.ends[None, :, 0].copy()
        self._wanted = self._plain.repeat(_LAG_HOPS + AHEAD_HOPS, 0)
        self._taken = self._done = 0  # hops

    def take_in(self, microphones: np.ndarray, filtered: np.ndarray, evidence: np.ndarray) -> None:
        """Both are (outputs, whole hops of frames), from the first hop that has not been decided."""
        first, last = (self._taken - self._done) * self.hop, microphones.shape[1]
        _listen(self._pinned, self._done * self.hop, microphones, filtered, first, evidence)
        self._taken = self._done + last // self.hop

    def decide(self, on: bool) -> None:
        """Finds who speaks in what was taken in, and the gains, which unless `on` only pass the filters."""
        earlier, hops = self._wanted[-AHEAD_HOPS - _LAG_HOPS : -AHEAD_HOPS], self._taken - self._done
        self._wanted = np.concatenate([earlier, self._plain.repeat(hops, 0)])
        _decide(self._pinned, self._done, self._wanted[_LAG_HOPS:] if on else self._plain.repeat(hops, 0))

    def blended(self, microphones: np.ndarray, filtered: np.ndarray) -> np.ndarray:
        """All but the last `AHEAD_HOPS` of what was taken in, through the gains."""
        wanted, hops = self._wanted.copy(), self._taken - self._done
        kept = hops - AHEAD_HOPS
        # The mean of a pass each way has no phase of its own. Only the first adds the tone, so at twice its amplitude.
        forward, backward = filtered.copy(), filtered[:, ::-1].copy()
        wanted[:, :, gains.TONE] *= 4
        _apply(self.chain.gains, wanted[1 : kept + 1], microphones, forward)
        wanted[:, :, gains.TONE] = 0
        _apply(self._backward, wanted[hops - 1 :: -1].copy(), microphones[:, ::-1].copy(), backward)
        return (forward + backward[:, ::-1])[:, : kept * self.hop] / 2

    def finish(self, heard: np.ndarray, microphones: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Ends the hops that were decided, whose result is `out`. Returns their activity (hops, outputs)."""
        _finish(self._pinned, self._done * self.hop, heard, microphones, out)
        first, self._done = self._done, self._done + out.shape[1] // self.hop
        return postfilter.chances(self.chain, first, self._done)[..., detector.ACTIVITY]


@realtime
def _listen(chain: Any, now: int, microphones: np.ndarray, out: np.ndarray, start: int, evidence: np.ndarray) -> None:
    postfilter.listen(chain, now, microphones, out, start, out.shape[1], evidence)


@realtime
def _finish(chain: Any, now: int, heard: np.ndarray, microphones: np.ndarray, out: np.ndarray) -> None:
    postfilter.finish(chain, now, heard, microphones, out, numba.int64(0), out.shape[1])


@realtime
def _decide(chain: Any, first: int, wanted: np.ndarray) -> None:
    state = chain.detector
    for start in range(0, len(wanted) - AHEAD_HOPS, _RUN_HOPS - AHEAD_HOPS):
        network.wipe(state.network.backward)
        for hop in range(min(start + _RUN_HOPS, len(wanted)) - 1, start - 1, -1):
            detector.decide(state, first + hop, True)
            for k in range(wanted.shape[1]):
                for kind in range(3):
                    for band in range(BANDS):
                        wanted[hop, k, kind, band] = state.wanted[k, kind, band]


@realtime
def _apply(state: gains.Gains, wanted: np.ndarray, microphones: np.ndarray, out: np.ndarray) -> None:
    hop = len(state.glide)
    for number in range(len(wanted)):
        gains.aim(state, wanted[number], True)
        gains.apply(state, microphones, out, number * hop, hop, 0)
