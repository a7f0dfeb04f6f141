"""Makes the built-in voices and rooms in rtbss/evaluation/assets.

    pip install piper-tts huggingface_hub pyroomacoustics soundfile soxr
    python tools/make_demo_assets.py

Piper draws random numbers of its own, so each run gives slightly different voices.
"""

from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile as sf
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

ASSETS = Path(__file__).parents[1] / "rtbss" / "evaluation" / "assets"
RATE = 16_000
SECONDS = 48
PAUSE_SECONDS = 0.25

VOICES = {
    "en_US/ljspeech/medium": """I took the early ferry across the bay, because the bridge was closed for painting.
        The deck was wet, and a boy in a yellow coat was feeding crusts to the gulls. Halfway over, the fog lifted.
        You could see the whole harbour, with its cranes and its rows of small white houses. My sister was waiting
        on the pier with two cups of coffee. She had sold her shop in March, and she wanted to show me the orchard.
        We drove for an hour on a gravel road. The trees were older than either of us, and badly in need of pruning.
        She asked what I thought. I said that it looked like a great deal of work. She laughed, and handed me a saw.
        By evening we had finished six trees out of four hundred. I have gone back every weekend since then, and
        this autumn we hope to press our first barrel of cider.""",
    "en_US/john/medium": """The trouble with the old clock was never the spring. Somebody had oiled it with
        kitchen grease, and the dust had turned that into glue. I laid every wheel out on a sheet of paper, in order.
        There were forty three parts, not counting the screws. First you wash them, then you polish each pivot.
        It takes patience, and a very good lamp. On the third night I found a name scratched inside the back plate,
        with a date from before the railway came. I like to think of him at his bench, squinting just as I was.
        When it was all together again, I gave the pendulum a push. It ran for a minute and stopped. So I took it
        apart once more. One tooth was bent, by less than the width of a hair. Now it gains two seconds a week,
        and it wakes the neighbours at six.""",
    "en_GB/cori/high": """Good bread needs only flour, water, salt and time. Mix them in the evening, cover the
        bowl, and go to bed. By morning the dough should have doubled. Turn it out gently, fold it twice, and let it
        rest while the oven heats. Most people are too shy with the heat. You want the crust nearly as dark as a
        chestnut. My grandmother judged it by knocking on the bottom of the loaf. If it sounded hollow, it was done.
        She never owned a pair of scales, and she never wrote anything down. It took me eleven years to match her
        rye. The secret, as it happens, was a spoonful of cold mashed potato. Whatever you do, do not slice it warm.
        Put it on a rack by the window, take the dog for a walk, and think about something else until lunch.""",
    "en_US/norman/medium": """We left the hut at four, while the snow was still hard. There was no moon, and the
        lamps showed nothing but the boots in front. Above the glacier the ridge narrows to the width of a table.
        Our guide went first, cutting steps and humming the same three notes. Just after sunrise the wind got up.
        We sheltered behind a rock, and shared a bar of frozen chocolate. Nobody wanted to be the one to say it.
        The summit was only an hour away, but the clouds in the west were turning purple. So we went down.
        The storm broke as we reached the pines, and it blew for three days. I have climbed higher peaks since, and
        forgotten most of them. That is the morning I remember, and I still have the wrapper from the chocolate.""",
}

# Name: size in metres, RT60 in seconds, microphones, seats.
ROOMS = {
    "room": (
        (6.2, 4.8, 2.8),
        0.35,
        [(3.15, 2.0, 1.2), (3.25, 2.0, 1.2)],
        [(2.6, 2.55, 1.3), (3.85, 2.5, 1.35), (3.25, 2.85, 1.25)],
    ),
    "podcast": (
        (5.1, 4.2, 2.6),
        0.35,
        [(2.0, 2.2, 1.2), (3.0, 2.15, 1.2)],
        [(1.78, 2.25, 1.28), (3.24, 2.1, 1.27), (3.2, 2.5, 1.3)],
    ),
    "booth": (
        (4.4, 3.6, 2.5),
        0.13,
        [(2.28, 1.5, 1.3), (2.32, 1.5, 1.3)],
        [(1.75, 2.45, 1.3), (3.0, 2.34, 1.3), (2.4, 2.6, 1.3)],
    ),
}

# Eight seats and eight microphones, in an order in which any first few are spread out.
AROUND = np.exp(2j * np.pi * (np.array([0, 4, 2, 6, 1, 5, 3, 7]) + 0.3) / 8)


def circle(radius, height, turn=0.0):
    return [(2.9 + spot.real, 2.3 + spot.imag, height) for spot in radius * AROUND * np.exp(1j * turn)]


LARGE_ROOMS = {
    "table": ((6.3, 4.9, 2.7), 0.3, circle(0.95, 1.1), circle(1.12, 1.2)),
    "array": ((6.3, 4.9, 2.7), 0.3, circle(0.08, 0.9), circle(1.12, 1.2, 0.3)),
}


def speak(name, text):
    path = f"en/{name}/{name.replace('/', '-')}.onnx"
    model, settings = (hf_hub_download("rhasspy/piper-voices", path + end) for end in ("", ".json"))
    pieces = []
    for sentence in PiperVoice.load(model, settings).synthesize(" ".join(text.split())):
        pieces += [soxr.resample(sentence.audio_float_array, sentence.sample_rate, RATE)]
        pieces += [np.zeros(round(PAUSE_SECONDS * RATE))]
    speech = np.concatenate(pieces)[: SECONDS * RATE]
    return 0.5 * speech / abs(speech).max()


def responses(size, rt60, microphones, seats):
    """(samples, seats * microphones)."""
    absorption, order = pra.inverse_sabine(rt60, size)
    room = pra.ShoeBox(size, fs=RATE, materials=pra.Material(absorption), max_order=order, use_rand_ism=True)
    room.add_microphone_array(np.transpose(microphones))
    for seat in seats:
        room.add_source(seat)
    room.compute_rir()
    length = round(rt60 * RATE)
    columns = np.transpose([heard[seat][:length] for seat in range(len(seats)) for heard in room.rir])
    return 0.9 * columns / abs(columns).max()


def main():
    np.random.seed(0)
    ASSETS.mkdir(exist_ok=True)
    for number, (name, text) in enumerate(VOICES.items(), 1):
        sf.write(ASSETS / f"voice-{number}.opus", speak(name, text), RATE, "OPUS", format="OGG", compression_level=0.8)
    for name, layout in ROOMS.items():
        sf.write(ASSETS / f"{name}.flac", responses(*layout), RATE, "PCM_24")
    for name, layout in LARGE_ROOMS.items():  # FLAC holds 8 channels, so the seats follow each other
        sf.write(ASSETS / f"{name}.flac", np.vstack(np.hsplit(responses(*layout), 8)), RATE, "PCM_16")


if __name__ == "__main__":
    main()
