"""Whole recordings: `rtbss.separate` and `rtbss separate`."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
import soundfile as sf
from helpers import (
    RATE,
    assert_refused,
    decibels,
    limited,
    need,
    posix_only,
    read,
    resampled,
    rtbss,
    scene,
    scores,
    seated,
    span,
    talk,
)

from rtbss import RtbssError, separate
from rtbss.evaluation import scenes

ROOM = scene("room", 8)


@pytest.mark.parametrize(
    ("room", "seconds", "least"), [("room", 20, 18), ("room", 5, 12), ("booth", 6, 23), ("gains", 8, 38)]
)
def test_quality_from_the_first_sample(room, seconds, least):
    truth = scene(room, seconds)
    outputs = separate(truth.mixture, RATE)
    assert (outputs.shape, outputs.dtype) == (truth.mixture.shape, np.float32)
    assert scores(truth, outputs, 0, seconds).si_sdr.mean() > least  # which forgives no error in timing


@pytest.mark.parametrize("rate", [8000, 44_100, 192_000])
def test_any_rate(rate):
    outputs = separate(resampled(ROOM.mixture, RATE, rate), rate)
    assert scores(ROOM, resampled(outputs, rate, RATE), 0, 8).sir.mean() > 20


@pytest.mark.parametrize("first", range(2))
def test_turns_after_a_long_monologue_are_one_seating(first):
    voices = talk(first, 110, (0, 80), (90, 100)), talk(first + 2, 110, (80, 90), (100, 110))
    mixture = scenes.mix([seated(voices[k], "podcast", k) * [1, 0.6] for k in range(2)], 60).mixture
    outputs = separate(mixture, RATE)
    for start, stop, idle in (1, 79, 1), (81, 89, 0), (91, 99, 1), (101, 109, 0):
        change = [decibels(outputs[span(start, stop), k], mixture[span(start, stop), k]) for k in (idle, 1 - idle)]
        assert change[0] < -20 and abs(change[1]) < 1


def test_filters_follow_a_move_and_talkers_keep_their_outputs():
    mover = seated(talk(1, 90, (8, 30)), "room", 1) + seated(talk(1, 90, (30, 40), (80, 90)), "room", 2)
    truth = scenes.mix([seated(talk(0, 90), "room", 0), mover])
    outputs = separate(truth.mixture, RATE)
    found = [scores(truth, outputs, *part) for part in ((8, 28), (32, 40), (80, 90))]
    assert len({tuple(one.outputs) for one in found}) == 1
    assert min(one.sir.mean() for one in found) > 20
    talking = found[0].outputs[0]
    assert decibels(outputs[span(0, 8), 1 - talking], outputs[span(0, 8), talking]) < -18


@pytest.mark.parametrize("frames", [0, 1, 300, 6000, 20_000])
def test_short_and_damaged_audio_stays_finite(frames):
    audio = ROOM.mixture[RATE : RATE + frames].copy()
    audio[::997] = np.nan, 1e30
    outputs = separate(audio, RATE, suppress=True)
    assert outputs.shape == audio.shape and np.isfinite(outputs).all()
    with pytest.raises(RtbssError, match="rate"):
        separate(audio, 100)


def test_the_command_equals_the_api_and_takes_a_pair(recording, tmp_path):
    result = rtbss("separate", recording)
    assert result.returncode == 0 and "dB down" in result.stdout
    np.testing.assert_array_equal(read(tmp_path / "talk.separated.wav"), separate(ROOM.mixture, RATE))
    assert_refused(rtbss("separate", recording), "--force")
    assert_refused(rtbss("separate", recording, "-o", tmp_path / "." / "talk.wav", "--force"), "input")
    assert rtbss("separate", recording, "-o", f"{tmp_path}/new/").returncode == 0
    assert (tmp_path / "new" / "talk.separated.wav").exists()
    for k in range(2):
        sf.write(tmp_path / f"{k}.wav", ROOM.mixture[: len(ROOM.mixture) - 100 * k, k], RATE, "FLOAT")
    assert rtbss("separate", "--pair", tmp_path / "0.wav", tmp_path / "1.wav", "--split", "--suppress").returncode == 0
    both = np.transpose([read(tmp_path / f"0.separated.talker{k}.wav") for k in (1, 2)])
    assert len(both) == len(ROOM.mixture) and scores(ROOM, both, 0, 7.9).sir.mean() > 20


def test_a_folder_goes_on_past_a_bad_file_and_a_lone_talker_exits_3(recording, tmp_path):
    sf.write(tmp_path / "alone.FLAC", seated(talk(0, 6), "room", 0), RATE)
    assert rtbss("separate", tmp_path / "alone.FLAC", "--json").returncode == 3
    np.testing.assert_array_equal(read(tmp_path / "alone.separated.wav"), read(tmp_path / "alone.FLAC"))
    (tmp_path / "empty.wav").touch()
    (tmp_path / "notes.txt").write_text("not sound")
    sf.write(tmp_path / "talk.mp3", ROOM.mixture, RATE)
    result = rtbss("separate", tmp_path, "--jobs", 2, "--json", "--force")
    alone, empty, *talks = map(json.loads, result.stdout.splitlines())
    assert result.returncode == 1 and "empty" in empty["error"] and not alone["two_talkers"]
    assert [min(one["sir_db"]) > 15 and os.path.exists(one["outputs"][0]) for one in talks] == [True, True]  # noqa: PTH110
    assert talks[0]["outputs"] != talks[1]["outputs"]


def test_an_integer_format_is_lowered_rather_than_clipped(tmp_path):
    sf.write(tmp_path / "loud.wav", 8 * ROOM.mixture, RATE, "FLOAT")
    result = rtbss(
        "separate", tmp_path / "loud.wav", "-o", tmp_path / "out.flac", "--talker", 2, "--output-rate", 44_100
    )
    wanted, written = resampled(separate(8 * ROOM.mixture, RATE)[:, 1], RATE, 44_100), read(tmp_path / "out.flac")
    assert float(re.search(r"lowered by (\S+) dB", result.stdout)[1]) == pytest.approx(
        decibels(wanted, written), abs=0.11
    )
    np.testing.assert_allclose(written, wanted / abs(wanted).max(), atol=1e-4)


@posix_only
@pytest.mark.parametrize("limit", [100_000, 2_000_000])
def test_the_output_appears_whole_or_not_at_all(recording, tmp_path, limit):
    (tmp_path / "out.wav").write_text("the old one")
    flags = "-o", tmp_path / "out.wav", "--force", "--output-rate", 48_000
    result = rtbss("separate", recording, *flags, preexec_fn=limited("RLIMIT_FSIZE", limit))
    assert_refused(result, "too large")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.wav", "talk.wav"]
    assert (tmp_path / "out.wav").read_text() == "the old one"


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_a_decoded_file_gives_the_samples_that_a_wav_does(tmp_path, subtype):
    audio = ROOM.mixture * np.float32([1, 0.1])
    audio[70_000, 0] = -1
    sf.write(tmp_path / "in.flac", audio, RATE, subtype)
    assert rtbss("separate", tmp_path / "in.flac").returncode == 0
    np.testing.assert_array_equal(read(tmp_path / "in.separated.wav"), separate(read(tmp_path / "in.flac"), RATE))


@posix_only
@pytest.mark.parametrize("name", ["in.flac", "in.ogg"])
def test_scratch_space_is_two_bytes_a_sample(tmp_path, name):
    sf.write(tmp_path / name, ROOM.mixture, RATE)
    limit = limited("RLIMIT_FSIZE", round(2.1 * ROOM.mixture.size))
    assert (
        rtbss(
            "separate", tmp_path / name, "-o", tmp_path / "out.flac", "--format", "s16le", preexec_fn=limit
        ).returncode
        == 0
    )
    assert scores(ROOM, read(tmp_path / "out.flac"), 0, 7.9).sir.mean() > 15


PROBE = """<script>onload = () => document.body.textContent = JSON.stringify({
  heading: document.querySelector("h1").textContent,
  seconds: [...document.querySelectorAll("body > audio")].map(audio => Math.round(audio.duration)),
  pictures: [...document.images].map(image => image.naturalWidth),
  drawn: document.querySelector(".sir").getTotalLength() > 0,
  rows: [...document.querySelectorAll("tr")].slice(1).map(row => /Talker \\d(\\d+ dB){2}0:0\\d/.test(row.textContent)),
  clicked: (document.querySelector(".turn").click(), document.querySelector("#now audio").src.slice(0, 15)),
  fetched: performance.getEntriesByType("resource").length})</script>"""


def test_the_report_in_a_browser(recording, tmp_path):
    need("chromium")
    named = recording.rename(tmp_path / "<img src=x> ü.wav")
    assert rtbss("separate", named, "-o", tmp_path / "out.wav", "--report").returncode == 0
    page = tmp_path / "out.html"
    page.write_text(page.read_text(encoding="utf-8") + PROBE, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    dom = subprocess.run(
        ["chromium", *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=60
    ).stdout
    assert json.loads(re.search(r"<body>(.*)</body>", dom, re.S)[1]) == {
        "heading": "&lt;img src=x&gt; ü.wav",
        "seconds": [8] * 4,
        "pictures": [900] * 4,
        "drawn": True,
        "rows": [True, True],
        "clicked": "data:audio/mpeg",
        "fetched": 0,
    }
