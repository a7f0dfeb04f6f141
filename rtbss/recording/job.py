"""One recording, from its files to its outputs."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from rtbss.audio.formats import file_type
from rtbss.audio.outputs import Outputs, Plan
from rtbss.audio.places import check_outputs, drafts
from rtbss.audio.reader import Reader
from rtbss.recording import tracks
from rtbss.recording.spool import Spool

_HIGHEST_PEAK = 32_767 / 32_768
_FITTING_SHARE = 0.85  # of the time, for the progress bar


@dataclass(frozen=True)
class Job:
    sources: tuple[Path, ...]  # one file, or two mono tracks
    plan: Plan
    channels: list[int] | None
    suppress: bool
    report: bool

    @property
    def name(self) -> str:
        return " + ".join(map(str, self.sources))

    @property
    def outputs(self) -> list[Path]:
        pages = [self.plan.path.with_suffix(".html")] if self.report and self.plan.path else []
        return [target.path for target in self.plan.targets] + pages


class Outcome(NamedTuple):
    seconds: float
    two_talkers: bool
    sections: int  # each with filters of its own
    sir_db: list[float] | None  # the blind estimate's median
    lowered_db: float  # so as not to clip

    @property
    def summary(self) -> str:
        if not self.two_talkers:
            found = "No second talker was found, so the result is the input."
        elif self.sir_db:
            found = "Separated two talkers, with an estimated SIR of {:.0f} and {:.0f} dB.".format(*self.sir_db)
        else:
            found = "Separated two talkers, who speak too little together for an SIR estimate."
        return found + f" The level was lowered by {self.lowered_db:.1f} dB, so as not to clip." * bool(self.lowered_db)


def perform(job: Job, inputs: list[Path], force: bool, progress: Callable[[float], None]) -> Outcome:
    """None of `inputs` will be overwritten. The outputs appear whole, or not at all."""
    with contextlib.ExitStack() as resources:
        readers = [resources.enter_context(Reader(path)) for path in job.sources]
        rate, pieces = readers[0].rate, tracks.microphones(readers, job.channels)
        job.plan.check(rate, inputs, force)
        check_outputs(job.outputs, inputs, force)
        audio = resources.enter_context(contextlib.closing(Spool(pieces, job.outputs[0].parent)))

        if len(readers) == 2:
            tracks.check_aligned(audio, rate)

        from rtbss.recording.report import Report
        from rtbss.recording.separation import Separation
        from rtbss.recording.timeline import Timeline

        separation = Separation(audio, rate, lambda share: progress(share * _FITTING_SHARE))
        is_float = file_type(job.outputs[0], job.plan.sample_format)[1] == "FLOAT"
        peak = 0 if is_float else _peak((block for block, _ in separation.blocks(job.suppress)), rate, job.plan)
        gain = _HIGHEST_PEAK / peak if peak > 1 else 1
        timeline, report = Timeline(rate, len(audio)), Report(rate, len(audio)) if job.report else None
        places, done = resources.enter_context(drafts(job.outputs)), 0
        with Outputs(job.plan, rate, places[: len(job.plan.targets)]) as outputs:
            outputs.set_timecode(readers[0].tags)
            for talkers, microphones in separation.blocks(job.suppress):
                outputs.write(talkers * np.float32(gain))
                for listener in filter(None, (timeline, report)):
                    listener.hear(talkers, microphones)  # type: ignore[attr-defined]
                done += len(talkers)
                progress(_FITTING_SHARE + (1 - _FITTING_SHARE) * done / len(audio))
            outputs.sync()
        parts, lowered = len(separation.parts), math.ceil(-200 * math.log10(gain)) / 10
        outcome = Outcome(len(audio) / rate, bool(parts), parts, timeline.median_sir_db if parts else None, lowered)
        if report:
            page = report.page(" + ".join(path.name for path in job.sources), outcome.summary, timeline)
            places[-1].write_text(page, encoding="utf-8", errors="replace")
    return outcome


def _peak(blocks: Iterator[np.ndarray], rate: int, plan: Plan) -> float:
    """Of what will be written: resampling can raise it."""
    if plan.rate not in (None, rate):
        resampler = soxr.ResampleStream(rate, plan.rate, 2)
        ended = itertools.chain(zip(blocks, itertools.repeat(False)), [(np.zeros((0, 2), np.float32), True)])
        blocks = (resampler.resample_chunk(np.ascontiguousarray(block), last) for block, last in ended)
    return float(max(abs(block[:, plan.talkers]).max(initial=0) for block in blocks))
