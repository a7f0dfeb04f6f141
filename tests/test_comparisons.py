"""What a researcher needs: each method on a whole file, one reference microphone, and the usual scores."""

import fast_bss_eval
import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, aligned, assert_refused, decibels, rtbss, scene, scores, separated, span
from scipy.signal import fftconvolve

from rtbss import RtbssError, Separator, separate
from rtbss.evaluation import scenes
from rtbss.evaluation.scores import score

ARRAY = scenes.conversation("array", 3, 4)


def errors_at(microphone, truth, outputs, start):
    """In dB, for each talker. No gain, delay or filter is forgiven."""
    images = truth.images[start * RATE :, :, microphone].T
    return [min(decibels(output - image, image) for output in outputs[start * RATE :].T) for image in images]


@pytest.mark.parametrize("run", [separated, separate])
@pytest.mark.parametrize(
    ("truth", "microphone", "options"),
    [
        (scene("room", 12), 0, {}),
        (scene("room", 12), 1, {"method": "complexity"}),
        (scene("gains", 12), 1, {}),
        (scene("gains", 12), 0, {"method": "kma"}),
        (ARRAY, 3, {"talkers": 3}),
    ],
)
def test_all_are_heard_at_the_reference_microphone(run, truth, microphone, options):
    both = (run(truth.mixture, RATE, reference_microphone=one, **options) for one in (microphone, None))
    moved, unmoved = (max(errors_at(microphone, truth, one, len(one) // RATE - 6)) for one in both)
    assert moved < min(-8, unmoved - 6)


def test_the_status_and_the_command_follow_the_reference_microphone(recording, tmp_path):
    mixture, separator = scene("room", 8).mixture, Separator(RATE, suppress=False, reference_microphone=1)
    outputs = aligned(separator, mixture)
    np.testing.assert_array_equal(outputs[:1000], mixture[:1000, [1, 1]])
    rtbss("replay", recording, "--speed", 0, "--no-suppress", "--reference-microphone", 2, "-o", tmp_path / "out.wav")
    np.testing.assert_array_equal(sf.read(tmp_path / "out.wav", dtype="float32")[0], outputs)
    separator.freeze()
    played, status = separator.process(mixture), separator.status()
    expected = fftconvolve(status.filters, mixture.T[None], axes=2).sum(1).T
    assert status.microphones == (1, 1) and decibels(played[span(1, 8)] - expected[span(1, 8)], played) < -60
    assert_refused(rtbss("replay", recording, "--reference-microphone", 3), "1, 2")


def test_each_method_separates_a_whole_file():
    def sir(room, **options):
        return scores(scene(room, 8), separate(scene(room, 8).mixture, RATE, **options), 0, 8).sir.mean()

    assert sir("gains", method="kma") > 35 and sir("room", method="kma") < 6
    assert 8 < sir("booth", method="complexity-gradient") < sir("booth", method="complexity") - 5
    mixture = scene("room", 8).mixture
    np.testing.assert_array_equal(separate(mixture, RATE, method="complexity"), separate(mixture, RATE, suppress=False))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "kma"}, "two microphones"),
        ({"method": "ica"}, "'auto'"),
        ({"reference_microphone": 4}, "0, 1, 2, 3"),
    ],
)
def test_what_cannot_be_done_is_refused(options, words):
    for call in separate, separated:
        with pytest.raises(RtbssError, match=words):
            call(ARRAY.mixture, RATE, **options)


def test_the_scores_are_those_of_fast_bss_eval(rng):
    talkers = ARRAY.images[span(0, 10), :, 0].astype(float)
    outputs = scenes.convolved(talkers[:, 0], rng.normal(0, 0.02, (900, 3))) + talkers @ (np.eye(3)[[2, 0, 1]] + 0.1)
    found = score(outputs, talkers[..., None])
    sdr, sir, _, order = fast_bss_eval.numpy.bss_eval_sources(talkers.T, outputs.T)
    si_sdr = -fast_bss_eval.numpy.si_sdr_loss(outputs.T[order], talkers.T, pairwise=True).diagonal()
    np.testing.assert_allclose(found, [sdr, sir, si_sdr, order], atol=1e-4)


def test_a_reference_microphone_without_a_signal_loses_nobody():
    truth = scene("room", 12)
    mixture, options = np.pad(truth.mixture, ((0, 0), (0, 1))), {"talkers": 2, "reference_microphone": 2}
    assert scores(truth, separated(mixture, **options), 6, 12).sdr.min() > 10
    with pytest.raises(RtbssError, match="choose another"):
        separate(mixture, RATE, **options)
