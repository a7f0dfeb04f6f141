"""From a command's flags to a separator and a plan."""

import gc
from argparse import Namespace
from dataclasses import asdict, fields
from pathlib import Path

from rtbss.audio.files import turn_files
from rtbss.audio.files.places import check_outputs
from rtbss.audio.files.stdout import STDOUT
from rtbss.audio.outputs import Plan
from rtbss.cli.first_run import watch_for_compiling
from rtbss.errors import RtbssError
from rtbss.settings import FEWEST, MOST, Settings, check_choice
lazy from rtbss.separator import Separator


def check_tracks(args: Namespace, has_files: bool) -> None:
    if has_files == bool(args.tracks):
        raise RtbssError("name a recording, or else a file for each microphone with --tracks (for two, --pair)")
    if args.tracks and not FEWEST <= len(args.tracks) <= MOST:
        raise RtbssError(
            f"--tracks takes {FEWEST} to {MOST} files, not {len(args.tracks)}: give one for each microphone"
        )
    if args.tracks and (args.channels or args.streams):
        flag = "--channels" if args.channels else "--streams"
        raise RtbssError(
            f"{flag} picks from one file, and --tracks or --pair takes several whole: use one or the other"
        )


def channels_from(args: Namespace) -> list[int] | None:
    """As users count them, if they have chosen."""
    if args.channels and args.microphones not in (None, len(args.channels)):
        raise RtbssError(f"--channels names {len(args.channels)} microphones, not {args.microphones}: give one flag")
    return args.channels or (list(range(1, args.microphones + 1)) if args.microphones else None)


def settings_from(args: Namespace, microphones: int) -> Settings:
    options = {field.name: getattr(args, field.name) for field in fields(Settings)}
    options["initial"] = args.initial and [args.initial[:2], args.initial[2:]]
    options["microphones"] = microphones
    if reference := args.reference_microphone:
        check_choice("--reference-microphone", reference, tuple(range(1, microphones + 1)))
        options["reference_microphone"] = reference - 1
    return Settings(**options)


def plan_from(args: Namespace, microphones: int) -> Plan:
    shape = args.talker, args.output_rate, args.format, microphones, args.talkers or microphones
    return Plan(args.output, args.split, getattr(args, "raw", False), *shape)


def check_files(args: Namespace, plan: Plan, rate: int, inputs: list[Path]) -> None:
    """Of a stream's: the profile is the only one that is replaced without --force."""
    plan.check(rate, inputs, args.force)
    others = [target.path for target in plan.targets if target.path != STDOUT]
    if args.turns:
        turn_files.check_name(args.turns)
        check_outputs(others := [*others, args.turns], inputs, args.force)
    if args.profile:
        check_outputs([*others, args.profile], inputs, force=True)


def new_separator(rate: int, settings: Settings, background: bool, profile: Path | None = None) -> Separator:
    watch_for_compiling()
    gc.disable()  # loading makes many objects, and no garbage
    try:
        return Separator(rate, background=background, profile=profile, **asdict(settings))
    finally:
        gc.freeze()  # a full collection would walk through all of numba, and stall every Python thread for 50 ms
        gc.enable()
