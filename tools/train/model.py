"""The network of rtbss/talkers/network.py in torch, and its loss."""

import functools

import numpy as np
import torch
from examples import BINS
from rooms import RATE
from torch import nn
from torch.nn import functional

from rtbss.dsp.filterbank import BANDS, TOP, new_bank
from rtbss.talkers.detector import MOST_TONE, SNAP
from rtbss.talkers.features import FEATURES, KINDS
from rtbss.talkers.network import ACTIVITY, BAND_UNITS, BLEND, CONTEXT, ESTIMATES, OPEN, STALENESS, TONE, UNITS

_LEAK_WEIGHT = 1.5
_HARM_WEIGHT = 0.6
_SMOOTHING = 0.1
_JUDGED_HOPS = 16  # errors are summed over this many before they are compressed


DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(FEATURES, 2 * UNITS)
        self.own, self.joint, self.backward = (nn.LSTM(2 * UNITS, UNITS) for _ in range(3))
        self.head, self.hindsight = nn.Linear(2 * UNITS, ESTIMATES), nn.Linear(3 * UNITS, ESTIMATES)
        self.bands = nn.Parameter(torch.randn(2, BAND_UNITS, KINDS + 3) * 0.25)
        with torch.no_grad():
            for layer in self.own, self.joint, self.backward:
                layer.bias_ih_l0[UNITS : 2 * UNITS] += torch.linspace(0, 4, UNITS)  # memories of many lengths
            for head in self.head, self.hindsight:
                head.bias[OPEN : BLEND + BANDS] += 1

    def forward(self, features, states, counts, whole):
        """`features` is (hops, outputs, FEATURES), for runs of scenes with `counts` (outputs each, scenes).

        The last `whole` columns are of recordings.
        """
        own, own_state = self.own(self.first(features).relu(), states[0])
        runs = own.split([outputs * scenes for outputs, scenes in counts], 1)
        others = torch.cat([_most_of_others(run, outputs) for run, (outputs, _) in zip(runs, counts, strict=True)], 1)
        joint, joint_state = self.joint(torch.cat([own, others], -1), states[1])
        summary = torch.cat([own, joint], -1)
        live, recorded = summary.split([summary.shape[1] - whole, whole], 1)
        estimates = [self._refined(self.head(live), features[:, : live.shape[1]], self.bands[0])]
        if whole:
            both = torch.cat([recorded, self.backward(recorded.flip(0))[0].flip(0)], -1)
            estimates.append(self._refined(self.hindsight(both), features[:, -whole:], self.bands[1]))
        return torch.cat(estimates, 1), (own_state, joint_state)

    @staticmethod
    def _refined(estimates, features, weights):
        bands = features[..., : KINDS * BANDS].unflatten(-1, (KINDS, BANDS)).transpose(2, 3).contiguous()
        units = (bands @ weights[:, :KINDS].T).add_(estimates[..., None, CONTEXT:]).relu_()
        more = (units @ weights[:, KINDS:]).transpose(2, 3).flatten(2)
        return estimates[..., :CONTEXT] + functional.pad(more, (0, CONTEXT - ACTIVITY))

    def load(self, path):
        with np.load(path) as file, torch.no_grad():
            self.bands[:] = torch.tensor(file["bands"])
            for name, layer in self.named_children():
                matrix, bias = torch.tensor(file[name]).T, torch.tensor(file[f"{name}_bias"])
                if isinstance(layer, nn.LSTM):
                    layer.weight_ih_l0[:], layer.weight_hh_l0[:] = matrix.split(2 * UNITS, 1)
                    layer.bias_ih_l0[:], layer.bias_hh_l0[:] = bias, 0
                else:
                    layer.weight[:], layer.bias[:] = matrix, bias

    def save(self, path):
        arrays = {"bands": self.bands.detach().cpu().half().numpy()}
        for name, layer in self.named_children():
            if isinstance(layer, nn.LSTM):
                matrix, bias = (
                    torch.cat([layer.weight_ih_l0, layer.weight_hh_l0], 1),
                    layer.bias_ih_l0 + layer.bias_hh_l0,
                )
            else:
                matrix, bias = layer.weight, layer.bias
            arrays[name], arrays[f"{name}_bias"] = (part.detach().cpu().half().numpy() for part in (matrix.T, bias))
        np.savez(path, **arrays)


def _most_of_others(values, outputs):
    scenes = values.unflatten(1, (-1, outputs))
    return functools.reduce(torch.maximum, (scenes.roll(step, 2) for step in range(1, outputs))).flatten(1, 2)


def _responses():
    """(BANDS, real | imaginary, BINS): what each band's gain does to each bin, as rtbss/dsp/gains.py applies it."""
    bank, turns = new_bank(RATE), np.exp(-2j * np.pi * BINS / 256)
    poles = (bank.poles[0] + 1j * bank.poles[1])[:, None]
    parts = (bank.parts * bank.feeds)[:, None] * (1 / (1 - poles * turns) + 1 / (1 - poles.conj() * turns) - 1) / 2
    parts[TOP] += 1 - parts.sum(0)
    return torch.tensor(np.stack([parts.real, parts.imag], 1), dtype=torch.float32, device=DEVICE).flatten(1)


_RESPONSES = _responses()
# High bins hold little power, and still matter to ears and recognizers.
_BIN_WEIGHTS = torch.tensor(np.gradient(BINS) * (1 + BINS / 40), dtype=torch.float32, device=DEVICE)


def _snapped(estimate):
    """With the sigmoid's gradient, so that a gain that is wrongly at its end can return."""
    soft = estimate.sigmoid() * (1 + 2 * SNAP) - SNAP
    return soft + (soft.clamp(0, 1) - soft).detach()


def losses(estimates, spectra, leaks, labels, tones, whole):
    """The error that is left in the outputs, and those of the activity, the staleness and the tone."""
    opening, blend = _snapped(estimates[..., OPEN : BLEND + BANDS]).chunk(2, -1)
    filtered = opening * blend
    # Recordings are filtered both ways, which leaves only the real part.
    causal = estimates.new_ones(estimates.shape[1], 2, 1)
    causal[estimates.shape[1] - whole :, 1] = 0
    (a, b), (c, d) = (
        ((gain @ _RESPONSES).unflatten(-1, (2, -1)) * causal).unbind(2) for gain in (filtered, opening - filtered)
    )
    y_real, y_imaginary, x_real, x_imaginary, real, imaginary = spectra.flatten(2, 3).unbind(2)
    # A leak counts again: it is words on the wrong output, where another error only colours the right ones.
    leak = (a.square() + b.square()) * leaks[:, :, 0].square() + (c.square() + d.square()) * leaks[:, :, 1].square()
    plain = (spectra[:, :, :2] - spectra[:, :, 2:]).square().sum(3) + _LEAK_WEIGHT * leaks.square()
    plain = (plain @ _BIN_WEIGHTS).unflatten(0, (-1, _JUDGED_HOPS)).mean(1).amin(2)
    real = a * y_real - b * y_imaginary + c * x_real - d * x_imaginary - real
    imaginary = a * y_imaginary + b * y_real + c * x_imaginary + d * x_real - imaginary
    errors = (real.square() + imaginary.square() + _LEAK_WEIGHT * leak) @ _BIN_WEIGHTS
    errors = errors.unflatten(0, (-1, _JUDGED_HOPS)).mean(1)
    # A root weighs a moment's mistake much as a whole conversation's SDR does. Logarithms refine what is good already.
    error = 4 * (errors + 1e-3).sqrt().mean() + 0.25 * (errors.mean(0) + 2e-4).log().mean()
    error = error + 0.08 * (errors + 2e-5).log().mean()
    # Doing worse than the filters alone, or the microphone alone, counts again.
    error = error + _HARM_WEIGHT * ((errors + 1e-4) / (plain + 1e-4)).log().relu().mean()
    # Neighbouring bands overlap, so gains that alternate would cost little at the bins that are measured.
    error = error + _SMOOTHING * opening[..., : TOP + 1].diff(n=2).square().mean()
    activity = functional.binary_cross_entropy_with_logits(estimates[..., ACTIVITY], labels[..., 0])
    stale = functional.binary_cross_entropy_with_logits(estimates[..., STALENESS], labels[..., 1], 0.1 + labels[..., 2])
    over = (
        functional.logsigmoid(estimates[::4, :, TONE : TONE + TOP + 1]) + np.log(MOST_TONE) - tones[::4, :, : TOP + 1]
    )
    return error, activity, stale, torch.maximum(1.1 * over, -0.9 * over).mean()
