"""De Leon and Ma's tables and figures."""

import numpy as np
from corpus import RATE, new_figure, print_table

from rtbss import Separator

PAIRS, SECONDS, READINGS_A_SECOND = 50, 10, 50
OTHER_MATRICES = 9
DISTINCT_DB = 20
NAMES = {"none": "Unnormalized", "l2": "ℓ2", "frobenius": "Frobenius"}
TABLE_1 = {"none": "35 / 5, 2%, 8 s", "l2": "38 / 26, 78%, 4 s", "frobenius": "37 / 25, 74%, 4 s"}
TABLE_2 = {
    "none": {60: "36 / 5", 40: "35 / 5", 20: "22 / 4", 0: "12 / -9"},
    "l2": {60: "38 / 25", 40: "29 / 14", 20: "19 / 5", 0: "7 / 0"},
    "frobenius": {60: "37 / 25", 40: "31 / 15", 20: "19 / 5", 0: "5 / 0"},
}


def learning_curve(voices, matrix, noise_db=None, **options):
    """The paper's SIR (readings, 2): the ratio within each row of WA. The better row comes first, and the other
    is negative while it holds the same talker."""
    mixture = np.transpose(voices) @ matrix.T
    if noise_db is not None:
        mixture += np.random.default_rng(0).standard_normal(mixture.shape) * mixture.std() * 10 ** (-noise_db / 20)
    separator, products = Separator(RATE, "kma", **options), []
    for block in np.split(mixture.astype(np.float32), SECONDS * READINGS_A_SECOND):
        separator.process(block)
        products.append(separator.processor.state.kma.weights @ matrix)  # status() would measure more
    ratios = 20 * np.diff(np.log10(np.abs(products) + 1e-12))[..., 0]
    better = abs(ratios.mean(0)).argmax()
    return ratios[:, [better, 1 - better]] * [1, -1] * np.sign(ratios[:, better].mean())


def experiment(pairs, matrix, noise_db=None, **options):
    return np.array([learning_curve(voices, matrix, noise_db, **options) for voices in pairs])


def mean_sir(curves):
    return "{:.0f} / {:.0f}".format(*curves.mean((0, 1)))


def summary(curves):
    """Mean SIRs, the share with distinct sources, and the median time until both rows first pass 20 dB."""
    both = curves.min(2) > DISTINCT_DB
    seconds = np.median(np.where(both.any(1), (both.argmax(1) + 1) / READINGS_A_SECOND, np.inf))
    distinct = (curves.mean(1).min(1) > DISTINCT_DB).mean()
    return f"{mean_sir(curves)}, {distinct:.0%}, {f'{seconds:.1f} s' if np.isfinite(seconds) else 'never'}"


def reproduce(corpus, figures):
    matrix, pairs = corpus.gains(), [corpus.voices(SECONDS) for _ in range(PAIRS)]
    header, presets = ["Paper", "As published, here", "Our default, here"], ("paper", "default")
    curves = {
        (norm, preset): experiment(pairs, matrix, norm=norm, preset=preset) for norm in NAMES for preset in presets
    }
    print_table(
        f"KMA, Table 1: mean SIR in dB, pairs with distinct sources, time to 20 dB. A = {matrix.round(2).tolist()}",
        ["Norm", *header],
        [[NAMES[norm], TABLE_1[norm], *(summary(curves[norm, preset]) for preset in presets)] for norm in NAMES],
    )
    print_table(
        "KMA, the ℓ2 row of Table 1 for other random matrices",
        ["A", *header[1:]],
        (
            [other.round(2).tolist(), *(summary(experiment(pairs, other, preset=preset)) for preset in presets)]
            for other in [corpus.gains() for _ in range(OTHER_MATRICES)]
        ),
    )
    print_table(
        "KMA, Table 2: mean SIR in dB with white noise",
        ["Norm", "Mixture to noise", *header],
        (
            [NAMES[norm], f"{noise} dB", printed]
            + [mean_sir(experiment(pairs, matrix, noise, norm=norm, preset=preset)) for preset in presets]
            for norm, rows in TABLE_2.items()
            for noise, printed in rows.items()
        ),
    )
    draw(curves, np.transpose(pairs[0]) @ matrix.T, figures)


def draw(curves, mixture, figures):
    figure, axes = new_figure(4, 3.2)
    times = np.arange(1, SECONDS * READINGS_A_SECOND + 1) / READINGS_A_SECOND
    for axis, (norm, name) in zip(axes, NAMES.items(), strict=False):
        for preset, colour, label in ("paper", "C0", "as published"), ("default", "C1", "our default"):
            median = np.median(curves[norm, preset], 0)
            axis.plot(times, median[:, 0], colour, label=label)
            axis.plot(times, median[:, 1], colour, linestyle=":")
        axis.set(
            title=f"{name}: median of {PAIRS} pairs", xlabel="seconds", ylabel="SIR of each row, dB", ylim=(-60, 75)
        )
    axes[0].legend()
    grid, angles = np.linspace(-1, 1, 200), np.linspace(0, np.pi, 361)
    outputs = (mixture @ [np.cos(angle), np.sin(angle)] for angle in angles)
    kurtosis = [(y**4).mean() / (y**2).mean() ** 2 for y in outputs]  # it depends on a row's direction alone
    ridges = axes[3].pcolormesh(grid, grid, np.interp(np.arctan2(grid[:, None], grid) % np.pi, angles, kurtosis))
    axes[3].set(title="Kurtosis ridges", xlabel="$W_{i1}$", ylabel="$W_{i2}$")
    figure.colorbar(ridges)
    figure.savefig(figures / "kma.png")
