"""Reading and running frozen graphs, against NumPy."""

import numpy as np
import pytest
from command import call, failure, report, run
from graphdef_builder import Graph, field, tensor, varint

ONE_STEP = [1, 1, 1, 1]


def normal(*sizes):
    return np.random.default_rng(sizes).normal(size=sizes).astype(np.float32)


def convolve(image, weights, stride=1, dilation=1, margins=((0, 0), (0, 0))):
    image = np.pad(image, [(0, 0), *margins, (0, 0)])
    spans = [(taps - 1) * dilation + 1 for taps in weights.shape[:2]]
    windows = np.lib.stride_tricks.sliding_window_view(image, spans, axis=(1, 2))
    taps = windows[:, ::stride, ::stride, :, ::dilation, ::dilation]
    return np.einsum("nyxchw,hwco->nyxo", taps, weights)


def spread(image, weights):
    """A transposed convolution whose 2x2 windows do not overlap."""
    blocks = np.einsum("nyxi,hwoi->nyhxwo", image, weights)
    return blocks.reshape(len(image), image.shape[1] * 2, image.shape[2] * 2, -1)


X = normal(2, 6, 8, 3)
W = normal(3, 2, 3, 4)
# Channel c of a depthwise layer with filter W feeds only outputs 4c to 4c + 3.
DENSE_W = np.einsum("hwcm,cd->hwcdm", W, np.eye(3)).reshape(3, 2, 3, 12)
GAMMA, BETA, MEAN, VARIANCE = normal(4, 4) ** np.array([[1], [1], [1], [2]], np.float32)

OPERATORS = [
    ("Conv2D", ["x", W], {"padding": "VALID", "strides": [1, 2, 2, 1]}, convolve(X, W, 2)),
    (
        "Conv2D",
        ["x", W],
        {"padding": "SAME", "strides": ONE_STEP, "dilations": [1, 2, 2, 1]},
        convolve(X, W, dilation=2, margins=[(2, 2), (1, 1)]),
    ),
    (
        "Conv2D",
        ["x", W],
        {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 1, 0, 3, 0, 0]},
        convolve(X, W, margins=[(2, 1), (0, 3)]),
    ),
    ("DepthwiseConv2dNative", ["x", W], {"padding": "VALID"}, convolve(X, DENSE_W)),
    (
        "Conv2DBackpropInput",
        [[2, 12, 16, 5], normal(2, 2, 5, 3), "x"],
        {"padding": "SAME", "strides": [1, 2, 2, 1]},
        spread(X, normal(2, 2, 5, 3)),
    ),
    (
        "MaxPool",
        ["x"],
        {"padding": "VALID", "ksize": [1, 3, 2, 1], "strides": [1, 3, 2, 1]},
        X.reshape(2, 2, 3, 4, 2, 3).max((2, 4)),
    ),
    (
        "MatMul",
        [normal(3, 2), normal(4, 3)],
        {"transpose_a": True, "transpose_b": True},
        normal(3, 2).T @ normal(4, 3).T,
    ),
    ("LeakyRelu", ["x"], {}, np.maximum(X, 0.2 * X)),
    ("ClipByValue", ["x", -0.5, 1.0], {}, X.clip(-0.5, 1)),
    ("RealDiv", [1.0, "x"], {}, 1 / X),
    ("Mean", ["x", [1, 2]], {"keep_dims": True}, X.mean((1, 2), keepdims=True)),
    ("ArgMax", ["x", -1], {}, X.argmax(-1)),
    ("ConcatV2", ["x", X + 1, -2], {}, np.concatenate([X, X + 1], -2)),
    ("Concat", [1, "x", X + 1], {}, np.concatenate([X, X + 1], 1)),
    ("Pack", ["x", X + 1], {"axis": 2}, np.stack([X, X + 1], 2)),
    (
        "StridedSlice",
        ["x", [1, 0], [2, 0], [1, 2]],
        {"shrink_axis_mask": 1, "end_mask": 2},
        X[1, ::2],
    ),
    ("ResizeNearestNeighbor", ["x", [12, 8]], {}, X.repeat(2, 1)),
    ("Cast", ["x"], {"DstT": np.dtype("int32")}, X.astype(np.int32)),
    ("Cast", [np.float16([1.5]).reshape(1)], {"DstT": np.dtype("float32")}, np.float32([1.5])),
]


def close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("op", "inputs", "attributes", "expected"), OPERATORS)
def test_operator(tmp_path, op, inputs, attributes, expected):
    graph = Graph()
    graph.input(X.shape)
    graph.add(op, *inputs, **attributes)
    (result,) = run(graph.save(tmp_path), X)
    close(result, expected)


def normalized_layer(spelled_out):
    graph = Graph()
    y = graph.add("Conv2D", graph.input([-1, -1, -1, 3]), W, name="conv", padding="VALID")
    y = graph.add("BiasAdd", y, BETA, name="biased")
    if spelled_out:
        factor = graph.add("Mul", graph.add("Rsqrt", graph.add("Add", VARIANCE, 0.01)), GAMMA)
        offset = graph.add("Sub", BETA, graph.add("Mul", MEAN, factor))
        y = graph.add("AddV2", graph.add("Mul", y, factor), offset)
    else:
        statistics = [GAMMA, BETA, MEAN, VARIANCE]
        y = graph.add("FusedBatchNormV3", y, *statistics, epsilon=0.01, is_training=False)
    graph.add("Identity", graph.add("Relu6", y), name="y")
    return graph


@pytest.mark.parametrize("spelled_out", [False, True])
def test_batch_norm_is_folded_unless_its_input_is_fetched(tmp_path, spelled_out):
    model = normalized_layer(spelled_out).save(tmp_path)
    plain = convolve(X, W)
    expected = ((plain + BETA - MEAN) / np.sqrt(VARIANCE + 0.01) * GAMMA + BETA).clip(0, 6)
    close(run(model, X)[0], expected)
    assert len(report("bench", model, "--runs", 1, "--profile")["layers"]) == 1

    fetched = run(model, X, flags=["--fetch", "conv:0", "--fetch", "biased", "--fetch", "y"])
    for actual, wanted in zip(fetched, [plain, plain + BETA, expected], strict=True):
        close(actual, wanted)


def test_inspect_shows_the_files_nodes_and_open_sizes(tmp_path):
    found = report("inspect", normalized_layer(spelled_out=False).save(tmp_path))
    assert [(o["name"], o["shape"]) for o in found["outputs"]] == [("y", [None, None, None, 4])]
    assert [o["count"] for o in found["operators"]] == [1] * 5


def test_outputs_are_the_unread_nodes_in_any_order(tmp_path):
    graph = Graph()
    graph.constant([1.0])
    graph.add("Split", 1, graph.input(None), name="halves", num_split=2)
    graph.add("IdentityN", "halves:0", "halves:1", name="copies")
    graph.add("Neg", "copies:1", "^ready", name="negated")
    graph.add("Mul", "halves:0", graph.add("PlaceholderWithDefault", 3.0), name="tripled")
    graph.add("NoOp", "^tripled", name="ready")
    graph.nodes.reverse()
    model = graph.save(tmp_path)
    tripled, negated = run(model, X)
    close(tripled, X[:, :3] * 3)
    close(negated, -X[:, 3:])
    close(run(model, X, flags=["--fetch", "halves:1"])[0], X[:, 3:])


@pytest.mark.parametrize(
    ("dtype", "elements", "expected"),
    [
        ("float32", b"", [0, 0, 0, 0, 0]),
        ("float32", field(5, 1.5) + field(5, -2.0), [1.5, -2, -2, -2, -2]),
        ("float32", field(5, np.float32([1, 2, 3]).tobytes()), [1, 2, 3, 3, 3]),
        ("int32", field(7, varint(-1) + varint(300)) + field(7, 5), [-1, 300, 5, 5, 5]),
        ("int64", field(10, -(2**40)), [-(2**40)] * 5),
        ("uint8", field(7, 200), [200] * 5),
    ],
)
def test_the_last_listed_element_fills_a_constant(tmp_path, dtype, elements, expected):
    graph = Graph()
    graph.add("Const", value=tensor(dtype, [5], elements))
    (result,) = run(graph.save(tmp_path))
    assert (result.dtype, result.tolist()) == (dtype, expected)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("Relu", ["nowhere"], {}, '"nowhere" is not defined'),
        ("Relu", ["x:1"], {}, "result 1"),
        ("Relu", ["x", "^y"], {}, "cycle"),
        ("Relu", ["x", "x"], {}, "2 inputs"),
        ("HouseBlend", ["x"], {}, "unsupported"),
        ("VariableV2", [], {}, "convert_variables_to_constants_v2"),
        ("Conv2D", ["x", W], {"padding": "SAME", "data_format": "NCHW"}, "NCHW"),
        ("Conv2D", ["x", W], {"padding": "SAME", "strides": [1, 0, 1, 1]}, "strides"),
        ("Conv2D", ["x", W], {"padding": 1}, "wrong kind"),
        ("Conv2D", ["x", normal(1, 1, 2, 4)], {"padding": "SAME"}, "3 channels"),
        ("FusedBatchNorm", ["x", *[[1.0]] * 4], {}, "training"),
        ("Const", [], {"value": tensor("float32", [3], field(4, b"1234"))}, "4 bytes"),
        ("Const", [], {"value": tensor("int32", [1], field(7, b"\1\2"))}, "more elements"),
        ("Const", [], {"value": tensor("float32", [2**30], field(5, 1.0))}, "too large"),
        ("Const", [], {"value": tensor("float32", [1], field(5, 1))}, "damaged"),
    ],
)
def test_bad_nodes_are_named(tmp_path, op, inputs, attributes, cause):
    graph = Graph()
    graph.input(X.shape)
    graph.add(op, *inputs, name="y", **attributes)
    message = failure("bench", graph.save(tmp_path))
    assert cause in message
    assert f'"y" ({op})' in message


def test_a_graph_runs_up_to_an_unsupported_node(tmp_path):
    graph = Graph()
    graph.add("HouseBlend", graph.add("Neg", graph.input(X.shape), name="negated"))
    model = graph.save(tmp_path)
    assert "HouseBlend" in call("inspect", model).stdout
    close(run(model, X, flags=["--fetch", "negated"])[0], -X)


def test_a_truncated_file_is_refused(tmp_path):
    model = normalized_layer(spelled_out=False).save(tmp_path)
    model.write_bytes(model.read_bytes()[:200])
    assert "truncated" in failure("inspect", model)


def test_other_forms_of_a_model_get_advice(tmp_path):
    saved_model = tmp_path / "saved_model.pb"
    saved_model.write_bytes(field(1, 1) + field(2, b"the graphs"))
    text = tmp_path / "graph.pbtxt"
    text.write_text('node {\n  name: "x"\n  op: "Placeholder"\n}\n')
    for path, kind in [(tmp_path, "SavedModel"), (saved_model, "SavedModel"), (text, "text form")]:
        message = failure("inspect", path)
        assert kind in message
        assert "convert_variables_to_constants_v2" in message
