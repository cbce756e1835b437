"""Forms that ONNX Runtime or LiteRT refuse or get wrong with default options, which files avoid."""

import numpy as np
import onnx
import onnx.parser
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, numpy_helper
from onnx_models import normal, peer_results
from peer_process import attempt, litert, onnx_runtime
from quantized_models import Qdq, assert_close, float_layers, operators, saved, written

import octavo

F = np.float32


def parsed(graph, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> g {graph}')
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def check_both_runtimes(model, path, *inputs, tolerance=1e-4):
    """The written file gives the model's results, in Octavo and in its own runtime."""
    file = saved(model, path).read_bytes()
    feed = {port.name: x for port, x in zip(model.inputs, inputs, strict=True)}
    theirs = attempt(onnx_runtime if path.suffix == ".onnx" else litert, file, feed)
    assert theirs, "it does not run"
    for results in theirs, octavo.load(file).run(inputs):
        assert_close(results, model.run(inputs), tolerance)


def weight_types(file):
    return {tensor.data_type for tensor in file.graph.initializer if len(tensor.dims) > 1}


def with_neighbours(shape, first, second, size):
    """int8 weights that are zero but for two positions of the first filter."""
    codes = np.zeros(shape, np.int8)
    codes[first] = codes[second] = size
    return codes


# The operator, its attributes, the shapes of its operands, and two weights that are paired.
PRODUCTS = {
    "conv": ("Conv", {}, [1, 4, 3, 3], [8, 4, 1, 1], (0, 2, 0, 0), (0, 3, 0, 0)),
    "conv across taps": ("Conv", {}, [1, 3, 3, 3], [8, 3, 2, 2], (0, 2, 0, 0), (0, 0, 0, 1)),
    "groups": ("Conv", {"group": 2}, [1, 4, 3, 3], [8, 2, 1, 1], (7, 0, 0, 0), (7, 1, 0, 0)),
    "multiplier": ("Conv", {"group": 4}, [1, 4, 3, 3], [8, 1, 3, 3], (1, 0, 0, 2), (1, 0, 1, 0)),
    "gemm": ("Gemm", {"transB": 1}, [2, 6], [8, 6], (3, 4), (3, 5)),
    "tokens": ("MatMul", {}, [1, 2, 6], [6, 8], (4, 3), (5, 3)),
    "stacked": ("MatMul", {}, [2, 2, 5], [2, 5, 8], (1, 2, 3), (1, 3, 3)),
}


@pytest.mark.parametrize("size", [64, 65, -64, -127])
@pytest.mark.parametrize("name", PRODUCTS)
def test_weights_whose_pairs_would_saturate_are_unsigned(name, size, tmp_path):
    kind, attributes, shape, *weights = PRODUCTS[name]
    g = Qdq(*shape, opset=17)
    filters = g.op("DequantizeLinear", with_neighbours(*weights, size), F(0.01), np.int8(0))
    g.rounded(g.op(kind, g.rounded("x", 0.01, -128), filters, **attributes), 0.06, 0)
    model, x = octavo.load(g.model().SerializeToString()), np.full(shape, 2.55, F)
    check_both_runtimes(model, tmp_path / "out.onnx", x, tolerance=0)
    file = written(model, tmp_path)
    assert weight_types(file) == {TensorProto.INT8 if abs(size) == 64 else TensorProto.UINT8}
    assert float_layers(octavo.load(file.SerializeToString())) == ["DequantizeLinear"]


def test_plain_depthwise_weights_stay_signed(tmp_path):
    g = Qdq(1, 4, 3, 3, opset=17)
    filters = g.op("DequantizeLinear", np.full([4, 1, 3, 3], 127, np.int8), F(0.01), np.int8(0))
    g.rounded(g.op("Conv", g.rounded("x", 0.01, -128), filters, group=4), 0.25, 0)
    model = octavo.load(g.model().SerializeToString())
    check_both_runtimes(model, tmp_path / "out.onnx", np.full(g.shape, 2.55, F), tolerance=0)
    assert weight_types(written(model, tmp_path)) == {TensorProto.INT8}


@pytest.mark.parametrize("kind", ["MatMulInteger", "ConvInteger"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_raw_sums_do_not_saturate(kind, dtype, tmp_path):
    shape = [4, 4] if kind == "MatMulInteger" else [4, 4, 1, 1]
    graph = f"({dtype.__name__}{shape} x) => (int32{shape} y) {{ y = {kind}(x, w) }}"
    model = octavo.load(parsed(graph, w=np.full(shape, 127, np.int8)).SerializeToString())
    x = np.full(shape, np.iinfo(dtype).max, dtype)
    check_both_runtimes(model, tmp_path / "out.onnx", x, tolerance=0)


def test_a_product_of_activations_does_not_saturate(tmp_path):
    """The right operand has two readers, so ONNX Runtime would leave it int8."""
    g = Qdq(4, 4, opset=17)
    right = g.rounded("x", 0.02, 0)
    left = g.rounded(g.op("Sigmoid", right), 1 / 256, -128)
    g.rounded(g.op("MatMul", left, right), 0.1, 0)
    model = octavo.load(g.model().SerializeToString())
    check_both_runtimes(model, tmp_path / "out.onnx", np.full([4, 4], 2.5, F), tolerance=0)


@pytest.mark.parametrize("stored", [False, True], ids=["float weights", "large bias"])
def test_a_float_layer_between_integer_ones_stays_as_it_is(stored, tmp_path):
    g = Qdq(1, 4, 6, 6, opset=17)
    filters = (
        g.weights(4, 4, 1, 1) if stored else normal(4, 4, 1, 1) * F([[[[1]]]] * 3 + [[[[99]]]])
    )
    layer = g.op("Conv", g.rounded("x"), filters, F([1e6 * stored, 0, 0, 0]))
    g.rounded(g.op("Relu", layer), 0.01, -128)
    model = octavo.load(g.model().SerializeToString())
    check_both_runtimes(model, tmp_path / "out.onnx", normal(*g.shape), tolerance=0.0101)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_16_bit_layer_keeps_a_bias_past_int32(per_channel, tmp_path):
    g = Qdq(1, 4, 6, 6, dtype=np.int16)
    filters = g.weights(4, 4, 1, 1, axis=0 if per_channel else None)
    g.rounded(g.op("Conv", g.rounded("x", 1e-7, 0), filters, F([2, 0.1, -3, 0])), 1e-4, 0)
    lite = saved(octavo.load(g.model().SerializeToString()), tmp_path / "in.tflite")
    model = octavo.load(lite)
    assert float_layers(model) == ["DEQUANTIZE"]
    check_both_runtimes(model, tmp_path / "out.onnx", normal(*g.shape) / 1e3, tolerance=3e-4)


def test_a_16_bit_dense_layer_keeps_its_precision(tmp_path):
    g = Qdq(1, 5, 64, dtype=np.int16)
    g.rounded(g.op("MatMul", g.rounded("x", 2e-4, 0), g.weights(64, 8, axis=1)), 2e-4, 0)
    model = octavo.load(g.model().SerializeToString())
    check_both_runtimes(model, tmp_path / "out.onnx", normal(*g.shape), tolerance=2.1e-4)


@pytest.mark.parametrize("sizes", ["1,4,6,6", "1,4,h,w"])
@pytest.mark.parametrize("operands", [", s", ", , t"])
def test_resizing_after_a_transpose(sizes, operands, tmp_path):
    source = parsed(
        f"""(float[{sizes}] x) => (float[?,?,?,?] y) {{
            a = Transpose(x) b = Resize<mode = "cubic">(a, {operands}) y = Transpose(b) }}""",
        s=F([1, 1, 1.5, 2]),
        t=[6, 6, 7, 3],
    )
    model = octavo.convert(source.SerializeToString())
    check_both_runtimes(model, tmp_path / "out.onnx", normal(1, 4, 6, 6))


def test_sparse_windows_on_an_open_size(tmp_path):
    conv = 'Conv<strides = [2, 2], auto_pad = "SAME_UPPER">'
    graph = f"(float[1,2,h,w] x) => (float[1,2,?,?] y) {{ y = {conv}(x, f) }}"
    model = octavo.convert(parsed(graph, f=normal(2, 2, 1, 3)).SerializeToString())
    model = octavo.load(saved(model, tmp_path / "m.tflite"))
    for size in 7, 8:
        check_both_runtimes(model, tmp_path / "out.onnx", normal(1, 2, size, size))


def test_int4_dense_layer_on_tokens(tmp_path):
    graph = "(float[1,5,16] x) => (float[1,5,8] y) { t = MatMul(x, w) y = Add(t, b) }"
    source, x = parsed(graph, w=normal(16, 8), b=normal(8)), normal(16, 5, 16)
    model = octavo.quantize(source.SerializeToString(), x, weights="int4", format="onnx")
    check_both_runtimes(model, tmp_path / "out.onnx", x[:1], tolerance=0.2)


@pytest.mark.parametrize("sizes", ["1,3,8,8", "n,3,h,w"])
@pytest.mark.parametrize("operands", [", s", ", , t"])
def test_cubic_resizing_between_layers(sizes, operands, tmp_path):
    source = parsed(
        f"""(float[{sizes}] x) => (float[?,4,?,?] y) {{
            a = Conv(x, w) b = Resize<mode = "cubic">(a, {operands}) y = Conv(b, v) }}""",
        w=normal(4, 3, 1, 1),
        v=normal(4, 4, 1, 1),
        s=F([1, 1, 2, 2]),
        t=[1, 4, 11, 13],
    )
    x = normal(8, 3, 8, 8)
    model = octavo.quantize(source.SerializeToString(), x, format="onnx")
    check_both_runtimes(model, tmp_path / "out.onnx", x[:1], tolerance=0.5)


def test_sparse_windows_come_back_from_tflite(tmp_path):
    pool = "MaxPool<kernel_shape = [1, 2], strides = [3, 1], pads = [0, 0, 0, 1]>"
    source = parsed(f"(float[1,2,h,w] x) => (float[1,2,?,?] y) {{ y = {pool}(x) }}")
    model = octavo.load(saved(octavo.convert(source.SerializeToString()), tmp_path / "m.tflite"))
    for size in 10, 11, 12:
        check_both_runtimes(model, tmp_path / "out.onnx", normal(1, 2, size, size))


def test_made_up_names_are_short_and_equal_scales_are_shared(tmp_path):
    g = Qdq(1, 4, 6, 6, opset=17)
    x = g.rounded("x")
    for _ in range(20):
        x = g.rounded(g.op("Sigmoid", x))
    file = written(octavo.load(g.model().SerializeToString()), tmp_path)
    assert len(file.graph.initializer) == 2
    assert file.ByteSize() < 50 * operators(file).total()


BIG = 1_700_000_000_000
SIX = "2,3,2,2,4,4"
# The inputs, the result's type and rank, the nodes, and values for the inputs.
LITERT_FORMS = {
    "argmax of int64": (
        "(int64[2,3] x) => (int64[2] y) { y = ArgMax<axis = 1, keepdims = 0>(x) }",
        np.int64([[BIG, BIG + 1, BIG + 1], [-BIG, 5, 7]]),
    ),
    "argmin of int64": (
        "(int64[2,3] x) => (int64[1,3] y) { y = ArgMin(x) }",
        np.int64([[BIG + 1, BIG, 0], [BIG, BIG, -BIG]]),
    ),
    "division of a short int64 list": (
        "(int64[1] x) => (int64[1] y) { d = Constant<value_int = 1000>() y = Div(x, d) }",
        np.int64([BIG]),
    ),
    "split of flags": (
        """(bool[3] x) => (bool[1] y, bool[2] z) {
            s = Constant<value_ints = [1, 2]>() y, z = Split(x, s) }""",
        np.array([True, False, True]),
    ),
    "computed depthwise weights": (
        "(float[1,4,6,6] x, float[8,1,3,3] w) => (float[1,8,4,4] y) { y = Conv<group = 4>(x, w) }",
        normal(1, 4, 6, 6),
        normal(8, 1, 3, 3),
    ),
    "square of a transpose": (
        """(float[1,4,4,4] x) => (float[1,4,4,4] y) {
            t = Transpose<perm = [0, 3, 1, 2]>(x) y = MatMul(t, t) }""",
        normal(1, 4, 4, 4),
    ),
    "product on seven axes": (
        f"(float[2,{SIX}] x, float[3,1,2,4,4] z) => (float[2,{SIX}] y) {{ y = MatMul(x, z) }}",
        normal(2, 2, 3, 2, 2, 4, 4),
        normal(3, 1, 2, 4, 4),
    ),
}


@pytest.mark.parametrize("name", LITERT_FORMS)
def test_form_that_litert_lacks(name, tmp_path):
    graph, *inputs = LITERT_FORMS[name]
    model = octavo.convert(parsed(graph).SerializeToString())
    assert_close(model.run(inputs), peer_results(parsed(graph), *inputs), 1e-4)
    check_both_runtimes(model, tmp_path / "out.tflite", *inputs)
    if inputs[0].dtype == np.int64:
        assert np.array_equal(octavo.load(tmp_path / "out.tflite").run(inputs), model.run(inputs))


def test_too_many_axes_for_litert_leave_no_file(tmp_path):
    source = parsed(f"(float[2,{SIX}] x) => (float[2,{SIX}] y) {{ y = Softmax(x) }}")
    with pytest.raises(octavo.Error, match=r"\(Softmax\): it has 7 axes"):
        octavo.convert(source.SerializeToString()).save(tmp_path / "out.tflite")
    assert not list(tmp_path.iterdir())


def tflite_nodes(model):
    """Each node's operator, and its operands' types."""
    interpreter = Interpreter(model_content=model.to_bytes())
    types = {tensor["index"]: tensor["dtype"] for tensor in interpreter.get_tensor_details()}
    return [
        (step["op_name"], [types.get(index) for index in step["inputs"]])
        for step in interpreter._get_ops_details()
    ]


def test_files_keep_to_what_tflite_micro_has_too(tmp_path):
    source = parsed(
        """(float[1,4,6,6] x) => (float[1,2,6,6] y) {
            a = Conv(x, w) s = HardSigmoid(a) m = Mul(a, s) y = Gather<axis = 1>(m, p) }""",
        w=normal(4, 4, 1, 1),
        p=[3, 1],
    ).SerializeToString()
    x = normal(8, 4, 6, 6)
    for model in octavo.convert(source), octavo.quantize(source, x, format="tflite"):
        nodes = dict(tflite_nodes(model))
        assert "RELU_0_TO_1" not in nodes and nodes["GATHER"][1] == np.int32
        check_both_runtimes(model, tmp_path / "out.tflite", x[:1], tolerance=0.2)


def test_bias_and_activation_fuse_into_a_1d_convolution():
    source = parsed(
        """(float[1,8,32] x) => (float[1,8,28] y) {
            a = Conv(x, w) s = Add(a, b) r = Relu(s) y = Conv(r, w) }""",
        w=normal(8, 8, 3),
        b=normal(8, 1),
    )
    model = octavo.quantize(source.SerializeToString(), normal(16, 8, 32), format="tflite")
    assert not {"RELU", "ADD"} & set(dict(tflite_nodes(model)))
