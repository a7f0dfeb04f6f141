"""Standard output as a place for audio."""

import errno
import os
import sys
from pathlib import Path

STDOUT = Path("-")


def is_closed_pipe(error: OSError) -> bool:
    """Windows calls it an invalid argument."""
    invalid = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return invalid or isinstance(error, BrokenPipeError)


def discard_output() -> None:
    """From now on, nothing that is written to standard output can fail or wait."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
