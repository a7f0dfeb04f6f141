"""One self-contained page on a separated recording: leaks, turns that play at a click, the SIR, and spectrograms."""

import html
import math
from pathlib import Path

import av
import numpy as np
import soxr

from rtbss.dsp.stft import spectrogram
from rtbss.recording import clips
from rtbss.recording.outcome import Outcome
from rtbss.recording.timeline import Timeline
from rtbss.talkers.turns import Turn
from rtbss.text import clock

_PLAYED_SECONDS = 120  # of every microphone and talker: more would make a page too heavy to open
_ROW_SECONDS = 60
_COLUMNS, _WINDOW = 900, 512
_RANGE_DB = 70
_HIGHEST_SIR_DB = 60
_COLOURS = "#0b7285", "#a61e4d", "#2b8a3e", "#d9480f", "#5f3dc4", "#8a6d00", "#1864ab", "#495057"


class Report:
    def __init__(self, rate: int, frames: int, microphones: int, talkers: int, folder: Path) -> None:
        """It works in `folder`."""
        self._seconds, self._microphones, self._talkers = frames / rate, microphones, talkers
        self._names = [f"Microphone {m + 1}" for m in range(microphones)] + [f"Talker {k + 1}" for k in range(talkers)]
        self._resampler = soxr.ResampleStream(rate, clips.RATE, len(self._names), quality="MQ")
        self._played: list[np.ndarray] = []
        self._clips, self._kept = clips.Clips(talkers, folder), 0

    def add(self, talkers: np.ndarray, microphones: np.ndarray) -> None:
        """Takes the next block."""
        if self._kept < clips.LONGEST_SECONDS * clips.RATE:
            self._keep(self._resampler.resample_chunk(np.hstack([microphones, talkers])))

    def _keep(self, frames: np.ndarray) -> None:
        if (wanted := _PLAYED_SECONDS * clips.RATE - self._kept) > 0:
            self._played.append(frames[:wanted])
        self._clips.add(frames[:, self._microphones :])
        self._kept += len(frames)

    def page(self, name: str, outcome: Outcome, timeline: Timeline, turns: list[Turn]) -> str:
        self._keep(self._resampler.resample_chunk(np.zeros((0, len(self._names)), np.float32), last=True))
        parts = [
            f'<h3>{title}</h3><img alt="Spectrogram of {title}" src="{_spectrogram(track)}">'
            f'<audio controls aria-label="{title}" src="{clips.mp3(track)}"></audio>'
            for title, track in zip(self._names, clips.at_full_level(np.concatenate(self._played)).T, strict=True)
        ]
        style, script = (Path(__file__).with_suffix(kind).read_text(encoding="utf-8") for kind in (".css", ".js"))
        shown = clock(min(self._seconds, _PLAYED_SECONDS))
        reach = f" in the first {clock(clips.LONGEST_SECONDS)}" * (self._seconds > clips.LONGEST_SECONDS)
        return (
            f'<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            f"<title>{html.escape(name)}</title><style>{style}</style>"
            f"<h1>{html.escape(name)}</h1><p>{html.escape(outcome.summary)}</p>{_table(outcome, turns)}"
            f"<p>The leak is how far down a track is while only the others speak. All here is a blind estimate.</p>"
            f'<section><h2>Who speaks when</h2><div id="now"><output>Click a turn{reach} to play it.</output>'
            f'<audio controls aria-label="The chosen turn"></audio></div>{self._rows(turns)}</section>'
            f"<h2>How cleanly</h2><p>The filters' SIR is known only where two talk within a few seconds.</p>"
            f'<div class="chart">{_chart(timeline, self._seconds)}</div>'
            f"<h2>Before</h2><p>Spectrograms show 0 to 8 kHz. They and the players run from 0:00 to {shown}.</p>"
            f"{''.join(parts[: self._microphones])}<h2>After</h2>{''.join(parts[self._microphones :])}"
            f"<script>{script}</script></html>"
        )

    def _rows(self, turns: list[Turn]) -> str:
        """A turn that runs past the end of its row goes on as another button in the next."""
        width = min(self._seconds, _ROW_SECONDS) or 1
        rows: list[list[str]] = [[] for _ in range(math.ceil(self._seconds / width))]
        for output, start, end in turns:
            for row in range(int(start // width), min(math.ceil(end / width), len(rows))):
                rows[row].append(
                    self._button(Turn(output, max(start, row * width), min(end, (row + 1) * width)), row * width, width)
                )
        return "".join(
            f'<div class="row"><time>{clock(row * width)}</time>'
            f'<div class="lanes" style="--lanes:{self._talkers}">{"".join(buttons)}</div></div>'
            for row, buttons in enumerate(rows)
        )

    def _button(self, turn: Turn, left: float, width: float) -> str:
        sound = f'data-sound="{self._clips.of(*turn)}"' if turn.start < clips.LONGEST_SECONDS else "disabled"
        title = f"Talker {turn.output + 1} at {clock(turn.start)}, for {turn.end - turn.start:.1f} s"
        place = f"left:{(turn.start - left) / width:.2%};width:{(turn.end - turn.start) / width:.2%}"
        return (
            f'<button class="turn" title="{title}" '
            f'style="--lane:{turn.output};background:{_COLOURS[turn.output]};{place}" {sound}></button>'
        )

    def close(self) -> None:
        self._clips.close()


def _table(outcome: Outcome, turns: list[Turn]) -> str:
    def row(k: int) -> str:
        leaks = outcome.leak_before_db[k], outcome.leak_after_db[k]
        spoken = sum(turn.end - turn.start for turn in turns if turn.output == k)
        cells = *("unknown" if leak is None else f"{round(leak)} dB" for leak in leaks), clock(round(spoken))
        return f'<tr><th style="color:{_COLOURS[k]}">■ Talker {k + 1}' + "".join(f"<td>{cell}" for cell in cells)

    rows = "".join(map(row, range(len(outcome.heard))))
    return f"<table><tr><th>Track<th>Leak before<th>Leak after<th>Talk time{rows}</table>"


def _spectrogram(track: np.ndarray) -> str:
    hop = max(len(track) // _COLUMNS, 1)
    padded = np.pad(track[: hop * _COLUMNS], (_WINDOW // 2, _WINDOW // 2 - 1 + max(_COLUMNS - len(track), 0)))
    powers = spectrogram(padded[None], _WINDOW, hop, _WINDOW // 2)[0]
    decibels = 10 * np.log10(powers / (_WINDOW / 8) ** 2 + 1e-18)
    picture = av.VideoFrame.from_ndarray((255 * (-decibels.T[::-1] / _RANGE_DB).clip(0, 1)).astype(np.uint8), "gray")
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = picture.width, picture.height, "gray"
    return clips.data_url("image/png", b"".join(map(bytes, encoder.encode(picture) + encoder.encode(None))))


def _chart(timeline: Timeline, seconds: float) -> str:
    def x(time: float) -> float:
        return round(80 + 810 * time / (seconds or 1), 1)

    def y(sir: float) -> float:
        return round(170 - 160 * min(max(sir / _HIGHEST_SIR_DB, 0), 1), 1)

    shapes = [
        f'<path d="M80 {y(sir)}H890" stroke="#ddd"/><text x="0" y="{y(sir) + 4}">SIR {sir} dB</text>'
        for sir in range(0, _HIGHEST_SIR_DB + 1, 10)
    ]
    shapes += [f'<text x="{x(t)}" y="192" text-anchor="end">{clock(t)}</text>' for t in np.linspace(0, seconds, 6)]
    for start, sirs in zip(timeline.seconds, timeline.sir_db, strict=True):
        for sir, colour in zip(sirs, _COLOURS, strict=False):
            if sir is not None:
                line = f"M{x(start)} {y(sir)}H{x(start + timeline.stride_seconds)}"
                shapes.append(f'<path class="sir" d="{line}" stroke="{colour}" stroke-width="5" opacity=".7"/>')
    return (
        f'<svg role="img" aria-label="The SIR over time" viewBox="0 0 900 200" font-size="14">{"".join(shapes)}</svg>'
    )
