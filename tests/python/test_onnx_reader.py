"""ONNX files as exporters write them, and damaged ones."""

import contextlib

import numpy as np
import onnx
import pytest
from command import call, failure, report, run
from onnx import AttributeProto, TensorProto, helper
from onnx_models import model_of, node, normal, one_node, peer_results
from PIL import Image

import octavo

X = normal(2, 3, 6, 8)
W = normal(4, 3, 3, 3)


def small_net(shape=("batch", 3, "height", "width")):
    nodes = [
        node("Conv", ["x", "w"], ["features"], "stem", pads=[1, 1, 1, 1]),
        node("Relu", ["features"], ["active"]),
        node("Identity", ["active"], ["copy"]),
        node("GlobalAveragePool", ["copy"], ["pooled"]),
        node("Flatten", ["pooled"], ["y"]),
    ]
    return model_of(nodes, {"x": shape}, {"w": W})


def written(model, folder):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def check(model, *inputs):
    results = octavo.load(model.SerializeToString()).run(list(inputs))
    for result, wanted in zip(results, peer_results(model, *inputs), strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-4, strict=True)


def refusal(model):
    with pytest.raises(octavo.Error) as caught:
        octavo.load(model.SerializeToString())
    return str(caught.value)


def test_every_tensor_is_fetched_in_the_layout_of_the_file(tmp_path):
    model, names = small_net(), ["features", "copy", "pooled"]
    fetched = run(written(model, tmp_path), X, flags=[f"--fetch={name}" for name in names])
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    for result, wanted in zip(fetched, peer_results(model, X)[1:], strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-4, strict=True)


def test_nodes_out_of_order_and_initializers_among_the_inputs():
    model = small_net()
    model.graph.node.reverse()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, W.shape))
    check(model, X)


def test_a_model_that_the_default_sizes_do_not_suit():
    nodes = [
        node("Conv", ["x", "w"], ["features"]),
        node("Reshape", ["features", "rows"], ["flat"]),
        node("MatMul", ["flat", "m"], ["scores"]),
        node("Softmax", ["scores"], ["y"], axis=1),
    ]
    constants = {"w": W, "rows": [0, 96], "m": normal(96, 5)}
    check(model_of(nodes, {"x": [None, 3, None, None]}, constants), X)


@pytest.mark.parametrize("shape", [X.shape, [None] * 4])
@pytest.mark.parametrize(
    ("op", "operands", "opset", "attributes"),
    [
        ("Softmax", [], 11, {}),
        ("Clip", [], 9, {"min": -0.5, "max": 0.25}),
        ("Squeeze", [], 11, {}),
        ("Unsqueeze", [], 11, {"axes": [-1, 1]}),
        ("ReduceSum", [], 11, {"axes": [-1, 1], "keepdims": 0}),
        ("TopK", [], 9, {"k": 2, "axis": 2}),
        ("InstanceNormalization", list(normal(2, 3)), 9, {}),
        ("Reshape", [[0, -1, 0]], 9, {}),
        ("Gather", [[[-1, 0]]], 11, {"axis": 2}),
        ("Einsum", [W], 12, {"equation": "nchw,ocij->nowi"}),
        ("Einsum", [normal(8, 5)], 12, {"equation": "...j, jk"}),
        ("Einsum", [normal(2, 3, 5, 8)], 12, {"equation": "bhqd,bhkd->bhqk"}),
        ("Einsum", [], 12, {"equation": "nchw->wn"}),
    ],
)
def test_forms_that_the_node_tests_lack(op, operands, opset, attributes, shape):
    model = one_node(op, shape, operands, opset, **attributes)
    if op == "TopK":
        model.graph.node[0].output.append("indices")
    check(model, X)


def test_a_computed_size_that_is_zero_only_at_the_default_sizes():
    nodes = [
        node("Shape", ["x"], ["frames"], end=1),
        node("Div", ["frames", "two"], ["clips"]),
        node("Concat", ["clips", "rest"], ["sizes"], axis=0),
        node("Reshape", ["x", "sizes"], ["y"]),
    ]
    check(model_of(nodes, {"x": ["n", 6]}, {"two": [2], "rest": [2, -1]}), normal(4, 6))


def test_resizing_to_what_is_only_the_default_size():
    model = one_node("Resize", [1, "h", "w", 3], [None, None, [1, 224, 224, 3]], mode="linear")
    check(model, normal(1, 8, 6, 3))


def test_axes_after_a_squeeze_of_every_axis_are_never_miscounted():
    def squeezed(reader, **constants):
        return model_of([node("Squeeze", ["x"], ["rows"]), reader], {"x": ["n", 6, 1]}, constants)

    check(squeezed(node("MatMul", ["rows", "w"], ["y"]), w=normal(6, 3)), normal(4, 6, 1))
    ranking = squeezed(node("ArgMax", ["rows"], ["y"], axis=-1))
    check(ranking, normal(1, 6, 1))
    check(ranking, normal(4, 6, 1))

    dense = squeezed(node("Gemm", ["rows", "w"], ["y"]), w=normal(6, 3))
    check(dense, normal(4, 6, 1))
    with pytest.raises(octavo.Error, match="Gemm"):
        octavo.load(dense.SerializeToString()).run([normal(1, 6, 1)])


def test_a_declared_rank_serves_where_an_operator_needs_one():
    nodes = [node("Squeeze", ["x"], ["image"]), node("LRN", ["image"], ["y"], size=3)]
    model = model_of(nodes, {"x": ["n", 3, 6, 8, 1]})
    assert "(LRN): an input whose number of axes" in refusal(model)

    declared = helper.make_tensor_value_info("image", TensorProto.FLOAT, [None] * 4)
    model.graph.value_info.append(declared)
    check(model, X[..., None])
    with pytest.raises(octavo.Error, match="LRN"):
        octavo.load(model.SerializeToString()).run([X[:1, ..., None]])


def test_open_channels_do_not_become_groups():
    model = octavo.load(small_net([None] * 4).SerializeToString())
    with pytest.raises(octavo.Error, match="6 channels"):
        model.run([normal(2, 6, 5, 5)])


def test_default_sizes_do_not_count_against_the_limits():
    nodes = [
        node("Reshape", ["x", "rows"], ["pixels"]),
        node("Einsum", ["pixels", "pixels"], ["y"], equation="nci,ncj->nij"),
    ]
    check(model_of(nodes, {"x": [1, 3, "h", "w"]}, {"rows": [1, 3, -1]}), X[:1])


def test_resizing_an_open_batch_to_a_fixed_one():
    check(one_node("Resize", ["n", 3, 6, 8], [None, None, [1, 3, 12, 16]]), X)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "kind", ["FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "INT4", "INT8", "INT64"]
)
def test_constants_of_other_types(kind, raw):
    number = getattr(TensorProto, kind)
    values = np.array([-8, 7, -1]).astype(helper.tensor_dtype_to_np_dtype(number))
    stored = (
        onnx.numpy_helper.from_array(values, "c")
        if raw
        else helper.make_tensor("c", number, [3], values)
    )
    nodes = [node("Cast", ["c"], ["real"], to=TensorProto.FLOAT), node("Add", ["x", "real"], ["y"])]
    model = octavo.load(model_of(nodes, {"x": [3]}, {"c": stored}).SerializeToString())
    assert model.run([np.ones(3, np.float32)])[0].tolist() == [-7, 8, 0]


def function(name, nodes, **options):
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, **options)


def test_functions_are_inlined():
    leaky = node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    calls = [
        node("Leaky", ["a"], ["t"], domain="local", slope=-2.0),
        node("Neg", ["t"], ["u"]),
        node("Leaky", ["u"], ["b"], domain="local"),
    ]
    functions = [
        function("Leaky", [leaky], attribute_protos=[helper.make_attribute("slope", 0.5)]),
        function("Twice", calls),
    ]
    model = model_of([node("Twice", ["x"], ["y"], domain="local")], {"x": [2]}, functions=functions)
    assert octavo.load(model.SerializeToString()).run([np.float32([4, -4])])[0].tolist() == [-2, -4]

    model.functions[1].node[1].CopyFrom(node("Twice", ["t"], ["u"], domain="local"))
    assert "call each other" in refusal(model)


def with_external_weights(folder, **entries):
    model = small_net()
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": "weights.bin", "offset": "3"} | entries).items():
        weights.external_data.add(key=key, value=value)
    (folder / "model").mkdir()
    for name in ("blob", "model/weights.bin"):
        (folder / name).write_bytes(b"abc" + W.tobytes() + b"def")
    return written(model, folder / "model")


def test_external_data(tmp_path):
    path = with_external_weights(tmp_path)
    np.testing.assert_allclose(run(path, X)[0], peer_results(small_net(), X)[0], atol=1e-4)
    assert report("inspect", path)["bytes"] == path.stat().st_size + W.nbytes + 6
    assert "load it by its path" in refusal(onnx.load(path, load_external_data=False))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "../blob"}, "outside the model's folder"),
        ({"location": "sub/../../blob"}, "outside the model's folder"),
        ({"location": __file__}, "must be relative"),
        ({"location": "absent.bin"}, "No such file"),
        ({"offset": "7"}, "truncated"),
        ({"offset": "-1"}, "must be a number"),
        ({"length": "8"}, "has 8 bytes"),
    ],
)
def test_bad_external_data(tmp_path, entries, cause):
    message = failure("inspect", with_external_weights(tmp_path, **entries))
    assert 'initializer "w"' in message
    assert cause in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (node("Relu", ["pooled"], ["active"]), "cycles"),
        (node("Relu", ["nothing"], ["active"]), 'tensor "nothing" is not defined'),
        (node("Split", ["features"], ["active", "w"], axis=1), "cycles"),
        (node("Split", ["features"], ["active", "y"], axis=1), 'tensor "y" is defined twice'),
        (
            node("Conv", ["features", "w"], ["active"], "b"),
            'node 1 "b" (Conv): the input has shape [2, 4, 6, 8]',
        ),
        (node("MaxPool", ["features"], ["active"], kernel_shape=[2]), "must have 3"),
        (
            node("MaxUnpool", ["features", "features"], ["active"], kernel_shape=[2]),
            "(MaxUnpool): input 0 has rank 4, but must have 3",
        ),
        (node("Softmax", ["features"], ["active"], axis=0.5), "wrong kind"),
        (node("Transpose", ["features"], ["active"], perm=[0, 1, 1, 2]), "perm"),
        (node("Relu", ["features"], ["active"], leak=1), '(Relu): attribute "leak"'),
    ],
)
def test_bad_nodes(change, cause):
    model = small_net(X.shape)
    model.graph.node[1].CopyFrom(change)
    assert cause in refusal(model)


def test_constants_must_agree_where_the_channels_are_open():
    model = one_node("BatchNormalization", [2, None, 2, 3], [normal(n) for n in (1, 1, 2, 2)])
    assert "the mean has shape [2], but must have one element for each of the 1" in refusal(model)


def test_unsupported_operators_are_described_and_named(tmp_path):
    model = small_net()
    model.graph.node[1].op_type = "RegexFullMatch"
    model.graph.node[4].domain = "local"
    path = written(model, tmp_path)
    lacking = [
        entry["op"] for entry in report("inspect", path)["operators"] if not entry["supported"]
    ]
    assert lacking == ["RegexFullMatch", "local.Flatten"]
    message = failure("bench", path)
    assert all(
        part in message
        for part in ['node 1 "active" (RegexFullMatch)', "standard operators", "node 4"]
    )
    assert "GlobalAveragePool" not in message
    assert run(path, X, flags=["--fetch=features"])[0].shape == (2, 4, 6, 8)


def test_damaged_files_give_errors():
    whole = small_net(X.shape).SerializeToString()
    rng = np.random.default_rng(0)
    for size in range(0, len(whole) - 20, 7):
        with pytest.raises(octavo.Error):
            octavo.load(whole[:size])
    for position in rng.integers(len(whole), size=500):
        with contextlib.suppress(octavo.Error):
            octavo.load(whole[:position] + rng.bytes(1) + whole[position + 1 :])


@pytest.mark.parametrize("shape", [[1, 3, 6, 8], ["n", 3, "h", "w"], ["n", "c", "h", "w"]])
def test_pixels_reach_an_input_with_its_channels_first(tmp_path, shape):
    path = written(one_node("Relu", shape), tmp_path)
    pixels = np.random.default_rng(0).integers(256, size=(2, 6, 8, 3), dtype=np.uint8)
    wanted = np.moveaxis(pixels / np.float32([1, 2, 4]), -1, 1)
    Image.fromarray(pixels[0]).save(tmp_path / "first.png")
    flags = ["--std=1,2,4"]
    np.testing.assert_array_equal(run(path, tmp_path / "first.png", flags=flags)[0], wanted[:1])
    np.testing.assert_array_equal(run(path, pixels, flags=flags)[0], wanted)
    call("bench", path, "--runs=1")
