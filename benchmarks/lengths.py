"""Each feature through the API and its command, on a conversation and on one ten times as long.

    python benchmarks/lengths.py [--minutes 1]

It uses the built-in voices at 48 kHz, and needs Linux. Run nothing else meanwhile.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile as sf
import soxr
from corpus import print_table

from rtbss.evaluation import scenes

RATE, LATE_SECONDS, PPM = 48_000, 3, 80
MEASURED = """
import re, time
started = time.monotonic()
import soundfile as sf, rtbss
from rtbss.cli.main import main
def command(line):
    assert main(line.split()) == 0
def read(name):
    return sf.read(name, dtype="float32")[0]
def stream(name, profile=None):
    with sf.SoundFile(name) as file:
        separator = rtbss.Separator(file.samplerate, microphones=file.channels, profile=profile)
        for block in file.blocks(480, dtype="float32"):
            separator.process(block)
            if profile:
                separator.events()
    if profile:
        separator.save(profile)
{}
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
print(f"{{time.monotonic() - started:.1f}} s, {{peak}} MB")
"""
FEATURES = {
    "`replay`": "command('replay 2.wav --speed 0 -o out.wav --force')",
    "`replay --turns --profile`": "command('replay 2.wav --speed 0 -o out.wav --force --turns t.vtt --profile a.npz')",
    "`replay`, 4 microphones": "command('replay 4.wav --speed 0 -o out.wav --force')",
    "`separate --turns`": "command('separate 2.wav -o out.wav --force --turns t.vtt')",
    "`separate`, 4 microphones": "command('separate 4.wav -o out.wav --force')",
    "`separate --tracks`": "command('separate --tracks a.wav b.wav -o out.wav --force')",
    "`Separator`": "stream('2.wav')",
    "`Separator`, with events and a profile": "stream('2.wav', 'b.npz')",
    "`Separator`, 4 microphones": "stream('4.wav')",
    "`rtbss.separate`, with turns": "rtbss.separate(read('2.wav'), 48_000, return_turns=True)",
    "`rtbss.separate`, 4 microphones": "rtbss.separate(read('4.wav'), 48_000)",
    "`rtbss.align`": "rtbss.align([read('a.wav'), read('b.wav')], [48_000, 48_000])",
}


def write_inputs(folder, seconds):
    for count in 4, 2:
        seats = [seat[:, :count] for seat in scenes.seats("table")]
        mixture = scenes.mix(list(map(scenes.image, scenes.turns(count, seconds), seats, strict=False))).mixture
        sf.write(folder / f"{count}.wav", audio := soxr.resample(mixture, scenes.RATE, RATE), RATE)
    sf.write(folder / "a.wav", audio[:, 0], RATE)
    late = np.ascontiguousarray(audio[LATE_SECONDS * RATE :, 1])
    sf.write(folder / "b.wav", soxr.resample(late, RATE, RATE * (1 + PPM / 1e6)), RATE)


def column(seconds):
    with tempfile.TemporaryDirectory(dir=".") as folder:
        write_inputs(Path(folder), seconds)
        scripts = (MEASURED.format(line) for line in FEATURES.values())
        outputs = (subprocess.check_output([sys.executable, "-c", one], cwd=folder, text=True) for one in scripts)
        return [output.splitlines()[-1] for output in outputs]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=1, help="of the shorter one")
    lengths = [factor * parser.parse_args().minutes for factor in (1, 10)]
    column(30)  # compiles
    rows = zip(FEATURES, *(column(60 * minutes) for minutes in lengths), strict=True)
    print_table("From start to exit, and peak memory", ["", *(f"{minutes:g} min" for minutes in lengths)], rows)


if __name__ == "__main__":
    main()
