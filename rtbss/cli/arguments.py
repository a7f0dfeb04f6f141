"""Every command's flags. Imports nothing heavy, so that help and mistakes are answered at once."""

import argparse
import glob
import itertools
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn
lazy from importlib.metadata import version

from rtbss.audio.files.formats import SAMPLE_FORMATS
from rtbss.settings import FEWEST, HIGHEST_RATE, LOWEST_RATE, METHODS, MOST, NORMS, PRESETS
from rtbss.text import printable

ROOMS = "room", "podcast", "booth", "table", "array"
_ROOM_HELP = "a built-in simulated room (default: room for two; for more, table, or with spare microphones, array)"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}: see `{self.prog} --help`\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:

        print(f"rtbss {version('rtbss')}")
        parser.exit()


class _Channels(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, args: Any, values: Any, *_: Any) -> None:
        if len(set(values)) < len(values):
            parser.error("--channels names one channel twice, and each microphone needs its own")
        if len(values) == 1 and hasattr(args, "count_channels"):  # as in sox and arecord
            values = list(range(1, min(values[0], MOST + 1) + 1))
        if not FEWEST <= len(values) <= MOST:
            parser.error(f"--channels takes from {FEWEST} to {MOST} microphones, as in --channels 1 2 3")
        args.channels = values


class _Files(argparse.Action):
    """Windows's shells leave patterns such as *.wav to the program."""

    def __call__(self, parser: argparse.ArgumentParser, args: Any, values: Any, *_: Any) -> None:
        setattr(args, self.dest, [match for path in values for match in _matches(path) or [path]])


def _matches(path: Path) -> list[Path]:
    pattern = str(path).replace("[", "[[]")
    return [] if os.path.lexists(path) else sorted(map(Path, glob.glob(pattern)))  # noqa: PTH207


def _number(kind: type, lowest: float, highest: float = math.inf) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if lowest <= (value := kind(text)) <= highest and math.isfinite(value):
                return value
        except ValueError, OverflowError:
            pass
        limits = f"from {lowest} to {highest}" if highest < math.inf else f"of at least {lowest}"
        raise argparse.ArgumentTypeError(f"{text!r} is not a {'whole ' * (kind is int)}number {limits}")

    return parse


_RATE = _number(int, LOWEST_RATE, HIGHEST_RATE)
_COUNT = _number(int, FEWEST, MOST)
_BLOCK, _DEVICE_BLOCK = _number(int, 1, 1 << 20), _number(int, 1, 4096)
_DEVICE_HELP = "the input: an index or a piece of a name (default: the system's)"


def parse(argv: list[str]) -> argparse.Namespace:
    """A list of numbers ends at the first word that is none. argparse would take a file's name for one more."""
    stop = argv.index("--") if "--" in argv else len(argv)
    words, lists = argv[:stop], []
    for flag in "--channels", "--gains":
        while flag in words:
            start = words.index(flag)
            count = len(list(itertools.takewhile(re.compile(r"[-+.\de]*\d\.?").fullmatch, words[start + 1 :])))
            lists += words[start : start + 1 + count]
            del words[start : start + 1 + count]
    return _parser().parse_args(words + lists + argv[stop:])


def _parser() -> argparse.ArgumentParser:
    top = _Parser(prog="rtbss", description="Microphones in, one talker on each output, 4 ms later.")
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for define in _demo, _live, _devices, _replay, _pipe, _separate, _latency, _mix, _score:
        define(commands.add_parser(define.__name__[1:], help=define.__doc__, description=define.__doc__))
    return top


def _demo(command: argparse.ArgumentParser) -> None:
    """separate a built-in conversation of synthetic voices"""
    command.add_argument("--room", choices=ROOMS, help=_ROOM_HELP)
    _pace(command)
    _files(command, "save the result, and the mixture as NAME.raw.wav")
    _engine(command)


def _live(command: argparse.ArgumentParser) -> None:
    """separate microphones as people speak"""
    command.add_argument("--device", action="append", help=f"{_DEVICE_HELP}. Repeat it to join several")
    _channels(command, "the microphones', from 1, counted on through the devices (default: 1 2, or the first of each)")
    command.add_argument("--rate", type=_RATE, help="in Hz (default: the device's own)")
    command.add_argument("--block", type=_DEVICE_BLOCK, help="frames for each callback (default: the device's)")
    command.add_argument("--output-device", help="play the talkers there. Use headphones, or it may howl")
    command.add_argument("--reconnect", action="store_true", help="if a device is lost, wait for it and go on")
    command.add_argument("--seconds", type=_number(float, 0), help="stop after this long")
    _json(command)
    _files(command, "record to this WAV file; - writes raw PCM to standard output")
    _engine(command)


def _devices(command: argparse.ArgumentParser) -> None:
    """list the sound devices, and why some cannot be used"""


def _replay(command: argparse.ArgumentParser) -> None:
    """play a file through the live path, as a simulated stream"""
    command.add_argument("file", type=Path, nargs="?")
    _tracks(command, "2 to 8 files instead, each played as a device with a clock of its own")
    _streams(command)
    _channels(command)
    _pace(command)
    _reference(command, "each talker alone at each microphone, as `rtbss mix` saves them: shows the true SIR")
    _files(command, "write the result here; - writes raw PCM to standard output")
    _engine(command)


def _pipe(command: argparse.ArgumentParser) -> None:
    """filter raw PCM from standard input to standard output"""
    command.add_argument("--rate", type=_RATE, required=True, help="of the input, in Hz")
    command.add_argument("--format", choices=SAMPLE_FORMATS, default="s16le", help="both ways (default: s16le)")
    _channels(command, "the microphones', from 1. The input has as many as the highest, or as one number says")
    command.set_defaults(count_channels=True)
    _shape(command)
    _turns(command)
    _force(command)
    _engine(command)


def _separate(command: argparse.ArgumentParser) -> None:
    """separate whole recordings, from their first sample"""
    command.add_argument("inputs", type=Path, nargs="*", action=_Files, metavar="IN", help="files, or folders of them")
    _tracks(command, "2 to 8 recordings of one conversation, on any clocks and with any starts")
    command.add_argument("--pair", type=Path, nargs=2, dest="tracks", metavar="FILE", help="--tracks, for two")
    _streams(command)
    _channels(command)
    _talkers(command)
    _suppress(command, "on")
    command.add_argument("--report", action="store_true", help="also write a page to look and listen, as OUTPUT.html")
    command.add_argument("--jobs", type=_number(int, 1), default=1, help="files at a time (default: 1)")
    _json(command, "print one line of JSON for each recording")
    _files(command, "a file or a folder (default: NAME.separated.wav beside each)", raw=False)


def _latency(command: argparse.ArgumentParser) -> None:
    """measure the delay and the cost on this machine"""
    command.add_argument("--method", choices=METHODS, nargs="+", help="(default: all)")
    command.add_argument("--rate", type=_RATE, nargs="+", metavar="HZ", help="(default: 16000 48000)")
    command.add_argument("--block", type=_DEVICE_BLOCK, nargs="+", metavar="FRAMES", help="(default: 32 64 128 256)")
    command.add_argument("--seconds", type=_number(float, 0.1, 600), default=1.4, help="at each block (default: 1.4)")
    _counts(command)
    _delay(command)
    _suppress(command)
    _json(command, "print the figures as JSON")
    _plot(command, "the callback's times")
    group = command.add_argument_group("a real device")
    group.add_argument("--loopback", action="store_true", help="play quiet noise, record it, and time the round trip")
    group.add_argument("--device", help=_DEVICE_HELP)
    group.add_argument("--channel", type=_number(int, 1), default=1, help="on which the noise returns (default: 1)")
    group.add_argument("--output-device", help="plays the noise (default: the same device)")


def _mix(command: argparse.ArgumentParser) -> None:
    """make a test mixture of 2 to 8 recordings, and save its references"""
    command.add_argument("voices", type=Path, nargs="+", metavar="VOICE", help="one talker each")
    command.add_argument("-o", "--output", type=Path, required=True, help="the references go to NAME.reference.wav")
    how = command.add_mutually_exclusive_group()
    how.add_argument("--room", choices=ROOMS, help=_ROOM_HELP)
    how.add_argument(
        "--responses", type=Path, nargs="+", metavar="FILE", help="for each, with a channel for each microphone"
    )
    how.add_argument(
        "--gains", type=_number(float, -1000, 1000), nargs="+", metavar="G", help="a row for each microphone"
    )
    command.add_argument("--microphones", type=_COUNT, metavar="N", help="in a built-in room (default: one each)")
    command.add_argument("--second-db", type=_number(float, -100, 100), default=0, help="level of the second talker")
    command.add_argument("--snr-db", type=_number(float, -20, 200), help="add hiss this far under the talkers")
    _force(command)


def _score(command: argparse.ArgumentParser) -> None:
    """measure SDR, SIR and SI-SDR against references"""
    command.add_argument(
        "files", type=Path, nargs="+", action=_Files, metavar="FILE", help="with an output on each channel"
    )
    _reference(command, "as `rtbss mix` saves them, or one channel for each talker", required=True)
    _talkers(command, "in the references, if it cannot be told from their channels")
    command.add_argument("--start", type=_number(float, 0), default=0, help="skip this many seconds of learning")
    _json(command, "print the scores as JSON")
    _plot(command, "each file's learning curve")


def _channels(command: argparse.ArgumentParser, what: str = "those of 2 to 8 microphones, from 1") -> None:
    command.add_argument("--channels", type=_number(int, 1), nargs="+", metavar="N", action=_Channels, help=what)


def _counts(command: Any) -> None:
    command.add_argument("--microphones", type=_COUNT, metavar="N", help="use the first N")
    _talkers(command)


def _talkers(command: Any, what: str = "if there are fewer than microphones (default: an output for each)") -> None:
    command.add_argument("--talkers", type=_COUNT, metavar="N", help=what)


def _tracks(command: argparse.ArgumentParser, what: str) -> None:
    command.add_argument("--tracks", type=Path, nargs="+", action=_Files, metavar="FILE", help=what)


def _streams(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--streams", type=_number(int, 1), nargs="+", metavar="N", help="of a file with several audio streams, from 1"
    )


def _pace(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--speed", type=_number(float, 0), default=1, help="times real time; 0 is flat out (default: 1)"
    )
    command.add_argument("--block", type=_BLOCK, help="frames for each call; the result does not depend on it")
    _json(command)


def _json(command: argparse.ArgumentParser, what: str = "print the status as one line of JSON each second") -> None:
    command.add_argument("--json", action="store_true", help=what)


def _reference(command: argparse.ArgumentParser, what: str, required: bool = False) -> None:
    command.add_argument("--reference", type=Path, nargs="+", metavar="FILE", required=required, help=what)


def _plot(command: argparse.ArgumentParser, what: str) -> None:
    command.add_argument("--plot", type=Path, metavar="FILE", help=f"draw {what}, as .png, .svg or .pdf")
    _force(command)


def _force(command: Any) -> None:
    command.add_argument("--force", action="store_true", help="replace existing files (never an input)")


def _shape(command: Any) -> None:
    command.add_argument("--talker", type=_number(int, 1, MOST), metavar="N", help="only this talker, from 1")
    command.add_argument("--output-rate", type=_RATE, metavar="HZ", help="resample the output")


def _files(command: argparse.ArgumentParser, what: str, raw: bool = True) -> None:
    group = command.add_argument_group("output")
    group.add_argument("-o", "--output", type=Path, metavar="FILE", help=what)
    group.add_argument("--split", action="store_true", help="a file each: NAME.talker1.wav, NAME.talker2.wav, ...")
    if raw:
        group.add_argument("--raw", action="store_true", help="also save the microphones, as NAME.raw.wav")
    _shape(group)
    group.add_argument(
        "--format", choices=SAMPLE_FORMATS, help="of the samples (default: f32le in WAV, s16le in a pipe)"
    )
    _turns(group)
    _force(group)


def _turns(command: Any) -> None:
    command.add_argument(
        "--turns",
        type=Path,
        metavar="FILE",
        help="write who spoke when, as .rttm, .txt (Audacity labels), .vtt or .json",
    )


def _delay(command: Any) -> None:
    command.add_argument(
        "--latency-ms", type=float, default=4, metavar="MS", help="0 to 200: more is cleaner (default: 4)"
    )


def _suppress(command: Any, default: str = "with the method auto") -> None:
    command.add_argument(
        "--suppress",
        action=argparse.BooleanOptionalAction,
        help=f"push down the leak that the filters leave (default: {default})",
    )


def _engine(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("separation")
    _counts(group)
    group.add_argument(
        "--method",
        choices=METHODS,
        default="auto",
        help="auto (the default) plays kma or complexity, whichever suits. "
        "kma undoes only mixtures without delay or echo, such as a mixing desk's or crosstalk",
    )
    _delay(group)
    _suppress(group)
    group.add_argument(
        "--reference-microphone",
        type=_number(int, 1, MOST),
        metavar="N",
        help="give every talker as this microphone hears them, from 1 (default: each at their own)",
    )
    group.add_argument(
        "--profile", type=Path, metavar="FILE", help="remember the room in this file, and start from it if it exists"
    )
    group.add_argument("--spacing", type=float, metavar="METRES", help="between the microphones: shows angles")
    group.add_argument("--background", action="store_true", help="never wait for the updater; live always works so")
    group = command.add_argument_group("kma")
    group.add_argument("--norm", choices=NORMS, default="l2", help="of each step (default: l2)")
    group.add_argument("--preset", choices=PRESETS, default="default", help="paper: as published, with --method kma")
    group.add_argument("--step", type=float, help="for each sample (default: the preset's)")
    group.add_argument("--forgetting", type=float, help="for each sample (default: the preset's)")
    group.add_argument("--initial", type=float, nargs=4, metavar="W", help="W(0), row by row (default: the preset's)")
