"""A matrix of FIRs of any length that adds no delay and gives the same bits however its input is cut.

The first `size` taps run in direct form. The rest run in partitions of `size` taps against a delay line of
spectra, which all filters share. The transform is a DFT of 2 * size points at odd half-bins: that leaves
exactly `size` complex bins, with no real ones at the ends. Spectra are (groups of 16 bins, real | imaginary, 16).
Outputs are worked on in pairs, which share what they fetch. An odd one out has a silent partner.
"""

from typing import NamedTuple

import numpy as np

from rtbss.runtime.jit import inlined, realtime
from rtbss.runtime.simd import WIDTH, aligned_zeros, load, shaped, spread, store, total

_NEGLIGIBLE_TAP = 1e-12  # smaller taps would make denormal products, which are many times slower


class Convolver(NamedTuple):
    basis: np.ndarray  # (size, groups, 2, 16): the DFT as a matrix
    turn: np.ndarray  # (16,): 1, -1, ...; times i, it moves a spectrum back by one partition
    recent: np.ndarray  # (microphones, 2 * size): the last partition of input, then the one being filled
    halves: np.ndarray  # (2, microphones, groups, 2, 16): spectra of the last two partitions, each alone
    line: np.ndarray  # (groups, partitions * microphones, 2, 16): the delay line, a ring
    filled: np.ndarray  # (1,): partitions of input so far
    # One of each for every slot that can hold a filter:
    heads: np.ndarray  # (slots, pairs, microphones, groups, 2 outputs, 16): the first taps, reversed
    tails: np.ndarray  # (slots, groups, pairs, partitions * microphones, 2 outputs, 2, 16): spectra of the others
    lengths: np.ndarray  # (slots,): partitions in use
    sums: np.ndarray  # (slots, pairs, groups, 2 outputs, 2, 16): what the tail adds to the partition being filled


def new_convolver(size: int, shape: tuple[int, int, int], slots: int) -> Convolver:
    """For filters of at most that `shape`: (outputs, microphones, taps)."""
    outputs, microphones, taps = shape
    groups, pairs, places = size // WIDTH, (outputs + 1) // 2, max(1, (taps - 1) // size) * microphones
    angles = np.outer(np.arange(size), np.arange(size) + 0.5).reshape(size, groups, WIDTH) * np.pi / size
    basis = aligned_zeros(size, groups, 2, WIDTH)
    basis[:, :, 0], basis[:, :, 1] = np.cos(angles), -np.sin(angles)
    return Convolver(
        basis=basis,
        turn=np.resize(np.array([1, -1], np.float32), WIDTH),
        recent=aligned_zeros(microphones, 2 * size),
        halves=aligned_zeros(2, microphones, groups, 2, WIDTH),
        line=aligned_zeros(groups, places, 2, WIDTH),
        filled=np.zeros(1, np.int64),
        heads=aligned_zeros(slots, pairs, microphones, groups, 2, WIDTH),
        tails=aligned_zeros(slots, groups, pairs, places, 2, 2, WIDTH),
        lengths=np.zeros(slots, np.int64),
        sums=aligned_zeros(slots, pairs, groups, 2, 2, WIDTH),
    )


def set_filters(convolver: Convolver, slot: int, filters: np.ndarray) -> None:
    """Loads `filters` (outputs, microphones, taps) into a slot that is not playing."""
    size, (outputs, microphones, taps), pairs = len(convolver.basis), filters.shape, convolver.heads.shape[1]
    partitions = (taps - 1) // size
    assert partitions * microphones <= convolver.line.shape[1], "the kernels check no bounds"
    padded = np.zeros((2 * pairs, microphones, (partitions + 1) * size), np.float32)
    np.multiply(filters, abs(filters) > _NEGLIGIBLE_TAP, out=padded[:outputs, :, :taps])
    convolver.heads[slot] = np.moveaxis(padded[..., size - 1 :: -1].reshape(pairs, 2, microphones, -1, WIDTH), 1, 3)
    convolver.lengths[slot] = partitions
    _transform_tail(convolver.basis, padded, convolver.tails[slot])


@inlined
def _transform(basis: np.ndarray, first: np.ndarray, second: np.ndarray, group: int) -> tuple:
    """One group of bins of `size` samples of two signals: real and imaginary, the first signal first."""
    a_real = a_imaginary = b_real = b_imaginary = spread(0)
    basis = shaped(basis, (2, WIDTH))
    for n in range(len(basis)):
        cosine, sine = load(basis, (n, group, 0)), load(basis, (n, group, 1))
        a_real += cosine * first[n]
        a_imaginary += sine * first[n]
        b_real += cosine * second[n]
        b_imaginary += sine * second[n]
    return a_real, a_imaginary, b_real, b_imaginary


@realtime
def _transform_tail(basis: np.ndarray, filters: np.ndarray, tail: np.ndarray) -> None:
    size, microphones = len(basis), filters.shape[1]
    for group in range(len(tail)):
        for pair in range(tail.shape[1]):
            for place in range((filters.shape[2] // size - 1) * microphones):
                m, start = place % microphones, (place // microphones + 1) * size
                parts = _transform(basis, filters[2 * pair, m, start:], filters[2 * pair + 1, m, start:], group)
                for part in range(4):
                    store(tail, (group, pair, place, part // 2, part % 2), parts[part] * (1 / size))


@inlined
def take(convolver: Convolver, samples: np.ndarray, offset: int, count: int) -> None:
    """Adds `count` columns of `samples` (microphones, frames) at `offset` in the partition being filled."""
    for m in range(len(samples)):
        room = convolver.recent[m, len(convolver.basis) + offset :]
        for n in range(count):
            room[n] = samples[m, n]


@inlined
def render(convolver: Convolver, slot: int, offset: int, count: int, out: np.ndarray) -> None:
    """Writes the output of one slot's filters, for the frames just taken, into `out` (outputs, frames)."""
    basis, sums = shaped(convolver.basis, (2, WIDTH)), shaped(convolver.sums, (2, 2, WIDTH))
    recent, heads = convolver.recent, shaped(convolver.heads, (2, WIDTH))
    for pair in range(heads.shape[1]):
        for n in range(count):
            now = offset + n
            head_0 = head_1 = tail_0 = tail_1 = spread(0)
            for m in range(len(recent)):
                for four in range(0, basis.shape[1], 4):
                    for group in range(four, four + 4):
                        samples = load(recent, (m, now + 1 + group * WIDTH))
                        head_0 += samples * load(heads, (slot, pair, m, group, 0))
                        head_1 += samples * load(heads, (slot, pair, m, group, 1))
            for group in range(basis.shape[1]):
                cosine, sine = load(basis, (now, group, 0)), load(basis, (now, group, 1))
                tail_0 += cosine * load(sums, (slot, pair, group, 0, 0)) + sine * load(sums, (slot, pair, group, 0, 1))
                tail_1 += cosine * load(sums, (slot, pair, group, 1, 0)) + sine * load(sums, (slot, pair, group, 1, 1))
            out[min(2 * pair + 1, len(out) - 1), n] = total(head_1 + tail_1)
            out[2 * pair, n] = total(head_0 + tail_0)


@inlined
def close_partition(convolver: Convolver) -> None:
    """Moves the partition that has just been filled into the delay line."""
    basis, recent, halves, line = convolver.basis, convolver.recent, convolver.halves, convolver.line
    size, turn, last = len(basis), load(convolver.turn, (0,)), len(recent) - 1
    convolver.filled[0] += 1
    new, place = convolver.filled[0] % 2, _newest(convolver)
    for group in range(len(line)):
        for first in range(0, len(recent), 2):
            parts = _transform(basis, recent[first, size:], recent[min(first + 1, last), size:], group)
            for side in range(2):
                m, real, imaginary = min(first + side, last), parts[2 * side], parts[2 * side + 1]
                store(halves, (new, m, group, 0), real)
                store(halves, (new, m, group, 1), imaginary)
                store(line, (group, place + m, 0), real - turn * load(halves, (1 - new, m, group, 1)))
                store(line, (group, place + m, 1), imaginary + turn * load(halves, (1 - new, m, group, 0)))
                store(recent, (m, group * WIDTH), load(recent, (m, size + group * WIDTH)))


@inlined
def _newest(convolver: Convolver) -> int:
    return -convolver.filled[0] * len(convolver.recent) % convolver.line.shape[1]


@inlined
def sum_tail(convolver: Convolver, slot: int) -> None:
    """Readies a slot for the next partition."""
    line, tails = shaped(convolver.line, (2, WIDTH)), shaped(convolver.tails, (2, 2, WIDTH))
    newest = _newest(convolver)
    for group in range(len(line)):
        for pair in range(tails.shape[2]):
            real_0 = imaginary_0 = real_1 = imaginary_1 = spread(0)
            place = newest
            for age in range(convolver.lengths[slot] * len(convolver.recent)):
                real, imaginary = load(line, (group, place, 0)), load(line, (group, place, 1))
                a, b = load(tails, (slot, group, pair, age, 0, 0)), load(tails, (slot, group, pair, age, 0, 1))
                real_0 += real * a - imaginary * b
                imaginary_0 += real * b + imaginary * a
                a, b = load(tails, (slot, group, pair, age, 1, 0)), load(tails, (slot, group, pair, age, 1, 1))
                real_1 += real * a - imaginary * b
                imaginary_1 += real * b + imaginary * a
                place = place + 1 if place + 1 < line.shape[1] else 0
            store(convolver.sums, (slot, pair, group, 0, 0), real_0)
            store(convolver.sums, (slot, pair, group, 0, 1), imaginary_0)
            store(convolver.sums, (slot, pair, group, 1, 0), real_1)
            store(convolver.sums, (slot, pair, group, 1, 1), imaginary_1)
