"""One self-contained page on a separated recording: players, spectrograms, who speaks when, and the SIR."""

import base64
import html
import io

import av
import numpy as np
import soundfile as sf
import soxr

from rtbss.dsp.stft import spectrogram
from rtbss.recording.timeline import Timeline
from rtbss.text import clock

_RATE = 16_000
_PLAYED_SECONDS = 300  # more would make a page too heavy to open
_COLUMNS, _WINDOW = 900, 512
_RANGE_DB = 70
_HIGHEST_SIR_DB = 60
_COLOURS = "#0b7285", "#a61e4d", "#2b8a3e", "#d9480f", "#5f3dc4", "#8a6d00", "#1864ab", "#495057"
_STYLE = """body{font:16px/1.5 system-ui,sans-serif;max-width:920px;margin:2em auto;padding:0 1em;color:#222}
h1{overflow-wrap:anywhere}img,audio,svg{display:block;width:100%}img{height:130px}h3{margin-bottom:.2em}"""


class Report:
    def __init__(self, rate: int, frames: int, microphones: int, talkers: int) -> None:
        self._seconds, self._microphones = frames / rate, microphones
        self._names = [f"Microphone {m + 1}" for m in range(microphones)] + [f"Talker {k + 1}" for k in range(talkers)]
        self._resampler = soxr.ResampleStream(rate, _RATE, len(self._names))
        self._played: list[np.ndarray] = []
        self._wanted = _PLAYED_SECONDS * rate

    def add(self, talkers: np.ndarray, microphones: np.ndarray) -> None:
        """Takes the next block."""
        if self._wanted > 0:
            self._played.append(self._resampler.resample_chunk(np.hstack([microphones, talkers])[: self._wanted]))
            self._wanted -= len(talkers)

    def page(self, name: str, summary: str, timeline: Timeline) -> str:
        rest = self._resampler.resample_chunk(np.zeros((0, len(self._names)), np.float32), last=True)
        tracks = np.concatenate([*self._played, rest]).T
        tracks /= max(tracks.max(initial=0), -tracks.min(initial=0)) / 0.9 + 1e-20
        shown = clock(min(self._seconds, _PLAYED_SECONDS))
        parts = [
            f'<h3>{title}</h3><img alt="Spectrogram of {title}" src="{_spectrogram(track)}">'
            f'<audio controls aria-label="{title}" src="{_mp3(track)}"></audio>'
            for title, track in zip(self._names, tracks, strict=True)
        ]
        return (
            f'<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
            f"<title>{html.escape(name)}</title><style>{_STYLE}</style>"
            f"<h1>{html.escape(name)}</h1><p>{html.escape(summary)}</p>"
            f"<h2>Who speaks when, and how cleanly</h2><p>Both are blind estimates. The SIR is known only where two "
            f"talk within a few seconds.</p>{_chart(timeline, self._seconds)}"
            f"<h2>Before</h2><p>Spectrograms show 0 to 8 kHz. They and the players run from 0:00 to {shown}.</p>"
            f"{''.join(parts[: self._microphones])}<h2>After</h2>{''.join(parts[self._microphones :])}</html>"
        )


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _mp3(track: np.ndarray) -> str:
    sf.write(file := io.BytesIO(), track, _RATE, format="MP3")
    return _data_url("audio/mpeg", file.getvalue())


def _spectrogram(track: np.ndarray) -> str:
    hop = max(len(track) // _COLUMNS, 1)
    padded = np.pad(track[: hop * _COLUMNS], (_WINDOW // 2, _WINDOW // 2 - 1 + max(_COLUMNS - len(track), 0)))
    powers = spectrogram(padded[None], _WINDOW, hop, _WINDOW // 2)[0]
    decibels = 10 * np.log10(powers / (_WINDOW / 8) ** 2 + 1e-18)
    picture = av.VideoFrame.from_ndarray((255 * (-decibels.T[::-1] / _RANGE_DB).clip(0, 1)).astype(np.uint8), "gray")
    encoder = av.CodecContext.create("png", "w")
    encoder.width, encoder.height, encoder.pix_fmt = picture.width, picture.height, "gray"
    return _data_url("image/png", b"".join(map(bytes, encoder.encode(picture) + encoder.encode(None))))


def _chart(timeline: Timeline, seconds: float) -> str:
    top = 16 + 22 * timeline.speech.shape[1]  # of the SIR's plot

    def x(time: float) -> float:
        return round(80 + 810 * time / seconds, 1)

    def y(sir: float) -> float:
        return round(top + 160 - 160 * min(max(sir / _HIGHEST_SIR_DB, 0), 1), 1)

    shapes = [
        f'<path d="M80 {y(sir)}H890" stroke="#ddd"/><text x="0" y="{y(sir) + 4}">SIR {sir} dB</text>'
        for sir in range(0, _HIGHEST_SIR_DB + 1, 10)
    ]
    shapes += [
        f'<text x="{x(t)}" y="{top + 182}" text-anchor="end">{clock(t)}</text>' for t in np.linspace(0, seconds, 6)
    ]
    for k, colour in enumerate(_COLOURS[: timeline.speech.shape[1]]):
        shapes.append(f'<text x="0" y="{16 + 22 * k}" fill="{colour}">Talker {k + 1}</text>')
        edges = np.flatnonzero(np.diff(timeline.speech[:, k], prepend=False, append=False)) * timeline.hop_seconds
        runs = dict.fromkeys((x(begin), x(end)) for begin, end in edges.reshape(-1, 2))
        bars = "".join(f"M{begin} {11 + 22 * k}H{end}" for begin, end in runs if begin < end)
        shapes.append(f'<path class="speech" d="{bars}" stroke="{colour}" stroke-width="16"/>')
        for start, sirs in zip(timeline.seconds, timeline.sir_db, strict=True):
            if (sir := sirs[k]) is not None:
                line = f"M{x(start)} {y(sir)}H{x(start + timeline.stride_seconds)}"
                shapes.append(f'<path class="sir" d="{line}" stroke="{colour}" stroke-width="5" opacity=".7"/>')
    attributes = f'role="img" aria-label="Speech and SIR over time" viewBox="0 0 900 {top + 190}" font-size="14"'
    return f"<svg {attributes}>{''.join(shapes)}</svg>"
