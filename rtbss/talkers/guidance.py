"""How knowing who speaks steers the blind fit, live and on recordings alike."""

import numpy as np

from rtbss.talkers.tuning import TUNING


def heard(activity: np.ndarray) -> np.ndarray:
    """The evidence that chances of speech (..., talkers) are worth: none where silence is likelier.

    A voice that could be anyone's goes to the likeliest, whose model then settles the matter.
    """
    likeliest = np.arange(activity.shape[-1]) == activity.argmax(-1)[..., None]
    return (2 * np.where(likeliest, activity.sum(-1, keepdims=True), activity) - 1).clip(0, 1)


def forgotten(activity: np.ndarray, staleness: np.ndarray) -> np.ndarray:
    """The nats by which a tick lowers all older evidence of each talker. Time passes only for those who speak."""
    return heard(activity) * TUNING.forgetting + activity * TUNING.stale_forgetting * staleness**3


def row_weights(validity: np.ndarray) -> np.ndarray:
    """How much frames count for each output's row, from how far they still hold for each talker (..., talkers).

    A row cancels the other talkers, so its own talker's move leaves it as it is.
    """
    return np.min([np.roll(validity, step, -1) for step in range(1, validity.shape[-1])], 0)


def doubt(evidence: np.ndarray) -> np.ndarray:
    """For each talker, the weight of the guess that only their own microphone hears them. It takes from nobody."""
    return TUNING.unheard * np.exp(-TUNING.unheard_fading * np.minimum(evidence, 10))
