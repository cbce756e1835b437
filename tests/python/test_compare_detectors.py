"""`octavo compare` on outputs that hold boxes and scores, and on deep models."""

import numpy as np
import pytest
from onnx_models import normal
from quantized_models import Qdq

import octavo

F = np.float32
IMAGES = normal(32, 3, 8, 8)
BOX_WEIGHTS, CLASS_WEIGHTS = normal(4, 3, 1, 1) / 4, normal(2, 3, 1, 1)
# Each of the 64 anchors has a place of its own, so no box hides another.
GRID = np.mgrid[20:340:40, 20:340:40].reshape(2, 64)
ANCHORS = F([*GRID, *np.full((2, 64), 24)])


def detector(score_step=None, shift=0):
    """YOLOv8's form: [1, 4 + classes, anchors], with centres and sizes in pixels."""
    g = Qdq(1, 3, 8, 8, opset=17)
    boxes = g.op("Reshape", g.op("Conv", "x", BOX_WEIGHTS), np.int64([1, 4, 64]))
    boxes = g.op("Add", boxes, ANCHORS + F([[shift], [0], [0], [0]]))
    logits = g.op("Conv", "x", CLASS_WEIGHTS, F([-3, -3]))
    g.nodes[-1].name = "class_head"
    if score_step:
        logits = g.rounded(logits, score_step, 0)
    scores = g.op("Reshape", g.op("Sigmoid", logits), np.int64([1, 2, 64]))
    g.op("Concat", boxes, scores, axis=1)
    return g.model().SerializeToString()


def confident(model):
    return np.array([octavo.load(model).run(x[None])[0][0, 4:].max(0) >= 0.25 for x in IMAGES])


def test_detections_are_counted():
    coarse = detector(score_step=1.0)
    before, after = confident(detector()), confident(coarse)
    found = octavo.compare(detector(), coarse, IMAGES)["detections"]
    assert (found["float"], found["quantized"]) == (before.sum(), after.sum())
    assert 0.9 * (before & after).sum() < found["kept"] <= (before & after).sum() < after.sum()


def test_a_box_that_moves_away_is_lost():
    found = octavo.compare(detector(), detector(score_step=0.05, shift=15), IMAGES)["detections"]
    assert (found["kept"], found["float"] > 0) == (0, True)


def test_boxes_do_not_drown_the_class_head():
    quantized = octavo.quantize(detector(), IMAGES, effort="fast")
    result = octavo.compare(detector(), quantized, IMAGES)
    (output,) = result["outputs"]
    by_channels = {tuple(group["channels"]): group["sqnr_db"] for group in output["groups"]}
    assert by_channels[4, 5] < output["sqnr_db"] - 15
    assert result["most_harmful_layer"] == "class_head"


@pytest.mark.filterwarnings("ignore:the SQNR")
def test_the_harmful_layer_of_many_is_measured_and_the_rest_estimated():
    g = Qdq(1, 8, opset=17)
    y = "x"
    for _ in range(40):
        y = g.op("MatMul", y, F(np.linalg.qr(normal(8, 8))[0]))
    source, x = g.model().SerializeToString(), normal(32, 8)
    quantized = octavo.quantize(source, x, effort="fast", precision={"n31": "int4"})
    result = octavo.compare(source, quantized, x)
    assert (result["most_harmful_layer"], result["detections"]) == ("n31", None)
    measured = [layer["name"] for layer in result["layers"] if not layer["estimated"]]
    assert len(measured) == 24 < len(result["layers"])
    assert "n31" in measured
