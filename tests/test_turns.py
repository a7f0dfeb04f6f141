"""Who spoke when: events, the turns of recordings, and their files."""

import csv
import json
import signal
import threading

import av
import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, assert_refused, resampled, rtbss, seated, span, talk
from pyannote.database.util import load_rttm

from rtbss import Separator, separate
from rtbss.evaluation import scenes

SCRIPT = [(1, 5), (11, 14)], [(4, 9), (12.9, 13.2)]  # with an overlap, a silence and an interjection
TALK = scenes.mix([seated(talk(k, 15, *spans), "podcast", k) for k, spans in enumerate(SCRIPT)])


def assert_as_scripted(turns, truth=TALK, late=(0, 0)):
    """All loud speech is covered, and nothing far from it."""
    times = np.arange(750) / 50 + 0.01
    for k, spans in enumerate(SCRIPT):
        said = np.any([(a <= times + late[k]) & (times + late[k] < b) for output, a, b in turns if output == k], 0)
        power = np.square(truth.images[:, k, k]).reshape(750, -1).mean(1)
        assert (power > power.max() / 100)[~said].sum() <= 2
        assert not said[~np.any([(a - 0.3 < times) & (times < b + 0.5) for a, b in spans], 0)].any()


def turns_of(events, rate=RATE):
    edges = [[one.sample / rate for one in events if one.output == k and one.kind != "met"] for k in range(2)]
    return [(k, *pair) for k, own in enumerate(edges) for pair in np.reshape(own, (-1, 2))]


@pytest.fixture
def talk_file(tmp_path):
    sf.write(path := tmp_path / "a talk.wav", TALK.mixture, RATE, "FLOAT")
    return path


def test_events_come_at_once_agree_with_the_status_and_do_not_depend_on_blocks():
    separator, events, speaking, reported = Separator(RATE), [], [False, False], []
    for start in range(0, len(TALK.mixture), 160):
        separator.process(TALK.mixture[start : start + 160])
        for event in (news := separator.events()):
            speaking[event.output] = event.kind != "stop"
            reported += [(event.output, (start + 160) / RATE)] * (event.kind == "start")
        events += news
        if news:
            assert separator.status().speaking == tuple(speaking)
    assert_as_scripted(turns_of(events))
    assert [one.output for one in events if one.kind == "met"] == [0, 1]
    for k, spans in enumerate(SCRIPT):
        for start, _ in spans:
            onset = start + (abs(TALK.images[span(start, 15), k, k]) > scenes.LEVEL / 2).argmax() / RATE
            assert any(output == k and start < time < onset + 0.1 for output, time in reported)
    whole = Separator(RATE)
    whole.process(TALK.mixture)
    assert set(whole.events()) == set(events)
    assert whole.events() == []


def test_threads_share_the_events_without_loss():
    separator, alone, found, done = Separator(RATE), Separator(RATE), [], threading.Event()

    def ask():
        while not done.wait(0.001):
            found.extend(separator.events())

    askers = [threading.Thread(target=ask) for _ in range(2)]
    for one in askers:
        one.start()
    separator.process(TALK.mixture)
    done.set()
    for one in askers:
        one.join()
    alone.process(TALK.mixture)
    assert sorted(map(repr, found + separator.events())) == sorted(map(repr, alone.events()))


def test_a_swap_moves_the_turn_and_unread_events_are_bounded():
    separator = Separator(RATE, latency_ms=0)
    separator.process(TALK.mixture[span(0, 2)])
    separator.events()
    separator.swap()
    separator.process(TALK.mixture[span(2, 2.008)])
    assert [(one.sample, one.kind, one.output) for one in separator.events()] == [
        (2 * RATE, "stop", 0),
        (2 * RATE, "start", 1),
    ]
    for _ in range(2500):
        separator.swap()
        separator.process(TALK.mixture[span(2.008, 2.016)] * np.float32(np.random.default_rng(_).uniform(0.1, 1)))
    assert 0 < len(separator.events()) <= 4096


@pytest.mark.parametrize(("fault", "microphone"), [("silent", 1), ("copy", 1), ("clipping", 0)])
def test_a_fault_comes_and_goes(fault, microphone):
    audio, separator = TALK.mixture.copy(), Separator(RATE)
    part = audio[span(2, 5)]
    part[:, microphone] = {"silent": 0, "copy": part[:, 0], "clipping": part[:, 0].clip(-0.03, 0.03)}[fault]
    separator.process(audio)
    comes, goes = (one for one in separator.events() if one.fault)
    assert (comes.kind, goes.kind) == ("fault", "cleared")
    assert comes.fault == goes.fault == fault
    assert comes.microphone == goes.microphone == microphone
    assert 2 < comes.sample / RATE < 3.5 < 5 < goes.sample / RATE < 7.5


@pytest.mark.parametrize("rate", [RATE, 44_100])
def test_the_turns_of_a_recording(rate):
    talkers, turns = separate(resampled(TALK.mixture, RATE, rate), rate, return_turns=True)
    assert talkers.shape == (15 * rate, 2)
    assert_as_scripted(turns)
    assert [turn.start for turn in turns] == sorted(turn.start for turn in turns)


def test_a_monologue_and_silence_have_their_turns():
    turns = separate(scenes.mix([TALK.images[:, 1]]).mixture, RATE, return_turns=True)[1]
    assert {turn.output for turn in turns} == {1}
    assert turns[0].start == pytest.approx(4, abs=0.3)
    for frames in 0, 100, RATE:
        assert separate(np.zeros((frames, 2)), RATE, return_turns=True)[1] == []


def test_turns_keep_each_channels_own_timing():
    audio = np.column_stack([TALK.mixture[:, 0], np.roll(TALK.mixture[:, 1], round(0.9 * RATE))])
    assert_as_scripted(separate(audio, RATE, return_turns=True)[1], late=(0, 0.9))


def test_the_turns_of_a_remote_interview(tmp_path):
    for k in range(2):
        sf.write(tmp_path / f"{k}.wav", scenes.mix([TALK.images[:, k]], seed=k).mixture[:, k], RATE)
    assert rtbss("separate", "--pair", "0.wav", "1.wav", "--turns", "t.json", cwd=tmp_path).returncode == 3
    assert_as_scripted(read(tmp_path / "t.json"))


def read(path):
    if path.suffix == ".rttm":
        (annotation,) = load_rttm(path).values()
        rows = [(name, part.start, part.end) for part, _, name in annotation.itertracks(yield_label=True)]
    elif path.suffix == ".vtt":
        with av.open(path) as file:
            cues = [one for one in file.demux() if one.size]
            rows = [(bytes(one).decode(), one.pts / 1000, (one.pts + one.duration) / 1000) for one in cues]
    elif path.suffix == ".txt":
        rows = [(name, a, b) for a, b, name in csv.reader(path.read_text().splitlines(), delimiter="\t")]
    else:
        rows = [(one["talker"], one["start"], one["end"]) for one in json.loads(path.read_text())]
    return [(int(name.split("talker")[-1]) - 1, float(start), float(end)) for name, start, end in rows]


@pytest.mark.parametrize(("command", "name"), [(["separate"], "t.rttm"), (["replay", "--speed", 0], "t.vtt")])
def test_files_of_turns(talk_file, command, name):
    assert rtbss(*command, talk_file, "--turns", talk_file.with_name(name)).returncode == 0
    assert_as_scripted(read(talk_file.with_name(name)))


def test_turns_under_kma_alone(tmp_path):
    desk = scenes.mix([TALK.images[:, k, k, None] * gains for k, gains in enumerate([(1, 0.3), (0.3, 1)])])
    sf.write(tmp_path / "desk.wav", desk.mixture, RATE)
    assert (
        rtbss("replay", "desk.wav", "--speed", 0, "--method", "kma", "--turns", "t.txt", cwd=tmp_path).returncode == 0
    )
    assert_as_scripted(read(tmp_path / "t.txt"))


def test_a_pipe_writes_turns_and_json_lines_carry_the_events(talk_file):
    turns = talk_file.with_name("t.json")
    pipe = "pipe", "--rate", RATE, "--format", "f32le", "--turns", turns
    assert rtbss(*pipe, input=TALK.mixture.tobytes(), text=False).returncode == 0
    assert_as_scripted(read(turns))
    lines = rtbss("replay", talk_file, "--speed", 0, "--json").stdout.splitlines()
    separator = Separator(RATE)
    separator.process(TALK.mixture)
    carried = [tuple(event.values()) for line in lines for event in json.loads(line)["events"]]
    assert sorted(carried) == sorted(tuple(vars(event).values()) for event in separator.events())


def test_bad_names_are_refused_and_a_batch_takes_an_extension(talk_file):
    folder = talk_file.parent
    (folder / "old.txt").write_text("mine")
    sf.write(folder / "b.wav", TALK.mixture[span(0, 2)], RATE)
    assert_refused(rtbss("replay", talk_file, "--turns", folder / "t.srt"), ".rttm")
    assert_refused(rtbss("replay", talk_file, "--turns", folder / "old.txt"), "--force")
    assert_refused(rtbss("separate", talk_file, folder / "b.wav", "--turns", folder / "t.txt"), "several")
    assert (folder / "old.txt").read_text() == "mine"
    rtbss("separate", talk_file, folder / "b.wav", "--turns", ".rttm")
    assert [list(load_rttm(path)) for path in sorted(folder.glob("*.separated.rttm"))] == [["a_talk"], ["b"]]


def test_live_turns_are_valid_at_every_moment_and_outlive_a_kill(server, tmp_path):
    studio, turns = server.studio(TALK.mixture), tmp_path / "t.json"
    command = server.rtbss("live", "--device", "studio", "--turns", turns, "-o", tmp_path / "o.wav", "--raw")
    for tenths in range(1, 65):
        studio.play(tenths / 10)
        read(turns)
    command.send_signal(signal.SIGKILL)
    command.wait()
    lead = np.flatnonzero(sf.read(tmp_path / "o.raw.wav")[0][:, 0])[0] / RATE
    starts = [min(a for output, a, b in read(turns) if output == k and b > lead + 1.5) - lead for k in range(2)]
    assert starts == pytest.approx([1, 4], abs=0.3)
