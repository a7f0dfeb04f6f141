"""Dry voices: read speech at other pitches, with whispers, laughter, hums and song made from it, and turns."""

import numpy as np
import soundfile as sf
import soxr
from rooms import RATE
from scipy import fft
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter


def load_speech(folder):
    """Each file is one talker."""
    speech = []
    for path in sorted(path for path in folder.rglob("*") if path.suffix in (".wav", ".flac", ".ogg", ".opus", ".mp3")):
        audio, rate = sf.read(path, dtype="float32", always_2d=True)
        audio = soxr.resample(audio[: 60 * rate, 0], rate, RATE)
        if len(audio) > 3 * RATE:
            speech.append(audio / level(audio))
    if len(speech) < 4:
        raise SystemExit(f"{folder} holds fewer than four recordings of 3 s or more")
    return speech


def level(signal):
    """RMS while it sounds."""
    powers = np.square(signal[: len(signal) // 1600 * 1600]).reshape(-1, 1600).mean(1)
    return float(np.sqrt(powers[powers >= 0.01 * powers.max()].mean())) + 1e-12


def coloured(rng, signal, depth_db, tilt_db=0.0):
    """Through a random smooth equalizer. The tilt is for each octave."""
    size = fft.next_fast_len(signal.shape[-1], real=True)
    octaves = np.log2(np.arange(size // 2 + 1, dtype=np.float32) * (RATE / size / 62.5) + 0.5)
    curve = np.interp(octaves, np.arange(-1, 8), rng.normal(0, depth_db, 9) + tilt_db * np.arange(9))
    shaped = fft.irfft(fft.rfft(signal, size) * np.exp(curve.astype(np.float32) * 0.115), size)
    return shaped[..., : signal.shape[-1]]


def wander(rng, frames, seconds):
    """A smooth random path with a deviation of about 1, which turns in about that many `seconds`."""
    knots = rng.standard_normal(int(frames / RATE / seconds) + 3)
    coarse = np.interp(np.arange(frames // 160 + 2) * 0.01 / seconds + rng.random(), np.arange(len(knots)), knots)
    coarse = uniform_filter1d(coarse, max(1, round(50 * seconds))) * 1.3
    return np.interp(np.arange(frames), np.arange(len(coarse)) * 160, coarse).astype(np.float32)


def _faded(sound, seconds=0.01):
    steps = np.arange(len(sound))
    return sound * np.minimum(np.minimum(steps, steps[::-1]) / (seconds * RATE), 1)


class Voice:
    def __init__(self, rng, speech):
        self._rng = rng
        # Two recordings, since one is short, and the network should follow places rather than voices.
        parts = [speech[i] for i in rng.choice(len(speech), 2)]
        voice = coloured(
            rng,
            soxr.resample(np.concatenate(parts), RATE, RATE * rng.uniform(0.8, 1.2), "LQ"),
            rng.uniform(1, 6),
            rng.normal(0.7, 1.5),
        )
        self._speech = np.tile(voice / level(voice), 1 + 40 * RATE // len(voice) + 1)
        self._power = np.square(self._speech[: len(self._speech) // 160 * 160]).reshape(-1, 160).mean(1)
        if rng.random() < 0.25:  # as clean as a studio's or a synthetic voice
            gate = uniform_filter1d((uniform_filter1d(self._power, 9) > 0.004).astype(float), 5)
            self._speech = self._speech[: 160 * len(gate)] * gate.repeat(160)
        self._period, self._at = len(voice) // 160, rng.integers(len(voice) // 160)

    def speech(self, seconds):
        """From the start of a word to a quiet spot."""
        start = self._at % self._period
        start = max(0, start + int(np.argmax(self._power[start:] > 0.05)) - 4)
        end = start + round(85 * seconds)
        self._at = end + int(self._power[end : end + round(30 * min(seconds, 3)) + 1].argmin())
        return _faded(self._speech[160 * start : 160 * self._at])

    def turn(self, seconds):
        kind = self._rng.choice([self.speech, self._whisper, self._laugh, self._song], p=[0.86, 0.04, 0.05, 0.05])
        return kind(seconds) * 10 ** (self._rng.normal(0, 2.5) / 20)

    def interjection(self):
        kind = self._rng.choice([self.speech, self._hum, self._laugh], p=[0.6, 0.3, 0.1])
        return kind(self._rng.uniform(0.25, 0.9)) * 10 ** (self._rng.uniform(-13, 0) / 20)

    def _whisper(self, seconds):
        speech = self.speech(seconds)
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(speech, (128, 384)), 256)[::128] * np.hanning(256)
        envelope = uniform_filter1d(abs(fft.rfft(frames)), 5) * (np.arange(129) / 14).clip(0, 1) ** 2
        parts = fft.irfft(envelope * np.exp(2j * np.pi * self._rng.random(envelope.shape))) * np.hanning(256)
        sound = (parts[1:, :128] + parts[:-1, 128:]).ravel()
        return sound / level(sound) * self._rng.uniform(0.1, 0.4)

    def _voiced(self, pitch, formants, breath):
        source = np.diff(np.floor(np.cumsum(pitch) / RATE), prepend=0) * 10
        sound = lfilter([1, -1], [1, -1.85, 0.855], source) + breath * self._rng.standard_normal(len(pitch))
        for hz in formants:
            radius = np.exp(-np.pi * (70 + hz / 20) / RATE)
            sound = lfilter([1], [1, -2 * radius * np.cos(2 * np.pi * hz / RATE), radius**2], sound)
        return sound / sound.std()

    def _vowel(self):
        return self._rng.uniform((300, 900, 2300, 3300), (850, 2100, 3000, 4200))

    def _laugh(self, seconds):
        rng, time = self._rng, np.arange(round(min(seconds, 3) * RATE)) / RATE
        bursts = np.sin(2 * np.pi * rng.uniform(3.5, 6.5) * time).clip(0) ** rng.uniform(0.5, 2)
        pitch = rng.uniform(150, 450) * (1 - 0.1 * time) * (0.9 + 0.2 * bursts)
        return _faded(self._voiced(pitch, self._vowel(), rng.uniform(0, 3)) * bursts * rng.uniform(1, 3.5))

    def _hum(self, seconds):
        rng, time = self._rng, np.linspace(0, 1, round(seconds * RATE))
        sound = self._voiced(rng.uniform(85, 240) * (1 + rng.uniform(-0.2, 0.4) * time), [rng.uniform(220, 350)], 0.1)
        return _faded(sound * abs(np.sin(np.pi * rng.integers(1, 3) * time)) ** 0.5)

    def _song(self, seconds):
        rng, notes, key = self._rng, [], self._rng.uniform(100, 350)
        while sum(map(len, notes)) < min(seconds, 8) * RATE:
            time = np.arange(round(rng.uniform(0.25, 2) * RATE)) / RATE
            pitch = key * 2 ** (rng.integers(10) / 12) * (1 + rng.uniform(0, 0.03) * np.sin(2 * np.pi * 5.5 * time))
            notes.append(_faded(self._voiced(pitch, self._vowel(), 0.1), 0.04) * rng.uniform(0.7, 1.5))
        return np.concatenate(notes)


def conversation(rng, voices, frames):
    """(talkers, frames): turns, an interview, a monologue, or talk without pause."""
    count = len(voices)
    tracks = np.zeros((count, frames + 60 * RATE), np.float32)
    shares = [0.41, 0.11, 0.09, 0.39] if count <= 2 else [0.72, 0.1, 0.04, 0.14]
    style = rng.choice(["turns", "interview", "monologue", "overlap"], p=shares)
    now, free = round(rng.choice([0, rng.uniform(0, 1), rng.uniform(0, 4)]) * RATE), [0] * count
    k, *waiting = rng.permutation(count)

    def say(who, start, sound):
        tracks[who, start : start + len(sound)] += sound
        free[who] = start + len(sound)

    def another():
        return (k + rng.integers(1, max(count, 2))) % count

    if style == "overlap":
        for who in k, *waiting:
            free[who] = start = now + round(rng.choice([0, 0, rng.uniform(0, 12)]) * RATE * (who != k))
            while free[who] < frames:
                pause = rng.uniform(2, 10) * (rng.random() < 0.12 * (count - 1) and free[who] > start)
                say(who, free[who] + round(pause * RATE), voices[who].speech(rng.uniform(5, 15)))
        return tracks[:, :frames]
    guest, spread, nods = rng.integers(count), rng.uniform(0.2, 0.9), rng.choice([0, 0.15, 0.3])
    strangers_nod = rng.random() < 0.5
    while now < frames:
        long = style == "monologue" or (style == "interview" and k == guest)
        turn = voices[k].turn(rng.uniform(6, 18) if long else np.clip(rng.lognormal(1, 0.7), 0.5, 12))
        now = max(now, free[k])
        say(k, now, turn)
        for start in np.sort(rng.integers(now, free[k], rng.poisson(nods * len(turn) / RATE))):
            if max(free[who := another()], RATE) < start < frames and (strangers_nod or who not in waiting):
                say(who, start, voices[who].interjection())
        gap = rng.normal(0, spread) + rng.exponential(3) * (rng.random() < 0.08)
        now += max(len(turn) + round(gap * RATE), len(turn) // 2)
        if style != "monologue" and rng.random() > 0.1:
            k = waiting[0] if waiting and rng.random() < 0.7 else another()
            waiting = [who for who in waiting if who != k]
    return tracks[:, :frames]
