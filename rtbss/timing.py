"""The sample counts by which everything is scheduled. Nothing in the engine reads a clock."""

from dataclasses import dataclass

from scipy.fft import next_fast_len

TICK_SECONDS = 0.128  # between visits of the updater, and the time it has to answer
FILTER_TICKS = 2  # length of the filters after their delay; longer ones gain 0.3 dB and double the cost
WINDOW_TICKS = 4  # the longest window that live learning uses
TICK_HOPS = 16  # the detector decides every 8 ms


@dataclass(frozen=True)
class Timing:
    rate: int
    delay: int  # the latency
    thrift: int = 1  # a fit that is no longer young is improved this many times less often
    hasty: bool = True  # whether all frames go at once after a move in overlap, which hides its size from a survey

    @property
    def partition(self) -> int:
        """The convolver's unit, which balances its two parts at this rate."""
        return 64 if self.rate <= 24_000 else 128 if self.rate <= 64_000 else 256

    @property
    def tick(self) -> int:
        """Whole partitions, whole groups of bins in the shortest window, and a length that FFTs like."""
        unit = max(self.partition, 128)
        return unit * next_fast_len(round(TICK_SECONDS * self.rate / unit), real=True)

    @property
    def hop(self) -> int:
        return self.tick // TICK_HOPS

    @property
    def taps(self) -> int:
        """The most that a candidate may have, its delay included."""
        return FILTER_TICKS * self.tick + self.delay
