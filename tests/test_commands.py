"""The commands that need no device, run as users run them."""

import io
import json
import os
import re
import signal
import subprocess
import time

import numpy as np
import pytest
import soundfile as sf
from helpers import (
    RATE,
    RTBSS,
    assert_refused,
    decibels,
    posix_only,
    read,
    resampled,
    rtbss,
    scene,
    separated,
    span,
    talk,
    wait_for,
)

ROOM = scene("room", 8)


def test_the_demo_measures_and_saves(tmp_path):
    result = rtbss("demo", "--speed", 0, "-o", tmp_path / "demo.wav")
    before, after = np.reshape(re.findall(r"-?\d+\.\d", result.stdout.split("True SIR")[1])[:4], (2, 2)).astype(float)
    leaks = np.float64(re.findall(r"-?\d+\.\d", result.stdout.split("Leak")[1])[:4])
    assert "synthetic" in result.stderr and max(leaks[:2]) < 4 and min(leaks[2:]) > 25
    assert abs(before).max() < 3 and after.min() > 20
    np.testing.assert_array_equal(read(tmp_path / "demo.wav"), separated(read(tmp_path / "demo.raw.wav")))


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ([], {}),
        (["--block", 37, "--latency-ms", 20, "--suppress"], {"latency_ms": 20, "suppress": True}),
        (["--block", 500_000, "--method", "complexity"], {"method": "complexity"}),
        (
            ["--method", "kma", "--preset", "paper", "--norm", "frobenius", "--step", 2e-4, "--initial", 1, 0, 0, -1],
            {"method": "kma", "preset": "paper", "norm": "frobenius", "step": 2e-4, "initial": [[1, 0], [0, -1]]},
        ),
    ],
)
def test_replay_equals_the_api(recording, tmp_path, flags, options):
    assert rtbss("replay", recording, "-o", tmp_path / "out.wav", "--speed", 0, *flags).returncode == 0
    np.testing.assert_array_equal(read(tmp_path / "out.wav"), separated(ROOM.mixture, **options))


def test_replay_shapes_its_outputs(recording, tmp_path):
    flags = "--split", "--talker", 2, "--raw", "--output-rate", 8000
    assert rtbss("replay", recording, "-o", tmp_path / "a.flac", "--speed", 0, *flags).returncode == 0
    assert sorted(path.name for path in tmp_path.glob("a*")) == ["a.raw.flac", "a.talker2.flac"]
    for name, audio in ("raw", ROOM.mixture), ("talker2", separated(ROOM.mixture)[:, 1]):
        np.testing.assert_allclose(read(tmp_path / f"a.{name}.flac"), resampled(audio, RATE, 8000), atol=1e-5)


def test_integers_never_wrap_around(tmp_path):
    sf.write(tmp_path / "loud.wav", 20 * ROOM.mixture[:4000], RATE, "FLOAT")
    result = rtbss("replay", tmp_path / "loud.wav", "-o", tmp_path / "out.wav", "--format", "s16le", "--speed", 0)
    assert "turned down" in result.stderr
    written, wanted = read(tmp_path / "out.wav"), separated(20 * ROOM.mixture[:4000])
    loud = abs(wanted) > 0.1
    assert (written[loud] / wanted[loud]).min() > 0.99 / abs(wanted).max()


@pytest.mark.parametrize("rate", [RATE, 44_100])
def test_an_integer_stream_fits_wherever_its_input_did(rate):
    samples = np.rint(32_767 * (ROOM.mixture / abs(ROOM.mixture).max() * 3).clip(-1, 1)).astype("<i2")
    flags = "pipe", "--rate", RATE, "--output-rate", rate
    result = rtbss(*flags, input=samples.tobytes(), text=False)
    written = np.frombuffer(result.stdout, "<i2").reshape(-1, 2) / 32_768
    wanted = resampled(separated(samples), RATE, rate)
    assert np.count_nonzero(abs(wanted) > 1) > 20
    assert not result.stderr and np.count_nonzero(abs(written) >= 32_767 / 32_768) <= np.sum(
        abs(abs(wanted) - 1) < 1e-4
    )
    assert decibels(written - wanted, wanted) < -15


def test_24_bits_go_through_a_pipe():
    steps = np.rint(ROOM.mixture[:8000] * 2**23).astype("<i4")
    data = steps.view(np.uint8).reshape(-1, 4)[:, :3].tobytes()
    result = rtbss("pipe", "--rate", RATE, "--format", "s24le", input=data, text=False)
    raw = {"format": "RAW", "subtype": "PCM_24", "samplerate": RATE, "channels": 2}
    np.testing.assert_allclose(sf.read(io.BytesIO(result.stdout), **raw)[0], separated(steps << 8), atol=2**-23)


@pytest.mark.parametrize("name", ["Zoë 李.wav", "Zoë 李.flac"])
def test_an_output_gets_its_very_name_and_is_not_overwritten(recording, tmp_path, name):
    command = "replay", recording, "--speed", 0, "--method", "kma", "-o", tmp_path / name
    assert rtbss(*command, errors="replace").returncode == 0
    assert {path.name for path in tmp_path.iterdir()} == {name, "talk.wav"}
    assert_refused(rtbss(*command, errors="replace"), "--force")


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_paced_replay_prints_json_and_a_signal_leaves_a_complete_file(recording, tmp_path, number):
    command = [*RTBSS, "replay", recording, "-o", tmp_path / "out.wav", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        statuses = [json.loads(process.stdout.readline()) for _ in range(2)]
        process.send_signal(number)
    assert process.returncode == 130
    assert [round(status["seconds"]) for status in statuses] == [1, 2]
    written = read(tmp_path / "out.wav")
    assert 2 * RATE <= len(written) < len(ROOM.mixture)
    np.testing.assert_array_equal(written, separated(ROOM.mixture[: len(written)]))


FAULTS = {
    "all zeros": lambda x: 0 * x,
    "Channel 2 is silent": lambda x: x * [1, 0] + 1e-5 * np.random.default_rng(0).standard_normal(x.shape),
    "same signal": lambda x: x[:, [0, 0]],
    "clipping": lambda x: (30 * x).clip(-1, 1),
    "very low": lambda x: x / 1000,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_named_within_3_s_and_clear(tmp_path, fault):
    sf.write(
        tmp_path / "in.wav",
        np.concatenate([FAULTS[fault](ROOM.mixture[span(0, 4)]), ROOM.mixture[span(4, 8)]]),
        RATE,
        "FLOAT",
    )
    lines = rtbss("replay", tmp_path / "in.wav", "--speed", 0, "--json").stdout.splitlines()
    notices = [json.loads(line)["notices"] for line in lines]
    assert len(notices[2]) == 1 and fault in notices[2][0]
    assert notices[-1] == []


def test_bad_input_is_refused_before_any_work(recording, tmp_path):
    out, taken = tmp_path / "out.wav", tmp_path / "taken.wav"
    sf.write(tmp_path / "mono.wav", ROOM.mixture[:, 0], RATE)
    sf.write(tmp_path / "slow.wav", ROOM.mixture, 4000)
    sf.write(tmp_path / "nine.wav", ROOM.mixture[:, [0] + [1] * 8], RATE)
    os.link(recording, tmp_path / "hard.wav")
    taken.write_text("mine")
    for arguments, words in [
        ([tmp_path / "missing.wav", "-o", out], ["missing.wav", "No such file"]),
        ([tmp_path / "mono.wav", "-o", out], ["mono"]),
        ([tmp_path / "slow.wav", "-o", out], ["4000", "8000"]),
        ([tmp_path / "nine.wav", "-o", out], ["--channels"]),
        ([taken, "-o", out], ["not audio"]),
        ([tmp_path, "-o", out], ["not a regular file"]),
        ([recording, "-o", taken], ["--force"]),
        ([recording, "-o", tmp_path / "hard.wav", "--force"], ["input"]),
        ([recording, "-o", tmp_path / "no" / "out.wav"], ["does not exist"]),
        ([recording, "-o", tmp_path / "out.xyz"], [".flac"]),
        ([recording, "-o", tmp_path / "out.flac", "--format", "f32le"], ["f32le"]),
        ([recording, "-o", out, "--latency-ms", 500], ["200"]),
        ([recording, "-o", out, "--speed", -1], ["--speed"]),
        ([recording, "-o", out, "--method", "ica"], ["kma"]),
        ([recording, "--split"], ["-o"]),
    ]:
        assert_refused(rtbss("replay", *arguments), *words)
    assert taken.read_text() == "mine" and not list(tmp_path.glob("out*"))
    assert rtbss("replay", recording, "-o", taken, "--force", "--speed", 0).returncode == 0


@pytest.mark.parametrize(
    ("name", "kind", "full"), [("s16le", "<i2", 2**15), ("s32le", "<i4", 2**31), ("f32le", "<f4", 1)]
)
def test_pipe_equals_the_api(name, kind, full):
    samples = (ROOM.mixture[span(0, 3)].astype(float) * full).astype(kind)
    result = rtbss("pipe", "--rate", RATE, "--format", name, input=samples.tobytes(), text=False)
    assert (result.returncode, result.stderr) == (0, b"")
    np.testing.assert_allclose(
        np.frombuffer(result.stdout, kind).reshape(-1, 2) / full,
        separated(samples),
        atol=0.51 / max(full, 1e7 * (full == 1)),
    )


def test_pipe_answers_at_once_across_split_frames_and_ends_with_its_reader():
    data = (ROOM.mixture[:200] * 2**15).astype("<i2").tobytes()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*RTBSS, "pipe", "--rate", str(RATE)], bufsize=0, **pipes) as process:
        process.stdin.write(data[:403])
        assert process.stdout.read(1000) == data[: 4 * (100 - 64)]
        process.stdin.write(data[403:])
        assert process.stdout.read(1000) == data[4 * (100 - 64) : 4 * (200 - 64)]
        process.stdout.close()
        process.stdin.write(data)
        wait_for(lambda: process.poll() is not None)
        assert (process.returncode, process.stderr.read()) == (0, b"")


def test_pipe_picks_and_resamples():
    flags = "--format", "f32le", "--talker", 1, "--output-rate", 8000
    out = rtbss("pipe", "--rate", RATE, *flags, input=ROOM.mixture.tobytes(), text=False).stdout
    np.testing.assert_allclose(
        np.frombuffer(out, "<f4"), resampled(separated(ROOM.mixture)[:, 0], RATE, 8000), atol=1e-5
    )


@pytest.fixture
def voices(tmp_path):
    sf.write(tmp_path / "a.wav", talk(0, 10), RATE)
    sf.write(tmp_path / "b.flac", resampled(talk(1, 9), RATE, 8000), 8000)
    return tmp_path / "a.wav", tmp_path / "b.flac"


def test_mix_replay_and_score(voices, tmp_path):
    mixture, reference, out = (tmp_path / name for name in ("mix.wav", "mix.reference.wav", "out.wav"))
    assert rtbss("mix", *voices, "-o", mixture, "--room", "booth", "--snr-db", 50).returncode == 0
    replayed = rtbss("replay", mixture, "--reference", reference, "-o", out, "--speed", 0, "--json")
    assert min(json.loads(replayed.stdout.splitlines()[-2])["true_sir_db"]) > 18
    before, after = (
        json.loads(rtbss("score", path, "--reference", reference, "--start", 5, "--json").stdout)
        for path in (mixture, out)
    )
    assert max(row["sir"] for row in before) < 5 < 18 < min(row["sir"] for row in after)
    assert min(row["si_sdr"] for row in after) > 8
    odd = out.rename(tmp_path / "_$x^$.wav")
    both = rtbss("score", mixture, odd, "--reference", reference, "--plot", tmp_path / "curves.svg").stdout
    assert [line.split(": Talker")[0] for line in both.splitlines()] == [str(mixture)] * 2 + [str(odd)] * 2
    assert odd.name in (tmp_path / "curves.svg").read_text()
    assert_refused(rtbss("score", odd, "--reference", voices[1]), "8000 Hz")


def test_mix_through_gains_and_responses(voices, tmp_path):
    rtbss("mix", *voices, "-o", tmp_path / "gains.wav", "--gains", 1, 0.5, -0.25, 1)
    images = read(tmp_path / "gains.reference.wav")
    np.testing.assert_allclose(images[:, [1, 2]], images[:, [0, 3]] * [-0.25, 0.5], atol=1e-7)
    np.testing.assert_allclose(read(tmp_path / "gains.wav"), images[:, :2] + images[:, 2:], atol=1e-7)
    sf.write(tmp_path / "late.wav", [[0.5, 0], [0, 0], [0, 0.5]], RATE)
    rtbss("mix", *voices, "-o", tmp_path / "room.wav", "--responses", *[tmp_path / "late.wav"] * 2)
    images = read(tmp_path / "room.reference.wav")
    assert decibels(images[2:, 1] - images[:-2, 0], images[:, 0]) < -80


@posix_only
@pytest.mark.parametrize("arguments", ["replay talk.wav --speed 0 -o -", "pipe --rate 16000"])
def test_a_signal_ends_a_command_whose_reader_has_stalled(recording, arguments):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "cwd": recording.parent}
    with recording.open("rb") as file, subprocess.Popen([*RTBSS, *arguments.split()], stdin=file, **options) as command:
        try:
            command.stdout.read(1)
            time.sleep(0.5)  # for the pipe to fill
            command.terminate()
            assert command.wait(20) == 130
        finally:
            command.kill()


def test_pipe_keeps_the_frames_before_one_that_is_cut_short():
    result = rtbss("pipe", "--rate", RATE, input=bytes(403), text=False)
    assert (result.returncode, result.stdout) == (1, bytes(400)) and b"middle of a frame" in result.stderr


@posix_only
def test_impossible_names_get_one_line(recording, tmp_path):
    assert_refused(rtbss("replay", tmp_path / "missing\n\x1b[31m.wav"), "missing\\n\\x1b[31m.wav", "No such file")
    (tmp_path / "link.wav").symlink_to(recording)
    assert_refused(rtbss("replay", recording, "-o", tmp_path / "link.wav", "--force"), "input")
    (tmp_path / "loop.wav").symlink_to("loop.wav")
    assert_refused(rtbss("replay", recording, "-o", tmp_path / "loop.wav"), "loop.wav")
    assert_refused(rtbss("replay", recording, "-o", tmp_path / f"{'x' * 300}.wav"), "too long")
    assert_refused(rtbss("separate", tmp_path / f"{'x' * 300}.wav"), "too long")
