"""Random one-operator models that compute, in any of the types that quantized models have."""

from functools import partial

import numpy as np
from one_operator import Operator, Tensor, constant, result
from operator_cases import flip, pick
from tflite_builder import options

CASES = {}


def scaling(rng, dtype, reach):
    if dtype == np.float32:
        return None, 0
    if dtype == np.int16:
        return float(reach * rng.uniform(0.7, 1.4) / 32767), 0
    zero = int(rng.integers(-60, 60)) + (128 if dtype == np.uint8 else 0)
    return float(reach * rng.uniform(0.7, 1.4) / 127), zero


def operand(rng, shape, dtype, reach=4, positive=False):
    scale, zero = scaling(rng, dtype, reach)
    if dtype == np.float32:
        return Tensor(rng.uniform(0.1 if positive else -reach, reach, shape).astype(dtype))
    limits = np.iinfo(dtype)
    lowest = zero + limits.max // 100 if positive else limits.min
    return Tensor(rng.integers(lowest, limits.max + 1, shape).astype(dtype), scale, zero)


def alike(rng, x, shape):
    other = operand(rng, shape, x.values.dtype)
    return Tensor(other.values, x.scale, x.zero_point)


def outcome(rng, dtype, reach=4):
    return result(dtype, *scaling(rng, dtype, reach))


def any_shape(rng, lowest=1, highest=6):
    rank = int(rng.integers(lowest, highest + 1))
    return rng.integers(2, max(4, int(2000 ** (1 / rank))), rank).tolist()


def image(rng, dtype, channels=None):
    shape = [int(rng.integers(1, 3)), *rng.integers(6, 12, 2), channels or rng.integers(1, 9)]
    return operand(rng, shape, dtype)


def window(rng):
    strides = rng.integers(1, 4, 2).tolist()
    return {"padding": int(flip(rng)), "strideH": strides[0], "strideW": strides[1]}


def clamp(rng):
    return {"fusedActivationFunction": pick(rng, [0, 0, 1, 2, 3])}


def weights_and_bias(rng, x, shape, axis, per_channel):
    dtype, channels = x.values.dtype, shape[axis]
    if dtype == np.float32:
        return [constant(rng.normal(size=size) / 4, dtype) for size in (shape, channels)]
    scales = rng.uniform(1, 2, channels if per_channel and dtype != np.uint8 else 1) / 100
    codes = rng.integers(-7, 8, shape)
    if dtype == np.uint8:
        weights = Tensor(np.uint8(codes + 128), scales, 128, constant=True)
    else:
        weights = Tensor(np.int8(codes), scales, constant=True, axis=axis, four_bit=flip(rng))
    wide = np.int64 if dtype == np.int16 else np.int32
    steps = np.float32(scales) * np.float32(x.scale)
    return [weights, constant(rng.integers(-500, 500, channels), wide, steps)]


def convolution(name, rng, dtype):
    groups, depth, outputs = pick(rng, [1, 1, 2]), *rng.integers(1, 6, 2).tolist()
    x, taps = image(rng, dtype, groups * depth), rng.integers(1, 4, 2).tolist()
    dilation = {"dilationHFactor": pick(rng, [1, 1, 2]), "dilationWFactor": pick(rng, [1, 1, 2])}
    settings = window(rng) | clamp(rng) | dilation
    if name == "CONV_2D":
        table = options("Conv2DOptions", **settings)
        shape, axis = [groups * outputs, *taps, depth], 0
    else:
        table = options("DepthwiseConv2DOptions", depthMultiplier=outputs, **settings)
        shape, axis = [1, *taps, groups * depth * outputs], 3
    parameters = weights_and_bias(rng, x, shape, axis, flip(rng))
    return Operator(name, [x, *parameters], [outcome(rng, dtype)], table)


def transposed_convolution(name, rng, dtype):
    x, taps, settings = image(rng, dtype), rng.integers(1, 5, 2), window(rng)
    strides = np.array([settings["strideH"], settings["strideW"]])
    area = np.array(x.values.shape[1:3]) * strides + settings["padding"] * (taps - strides)
    weights, bias = weights_and_bias(rng, x, [5, *taps, x.values.shape[3]], 0, flip(rng))
    operands = [constant([len(x.values), *area, 5]), weights, x, bias]
    table = options("TransposeConvOptions", **settings, **clamp(rng))
    return Operator(name, operands, [outcome(rng, dtype)], table)


def dense(name, rng, dtype):
    x = operand(rng, any_shape(rng, 2, 5), dtype)
    parameters = weights_and_bias(
        rng, x, [int(rng.integers(2, 60)), x.values.shape[-1]], 0, flip(rng)
    )
    table = options("FullyConnectedOptions", keepNumDims=flip(rng), **clamp(rng))
    return Operator(name, [x, *parameters], [outcome(rng, dtype)], table)


def product(name, rng, dtype):
    batch, (rows, depth, columns) = any_shape(rng, 1, 4)[1:], rng.integers(2, 9, 3)
    batch = [min(size, 3) for size in batch]
    left, right = flip(rng), flip(rng)
    a = operand(rng, batch + ([depth, rows] if left else [rows, depth]), dtype, 1)
    batch = [pick(rng, [1, size, size]) for size in batch]
    b = operand(rng, batch + ([columns, depth] if right else [depth, columns]), dtype, 1)
    b.constant = flip(rng)
    if b.constant and dtype == np.int8:
        b.zero_point = 0
    table = options("BatchMatMulOptions", adjX=left, adjY=right)
    return Operator(name, [a, b], [outcome(rng, dtype)], table)


def pool(name, rng, dtype):
    x, taps = image(rng, dtype), rng.integers(1, 4, 2).tolist()
    settings = window(rng) | clamp(rng) | {"filterHeight": taps[0], "filterWidth": taps[1]}
    return Operator(name, [x], [x.result()], options("Pool2DOptions", **settings))


def resize(name, rng, dtype):
    x, mode = image(rng, dtype), rng.integers(3)
    table = "ResizeBilinearOptions" if name == "RESIZE_BILINEAR" else "ResizeNearestNeighborOptions"
    settings = options(table, alignCorners=mode == 1, halfPixelCenters=mode == 2)
    return Operator(name, [x, constant(rng.integers(3, 25, 2))], [x.result()], settings)


def function(name, rng, dtype):
    x = operand(rng, any_shape(rng), dtype, positive=name in ("LOG", "SQRT", "RSQRT"))
    table = options("LeakyReluOptions", alpha=0.1) if name == "LEAKY_RELU" else None
    return Operator(name, [x], [outcome(rng, dtype)], table)


def squashing(name, rng, dtype):
    x = operand(rng, any_shape(rng), dtype, pick(rng, [1, 4, 20]))
    scale, zero = {
        "TANH": (1 / 128, 0),
        "L2_NORMALIZATION": (1 / 128, 0),
        "LOG_SOFTMAX": (1 / 16, 127),
    }.get(name, (1 / 256, -128))
    if dtype.itemsize > 1:
        scale, zero = 2**-15 if dtype == np.int16 else None, 0
    table = {
        "SOFTMAX": options("SoftmaxOptions", beta=1.0),
        "L2_NORMALIZATION": options("L2NormOptions"),
    }.get(name)
    return Operator(name, [x], [result(dtype, scale, zero + 128 * (dtype == np.uint8))], table)


def arithmetic(name, rng, dtype):
    shape = any_shape(rng)
    other = shape if flip(rng) else [pick(rng, [1, size]) for size in shape[rng.integers(2) :]]
    a, b = operand(rng, shape, dtype), operand(rng, other, dtype, positive=name in ("DIV", "POW"))
    y, table = outcome(rng, dtype, 8), None
    if name in ("MAXIMUM", "MINIMUM"):
        b, y = alike(rng, a, other), a.result()
    elif name in ("ADD", "SUB"):
        table = options(name.title() + "Options", potScaleInt16=False, **clamp(rng))
    elif name in ("MUL", "DIV"):
        table = options(name.title() + "Options", **clamp(rng))
    elif name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        y = result(np.bool_)
    b.constant = flip(rng)
    return Operator(name, [a, b], [y], table)


def reduction(name, rng, dtype):
    x = operand(rng, any_shape(rng) if flip(rng) else any_shape(rng, 4, 4), dtype)
    rank = x.values.ndim
    axes = rng.permutation(rank)[: rng.integers(1, 4)] if rank != 4 or flip(rng) else [1, 2]
    own = name in ("MEAN", "SUM") and rng.integers(4)
    y = outcome(rng, dtype, 20 if name == "SUM" else 1) if own else x.result()
    return Operator(name, [x, constant(axes)], [y], options("ReducerOptions", keepDims=flip(rng)))


def ranking(name, rng, dtype):
    x, (index, code) = (
        operand(rng, any_shape(rng), dtype),
        pick(rng, [(np.int32, 2), (np.int64, 4)]),
    )
    table = options("ArgMaxOptions" if name == "ARG_MAX" else "ArgMinOptions", outputType=code)
    return Operator(name, [x, constant(rng.integers(x.values.ndim))], [result(index)], table)


def conversion(name, rng, dtype):
    other = np.float32 if name == "DEQUANTIZE" else pick(rng, [np.int8, np.uint8, np.int16])
    return Operator(name, [operand(rng, any_shape(rng), dtype)], [outcome(rng, np.dtype(other))])


def selection(name, rng, dtype):
    x = operand(rng, any_shape(rng), dtype)
    shape = x.values.shape
    condition = Tensor(np.asarray(rng.random(shape if flip(rng) else shape[1:]) < 0.5))
    return Operator(name, [condition, x, alike(rng, x, shape)], [x.result()])


for family, names in [
    (convolution, "CONV_2D DEPTHWISE_CONV_2D"),
    (transposed_convolution, "TRANSPOSE_CONV"),
    (dense, "FULLY_CONNECTED"),
    (product, "BATCH_MATMUL"),
    (pool, "AVERAGE_POOL_2D MAX_POOL_2D"),
    (resize, "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"),
    (function, "ABS ELU EXP GELU HARD_SWISH LEAKY_RELU LOG NEG RSQRT SQRT"),
    (function, "RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1"),
    (squashing, "LOGISTIC TANH SOFTMAX LOG_SOFTMAX L2_NORMALIZATION"),
    (arithmetic, "ADD SUB MUL DIV SQUARED_DIFFERENCE MAXIMUM MINIMUM PRELU POW FLOOR_DIV"),
    (arithmetic, "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"),
    (reduction, "MEAN SUM REDUCE_MAX REDUCE_MIN"),
    (ranking, "ARG_MAX ARG_MIN"),
    (conversion, "QUANTIZE DEQUANTIZE"),
    (selection, "SELECT_V2"),
]:
    CASES.update({name.lower(): partial(family, name) for name in names.split()})
