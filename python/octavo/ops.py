"""TensorFlow's range operators, on NumPy arrays and under TensorFlow's names.

A quantized tensor is a triple: integer codes, and the min and the max that they span.

x = ops.quantize_v2(image, 0, 1, mode="MIN_FIRST")
sums = ops.quantized_conv2d(x, (weights, -1, 1))
codes, low, high = ops.quantize_down_and_shrink_range(sums)
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from octavo._native import run_range_operator as _run

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike, DTypeLike, NDArray

    _Floats: TypeAlias = NDArray[np.float32]
    _Triple: TypeAlias = tuple[ArrayLike, ArrayLike, ArrayLike]
    _Pair: TypeAlias = int | tuple[int, int]
    _Mode: TypeAlias = Literal["MIN_COMBINED", "MIN_FIRST", "SCALED"]
    _Padding: TypeAlias = Literal["SAME", "VALID"]


class Ranged(NamedTuple):
    """Codes of type uint8, int8 or int32. The limits are scalars, or vectors along an axis."""

    codes: NDArray[Any]
    min: _Floats
    max: _Floats


def quantize_v2(
    input: ArrayLike,
    min: ArrayLike,
    max: ArrayLike,
    dtype: DTypeLike = np.uint8,
    *,
    mode: _Mode = "MIN_COMBINED",
    round_mode: Literal["HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"] = "HALF_AWAY_FROM_ZERO",
    narrow_range: bool = False,
    axis: int = -1,
    ensure_minimum_range: float = 0.01,
    threads: int = 1,
) -> Ranged:
    """Turns floats into codes. The range is widened to hold zero. An `axis` of -1 means none."""
    return Ranged(
        *_run(
            "QuantizeV2",
            _floats(input, min, max),
            threads,
            dtype=np.dtype(dtype).name,
            mode=mode,
            round_mode=round_mode,
            narrow_range=narrow_range,
            axis=axis,
            minimum_range=ensure_minimum_range,
        )
    )


def dequantize(
    input: _Triple,
    *,
    mode: _Mode = "MIN_COMBINED",
    narrow_range: bool = False,
    axis: int = -1,
    threads: int = 1,
) -> _Floats:
    """Turns codes into floats. The results of the other operators are in mode "MIN_FIRST"."""
    return _run(
        "Dequantize", _operands(input), threads, mode=mode, narrow_range=narrow_range, axis=axis
    )[0]


def requantization_range(input: _Triple, *, threads: int = 1) -> tuple[_Floats, _Floats]:
    """The min and the max that int32 codes really reach. The min is at most zero."""
    low, high = _run("RequantizationRange", _operands(input), threads)
    return low, high


def requantize(input: _Triple, min: ArrayLike, max: ArrayLike, *, threads: int = 1) -> Ranged:
    """Turns int32 codes into uint8 ones of the given range."""
    return Ranged(*_run("Requantize", _operands(input) + _floats(min, max), threads))


def quantize_down_and_shrink_range(input: _Triple, *, threads: int = 1) -> Ranged:
    """Turns int32 codes into uint8 ones of the range that they reach."""
    return Ranged(*_run("QuantizeDownAndShrinkRange", _operands(input), threads))


def quantized_conv2d(
    image: _Triple,
    filter: _Triple,
    strides: _Pair = 1,
    padding: _Padding = "SAME",
    *,
    threads: int = 1,
) -> Ranged:
    """Convolves a uint8 image [N, H, W, C] with a uint8 filter [KH, KW, C, O], to int32."""
    return _binary(
        "QuantizedConv2D", image, filter, threads, strides=_pair(strides), padding=padding
    )


def quantized_mat_mul(
    a: _Triple,
    b: _Triple,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    threads: int = 1,
) -> Ranged:
    """Multiplies two uint8 matrices, to int32."""
    return _binary(
        "QuantizedMatMul", a, b, threads, transpose_a=transpose_a, transpose_b=transpose_b
    )


def quantized_mul(a: _Triple, b: _Triple, *, threads: int = 1) -> Ranged:
    """Multiplies uint8 codes element by element, with broadcasting, to int32."""
    return _binary("QuantizedMul", a, b, threads)


def quantized_add(a: _Triple, b: _Triple, *, threads: int = 1) -> Ranged:
    """Adds uint8 codes element by element, with broadcasting, to int32."""
    return _binary("QuantizedAdd", a, b, threads)


def quantized_bias_add(input: _Triple, bias: _Triple, *, threads: int = 1) -> Ranged:
    """Adds a vector along the last axis, from uint8 or int8 to int32."""
    return _binary("QuantizedBiasAdd", input, bias, threads)


def quantized_relu(input: _Triple, *, threads: int = 1) -> Ranged:
    """Raises codes to that of zero."""
    return Ranged(*_run("QuantizedRelu", _operands(input), threads))


def quantized_relu6(input: _Triple, *, threads: int = 1) -> Ranged:
    """Clamps codes to those of zero and six."""
    return Ranged(*_run("QuantizedRelu6", _operands(input), threads))


def quantized_max_pool(
    image: _Triple, size: _Pair, strides: _Pair, padding: _Padding, *, threads: int = 1
) -> Ranged:
    """The largest code under each window."""
    return _pool("QuantizedMaxPool", image, size, strides, padding, threads)


def quantized_avg_pool(
    image: _Triple, size: _Pair, strides: _Pair, padding: _Padding, *, threads: int = 1
) -> Ranged:
    """The average of the uint8 codes under each window, rounded down."""
    return _pool("QuantizedAvgPool", image, size, strides, padding, threads)


def quantized_reshape(input: _Triple, shape: Sequence[int]) -> Ranged:
    """The same codes in another shape. One size may be -1."""
    codes, *limits = _operands(input)
    return Ranged(*_run("QuantizedReshape", (codes, np.array(shape, np.int64, ndmin=1), *limits)))


def quantized_concat(inputs: Sequence[_Triple], axis: int, *, threads: int = 1) -> Ranged:
    """Joins tensors along an axis, in a range that holds all of theirs."""
    columns = zip(*map(_operands, inputs), strict=True)
    operands = (axis, *(operand for column in columns for operand in column))
    return Ranged(*_run("QuantizedConcat", operands, threads))


def fake_quant_with_min_max_args(
    input: ArrayLike,
    min: float = -6,
    max: float = 6,
    *,
    num_bits: int = 8,
    narrow_range: bool = False,
    threads: int = 1,
) -> _Floats:
    """Rounds floats to the values of codes, in a range that is slid until zero is one of them."""
    operands = _floats(input)
    return _fake("Args", operands, num_bits, narrow_range, threads=threads, min=min, max=max)[0]


def fake_quant_with_min_max_vars(
    input: ArrayLike,
    min: ArrayLike,
    max: ArrayLike,
    *,
    num_bits: int = 8,
    narrow_range: bool = False,
    threads: int = 1,
) -> _Floats:
    """Like `fake_quant_with_min_max_args`, but the range [0, 0] is allowed, and gives zeros."""
    return _fake("Vars", _floats(input, min, max), num_bits, narrow_range, threads=threads)[0]


def fake_quant_with_min_max_vars_per_channel(
    input: ArrayLike,
    min: ArrayLike,
    max: ArrayLike,
    *,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> _Floats:
    """Like `fake_quant_with_min_max_vars`, with a range for each index along the last axis."""
    return _fake("VarsPerChannel", _floats(input, min, max), num_bits, narrow_range)[0]


def fake_quant_with_min_max_args_gradient(
    gradient: ArrayLike,
    input: ArrayLike,
    min: float = -6,
    max: float = 6,
    *,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> _Floats:
    """The gradient where the input lies within the range, and zero elsewhere."""
    operands = _floats(gradient, input)
    return _fake("ArgsGradient", operands, num_bits, narrow_range, min=min, max=max)[0]


def fake_quant_with_min_max_vars_gradient(
    gradient: ArrayLike,
    input: ArrayLike,
    min: ArrayLike,
    max: ArrayLike,
    *,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> tuple[_Floats, ...]:
    """The gradients of the input, the min and the max."""
    return _fake("VarsGradient", _floats(gradient, input, min, max), num_bits, narrow_range)


def fake_quant_with_min_max_vars_per_channel_gradient(
    gradient: ArrayLike,
    input: ArrayLike,
    min: ArrayLike,
    max: ArrayLike,
    *,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> tuple[_Floats, ...]:
    """The gradients of the input, the mins and the maxes."""
    operands = _floats(gradient, input, min, max)
    return _fake("VarsPerChannelGradient", operands, num_bits, narrow_range)


def _floats(*values: ArrayLike) -> tuple[ArrayLike, ...]:
    return tuple(np.asarray(value, np.float32) for value in values)


def _operands(triple: _Triple) -> tuple[ArrayLike, ...]:
    if isinstance(triple, np.ndarray) or len(triple) != 3:
        raise TypeError("a quantized tensor is a tuple of three: its codes, its min and its max")
    codes, low, high = triple
    return codes, np.asarray(low, np.float32), np.asarray(high, np.float32)


def _pair(value: _Pair) -> tuple[int, int]:
    if isinstance(value, int | np.integer):
        return value, value
    if len(value) != 2:
        raise ValueError(f"expected one number or (vertical, horizontal), not {value!r}")
    return value


def _binary(name: str, a: _Triple, b: _Triple, threads: int, **attributes: Any) -> Ranged:
    first, second = _operands(a), _operands(b)
    operands = (first[0], second[0], *first[1:], *second[1:])
    return Ranged(*_run(name, operands, threads, **attributes))


def _pool(
    name: str, image: _Triple, size: _Pair, strides: _Pair, padding: _Padding, threads: int
) -> Ranged:
    operands = _operands(image)
    return Ranged(
        *_run(name, operands, threads, size=_pair(size), strides=_pair(strides), padding=padding)
    )


def _fake(
    kind: str, operands: tuple[ArrayLike, ...], bits: int, narrow_range: bool, **attributes: Any
) -> tuple[_Floats, ...]:
    name = "FakeQuantWithMinMax" + kind
    return tuple(_run(name, operands, bits=bits, narrow_range=narrow_range, **attributes))
