"""Messages, and the ends of commands."""

import contextlib
import sys

from rtbss.text import printable

INTERRUPTED = 130  # the exit status


def complain(message: str) -> None:
    with contextlib.suppress(OSError):  # the terminal may be gone
        print(f"rtbss: {printable(message)}", file=sys.stderr, flush=True)
