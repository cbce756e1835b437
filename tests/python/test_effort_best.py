"""What --effort best adds to the default, and what it does where it cannot train."""

import numpy as np
import pytest
from graphdef_builder import Graph

import octavo


def network(*between):
    """Dense layers with a residual branch. `between` are further operators in that branch."""
    random = np.random.default_rng(0)
    graph = Graph()

    def dense(x, inputs, outputs):
        return graph.add("MatMul", x, random.normal(size=(inputs, outputs)) / inputs**0.5)

    x = dense(graph.input([-1, 6]), 6, 12)
    y = graph.add("Relu", dense(x, 12, 24))
    for op, *operands in between:
        y = graph.add(op, y, *operands)
    dense(graph.add("Relu", graph.add("Add", x, dense(y, 24, 12))), 12, 3)
    return b"".join(graph.nodes)


def samples(count, seed=1):
    return np.random.default_rng(seed).uniform(-1, 1, (count, 6)).astype(np.float32)


def noise(model, quantized):
    unseen = samples(2000, seed=2)
    return np.square(octavo.load(model).run([unseen])[0] - quantized.run([unseen])[0]).mean()


def test_beats_the_default_on_unseen_samples_with_any_number_of_threads():
    model = network()
    default = octavo.quantize(model, samples(400), weights="int4")
    one, two = (
        octavo.quantize(model, samples(400), weights="int4", effort="best", threads=threads)
        for threads in (1, 2)
    )
    assert noise(model, one) < 0.9 * noise(model, default)
    assert one.to_bytes() == two.to_bytes()


def test_skips_a_block_without_a_gradient():
    model = network(["FloorMod", 100.0])
    with pytest.warns(UserWarning, match="keeps the default|stay in float") as caught:
        best, default = (
            octavo.quantize(model, samples(400), weights="int4", effort=effort)
            for effort in ("best", "default")
        )
    assert sum("(FloorMod) has no gradient" in str(each.message) for each in caught) == 1
    assert best.to_bytes() != default.to_bytes()
    # A hundred held-out samples tell two models apart only to within about 1 dB.
    assert noise(model, best) < 1.25 * noise(model, default)


def test_needs_samples_to_hold_out():
    with pytest.warns(UserWarning, match="too few samples"):
        best = octavo.quantize(network(), samples(3), effort="best")
    assert best.to_bytes() == octavo.quantize(network(), samples(3)).to_bytes()


def convolutions():
    """The channels of the result differ in size, but too little for the default to balance them."""
    random = np.random.default_rng(0)
    graph = Graph()
    window = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    x = graph.add("Conv2D", graph.input([1, 8, 8, 2]), random.normal(size=(3, 3, 2, 4)), **window)
    x = graph.add("Relu", x)
    x = graph.add("DepthwiseConv2dNative", x, random.normal(size=(3, 3, 4, 1)), **window)
    graph.add("Conv2D", x, random.normal(size=(1, 1, 4, 4)) * [1, 1, 0.5, 0.3], **window)
    return b"".join(graph.nodes)


@pytest.mark.parametrize("options", [{}, {"activations": "uint8", "per_tensor": True}])
def test_improves_convolutions_with_any_number_of_threads(options):
    model = convolutions()
    images = np.random.default_rng(1).uniform(-1, 1, (500, 8, 8, 2)).astype(np.float32)

    def error(quantized):
        exact = octavo.load(model)
        misses = [exact.run([x[None]])[0] - quantized.run([x[None]])[0] for x in images[200:]]
        return np.square(misses).mean()

    one, two = (
        octavo.quantize(model, images[:200], effort="best", threads=threads, **options)
        for threads in (1, 2)
    )
    assert error(one) < 0.95 * error(octavo.quantize(model, images[:200], **options))
    assert one.to_bytes() == two.to_bytes()
