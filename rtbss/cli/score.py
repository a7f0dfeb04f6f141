"""`rtbss score`"""

import functools
import json
from argparse import Namespace

from rtbss.audio.files.reader import read_whole
from rtbss.cli import plots
from rtbss.cli.messages import complain
from rtbss.errors import RtbssError
from rtbss.evaluation.references import read_references
from rtbss.evaluation.scores import learning_curve, score
from rtbss.text import printable

_LINE = "Talker {talker}, on output {output}: SDR {sdr:.1f} dB, SIR {sir:.1f} dB, SI-SDR {si_sdr:.1f} dB"


def run(args: Namespace) -> None:
    if args.plot:
        plots.check(args.plot, [*args.files, *args.reference], args.force)
    references_at = functools.cache(functools.partial(read_references, args.reference))
    rows, curves = [], {}
    for file in args.files:
        outputs, rate = read_whole(file, complain)
        if outputs.shape[1] < 2:
            raise RtbssError(f"{file} has 1 channel: give all outputs in one file, as written without --split")
        images = references_at(rate, outputs=outputs.shape[1], talkers=args.talkers)[: len(outputs)]
        outputs, start = outputs[: len(images)], round(args.start * rate)
        if start and start >= len(outputs):
            raise RtbssError(f"{file} ends after {len(outputs) / rate:.1f} s: give an earlier --start")
        figures = (column.tolist() for column in score(outputs[start:], images[start:]))
        for talker, (sdr, sir, si_sdr, output) in enumerate(zip(*figures, strict=True), 1):
            row = {"file": str(file), "talker": talker, "output": output + 1, "sdr": sdr, "sir": sir, "si_sdr": si_sdr}
            rows.append(row)
            if not args.json:
                print(f"{printable(file)}: " * (len(args.files) > 1) + _LINE.format(**row), flush=True)
        if args.plot:
            curves[file] = learning_curve(outputs, images, rate)
    if args.json:
        print(json.dumps(rows))
    if args.plot:
        plots.draw_curves(curves, args.plot)
