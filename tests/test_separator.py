"""The stream's promises: shapes, latency, blocks, threads, and input that must not poison it."""

import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import RATE, aligned, decibels, resampled, scene, scores, separated, span, wait_for
from scipy.signal import fftconvolve

from rtbss import RtbssError, Separator
from rtbss.settings import METHODS
from rtbss.stream.learner import Learner

ROOM, GAINS = scene("room", 14), scene("gains", 8)


def in_blocks(separator, audio, sizes):
    cuts = np.cumsum(sizes)
    return np.concatenate([separator.process(block) for block in np.split(audio, cuts[cuts < len(audio)])])


def keep_pace(separator, audio):
    """Feeds a background separator no faster than its updater answers."""
    tick, out = separator.processor.timing.tick, []
    for start in range(0, len(audio), tick):
        out.append(separator.process(audio[start : start + tick]))
        wait_for(lambda: separator.processor.state.mailbox.answered[0] == separator.processor.frames // tick)
    return np.concatenate(out)


def updater_threads():
    return [thread for thread in threading.enumerate() if thread.name == "rtbss updater"]


@pytest.mark.parametrize("rate", [8000, 11_025, 16_000, 22_050, 44_100, 48_000, 88_200, 192_000])
def test_any_rate_separates_within_4_ms(rate):
    separator = Separator(rate)
    assert separator.latency_samples == rate * 4 // 1000
    outputs = aligned(separator, resampled(ROOM.mixture[span(0, 8)], RATE, rate))
    assert outputs.dtype == np.float32
    assert scores(ROOM, resampled(outputs, rate, RATE), 5, 8).sir.min() > 14


@pytest.mark.parametrize(
    ("method", "latency_ms", "delay"), [("auto", 4, 64), ("complexity", 0, 0), ("auto", 200, 3200)]
)
def test_the_plain_output_is_the_delayed_input_until_something_is_learned(method, latency_ms, delay):
    separator, x = Separator(RATE, method, latency_ms, suppress=False), ROOM.mixture[:2000]
    assert separator.latency_samples == delay
    y, tail = separator.process(x), separator.flush()
    assert tail.shape == (delay, 2)
    np.testing.assert_array_equal(np.concatenate([y, tail]), np.pad(x, ((delay, 0), (0, 0))))
    assert separator.status().method == "input"


@pytest.mark.parametrize("options", [{"method": method} for method in METHODS] + [{"suppress": False}])
@pytest.mark.parametrize("truth", [ROOM, GAINS], ids=["room", "gains"])
def test_blocks_do_not_change_the_samples(truth, options):
    x, rng = truth.mixture[span(0, 3)], np.random.default_rng(1)
    sizes = rng.choice([0, 1, 2, 63, 127, 128, 129, 160, 2048, 3001], 1000)
    whole = Separator(RATE, **options).process(x)
    np.testing.assert_array_equal(in_blocks(Separator(RATE, **options), x, sizes), whole)
    assert not np.array_equal(whole[64:], x[:-64])


@pytest.mark.parametrize("method", METHODS)
def test_the_future_does_not_change_the_past(method):
    x, cut = ROOM.mixture[span(0, 4)], int(np.random.default_rng(2).integers(2 * RATE, 3 * RATE))
    other = np.concatenate([x[:cut], -x[cut:][::-1]])
    np.testing.assert_array_equal(*(Separator(RATE, method).process(audio)[:cut] for audio in (x, other)))


@pytest.mark.parametrize("gain", [2.0**-14, 2.0**15])
@pytest.mark.parametrize(("truth", "method"), [(ROOM, "auto"), (GAINS, "kma")], ids=["auto", "kma"])
def test_level_only_scales_the_output(truth, method, gain):
    x = truth.mixture[span(0, 5)]
    plain = separated(x, method=method)
    assert decibels(separated(x * gain, method=method) / gain - plain, plain) < -40


@pytest.mark.parametrize(
    ("kind", "full", "zero"), [("i2", 2**15, 0), (">i2", 2**15, 0), ("i4", 2**31, 0), ("u1", 128, 128)]
)
def test_integers_are_scaled_by_their_type(kind, full, zero):
    x = np.array([[0.5, -1], [-0.25, 0]])
    np.testing.assert_array_equal(separated((x * full + zero).astype(kind)), x)


def test_any_layout_is_taken_and_left_alone():
    x = ROOM.mixture[:3000]
    frozen = x.copy()
    frozen.flags.writeable = False
    for same in np.asfortranarray(x), x.astype(float), x.tolist(), frozen, np.repeat(x, 2, 0)[::2]:
        np.testing.assert_array_equal(separated(same), separated(x))
        np.testing.assert_array_equal(same, frozen)


@pytest.mark.parametrize(
    "audio", [np.zeros(9), np.zeros((2, 9)), np.zeros((9, 3)), [[1, 2], [3]], np.zeros((9, 2), complex), None]
)
def test_other_arrays_are_refused(audio):
    with pytest.raises(RtbssError, match=r"frames, 2|floats or integers"):
        Separator(RATE).process(audio)


@pytest.mark.parametrize(
    "options",
    [
        *({"rate": rate} for rate in (7999, 192_001, 16_000.5, "16000", None, float("nan"))),
        *({"latency_ms": latency} for latency in (-1, 201, float("nan"), "4")),
        {"method": "ica"},
        {"norm": "l1"},
        {"background": "yes"},
        {"preset": "paper"},
        {"forgetting": 1},
        {"step": -1},
        {"spacing": 0},
        {"initial": [[1, 1], [1, 1]]},
        {"initial": [1, 2, 3]},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(RtbssError, match=f"{next(iter(options))}.*: "):
        Separator(**{"rate": RATE} | options)


def test_filters_of_full_length_at_a_long_odd_latency():
    assert scores(ROOM, separated(ROOM.mixture, latency_ms=150.3), 6, 10).sir.min() > 17


def test_reset_is_a_new_start():
    separator, x = Separator(RATE), ROOM.mixture[span(0, 3)]
    first = separator.process(x)
    separator.swap()
    separator.reset()
    np.testing.assert_array_equal(separator.process(x), first)


@pytest.mark.parametrize("truth", [ROOM, GAINS], ids=["room", "gains"])
def test_the_background_gives_the_same_samples(truth):
    x = truth.mixture[span(0, 4)]
    with Separator(RATE, background=True) as separator:
        np.testing.assert_array_equal(keep_pace(separator, x), Separator(RATE).process(x))
        assert separator.status().late_updates == 0
    assert not updater_threads()


def test_a_dropped_separator_ends_its_thread():
    separator = Separator(RATE, background=True)
    separator.process(ROOM.mixture[:RATE])
    assert len(updater_threads()) == 1
    del separator
    assert not updater_threads()


def test_audio_goes_on_when_the_updater_stalls_or_fails(monkeypatch):
    release = threading.Event()

    def broken(*_):
        release.wait()
        raise ZeroDivisionError("boom")

    with Separator(RATE, background=True) as separator:
        before = keep_pace(separator, ROOM.mixture[span(0, 6.4)])
        monkeypatch.setattr(Learner, "tick", broken)
        after = separator.process(ROOM.mixture[span(6.4, 14)])
        assert separator.status().late_updates > 50
        release.set()
        assert "boom" in wait_for(lambda: separator.status().failure)
    assert scores(ROOM, np.concatenate([before, after])[64:], 8, 13).sir.min() > 15


def test_status_tells_what_is_applied():
    separator = Separator(RATE, suppress=False)
    assert (separator.status().state, separator.status().sir_db) == ("listening", (None, None))
    separator.process(ROOM.mixture[span(0, 8)])
    separator.freeze()
    separator.process(ROOM.mixture[span(8, 8.5)])
    status, y = separator.status(), separator.process(ROOM.mixture[span(8.5, 9)])
    assert (status.method, status.state, status.weights.shape) == ("complexity", "separating", (2, 2))
    expected = fftconvolve(ROOM.mixture.T[None], status.filters, axes=-1).sum(1).T[span(8.5, 9)]
    assert decibels(y - expected, expected) < -80
    levels = 10 * np.log10(np.square(ROOM.mixture[span(8.4, 8.5)]).mean(0))
    np.testing.assert_allclose(status.input_db, levels, atol=0.01)


def test_status_and_switches_from_another_thread():
    separator, x = Separator(RATE), ROOM.mixture[span(0, 4)]

    def meddle():
        separator.swap()
        separator.solo(1)
        separator.bypass()
        status = separator.status()
        separator.bypass(False)
        separator.solo(None)
        return status

    with ThreadPoolExecutor(1) as other:
        meddled = [other.submit(meddle) for _ in range(301)]
        in_blocks(separator, x[span(0, 3)], [160] * 300)
    statuses = [one.result() for one in meddled]
    assert [(one.swapped, one.solo, one.bypassed) for one in statuses] == [(n % 2 == 0, 1, True) for n in range(301)]
    # They leave one swap, and what is learned is untouched.
    y = separator.process(x[span(3, 4)])[span(0.1, 1)]
    np.testing.assert_array_equal(y, Separator(RATE).process(x)[span(3.1, 4), ::-1])


def test_memory_stops_growing():
    separator, used = Separator(8000), []
    x = resampled(scene("room", 30).mixture, RATE, 8000)
    tracemalloc.start()
    for _ in range(5):
        separator.process(x)
        gc.collect()
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[-1] < 1.2 * used[1]


POISONS = {
    "nan": lambda x: x * np.nan,
    "infinity": lambda x: np.sign(x) * np.inf,
    "huge": lambda x: x * 1e30,
    "loud": lambda x: x * 1e9,
    "spikes": lambda x: np.where(np.arange(len(x))[:, None] % 5000 == 9, 1e8, x),
    "tiny": lambda x: x * 1e-38,
    "long silence": lambda x: np.zeros((180 * RATE, 2)),
    "dead channel": lambda x: x * [1, 0],
    "identical channels": lambda x: x[:, [0, 0]],
    "constant": np.ones_like,
}


@pytest.mark.parametrize("poison", POISONS)
@pytest.mark.parametrize(("truth", "method", "least"), [(ROOM, "auto", 15), (GAINS, "kma", 25)], ids=["auto", "kma"])
@pytest.mark.parametrize("first", [True, False], ids=["at the start", "in mid-stream"])
def test_nothing_poisons_the_state(truth, method, least, poison, first):
    separator = Separator(RATE, method)
    separator.process(truth.mixture[span(0, 0 if first else 5)])
    assert np.isfinite(separator.process(POISONS[poison](truth.mixture[span(5, 7)].astype(float)))).all()
    outputs = aligned(separator, truth.mixture)
    assert np.isfinite(outputs).all()
    assert scores(truth, outputs, len(outputs) / RATE - 3, len(outputs) / RATE).sir.min() > least
