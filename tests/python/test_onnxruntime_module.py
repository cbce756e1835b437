"""octavo.onnxruntime must do what ONNX Runtime does. Most tests run one script on both."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from command import FASHION
from onnx import TensorProto, helper
from onnx_models import model_of, node, normal, one_node

import octavo
import octavo.onnxruntime as stand_in

both = pytest.mark.parametrize("ort", [onnxruntime, stand_in], ids=["peer", "octavo"])
METADATA = [
    "producer_name",
    "graph_name",
    "domain",
    "description",
    "graph_description",
    "version",
    "custom_metadata_map",
]


def two_outputs():
    port = helper.make_tensor_value_info
    model = model_of(
        [
            node("Gather", ["table", "ids"], ["rows"]),
            node("Mul", ["rows", "gain"], ["scaled"]),
            node("Greater", ["scaled", "gain"], ["above"]),
        ],
        {},
        {"table": normal(10, 4)},
    )
    model.graph.input.append(port("ids", TensorProto.INT64, ["batch", None]))
    model.graph.input.append(port("gain", TensorProto.FLOAT, [4]))
    del model.graph.output[:]
    model.graph.output.append(port("scaled", TensorProto.FLOAT, ["batch", "length", 4]))
    model.graph.output.append(port("above", TensorProto.BOOL, ["batch", "length", "width"]))
    return model


FEED = {"gain": normal(4), "ids": np.array([[1, 2, 3], [9, 0, 4]])}


def sessions(model):
    return [ort.InferenceSession(model.SerializeToString()) for ort in (onnxruntime, stand_in)]


def described(session):
    return [
        [(port.name, port.type, port.shape) for port in ports]
        for ports in (session.get_inputs(), session.get_outputs())
    ]


@pytest.mark.parametrize("names", [None, [], ["above"], ["above", "scaled"]])
def test_outputs_come_in_the_order_asked(names):
    expected, actual = (session.run(names, FEED) for session in sessions(two_outputs()))
    assert isinstance(actual, list)
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_lists_become_the_inputs_types():
    feed = {"ids": [[1, 2]], "gain": [1.0, 2.0, 3.0, 4.0]}
    expected, actual = (session.run(["scaled"], feed) for session in sessions(two_outputs()))
    np.testing.assert_array_equal(actual, expected, strict=True)


def typed(element, shape):
    model = model_of([node("Identity", ["x"], ["y"])], {})
    model.graph.input.append(helper.make_tensor_value_info("x", element, shape))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", element, shape))
    return model


TYPES = ["FLOAT", "FLOAT16", "DOUBLE", "INT8", "UINT8", "INT16", "INT32", "INT64", "BOOL"]


@pytest.mark.parametrize(
    "model",
    [
        two_outputs(),
        one_node("Relu", [2, 3]),
        *[typed(getattr(TensorProto, name), [2]) for name in TYPES],
        *[typed(TensorProto.FLOAT, shape) for shape in ([], None, [-1, 3], ["?", None])],
    ],
)
def test_ports_are_described_alike(model):
    expected, actual = map(described, sessions(model))
    assert actual == expected


@pytest.mark.parametrize("version", [None, 0, 7])
def test_metadata(version):
    model = two_outputs()
    model.producer_name, model.domain, model.doc_string = "maker", "org.example", "Größe"
    model.graph.doc_string = "of the graph"
    helper.set_model_props(model, {"character": "a\nb", "empty": ""})
    if version is not None:
        model.model_version = version
    expected, actual = (
        [getattr(session.get_modelmeta(), name) for name in METADATA] for session in sessions(model)
    )
    assert actual == expected


@both
@pytest.mark.parametrize("convert", [str, lambda path: path], ids=["text", "path"])
def test_a_script_with_options(ort, convert, tmp_path):
    path = tmp_path / "model.onnx"
    model = one_node("MatMul", ["n", 64], [normal(64, 32)])
    onnx.save(model, path, save_as_external_data=True)
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.execution_order = ort.ExecutionOrder.DEFAULT
    options.add_free_dimension_override_by_name("absent", 3)
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    session = ort.InferenceSession(convert(path), sess_options=options, providers=providers)
    session.disable_fallback()
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert "CPUExecutionProvider" in ort.get_available_providers()
    assert ort.get_device() == "CPU"
    assert session.get_session_options().intra_op_num_threads == 2
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert (tmp_path / "optimized.onnx").exists()

    def error_at(rows):
        [y] = session.run(None, {"x": normal(rows, 64)}, ort.RunOptions())
        return np.abs(y - normal(rows, 64) @ normal(64, 32)).max()

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(error_at, range(1, 30))) < 1e-4
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1


@both
@pytest.mark.parametrize("name", ["model.ort", "model.onnx.optimized"])
def test_the_optimized_model_loads_whatever_its_name(ort, name, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = path = str(tmp_path / name)
    expected = ort.InferenceSession(two_outputs().SerializeToString(), options).run(None, FEED)
    np.testing.assert_array_equal(ort.InferenceSession(path).run(None, FEED), expected)
    assert os.listdir(tmp_path) == [name]


@both
def test_descriptions_are_the_callers_own(ort):
    session = ort.InferenceSession(two_outputs().SerializeToString())
    session.get_inputs()[0].shape[0] = 1
    session.get_modelmeta().custom_metadata_map["added"] = ""
    assert session.get_inputs()[0].shape[0] == "batch"
    assert session.get_modelmeta().custom_metadata_map == {}


@both
def test_no_run_starts_after_terminate(ort):
    options = ort.RunOptions()
    options.terminate = True
    with pytest.raises(Exception, match="terminate"):
        ort.InferenceSession(two_outputs().SerializeToString()).run(None, FEED, options)


@pytest.mark.parametrize(
    ("key", "labels"), [("int64", "int64s=[1, 2]"), ("string", 'strings=["cat", "dog"]')]
)
def test_a_zipmap_gives_maps(key, labels):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 20, "ai.onnx.ml": 1]>
        test (float[N, 2] x) => (seq(map({key}, float)) y) {{
          y = ai.onnx.ml.ZipMap<classlabels_{labels}>(x) }}""")
    peer, ours = sessions(model)
    assert described(ours) == described(peer)
    assert ours.run(None, {"x": normal(3, 2)}) == peer.run(None, {"x": normal(3, 2)})


def test_a_client_imports_inner_modules_under_the_replaced_name():
    script = """
import sys, octavo.onnxruntime
sys.modules["onnxruntime"] = octavo.onnxruntime
from onnxruntime.capi import _pybind_state
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf
try:
    octavo.onnxruntime.InferenceSession(b"no model")
except InvalidProtobuf:
    print(_pybind_state.get_available_providers())
"""
    environment = {**os.environ, "PYTHONPATH": os.path.dirname(octavo.__path__[0])}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "['CPUExecutionProvider']\n"


@pytest.mark.parametrize(("asked", "threads"), [(0, len(os.sched_getaffinity(0))), (3, 3)])
def test_the_thread_count(asked, threads):
    options = stand_in.SessionOptions(intra_op_num_threads=asked)
    session = stand_in.InferenceSession(two_outputs().SerializeToString(), options)
    assert octavo.bench(session._model, runs=1)["threads"] == threads


@both
def test_other_providers_fall_back_with_a_warning(ort):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(
            two_outputs().SerializeToString(),
            providers=["CUDAExecutionProvider", "CPUExecutionProvider"],
        )
    assert session.get_providers() == ["CPUExecutionProvider"]


@both
@pytest.mark.parametrize(
    ("names", "feed", "named"),
    [
        (["rows"], FEED, "rows"),
        (None, {**FEED, "other": FEED["gain"]}, "other"),
        (None, {**FEED, "gain": np.ones(4)}, "float"),
        (None, {**FEED, "gain": normal(8)}, "gain"),
        (None, {**FEED, "gain": normal(2, 4)}, "gain"),
        (None, {**FEED, "ids": np.array([1])}, "ids"),
    ],
)
def test_a_bad_call_names_the_cause(ort, names, feed, named):
    with pytest.raises(Exception, match=named):
        ort.InferenceSession(two_outputs().SerializeToString()).run(names, feed)


@both
def test_bad_arguments(ort):
    with pytest.raises(ValueError, match="gain"):
        ort.InferenceSession(two_outputs().SerializeToString()).run(None, {"ids": FEED["ids"]})
    with pytest.raises(TypeError):
        ort.InferenceSession(two_outputs())
    for path in (FASHION / "absent.onnx", FASHION / "model.tflite"):
        with pytest.raises(Exception, match=path.name):
            ort.InferenceSession(path)
