"""Quantization-aware training, through the command and the package."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import COMMAND, FASHION, call, failure, report, saved
from test_quantize import litert
from tflite_builder import Builder, options

import octavo

FIXTURE = Path(__file__).with_name("finetune_version_1.ckpt")
# Small whole numbers, which are the same with every NumPy.
NUMBERS = (np.arange(20000) ** 2 * 7919 % 10007 % 33 - 16).astype(np.float32) / 16
ROWS = NUMBERS[: 600 * 8].reshape(600, 8)


def perceptron(path, batch=1, between=None, heads=("SOFTMAX",)):
    """8 inputs, 16 hidden values, and 4 values for each head."""
    builder = Builder()

    def dense(name, x, inputs, outputs, activation=0):
        start = 5000 + 200 * len(builder.graph.tensors)
        weights = NUMBERS[start : start + inputs * outputs].reshape(outputs, inputs)
        operands = [x, builder.constant(f"{name}/weights", weights), -1]
        attributes = options("FullyConnectedOptions", fusedActivationFunction=activation)
        result = builder.tensor(name, [batch, outputs])
        return builder.operator("FULLY_CONNECTED", operands, [result], attributes)

    hidden = dense("hidden", builder.input("x", [batch, 8]), 8, 16, activation=1)
    if between:
        hidden = builder.operator(between, [hidden], [builder.tensor("between", [batch, 16])])
    outputs = []
    for head in heads:
        attributes = options("SoftmaxOptions", beta=1.0) if head == "SOFTMAX" else None
        scores = dense(f"{head}/scores", hidden, 16, 4)
        outputs += [
            builder.operator(head, [scores], [builder.tensor(head, [batch, 4])], attributes)
        ]
    return builder.save(path, outputs)


def finetune(folder, model=None, rows=ROWS):
    """The words of a command that writes out.tflite."""
    model = model or perceptron(folder / "model.tflite")
    data = saved(folder / "rows.npy", rows)
    return "finetune", model, "--data", data, "-o", folder / "out.tflite"


def written(folder):
    return (folder / "out.tflite").read_bytes()


def decibels(model, content, x):
    expected = litert(model.read_bytes(), x)
    return 10 * np.log10(np.sum(expected**2) / np.sum((expected - litert(content, x)) ** 2))


def test_distillation_brings_int4_closer_as_litert_runs_it(tmp_path):
    model = perceptron(tmp_path / "model.tflite", batch=None)
    done = call(*finetune(tmp_path, model), "--weights", "int4")
    assert all(word in done.stderr for word in ("epoch 1/", "loss", "held out", "SQNR", "left"))
    assert "100 held-out samples" in done.stdout
    rounded = octavo.quantize(model, ROWS, weights="int4", effort="fast").to_bytes()
    assert decibels(model, written(tmp_path), ROWS) > decibels(model, rounded, ROWS) + 2


def test_a_convolutional_network_trains_alike_on_any_threads():
    images = np.load(FASHION / "calibration_images.npy")[:40]
    files = {
        octavo.finetune(
            FASHION / "model.tflite", images, weights="int4", epochs=2, threads=threads
        ).to_bytes()
        for threads in (1, 3)
    }
    assert len(files) == 1


@pytest.mark.parametrize(
    ("batch", "flags"),
    [
        (1, []),
        (7, ["--io", "quantized"]),
        (None, ["--optimizer", "sgd"]),
        (1, ["--per-tensor", "--activations", "uint8", "--quant-delay", 20]),
    ],
)
def test_labels_teach_what_the_float_model_does_not_know(tmp_path, batch, flags):
    labels = saved(tmp_path / "labels.npy", (ROWS[:, 0] > 0) + 2 * (ROWS[:, 1] > 0))
    words = finetune(tmp_path, perceptron(tmp_path / "model.tflite", batch))
    result = report(*words, "--labels", labels, "--learning-rate", 0.03, "--epochs", 20, *flags)
    assert result["after"]["top1"] > max(result["float_top1"] + 0.2, 0.7)
    assert result["evaluation_graph_top1"] == pytest.approx(result["after"]["top1"], abs=0.03)
    scored = report("eval", tmp_path / "out.tflite", "--data", words[3], "--labels", labels)
    assert scored["top1"] > 0.7


def test_several_outputs_without_classes(tmp_path):
    model = perceptron(tmp_path / "model.tflite", heads=("TANH", "LOGISTIC"))
    result = report(*finetune(tmp_path, model), "--weights", "int4")
    assert result["after"]["sqnr_db"] > result["before"]["sqnr_db"]
    assert result["after"]["top1_agreement"] is None


def test_a_worse_model_is_not_written(tmp_path):
    words = *finetune(tmp_path), "--epochs", 1, "--batch-size", 500
    result = report(*words, "--learning-rate", 0.5)
    assert (result["kept_epoch"], result["after"]) == (0, result["before"])
    assert "did worse" in result["warnings"][-1]
    assert decibels(words[1], written(tmp_path), ROWS[:1]) > 20


def test_divergence_stops_with_advice(tmp_path):
    message = failure(*finetune(tmp_path), "--learning-rate", 1000)
    assert "diverged" in message
    assert "--learning-rate" in message
    assert not (tmp_path / "out.tflite").exists()


def test_an_operator_without_a_gradient_is_named(tmp_path):
    model = perceptron(tmp_path / "model.tflite", between="FLOOR")
    assert '"between" (FLOOR) has no gradient' in failure(*finetune(tmp_path, model))


def test_bad_data_is_named(tmp_path):
    rows = ROWS.copy()
    rows[577, 3] = np.nan
    assert "sample 577" in failure(*finetune(tmp_path, rows=rows))
    assert "held out" in failure(*finetune(tmp_path, rows=ROWS[:1]))
    labels = saved(tmp_path / "labels.npy", np.zeros(5, int))
    assert "5 label(s) for 600" in failure(*finetune(tmp_path), "--labels", labels)
    assert "positive" in failure(*finetune(tmp_path), "--learning-rate", 0, status=2)


def test_a_killed_run_resumes_to_the_same_bytes(tmp_path):
    words = *finetune(tmp_path), "--weights", "int4", "--epochs", 60
    call(*words)
    expected = written(tmp_path)
    (tmp_path / "out.tflite").unlink()

    words += "--checkpoint", tmp_path / "run.ckpt"
    with subprocess.Popen([COMMAND, *map(str, words)], stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.kill()
    assert report(*words, "--threads", 2)["resumed_steps"] > 0
    assert written(tmp_path) == expected


def test_a_callback_stops_the_run_and_a_generator_resumes_it(tmp_path):
    model = perceptron(tmp_path / "model.tflite")
    settings = {"weights": "int4", "epochs": 20, "verbose": False}
    expected = octavo.finetune(model, ROWS, **settings).to_bytes()
    assert octavo.finetune(model, ROWS, seed=1, **settings).to_bytes() != expected

    epochs = []

    def stop_at_second(status):
        epochs.append(status["epoch"])
        if status["epoch"] == 2:
            raise KeyboardInterrupt

    settings.update(checkpoint=tmp_path / "run.ckpt", on_epoch=stop_at_second)
    with pytest.raises(KeyboardInterrupt):
        octavo.finetune(model, ROWS, **settings)
    assert octavo.finetune(model, iter(ROWS), **settings).to_bytes() == expected
    assert epochs == list(range(1, 21))


def resuming(folder, **details):
    """The run that the fixture is from. That stopped after its second epoch."""
    checkpoint = shutil.copy(FIXTURE, folder / "run.ckpt")
    flags = "--weights", "int4", "--epochs", 20, "--learning-rate", 0.01, "--checkpoint", checkpoint
    return *finetune(folder, **details), *flags


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    result = report(*resuming(tmp_path))
    assert result["resumed_steps"] == 30
    assert result["after"]["sqnr_db"] > result["before"]["sqnr_db"]


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    other = perceptron(tmp_path / "other.tflite", between="TANH")
    assert "another model" in failure(*resuming(tmp_path, model=other))
    assert "other samples" in failure(*resuming(tmp_path, rows=ROWS[::-1]))
    assert "--seed 3" in failure(*resuming(tmp_path), "--seed", 3)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: b"", "not a checkpoint"),
        (lambda file: file[:40], "cut short"),
        (lambda file: file[:-1], "cut short"),
        (lambda file: file[:8] + b"\2" + file[9:], "version 2"),
        (lambda file: file[:500] + bytes([file[500] ^ 1]) + file[501:], "damaged"),
    ],
)
def test_a_damaged_checkpoint_is_refused_and_left_alone(tmp_path, damage, cause):
    words = resuming(tmp_path)
    content = damage(FIXTURE.read_bytes())
    (tmp_path / "run.ckpt").write_bytes(content)
    assert cause in failure(*words)
    assert (tmp_path / "run.ckpt").read_bytes() == content
