"""A transcript with one line for each talker. It needs `pip install pocketsphinx`; any recognizer can take its place.

python transcript.py TALK.wav
"""

import sys

import soundfile as sf
import soxr
from pocketsphinx import Decoder

import rtbss

RATE = 16_000  # the recognizer's


def transcribe(speech):
    decoder = Decoder(samprate=RATE, loglevel="FATAL")
    decoder.start_utt()
    decoder.process_raw((speech.clip(-1, 1) * 32_767).astype("int16").tobytes(), full_utt=True)
    decoder.end_utt()
    return decoder.hyp().hypstr if decoder.hyp() else ""


if __name__ == "__main__":
    audio, rate = sf.read(sys.argv[1])
    talkers = soxr.resample(rtbss.separate(audio, rate), rate, RATE)
    for number, speech in enumerate(talkers.T, 1):
        print(f"Talker {number}: {transcribe(speech)}")
