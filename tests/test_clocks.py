"""Microphones on clocks of their own: recordings, one file's channels, and streams."""

import json
import signal
import time

import numpy as np
import pytest
import soundfile as sf
import soxr
from helpers import RATE, assert_refused, decibels, rtbss, scene, scores, separated, span, talk, wait_for
from scipy.signal import butter, correlate, sosfilt, stft

from rtbss import RtbssError, align, separate
from rtbss.evaluation import scenes
from rtbss.sync.joiner import Joiner

TABLE, PAIR = scenes.conversation("table", 3, 3), scene("room", 30)


def recorded(track, ppm=0, rate=RATE, late=0.0):
    """By a clock that runs `ppm` fast, and is started `late`."""
    heard = soxr.resample(track.astype(float), RATE, rate * (1 + ppm / 1e6), "VHQ")
    lead = 1e-4 * np.random.default_rng(1).standard_normal(max(round(-late * rate), 0))
    return np.float32(np.concatenate([lead, heard[max(round(late * rate), 0) :]]))


def lags_us(found, true, starts):
    """By how much `found` is late, for 2 s from each start. In one band, as a live resampler bends the phase."""
    found, true = sosfilt(
        butter(2, (400, 1200), "band", fs=RATE, output="sos"), [found[: len(true)], true[: len(found)]]
    )
    pieces = ([soxr.resample(one[span(start, start + 2)], 1, 16) for one in (found, true)] for start in starts)
    return np.array([(correlate(*pair).argmax() - len(pair[1]) + 1) / 16 / RATE * 1e6 for pair in pieces])


def spectral_error(found, true):
    found, true = (abs(stft(one, nperseg=1024)[2][:448]) for one in (found, true))
    return decibels(found - true, true)


@pytest.mark.parametrize(
    ("ppm", "rate", "late"), [(500, RATE, -40), (-480, 44_100, 3), (5, RATE, 0), (0, 48_000, 0.02)]
)
@pytest.mark.parametrize("truth", [TABLE, PAIR], ids=["table", "pair"])
def test_align(truth, ppm, rate, late):
    first, second = truth.mixture.T[:2]
    ppm *= 3 if truth is TABLE and ppm == 5 else 1  # in so few turns, 5 ppm are within three standard errors of none
    found = align([first[: -2 * RATE], recorded(second, ppm, rate, late)], [RATE, rate])
    assert found.dtype == np.float32 and len(found) == pytest.approx(len(first), abs=20)
    np.testing.assert_array_equal(found[:, 0], np.pad(first[: -2 * RATE], (0, len(found) + 2 * RATE - len(first))))
    lags = lags_us(found[:, 1], second, [4, 13, 22])
    assert abs(lags).max() < 1000 and np.ptp(lags) < 8


@pytest.mark.parametrize("truth", [TABLE, PAIR, scene("gains", 8), scene("booth", 3)])
def test_one_clock_is_left_as_it_is(truth):
    np.testing.assert_array_equal(align(list(truth.mixture.T), RATE), truth.mixture)


@pytest.mark.parametrize("loser", [0, 1])
@pytest.mark.parametrize("lost", [3, 256, 6000])
def test_a_drop_is_bridged(lost, loser):
    tracks, true = [PAIR.mixture[:, 0], recorded(PAIR.mixture[:, 1], 80)], PAIR.mixture[:, 1]
    gone = slice(12 * RATE, 12 * RATE + lost)
    tracks[loser] = np.delete(tracks[loser], gone)
    lags = lags_us(align(tracks, RATE)[:, 1], true if loser else np.delete(true, gone), [2, 9.5, 13, 25])
    assert np.ptp(lags) < 12


def test_half_an_hour_apart():
    rng, first, second = np.random.default_rng(0), *soxr.resample(TABLE.mixture[:, :2], RATE, 8000).T
    before = np.float32(0.01 * rng.standard_normal(1790 * 8000) * rng.random(17_900).repeat(800) ** 4)
    found = align([first, np.concatenate([before, second])], 8000)
    assert abs(correlate(found[:, 1], second).argmax() - len(second) + 1) <= 8


@pytest.mark.parametrize(
    ("tracks", "rates", "words"),
    [
        ([[0]], 8000, "2 to 8"),
        ([[0], [0]], [8000], "one for each"),
        ([np.zeros((2, 99))] * 2, 8000, "frames, channels"),
    ],
)
def test_align_refuses(tracks, rates, words):
    with pytest.raises(RtbssError, match=words):
        align(tracks, rates)


def test_tracks_of_phones_and_a_stranger(tmp_path):
    first, second, third = TABLE.mixture.T
    stranger = np.float32(0.3 * talk(3, 20))
    sf.write(tmp_path / "a.wav", first, RATE, "FLOAT")
    sf.write(tmp_path / "b.flac", np.outer(recorded(second, 120, 44_100, -5), [1.2, 0.8]), 44_100)
    sf.write(tmp_path / "c.wav", np.delete(recorded(third, -60, RATE, 0.5), slice(250_000, 250_512)), RATE, "FLOAT")
    sf.write(tmp_path / "d.wav", stranger, RATE, "FLOAT")
    tracks = "--tracks", "a.wav", "b.flac", "c.wav", "d.wav"
    told = json.loads(rtbss("separate", *tracks, "--json", "--report", cwd=tmp_path).stdout)
    assert [one["related"] for one in told["tracks"]] == [True, True, True, False]
    np.testing.assert_allclose([one["ppm"] for one in told["tracks"]], [0, 120, -60, 0], atol=1)
    np.testing.assert_allclose([one["offset"] for one in told["tracks"]], [0, -5, 0.5, 0], atol=0.002)
    np.testing.assert_allclose(told["tracks"][2]["drops"], [[16.1, 0.032]], rtol=0.03)
    outputs = sf.read(tmp_path / "a.separated.wav", dtype="float32")[0]
    np.testing.assert_array_equal(outputs[: len(stranger), 3], stranger)
    assert max(spectral_error(outputs[span(1, 15), k], TABLE.images[span(1, 15), k, k]) for k in range(3)) < -20
    page = (tmp_path / "a.separated.html").read_text(encoding="utf-8")
    assert all(
        words in page
        for words in (
            f"{told['tracks'][1]['ppm']:+.1f} ppm",
            "name it first",
            "32 ms at 0:16",
            "Track 4 has nothing in common",
        )
    )

    result = rtbss("separate", "--pair", "d.wav", "a.wav", cwd=tmp_path)
    assert result.returncode == 3 and "nothing in common" in result.stdout
    assert_refused(rtbss("separate", "--tracks", "a.wav", cwd=tmp_path), "2 to 8")
    assert_refused(rtbss("separate", "a.wav", "-o", "x.wav", cwd=tmp_path), "--tracks")


@pytest.mark.parametrize(("ppm", "late"), [(50, 0), (0, 0.019), (-200, -0.3)])
def test_the_channels_of_one_file_keep_their_own_timing(ppm, late):
    frames = 28 * RATE
    second, own = (recorded(one, ppm, RATE, late)[:frames] for one in (PAIR.mixture[:, 1], PAIR.images[:, 1, 1]))
    outputs = separate(np.column_stack([PAIR.mixture[:frames, 0], second]), RATE)
    errors = decibels(outputs[:, 0] - PAIR.images[:frames, 0, 0], own), decibels(outputs[:, 1] - own, own)
    assert max(errors) < -15


def test_replay_joins_tracks_and_one_drifting_file_says_so(tmp_path):
    second = recorded(PAIR.mixture[:, 1], 140, 44_100)
    sf.write(tmp_path / "a.wav", PAIR.mixture[:, 0], RATE, "FLOAT")
    sf.write(tmp_path / "b.wav", second, 44_100, "FLOAT")
    result = rtbss("replay", "--tracks", "a.wav", "b.wav", "--speed", 0, "--json", "-o", "out.wav", cwd=tmp_path)
    last, outputs = json.loads(result.stdout.splitlines()[-1]), sf.read(tmp_path / "out.wav")[0]
    assert last["ppm"][1] == pytest.approx(140, abs=0.3) and 0 < last["joining_ms"] < 45 and not last["notices"]
    assert len(outputs) == pytest.approx(len(PAIR.mixture), abs=2)
    assert scores(PAIR, outputs, 20, 30).sir.mean() > scores(PAIR, separated(PAIR.mixture), 20, 30).sir.mean() - 4

    drifting = np.column_stack([one[span(0, 20)] for one in (TABLE.mixture[:, 0], recorded(TABLE.mixture[:, 1], 20))])
    for audio, told in (drifting, True), (TABLE.mixture, False):
        sf.write(tmp_path / "both.wav", audio, RATE)
        assert ("Channel 2 drifts" in rtbss("replay", "both.wav", "--speed", 0, cwd=tmp_path).stdout) == told


def joined(tracks, ppm, away=(0, 0), latency=0.0):
    """Through devices with blocks of 10 and 32 ms, whose callbacks are up to 2 ms late. The first is `away` a while."""
    joiner, rng, pieces = Joiner([RATE, RATE], [1, 1]), np.random.default_rng(0), []
    calls = [
        ((start + size) / speed + late, device, track[start : start + size, None], start / speed + late)
        for device, (track, size, speed, late) in enumerate(
            zip(tracks, (160, 512), (RATE, RATE * (1 + ppm / 1e6)), (0, latency), strict=True)
        )
        for start in range(0, len(track) - size, size)
    ]
    for now, device, frames, stamp in sorted(calls, key=lambda call: call[0]):
        if device or not away[0] < now < away[1]:
            joiner.push(device, frames, 100 + stamp + 0.002 * rng.random() ** 4)
            pieces.append(joiner.pull())
    return np.concatenate(pieces), joiner


def test_sound_corrects_a_device_that_hides_its_latency():
    found, joiner = joined([PAIR.mixture[:, 0], recorded(PAIR.mixture[:, 1], -200)], -200, latency=0.04)
    lags = lags_us(found[:, 1], PAIR.mixture[:, 1], [12, 19, 26])
    assert abs(lags).max() < 1000 and np.ptp(lags) < 12
    assert joiner.delay_seconds == pytest.approx(0.04 + 240 / RATE, abs=0.005)  # and the resampler's


def test_a_loud_echo_is_no_late_device():
    """Behind a cardioid, the ceiling's echo of the other talker outweighs their direct sound."""
    responses = np.float32(
        np.random.default_rng(0).normal(0, 0.004, (2, 2000, 2)) * np.geomspace(1, 0.01, 2000)[:, None]
    )
    for k in range(2):
        responses[k, 0, k], responses[k, [40, 190], 1 - k] = 1, (0.02, 0.15)
    mixture = scenes.mix(
        [scenes.image(talk(0, 20, (0, 12)), responses[0]), scenes.image(talk(1, 20, (12, 20)), responses[1])]
    ).mixture
    found, _ = joined([mixture[:, 0], recorded(mixture[:, 1], 50)], 50)
    assert abs(lags_us(found[:, 1], mixture[:, 1], [5, 9, 16])).max() < 1500


def test_the_others_go_on_while_a_device_is_away():
    found, _ = joined([PAIR.mixture[:, 0], recorded(PAIR.mixture[:, 1], 200)], 200, away=(10, 15))
    assert not found[span(10.1, 14.9), 0].any()
    assert spectral_error(found[span(10, 15), 1], PAIR.mixture[span(10, 15), 1]) < -20
    lags = np.diff([lags_us(found[:, m], PAIR.mixture[:, m], [7, 22, 27]) for m in range(2)], axis=0)
    assert np.ptp(lags) < 70


def test_timestamps_alone_keep_the_queue_short():
    noises = np.float32(0.01 * np.random.default_rng(0).standard_normal((2, 90 * RATE)))
    _, joiner = joined(noises, 450)
    assert joiner.ppm[1] == pytest.approx(450, abs=10) and joiner.delay_seconds < 0.05


def test_two_devices_of_which_one_leaves_and_returns(server, tmp_path):
    """Both are on JACK's clock, so the second plays a track from another."""
    tracks = PAIR.mixture[:, :1], recorded(PAIR.mixture[:, 1], 100)[:, None]
    desk, phone = (server.studio(track, name) for track, name in zip(tracks, ("desk", "phone"), strict=True))
    flags = "--device", "desk", "--device", "phone", "--reconnect", "--json", "--raw", "-o", tmp_path / "out.wav"
    with (tmp_path / "log").open("w") as log:
        command = server.rtbss("live", *flags, stdout=log)

    def last():
        return json.loads((tmp_path / "log").read_text().splitlines()[-1])

    desk.start_with(phone)
    desk.play(8)
    assert last()["ppm"][1] == pytest.approx(100, abs=5) and last()["state"] == "separating"
    phone.close()
    wait_for(lambda: "Waiting for phone" in str(last()["notices"]))
    away = last()["seconds"]
    server.studio(tracks[1], "phone").play(1)
    time.sleep(0.2)
    command.send_signal(signal.SIGINT)
    assert command.wait(20) == 0
    raw = sf.read(tmp_path / "out.raw.wav")[0]
    assert raw[span(away - 0.1, away), 0].any() and not raw[span(away - 0.1, away), 1].any()
    assert raw[-RATE:].any(0).all()
