"""`rtbss.separate` beside the offline peers: quality by length, or the time and memory of a long file.

    python benchmarks/recordings.py [--data DIR] [--hours 1]

It needs `pip install pyroomacoustics`.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import peers
import soundfile as sf
from corpus import RATE, Corpus, at_8_khz, minutes, print_table

from rtbss import separate
from rtbss.evaluation.scenes import image, mix
from rtbss.evaluation.scores import score

LONG_RATE = 48_000


def quality(corpus):
    def sdr(system, scenes, rate, *settings):
        return [float(np.mean([score(system(one.mixture, rate, *settings), one.images).sdr for one in scenes]))]

    for seconds in 5, 10, 20:
        rooms = [mix(list(map(image, corpus.voices(seconds), seats, strict=False))) for seats in corpus.rooms()[::2]]
        dry = [
            mix(list(map(image, map(at_8_khz, corpus.voices(seconds)), corpus.paper_room(), strict=False)))
            for _ in range(4)
        ]
        for name, scenes, rate in ("Rooms", rooms, RATE), ("A dry room", dry, 8000):
            searched = (
                peers.at_best_window(partial(sdr, peer, scenes, rate), 0.512) for peer in (peers.auxiva, peers.ilrma)
            )
            cells = [f"{best:.1f} at {1000 * window:.0f} ms" for (best,), window in searched]
            yield [name, f"{seconds} s", *cells, *sdr(separate, scenes, rate)]


def long_file(corpus, hours):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        with sf.SoundFile(Path(folder, "long.wav"), "w", LONG_RATE, 2, "PCM_16", format="RF64") as file:
            for minute in minutes(corpus, round(60 * hours), LONG_RATE):
                file.write(minute)
        subprocess.run([sys.executable, "-c", MEASURED, Path(folder, "long.wav")], check=True)


MEASURED = """
import re, sys, time
started = time.monotonic()
from rtbss.cli.main import main
main(["separate", *sys.argv[1:]])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
print(f"{time.monotonic() - started:.0f} s, {time.process_time():.0f} s of processor time, at most {peak} MB.")
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder laid out as benchmarks/corpus.py says")
    parser.add_argument("--hours", type=float, help="time a file of this length at 48 kHz instead; it needs Linux")
    args = parser.parse_args()
    corpus = Corpus(args.data, seed=20)
    if args.hours:
        long_file(corpus, args.hours)
    else:
        print_table("SDR in dB", ["Scenes", "Length", "AuxIVA", "ILRMA", "rtbss"], quality(corpus))


if __name__ == "__main__":
    main()
