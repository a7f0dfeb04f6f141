"""A separator's options, checked. Imports nothing heavy, so that commands can refuse bad ones at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from rtbss.errors import RtbssError

LOWEST_RATE, HIGHEST_RATE = 8_000, 192_000  # Hz
LONGEST_LATENCY_MS = 200
FEWEST, MOST = 2, 8  # microphones, and talkers
METHODS = ("auto", "complexity", "complexity-gradient", "kma")
TWO_BY_TWO = ("complexity-gradient", "kma")  # the papers' own
NORMS = ("l2", "frobenius", "none")
PRESETS = ("default", "paper")


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    latency_ms: float = 4
    suppress: bool | None = None  # None: with `auto` alone
    spacing: float | None = None  # between the microphones, in metres
    # KMA's. The last three are the preset's unless given.
    norm: str = "l2"
    preset: str = "default"
    step: float | None = None
    forgetting: float | None = None
    initial: Sequence[Sequence[float]] | None = None
    microphones: int = 2
    talkers: int | None = None  # None: one for each microphone
    reference_microphone: int | None = None  # at which all are heard. None: each at their own

    def __post_init__(self) -> None:
        check_counts(self.microphones, self.talkers)
        self.check_method(self.method)
        check_range("latency_ms", self.latency_ms, 0, LONGEST_LATENCY_MS)
        check_choice("suppress", self.suppress, (False, True, None))
        check_choice("reference_microphone", self.reference_microphone, (*range(self.microphones), None))
        if self.reference_microphone is not None:
            object.__setattr__(self, "reference_microphone", int(self.reference_microphone))
        check_choice("norm", self.norm, NORMS)
        check_choice("preset", self.preset, PRESETS)
        for name, lowest, highest in ("spacing", 0.001, 10), ("step", 0, 0.1), ("forgetting", 0.9, 1 - 1e-9):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), lowest, highest)
        if self.initial is not None:
            object.__setattr__(self, "initial", _checked_matrix(self.initial))
        if self.preset == "paper" and self.method != "kma":
            raise RtbssError(f"preset 'paper' is KMA as published, not {self.method}: add method 'kma'")

    @property
    def outputs(self) -> int:
        return int(self.talkers or self.microphones)

    @property
    def methods(self) -> tuple[str, ...]:
        """Those that take this many microphones."""
        return tuple(method for method in METHODS if self.microphones == 2 or method not in TWO_BY_TWO)

    def check_method(self, method: str) -> None:
        check_choice("method", method, METHODS)
        if method not in self.methods:
            remedy = "choose 'auto' or 'complexity', or two of the microphones"
            raise RtbssError(f"method {method!r} is for two microphones, and there are {self.microphones}: {remedy}")

    def suppresses(self, method: str) -> bool:
        return method == "auto" if self.suppress is None else bool(self.suppress)

    def latency_samples(self, rate: int) -> int:
        return 0 if self.method == "kma" else math.floor(self.latency_ms * rate / 1000)


def check_counts(microphones: int, talkers: int | None) -> None:
    for name, count in ("microphones", microphones), ("talkers", microphones if talkers is None else talkers):
        if not isinstance(count, Integral) or not FEWEST <= int(count) <= MOST:
            raise RtbssError(f"{name} cannot be {count!r}: give a whole number from {FEWEST} to {MOST}")
    if talkers and talkers > microphones:
        remedy = "use a microphone for each, or name fewer talkers"
        raise RtbssError(f"{talkers} talkers cannot be separated with {microphones} microphones: {remedy}")


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if getattr(value, "ndim", 0) or value not in choices:
        raise RtbssError(f"{name} cannot be {value!r}: choose one of {', '.join(map(repr, choices))}")


def check_range(name: str, value: object, lowest: float, highest: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not lowest <= float(value) <= highest:
        raise RtbssError(f"{name} cannot be {value!r}: give a number from {lowest:.10g} to {highest:.10g}")


def checked_rate(rate: float, name: str = "the sample rate in Hz") -> int:
    check_range(name, rate, LOWEST_RATE, HIGHEST_RATE)
    if rate != int(rate):
        raise RtbssError(f"{name} cannot be {rate!r}: give a whole number")
    return int(rate)


def _checked_matrix(matrix: Sequence[Sequence[float]]) -> tuple[tuple[float, float], tuple[float, float]]:
    try:
        (a, b), (c, d) = ((float(entry) for entry in row) for row in matrix)
    except TypeError, ValueError:
        raise RtbssError("initial is not a 2x2 matrix: give two rows of two numbers") from None
    if not (abs(a * d - b * c) > 1e-12 and max(abs(a), abs(b), abs(c), abs(d)) < 1e6):
        raise RtbssError("initial cannot be inverted: give a matrix of moderate numbers whose rows differ in direction")
    return (a, b), (c, d)
