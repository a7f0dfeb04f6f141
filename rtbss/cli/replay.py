"""`rtbss replay`"""

import contextlib
from argparse import Namespace
from itertools import chain

from rtbss.audio.files.reader import Reader
from rtbss.cli.messages import complain
from rtbss.cli.setup import channels_from, check_files, check_tracks, new_separator, plan_from, settings_from
from rtbss.evaluation.references import read_references
lazy from rtbss.cli.playthrough import play_through
lazy from rtbss.evaluation.truth import TrueSir
lazy from rtbss.sync.joiner import Joiner
lazy from rtbss.sync.replay import joined


def run(args: Namespace) -> int:
    check_tracks(args, bool(args.file))
    paths = args.tracks or [args.file]
    with contextlib.ExitStack() as opened:
        readers = [opened.enter_context(Reader(path, args.streams)) for path in paths]
        columns, rates = [] if args.tracks else readers[0].columns(channels_from(args)), [one.rate for one in readers]
        count = len(columns or readers)
        settings, plan = settings_from(args, count), plan_from(args, count)
        check_files(args, plan, rates[0], [*paths, *(args.reference or [])])
        images = args.reference and read_references(args.reference, rates[0], microphones=count)
        sources = [reader.as_track() if args.tracks else reader.pieces() for reader in readers]
        started = [chain([next(pieces)], pieces) for pieces in sources]  # one without sound is refused now
        separator = new_separator(rates[0], settings, args.background, args.profile)

        truth = None if images is None else TrueSir(images, rates[0])
        joiner = Joiner(rates, [1] * count) if args.tracks else None
        microphones = joined(joiner, started, rates) if joiner else (piece[:, columns] for piece in started[0])
        title = f"replay {' + '.join(map(str, paths))}"
        status = play_through(microphones, separator, plan, args, title, truth, joiner, paths[0].stem)
    for remark in (remark for reader in readers for remark in reader.remarks):
        complain(remark)
    return status
