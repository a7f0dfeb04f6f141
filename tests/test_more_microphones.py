"""Three to eight microphones, live and on whole files."""

import functools
import json

import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, aligned, assert_refused, decibels, rtbss, separated, span

from rtbss import RtbssError, Separator, separate
from rtbss.evaluation import scenes
from rtbss.evaluation.scores import score


@functools.cache
def seated(room, seats, microphones, seconds=27):
    """People take turns of 4 s, of which the last runs into the next. The first starts at 0, the second at 3 s."""
    voices = scenes.turns(len(seats), seconds)
    responses = [scenes.seats(room)[seat][:, :microphones] for seat in seats]
    return scenes.mix(list(map(scenes.image, voices, responses, strict=True)))


TABLE = seated("table", (0, 1, 2), 3)


@pytest.fixture(params=["live", "whole"])
def run(request):
    return separated if request.param == "live" else functools.partial(separate, rate=RATE)


def errors(truth, outputs, microphones, part=slice(None)):
    """In dB, for each talker, against their sound at that microphone."""
    wanted = [truth.images[part, k, m] for k, m in enumerate(microphones)]
    return np.array([decibels(outputs[part, k] - one, one) for k, one in enumerate(wanted)])


@pytest.mark.parametrize(("count", "seconds"), [(3, 27), (4, 24), (8, 26)])
def test_output_k_is_the_person_at_microphone_k(run, count, seconds):
    truth = seated("table", tuple(range(count)), count, seconds)
    found = errors(truth, run(truth.mixture), range(count))
    assert (found < errors(truth, truth.mixture, range(count)) - 8).all()


def test_an_empty_seat_and_a_silent_channel_do_no_harm(run):
    truth = seated("table", (0, 2, 4), 5, 18)
    outputs = run(truth.mixture * np.float32([1, 0, 1, 1, 1]))
    assert (errors(truth, outputs[:, ::2], (0, 2, 4)) < -17).all()
    assert not outputs[:, 1].any()
    assert decibels(outputs[:, 3], truth.mixture[:, 3]) < -12


@pytest.mark.parametrize("mixes", [[[0.5, 0.5, 0.5]], [[1, 0.7, 0.2], [0.2, 0.7, 1]], [[0, 1, 0]]], ids=str)
def test_a_channel_that_is_a_mix_does_no_harm(run, mixes):
    recorded = np.hstack([TABLE.mixture, TABLE.mixture @ np.transpose(mixes)])
    outputs = run(np.rint(recorded * 32_768).astype(np.int16))
    found, usual = (errors(TABLE, one, range(3), span(1, 27)) for one in (outputs, run(TABLE.mixture)))
    assert found.mean() < usual.mean() + 1 and found.max() < usual.max() + 1
    assert not outputs[RATE:, 3:].any()


def test_a_microphone_that_is_muted_for_a_while(run):
    mixture = TABLE.mixture.copy()
    mixture[span(10.5, 14.8), 2] = 0
    outputs = run(mixture)
    assert decibels(outputs[span(11.5, 14.5), 2], mixture[:, 2]) < -30
    assert (errors(TABLE, outputs, range(3), span(9, 27)) < -15).all()


def test_a_turned_knob_is_followed():
    gains = np.where(np.arange(len(TABLE.mixture))[:, None] > 13 * RATE, np.float32([1, 4, 1]), np.float32(1))
    found = errors(TABLE, separated(TABLE.mixture * gains) / gains, range(3), span(18, 27))
    assert (found < errors(TABLE, separated(TABLE.mixture), range(3), span(18, 27)) + 5).all()


def test_fewer_talkers_are_heard_at_their_own_microphones():
    truth, separator = seated("table", (0, 3), 4, 14), Separator(RATE, microphones=4, talkers=2)
    outputs = aligned(separator, truth.mixture)
    assert separator.status().microphones == (0, 3)
    for found in outputs, separate(truth.mixture, RATE, talkers=2):
        assert (errors(truth, found, (0, 3), span(4, 14)) < -17).all()


@pytest.mark.parametrize("talkers", [2, 3])
def test_an_array(run, talkers):
    truth = seated("array", tuple(range(talkers)), 4)
    outputs = run(truth.mixture, talkers=talkers)
    assert outputs.shape == (len(truth.mixture), talkers)
    assert score(outputs[span(9, 27)], truth.images[span(9, 27)]).si_sdr.min() > 11


def test_all_the_microphones_are_used():
    truth = scenes.conversation("array", 2, 4)
    two, four = (separated(truth.mixture[:, :count], talkers=2)[span(10, 20)] for count in (2, 4))
    assert score(four, truth.images[span(10, 20)]).sir.mean() > score(two, truth.images[span(10, 20)]).sir.mean() + 1


def test_blocks_do_not_change_the_samples():
    x, separator = seated("array", (0, 1, 2), 4).mixture[span(0, 5)], Separator(RATE, microphones=4, talkers=3)
    cuts = np.cumsum(np.random.default_rng(0).choice([0, 1, 63, 129, 3001], 200))
    pieces = [separator.process(block) for block in np.split(x, cuts)]
    np.testing.assert_array_equal(np.vstack(pieces), Separator(RATE, microphones=4, talkers=3).process(x))


def test_the_status_and_the_switches_grow_with_the_count():
    separator, twin = (Separator(RATE, microphones=3) for _ in range(2))
    for one in separator, twin:
        one.process(TABLE.mixture[span(0, 14.5)])
    status = separator.status()
    assert (status.state, status.talkers, status.speaking) == ("separating", 3, (False, True, False))
    assert (status.microphones, status.weights.shape, status.filters.shape[:2]) == ((0, 1, 2), (3, 3), (3, 3))
    assert status.delays_ms[0] > 3 > -3 > status.delays_ms[1] and min(status.leak_db) > 20
    separator.swap()
    separator.swap(1, 2)
    separator.solo(2)
    assert (separator.status().microphones, separator.status().solo) == ((1, 2, 0), 2)
    found, usual = (one.process(TABLE.mixture[span(14.5, 15)])[400:] for one in (separator, twin))
    np.testing.assert_array_equal(found, usual[:, [1, 2, 0]] * [0, 0, 1])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Separator(RATE, microphones=9), "from 2 to 8"),
        (lambda: Separator(RATE, microphones=2.5), "whole number"),
        (lambda: Separator(RATE, talkers=3), "3 talkers cannot be separated with 2 microphones"),
        (lambda: Separator(RATE, "kma", microphones=3), "for two microphones"),
        (lambda: Separator(RATE, microphones=3).set_method("complexity-gradient"), "for two microphones"),
        (lambda: Separator(RATE, microphones=3).swap(0, 3), "0, 1, 2"),
        (lambda: Separator(RATE).process(np.zeros((9, 4))), "microphones=4"),
        (lambda: separate(np.zeros((99, 9)), RATE), "2 to 8"),
        (lambda: separate(np.zeros((4, 99)), RATE), "transpose"),
        (lambda: separate(np.zeros((99, 3)), RATE, talkers=4), "4 talkers"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(RtbssError, match=words):
        call()


def test_the_commands(tmp_path):
    def command(*arguments, **options):
        return rtbss(*arguments, cwd=tmp_path, **options)

    def read(name):
        return sf.read(tmp_path / name, dtype="float32")[0]

    for k, voice in enumerate(scenes.turns(3, 11)):
        sf.write(tmp_path / f"{k}.wav", voice, RATE)
    assert (
        command("mix", "0.wav", "1.wav", "2.wav", "--room", "table", "--microphones", 4, "-o", "m.wav").returncode == 0
    )
    mixture = read("m.wav")
    flags = "--reference", "m.reference.wav"
    assert "True SIR" in command("replay", "m.wav", "--speed", 0, "-o", "live.wav", *flags).stdout
    np.testing.assert_array_equal(read("live.wav"), separated(mixture))
    rows = json.loads(command("score", "live.wav", *flags, "--json").stdout)
    assert [row["output"] for row in rows] == [1, 2, 3] and min(row["sir"] for row in rows) > 15

    told = json.loads(command("separate", "--channels", 3, 1, 2, "m.wav", "--split", "--json", "--report").stdout)
    assert (told["talkers"], told["two_talkers"], len(told["outputs"])) == (3, True, 4)
    np.testing.assert_array_equal(read("m.separated.talker3.wav"), separate(mixture[:, [2, 0, 1]], RATE)[:, 2])
    assert "Talker 3" in (tmp_path / "m.separated.html").read_text(encoding="utf-8")

    flags = "--rate", RATE, "--format", "f32le", "--channels", 4, "--talkers", 3, "--talker", 3
    piped = command("pipe", *flags, input=mixture[span(0, 2)].tobytes(), text=False).stdout
    np.testing.assert_array_equal(np.frombuffer(piped, "<f4"), separated(mixture[span(0, 2)], talkers=3)[:, 2])

    assert_refused(command("separate", "m.wav", "--talkers", 5), "5 talkers", "4 microphones")
    assert_refused(command("separate", "m.wav", "--talker", 5), "no talker 5")
    assert_refused(command("separate", "m.wav", "-o", "x.opus"), "4 separate channels")
    assert_refused(command("replay", "m.wav", "--method", "kma"), "two microphones")
    assert_refused(command("demo", "--talkers", 3, "--room", "booth"), "table")
