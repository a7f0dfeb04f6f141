"""`rtbss pipe`"""

import os
from argparse import Namespace

from rtbss.audio.files.pcm import read_frames
from rtbss.audio.files.stdout import STDOUT
from rtbss.audio.outputs import Outputs, Plan
from rtbss.cli.messages import complain
from rtbss.cli.setup import channels_from, check_files, new_separator, settings_from
from rtbss.cli.signals import interrupt_on_signals
from rtbss.errors import RtbssError
lazy from rtbss.audio.feed import Feed
lazy from rtbss.cli.keeper import Keeper


def run(args: Namespace) -> None:
    columns = [channel - 1 for channel in channels_from(args) or range(1, (args.talkers or 2) + 1)]
    settings = settings_from(args, len(columns))
    plan = Plan(
        STDOUT,
        talker=args.talker,
        rate=args.output_rate,
        sample_format=args.format,
        microphones=len(columns),
        outputs=settings.outputs,
    )
    if os.isatty(0):
        raise RtbssError("standard input is a terminal: pipe raw PCM in, from ffmpeg, sox or arecord")
    check_files(args, plan, args.rate, [])
    interrupt_on_signals()
    separator = new_separator(args.rate, settings, args.background, args.profile)
    with separator, Outputs(plan, args.rate) as outputs, Keeper(separator, args, None) as keeper:
        feed = Feed(separator, outputs, keeper.listen)
        try:
            for frames in read_frames(0, args.format, max(columns) + 1):
                feed.push(frames[:, columns])
        except RtbssError:  # a last frame that is cut short must not cost those before it
            feed.finish()
            raise
        feed.finish()
    for warning in outputs.warnings:
        complain(warning)
