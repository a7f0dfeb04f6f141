"""What to write where: both talkers or one, together or apart, the microphones too, at any rate."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import soxr

from rtbss.audio.pcm import PcmWriter
from rtbss.audio.places import check_outputs
from rtbss.audio.stdout import STDOUT
from rtbss.audio.writer import Writer, check_format
from rtbss.errors import RtbssError

_MICROPHONES = [2, 3]  # columns 0 and 1 are the talkers


class Target(NamedTuple):
    path: Path
    columns: list[int]


@dataclass(frozen=True)
class Plan:
    path: Path | None = None
    split: bool = False
    raw: bool = False
    talker: int | None = None  # as users count: 1 or 2
    rate: int | None = None
    sample_format: str | None = None

    @property
    def talkers(self) -> list[int]:
        return [0, 1] if self.talker is None else [self.talker - 1]

    @property
    def targets(self) -> list[Target]:
        if self.path is None:
            return []
        apart = [Target(self._beside(f"talker{k + 1}"), [k]) for k in self.talkers if self.split]
        raw = [Target(self._beside("raw"), _MICROPHONES)] if self.raw else []
        return (apart or [Target(self.path, self.talkers)]) + raw

    def _beside(self, label: str) -> Path:
        assert self.path is not None
        return self.path.parent / f"{self.path.stem}.{label}{self.path.suffix}"

    def check(self, rate: int, inputs: list[Path], force: bool) -> None:
        if (self.split or self.raw) and self.path in (None, STDOUT):
            raise RtbssError("--split and --raw name their files after the output: add -o NAME.wav")
        if self.path == STDOUT and os.isatty(1):
            raise RtbssError("raw PCM would fill the terminal: pipe it into a program, or redirect it to a file")
        if self.path != STDOUT:
            check_outputs([target.path for target in self.targets], inputs, force)
            for target in self.targets:
                check_format(target.path, self.rate or rate, self.sample_format)


class Outputs:
    """The open targets of a plan. `places` are where to make the files, if not under their own names."""

    def __init__(self, plan: Plan, rate: int, places: list[Path] | None = None) -> None:
        new_rate, targets = plan.rate or rate, plan.targets
        self._columns = [target.columns for target in targets]
        self._raw, self._rate_ratio = plan.raw, new_rate / rate
        self._resampler = soxr.ResampleStream(rate, new_rate, 4 if plan.raw else 2) if new_rate != rate else None
        self._abandoned = False
        self.writers: list[Writer | PcmWriter] = []
        with contextlib.ExitStack() as opened:
            for target, place in zip(targets, places or [target.path for target in targets], strict=True):
                self.writers.append(
                    PcmWriter(1, plan.sample_format or "s16le")
                    if target.path == STDOUT
                    else Writer(place, new_rate, len(target.columns), plan.sample_format, name=target.path)
                )
                opened.callback(self.writers[-1].close)
            self._opened = opened.pop_all()

    def write(self, talkers: np.ndarray, microphones: np.ndarray | None = None) -> None:
        """Both are (frames, 2) float32, aligned in time."""
        frames = np.hstack([talkers, microphones]) if self._raw and microphones is not None else talkers
        self._write(self._resampler.resample_chunk(frames) if self._resampler else frames)

    def _write(self, frames: np.ndarray) -> None:
        if len(frames):
            for writer, columns in zip(self.writers, self._columns, strict=True):
                writer.write(frames[:, columns[0] : columns[-1] + 1])

    def set_timecode(self, tags: dict[str, str]) -> None:
        """Call it before anything is written."""
        for writer in self.writers:
            if isinstance(writer, Writer):
                writer.set_timecode(tags, self._rate_ratio)

    def abandon(self) -> None:
        """Closing will leave the resampler alone, since a thread that did not finish may still use it."""
        self._abandoned = True

    def sync(self) -> None:
        for writer in self.writers:
            writer.sync()

    @property
    def warnings(self) -> list[str]:
        return [
            f"{writer.clipped} samples were clipped in {writer.name}: lower the input's level, or write floats"
            for writer in self.writers
            if writer.clipped
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._opened:
            if self._resampler and failure is None and not self._abandoned:
                self._write(self._resampler.resample_chunk(np.zeros((0, 4 if self._raw else 2), np.float32), last=True))
