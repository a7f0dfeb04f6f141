"""One self-contained page on a separated recording: players, spectrograms, who speaks when, and the SIR."""

import base64
import html
import io

import av
import numpy as np
import soundfile as sf
import soxr
from scipy import fft

from rtbss.recording.timeline import Timeline
from rtbss.text import clock

_RATE = 16_000
_PLAYED_SECONDS = 300  # more would make a page too heavy to open
_COLUMNS, _WINDOW = 900, 512
_RANGE_DB = 70
_HIGHEST_SIR_DB = 60
_NAMES = "Microphone 1", "Microphone 2", "Talker 1", "Talker 2"
_COLOURS = "#0b7285", "#a61e4d"
_STYLE = """body{font:16px/1.5 system-ui,sans-serif;max-width:920px;margin:2em auto;padding:0 1em;color:#222}
h1{overflow-wrap:anywhere}img,audio,svg{display:block;width:100%}img{height:130px}h3{margin-bottom:.2em}"""


class Report:
    def __init__(self, rate: int, frames: int) -> None:
        self._seconds = frames / rate
        self._resampler = soxr.ResampleStream(rate, _RATE, 4)
        self._played: list[np.ndarray] = []
        self._wanted = _PLAYED_SECONDS * rate

    def add(self, talkers: np.ndarray, microphones: np.ndarray) -> None:
        """Takes the next block."""
        if self._wanted > 0:
            self._played.append(self._resampler.resample_chunk(np.hstack([microphones, talkers])[: self._wanted]))
            self._wanted -= len(talkers)

    def page(self, name: str, summary: str, timeline: Timeline) -> str:
        rest = self._resampler.resample_chunk(np.zeros((0, 4), np.float32), last=True)
        tracks = np.concatenate([*self._played, rest]).T
        tracks /= max(tracks.max(initial=0), -tracks.min(initial=0)) / 0.9 + 1e-20
        shown = clock(min(self._seconds, _PLAYED_SECONDS))
        parts = [
            f'<h3>{title}</h3><img alt="Spectrogram of {title}" src="{_spectrogram(track)}">'
            f'<audio controls aria-label="{title}" src="{_mp3(track)}"></audio>'
            for title, track in zip(_NAMES, tracks, strict=True)
        ]
        return (
            f'<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            f"<title>{html.escape(name)}</title><style>{_STYLE}</style>"
            f"<h1>{html.escape(name)}</h1><p>{html.escape(summary)}</p>"
            f"<h2>Who speaks when, and how cleanly</h2><p>Both are blind estimates. The SIR is known only where both "
            f"talk within a few seconds.</p>{_chart(timeline, self._seconds)}"
            f"<h2>Before</h2><p>Spectrograms show 0 to 8 kHz. They and the players run from 0:00 to {shown}.</p>"
            f"{''.join(parts[:2])}<h2>After</h2>{''.join(parts[2:])}</html>"
        )


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _mp3(track: np.ndarray) -> str:
    sf.write(file := io.BytesIO(), track, _RATE, format="MP3")
    return _data_url("audio/mpeg", file.getvalue())


def _spectrogram(track: np.ndarray) -> str:
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(track, _WINDOW), _WINDOW)
    chosen = frames[np.linspace(_WINDOW // 2, len(frames) - _WINDOW // 2, _COLUMNS).astype(int)]
    decibels = 20 * np.log10(abs(fft.rfft(chosen * np.hanning(_WINDOW))) / (_WINDOW / 8) + 1e-9)
    picture = av.VideoFrame.from_ndarray((255 * (-decibels.T[::-1] / _RANGE_DB).clip(0, 1)).astype(np.uint8), "gray")
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = picture.width, picture.height, "gray"
    return _data_url("image/png", b"".join(map(bytes, encoder.encode(picture) + encoder.encode(None))))


def _chart(timeline: Timeline, seconds: float) -> str:
    def x(time: float) -> float:
        return round(80 + 810 * time / seconds, 1)

    def y(sir: float) -> float:
        return round(220 - 160 * min(max(sir / _HIGHEST_SIR_DB, 0), 1), 1)

    shapes = [
        f'<path d="M80 {y(sir)}H890" stroke="#ddd"/><text x="0" y="{y(sir) + 4}">SIR {sir} dB</text>'
        for sir in range(0, _HIGHEST_SIR_DB + 1, 10)
    ]
    shapes += [f'<text x="{x(t)}" y="242" text-anchor="end">{clock(t)}</text>' for t in np.linspace(0, seconds, 6)]
    for k, colour in enumerate(_COLOURS):
        shapes.append(f'<text x="0" y="{16 + 22 * k}" fill="{colour}">Talker {k + 1}</text>')
        for start, sirs, talking in zip(timeline.seconds, timeline.sir_db, timeline.talking, strict=True):
            edges = np.flatnonzero(np.diff(talking[k], prepend=False, append=False)) / talking.shape[1]
            runs = (start + edges * timeline.stride_seconds).reshape(-1, 2)
            bars = "".join(f"M{x(begin)} {11 + 22 * k}H{x(end)}" for begin, end in runs)
            shapes.append(f'<path class="speech" d="{bars}" stroke="{colour}" stroke-width="16"/>')
            if (sir := sirs[k]) is not None:
                line = f"M{x(start)} {y(sir)}H{x(start + timeline.stride_seconds)}"
                shapes.append(f'<path class="sir" d="{line}" stroke="{colour}" stroke-width="5" opacity=".7"/>')
    attributes = 'role="img" aria-label="Speech and SIR over time" viewBox="0 0 900 250" font-size="14"'
    return f"<svg {attributes}>{''.join(shapes)}</svg>"
