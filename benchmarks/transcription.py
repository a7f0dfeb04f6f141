"""Word error rates of a small Whisper model on the microphones, on the online peer's outputs, and on ours.

    python benchmarks/transcription.py [--data DIR] [--model NAME_OR_FOLDER] [--seed N]

The references are model-labelled: the same model's transcript of each talker's clean speech. The last 30 s
of each scene are transcribed. It needs `pip install torch transformers jiwer oobss`.
"""

import argparse
import functools
from pathlib import Path

import jiwer
import numpy as np
import peers
import torch
from corpus import RATE, Corpus, during, print_table, streamed
from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

from rtbss import separate
from rtbss.evaluation.scenes import LEVEL, image, mix
from rtbss.evaluation.scores import score

SECONDS = 30  # Whisper's window
MOST_TOKENS = 160  # far more than anyone says in that time
# Whisper's own guard: a transcript that repeats itself is decoded again, with more chance in it.
AGAINST_LOOPS = {"temperature": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0), "compression_ratio_threshold": 1.35}
FORGETTING = {"Online AuxIVA": 0.93, "The same, slower to forget": 0.99}
OURS = {"rtbss": streamed, "`separate`": separate}
SPANS = {
    "Constant overlap": ([(0, 30)], [(0, 30)]),
    "Taking turns": ([(0, 5), (10, 16), (22, 26)], [(5, 10), (16, 22), (26, 30)]),
    "Taking turns, after 10 s": ([(0, 5), (10, 16), (22, 26), (30, 35)], [(5, 10), (16, 22), (26, 30), (35, 40)]),
}


class Whisper:
    def __init__(self, name):
        self._processor = WhisperProcessor.from_pretrained(name)
        self._model = WhisperForConditionalGeneration.from_pretrained(name)

    @torch.inference_mode()
    def __call__(self, tracks):
        features = self._processor(
            list(tracks[:, -SECONDS * RATE :]), sampling_rate=RATE, return_tensors="pt", return_attention_mask=True
        )
        # With timestamps, the model goes on after a pause instead of ending there.
        options = {"language": "en", "return_timestamps": True, "max_new_tokens": MOST_TOKENS}
        torch.manual_seed(0)
        tokens = self._model.generate(**features, **options, **AGAINST_LOOPS)
        texts = self._processor.batch_decode(tokens, skip_special_tokens=True)
        return list(map(self._processor.tokenizer.normalize, texts))


def errors(references, found):
    """Under the better pairing of outputs with talkers. A word that leaks onto the other output is an insertion."""
    pairings = (jiwer.process_words(references, texts) for texts in (found, found[::-1]))
    return min(one.substitutions + one.deletions + one.insertions for one in pairings)


def best_online(scenes, forget):
    """The peer at the window that gives these scenes the highest SDR, and that window."""

    def sdr(window):
        last = slice(-SECONDS * RATE, None)
        outputs = [peers.online_auxiva(one.mixture, RATE, window, forget)[last] for one in scenes]
        return [np.mean([score(output, one.images[last]).sdr for output, one in zip(outputs, scenes, strict=True)])]

    window = peers.at_best_window(sdr, 0.256)[1]
    return functools.partial(peers.online_auxiva, window_seconds=window, forget=forget), window


def perfect(scene):
    """Each talker at their best microphone, with its hiss and the room's echo, and nothing of the other."""
    return np.transpose(
        [(scene.mixture - scene.images[:, 1 - k])[:, scene.images[:, k].var(0).argmax()] for k in (0, 1)]
    )


def word_error_rates(transcribe, corpus, rooms, spans):
    talks = [
        [during(voice, *own) for voice, own in zip(corpus.voices(spans[1][-1][1]), spans, strict=True)] for _ in rooms
    ]
    scenes = [mix(list(map(image, talk, seats, strict=False))) for talk, seats in zip(talks, rooms, strict=True)]
    online, windows = zip(*(best_online(scenes, forget) for forget in FORGETTING.values()), strict=True)
    systems = [lambda mixture, _: mixture, *online, *OURS.values()]
    counts, words = np.zeros(len(systems) + 1), 0
    for talk, scene in zip(talks, scenes, strict=True):
        outputs = *(system(scene.mixture, RATE) for system in systems), perfect(scene)
        tracks = np.vstack([LEVEL * np.array(talk), *(output.T for output in outputs)])
        references, *found = np.reshape(transcribe(tracks), (-1, 2)).tolist()
        counts += [errors(references, texts) for texts in found]
        words += sum(len(text.split()) for text in references)
    notes = ["", *(f" at {1000 * window:.0f} ms" for window in windows), *[""] * (len(OURS) + 1)]
    return [words, *(f"{count / words:.0%}{note}" for count, note in zip(counts, notes, strict=True))]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder laid out as benchmarks/corpus.py says")
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--seed", type=int, default=20)
    args = parser.parse_args()
    logging.set_verbosity_error()
    corpus, transcribe = Corpus(args.data, args.seed), Whisper(args.model)
    places = {"shared microphones": corpus.rooms()[::2], "a microphone each": corpus.rooms(close=True)[::2]}
    rows = (
        [f"{talk}, {place}", *word_error_rates(transcribe, corpus, rooms, spans)]
        for talk, spans in SPANS.items()
        for place, rooms in places.items()
    )
    header = ["Scenes", "Words", "Microphones", *FORGETTING, *OURS, "Perfect separation"]
    print_table(f"Word error rate of {args.model}", header, rows)


if __name__ == "__main__":
    main()
