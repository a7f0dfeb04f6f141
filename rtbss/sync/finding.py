"""What was found of a track beside the first, in figures and in words. Imports nothing heavy."""

from typing import NamedTuple

from rtbss.text import clock

_TOLD_CUT_SECONDS = 0.05
_TOLD_DROPS = 3


class Finding(NamedTuple):
    related: bool  # it has sound in common with another
    offset: float  # seconds by which it starts later
    ppm: float  # by which its clock runs faster
    drops: list[tuple[float, float]]  # when, and the seconds that it lost; negative where the first lost them
    cut: float  # its seconds that lie before the start

    @property
    def aligned(self) -> bool:
        return not (self.offset or self.ppm or self.drops)

    def sentence(self, name: str, is_cut: bool) -> str:
        if not self.related:
            return f"{name} has nothing in common with the others, and is passed through."
        if self.aligned:
            return f"{name} is in step with the first."
        start = f"starts {abs(self.offset):.4f} s {'before' if self.offset < 0 else 'after'} the first"
        start = start if round(self.offset, 4) else "starts with the first"
        drops = [
            f"{1000 * abs(lost):.3g} ms{' of the first' * (lost < 0)} at {clock(time)}" for time, lost in self.drops
        ]
        listed = f" ({', '.join(drops[:_TOLD_DROPS])}{', ...' * (len(drops) > _TOLD_DROPS)})" * bool(drops)
        found = f"{name} {start}, at {self.ppm:+.1f} ppm, with {len(drops)} drop{'s' * (len(drops) != 1)}{listed}."
        cut = f" Its first {self.cut:.2f} s lie before the start: name it first to keep them."
        return found + cut * (is_cut and self.cut > _TOLD_CUT_SECONDS)
