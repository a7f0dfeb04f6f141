"""Trains the detector's network, and writes the weights that the package ships.

    python tools/train/train.py SPEECH_FOLDER

It needs torch, two cores and about 20 GB of memory. One core simulates conversations and runs the engine on them with
the latest weights, while the other trains on what it saw: the network thus learns from its own mistakes.
"""

import argparse
import functools
import os
import tempfile
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import examples
import numpy as np
import torch
from model import Model, losses
from voices import load_speech

from rtbss.talkers.network import UNITS, WEIGHTS

ROUND_SCENES, ROUND_STEPS = 60, 450
TAUGHT_ROUNDS = 3  # in which the engine learns from the truth, as the network knows nothing yet
KEPT = 1350, 480  # live examples, and those of recordings
STREAMS = 11, 5  # of each in a batch
CHUNK_HOPS = 256
LOSS_WEIGHTS = 1, 1.5, 1.5, 0.15


class Streams:
    """Examples that are played side by side, a chunk at a time, so that the network's memory carries on."""

    def __init__(self, rng, count):
        self._rng, self._count = rng, count
        self._playing = []

    def chunks(self, kept):
        """Each stream's next chunk, and whether it starts anew."""
        while kept and len(self._playing) < self._count:
            self._playing.append([None, 0, 0])
        for stream in self._playing:
            if fresh := stream[1] >= stream[2]:
                # The newest have been seen least. Starts matter most, so some examples are left early.
                example = kept[int(len(kept) * self._rng.random() ** 0.6)]
                stream[:] = example, 0, min(self._rng.integers(examples.HOPS * 3), examples.HOPS)
            yield [part[:, stream[1] : stream[1] + CHUNK_HOPS] for part in stream[0]], fresh
            stream[1] += CHUNK_HOPS


def train_round(model, optimizer, streams, kept, states, rates):
    sums = np.zeros(4)
    for rate in rates:
        live, whole = (list(one.chunks(held)) for one, held in zip(streams, kept, strict=True))
        chunks, fresh = zip(*live, *whole, strict=True)
        parts = [
            torch.cat([torch.from_numpy(one).transpose(0, 1) for one in part], 1).float()
            for part in zip(*chunks, strict=True)
        ]
        parts[0] *= 1 / examples.FEATURE_SCALE
        carried = ~torch.tensor(fresh).repeat_interleave(2)[:, None]
        with torch.autocast("cpu", torch.bfloat16):
            before = [[part[:, : len(carried)] * carried for part in layer] for layer in states]
            estimates, after = model(parts[0], before, 2 * len(whole))
        states[:, :, :, : len(carried)] = torch.stack([torch.stack(layer) for layer in after]).detach()
        found = losses(estimates, *parts[1:], 2 * len(whole))
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        sum(weight * loss for weight, loss in zip(LOSS_WEIGHTS, found, strict=True)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        sums += [loss.item() for loss in found]
    return sums / len(rates)


speech_in = functools.cache(load_speech)


def simulate(seed, number, folder, weights, taught):
    return [
        examples.make((seed, number, i), speech_in(folder), weights, taught, whole=not taught and i % 3 == 0)
        for i in range(ROUND_SCENES)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path, help="a folder of recordings, each of one talker")
    parser.add_argument("--rounds", type=int, default=56, help="each takes under a minute")
    parser.add_argument(
        "--start", type=Path, metavar="WEIGHTS", help="goes on from these, as after a change of filters"
    )
    parser.add_argument("--rate", type=float, default=2e-3, help="of learning, at its peak")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTS)
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    rng, model = np.random.default_rng(args.seed), Model()
    if args.start:
        model.load(args.start)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    streams, kept = [Streams(rng, count) for count in STREAMS], [deque(maxlen=count) for count in KEPT]
    states, started = torch.zeros(2, 2, 1, 2 * sum(STREAMS), UNITS), time.monotonic()
    progress = np.linspace(0, 1, args.rounds * ROUND_STEPS).reshape(args.rounds, -1)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as simulator:

        def order(number):
            model.save(weights := Path(folder, f"{number}.npz"))
            return simulator.submit(
                simulate, args.seed, number, args.speech, weights, number < TAUGHT_ROUNDS and not args.start
            )

        coming = order(0)
        for number, shares in enumerate(progress):
            for made in coming.result():
                for held, example in zip(kept, made, strict=False):
                    held.append(example)
            coming = order(number + 1)
            # Slowly at first, as the few examples would be learned by heart.
            rates = args.rate * np.minimum(np.minimum(0.02 + 6 * shares, 1), 1.52 - 1.5 * shares)
            found = train_round(model, optimizer, streams, kept, states, rates)
            model.save(args.output)
            print(f"{time.monotonic() - started:5.0f} s, round {number + 1}: losses", found.round(3), flush=True)


if __name__ == "__main__":
    main()
