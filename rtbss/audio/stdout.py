"""Standard output as a place for audio."""

import os
from pathlib import Path

STDOUT = Path("-")


def discard_output() -> None:
    """From now on, nothing that is written to standard output can fail or wait."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
