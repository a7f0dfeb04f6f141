"""Trains the detector's network, and writes the weights that the package ships.

    python tools/train/train.py SPEECH_FOLDER [--two]

It needs torch, two cores and about 20 GB of memory. All cores but one simulate conversations and run the engine on them
with the latest weights, while one trains on what they saw: the network thus learns from its own mistakes. A GPU is used
if there is one.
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
from model import DEVICE, Model, losses
from scenes import draw
from voices import load_speech

from rtbss.talkers.network import UNITS, weights_for

# The outputs of each scene, in turn. Every third runs to its end, and every sixth is separated whole too.
OUTPUTS = (6, 4, 4, 4, *[3] * 10, *[2] * 6)
# By the outputs, and whether of a recording: the examples in a batch.
STREAMS = {(2, False): 5, (3, False): 6, (4, False): 2, (6, False): 1, (2, True): 3, (3, True): 1, (4, True): 1}
KEPT = 110  # examples for each of those
CHUNK_HOPS = 256
LOSS_WEIGHTS = 1, 1.5, 1.5, 0.15


class Streams:
    """Examples that are played side by side, a chunk at a time, so that the network's memory carries on."""

    def __init__(self, rng, outputs, count, most_kept):
        self._rng, self.outputs, self.kept = rng, outputs, deque(maxlen=most_kept)
        self.playing = [[None, 0, 0] for _ in range(count)]

    def chunks(self):
        """Each stream's next chunk, and for each of its outputs whether it goes on from the last."""
        for stream in self.playing:
            if fresh := stream[1] >= stream[2]:
                # The newest have been seen least.
                example = self.kept[int(len(self.kept) * self._rng.random() ** 0.7)]
                stream[:] = example, 0, len(example[0])
            yield [part[stream[1] : stream[1] + CHUNK_HOPS] for part in stream[0]], [not fresh] * self.outputs
            stream[1] += CHUNK_HOPS


def train_step(model, optimizer, streams, states):
    ready = {kind: one for kind, one in streams.items() if one.kept}
    chunks, going_on = zip(*(chunk for one in ready.values() for chunk in one.chunks()), strict=True)
    parts = [torch.cat(part, 1).float() for part in zip(*chunks, strict=True)]
    parts[0] *= 1 / examples.FEATURE_SCALE
    carried = torch.tensor(np.concatenate(going_on), device=DEVICE)[:, None]
    counts = [(one.outputs, len(one.playing)) for one in ready.values()]
    whole = sum(outputs * count for (outputs, count), kind in zip(counts, ready, strict=True) if kind[1])
    before = [[part[:, : len(carried)] * carried for part in layer] for layer in states]
    estimates, after = model(parts[0], before, counts, whole)
    states[:, :, :, : len(carried)] = torch.stack([torch.stack(layer) for layer in after]).detach()
    found = losses(estimates, *parts[1:], whole)
    optimizer.zero_grad()
    sum(weight * loss for weight, loss in zip(LOSS_WEIGHTS, found, strict=True)).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    return torch.stack(found).detach()


speech_in = functools.cache(load_speech)


def simulate(seed, outputs, two, folder, weights, taught):
    whole = outputs < 6 and not taught and sum(seed) % 6 == 0
    rng, opening = np.random.default_rng(seed), not two and sum(seed) % 3 > 0
    scene = draw(rng, speech_in(folder), outputs, two)
    return outputs, examples.make(rng, scene, weights, taught, whole, opening)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path, help="a folder of recordings, each of one talker")
    parser.add_argument("--two", action="store_true", help="the weights for two microphones, not those for more")
    parser.add_argument("--rounds", type=int, default=80, help="each takes under a minute")
    parser.add_argument("--minutes", type=float, default=np.inf, help="hurries to end by then, if it must")
    parser.add_argument("--taught", type=int, default=6, help="first rounds, in which the engine is told who speaks")
    parser.add_argument("--scenes", type=int, default=2 * len(OUTPUTS), help="new ones, in each round")
    parser.add_argument("--steps", type=int, default=220, help="of training, in each round")
    parser.add_argument("--cores", type=int, default=1, help="that simulate")
    parser.add_argument("--batch", type=int, default=1, help="times the usual size")
    parser.add_argument("--start", type=Path, metavar="WEIGHTS", help="goes on from these")
    parser.add_argument("--rate", type=float, default=2e-3, help="of learning, at its peak")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, help="(default: the package's)")
    args = parser.parse_args()
    args.output = args.output or weights_for(2 if args.two else 3)
    return args


def main():
    args, started = arguments(), time.monotonic()
    torch.manual_seed(args.seed)
    torch.set_float32_matmul_precision("high")
    torch.set_flush_denormal(True)
    rng, model = np.random.default_rng(args.seed), Model()
    if args.start:
        model.load(args.start)
    optimizer = torch.optim.AdamW(model.to(DEVICE).parameters(), betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    sizes = {
        kind: count * args.batch * (1 + args.two) for kind, count in STREAMS.items() if kind[0] == 2 or not args.two
    }
    streams = {kind: Streams(rng, kind[0], count, count * KEPT) for kind, count in sizes.items()}
    states = torch.zeros(2, 2, 1, sum(one.outputs * len(one.playing) for one in streams.values()), UNITS, device=DEVICE)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(args.cores, get_context("spawn")) as simulator:

        def order(number):
            model.save(weights := Path(folder, f"{number}.npz"))
            taught, scenes = (
                number < args.taught,
                enumerate(sorted(np.resize(2 if args.two else OUTPUTS, args.scenes).tolist(), reverse=True)),
            )
            return [
                simulator.submit(simulate, (args.seed, number, i), outputs, args.two, args.speech, weights, taught)
                for i, outputs in scenes
            ]

        coming, share = order(0), 0
        for number in range(args.rounds):
            for outputs, made in (future.result() for future in coming):
                for whole, example in enumerate(made):
                    parts = [torch.from_numpy(part).to(DEVICE).transpose(0, 1).contiguous() for part in example]
                    streams[outputs, bool(whole)].kept.append(parts)
            coming, found = order(number + 1), []
            while len(found) < args.steps and share < 1:
                share = max(
                    (number + len(found) / args.steps) / args.rounds, (time.monotonic() - started) / 60 / args.minutes
                )
                # Slowly at first, as the few examples would be learned by heart.
                optimizer.param_groups[0]["lr"] = args.rate * max(min(0.02 + 6 * share, 1, 1.52 - 1.5 * share), 0)
                found.append(train_step(model, optimizer, streams, states))
            model.save(args.output)
            means = torch.stack(found).mean(0).cpu().numpy().round(3)
            print(f"{time.monotonic() - started:5.0f} s, round {number + 1}: losses", means, flush=True)
            if share >= 1:
                break
        simulator.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
