"""The programs in docs/examples, run as a user would."""

import difflib
import re
import runpy
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, heed_sigint, scene, scores, seated, separated, talk

from rtbss.evaluation import scenes

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"

needs_recognizer = pytest.mark.skipif(sys.platform == "win32", reason="the recognizer has no build for Windows")


def example(name, *arguments, **options):
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def test_a_callback_of_ones_own(server):
    truth = scene("podcast", 6)
    studio = server.studio(truth.mixture)
    with example("callback.py", "studio", 7, env=server.environment) as program:
        studio.play()
        assert "separating" in program.communicate()[0]
    delay = (studio.heard[:, 0] != 0).argmax()
    assert scores(truth, studio.heard[delay:], 3, 5).sir.min() > 20


def test_a_file_with_numpy(recording, tmp_path):
    with example("file.py", recording, cwd=tmp_path) as program:
        assert program.wait() == 0
    for name in "streamed.wav", "whole.wav":
        assert scores(scene("room", 8), sf.read(tmp_path / name)[0], 4, 8).sir.min() > 17


def conversation():
    """Two turns that overlap for a moment."""
    return scenes.mix([seated(talk(0, 9, (0.5, 4.5)), "podcast", 0), seated(talk(1, 9, (4, 8.5)), "podcast", 1)])


def assert_transcribed(lines, truth, lead=0):
    transcribe = runpy.run_path(EXAMPLES / "transcript.py")["transcribe"]
    found = [re.fullmatch(r" *(\S+) s  Talker (\d): (.*)", line).groups() for line in lines]
    for k, start in enumerate([0.5, 4]):
        own = [(float(time), words) for time, talker, words in found if talker == str(k + 1)]
        heard, alone = " ".join(words for _, words in own).split(), transcribe(truth.images[:, k, k], RATE).split()
        assert start - 0.3 < own[0][0] < start + 0.5 + lead
        assert len(alone) > 5
        assert difflib.SequenceMatcher(None, heard, alone).ratio() > 0.6


@needs_recognizer
def test_a_transcript_of_a_file(tmp_path):
    sf.write(tmp_path / "talk.wav", conversation().mixture, RATE)
    with example("transcript.py", tmp_path / "talk.wav") as program:
        assert_transcribed(program.communicate()[0].splitlines(), conversation())


@needs_recognizer
def test_a_live_transcript(server):
    studio = server.studio(np.pad(conversation().mixture, ((0, RATE), (0, 0))))
    with example("transcript.py", "--device", "studio", env=server.environment, preexec_fn=heed_sigint) as program:
        studio.play()
        program.send_signal(signal.SIGINT)
        assert_transcribed(program.communicate(timeout=30)[0].splitlines(), conversation(), lead=0.5)


def test_a_separator_fed_from_asyncio():
    truth = conversation()
    command = [sys.executable, EXAMPLES / "sockets.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as program:
        try:
            with socket.create_connection(("127.0.0.1", int(program.stdout.readline().split()[-1]))) as connection:
                with ThreadPoolExecutor(1) as reader:
                    answer = reader.submit(connection.makefile("rb").read)
                    connection.sendall(truth.mixture.astype("<f4").tobytes())
                    connection.shutdown(socket.SHUT_WR)
                talkers = np.frombuffer(answer.result(), "<f4").reshape(-1, 2)
        finally:
            program.terminate()
        events = program.stdout.read()
    np.testing.assert_array_equal(talkers[64:], separated(truth.mixture))
    assert "start, talker 1" in events
    assert "start, talker 2" in events
