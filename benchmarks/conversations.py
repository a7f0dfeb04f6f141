"""Conversations: people take turns, interrupt, nod along and move. Scored from the first sample.

    python benchmarks/conversations.py [--data DIR] [--seed N] [peers] [harder] [turns] [profiles]

Nothing here is shared with the scenes that train the detector. It needs `pip install pyroomacoustics oobss`.
"""

import argparse
import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np
import peers
import pyroomacoustics as pra
import soxr
from corpus import RATE, Corpus, print_table, streamed
from scipy.ndimage import binary_dilation
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter

from rtbss import Separator, separate
from rtbss.evaluation.scenes import LEVEL, convolved

SECONDS = 45
FRAME_SECONDS = 0.025
TURN_SCENES = "A microphone each", "4 people, a microphone each", "A shared pair", "A fan 20 dB down"
OURS = {
    "rtbss, plain filters": functools.partial(streamed, suppress=False),
    "rtbss, 4 ms": streamed,
    "`separate`": separate,
}
PEERS = {  # and the window from which the search starts
    "Online AuxIVA": (functools.partial(peers.online_auxiva, forget=0.99), 0.512),
    "Offline ILRMA": (peers.ilrma, 1.024),
    "Offline AuxIVA": (peers.auxiva, 2.048),
}
PLAIN_SCENES = "A microphone each", "An interview, leaning back 20 cm", "A shared pair"


def script(rng, lengths):
    """(talkers, frames): gains for voices whose turns last about `lengths` seconds, and often run into each other."""
    count = len(lengths)
    times, gains, now, k = np.arange(SECONDS * RATE) / RATE, np.zeros((count, SECONDS * RATE)), 0.5, rng.integers(count)

    def say(who, start, seconds, gain):
        gains[who] = np.maximum(
            gains[who], gain * (np.minimum(times - start, start + seconds - times) / 0.03).clip(0, 1)
        )

    while now < SECONDS:
        seconds = lengths[k] * rng.uniform(0.4, 1.6)
        say(k, now, seconds, rng.uniform(0.7, 1.3))
        for start in np.arange(now + 3, now + seconds - 1, 6):
            say((k - 1) % count, start, 0.5, 0.4)
        now, k = now + seconds + rng.uniform(-0.7, 0.7), (k + 1) % count
    return gains


def table(rng, reach):
    """For each of two talkers with a microphone each: responses at places 1 cm apart, `reach` metres in all."""
    size, rt60 = rng.uniform((4, 3.5, 2.5), (7, 5, 3)), rng.uniform(0.3, 0.6)
    absorption, order = pra.inverse_sabine(rt60, size)
    room = pra.ShoeBox(size, fs=RATE, materials=pra.Material(absorption), max_order=min(order, 25))
    centre, across, steps = size * (0.5, 0.45, 0.4), rng.uniform(0.35, 0.7), np.arange(0, reach, 0.01)
    room.add_microphone_array(np.transpose([centre + np.array([side * across, 0, 0]) for side in (-1, 1)]))
    for side in -1, 1:
        mouth = centre + np.array([side * (across + rng.uniform(0.08, 0.2)), rng.normal(0, 0.04), 0.1])
        for step in steps:
            room.add_source(mouth + step * np.array([0.9 * side, 0.4, 0.1]))
    return _responses(room, 2)


def round_table(rng, talkers, reach=0.05):
    """The same for more talkers."""
    size, rt60 = rng.uniform((4.5, 4, 2.5), (7, 5, 3)), rng.uniform(0.3, 0.5)
    absorption, order = pra.inverse_sabine(rt60, size)
    room = pra.ShoeBox(size, fs=RATE, materials=pra.Material(absorption), max_order=min(order, 20))
    angles, steps = 2 * np.pi * (np.arange(talkers) + rng.random()) / talkers, np.arange(0, reach, 0.01)
    ways = np.transpose([np.cos(angles), np.sin(angles), 0 * angles])
    microphones = size * (0.5, 0.47, 0.4) + ways * (0.3 + 0.09 * talkers)
    room.add_microphone_array(microphones.T)
    for microphone, way in zip(microphones, ways, strict=True):
        mouth = microphone + way * rng.uniform(0.08, 0.2) + (0, 0, 0.1)
        for step in steps:
            room.add_source(mouth + step * way)
    return _responses(room, talkers)


def _responses(room, talkers):
    room.compute_rir()
    taps = min(len(response) for microphone in room.rir for response in microphone)
    responses = np.array([[response[:taps] for response in microphone] for microphone in room.rir])
    return responses.transpose(1, 2, 0).reshape(talkers, -1, taps, len(responses))


def moving(rng, voice, places):
    """(frames, microphones), while the head drifts to and fro."""
    times = np.arange(len(voice)) / RATE
    path = sum(np.sin(2 * np.pi * (times / rng.uniform(*periods) + rng.random())) for periods in ((3, 6), (11, 25)))
    path = (path + 2) / 4 * (len(places) - 1)
    return sum(convolved(voice * (1 - abs(path - i)).clip(0), response) for i, response in enumerate(places))


def scene(corpus, seats, lengths=(4, 4), second_db=0, rate=RATE, added=0, compressed=False):
    """The mixture, the images (frames, talkers, microphones), and their rate."""
    rng, images = corpus.rng, []
    for voice, gain, places, decibels in zip(
        corpus.voices(SECONDS, len(seats)), script(rng, lengths), seats, np.eye(len(seats))[1] * second_db, strict=True
    ):
        heard = moving(rng, voice * gain, places)
        images.append(heard * LEVEL * 10 ** (decibels / 20) / heard[gain > 0].std(0).max())
    tone = lfilter([0.3], [1, -0.95], rng.standard_normal(images[0].shape), axis=0) * LEVEL * 10 ** (-48 / 20)
    parts = np.stack([*images, tone + added], 1)
    if compressed:  # 4:1 on each track, from 10 dB under the speech
        envelope = lfilter([0.002], [1, -0.998], parts.sum(1) ** 2, axis=0)
        parts *= np.maximum(envelope / (0.1 * LEVEL**2), 1)[:, None] ** -0.375
    parts = soxr.resample(parts.reshape(len(parts), -1), RATE, rate).reshape(-1, *parts.shape[1:])
    hiss = rng.standard_normal((len(parts), parts.shape[2])) * LEVEL * 10 ** (-55 / 20)
    return (parts.sum(1) + hiss).astype(np.float32), parts[:, :-1], rate


def suites(corpus):
    rng = corpus.rng
    tables, restless = ([table(rng, reach) for _ in range(count)] for reach, count in ((0.08, 4), (0.2, 3)))
    pairs = [[[seat] for seat in seats[:2]] for seats in corpus.rooms()[::2]]

    def afar(sound, decibels):
        echo = rng.standard_normal((RATE // 2, 2)) * np.exp(-np.arange(RATE // 2) / 1200)[:, None]
        heard = convolved(sound, echo)
        return heard * LEVEL * 10 ** (decibels / 20) / heard.std()

    def fan():
        return afar(lfilter([1], [1, -0.9], rng.standard_normal(SECONDS * RATE)), -20)

    mixed = tables[:2] + pairs[::3]
    return {
        "A microphone each": [scene(corpus, seats) for seats in tables],
        "A microphone each, at 48 kHz": [scene(corpus, seats, rate=48_000) for seats in tables],
        "An interview, leaning back 20 cm": [scene(corpus, seats, (3, 16)) for seats in restless],
        "A guest 15 dB quieter": [scene(corpus, seats, second_db=-15) for seats in tables],
        "A compressor on each track": [scene(corpus, seats, compressed=True) for seats in tables],
        "A shared pair": [scene(corpus, seats) for seats in pairs],
        "A shared pair at 48 kHz": [scene(corpus, seats, rate=48_000) for seats in pairs],
        "A fan 20 dB down": [scene(corpus, seats, added=fan()) for seats in mixed],
        "A far voice 22 dB down": [
            scene(corpus, seats, added=afar(*corpus.voices(SECONDS, 1), -22)) for seats in mixed
        ],
        **{
            f"{count} people, a microphone each": [
                scene(corpus, round_table(rng, count), [12 / count + 1] * count) for _ in range(2)
            ]
            for count in (3, 4, 6, 8)
        },
    }


def pairing(outputs, images):
    """The SI-SDRs (talkers, microphones, outputs), and each talker's output."""
    products = np.einsum("ntm,no->tmo", images, outputs) ** 2
    fits = products / (np.square(images).sum(0)[..., None] * np.square(outputs, dtype=float).sum(0) + 1e-30)
    ratios = 10 * np.log10(fits / (1 - fits) + 1e-12)
    return ratios, linear_sum_assignment(ratios.max(1), maximize=True)[1]


def measures(outputs, images, rate):
    """SI-SDR and leak in dB, and the share of speech that is cut, in %. Each talker has their best microphone."""
    ratios, order = pairing(outputs, images)

    def powers(signal):
        size = round(FRAME_SECONDS * rate)
        return np.square(signal[: len(signal) // size * size]).reshape(-1, size).mean(1)

    true = [powers(images[:, k, ratios[k, :, order[k]].argmax()]) for k in range(len(order))]
    speaks = [power > 0.01 * np.quantile(power, 0.99) for power in true]
    rows = []
    for k, found in enumerate(powers(outputs[:, output]) for output in order):
        idle = np.any(speaks, 0) & ~binary_dilation(true[k] > 1e-4 * true[k].max(), iterations=10)
        leak = 10 * np.log10(found[speaks[k]].mean() / found[idle].mean())
        rows.append([ratios[k, :, order[k]].max(), leak, 100 * np.mean(found[speaks[k]] < true[k][speaks[k]] / 4)])
    return np.mean(rows, 0)


def turn_figures(scenes):
    """Speech within 20 dB of a talker's peak must be in a turn, and what is over 0.5 s from any sound of theirs not."""
    errors, delays = [], []
    for mixture, images, rate in scenes:
        size = round(FRAME_SECONDS * rate)
        powers = np.square(images).reshape(-1, size, *images.shape[1:]).mean(1).max(2).T
        loud, times = powers > 0.01 * np.quantile(powers, 0.99, 1, keepdims=True), np.arange(len(powers[0])) + 0.5
        near = np.array([binary_dilation(power > 3e-5 * power.max(), iterations=20) for power in powers])
        *live, told = live_turns(mixture, rate)
        for outputs, turns in separate(mixture, rate, return_turns=True), live:
            said, order = np.zeros_like(loud), pairing(outputs, images)[1].tolist()
            for output, start, end in turns:
                said[order.index(output)] |= (start <= times * FRAME_SECONDS) & (times * FRAME_SECONDS < end)
            errors.append(((loud & ~said).sum() + (said & ~near).sum()) / loud.sum())
        for k, frame in np.argwhere(loud):
            if not loud[k, max(frame - 30, 0) : frame].any():  # after a pause of 0.75 s
                onset = frame * FRAME_SECONDS
                heard = (
                    at for (output, _, end), at in zip(turns, told, strict=True) if output == order[k] and end > onset
                )
                delays.append(max(min(heard, default=np.inf) - onset, 0))
    whole, live = np.reshape(errors, (-1, 2)).mean(0)
    return f"{whole:.1%}", f"{live:.1%}", round(1000 * np.median(delays)), f"{np.mean(np.less_equal(delays, 0.1)):.0%}"


def live_turns(mixture, rate):
    """The outputs, the turns, and when each was reported."""
    separator, outputs, turns, told, open_turns = Separator(rate, microphones=mixture.shape[1]), [], [], [], {}
    for start in range(0, len(mixture), rate // 100):
        outputs.append(separator.process(mixture[start : start + rate // 100]))
        for event in separator.events():
            seconds = (event.sample - separator.latency_samples) / rate
            if event.kind == "start":
                turns.append(open_turns.setdefault(event.output, [event.output, seconds, np.inf]))
                told.append(start / rate + 0.01)
            elif event.kind == "stop":
                open_turns.pop(event.output)[2] = seconds
    return np.concatenate([*outputs, separator.flush()])[separator.latency_samples :], turns, told


def profile_rows(corpus):
    """Other people come, after one conversation."""
    rooms, found = corpus.rooms()[::2], []
    for seats, elsewhere in zip(rooms, rooms[1:] + rooms[:1], strict=True):
        before, same, other = (scene(corpus, [[seat] for seat in one[:2]]) for one in (seats, seats, elsewhere))
        with tempfile.TemporaryDirectory() as folder:
            running, profile = Separator(RATE), Path(folder, "profile")
            running.process(before[0])
            running.save(profile)
            going_on = running.process(same[0])[running.latency_samples :]
            runs = [
                streamed(one[0][: 21 * RATE], RATE, profile=path) for one in (same, other) for path in (None, profile)
            ]
        parts = [(same, slice(20 * RATE))] * 3 + [(other, slice(3 * RATE, 20 * RATE))] * 2
        tracks = zip([*runs[:2], going_on, *runs[2:]], parts, strict=True)
        found.append([measures(outputs[part], one[1][part], RATE)[0] for outputs, (one, part) in tracks])
    means = np.mean(found, 0).tolist()
    return [["The same, seconds 0 to 20", *means[:3]], ["Another room, seconds 3 to 20", *means[3:], ""]]


def row(name, scenes, rivals):
    def figures(run, *settings):
        return np.mean([measures(run(mixture, rate, *settings), images, rate) for mixture, images, rate in scenes], 0)

    def cell(found, window=None):
        return "{:.1f} / {:.0f} / {:.1f}".format(*found) + (f" at {1000 * window:.0f} ms" if window else "")

    searched = (peers.at_best_window(functools.partial(figures, run), first) for run, first in map(PEERS.get, rivals))
    few = scenes[0][0].shape[1] <= 4  # their time grows too fast for more
    return [
        name,
        *(cell(figures(run)) for run in (lambda mixture, rate: mixture, peers.automixer)),
        *(itertools.starmap(cell, searched) if few else [""] * len(rivals)),
        *(cell(figures(run)) for run in OURS.values()),
    ]


def main():
    sections = ["peers", "harder", "turns", "profiles"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", choices=sections, help="all by default")
    parser.add_argument("--data", type=Path, help="a folder laid out as benchmarks/corpus.py says")
    parser.add_argument("--seed", type=int, default=20)
    args = parser.parse_args()
    made, sections = suites(Corpus(args.data, args.seed)), args.sections or sections
    harder = [name for name in made if name not in PLAIN_SCENES]
    for section, names, rivals in ("peers", PLAIN_SCENES, list(PEERS)), ("harder", harder, ["Offline AuxIVA"]):
        if section in sections:
            header = ["Scenes", "Microphones", "Automixer", *rivals, *OURS]
            print_table(
                "SI-SDR in dB / leak in dB / cut in %", header, (row(name, made[name], rivals) for name in names)
            )
    if "turns" in sections:
        rows = ([name, *turn_figures(made[name])] for name in TURN_SCENES)
        header = ["Scenes", "Whole", "Live", "Median delay of a start, ms", "Starts within 100 ms"]
        print_table("Missed and false speech, as a share of the time spoken", header, rows)
    if "profiles" in sections:
        header = ["Seats", "A fresh start", "With a profile", "A stream that ran on"]
        print_table("SI-SDR in dB, on shared pairs", header, profile_rows(Corpus(args.data, args.seed)))


if __name__ == "__main__":
    main()
