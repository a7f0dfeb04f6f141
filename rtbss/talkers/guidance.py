"""How knowing who speaks steers the blind fit, live and on recordings alike."""

import numpy as np

from rtbss.talkers.tuning import TUNING


def heard(activity: np.ndarray) -> np.ndarray:
    """The evidence that chances of speech (..., talkers) are worth: none where silence is likelier.

    A voice that could be anyone's goes to the likeliest, whose model then settles the matter.
    """
    likeliest = np.arange(activity.shape[-1]) == activity.argmax(-1)[..., None]
    return (2 * np.where(likeliest, activity.sum(-1, keepdims=True), activity) - 1).clip(0, 1)


def suspicion(staleness: np.ndarray) -> np.ndarray:
    """From 0 to 1. It is slight for a swaying head, and nothing for the detector's mere uncertainty."""
    return (np.maximum(staleness - TUNING.least_staleness, 0) / (1 - TUNING.least_staleness)) ** 3


def forgotten(activity: np.ndarray, staleness: np.ndarray) -> np.ndarray:
    """The nats by which a tick lowers all older evidence of each talker. Time passes only for those who speak."""
    return np.maximum(activity - TUNING.present, 0) * TUNING.forgetting * suspicion(staleness)


def weights(spoken: np.ndarray, kept: np.ndarray, suspicion: np.ndarray | float = 0) -> np.ndarray:
    """How much ticks count, if only a share of each talker's evidence is `kept`. `spoken` is (ticks, talkers).

    With `suspicion` of a talker, ticks without them suffer too: a trace of an old seat would hold the fit to it.
    """
    return np.prod(1 - np.clip(spoken / TUNING.present, suspicion, 1) * (1 - kept), axis=1)


def anchors(evidence: np.ndarray, held: np.ndarray, enough: float = TUNING.anchor_evidence) -> list[float]:
    """For each talker, the weight of where the rows have them, if less is `held` in frames than is known of them.

    That happens when those frames were forgotten because someone else in them has moved.
    """
    lost = np.maximum(np.minimum(evidence, enough) - held, 0) / enough
    return (TUNING.anchor * np.where(lost > 0.1, lost, 0) / (held + 1)).tolist()


def doubts(evidence: np.ndarray) -> list[float]:
    """For each talker, the weight of the guess that only their own microphone hears them. It takes from nobody."""
    fading = TUNING.unheard_fading if len(evidence) == 2 else TUNING.crowded_fading
    return (TUNING.unheard * np.exp(-fading * evidence)).tolist()
