"""Simulated rooms: image sources for the early echoes, and random plane waves for the late ones.

Mouths and microphones have directions, heads cast shadows, and high frequencies die sooner.
"""

from typing import NamedTuple

import numba
import numpy as np
from scipy import fft

RATE = 16_000
TAPS = 8192
POSE_METRES = 0.015  # between the places of a head whose responses are blended
_SOUND_SPEED = 343.0
_EARLY_SECONDS = 0.05
_RAYS = 6000
_FINER = 3  # arrivals are placed at this many times the rate


class Microphone(NamedTuple):
    place: np.ndarray
    facing: np.ndarray
    patterns: tuple[float, float]  # at low and high frequencies: 0 is omnidirectional, and 0.5 a cardioid


def unit(vector):
    return vector / np.linalg.norm(vector, axis=-1, keepdims=True)


class Room:
    def __init__(self, rng, size, rt60):
        self._rng, self.size, self._rt60 = rng, size, rt60
        area = 2 * (size * np.roll(size, 1)).sum()
        self._wall = np.sqrt(np.exp(-0.161 * size.prod() / area / rt60))
        self._high_decay, self._corner_hz = rng.uniform(1, 1.8), rng.uniform(700, 2500)
        # Real rooms and microphones are far from flat.
        hz, knots = np.linspace(0, RATE / 2, TAPS // 2 + 1), np.geomspace(40, RATE / 2, 14)
        decibels = rng.normal(0, rng.uniform(0, 5), 14) - rng.uniform(0, 25) * (np.linspace(1, -2, 14).clip(0))
        self._colour = np.float32(10 ** (np.interp(hz, knots, decibels) / 20))

    def responses(self, places, facings, microphones, beam):
        """(poses, microphones, TAPS) for a source at nearby `places`. `beam` is its pattern at high frequencies."""
        rng, size, centre = self._rng, self.size, np.mean([one.place for one in microphones], 0)
        cells = np.stack(np.meshgrid(*[np.arange(-7, 8)] * 3), -1).reshape(-1, 3)
        signs, offsets = 1 - 2 * (cells % 2), (cells + cells % 2) * size
        near = np.linalg.norm(signs * places[0] + offsets - centre, axis=1) < _EARLY_SECONDS * _SOUND_SPEED
        bounces = abs(cells[near]).sum(1)
        signs, offsets = signs[near], offsets[near] + rng.normal(0, 0.05, (near.sum(), 3)) * (bounces[:, None] > 0)
        gains = self._wall**bounces * np.where(bounces, rng.uniform(0.6, 1.25, len(bounces)), 1)
        # Late waves are far images too, from all sides.
        times = rng.uniform(_EARLY_SECONDS, TAPS / RATE - 0.02, _RAYS)
        late_signs, reach = rng.choice([-1, 1], (_RAYS, 3)), times * _SOUND_SPEED
        late_offsets = centre + unit(rng.standard_normal((_RAYS, 3))) * reach[:, None] - late_signs * places[0]
        images = 4 * np.pi * reach**2 * _SOUND_SPEED * np.ptp(times) / _RAYS / size.prod()  # that each stands for
        late = np.sqrt(images) * 10 ** (-3 * times / self._rt60) * rng.choice([-1, 1], _RAYS)
        highs = np.append(0.93**bounces, 10 ** (-3 * times * (self._high_decay - 1) / self._rt60))
        paths = np.vstack([signs, late_signs]), np.vstack([offsets, late_offsets]), np.append(gains, late), highs
        arrivals = np.zeros((len(places), len(microphones), 2, _FINER * TAPS), np.float32)
        for pose, (place, facing) in enumerate(zip(places, facings, strict=True)):
            for m, microphone in enumerate(microphones):
                _deposit(*paths, place, facing, beam, *microphone, arrivals[pose, m])
        hz = np.arange(TAPS // 2 + 1) * RATE / TAPS
        low = (1 / (1 + (hz / self._corner_hz) ** 2)).astype(np.float32)
        edges = (((RATE / 2 - hz) / 400).clip(0, 1) * (hz / 50).clip(0, 1)).astype(np.float32)
        edges *= self._colour
        spectra = fft.rfft(arrivals)[..., : len(hz)]
        return fft.irfft((spectra[:, :, 0] * low + spectra[:, :, 1] * (1 - low)) * edges)


@numba.njit(cache=True)
def _deposit(signs, offsets, gains, highs, place, facing, beam, microphone, aim, patterns, arrivals):
    for i in range(len(gains)):
        distance = toward = ahead = 0.0
        for axis in range(3):
            step = signs[i, axis] * place[axis] + offsets[i, axis] - microphone[axis]
            distance += step * step
            toward += step * aim[axis]
            ahead -= step * signs[i, axis] * facing[axis]
        distance = np.sqrt(distance) + 1e-3
        when = _FINER * (distance / _SOUND_SPEED * RATE + 20)
        if when < arrivals.shape[1] - 1:
            for band in range(2):
                source, pattern = beam * (0.2 + 0.8 * band), patterns[band]
                gain = gains[i] / distance * (highs[i] if band else 1)
                gain *= (1 - source + source * ahead / distance) * (1 - pattern + pattern * toward / distance)
                arrivals[band, int(when)] += gain * (1 - when % 1)
                arrivals[band, int(when) + 1] += gain * (when % 1)


def heard(sound, responses, pose):
    """(microphones, samples): `sound` through `responses`, blended by `pose`, a fractional index for each sample."""
    blocks = np.pad(sound, (0, -len(sound) % TAPS)).astype(np.float32).reshape(-1, TAPS)
    pose = np.pad(pose, (0, -len(sound) % TAPS), "edge").astype(np.float32).reshape(-1, TAPS)
    sums = np.zeros((len(blocks), responses.shape[1], TAPS + 1), np.complex64)
    lowest, highest, sounding = pose.min(1), pose.max(1), blocks.any(1)
    for number, response in enumerate(responses):
        if (used := sounding & (lowest < number + 1) & (highest > number - 1)).any():
            part = blocks[used] * np.maximum(1 - abs(pose[used] - number), 0)
            sums[used] += fft.rfft(part, 2 * TAPS)[:, None] * fft.rfft(response, 2 * TAPS)
    parts = fft.irfft(sums)
    parts[1:, :, :TAPS] += parts[:-1, :, TAPS:]
    return parts[..., :TAPS].swapaxes(0, 1).reshape(responses.shape[1], -1)[:, : len(sound)]
