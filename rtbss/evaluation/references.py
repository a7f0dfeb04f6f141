"""Reference files: each talker alone, which `rtbss mix` saves as four channels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rtbss.audio.files.reader import read_whole
from rtbss.errors import RtbssError
from rtbss.samples import sane


def read_references(paths: Sequence[Path], rate: int, both_microphones: bool = False) -> np.ndarray:
    """(frames, 2 talkers, 1 or 2 microphones), from one file that holds both talkers or from a file for each."""
    parts = []
    for path in paths:
        audio, own_rate = read_whole(path)
        if own_rate != rate:
            raise RtbssError(f"{path} is at {own_rate} Hz and the recording at {rate}: give references at its rate")
        parts.append(sane(audio))
    channels = [part.shape[1] for part in parts]
    if channels not in ([4], [2, 2]) and (both_microphones or channels not in ([2], [1, 1])):
        wanted = "each talker at both microphones" + ("" if both_microphones else ", or one channel for each")
        raise RtbssError(f"the references have {sum(channels)} channels: give {wanted}, as `rtbss mix` saves them")
    frames = max(map(len, parts))
    return np.hstack([np.pad(part, ((0, frames - len(part)), (0, 0))) for part in parts]).reshape(frames, 2, -1)
