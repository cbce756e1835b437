"""The micro target, in tflite-micro."""

import os
import re
import subprocess

import numpy as np
import pytest
from command import FASHION, call, failure, report
from onnx import TensorProto
from onnx_models import model_of, node, normal, one_node
from peer_process import attempt
from target_peers import micro
from test_random_networks import RandomNetwork
from tflite_builder import lstm_model

import octavo

SEEDS = range(*map(int, os.environ.get("OCTAVO_SEEDS", "0:80").split(":")))
MODEL, IMAGES = FASHION / "model.tflite", FASHION / "calibration_images.npy"
# Below this, fixed allowances are much of the arena.
TINY_ARENA = 4096


def codes(port, reals):
    if not port.scale:
        return reals.astype(port.dtype)
    limits = np.iinfo(port.dtype)
    return np.clip(np.round(reals / port.scale) + port.zero_point, limits.min, limits.max).astype(
        port.dtype
    )


def check(model, samples):
    """The real values that tflite-micro gives for the first output, which must be Octavo's."""
    file = model.to_bytes()
    found, saved = octavo.inspect(file, target="micro"), octavo.load(file)
    assert found["findings"] == []
    assert found["flash_bytes"] == len(file)
    assert all(port.dtype.kind in "ib" for port in saved.inputs + saved.outputs)
    reals = []
    for sample in samples:
        inputs = [
            codes(port, x).reshape(port.shape) for port, x in zip(saved.inputs, sample, strict=True)
        ]
        results = attempt(micro, file, inputs, found["arena_bytes"])
        assert results, "it does not run"
        for actual, own, unsaved in zip(results, saved.run(inputs), model.run(inputs), strict=True):
            np.testing.assert_array_equal(actual, own)
            np.testing.assert_array_equal(actual, unsaved)
        port = saved.outputs[0]
        reals.append((results[0].astype(float) - port.zero_point) * (port.scale or 1))
    if found["arena_bytes"] > TINY_ARENA:
        assert attempt(micro, file, inputs, int(found["arena_bytes"] * 0.6)) is None
    return np.array(reals)


def sqnr(source, samples, **options):
    file = source.SerializeToString()
    actual = check(
        octavo.quantize(file, np.concatenate(samples), target="micro", **options), samples[:, None]
    )
    expected = np.array([octavo.load(file).run([x])[0] for x in samples])
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))


@pytest.mark.filterwarnings("ignore:.*no int4 form")
@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "int4"}, {"weights": "int4", "per_tensor": True}, {"activations": "int16"}],
    ids=str,
)
def test_a_classifier_keeps_its_classes(options):
    images = np.load(IMAGES)[:20, None].astype(np.float32)
    scores = check(octavo.quantize(MODEL, IMAGES, target="micro", **options), images[:, None])
    expected = [
        octavo.load(MODEL)
        .run([x.reshape(octavo.load(MODEL).inputs[0].shape[1:])[None]])[0]
        .argmax()
        for x in images
    ]
    assert np.mean(scores.argmax(-1).ravel() == expected) >= (0.7 if "weights" in options else 0.95)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_network_runs_or_is_refused_by_name(seed):
    network = RandomNetwork(seed)
    samples = network.samples(8)
    options = network.pick(
        {}, {}, {"activations": "int16"}, {"weights": "int4"}, {"per_tensor": True}
    )
    file = network.model(network.outputs).SerializeToString()
    try:
        model = octavo.quantize(file, samples, target="micro", effort="fast", **options)
    except octavo.Error as error:
        refused = re.findall(r"\((\w+)\): ", str(error))
        assert refused, error
        assert "hugely negative mask" in str(error) or set(refused) <= {
            "CumSum",
            "TopK",
            "Greater",
            "Less",
            "Cast",
            "ReduceProd",
            "GatherElements",
            "SPLIT_V",
            "Split",
        }, error
        return
    check(
        model,
        [
            [x[: port.shape[0]] for x, port in zip(sample.values(), model.inputs, strict=True)]
            for sample in samples[:2]
        ],
    )


SHAPE = [1, 6, 32]


def after_a_layer(*nodes, **constants):
    """The nodes go from "a" to "y"."""
    first = node("MatMul", ["x", "w"], ["a"])
    return model_of(
        [first, *nodes], {"x": ["batch", *SHAPE[1:]]}, {"w": normal(32, 32) / 4, **constants}, 20
    )


def function(op, *operands, **attributes):
    constants = {f"c{index}": np.asarray(value) for index, value in enumerate(operands)}
    return after_a_layer(node(op, ["a", *constants], ["y"], **attributes), **constants)


def norm_between_layers():
    return after_a_layer(
        node("LayerNormalization", ["a", "gain", "shift"], ["b"]),
        node("MatMul", ["b", "w"], ["y"]),
        gain=1 + normal(32) / 4,
        shift=normal(1, 32)[0],
    )


F = np.float32
LACKING = {
    **{op: function(op) for op in ["Gelu", "Erf", "Softplus", "Mish", "HardSigmoid", "Neg", "Sin"]},
    "leaky relu": function("LeakyRelu", alpha=-0.5),
    "layer norm": function("LayerNormalization", 1 + normal(32) / 4, normal(1, 32)[0]),
    "large epsilon": function("LayerNormalization", np.ones(32, F), epsilon=2.0),
    "norm between layers": norm_between_layers(),
    "unit length": function("LpNormalization", axis=-1),
    "unit length, spelled out": after_a_layer(
        node("ReduceL2", ["a", "last"], ["length"]),
        node("Clip", ["length", "tiny"], ["guarded"]),
        node("Shape", ["a"], ["sizes"]),
        node("Expand", ["guarded", "sizes"], ["divisor"]),
        node("Div", ["a", "divisor"], ["y"]),
        last=[-1],
        tiny=F(1e-12),
    ),
    "padded average": after_a_layer(
        node("AveragePool", ["a"], ["y"], kernel_shape=[3], pads=[2, 0], strides=[2])
    ),
    "division": function("Div", 2 + np.abs(normal(32))),
    "square": function("Pow", F(2)),
    "tile": function("Tile", [1, 23, 2]),
    "expand": function("Expand", [3, 1, 6, 32]),
    "gather": function("Gather", [3, -1, 0], axis=1),
    "wide join": after_a_layer(node("Concat", ["a", "x"] * 12, ["y"], axis=1)),
    "reversed slice on five axes": after_a_layer(
        node("Reshape", ["a", "sizes"], ["b"]),
        node("Slice", ["b", "from", "to", "axes", "steps"], ["y"]),
        **{
            "sizes": [-1, 2, 3, 4, 8],
            "from": [-1, 1],
            "to": [-99, 8],
            "axes": [3, 4],
            "steps": [-1, 3],
        },
    ),
    "windows on six axes": after_a_layer(
        node("Reshape", ["a", "sizes"], ["b"]),
        node("Transpose", ["b"], ["y"], perm=[0, 1, 3, 2, 4, 5]),
        sizes=[-1, 2, 3, 2, 4, 4],
    ),
    **{
        f"clamp to {low}..{high}": after_a_layer(
            node("Clip", ["a", "low", "high"], ["b"]),
            node("Concat", ["b", "a"], ["y"], axis=1),
            low=F(low),
            high=F(high),
        )
        for low, high in [(0, 6), (0, 1), (-1, 1), (-0.5, 2)]
    },
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("activations", ["int8", "int16"])
@pytest.mark.parametrize("name", LACKING)
def test_what_it_lacks_is_rewritten_faithfully(name, activations):
    assert sqnr(LACKING[name], normal(16, *SHAPE), activations=activations) > 24


@pytest.mark.parametrize("op", ["Mul", "Abs", "LeakyRelu"])
@pytest.mark.parametrize("seed", range(4))
def test_multipliers_agree_on_every_int16_value(op, seed):
    nodes = [node("Add", ["x", "c"], ["a"]), node(op, ["a", "x"][: 1 + (op == "Mul")], ["y"])]
    source = model_of(nodes, {"x": [1, 50000]}, {"c": F(-1 - seed / 7)})
    assert sqnr(source, normal(2 + seed, 1, 50000), activations="int16") > 55


@pytest.mark.parametrize("per_tensor", [False, True])
def test_a_dense_layer_takes_int4_with_one_scale(per_tensor, recwarn):
    source = one_node("Gemm", [1, 16], [normal(16, 8)])
    assert sqnr(source, normal(16, 1, 16), weights="int4", per_tensor=per_tensor) > (
        12 if per_tensor else 35
    )
    assert any("keeps int8 weights" in str(warning.message) for warning in recwarn) != per_tensor


def test_token_ids_become_int32():
    source = model_of(
        [node("Gather", ["table", "x"], ["a"]), node("MatMul", ["a", "w"], ["y"])],
        {"x": [1, 5]},
        {"table": normal(20, 8), "w": normal(8, 4)},
    )
    source.graph.input[0].type.tensor_type.elem_type = TensorProto.INT64
    with pytest.warns(UserWarning, match='"x" is now int32'):
        assert sqnr(source, np.arange(-20, 20).reshape(8, 1, 5)) > 30


def test_open_sizes_take_those_of_the_samples():
    file = one_node("Conv", ["n", 3, "h", "w"], [normal(4, 3, 3, 3)]).SerializeToString()
    model = octavo.quantize(file, normal(8, 3, 9, 7), target="micro")
    assert model.inputs[0].shape == (1, 3, 9, 7)
    with pytest.raises(octavo.Error, match=r"\[1, 3, 9, 7\] in one sample and \[1, 3, 8, 8\]"):
        octavo.quantize(file, [normal(1, 3, 9, 7), normal(1, 3, 8, 8)], target="micro")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["tflite", "onnx"])
def test_an_integer_model_converts(tmp_path, format):
    file = one_node("Conv", ["n", 3, "h", "w"], [normal(4, 3, 3, 3)]).SerializeToString()
    path, samples = tmp_path / f"integer.{format}", normal(8, 3, 9, 7)
    octavo.quantize(file, samples, format=format, io="quantized").save(path)
    with pytest.raises(octavo.Error, match=r"open sizes.*give a sample"):
        octavo.convert(path, target="micro")
    check(octavo.convert(path, samples, target="micro"), samples[:2, None])
    with pytest.raises(octavo.Error, match=r"computes in float.*quantize"):
        octavo.convert(file, target="micro")


def test_saved_statistics_and_training_serve_it_too():
    file, samples = norm_between_layers().SerializeToString(), normal(64, *SHAPE[1:])
    for model in (
        octavo.quantize(file, octavo.calibrate(file, samples), target="micro"),
        octavo.quantize(file, samples, target="micro", effort="best"),
        octavo.finetune(file, samples, target="micro", epochs=1, verbose=False),
    ):
        actual, expected = (
            check(model, samples[:4, None])[:, 0],
            octavo.load(file).run([samples[:4]])[0],
        )
        assert np.std(actual - expected) < 0.05 * np.std(expected)


def test_what_has_no_integer_form_is_refused_by_name(tmp_path):
    with pytest.raises(octavo.Error, match=r"\(UNIDIRECTIONAL_SEQUENCE_LSTM\): .*no integer form"):
        octavo.quantize(lstm_model(tmp_path / "lstm.tflite"), normal(8, 1, 4), target="micro")
    masked = after_a_layer(
        node("Add", ["a", "mask"], ["b"]),
        node("Softmax", ["b"], ["y"]),
        mask=np.triu(np.full((6, 32), F(-1e9)), 9),
    )
    with pytest.raises(octavo.Error, match="hugely negative mask"):
        octavo.quantize(masked.SerializeToString(), normal(8, 6, 32), target="micro")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--activations", "uint8"], "no uint8 layers: change --activations"),
        (["--precision", "*=float"], "no float layers: change --precision"),
    ],
)
def test_options_that_it_rules_out(tmp_path, flags, cause):
    assert cause in failure(
        "quantize",
        MODEL,
        "--data",
        IMAGES,
        "--target",
        "micro",
        "-o",
        tmp_path / "m.tflite",
        *flags,
    )


def test_it_is_saved_only_as_tflite(tmp_path):
    cause = "the micro target must be saved as .tflite"
    assert cause in failure(
        "quantize", MODEL, "--data", "absent.npy", "--target", "micro", "-o", tmp_path / "m.onnx"
    )
    with pytest.raises(octavo.Error, match=cause):
        octavo.quantize(MODEL, IMAGES, samples=8, target="micro").save(tmp_path / "m.onnx")
    with pytest.raises(octavo.Error, match=cause):
        octavo.quantize(MODEL, IMAGES, target="micro", format="onnx")
    assert list(tmp_path.iterdir()) == []


PROGRAM = """#include <stdint.h>
#include <stdio.h>
#include "header.h"
int main(void) {
  fwrite(NAME_data, 1, NAME_data_size, stdout);
  fprintf(stderr, "%d %d", (int)NAME_arena_bytes, (int)((uintptr_t)NAME_data % 16));
}
"""


@pytest.mark.parametrize(
    ("file", "name"), [("model.cc", "model"), ('8 "bit"*\\\n.c', "model_8_bit"), ("é.CPP", "model")]
)
def test_a_c_array_compiles_to_the_file(tmp_path, file, name):
    words = ["quantize", MODEL, "--data", IMAGES, "--samples", 16, "--target", "micro", "-o"]
    call(*words, tmp_path / "m.tflite")
    summary = report(*words, tmp_path / file)
    assert "AddConv2D" in summary["operators_to_register"]
    (tmp_path / file).with_suffix(".h").rename(tmp_path / "header.h")
    (tmp_path / "main.c").write_text(PROGRAM.replace("NAME", name))
    language = "c" if file.endswith(".c") else "c++"
    strict = ["cc", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    subprocess.run([*strict, "main.c", "-x", language, f"./{file}"], cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "a.out"], capture_output=True, check=True)
    assert done.stdout == (tmp_path / "m.tflite").read_bytes()
    assert summary["flash_bytes"] == summary["quantized_bytes"] == len(done.stdout)
    assert done.stderr.decode() == f"{summary['arena_bytes']} 0"


def test_only_its_own_header_is_replaced(tmp_path):
    for _ in range(2):
        call("convert", MODEL, "-o", tmp_path / "ours.cc")
    (tmp_path / "theirs.h").write_text("int theirs();")
    assert "Octavo did not write it" in failure("convert", MODEL, "-o", tmp_path / "theirs.cc")
    (tmp_path / "folder.cc").mkdir()
    with pytest.raises(octavo.Error):
        octavo.load(MODEL).save(tmp_path / "folder.cc")
    assert (tmp_path / "theirs.h").read_text() == "int theirs();"
    assert {path.name for path in tmp_path.iterdir()} == {
        "ours.cc",
        "ours.h",
        "theirs.h",
        "folder.cc",
    }
