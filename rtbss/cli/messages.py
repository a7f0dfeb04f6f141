"""Messages, and the ends of commands."""

import contextlib
import os
import sys

from rtbss.text import printable

INTERRUPTED = 130  # the exit status


def complain(message: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may be gone
        print(f"rtbss: {printable(message)}", file=sys.stderr, flush=True)


def discard_output() -> None:
    """From now on, nothing that is written to standard output can fail or wait."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
