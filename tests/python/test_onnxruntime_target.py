"""The onnxruntime target, against the graph that ONNX Runtime makes with default options."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import normal, peer_results, stated_results
from quantized_models import Qdq, operators, saved
from test_onnx_quantized import GROUPS, STEP
from test_onnx_writer import IMAGES, network

import octavo

FLOAT_PRODUCTS = {"Conv", "FusedConv", "Gemm", "FusedGemm", "MatMul", "FusedMatMul", "MatMulNBits"}


def optimized(file, folder):
    """The operators that ONNX Runtime runs, or None if it refuses the file."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    try:
        onnxruntime.InferenceSession(file, options)
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
        return None
    return operators(onnx.load(folder / "optimized.onnx"))


def findings(file, kind):
    found = octavo.inspect(file, target="onnxruntime")["findings"]
    return [finding["op"] for finding in found if finding["kind"] == kind]


def attention_block(*shape):
    g = Qdq(*shape, opset=20)

    def dense(x, width):
        return g.op("Add", g.op("MatMul", x, normal(16, width) / 4), normal(width))

    x = g.op("LayerNormalization", "x", normal(16), normal(16))
    keys = g.op("Transpose", g.op("Tanh", dense(x, 8)), perm=[0, 2, 1])
    shares = g.op("Softmax", g.op("MatMul", g.op("Gelu", dense(x, 8)), keys))
    dense(g.op("Add", g.op("MatMul", shares, x), "x"), 4)
    return g.model().SerializeToString()


@pytest.mark.parametrize("activations", ["int8", "uint8"])
def test_every_layer_of_a_convolutional_network_fuses(activations, tmp_path):
    model = octavo.quantize(network(), IMAGES, activations=activations, target="onnxruntime")
    file = saved(model, tmp_path / "out.onnx").read_bytes()
    fused = optimized(file, tmp_path)
    assert (fused["QLinearConv"], fused["QLinearAdd"], fused["QGemm"]) == (3, 1, 1)
    assert octavo.inspect(file, target="onnxruntime")["findings"] == []


@pytest.mark.parametrize("shape", [(1, 5, 16), ("batch", "length", 16)])
def test_every_product_of_a_transformer_fuses(shape, tmp_path):
    x = normal(16, 5, 16)
    model = octavo.quantize(attention_block(*shape), x, target="onnxruntime")
    file = saved(model, tmp_path / "out.onnx").read_bytes()
    assert not FLOAT_PRODUCTS & set(optimized(file, tmp_path))
    assert set(findings(file, "float")) == {"LayerNormalization", "Tanh", "Gelu"}
    (wanted,), (actual,) = model.run([x[:1]]), peer_results(onnx.load_from_string(file), x[:1])
    np.testing.assert_allclose(actual, wanted, atol=np.ptp(wanted) / 30)


def test_a_converted_int8_model_fuses(tmp_path):
    lite = saved(octavo.quantize(network(), IMAGES, target="litert"), tmp_path / "in.tflite")
    file = saved(octavo.convert(lite, target="onnxruntime"), tmp_path / "out.onnx").read_bytes()
    assert not FLOAT_PRODUCTS & set(optimized(file, tmp_path))


def test_16_bit_layers_are_refused():
    with pytest.raises(octavo.Error, match="the onnxruntime target has no int16 layers"):
        octavo.quantize(network(), IMAGES, activations="int16", target="onnxruntime")


@pytest.mark.parametrize(("dtype", "opset"), [(np.int8, 19), (np.int8, 21), (np.uint8, 21)])
@pytest.mark.parametrize("name", sorted(set(GROUPS) - {"int4 weights"}))
def test_findings_hold_for_files_of_other_tools(name, dtype, opset, tmp_path):
    g = Qdq(2, 4, 6, 6, dtype=dtype, opset=opset)
    g.rounded(GROUPS[name](g, g.rounded("x")))
    model = g.model()
    file = model.SerializeToString()
    fused = optimized(file, tmp_path)
    assert bool(findings(file, "refused")) == (fused is None)
    if fused is None:
        return
    in_float = {*findings(file, "float")} & FLOAT_PRODUCTS
    # The import keeps no bias's own scale.
    assert name == "bias at another scale" or bool(in_float) == bool(FLOAT_PRODUCTS & set(fused))
    if not findings(file, "inexact"):
        x = normal(*g.shape) * 3
        np.testing.assert_allclose(
            peer_results(model, x), stated_results(model, x), atol=2.01 * STEP
        )


def test_saturating_and_float_weights_are_found_until_octavo_writes_the_file(tmp_path):
    g = Qdq(1, 4, 6, 6, dtype=np.uint8)
    large = g.op("DequantizeLinear", np.full([4, 4, 1, 1], 100, np.int8), np.float32(0.01))
    x = g.rounded(g.op("Conv", g.rounded("x"), large))
    g.rounded(g.op("Conv", x, normal(4, 4, 1, 1)))
    file = g.model().SerializeToString()
    assert findings(file, "inexact") == ["Conv", "Conv"]
    assert findings(saved(octavo.load(file), tmp_path / "out.onnx"), "inexact") == []
