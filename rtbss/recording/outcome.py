"""What became of a recording, in figures and in words."""

from typing import NamedTuple

from rtbss.sync.finding import Finding
from rtbss.text import in_words

LEAST_GAIN_DB = 3  # by which some track's leak must fall, or the input is left as it is


class Outcome(NamedTuple):
    outputs: list[str]  # the files
    seconds: float
    heard: list[bool]  # for each track, whether anyone speaks on it
    microphones: list[int]  # for each track, the one at which its talker is heard. Users count from 1
    left_out: list[int]  # the tracks that are silent, as their channels are mixes of the others
    separated: bool  # or else the result is the input
    sections: int  # each with filters of its own
    # For each track: how far the other talkers are under its own. None where they are never heard without them.
    leak_before_db: list[float | None]
    leak_after_db: list[float | None]
    sir_db: list[float | None] | None  # the median of the filters' blind estimate
    tracks: list[Finding]  # for each microphone
    own_files: bool  # or else they were channels of one
    lowered_db: float  # so as not to clip

    @property
    def talkers(self) -> int:
        return sum(self.heard)

    @property
    def fields(self) -> dict[str, object]:
        fields = self._asdict() | {"tracks": [one._asdict() for one in self.tracks]}
        del fields["own_files"]
        return fields | {"talkers": self.talkers, "two_talkers": self.talkers > 1}

    @property
    def summary(self) -> str:
        if self.own_files and not any(one.related for one in self.tracks):
            return "The tracks have nothing in common, as in a remote interview, so they are passed through."
        if self.talkers < 2:
            found = "No second talker was found, so the result is the input."
        elif self.separated:
            found = f"Separated {in_words(self.talkers)} talkers. {self._leaks}"
        else:
            found = f"No track's leak could be lowered by {LEAST_GAIN_DB} dB, so the result is the input. {self._leaks}"
        lowered = [f"The level was lowered by {self.lowered_db:.1f} dB, so as not to clip."] * bool(self.lowered_db)
        return " ".join([*self._clocks, found, *lowered])

    @property
    def _clocks(self) -> list[str]:
        return [
            one.sentence(f"{'Track' if self.own_files else 'Channel'} {k}", self.own_files)
            for k, one in enumerate(self.tracks, 1)
            if not one.aligned or (self.own_files and (k > 1 or not one.related))
        ]

    @property
    def _leaks(self) -> str:
        return " ".join(f"Track {k + 1}{self._place(k)}: {self._leak(k)}." for k in range(len(self.heard)))

    def _place(self, k: int) -> str:
        return f", at microphone {self.microphones[k]}" * (self.microphones[k] != k + 1)

    def _leak(self, k: int) -> str:
        before, after = self.leak_before_db[k], self.leak_after_db[k]
        if self.own_files and not self.tracks[k].related:
            return "unchanged"
        if not self.heard[k]:
            return "silent, as its channel is a mix of the others" if k + 1 in self.left_out else "nobody speaks on it"
        if before is None or after is None:
            return f"its talker never pauses for the other{'s' * (self.talkers > 2)}, so the leak is unknown"
        who, now = ("other talker was", "is") if self.talkers == 2 else ("others were", "are")
        return f"the {who} {round(before)} dB down, and {now} {round(after)} dB down"
