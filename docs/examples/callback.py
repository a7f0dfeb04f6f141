"""Your own sounddevice callback around a Separator: plays one talker in each ear. Use headphones.

python callback.py [PIECE_OF_A_DEVICE_NAME] [SECONDS]
"""

import sys

import sounddevice as sd

from rtbss import Separator

device = sys.argv[1] if len(sys.argv) > 1 else None
seconds = int(sys.argv[2]) if len(sys.argv) > 2 else 60
rate = sd.query_devices(device, "input")["default_samplerate"]

with Separator(rate, background=True) as separator:

    def callback(microphones, ears, frames, time, status):
        ears[:] = separator.process(microphones)

    # A Python callback waits for the GIL, so it needs larger blocks than `rtbss live` does.
    with sd.Stream(rate, blocksize=512, device=device, channels=2, dtype="float32", callback=callback):
        for _ in range(seconds):
            sd.sleep(1000)
            status = separator.status()
            print(status.state, status.sir_db)
