"""Reference files: each talker alone, which `rtbss mix` saves with a channel for each talker and microphone."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rtbss.audio.files.reader import read_whole
from rtbss.errors import RtbssError
from rtbss.samples import sane


def read_references(
    paths: Sequence[Path], rate: int, *, microphones: int = 0, outputs: int = 0, talkers: int | None = None
) -> np.ndarray:
    """(frames, talkers, microphones), from one file that holds all talkers or from a file for each.

    They are for a mixture of that many `microphones`, or else for that many `outputs`.
    """
    parts = []
    for path in paths:
        audio, own_rate = read_whole(path)
        if own_rate != rate:
            raise RtbssError(f"{path} is at {own_rate} Hz and the recording at {rate}: give references at its rate")
        parts.append(sane(audio))
    channels = sum(part.shape[1] for part in parts)
    if len(parts) > 1:
        talkers = len(parts) if len({part.shape[1] for part in parts}) == 1 else 0
    elif microphones:
        talkers = channels // microphones
    elif not talkers:  # with fewer talkers than outputs, those are the microphones
        talkers = channels // outputs if outputs < channels < outputs**2 else outputs
    if (
        not 2 <= talkers <= (microphones or outputs)
        or channels % talkers
        or microphones not in (0, channels // talkers)
    ):
        wanted = "each talker at each microphone" + ("" if microphones else ", or one channel for each")
        raise RtbssError(f"the references have {channels} channels: give {wanted}, as `rtbss mix` saves them")
    frames = max(map(len, parts))
    return np.hstack([np.pad(part, ((0, frames - len(part)), (0, 0))) for part in parts]).reshape(frames, talkers, -1)
