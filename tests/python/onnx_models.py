"""Small ONNX models for tests, and what ONNX Runtime makes of them."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node
onnxruntime.set_default_logger_severity(4)


def normal(*sizes):
    return np.random.default_rng(sizes).normal(size=sizes).astype(np.float32)


def model_of(nodes, inputs, constants=None, opset=18, outputs=("y",), functions=()):
    """`inputs` gives each float input's shape, and `constants` an array or a tensor for a name."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, inputs[name]) for name in inputs],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [
            value
            if isinstance(value, TensorProto)
            else numpy_helper.from_array(np.asarray(value), name)
            for name, value in (constants or {}).items()
        ],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)


def one_node(op, shape, operands=(), opset=18, **attributes):
    """A node on the input "x" and on constants, of which those that are None are left out."""
    names = ["" if value is None else f"c{index}" for index, value in enumerate(operands)]
    constants = {name: value for name, value in zip(names, operands, strict=True) if name}
    return model_of([node(op, ["x", *names], ["y"], **attributes)], {"x": shape}, constants, opset)


def stated_results(model, *inputs):
    """What another tool's file says, as the plain kernels compute it. With default options, ONNX
    Runtime saturates on some quantized files and fails on others."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return peer_results(model, *inputs, options=options)


def peer_results(model, *inputs, options=None):
    options = options or onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))
