"""What to write where: all talkers or one, together or apart, the microphones too, at any rate."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import soxr

from rtbss.audio.ceiling import Ceiling
from rtbss.audio.files.markers import Chunks, for_result
from rtbss.audio.files.pcm import PcmWriter
from rtbss.audio.files.places import check_outputs
from rtbss.audio.files.stdout import STDOUT
from rtbss.audio.files.writer import Writer, check_format
from rtbss.errors import RtbssError


class Target(NamedTuple):
    path: Path
    columns: list[int]  # the talkers come first, then the microphones


@dataclass(frozen=True)
class Plan:
    path: Path | None = None
    split: bool = False
    raw: bool = False
    talker: int | None = None  # as users count, from 1
    rate: int | None = None
    sample_format: str | None = None
    microphones: int = 2
    outputs: int = 2

    @property
    def talkers(self) -> list[int]:
        return list(range(self.outputs)) if self.talker is None else [self.talker - 1]

    @property
    def targets(self) -> list[Target]:
        if self.path is None:
            return []
        apart = [Target(self._beside(f"talker{k + 1}"), [k]) for k in self.talkers if self.split]
        raw = [Target(self._beside("raw"), [self.outputs + m for m in range(self.microphones)])] if self.raw else []
        return (apart or [Target(self.path, self.talkers)]) + raw

    def _beside(self, label: str) -> Path:
        assert self.path is not None
        return self.path.parent / f"{self.path.stem}.{label}{self.path.suffix}"

    def check(self, rate: int, inputs: list[Path], force: bool) -> None:
        if (self.talker or 0) > self.outputs:
            raise RtbssError(f"there is no talker {self.talker}: choose from 1 to {self.outputs}")
        if (self.split or self.raw) and self.path in (None, STDOUT):
            raise RtbssError("--split and --raw name their files after the output: add -o NAME.wav")
        if self.path == STDOUT and os.isatty(1):
            raise RtbssError("raw PCM would fill the terminal: pipe it into a program, or redirect it to a file")
        if self.path != STDOUT:
            check_outputs([target.path for target in self.targets], inputs, force)
            for target in self.targets:
                check_format(target.path, self.rate or rate, len(target.columns), self.sample_format)


class Outputs:
    """The open targets of a plan. `places` are where to make the files, if not under their own names."""

    def __init__(self, plan: Plan, rate: int, places: list[Path] | None = None, chunks: Chunks | None = None) -> None:
        """`chunks` are the input's timecode and markers."""
        new_rate, targets = plan.rate or rate, plan.targets
        self._columns = [target.columns for target in targets]
        self._width, chunks = plan.outputs + plan.raw * plan.microphones, for_result(chunks or {}, new_rate / rate)
        self._resampler = soxr.ResampleStream(rate, new_rate, self._width) if new_rate != rate else None
        self._finish_on_exit = True
        self._overloaded = False  # the input passes full scale itself
        self.writers: list[Writer | PcmWriter] = []
        with contextlib.ExitStack() as opened:
            for target, place in zip(targets, places or [target.path for target in targets], strict=True):
                self.writers.append(
                    PcmWriter(1, plan.sample_format or "s16le")
                    if target.path == STDOUT
                    else Writer(
                        place, new_rate, len(target.columns), plan.sample_format, name=target.path, chunks=chunks
                    )
                )
                opened.callback(self.writers[-1].close)
            self._opened = opened.pop_all()
        self._ceiling = Ceiling(new_rate, self._width) if any(writer.bounded for writer in self.writers) else None

    def write(self, talkers: np.ndarray, microphones: np.ndarray | None = None) -> None:
        """Both are (frames, channels) float32, aligned in time."""
        frames = talkers
        if microphones is not None:
            self._overloaded |= bool(self._ceiling and abs(microphones).max(initial=0) > 1)
            frames = np.hstack([talkers, microphones]) if self._width > talkers.shape[1] else talkers
        self._write(self._resampler.resample_chunk(frames) if self._resampler else frames)

    def _write(self, frames: np.ndarray) -> None:
        if len(frames):
            frames = self._ceiling.apply(frames) if self._ceiling else frames
            for writer, columns in zip(self.writers, self._columns, strict=True):
                writer.write(frames[:, columns[0] : columns[-1] + 1])

    def take_over_finishing(self) -> Callable[[], None]:
        """Returns the function that writes what the resampler holds back. Closing will then no longer do it."""
        self._finish_on_exit = False
        return self._finish

    def _finish(self) -> None:
        if self._resampler:
            self._write(self._resampler.resample_chunk(np.zeros((0, self._width), np.float32), last=True))

    def sync(self) -> None:
        for writer in self.writers:
            writer.sync()

    @property
    def warnings(self) -> list[str]:
        return ["the input passes full scale, so the output's peaks were turned down: write floats"] * self._overloaded

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._opened:
            if failure is None and self._finish_on_exit:
                self._finish()
