"""The default result on networks that plain int8 ruins, and what its verdict says."""

import pickle

import numpy as np
import onnx
import pytest
from command import call, report, saved
from onnx_models import model_of, node, normal, peer_results
from quantized_models import Qdq, litert_results, operators

import octavo

F = np.float32
FORMATS = ["onnx", "tflite"]


def sqnr_db(wanted, actual):
    return 10 * np.log10(np.sum(np.square(wanted)) / np.sum(np.square(wanted - actual)))


def weights(*shape):
    return normal(*shape) / F(np.sqrt(shape[0] if len(shape) == 2 else np.prod(shape[1:])))


def scores(source, quantized, x, path, part=np.s_[:]):
    """In dB on `x`, one sample at a time: in Octavo, and in the format's own runtime."""
    quantized.save(path)
    in_peer = (
        (lambda sample: peer_results(onnx.load(path), sample))
        if path.suffix == ".onnx"
        else (lambda sample: litert_results(path, sample))
    )
    wanted, *results = (
        np.concatenate([run(sample[None])[0] for sample in x])[part]
        for run in (octavo.load(source).run, octavo.load(path).run, in_peer)
    )
    return [sqnr_db(wanted, actual) for actual in results]


def uneven_block(middle):
    """Around `middle`, the channels' sizes span three decades."""
    sizes = F(np.logspace(-1.5, 1.5, 16))
    g = Qdq(1, 8, 6, 6, opset=20)
    y = middle(g, g.op("Conv", "x", weights(16, 8, 1, 1) * sizes[:, None, None, None]))
    g.op("Conv", y, weights(8, 16, 1, 1) / sizes[:, None, None])
    return g.model().SerializeToString()


def excited(g, x):
    gate = g.op("Sigmoid", g.op("Conv", g.op("GlobalAveragePool", x), weights(16, 16, 1, 1) / 10))
    return g.op("Mul", x, gate)


def shuffled_twice(g, x):
    for _ in range(2):
        x = g.op("Reshape", x, np.int64([1, 4, 4, 6, 6]))
        x = g.op("Reshape", g.op("Transpose", x, perm=[0, 2, 1, 3, 4]), np.int64([1, 16, 6, 6]))
        x = g.op("MaxPool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    return x


def split_and_joined(g, x):
    halves = (g.op("Slice", x, *np.int64([[first], [first + 8], [1]])) for first in (0, 8))
    return g.op("Concat", g.op("Relu", next(halves)), next(halves), axis=1)


MIDDLES = {
    "silu": lambda g, x: g.op("Mul", x, g.op("Sigmoid", x)),
    "gelu": lambda g, x: g.op("Gelu", x),
    "hard swish": lambda g, x: g.op("HardSwish", x),
    "prelu": lambda g, x: g.op("PRelu", x, normal(16, 1, 1) / 4),
    "squeeze and excite": excited,
    "shuffle": shuffled_twice,
    "join": split_and_joined,
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", MIDDLES)
def test_int8_keeps_uneven_channels(name, format, tmp_path):
    source = uneven_block(MIDDLES[name])
    x, path = normal(160, 8, 6, 6), tmp_path / f"out.{format}"
    model = octavo.quantize(source, x[:128], activations="int8", format=format)
    assert min(scores(source, model, x[128:], path)) > 27
    with pytest.warns(UserWarning, match="effort=fast. fixes the layers' precision"):
        assert not octavo.quantize(source, x[:128], effort="fast", format=format).verdict["met"]


def test_onnx_rounds_once_between_two_layers(tmp_path):
    octavo.quantize(uneven_block(MIDDLES["silu"]), normal(32, 8, 6, 6)).save(tmp_path / "out.onnx")
    assert operators(onnx.load(tmp_path / "out.onnx"))["QuantizeLinear"] == 2


def test_a_result_takes_the_best_form_of_either_format(tmp_path):
    source, x = uneven_block(MIDDLES["gelu"]), normal(32, 8, 6, 6)
    model = octavo.quantize(source, x)
    assert model.to_bytes() == octavo.quantize(source, x, format="tflite").to_bytes()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).run(x[:1]), model.run(x[:1]))


def angles():
    """The first layer's error is small beside its results, and large beside their sines."""
    g = Qdq(1, 16, opset=17)
    y = g.op("Sin", g.op("MatMul", "x", weights(16, 32) * 60))
    g.op("MatMul", g.op("Relu", g.op("MatMul", y, weights(32, 64))), weights(64, 8))
    return g.model().SerializeToString()


@pytest.mark.parametrize("format", FORMATS)
def test_only_the_layers_that_need_it_are_raised(format, tmp_path):
    source, x = angles(), normal(300, 16)
    model = octavo.quantize(source, x[:200], format=format)
    assert min(scores(source, model, x[200:], tmp_path / f"out.{format}")) > 20
    verdict = model.verdict
    assert (verdict["met"], verdict["held_out"], verdict["samples"]) == (True, True, 50)
    assert [layer["name"] for layer in verdict["raised"]] == ["n0"]
    assert octavo.load(source).verdict is None


def boxes_and_scores():
    g = Qdq(1, 8, 40, opset=17)
    boxes = g.op("Conv", "x", weights(4, 8, 1) * 200)
    g.op("Concat", boxes, g.op("Sigmoid", g.op("Conv", "x", weights(6, 8, 1))), axis=1)
    return g.model().SerializeToString()


def test_the_verdict_names_the_channels_that_one_scale_drowns(tmp_path):
    source = tmp_path / "model.onnx"
    source.write_bytes(boxes_and_scores())
    words = ["quantize", source, "--data", saved(tmp_path / "x.npy", normal(32, 8, 40))]
    assert report(*words, "-o", tmp_path / "float.onnx")["verdict"]["sqnr_db"] > 30

    words += ["--io", "quantized", "-o", tmp_path / "integer.tflite"]
    verdict = report(*words)["verdict"]
    assert verdict["group"] == {"axis": 1, "channels": [4, 5, 6, 7, 8, 9]}
    assert not verdict["met"]
    done = call(*words)
    assert "NOT met" in done.stdout
    assert 'channels 4-9 along axis 1 of output "y"' in done.stderr
    assert "keep the outputs in float" in done.stderr


def test_values_that_are_not_numbers_stay_float(tmp_path):
    g = Qdq(1, 8, opset=17)
    roots = g.op("Sqrt", g.op("MatMul", "x", weights(8, 8)))
    g.op("MatMul", g.op("Where", g.op("IsNaN", roots), F(0), roots), weights(8, 8))
    source, x = g.model().SerializeToString(), normal(240, 8)
    assert min(scores(source, octavo.quantize(source, x[:200]), x[200:], tmp_path / "o.onnx")) > 20


def test_a_state_can_be_fed_back_as_integers():
    nodes = [
        node("MatMul", ["x", "w"], ["fresh"]),
        node("MatMul", ["state", "v"], ["kept"]),
        node("Add", ["fresh", "kept"], ["next_state"]),
        node("MatMul", ["next_state", "u"], ["y"]),
    ]
    constants = {"w": weights(4, 6), "v": weights(6, 6) / 2, "u": weights(6, 3)}
    source = model_of(nodes, {"x": [1, 4], "state": [1, 6]}, constants, 17)
    source.graph.output.append(onnx.helper.make_tensor_value_info("next_state", 1, [1, 6]))
    data = {"x": normal(64, 4), "state": normal(64, 6) / 2}
    model = octavo.quantize(source.SerializeToString(), data, io="quantized")
    taken, given = model.inputs[1], model.outputs[1]
    assert (taken.scale, taken.zero_point) == (given.scale, given.zero_point)


def test_no_pair_of_weights_saturates_in_onnx_runtime(tmp_path):
    g = Qdq(1, 16, 6, 6, opset=17)
    g.op(
        "Conv", g.op("Relu", g.op("Conv", "x", np.abs(weights(16, 16, 1, 1)))), weights(8, 16, 3, 3)
    )
    octavo.quantize(g.model().SerializeToString(), normal(32, 16, 6, 6)).save(tmp_path / "out.onnx")
    tensors = map(onnx.numpy_helper.to_array, onnx.load(tmp_path / "out.onnx").graph.initializer)
    filters = [tensor for tensor in tensors if tensor.ndim == 4]
    assert [tensor.dtype for tensor in filters] == [np.int8, np.int8]
    for tensor in filters:
        pairs = tensor.transpose(0, 2, 3, 1).reshape(-1, 2).astype(int)
        assert 100 < np.abs(pairs.sum(axis=1)).max() <= 128
