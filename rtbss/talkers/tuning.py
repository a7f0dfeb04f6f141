"""Every hand-set number by which the talkers' models are learned. Evidence is in ticks of a talker's own speech."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    least_activity: float = 0.15  # as a tick's mean. With less, nobody speaks and nothing is learned
    known: float = 2.0  # evidence that makes a talker: more than the detector gives by mistake
    capacity: int = 160  # ticks in memory: 20 s. More gain little, and each costs time
    # For each tick of a talker's speech, in nats:
    forgetting: float = 1 / 400  # always
    stale_forgetting: float = 0.8  # times the cube of how far the detector finds their model out of date
    least_worth: float = 0.02  # of a tick in memory; with less it is dropped
    unheard: float = 30.0  # the weight of the guess that a talker reaches their own microphone alone
    unheard_fading: float = 3.0  # nats that it loses for each tick of evidence
    windows: tuple[float, float] = 4, 35  # evidence at which the window grows to 2 and 4 ticks
    smoothness: float = 3.0  # frames' worth of likeness between neighbouring bins, which helps at first
    smooth_evidence: float = 80.0  # and is gone by then, since it blurs the nulls
    novelty: float = 1 / 20  # the share of a talker's evidence that must be new for an update
    steps: int = 4  # of the fit, for each update
    settled: float = 60.0  # evidence from which half as many steps are enough
    filter_steps: int = 6
    ready: float = 8.0  # evidence with which our filters take over from another method's


TUNING = Tuning()
