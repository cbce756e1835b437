"""Simplified ONNX graphs, and the .tflite files made from them, against ONNX Runtime."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from command import call, report, run, saved
from onnx import TensorProto, helper, numpy_helper


class Net:
    """`net.Relu(x)` adds a node. Lists are int64 constants; floats and arrays are float32 ones."""

    def __init__(self, folder, shape, seed=0):
        self.path = folder / "net.onnx"
        self.shape = shape
        self.rng = np.random.default_rng(seed)
        self.nodes = []
        self.constants = []

    def __getattr__(self, op):
        def add(*operands, results=1, **attributes):
            names = [f"{op}_{len(self.nodes)}_{index}" for index in range(results)]
            inputs = [self.operand(value) for value in operands]
            self.nodes.append(helper.make_node(op, inputs, names, **attributes))
            return names[0] if results == 1 else names

        return add

    def operand(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value, np.int64 if isinstance(value, list | int) else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, x, before=4, after=4, **attributes):
        attributes = {"pads": [1] * 4} | attributes
        return self.Conv(x, self.weights(after, before, 3, 3), self.weights(after), **attributes)

    def sizes(self, x, *entries):
        """A shape as exporters compute it. A digit as text stands for that axis of `x`."""
        parts = [
            self.Unsqueeze(self.Gather(self.Shape(x), int(e)), [0]) if isinstance(e, str) else [e]
            for e in entries
        ]
        return self.Concat(*parts, axis=0)

    def save(self, *outputs):
        graph = helper.make_graph(
            self.nodes,
            "net",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.shape)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), self.path)

    def sample(self, **sizes):
        shape = [sizes.get(size, size) for size in self.shape]
        return self.rng.normal(size=shape).astype(np.float32)

    def expected(self, x):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.path, options).run(None, {"x": x})

    def check(self, *outputs, nhwc=False):
        """Compares Octavo and LiteRT at two sizes, and counts the operators of the .tflite file."""
        self.save(*outputs)
        written = self.path.with_suffix(".tflite")
        call("convert", self.path, "-o", written, "--io-layout", "nhwc" if nhwc else "keep")
        for x in self.sample(n=4, h=4, w=4), self.sample(n=2, h=9, w=6):
            wanted = self.expected(x)
            assert_close(run(self.path, x), wanted)
            found = litert(written, turned(x) if nhwc else x)
            assert_close([found[name] for name in outputs], map(turned, wanted) if nhwc else wanted)
        return operators(written)


def turned(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1)) if x.ndim == 4 else x


def litert(path, x):
    return Interpreter(str(path)).get_signature_runner()(x=x)


def operators(path):
    return Counter(node["op_name"] for node in Interpreter(str(path))._get_ops_details())


def assert_close(found, wanted, tolerance=2e-4):
    for a, b in zip(found, wanted, strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def squeeze_excite(net, x):
    pooled = net.Flatten(net.GlobalAveragePool(x))
    gate = net.Sigmoid(net.Gemm(pooled, net.weights(4, 4), transB=1))
    return net.Mul(net.Reshape(gate, net.sizes(x, "0", 4, 1, 1)), x)


def shuffle(net, x):
    groups = net.Reshape(net.conv(x, 4, 6), net.sizes(x, "0", 2, 3, "2", "3"))
    mixed = net.Transpose(groups, perm=[0, 2, 1, 3, 4])
    return net.Slice(net.Reshape(mixed, net.sizes(x, "0", -1, "2", "3")), [1], [5], [1])


def spatial_gate(net, x):
    both = net.Concat(net.ReduceMean(x, axes=[1]), net.ReduceMax(x, axes=[1]), axis=1)
    return net.Mul(net.Sigmoid(net.conv(both, 2, 1)), x)


def as_sequence(net, x):
    line = net.Conv(net.Reshape(x, [0, 4, -1]), net.weights(4, 4, 3), pads=[1, 1])
    return net.Reshape(net.Relu(line), net.Shape(x))


# Each keeps four channels and the size of the image.
BLOCKS = [
    squeeze_excite,
    shuffle,
    spatial_gate,
    as_sequence,
    lambda net, x: net.Add(net.Relu(net.conv(x)), x),
    lambda net, x: net.Sub(net.weights(4, 1, 1), net.Mul(x, net.weights(1, 4, 1, 1))),
    lambda net, x: net.PRelu(x, net.weights(4, 1, 1)),
    lambda net, x: net.Concat(*reversed(net.Split(x, [1, 3], axis=1, results=2)), axis=1),
    lambda net, x: net.Slice(net.Pad(x, [0, 0, 2, 0, 0, 0, 0, 1]), [0, 1], [-2, 99], [2, 3]),
    lambda net, x: net.Softmax(x, axis=1),
    lambda net, x: net.Gather(x, [3, -4, 1, 1], axis=1),
    lambda net, x: net.Sub(x, net.Unsqueeze(net.ReduceMin(x, axes=[2], keepdims=0), [2])),
    lambda net, x: net.InstanceNormalization(x, net.weights(4), net.weights(4), epsilon=0.1),
    lambda net, x: net.BatchNormalization(x, *net.weights(3, 4), net.weights(4) ** 2 + 1),
    lambda net, x: net.MaxPool(
        net.Resize(x, "", np.array([1, 1, 2, 2])), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    ),
]
# With equal sizes, a wrong order of axes still gives the right shape.
SHAPES = [[4, 4, 4, 4], ["n", 4, 3, 5], ["n", 4, "h", "w"]]


@pytest.mark.parametrize("seed", range(len(BLOCKS)))
def test_no_transpose_is_left_in_a_random_network(tmp_path, seed):
    net = Net(tmp_path, SHAPES[seed % 3], seed)
    x = net.conv("x")
    for index in [seed, *net.rng.integers(len(BLOCKS), size=5)]:
        x = BLOCKS[index](net, x)
    assert net.check(net.conv(x), nhwc=True)["TRANSPOSE"] == 0


@pytest.mark.parametrize("dense", ["Gemm", "MatMul"])
def test_flattening_goes_into_the_weights(tmp_path, dense):
    net = Net(tmp_path, ["n", 4, 4, 4])
    rows = net.Tanh(net.Reshape(net.conv("x"), net.sizes("x", "0", -1)))
    found = net.check(getattr(net, dense)(rows, net.weights(64, 3)), nhwc=True)
    assert found == Counter(["CONV_2D", "RESHAPE", "TANH", "FULLY_CONNECTED"])


def test_a_flattened_output_keeps_its_order(tmp_path):
    net = Net(tmp_path, ["n", 4, 4, 4])
    rows = net.Flatten(net.conv("x"))
    net.check(rows, net.Gemm(rows, net.weights(64, 3)), net.Identity(rows), net.Identity("x"))


def test_detector_heads_need_no_transpose(tmp_path):
    net = Net(tmp_path, ["n", 4, "h", "w"])
    heads = [net.Transpose(net.conv("x", strides=[s, s]), perm=[0, 2, 3, 1]) for s in (1, 2)]
    boxes = net.Concat(*(net.Reshape(head, net.sizes(head, "0", -1, 2)) for head in heads), axis=1)
    assert net.check(net.Softmax(boxes), nhwc=True)["TRANSPOSE"] == 0


def test_a_pixel_shuffle_is_one_transpose(tmp_path):
    net = Net(tmp_path, ["n", 4, 3, 5])
    blocks = net.Reshape(net.conv("x", 4, 16), [-1, 4, 2, 2, 3, 5])
    image = net.Reshape(net.Transpose(blocks, perm=[0, 1, 4, 2, 5, 3]), [-1, 4, 6, 10])
    assert net.check(net.conv(image), nhwc=True)["TRANSPOSE"] == 1


def test_a_model_that_is_nhwc_already_stays_so(tmp_path):
    net = Net(tmp_path, [1, 4, 4, 4])
    net.save(net.Transpose(net.conv(net.Transpose("x", perm=[0, 3, 1, 2])), perm=[0, 2, 3, 1]))
    call("convert", net.path, "-o", tmp_path / "out.tflite", "--io-layout", "nhwc")
    x = net.sample()
    assert_close(litert(tmp_path / "out.tflite", x).values(), net.expected(x))


def test_only_open_sizes_stay_computed(tmp_path):
    net = Net(tmp_path, ["n", "h", 6])
    x = "x"
    for _ in range(3):
        heads = net.Softmax(net.Reshape(x, net.sizes(x, "0", "1", 2, 3)))
        x = net.Reshape(heads, net.sizes(heads, "0", "1", -1))
    found = net.check(x, net.Gather(x, -1, axis=1))
    assert (found["SHAPE"], found["CONCATENATION"]) == (1, 1)


def test_a_slice_that_is_whole_only_at_small_sizes_stays(tmp_path):
    net = Net(tmp_path, ["n", "h", 6])
    part = net.Slice("x", [0], [5], [1])
    net.check(net.Reshape(part, net.sizes(part, "1", "0", 6)))


def test_fetched_tensors_are_in_the_files_layout(tmp_path):
    net = Net(tmp_path, [1, 4, 4, 4])
    inner = net.conv("x")
    net.save(net.conv(net.Relu(inner)))
    x = net.sample()
    fetched = run(net.path, x, flags=["--fetch", inner])
    net.save(inner)
    assert_close(fetched, net.expected(x))


def gelu(net, slope=2**0.5):
    return net.Mul(net.Mul("x", net.Add(net.Erf(net.Div("x", slope)), 1.0)), 0.5)


def tanh_gelu(net):
    inner = net.Mul(0.7978846, net.Add(net.Mul(0.044715, net.Pow("x", 3.0)), "x"))
    return net.Mul(net.Add(1.0, net.Tanh(inner)), net.Mul(0.5, "x"))


@pytest.mark.parametrize(
    ("spell", "wanted"),
    [
        (gelu, ["GELU"]),
        (tanh_gelu, ["GELU"]),
        (lambda net: net.Mul(net.HardSigmoid("x", alpha=1 / 6), "x"), ["HARD_SWISH"]),
        (lambda n: n.Div(n.Mul("x", n.Clip(n.Add(3.0, "x"), 0.0, 6.0)), 6.0), ["HARD_SWISH"]),
        (lambda net: net.Div("x", net.Add(net.Exp(net.Neg("x")), 1.0)), ["LOGISTIC", "MUL"]),
    ],
)
def test_activations_are_recognised(tmp_path, spell, wanted):
    net = Net(tmp_path, ["n", 50])
    assert net.check(spell(net)) == Counter(wanted)


def test_a_function_that_is_nearly_gelu_stays(tmp_path):
    net = Net(tmp_path, ["n", 50])
    assert net.check(gelu(net, 1.4))["GELU"] == 0


def test_layer_norm_is_recognised_in_both_formats(tmp_path):
    net = Net(tmp_path, ["n", "h", 6])
    centered = net.Sub("x", net.ReduceMean("x", axes=[-1]))
    spread = net.Sqrt(net.Add(1e-3, net.ReduceMean(net.Pow(centered, 2.0), axes=[2])))
    net.check(net.Add(net.weights(6), net.Mul(net.Div(centered, spread), net.weights(6))))
    for model in (net.path, net.path.with_suffix(".tflite")):
        steps = report("bench", model, "--profile", "--runs", 1)["layers"]
        assert [step["op"] for step in steps] == ["LAYER_NORM"]


@pytest.mark.parametrize("shape", [[1, 4, 7, 8], ["n", 4, "h", "w"]])
def test_padding_is_spelled_out(tmp_path, shape):
    net = Net(tmp_path, shape)
    results = []
    for pads, stride, ceil in [([1, 1, 1, 1], 2, 0), ([0, 1, 2, 0], 1, 0), ([1, 0, 1, 0], 2, 1)]:
        window = {"pads": pads, "strides": [stride, stride]}
        pool = {"kernel_shape": [3, 3], "ceil_mode": ceil, **window}
        results += [net.conv("x", **window), net.MaxPool("x", **pool), net.AveragePool("x", **pool)]
        extra = [stride - 1, 0]
        results += [net.ConvTranspose("x", net.weights(4, 2, 3, 3), output_padding=extra, **window)]
    net.check(*results)

    written = tmp_path / "int8.tflite"
    x = net.sample(n=1, h=7, w=8)
    call("quantize", net.path, "--data", saved(tmp_path / "x.npy", x), "-o", written)
    found = litert(written, x)
    assert_close([found[name] for name in results], net.expected(x), tolerance=0.15)


def test_cubic_resizing_becomes_dense_layers(tmp_path):
    net = Net(tmp_path, ["n", 4, 3, 5])
    net.check(net.Resize(net.conv("x"), "", np.array([1, 1, 2, 1.5]), mode="cubic"))


def test_operands_get_the_types_and_shapes_that_litert_takes(tmp_path):
    net = Net(tmp_path, ["n", 6])
    small = net.Cast(net.Mul("x", 3.0), to=TensorProto.INT8)
    wide = net.Cast(small, to=TensorProto.INT64)
    found = [net.Less(small, net.Cast(1, to=TensorProto.INT8)), net.Div(wide, 2)]
    net.check(net.Atan("x"), *(net.Cast(value, to=TensorProto.FLOAT) for value in found))


def test_quantizing_for_nhwc_takes_data_in_the_sources_layout(tmp_path):
    net = Net(tmp_path, ["n", 4, 4, 4])
    net.save(net.conv(net.Mul("x", net.weights(4, 1, 1))))
    x = net.sample(n=8)
    written = tmp_path / "int8.tflite"
    flags = ["--data", saved(tmp_path / "x.npy", x), "--io-layout", "nhwc"]
    assert report("quantize", net.path, "-o", written, *flags)["outputs"][0]["sqnr_db"] > 25
    assert operators(written)["TRANSPOSE"] == 0
    assert_close(litert(written, turned(x)).values(), map(turned, net.expected(x)), tolerance=0.1)


def test_resizing_to_computed_sizes_leaves_the_channels_alone(tmp_path):
    net = Net(tmp_path, ["n", 4, "h", "w"])
    x = net.conv("x")
    found = net.check(net.Resize(x, "", "", net.sizes(x, "0", "1", 5, 7), mode="linear"), nhwc=True)
    assert found == Counter(["CONV_2D", "RESIZE_BILINEAR"])
