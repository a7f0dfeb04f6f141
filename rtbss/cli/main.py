"""The `rtbss` command: parses, runs one command, and turns failures into one line."""

import importlib
import io
import os
import sys

from rtbss.cli.arguments import parser
from rtbss.cli.messages import complain
from rtbss.errors import ReaderGoneError, RtbssError

INTERRUPTED = 130


def main(argv: list[str] | None = None) -> int:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a name or a meter must not crash a terminal that cannot show it
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin beside the audio thread
    args = parser().parse_args(argv)
    try:
        return importlib.import_module(f"rtbss.cli.{args.command}").run(args) or 0
    except RtbssError as error:
        complain(str(error))
        return 1
    except MemoryError:
        complain("there is not enough memory for this: close other programs, or use a shorter recording")
        return 1
    except (ReaderGoneError, BrokenPipeError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush would complain
        return 0
    except KeyboardInterrupt:
        return INTERRUPTED
