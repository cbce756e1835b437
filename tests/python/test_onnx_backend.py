"""ONNX's own node tests: each gives its recorded values, or is refused just as expected."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import ROOT
from onnx.backend.test.case.node import collect_testcases

import octavo

# The page gives the least number of cases that pass.
PAGE = (ROOT / "docs" / "onnx.md").read_text()


def documented_operators():
    table = (ROOT / "docs" / "operators.md").read_text().split("## ONNX")[1].split("\n\n")[2]
    return {
        name for row in table.splitlines()[2:] for name in row.split("|")[2].strip().split(", ")
    }


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def expected_refusals():
    """For each case that uses only operators on offer and is still refused, the reasons."""
    blocks = Path(__file__).with_name("onnx_refusals.txt").read_text().split("\n\n")[1:]
    return {
        f"test_{name}": block.splitlines()[0]
        for block in blocks
        for name in " ".join(block.splitlines()[1:]).split()
    }


def operators_in(graph):
    inner = [entry.g for node in graph.node for entry in node.attribute if entry.HasField("g")]
    return {node.op_type for node in graph.node}.union(*map(operators_in, inner))


def refusal(message, model):
    """The reasons that the message gives, unless it names an operator that is not on offer."""
    if "unsupported operator" not in message:
        return f"failed: {message}"
    lacking = operators_in(model.graph) - SUPPORTED
    if any(re.search(rf"[(.]{name}\)", message) for name in lacking):
        return "lacking"
    return "; ".join(sorted(set(re.findall(r"\)(?: and \d+ more like it)?: (.*)", message))))


def outcome(case):
    try:
        model = octavo.load(case.model.SerializeToString())
    except octavo.Error as error:
        return refusal(str(error), case.model)
    for inputs, outputs in case.data_sets:
        try:
            results = model.run([np.asarray(as_array(value)) for value in inputs])
        except octavo.Error as error:
            return f"failed: {error}"
        for result, wanted in zip(results, map(as_array, outputs), strict=True):
            if (result.dtype, result.shape) != (wanted.dtype, wanted.shape):
                return f"wrong: {result.dtype} {result.shape} for {wanted.dtype} {wanted.shape}"
            is_noise = "RandomUniformLike" in operators_in(case.model.graph)
            if not is_noise and not np.allclose(
                result, wanted, case.rtol, max(case.atol, 1e-6), equal_nan=True
            ):
                return "wrong values"
    return "passed"


SUPPORTED = documented_operators()


# Making the cases overflows on purpose.
@pytest.mark.filterwarnings("ignore")
def test_every_node_test_passes_or_is_refused():
    cases = collect_testcases()
    outcomes = {case.name: outcome(case) for case in cases}
    others = {name: end for name, end in outcomes.items() if end not in ("passed", "lacking")}
    assert [end for end in others.values() if end.startswith(("wrong", "failed"))] == []
    assert others == expected_refusals()

    passed = [case for case in cases if outcomes[case.name] == "passed"]
    assert len(passed) > int(re.search(r"Over ([\d,]+) pass", PAGE)[1].replace(",", ""))
    tested = {node.op_type for case in passed for node in case.model.graph.node if not node.domain}
    # The cases for these have sequences as inputs or outputs, or there are none.
    untested = {
        name for name in SUPPORTED - tested if not re.search("Sequence|Random|Simplified", name)
    }
    assert (tested - SUPPORTED, untested) == (set(), set())
