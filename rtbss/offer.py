"""What the methods hand to the audio path."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Offer:
    """Something that can be played."""

    method: str
    filters: np.ndarray  # (2 outputs, 2 microphones, taps) with the delay in it, or a (2, 2) matrix without
    # KMA plays as it is at each sample, so its `filters` only show how it was. It may need its rows swapped.
    swapped: bool = False


INPUT = Offer("input", np.eye(2))
KMA = Offer("kma", np.eye(2))
