"""`rtbss replay`"""

from argparse import Namespace
from itertools import chain

from rtbss.audio.files.reader import Reader
from rtbss.cli.messages import complain
from rtbss.cli.setup import channels_from, new_separator, plan_from, settings_from
from rtbss.evaluation.references import read_references


def run(args: Namespace) -> int:
    with Reader(args.file, args.streams) as reader:
        columns, pieces = reader.columns(channels_from(args)), reader.pieces()
        settings, plan = settings_from(args, len(columns)), plan_from(args, len(columns))
        plan.check(reader.rate, [args.file, *(args.reference or [])], args.force)
        images = args.reference and read_references(args.reference, reader.rate, microphones=len(columns))
        first = next(pieces)  # a file without sound is refused before any output is made
        separator = new_separator(reader.rate, settings, args.background)

        from rtbss.cli.playthrough import play_through
        from rtbss.evaluation.truth import TrueSir

        truth = None if images is None else TrueSir(images, reader.rate)
        microphones = (piece[:, columns] for piece in chain([first], pieces))
        status = play_through(microphones, separator, plan, args, f"replay {args.file}", truth)
    for remark in reader.remarks:
        complain(remark)
    return status
