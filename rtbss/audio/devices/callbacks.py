"""What PortAudio calls on its audio thread. Compiled, so it takes no GIL or lock, and cannot allocate."""

import ctypes
import functools
import sys
import time
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rtbss.runtime import ring
from rtbss.runtime.atomics import counter, observe, publish
from rtbss.runtime.jit import c_callback, far_call, inlined
from rtbss.runtime.pinned import loader
from rtbss.stream.processor import run

CONTINUE = 0
INPUT_LOST, OUTPUT_LOST = 0b0011, 0b1100  # PortAudio's flags: underflow and overflow
_WINDOWS_CLOCK = "QueryPerformanceCounter", "QueryPerformanceFrequency"
_CHUNK = ring.LARGEST_WRITE
_LOGGED_CALLS = 1 << 15  # 10 s of the smallest usual blocks
# input, output, frames, (input time, current time, output time), flags, user data
SIGNATURE = types.intc(
    types.CPointer(types.float32),
    types.CPointer(types.float32),
    types.ulong,
    types.CPointer(types.float64),
    types.ulong,
    types.intp,
)
CALL = np.dtype(
    [
        ("number", "i8"),
        ("frame", "i8"),
        ("frames", "i8"),
        ("flags", "i8"),
        ("heard_at", "f8"),
        ("seconds", "f8"),
        ("time", "f8"),
    ]
)
_run_address, _run = far_call(run, types.intp, types.float32[:, ::1], types.float32[:, ::1])


class Capture(NamedTuple):
    path: int  # the address of the audio path's state, or 0 to only keep the microphones
    run: int  # the address of its kernel
    input_channels: int
    microphones: np.ndarray  # which input channels
    routing: np.ndarray  # (output channels, talkers), with no rows if nothing plays on this stream
    heard: np.ndarray  # (chunk, microphones): scratch
    out: np.ndarray  # (chunk, talkers): scratch
    planes: np.ndarray  # (talkers, chunk): scratch
    played: ring.Ring  # the outputs, for listeners on other clocks
    log: np.ndarray  # (calls,) of CALL, a ring
    calls: np.ndarray  # counter


def routing(talkers: list[int], outputs: int, most_channels: int) -> np.ndarray:
    """(channels, outputs): a channel for each of those `talkers`, or if there are too few, places between two ears."""
    count = len(talkers)
    if 1 < count <= most_channels:
        gains = np.eye(count)
    elif count > 1 and most_channels > 1:
        gains = np.linspace((1, 0), (0, 1), count).T
    else:
        gains = np.full((min(most_channels, 2), count), 1 / count)
    return (gains @ np.eye(outputs)[talkers]).astype(np.float32)


def new_capture(path: int, microphones: list[int], routing: np.ndarray, ring_frames: int) -> Capture:
    log, talkers = np.empty(_LOGGED_CALLS, CALL), routing.shape[1]
    log.fill(0)
    return Capture(
        path,
        _run_address() if path else 0,
        max(microphones) + 1,
        microphones=np.array(microphones, np.int64),
        routing=routing,
        heard=np.zeros((_CHUNK, len(microphones)), np.float32),
        out=np.zeros((_CHUNK, talkers), np.float32),
        planes=np.zeros((talkers, _CHUNK), np.float32),
        played=ring.new_ring(ring_frames, talkers),
        log=log,
        calls=counter(),
    )


class Playback(NamedTuple):
    routing: np.ndarray  # (output channels, talkers)
    cushion: np.ndarray  # counter: frames that must be waiting before playing starts, or starts again
    queue: ring.Ring
    taken: np.ndarray  # counter of frames
    playing: np.ndarray  # counter: 1 once the cushion has filled
    dropouts: np.ndarray  # counter
    calls: np.ndarray  # counter
    longest_block: np.ndarray  # counter of frames


def new_playback(routing: np.ndarray, ring_frames: int) -> Playback:
    return Playback(routing, counter(), ring.new_ring(ring_frames, routing.shape[1]), *(counter() for _ in range(5)))


_load_capture = loader(new_capture(0, [0, 1], np.eye(2, dtype=np.float32), 0))
_load_playback = loader(new_playback(np.eye(2, dtype=np.float32), 0))


if sys.platform == "win32":
    for _name in _WINDOWS_CLOCK:
        binding.add_symbol(_name, ctypes.cast(getattr(ctypes.windll.kernel32, _name), ctypes.c_void_p).value)


def _windows_count(builder: Any, name: str) -> Any:
    count = cgutils.alloca_once(builder, ir.IntType(64))
    builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(ir.IntType(32), [count.type]), name), [count]
    )
    return builder.sitofp(builder.load(count), ir.DoubleType())


@intrinsic
def _clock(_: Any) -> Any:
    """Monotonic seconds."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        double = ir.DoubleType()
        if sys.platform == "win32":
            return builder.fdiv(*(_windows_count(builder, name) for name in _WINDOWS_CLOCK))
        parts = ir.ArrayType(ir.IntType(64), 2)
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(32), parts.as_pointer()])
        now = cgutils.alloca_once(builder, parts)
        function = cgutils.get_or_insert_function(builder.module, kind, "clock_gettime")
        builder.call(function, [ir.IntType(32)(time.CLOCK_MONOTONIC), now])
        seconds, nanoseconds = (
            builder.sitofp(part, double) for part in cgutils.unpack_tuple(builder, builder.load(now))
        )
        return builder.fadd(seconds, builder.fmul(nanoseconds, double(1e-9)))

    return types.float64(), generate


@inlined
def _play(output: Any, frame: int, routing: np.ndarray, talkers: np.ndarray, on: bool) -> None:
    for channel in range(len(routing)):
        sample = np.float32(0)
        for k in range(len(talkers) if on else 0):
            sample += routing[channel, k] * talkers[k]
        output[frame * len(routing) + channel] = sample


def _capture(microphones: Any, output: Any, frames: int, times: Any, flags: int, address: int) -> int:
    state, started, frames = _load_capture(address), _clock(), numba.int64(frames)
    first = state.played.written[0]
    for start in range(0, frames, _CHUNK):
        count = min(_CHUNK, frames - start)
        for n in range(count):
            for m in range(len(state.microphones)):
                state.heard[n, m] = microphones[(start + n) * state.input_channels + state.microphones[m]]
        if state.path:
            _run(state.run, (state.path, state.heard[:count], state.out[:count]))
        out = state.out if state.path else state.heard
        for n in range(count):
            for k in range(len(state.planes)):
                state.planes[k, n] = out[n, k]
            _play(output, start + n, state.routing, out[n], True)
        ring.write(state.played, state.planes, count)
    call = state.log[state.calls[0] % len(state.log)]
    call.number, call.frame, call.frames, call.flags = state.calls[0], first, frames, flags
    call.heard_at = times[0] or started  # MME and WDM-KS tell no time
    # Each host has a clock of its own, so devices are compared on ours.
    call.time = started - (times[1] - times[0] if 0 < times[1] - times[0] < 1 else 0)
    call.seconds = _clock() - started
    publish(state.calls, state.calls[0] + 1)
    return CONTINUE


def _playback(_: Any, output: Any, frames: int, times: Any, flags: int, address: int) -> int:
    state, frames = _load_playback(address), numba.int64(frames)
    taken, mask = state.taken[0], len(state.queue.frames) - 1
    playing = observe(state.queue.written) - taken >= (
        frames if state.playing[0] else max(frames, observe(state.cushion))
    )
    publish(state.longest_block, max(state.longest_block[0], frames))
    if state.playing[0] and (not playing or flags & OUTPUT_LOST):
        publish(state.dropouts, state.dropouts[0] + 1)
    publish(state.playing, playing)
    for n in range(frames):
        _play(output, n, state.routing, state.queue.frames[(taken + n) & mask], playing)
    publish(state.taken, taken + frames * playing)
    publish(state.calls, state.calls[0] + 1)
    return CONTINUE


@functools.cache
def capture_callback() -> Any:
    """Separates the microphones, and plays the result if the stream has outputs. Its user data is a pinned Capture."""
    return c_callback(_capture, SIGNATURE)


@functools.cache
def playback_callback() -> Any:
    """Plays what waits in a queue. Its user data is a pinned Playback."""
    return c_callback(_playback, SIGNATURE)


def without_gil(callback: Any) -> Any:
    """A callback as Python can call it, in place of PortAudio. Its pointers are passed as addresses."""
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_ulong, ctypes.c_void_p] * 2)(
        callback.address
    )


def logged_calls(capture: Capture, start: int) -> np.ndarray:
    """A copy of the log from call number `start` on, or from as far back as it reaches."""
    stop = observe(capture.calls)
    return capture.log.take(np.arange(max(start, stop - len(capture.log) // 2), stop), mode="wrap")
