"""Seeded random use and damage. Nothing may crash, hang or give a sample that is not finite.

STRESS_SEEDS=200 runs far more of it.
"""

import contextlib
import io
import os
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, limited, posix_only, resampled, rtbss, scene

from rtbss import RtbssError, Separator, separate
from rtbss.audio.files import riff
from rtbss.settings import NORMS, Settings

SEEDS = range(int(os.environ.get("STRESS_SEEDS", 4)))
RATES = 8000, 8001, 11_025, 16_000, 22_050, 32_000, 44_100, 48_000, 65_000, 192_000
MEMORY_BYTES = 3 << 30  # of address space, most of which libraries only reserve

FAULTS = [
    lambda x, rng: x * 10 ** rng.uniform(-20, 12),
    lambda x, rng: x * 10 ** rng.uniform(-4, 4, 2),
    lambda x, rng: x * 0,
    lambda x, rng: x * rng.permutation([0, 1]),
    lambda x, rng: x[:, [0, 0]] * [1, rng.choice([1, -1, 0.5])],
    lambda x, rng: x[:, ::-1],
    lambda x, rng: x + rng.uniform(-1, 1, 2),
    lambda x, rng: np.sign(x),
    lambda x, rng: np.round(x * 30) / 32_768,
    lambda x, rng: rng.standard_normal(x.shape),
    lambda x, rng: (
        np.sin(np.outer(np.arange(len(x)), rng.uniform(0, np.pi, 2))) * (np.arange(len(x)) % 999 < 400)[:, None]
    ),
    lambda x, rng: np.where(
        rng.random(x.shape) < 10 ** rng.uniform(-4, 0), rng.choice([np.nan, np.inf, 9e9, 1e-40]), x
    ),
]


def faulty(rng, rate, seconds):
    """Pieces of conversations, of which half are spoiled."""
    talk = resampled(scene(rng.choice(["room", "podcast", "gains"]), 20).mixture[: seconds * RATE], RATE, rate)
    pieces = np.split(talk, np.sort(rng.integers(len(talk), size=rng.integers(1, 12))))
    return np.concatenate([rng.choice(FAULTS)(x, rng) if rng.random() < 0.5 else x for x in pieces])


def widened(rng, audio):
    """Up to six more channels, each made from the first two, and some of them spoiled too."""
    count = rng.choice([0, 0, 1, 2, 6])
    more = [rng.choice(FAULTS)(np.roll(audio, rng.integers(3) * 7, 0), rng)[:, 0] for _ in range(count)]
    return np.column_stack([audio, *more])[: len(audio) * 2 // (2 + count)]


def switch(separator, rng):
    on = bool(rng.random() < 0.3)
    rng.choice(
        [
            lambda: separator.bypass(on),
            lambda: separator.freeze(on),
            lambda: separator.solo(rng.choice([0, 1, None])),
            lambda: separator.set_method(str(rng.choice(separator.methods))),
            lambda: on and separator.forget(),
            lambda: separator.swap(*rng.integers(separator.talkers, size=2)),
        ]
    )()


def check(status):
    numbers = [
        *status.sir_db,
        *status.leak_db,
        *(status.delays_ms or ()),
        *(status.angles or ()),
        *status.input_db,
        *status.output_db,
    ]
    assert np.isfinite([number for number in numbers if number is not None]).all()
    assert np.isfinite(status.filters).all() and np.isfinite(status.weights).all()
    assert status.failure is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_calls_from_two_threads(seed):
    rng, stop = np.random.default_rng(seed), threading.Event()
    rate = int(rng.choice(RATES))
    with np.errstate(all="ignore"):
        audio = widened(rng, faulty(rng, rate, 20 if rate < 50_000 else 6))
    method = str(rng.choice(Settings(microphones=audio.shape[1]).methods))
    options = {"suppress": rng.random() < 0.5, "background": rng.random() < 0.3, "norm": str(rng.choice(NORMS))}
    options["preset"] = "paper" if method == "kma" and rng.random() < 0.5 else "default"
    options |= {"microphones": audio.shape[1], "talkers": rng.integers(2, audio.shape[1] + 1)}

    def meddle(rng):
        while not stop.wait(0.003):
            check(separator.status())
            if rng.random() < 0.02:
                switch(separator, rng)

    with Separator(rate, method, rng.choice([0, 4, 4, 200 * rng.random()]), spacing=0.1, **options) as separator:
        with ThreadPoolExecutor(1) as thread:
            meddler = thread.submit(meddle, rng.spawn(1)[0])
            try:
                while len(audio):
                    block, audio = np.split(audio, [int(10 ** rng.uniform(-0.3, 4))])
                    out = separator.process(block)
                    assert out.shape == (len(block), separator.talkers) and np.isfinite(out).all()
                    if rng.random() < 0.003:
                        rng.choice([separator.flush, separator.reset, separator.close])()
            finally:
                stop.set()
        meddler.result()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_recordings(seed):
    rng = np.random.default_rng(seed)
    rate = int(rng.choice(RATES[:-2]))
    audio = np.concatenate([faulty(rng, rate, rng.integers(1, 15)) for _ in range(rng.integers(1, 4))])
    with np.errstate(all="ignore"):
        audio = widened(rng, audio)
    out = separate(audio, rate, talkers=(talkers := rng.integers(2, audio.shape[1] + 1)), suppress=rng.random() < 0.5)
    assert out.shape == (len(audio), talkers) and np.isfinite(out).all()


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 6)):
        spot = rng.integers(min(len(data), rng.choice([100, len(data)])) or 1)
        data[spot : spot + rng.choice([4, 4, 4, 0, 500, len(data)])] = rng.choice(
            [rng.bytes(4), b"\xff" * 4, b"\1" * 4]
        )
    return bytes(data)


def saved(container, seconds):
    sf.write(file := io.BytesIO(), scene("room", 20).mixture[: round(seconds * RATE)], RATE, format=container)
    return file.getvalue()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_header_parser_answers_or_refuses(seed):
    rng, answers = np.random.default_rng(seed), set()
    endless = b"RIFF\0\0\0\0WAVE" + struct.pack("<4sI", b"junk", 0) * 2000
    for original in saved("WAV", 0.01), saved("RF64", 0.01), saved("WAVEX", 0.01), endless:
        for _ in range(200):
            with contextlib.suppress(RtbssError):
                wav = riff.parse(io.BytesIO(data := damaged(original, rng)))
                assert wav is None or 0 <= wav.start <= wav.stop <= len(data)
                answers.add(wav is None)
    assert answers == {False, True}


@posix_only
@pytest.mark.parametrize("seed", SEEDS[::4])
def test_commands_on_damaged_files(seed, tmp_path):
    rng = np.random.default_rng(seed)
    for number, container in enumerate(["WAV", "RF64", "AIFF", "FLAC", "OGG", "MP3", "W64", "CAF"] * 3):
        (tmp_path / f"{number}.{container}").write_bytes(damaged(saved(container, 2), rng))
    files, one = sorted(tmp_path.iterdir()), lambda: rng.choice(files)
    for command in (
        ["separate", *files],
        ["replay", one(), "--speed", 0, "-o", "replayed.separated.wav"],
        ["mix", one(), one(), "-o", "mixed.separated.wav"],
        ["score", one(), "--reference", one()],
    ):
        result = rtbss(*command, cwd=tmp_path, preexec_fn=limited("RLIMIT_AS", MEMORY_BYTES))
        assert result.returncode in (0, 1, 3)
        assert all(line.startswith("rtbss: ") for line in result.stderr.splitlines()), result.stderr
        assert "memory" not in result.stderr
    outputs = list(tmp_path.glob("*.separated.wav"))
    assert outputs and all(np.isfinite(sf.read(path)[0]).all() for path in outputs)
