"""Quantized ONNX models for tests, and the checks that each one goes through."""

import warnings
from collections import Counter

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from onnx_models import model_of, node, normal, peer_results, stated_results

import octavo

SYMMETRIC = np.int8(0)


class Qdq:
    """Builds a model from the float input "x" to the output "y", one call at a time."""

    def __init__(self, *shape, dtype=np.int8, opset=21):
        self.shape, self.dtype, self.opset = shape, dtype, opset
        self.nodes, self.constants = [], {}

    def op(self, kind, *operands, **attributes):
        names = []
        for value in operands:
            names.append(value if isinstance(value, str) else f"c{len(self.constants)}")
            if not isinstance(value, str):
                self.constants[names[-1]] = value
        result = f"t{len(self.nodes)}"
        self.nodes.append(node(kind, names, [result], f"n{len(self.nodes)}", **attributes))
        return result

    def zero(self, offset=0):
        return self.dtype(offset + (128 if self.dtype == np.uint8 else 0))

    def rounded(self, value, scale=0.03, offset=3):
        scaling = np.float32(scale), self.zero(offset)
        return self.op("DequantizeLinear", self.op("QuantizeLinear", value, *scaling), *scaling)

    def weights(self, *sizes, axis=None, zero=SYMMETRIC):
        codes = (np.clip(normal(*sizes) * 40, -100, 100) + zero).astype(zero.dtype)
        if axis is None:
            return self.op("DequantizeLinear", codes, np.float32(0.004), zero)
        scales = np.linspace(0.002, 0.005, sizes[axis], dtype=np.float32)
        return self.op("DequantizeLinear", codes, scales, np.full(sizes[axis], zero), axis=axis)

    def model(self):
        self.nodes[-1].output[0] = "y"
        return model_of(self.nodes, {"x": self.shape}, self.constants, self.opset)


def operators(model):
    return Counter(entry.op_type for entry in model.graph.node)


def float_layers(model):
    """The operators that give float tensors when Octavo runs the model."""
    layers = octavo.inspect(octavo.convert(model))["layers"]
    return [layer["op"] for layer in layers if layer["outputs"][0]["dtype"] == "float32"]


def saved(model, path):
    """Saves a model whatever the format changes, and returns the path."""
    with warnings.catch_warnings(action="ignore"):
        model.save(path)
    return path


def written(model, folder):
    """The model as an ONNX file that the checker and ONNX Runtime accept."""
    result = onnx.load(saved(model, folder / "written.onnx"))
    onnx.checker.check_model(result, full_check=True)
    onnxruntime.InferenceSession(result.SerializeToString())
    return result


def litert_results(path, *inputs):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    for port, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(port["index"], value)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def assert_close(actual, wanted, tolerance):
    for ours, theirs in zip(actual, wanted, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours.astype(float), theirs, rtol=1e-5, atol=tolerance)


def check_import(source, inputs, tolerance, folder):
    """Runs a model against ONNX Runtime, as it is and written again. Returns it, loaded."""
    wanted = stated_results(source, *inputs)
    model = octavo.load(source.SerializeToString())
    results = model.run(inputs)
    assert_close(results, wanted, tolerance)
    again = written(model, folder)
    assert_close(peer_results(again, *inputs), wanted, tolerance)
    assert_close(octavo.load(again.SerializeToString()).run(inputs), results, 1e-5)
    return model
