"""Where output may go, checked before any work is done."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rtbss.errors import RtbssError


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path], force: bool) -> None:
    """Refuses outputs that would replace an input, each other or, unless `force`, any file."""
    for number, path in enumerate(outputs):
        if any(_same_file(path, source) for source in inputs):
            raise RtbssError(f"{path} is the input, which is never overwritten: choose another name")
        if any(_same_file(path, other) for other in outputs[:number]):
            raise RtbssError(f"{path} is named for two outputs: give each its own name")
        _check_place(path)
        if os.path.lexists(path) and not force:
            raise RtbssError(f"{path} exists: choose another name, or add --force to replace it")


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def _check_place(path: Path) -> None:
    if path.is_dir():
        raise RtbssError(f"cannot write {path}: it is a folder: name a file")
    if not path.parent.is_dir():
        raise RtbssError(f"cannot write {path}: the folder {path.parent} does not exist: make it first")
    try:
        if path.exists():
            os.close(os.open(path, os.O_WRONLY | getattr(os, "O_NONBLOCK", 0)))
        else:
            tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise RtbssError(f"cannot write {path}: {error.strerror}: choose another place") from None
