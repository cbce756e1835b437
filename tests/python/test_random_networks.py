"""Random networks, converted and quantized to both formats, in Octavo and in the format's runtime.

OCTAVO_SEEDS=1000:3000 chooses other seeds.
"""

import os
import re

import numpy as np
import onnx
import pytest
import random_onnx
from peer_process import attempt, litert, onnx_runtime
from quantized_models import saved

import octavo

SEEDS = range(*map(int, os.environ.get("OCTAVO_SEEDS", "0:100").split(":")))
PEERS = {"onnx": onnx_runtime, "tflite": litert}
# A layer that no output needs has no name to match.
REFUSALS = "can only resize in this way|no layer matches"


def activate(g, name):
    kind = g.pick(
        *["", "Relu"] * 3, "Clip", "SiLU", "HardSwish", "HardSigmoid", "LeakyRelu", "Sigmoid"
    )
    if kind == "Clip":
        return g.op(kind, name, *np.float32(g.pick([0, 6], [-1, 1], [0, 1], [-0.5, 2])))
    if kind == "SiLU":
        return g.op("Mul", name, g.op("Sigmoid", name))
    return g.op(kind, name) if kind else name


def convolve(g, x):
    attributes, groups = random_onnx.window(g, x), g.pick(1, 1, 1, 2, x.shape[1])
    channels = groups * (g.pick(1, 2) if groups > 2 else g.pick(3, 4, 8))
    weights = g.weights(channels, x.shape[1] // groups, *attributes["kernel_shape"])
    bias = [g.weights(channels)] * g.pick(0, 1, 1)
    return activate(g, g.op("Conv", x.name, weights, *bias, group=groups, **attributes))


def dense(g, x):
    width = g.pick(3, 8, x.shape[-1])
    name = g.op("MatMul", x.name, g.weights(x.shape[-1], width))
    return activate(g, g.op("Add", name, g.weights(width)) if g.chance(0.7) else name)


def residual(g, x):
    return activate(g, g.op(g.pick("Add", "Add", "Mul"), x.name, g.pick(*g.tensors[-3:]).name))


def square(g, x):
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    return g.op("MatMul", x.name, g.pick(x.name, g.op("Transpose", x.name, perm=order)))


def enlarge(g, x):
    scales = np.float32([1, 1, g.pick(2, 1.5), 2])
    return g.op("Resize", x.name, "", scales, mode=g.pick("nearest", "linear", "cubic"))


LAYERS = [
    *[(convolve, [3, 4])] * 5,
    *[(dense, range(2, 6))] * 3,
    *[(residual, range(6))] * 2,
    (square, range(2, 6)),
    (enlarge, [4]),
    (random_onnx.pool, [3, 4]),
]


class RandomNetwork(random_onnx.RandomGraph):
    """Most of its steps are layers, and most of its sizes are fixed."""

    def declare_inputs(self):
        shape = [self.pick(1, "a"), self.pick(3, 4, 6), *self.pick("", "b", "bb", "bc", "bc")]
        self.example = {"a": self.pick(1, 2), "b": self.pick(6, 7), "c": 8}
        if self.chance(0.7):
            shape = [self.example.get(size, size) for size in shape]
        self.declared = {"x": shape, "z": shape}
        self.shapeless = False

    def next_step(self):
        return (*self.pick(*LAYERS), False, False) if self.chance(0.6) else super().next_step()

    def operand(self, value):
        return np.asarray(value, np.int64)

    def samples(self, count):
        shapes = {name: x.shape for name, x in self.inputs(self.example).items()}
        return [
            {name: self.rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
            for _ in range(count)
        ]

    def options(self, suffix):
        """For `quantize`, which may plan for the other format."""
        layers = [step.output[0] for step in self.nodes if step.op_type in ("Conv", "MatMul")]
        precision = {self.pick("*", *layers): self.pick("int16", "float") for _ in range(2)}
        choices = [
            {},
            {"activations": self.pick("uint8", "int16")},
            {"weights": "int4"},
            {"per_tensor": True},
            {"precision": precision},
            {"format": "tflite" if suffix == "onnx" else "onnx"},
            {"target": "onnxruntime" if suffix == "onnx" else "litert"},
        ]
        return {"format": suffix, "effort": self.pick("fast", "default")} | self.pick({}, *choices)


def results(run, samples):
    """One long vector for each output."""
    runs = [run(sample) for sample in samples]
    assert all(runs), "it does not run"
    return [np.concatenate(output, axis=None) for output in zip(*runs, strict=True)]


def size_of(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


def check_file(model, path, samples, wanted):
    """The file is about as faithful as the model, in Octavo and in its own runtime."""
    file = saved(model, path).read_bytes()
    again = octavo.load(file)
    planned = results(lambda sample: model.run(list(sample.values())), samples)
    ours = results(lambda sample: again.run(list(sample.values())), samples)
    theirs = results(lambda sample: attempt(PEERS[path.suffix[1:]], file, sample), samples)
    for exact, own, *others in zip(wanted, planned, ours, theirs, strict=True):
        bound = 2 * size_of(own - exact) + 2e-3 * size_of(exact) + 1e-6
        assert [size_of(other - exact) <= bound for other in others] == [True, True]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_network(seed, tmp_path):
    graph = RandomNetwork(seed)
    proto = graph.model(graph.outputs)
    print(onnx.printer.to_text(proto))
    source, samples = proto.SerializeToString(), graph.samples(8)
    wanted = results(lambda sample: attempt(onnx_runtime, source, sample), samples)
    converted = octavo.convert(source)
    found = results(lambda sample: converted.run(list(sample.values())), samples)
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-3 * size_of(theirs) + 1e-6)

    for suffix in PEERS:
        options = graph.options(suffix)
        print(suffix, options)
        try:
            check_file(converted, tmp_path / f"float.{suffix}", samples, wanted)
            quantized = octavo.quantize(source, samples, **options)
            check_file(quantized, tmp_path / f"quantized.{suffix}", samples, wanted)
        except octavo.Error as error:
            if not re.search(REFUSALS, str(error)):
                raise
