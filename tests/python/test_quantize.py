"""Quantized files as LiteRT's default interpreter loads and runs them."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from command import FASHION
from tflite_builder import Builder, options

import octavo

MODEL = FASHION / "model.tflite"
CALIBRATION = np.load(FASHION / "calibration_images.npy")
IMAGES = np.load(FASHION / "test_images.npy")[:100].astype(np.float32)
ACTIVATIONS = ["int8", "uint8", "int16"]


def litert(content, x):
    """The first output, with real values in and out whatever types the model has there."""
    interpreter = Interpreter(model_content=content)
    (source,) = interpreter.get_input_details()
    interpreter.resize_tensor_input(source["index"], x.shape, strict=True)
    interpreter.allocate_tensors()
    scale, zero_point = source["quantization"]
    stored = np.round(x / scale + zero_point) if scale else x
    interpreter.set_tensor(source["index"], stored.astype(source["dtype"]))
    interpreter.invoke()
    result = interpreter.get_output_details()[0]
    scale, zero_point = result["quantization"]
    return (interpreter.get_tensor(result["index"]).astype(np.float64) - zero_point) * (scale or 1)


def sqnr(float_model, quantized, x):
    expected = litert(float_model.read_bytes(), x)
    noise = expected - litert(quantized.to_bytes(), x)
    return 10 * np.log10(np.sum(expected**2) / np.sum(noise**2))


@pytest.mark.parametrize(
    ("settings", "weights", "decibels"),
    [
        ({}, "INT8", 28),
        ({"per_tensor": True}, "INT8", 22),
        ({"activations": "uint8"}, "UINT8", 22),
        ({"activations": "int16"}, "INT8", 30),
        ({"weights": "int4"}, "INT4", 8),
        *[({"activations": name, "io": "quantized"}, None, 22) for name in ACTIVATIONS],
    ],
    ids=str,
)
def test_example_stays_close(settings, weights, decibels):
    quantized = octavo.quantize(MODEL, CALIBRATION[:64], **settings)
    assert sqnr(MODEL, quantized, IMAGES) > decibels

    graph = schema.ModelT.InitFromPackedBuf(quantized.to_bytes()).subgraphs[0]
    floats = [tensor for tensor in graph.tensors if tensor.type == schema.TensorType.FLOAT32]
    # The input, and both sides of the last softmax.
    assert len(floats) == (0 if "io" in settings else 3)
    if weights:
        filters = [t for t in graph.tensors if t.buffer and len(t.shape) == 4]
        assert {tensor.type for tensor in filters} == {getattr(schema.TensorType, weights)}


def test_interface_is_kept():
    def interface(content):
        interpreter = Interpreter(model_content=content)
        ports = interpreter.get_input_details() + interpreter.get_output_details()
        described = [(p["name"], p["dtype"], p["shape_signature"].tolist()) for p in ports]
        return described, interpreter.get_signature_list()

    quantized = octavo.quantize(MODEL, CALIBRATION, samples=4)
    assert interface(quantized.to_bytes()) == interface(MODEL.read_bytes())


class Layers(Builder):
    """A float model on rows of 8 values."""

    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(1)
        self.x = self.input("x", [None, 8])

    def random(self, shape, size=1, mean=0, dtype=np.float32):
        values = self.rng.normal(mean, size, shape).astype(dtype)
        return self.constant(f"constant_{len(self.graph.tensors)}", values)

    def given(self, values):
        return self.constant(f"constant_{len(self.graph.tensors)}", np.float32(values))

    def apply(self, name, *inputs, settings=None, shape=(None, 8)):
        result = self.tensor(f"result_{len(self.graph.tensors)}", shape)
        return self.operator(name, list(inputs), [result], settings)

    def dense(self, x, weights=None, bias=-1):
        weights = weights or self.random([8, 8])
        return self.apply(
            "FULLY_CONNECTED", x, weights, bias, settings=options("FullyConnectedOptions")
        )

    def dead(self):
        return self.apply("RELU6", self.dense(self.x, bias=self.random([8], mean=-1e3)))


def float16_weights(m):
    return m.dense(m.x, m.apply("DEQUANTIZE", m.random([8, 8], dtype=np.float16), shape=[8, 8]))


def float_only_operator(m):
    return m.dense(m.apply("SIN", m.dense(m.x, m.random([8, 8], 0.2))))


def tiny_weights(m):
    return m.dense(m.x, m.random([8, 8], 1e-20), m.random([8]))


def dead_addend(m):
    return m.apply("ADD", m.dead(), m.x, settings=options("AddOptions"))


def dead_product(m):
    product = m.apply("MUL", m.dead(), m.x, settings=options("MulOptions"))
    return m.dense(product, bias=m.random([8]))


def dead_logits(m):
    return m.dense(m.apply("SOFTMAX", m.dead(), settings=options("SoftmaxOptions", beta=1)))


def fixed_scale_in_a_join(m):
    return m.dense(m.apply("MAXIMUM", m.apply("TANH", m.x), m.dense(m.x, m.random([8, 8], 0.3))))


def zeros_like_a_layer(m):
    return m.apply("MAXIMUM", m.apply("ZEROS_LIKE", m.dense(m.x)), m.dense(m.x))


def large_values_compared(m):
    large = m.dense(m.x, m.random([8, 8], 1e4))
    mask = m.operator(
        "GREATER", [large, m.random([1], mean=-1e6)], [m.tensor("mask", [None, 8], bool)]
    )
    return m.apply("SELECT_V2", mask, large, m.x)


def softmax_of_masked(m, mask):
    scores = m.apply("ADD", m.apply("TANH", m.x), mask, settings=options("AddOptions"))
    return m.dense(m.apply("SOFTMAX", scores, settings=options("SoftmaxOptions", beta=1)))


def constant_mask(m):
    return softmax_of_masked(m, m.given([0, 0, 0, 0, 0, -1e9, -1e9, -np.inf]))


def computed_mask(m):
    hidden = m.apply("FLOOR", m.x)
    mask = m.apply("MUL", hidden, m.given([0] + [1e4] * 7), settings=options("MulOptions"))
    return softmax_of_masked(m, mask)


def log_of_energy(m):
    energy = m.apply("ADD", m.apply("SQUARE", m.x), m.given([1e-6]), settings=options("AddOptions"))
    return m.dense(m.apply("LOG", energy))


@pytest.mark.filterwarnings("ignore:.*float")
@pytest.mark.parametrize("activations", ACTIVATIONS)
@pytest.mark.parametrize(
    "build",
    [
        float16_weights,
        float_only_operator,
        tiny_weights,
        dead_addend,
        dead_product,
        dead_logits,
        fixed_scale_in_a_join,
        zeros_like_a_layer,
        large_values_compared,
        constant_mask,
        computed_mask,
        log_of_energy,
    ],
)
def test_awkward_model_stays_close(build, activations, tmp_path):
    layers = Layers()
    path = layers.save(tmp_path / "model.tflite", [build(layers)])
    x = layers.rng.uniform(-1, 1, (64, 8)).astype(np.float32)
    assert sqnr(path, octavo.quantize(path, x, activations=activations), x) > 30
