"""The `rtbss` command: parses, runs one command, and turns failures into one line."""

import importlib
import io
import os
import sys

from rtbss.audio.files.stdout import discard_output, is_closed_pipe
from rtbss.cli.arguments import parse
from rtbss.cli.messages import INTERRUPTED, complain
from rtbss.errors import ReaderGoneError, RtbssError


def main(argv: list[str] | None = None) -> int:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a name or a meter must not crash a terminal that cannot show it
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin beside the audio thread
    args = parse(sys.argv[1:] if argv is None else argv)
    try:
        status = importlib.import_module(f"rtbss.cli.{args.command}").run(args)
        sys.stdout.flush()
        return status or 0
    except RtbssError as error:
        complain(str(error))
        return 1
    except MemoryError:
        complain("there is not enough memory for this: close other programs, or use a shorter recording")
        return 1
    except (ReaderGoneError, OSError) as error:
        discard_output()  # or Python's last flush would complain
        if isinstance(error, ReaderGoneError) or is_closed_pipe(error):
            return 0
        place = error.filename or "standard input or output"
        complain(f"cannot use {place}: {error.strerror or error}: check the name, the permissions and the free space")
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
