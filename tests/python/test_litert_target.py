"""The litert target, and what LiteRT's default delegate takes of its files."""

import os

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from onnx_models import model_of, node, normal
from peer_process import attempt, litert
from target_peers import left_by_xnnpack
from test_random_networks import RandomNetwork

import octavo

SEEDS = range(*map(int, os.environ.get("OCTAVO_SEEDS", "0:60").split(":")))
F = np.float32
pytestmark = pytest.mark.filterwarnings("ignore")


def between_layers(op, *operands, copies=1, results=1, **attributes):
    constants = {
        f"c{index}": np.asarray(value) for index, value in enumerate(operands) if value is not None
    }
    names = ["" if value is None else f"c{index}" for index, value in enumerate(operands)]
    parts = [f"b{index}" for index in range(results)]
    nodes = [
        node("Conv", ["x", "w"], ["a"]),
        node(op, ["a"] * copies + names, parts, **attributes),
        node(
            "Concat", [*parts[::-1], "a"] if op in ("Clip", "Relu") else parts[::-1], ["c"], axis=2
        ),
        node("Conv", ["c", "w"], ["y"]),
    ]
    constants["w"] = normal(8, 8, 1, 1) / 3
    return model_of(nodes, {"x": ["batch", 8, 6, 6]}, constants, 20).SerializeToString()


MODELS = {
    **{
        op: between_layers(op)
        for op in ["HardSwish", "HardSigmoid", "Gelu", "Abs", "Relu", "Softmax", "LogSoftmax"]
    },
    "Clip": between_layers("Clip", F(0), F(1)),
    "PRelu": between_layers("PRelu", normal(8, 1, 1)),
    "LayerNormalization": between_layers("LayerNormalization", 1 + normal(6) / 4),
    "AveragePool": between_layers("AveragePool", kernel_shape=[2, 2]),
    "MatMul": between_layers("MatMul", copies=2),
    "Pow": between_layers("Pow", F(2)),
    "Resize": between_layers("Resize", None, F([1, 1, 2, 3])),
    "Tile": between_layers("Tile", [1, 1, 7, 2]),
    "Gather": between_layers("Gather", [1, 3, 5], axis=2),
    "Slice": between_layers("Slice", [1, 0], [6, 6], [2, 3], [2, 4]),
    "Split": between_layers("Split", [1, 2, 3], results=3, axis=2),
    "Concat": between_layers("Concat", copies=7, axis=3),
}


def error_in_litert(source, model, x):
    expected = octavo.load(source).run([x])[0]
    (actual,) = attempt(litert, model.to_bytes(), {"x": x})
    return np.std(actual - expected) / np.std(expected)


@pytest.mark.parametrize("name", MODELS)
def test_xnnpack_takes_the_whole_graph(name):
    source, samples = MODELS[name], normal(16, 8, 6, 6)
    per_tensor = octavo.quantize(source, samples, per_tensor=True, format="tflite")
    for model, tolerance in [
        (octavo.quantize(source, samples, target="litert"), 0.08),
        (octavo.convert(per_tensor, target="litert"), 0.1),
        (octavo.convert(source, target="litert"), 1e-4),
    ]:
        assert attempt(left_by_xnnpack, model.to_bytes(), [samples]) == []
        assert error_in_litert(source, model, samples[:3]) < tolerance


@pytest.mark.parametrize(("depth", "packed"), [(64, True), (63, False)])
def test_int4_is_kept_where_xnnpack_takes_it(depth, packed):
    source = model_of(
        [node("MatMul", ["x", "w"], ["y"])], {"x": [1, depth]}, {"w": normal(depth, 256)}
    )
    file = octavo.quantize(
        source.SerializeToString(), normal(16, depth), weights="int4", target="litert"
    ).to_bytes()
    assert attempt(left_by_xnnpack, file, [normal(1, depth)]) == []
    weights = [
        tensor
        for tensor in schema.ModelT.InitFromPackedBuf(file).subgraphs[0].tensors
        if list(tensor.shape) == [256, depth]
    ]
    assert [tensor.type == schema.TensorType.INT4 for tensor in weights] == [packed]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_findings_are_what_xnnpack_leaves(seed):
    network = RandomNetwork(seed)
    source = network.model(network.outputs).SerializeToString()
    samples = network.samples(4)
    try:
        model = octavo.quantize(source, samples, target="litert", effort="fast")
    except octavo.Error as error:
        assert "can only resize in this way" in str(error)
        return
    findings = octavo.inspect(model, target="litert")["findings"]
    slow = sorted(finding["op"] for finding in findings if finding["kind"] != "float")
    assert slow == attempt(left_by_xnnpack, model.to_bytes(), list(samples[0].values()))


def test_int16_is_refused():
    with pytest.raises(octavo.Error, match="the litert target has no int16 layers"):
        octavo.quantize(MODELS["Relu"], normal(4, 8, 6, 6), activations="int16", target="litert")
