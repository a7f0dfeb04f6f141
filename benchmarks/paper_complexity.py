"""De la Kethulle de Ryhove, Mukai, Sawada and Makino's table and figures."""

import importlib.util
import itertools

import numpy as np
import peers
from corpus import at_8_khz, new_figure, print_table, streamed
from scipy.signal import fftconvolve, welch

from rtbss.evaluation import scenes
from rtbss.evaluation.scores import score
from rtbss.methods.one_unit import SEGMENT_SECONDS, extract
from rtbss.recording.whole import fit_whole

RATE, SECONDS = 8000, 6
TABLE_2 = {"control-loop": "17.6 / -11.1", "unconstrained": "16.1 / -8.9"}
ILRMA_WINDOWS = 0.032, 0.064, 0.128, 0.256, 0.512  # seconds
LONGEST_DELAY = 8192  # frames, between a dry voice and an output. Our fit looks 4096 ahead
STREAM_SECONDS, STREAM_PAIRS = 25, 6


def through(filters, audio):
    return fftconvolve(audio.T, filters, axes=1).sum(0)


def measures(filters, scene, voices):
    """The paper's, for one output: SNR improvement over the first microphone, and SDR against the dry voice, which
    forgives a gain and a delay but no colouring or echo."""
    after = np.array([through(filters, scene.images[:, talker]).var() for talker in (0, 1)])
    gains = after / scene.images[:, :, 0].var(0)
    talker, output = int(after.argmax()), through(filters, scene.mixture)
    voice = voices[talker]
    match = fftconvolve(output, voice[::-1])[len(voice) - 1 :][:LONGEST_DELAY]
    share = (match**2).max() / ((voice**2).sum() * (output**2).sum())
    return 10 * np.log10(gains[talker] / gains[1 - talker]), 10 * np.log10(share / (1 - share))


def bss_eval(outputs, scene, part=slice(None)):
    """Mean SIR gain and SDR, against each talker at a microphone."""
    after, before = (score(audio[part], scene.images[part]) for audio in (outputs, scene.mixture))
    return after.sir.mean() - before.sir.mean(), after.sdr.mean()


def pair(figures):
    return "{:.1f} / {:.1f}".format(*np.reshape(figures, (-1, 2)).mean(0))


def reproduce(corpus, figures):
    seats, voices = corpus.paper_room(), list(map(at_8_khz, corpus.voices(SECONDS, 4)))
    orders = list(itertools.permutations(range(4), 2))
    talks = [[voices[first], voices[second]] for first, second in orders]
    mixes = [scenes.mix(list(map(scenes.image, talk, seats, strict=False)), None) for talk in talks]
    units = {name: [extract(mix.mixture, RATE, name) for mix in mixes] for name in TABLE_2}
    fits = [(whole.filters(), whole.timing.delay) for whole in (fit_whole(mix.mixture.T.copy(), RATE) for mix in mixes)]
    results = {name: list(map(measures, units[name], mixes, talks, strict=False)) for name in TABLE_2}
    ours = [[measures(row, mix, talk) for row in fit[0]] for fit, mix, talk in zip(fits, mixes, talks, strict=True)]
    print_table(
        "Complexity, Table 2: SNR improvement / SDR against the dry voice, in dB, as means over 12 ordered pairs",
        ["Normalization", "Paper", "As published, here", "Our `complexity` fit, here"],
        [[name, TABLE_2[name], pair(results[name]), pair(ours)] for name in TABLE_2],
    )
    print_table(
        "Complexity, Table 2 pair by pair",
        ["Voices", *TABLE_2, "Our `complexity` fit"],
        [
            [f"{a + 1}-{b + 1}", *(pair(results[name][i]) for name in TABLE_2), pair(ours[i])]
            for i, (a, b) in enumerate(orders)
        ],
    )
    outputs = [
        np.transpose([through(row, mix.mixture)[delay:][: len(mix.mixture)] for row in filters])
        for (filters, delay), mix in zip(fits, mixes, strict=True)
    ]
    rows = [["Our `complexity` fit", pair(list(map(bss_eval, outputs, mixes, strict=False)))]]
    for window in ILRMA_WINDOWS if importlib.util.find_spec("pyroomacoustics") else ():
        rows += [
            [f"ILRMA, {1000 * window:.0f} ms", pair([bss_eval(peers.ilrma(m.mixture, RATE, window), m) for m in mixes])]
        ]
    print_table(
        "The same pairs by BSS Eval: SIR gain / SDR in dB (ILRMA needs pyroomacoustics)",
        ["Method", "Both talkers"],
        rows,
    )
    in_the_stream(corpus, seats)
    draw(mixes[0], {name: units[name][0] for name in TABLE_2} | {"our fit": fits[0][0][0]}, figures)


def in_the_stream(corpus, seats):
    talks = [map(at_8_khz, corpus.voices(STREAM_SECONDS)) for _ in range(STREAM_PAIRS)]
    mixes = [scenes.mix(list(map(scenes.image, talk, seats, strict=False)), None) for talk in talks]
    print_table(
        f"In the stream, from 20 to {STREAM_SECONDS} s: SIR gain / SDR in dB",
        ["Method", "Both talkers"],
        [
            [
                f"`{method}`",
                pair([bss_eval(streamed(m.mixture, RATE, method=method), m, slice(20 * RATE, None)) for m in mixes]),
            ]
            for method in ("complexity-gradient", "complexity")
        ],
    )


def draw(scene, units, figures):
    figure, (density, spectra) = new_figure(2, 5)
    length = round(SEGMENT_SECONDS * RATE)
    y = through(units["control-loop"], scene.mixture)[: SECONDS * RATE].reshape(-1, length)
    residual = y[:, 1:] - y[:, :-1] * ((y[:, 1:] * y[:, :-1]).sum(1) / (y**2).sum(1))[:, None]
    spots = np.linspace(-5, 5, 101)
    density.hist((residual / residual.std(1, keepdims=True)).ravel(), spots, density=True, label="residual")
    density.plot(spots, np.exp(-np.sqrt(2) * abs(spots)) / np.sqrt(2), label="Laplacian")
    density.set(title="The residual's density, control loop", xlabel="δy / σ")
    signals = {"microphone": scene.mixture[:, 0]} | {name: through(unit, scene.mixture) for name, unit in units.items()}
    for name, signal in signals.items():
        hertz, power = welch(signal, RATE)
        spectra.plot(hertz, 10 * np.log10(power / power.mean()), label=name)
    spectra.set(title="Output spectra", xlabel="Hz", ylabel="dB")
    density.legend()
    spectra.legend()
    figure.savefig(figures / "complexity.png")
