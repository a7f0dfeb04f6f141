"""Constant overlap: rtbss live and its peers on the same scenes, in one run.

    python benchmarks/quality.py [--data DIR] [--figures DIR] [--seed N]

It needs `pip install ".[plot]" pyroomacoustics oobss`.
"""

import argparse
from pathlib import Path

import numpy as np
import peers
import pyroomacoustics as pra
from corpus import RATE, Corpus, during, new_figure, print_table, streamed

from rtbss import Separator
from rtbss.evaluation.scenes import LEVEL, convolved, image, mix
from rtbss.evaluation.scores import score
from rtbss.evaluation.truth import energies, sir_db

SYSTEMS = {
    "Microphones": lambda mixture, rate: mixture,
    "Online AuxIVA": peers.online_auxiva,
    "Offline AuxIVA": peers.auxiva,
    "Offline ILRMA": peers.ilrma,
    "rtbss, 4 ms": streamed,
    "rtbss, plain filters": lambda mixture, rate: streamed(mixture, rate, suppress=False),
}
FIRST_WINDOWS = {"Online AuxIVA": 0.512, "Offline AuxIVA": 1.024, "Offline ILRMA": 0.512}  # of the search, in seconds
LATENCIES_MS = 0, 1, 4, 16, 64, 200
HARD_ROOMS = (0.3, 1.0), (0.4, 2.0), (0.5, 0.04), (0.7, 0.15), (0.8, 0.5), (1.0, 0.1)  # RT60 in s, spacing in m
SWAY_METRES, SWAY_SECONDS, SWAY_SPOTS = 0.03, (3.1, 4.3), 13  # to each side; each head's period


def span(start, stop):
    return slice(round(start * RATE), round(stop * RATE))


def simulated(rt60, spacing, seats):
    """Responses for `seats`, in metres from the microphones' centre."""
    size, centre = (6.5, 5.2, 2.9), np.array([3.4, 2.2, 1.3])
    absorption, order = pra.inverse_sabine(rt60, size)
    room = pra.ShoeBox(size, fs=RATE, materials=pra.Material(absorption), max_order=min(order, 60))
    room.add_microphone_array((centre + np.outer([-0.5, 0.5], [spacing, 0, 0])).T)
    for seat in seats:
        room.add_source(centre + seat)
    room.compute_rir()
    length = min(len(response) for microphone in room.rir for response in microphone)
    return [np.transpose([microphone[seat][:length] for microphone in room.rir]) for seat in range(len(seats))]


def swaying(voice, spots, period):
    """A head that moves to and fro, through responses close enough to be blended."""
    place = (len(spots) - 1) * (1 + np.sin(2 * np.pi * np.arange(len(voice)) / RATE / period)) / 2
    heard = sum(convolved(voice * (1 - abs(place - i)).clip(0), response) for i, response in enumerate(spots))
    return heard * LEVEL / heard.std(0).max()


def suites(corpus):
    """Name: scenes, and the seconds that are scored."""

    def overlapping(rooms, second_db=0, snr_db=45):
        pairs = [list(map(image, corpus.voices(20), seats, strict=False)) for seats in rooms]
        return [mix([first, second * 10 ** (second_db / 20)], snr_db) for first, second in pairs]

    def moved(seats):
        still, mover = corpus.voices(20)
        both_seats = image(during(mover, (0, 12)), seats[1]) + image(during(mover, (12, 20)), seats[2])
        return mix([image(still, seats[0]), both_seats])

    def turns(seats):
        first, second = corpus.voices(45)
        return mix(
            [image(during(first, (0, 6), (11, 45)), seats[0]), image(during(second, (6, 16), (41, 45)), seats[1])]
        )

    places, rooms = np.array([[-0.6, 0.7, 0.1], [0.7, 0.55, 0.15]]), corpus.rooms()[::2]
    sway = np.outer(np.linspace(-1, 1, SWAY_SPOTS), [0.8 * SWAY_METRES, 0.6 * SWAY_METRES, 0])
    heads = [
        [simulated(0.3, 0.1, seat + sway) for seat in places],
        [simulated(0.3, 1, np.add(sway, [x, 0.25, 0.05])) for x in (-0.5, 0.5)],
    ]
    return {
        "Rooms": (overlapping(rooms), span(10, 20)),
        "A microphone each": (overlapping(corpus.rooms(close=True), snr_db=55), span(10, 20)),
        "One talker 10 dB down, hiss 20 dB down": (overlapping(rooms, -10, 20), span(10, 20)),
        "Hard rooms": (overlapping([simulated(*room, places) for room in HARD_ROOMS]), span(10, 20)),
        "3 to 7 s after a move": ([moved(seats) for seats in rooms if len(seats) > 2], span(15, 19)),
        "After a 25 s monologue": (list(map(turns, rooms[::2])), span(41, 45)),
        **{
            f"Heads sway ±3 cm, {name}": (
                [mix(list(map(swaying, corpus.voices(20), spots, SWAY_SECONDS, strict=False))) for _ in range(3)],
                span(10, 20),
            )
            for name, spots in zip(("microphones 10 cm apart", "a microphone each"), heads, strict=True)
        },
    }


def mean_scores(outputs, scenes, part):
    found = [score(output[part], scene.images[part]) for output, scene in zip(outputs, scenes, strict=True)]
    return np.mean([one.sdr for one in found]), np.mean([one.sir for one in found])


def meter_errors(scene):
    """The blind SIR less the true one, for each 4 s from 4 s on."""
    separator, history = Separator(RATE), []
    for start in range(0, len(scene.mixture), RATE // 2):
        separator.process(scene.mixture[start : start + RATE // 2])
        status = separator.status()
        history.append(energies(status.filters, scene.images, start, start + RATE // 2))
        if len(history) % 8 == 0 and len(history) > 8 and None not in status.sir_db:
            yield np.subtract(status.sir_db, sir_db(sum(history[-8:])))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder laid out as benchmarks/corpus.py says")
    parser.add_argument("--figures", type=Path, default=Path("build/figures"))
    parser.add_argument("--seed", type=int, default=20)
    args = parser.parse_args()
    cases = suites(Corpus(args.data, args.seed))
    outputs = {}

    def cell(case, name):
        scenes, part = cases[case]

        def figures(*window):
            found = [SYSTEMS[name](scene.mixture, RATE, *window) for scene in scenes]
            return *mean_scores(found, scenes, part), found

        first = FIRST_WINDOWS.get(name)
        (sdr, sir, outputs[case, name]), window = peers.at_best_window(figures, first) if first else (figures(), None)
        return f"{sdr:.1f} / {sir:.1f}" + (f" at {1000 * window:.0f} ms" if window else "")

    rows = ([case, *(cell(case, name) for name in SYSTEMS)] for case in cases)
    print_table("SDR / SIR in dB", ["Scenes", *SYSTEMS], rows)
    idle = {
        name: [np.ptp(10 * np.log10(y[span(26, 41)].var(0))) for y in outputs["After a 25 s monologue", name]]
        for name in SYSTEMS
    }
    print_table(
        "The idle output in a monologue",
        ["", *SYSTEMS],
        [["dB down", *(float(np.mean(idle[name])) for name in SYSTEMS)]],
    )
    errors = {
        case: np.abs([error for scene in cases[case][0] for error in meter_errors(scene)]) for case in list(cases)[:4]
    }
    errors["All"] = np.concatenate(list(errors.values()))
    print_table(
        "Median error of the blind SIR in dB", list(errors), [[float(np.median(error)) for error in errors.values()]]
    )

    figure, (learning, trade) = new_figure(2, 5)
    rooms, settled = cases["Rooms"]
    for name in list(SYSTEMS)[:5]:
        sdr = [mean_scores(outputs["Rooms", name], rooms, span(end - 2, end))[0] for end in range(2, 21, 2)]
        learning.plot(range(1, 20, 2), sdr, label=name)
    learning.set(title="Rooms, from the start", xlabel="seconds", ylabel="SDR, dB")
    learning.legend()
    sdr = [
        float(mean_scores([streamed(s.mixture, RATE, latency_ms=ms) for s in rooms], rooms, settled)[0])
        for ms in LATENCIES_MS
    ]
    print_table("SDR in rooms by latency", [f"{ms} ms" for ms in LATENCIES_MS], [sdr])
    trade.plot(list(map(str, LATENCIES_MS)), sdr, "C3o-")
    trade.set(title="What latency buys", xlabel="latency_ms", ylabel="SDR, dB")
    args.figures.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.figures / "quality.png")


if __name__ == "__main__":
    main()
