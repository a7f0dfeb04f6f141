"""One voice on each output, by default: what a user relies on when people take turns, live and on whole files."""

import json
import re

import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, decibels, resampled, rtbss, seated, separated, span, talk
from scipy.signal import butter, istft, lfilter, sosfilt, stft

from rtbss import Separator, separate
from rtbss.evaluation import scenes
from rtbss.evaluation.scenes import LEVEL, Scene

SECONDS = 24
TURNS = ((0.5, 5), (10, 14), (19, 24)), ((5.2, 9.8), (14.2, 18.8))
TIMES = np.arange(SECONDS * RATE) / RATE


@pytest.fixture(params=["live", "whole"])
def run(request):
    def whole(mixture, rate=RATE, **options):
        return separate(mixture, rate, **options)

    return separated if request.param == "live" else whole


def noise(shape, seed=5, pole=0.0):
    sound = lfilter([1], [1, -pole], np.random.default_rng(seed).standard_normal(shape), axis=0)
    return sound / sound.std()


def with_tone(images, decibels=-45):
    tone = LEVEL * 10 ** (decibels / 20) * noise(images[0].shape, pole=0.8)
    return Scene((sum(images) + tone).astype(np.float32), np.stack(images, 1))


def conversation(room="podcast", gains=(1, 1), **options):
    return with_tone([gains[k] * seated(talk(k + 2, SECONDS, *TURNS[k]), room, k) for k in range(2)], **options)


def change(outputs, mixture, k, start, stop):
    return decibels(outputs[span(start, stop), k], mixture[span(start, stop), k])


def error(outputs, mixture, k, start, stop):
    return decibels((outputs - mixture)[span(start, stop), k], mixture[span(start, stop), k])


def assert_one_voice_on_each(outputs, mixture, lowered_db=15, first=0):
    """In each turn, from the `first` on, the talker's own track is their microphone and the other is lowered."""
    for (start, stop), k in sorted((turn, who) for who in range(2) for turn in TURNS[who])[first:]:
        assert error(outputs, mixture, k, start, stop) < -15, (k, start)
        assert change(outputs, mixture, 1 - k, start + 0.5, stop) < -lowered_db, (k, start)


@pytest.mark.parametrize("rate", [RATE, 48_000])
@pytest.mark.parametrize("room", ["podcast", "room", "booth"])
def test_by_default_each_has_one_output_from_their_first_word(run, room, rate):
    mixture = conversation(room).mixture
    outputs = resampled(run(resampled(mixture, RATE, rate), rate), rate, RATE)
    assert_one_voice_on_each(outputs, resampled(resampled(mixture, RATE, rate), rate, RATE), 20)


def test_the_plain_filters_are_harmless_too(run):
    truth = conversation()
    plain, own = run(truth.mixture, suppress=False), truth.images[:, [0, 1], [0, 1]]
    assert_one_voice_on_each(plain, truth.mixture, 8)
    assert decibels(plain - own, truth.mixture - own) < -8
    np.testing.assert_array_equal(run(truth.mixture, suppress=True), run(truth.mixture))
    assert not np.array_equal(plain, run(truth.mixture))


@pytest.mark.parametrize("method", ["kma", "complexity", "complexity-gradient"])
def test_the_other_methods_stay_plain_unless_asked(method):
    x = conversation("room").mixture[span(0, 8)]
    plain = separated(x, method=method)
    np.testing.assert_array_equal(plain, separated(x, method=method, suppress=False))
    assert change(separated(x, method=method, suppress=True), plain, 1, 2, 5) < -3


def whispered(speech):
    spectra = stft(speech, nperseg=256)[2]
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(spectra.shape))
    breath = sosfilt(butter(2, 900, "high", fs=RATE, output="sos"), istft(abs(spectra) * phases)[1][: len(speech)])
    return 0.2 * breath / breath.std()


def voiced(pitch, formants):
    phase = 2 * np.pi * np.cumsum(pitch) / RATE
    sound = sum(
        np.sin(n * phase) / n * sum(1 / (1 + ((n * pitch - hz) / 120) ** 2) for hz in formants) for n in range(1, 20)
    )
    return sound / sound.std()


def utterance(kind):
    time = np.arange(2 * RATE) / RATE
    return {
        "mm-hm": lambda: 0.5 * voiced(120 + 30 * time, [250]) * np.sin(4 * np.pi * time) ** 2 * (time < 0.5),
        "whisper": lambda: whispered(talk(1, 2, start=3)),
        "laughter": lambda: 2 * voiced(300 - 40 * time, [800, 1300]) * np.sin(10 * np.pi * time).clip(0),
        "singing": lambda: voiced(220 + 4 * np.sin(35 * time), [500, 1000]) * np.minimum(20 * time, 1),
    }[kind]()


@pytest.mark.parametrize("start", [0.5, 14.5])
@pytest.mark.parametrize("kind", ["mm-hm", "whisper", "laughter", "singing"])
def test_any_sound_of_a_talker_comes_through(run, kind, start):
    voice = talk(3, SECONDS, (9, 12))
    voice /= voice[span(9, 12)].std()
    voice[span(start, start + 2)] = utterance(kind)
    other = seated(talk(2, SECONDS, (3, 8.5), (12.2, 14), (17, 24)), "podcast", 0)
    own = scenes.convolved(voice, scenes.seats("podcast")[1])
    mixture = with_tone([other, own * LEVEL / own[span(9, 12), 1].std()]).mixture
    assert error(run(mixture), mixture, 1, start, start + 2) < -12


def test_a_guest_who_is_15_db_quieter_is_kept(run):
    mixture = conversation(gains=(1, 0.18), decibels=-55).mixture
    outputs = run(mixture)
    for start, stop in TURNS[1]:
        assert error(outputs, mixture, 1, start, stop) < -12
    assert change(outputs, mixture, 1, 19.5, 24) < -15


def test_tracks_without_bleed_come_out_unchanged(run):
    mixture = with_tone(
        [seated(talk(k, SECONDS, *TURNS[k], (11, 16)), "podcast", k) * np.eye(2)[k] for k in range(2)]
    ).mixture
    assert decibels(run(mixture) - mixture, mixture) < -40


@pytest.mark.parametrize("tone_db", [-45, -25])
@pytest.mark.parametrize("room", ["podcast", "room"])
def test_the_room_tone_stays_steady_on_an_idle_output(run, room, tone_db):
    truth = conversation(room, decibels=tone_db)
    outputs, tone = run(truth.mixture), truth.mixture - truth.images.sum(1)
    levels = [
        decibels(outputs[span(t, t + 0.2), 1], tone[:, 1])
        for t in (*np.arange(10.6, 13.8, 0.2), *np.arange(19.6, 23.8, 0.2))
    ]
    assert min(levels) > -4 and np.percentile(levels, 90) < 4


def music(seconds):
    time = np.arange(seconds * RATE) / RATE
    pitches = 196 * 2 ** (np.random.default_rng(1).choice([0, 2, 4, 7, 9, 12], (2, 3 * seconds)) / 12)
    notes = pitches[:, (3 * time).astype(int)]
    sound = sum(np.sin(2 * np.pi * n * notes * time).sum(0) / n**1.5 for n in range(1, 6)) * np.exp(
        -6 * (time % (1 / 3))
    )
    return sound / sound.std()


def from_afar(sound, decibels):
    """In the corner of a room that rings."""
    response = noise((6000, 2), 7) * np.exp(-np.arange(6000) / 1100)[:, None]
    return scenes.image(sound, response) * 10 ** (decibels / 20)


FAR_VOICE_FIRST = pytest.mark.xfail(reason="live, a far voice that is heard before any talker is taken for one")
INTRUDERS = {
    "fan": lambda: 0.1 * seated(noise(len(TIMES), pole=0.92), "room", 2),
    "rumble": lambda: np.outer(sosfilt(butter(2, 60, fs=RATE, output="sos"), noise(len(TIMES))), [2 * LEVEL, 0]),
    "music": lambda: from_afar(music(SECONDS), -24),
    "far voice": lambda: from_afar(talk(0, SECONDS), -24),
}


@pytest.mark.parametrize("intruder", INTRUDERS)
@pytest.mark.parametrize("room", ["podcast", "room"])
def test_only_people_take_outputs(run, room, intruder, request):
    if (run, room, intruder) == (separated, "room", "far voice"):
        request.applymarker(FAR_VOICE_FIRST)
    truth = conversation(room)
    outputs = run((truth.mixture + INTRUDERS[intruder]()).astype(np.float32))
    for k in range(2):
        own, other = (truth.images[:, talker, k] for talker in (k, 1 - k))
        assert outputs[:, k] @ own / (own @ own) > 0.9
        assert abs(outputs[:, k] @ other / (other @ other)) < 0.15


@pytest.mark.parametrize("intruder", ["fan", "rumble", "music", pytest.param("far voice", marks=FAR_VOICE_FIRST)])
def test_one_person_and_a_noise_is_one_talker(intruder):
    alone = with_tone([seated(talk(2, SECONDS, (0.5, 9), (12, 24)), "podcast", 0)])
    mixture = (alone.mixture + INTRUDERS[intruder]()).astype(np.float32)
    separator = Separator(RATE)
    separator.process(mixture)
    assert separator.status().state == "one talker"
    np.testing.assert_array_equal(separate(mixture, RATE), mixture)


@pytest.mark.parametrize("intro", ["jingle", "tone"])
@pytest.mark.parametrize("room", ["podcast", "room"])
def test_an_intro_on_both_channels_passes_and_spoils_nothing(run, room, intro):
    lead = 0.1 * (music(8) if intro == "jingle" else np.sin(2000 * np.pi * TIMES[: 8 * RATE]))
    lead, mixture = lead[:, None] + 3e-5 * noise((len(lead), 2)), conversation(room).mixture
    outputs = run(np.concatenate([lead, mixture]).astype(np.float32))
    assert decibels(outputs[: len(lead)] - lead, lead) < -20
    assert_one_voice_on_each(outputs[len(lead) :], mixture)


def compressed(mixture):
    envelope = lfilter([0.002], [1, -0.998], mixture**2, axis=0)
    return mixture * np.maximum(envelope / (0.1 * LEVEL**2), 1) ** -0.375


def leaning():
    """The second talker sits back, 20 cm further from their microphone, for their last turn."""
    seated_ = [seated(talk(2, SECONDS, *TURNS[0]), "podcast", 0), seated(talk(3, SECONDS, TURNS[1][0]), "podcast", 1)]
    return with_tone([*seated_, 0.6 * seated(talk(3, SECONDS, TURNS[1][1]), "podcast", 2)]).mixture


@pytest.mark.parametrize(
    "mixture", [leaning, lambda: compressed(conversation().mixture)], ids=["leaning", "compressed"]
)
def test_talkers_keep_their_outputs(run, mixture):
    audio = mixture().astype(np.float32)
    assert_one_voice_on_each(run(audio), audio, 12)


@pytest.mark.parametrize("room", ["podcast", "room"])
def test_talkers_keep_their_outputs_when_a_dead_channel_returns(run, room):
    mixture = conversation(room).mixture
    mixture[span(9.9, 13), 1] = 0
    outputs = run(mixture)
    assert error(outputs, mixture, 0, 10.5, 13) < -15
    assert_one_voice_on_each(outputs, mixture, first=3)


@pytest.mark.parametrize("room", ["podcast", "room"])
def test_talkers_keep_their_outputs_through_ten_minutes_of_monologue(run, room):
    mixture, minute = conversation(room).mixture, with_tone([seated(talk(2, 60), room, 0)]).mixture
    outputs = run(np.concatenate([mixture, *[minute] * 10, mixture]))
    last = outputs[-len(mixture) - len(minute) : -len(mixture)]
    assert error(last, minute, 0, 0, 60) < -25 and change(last, minute, 1, 0, 60) < -20
    assert_one_voice_on_each(outputs[-len(mixture) :], mixture)


def test_someone_who_only_says_mm_hm_has_the_bleed_removed(run):
    nods = np.zeros(len(TIMES))
    for start in 7, 16:
        nods[span(start, start + 2)] = utterance("mm-hm")
    truth = with_tone([seated(talk(2, SECONDS), "podcast", 0), 0.6 * seated(nods, "podcast", 1)])
    outputs = run(truth.mixture)
    assert max(change(outputs, truth.mixture, 1, *part) for part in ((1, 6.8), (9, 15.8), (18, 24))) < -20
    assert abs(change(outputs, truth.images[:, 1], 1, 16, 16.5)) < 2


def true_leak_db(audio, outputs, k):
    def power(signal, turns, late=0.0):
        return np.concatenate([signal[span(start + late, stop), k] for start, stop in turns])

    return decibels(power(outputs, TURNS[k]), power(audio, TURNS[1 - k], 0.3))


@pytest.mark.parametrize("room", ["podcast", "room"])
def test_separate_tells_the_leak_before_and_after(room, tmp_path):
    mixture = conversation(room).mixture
    sf.write(tmp_path / "talk.wav", mixture, RATE, "FLOAT")
    told = json.loads(rtbss("separate", tmp_path / "talk.wav", "--json").stdout)
    outputs = sf.read(told["outputs"][0])[0]
    for field, audio in ("leak_before_db", mixture), ("leak_after_db", outputs):
        np.testing.assert_allclose(told[field], [true_leak_db(audio, outputs, k) for k in range(2)], atol=3)
    printed = re.findall(
        r"was (-?\d+) dB down, and is (\d+)", rtbss("separate", tmp_path / "talk.wav", "--force").stdout
    )
    np.testing.assert_allclose(np.array(printed, float).T, [told["leak_before_db"], told["leak_after_db"]], atol=0.51)


def test_separate_leaves_what_it_cannot_improve_and_exits_3(tmp_path):
    images = [seated(talk(k, SECONDS, *TURNS[k]), "podcast", k) * (0.003 + np.eye(2)[k]) for k in range(2)]
    sf.write(tmp_path / "remote.wav", mixture := with_tone(images).mixture, RATE, "FLOAT")
    result = rtbss("separate", tmp_path / "remote.wav")
    assert result.returncode == 3 and "the result is the input" in result.stdout
    np.testing.assert_array_equal(sf.read(tmp_path / "remote.separated.wav", dtype="float32")[0], mixture)


def test_the_status_gives_the_leak_beside_the_filters_sir():
    mixture, statuses = conversation("room").mixture, []
    for suppress in True, False:
        separator = Separator(RATE, suppress=suppress)
        assert separator.status().leak_db == (None, None)
        outputs = separator.process(mixture)
        np.testing.assert_allclose(separator.status().leak_db[1], true_leak_db(outputs[64:], outputs[64:], 1), atol=6)
        separator.process(conversation("room").images[span(1, 5), 0] + conversation("room").images[span(5.5, 9.5), 1])
        statuses.append(separator.status())
    assert statuses[0].sir_db == statuses[1].sir_db != (None, None)
    assert statuses[0].leak_db[1] > statuses[1].leak_db[1] + 5
