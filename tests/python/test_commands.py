"""What each command prints and writes, and how it fails."""

import os
import pty
import re
import shutil
import subprocess

import numpy as np
import pytest
from command import COMMAND, FASHION, call, failure, report, run, saved
from tflite_builder import Builder, difference_model, echo_model, options

MODEL = FASHION / "model.tflite"
IMAGES = FASHION / "test_images.npy"
COMMANDS = ["quantize", "run", "eval", "bench", "inspect"]


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model.tflite"


def full_command(name, model):
    """A command whose only fault can be its model."""
    rest = {
        "quantize": ["--data", IMAGES, "--samples", 2, "-o", model.with_name("out.tflite")],
        "run": [IMAGES],
        "eval": ["--data", IMAGES],
    }
    return [name, model, *rest.get(name, [])]


def test_help_and_version():
    assert re.fullmatch(r"octavo \d+\.\d+\.\d+\n", call("--version").stdout)
    for name in COMMANDS:
        assert name in call("--help").stdout
        assert f"Examples:\n  octavo {name} " in call(name, "--help").stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "expected a command"),
        (["optimize", MODEL], "optimize"),
        (["eval", MODEL], "--data"),
        (["bench", MODEL, "--fast"], "--fast"),
        (["bench", MODEL, "--threads", 0], "--threads"),
        (["bench", MODEL, "--runs", "many"], "--runs"),
        (["bench", MODEL, "--kernels", "gpu"], "reference"),
        (["bench", MODEL, "--max-memory", "4 cows"], "512M"),
        (["run", MODEL, IMAGES, "--std", 0], "--std"),
        (["run", MODEL, IMAGES, "--mean", "nan"], "--mean"),
        (["run", MODEL, IMAGES, "--resize", "0x5"], "240x320"),
    ],
)
def test_bad_usage(words, cause):
    assert cause in failure(*words, status=2)


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (MODEL.read_bytes()[:5000], "truncated"),
        (b"<!DOCTYPE html><html></html>", "HTML"),
    ],
    ids=["missing", "truncated", "foreign"],
)
def test_bad_model_files(model, name, content, cause):
    if content is not None:
        model.write_bytes(content)
    message = failure(*full_command(name, model))
    assert str(model) in message
    assert cause in message


def test_unsupported_operators_are_listed_at_once(model):
    builder = Builder()
    tensor = builder.input("x", (1, 28, 28, 1))
    for name in ["Frobnicate", "RELU", "SEGMENT_SUM"]:
        tensor = builder.operator(name, [tensor], [builder.tensor(name.lower(), (1, 28, 28, 1))])
    builder.save(model, [tensor])

    for name in COMMANDS[:-1]:
        assert re.search("Frobnicate.*SEGMENT_SUM", failure(*full_command(name, model)), re.DOTALL)
    assert re.search(
        "Unsupported.*Frobnicate.*SEGMENT_SUM", call("inspect", model).stdout, re.DOTALL
    )
    supported = {kind["op"]: kind["supported"] for kind in report("inspect", model)["operators"]}
    assert supported == {"Frobnicate": False, "RELU": True, "SEGMENT_SUM": False}


def test_inspect(model):
    result = report("inspect", MODEL)
    assert result["bytes"] == MODEL.stat().st_size
    assert result["inputs"][0]["shape"] == [None, 28, 28, 1]
    assert sum(kind["count"] for kind in result["operators"]) == len(result["layers"])
    assert 0.9 < result["parameters"] * 4 / result["bytes"] < 1
    assert "difference" in call("inspect", difference_model(model), "--layers").stdout


def test_names_cannot_act_on_a_terminal(model):
    builder = Builder()
    source = builder.input("\x1b[2J", (1, 2))
    builder.save(model, [builder.operator("RELU", [source], [builder.tensor(b"\x1b\xff", (1, 2))])])
    for words in [
        ["inspect", model, "--layers"],
        ["bench", model, "--profile", "--runs", 1],
        ["run", model, saved(model.with_name("x.npy"), [1, 2])],
    ]:
        text = call(*words).stdout
        assert "\\x1b" in text
        assert "\x1b" not in text
        assert report(*words)


def test_run_fetches_tensors_and_follows_signatures(model):
    a, b = np.float32([[1, 2, 3, 4]]), np.float32([[4, 3, 2, 1]])
    difference_model(model)
    np.testing.assert_array_equal(run(model, a, b), [[[0, 0, 1, 3]]])
    fetched = run(model, a, b, flags=["--fetch", "rectified", "--fetch", "difference"])
    np.testing.assert_array_equal(fetched, [[[0, 0, 1, 3]], a - b])
    by_signature = run(model, a, b, flags=["--signature", "serving_default"])
    np.testing.assert_array_equal(by_signature, [[[3, 1, 0, 0]]])
    assert "2 input(s)" in failure("run", model, model.with_name("input_0.npy"))


def test_run_names_the_top_classes(tmp_path):
    image = saved(tmp_path / "boot.npy", np.load(IMAGES)[0])
    names = FASHION / "class_names.txt"
    assert "Ankle boot" in call("run", MODEL, image, "--labels", names).stdout.splitlines()[1]
    [ranking] = report("run", MODEL, image)["outputs"][0]["top_classes"]
    assert (len(ranking), ranking[0]["class"]) == (5, 9)

    (tmp_path / "few.txt").write_text("a\nb\n")
    assert "2 name(s)" in failure("run", MODEL, image, "--labels", tmp_path / "few.txt")


def test_a_thousand_names_fit_a_model_with_a_background_class(model):
    names = model.with_name("names.txt")
    names.write_text("".join(f"thing {index}\n" for index in range(1000)))
    scores = saved(model.with_name("x.npy"), np.eye(1001)[8])
    result = report("run", echo_model(model, (1, 1001)), scores, "--labels", names)
    assert result["outputs"][0]["top_classes"][0][0]["name"] == "thing 7"


def test_bench():
    result = report("bench", MODEL, "--runs", 3, "--profile", "--threads", 2)
    assert (result["runs"], result["threads"]) == (3, 2)
    assert 0 < result["min_seconds"] <= result["median_seconds"] <= result["p90_seconds"]
    assert all(layer["kernel"] and layer["seconds"] > 0 for layer in result["layers"])
    assert result["layers"][-1]["output_shape"] == [1, 10]
    assert "GMAC/s" in call("bench", MODEL, "--runs", 1, "--profile").stdout


@pytest.mark.parametrize(
    ("name", "attributes"), [("GATHER", "GatherOptions"), ("DIV", "DivOptions")]
)
def test_bench_makes_valid_integers(model, name, attributes):
    builder = Builder()
    operands = [builder.constant("table", np.int32([7])), builder.input("x", (50,), "int32")]
    result = builder.operator(
        name, operands, [builder.tensor("y", (50,), "int32")], options(attributes)
    )
    assert report("bench", builder.save(model, [result]), "--runs", 1)["runs"] == 1


def test_bench_points_out_open_sizes(model):
    assert report("bench", echo_model(model, (None, 4)), "--runs", 1)["warnings"] == []
    shape = (1, None, None, 3)
    assert '"x:1"=1, "x:2"=1' in call("bench", echo_model(model, shape), "--runs", 1).stderr

    builder = Builder()
    valid = options("Pool2DOptions", padding=1, strideW=1, strideH=1, filterWidth=2, filterHeight=2)
    pooled = builder.operator(
        "MAX_POOL_2D", [builder.input("x", shape)], [builder.tensor("y", shape)], valid
    )
    assert "give real sizes with --size" in failure("bench", builder.save(model, [pooled]))


def test_memory_limit(model):
    assert "1.5 KiB" in failure("bench", MODEL, "--max-memory", "1.5k")
    call("bench", MODEL, "--runs", 1, "--max-memory", "64MiB")
    assert "4.0 GiB" in failure("bench", echo_model(model, (1 << 15, 1 << 15)))


@pytest.mark.parametrize("flags", [[], ["--io", "quantized", "--activations", "uint8"]])
def test_quantize_reports_on_the_file_that_it_wrote(model, flags):
    command = ["quantize", MODEL, "--data", IMAGES, "--samples", 30, "-o", model, *flags]
    result = report(*command)
    assert (result["calibration_samples"], result["compared_samples"]) == (30, 30)
    assert result["quantized_bytes"] == model.stat().st_size < result["float_bytes"] / 3

    images = np.load(IMAGES)[:30].astype(np.float32)
    [expected] = run(shutil.copy(MODEL, model.with_name("float.tflite")), images)
    [actual] = run(model, images)
    [output] = report("inspect", model)["outputs"]
    actual = (actual.astype(float) - output["zero_point"]) * (output["scale"] or 1)
    sqnr = 10 * np.log10(np.square(expected).sum() / np.square(expected - actual).sum())
    assert result["outputs"][0]["sqnr_db"] == pytest.approx(sqnr, abs=0.01)
    assert result["top1_agreement"] == np.mean(expected.argmax(1) == actual.argmax(1))
    assert f"{sqnr:.1f} dB" in call(*command).stdout


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("model.tflite", "is an input"),
        ("out.pb", "must be .tflite or .onnx"),
        ("missing/out.tflite", "No such file"),
        (".", "folder"),
    ],
)
def test_quantize_checks_its_output_before_its_data(model, name, cause):
    shutil.copy(MODEL, model)
    assert cause in failure("quantize", model, "--data", "absent.npy", "-o", model.parent / name)
    assert [file.read_bytes() for file in model.parent.iterdir()] == [MODEL.read_bytes()]


def test_eval():
    command = ["eval", MODEL, "--data", IMAGES, "--labels", FASHION / "test_labels.npy"]
    result = report(*command, "--samples", 100)
    assert 0.85 < result["top1"] < result["top5"]
    assert f"top-1    {result['top1']:.2%}" in call(*command, "--samples", 100).stdout


def test_eval_refuses_a_model_that_is_no_classifier(model):
    assert "classifiers" in failure(*full_command("eval", echo_model(model, (1, 28, 28, 1))))


def test_progress_is_shown_only_on_a_terminal():
    reader, terminal = pty.openpty()
    subprocess.run(
        [COMMAND, "bench", MODEL], stdout=subprocess.DEVNULL, stderr=terminal, check=True
    )
    assert os.read(reader, 4096).endswith(b"\r\x1b[K")
    os.close(reader)
    os.close(terminal)
    assert call("bench", MODEL).stderr == ""
