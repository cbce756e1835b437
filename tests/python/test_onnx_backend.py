"""ONNX's own node tests: each gives its recorded values, or is refused with a reason."""

import re
from collections import Counter

import numpy as np
import onnx
import pytest
from command import ROOT
from onnx.backend.test.case.node import collect_testcases

import octavo

# The page gives the operators on offer and the number of cases that pass.
PAGE = (ROOT / "docs" / "onnx.md").read_text()


def documented_operators():
    table = PAGE.split("## Operators")[1].split("\n\n")[1]
    return {
        name for row in table.splitlines()[2:] for name in row.split("|")[2].strip().split(", ")
    }


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def gives_reason(message, model):
    """Whether a refusal names an operator that is not on offer, or a type or an attribute."""
    nodes = model.graph.node
    lacking = {node.op_type for node in nodes} - SUPPORTED
    attributes = [entry.name for node in nodes for entry in node.attribute]
    causes = ["type", "input", "output", *attributes]
    details = " ".join(re.findall(r"\)(?: and \d+ more like it)?: (.*)", message))
    return "unsupported operator" in message and (
        any(f"{name})" in message for name in lacking) or any(cause in details for cause in causes)
    )


def outcome(case):
    try:
        model = octavo.load(case.model.SerializeToString())
    except octavo.Error as error:
        return "refused" if gives_reason(str(error), case.model) else f"unexplained: {error}"
    for inputs, outputs in case.data_sets:
        try:
            results = model.run([np.asarray(as_array(value)) for value in inputs])
        except octavo.Error as error:
            return f"failed: {error}"
        for result, wanted in zip(results, map(as_array, outputs), strict=True):
            if (result.dtype, result.shape) != (wanted.dtype, wanted.shape):
                return f"wrong: {result.dtype} {result.shape} for {wanted.dtype} {wanted.shape}"
            if not np.allclose(result, wanted, case.rtol, max(case.atol, 1e-6), equal_nan=True):
                return "wrong values"
    return "passed"


SUPPORTED = documented_operators()


# Making the cases overflows on purpose.
@pytest.mark.filterwarnings("ignore")
def test_every_node_test_passes_or_is_refused():
    cases = collect_testcases()
    outcomes = {case.name: outcome(case) for case in cases}
    assert {name: end for name, end in outcomes.items() if end not in ("passed", "refused")} == {}

    documented = re.search(r"([\d,]+) pass", PAGE)[1].replace(",", "")
    assert Counter(outcomes.values())["passed"] >= int(documented)
    passed = [case for case in cases if outcomes[case.name] == "passed"]
    tested = {node.op_type for case in passed for node in case.model.graph.node}
    # The cases for Einsum are all float64.
    assert tested | {"Einsum"} == SUPPORTED
