"""Small .tflite files for tests, written with LiteRT's own schema."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def options(name, /, **fields):
    """For example options("Conv2DOptions", strideW=1, strideH=1)."""
    table = getattr(schema, name + "T")()
    for field, value in fields.items():
        assert hasattr(table, field), field
        setattr(table, field, value)
    return table


def pack(model):
    file = flatbuffers.Builder()
    file.Finish(model.Pack(file), file_identifier=b"TFL3")
    return bytes(file.Output())


class Builder:
    """One graph. Tensors go by the indices that `tensor`, `input` and `constant` return."""

    def __init__(self):
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.subgraphs = [self.graph]
        self.model.buffers = [schema.BufferT()]
        self.model.operatorCodes, self.model.signatureDefs = [], []

    def tensor(self, name, shape, dtype="float32", scale=None, zero_point=0, axis=0):
        """None in `shape` leaves a size open. `scale` may be a list, along `axis`."""
        tensor = schema.TensorT()
        tensor.name = name
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        tensor.shape = [1 if size is None else size for size in shape]
        if None in shape:
            tensor.shapeSignature = [-1 if size is None else size for size in shape]
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.ravel(scale).tolist()
            tensor.quantization.zeroPoint = [zero_point] * np.size(scale)
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *description, **details):
        self.graph.inputs.append(self.tensor(*description, **details))
        return self.graph.inputs[-1]

    def constant(self, name, array, four_bit=False, **details):
        index = self.tensor(name, array.shape, array.dtype, **details)
        if four_bit:
            self.graph.tensors[index].type = schema.TensorType.INT4
            codes = np.append(array, [0] * (array.size % 2)).astype(np.int8).view(np.uint8)
            array = codes[::2] & 15 | codes[1::2] << 4
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        return index

    def operator(self, name, inputs, outputs, attributes=None, version=1):
        """A name that is no built-in operator's makes a custom one. Returns the first output."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = version
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode = name
        operator = schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = inputs, outputs
        if attributes is not None:
            operator.builtinOptions = attributes
            kind = type(attributes).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs[0]

    def signature(self, name, inputs, outputs):
        """`inputs` and `outputs` map the signature's names to tensors."""

        def ports(named):
            return [options("TensorMap", name=key, tensorIndex=id) for key, id in named.items()]

        self.model.signatureDefs.append(
            options("SignatureDef", signatureKey=name, inputs=ports(inputs), outputs=ports(outputs))
        )

    def save(self, path, outputs):
        self.graph.outputs = outputs
        path.write_bytes(pack(self.model))
        return path


def echo_model(path, shape, dtype="float32", **quantization):
    """A model whose output is its input, which shows what a model is given."""
    builder = Builder()
    return builder.save(path, [builder.input("x", shape, dtype, **quantization)])


def difference_model(path, shape=(1, 4)):
    """a - b, as a converter names things: the signature "serving_default" lists b first."""
    builder = Builder()
    a = builder.input("serving_default_a:0", shape)
    b = builder.input("serving_default_b:0", shape)
    difference = builder.tensor("difference", shape)
    builder.operator("SUB", [a, b], [difference], options("SubOptions"))
    rectified = builder.operator("RELU", [difference], [builder.tensor("rectified", shape)])
    builder.signature("serving_default", {"b": b, "a": a}, {"result": rectified})
    return builder.save(path, [rectified])


def lstm_model(path, batch=1):
    builder, random = Builder(), np.random.default_rng(0)

    def constants(shape):
        return [builder.constant("w", random.random(shape, np.float32) / 50) for _ in range(4)]

    states = [builder.tensor(name, (1, 4)) for name in ["output_state", "cell_state"]]
    for state in states:
        builder.graph.tensors[state].isVariable = True
    operands = [builder.input("x", (batch, 1, 4)), *constants((4, 4)), *constants((4, 4))]
    operands += [-1, -1, -1, *constants((4,)), -1, -1, *states, -1, -1, -1, -1]
    attributes = options("UnidirectionalSequenceLSTMOptions", fusedActivationFunction=4)
    result = [builder.tensor("y", (1, 1, 4))]
    builder.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, result, attributes)
    return builder.save(path, result)
