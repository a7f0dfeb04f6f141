"""Single keys from the terminal, and what they do."""

import contextlib
import os
import re
import select
import sys
from collections.abc import Callable, Iterator

from rtbss.separator import Separator

HELP = "b bypass  f freeze  r reset  s swap  {} solo  m method  q quit"
QUIT = "q"


def obey(key: str, separator: Separator) -> None:
    status = separator.status()
    if key == "b":
        separator.bypass(not status.bypassed)
    elif key == "f":
        separator.freeze(not status.frozen)
    elif key == "r":
        separator.forget()
    elif key == "s":
        separator.swap()
    elif key in map(str, range(1, separator.talkers + 1)):
        separator.solo(None if status.solo == int(key) - 1 else int(key) - 1)
    elif key == "m":
        methods = separator.methods
        separator.set_method(methods[(methods.index(separator.method) + 1) % len(methods)])


@contextlib.contextmanager
def keyboard() -> Iterator[Callable[[], str]]:
    """Yields a function that returns the keys pressed since it was last called. Restores the terminal after."""
    if sys.platform == "win32":
        import msvcrt

        yield lambda: letters(b"".join(iter(lambda: msvcrt.getch() if msvcrt.kbhit() else b"", b"")))
        return
    import termios
    import tty

    if not _in_foreground():
        yield str
        return
    saved = termios.tcgetattr(0)
    try:
        tty.setcbreak(0)
        yield _pressed
    finally:
        with contextlib.suppress(termios.error):  # the terminal may be gone
            termios.tcsetattr(0, termios.TCSAFLUSH, saved)


def _in_foreground() -> bool:
    """A background job that touched the terminal would be stopped, and its recording with it."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False


def _pressed() -> str:
    if not _in_foreground() or not select.select([0], [], [], 0)[0]:
        return ""
    return letters(os.read(0, 64))


def letters(codes: bytes) -> str:
    """Without the keys whose codes hold letters: escape sequences, and Windows's prefixes with their scan codes."""
    return re.sub(rb"(?s)\x1b.*|[\x00\xe0].", b"", codes).decode(errors="ignore").lower()
