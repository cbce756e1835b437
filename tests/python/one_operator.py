"""Models of one operator, described together with their inputs, and a way to run them in LiteRT."""

from dataclasses import dataclass, field

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_builder import Builder


@dataclass
class Tensor:
    """An input by default. For a result or a state, only the type and shape of `values` count."""

    values: np.ndarray
    scale: object = None
    zero_point: int = 0
    constant: bool = False
    state: bool = False
    axis: int = 0
    four_bit: bool = False

    def result(self):
        return result(self.values.dtype, self.scale, self.zero_point)


def constant(values, dtype=np.int32, scale=None):
    return Tensor(np.asarray(values, dtype), scale, constant=True)


def result(dtype, scale=None, zero_point=0):
    return Tensor(np.zeros((), dtype), scale, zero_point)


@dataclass
class Operator:
    """A model of one operator. An operand that is None is left out."""

    name: str
    operands: list
    results: list
    options: object = None
    intermediates: list = field(default_factory=list)
    version: int = 1
    kernels: OpResolverType = OpResolverType.BUILTIN_REF

    @property
    def inputs(self):
        return [t.values for t in self.operands if t and not t.constant and not t.state]

    def model(self, open_rank=False):
        """With `open_rank`, the first input and the results may have any shape."""
        builder = Builder()

        def add(tensor, make=builder.tensor):
            name = f"t{len(builder.graph.tensors)}"
            scaling = {"scale": tensor.scale, "zero_point": int(tensor.zero_point)}
            if tensor.constant:
                return builder.constant(
                    name, tensor.values, tensor.four_bit, axis=tensor.axis, **scaling
                )
            make = builder.tensor if tensor.state else make
            index = make(name, tensor.values.shape, tensor.values.dtype, **scaling)
            builder.graph.tensors[index].isVariable = tensor.state
            return index

        operands = [add(tensor, builder.input) if tensor else -1 for tensor in self.operands]
        builder.graph.outputs = [add(tensor) for tensor in self.results]
        custom = isinstance(self.options, bytearray)
        table = None if custom else self.options
        builder.operator(self.name, operands, builder.graph.outputs, table, self.version)
        node = builder.graph.operators[0]
        node.intermediates = [add(tensor) for tensor in self.intermediates]
        node.customOptions = list(self.options) if custom else None
        if open_rank:
            opened = builder.graph.inputs[:1] + builder.graph.outputs
            for index, tensor in enumerate(builder.graph.tensors):
                tensor.hasRank = index not in opened
                tensor.shape = tensor.shape if tensor.hasRank else []
        return builder.model


def run_litert(file, inputs, runs=1, kernels=OpResolverType.BUILTIN_REF):
    """The outputs of the last run."""
    interpreter = Interpreter(model_content=file, experimental_op_resolver_type=kernels)
    for detail, values in zip(interpreter.get_input_details(), inputs, strict=True):
        if -1 in detail["shape_signature"]:
            interpreter.resize_tensor_input(detail["index"], values.shape)
    interpreter.allocate_tensors()
    for _ in range(runs):
        for detail, values in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], values)
        interpreter.invoke()
    # LiteRT refuses to hand out a tensor that is empty.
    return [
        np.zeros(detail["shape"], detail["dtype"])
        if 0 in detail["shape"]
        else interpreter.get_tensor(detail["index"])
        for detail in interpreter.get_output_details()
    ]
