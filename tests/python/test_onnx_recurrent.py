"""ONNX's recurrent layers: against ONNX Runtime, in both formats, quantized and fine-tuned."""

import numpy as np
import onnx
import pytest
from one_operator import run_litert
from onnx_models import model_of, node, normal, peer_results

import octavo

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def sqnr(expected, actual):
    return 10 * np.log10((expected**2).sum() / ((expected - actual) ** 2).sum())


def random_layer(op, rng):
    times, batch, depth, cells = (int(size) for size in rng.integers(1, [60, 4, 40, 70]))
    direction = rng.choice(["forward", "reverse", "bidirectional"])
    ways, rows = 1 + (direction == "bidirectional"), GATES[op] * cells
    shapes = {
        "w": (ways, rows, depth),
        "r": (ways, rows, cells),
        "b": (ways, 2 * rows),
        "lengths": None,
        "h": (ways, batch, cells),
    }
    if op == "LSTM":
        shapes |= {"c": (ways, batch, cells), "p": (ways, 3 * cells)}
    constants = {
        name: rng.normal(0, 0.7 / (depth + cells) ** 0.5, shape).astype("f4")
        if shape
        else rng.integers(1, times + 1, batch, "i4")
        for name, shape in shapes.items()
        if name in "wr" or rng.integers(2)
    }
    attributes = {"hidden_size": cells, "direction": direction}
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = int(rng.integers(2))
    if rng.integers(3) == 0:
        curves = {
            "RNN": ["Relu"],
            "GRU": ["HardSigmoid", "Tanh"],
            "LSTM": ["HardSigmoid", "Tanh", "Relu"],
        }
        attributes |= {"activations": curves[op] * ways, "clip": 0.8}
        if op != "RNN":
            attributes |= {"activation_alpha": [0.3] * ways, "activation_beta": [0.4] * ways}
    results = ["y", "last", "cell"][: 2 + (op == "LSTM")]
    layer = node(op, ["x", *(name * (name in constants) for name in shapes)], results, **attributes)
    model = model_of([layer], {"x": ["times", batch, depth]}, constants, outputs=results)
    return model, rng.normal(size=(times, batch, depth)).astype("f4")


def assert_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("op", GATES)
def test_layers_match_onnx_runtime_and_are_written_in_both_formats(tmp_path, op, seed):
    source, x = random_layer(op, np.random.default_rng(seed))
    expected = peer_results(source, x)
    for kernels in octavo.available_kernels():
        model = octavo.load(source.SerializeToString(), kernels=kernels)
        assert_close(model.run([x]), expected)
    model.save(tmp_path / "out.onnx")
    assert_close(peer_results(onnx.load(tmp_path / "out.onnx"), x), expected)
    assert_close(run_litert(model.to_bytes(), [x]), expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("op", GATES)
def test_weights_become_int8_with_the_same_bytes_on_all_kernels(tmp_path, op, seed):
    source, x = random_layer(op, np.random.default_rng(seed))
    expected, samples = peer_results(source, x)[0], [[x * gain] for gain in (0.8, 0.9, 1, 1.1)]
    model = octavo.quantize(source.SerializeToString(), samples)
    model.save(path := tmp_path / "out.onnx")
    stored = onnx.load(path)
    assert (
        sum(
            len(t.dims) == 2 and t.data_type == onnx.TensorProto.INT8
            for t in stored.graph.initializer
        )
        >= 2
    )
    results = [
        octavo.load(path, kernels=kernels).run([x])[0] for kernels in octavo.available_kernels()
    ]
    assert len({result.tobytes() for result in [*results, model.run([x])[0]]}) == 1
    assert sqnr(expected, results[0]) > 35
    assert sqnr(expected, peer_results(stored, x)[0]) > 35
    assert sqnr(expected, run_litert(model.to_bytes(), [x])[0]) > 28


def spotter(op):
    nodes = [
        node("MatMul", ["x", "first"], ["features"]),
        node("Transpose", ["features"], ["steps"], perm=[1, 0, 2]),
        node(op, ["steps", "w", "r"], ["", "last"], hidden_size=16),
        node("Squeeze", ["last", "axis"], ["state"]),
        node("MatMul", ["state", "head"], ["y"]),
    ]
    rows = 16 * GATES[op]
    constants = {
        "first": normal(12, 24) / 3,
        "w": normal(1, rows, 24) / 5,
        "r": normal(1, rows, 16) / 5,
        "head": normal(16, 10),
        "axis": [0],
    }
    return model_of(nodes, {"x": ["batch", 6, 12]}, constants).SerializeToString()


@pytest.mark.parametrize("op", GATES)
def test_fine_tuning_trains_through_the_layer(op):
    file, samples = spotter(op), normal(600, 6, 12)
    expected = octavo.load(file).run([samples[500:]])[0]
    before = octavo.quantize(file, samples[:500], weights="int4")
    after = octavo.finetune(file, samples[:500], weights="int4", epochs=4)
    scores = [sqnr(expected, model.run([samples[500:]])[0]) for model in (before, after)]
    assert scores[1] > max(scores[0] - 0.5, 15)


@pytest.mark.filterwarnings("error:.*depends on the data")
@pytest.mark.parametrize("length", [12, "times"])
@pytest.mark.parametrize("op", GATES)
def test_a_sequence_that_a_loop_stacks_is_measured_as_the_output_it_is(op, length):
    nodes = [
        node(op, ["x", "w", "r"], ["states"], hidden_size=16),
        node("MatMul", ["states", "head"], ["y"]),
    ]
    rows = 16 * GATES[op]
    constants = {"w": normal(1, rows, 8) / 3, "r": normal(1, rows, 16) / 5, "head": normal(16, 10)}
    file = model_of(nodes, {"x": [length, 1, 8]}, constants).SerializeToString()
    looped, samples = octavo.convert(file).to_bytes(), [[x] for x in normal(8, 12, 1, 8)]
    integer = octavo.quantize(file, samples).to_bytes()
    expected, actual = (
        np.array([octavo.load(form).run(sample) for sample in samples]) for form in (file, integer)
    )
    for original in (file, looped):
        [output] = octavo.compare(original, integer, samples, layer_samples=0)["outputs"]
        assert output["name"] == "y"
        assert output["sqnr_db"] == pytest.approx(sqnr(expected, actual), abs=0.1)


def test_a_state_of_zeros_is_carried_through_calibration():
    nodes = [
        node("Mul", ["state", "fading"], ["faded"]),
        node("Add", ["x", "faded"], ["new_state"]),
        node("MatMul", ["new_state", "w"], ["y"]),
    ]
    ports = {"x": [1, 32], "state": [1, 32]}
    source = model_of(
        nodes, ports, {"fading": np.float32(0.9), "w": normal(32, 8)}, outputs=["y", "new_state"]
    )
    frames, zeros = normal(64, 1, 32) + 1, np.zeros((1, 32), "f4")
    model = octavo.quantize(
        source.SerializeToString(), [[frame, zeros] for frame in frames], activations="int8"
    )
    late = [frames[0], zeros + 9]
    assert sqnr(peer_results(source, *late)[0], model.run(late)[0]) > 28
