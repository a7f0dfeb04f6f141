"""`rtbss latency`"""

import json
from argparse import Namespace
from dataclasses import replace

from rtbss.cli import plots
from rtbss.cli.messages import complain
from rtbss.cli.setup import new_separator
from rtbss.errors import RtbssError
from rtbss.settings import Settings
from rtbss.text import printable
lazy from rtbss.audio.devices import portaudio
lazy from rtbss.audio.devices.loopback import round_trip
lazy from rtbss.cli.console import unseen_console
lazy from rtbss.evaluation.latency import Measurement, measure

_RATES = 16_000, 48_000
_BLOCKS = 32, 64, 128, 256
_COLUMNS = "block", "deadline", "median", "p99", "p99.9", "worst", "calls", "late", "core"


def run(args: Namespace) -> None:
    if args.loopback:
        _loopback(args)
    elif args.device or args.output_device:
        raise RtbssError("only --loopback uses a device: add it, or leave the device out")
    else:
        _survey(args)


def _survey(args: Namespace) -> None:
    plain = Settings(
        "auto", args.latency_ms, args.suppress, microphones=args.microphones or args.talkers or 2, talkers=args.talkers
    )
    choices = [replace(plain, method=method) for method in dict.fromkeys(args.method or plain.methods)]
    if args.plot:
        plots.check(args.plot, [], args.force)
    results = []
    for settings in choices:
        for rate in dict.fromkeys(args.rate or _RATES):
            results.append(_measure(settings, rate, set(args.block or _BLOCKS), args.seconds))
            if not args.json:
                print(_table(results[-1]), flush=True)
    if args.json:
        print(json.dumps([one._asdict() | {"callbacks": [c._asdict() for c in one.callbacks]} for one in results]))
    else:
        print("Times are the callback's, in µs. Late counts updates; core includes the updater and the console.")
    if not all(result.realtime_priority for result in results):
        complain("the callback had no real-time priority, so its worst times may be longer than a device's thread's")
    if args.plot:
        plots.draw_latency(results, args.plot)


def _measure(settings: Settings, rate: int, blocks: set[int], seconds: float) -> Measurement:
    separator = new_separator(rate, settings, background=False)

    with unseen_console(separator) as console:
        return measure(separator, list(blocks), seconds, console.update)


def _table(result: Measurement) -> str:
    delay = "not found" if result.delay_ms is None else f"{result.delay_ms:.2f} ms"
    learned = "not in this scene" if result.seconds_to_separate is None else f"after {result.seconds_to_separate:.1f} s"
    lines = [
        f"{result.method} at {result.rate} Hz: delay {delay}, 10 dB of separation {learned}",
        f"  updater: {result.updater_mean_ms:.1f} ms of every {result.tick_ms:.0f}, "
        f"at worst {result.updater_worst_ms:.1f}; smallest safe block: {result.safe_block or 'none of these'}",
        "".join(f"{name:>8} " for name in _COLUMNS).rstrip(),
    ]
    for one in result.callbacks:
        times = one.deadline_us, one.median_us, one.p99_us, one.p999_us, one.worst_us
        cells = one.block, *map(round, times), one.calls, one.late_updates, f"{one.core_share:.1%}"
        lines.append("".join(f"{cell:>8} " for cell in cells).rstrip())
    return "\n".join(lines) + "\n"


def _loopback(args: Namespace) -> None:

    if args.plot or any(len(values or ()) > 1 for values in (args.rate, args.block, args.method)):
        raise RtbssError("--loopback makes one measurement: give at most one rate, block and method, and no --plot")
    settings = Settings(args.method[0] if args.method else "auto", args.latency_ms)
    source = portaudio.find(args.device)
    listener = portaudio.find_partner(portaudio.devices(), source, args.output_device)
    rate = args.rate[0] if args.rate else source.own_rate()

    trip = round_trip(source, args.channel, listener, rate, args.block and args.block[0])
    total = trip.measured_ms + 1000 * settings.latency_samples(rate) / rate
    claim = "nothing" if trip.claimed_ms is None else f"{trip.claimed_ms:.2f} ms"
    line = (
        f"From {listener} to {source} at {rate} Hz: {trip.measured_ms:.2f} ms measured (spread {trip.spread_ms:.2f}), "
        f"{claim} claimed by the driver, {total:.2f} ms with the separator."
    )
    print(json.dumps({"rate": rate, **trip._asdict(), "total_ms": total}) if args.json else printable(line))
