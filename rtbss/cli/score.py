"""`rtbss score`"""

import json
from argparse import Namespace

from rtbss.audio.reader import read_whole
from rtbss.errors import RtbssError
from rtbss.evaluation.references import read_references
from rtbss.evaluation.scores import score


def run(args: Namespace) -> None:
    outputs, rate = read_whole(args.file)
    if outputs.shape[1] != 2:
        raise RtbssError(f"{args.file} has {outputs.shape[1]} channels: give both outputs, one on each of two")
    images = read_references(args.reference, rate)
    part = slice(round(args.start * rate), min(len(outputs), len(images)))
    rows = [
        {"talker": talker, "output": output + 1, "sdr": sdr, "sir": sir, "si_sdr": si_sdr}
        for talker, (sdr, sir, si_sdr, output) in enumerate(
            zip(*(figures.tolist() for figures in score(outputs[part], images[part])), strict=True), 1
        )
    ]
    if args.json:
        print(json.dumps(rows))
        return
    for row in rows:
        print(
            "Talker {talker}, on output {output}: SDR {sdr:.1f} dB, SIR {sir:.1f} dB, SI-SDR {si_sdr:.1f} dB".format(
                **row
            )
        )
