"""The hand-set numbers by which the talkers' models are learned. Evidence is in ticks of a talker's own speech."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    least_activity: float = 0.15  # as a tick's mean. With less, nobody speaks and nothing is learned
    capacity: int = 160  # ticks in memory: 20 s. More gain little, and each costs time
    least_staleness: float = 0.22  # less is the detector's uncertainty
    forgetting: float = 4.5  # nats for each tick of a talker's speech, while their model is surely out of date
    grace: int = 9  # the latest ticks are spared, as the detector takes that long to notice a move
    least_worth: float = 0.02  # of a tick in memory; with less it is dropped
    present: float = 0.3  # share of a tick from which a talker is surely in it
    anchor: float = 30.0  # ticks that a talker's last direction is worth, once their frames are gone
    anchor_evidence: float = 30.0  # with this much still in frames, they need none
    shared: float = 0.3  # with more of their evidence in the same ticks, talkers are forgotten together
    intact: float = 0.9  # share of each talker's frames with which the rows still show where they sat
    lost: float = 0.8  # with less of everyone's, someone has moved
    staying: float = 0.14  # share of the loud cells that the old rows cancel, if their talker has not moved
    relearning: float = 50.0  # new evidence until which the old seats guide the fit
    haste: float = 8.0  # evidence counts this much more meanwhile, if one talker is known already
    unheard: float = 15.0  # the weight of the guess that a talker reaches their own microphone alone
    unheard_fading: float = 4.0  # nats that it loses for each tick of evidence
    crowded_fading: float = 1.5  # with more than two outputs, where a newcomer's first ticks may go to the wrong one
    helping: float = 0.4  # the evidence for a fit is the least known talker's, and this share of the best known's
    windows: tuple[float, float] = 7, 45  # evidence at which the window grows to 2 and 4 ticks
    smoothness: float = 1.5  # frames' worth of likeness between neighbouring bins, which helps at first
    smooth_evidence: float = 80.0  # and is gone by then, since it blurs the nulls
    novelty: float = 0.05  # the share of a talker's evidence that must be new for an update
    young: float = 4.0  # evidence for each entry of a covariance, until which every update gains much
    lone_novelty: float = 0.2  # the share of the evidence beyond that which must be new too, while people take turns
    more_novelty: float = 0.075  # for each output beyond two, as updates cost ever more
    steadiest: float = 480.0  # evidence beyond the capacity that still slows the updates
    steps: int = 4  # of the fit, for each update
    settled: float = 60.0  # evidence from which half as many steps are enough
    filter_steps: int = 6
    placing: float = 2.0  # evidence from which a talker's row says where they are
    seated: float = 20.0  # evidence from which a talker keeps their output, unless it is surely another's microphone
    gauging: float = 8.0  # evidence from which the rows can tell a turned knob from a move
    restored: float = 0.6  # share of the cells that the rows used to cancel, which undoing a knob must bring back
    nearer: float = 4.0  # times the power at any output's microphone, for a spare one to take over
    ready: float = 8.0  # evidence with which our filters take over from another method's
    recognized: float = 0.45  # share of what they used to, that a profile's rows cancel if they fit whoever speaks
    misses: float = 2.0  # ticks of speech in which they cancel none, after which they are dropped
    relearned: float = 100.0  # evidence with which a new fit takes over from them


TUNING = Tuning()
