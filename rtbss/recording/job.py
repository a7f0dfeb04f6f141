"""One recording, from its files to its outputs."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soxr

from rtbss.audio.files import turn_files
from rtbss.audio.files.formats import file_type
from rtbss.audio.files.places import check_outputs
from rtbss.audio.files.reader import Reader
from rtbss.audio.outputs import Outputs, Plan
from rtbss.drafts import drafts
from rtbss.recording.helpers import Helpers
from rtbss.recording.outcome import Outcome
from rtbss.recording.spool import Spool
from rtbss.settings import Settings, check_counts
lazy from rtbss.recording.recording import Recording
lazy from rtbss.recording.report import Report
lazy from rtbss.recording.timeline import Timeline
lazy from rtbss.recording.tracks import Block

_HIGHEST_PEAK = 32_767 / 32_768
_FITTING_SHARE = 0.5  # of the time, for the progress bar


@dataclass(frozen=True)
class Job:
    sources: tuple[Path, ...]  # one file, or a track for each microphone
    plan: Plan
    channels: list[int] | None
    streams: list[int] | None
    talkers: int | None
    suppress: bool
    report: bool
    turns: Path | None

    @property
    def name(self) -> str:
        return " + ".join(map(str, self.sources))

    def sized(self, microphones: int) -> Job:
        """Once it is known how many the recording has."""
        check_counts(microphones, self.talkers)
        return replace(self, plan=replace(self.plan, microphones=microphones, outputs=self.talkers or microphones))

    @property
    def outputs(self) -> list[Path]:
        pages = [self.plan.path.with_suffix(".html")] if self.report and self.plan.path else []
        return [target.path for target in self.plan.targets] + ([self.turns] if self.turns else []) + pages


def perform(
    job: Job, inputs: list[Path], force: bool, progress: Callable[[float], None], remark: Callable[[str], None]
) -> Outcome:
    """None of `inputs` will be overwritten. The outputs appear whole, or not at all. `progress` may raise."""
    with contextlib.ExitStack() as resources:
        readers = [resources.enter_context(Reader(path, job.streams)) for path in job.sources]
        rate, apart = readers[0].rate, len(readers) > 1
        columns = None if apart else readers[0].columns(job.channels)
        job = job.sized(microphones := len(columns or readers))
        job.plan.check(rate, inputs, force)
        check_outputs(job.outputs, inputs, force)
        places = resources.enter_context(drafts(job.outputs))

        spools = resources.enter_context(contextlib.ExitStack())
        helpers = resources.enter_context(Helpers())  # which end before they close

        def keep(pieces: Iterable[np.ndarray], channels: int) -> Spool:
            spool = Spool(pieces, channels, job.outputs[0].parent, lambda: progress(0))
            return spools.enter_context(contextlib.closing(spool))

        sources = [reader.whole(columns, keep) for reader in readers]
        for line in (line for reader in readers for line in reader.remarks):
            remark(line)

        recording = Recording(
            sources,
            [reader.rate for reader in readers],
            Settings(microphones=microphones, talkers=job.talkers),
            keep,
            lambda share: progress(share * _FITTING_SHARE),
            helpers,
        )
        audio, separation = recording.audio, recording.separation

        def write(blocks: Iterator[Block], gain: float) -> tuple[float, Report | None]:
            report = None
            if job.report:
                report = Report(rate, len(audio), microphones, job.plan.outputs, job.outputs[0].parent)
                resources.callback(report.close)
            peak, done = _Peak(rate, job.plan), 0
            with Outputs(job.plan, rate, places[: len(job.plan.targets)], readers[0].chunks) as outputs:
                for block in blocks:
                    outputs.write(block.talkers * np.float32(gain))
                    if report:
                        report.add(block.talkers, block.microphones)
                    done += len(block.talkers)
                    peak.add(block.talkers, done == len(audio))
                    progress(_FITTING_SHARE + (1 - _FITTING_SHARE) * done / len(audio))
                outputs.sync()
            return peak.highest, report

        # Only a whole result shows whether it helps, and whether it clips. Nearly always the first draft will do.
        blocks: Callable[[], Iterator[Block]] = functools.partial(recording.blocks, job.suppress)
        timeline = Timeline(rate, len(audio), job.plan.outputs)
        peak, report = write(recording.blocks(job.suppress, timeline), 1)
        (before, after), helps = separation.leak_db, separation.helps
        if separation.parts and not helps:
            blocks, after = recording.untouched, before
            peak, report = write(blocks(), 1)
        gain = _HIGHEST_PEAK / peak if peak > 1 else 1
        if gain != 1:
            write(blocks(), gain)
        outcome = Outcome(
            outputs=list(map(str, job.outputs)),
            seconds=len(audio) / rate,
            heard=separation.heard,
            microphones=[m + 1 for m in separation.references],
            left_out=[m + 1 for m in separation.mixes] * helps,
            separated=helps,
            sections=len(separation.parts) * helps,
            leak_before_db=_rounded(before),
            leak_after_db=_rounded(after),
            sir_db=timeline.median_sir_db if helps else None,
            tracks=recording.findings,
            own_files=apart,
            lowered_db=math.ceil(-200 * math.log10(gain)) / 10,
        )
        turns = recording.turns() if job.turns or report else []
        if job.turns:
            places[len(job.plan.targets)].write_bytes(turn_files.encoded(turns, job.turns, job.sources[0].stem))
        if report:
            page = report.page(" + ".join(path.name for path in job.sources), outcome, timeline, turns)
            places[-1].write_text(page, encoding="utf-8", errors="replace")
    return outcome


def _rounded(decibels: tuple[float | None, ...]) -> list[float | None]:
    return [None if value is None else round(value, 1) for value in decibels]


class _Peak:
    """Of what is written, if its format can clip. Resampling can raise it."""

    def __init__(self, rate: int, plan: Plan) -> None:
        self.highest = 0.0
        self._columns = plan.talkers if file_type(plan.targets[0].path, plan.sample_format)[1] != "FLOAT" else []
        self._resampler = soxr.ResampleStream(rate, plan.rate, plan.outputs) if plan.rate not in (None, rate) else None

    def add(self, block: np.ndarray, last: bool) -> None:
        if self._columns:
            block = self._resampler.resample_chunk(np.ascontiguousarray(block), last) if self._resampler else block
            self.highest = max(self.highest, float(abs(block[:, self._columns]).max(initial=0)))
