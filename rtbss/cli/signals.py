"""How commands end on Ctrl-C, SIGTERM and SIGHUP."""

import signal
import threading

from rtbss.audio.files.stdout import discard_output

_ENDING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def stop_on_signals(end_pipe: bool = False) -> threading.Event:
    """They only set this event, so that no write is cut short.

    With `end_pipe` they also give up standard output, whose reader may have stalled.
    """
    stop = threading.Event()

    def handle(*_: object) -> None:
        stop.set()
        if end_pipe:
            discard_output()

    for number in _ENDING:
        # nohup is obeyed. A script's background job ignores SIGINT unasked, yet must still be able to end a recording.
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handle)
    return stop


def interrupt_on_signals() -> None:
    for number in _ENDING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
