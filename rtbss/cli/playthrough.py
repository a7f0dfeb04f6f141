"""A simulated stream, from start to end: what `replay` and `demo` share."""

import time
from argparse import Namespace
from collections.abc import Iterable

import numpy as np

from rtbss.audio.feed import Feed
from rtbss.audio.files.stdout import STDOUT
from rtbss.audio.outputs import Outputs, Plan
from rtbss.cli.console import Console
from rtbss.cli.keeper import Keeper
from rtbss.cli.messages import INTERRUPTED, complain
from rtbss.cli.signals import stop_on_signals
from rtbss.evaluation.truth import TrueSir
from rtbss.samples import in_steps
from rtbss.separator import Separator
from rtbss.sync.joiner import Joiner
from rtbss.talkers.leak import leak_db
from rtbss.text import clock, decibels, wrote

_PACED_SECONDS = 0.01  # at a time, like a sound card
_FLAT_OUT_SECONDS = 0.25
_LONGEST_SLEEP_SECONDS = 0.05


def play_through(
    pieces: Iterable[np.ndarray],
    separator: Separator,
    plan: Plan,
    args: Namespace,
    title: str,
    truth: TrueSir | None,
    joiner: Joiner | None = None,
    name: str | None = None,
) -> int:
    """Returns the exit status."""
    rate, stop = separator.rate, stop_on_signals(end_pipe=plan.path == STDOUT)
    block = args.block or round(rate * (_PACED_SECONDS if args.speed else _FLAT_OUT_SECONDS))
    step = block * max(1, round(rate * _PACED_SECONDS / block))
    console = Console(separator, title, args.json, plan.path == STDOUT, stop)
    console.joiner = joiner
    with separator, Outputs(plan, rate) as outputs, Keeper(separator, args, name) as keeper, console:
        feed, started, done = Feed(separator, outputs, keeper.listen), time.monotonic(), 0
        try:
            for frames in in_steps(pieces, step, separator.microphones):
                done += len(frames)
                while (
                    args.speed
                    and not stop.is_set()
                    and (early := started + done / rate / args.speed - time.monotonic()) > 0
                ):
                    time.sleep(min(early, _LONGEST_SLEEP_SECONDS))
                    console.update()
                feed.push(frames, block)
                if truth:
                    truth.follow(done, separator)
                    console.true_sir_db = truth.recent
                console.update()
                if stop.is_set():
                    break
        finally:
            feed.finish()
    for warning in outputs.warnings:
        complain(warning)
    sirs = " / ".join(map(decibels, separator.status().sir_db))
    console.say(f"{'Stopped at' if stop.is_set() else 'Played'} {clock(done / rate)}. Last SIR estimate: {sirs} dB.")
    if leaks := _leaks(separator):
        console.say(leaks)
    if truth:
        console.say(truth.summary())
    if files := [target.path for target in plan.targets if target.path != STDOUT] + keeper.paths:
        console.say(wrote(files))
    return INTERRUPTED if stop.is_set() and not console.quit_by_key else 0


def _leaks(separator: Separator) -> str | None:
    state = separator.processor.state
    sides = leak_db(state.postfilter.meter)
    before, after = (" / ".join(decibels(side[k]) for k in state.switches.order) for side in sides)
    return f"Leak while only others speak: {before} dB down before, {after} dB down after." if any(sides[1]) else None
