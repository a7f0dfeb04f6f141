"""Who spoke when, as RTTM, Audacity's labels, WebVTT or JSON."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rtbss.errors import RtbssError
from rtbss.text import printable

Turns = Sequence[tuple[int, float, float]]  # output, start and end in seconds


class _Cue(NamedTuple):
    talker: str
    start: float
    end: float


def _rttm(cues: list[_Cue], name: str) -> str:
    name = re.sub(r"""[\s"']""", "_", printable(name))  # readers split at any space, and some obey quotes
    return "".join(
        f"SPEAKER {name} 1 {start:.3f} {end - start:.3f} <NA> <NA> {talker} <NA> <NA>\n" for talker, start, end in cues
    )


def _labels(cues: list[_Cue], _: str) -> str:
    return "".join(f"{start:.3f}\t{end:.3f}\t{talker}\n" for talker, start, end in cues)


def _vtt(cues: list[_Cue], _: str) -> str:
    def stamp(seconds: float) -> str:
        return f"{seconds // 3600:02.0f}:{seconds // 60 % 60:02.0f}:{seconds % 60:06.3f}"

    blocks = (f"{stamp(start)} --> {stamp(end)}\n<v {talker}>{talker}\n\n" for talker, start, end in cues)
    return "WEBVTT\n\n" + "".join(blocks)


def _json(cues: list[_Cue], _: str) -> str:
    return json.dumps([cue._asdict() for cue in cues]).replace("}, ", "},\n ") + "\n"


FORMATS: dict[str, Callable[[list[_Cue], str], str]] = {".rttm": _rttm, ".txt": _labels, ".vtt": _vtt, ".json": _json}


def check_name(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise RtbssError(f"cannot write turns to {path}: end its name in one of {', '.join(FORMATS)}")


def encoded(turns: Turns, path: Path, name: str) -> bytes:
    """In the format of `path`, for the recording of that `name`."""
    cues = (_Cue(f"talker{output + 1}", round(start, 3), round(end, 3)) for output, start, end in turns)
    return FORMATS[path.suffix.lower()]([cue for cue in cues if cue.end > cue.start], name).encode()
