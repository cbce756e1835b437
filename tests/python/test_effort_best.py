"""What --effort best adds to the default."""

from itertools import pairwise

import numpy as np
import pytest
from onnx_models import normal
from quantized_models import Qdq

import octavo

WIDTHS = [8, 16, 256, 256, 16, 4]
SAMPLES, UNSEEN = normal(200, 8), normal(1000, 8)


def network():
    """Most of the work and of the bytes are in one layer."""
    g = Qdq("batch", WIDTHS[0], opset=17)
    y = "x"
    for inputs, outputs in pairwise(WIDTHS):
        y = g.op("Tanh", g.op("MatMul", y, normal(inputs, outputs) / inputs**0.5))
    return g.model().SerializeToString()


def noise_db(model, quantized):
    errors = octavo.load(model).run([UNSEEN])[0] - quantized.run([UNSEEN])[0]
    return 10 * np.log10(np.square(errors).mean())


def test_gains_two_decibels_for_little_speed():
    model = network()
    default, best = (octavo.quantize(model, SAMPLES, effort=e) for e in ("default", "best"))
    assert noise_db(model, best) < noise_db(model, default) - 2
    assert best.verdict["expected_speedup"] > default.verdict["expected_speedup"] / 1.16
    assert octavo.quantize(model, SAMPLES, effort="best", threads=2).to_bytes() == best.to_bytes()


@pytest.mark.filterwarnings("ignore:the SQNR")
def test_with_int4_it_widens_the_small_layers():
    model = network()
    default, best = (
        octavo.quantize(model, SAMPLES, weights="int4", effort=e) for e in ("default", "best")
    )
    assert noise_db(model, best) < noise_db(model, default) - 2
    assert {layer["precision"] for layer in best.verdict["raised"]} == {"int8"}
    assert len(best.to_bytes()) < 1.1 * len(default.to_bytes())


def test_says_when_it_has_nothing_to_add():
    model = network()
    with pytest.warns(UserWarning, match="adds nothing here"):
        best = octavo.quantize(model, SAMPLES, activations="int8", effort="best")
    assert best.to_bytes() == octavo.quantize(model, SAMPLES, activations="int8").to_bytes()
