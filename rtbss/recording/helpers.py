"""The threads that work beside the one that separates a recording. They change no result."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Self


class Helpers:
    """A thread for each job, which so goes on using the same memory."""

    def __init__(self) -> None:
        self._threads = [ThreadPoolExecutor(1, f"rtbss {job}") for job in ("reading", "fitting", "gains")]
        self.reading, self.fitting, self.gains = self._threads

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for thread in self._threads:  # all first, as one may be waiting for another
            thread.shutdown(wait=False, cancel_futures=True)
        for thread in self._threads:
            thread.shutdown()


def ahead[Item](thread: ThreadPoolExecutor, items: Iterator[Item]) -> Iterator[Item]:
    """The same, each made by `thread` while the one before it is used."""
    coming = thread.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = thread.submit(next, items, None)
        yield item
