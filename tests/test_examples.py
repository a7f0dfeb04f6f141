"""The programs in docs/examples, run as a user would."""

import difflib
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile as sf
from helpers import RATE, scene, scores, span

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"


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


@pytest.mark.skipif(sys.platform == "win32", reason="the recognizer has no build for Windows")
def test_a_transcript(tmp_path):
    truth = scene("podcast", 8)
    sf.write(tmp_path / "talk.wav", truth.mixture, RATE)
    with example("transcript.py", tmp_path / "talk.wav") as program:
        transcribe = runpy.run_path(EXAMPLES / "transcript.py")["transcribe"]
        alone = [transcribe(truth.images[span(0, 8), k, k]).split() for k in range(2)]
        lines = program.communicate()[0].splitlines()
    for number, (line, words) in enumerate(zip(lines, alone, strict=True), 1):
        assert line.startswith(f"Talker {number}: ")
        assert len(words) > 10
        assert difflib.SequenceMatcher(None, line.split()[2:], words).ratio() > 0.7
