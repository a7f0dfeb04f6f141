"""Long runs: memory must stay flat, quality must not fall, and talkers must keep their outputs.

    python benchmarks/soak.py [--live-minutes 30] [--api-hours 8] [--drift-hours 2]

The live run needs Linux, JACK and PortAudio. It records to a temporary file, with the console on a pseudo-terminal.
"""

import argparse
import os
import pty
import re
import signal
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import soundfile as sf

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from helpers import RATE, resampled, scores, seated, span, talk
from jack_server import JackServer

from rtbss import Separator
from rtbss.audio.devices import callbacks
from rtbss.audio.devices.bridge import QUEUE_SECONDS, Bridge
from rtbss.dsp.delays import arrival
from rtbss.evaluation import scenes
from rtbss.evaluation.scores import score
from rtbss.runtime import ring
from rtbss.runtime.pinned import Pinned

LOOP_SECONDS = 60
SCORED = 50, 60  # both talk, after a monologue by each
SEARCHED_SECONDS = 20  # to each side of where that is expected
LIVE_RATE, LIVE_PERIOD = 48_000, 256


def minute(number):
    """A minute of conversation. Its words differ from those of the minutes around it."""
    first = talk(0, LOOP_SECONDS, (0, 30), (45, 60), start=7 * (number % 5))
    second = talk(1, LOOP_SECONDS, (0, 15), (30, 60), start=11 * (number % 5))
    return scenes.mix([seated(first, "room", 0), seated(second, "room", 1)], seed=number)


def megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def report(name, results, memory):
    """Compares the second five minutes with the last five, which hold the same words."""
    sdr = np.array([result.sdr.mean() for result in results])
    swaps = np.count_nonzero(np.diff([result.outputs[0] for result in results]))
    early, late = slice(5, 10) if len(sdr) >= 15 else slice(0, 5), slice(-5, None)
    print(
        f"{name}: SDR {sdr[early].mean():.1f} dB early, {sdr[late].mean():.1f} dB at the end, {sdr.min():.1f} at worst"
    )
    print(f"{name}: {swaps} swaps; {memory[early].mean():.0f} MB early, {memory[late].mean():.0f} MB at the end")


def through_the_api(minutes, loops):
    separator, results, memory = Separator(RATE), [], []
    for number in range(minutes):
        truth = loops[number % len(loops)]
        outputs = separator.process(truth.mixture)[separator.latency_samples :]
        results.append(scores(truth, outputs, SCORED[0], SCORED[1] - 0.1))
        memory.append(megabytes(os.getpid()))
    report("API", results, np.array(memory))


def without_gaps(path):
    """A copy that lacks the silence put in for dropouts, and how many frames that was.

    This server waits for its source, so no speech was lost: a score across a gap would compare different moments.
    """
    copy, places = path.with_stem("joined"), []
    with sf.SoundFile(path) as file, sf.SoundFile(copy, "w", LIVE_RATE, 2, "FLOAT") as joined:
        for start in range(0, file.frames, LIVE_RATE):
            block = file.read(LIVE_RATE, "float32")
            joined.write(block[sounding := np.flatnonzero(block.any(1))])
            places += (start + sounding[[0, -1]]).tolist() if len(sounding) else []
        return copy, places[-1] + 1 - places[0] - joined.frames


def scored_minutes(file, minutes, loops):
    """Each minute is found anew, and one that is not found gives None."""
    first, last = SCORED[0], SCORED[1] - 0.5
    for number in range(minutes):
        truth = loops[number % len(loops)]
        file.seek((number * LOOP_SECONDS + first - SEARCHED_SECONDS) * LIVE_RATE)
        piece = resampled(file.read((2 * SEARCHED_SECONDS + 10) * LIVE_RATE), LIVE_RATE, RATE)
        lag = arrival(piece[:, 0], truth.mixture[span(first, last), 0])
        yield None if lag is None else score(piece[lag:][span(0, last - first)], truth.images[span(first, last)])


def live(minutes, loops):
    fast = [resampled(loop.mixture, RATE, LIVE_RATE) for loop in loops]
    audio = np.concatenate([fast[number % len(fast)] for number in range(minutes)])
    with tempfile.TemporaryDirectory() as name, JackServer(Path(name), LIVE_RATE, LIVE_PERIOD) as server:
        studio, (ours, theirs), screen, memory = server.studio(audio), pty.openpty(), [b""], []
        flags = "--device", "studio", "--output-device", "studio", "-o", Path(name, "out.wav")
        server.environment["TERM"] = "xterm"
        command = server.rtbss("live", *flags, stdin=theirs, stdout=theirs, stderr=theirs)

        def watch():
            while chunk := os.read(ours, 1 << 16):
                screen[0] = screen[0][-20_000:] + chunk

        threading.Thread(target=watch, daemon=True).start()
        for number in range(minutes):
            studio.play(LOOP_SECONDS * (number + 1))
            memory.append(megabytes(command.pid))
        command.send_signal(signal.SIGINT)
        command.wait()
        joined, silent = without_gaps(Path(name, "out.wav"))
        with sf.SoundFile(joined) as file:
            results = list(scored_minutes(file, minutes, loops))
    print(f"Live: {sum(result is None for result in results)} minutes were not found; {silent} silent frames cut")
    report("Live", [result for result in results if result is not None], np.array(memory))
    text = screen[0].decode(errors="replace")
    print("Live:", re.findall(r"Ran for .*", text)[-1].strip(), re.findall(r"late updates \d+", text)[-1])


def two_clocks(hours, ppm):
    """The bridge and the real playback callback, on simulated clocks that differ by `ppm`."""
    rate, block = 44_100, 512
    source, playback = (
        ring.new_ring(LIVE_RATE, 2),
        callbacks.new_playback(callbacks.routing([0, 1], 2, 2), QUEUE_SECONDS * rate),
    )
    bridge, pinned, (heard, played) = (
        Bridge(source, LIVE_RATE, playback, rate),
        Pinned(playback),
        np.zeros((2, block, 2), "f"),
    )
    play, delays = callbacks.without_gil(callbacks.playback_callback()), []
    for call in range(round(hours * 3600 * rate / block)):
        while source.written[0] < call * block / rate * LIVE_RATE * (1 + ppm / 1e6):
            ring.append(source, heard[:LIVE_PERIOD])
        bridge.carry()
        delays.append(1000 * bridge.queued_seconds)
        play(0, played.ctypes.data, block, 0, 0, pinned.address)
    minute = round(60 * rate / block)
    early, late = np.mean(delays[minute : 2 * minute]), np.mean(delays[-minute:])
    print(f"{ppm:+} ppm: {playback.dropouts[0]} dropouts; {early:.1f} ms queued early, {late:.1f} ms at the end")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--live-minutes", type=int, default=30)
    parser.add_argument("--api-hours", type=float, default=8)
    parser.add_argument("--drift-hours", type=float, default=2)
    args, loops = parser.parse_args(), [minute(number) for number in range(5)]
    if args.api_hours:
        through_the_api(round(args.api_hours * 60), loops)
    for ppm in (-200, 200) if args.drift_hours else ():
        two_clocks(args.drift_hours, ppm)
    if args.live_minutes:
        live(args.live_minutes, loops)


if __name__ == "__main__":
    main()
