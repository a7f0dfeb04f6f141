"""Watches a stream for its user: a screen with keys on a terminal, plain lines or JSON elsewhere."""

import contextlib
import json
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Self

from rich.console import Console as Terminal
from rich.live import Live

from rtbss.audio import faults
from rtbss.cli import keys, screen
from rtbss.events import Event
from rtbss.runtime import ring
from rtbss.separator import Separator
from rtbss.sync.comparison import Track
from rtbss.sync.joiner import Joiner
from rtbss.sync.listener import Listener, Recent
from rtbss.text import printable
from rtbss.timing import TICK_SECONDS

_DRAW_SECONDS = 0.1
_FAULT_SECONDS = 0.5  # of audio
_HISTORY_SECONDS = 0.5  # of audio, for each column
_BEHIND_SECONDS = 5  # of audio, for which a late update is mentioned


class Console:
    def __init__(
        self,
        separator: Separator,
        title: str,
        as_json: bool,
        piped: bool,
        stop: threading.Event,
        terminal: Terminal | None = None,
    ) -> None:
        """If audio is `piped` to standard output, everything here goes to standard error."""
        self.dropouts = 0
        self.quit_by_key = False
        self.notice: str | None = None  # the command's own
        self.true_sir_db: screen.Sirs | None = None
        self.joiner: Joiner | None = None  # of several devices
        heard = Recent(separator.processor.state.heard)
        tracks = [Track(heard, separator.rate, m) for m in range(separator.microphones)]
        self._listeners = [Listener(tracks[0], other) for other in tracks[1:]]
        self._separator, self._title, self._stop = separator, title, stop
        self._json = (sys.stderr if piped else sys.stdout) if as_json else None
        self._resources, file = contextlib.ExitStack(), sys.stderr if piped or as_json else sys.stdout
        self._terminal = terminal or Terminal(file=file, force_terminal=file.isatty())
        self._pressed: Callable[[], str] = str
        self._live: Live | None = None
        self._history: deque[screen.Sirs] = deque(maxlen=100)
        self._faults: list[str] = []
        self._said: list[str] = []
        self._events: list[Event] = []  # for the next line of JSON
        self._shown_at = self._judged_at = self._noted_at = self._printed_at = 0.0
        self._late = 0, -_BEHIND_SECONDS  # how many updates were late, and when last
        self._clocks = deque([(time.process_time(), time.monotonic())], maxlen=10)

    def __enter__(self) -> Self:
        if self._terminal.is_terminal and not self._terminal.is_dumb_terminal and not self._json:
            if self._terminal.file.isatty():
                self._pressed = self._resources.enter_context(keys.keyboard())
            self._live = self._resources.enter_context(Live(console=self._terminal, screen=True, auto_refresh=False))
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):  # the terminal may be gone
            self._resources.close()
        if self._json and self._gather_events():
            self._print()
        if self._live:
            for notice in self._notices():
                self.say(notice)

    def say(self, line: str) -> None:
        with contextlib.suppress(OSError):
            print(printable(line), file=self._terminal.file, flush=True)

    def update(self) -> None:
        """Call it often; it does only what is due."""
        seconds = self._separator.processor.frames / self._separator.rate
        if seconds >= max(self._judged_at + _FAULT_SECONDS, faults.TICKS * TICK_SECONDS):
            self._judged_at = seconds
            self._look_for_faults()
        if self._live:
            if time.monotonic() >= self._shown_at + _DRAW_SECONDS:
                self._shown_at = time.monotonic()
                with contextlib.suppress(OSError):
                    self._draw(self._live)
            return
        self._say_changes()
        if seconds >= self._printed_at + 1 and (self._json or time.monotonic() >= self._shown_at + 0.5):
            self._printed_at, self._shown_at = int(seconds), time.monotonic()
            self._print()

    def _draw(self, live: Live) -> None:
        for key in self._pressed():
            if key == keys.QUIT:
                self.quit_by_key = True
                self._stop.set()
            keys.obey(key, self._separator)
        with contextlib.suppress(OSError, ValueError):  # it is no terminal, even if Windows's NUL claims to be one
            if all(size := os.get_terminal_size(self._terminal.file.fileno())):
                self._terminal.size = size  # rich would believe COLUMNS and LINES, which a resize leaves stale
        live.update(screen.draw(self._view(), *self._terminal.size), refresh=True)

    def _print(self) -> None:
        view = self._view()
        if not self._json:
            self.say(screen.plain_line(view))
            return
        fields = asdict(view.status) | {"weights": view.status.weights.tolist()}
        del fields["filters"]  # thousands of numbers
        fields |= {
            name: getattr(view, name)
            for name in ("latency_ms", "load", "dropouts", "notices", "true_sir_db", "joining_ms", "ppm")
        }
        fields["events"], self._events = list(map(asdict, self._gather_events())), []
        with contextlib.suppress(OSError):  # a reader who leaves must not end a recording
            print(json.dumps(fields), file=self._json, flush=True)

    def _gather_events(self) -> list[Event]:
        self._events += self._separator.events()
        return self._events

    def _say_changes(self) -> None:
        notices = self._notices()
        for notice in notices:
            if notice not in self._said:
                self.say(notice)
        for notice in self._said:
            if notice not in notices:
                self.say(f"Cleared: {notice.split(':')[0]}.")
        self._said = notices

    def _look_for_faults(self) -> None:
        processor = self._separator.processor
        now = processor.frames
        if (audio := ring.read(processor.state.heard, now - faults.TICKS * processor.timing.tick, now)) is not None:
            self._faults = faults.notices(audio)
        for channel, listener in enumerate([] if self.joiner else self._listeners, 2):
            listener.listen(0)
            if listener.sure_drift:
                self._faults.append(faults.drifting(channel))
        if processor.late_updates > self._late[0]:
            self._late = processor.late_updates, int(self._judged_at)

    def _notices(self) -> list[str]:
        failure, notices = self._separator.updater.failure, [self.notice] if self.notice else self._faults.copy()
        if failure:
            notices.append(f"Learning has stopped ({failure}): the last filters go on; restart to learn again.")
        elif self._judged_at < self._late[1] + _BEHIND_SECONDS:
            notices.append(
                "Learning is falling behind: the last filters go on; close other programs, or lower the rate."
            )
        return notices

    def _view(self) -> screen.View:
        separator, status = self._separator, self._separator.status()
        if status.seconds >= self._noted_at + _HISTORY_SECONDS:
            self._noted_at = status.seconds
            self._history.append(status.sir_db)
        (used, then), now = self._clocks[0], (time.process_time(), time.monotonic())
        self._clocks.append(now)
        return screen.View(
            title=self._title,
            status=status,
            chosen_method=separator.method,
            latency_ms=1000 * separator.latency_samples / separator.rate,
            load=(now[0] - used) / max(now[1] - then, _DRAW_SECONDS),
            dropouts=self.dropouts,
            notices=self._notices(),
            joining_ms=1000 * self.joiner.delay_seconds if self.joiner else None,
            ppm=self.joiner.ppm if self.joiner else None,
            history=self._history,
            true_sir_db=self.true_sir_db,
        )


@contextlib.contextmanager
def unseen_console(separator: Separator) -> Iterator[Console]:
    """One that draws its screen for nobody, so that its cost can be measured."""
    with Path(os.devnull).open("w", encoding="utf-8") as nowhere:
        terminal = Terminal(file=nowhere, force_terminal=True, color_system="standard", width=80, height=24)
        with Console(separator, "unseen", False, False, threading.Event(), terminal) as console:
            yield console
