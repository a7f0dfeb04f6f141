"""What is heard besides the talkers, and what equipment does to a track."""

import numpy as np
from rooms import RATE
from scipy.signal import butter, lfilter, sosfilt
from voices import coloured, wander


def noise(rng, shape, tilt_db):
    sound = coloured(rng, rng.standard_normal(shape, np.float32), 2, tilt_db)
    return sound / sound.std()


def rumble(rng, frames):
    band = butter(2, (rng.uniform(15, 35), rng.uniform(50, 110)), "band", fs=RATE, output="sos")
    sound = sosfilt(band, rng.standard_normal(frames)) * np.exp(rng.choice([0, 0.7]) * wander(rng, frames, 1))
    return sound / sound.std()


def music(rng, frames):
    """A few instruments, plucked or held, and sometimes a drum."""
    beat, root, sound = round(rng.uniform(0.12, 0.6) * RATE), rng.uniform(55, 220), np.zeros(frames, np.float32)
    for _ in range(rng.integers(2, 5)):
        time = np.arange(beat * rng.choice([1, 1, 2, 4])) / RATE
        envelope = np.exp(-rng.choice([0, 3, 8, 15]) * time) * np.minimum(time / rng.uniform(0.0005, 0.03), 1)
        partials = np.arange(1, rng.integers(2, 12))
        weights = partials ** -rng.uniform(0.5, 2) * rng.uniform(0.4, 1, len(partials))
        pitches = root * 2 ** (rng.integers(0, 26, 7) / 12)
        notes = [
            (weights * (hz * partials < 7500)) @ np.sin(2 * np.pi * hz * np.outer(partials, time)) for hz in pitches
        ]
        sound += (np.float32(notes * envelope)[rng.integers(7, size=frames // len(time) + 1)]).ravel()[:frames]
    if rng.random() < 0.4:
        hit = noise(rng, 2 * beat, rng.uniform(-6, 2)) * np.exp(-np.arange(2 * beat) / rng.uniform(200, 1500))
        sound += np.resize(hit, frames) * sound.std() * 3
    return sound / sound.std()


def knocks(rng, frames):
    sound = np.zeros(frames + RATE, np.float32)
    for start in rng.integers(frames, size=rng.integers(1, 12)):
        decay = np.exp(-np.arange(4000) / rng.uniform(30, 600))
        sound[start : start + 4000] += noise(rng, 4000, rng.uniform(-7, 1)) * decay * 10 ** rng.uniform(-1, 0.5)
    return sound[:frames]


def compression(rng, track):
    """A compressor's gain for each sample."""
    powers = np.square(track[: len(track) // 64 * 64]).reshape(-1, 64).mean(1)
    speed = 1 / rng.uniform(3, 30)
    envelope = np.maximum(lfilter([speed], [1, speed - 1], powers), lfilter([0.5], [1, -0.5], powers))
    threshold = np.percentile(envelope, 95) * 10 ** rng.uniform(-2.2, -0.6) + 1e-20
    gain = np.maximum(envelope / threshold, 1) ** -rng.uniform(0.2, 0.42)
    return np.interp(np.arange(len(track)), np.arange(len(gain)) * 64 + 64, gain / np.percentile(gain, 20))
