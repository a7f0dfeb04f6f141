"""What a user relies on in rooms and conversations, through the public interface."""

import numpy as np
import pytest
from helpers import RATE, aligned, decibels, resampled, scaled, scene, scores, seated, separated, span, talk
from scipy.ndimage import maximum_filter1d
from scipy.signal import butter, lfilter, sosfilt

from rtbss import Separator
from rtbss.evaluation import scenes
from rtbss.evaluation.scenes import Scene
from rtbss.evaluation.truth import energies, sir_db

ROOMS = "room", "podcast", "booth"
ROOM = scene("room", 20)
TIMES = np.arange(20 * RATE)[:, None] / RATE


def hiss(shape, seed=5):
    return np.random.default_rng(seed).standard_normal(shape)


def plus(truth, extra):
    return Scene((truth.mixture + extra).astype(np.float32), truth.images)


def turns(room):
    first, second = talk(2, 40, (0, 5), (10, 34), (34, 40)), talk(3, 40, (5, 15), (34, 40))
    return scenes.mix([seated(first, room, 0), seated(second, room, 1)])


def own_error(truth, outputs, start, stop):
    """In dB, against each talker at their own microphone."""
    wanted = truth.images[span(start, stop), [0, 1], [0, 1]]
    return decibels(outputs[span(start, stop)] - wanted, wanted)


@pytest.fixture(scope="module")
def clean():
    return separated(ROOM.mixture)


@pytest.mark.parametrize(
    ("room", "method", "sdr", "sir"),
    [
        ("room", "auto", 12, 23),
        ("room", "complexity", 12, 23),
        ("podcast", "auto", 22, 30),
        ("booth", "auto", 19, 30),
        ("booth", "complexity-gradient", 6, 11),
        ("gains", "auto", 38, 38),
        ("gains", "kma", 38, 38),
    ],
)
def test_quality(room, method, sdr, sir):
    truth = scene(room, 20)
    found = scores(truth, separated(truth.mixture, method=method), 12, 20)
    assert found.sdr.mean() > sdr and found.sir.mean() > sir


@pytest.mark.parametrize("norm", ["l2", "frobenius", "none"])
def test_each_norm_separates_gains(norm):
    truth = scene("gains", 8)
    assert own_error(truth, separated(truth.mixture, method="kma", norm=norm), 2, 8) < -35


@pytest.mark.parametrize(("room", "playing"), [("gains", "kma"), ("room", "complexity")])
def test_auto_plays_what_suits(room, playing):
    separator = Separator(RATE)
    separator.process(scene(room, 8).mixture)
    assert separator.status().method == playing


@pytest.mark.parametrize("voices", [(0, 1), (2, 3), (3, 0)])
@pytest.mark.parametrize("room", [*ROOMS, "gains"])
def test_never_worse_than_the_microphones(room, voices):
    truth = scene(room, 6, voices)
    outputs = separated(truth.mixture)
    for second in range(6):
        assert own_error(truth, outputs, second, second + 1) < own_error(truth, truth.mixture, second, second + 1) + 1


@pytest.mark.parametrize("seat", [0, 1])
@pytest.mark.parametrize("room", ROOMS)
def test_a_lone_talker_is_left_intact(room, seat):
    alone = seated(talk(seat, 30), room, seat)
    outputs = separated(alone + 2e-4 * hiss(alone.shape))
    assert abs(decibels(outputs[:, seat], alone[:, seat])) < 1
    assert decibels(outputs[:, seat] - alone[:, seat], alone[:, seat]) < -20


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("room", ROOMS)
def test_with_suppression_the_first_to_speak_has_one_output_and_keeps_it(room, first):
    voices = {first: talk(2, 16, (0, 6), (12, 16)), 1 - first: talk(3, 16, (6, 16))}
    truth, separator = scenes.mix([seated(voices[k], room, k) for k in range(2)]), Separator(RATE, suppress=True)
    opening = separator.process(truth.mixture[span(0, 5)])
    status = separator.status()
    assert (status.method, status.state, status.speaking[1 - first]) == ("lone", "one talker", False)
    outputs = np.concatenate([opening, separator.process(truth.mixture[5 * RATE :]), separator.flush()])[64:]
    own, idle = outputs[:, first], outputs[:, 1 - first]
    assert decibels((own - truth.mixture[:, first])[span(0, 6)], own[span(0, 6)]) < -25
    assert decibels(idle[span(2, 6)], own[span(2, 6)]) < -30
    assert decibels(idle[span(6, 6.4)], truth.mixture[span(6, 6.4), 1 - first]) > -15  # thin with a close pair
    assert list(scores(truth, outputs, 12, 16).outputs) == [0, 1]


def test_the_first_to_speak_keeps_their_output_at_a_weak_microphone():
    voices = talk(2, 12, (0, 4), (7, 12)), talk(3, 12, (4, 12))
    truth = scenes.mix([scenes.image(voices[k], scenes.seats("room")[k] * [0.1, 1]) for k in range(2)])
    outputs = separated(truth.mixture, suppress=True)
    kept = [decibels(outputs[span(2, 4), k], truth.mixture[span(2, 4), k]) for k in range(2)]
    assert np.argmax(kept) == scores(truth, outputs, 8, 12).outputs[0]


@pytest.mark.parametrize("room", ROOMS)
def test_suppression_lets_a_quiet_talker_through(room):
    truth = scenes.mix([seated(talk(0, 20), room, 0), 0.3 * seated(talk(1, 20), room, 1)], 25)
    plain, quieter = (scores(truth, separated(truth.mixture, suppress=on), 10, 20) for on in (False, True))
    assert (quieter.sdr > plain.sdr - 1).all()


def test_ten_minutes_of_monologue_harm_neither_talker(clean):
    separator, alone = Separator(RATE), seated(talk(0, 60), "room", 0)
    separator.process(ROOM.mixture)
    for minute in range(10):
        outputs = separator.process(alone + 2e-4 * hiss(alone.shape, minute))[64:]
    assert abs(decibels(outputs[:, 0], alone[:, 0])) < 1
    assert decibels(outputs[:, 0] - alone[:-64, 0], alone[:, 0]) < -10
    assert decibels(outputs[:, 1], outputs[:, 0]) < -20
    assert own_error(ROOM, aligned(separator, ROOM.mixture), 0, 2) < own_error(ROOM, clean, 12, 20) + 4


@pytest.mark.parametrize("room", ROOMS)
def test_talkers_keep_their_outputs_through_turns_and_suppression_cuts_no_onset(room):
    truth = turns(room)
    outputs, quieter = separated(truth.mixture, suppress=False), separated(truth.mixture)
    orders = [scores(truth, result, 11, 15).outputs for result in (outputs, quieter)]
    outputs, quieter = outputs[:, orders[0]], quieter[:, orders[1]]
    for part in (11, 15), (34, 40):
        assert list(scores(truth, outputs, *part).outputs) == list(scores(truth, quieter, *part).outputs) == [0, 1]
    assert scores(truth, quieter, 11, 15).sdr.mean() > scores(truth, outputs, 11, 15).sdr.mean() - 1
    assert decibels(*outputs[span(20, 34)].T) > 22
    assert decibels(*quieter[span(20, 34)].T) > 40
    for result, order in zip((outputs, quieter), orders, strict=True):
        assert abs(decibels(result[span(34, 34.3), 1], truth.images[span(34, 34.3), 1, order[1]])) < 2


@pytest.mark.xfail(reason="after a long silence the gains open a hop or two late, which costs 1 to 2.5 dB here")
@pytest.mark.parametrize("room", ROOMS)
def test_suppression_costs_nothing_when_the_listener_breaks_in(room):
    truth = turns(room)
    plain, quieter = (scores(truth, separated(truth.mixture, suppress=on), 34, 40) for on in (False, True))
    assert quieter.sdr.mean() > plain.sdr.mean() - 1


def test_with_a_microphone_each_output_k_is_the_person_at_microphone_k():
    truth = scene("podcast", 8)
    mirrored = Scene(truth.mixture[:, ::-1] * np.float32([0.1, 1]), truth.images)
    assert list(scores(truth, separated(truth.mixture), 4, 8).outputs) == [0, 1]
    assert list(scores(mirrored, separated(mirrored.mixture), 4, 8).outputs) == [1, 0]


@pytest.mark.parametrize("options", [{}, {"method": "kma", "norm": "none", "preset": "paper"}, {"latency_ms": 100}])
def test_no_output_peaks_12_db_over_the_recent_input(options):
    rng = np.random.default_rng(3)
    gains = np.repeat(10 ** rng.uniform(-3, 1, (20, 2)) * rng.choice([-1, 0, 1, 1], (20, 2)), RATE // 2, 0)
    x = scene("booth", 20).mixture * np.concatenate([np.ones_like(gains), gains])
    recent = maximum_filter1d(abs(x).max(1), RATE // 4 + 1, origin=RATE // 8)
    assert (abs(separated(x, **options)).max(1) <= 4 * np.maximum(recent, 0.02 * maximum_filter1d(recent, RATE))).all()


SWITCHES = {
    "nothing": lambda separator: None,
    "bypass": Separator.bypass,
    "freeze": Separator.freeze,
    "forget": Separator.forget,
    "swap": Separator.swap,
    "solo": lambda separator: separator.solo(1),
    **{
        method: lambda separator, method=method: separator.set_method(method)
        for method in ("kma", "complexity-gradient")
    },
}


@pytest.mark.parametrize("switch", SWITCHES)
@pytest.mark.parametrize(("room", "method"), [("room", "auto"), ("gains", "kma")])
def test_nothing_clicks(room, method, switch):
    """The input has nothing above 2 kHz, so whatever appears far above that is a click."""
    x = sosfilt(butter(12, 1500, fs=RATE, output="sos"), scene(room, 8).mixture, axis=0)
    separator = Separator(RATE, method)
    before = separator.process(x[: 5 * RATE + 37])
    SWITCHES[switch](separator)
    y = np.concatenate([before, separator.process(x[5 * RATE + 37 :])])[span(3, 8)]
    assert abs(sosfilt(butter(8, 5000, "high", fs=RATE, output="sos"), y, axis=0))[500:].max() < 5e-4


def test_the_switches_do_what_they_say(clean):
    def after(switch, **options):
        separator = Separator(RATE, **options)
        separator.process(ROOM.mixture[span(0, 6)])
        SWITCHES[switch](separator)
        return aligned(separator, ROOM.mixture[span(6, 6.5)])[span(0.4, 0.49)], separator.status()

    part = span(6.4, 6.49)
    np.testing.assert_array_equal(after("bypass")[0], ROOM.mixture[part])
    np.testing.assert_array_equal(after("forget", suppress=False)[0], ROOM.mixture[part])
    np.testing.assert_array_equal(after("swap")[0], clean[part, ::-1])
    np.testing.assert_array_equal(after("solo")[0], clean[part] * [0, 1])
    assert after("bypass")[1].bypassed and after("swap")[1].swapped and after("solo")[1].solo == 1
    assert after("freeze")[1].frozen and after("kma")[1].method == "kma"


@pytest.mark.parametrize("order", [("auto", "kma", "complexity", "complexity-gradient", "auto"), ("kma", "complexity")])
def test_talkers_keep_their_outputs_when_the_method_changes(order):
    truth = scene("gains", 5 * len(order))
    separator = Separator(RATE, order[0], initial=[[0.1, 1], [1, 0.1]])  # KMA's rows start out crossed
    outputs = []
    for method, part in zip(order, np.split(truth.mixture, len(order)), strict=True):
        separator.set_method(method)
        outputs.append(separator.process(part))
    outputs = np.concatenate([*outputs, separator.flush()])[separator.latency_samples :]
    found = [scores(truth, outputs, 5 * n + 3, 5 * n + 5) for n in range(len(order))]
    assert len({tuple(one.outputs) for one in found}) == 1
    assert min(one.sir.min() for one in found) > 5  # the gradient method starts from nothing


@pytest.mark.parametrize(("room", "latency_ms"), [("room", 4), ("booth", 200)])
def test_talkers_keep_their_outputs_through_the_gradient_method(room, latency_ms):
    truth, separator, outputs = scene(room, 24, (2, 3)), Separator(RATE, latency_ms=latency_ms), []
    for method, part in zip(("auto", "complexity-gradient", "auto"), np.split(truth.mixture, 3), strict=True):
        separator.set_method(method)
        outputs.append(separator.process(part))
    outputs = np.concatenate([*outputs, separator.flush()])[separator.latency_samples :]
    assert len({tuple(scores(truth, outputs, 8 * n + 5, 8 * n + 7).outputs) for n in range(3)}) == 1


def test_a_move_made_under_another_method_is_followed_on_return():
    mover = seated(talk(1, 24, (0, 10)), "room", 1) + seated(talk(1, 24, (10, 24)), "room", 2)
    truth, separator, outputs = scenes.mix([seated(talk(0, 24), "room", 0), mover]), Separator(RATE), []
    for method, part in ("auto", span(0, 8)), ("complexity-gradient", span(8, 14)), ("auto", span(14, 24)):
        separator.set_method(method)
        outputs.append(separator.process(truth.mixture[part]))
    found = scores(truth, np.concatenate(outputs)[64:], 17, 21)
    assert list(found.outputs) == [0, 1] and found.sir.mean() > 12


# The podcast's third seat is at the second microphone, so only that talker can take it.
@pytest.mark.parametrize(("room", "mover"), [("room", 0), ("room", 1), ("booth", 0), ("booth", 1), ("podcast", 1)])
def test_separation_returns_after_a_change_of_seat(room, mover):
    images = [seated(talk(k, 22), room, k) for k in range(2)]
    images[mover] = seated(talk(mover, 22, (0, 12)), room, mover) + seated(talk(mover, 22, (12, 22)), room, 2)
    truth = scenes.mix(images)
    outputs, stayer = separated(truth.mixture), 1 - mover
    after = scores(truth, outputs, 15, 19)
    assert list(after.outputs) == [0, 1]
    assert after.sir.mean() > 12
    assert abs(decibels(outputs[span(15, 22), stayer], truth.images[span(15, 22), stayer, stayer])) < 2


def test_a_talker_in_the_centre_of_a_desk_keeps_their_output_when_alone():
    voices = talk(0, 9), talk(1, 9, (0, 4))
    truth = scenes.mix(
        [scenes.image(voices[0], np.array([[1, 1.0]])), scenes.image(voices[1], np.array([[0.3, 1]]))], 80
    )
    outputs = separated(truth.mixture)[span(5, 9)]
    assert decibels(outputs[:, 1], outputs[:, 0]) < -30


def knock():
    thud = lfilter([0.4], [1, -0.9], hiss((1600, 2)), axis=0) * np.exp(-np.arange(1600) / 300)[:, None]
    return np.pad(thud, ((11 * RATE, 9 * RATE - 1600), (0, 0)))


def skewed(truth):
    mixture, images = truth.mixture.copy(), truth.images.copy()
    mixture[:, 1], images[..., 1] = np.roll(mixture[:, 1], 32), np.roll(images[..., 1], 32, 0)
    return Scene(mixture, images)


HARDWARE = {
    "-60 dBFS": lambda: scaled(ROOM, 0.001 / ROOM.mixture.std()),
    "full scale": lambda: scaled(ROOM, 1 / abs(ROOM.mixture).max()),
    "20 dB mismatch": lambda: scaled(ROOM, [1, 0.1]),
    "polarity": lambda: scaled(ROOM, [1, -1]),
    "offset": lambda: plus(ROOM, [0.1, -0.05]),
    "50 Hz": lambda: plus(ROOM, np.sin(2 * np.pi * 50 * TIMES) * [0.04, 0.02]),
    "60 Hz": lambda: plus(ROOM, np.sin(2 * np.pi * 60 * TIMES) * [0.02, 0.04]),
    "clipping": lambda: Scene(
        np.where(abs(TIMES - 11) < 0.3, ROOM.mixture.clip(-0.05, 0.05), ROOM.mixture), ROOM.images
    ),
    "knock": lambda: plus(ROOM, knock()),
    "2 ms skew": lambda: skewed(ROOM),
}


@pytest.mark.parametrize("fault", HARDWARE)
def test_hardware_does_not_matter(clean, fault):
    truth = HARDWARE[fault]()
    assert scores(truth, separated(truth.mixture), 13, 20).sdr.mean() > scores(ROOM, clean, 13, 20).sdr.mean() - 1


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_the_band_above_8_khz_is_separated(rate):
    def widened(number):
        speech = resampled(talk(number, 12), RATE, rate)
        return speech * (1 + np.cos(2 * np.pi * 14_000 * np.arange(len(speech)) / rate))

    def response(delay, seed):
        taps = 0.02 * hiss((rate // 20, 2), seed) * np.exp(-np.arange(rate // 20) / (rate / 200))[:, None]
        taps[10, 0] = taps[10 + delay, 1] = 1
        return taps

    truth = scenes.mix([scenes.image(widened(0), response(7, 1)), scenes.image(widened(1), response(-6, 2))])
    high = butter(8, 9000, "high", fs=rate, output="sos")
    outputs, wanted = (
        sosfilt(high, audio, axis=0)[8 * rate :]
        for audio in (separated(truth.mixture, rate, suppress=False), truth.images[:, [0, 1], [0, 1]])
    )
    assert decibels(outputs - wanted, wanted) < -10


DURING = (TIMES > 8) & (TIMES < 11)
ACCIDENTS = {
    "gain up": lambda: scaled(ROOM, np.where(TIMES > 11, [1, 10], 1)),
    "gain down, slowly": lambda: scaled(ROOM, 10 ** (-((TIMES - 10.5) * 2).clip(0, 1) * [1, 0])),
    "unplugged": lambda: plus(scaled(ROOM, np.where(DURING, [1, 0], 1)), 1e-4 * hiss(ROOM.mixture.shape)),
    "muted": lambda: scaled(ROOM, ~DURING),
    "one signal twice": lambda: Scene(np.where(DURING, ROOM.mixture[:, :1], ROOM.mixture), ROOM.images),
}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_accidents_pass(clean, accident):
    truth = ACCIDENTS[accident]()
    found, usual = scores(truth, separated(truth.mixture), 14, 17), scores(ROOM, clean, 14, 17)
    assert list(found.outputs) == list(usual.outputs)
    assert found.sdr.mean() > usual.sdr.mean() - 3


def test_someone_joins_after_a_minute(clean):
    alone = seated(talk(0, 60, start=20), "room", 0)
    separator = Separator(RATE)
    separator.process(alone + 2e-4 * hiss(alone.shape))
    assert separator.status().state == "one talker"
    found, usual = scores(ROOM, aligned(separator, ROOM.mixture), 3, 6), scores(ROOM, clean, 3, 6)
    assert list(found.outputs) == list(usual.outputs)
    assert found.sdr.mean() > usual.sdr.mean() - 3


@pytest.mark.parametrize("start", [0, 9])
@pytest.mark.parametrize("intruder", ["fan", "voice"])
def test_the_main_talkers_stay_apart_beside_a_third_sound(clean, intruder, start):
    sound = talk(2, 20) if intruder == "voice" else lfilter([1], [1, -0.95], hiss(20 * RATE))
    truth = plus(ROOM, 0.3 * seated(sound * (TIMES[:, 0] >= start), "room", 2))
    found = scores(truth, separated(truth.mixture), 14, 20)
    assert list(found.outputs) == [0, 1]
    assert found.sir.min() > 15 and found.sdr.min() > 5


def test_the_blind_sir_is_near_the_truth():
    errors = []
    for truth in (scene(room, 16, voices) for room in ("room", "podcast") for voices in ((0, 1), (2, 3), (3, 0))):
        separator = Separator(RATE)
        separator.process(truth.mixture[span(0, 8)])
        for stop in 12, 16:
            energy = 0
            for second in range(stop - 4, stop):
                energy += energies(separator.status().filters, truth.images, second * RATE, (second + 1) * RATE)
                separator.process(truth.mixture[span(second, second + 1)])
            errors += list(np.subtract(separator.status().sir_db, sir_db(energy)))
    assert np.median(np.abs(errors)) < 3.5  # of 24 readings; benchmarks/quality.py measures many more


def test_status_tells_who_speaks_and_from_where():
    truth, separator = turns("room"), Separator(RATE, spacing=0.1)
    separator.process(truth.mixture[span(0, 14)])
    assert None not in separator.status().sir_db
    separator.process(truth.mixture[span(15, 22)])
    status = separator.status()
    assert (status.speaking, status.sir_db) == ((True, False), (None, None))
    np.testing.assert_allclose(status.delays_ms, [0.21, -0.22], atol=0.04)  # from the room's geometry
    np.testing.assert_allclose(status.angles, [-47, 51], atol=10)
    separator.swap()
    assert separator.status().delays_ms == status.delays_ms[::-1]


def test_more_latency_buys_more_quality():
    sdr = [scores(ROOM, separated(ROOM.mixture, latency_ms=ms), 10, 20).sdr.mean() for ms in (0, 4, 16, 64, 200)]
    assert min(np.diff(sdr)) > -0.1 and sdr[-1] > sdr[0] + 2
