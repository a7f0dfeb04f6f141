"""From the detector's chances to turns: when each talker starts and stops. Streams and recordings share the rule."""

from typing import NamedTuple

import numpy as np

from rtbss.runtime import log
from rtbss.runtime.jit import inlined, realtime

START, STOP, MET = range(3)  # the kinds of row in the log

# Times are in hops of 8 ms.
_HEARD = 0.5  # a chance
_SURE = 0.8  # the chances of a start pass that by this much in all: 16 ms of clear speech, or more of a doubtful one
_PAUSE = 37  # 0.3 s: a shorter one ends no turn
_LEAD, _TRAIL = 6, 10  # the soft edges of a word, which the detector is unsure of


class Turn(NamedTuple):
    output: int  # counted from 0
    start: float  # in seconds
    end: float


class Turns(NamedTuple):
    log: log.Log  # of (hop, kind, output)
    order: np.ndarray  # (outputs,): whose talker each output has
    # For each talker:
    speaking: np.ndarray
    surety: np.ndarray  # of a start that may be coming
    edges: np.ndarray  # (talkers, START | STOP): the hops at which their latest speech began and ended
    met: np.ndarray
    # For each output, what the log last said:
    told: np.ndarray  # (outputs, speaking | hop | talker)


def new_turns(count: int) -> Turns:
    order = np.arange(count, dtype=np.int64)
    told = np.column_stack([np.zeros((count, 2), np.int64), order])
    flags = np.zeros((2, count), bool)
    return Turns(log.new_log(), order, flags[0], np.zeros(count), np.zeros((count, 2), np.int64), flags[1], told)


@inlined
def end_hop(turns: Turns, hop: int, activity: np.ndarray) -> None:
    for talker in range(len(activity)):
        if not turns.speaking[talker]:
            if not turns.surety[talker]:
                turns.edges[talker, START] = hop - _LEAD
            turns.surety[talker] = max(turns.surety[talker] + activity[talker] - _HEARD, 0)
            turns.speaking[talker] = turns.surety[talker] > _SURE
        if turns.speaking[talker]:
            turns.surety[talker] = 0
            if activity[talker] > _HEARD:
                turns.edges[talker, STOP] = hop + _TRAIL
            turns.speaking[talker] = hop < turns.edges[talker, STOP] - _TRAIL + _PAUSE
    for output in range(len(activity)):
        talker, told = turns.order[output], turns.told[output]
        if talker != told[2]:  # a swap
            told[1], told[2] = hop, talker
        if turns.speaking[talker] != told[0]:
            kind = START if turns.speaking[talker] else STOP
            told[0], told[1] = turns.speaking[talker], max(told[1], turns.edges[talker, kind])
            log.note(turns.log, told[1], kind, output)


@inlined
def meet(turns: Turns, hop: int, met: np.ndarray) -> None:
    """`met` (talkers,) says who has been heard for long enough to count."""
    for output in range(len(met)):
        talker = turns.order[output]
        if met[talker] and not turns.met[talker]:
            log.note(turns.log, hop, MET, output)
        turns.met[talker] = met[talker]


class TurnList:
    """Pairs starts with stops. Times may be in any unit."""

    def __init__(self) -> None:
        self._ended: list[Turn] = []
        self._open: dict[int, float] = {}

    def mark(self, output: int, time: float, starts: bool) -> None:
        if starts:
            self._open[output] = time
        elif output in self._open:
            self._ended.append(Turn(output, self._open.pop(output), time))

    def until(self, now: float) -> list[Turn]:
        """By their starts. One that goes on ends `now`."""
        turns = [*self._ended, *(Turn(output, start, now) for output, start in self._open.items())]
        return sorted(turns, key=lambda turn: (turn.start, turn.output))


def turns_in(activity: np.ndarray, hop_seconds: float, seconds: float) -> list[Turn]:
    """Those of a recording of that length, from its `activity` (hops, outputs)."""
    state, found = new_turns(activity.shape[1]), TurnList()
    reader = log.Reader(state.log)
    for first in range(0, len(activity), log.ROWS):
        _follow(state, first, activity[first : first + log.ROWS].astype(np.float32, order="C"))
        for hop, kind, output in reader.news():
            found.mark(output, round(hop * hop_seconds, 6), kind == START)
    return found.until(seconds)


@realtime
def _follow(turns: Turns, first: int, activity: np.ndarray) -> None:
    for number in range(len(activity)):
        end_hop(turns, first + number, activity[number])
