"""`octavo compare`: matching layers, blaming the right one, and the page."""

import json
import shlex
from html.parser import HTMLParser

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from command import FASHION, call, failure, report, saved
from onnx_models import model_of, node, normal
from tflite_builder import Builder, echo_model, options, pack

import octavo

MODEL = FASHION / "model.tflite"
IMAGES = FASHION / "calibration_images.npy"
NAMES = ["first", "second", "third"]
MARKUP = ["<script>alert(1)</script>", 'a"b\\c&amp;\n\x1b[2J', "it's [$(true)] *\u202e"]
X = np.random.default_rng(0).normal(size=(64, 16)).astype(np.float32)


def chain(path, names=NAMES, gains=1.0, leak=1.0):
    """Three dense layers. `gains` rescale the first's channels, and change nothing else.

    The first layer's channel 0 is `leak` times too large, which the second makes up for.
    """
    random = np.random.default_rng(1)
    weights = [random.normal(size=(16, 16)) / 3 for _ in names]
    factors = np.full(16, gains)
    factors[0] *= leak
    weights[0] *= factors[:, None]
    weights[1] /= factors
    builder = Builder()
    value = builder.input("x", (1, 16))
    for name, matrix in zip(names, weights, strict=True):
        value = builder.operator(
            "FULLY_CONNECTED",
            [value, builder.constant(name + "/w", matrix.astype(np.float32))],
            [builder.tensor(name, (1, 16))],
            options("FullyConnectedOptions", fusedActivationFunction=int(name != names[-1])),
        )
    return builder.save(path, [value])


def quantized(model, data=X, **settings):
    path = model.with_name(model.stem + "_q.tflite")
    octavo.quantize(model, data, effort="fast", **settings).save(path)
    return path


def edited(path, change):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    for index, tensor in enumerate(model.subgraphs[0].tensors):
        change(index, tensor)
    path.write_bytes(pack(model))
    return path


def by_name(result):
    return {layer["name"]: layer for layer in result["layers"]}


def anonymize(index, tensor):
    tensor.name = f"t{index}"


def test_whole_model_figures_are_those_of_the_outputs(tmp_path):
    model = chain(tmp_path / "m.tflite")
    small = quantized(model)
    result = octavo.compare(model, small, X)
    (expected,), (actual,) = octavo.load(model).run([X]), octavo.load(small).run([X])
    sqnr = 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))
    assert result["outputs"] == [{"name": "third", "sqnr_db": pytest.approx(sqnr, abs=0.01)}]
    assert result["top1_agreement"] == np.mean(expected.argmax(1) == actual.argmax(1))
    assert result["quantized_bytes"] == small.stat().st_size
    assert list(by_name(result)) == ["x", *NAMES]
    assert [layer["reads"] for layer in result["layers"]] == [[], [0], [1], [2]]
    assert all(sum(layer["histogram"]) == X.size for layer in result["layers"])
    # Each rounding is counted once, so the layers' noise adds up to the model's.
    total = sum(10 ** (-layer["output_sqnr_db"] / 10) for layer in result["layers"])
    assert -10 * np.log10(total) == pytest.approx(sqnr, abs=1)


def test_harm_is_not_the_own_error(tmp_path):
    model = chain(tmp_path / "m.tflite", leak=30)
    result = octavo.compare(model, quantized(model), X)
    first = by_name(result)["first"]
    assert result["most_harmful_layer"] == "first"
    assert first["own_sqnr_db"] > first["output_sqnr_db"] + 10


def test_clipping_is_blamed_on_the_layer_that_clips_whatever_the_names(tmp_path):
    def narrow(index, tensor):
        if tensor.name == b"second":
            tensor.quantization.scale = tensor.quantization.scale / 20
        anonymize(index, tensor)

    model = chain(tmp_path / "m.tflite")
    result = octavo.compare(model, edited(quantized(model), narrow), X)
    layers = by_name(result)
    assert result["most_harmful_layer"] == "second"
    assert result["unmatched"] == []
    assert layers["second"]["matched_by"] == "structure"
    assert layers["second"]["clipped"] > 0.2
    assert layers["first"]["clipped"] == 0
    assert not layers["second"]["rescaled"]
    assert "outside its range" in result["suggestions"][0]["reason"]


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_rescaled_channels_are_no_error(tmp_path, weights):
    model = chain(tmp_path / "m.tflite")
    rescaled = chain(tmp_path / "r.tflite", gains=np.linspace(2, 4, 16))
    plain = by_name(octavo.compare(model, quantized(model, weights=weights), X))
    other = by_name(octavo.compare(model, quantized(rescaled, weights=weights), X))
    assert [other[name]["rescaled"] for name in NAMES] == [True, False, False]
    assert not any(layer["rescaled"] for layer in plain.values())
    for name in NAMES:
        assert other[name]["own_sqnr_db"] == pytest.approx(plain[name]["own_sqnr_db"], abs=4)


def test_a_channel_that_is_only_a_bias_may_be_rescaled(tmp_path):
    def network(name, gain):
        builder = Builder()
        value = builder.input("x", (1, 16))
        first, second, bias = X[:16].copy(), X[16:32].copy(), X[32].copy()
        first[0], bias[0] = 0, 2 * gain
        second[:, 0] /= gain
        for layer, weights, offsets in [("first", first, bias), ("second", second, X[33])]:
            constants = [builder.constant("w", weights), builder.constant("b", offsets)]
            result = builder.tensor(layer, (1, 16))
            value = builder.operator("FULLY_CONNECTED", [value, *constants], [result])
        return builder.save(tmp_path / name, [value])

    small = quantized(network("rescaled.tflite", 4))
    result = report(
        "compare", network("m.tflite", 1), small, "--data", saved(tmp_path / "x.npy", X)
    )
    assert by_name(result)["first"]["rescaled"]
    assert all(layer["own_sqnr_db"] > 30 for layer in result["layers"])


@pytest.mark.parametrize("side", [3, 5])
def test_layouts_and_types_may_differ(tmp_path, side):
    def network(name, channels_first):
        builder = Builder()
        shapes = [(1, side, side, 3), (1, 3, side, side)]

        def transpose(value, order, shape):
            axes = builder.constant(f"axes{order}", np.array(order, np.int32))
            return builder.operator("TRANSPOSE", [value, axes], [builder.tensor(str(order), shape)])

        value = builder.input(name, shapes[channels_first])
        if channels_first:
            value = transpose(value, (0, 2, 3, 1), shapes[0])
        weights = X.ravel()[:81].reshape(3, 3, 3, 3)
        value = builder.operator(
            "CONV_2D",
            [value, builder.constant("w", weights), builder.constant("b", X[0, :3])],
            [builder.tensor(name + "/conv", shapes[0])],
            options("Conv2DOptions", strideW=1, strideH=1),
        )
        if channels_first:
            value = transpose(value, (0, 3, 1, 2), shapes[1])
        return builder.save(tmp_path / f"{name}.tflite", [value])

    images = np.random.default_rng(2).normal(size=(16, 3, side, side)).astype(np.float32)
    small = quantized(network("nhwc", False), np.moveaxis(images, 1, -1), io="quantized")
    result = octavo.compare(small, network("nchw", True), images)
    assert result["outputs"][0]["sqnr_db"] > 30
    assert list(by_name(result)) == ["nchw", "nchw/conv"]
    assert all(layer["own_sqnr_db"] > 30 for layer in result["layers"])


@pytest.mark.filterwarnings("ignore:.*stay in float")
def test_what_has_no_counterpart_is_named(tmp_path):
    def network(name, *operators):
        builder = Builder()
        x = value = builder.input("x", (1, 16))
        for op in operators:
            operands = [x, value] if op == "MUL" else [value]
            value = builder.operator(op, operands, [builder.tensor(f"{name}/{op}", (1, 16))])
        return builder.save(tmp_path / f"{name}.tflite", [value])

    small = quantized(network("long", "NEG", "ABS", "MUL"))
    result = octavo.compare(network("short", "ABS", "MUL"), small, X)
    assert result["unmatched"] == [{"name": "long/NEG", "op": "NEG", "model": "quantized"}]
    assert by_name(result)["short/ABS"]["own_sqnr_db"] > 30


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_the_advice_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = chain(tmp_path / "<b>'m.tflite", MARKUP)
    small = quantized(model, weights="int4")
    words = ["compare", model, small, "--data", saved(tmp_path / "x y.npy", X)]
    table = call(*words, "--html", "page.html").stdout
    assert MARKUP[0] in table
    assert table.replace("\n", "").isprintable()

    page = Page(tmp_path / "page.html")
    assert MARKUP[0] in page.text
    assert 'a"b\\c&amp;\\n\\x1b[2J' in page.text
    assert "svg" in page.tags
    assert not page.tags & {"script", "link", "img"}
    links = [value for key, value in page.attributes if key in ("href", "src")]
    assert set(links) == {"#" + value for key, value in page.attributes if key == "id"}

    before = report(*words)
    assert list(by_name(before)) == ["x", *MARKUP]
    advice = before["suggestions"][0]["command"]
    assert "--precision" in advice
    assert advice in page.text
    assert report(*words, "--samples", 2)["suggestions"][0]["command"].count("--samples") == 0
    after = report(*shlex.split(advice)[1:], "--effort", "fast")
    assert after["outputs"][0]["sqnr_db"] > before["outputs"][0]["sqnr_db"] + 2


def test_example_in_either_order(tmp_path):
    small = tmp_path / "small.tflite"
    call("quantize", MODEL, "--data", IMAGES, "--samples", 16, "-o", small)
    data = ["--data", IMAGES, "--samples", 16, "--layer-samples", 8]
    results = [report("compare", *pair, *data) for pair in [(MODEL, small), (small, MODEL)]]
    for result in results:
        assert (result["samples"], result["layer_samples"]) == (16, 8)
        assert result["float_path"] == str(MODEL)
        assert result["unmatched"] == []
        # The last layer's range leaves out logits that the softmax makes nothing of.
        assert all((layer["own_sqnr_db"] or np.inf) > 25 for layer in result["layers"][:-1])
    assert len({json.dumps([layer["harm"] for layer in r["layers"]]) for r in results}) == 1


def test_a_model_equals_itself(tmp_path):
    model = chain(tmp_path / "m.tflite")
    result = octavo.compare(model, model.read_bytes(), X, html=tmp_path / "page.html")
    assert result["outputs"][0]["sqnr_db"] is None
    assert result["most_harmful_layer"] is None
    assert result["suggestions"] == []
    assert "nan" not in (tmp_path / "page.html").read_text().replace("Content", "")
    assert octavo.compare(model, model, X, layer_samples=0)["layers"] == []


def test_the_worst_sqnr_is_not_taken_for_the_best(tmp_path):
    silent = chain(tmp_path / "silent.tflite")
    model = schema.ModelT.InitFromPackedBuf(silent.read_bytes())
    weights = model.buffers[model.subgraphs[0].tensors[1].buffer]
    weights.data = np.zeros_like(weights.data)
    silent.write_bytes(pack(model))
    data = saved(tmp_path / "x.npy", X)
    result = report("compare", silent, chain(tmp_path / "m.tflite"), "--data", data)
    assert result["outputs"][0]["sqnr_db"] == -300


def test_errors(tmp_path):
    model = chain(tmp_path / "m.tflite")
    data = ["--data", saved(tmp_path / "x.npy", X)]
    other = echo_model(tmp_path / "other.tflite", (1, 4), "int8", scale=1.0)
    assert 'its input "x" has shape [1, 4]' in failure("compare", model, other, *data)
    assert "is an input" in failure("compare", model, other, *data, "--html", other)
    assert "QUANTIZED" in failure("compare", model, *data, status=2)


def test_a_relu_that_the_file_leaves_out_is_no_error_of_its_layer(tmp_path):
    nodes = [
        node("Conv", ["x", "a"], ["first"]),
        node("Relu", ["first"], ["r"]),
        node("Conv", ["r", "a"], ["y"]),
    ]
    source = model_of(nodes, {"x": [1, 8, 16, 16]}, {"a": normal(8, 8, 1, 1)}).SerializeToString()
    samples = normal(16, 8, 16, 16)
    octavo.quantize(source, samples).save(tmp_path / "out.onnx")
    layers = octavo.compare(source, tmp_path / "out.onnx", samples)["layers"]
    assert min(layer["own_sqnr_db"] for layer in layers) > 30
