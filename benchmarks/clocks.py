"""Hours on separate clocks: two recordings beside one stereo file, and two simulated devices behind the real callbacks.

    python benchmarks/clocks.py [--data DIR] [--hours 2] [recordings] [devices]

It needs Linux, and 6 GB of disk for each hour.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile as sf
import soxr
from corpus import RATE, Corpus, minutes, print_table
from recordings import MEASURED
from scipy.signal import correlate

from rtbss.audio.devices import callbacks
from rtbss.audio.devices.joined import hand_over, new_input
from rtbss.runtime.pinned import Pinned
from rtbss.sync.joiner import Joiner

FILE_RATE = 48_000
BLOCKS = 480, 512  # of the two devices
WANDER_PPM = 3  # to each side, in an hour


def on_own_clock(pieces, ppm):
    """Each minute's first channel, second channel, and second channel by a clock that wanders."""
    resampler = soxr.ResampleStream(1.01, 1, 1, vr=True)
    for minute, piece in enumerate(pieces):
        resampler.set_io_ratio(1, 1 + (ppm + WANDER_PPM * np.sin(2 * np.pi * minute / 120)) / 1e6)
        yield *piece.T, resampler.resample_chunk(piece[:, 1].copy())


def lag_us(found, true, rate):
    found, true = (soxr.resample(one, rate, 16 * 8000) for one in (found, true))
    return (correlate(found, true).argmax() - len(true) + 1) / (16 * 8000) * 1e6


def recordings(corpus, count):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        both, first, second = (Path(folder, f"{name}.wav") for name in ("both", "first", "second"))
        files = [
            sf.SoundFile(path, "w", FILE_RATE, 1 + (path == both), format="RF64") for path in (both, first, second)
        ]
        for minute, (one, other, own) in enumerate(on_own_clock(minutes(corpus, count, FILE_RATE), 137)):
            for file, audio in zip(files, (np.c_[one, other], one, own[512 * (minute % 25 == 12) :]), strict=True):
                file.write(audio)
        for file in files:
            file.close()
        for arguments in [both], ["--tracks", first, second]:
            subprocess.run([sys.executable, "-c", MEASURED, *arguments], check=True)
        starts = np.linspace(6, 60 * count - 4, 7).astype(int)
        pairs = [
            [
                sf.read(path.with_suffix(".separated.wav"), 3 * FILE_RATE, start * FILE_RATE)[0][:, 1]
                for path in (first, both)
            ]
            for start in starts // 10 * 10 + 6
        ]
    lags = [float(lag_us(*pair, FILE_RATE)) for pair in pairs]
    print_table(
        "The second talker's lag behind the stereo file's, in µs", [f"{one // 60} min" for one in starts], [lags]
    )


def devices(corpus, count):
    def row(ppm):
        joiner, callback = Joiner([RATE] * 2, [1, 1]), callbacks.without_gil(callbacks.capture_callback())
        inputs = [new_input([0], RATE) for _ in BLOCKS]
        pinned, held, now, times = list(map(Pinned, inputs)), [np.zeros(0, "f")] * 2, [0.0, 0.0], np.zeros(3)
        lags, waits, speeds, last = [], [], (RATE, RATE * (1 + ppm / 1e6)), np.zeros(0, "f")
        done = first_frame = 0
        for minute, (first, true, second) in enumerate(on_own_clock(minutes(corpus, count, RATE), ppm)):
            held = [np.concatenate(pair) for pair in zip(held, (first, second), strict=True)]
            while len(held[device := int(now[1] < now[0])]) >= (size := BLOCKS[device]):
                block, held[device] = np.split(held[device], [size])
                callback(block.ctypes.data, None, size, times.ctypes.data, 0, pinned[device].address)
                calls = callbacks.logged_calls(inputs[device], int(inputs[device].calls[0]) - 1)
                calls["time"] = now[device] + corpus.rng.exponential(5e-4)
                hand_over(inputs[device], calls, joiner, device)
                now[device] += (
                    size / speeds[device] / (1 + device * WANDER_PPM * np.sin(2 * np.pi * minute / 120) / 1e6)
                )
                start, done = done, done + len(frames := joiner.pull())
                if 46 * RATE <= start - 60 * RATE * minute < 49 * RATE:
                    first_frame, last = (first_frame if len(last) else start), np.append(last, frames[:, 1])
            lags.append(lag_us(last, true[first_frame - 60 * RATE * minute :][: len(last)], RATE))
            waits.append(1000 * joiner.delay_seconds)
            last = last[:0]
        return [f"{ppm:+} ppm", float(min(lags)), float(max(lags)), min(waits), max(waits)]

    header = ["Clock", "Least lag, µs", "Most lag, µs", "Least wait, ms", "Most wait, ms"]
    print_table("Two devices at 16 kHz, read once a minute", header, map(row, (200, -200)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", choices=["recordings", "devices"], help="both by default")
    parser.add_argument("--data", type=Path, help="a folder laid out as benchmarks/corpus.py says")
    parser.add_argument("--hours", type=float, default=2)
    args = parser.parse_args()
    for section in recordings, devices:
        if section.__name__ in (args.sections or [section.__name__]):
            section(Corpus(args.data, seed=20), round(60 * args.hours))


if __name__ == "__main__":
    main()
