"""Draws one moment of a stream, for a terminal of 80 by 24 or less."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rich.console import Group, RenderableType
from rich.text import Text

from rtbss.cli import keys
from rtbss.status import Status
from rtbss.text import clock, decibels, printable

_STEPS = " ▁▂▃▄▅▆▇█"
_COLOURS = "cyan", "magenta", "green", "yellow", "blue", "red", "bright_cyan", "bright_magenta"
_LEVEL_RANGE_DB = 70
_SIR_RANGE_DB = 40
_FILTER_RANGE_DB = 60
_WIDEST = 100

Sirs = tuple[float | None, ...]


@dataclass(frozen=True)
class View:
    title: str
    status: Status
    chosen_method: str
    latency_ms: float
    load: float  # share of one core
    dropouts: int
    notices: list[str]
    joining_ms: float | None  # that devices wait for each other
    ppm: list[float] | None  # of their clocks
    history: Sequence[Sirs]
    true_sir_db: Sirs | None


def draw(view: View, width: int, height: int) -> RenderableType:
    status, width, outputs = view.status, min(width, _WIDEST), range(len(view.status.output_db))
    switches = {"BYPASS": status.bypassed, "FROZEN": status.frozen, "SWAPPED": status.swapped}
    switches[f"SOLO {(status.solo or 0) + 1}"] = status.solo is not None
    lines = [
        _line(("rtbss ", "bold"), f"{clock(status.seconds)}  ", printable(view.title)),
        _line(
            (status.state, "bold green" if status.state == "separating" else "bold yellow"),
            f"  method {view.chosen_method}, playing {status.method}  ",
            (" ".join(name for name, on in switches.items() if on), "reverse"),
        ),
        _line(
            f"latency {view.latency_ms:.1f} ms{_joining(view)}  load {view.load:.0%}  dropouts {view.dropouts}  ",
            f"late updates {status.late_updates}",
        ),
        _line(),
        *(_line(f"Mic {m + 1}  ", *_meter(level, width, "white")) for m, level in enumerate(status.input_db)),
        *(_line(f"Out {k + 1}  ", *_meter(status.output_db[k], width, _COLOURS[k]), _who(status, k)) for k in outputs),
    ]
    last = [Text(printable(notice), "bold red") for notice in view.notices]
    last.append(_line((keys.HELP.format("1 2" if len(outputs) == 2 else f"1-{len(outputs)}"), "dim")))
    taken = sum(-(-len(line) // width) for line in last)
    for section in [_line(), *(_sir(view, k, width) for k in outputs)], [_line(), *_filters(status, width)], [_line()]:
        if len(lines) + len(section) + taken <= height:
            lines += section
    return Group(*lines, *last)


def plain_line(view: View) -> str:
    status = view.status
    true = f" (true {' / '.join(map(decibels, view.true_sir_db))})" if view.true_sir_db else ""
    levels = " / ".join(f"{level:.0f}" for level in status.input_db)
    return (
        f"{clock(status.seconds)}  {status.state}, playing {status.method}"
        f"  SIR {' / '.join(map(decibels, status.sir_db))} dB{true}"
        f"  in {levels} dB  load {view.load:.0%}  dropouts {view.dropouts}"
        + (
            f"  joining {view.joining_ms:.0f} ms, {' / '.join(f'{ppm:+.1f}' for ppm in view.ppm[1:])} ppm"
            if view.ppm
            else ""
        )
    )


def _joining(view: View) -> str:
    return "" if view.joining_ms is None else f" + {view.joining_ms:.0f} to join"


def _line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="crop")


def _meter(level_db: float, width: int, colour: str) -> list[str | tuple[str, str]]:
    length = max(width - 48, 6)
    lit = int(np.clip(round(length * (1 + level_db / _LEVEL_RANGE_DB)), 0, length))
    return [("█" * lit, colour), ("·" * (length - lit), "dim"), f" {level_db:4.0f} dB"]


def _who(status: Status, k: int) -> str:
    delay = f"  {status.delays_ms[k]:+.2f} ms" if status.delays_ms else ""
    if len(status.input_db) > 2:
        microphone = status.microphones[k]
        delay = f"  mic {'-' if microphone is None else microphone + 1}  SIR {decibels(status.sir_db[k])}"
    angle = f"  {status.angles[k]:+.0f}°" if status.angles else ""
    return ("  ● speaking" if status.speaking[k] else "  ○ quiet   ") + delay + angle


def _sir(view: View, k: int, width: int) -> Text:
    true = f" true {decibels(view.true_sir_db[k]):>5} " if view.true_sir_db else ""
    label = f"SIR {k + 1}  {decibels(view.status.sir_db[k]):>5} dB {true} "
    recent = list(view.history)[-max(width - len(label), 1) :]
    heights = [0 if sirs[k] is None else max(sirs[k] / _SIR_RANGE_DB, 0.1) for sirs in recent]  # type: ignore[operator]
    return _line(label, (_sparkline(np.array(heights)), _COLOURS[k]))


def _filters(status: Status, width: int) -> list[Text]:
    """Each filter's envelope in dB over its length. Of two microphones, beside KMA's weight for the same path."""
    microphones = len(status.input_db)
    columns = max(width - 23 if microphones == 2 else (width - 7) // microphones - 1, 4)
    taps = np.pad(abs(status.filters), ((0, 0), (0, 0), (0, max(0, 4 * columns - status.filters.shape[-1]))))
    peaks = np.maximum.reduceat(taps, np.arange(columns) * taps.shape[-1] // columns, axis=-1)
    heights = 1 + 20 * np.log10(peaks + 1e-9) / _FILTER_RANGE_DB
    if microphones > 2:
        title = "Filter " + "".join(f"mic {m + 1}".ljust(columns + 1) for m in range(microphones))
        rows = (_line(f"Out {k + 1}  ", (" ".join(map(_sparkline, row)), _COLOURS[k])) for k, row in enumerate(heights))
        return [_line((title, "dim")), *rows]
    return [_line(("                  KMA  filter, first tap to last", "dim"))] + [
        _line(f"Mic {m + 1} → Out {k + 1} {status.weights[k, m]:+7.2f}  ", (_sparkline(heights[k, m]), _COLOURS[k]))
        for k in range(2)
        for m in range(2)
    ]


def _sparkline(heights: np.ndarray) -> str:
    return "".join(_STEPS[step] for step in np.rint(heights.clip(0, 1) * (len(_STEPS) - 1)).astype(int))
