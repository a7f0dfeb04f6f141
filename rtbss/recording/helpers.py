"""The threads that work beside the one that separates a recording. They change no result."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Self

_STAGES = 2  # that may run ahead at once


class Helpers:
    def __init__(self) -> None:
        self.in_order = ThreadPoolExecutor(1, "rtbss fits")
        self._stages = ThreadPoolExecutor(_STAGES, "rtbss blocks")

    def ahead[Item](self, items: Iterator[Item]) -> Iterator[Item]:
        """The same, each made while the one before it is used."""
        coming = self._stages.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = self._stages.submit(next, items, None)
            yield item

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.in_order.shutdown(cancel_futures=True)
        self._stages.shutdown()
