"""Times RequantizationRange and QuantizedConv2D beside TensorFlow's, on one thread.

Needs tensorflow-cpu, the octavo package and a C compiler. The contenders take turns, and each
figure is the median of those turns.
"""

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from octavo import ops

TURNS = 7
SECONDS_PER_TURN = 0.02

READ_LOOP = """
int read_all(const int* values, long count) {
  int all = 0;
  for (long i = 0; i < count; ++i) all |= values[i];
  return all;
}
"""


def read_loop(values: NDArray[np.int32]) -> Callable[[], object]:
    """A loop that only reads the array, vectorized by the compiler for this CPU."""
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "read.so"))
        flags = ["-O3", "-march=native", "-funroll-loops", "-shared", "-fPIC", "-xc", "-"]
        command = [os.environ.get("CC", "cc"), *flags, "-o", library]
        subprocess.run(command, input=READ_LOOP, text=True, check=True)
        read_all = ctypes.CDLL(library).read_all
    return lambda: read_all(ctypes.c_void_p(values.ctypes.data), ctypes.c_long(values.size))


def seconds_per_call(*contenders: Callable[[], object]) -> list[float]:
    def turn(call: Callable[[], object]) -> float:
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < SECONDS_PER_TURN:
            call()
            calls += 1
        return elapsed / calls

    turns = [[turn(call) for call in contenders] for _ in range(TURNS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def constants(codes: NDArray[Any], dtype: Any, low: float, high: float) -> tuple[Any, Any, Any]:
    """TensorFlow gets tensors of its own, so that no conversion is timed."""
    return tf.bitcast(codes, dtype), tf.constant(low, tf.float32), tf.constant(high, tf.float32)


def report(name: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> None:
    for mine, other in zip(ours(), theirs(), strict=True):
        np.testing.assert_array_equal(mine, other.numpy())
    octavo, tensorflow = seconds_per_call(ours, theirs)
    print(f"| {name} | {octavo * 1e6:,.1f} | {tensorflow * 1e6:,.1f} | {tensorflow / octavo:.1f} |")


def time_scan(count: int) -> tuple[NDArray[np.int32], Callable[[], object]]:
    ramp = np.arange(count, dtype=np.int32)[None]
    codes, low, high = constants(ramp, tf.qint32, -256, 256)

    def scan() -> object:
        return ops.requantization_range((ramp, -256.0, 256.0))

    report(
        f"RequantizationRange, {count:,}",
        scan,
        lambda: tf.raw_ops.RequantizationRange(input=codes, input_min=low, input_max=high),
    )
    return ramp, scan


def time_convolution() -> None:
    random = np.random.default_rng(0)
    image = (random.integers(0, 256, (1, 56, 56, 64), np.uint8), -1.0, 5.0)
    weights = (random.integers(0, 256, (3, 3, 64, 64), np.uint8), -1.0, 1.0)
    arguments: dict[str, Any] = {}
    for role, (codes, low, high) in {"input": image, "filter": weights}.items():
        names = (role, f"min_{role}", f"max_{role}")
        arguments.update(zip(names, constants(codes, tf.quint8, low, high), strict=True))
    report(
        "QuantizedConv2D, 1x56x56x64 by 64 of 3x3",
        lambda: ops.quantized_conv2d(image, weights),
        lambda: tf.raw_ops.QuantizedConv2D(**arguments, strides=[1, 1, 1, 1], padding="SAME"),
    )


def main() -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    print("| Operator | Octavo, µs | TensorFlow, µs | Ratio |\n| --- | ---: | ---: | ---: |")
    for power in range(2, 9):
        ramp, scan = time_scan(10**power)
    time_convolution()

    ours, loop = seconds_per_call(scan, read_loop(ramp))
    print(
        f"\nThe largest scan reads {ramp.nbytes / ours / 1e9:.1f} GB/s, which is {loop / ours:.0%} "
        f"of a plain loop's {ramp.nbytes / loop / 1e9:.1f} GB/s."
    )


if __name__ == "__main__":
    main()
