"""Small float networks with chosen flaws, and how closely their quantized forms follow them."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_builder import Builder, options

import octavo


class Network:
    """Layers are added by name. `x` is the input."""

    def __init__(self, *shape):
        self.builder = Builder()
        self.x = self.builder.input("x", shape)

    def shape(self, tensor):
        return list(self.builder.graph.tensors[tensor].shape)

    def add(self, op, name, operands, shape=None, attributes=None):
        """Arrays among the operands become constants."""
        ids = [
            self.builder.constant(f"{name}/{slot}", operand.astype(np.float32))
            if isinstance(operand, np.ndarray)
            else operand
            for slot, operand in enumerate(operands)
        ]
        result = self.builder.tensor(name, shape or self.shape(ids[0]))
        return self.builder.operator(op, ids, [result], attributes)

    def dense(self, name, operand, weights, activation="NONE"):
        fused = getattr(schema.ActivationFunctionType, activation)
        attributes = options("FullyConnectedOptions", fusedActivationFunction=fused)
        shape = [self.shape(operand)[0], len(weights)]
        operands = [operand, weights, np.zeros(len(weights))]
        return self.add("FULLY_CONNECTED", name, operands, shape, attributes)

    def conv(self, name, operand, weights, activation="NONE", depthwise=False):
        fused = getattr(schema.ActivationFunctionType, activation)
        channels = weights.shape[3 if depthwise else 0]
        table = "DepthwiseConv2DOptions" if depthwise else "Conv2DOptions"
        attributes = options(table, strideW=1, strideH=1, fusedActivationFunction=fused)
        op = "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D"
        shape = [*self.shape(operand)[:3], channels]
        return self.add(op, name, [operand, weights, np.zeros(channels)], shape, attributes)

    def softmax(self, name, operand):
        return self.add("SOFTMAX", name, [operand], attributes=options("SoftmaxOptions", beta=1))

    def save(self, folder, *outputs):
        return self.builder.save(folder / "float.tflite", list(outputs))


def sqnr(float_model, quantized, *inputs, axis=None):
    """In dB, of the first output. With `axis`, of the worst slice that summing over it leaves."""
    arrays = [array.astype(np.float32) for array in inputs]
    expected = octavo.load(float_model).run(arrays)[0].astype(np.float64)
    noise = expected - quantized.run(arrays)[0]
    return np.min(10 * np.log10(np.sum(expected**2, axis) / np.sum(noise**2, axis)))


def tensor_types(model):
    graph = schema.ModelT.InitFromPackedBuf(model.to_bytes()).subgraphs[0]
    names = {code: name for name, code in vars(schema.TensorType).items()}
    return {tensor.name.decode(): names[tensor.type].lower() for tensor in graph.tensors}
