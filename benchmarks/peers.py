"""The peers. Each takes (frames, microphones) and a rate, and gives each talker at their best microphone.

They need `pip install pyroomacoustics oobss`. oobss has a non-commercial licence, so only benchmarks use it.
"""

import contextlib
import functools

import numpy as np
from scipy.signal import ShortTimeFFT, lfilter
from scipy.signal.windows import hann


def _by_frames(mixture, rate, window_seconds, demix):
    """`demix` maps (frames, bins, channels) to the same."""
    size = round(window_seconds * rate)
    transform = ShortTimeFFT(hann(size, sym=False), size // 4, rate)
    spectra = transform.stft(mixture.astype(float), axis=0)  # bins, channels, frames
    separated = demix(np.moveaxis(spectra, 2, 0))
    return transform.istft(np.moveaxis(separated, 0, 2), k1=len(mixture), f_axis=0, t_axis=2)


def _at_best_microphones(images):
    """From (frames, bins, microphones, talkers): each talker at the microphone that hears them best."""
    best = (abs(images) ** 2).sum((0, 1)).argmax(0)
    return images[:, :, best, range(len(best))]


def _images(frames, rows):
    """`rows` (bins, talkers, microphones) may change from frame to frame."""
    return np.linalg.inv(rows) * (rows @ frames[..., None]).mT


def _online(frames, forget):
    from oobss import OnlineAuxIVA

    return OnlineAuxIVA(frames.shape[2], frames.shape[1], forget=forget, inner_iter=1)


def timed_online_auxiva(mixture, rate):
    """oobss as it comes, at its best window for constant overlap, so that none of our own work counts against it."""
    return _by_frames(
        mixture, rate, 0.512, lambda frames: np.stack(list(map(_online(frames, 0.93).partial_fit, frames)))
    )


def online_auxiva(mixture, rate, window_seconds=0.512, forget=0.93):
    """oobss. Its latency is its window. In a conversation it needs to `forget` more slowly, at 0.99."""

    def demix(frames):
        separator, images = _online(frames, forget), []
        for frame in frames:
            separator.partial_fit(frame)
            images.append(_images(frame, separator.demix))
        return _at_best_microphones(np.array(images))

    return _by_frames(mixture, rate, window_seconds, demix)


def _offline(name, mixture, rate, window_seconds, dithers=(0, 1e-4, 1e-3, 1e-2), **options):
    from pyroomacoustics import bss

    def demix(frames):
        _, rows = getattr(bss, name)(frames, proj_back=False, return_filters=True, **options)
        return _at_best_microphones(_images(frames, rows))

    for dither in dithers:  # it can diverge without noise, so it gets the least that lets it finish
        np.random.seed(0)
        noisy = mixture + dither * mixture.std() * np.random.standard_normal(mixture.shape)
        with contextlib.suppress(np.linalg.LinAlgError):
            if np.isfinite(outputs := _by_frames(noisy, rate, window_seconds, demix)).all():
                return outputs
    return mixture


def ilrma(mixture, rate, window_seconds=0.512):
    """pyroomacoustics, offline: it sees the whole signal, 50 times."""
    return _offline("ilrma", mixture, rate, window_seconds, n_iter=50)


def timed_ilrma(mixture, rate):
    """With enough noise to finish at once, so that no second attempt counts against it."""
    return _offline("ilrma", mixture, rate, 0.512, dithers=[1e-2], n_iter=50)


def auxiva(mixture, rate, window_seconds=2.048):
    """pyroomacoustics, offline."""
    return _offline("auxiva", mixture, rate, window_seconds, n_iter=30, model="gauss")


def at_best_window(figures, first):
    """`figures(seconds)` at the window where their first is highest, and that window, sought by octaves."""
    found = functools.cache(figures)
    while True:
        best = max((first, first * 2, first / 2), key=lambda seconds: found(seconds)[0])
        if best == first:
            return found(best), best
        first = best


def automixer(mixture, rate):
    """As on a mixing desk: each track's gain is its share of the last 20 ms of power, with the tracks levelled."""
    speed = 1 / (0.02 * rate)
    powers = lfilter([speed], [1, speed - 1], np.square(mixture, dtype=float), axis=0) / mixture.var(0) + 1e-12
    return mixture * powers / powers.sum(1)[:, None]
