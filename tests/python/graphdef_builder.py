"""Writes small GraphDef files, without TensorFlow."""

import struct

import numpy as np

TYPE_CODES = {"float32": 1, "int32": 3, "uint8": 4, "int64": 9, "bool": 10, "float16": 19}


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def shape(sizes):
    return field(3, 1) if sizes is None else b"".join(field(2, field(1, size)) for size in sizes)


def tensor(dtype, sizes, elements):
    """An attribute. `elements` is the encoded content or list."""
    return field(8, field(1, TYPE_CODES[dtype]) + field(2, shape(sizes)) + elements)


def attribute(value):
    """Bytes are taken as encoded already."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, list):
        return field(1, field(3, b"".join(map(varint, value))))
    if isinstance(value, np.dtype):
        return field(6, TYPE_CODES[value.name])
    return field({str: 2, int: 3, float: 4, bool: 5}[type(value)], value)


class Graph:
    def __init__(self):
        self.nodes = []

    def add(self, op, *inputs, name=None, **attributes):
        """Gives the node's name. An input that is not a name becomes a constant."""
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        name = name or f"{op}_{len(self.nodes)}"
        parts = [field(1, name), field(2, op), *(field(3, source) for source in names)]
        parts += [field(5, field(1, k) + field(2, attribute(v))) for k, v in attributes.items()]
        self.nodes.append(field(1, b"".join(parts)))
        return name

    def constant(self, values, name=None):
        array = np.asarray(values)
        if not isinstance(values, np.ndarray) or array.dtype == np.float64:
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
        content = field(4, array.tobytes())
        return self.add("Const", name=name, value=tensor(array.dtype.name, array.shape, content))

    def input(self, sizes, name="x"):
        dtype = np.dtype("float32")
        return self.add("Placeholder", name=name, dtype=dtype, shape=field(7, shape(sizes)))

    def save(self, folder):
        path = folder / "graph.pb"
        path.write_bytes(b"".join(self.nodes))
        return path
