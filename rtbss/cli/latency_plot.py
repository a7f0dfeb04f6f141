"""The picture of `rtbss latency --plot`."""

from pathlib import Path
from typing import TYPE_CHECKING

from rtbss.audio.places import drafts
from rtbss.errors import RtbssError, optional

if TYPE_CHECKING:
    from rtbss.evaluation.latency import Measurement

_TYPES = ".png", ".svg", ".pdf"


def check(path: Path) -> None:
    """Refuses, before anything is measured, a plot that could not be drawn."""
    if path.suffix.lower() not in _TYPES:
        raise RtbssError(f"cannot draw {path}: end its name in one of {', '.join(_TYPES)}")
    optional("matplotlib", "plot")


def draw(results: "list[Measurement]", path: Path) -> None:
    rates = list(dict.fromkeys(result.rate for result in results))
    figure = optional("matplotlib.figure", "plot").Figure((5 * len(rates), 3.6), dpi=80, layout="constrained")
    for axis, rate in zip(figure.subplots(1, len(rates), squeeze=False, sharey=True)[0], rates, strict=True):
        for result in (result for result in results if result.rate == rate):
            blocks = [one.block for one in result.callbacks]
            (line,) = axis.plot(blocks, [one.p999_us for one in result.callbacks], "o-", label=result.method)
            axis.plot(blocks, [one.median_us for one in result.callbacks], ".:", color=line.get_color())
        axis.plot(blocks, [1e6 * block / rate for block in blocks], "k_--", label="deadline")
        axis.set(title=f"{rate} Hz: p99.9, and the median dotted", xlabel="block, frames", xscale="log", yscale="log")
        axis.set_xticks([], minor=True)
        axis.set_xticks(blocks, map(str, blocks))
    figure.axes[0].set_ylabel("the callback's time, µs")
    figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=3 * len(rates))
    try:
        with drafts([path]) as (place,):
            figure.savefig(place, format=path.suffix.lower()[1:])
    except OSError as error:
        raise RtbssError(f"cannot write {path}: {error.strerror}: free some space, or choose another place") from None
