"""Random ONNX graphs whose inputs have open sizes, with the shape arithmetic that exporters emit.

A graph grows step by step. A step looks at an example of its operand, and stays only if ONNX
Runtime can run it at the example's sizes.
"""

import dataclasses

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx_models import node
from peer_process import attempt, onnx_runtime

END = np.iinfo(np.int64).max
STEPS = []


@dataclasses.dataclass
class Tensor:
    name: str
    shape: tuple
    # It has been through no rounding, so comparing its elements gives one answer everywhere.
    exact: bool

    @property
    def rank(self):
        return len(self.shape)


class RandomGraph:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick(18, 21)
        self.nodes, self.constants, self.operands = [], [], {}
        # ONNX does not say what a -1 stands for beside a size of 0.
        self.stretches = False
        self.declare_inputs()
        self.tensors = [
            Tensor(name, x.shape, True) for name, x in self.inputs(self.example).items()
        ]
        self.tensors.reverse()
        wanted = len(self.tensors) + self.integer(2, 8)
        for _ in range(30):
            if len(self.tensors) < wanted:
                self.grow()
        self.outputs = sorted({self.tensors[-1].name, self.pick(*self.tensors[2:]).name})

    def declare_inputs(self):
        rank = self.pick(1, 2, 3, 3, 4, 4, 4)
        first = [self.pick("a", "b", "c", "a", "b", 1, 2, 3, 4) for _ in range(rank)]
        first[self.integer(rank)] = "a"
        self.declared = {"x": first, "z": [self.pick(size, size, size, 1, "c") for size in first]}
        self.example = dict(zip("abc", self.rng.permutation([4, 5, 6]).tolist(), strict=True))
        self.shapeless = self.chance(0.08)

    def next_step(self):
        return self.pick(*STEPS)

    def integer(self, *bounds):
        return int(self.rng.integers(*bounds))

    def pick(self, *choices):
        return choices[self.integer(len(choices))]

    def chance(self, share):
        return self.rng.random() < share

    def axis(self, rank):
        return self.integer(-rank, rank) if rank else 0

    def axes(self, rank):
        some = self.rng.permutation(rank)[: self.pick(1, 1, 2)]
        return [int(axis) - self.pick(0, rank) for axis in some]

    def op(self, kind, *inputs, results=1, **attributes):
        names = [f"t{len(self.nodes)}_{index}" for index in range(results)]
        operands = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(node(kind, operands, names, **attributes))
        return names[0] if results == 1 else names

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weights(self, *shape):
        return (self.rng.normal(size=shape) / 2).astype(np.float32)

    def operand(self, value):
        """Integers as a constant, as an input of the model, or computed from data."""
        value = np.asarray(value, np.int64)
        if self.chance(0.8):
            return value
        if self.chance(0.5):
            name = f"operand{len(self.operands)}"
            self.operands[name] = value
            return name
        huge = self.op("Cast", self.op("Greater", "x", np.float32(1e9)), to=TensorProto.INT64)
        return self.op(
            "Add", self.op("ReduceSum", self.op("Reshape", huge, [-1]), keepdims=0), value
        )

    def size(self, x, axis):
        """As a list of one entry."""
        if self.chance(0.5):
            return self.op("Shape", x.name, start=axis, end=axis + 1 or 99)
        return self.op("Unsqueeze", self.op("Gather", self.op("Shape", x.name), axis), [0])

    def formula(self):
        x = self.pick(*[tensor for tensor in self.tensors if tensor.rank])
        size = self.size(x, self.axis(x.rank))
        for _ in range(self.integer(3)):
            size = self.op(
                self.pick("Add", "Sub", "Mul", "Div", "Min", "Max", "Mod"),
                size,
                [self.integer(1, 4)],
            )
        return size

    def join(self, *lists):
        return self.op("Concat", *lists, axis=0)

    def inputs(self, sizes):
        rng = np.random.default_rng(list(sizes.values()))
        return {
            name: rng.normal(size=[sizes.get(size, size) for size in shape]).astype(np.float32)
            for name, shape in self.declared.items()
        } | self.operands

    def model(self, outputs):
        declare = helper.make_tensor_value_info
        inputs = [
            declare(name, TensorProto.FLOAT, None if self.shapeless else shape)
            for name, shape in self.declared.items()
        ] + [declare(name, TensorProto.INT64, x.shape) for name, x in self.operands.items()]
        results = [declare(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "random", inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def grow(self):
        x = self.tensors[-1] if self.chance(0.8) else self.pick(*self.tensors)
        step, ranks, moves, compares = self.next_step()
        if x.rank not in ranks or (compares and not x.exact):
            return
        before = len(self.nodes), len(self.constants), dict(self.operands)
        name = step(self, x)
        file = self.model([name]).SerializeToString()
        results = attempt(onnx_runtime, file, self.inputs(self.example))
        if results and 0 < results[0].size < 5000 and results[0].ndim < 6:
            self.tensors.append(Tensor(name, results[0].shape, moves and x.exact))
        else:
            del self.nodes[before[0] :], self.constants[before[1] :]
            self.operands = before[2]


def step(ranks=range(1, 6), moves=False, compares=False):
    def register(function):
        STEPS.append((function, ranks, moves, compares))
        return function

    return register


@step(range(6))
def unary(g, x):
    return g.op(
        g.pick("Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Erf", "Softplus", "HardSwish"), x.name
    )


@step(range(6))
def binary(g, x):
    other = g.pick(*g.tensors).name if g.chance(0.7) else g.weights(*x.shape[g.pick(-1, 9) :])
    return g.op(g.pick("Add", "Sub", "Mul", "Max", "Min"), x.name, other)


@step(moves=True)
def transpose(g, x):
    if g.chance(0.2):
        return g.op("Transpose", x.name)
    return g.op("Transpose", x.name, perm=g.rng.permutation(x.rank).tolist())


@step(moves=True)
def squeeze(g, x):
    ones = [axis - g.pick(0, x.rank) for axis, size in enumerate(x.shape) if size == 1]
    if ones and g.chance(0.6):
        return g.op("Squeeze", x.name, g.operand(ones[:2]))
    return g.op("Squeeze", x.name)


@step(range(4), moves=True)
def unsqueeze(g, x):
    count = g.pick(1, 1, 2)
    axes = g.rng.permutation(x.rank + count)[:count] - g.pick(0, x.rank + count)
    return g.op("Unsqueeze", x.name, g.operand(axes))


@step(moves=True)
def flatten(g, x):
    return g.op("Flatten", x.name, axis=g.integer(-x.rank, x.rank + 1))


@step(moves=True)
def reshape_to_listed_sizes(g, x):
    kept = [0] * g.integer(x.rank)
    g.stretches |= bool(kept)
    return g.op(
        "Reshape", x.name, g.operand(kept + g.pick([-1], [-1, x.shape[-1]], [2, -1], [1, -1]))
    )


@step(moves=True)
def reshape_to_computed_sizes(g, x):
    sizes = [g.size(x, axis) for axis in range(x.rank)]
    place = g.integer(x.rank)
    if place and g.chance(0.5):
        sizes[place - 1 : place + 1] = [g.op("Mul", sizes[place - 1], sizes[place])]
    elif g.chance(0.5):
        sizes[place : place + 1] = [g.op("Div", sizes[place], [2]), [2]]
    if g.chance(0.4):
        sizes[g.integer(len(sizes))] = [-1]
        g.stretches = True
    if g.chance(0.3):
        sizes.reverse()
    return g.op("Reshape", x.name, g.join(*sizes), allowzero=1)


@step(moves=True)
def reshape_and_back(g, x):
    flat = g.op("Neg", g.op("Reshape", x.name, [-1]))
    return g.op("Reshape", flat, g.op("Shape", x.name))


@step(moves=True)
def slice_by_numbers(g, x):
    axes = g.axes(x.rank)
    bounds = [
        g.pick(
            (0, END, 1),
            (1, END, 2),
            (0, -1, 1),
            (-2, END, 1),
            (-1, -END, -1),
            (-3, 0, -2),
            (1, 3, 1),
        )
        for _ in axes
    ]
    starts, ends, steps = map(g.operand, zip(*bounds, strict=True))
    return g.op("Slice", x.name, starts, ends, g.operand(axes), steps)


@step(moves=True)
def slice_by_sizes(g, x):
    bound = g.formula() if g.chance(0.7) else g.op("Neg", g.formula())
    return g.op("Slice", x.name, *g.pick(([0], bound), (bound, [END])), [g.axis(x.rank)])


@step(moves=True)
def concat(g, x):
    other = g.pick(x, *[tensor for tensor in g.tensors if tensor.exact])
    return g.op("Concat", x.name, other.name, axis=g.axis(x.rank))


@step(moves=True)
def split(g, x):
    axis = g.axis(x.rank)
    if g.chance(0.5):
        return g.pick(*g.op("Split", x.name, results=2, axis=axis, num_outputs=2))
    sizes = g.join(g.operand([1]), g.op("Sub", g.size(x, axis), [1]))
    return g.pick(*g.op("Split", x.name, sizes, results=2, axis=axis))


@step(moves=True)
def pad(g, x):
    mode = g.pick("constant", "constant", "reflect", "edge")
    lowest = -1 if mode == "constant" else 0
    if g.chance(0.5):
        return g.op("Pad", x.name, g.operand(g.rng.integers(lowest, 2, 2 * x.rank)), mode=mode)
    axis = g.axis(x.rank)
    to_multiple = g.op("Mod", g.op("Neg", g.size(x, axis)), [3])
    return g.op("Pad", x.name, g.join([1], to_multiple), "", g.operand([axis]), mode=mode)


@step(range(5), moves=True)
def expand(g, x):
    sizes = g.join(g.formula(), *[g.pick([-1], g.size(x, axis)) for axis in range(x.rank)])
    ones = g.op(
        "ConstantOfShape", g.op("Shape", sizes), value=numpy_helper.from_array(np.array([1]))
    )
    return g.op(
        "Expand", x.name, g.op("Where", g.op("Equal", sizes, g.op("Neg", ones)), ones, sizes)
    )


@step(moves=True)
def tile(g, x):
    return g.op("Tile", x.name, g.operand([g.pick(1, 1, 2) for _ in x.shape]))


@step(moves=True)
def gather(g, x):
    return g.op(
        "Gather", x.name, g.operand(g.pick(0, -1, [0], [1, -1], [[0, -1]])), axis=g.axis(x.rank)
    )


@step(moves=True)
def gather_a_range(g, x):
    axis = g.axis(x.rank)
    size = g.op("Squeeze", g.size(x, axis))
    bounds = g.pick(
        (g.operand(1), size, g.operand(2)), (g.op("Sub", size, 1), -1, -1), (0, size, 1)
    )
    return g.op("Gather", x.name, g.op("Range", *bounds), axis=axis)


@step(range(2, 6), moves=True)
def triangle(g, x):
    return g.op("Trilu", x.name, g.operand(g.integer(-1, 2)), upper=g.integer(2))


@step()
def add_positions(g, x):
    positions = g.op("Range", 0, g.op("Squeeze", g.size(x, -1)), 1)
    return g.op("Add", x.name, g.op("Cast", positions, to=TensorProto.FLOAT))


@step(range(6))
def add_a_size(g, x):
    size = g.op("Size", x.name) if g.chance(0.3) else g.formula()
    return g.op("Add", x.name, g.op("Sin", g.op("Cast", size, to=TensorProto.FLOAT)))


@step()
def reduce(g, x):
    axes = [] if g.chance(0.15) else [g.operand(g.axes(x.rank))]
    kind = g.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1")
    return g.op(kind, x.name, *axes, keepdims=g.integer(2))


@step()
def running_sum(g, x):
    return g.op("CumSum", x.name, g.operand(g.axis(x.rank)), reverse=g.integer(2))


@step()
def softmax(g, x):
    return g.op(g.pick("Softmax", "LogSoftmax"), x.name, axis=g.axis(x.rank))


@step(moves=True, compares=True)
def search(g, x):
    index = g.op(
        g.pick("ArgMax", "ArgMin"),
        x.name,
        axis=g.axis(x.rank),
        keepdims=g.integer(2),
        select_last_index=g.integer(2),
    )
    return g.op("Cast", index, to=TensorProto.FLOAT)


@step(moves=True, compares=True)
def gather_the_largest(g, x):
    axis = g.axis(x.rank)
    return g.op("GatherElements", x.name, g.op("ArgMax", x.name, axis=axis), axis=axis)


@step(moves=True)
def top(g, x):
    axis = g.axis(x.rank)
    count = g.operand([g.pick(1, 2)]) if g.chance(0.5) else g.op("Min", g.size(x, axis), [3])
    return g.op("TopK", x.name, count, results=2, axis=axis, largest=g.integer(2))[0]


@step(moves=True, compares=True)
def choose(g, x):
    return g.op("Where", g.op("Less", x.name, np.float32(0.25)), x.name, np.float32(2))


@step()
def normalize(g, x):
    axis = g.pick(-1, g.axis(x.rank))
    scale = g.op("Expand", g.weights(1), g.op("Shape", x.name, start=axis))
    if g.chance(0.3):
        scale = g.weights(*x.shape[axis:])
    return g.op("LayerNormalization", x.name, scale, axis=axis, epsilon=0.1)


@step(range(3, 6))
def normalize_channels(g, x):
    scale, shift, mean = g.weights(3, x.shape[1])
    if g.chance(0.5):
        return g.op("InstanceNormalization", x.name, scale, shift, epsilon=0.1)
    return g.op("BatchNormalization", x.name, scale, shift, mean, scale * scale + 1)


@step()
def dense(g, x):
    if x.rank == 2 and g.chance(0.5):
        return g.op("Gemm", x.name, g.weights(3, x.shape[1]), g.weights(3), transB=1)
    return g.op("MatMul", x.name, g.weights(x.shape[-1], *g.pick([3], [4], [])))


@step(range(2, 5))
def attend(g, x):
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    scores = g.op("MatMul", x.name, g.op("Transpose", x.name, perm=order))
    positions = g.op("Range", 0, g.op("Squeeze", g.size(x, -2)), 1)
    seen = g.op("LessOrEqual", positions, g.op("Unsqueeze", positions, [1]))
    masked = g.op("Where", seen, g.op("Tanh", scores), np.float32(-1e4))
    return g.op("MatMul", g.op("Softmax", masked), x.name)


@step([2, 3])
def contract(g, x):
    equation = (
        g.pick("ij,kj->ik", "ij,ij->j") if x.rank == 2 else g.pick("bij,bkj->bik", "bij,bij->b")
    )
    return g.op("Einsum", x.name, x.name, equation=equation)


def window(g, x):
    taps = [g.pick(1, 2, 3) for _ in x.shape[2:]]
    strides = [g.integer(1, min(size, 2) + 1) for size in taps]
    if g.chance(0.25):
        return {"kernel_shape": taps, "strides": strides, "auto_pad": "SAME_UPPER"}
    return {
        "kernel_shape": taps,
        "strides": strides,
        "pads": [g.integer(size) for size in taps * 2],
    }


@step([3, 4])
def convolve(g, x):
    attributes, groups = window(g, x), g.pick(1, 1, x.shape[1])
    weights = g.weights(2 * groups, x.shape[1] // groups, *attributes["kernel_shape"])
    return g.op("Conv", x.name, weights, g.weights(2 * groups), group=groups, **attributes)


@step([3, 4])
def convolve_transposed(g, x):
    attributes = window(g, x)
    return g.op(
        "ConvTranspose", x.name, g.weights(x.shape[1], 2, *attributes["kernel_shape"]), **attributes
    )


@step([3, 4])
def pool(g, x):
    attributes = window(g, x)
    if g.chance(0.5):
        return g.op(
            "MaxPool", x.name, ceil_mode=g.integer(2) * ("pads" in attributes), **attributes
        )
    return g.op(
        "AveragePool", x.name, count_include_pad=g.integer(2) * ("pads" in attributes), **attributes
    )


@step(range(3, 6))
def pool_globally(g, x):
    return g.op(g.pick("GlobalAveragePool", "GlobalMaxPool"), x.name)


@step([4])
def resize(g, x):
    grid = g.pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    attributes = {"mode": "linear", "coordinate_transformation_mode": grid}
    if g.chance(0.5):
        scales = np.float32([1, 1, *[g.pick(1, 2, 3, 0.5, 1.5, 1.7) for _ in range(2)]])
        return g.op("Resize", x.name, "", scales, **attributes)
    sizes = g.join(g.op("Shape", x.name, end=2), g.formula(), g.operand([g.integer(1, 7)]))
    return g.op("Resize", x.name, "", "", sizes, **attributes)


@step([4], moves=True)
def move_blocks(g, x):
    if g.chance(0.5):
        return g.op("SpaceToDepth", x.name, blocksize=2)
    return g.op("DepthToSpace", x.name, blocksize=2, mode=g.pick("DCR", "CRD"))
