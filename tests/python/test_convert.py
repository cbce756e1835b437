"""Converted graphs as LiteRT runs them, against the graphs as Octavo runs them."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from command import failure, report, run, saved
from graphdef_builder import Graph
from test_graphdef import W, X, normal, normalized_layer
from test_quantize import litert

import octavo

# Scale 1/32 and zero point 128, so that these inputs need no rounding.
INPUT_RANGE = (-4.0, 127 / 32)
ON_GRID = (np.round(X * 32) / 32).clip(*INPUT_RANGE)


def rounded(graph, value, lowest, highest, **attributes):
    per_channel = "PerChannel" if np.ndim(lowest) else ""
    return graph.add("FakeQuantWithMinMaxVars" + per_channel, value, lowest, highest, **attributes)


def layer(graph, x, weight_range=(-3.0, 3.0), weight_bits=8):
    weights = rounded(graph, W, *weight_range, narrow_range=True, num_bits=weight_bits)
    return graph.add("BiasAdd", graph.add("Conv2D", x, weights, padding="SAME"), normal(4))


def start():
    graph = Graph()
    return graph, rounded(graph, graph.input([-1, 6, 8, 3]), *INPUT_RANGE)


def convert(model, *flags):
    """The report, and the file's content."""
    output = model.with_suffix(".tflite")
    return report("convert", model, "-o", output, *flags), output.read_bytes()


def operators(content):
    """For each operator, its name and the details of its inputs and outputs."""
    interpreter = Interpreter(model_content=content)
    tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
    return [
        (op["op_name"], [tensors[index] for index in [*op["inputs"], *op["outputs"]]])
        for op in interpreter._get_ops_details()
    ]


def steps_apart(model, content, step):
    return np.abs(litert(content, ON_GRID) - run(model, ON_GRID)[0]).max() / step


def test_a_float_graph_becomes_one_folded_layer(tmp_path):
    model = normalized_layer(spelled_out=False).save(tmp_path)
    result, content = convert(model)
    assert not result["learned_ranges"]
    assert [name for name, _ in operators(content)] == ["CONV_2D"]
    np.testing.assert_allclose(litert(content, X), run(model, X)[0], atol=1e-4)


@pytest.mark.parametrize(("channels", "folded"), [(6, True), (3, False)])
def test_a_factor_is_folded_through_a_reshape_that_keeps_the_channels(tmp_path, channels, folded):
    x, weights, factors = normal(2, 5), normal(5, 6), normal(channels)
    graph = Graph()
    y = graph.add("Reshape", graph.add("MatMul", graph.input(x.shape), weights), [-1, 1, channels])
    graph.add("Relu", graph.add("Mul", factors, y))
    _, content = convert(graph.save(tmp_path))
    assert ("MUL" not in dict(operators(content))) == folded
    expected = ((x @ weights).reshape(-1, 1, channels) * factors).clip(0)
    np.testing.assert_allclose(litert(content, x), expected, atol=1e-4)


def test_a_float_graph_quantizes(tmp_path):
    model = normalized_layer(spelled_out=True).save(tmp_path)
    output = tmp_path / "int8.tflite"
    result = report("quantize", model, "--data", saved(tmp_path / "x.npy", X), "-o", output)
    assert result["outputs"][0]["sqnr_db"] > 20
    names = [name for name, _ in operators(output.read_bytes())]
    assert names == ["QUANTIZE", "CONV_2D", "DEQUANTIZE"]


def test_an_input_of_unknown_rank_takes_the_samples(tmp_path):
    graph = Graph()
    graph.add("Conv2D", graph.input(None), W, padding="SAME")
    model = graph.save(tmp_path)
    assert "--data" in failure("convert", model, "-o", tmp_path / "out.tflite")
    _, content = convert(model, "--data", saved(tmp_path / "x.npy", X))
    np.testing.assert_allclose(litert(content, X), run(model, X)[0], atol=1e-4)


@pytest.mark.parametrize(
    ("weight_range", "bits", "dtype"),
    [
        ((-3.0, 3.0), 8, np.int8),
        ((-1.0, 3.0), 8, np.uint8),
        ((-1.0, 3.0), 4, np.int8),
        (([-1.0, -2.0, -3.0, -4.0], [1.0, 2.0, 3.0, 4.0]), 8, np.int8),
    ],
)
def test_learned_ranges_become_the_scales(tmp_path, weight_range, bits, dtype):
    graph, x = start()
    rounded(graph, graph.add("Relu6", layer(graph, x, weight_range, bits)), 0.0, 5.1)
    model = graph.save(tmp_path)
    result, content = convert(model)
    assert (result["learned_ranges"], result["calibrated"], result["warnings"]) == (True, [], [])

    _, (name, (image, weights, _, output)), _ = operators(content)
    assert (name, weights["dtype"]) == ("CONV_2D", dtype)
    scales = np.subtract(weight_range[1], weight_range[0]) / (2**bits - 2)
    np.testing.assert_allclose(weights["quantization_parameters"]["scales"], scales, rtol=1e-6)
    lowest = np.iinfo(dtype).min
    assert image["quantization"] == pytest.approx((1 / 32, lowest + 128))
    assert output["quantization"] == pytest.approx((0.02, lowest))
    assert steps_apart(model, content, 0.02) < 1.01


def test_a_grid_with_few_bits_still_clips_at_both_ends(tmp_path):
    graph, x = start()
    rounded(graph, layer(graph, x), -1.0, 2.0, num_bits=4)
    model = graph.save(tmp_path)
    _, content = convert(model)
    result = litert(content, ON_GRID)
    assert (result.min(), result.max()) == pytest.approx((-1, 2))
    assert steps_apart(model, content, 0.2) < 1.01


def test_joins_and_means_take_their_operands_ranges(tmp_path):
    graph, x = start()
    narrow = rounded(graph, layer(graph, x), -1.0, 1.0)
    wide = rounded(graph, layer(graph, x), 0.0, 9.0)
    graph.add("Mean", graph.add("ConcatV2", narrow, wide, 3), [1, 2])
    model = graph.save(tmp_path)
    assert steps_apart(model, convert(model)[1], 10 / 255) < 2


def test_data_is_needed_only_for_tensors_without_a_range(tmp_path):
    graph = Graph()
    y = layer(graph, graph.input([-1, 6, 8, 3]))
    rounded(graph, graph.add("Mul", rounded(graph, y, -20.0, 20.0), y), -400.0, 400.0)
    model = graph.save(tmp_path)
    message = failure("convert", model, "-o", tmp_path / "graph.tflite")
    assert f'no range for "x", "{y}":' in message
    assert "--data" in message
    assert not (tmp_path / "graph.tflite").exists()

    result, content = convert(model, "--data", saved(tmp_path / "x.npy", ON_GRID))
    assert (len(result["calibrated"]), result["calibration_samples"]) == (2, 2)
    assert steps_apart(model, content, 800 / 255) < 2.01


def test_quantize_leaves_learned_ranges_to_convert(tmp_path):
    graph, x = start()
    layer(graph, x)
    data = saved(tmp_path / "x.npy", X)
    words = ["--data", data, "-o", tmp_path / "out.tflite"]
    assert "octavo convert" in failure("quantize", graph.save(tmp_path), *words)


def test_range_operators_have_no_tflite_form(tmp_path):
    graph = Graph()
    graph.add("QuantizeV2", graph.input([4]), -1.0, 1.0, T=np.dtype("uint8"))
    model = graph.save(tmp_path)
    assert octavo.inspect(octavo.load(model)) == report("inspect", model)
    assert "no .tflite form" in failure("convert", model, "-o", tmp_path / "out.tflite")


def test_python_converts_with_and_without_data(tmp_path):
    graph, x = start()
    y = layer(graph, x)
    with pytest.raises(octavo.Error, match=y):
        octavo.convert(graph.save(tmp_path))
    assert octavo.convert(graph.save(tmp_path), X).inputs[0].dtype == np.float32
    rounded(graph, y, -8.0, 8.0)
    (source,) = octavo.convert(graph.save(tmp_path), io="quantized").inputs
    assert (source.dtype, source.scale, source.zero_point) == (np.int8, 1 / 32, 0)


def test_weights_stored_in_eight_bits_convert_to_float(tmp_path):
    codes = np.arange(12, dtype=np.uint8).reshape(3, 4) * 20
    graph = Graph()
    weights = graph.add("Dequantize", codes, 0.0, 2.55, T=codes.dtype)
    graph.add("MatMul", graph.input([2, 3]), weights)
    _, content = convert(graph.save(tmp_path))
    np.testing.assert_allclose(litert(content, normal(2, 3)), normal(2, 3) @ codes / 100, atol=1e-5)
