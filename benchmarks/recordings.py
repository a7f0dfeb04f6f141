"""`rtbss.separate` beside ILRMA: quality by length, and the memory of a long file.

    python benchmarks/recordings.py [--data DIR] [--hours 2]

It needs `pip install pyroomacoustics`.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import peers
import soundfile as sf
import soxr
from corpus import RATE, Corpus, at_8_khz, conversation, print_table

from rtbss import separate
from rtbss.evaluation.scenes import image, mix
from rtbss.evaluation.scores import score

ILRMA_WINDOWS = 0.064, 0.128, 0.256, 0.512  # seconds
LONG_RATE = 48_000


def quality(corpus):
    def sdr(system, scenes, rate, *settings):
        return float(np.mean([score(system(one.mixture, rate, *settings), one.images).sdr for one in scenes]))

    for seconds in 5, 10, 20:
        rooms = [mix(list(map(image, corpus.voices(seconds), seats, strict=False))) for seats in corpus.rooms()[::2]]
        dry = [
            mix(list(map(image, map(at_8_khz, corpus.voices(seconds)), corpus.paper_room(), strict=False)))
            for _ in range(4)
        ]
        for name, scenes, rate in ("Rooms", rooms, RATE), ("A dry room", dry, 8000):
            best, window = max((sdr(peers.ilrma, scenes, rate, window), window) for window in ILRMA_WINDOWS)
            yield [name, f"{seconds} s", f"{best:.1f} at {1000 * window:.0f} ms", sdr(separate, scenes, rate)]


def long_file(corpus, hours):
    minute = soxr.resample(conversation(corpus, 60), RATE, LONG_RATE)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        with sf.SoundFile(Path(folder, "long.wav"), "w", LONG_RATE, 2, "PCM_16", format="RF64") as file:
            for _ in range(round(60 * hours)):
                file.write(minute)
        subprocess.run([sys.executable, "-c", MEASURED, Path(folder, "long.wav")], check=True)


MEASURED = """
import re, sys, time
from rtbss.cli.main import main
main(["separate", *sys.argv[1:]])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
print(f"That took {time.process_time():.0f} s of processor time, and at most {peak} MB.")
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder laid out as benchmarks/corpus.py says")
    parser.add_argument("--hours", type=float, default=2, help="of the long file, at 48 kHz; it needs Linux")
    args = parser.parse_args()
    corpus = Corpus(args.data, seed=20)
    print_table("SDR in dB", ["Scenes", "Length", "ILRMA at its best window", "rtbss"], quality(corpus))
    if args.hours:
        long_file(corpus, args.hours)


if __name__ == "__main__":
    main()
