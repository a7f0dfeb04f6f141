"""A timed transcript that says who spoke. It needs `pip install pocketsphinx`; any recognizer can take its place.

python transcript.py TALK.wav
python transcript.py --device PIECE_OF_A_NAME
"""

import contextlib
import functools
import signal
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import soundfile as sf
import soxr
from pocketsphinx import Decoder

import rtbss

recognizer = functools.cache(lambda: Decoder(samprate=16_000, loglevel="FATAL"))


def transcribe(speech, rate):
    decoder, samples = recognizer(), soxr.resample(speech, rate, 16_000).clip(-1, 1) * 32_767
    decoder.start_utt()
    decoder.process_raw(samples.astype("int16").tobytes(), full_utt=True)
    decoder.end_utt()
    return decoder.hyp().hypstr if decoder.hyp() else ""


def caption(output, seconds, speech, rate):
    if len(speech) and (words := transcribe(speech, rate)):
        print(f"{seconds:7.1f} s  Talker {output + 1}: {words}", flush=True)


def file_turns(path):
    audio, rate = sf.read(path)
    talkers, turns = rtbss.separate(audio, rate, return_turns=True)
    for output, start, end in turns:
        yield output, start, talkers[round(start * rate) : round(end * rate), output], rate


def live_turns(device):
    import sounddevice as sd

    rate = int(sd.query_devices(device, "input")["default_samplerate"])
    separator, starts = rtbss.Separator(rate), {}
    kept, first = np.zeros((0, 2), "float32"), 0  # the output from sample `first` on
    with sd.InputStream(rate, device=device, channels=2, latency=0.5) as microphones:
        while True:
            kept = np.concatenate([kept, separator.process(microphones.read(rate // 10)[0])])
            for event in separator.events():
                if event.kind == "start":
                    starts[event.output] = max(event.sample, first)
                elif event.kind == "stop":
                    start = starts.pop(event.output)
                    yield event.output, start / rate, kept[start - first : event.sample - first, event.output], rate
            spent = max(min([len(kept) - rate, *(start - first for start in starts.values())]), 0)
            kept, first = kept[spent:], first + spent


if __name__ == "__main__":
    # In a process of its own, the recognizer holds up no audio, and finishes its lines after Ctrl-C.
    worker = ProcessPoolExecutor(1, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))
    worker.submit(transcribe, np.zeros(1600), 16_000).result()
    with worker, contextlib.suppress(KeyboardInterrupt):
        for turn in live_turns(sys.argv[2]) if sys.argv[1] == "--device" else file_turns(sys.argv[1]):
            worker.submit(caption, *turn)
