"""`rtbss live`"""

import contextlib
import itertools
import math
import threading
import time
from argparse import Namespace
from collections.abc import Callable

from rtbss.audio.devices import portaudio
from rtbss.audio.files.stdout import STDOUT
from rtbss.audio.outputs import Outputs
from rtbss.cli.messages import complain
from rtbss.cli.setup import channels_from, check_files, new_separator, plan_from, settings_from
from rtbss.cli.signals import stop_on_signals
from rtbss.errors import RtbssError
from rtbss.text import clock, wrote
lazy from rtbss.audio.devices.joined import JoinedLive
lazy from rtbss.audio.devices.live import Live, Wiring
lazy from rtbss.cli.console import Console
lazy from rtbss.cli.keeper import Keeper

_WATCH_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_SILENT_POLLS = 10  # a second


def run(args: Namespace) -> None:
    devices = args.device or []
    channels = channels_from(args) or (None if len(devices) > 1 else list(range(1, (args.talkers or 2) + 1)))
    settings, plan = settings_from(args, len(channels or devices)), plan_from(args, len(channels or devices))
    if plan.path and plan.path != STDOUT and plan.path.suffix.lower() != ".wav":
        raise RtbssError(f"cannot record to {plan.path}: only WAV survives a crash or a power cut: name it .wav")
    sources = portaudio.find_microphones(devices, channels)
    listener = None if args.output_device is None else portaudio.find(args.output_device, output=True)
    rate = args.rate or sources[0][0].own_rate()
    check_files(args, plan, rate, [])
    separator = new_separator(rate, settings, background=True, profile=args.profile)

    wiring = Wiring(sources, listener, plan.talkers, args.block)
    piped = plan.path == STDOUT
    with separator, contextlib.closing((JoinedLive if len(sources) > 1 else Live)(separator, wiring)) as live:
        stop = stop_on_signals()
        names = " + ".join(device.name for device, _ in sources)
        console = Console(separator, f"live: {names}, {rate} Hz", args.json, piped, stop)
        console.joiner = live.joiner if isinstance(live, JoinedLive) else None
        # The recording is completed before its files close.
        name = plan.path.stem if plan.path and not piped else None
        with Outputs(plan, rate) as outputs, Keeper(separator, args, name, live.losses.lost_before) as keeper:
            try:
                live.start(outputs if plan.path else None, piped)
                with console:
                    _watch(live, console, stop, args)
            finally:
                live.close(_until_next_signal(rate))
    lost = live.losses.lost_frames
    gaps = f" {lost} frames were lost, and are silent in the recording." if lost else ""
    console.say(f"Ran for {clock((separator.processor.frames + lost) / rate)}, with {live.dropouts} dropouts.{gaps}")
    if files := [target.path for target in plan.targets if not piped] + keeper.paths:
        console.say(wrote(files))
    for warning in outputs.warnings:
        complain(warning)
    if live.failure:
        raise live.failure


def _until_next_signal(rate: int) -> Callable[[int], bool]:
    """Whether to go on waiting for a slow reader or disk to take the frames that are left."""
    stop, polls = stop_on_signals(), itertools.count()

    def go_on_waiting(frames: int) -> bool:
        if next(polls) == _SILENT_POLLS:
            complain(f"waiting for the last {frames / rate:.1f} s to be taken: Ctrl-C gives them up")
        return not stop.is_set()

    return go_on_waiting


def _watch(live: Live, console: Console, stop: threading.Event, args: Namespace) -> None:
    end, retry = time.monotonic() + (math.inf if args.seconds is None else args.seconds), 0.0
    while not stop.is_set() and not live.failure and time.monotonic() < end:
        time.sleep(_WATCH_SECONDS)
        lost = live.lost_devices()
        if lost and not args.reconnect:
            if not live.can_go_on(lost):
                remedy = "check its cable, or use --reconnect to wait for it"
                live.failure = RtbssError(f"device {lost[-1]} was lost: {remedy}")
            else:
                console.notice = f"{lost[-1].name} was lost: its track is silent; with --reconnect it could return."
        elif lost and time.monotonic() > retry:
            console.notice = f"Waiting for {lost[0].name}: it was lost; plug it back in."
            console.update()
            if live.reconnect():
                console.notice = None
            retry = time.monotonic() + _RETRY_SECONDS
        console.dropouts = live.dropouts
        console.update()
