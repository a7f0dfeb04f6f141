"""A room that is remembered."""

import functools
import io
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, aligned, assert_refused, decibels, resampled, rtbss, seated, separated, span, talk

from rtbss import RtbssError, Separator
from rtbss.evaluation import scenes

VERSION_1 = Path(__file__).with_name("profile-v1.npz")  # of `talking("room")`'s seats, at 8 kHz


@functools.cache
def talking(room, seats=(0, 1), voices=(2, 3), seconds=8):
    """Both, from the first moment."""
    return scenes.mix([seated(talk(voice, seconds), room, seat) for voice, seat in zip(voices, seats, strict=True)])


@pytest.fixture(scope="module")
def learned():
    separator = Separator(RATE)
    separator.process(talking("room", voices=(0, 1), seconds=20).mixture)
    return separator


@pytest.fixture
def profile(learned, tmp_path):
    learned.save(path := tmp_path / "studio")
    return path


def error(outputs, truth, start, stop, order=(0, 1)):
    own = truth.images[span(start, stop), order, order]
    return decibels(outputs[span(start, stop)] - own, own)


@pytest.mark.parametrize(("rate", "latency_ms"), [(RATE, 4), (8000, 2), (44_100, 4), (48_000, 20)])
def test_separation_is_there_from_the_first_word(profile, rate, latency_ms):
    truth = talking("room")
    truth = scenes.Scene(*(resampled(resampled(one, RATE, rate), rate, RATE) for one in vars(truth).values()))
    audio = resampled(truth.mixture, RATE, rate)
    known, fresh = (
        resampled(separated(audio, rate, latency_ms=latency_ms, profile=path), rate, RATE) for path in (profile, None)
    )
    assert error(known, truth, 0, 1) < error(fresh, truth, 0, 1) - 8
    assert error(known, truth, 1, 8) < error(fresh, truth, 1, 8)


def test_the_new_fit_takes_over_and_keeps_the_outputs(profile):
    truth, separator = talking("room", seconds=20), Separator(RATE, profile=profile)
    separator.swap()
    separator.save(profile)
    separator = Separator(RATE, profile=profile)
    outputs = aligned(separator, truth.mixture)
    assert separator.status().method == "complexity"
    assert max(error(outputs, truth, start, start + 2, (1, 0)) for start in range(0, 20, 2)) < -12


@pytest.mark.parametrize(("room", "seats"), [("room", (0, 2)), ("booth", (0, 1)), ("podcast", (1, 0))])
def test_other_seats_are_soon_no_worse_than_a_fresh_start(profile, room, seats):
    truth = talking(room, seats)
    known, fresh = (separated(truth.mixture, profile=path) for path in (profile, None))
    errors = [min(error(one, truth, 3, 8), error(one[:, ::-1], truth, 3, 8)) for one in (known, fresh)]
    assert errors[0] < errors[1] + 1.5


def test_silence_keeps_a_profile_and_forgetting_empties_it(profile):
    before, separator = np.load(profile)["demixing"], Separator(RATE, profile=profile)
    separator.process(np.zeros((RATE, 2)))
    separator.save(profile)
    np.testing.assert_array_equal(np.load(profile)["demixing"], before)
    separator.forget()
    separator.process(np.zeros((RATE, 2)))
    separator.save(profile)
    assert "demixing" not in np.load(profile)
    assert Separator(RATE, profile=profile).status().method == "input"


def test_an_array_with_a_mix_channel(tmp_path):
    def heard(voices, seconds):
        seats = scenes.seats("array")
        truth = scenes.mix([scenes.image(talk(voice, seconds), seats[k][:, :3]) for k, voice in enumerate(voices)])
        return truth, np.column_stack([truth.mixture, truth.mixture.sum(1)])

    first = Separator(RATE, microphones=4, talkers=2)
    first.process(heard((0, 1), 12)[1])
    first.save(tmp_path / "p")
    truth, audio = heard((2, 3), 2)
    outputs = separated(audio, talkers=2, profile=tmp_path / "p")
    assert min(error(outputs, truth, 0, 2), decibels(outputs - truth.images[:, (1, 0), (0, 1)], outputs)) < -10


def test_version_1_still_opens():
    truth = talking("room")
    truth = scenes.Scene(*(resampled(resampled(one, RATE, 8000), 8000, RATE) for one in vars(truth).values()))
    assert error(separated(truth.mixture, profile=VERSION_1), truth, 0, 1) < -10


def rewritten(path, **changes):
    np.savez(file := io.BytesIO(), **dict(np.load(path)) | changes)
    return file.getvalue()


def inflating(_):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("version.npy", bytes(1 << 26))
    return file.getvalue()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: b"", "damaged"),
        (lambda path: path.read_bytes()[:-30], "damaged"),
        (lambda path: path.read_bytes()[:9000] + b"oops" + path.read_bytes()[9004:], "damaged"),
        (lambda path: rewritten(path, order=np.array([print, print])), "damaged"),
        (lambda path: rewritten(path, references=[0, 5]), "damaged"),
        (lambda path: rewritten(path, evidence=[np.nan, 1]), "damaged"),
        (lambda path: rewritten(path, covariance=np.zeros((2, 2, 5), "f")), "damaged"),
        (inflating, "damaged"),
        (lambda path: rewritten(path, version=2, order="anything"), "newer"),
        (lambda path: rewritten(path, microphones=4), "4 microphones, not 2"),
    ],
)
def test_a_bad_profile_is_refused_and_kept(learned, profile, spoil, cause):
    profile.write_bytes(spoiled := spoil(profile))
    for attempt in lambda: Separator(RATE, profile=profile), lambda: learned.save(profile):
        with pytest.raises(RtbssError, match=cause):
            attempt()
    assert profile.read_bytes() == spoiled


def test_commands_make_use_and_refuse_profiles(recording, tmp_path):
    profile, truth = tmp_path / "studio", talking("room")
    assert rtbss("replay", recording, "--speed", 0, "--profile", profile).returncode == 0
    pipe = "pipe", "--rate", RATE, "--format", "f32le", "--profile", profile
    outputs = np.frombuffer(rtbss(*pipe, input=truth.mixture.tobytes(), text=False).stdout, "f").reshape(-1, 2)
    assert error(outputs, truth, 0, 1) < -10
    kept = profile.read_bytes()
    assert_refused(rtbss("demo", "--talkers", 3, "--profile", profile), "2 microphones, not 3")
    assert_refused(rtbss("replay", recording, "--profile", recording), "input")
    assert_refused(rtbss("demo", "--profile", shutil.copy(recording, tmp_path / "b.wav")), "no profile")
    assert_refused(rtbss("demo", "--profile", tmp_path / "no" / "p"), "does not exist")
    assert profile.read_bytes() == kept
    assert sf.info(tmp_path / "b.wav").duration == 8
