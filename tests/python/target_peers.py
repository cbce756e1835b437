"""What tflite-micro and LiteRT's delegate make of a file. Call these through `attempt`."""

import platform

import pytest
from ai_edge_litert.interpreter import Interpreter

import octavo

if platform.machine() != "x86_64":
    pytest.skip("tflite-micro has wheels only for x86-64", allow_module_level=True)

from tflite_micro.python.tflite_micro import runtime


def micro(file, inputs, arena_bytes):
    interpreter = runtime.Interpreter.from_bytes(file, arena_size=arena_bytes)
    for index, value in enumerate(inputs):
        interpreter.set_input(value, index)
    interpreter.invoke()
    return [interpreter.get_output(index) for index in range(len(octavo.inspect(file)["outputs"]))]


def left_by_xnnpack(file, inputs):
    """The sorted names of the operators that run beside the delegate's nodes."""
    interpreter = Interpreter(model_content=file)
    ports = [port["index"] for port in interpreter.get_input_details()]
    for port, value in zip(ports, inputs, strict=True):
        interpreter.resize_tensor_input(port, value.shape)
    interpreter.allocate_tensors()
    for port, value in zip(ports, inputs, strict=True):
        interpreter.set_tensor(port, value)
    interpreter.invoke()
    nodes = interpreter._get_ops_details()
    producers = {int(result): node for node in nodes for result in node["outputs"]}
    # The delegate's nodes come last, and so stand for those that they replace.
    waiting, needed = [port["index"] for port in interpreter.get_output_details()], {}
    while waiting:
        node = producers.get(int(waiting.pop()))
        if node and node["index"] not in needed:
            needed[node["index"]] = node["op_name"]
            waiting.extend(node["inputs"])
    return sorted(name for name in needed.values() if name != "DELEGATE")
