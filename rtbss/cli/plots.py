"""The pictures that `--plot` draws."""

from pathlib import Path
from typing import Any

import numpy as np

from rtbss.audio.files.places import check_outputs
from rtbss.drafts import drafts
from rtbss.errors import RtbssError, optional
from rtbss.text import printable
lazy from rtbss.evaluation.latency import Measurement

_TYPES = ".png", ".svg", ".pdf"


def check(path: Path, inputs: list[Path], force: bool) -> None:
    """Refuses, before anything is measured, a plot that could not be drawn."""
    if path.suffix.lower() not in _TYPES:
        raise RtbssError(f"cannot draw {path}: end its name in one of {', '.join(_TYPES)}")
    check_outputs([path], inputs, force)
    optional("matplotlib", "plot")


def draw_latency(results: list[Measurement], path: Path) -> None:
    rates = list(dict.fromkeys(result.rate for result in results))
    figure = _figure(len(rates))
    for axis, rate in zip(figure.axes, rates, strict=True):
        for result in (result for result in results if result.rate == rate):
            blocks = [one.block for one in result.callbacks]
            (line,) = axis.plot(blocks, [one.p999_us for one in result.callbacks], "o-", label=result.method)
            axis.plot(blocks, [one.median_us for one in result.callbacks], ".:", color=line.get_color())
        axis.plot(blocks, [1e6 * block / rate for block in blocks], "k_--", label="deadline")
        axis.set(title=f"{rate} Hz: p99.9, and the median dotted", xlabel="block, frames", xscale="log", yscale="log")
        axis.set_xticks([], minor=True)
        axis.set_xticks(blocks, map(str, blocks))
    figure.axes[0].set_ylabel("the callback's time, µs")
    _save(figure, path)


def draw_curves(curves: dict[Path, np.ndarray], path: Path) -> None:
    """Each curve is (windows, seconds | SDR | SIR)."""
    figure = _figure(2)
    for column, (axis, title) in enumerate(zip(figure.axes, ("SDR", "SIR"), strict=True), 1):
        for file, curve in curves.items():
            # The space keeps matplotlib from hiding a name that starts with an underscore.
            axis.plot(curve[:, 0], curve[:, column], ".-", label=f" {printable(file)}")
        axis.set(title=f"{title}, the mean of the talkers", xlabel="seconds")
    figure.axes[0].set_ylabel("dB")
    _save(figure, path)


def _figure(columns: int) -> Any:
    figure = optional("matplotlib.figure", "plot").Figure((5 * columns, 3.6), dpi=80, layout="constrained")
    figure.subplots(1, columns, sharey=True)
    return figure


def _save(figure: Any, path: Path) -> None:
    entries = figure.axes[0].get_legend_handles_labels()
    for text in figure.legend(*entries, loc="outside lower center", ncols=3 * len(figure.axes)).get_texts():
        text.set_parse_math(False)
    try:
        with drafts([path]) as (place,):
            figure.savefig(place, format=path.suffix.lower()[1:])
    except OSError as error:
        raise RtbssError(f"cannot write {path}: {error.strerror}: free some space, or choose another place") from None
