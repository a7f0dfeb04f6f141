"""`rtbss separate` on folders, and what is left when a run is cut short."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile as sf
from helpers import RATE, RTBSS, heed_sigint, posix_only, rtbss, scene, wait_for

ROOM = scene("room", 8)


def inputs_of(result):
    return sorted(Path(json.loads(line)["inputs"][0]).name for line in result.stdout.splitlines())


def test_a_folder_gives_all_that_can_be_decoded_and_names_the_rest(tmp_path):
    names = ["00001.MTS", "a.separated.take.wav", "b", "b.wav", "c.separated.wav"]
    for name in names:
        sf.write(tmp_path / name, ROOM.mixture[:4000], RATE, format="FLAC")
    (tmp_path / "notes.txt").write_text("not sound")
    (tmp_path / "old").mkdir()
    for flags in ["--json"], ["--json", "--force"]:
        result = rtbss("separate", tmp_path, *flags)
        assert inputs_of(result) == names
        assert "notes.txt, which is not a recording" in result.stderr and "old, which is a folder" in result.stderr
    assert result.stderr.count("an earlier result") == len(names)


def test_a_pattern_that_the_shell_left_is_expanded(tmp_path):
    for name in "[1] a.wav", "[1] b.wav", "c.wav":
        sf.write(tmp_path / name, ROOM.mixture[:4000], RATE)
    assert inputs_of(rtbss("separate", tmp_path / "[1]*.wav", "--json")) == ["[1] a.wav", "[1] b.wav"]


@pytest.fixture
def busy(tmp_path):
    """Starts a run that has an hour of silence to decode, and returns once it has made its draft."""
    sf.write(tmp_path / "long.wav", ROOM.mixture[:1], RATE)
    header = (tmp_path / "long.wav").read_bytes()[:40] + b"\xff" * 4
    with (tmp_path / "long.wav").open("wb") as file:
        file.write(header)
        file.truncate(4 * RATE * 3600)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    if sys.platform != "win32":
        streams["preexec_fn"] = heed_sigint
    with subprocess.Popen([*RTBSS, "separate", tmp_path / "long.wav"], **streams) as process:
        wait_for(lambda: list(tmp_path.glob(".rtbss-*.part")))
        yield process
        process.kill()


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_it_decodes_leaves_nothing(busy, tmp_path, number):
    busy.send_signal(number)
    assert busy.wait(20) == 130 and not busy.stderr.read()
    assert [path.name for path in tmp_path.iterdir()] == ["long.wav"]


def test_the_next_run_removes_the_draft_of_a_killed_one_but_not_of_a_living_one(busy, recording, tmp_path):
    sf.write(recording, ROOM.mixture[:4000], RATE)
    rtbss("separate", recording)
    assert busy.poll() is None and len(list(tmp_path.glob(".rtbss-*"))) == 1
    busy.kill()
    busy.wait()
    rtbss("separate", recording, "--force")
    assert not list(tmp_path.glob(".rtbss-*"))


SMALL_KERNEL = (
    "from rtbss.runtime.atomics import counter, observe; print(observe(counter() + 7), observe.stats.cache_path)"
)


def run_kernel(**environment):
    result = subprocess.run(
        [sys.executable, "-c", SMALL_KERNEL], env=os.environ | environment, capture_output=True, text=True, input=""
    )
    assert result.stdout.startswith("7 "), result.stderr
    return Path(result.stdout[2:].strip())


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_kernel_cache_is_compiled_again(tmp_path, pattern, share):
    (file,) = run_kernel(NUMBA_CACHE_DIR=str(tmp_path)).glob(pattern)
    size = file.stat().st_size
    os.truncate(file, int(share * size))
    run_kernel(NUMBA_CACHE_DIR=str(tmp_path))
    assert file.stat().st_size > 0.9 * size


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache as Linux does")
def test_kernels_keep_their_fingerprint_where_the_package_cannot_be_written(tmp_path, monkeypatch):
    package = shutil.copytree(
        Path(__file__).parents[1] / "rtbss", tmp_path / "rtbss", ignore=lambda *_: ["__pycache__"]
    )
    (package / "__pycache__").touch()  # stops even root from making the folder
    monkeypatch.chdir(tmp_path)
    environment = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}
    first = run_kernel(**environment)
    with (package / "runtime" / "jit.py").open("a") as imported:
        imported.write("# changed\n")
    second = run_kernel(**environment)
    assert first != second and first.parent == second.parent == tmp_path / "cache" / "rtbss"
