"""Random one-operator models. Each function takes a seeded generator and makes one."""

from functools import partial

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers
from one_operator import Operator, Tensor, constant, result
from tflite_builder import options

PLAIN = [np.float32, np.int32]
EIGHT_BIT = [*PLAIN, np.int8, np.uint8]
NUMBERS = [*EIGHT_BIT, np.int16, np.int64]
CASES = {}


def case(make):
    CASES[make.__name__] = make
    return make


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def flip(rng):
    return bool(rng.integers(2))


def shape_of(rng, lowest=1, highest=4):
    return rng.integers(1, 5, rng.integers(lowest, highest + 1)).tolist()


def any_axis(rng, rank):
    return int(rng.integers(-rank, rank))


def tensor(rng, shape, dtypes=NUMBERS):
    dtype = np.dtype(pick(rng, dtypes))
    if dtype == np.bool_:
        return Tensor(np.asarray(rng.random(shape) < 0.5))
    if dtype == np.float32:
        return Tensor(rng.normal(0, 3, shape).astype(dtype))
    values = rng.integers(0 if dtype == np.uint8 else -100, 100, shape).astype(dtype)
    if dtype.itemsize > 2:
        return Tensor(values)
    return Tensor(values, 0.05, 7 if dtype.itemsize == 1 else 0)


def like(rng, other, shape):
    return tensor(rng, shape, [other.values.dtype])


def moving(name, x, *operands, settings=None, results=1):
    return Operator(name, [x, *operands], [x.result()] * results, settings)


@case
def reshape(rng):
    shape = shape_of(rng, 1, 6)
    new = rng.permutation(shape).tolist()
    new[rng.integers(len(new))] = -1
    if flip(rng):
        return moving("RESHAPE", tensor(rng, shape), constant(new))
    return moving("RESHAPE", tensor(rng, shape), settings=options("ReshapeOptions", newShape=new))


@case
def squeeze(rng):
    shape = [1, *shape_of(rng), 1]
    axes = pick(rng, [[], [0], [-1], [0, -1]])
    return moving(
        "SQUEEZE", tensor(rng, shape), settings=options("SqueezeOptions", squeezeDims=axes)
    )


@case
def expand_dims(rng):
    shape = shape_of(rng, 0)
    return moving("EXPAND_DIMS", tensor(rng, shape), constant(any_axis(rng, len(shape) + 1)))


@case
def pad(rng):
    x = tensor(rng, shape_of(rng, 1, 5))
    paddings = constant(rng.integers(0, 3, (x.values.ndim, 2)), pick(rng, [np.int32, np.int64]))
    if flip(rng):
        return moving("PAD", x, paddings)
    return moving("PADV2", x, paddings, like(rng, x, []))


@case
def mirror_pad(rng):
    shape, mode = shape_of(rng, 1, 5), int(flip(rng))
    paddings = constant([rng.integers(0, size + mode, 2) for size in shape])
    settings = options("MirrorPadOptions", mode=mode)
    return moving("MIRROR_PAD", tensor(rng, shape), paddings, settings=settings)


@case
def concatenation(rng):
    shape = shape_of(rng, 1, 5)
    axis = any_axis(rng, len(shape))
    parts = [tensor(rng, shape)]
    for _ in range(rng.integers(3)):
        shape[axis] = rng.integers(1, 4)
        parts.append(like(rng, parts[0], shape))
        if parts[0].values.dtype == np.uint8:
            parts[-1].scale, parts[-1].zero_point = rng.uniform(0.02, 0.2), rng.integers(50)
    return moving("CONCATENATION", *parts, settings=options("ConcatenationOptions", axis=axis))


@case
def pack(rng):
    shape = shape_of(rng, 0)
    x = tensor(rng, shape)
    settings = options("PackOptions", valuesCount=2, axis=any_axis(rng, len(shape) + 1))
    return moving("PACK", x, like(rng, x, shape), settings=settings)


@case
def unpack(rng):
    shape = shape_of(rng)
    axis = any_axis(rng, len(shape))
    x = tensor(rng, shape, [*EIGHT_BIT, np.int16, np.bool_])
    settings = options("UnpackOptions", num=shape[axis], axis=axis)
    return moving("UNPACK", x, settings=settings, results=shape[axis])


@case
def split(rng):
    shape = shape_of(rng)
    axis = any_axis(rng, len(shape))
    shape[axis] *= 3
    x = tensor(rng, shape)
    return Operator(
        "SPLIT", [constant(axis), x], [x.result()] * 3, options("SplitOptions", numSplits=3)
    )


@case
def split_v(rng):
    shape, sizes = shape_of(rng), rng.integers(1, 4, 3)
    axis = any_axis(rng, len(shape))
    shape[axis] = sizes.sum()
    sizes[rng.integers(3)] = -1
    operands = tensor(rng, shape), constant(sizes), constant(axis)
    return moving("SPLIT_V", *operands, settings=options("SplitVOptions", numSplits=3), results=3)


@case
def plain_slice(rng):
    shape = shape_of(rng, 1, 5)
    begin = rng.integers(shape)
    size = np.where(rng.random(len(shape)) < 0.3, -1, rng.integers(shape - begin) + 1)
    return moving("SLICE", tensor(rng, shape), Tensor(begin), constant(size, begin.dtype))


@case
def strided_slice(rng):
    shape = rng.integers(2, 6, rng.integers(1, 5)).tolist()
    kinds = [pick(rng, ["range", "range", "index"]) for _ in range(rng.integers(len(shape)) + 1)]
    # LiteRT, unlike TensorFlow and NumPy, misreads an ellipsis that stands for no axis.
    extra = pick(rng, [None, "new", "ellipsis" if len(kinds) < len(shape) else None])
    if extra:
        kinds.insert(rng.integers(len(kinds) + 1), extra)
    entries = [
        (rng.integers(-2, 2), 0, 1)
        if kind != "range"
        else (*rng.integers(-7, 7, 2), pick(rng, [-2, -1, 1, 1, 3]))
        for kind in kinds
    ]

    def mask(kind):
        return sum(1 << index for index, other in enumerate(kinds) if other == kind)

    settings = options(
        "StridedSliceOptions",
        beginMask=mask("range") & int(rng.integers(64)),
        endMask=mask("range") & int(rng.integers(64)),
        ellipsisMask=mask("ellipsis"),
        newAxisMask=mask("new"),
        shrinkAxisMask=mask("index"),
    )
    operands = map(constant, zip(*entries, strict=True))
    return moving("STRIDED_SLICE", tensor(rng, shape), *operands, settings=settings)


@case
def strided_slice_with_lengths(rng):
    operands = map(constant, [rng.integers(-7, -2, 2), rng.integers(1, 4, 2), [1, 2]])
    settings = options("StridedSliceOptions", offset=True)
    return moving("STRIDED_SLICE", tensor(rng, [7, 8]), *operands, settings=settings)


@case
def reverse(rng):
    shape = shape_of(rng, 1, 6)
    first = rng.integers(len(shape))
    axes = range(first, rng.integers(first, len(shape)) + 1)
    return moving("REVERSE_V2", tensor(rng, shape, [*NUMBERS, np.bool_]), constant(axes))


@case
def transpose(rng):
    shape = shape_of(rng, 1, 6)
    return moving("TRANSPOSE", tensor(rng, shape), constant(rng.permutation(len(shape))))


@case
def space_and_depth(rng):
    size = int(rng.integers(1, 4))
    shape = np.array(shape_of(rng, 4, 4))
    if flip(rng):
        x = tensor(rng, shape * [1, size, size, 1], EIGHT_BIT)
        return moving("SPACE_TO_DEPTH", x, settings=options("SpaceToDepthOptions", blockSize=size))
    x = tensor(rng, shape * [1, 1, 1, size * size], EIGHT_BIT)
    return moving("DEPTH_TO_SPACE", x, settings=options("DepthToSpaceOptions", blockSize=size))


@case
def space_and_batch(rng):
    block = rng.integers(1, 4, rng.integers(1, 3))
    margins = rng.integers(0, 3, (len(block), 2))
    blocks = rng.integers(5, 7, len(block))
    if flip(rng):
        name, shape = "SPACE_TO_BATCH_ND", [2, *(blocks * block - margins.sum(1)), 3]
    else:
        name, shape = "BATCH_TO_SPACE_ND", [2 * block.prod(), *blocks, 3]
    return moving(name, tensor(rng, shape), constant(block), constant(margins))


@case
def tile(rng):
    shape = shape_of(rng, 1, 5)
    return moving("TILE", tensor(rng, shape, EIGHT_BIT), constant(rng.integers(1, 4, len(shape))))


@case
def broadcast_to(rng):
    shape = shape_of(rng, 1, 7)
    x = tensor(rng, [pick(rng, [1, size]) for size in shape[rng.integers(len(shape)) :]])
    return Operator("BROADCAST_TO", [x, constant(shape)], [x.result()], version=2)


@case
def fill(rng):
    value = tensor(rng, [], [*PLAIN, np.int8, np.int16, np.int64, np.bool_])
    return Operator("FILL", [constant(shape_of(rng)), value], [value.result()])


@case
def zeros_like(rng):
    return moving("ZEROS_LIKE", tensor(rng, shape_of(rng), [*PLAIN, np.int64]))


@case
def shape_and_rank(rng):
    x = tensor(rng, shape_of(rng, 1, 8))
    if flip(rng):
        return Operator("RANK", [x], [result(np.int32)])
    dtype, code = pick(rng, [(np.int32, 2), (np.int64, 4)])
    return Operator("SHAPE", [x], [result(dtype)], options("ShapeOptions", outType=code))


@case
def broadcast_args(rng):
    shape = shape_of(rng, 2)
    a, b = (np.int32([pick(rng, [1, size]) for size in shape]) for _ in range(2))
    return moving("BROADCAST_ARGS", Tensor(a[1:]), Tensor(b))


@case
def arange(rng):
    dtype = pick(rng, [*PLAIN, np.int64])
    start, step = rng.uniform(-9, 9), pick(rng, [-3.3, -1.1, 1.7, 2.0])
    limit = start + step * rng.uniform(1, 9)
    return moving("RANGE", *(Tensor(np.array(v).astype(dtype)) for v in (start, limit, step)))


@case
def where(rng):
    dtype = pick(rng, [*EIGHT_BIT, np.int64, np.bool_])
    values = rng.integers(-1, 2, shape_of(rng)) * pick(rng, [0, 1, 1, 1])
    return Operator("WHERE", [Tensor(values.astype(dtype))], [result(np.int64)])


@case
def unique(rng):
    values = Tensor(rng.integers(0, 9, rng.integers(1, 20)).astype(pick(rng, NUMBERS)))
    index_type, code = pick(rng, [(np.int32, 2), (np.int64, 4)])
    results = [values.result(), result(index_type)]
    return Operator("UNIQUE", [values], results, options("UniqueOptions", idxOutType=code))


@case
def computed_top_k(rng):
    values = Tensor(rng.integers(0, 6, shape_of(rng)).astype(pick(rng, EIGHT_BIT)))
    k = Tensor(np.array(rng.integers(1, values.values.shape[-1] + 1), np.int32))
    return Operator("TOPK_V2", [values, k], [values.result(), result(np.int32)])


@case
def non_max_suppression(rng):
    """Coarse values give equal scores, overlaps at the threshold, and a few boxes without area."""
    count, soft = int(rng.integers(1, 80)), flip(rng)
    corners = rng.integers(0, 6, (count, 2))
    sides = rng.choice([-3, -2, 2, 3, 4, pick(rng, [0, 1, 1])], (count, 2))
    operands = [
        Tensor(np.float32(np.hstack([corners, corners + sides]))),
        Tensor(np.float32(rng.integers(0, pick(rng, [8, 999]), count) / 8)),
        Tensor(np.array(rng.integers(0, 40), np.int32), constant=flip(rng)),
        constant(pick(rng, [0, 0.25, 0.5, 0.5, 1]), np.float32),
        Tensor(np.array(pick(rng, [-np.inf, 0.25, 0.25, 200]), np.float32)),
        *[constant(pick(rng, [0, 0.1, 0.5]), np.float32)] * soft,
    ]
    results = [result(np.int32), *[result(np.float32)] * soft, result(np.int32)]
    return Operator(f"NON_MAX_SUPPRESSION_V{4 + soft}", operands, results)


@case
def gather(rng):
    shape = shape_of(rng)
    axis = int(rng.integers(len(shape)))
    batch = int(rng.integers(axis + 1))
    indices = rng.integers(shape[axis], size=shape[:batch] + shape_of(rng, 0, 2))
    indices = Tensor(np.asarray(indices, pick(rng, [np.int16, np.int32, np.int64])))
    settings = options("GatherOptions", axis=axis - len(shape) * flip(rng), batchDims=batch)
    return moving("GATHER", tensor(rng, shape), indices, settings=settings)


@case
def gather_nd(rng):
    shape = shape_of(rng)
    depth = rng.integers(len(shape)) + 1
    indices = rng.integers(shape[:depth], size=[*shape_of(rng, 0, 2), depth])
    return moving("GATHER_ND", tensor(rng, shape), Tensor(indices))


@case
def embedding_lookup(rng):
    table = tensor(rng, [6, *shape_of(rng, 1, 2)], [np.float32, np.int8])
    table.constant, table.zero_point = True, 0
    rows = table.result()
    if table.scale and flip(rng):
        table.scale, rows = rng.uniform(0.01, 1, pick(rng, [1, 6])), result(np.float32)
    return Operator(
        "EMBEDDING_LOOKUP", [Tensor(rng.integers(6, size=4, dtype="i4")), table], [rows]
    )


@case
def one_hot(rng):
    indices = Tensor(rng.integers(-1, 6, shape_of(rng, 1, 3), np.int32))
    on = tensor(rng, [], [*EIGHT_BIT, np.bool_])
    settings = options("OneHotOptions", axis=int(rng.integers(-1, indices.values.ndim + 1)))
    return Operator(
        "ONE_HOT", [indices, constant(5), on, like(rng, on, [])], [on.result()], settings
    )


def unary(name, dtypes, rng):
    x = tensor(rng, shape_of(rng), dtypes)
    if name == "ROUND":
        x.values = np.round(x.values * 2) / 2
    return moving(name, x)


def binary(name, dtypes, rng):
    shape = shape_of(rng)
    a = tensor(rng, shape, dtypes)
    b = like(rng, a, shape if name == "ATAN2" else [pick(rng, [1, size]) for size in shape[1:]])
    if name.startswith("FLOOR"):
        b.values[b.values == 0] = 3
    return moving(name, a, b)


def reduction(name, dtypes, rng):
    shape = shape_of(rng, 1, 3)
    x = tensor(rng, shape, dtypes)
    if x.values.dtype.kind == "i":
        x.values = np.sign(x.values) * (1 + x.values % 7 // 6)
    axes = constant([any_axis(rng, len(shape)) for _ in range(2)])
    return moving(name, x, axes, settings=options("ReducerOptions", keepDims=flip(rng)))


for family, names, dtypes in [
    (unary, "SIN COS FLOOR CEIL ROUND SQUARE RELU_0_TO_1", [np.float32]),
    (unary, "SIGN", PLAIN),
    (unary, "LOGICAL_NOT", [np.bool_]),
    (binary, "LOGICAL_AND LOGICAL_OR", [np.bool_]),
    (binary, "FLOOR_MOD", [*PLAIN, np.int64]),
    (binary, "ATAN2", [np.float32]),
    (reduction, "REDUCE_PROD", [*PLAIN, np.int64]),
    (reduction, "REDUCE_ANY REDUCE_ALL", [np.bool_]),
]:
    CASES.update({name.lower(): partial(family, name, dtypes) for name in names.split()})


@case
def add_n(rng):
    x = tensor(rng, shape_of(rng), PLAIN)
    return moving("ADD_N", x, *(like(rng, x, x.values.shape) for _ in range(rng.integers(1, 4))))


@case
def select(rng):
    shape = [*shape_of(rng, 0, 3), 2]
    condition = tensor(rng, pick(rng, [shape, shape[:1], []]), [np.bool_])
    x = tensor(rng, shape)
    return Operator("SELECT", [condition, x, like(rng, x, shape)], [x.result()])


@case
def cumsum(rng):
    x = tensor(rng, shape_of(rng), [*PLAIN, np.int64])
    settings = options("CumsumOptions", exclusive=flip(rng), reverse=flip(rng))
    return moving("CUMSUM", x, constant(any_axis(rng, x.values.ndim)), settings=settings)


@case
def l2_pool(rng):
    sizes = {name: int(rng.integers(1, 4)) for name in ("strideW", "strideH", "filterWidth")}
    settings = options("Pool2DOptions", padding=int(flip(rng)), filterHeight=2, **sizes)
    return moving("L2_POOL_2D", tensor(rng, [2, 6, 7, 3], [np.float32]), settings=settings)


@case
def local_response_normalization(rng):
    settings = options(
        "LocalResponseNormalizationOptions",
        radius=int(rng.integers(4)),
        bias=1.5,
        alpha=0.2,
        beta=0.75,
    )
    x = tensor(rng, [2, 2, 3, 6], [np.float32])
    operator = moving("LOCAL_RESPONSE_NORMALIZATION", x, settings=settings)
    # The reference kernel's window is one channel short, unlike the one that LiteRT really uses.
    operator.kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return operator


def lstm(form, rng, plain=False):
    """`form` is "float", "hybrid" (float data with int8 weights) or "integer"."""
    integer = form == "integer"
    batch, steps, depth, cells = (int(size) for size in rng.integers([1, 1, 1, 4], [4, 6, 20, 20]))
    coupled, peephole, projection, norm, time_major = (flip(rng) for _ in range(5))
    if plain:
        coupled = peephole = projection = norm = False
        steps, cells = int(rng.integers(1, 60)), int(rng.integers(1, 70))
    # LiteRT's integer peepholes run over the outputs where they should run over the cells.
    outputs = int(rng.integers(1, cells)) if projection and not (integer and peephole) else cells

    # Larger weights would make a long sequence chaotic.
    def weights(shape, dtype, spread=0.1 if plain else 0.3, mean=0.0):
        values = rng.normal(mean, spread, shape)
        if dtype == np.float32:
            return constant(values, dtype)
        scale = np.abs(values).max() / min(np.iinfo(dtype).max, 32767)
        return constant(np.round(values / scale), dtype, scale)

    def per_gate(make, used=True, gates=4):
        return [make() if used and (gate > 0 or not coupled) else None for gate in range(gates)]

    matrix = np.float32 if form == "float" else np.int8
    wide, bias = (np.int16, np.int32) if integer else (np.float32, np.float32)
    shape = [steps, batch, depth] if time_major else [batch, steps, depth]
    if integer:
        x = Tensor(rng.integers(-128, 128, shape, np.int8), 0.01, rng.integers(-20, 20))
        y = Tensor(np.zeros((batch, outputs), np.int8), 0.008, rng.integers(-9, 9), state=True)
        cell = Tensor(np.zeros((batch, cells), wide), 2.0 ** rng.integers(-15, -8), state=True)
        inner = [result(wide, rng.uniform(1e-4, 4e-4)) for _ in range(4)]
        inner.append(result(np.int8, 0.007, rng.integers(-9, 9)))
    else:
        x = Tensor(rng.normal(0, 0.5, shape).astype(np.float32))
        y, cell = (Tensor(np.zeros((batch, n), wide), state=True) for n in (outputs, cells))
        inner = []
    operands = [
        x,
        *per_gate(lambda: weights((cells, depth), matrix)),
        *per_gate(lambda: weights((cells, outputs), matrix)),
        *per_gate(lambda: weights(cells, wide if integer else matrix), peephole, 3),
        *per_gate(lambda: weights(cells, bias)),
        weights((outputs, cells), matrix) if projection else None,
        weights(outputs, bias) if projection and flip(rng) else None,
        y,
        cell,
        *per_gate(lambda: weights(cells, wide, 0.1, 0.5), norm),
    ]
    settings = options(
        "UnidirectionalSequenceLSTMOptions",
        fusedActivationFunction=pick(rng, [4, 4, 2, 3]) if form == "float" else 4,
        cellClip=pick(rng, [0.0, 0.4, 10.0]),
        projClip=pick(rng, [0.0, 0.3]),
        timeMajor=time_major,
        asymmetricQuantizeInputs=flip(rng),
    )
    return Operator("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, [y.result()], settings, inner)


def svdf(form, rng):
    integer = form == "integer"
    batch, depth, units, rank, memory = (int(size) for size in rng.integers(1, [4, 20, 9, 4, 7]))

    def weights(shape, dtype):
        values = rng.normal(0, 0.3, shape)
        if dtype == np.float32:
            return constant(values, dtype)
        scale = np.abs(values).max() / (127 if dtype == np.int8 else 4000)
        return constant(np.round(values / scale), dtype, scale)

    matrix = np.float32 if form == "float" else np.int8
    state = np.zeros((batch, units * rank * memory), np.int16 if integer else np.float32)
    reals = Tensor(rng.normal(0, 0.5, (batch, depth)).astype(np.float32))
    operands = [
        tensor(rng, (batch, depth), [np.int8]) if integer else reals,
        weights((units * rank, depth), matrix),
        weights((units * rank, memory), np.int16 if integer else matrix),
        weights(units, np.int32 if integer else np.float32) if flip(rng) else None,
        Tensor(state, 0.002 if integer else None, state=True),
    ]
    if integer and operands[3] and flip(rng):
        operands[3].scale = operands[2].scale * operands[4].scale
    activation = 1 if integer else pick(rng, [0, 1, 3])
    settings = options("SVDFOptions", rank=rank, fusedActivationFunction=activation)
    y = result(np.int8, 0.05, -9) if integer else result(np.float32)
    return Operator("SVDF", operands, [y], settings)


for form in ("float", "hybrid", "integer"):
    CASES[f"lstm_{form}"] = partial(lstm, form)
    CASES[f"lstm_{form}_plain"] = partial(lstm, form, plain=True)
    CASES[f"svdf_{form}"] = partial(svdf, form)


@case
def conv_3d(rng):
    channels, filters = rng.integers(1, 5, 2)
    x = tensor(rng, [rng.integers(1, 3), *rng.integers(5, 8, 3), channels], [np.float32])
    weights = constant(rng.normal(0, 0.1, [*rng.integers(1, 4, 3), channels, filters]), np.float32)
    steps = {f"stride{axis}": int(rng.integers(1, 3)) for axis in "DHW"}
    steps |= {f"dilation{axis}Factor": int(rng.integers(1, 3)) for axis in "DHW"}
    settings = options(
        "Conv3DOptions", padding=int(flip(rng)), fusedActivationFunction=int(flip(rng)), **steps
    )
    bias = constant(rng.normal(size=filters), np.float32) if flip(rng) else None
    return Operator("CONV_3D", [x, weights, bias], [result(np.float32)], settings)


def complex_tensor(rng):
    return Tensor((rng.normal(0, 3, (*shape_of(rng), 2)).astype(np.float32)).view(np.complex64))


@case
def rfft2d(rng):
    x = Tensor(rng.normal(0, 0.1, [*shape_of(rng, 0, 2), *rng.integers(1, 12, 2)]).astype("f4"))
    lengths = constant([2 ** rng.integers(0, 4), 2 ** rng.integers(1, 5)])
    return Operator("RFFT2D", [x, lengths], [result(np.complex64)])


@case
def complex_parts(rng):
    name = pick(rng, ["REAL", "IMAG", "COMPLEX_ABS", "CAST"])
    return Operator(name, [complex_tensor(rng)], [result(np.float32)])


@case
def cast_of_other_floats(rng):
    other = pick(rng, [np.complex64, np.float64, np.float16])
    return Operator("CAST", [tensor(rng, shape_of(rng), [np.float32])], [result(other)])


@case
def bitwise_xor(rng):
    shape = shape_of(rng)
    a, b = (tensor(rng, sizes, [np.int32]) for sizes in (shape, shape[-1:]))
    return Operator("BITWISE_XOR", [a, b], [result(np.int32)])


@case
def detection(rng):
    boxes, classes = 200, int(rng.integers(1, 6))
    anchors = np.hstack([rng.random((boxes, 2)), rng.uniform(0.1, 0.4, (boxes, 2))])
    real = [
        rng.uniform(-2, 2, (1, boxes, pick(rng, [4, 6]))),
        rng.random((1, boxes, classes + flip(rng))),
        anchors,
    ]
    if flip(rng):
        operands = [Tensor(values.astype(np.float32)) for values in real]
    else:
        operands = [Tensor((values / 0.02 + 110).astype(np.uint8), 0.02, 110) for values in real]
    per_class = flip(rng)
    # LiteRT leaves unused places as it finds them, except after suppression by class.
    settings = {
        "num_classes": classes,
        "max_detections": int(rng.integers(1, 12)),
        "max_classes_per_detection": 1 if per_class else int(rng.integers(classes)) + 1,
        "detections_per_class": int(rng.integers(1, 8)),
        "use_regular_nms": per_class,
        "nms_score_threshold": pick(rng, [0.11, 0.97]) if per_class else 0.31,
        "nms_iou_threshold": rng.uniform(0.1, 0.6),
        "y_scale": 10.0,
        "x_scale": 8.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
    }
    results = [result(np.float32)] * 4
    return Operator("TFLite_Detection_PostProcess", operands, results, flexbuffers.Dumps(settings))
