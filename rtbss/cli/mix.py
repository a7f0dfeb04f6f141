"""`rtbss mix`"""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

import numpy as np
import soxr

from rtbss.audio.files.places import check_outputs
from rtbss.audio.files.reader import read_whole
from rtbss.audio.files.writer import Writer, check_format
from rtbss.cli.messages import complain
from rtbss.drafts import drafts
from rtbss.errors import RtbssError
from rtbss.evaluation import scenes
from rtbss.samples import sane
from rtbss.settings import MOST, check_counts
from rtbss.text import printable, wrote

_PEAK = 0.9


def run(args: Namespace) -> None:
    paths = [args.output, args.output.parent / f"{args.output.stem}.reference.wav"]
    check_counts(args.microphones or MOST, len(args.voices))
    check_outputs(paths, [*args.voices, *(args.responses or [])], args.force)
    voices, rates = zip(*map(_read_sound, args.voices), strict=True)
    rate = max(rates)
    responses = _responses(args, rate)
    check_counts(microphones := responses[0].shape[1], len(voices))
    for path, channels in zip(paths, (microphones, microphones * len(voices)), strict=True):
        check_format(path, rate, channels, None)
    speech = [_at_rate(voice.mean(1), own, rate) for voice, own in zip(voices, rates, strict=True)]
    speech = [np.pad(voice, (0, max(map(len, speech)) - len(voice))) for voice in speech]
    if args.gains:  # they set the levels too
        images = [scenes.image(voice, np.ones((1, 1))) * gains for voice, gains in zip(speech, responses, strict=True)]
    else:
        images = list(map(scenes.image, speech, responses, strict=True))
    images[1] *= 10 ** (args.second_db / 20)
    scene = scenes.mix(images, args.snr_db)
    gain = min(1, _PEAK / (abs(scene.mixture).max() + 1e-30))
    with drafts(paths) as places:
        for place, path, audio in zip(
            places, paths, (scene.mixture, scene.images.reshape(len(scene.mixture), -1)), strict=True
        ):
            with closing(Writer(place, rate, audio.shape[1], name=path)) as writer:
                writer.write(audio * gain)
    print(printable(wrote(paths)))


def _read_sound(path: Path) -> tuple[np.ndarray, int]:
    audio, rate = read_whole(path, complain)
    audio = sane(audio)
    if not audio.any():
        raise RtbssError(f"{path} is silent: name another file")
    return audio, rate


def _responses(args: Namespace, rate: int) -> list[np.ndarray]:
    """(taps, microphones) for each voice."""
    talkers = len(args.voices)
    if args.gains:
        if len(args.gains) % talkers:
            raise RtbssError(f"there are {len(args.gains)} gains: give a row of {talkers} for each microphone")
        return list(np.reshape(args.gains, (-1, talkers)).T[:, None])
    if not args.responses:
        microphones = args.microphones or talkers
        seats = scenes.seats(scenes.room_for(args.room, talkers, microphones), rate)
        return [seat[:, :microphones] for seat in seats[:talkers]]
    if len(args.responses) != talkers:
        raise RtbssError(f"there are {len(args.responses)} responses for {talkers} voices: give one for each")
    responses = [_at_rate(*_read_sound(path), rate) for path in args.responses]
    for path, response in zip(args.responses, responses, strict=True):
        if response.shape[1] < max(talkers, *(one.shape[1] for one in responses)):
            remedy = f"each response needs one for each microphone, and at least {talkers}"
            raise RtbssError(f"{path} has {response.shape[1]} channels: {remedy}")
    return responses


def _at_rate(audio: np.ndarray, own: int, rate: int) -> np.ndarray:
    return audio if own == rate else soxr.resample(audio, own, rate)
