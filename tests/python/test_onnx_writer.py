"""The ONNX files that Octavo writes, against the checker, ONNX Runtime and Octavo's own reader."""

import numpy as np
import onnx
import pytest
from command import call, failure, report
from command import saved as saved_array
from one_operator import Operator, Tensor, constant, result
from onnx_models import normal, one_node, peer_results
from operator_cases import CASES
from quantized_models import (
    Qdq,
    assert_close,
    check_import,
    float_layers,
    litert_results,
    operators,
    written,
)
from tflite_builder import pack

import octavo

IMAGES = normal(16, 4, 6, 6)
# The cases of which some have no ONNX form, and what their messages say.
REFUSALS = {
    "complex_parts": "ONNX",
    "cast_of_other_floats": "is complex",
    "detection": "has no ONNX form",
    "gather": "after the batch axes",
    **{name: "has no ONNX form" for name in CASES if name.startswith(("lstm", "svdf", "rfft"))},
    "non_max_suppression": "has no ONNX form",
    "space_and_depth": "lacks it for int32",
    "strided_slice_with_lengths": "count from its begins",
}


def network():
    """A residual block, a channel shuffle and a classifier on all pixels."""
    g = Qdq("batch", 4, 6, 6, opset=17)
    y = g.op("Relu", g.op("Conv", "x", normal(4, 4, 3, 3) / 6, normal(4), pads=[1, 1, 1, 1]))
    y = g.op("Add", y, g.op("Conv", y, normal(4, 1, 3, 3) / 3, group=4, pads=[1, 1, 1, 1]))
    y = g.op("Transpose", g.op("Reshape", y, np.int64([-1, 2, 2, 6, 6])), perm=[0, 2, 1, 3, 4])
    y = g.op("Conv", g.op("Reshape", y, np.int64([-1, 4, 6, 6])), normal(6, 4, 1, 1) / 2)
    y = g.op("MaxPool", y, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    g.op("Gemm", g.op("Flatten", y), normal(5, 54) / 7, normal(5), transB=1)
    model = g.model()
    scores = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 5])
    model.graph.output[0].CopyFrom(scores)
    return model.SerializeToString()


@pytest.mark.parametrize("name", CASES)
def test_operator_matches_onnx_runtime(name, tmp_path):
    for seed in range(3):
        operator = CASES[name](np.random.default_rng(seed))
        model = octavo.load(pack(operator.model()))
        wanted = model.run(operator.inputs)
        try:
            file = written(model, tmp_path)
        except octavo.Error as error:
            assert name in REFUSALS and REFUSALS[name] in str(error)
            continue
        tolerance = 1 if wanted[0].dtype in (np.int8, np.uint8, np.int16) else 1e-4
        assert_close(peer_results(file, *operator.inputs), wanted, tolerance)


@pytest.mark.parametrize(
    ("options", "opset"),
    [
        ({}, 17),
        ({"activations": "uint8", "io": "quantized"}, 17),
        ({"activations": "int16"}, 21),
        ({"weights": "int4"}, 21),
    ],
)
def test_quantized_network(options, opset, tmp_path):
    model = octavo.quantize(network(), IMAGES, **options)
    file = written(model, tmp_path)
    assert [(entry.domain, entry.version) for entry in file.opset_import] == [("", opset)]
    assert operators(file)["Transpose"] <= 1
    for port, name in (file.graph.input[0], "x"), (file.graph.output[0], "y"):
        assert (port.name, port.type.tensor_type.shape.dim[0].dim_param) == (name, "batch")

    again = octavo.load(file.SerializeToString())
    products = [[op for op in float_layers(m) if op in ("Conv", "Gemm")] for m in (again, model)]
    assert products[0] == products[1]
    x = IMAGES if "io" not in options else np.uint8(IMAGES * 20 + 128)
    (wanted,) = model.run([x])
    for results in again.run([x]), peer_results(file, x):
        assert_close(results, [wanted], np.ptp(wanted) / 50)
    assert operators(written(again, tmp_path)) == operators(file)


def test_a_decoder_of_any_size_gains_no_transposes(tmp_path):
    g = Qdq("batch", 4, "height", "width", opset=17)
    y = g.op("Conv", "x", normal(6, 4, 3, 3) / 6, strides=[2, 2], auto_pad="SAME_UPPER")
    y = g.op("InstanceNormalization", y, normal(6), normal(6))
    y = g.op(
        "PRelu",
        g.op(
            "ConvTranspose",
            y,
            normal(6, 3, 3, 3) / 5,
            strides=[2, 2],
            pads=[1, 1, 1, 1],
            output_padding=[1, 1],
        ),
        normal(3, 1, 1),
    )
    y = g.op("Resize", g.op("Concat", y, y, axis=1), "", np.float32([1, 1, 2, 2]), mode="linear")
    g.op("Softmax", g.op("Conv", y, normal(3, 6, 1, 1)), axis=1)
    source = g.model()
    file = written(octavo.load(source.SerializeToString()), tmp_path)
    assert operators(file)["Transpose"] == 0
    for x in IMAGES, normal(1, 4, 9, 12):
        assert_close(peer_results(file, x), peer_results(source, x), 1e-4)


def test_convert_there_and_back(tmp_path):
    source, lite, back = (tmp_path / name for name in ("a.onnx", "b.TFLite", "c.ONNX"))
    source.write_bytes(network())
    assert call("convert", source, "-o", lite).stderr == ""
    assert call("convert", lite, "-o", back).stderr == ""
    wanted = peer_results(onnx.load(source), IMAGES[:1])
    assert_close(litert_results(lite, IMAGES[:1]), wanted, 1e-4)
    assert_close(peer_results(onnx.load_from_string(back.read_bytes()), IMAGES[:1]), wanted, 1e-4)


def test_a_change_of_rounding_is_reported(tmp_path):
    source, first, lite = (tmp_path / name for name in ("a.onnx", "b.onnx", "c.tflite"))
    source.write_bytes(network())
    data = saved_array(tmp_path / "x.npy", IMAGES)
    call("quantize", source, "--data", data, "--per-tensor", "-o", first)
    assert report("convert", first, "-o", tmp_path / "same.onnx")["warnings"] == []
    assert "to .tflite's" in call("convert", first, "-o", lite, "--io", "quantized").stderr
    model = octavo.load(lite)
    assert [(port.name, port.dtype) for port in model.inputs + model.outputs] == [
        ("x", np.int8),
        ("y", np.int8),
    ]
    with pytest.warns(UserWarning, match="rounding rule .* to ONNX's"):
        model.save(tmp_path / "again.onnx")


def test_an_operator_without_onnx_form_stops_before_the_data_is_read(tmp_path):
    x = Tensor(np.ones((1, 3), np.float32))
    source = tmp_path / "model.tflite"
    source.write_bytes(
        pack(Operator("RFFT2D", [x, constant([1, 4])], [result(np.complex64)]).model())
    )
    message = failure(
        "quantize", source, "--data", tmp_path / "absent.npy", "-o", tmp_path / "out.onnx"
    )
    assert "node 0" in message and "(RFFT2D) has no ONNX form" in message
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("operands", "opset", "attributes"),
    [
        ([np.float32([1, 1, 0.7, 1.5])], 10, {}),
        ([None, np.float32([1, 1, 0.7, 1.5])], 19, {"mode": "cubic"}),
        ([None, None, [2, 4, 5, 11]], 19, {"mode": "cubic"}),
    ],
)
def test_unusual_resizing_keeps_its_values(operands, opset, attributes, tmp_path):
    source = one_node("Resize", [2, 4, 6, 6], operands, opset, **attributes)
    check_import(source, [IMAGES[:2]], 1e-4, tmp_path)


def test_a_model_without_a_tflite_form_is_inspected_in_memory(tmp_path):
    source = one_node("ScatterND", [3, 2], [[[1]], normal(1, 2)])
    model = octavo.convert(source.SerializeToString())
    model.save(tmp_path / "model.onnx")
    assert octavo.inspect(model)["bytes"] == (tmp_path / "model.onnx").stat().st_size


def test_a_pool_that_is_global_only_on_the_samples_stays_a_pool(tmp_path):
    source = one_node("AveragePool", [1, 4, "h", "w"], kernel_shape=[6, 6])
    octavo.quantize(source.SerializeToString(), IMAGES).save(tmp_path / "out.onnx")
    assert octavo.load(tmp_path / "out.onnx").run([normal(1, 4, 8, 7)])[0].shape == (1, 4, 3, 2)


def test_a_filter_may_be_wider_than_the_default_size(tmp_path):
    source = one_node("Conv", [1, 1, "t"], [normal(4, 1, 512)], strides=[160])
    octavo.convert(source.SerializeToString()).save(tmp_path / "out.onnx")
    x = normal(1, 1, 2000)
    assert_close(peer_results(onnx.load(tmp_path / "out.onnx"), x), peer_results(source, x), 1e-4)


def test_acos_is_read_and_written(tmp_path):
    x = np.float32([-1, -0.5, 0, 1 - 2**-24, 1, 1.5])
    angles = [np.pi, 2 * np.pi / 3, np.pi / 2, 2**-11.5, 0, np.nan]
    model = octavo.load(one_node("Acos", [6]).SerializeToString())
    np.testing.assert_allclose(model.run([x])[0], angles, rtol=1e-7)
    np.testing.assert_allclose(peer_results(written(model, tmp_path), x)[0], angles, rtol=1e-6)


@pytest.mark.parametrize(
    ("axis", "cause"),
    [(np.int64([]), "must have at least 1 element"), (np.int8([1]), "has type int8")],
)
def test_a_bad_axis_beside_an_open_rank_is_refused(tmp_path, axis, cause):
    model = octavo.load(one_node("CumSum", None, [axis]).SerializeToString())
    with pytest.raises(octavo.Error, match=cause):
        model.save(tmp_path / "out.onnx")


def test_a_declared_width_does_not_grow_the_file(tmp_path):
    source = one_node("LayerNormalization", [1, 1 << 20], [np.float32([2])])
    octavo.load(source.SerializeToString()).save(tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_size < 1000
    x = normal(1, 1 << 20)
    [y] = peer_results(onnx.load(tmp_path / "out.onnx"), x)
    np.testing.assert_allclose(y, 2 * (x - x.mean()) / x.std(), atol=1e-2)


@pytest.mark.parametrize("op", ["split_v", "strided_slice"])
@pytest.mark.parametrize("last", [[], [None]])
def test_a_missing_operand_beside_an_open_rank_is_refused(tmp_path, op, last):
    operator = CASES[op](np.random.default_rng(0))
    slot = len(operator.operands) - 1
    operator.operands[slot:] = last
    path = tmp_path / "model.tflite"
    path.write_bytes(pack(operator.model(open_rank=True)))
    message = failure("convert", path, "-o", tmp_path / "out.onnx")
    assert f"({operator.name}): input {slot} is missing" in message
