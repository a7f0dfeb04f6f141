"""The console in a real terminal: tmux."""

import os
import re
import shlex
import subprocess

import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, RTBSS, need, scene, separated, wait_for

ROOM = scene("room", 40)
NAME = "[bold]talk\x1b[31m.wav"


class Terminal:
    def __init__(self, folder):
        self._tmux = ["tmux", "-u", "-f", os.devnull, "-S", str(folder / "tmux")]
        self("new-session", "-d", "-x", "80", "-y", "24", "-c", str(folder), "env", "LANG=C.UTF-8", "PS1=ready>", "sh")

    def __call__(self, *arguments):
        return subprocess.run([*self._tmux, *arguments], capture_output=True, text=True, check=True).stdout

    def run(self, *flags, before=""):
        self("send-keys", "-l", f"{before} {shlex.join(RTBSS)} replay *talk* {' '.join(flags)}\n")

    def shows(self, text, *options):
        return wait_for(lambda: text in (screen := self("capture-pane", "-p", *options)) and screen)


@pytest.fixture
def terminal(tmp_path):
    need("tmux")
    sf.write(tmp_path / NAME, ROOM.mixture, RATE, "FLOAT")
    running = Terminal(tmp_path)
    yield running
    running("kill-server")


def test_the_screen_its_keys_and_resizing(terminal, tmp_path):
    terminal.run("--speed 2 --spacing 0.1 -o out.wav")
    screen = terminal.shows("°")
    for text in "[bold]talk\\x1b[31m.wav", "latency 4.0 ms", "load", "dropouts 0", "SIR 2", "Mic 2 → Out 1", "q quit":
        assert text in screen
    for key, text in ("b", "BYPASS"), ("1", "SOLO 1"):
        terminal("send-keys", key)
        terminal.shows(text)
    for width, height in (24, 6), (120, 40):
        terminal("resize-window", "-x", str(width), "-y", str(height))
        terminal.shows("separating")
    terminal.shows("q quit")
    terminal("send-keys", "q")
    terminal.shows("Wrote out.wav")
    written = sf.read(tmp_path / "out.wav", dtype="float32")[0]
    np.testing.assert_array_equal(written, separated(ROOM.mixture[: len(written)]))  # neither key touches a recording


def test_the_other_keys_and_no_colour(terminal):
    terminal.run(before="NO_COLOR=1")
    assert not re.search("\x1b\\[3[0-8]", terminal.shows("separating", "-e"))
    for key, text in ("s", "SWAPPED"), ("m", "method complexity,"), ("f", "FROZEN"), ("r", "playing input"):
        terminal("send-keys", key)
        terminal.shows(text)


@pytest.mark.parametrize("count", [4, 8])
def test_more_talkers_fit_the_screen(terminal, count):
    terminal("send-keys", "-l", f"{shlex.join(RTBSS)} demo --talkers {count}\n")
    terminal.shows(f"1-{count} solo")
    terminal("send-keys", str(count))
    screen = terminal.shows(f"SOLO {count}")
    assert all(text in screen for text in (f"Mic {count}", f"Out {count}", f"mic {count}  SIR", "q quit"))


@pytest.mark.parametrize("ending", ["C-c", "TERM"])
def test_the_terminal_is_restored(terminal, ending):
    terminal.run("; stty -a | grep -o -- '-*icanon' | tr a-z A-Z")
    terminal.shows("q quit")
    if ending == "TERM":
        subprocess.run(["pkill", "-TERM", "-P", terminal("display", "-p", "#{pane_pid}").strip()], check=True)
    else:
        terminal("send-keys", ending)
    assert "-ICANON" not in terminal.shows("ICANON")
    assert terminal("display", "-p", "#{alternate_on} #{cursor_flag}").split() == ["0", "1"]
