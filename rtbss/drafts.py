"""Files that take their names only once they are whole. What a killed run left is removed by the next."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from rtbss.errors import RtbssError

_PATTERN = ".rtbss-*.part"
_unfinished: set[Path] = set()


@contextlib.contextmanager
def drafts(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yields a place to make each file in. They take their names only if all were made, and are removed if not."""
    made = [path.with_name(_PATTERN.replace("*", os.urandom(6).hex())) for path in paths]
    for folder in {path.parent for path in paths}:
        _sweep(folder)
    _unfinished.update(made)
    try:
        with contextlib.ExitStack() as claims:
            for draft, path in zip(made, paths, strict=True):
                try:
                    claim = claims.enter_context(draft.open("xb"))
                except OSError as error:
                    raise RtbssError(f"cannot write {path}: {error.strerror}: choose another place") from None
                with contextlib.suppress(OSError):  # a network disk may have no locks
                    _lock(claim)
            yield made
        for draft, path in zip(made, paths, strict=True):
            draft.replace(path)
    finally:
        _remove(made)
        _unfinished.difference_update(made)


def write_whole(path: Path, data: bytes) -> None:
    """At any moment, even after a power cut, the file has the old contents or the new."""
    try:
        with drafts([Path(os.path.realpath(path))]) as (draft,), draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise RtbssError(f"cannot write {path}: {error.strerror}: check the disk, or choose another place") from None


def discard_drafts() -> None:
    """For a process that ends without waiting for its threads."""
    _remove(list(_unfinished))


def _remove(made: list[Path]) -> None:
    for draft in made:
        with contextlib.suppress(OSError):
            draft.unlink()


def _lock(file: BinaryIO) -> None:
    """Raises OSError if another has the lock. Windows needs none, since it removes no file that is open."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _sweep(folder: Path) -> None:
    for draft in set(folder.glob(_PATTERN)) - _unfinished:
        with contextlib.suppress(OSError):
            with draft.open("r+b") as file:
                _lock(file)
            draft.unlink()
