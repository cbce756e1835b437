"""What `inspect` says of a target, against what that runtime does with one-operator files."""

import re
from functools import partial

import numpy as np
import operator_cases
import pytest
import scaled_cases
from command import FASHION, call, report
from one_operator import Tensor
from onnx_models import one_node
from peer_process import attempt
from target_peers import left_by_xnnpack, micro
from tflite_builder import Builder, pack

import octavo

TYPES = ["int8", "int8", "int8", "int16", "int16", "uint8", "float32"]


def of_any_type(make, rng):
    return make(rng, np.dtype(operator_cases.pick(rng, TYPES)))


CASES = operator_cases.CASES | {
    f"scaled_{name}": partial(of_any_type, make) for name, make in scaled_cases.CASES.items()
}


def files(name):
    """Each with its inputs and Octavo's results, whose shapes tflite-micro needs declared."""
    for seed in range(16):
        operator = CASES[name](np.random.default_rng(seed))
        try:
            results = octavo.load(pack(operator.model())).run(operator.inputs)
        except octavo.Error:
            continue
        operator.results = [
            Tensor(values, like.scale, like.zero_point)
            for values, like in zip(results, operator.results, strict=True)
        ]
        yield seed, pack(operator.model()), operator.inputs, results


def kinds(inspection):
    return {finding["kind"] for finding in inspection["findings"]}


@pytest.mark.parametrize("name", CASES)
def test_findings_hold_in_tflite_micro(name):
    for seed, file, inputs, expected in files(name):
        found = octavo.inspect(file, target="micro")
        results = attempt(micro, file, inputs, found.get("arena_bytes", 1 << 20))
        assert (results is None) == ("refused" in kinds(found)), (seed, found["findings"])
        if results and "inexact" not in kinds(found):
            for actual, wanted in zip(results, expected, strict=True):
                tolerance = 1e-4 if wanted.dtype == np.float32 else 0
                np.testing.assert_allclose(actual, wanted, tolerance, tolerance, err_msg=str(seed))


@pytest.mark.parametrize("name", CASES)
def test_findings_hold_in_litert(name):
    for seed, file, inputs, _ in files(name):
        found = octavo.inspect(file, target="litert")
        left = attempt(left_by_xnnpack, file, inputs)
        actual = {"refused"} if left is None else {"slow"} if left else set()
        assert kinds(found) - {"float"} == actual, (seed, found["findings"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("target", ["litert", "micro"])
@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("lstm")])
def test_converting_for_a_target_keeps_the_results(name, target):
    for seed, file, inputs, expected in files(name):
        try:
            model = octavo.convert(file, target=target)
        except octavo.Error as error:
            assert target == "micro" and re.search("cannot take node|only in integers", str(error))
            continue
        inputs = [x.astype(port.dtype) for x, port in zip(inputs, model.inputs, strict=True)]
        results = model.run(inputs)
        for actual, wanted in zip(results, expected, strict=True):
            # A rewritten operator may round on its own.
            step = {"int8": 2, "uint8": 2, "int16": 1}.get(wanted.dtype.name, 1e-4)
            tolerance = step if name.startswith("scaled") or wanted.dtype == np.float32 else 0
            np.testing.assert_allclose(actual, wanted, 1e-4, tolerance, err_msg=str(seed))
        if target == "micro" and not kinds(octavo.inspect(model, target=target)):
            np.testing.assert_equal(attempt(micro, model.to_bytes(), inputs, 1 << 20), results)


def test_a_file_of_the_other_format_is_judged_by_its_conversion():
    found = octavo.inspect(one_node("Gelu", [1, 4], opset=20).SerializeToString(), target="micro")
    assert [(finding["kind"], finding["op"]) for finding in found["findings"]] == [
        ("refused", None),
        ("refused", "GELU"),
    ]
    assert "arena_bytes" not in found


@pytest.mark.parametrize("target", ["litert", "micro"])
def test_an_operator_that_octavo_lacks_is_named(tmp_path, target):
    builder = Builder()
    result = builder.operator("My\x1bOp", [builder.input("x", [4])], [builder.tensor("y", [4])])
    path = builder.save(tmp_path / "custom.tflite", [result])
    assert kinds(report("inspect", path, "--target", target)) == {"refused"}
    text = call("inspect", path, "--target", target).stdout
    assert f"Does not load with the {target} target" in text
    assert "\x1b" not in text


def test_float_layers_count_only_in_a_quantized_model():
    assert report("inspect", FASHION / "model.tflite", "--target", "litert")["findings"] == []
    quantized = octavo.quantize(
        FASHION / "model.tflite", FASHION / "calibration_images.npy", samples=16, target="litert"
    )
    (finding,) = octavo.inspect(quantized, target="litert")["findings"]
    assert (finding["kind"], finding["op"]) == ("float", "SOFTMAX")
