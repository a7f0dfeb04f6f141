"""`rtbss live` through real PortAudio, against a JACK server."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, RTBSS, assert_refused, decibels, rtbss, scene, scores, span, wait_for
from jack_server import JackServer
from scipy.signal import correlate

from rtbss.evaluation import scenes

ROOM = scene("room", 10)


def lag(signal, reference):
    return int(correlate(signal, reference).argmax()) - len(reference) + 1


def finish(command, number=signal.SIGINT):
    command.send_signal(number)
    out, errors = command.communicate(timeout=20)
    assert command.returncode == 0, errors
    return out


def test_separates_what_it_plays_and_records(server, tmp_path):
    studio = server.studio(np.pad(ROOM.mixture, ((0, RATE // 2), (0, 0))))
    command = server.rtbss("live", "--device", "stud", "--output-device", "studio", "-o", tmp_path / "out.wav", "--raw")
    studio.play()
    assert "Wrote" in finish(command)

    delay = lag(studio.heard[span(0, 0.3), 0], ROOM.mixture[span(0, 0.3), 0])
    assert delay in (64, 64 + server.period)  # JACK closes a loop with one period
    assert scores(ROOM, studio.heard[delay:], 6, 10).sir.min() > 17

    recorded, raw = (sf.read(tmp_path / name, dtype="float32")[0] for name in ("out.wav", "out.raw.wav"))
    start = np.flatnonzero(raw[:, 0])[0]
    assert recorded.shape == raw.shape
    np.testing.assert_array_equal(raw[start : start + len(ROOM.mixture)], ROOM.mixture)
    np.testing.assert_array_equal(recorded[start:][span(1, 9)], studio.heard[delay:][span(1, 9)])


def test_plays_nothing_unless_asked_and_picks_channels(server, tmp_path):
    four = np.hstack([ROOM.mixture[::-1], ROOM.mixture])[span(0, 1.5)]
    studio = server.studio(four)
    command = server.rtbss(
        "live", "--device", "studio", "--channels", 4, 3, "-o", tmp_path / "a.wav", "--raw", "--split"
    )
    studio.play()
    time.sleep(0.1)
    finish(command, signal.SIGTERM)
    raw = sf.read(tmp_path / "a.raw.wav", dtype="float32")[0]
    start = np.flatnonzero(raw[:, 0])[0]
    np.testing.assert_array_equal(raw[start : start + len(four)], four[:, [3, 2]])
    assert [sf.read(tmp_path / f"a.talker{k}.wav")[0].shape for k in (1, 2)] == [(len(raw),)] * 2
    assert not studio.heard.any()


def test_one_talker_in_both_ears_and_on_a_pipe(server):
    studio = server.studio(ROOM.mixture[span(0, 1.5)])
    flags = "--talker", 2, "-o", "-", "--output-rate", 8000, "--json"
    command = server.rtbss("live", "--device", "studio", "--output-device", "studio", *flags, text=False)
    studio.play()
    command.send_signal(signal.SIGHUP)
    out, errors = command.communicate(timeout=20)
    assert command.returncode == 0
    piped, status = np.frombuffer(out, "<i2") / 32768, json.loads(errors.splitlines()[0])
    assert studio.heard.any()
    np.testing.assert_array_equal(studio.heard[:, 0], studio.heard[:, 1])
    assert len(piped) == pytest.approx(8000 * 1.7, abs=4000)
    assert np.square(piped).sum() == pytest.approx(np.square(studio.heard[:, 0]).sum() / 2, rel=0.3)
    assert status["latency_ms"] == 4


@pytest.mark.parametrize(("loudspeakers", "gains"), [(4, np.eye(3, 4)), (2, [[1, 0], [0.5, 0.5], [0, 1]])])
def test_three_talkers_at_four_microphones(server, tmp_path, loudspeakers, gains):
    mixture = scenes.conversation("array", 3, 4).mixture[span(0, 1.5)]
    studio = server.studio(mixture, loudspeakers=loudspeakers)
    flags = "--channels", 1, 2, 3, 4, "--talkers", 3, "-o", tmp_path / "out.wav", "--raw"
    command = server.rtbss("live", "--device", "studio", "--output-device", "studio", *flags)
    studio.play()
    finish(command)
    recorded, raw = (sf.read(tmp_path / name, dtype="float32")[0] for name in ("out.wav", "out.raw.wav"))
    start = np.flatnonzero(raw[:, 0])[0]
    np.testing.assert_array_equal(raw[start:][span(0, 1.4)], mixture[span(0, 1.4)])
    expected = recorded[start:] @ gains
    delay = lag(studio.heard[:, 0], expected[:, 0])
    np.testing.assert_allclose(studio.heard[delay:][span(0, 1.4)], expected[span(0, 1.4)], atol=1e-7)


def test_devices_and_refusals(server):
    server.studio(ROOM.mixture, "desk A")
    server.studio(ROOM.mixture, "desk B")
    server.studio(ROOM.mixture[:, :1], "headset")
    run = lambda *arguments: rtbss(*arguments, env=server.environment)  # noqa: E731
    listing = run("devices").stdout
    assert "desk A" in listing
    assert "good for --device" in listing.split("desk B")[1].splitlines()[1]
    assert "one input" in listing.split("headset")[1].splitlines()[1]
    assert_refused(run("live", "--device", "desk"), "desk A", "desk B")
    assert_refused(run("live", "--device", "nonesuch"), "desk B", "headset")
    assert_refused(run("live", "--device", "headset"), "mono")
    assert_refused(run("live", "--device", "desk B", "--channels", 2, 3), "no channel 3")
    assert_refused(run("live", "--device", "desk B", "--rate", 44_100), "44100 Hz")
    index = next(line.split()[0] for line in listing.splitlines() if "desk B" in line)
    assert run("live", "--device", index, "--seconds", 0.2, "--block", 64).returncode == 0


def test_says_how_to_install_portaudio(tmp_path, recording):
    # sounddevice looks for the library with ctypes.util.find_library.
    hide = "import ctypes.util as u\nu.find_library = lambda n, find=u.find_library: None if 'porta' in n else find(n)"
    (tmp_path / "sitecustomize.py").write_text(hide)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    for command in "live", "devices":
        assert_refused(rtbss(command, env=environment), "PortAudio", "apt install")
    assert rtbss("replay", recording, "--speed", 0, env=environment).returncode == 0


def test_a_killed_recording_lacks_at_most_a_second(server, tmp_path):
    studio = server.studio(ROOM.mixture)
    command = server.rtbss("live", "--device", "studio", "-o", tmp_path / "out.wav")
    studio.play(3)
    command.kill()
    command.wait()
    recorded = sf.read(tmp_path / "out.wav")[0]
    assert (tmp_path / "out.wav").read_bytes()[:4] == b"RIFF"
    assert len(recorded) - np.flatnonzero(recorded[:, 0])[0] > 2 * RATE


def test_a_full_disk_keeps_what_was_written(server, tmp_path):
    studio = server.studio(ROOM.mixture)
    command = server.rtbss("live", "--device", "studio", "-o", tmp_path / "out.wav")
    studio.play(0.1)
    import resource

    resource.prlimit(command.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
    _, errors = command.communicate(timeout=30)
    assert command.returncode == 1
    assert "cannot write" in errors and "too large" in errors and "Traceback" not in errors
    assert len(sf.read(tmp_path / "out.wav")[0]) > 23_000


def test_a_stalled_reader_causes_no_loss(server):
    """The pipe fills and blocks its writer, as a slow disk would, for longer than the rings last."""
    studio = server.studio(np.pad(ROOM.mixture, ((0, RATE // 4), (0, 0))))
    command = server.rtbss("live", "--device", "studio", "-o", "-", "--format", "f32le", text=False)
    studio.play()
    piped = np.frombuffer(finish(command), "<f4").reshape(-1, 2)
    assert scores(ROOM, piped[np.flatnonzero(piped[:, 0])[0] :], 6, 10).sir.min() > 17


def test_a_reader_that_never_reads_is_given_up_by_a_second_signal(server):
    studio = server.studio(ROOM.mixture[span(0, 1)])
    command = server.rtbss("live", "--device", "studio", "-o", "-", "--output-rate", 48_000, text=False)
    studio.play()
    command.terminate()
    wait_for(lambda: b"Ctrl-C gives them up" in command.stderr.readline())
    command.terminate()
    assert command.wait(20) == 1
    lost = float(re.search(rb"the last (\S+) s were lost", command.stderr.read())[1])
    assert lost + len(command.stdout.read()) / 4 / 48_000 > 1


def test_a_reader_who_pauses_past_the_end_gets_everything(server):
    server.studio(ROOM.mixture)
    command = server.rtbss("live", "--device", "studio", "-o", "-", "--format", "f32le", "--seconds", 2, text=False)
    wait_for(lambda: b"waiting for the last" in command.stderr.readline())
    time.sleep(1.5)
    out, _ = command.communicate(timeout=20)
    assert command.returncode == 0 and len(out) / 8 / RATE > 1.95


def test_a_lost_device_ends_it_with_whole_files(server, tmp_path):
    studio = server.studio(ROOM.mixture)
    command = server.rtbss("live", "--device", "studio", "-o", tmp_path / "out.wav")
    studio.play(1.5)
    server.kill()
    _, errors = command.communicate(timeout=20)
    assert command.returncode == 1
    assert "was lost" in errors
    assert len(sf.read(tmp_path / "out.wav")[0]) > 1.5 * RATE


def test_reconnects_with_what_it_had_learned(server, tmp_path):
    studio = server.studio(ROOM.mixture[span(0, 6)])
    command = server.rtbss("live", "--device", "studio", "--reconnect", "-o", tmp_path / "out.wav", "--raw")
    studio.play()
    server.kill()
    wait_for(lambda: "Waiting for studio" in command.stdout.readline())
    server.start()
    server.studio(np.pad(ROOM.mixture[span(6, 8)], ((0, RATE // 4), (0, 0)))).play()
    assert "frames were lost" in finish(command)
    recorded, raw = (sf.read(tmp_path / name, dtype="float32")[0] for name in ("out.wav", "out.raw.wav"))
    resumed = np.flatnonzero(raw[:, 0])[-1] + 1 - 2 * RATE
    assert resumed - np.flatnonzero(raw[:, 0])[0] > 7 * RATE
    assert scores(ROOM, recorded[resumed - 6 * RATE :], 6.3, 7.5).sir.min() > 12


def test_a_source_that_leaves_while_the_server_stays_is_lost(server, tmp_path):
    studio = server.studio(ROOM.mixture)
    command = server.rtbss("live", "--device", "studio", "-o", tmp_path / "a.wav", "--seconds", 15)
    studio.play(0.2)
    server.close_studios()
    assert "was lost" in command.communicate(timeout=20)[1] and command.returncode == 1


@pytest.mark.parametrize("failed_attempts", [0, 3])
def test_reconnects_to_a_source_that_returns_and_keeps_the_time(server, tmp_path, failed_attempts):
    studio = server.studio(np.full((RATE // 2, 2), 0.1, np.float32))
    command = server.rtbss("live", "--device", "studio", "--reconnect", "-o", tmp_path / "out.wav", "--raw")
    studio.play()
    left = time.monotonic()
    server.close_studios()
    if failed_attempts:  # first it is not there, and then it has too few channels to open
        time.sleep(0.6)
        server.studio(ROOM.mixture[:, :1])
        time.sleep(0.6 * (failed_attempts - 1))
        server.close_studios()
    server.studio(np.full((RATE // 2, 2), 0.2, np.float32)).play()
    away = time.monotonic() - left - 0.5
    time.sleep(0.1)
    assert int(re.search(r"with (\d+) dropouts", finish(command))[1]) >= 1
    raw = sf.read(tmp_path / "out.raw.wav", dtype="float32")[0][:, 0]
    before, after = (np.flatnonzero(raw == np.float32(level)) for level in (0.1, 0.2))
    assert len(before) == len(after) == RATE // 2
    assert (after[0] - before[-1]) / RATE == pytest.approx(away, abs=0.3)


def test_frames_that_the_device_lost_become_silence(tmp_path):
    with JackServer(tmp_path, synchronous=False, period=1024) as server:
        ramp = np.linspace([0.1, 0.2], [0.9, 0.5], 4 * RATE, dtype=np.float32)
        studio = server.studio(np.pad(ramp, ((0, RATE // 2), (0, 0))))
        command = server.rtbss("live", "--device", "studio", "-o", tmp_path / "out.wav", "--raw")
        studio.play(1.5)
        command.send_signal(signal.SIGSTOP)
        studio.play(2.3)
        command.send_signal(signal.SIGCONT)
        studio.play()
        assert "frames were lost" in finish(command)
    raw = sf.read(tmp_path / "out.raw.wav", dtype="float32")[0][:, 0]
    raw = np.trim_zeros(raw)
    assert np.count_nonzero(raw == 0) > RATE / 2
    assert len(raw) == pytest.approx(len(ramp), abs=server.period)


@pytest.mark.parametrize("ppm", [-1000, 1000])
def test_a_listener_on_another_clock_and_rate(server, ppm):
    """The source's clock is five times further off than those of real devices."""
    script = Path(__file__).with_name("drifting_source.py")
    studio = server.studio(np.zeros((5 * RATE, 2), np.float32))
    with subprocess.Popen([RTBSS[0], script, str(ppm)], env=server.environment, stdout=subprocess.PIPE) as source:
        try:
            source.stdout.readline()
            studio.record()
        finally:
            source.kill()
    tone = studio.heard[span(1, 5), 0].astype(float)
    # Any sine obeys this recurrence; a dropout or a skip does not.
    rest = tone[2:] - 2 * np.cos(2 * np.pi * 440 / RATE) * tone[1:-1] + tone[:-2]
    assert decibels(tone, np.array(0.5)) == pytest.approx(-3, abs=0.1)
    assert abs(rest).max() < 1e-3
