"""--min-sqnr and --min-agreement, scored as LiteRT runs the written files."""

import json

import numpy as np
import pytest
from command import FASHION, call, failure, report, saved
from test_compare import X, chain
from test_quantize import litert
from tflite_builder import echo_model

import octavo


def quantize(model, *flags):
    data = saved(model.with_name("x.npy"), X)
    path = model.with_name("mixed.tflite")
    result = report("quantize", model, "--data", data, "-o", path, *flags)
    expected, actual = (
        np.concatenate([litert(file.read_bytes(), x[None]) for x in X]) for file in (model, path)
    )
    sqnr = 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))
    raised = {layer["name"]: layer["precision"] for layer in result["mixed"]["raised"]}
    return result, raised, sqnr


def test_nothing_is_raised_without_need(tmp_path):
    result, raised, _ = quantize(chain(tmp_path / "m.tflite"), "--min-sqnr", 20)
    assert result["mixed"]["met"]
    assert raised == {}


@pytest.mark.parametrize("io", ["float", "quantized"])
def test_only_the_layers_around_a_coarse_tensor_are_raised(tmp_path, io):
    model = chain(tmp_path / "m.tflite", leak=1 / 300)
    _, raised, sqnr = quantize(model, "--min-sqnr", 30, "--effort", "fast", "--io", io)
    assert sqnr > 30
    assert raised.keys() == {"first", "second"}


@pytest.mark.parametrize("activations", ["int8", "uint8"])
def test_higher_targets_take_dearer_steps(tmp_path, activations):
    model = chain(tmp_path / "m.tflite")
    narrow = ["--weights", "int4"] if activations == "int8" else ["--activations", activations]
    for target, dearest in [(24, {"int8"}), (40, {"int16", "float"})]:
        result, raised, sqnr = quantize(model, "--min-sqnr", target, *narrow)
        assert result["mixed"]["met"]
        assert result["mixed"]["sqnr_db"] >= target + 1
        assert sqnr > target
        assert set(raised.values()) & dearest or (activations, target) == ("uint8", 24)


def test_named_layers_stay_and_a_missed_target_is_said(tmp_path):
    model = chain(tmp_path / "m.tflite")
    data, path = saved(tmp_path / "x.npy", X), tmp_path / "missed.tflite"
    flags = ["--min-sqnr", 40, "--precision", "second=int4", "--json"]
    done = call("quantize", model, "--data", data, "-o", path, *flags, status=1)
    verdict = json.loads(done.stdout)["mixed"]
    assert not verdict["met"]
    assert "second" not in [layer["name"] for layer in verdict["raised"]]
    assert "misses the goal" in done.stderr
    assert path.exists()
    with pytest.warns(UserWarning, match="under the floor of 200"):
        assert not octavo.quantize(model, X, min_sqnr=200).verdict["met"]


def test_agreement(tmp_path):
    data = ["--data", FASHION / "calibration_images.npy", "--samples", 24, "--effort", "fast"]
    words = ["quantize", FASHION / "model.tflite", *data, "-o", tmp_path / "q.tflite"]
    text = call(*words, "--weights", "int4", "--min-agreement", "100%").stdout
    assert " is met on " in text
    assert text.count("100.00%") == 2
    assert "100 percent" in failure(*words, "--min-agreement", 101, status=2)
    with pytest.raises(octavo.Error, match="class scores"):
        octavo.quantize(
            echo_model(tmp_path / "e.tflite", (1, 4, 4)), X.reshape(-1, 4, 4), min_agreement=90
        )
