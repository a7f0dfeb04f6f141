"""Normalized kurtosis maximization (KMA), once per sample. Equation numbers are De Leon and Ma's.

The input's second and fourth moments are estimated by first-order AR filters. They give the gradient of each
output's kurtosis at any W, so none of them goes stale when W moves.
"""

import math
from typing import NamedTuple

import numpy as np

from rtbss.runtime.jit import inlined
from rtbss.settings import NORMS, Settings

_L2, _FROBENIUS = NORMS.index("l2"), NORMS.index("frobenius")

_STEP_PER_SECOND = 4.8  # W can turn through any angle in a quarter of a second
_MEMORY_SECONDS = 3.0
_GUARD = 3.0  # weight of the term against correlated outputs; at 1, some pairs end on the same talker
_EMPHASIS_HZ = 130.0  # above it speech is made whiter, so that its samples are nearer to independent
_CEILING_HZ = 400.0  # in loud hiss, emphasis stops here, as more would mostly raise the hiss
_CLEAN, _HISSING = 0.25, 0.45  # the envelope's floor over its mean, as fourth roots
_FLOOR_RISE = 0.2  # of the mean, each second
_HISS_SAMPLES = 64  # between changes of emphasis, so that the roots of that many samples can be taken at once
_ENVELOPE_SECONDS = 0.002  # short enough to pick out single pitch pulses
_LEVEL_SECONDS = 1.0
_UNPLUGGED = 3e-5  # a channel 45 dB under the other holds only hiss
_TINY = 1e-100

_PAPER_INITIAL = (1.0, 0.1), (0.1, -1.0)  # equation 11
_PAPER_STEP, _PAPER_UNNORMALIZED_STEP, _PAPER_FORGETTING = 1e-4, 2e-6, 0.99995  # per sample, at any rate


class Kma(NamedTuple):
    published: bool  # none of our additions
    step: float
    memory: float  # 1 - forgetting factor
    norm: int
    emphasis: float
    smoothing: float
    envelope_speed: float
    level_speed: float
    initial: np.ndarray  # (2, 2): W(0)
    weights: np.ndarray  # (2, 2): W
    moments: np.ndarray  # (8,): E[u²], E[uv], E[v²], then E[u⁴], E[u³v], ..., E[v⁴] of the input (u, v)
    change: np.ndarray  # (4,): the C that has yet to be applied
    previous: np.ndarray  # (4,): the last input, and the last emphasized input
    envelope: np.ndarray  # (2,): power over the last milliseconds
    level: np.ndarray  # (3,): the envelope's fourth root: its slow mean and its floor; then hiss, from 0 to 1
    clock: np.ndarray  # (1,): samples since the hiss was judged
    restarts: np.ndarray  # (1,)


def new_kma(rate: int, settings: Settings) -> Kma:
    published, unnormalized = settings.preset == "paper", settings.norm == "none"
    if published:
        step, forgetting = _PAPER_UNNORMALIZED_STEP if unnormalized else _PAPER_STEP, _PAPER_FORGETTING
    else:
        step, forgetting = _STEP_PER_SECOND / rate, 1 - 1 / (_MEMORY_SECONDS * rate)
    initial = np.array(settings.initial or (_PAPER_INITIAL if published else np.eye(2)))
    return Kma(
        published=published,
        step=step if settings.step is None else float(settings.step),
        memory=1 - float(settings.forgetting or forgetting),
        norm=NORMS.index(settings.norm),
        emphasis=math.exp(-2 * math.pi * _EMPHASIS_HZ / rate),
        smoothing=math.exp(-2 * math.pi * _CEILING_HZ / rate),
        envelope_speed=1 / (_ENVELOPE_SECONDS * rate),
        level_speed=1 / (_LEVEL_SECONDS * rate),
        initial=initial,
        weights=initial.copy(),
        moments=np.zeros(8),
        change=np.zeros(4),
        previous=np.zeros(4),
        envelope=np.zeros(2),
        level=np.zeros(3),
        clock=np.zeros(1, np.int64),
        restarts=np.zeros(1, np.int64),
    )


@inlined
def restart_if_behind(kma: Kma, restarts: int) -> bool:
    behind = kma.restarts[0] < restarts
    if behind:
        kma.restarts[0] = restarts
        for i in range(8):
            kma.moments[i] = 0
        for i in range(4):
            kma.weights[i // 2, i % 2], kma.change[i] = kma.initial[i // 2, i % 2], 0
    return behind


@inlined
def learn(kma: Kma, heard: np.ndarray, count: int, matrices: np.ndarray, learning: bool) -> None:
    """Updates W for each column of `heard` (2, frames), and writes each W, row by row, to `matrices` (4, frames)."""
    a, b, c, d = kma.weights[0, 0], kma.weights[0, 1], kma.weights[1, 0], kma.weights[1, 1]
    m = kma.moments
    second, fourth = (m[0], m[1], m[2]), (m[3], m[4], m[5], m[6], m[7])
    change = kma.change[0], kma.change[1], kma.change[2], kma.change[3]
    for n in range(count):
        matrices[0, n], matrices[1, n] = heard[0, n], heard[1, n]
    if not kma.published:
        _condition(kma, matrices, count)
    for n in range(count):
        u, v = matrices[0, n], matrices[1, n]
        if learning and (u != 0 or v != 0):  # digital silence would only wear the moments away
            second, fourth = _moments(second, fourth, u, v, kma.memory)
            if kma.published:
                a, b, c, d = _stepped(kma, a, b, c, d, published_correction(a, b, c, d, second, fourth))
            else:  # C is applied one sample late, so that the processor can work on two samples at once
                (a, b, c, d), change = _stepped(kma, a, b, c, d, change), correction(a, b, c, d, second, fourth)
        matrices[0, n], matrices[1, n], matrices[2, n], matrices[3, n] = a, b, c, d
    kma.change[0], kma.change[1], kma.change[2], kma.change[3] = change
    kma.weights[0, 0], kma.weights[0, 1], kma.weights[1, 0], kma.weights[1, 1] = a, b, c, d
    m[0], m[1], m[2] = second
    m[3], m[4], m[5], m[6], m[7] = fourth


@inlined
def _stepped(kma: Kma, a: float, b: float, c: float, d: float, change: tuple) -> tuple:
    step = kma.step / (_norm(change, kma.norm) + _TINY)  # equations 6, 7 and 9
    return a + step * change[0], b + step * change[1], c + step * change[2], d + step * change[3]


@inlined
def _condition(kma: Kma, work: np.ndarray, count: int) -> None:
    """Pre-emphasis and compression of the first two rows of `work`, in place; the others are scratch.

    Both channels get the same, so the mixing matrix is untouched. Samples that are not to be learned from become 0.
    """
    done = 0
    while done < count:
        stop = min(count, done + _HISS_SAMPLES - kma.clock[0])
        left, right, roots, levels = work[0, done:stop], work[1, done:stop], work[2, done:stop], work[3, done:stop]
        _emphasize(kma, left, right, roots)
        for n in range(len(roots)):
            roots[n] = math.sqrt(math.sqrt(roots[n]))
        _follow_level(kma, roots, levels)
        for n in range(len(roots)):
            # Power is compressed 4:1 around the slow level, and not allowed far above it: a bang counts for little.
            cube = roots[n] * roots[n] * roots[n] * max(levels[n], roots[n] / 4)
            levels[n] = 1 / math.sqrt(cube) if cube else 0
        for n in range(len(roots)):
            left[n] *= levels[n]
            right[n] *= levels[n]
        kma.clock[0], done = (kma.clock[0] + len(roots)) % _HISS_SAMPLES, stop
        if not kma.clock[0] and roots[-1]:
            hiss = min(max((kma.level[1] / kma.level[0] - _CLEAN) / (_HISSING - _CLEAN), 0.0), 1.0)
            kma.level[2] += 4 * _HISS_SAMPLES * kma.level_speed * (hiss + _TINY - kma.level[2])


@inlined
def _emphasize(kma: Kma, left: np.ndarray, right: np.ndarray, powers: np.ndarray) -> None:
    """Also writes the envelope to `powers`: 0 for silence, one signal twice, or a dead channel."""
    before, u, v = (kma.previous[0], kma.previous[1]), kma.previous[2], kma.previous[3]
    first, second, smoothing = kma.envelope[0], kma.envelope[1], kma.smoothing * kma.level[2]
    for n in range(len(powers)):
        now = left[n], right[n]
        u = smoothing * u + (now[0] - kma.emphasis * before[0] + _TINY)
        v = smoothing * v + (now[1] - kma.emphasis * before[1] + _TINY)
        left[n], right[n], powers[n], before = u, v, 0, now
        if now[0] != now[1] and now[0] != 0 and now[1] != 0:
            first = (1 - kma.envelope_speed) * first + kma.envelope_speed * (u * u + _TINY)
            second = (1 - kma.envelope_speed) * second + kma.envelope_speed * (v * v + _TINY)
            powers[n] = 0 if min(first, second) < _UNPLUGGED * max(first, second) else first + second
    kma.previous[0], kma.previous[1], kma.previous[2], kma.previous[3] = before[0], before[1], u, v
    kma.envelope[0], kma.envelope[1] = first, second


@inlined
def _follow_level(kma: Kma, roots: np.ndarray, levels: np.ndarray) -> None:
    level, floor, speed = kma.level[0], kma.level[1], kma.level_speed
    for n in range(len(roots)):
        if roots[n]:
            if not level:
                level = roots[n]
            floor = min(roots[n], floor + speed * _FLOOR_RISE * level)
            level = min((1 - speed) * level + speed * roots[n], (1 + 7 * speed) * level)
        levels[n] = level
    kma.level[0], kma.level[1] = level, floor


@inlined
def _moments(second: tuple, fourth: tuple, u: float, v: float, memory: float) -> tuple:
    uu, uv, vv, keep = u * u, u * v, v * v, 1 - memory
    new_uu, new_uv, new_vv = memory * uu, memory * uv, memory * vv
    return (keep * second[0] + new_uu, keep * second[1] + new_uv, keep * second[2] + new_vv), (
        keep * fourth[0] + new_uu * uu,
        keep * fourth[1] + new_uu * uv,
        keep * fourth[2] + new_uu * vv,
        keep * fourth[3] + new_uv * vv,
        keep * fourth[4] + new_vv * vv,
    )


@inlined
def published_correction(a: float, b: float, c: float, d: float, second: tuple, fourth: tuple) -> tuple:
    """C of equation 6 for W = [[a, b], [c, d]]: each row is the gradient of its own output's kurtosis."""
    da, db, first = _row_gradient(a, b, second, fourth, 0.0)
    dc, dd, other = _row_gradient(c, d, second, fourth, 0.0)
    return first * da, first * db, other * dc, other * dd


@inlined
def correction(a: float, b: float, c: float, d: float, second: tuple, fourth: tuple) -> tuple:
    """Our C: the gradient of log κ₀ + log κ₁ + guard * log(1 - ρ²), where ρ is the outputs' correlation.

    The logarithms give both rows an equal say, and the last term keeps them off the same ridge.
    """
    volume = a * d - b * c
    push = 2 * _GUARD * volume / (volume * volume + _TINY)
    da, db, _ = _row_gradient(a, b, second, fourth, _GUARD)
    dc, dd, _ = _row_gradient(c, d, second, fourth, _GUARD)
    return da + push * d, db - push * c, dc - push * b, dd + push * a


@inlined
def _row_gradient(a: float, b: float, second: tuple, fourth: tuple, guard: float) -> tuple[float, float, float]:
    """For y = a u + b v: the gradient of log E[y⁴] - (2 + guard) log E[y²], and the kurtosis (equation 5)."""
    aa, bb = a * a, b * b
    aaa, aab, abb, bbb = aa * a, 3 * aa * b, 3 * a * bb, bb * b
    y3u = (aaa * fourth[0] + aab * fourth[1]) + (abb * fourth[2] + bbb * fourth[3])
    y3v = (aaa * fourth[1] + aab * fourth[2]) + (abb * fourth[3] + bbb * fourth[4])
    yu, yv = a * second[0] + b * second[1], a * second[1] + b * second[2]
    # A row that cancels all there is leaves only rounding error; the floors keep that from steering W.
    y4 = max(a * y3u + b * y3v, 1e-14 * (aa * aa * fourth[0] + bb * bb * fourth[4]) + _TINY)
    y2 = max(a * yu + b * yv, 1e-10 * (aa * second[0] + bb * second[2]) + _TINY)
    up, down = 4 / y4, (4 + 2 * guard) / y2
    return up * y3u - down * yu, up * y3v - down * yv, y4 / (y2 * y2)


@inlined
def _norm(change: tuple, norm: int) -> float:
    a, b, c, d = change
    if norm == _L2:  # equation 8: the larger singular value, in closed form
        return (math.sqrt((a + d) ** 2 + (b - c) ** 2) + math.sqrt((a - d) ** 2 + (b + c) ** 2)) / 2
    return math.sqrt((a * a + b * b) + (c * c + d * d)) if norm == _FROBENIUS else 1.0  # equation 10


@inlined
def at_own_microphone(a: float, b: float, c: float, d: float) -> tuple:
    """diag(W⁻¹) W for W = [[a, b], [c, d]]: output k is then its talker as microphone k hears it."""
    volume = a * d - b * c
    scale = volume / (volume * volume + _TINY)
    return a * d * scale, b * d * scale, c * a * scale, a * d * scale


def own_microphone_matrix(weights: np.ndarray, swapped: bool = False) -> np.ndarray:
    (a, b), (c, d) = (weights[::-1] if swapped else weights).tolist()
    return np.array(at_own_microphone.py_func(a, b, c, d)).reshape(2, 2)  # type: ignore[attr-defined]


def is_crossed(weights: np.ndarray) -> bool:
    """Whether each row has the talker whom the other microphone hears louder."""
    return bool(abs(weights[0, 0] * weights[1, 1]) < abs(weights[0, 1] * weights[1, 0]))
