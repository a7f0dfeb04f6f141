"""The peers. Each takes (frames, microphones) and a rate, and returns as many outputs.

They need `pip install pyroomacoustics oobss`. oobss has a non-commercial licence, so only benchmarks use it.
"""

import contextlib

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


def online_auxiva(mixture, rate):
    """oobss, at the best settings found. Its latency is its window: 512 ms."""
    from oobss import OnlineAuxIVA

    def demix(frames):
        separator = OnlineAuxIVA(frames.shape[2], frames.shape[1], forget=0.93, inner_iter=1)
        return np.stack(list(map(separator.partial_fit, frames)))

    return _by_frames(mixture, rate, 0.512, demix)


def ilrma(mixture, rate, window_seconds=0.512):
    """pyroomacoustics, offline: it sees the whole signal, 50 times."""
    from pyroomacoustics.bss import ilrma as demix

    for dither in 1e-4, 1e-3, 1e-2:  # it can diverge without noise, so it gets the least that lets it finish
        np.random.seed(0)
        noisy = mixture + dither * mixture.std() * np.random.standard_normal(mixture.shape)
        with contextlib.suppress(np.linalg.LinAlgError):
            return _by_frames(noisy, rate, window_seconds, lambda frames: demix(frames, n_iter=50))
    raise RuntimeError("ILRMA diverged on this mixture")


def auxiva(mixture, rate, window_seconds=2.048):
    """pyroomacoustics, offline. Each talker is given as the microphone that hears them best has them."""
    from pyroomacoustics.bss import auxiva as demix

    def best_images(frames):
        sources, rows = demix(frames, n_iter=30, model="gauss", proj_back=False, return_filters=True)
        paths = np.linalg.inv(rows)  # bins, microphones, talkers
        best = np.einsum("fmk,fk->mk", abs(paths) ** 2, (abs(sources) ** 2).sum(0)).argmax(0)
        return sources * paths[:, best, range(len(best))]

    return _by_frames(mixture, rate, window_seconds, best_images)


def automixer(mixture, rate):
    """As on a mixing desk: each track's gain is its share of the last 20 ms of power, with the tracks levelled."""
    speed = 1 / (0.02 * rate)
    powers = lfilter([speed], [1, speed - 1], np.square(mixture, dtype=float), axis=0) / mixture.var(0) + 1e-12
    return mixture * powers / powers.sum(1)[:, None]
