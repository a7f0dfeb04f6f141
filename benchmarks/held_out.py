"""Makes a folder for `--data` whose talkers and rooms have tuned and trained nothing. Use it for reporting alone.

    python benchmarks/held_out.py DIR

The eight talkers are studio recordings in six Debian packages, which apt-get fetches: Asterisk's prompts (CC BY and
CC BY-SA 3.0) in English, French, Italian and Russian, and the two leads of Fish Fillets (GPL 2) in Czech and Dutch.
The rooms are simulated. It needs `pip install pyroomacoustics`.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import av
import numpy as np
import pyroomacoustics as pra
import soundfile as sf
from corpus import RATE

SECONDS, ROOMS = 70, 8
TALKERS = {  # the package, and the talker's files in it
    **{code: (f"asterisk-core-sounds-{code}-g722", f"sounds/{code}_*/*.g722") for code in ("en", "fr", "it", "ru")},
    **{f"{code}-{who}": (f"fillets-ng-data-{code}", f"{code}/*-{who}-*.ogg") for code in ("cs", "nl") for who in "mv"},
}


def decoded(path):
    with av.open(path) as file:
        resampler = av.AudioResampler("flt", "mono", RATE)
        return np.hstack([one.to_ndarray()[0] for frame in file.decode(audio=0) for one in resampler.resample(frame)])


def speech(paths):
    """Sentences of 3 to 10 s, one after the other."""
    joined = np.zeros(0)
    for sentence in map(decoded, paths):
        if 3 < len(sentence) / RATE < 10:
            joined = np.append(joined, 0.05 * sentence / sentence.std())
        if len(joined) > SECONDS * RATE:
            return joined
    raise SystemExit("a package has too little speech")


def seats(rng, close):
    """Three seats, each as (taps, 2). They share a pair, or with `close` the first two have a microphone each."""
    size, rt60 = rng.uniform((4.5, 4, 2.5), (8, 6, 3.2)), rng.uniform(0.25, 0.6)
    absorption, order = pra.inverse_sabine(rt60, size)
    room = pra.ShoeBox(size, fs=RATE, materials=pra.Material(absorption), max_order=min(order, 40))
    centre, apart = (
        size * rng.uniform((0.4, 0.35, 0.38), (0.6, 0.45, 0.45)),
        rng.uniform(*((0.6, 1.6) if close else (0.05, 0.2))),
    )
    microphones = centre + np.outer([-0.5, 0.5], [apart, 0, 0])
    room.add_microphone_array(microphones.T)
    for k, angle in enumerate(np.radians(rng.uniform(-15, 15, 3) + np.array([140, 40, 90]))):
        origin, distance = (
            (microphones[k], rng.uniform(0.15, 0.3)) if close and k < 2 else (centre, rng.uniform(0.7, 1.4))
        )
        room.add_source(origin + distance * np.array([np.cos(angle), np.sin(angle), 0.15]))
    room.compute_rir()
    taps = min(len(response) for microphone in room.rir for response in microphone)
    return [np.transpose([microphone[k][:taps] for microphone in room.rir]) for k in range(3)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder, rng = parser.parse_args().folder, np.random.default_rng(2027)
    (folder / "speech").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["apt-get", "download", *{package for package, _ in TALKERS.values()}], cwd=scratch, check=True)
        for package in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, scratch], check=True)
        for name, (_, pattern) in TALKERS.items():
            sf.write(folder / "speech" / f"{name}.flac", speech(sorted(Path(scratch).rglob(pattern))), RATE)
    for kind in "rooms", "close":
        for number in range(ROOMS):
            (room := folder / kind / str(number)).mkdir(parents=True)
            for k, response in enumerate(seats(rng, kind == "close")):
                sf.write(room / f"{k}.wav", response, RATE, "FLOAT")


if __name__ == "__main__":
    main()
