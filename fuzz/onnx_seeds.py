"""Random one-node ONNX models. Many are invalid, and some numbers in them are extreme."""

import random
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, defs, helper, numpy_helper

EXTREMES = [-(2**63), -(2**31), -9, 2**16, 2**30, 2**31 - 1, 2**32, 2**62, 2**63 - 1]
REALS = [0.0, 0.5, 1.0, 1.0, 2.0, 2.0, -1.0, 1e-30, 3e38, np.inf, np.nan]
TYPES = ["float", "float", "int64", "int32", "uint8", "int8", "bool"]


def integer(rng: random.Random) -> int:
    return rng.choice(EXTREMES if rng.random() < 0.1 else [-1, 0, 0, 1, 1, 1, 2, 2, 3])


def attribute(rng: random.Random, declared: Any, rank: int) -> object:
    count = rng.choice([1, 2, max(rank - 2, 1), 2 * max(rank - 2, 1)])
    words = re.findall(r"[A-Za-z_]{3,}", declared.description)
    return {
        "INT": integer(rng),
        "INTS": [integer(rng) for _ in range(count)],
        "FLOAT": rng.choice(REALS),
        "FLOATS": rng.choices(REALS, k=count),
        "STRINGS": rng.choices(["Tanh", "Sigmoid", "Elu", "Affine"], k=count),
        "STRING": rng.choice([*words, "ij,jk", "...i->i..."]),
    }.get(declared.type.name)


def constant(rng: random.Random, dtype: str, like: list[int]) -> np.ndarray:
    shape = rng.choice([[], [1], [2], [len(like)], [2 * len(like)], like[1:2], like[-1:], like])
    draw = integer if dtype != "float" else lambda rng: rng.choice(REALS)
    values = np.array([draw(rng) for _ in range(int(np.prod(shape)))]).reshape(shape)
    return values.astype("float32" if dtype == "float" else dtype)


def model(rng: random.Random, op: str) -> bytes:
    versions = (9, 11, 13, 18, 24, defs.onnx_opset_version())
    opset = rng.choice([version for version in versions if defs.has(op, version)])
    schema = defs.get_schema(op, opset)
    shape = rng.choices([1, 2, 2, 2, 2, 3], k=rng.choice([0, 1, 2, 2, 3, 4, 4, 4]))
    dtypes: dict[str, str] = {}
    inputs, constants = [], []
    operands = schema.inputs[: rng.randint(schema.min_input, max(len(schema.inputs), 1))]
    for index, operand in enumerate(operands):
        allowed = [name for name in TYPES if f"tensor({name})" in operand.types] or TYPES
        dtype = dtypes.setdefault(operand.type_str, rng.choice(allowed))
        if rng.random() < (0.9 if index == 0 else 0.25):
            sizes = [rng.choice([0, None, 2**28]) if rng.random() < 0.1 else n for n in shape]
            kind = getattr(TensorProto, dtype.upper())
            declared = None if rng.random() < 0.15 else sizes
            inputs.append(helper.make_tensor_value_info(operand.name, kind, declared))
        else:
            constants.append(numpy_helper.from_array(constant(rng, dtype, shape), operand.name))
    attributes: dict[str, Any] = {
        name: attribute(rng, declared, len(shape))
        for name, declared in sorted(schema.attributes.items())
        if declared.required or rng.random() < 0.25
    }
    results = [f"y{index}" for index in range(schema.min_output + (rng.random() < 0.1))]
    node = helper.make_node(op, [operand.name for operand in operands], results, **attributes)
    outputs = [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph([node], "", inputs, outputs, constants)
    opsets = [helper.make_opsetid("", opset)]
    whole = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return bytes(whole.SerializeToString())


def onnx_seeds(count: int) -> Iterator[bytes]:
    """`count` models for each standard operator."""
    for op in sorted(schema.name for schema in defs.get_all_schemas() if not schema.domain):
        for seed in range(count):
            yield model(random.Random(f"{op} {seed}"), op)
