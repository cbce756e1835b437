"""Random ONNX graphs with open sizes, against ONNX Runtime at sizes that include 1 and 0.

OCTAVO_SEEDS=1000:3000 chooses other seeds.
"""

import os
import re
from collections import namedtuple

import numpy as np
import onnx
import pytest
from peer_process import attempt, litert, onnx_runtime
from random_onnx import RandomGraph

import octavo

SEEDS = range(*map(int, os.environ.get("OCTAVO_SEEDS", "0:200").split(":")))
# ONNX defines no result for these, though ONNX Runtime gives one.
UNDEFINED = (
    "is empty|the filter spans|all sizes must be positive|out of range for rank"
    r"|\(Gemm\): the permutation has 2 elements"
)
NEEDS_RANK = r"\((GatherElements|Pad|Resize)\): an input whose number|permutation must be constant"
LACKS_IN_TFLITE = "can only resize in this way"


def alike(actual, wanted):
    return all(
        ours.shape == theirs.shape and np.allclose(ours, theirs, 2e-3, 2e-3, equal_nan=True)
        for ours, theirs in zip(actual, wanted, strict=True)
    )


Case = namedtuple("Case", "sizes inputs wanted meets_empty")


def cases_of(graph, file):
    """Inputs, and the results on which ONNX Runtime agrees with itself."""
    names = [tensor.name for tensor in graph.tensors]
    everything = graph.model(names).SerializeToString()
    sizes = [graph.example, dict.fromkeys("abc", 1), {"a": 2, "b": 8, "c": 2}]
    sizes += [graph.example | {name: size} for name in "ab" for size in (0, 1)]
    sizes += [dict(zip("abc", graph.rng.integers(0, 8, 3).tolist(), strict=True))]
    for chosen in sizes:
        inputs = graph.inputs(chosen)
        wanted = attempt(onnx_runtime, file, inputs)
        steps = attempt(onnx_runtime, everything, inputs)
        if wanted and steps and alike(wanted, [steps[names.index(name)] for name in graph.outputs]):
            meets_empty = any(tensor.size == 0 for tensor in steps)
            finite = all(np.isfinite(tensor).all() for tensor in steps)
            if finite and not (meets_empty and graph.stretches):
                yield Case(chosen, inputs, wanted, meets_empty)


def unless_refused(causes, work, *arguments):
    try:
        return work(*arguments)
    except octavo.Error as error:
        if not re.search(causes, str(error)):
            raise
    return None


def check_in_octavo(model, cases):
    """Returns the cases that have a result."""
    passed = []
    for case in cases:
        actual = unless_refused(UNDEFINED, model.run, list(case.inputs.values()))
        if actual is not None:
            assert alike(actual, case.wanted), case.sizes
            passed.append(case)
    return passed


def written(model, path):
    model.save(path)
    return path.read_bytes()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed, tmp_path):
    graph = RandomGraph(seed)
    source = graph.model(graph.outputs)
    print(onnx.printer.to_text(source))
    model = unless_refused(NEEDS_RANK, octavo.load, source.SerializeToString())
    if model is None:
        pytest.skip("an operator needs a rank that is open")
    cases = check_in_octavo(model, cases_of(graph, source.SerializeToString()))
    if not cases:
        pytest.skip("ONNX Runtime disagrees with itself")
    if not graph.shapeless:
        model = octavo.convert(model)

    if file := unless_refused(NEEDS_RANK, written, model, tmp_path / "out.onnx"):
        check_in_octavo(octavo.load(file), cases)
        for case in cases:
            actual = attempt(onnx_runtime, file, case.inputs)
            # Some of its kernels take no empty tensor.
            assert alike(actual, case.wanted) if actual else case.meets_empty, case.sizes

    if file := unless_refused(LACKS_IN_TFLITE, written, model, tmp_path / "out.tflite"):
        check_in_octavo(octavo.load(file), cases)
        # LiteRT needs its inputs' ranks. Its SELECT_V2 makes a scalar of one element of open rank.
        for case in cases:
            if graph.shapeless or case.meets_empty or any(x.size == 1 for x in case.wanted):
                continue
            actual = attempt(litert, file, case.inputs)
            assert actual and alike(actual, case.wanted), case.sizes
