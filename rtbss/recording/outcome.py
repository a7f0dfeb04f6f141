"""What became of a recording, in figures and in words."""

from typing import NamedTuple

LEAST_GAIN_DB = 3  # by which some track's leak must fall, or the input is left as it is


class Outcome(NamedTuple):
    seconds: float
    two_talkers: bool
    separated: bool  # or else the result is the input
    sections: int  # each with filters of its own
    # For each track: how far the other talker is under its own. None where the other is never heard without them.
    leak_before_db: list[float | None]
    leak_after_db: list[float | None]
    sir_db: list[float] | None  # the median of the filters' blind estimate
    lowered_db: float  # so as not to clip

    @property
    def summary(self) -> str:
        if not self.two_talkers:
            found = "No second talker was found, so the result is the input."
        elif self.separated:
            found = f"Separated two talkers. {self._leaks}"
        else:
            found = f"No track's leak could be lowered by {LEAST_GAIN_DB} dB, so the result is the input. {self._leaks}"
        return found + f" The level was lowered by {self.lowered_db:.1f} dB, so as not to clip." * bool(self.lowered_db)

    @property
    def _leaks(self) -> str:
        return " ".join(
            f"Track {k}: its talker never pauses for the other, so the leak is unknown."
            if before is None or after is None
            else f"Track {k}: the other talker was {round(before)} dB down, and is {round(after)} dB down."
            for k, (before, after) in enumerate(zip(self.leak_before_db, self.leak_after_db, strict=True), 1)
        )
