"""Every front end on a model that ends in non-maximum suppression."""

import numpy as np
import onnx
import pytest
from command import call, failure, report, run, saved
from one_operator import run_litert
from onnx_models import model_of, node, normal, peer_results
from tflite_builder import Builder, options

import octavo
from octavo.interpreter import Interpreter

# Brighter images give more boxes, and black ones none.
IMAGES = normal(40, 3, 8, 8) * np.float32(np.arange(40) % 5 / 4)[:, None, None, None]
CELLS = np.float32([(y, x) for y in range(8) for x in range(8)])
ANCHORS = np.hstack([CELLS - 2, CELLS + 2])


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    nodes = [
        node("Conv", ["x", "w1"], ["a"], pads=[1] * 4, name="backbone"),
        node("Relu", ["a"], ["features"]),
        node("Conv", ["features", "w2"], ["b"], name="box_head"),
        node("Reshape", ["b", "four_rows"], ["c"]),
        node("Transpose", ["c"], ["offsets"], perm=[0, 2, 1]),
        node("Add", ["offsets", "anchors"], ["all_boxes"]),
        node("Conv", ["features", "w3"], ["d"], name="class_head"),
        node("Reshape", ["d", "two_rows"], ["e"]),
        node("Sigmoid", ["e"], ["all_scores"]),
        node("NonMaxSuppression", ["all_boxes", "all_scores", "most", "overlap", "lowest"], ["f"]),
        node("GatherND", ["all_scores", "f"], ["scores"]),
        node("Gather", ["f", "image_and_box"], ["g"], axis=1),
        node("GatherND", ["all_boxes", "g"], ["h"]),
        node("Mul", ["h", "stride"], ["boxes"]),
    ]
    constants = {"w1": normal(8, 3, 3, 3) / 4, "w2": normal(4, 8, 1, 1) / 4}
    constants |= {"w3": normal(2, 8, 1, 1) / 2, "anchors": ANCHORS, "stride": np.float32(16)}
    constants |= {"four_rows": [1, 4, 64], "two_rows": [1, 2, 64], "image_and_box": [0, 2]}
    constants |= {"most": [50], "overlap": np.float32([0.4]), "lowest": np.float32([0.75])}
    path = tmp_path_factory.mktemp("detector") / "detector.onnx"
    onnx.save(model_of(nodes, {"x": (1, 3, 8, 8)}, constants, outputs=["boxes", "scores"]), path)
    return path


def share_found(original, quantized):
    """Of the float model's boxes, how many the other has too, both in ONNX Runtime."""
    found = []
    for image in IMAGES[:, None]:
        wanted = peer_results(onnx.load(original), image)[0]
        boxes = peer_results(onnx.load(quantized), image)[0]
        assert len(boxes) == 0 or image.any()
        found += [(np.abs(boxes - box).max(1) < 2).any() for box in wanted]
    assert len(found) > 100
    return np.mean(found)


def test_run_inspect_and_bench(detector):
    for image in IMAGES[[0, 4], None]:
        expected = peer_results(onnx.load(detector), image)
        for found, wanted in zip(run(detector, image), expected, strict=True):
            np.testing.assert_allclose(found, wanted, 1e-4, 1e-4, strict=True)
        printed = call("run", detector, saved(detector.with_name("x.npy"), image)).stdout
        assert f"[{len(expected[0])}, 4]" in printed
    assert "[?, 4]" in call("inspect", detector).stdout
    assert "NonMaxSuppression" in call("bench", detector, "--runs", 2, "--profile").stdout


def test_stacked_samples_need_results_of_one_shape(detector):
    one = run(detector, IMAGES[[4]])[0]
    np.testing.assert_array_equal(run(detector, IMAGES[[4, 4]])[0], np.vstack([one, one]))
    message = failure("run", detector, saved(detector.with_name("two.npy"), IMAGES[[0, 4]]))
    assert f'output "boxes" has shape [0, 4] for sample 0 and [{len(one)}, 4]' in message


@pytest.mark.parametrize(
    "flags", [[], ["--effort", "fast"], ["--effort", "best"], ["--min-sqnr", 50]], ids=str
)
def test_quantize_and_compare(detector, flags, tmp_path):
    data, written = saved(tmp_path / "data.npy", IMAGES), tmp_path / "int8.onnx"
    done = call("quantize", detector, "--data", data, "-o", written, *flags)
    assert '"boxes", "scores" depends on the data' in done.stderr
    assert share_found(detector, written) > 0.85
    compared = report("compare", detector, written, "--data", data)
    figures = {output["name"]: output["sqnr_db"] for output in compared["outputs"]}
    assert figures.keys() == {"all_boxes", "all_scores"}
    assert min(figures.values()) > (49 if 50 in flags else 35)
    layers = {layer["name"]: layer["activations"] for layer in compared["layers"]}
    assert layers["backbone"] in (["int8", "int16"] if {50, "best"} & {*flags} else ["int8"])
    assert any('"boxes", "scores" depends on the data' in text for text in compared["warnings"])


def test_samples_without_detections_leave_the_boxes_their_range(detector, tmp_path):
    strict = onnx.load(detector)
    strict.graph.input.append(onnx.helper.make_tensor_value_info("lowest", 1, [1]))
    del strict.graph.initializer[-1]
    samples = [[image, np.float32([1])] for image in IMAGES[:, None]]
    with pytest.warns(match="depends on the data"):
        quantized = octavo.quantize(strict.SerializeToString(), data=samples)
    asked = [IMAGES[[4]], np.float32([0.75])]
    best = quantized.run(asked)[0][0]
    assert np.abs(peer_results(strict, *asked)[0] - best).max(1).min() < 2
    with pytest.raises(octavo.Error, match='output "boxes" has no values on any sample'):
        octavo.quantize(strict.SerializeToString(), data=samples, io="quantized")


@pytest.mark.filterwarnings("ignore")
def test_sizes_that_the_rounding_of_an_input_changes(tmp_path):
    nodes = [
        node("Gather", ["x", "axis"], ["first"], axis=1),
        node("Greater", ["first", "lowest"], ["chosen"]),
        node("Compress", ["x", "chosen"], ["rows"], axis=0),
        node("MatMul", ["rows", "matrix"], ["y"]),
    ]
    constants = {"axis": 0, "lowest": np.float32(0), "matrix": normal(4, 4)}
    file = model_of(nodes, {"x": (500, 4)}, constants).SerializeToString()
    samples = [[x] for x in normal(16, 500, 4)]
    quantized = octavo.quantize(file, data=samples, io="quantized")
    # Small positive values round to zero, so rows go missing and the later ones move up.
    [output] = octavo.compare(file, quantized, samples)["outputs"]
    assert output["name"] == "y"
    assert output["sqnr_db"] < 20


def test_finetune(detector, tmp_path):
    data, written = saved(tmp_path / "data.npy", IMAGES), tmp_path / "tuned.onnx"
    call("finetune", detector, "--data", data, "--epochs", 1, "-o", written)
    assert share_found(detector, written) > 0.85


@pytest.fixture(scope="module")
def tflite_detector(tmp_path_factory):
    """As TensorFlow's converter writes it: the padded indices are cut to their number."""
    builder = Builder()

    def constant(values, dtype=np.float32):
        return builder.constant("constant", np.asarray(values, dtype))

    def add(op, inputs, name, shape, dtype="float32", attributes=None):
        return builder.operator(op, inputs, [builder.tensor(name, shape, dtype)], attributes)

    def dense(name, width):
        operands = [x, constant(normal(width, 3) / 2), constant(np.zeros(width))]
        return add("FULLY_CONNECTED", operands, name, (64, width))

    x = builder.input("x", (1, 64, 3))
    boxes = add("ADD", [dense("offsets", 4), constant(ANCHORS)], "all_boxes", (64, 4))
    scores = add("RESHAPE", [dense("logits", 1), constant([64], "i4")], "all_scores", (64,))
    padded, count = builder.tensor("padded", (50,), "i4"), builder.tensor("count", (), "i4")
    settings = [constant(50, "i4"), constant(0.4), constant(0.2)]
    builder.operator("NON_MAX_SUPPRESSION_V4", [boxes, scores, *settings], [padded, count])
    size = add("RESHAPE", [count, constant([1], "i4")], "size", (1,), "i4")
    kept = add("SLICE", [padded, constant([0], "i4"), size], "kept", (None,), "i4")
    chosen = add("GATHER", [boxes, kept], "boxes", (None, 4), attributes=options("GatherOptions"))
    return builder.save(tmp_path_factory.mktemp("detector") / "detector.tflite", [chosen])


ROWS = IMAGES.reshape(40, 1, 64, 3)


def test_interpreter_follows_the_size(tflite_detector):
    interpreter = Interpreter(str(tflite_detector))
    interpreter.allocate_tensors()
    assert interpreter.get_output_details()[0]["shape_signature"].tolist() == [-1, 4]
    counts = set()
    for rows in ROWS[:6]:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], rows)
        interpreter.invoke()
        [expected], [detail] = (
            run_litert(tflite_detector.read_bytes(), [rows]),
            interpreter.get_output_details(),
        )
        assert tuple(detail["shape"]) == expected.shape
        np.testing.assert_allclose(interpreter.get_tensor(detail["index"]), expected, 1e-5, 1e-5)
        counts.add(len(expected))
    assert 0 in counts
    assert len(counts) > 2


def test_quantize_tflite(tflite_detector, tmp_path):
    data, written = saved(tmp_path / "data.npy", ROWS[:, 0]), tmp_path / "int8.tflite"
    call("quantize", tflite_detector, "--data", data, "-o", written)
    for rows in ROWS[:6]:
        [expected] = run_litert(written.read_bytes(), [rows])
        np.testing.assert_allclose(run(written, rows)[0], expected, 1e-5, 1e-5, strict=True)
    compared = report("compare", tflite_detector, written, "--data", data)
    assert [output["sqnr_db"] > 30 for output in compared["outputs"]] == [True, True]


@pytest.mark.parametrize("how", [{"effort": "fast"}, {}, {"effort": "best"}, {"min_sqnr": 60}])
def test_a_layer_that_saw_no_rows_stays_float(how):
    nodes = [
        node("Gather", ["x", "first"], ["gate"], axis=1),
        node("Greater", ["gate", "zero"], ["open"]),
        node("Compress", ["x", "open"], ["rows"], axis=0),
        node("MatMul", ["rows", "w"], ["y"], name="expert"),
    ]
    model = model_of(nodes, {"x": ("n", 8)}, {"first": 0, "zero": np.float32(0), "w": normal(8, 8)})
    with pytest.warns(UserWarning) as caught:
        quantized = octavo.quantize(
            model.SerializeToString(), [[-abs(x)] for x in normal(20, 5, 8)], **how
        )
    assert any("empty on every sample" in str(warning.message) for warning in caught)
    x = abs(normal(3, 8))
    np.testing.assert_allclose(quantized.run([x])[0], peer_results(model, x)[0], atol=1e-5)
