"""A recording from its microphones, on whatever clocks, to the blocks of its result."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from rtbss.errors import RtbssError
from rtbss.recording.helpers import Helpers, ahead
from rtbss.recording.separation import Separation
from rtbss.recording.survey import listen
from rtbss.recording.timeline import Timeline
from rtbss.recording.tracks import Block, Channels, Keep, bleeding, in_memory, put_back, without
from rtbss.samples import Audio, as_frames, collected, read_sanely
from rtbss.settings import Settings, checked_rate
from rtbss.sync.comparison import Track
from rtbss.sync.tracks import APART_SECONDS, Alignment
from rtbss.talkers.layout import Layout
from rtbss.talkers.network import layers_for
from rtbss.talkers.turns import Turn, turns_in
from rtbss.timing import Timing


@overload
def separate(audio: ArrayLike, rate: int, *, return_turns: Literal[False] = False, **options: Any) -> np.ndarray: ...
@overload
def separate(
    audio: ArrayLike, rate: int, *, return_turns: Literal[True], **options: Any
) -> tuple[np.ndarray, list[Turn]]: ...
def separate(  # type: ignore[misc]
    audio: ArrayLike,
    rate: int,
    *,
    method: str = "auto",
    talkers: int | None = None,
    reference_microphone: int | None = None,
    suppress: bool | None = None,
    return_turns: bool = False,
) -> np.ndarray | tuple[np.ndarray, list[Turn]]:
    """The talkers of a whole recording (frames, microphones), as (frames, talkers) float32 with its timing.

    If there is no second talker, or no leak that can be lowered, the result is the microphones.
    """
    samples = as_frames(audio, None)
    settings = Settings(
        method,
        suppress=suppress,
        microphones=samples.shape[1],
        talkers=talkers,
        reference_microphone=reference_microphone,
    )
    with Helpers() as helpers:
        recording = Recording(
            [read_sanely(samples)], [checked_rate(rate)], settings, in_memory, lambda _: None, helpers
        )
        separation, blocks = recording.separation, recording.blocks(settings.suppresses(method))
        out = collected((block.talkers for block in blocks), len(samples), separation.outputs)
        if separation.parts and not separation.helps:
            out = collected((block.talkers for block in recording.untouched()), *out.shape)
        return (out, recording.turns()) if return_turns else out


class Recording:
    def __init__(
        self,
        sources: Sequence[Audio],
        rates: list[int],
        settings: Settings,
        keep: Keep,
        progress: Callable[[float], None],
        helpers: Helpers,
    ) -> None:
        """There is one source with a channel for each microphone, or a mono one for each."""
        self._channels, self._hop, self._helpers = None, Timing(rates[0], 0).hop, helpers
        self._strangers: list[int] = []  # tracks that have nothing in common with the others
        if len(sources) == 1:
            self.audio, self._channels = sources[0], Channels(sources[0], rates[0], keep)
            heard, self.findings = self._channels.aligned, self._channels.alignment.findings
        else:
            alignment = Alignment(list(map(Track, sources, rates, strict=True)), APART_SECONDS)
            self.audio = heard = keep(alignment.pieces(), len(sources))
            self.findings = alignment.findings
            if strangers := [k for k, related in enumerate(alignment.related) if not related]:
                if settings.outputs != len(sources):
                    remedy = "leave it out, or leave out --talkers"
                    raise RtbssError(f"track {strangers[0] + 1} has nothing in common with the others: {remedy}")
                self._strangers, heard = strangers, without(heard, strangers)
        self.separation = Separation(heard, rates[0], helpers, settings, progress)

    def blocks(self, suppress: bool, timeline: Timeline | None = None) -> Iterator[Block]:
        if not self.separation.parts:
            return self.untouched()
        blocks = ahead(self._helpers.gains, self.separation.blocks(suppress, timeline))
        if self._channels:
            return self._channels.with_own_timing(blocks, self.separation.references)
        return put_back(blocks, self.audio, self._strangers) if self._strangers else blocks

    def untouched(self) -> Iterator[Block]:
        references, size = self.separation.references, 1024 * self._hop
        for start in range(0, len(self.audio), size):
            heard = self.audio[start : start + size]
            yield Block(heard[:, references], heard)

    def turns(self) -> list[Turn]:
        """With the result's timing, once `blocks` has ended."""
        activity, rate, references = self.separation.activity, self.separation.rate, self.separation.references
        passed = self._strangers or (len(references) == len(self.findings) and not self.separation.helps)
        if passed and (strangers := [k for k, finding in enumerate(self.findings) if not finding.related]):
            everyone, audio = (
                Layout.whole(len(references), len(references)),
                self._channels.aligned if self._channels else self.audio,
            )
            hearing = listen(bleeding(audio, rate), rate, everyone, layers_for(len(references)), self._helpers)
            activity[:, strangers] = hearing.activity(self._hop, len(audio))[:, strangers]
        turns = turns_in(activity, self._hop / rate, len(self.separation.audio) / rate)
        if channels := self._channels:
            turns = [
                Turn(k, *(round(channels.own_time(references[k], time), 6) for time in times)) for k, *times in turns
            ]
        return sorted(turns, key=lambda turn: turn.start)
