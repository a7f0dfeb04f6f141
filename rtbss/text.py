"""Names and numbers as people should see them."""

from collections.abc import Iterable


def printable(text: object) -> str:
    """A name may hold line breaks or a terminal's escape codes; this shows them instead of obeying them."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def in_words(count: int) -> str:
    return ("two", "three", "four", "five", "six", "seven", "eight")[count - 2]


def decibels(value: float | None) -> str:
    return "--" if value is None else f"{value:.1f}"


def wrote(paths: Iterable[object]) -> str:
    *others, last = map(str, paths)
    return f"Wrote {', '.join(others)}{' and ' * bool(others)}{last}."
