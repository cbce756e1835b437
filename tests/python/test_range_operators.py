"""The range operators: graphs with TensorFlow 2.19's recorded results, and octavo.ops."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from command import run

import octavo
from octavo import ops

CASES = sorted(Path(__file__).with_name("range_cases").glob("*.pb"))
IMAGE = (np.arange(1, 17, dtype=np.uint8).reshape(1, 4, 4, 1), 0, 255)
FILTER = (np.arange(1, 10, dtype=np.uint8).reshape(3, 3, 1, 1), 0, 255)
SUMS = np.array([-(2**23), 0, 2**23], np.int32)


def recorded(case, prefix):
    with np.load(case.with_suffix(".npz")) as archive:
        count = sum(key.startswith(prefix) for key in archive)
        return [archive[f"{prefix}_{index}"] for index in range(count)]


def assert_recorded(case, results):
    for result, expected in zip(results, recorded(case, "output"), strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-5)
        else:
            np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_graphs_give_the_recorded_results(case):
    for kernels in octavo.available_kernels():
        assert_recorded(case, octavo.load(case, 2, kernels=kernels).run(recorded(case, "input")))


def test_the_command_runs_them(tmp_path):
    case = CASES[0].with_name("QuantizedConv2D-basic-odd-padding-01.pb")
    assert_recorded(case, run(Path(shutil.copy(case, tmp_path)), *recorded(case, "input")))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("count", [100, 1000, 10_000, 100_000, 1_000_000])
def test_the_range_of_a_ramp(count, threads):
    ramp = np.arange(count, dtype=np.int32)[None]
    limits = ops.requantization_range((ramp, -(2**31), 2**31), threads=threads)
    assert limits == (0, count - 0.5)


def test_convolution():
    codes, low, high = ops.quantized_conv2d(IMAGE, FILTER, strides=2)
    assert codes.ravel().tolist() == [348, 252, 274, 175]
    assert (low, high) == (-(2**31), 2**31)
    assert ops.quantized_conv2d(IMAGE, FILTER, (1, 2), "VALID").codes.shape == (1, 2, 1, 1)


def test_padding_adds_nothing_when_zero_has_no_code():
    ones = (np.ones((3, 3, 1, 1), np.uint8), 0, 255)
    image = (np.zeros((1, 2, 2, 1), np.uint8), -300, -45)
    assert ops.quantized_conv2d(image, ones).codes.ravel().tolist() == [4 * -300] * 4


def test_a_layer_comes_close_to_its_float_form():
    random = np.random.default_rng(0)
    x, w, bias = (random.uniform(-1, 1, shape) for shape in ((5, 30), (7, 30), 7))

    def quantized(values):
        return ops.quantize_v2(values, -1, 1, mode="MIN_FIRST")

    sums = ops.quantized_mat_mul(quantized(x), quantized(w), transpose_b=True)
    narrow = ops.requantize(sums, *ops.requantization_range(sums))
    sums = ops.quantized_bias_add(narrow, quantized(bias))
    result = ops.quantized_relu(ops.quantize_down_and_shrink_range(sums))
    expected = np.maximum(x @ w.T + bias, 0)
    np.testing.assert_allclose(ops.dequantize(result, mode="MIN_FIRST"), expected, atol=0.12)


def test_the_other_functions():
    def values(result):
        return result.codes.ravel().tolist()

    assert values(ops.quantized_max_pool(IMAGE, 2, 2, "VALID")) == [6, 8, 14, 16]
    assert values(ops.quantized_avg_pool(IMAGE, (4, 2), 2, "VALID")) == [7, 9]
    assert values(ops.quantized_relu6(FILTER)) == [1, 2, 3, 4, 5, 6, 6, 6, 6]
    assert values(ops.quantized_mul(FILTER, FILTER)) == [n * n for n in range(1, 10)]
    doubled = ops.dequantize(ops.quantized_add(FILTER, FILTER), mode="SCALED")
    np.testing.assert_allclose(doubled, 2 * FILTER[0], atol=0.05)
    assert ops.quantized_reshape(IMAGE, [2, -1]).codes.shape == (2, 8)
    joined = ops.quantized_concat([(np.uint8([10]), 0, 255), (np.uint8([10]), 0, 510)], 0)
    assert (values(joined), joined.max) == ([5, 10], 510)
    rows = ops.quantize_v2([[1], [1]], [-1, -127], [1, 127], np.int8, mode="SCALED", axis=0)
    assert values(rows) == [127, 1]


def test_fake_quantization_and_its_gradients():
    x, gradient = [-1, 0.1, 0.2, 70], [1, 2, 3, 4]
    rounded = [0, 0, 0.25, 63.75]
    assert ops.fake_quant_with_min_max_args(x, -0.1, 63.65).tolist() == rounded
    assert ops.fake_quant_with_min_max_vars(x, -0.1, 63.65).tolist() == rounded
    assert ops.fake_quant_with_min_max_args_gradient(gradient, x, 0, 1).tolist() == [0, 2, 3, 0]
    assert ops.fake_quant_with_min_max_vars_gradient(gradient, x, 0, 1)[1:] == (1, 4)
    limits = [0] * 4, [3, 3, 0, 6]
    by_channel = ops.fake_quant_with_min_max_vars_per_channel(x, *limits, num_bits=2)
    assert by_channel.tolist() == [0, 0, 0, 6]
    gradients = ops.fake_quant_with_min_max_vars_per_channel_gradient(gradient, x, *limits)
    assert gradients[2].tolist() == [0, 0, 0, 4]


def test_empty_tensors_keep_their_ranges():
    none = (np.zeros((0, 4, 4, 1), np.uint8), -1, 2)
    for result in (
        ops.quantized_conv2d(none, FILTER),
        ops.quantized_avg_pool(none, 2, 2, "SAME"),
        ops.quantized_concat([none, none], 3),
        ops.quantized_add(none, none),
        ops.quantize_v2([], -1, 2),
    ):
        assert result.codes.size == 0
        assert result.min < 0 < result.max


def test_threads_may_call_at_once():
    def convolve(weight):
        weights = (np.full((3, 3, 1, 1), weight, np.uint8), 0, 255)
        return ops.quantized_conv2d(IMAGE, weights, 2, "VALID").codes.item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(convolve, range(200))) == [54 * weight for weight in range(200)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ops.quantize_v2([1], 2, 1), "min must not be above its max"),
        (lambda: ops.quantize_v2([1], np.nan, 1), "finite width"),
        (lambda: ops.quantize_v2([1], 0, 1, np.int16), "uint8, int8 or int32"),
        (lambda: ops.quantize_v2([1], 0, 1, mode="FIRST"), "MIN_FIRST or SCALED"),
        (lambda: ops.quantize_v2([1], 0, 1, round_mode="HALF_TO_EVEN"), "only mode SCALED"),
        (lambda: ops.quantize_v2([1, 2], [0], [1], axis=0), r"must have shape \[2\]"),
        (lambda: ops.dequantize((SUMS, 0, np.inf)), "finite width"),
        (lambda: ops.requantize((SUMS, -1, 1), 1, 2), "must not be above zero"),
        (lambda: ops.requantization_range((SUMS[:0], -1, 1)), "empty"),
        (lambda: ops.requantization_range((SUMS, [0, 0], 1)), "a scalar or have shape"),
        (lambda: ops.requantization_range(IMAGE), "must be int32"),
        (lambda: ops.quantized_conv2d(IMAGE, IMAGE), "the image has 1 channels"),
        (lambda: ops.quantized_conv2d(IMAGE, FILTER, 0), "stride is 0"),
        (lambda: ops.quantized_conv2d(IMAGE, (FILTER[0], 1, -1)), "second operand's range"),
        (lambda: ops.quantized_max_pool((IMAGE[0], 1, 0), 2, 2, "SAME"), "input's range"),
        (lambda: ops.quantized_concat([IMAGE, FILTER], 0), "does not fit"),
        (lambda: ops.quantized_concat([], 0), "at least one tensor"),
        (lambda: ops.fake_quant_with_min_max_vars([1], 2, 2), "too narrow"),
        (lambda: ops.fake_quant_with_min_max_args([1], num_bits=17), "from 2 to 16"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(call, cause):
    with pytest.raises(octavo.Error, match=cause):
        call()
