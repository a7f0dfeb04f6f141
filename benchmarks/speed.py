"""Times each feature through each interface, beside the peers in the same run: the tables of docs/performance.md.

    OPENBLAS_NUM_THREADS=1 python benchmarks/speed.py [--data DIR] [--seed N] [SECTION ...]

It needs Linux, JACK and PortAudio, and `pip install ".[test]" pyroomacoustics oobss`. Run nothing else meanwhile.
"""

import argparse
import functools
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import peers
import soundfile as sf
import soxr
from corpus import RATE, Corpus, conversation, minutes, print_table, processor_seconds, streamed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers import RTBSS, wait_for
from jack_server import JackServer

from rtbss import Separator, separate
from rtbss.audio.devices.simulated import SimulatedCard
from rtbss.cli.console import unseen_console
from rtbss.evaluation import scenes

RATES = [8000, 16_000, 44_100, 48_000, 96_000, 192_000]
SHORT, LONG = 20, 200  # seconds


def kilohertz(rate):
    return f"{rate / 1000:g} kHz"


def warm_seconds(system, audio, rate):
    system(audio[: 2 * rate], rate)
    return processor_seconds(system, audio, rate)


def streams(talk):
    systems = {
        "`auto`": streamed,
        "`complexity-gradient`": functools.partial(streamed, method="complexity-gradient"),
        "`kma`": functools.partial(streamed, method="kma"),
    }

    inputs = {f"Overlap, {SHORT} s": (SHORT, False)} | {f"A conversation, {s} s": (s, True) for s in (SHORT, 60, LONG)}

    def row(rate, name):
        audio = talk(rate, *inputs[name])
        theirs, *ours = (warm_seconds(one, audio, rate) for one in (peers.timed_online_auxiva, *systems.values()))
        cells = [f"{1000 * one * rate / len(audio):.1f} ({theirs / one:.1f}x)" for one in ours]
        return [kilohertz(rate), name, 1000 * theirs * rate / len(audio), *cells]

    title = "Processor ms for each second, 10 ms at a time, and how many times as fast as the peer"
    rows = (row(rate, name) for rate in RATES for name in inputs)
    print_table(title, ["Rate", "Input", "Online AuxIVA", *systems], rows)


def microphones(talk):
    def row(count):
        audio = soxr.resample(scenes.conversation("table", count, count).mixture, RATE, 48_000)
        audio, seconds = np.resize(audio, (60 * 48_000, count)), 60
        separate(audio[: 20 * 48_000], 48_000)  # with a second talker in it, so that all is compiled
        ours, whole = (warm_seconds(one, audio, 48_000) for one in (streamed, separate))
        rivals = (peers.timed_online_auxiva, peers.timed_ilrma) if count <= 4 else ()  # more would take them very long
        theirs, ilrma = [warm_seconds(one, audio, 48_000) for one in rivals] or (None, None)
        with tempfile.TemporaryDirectory() as folder:
            sf.write(file := Path(folder, "in.wav"), audio, 48_000)
            memory = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, file], text=True).split()[-1]
        live = f"{ours / seconds:.0%}" + (f" ({theirs / ours:.1f}x)" if theirs else "")
        return [count, live, f"{memory} MB", f"{whole:.1f} s" + (f" ({ilrma / whole:.0f}x)" if ilrma else "")]

    title = "A minute's conversation at 48 kHz: the share of a core, beside online AuxIVA; `separate`, beside ILRMA"
    print_table(title, ["Microphones", "Live", "Its peak memory", "`separate`"], map(row, (2, 4, 8)))


PEAK_MEMORY = """
import re, sys
from rtbss.cli.main import main
main(["replay", sys.argv[1], "--speed", "0"])
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


def blocks(talk):
    def cost(rate, frames):
        audio, separator = talk(rate, 60), Separator(rate)
        starts = range(0, len(audio), frames)
        return processor_seconds(lambda: sum(len(separator.process(audio[i : i + frames])) for i in starts)) / 0.06

    sizes = {"1 frame": 1, "16": 16, "256": 256, "4096": 4096, "A minute": 1 << 30}
    rows = ([kilohertz(rate), *(cost(rate, frames) for frames in sizes.values())] for rate in (16_000, 48_000))
    print_table("`process` by block, over a minute: processor ms for each second", ["Rate", *sizes], rows)


def watching(talk):
    def cost(rate, name):
        audio, separator, spent = talk(rate, SHORT), Separator(rate), []
        separator.process(audio[: 10 * rate])
        with unseen_console(separator) as console:
            for start in range(10 * rate, 12 * rate, rate // 10):
                separator.process(audio[start : start + rate // 10])
                time.sleep(0.1 * (name == "The console"))  # until it is due
                spent.append(processor_seconds(console.update if name == "The console" else separator.status))
        return 1000 * float(np.mean(spent))

    rows = ([name, *(cost(rate, name) for rate in RATES)] for name in ("`status()`", "The console"))
    print_table("Processor ms for each call, ten times a second", ["", *map(kilohertz, RATES)], rows)


def recordings(talk):
    def cell(rate, seconds):
        ours = warm_seconds(separate, talk(rate, seconds), rate)
        if rate * seconds > 4e6:  # ILRMA would take minutes
            return f"{ours:.2f}"
        return f"{ours:.2f} ({processor_seconds(peers.timed_ilrma, talk(rate, seconds), rate) / ours:.0f}x)"

    rows = ([f"{seconds} s", *(cell(rate, seconds) for rate in RATES)] for seconds in (5, SHORT, LONG))
    title = "`rtbss.separate`: processor seconds, and how many times as fast as ILRMA"
    print_table(title, ["Length", *map(kilohertz, RATES)], rows)


def wall_seconds(*arguments, **options):
    start = time.monotonic()
    subprocess.run([*RTBSS, *map(str, arguments)], check=True, capture_output=True, **options)
    return time.monotonic() - start


def commands(talk):
    def times(rate, seconds):
        with tempfile.TemporaryDirectory() as folder:
            audio, run = talk(rate, seconds), functools.partial(wall_seconds, cwd=folder)
            for name, columns in ("in", [0, 1]), ("a", [0]), ("b", [1]):
                sf.write(Path(folder, f"{name}.wav"), np.roll(audio[:, columns], rate * (name == "b"), 0), rate)
            return [
                run("replay", "in.wav", "--speed", 0, "-o", "out.wav"),
                run("pipe", "--rate", rate, input=(audio * 32_767).astype("<i2").tobytes()),
                run("separate", "in.wav"),
                run("separate", "in.wav", "--force", "--report"),
                run("mix", "a.wav", "b.wav", "-o", "mix.wav"),
                run("score", "out.wav", "--reference", "mix.reference.wav"),
            ]

    names = "`replay`", "`pipe`", "`separate`", "with `--report`", "`mix`", "`score`"
    rows = ([kilohertz(rate), f"{seconds} s", *times(rate, seconds)] for rate in RATES for seconds in (SHORT, LONG))
    print_table("Commands: seconds from start to exit", ["Rate", "Length", *names], rows)


def threads(talk):
    def wall(rate, workers, block):
        def run(audio):
            separator = Separator(rate)
            return sum(len(separator.process(audio[i : i + block])) for i in range(0, len(audio), block))

        start = time.monotonic()
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(run, [talk(rate, 60)] * 4))
        return time.monotonic() - start

    def gain(rate, block):
        return min(wall(rate, 1, block) for _ in range(2)) / min(wall(rate, 2, block) for _ in range(2))

    rows = ([kilohertz(rate), gain(rate, rate // 100), gain(rate, rate)] for rate in (16_000, 48_000))
    print_table("Separators in two threads: times as fast as in one", ["Rate", "10 ms blocks", "1 s blocks"], rows)


def silence(talk):
    speech, rate = talk(48_000, SHORT), 48_000
    decay = (speech[: 4 * rate] * np.geomspace(1, 1e-45, 4 * rate)[:, None]).astype(np.float32)

    four = soxr.resample(scenes.conversation("table", 4, 4).mixture, RATE, rate)

    def quantiles(audio):
        separator = Separator(rate, microphones=audio.shape[1])
        separator.process(speech if audio.shape[1] == 2 else four)
        with ThreadPoolExecutor(1) as thread:
            spent = thread.submit(SimulatedCard(separator).play, audio, 64, threading.Event()).result()
        return (1e6 * np.quantile(spent, [0.5, 0.99, 0.999])).tolist()

    inputs = {
        "Speech": speech[: 4 * rate],
        "Silence": np.zeros_like(decay),
        "A decay through the denormals": decay,
        "Four microphones": four[: 4 * rate],
    }
    rows = ([name, *quantiles(audio)] for name, audio in inputs.items())
    print_table("The callback at 48 kHz and 64 frames, in µs", ["Input", "Median", "p99", "p99.9"], rows)


def startup(talk):
    with tempfile.TemporaryDirectory() as folder, JackServer(Path(folder), 48_000) as server:
        server.environment["NUMBA_CACHE_DIR"] = folder
        studio, rows = server.studio(talk(48_000, 60)), [["`rtbss --help`", f"{wall_seconds('--help'):.2f} s"]]
        for name in "`live` to its first audio, on the first run ever", "`live` to its first audio":
            start, command = time.monotonic(), server.rtbss("live", "--device", "studio", "-o", "-", text=False)
            os.read(command.stdout.fileno(), 1)
            rows.append([name, f"{time.monotonic() - start:.2f} s"])
            command.terminate()
            command.communicate()
        for name in "on the first run ever", "":
            server.environment["NUMBA_CACHE_DIR"] = folder + "/other" * bool(name)
            command = server.rtbss("live", "--device", "studio", "-o", Path(folder, "out.wav"), "--force")
            wait_for(command.stdout.readline, 60)
            studio.play(25 if name else 50)
            status = Path(f"/proc/{command.pid}/status").read_text()
            peak, shared = (int(re.search(rf"{key}:\s*(\d+)", status)[1]) // 1024 for key in ("VmHWM", "RssShmem"))
            label = f"Peak memory of `live` at 48 kHz {name}".strip()
            rows.append([label, f"{peak - shared} MB, and {shared} MB that JACK shares with its clients"])
            command.terminate()
            command.communicate()
    print_table("Starting", ["What", "Measured"], rows)


SECTIONS = {
    one.__name__: one
    for one in (streams, microphones, blocks, watching, recordings, commands, threads, silence, startup)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; all by default")
    parser.add_argument("--data", type=Path, help="a folder laid out as benchmarks/corpus.py says")
    parser.add_argument("--seed", type=int, default=20)
    parser.add_argument("--rates", type=int, nargs="+", default=RATES, metavar="HZ")
    args = parser.parse_args()
    RATES[:] = args.rates
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        parser.error("set OPENBLAS_NUM_THREADS=1, or the peers are charged for idle threads")
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}")
    mixture = conversation(Corpus(args.data, args.seed), LONG)
    in_turns = np.concatenate(list(minutes(Corpus(args.data, args.seed), LONG // 60 + 1, RATE)))

    @functools.lru_cache(maxsize=2)
    def talk(rate, seconds, turns=False):
        return soxr.resample((in_turns if turns else mixture)[: seconds * RATE], RATE, rate)

    for name in args.sections or SECTIONS:
        SECTIONS[name](talk)


if __name__ == "__main__":
    main()
