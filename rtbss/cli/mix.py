"""`rtbss mix`"""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

import numpy as np
import soxr

from rtbss.audio.files.drafts import drafts
from rtbss.audio.files.places import check_outputs
from rtbss.audio.files.reader import read_whole
from rtbss.audio.files.writer import Writer, check_format
from rtbss.cli.messages import complain
from rtbss.errors import RtbssError
from rtbss.evaluation import scenes
from rtbss.samples import sane
from rtbss.text import printable, wrote

_PEAK = 0.9


def run(args: Namespace) -> None:
    paths = [args.output, args.output.parent / f"{args.output.stem}.reference.wav"]
    check_outputs(paths, [*args.voices, *(args.responses or [])], args.force)
    voices, rates = zip(*map(_read_sound, args.voices), strict=True)
    rate = max(rates)
    check_format(args.output, rate, None)
    speech = [_at_rate(voice.mean(1), own, rate) for voice, own in zip(voices, rates, strict=True)]
    speech = [np.pad(voice, (0, max(map(len, speech)) - len(voice))) for voice in speech]
    if args.gains:
        columns = np.reshape(args.gains, (2, 2)).T
        images = [
            np.outer(scenes.image(voice, np.ones((1, 1))), gains) for voice, gains in zip(speech, columns, strict=True)
        ]
    else:
        responses = (
            [_read_response(path, rate) for path in args.responses] if args.responses else scenes.seats(args.room, rate)
        )
        images = list(map(scenes.image, speech, responses))
    scene = scenes.mix([images[0], images[1] * 10 ** (args.second_db / 20)], args.snr_db)
    gain = min(1, _PEAK / (abs(scene.mixture).max() + 1e-30))
    with drafts(paths) as places:
        for place, path, audio in zip(places, paths, (scene.mixture, scene.images.reshape(-1, 4)), strict=True):
            with closing(Writer(place, rate, audio.shape[1], name=path)) as writer:
                writer.write(audio * gain)
    print(printable(wrote(paths)))


def _read_sound(path: Path) -> tuple[np.ndarray, int]:
    audio, rate = read_whole(path, complain)
    audio = sane(audio)
    if not audio.any():
        raise RtbssError(f"{path} is silent: name another file")
    return audio, rate


def _read_response(path: Path, rate: int) -> np.ndarray:
    response, own = _read_sound(path)
    if response.shape[1] != 2:
        raise RtbssError(f"{path} has {response.shape[1]} channels: a response needs two, one for each microphone")
    return _at_rate(response, own, rate)


def _at_rate(audio: np.ndarray, own: int, rate: int) -> np.ndarray:
    return audio if own == rate else soxr.resample(audio, own, rate)
