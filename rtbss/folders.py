"""Whether a folder takes new files. Only trying tells, on every system."""

import os
from pathlib import Path


def try_writing_in(folder: Path) -> None:
    """Raises OSError if it cannot. `tempfile` would try 2³¹ names on Windows, before Python 3.13."""
    trial = folder / f".rtbss-{os.urandom(6).hex()}"
    trial.touch(exist_ok=False)
    trial.unlink()
