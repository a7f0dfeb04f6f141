"""A stereo file through numpy: as a stream would hear it, and as a whole.

python file.py TALK.wav
"""

import sys

import numpy as np
import soundfile as sf

import rtbss

audio, rate = sf.read(sys.argv[1], dtype="float32")

separator = rtbss.Separator(rate)
streamed = np.concatenate([separator.process(audio), separator.flush()])[separator.latency_samples :]
sf.write("streamed.wav", streamed, rate, "FLOAT")

sf.write("whole.wav", rtbss.separate(audio, rate), rate, "FLOAT")
