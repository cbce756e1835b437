"""Quantizes four models with the `octavo` command, and scores the files as LiteRT runs them.

Prints a row of a Markdown table for each set of options. A cell has the share of test images that
keep the float model's top class, and the SQNR of the outputs in dB.
"""

import argparse
import gzip
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
from runtimes import Array
from speed import print_row

CALIBRATION_IMAGES = 500
FASHION = Path("/usr/share/datasets/fashion-mnist")

# The images to calibrate on and to score, in the model's layout and scale.
Split = tuple[Array, Array]


def cifar10(data: Path) -> Split:
    train, test = (np.load(data / "cifar10" / f"{part}_images.npy") for part in ("train", "test"))
    return train[:CALIBRATION_IMAGES], test


def fashion_mnist(_: Path) -> Split:
    def read(part: str) -> Array:
        pixels = gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes())
        return np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 1, 28, 28)

    return read("train")[:CALIBRATION_IMAGES] / 255, read("t10k") / 255


def imagenet(data: Path) -> Split:
    """Every fifth image calibrates, and the others are scored."""

    def read(path: Path) -> Array:
        image = Image.open(path).convert("RGB")
        left, top = (size / 16 for size in image.size)
        centre = (left, top, image.width - left, image.height - top)
        return np.asarray(image.resize((128, 128), Image.Resampling.BILINEAR, centre))

    images = np.array([read(path) for path in sorted((data / "imagenet_sample").glob("*.JPEG"))])
    images = images / 127.5 - 1
    return images[::5], np.delete(images, np.s_[::5], axis=0)


MODELS: dict[str, Callable[[Path], Split]] = {
    "resnet8_cifar10.tflite": cifar10,
    "mobilenet_fashion.onnx": fashion_mnist,
    "vit_fashion.onnx": fashion_mnist,
    "mobilenet_v1_imagenet.tflite": imagenet,
}


def run_litert(model: Path, images: Array) -> Array:
    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    result = interpreter.get_output_details()[0]["index"]
    outputs = []
    for image in images:
        interpreter.set_tensor(source, image[None].astype(np.float32))
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(result)[0])
    return np.array(outputs, np.float64)


def score_model(name: str, arguments: argparse.Namespace, folder: Path) -> list[str]:
    def write(command: str, *options: str | Path) -> Path:
        output = folder / f"{command}.tflite"
        words = [arguments.octavo, command, arguments.models / name, "-o", output, *options]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
        return output

    calibration, test = MODELS[name](arguments.data)
    test = test[: arguments.limit]
    np.save(folder / "calibration.npy", calibration.astype(np.float32))
    wanted = run_litert(write("convert"), test)
    cells = []
    for options in arguments.options or [""]:
        quantized = write("quantize", "--data", folder / "calibration.npy", *shlex.split(options))
        got = run_litert(quantized, test)
        agreement = np.mean(got.argmax(axis=1) == wanted.argmax(axis=1))
        sqnr = 10 * np.log10(np.square(wanted).sum() / np.square(wanted - got).sum())
        cells.append(f"{100 * agreement:.2f} / {sqnr:.1f}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder with the float models")
    parser.add_argument("data", type=Path, help="the folder with cifar10/ and imagenet_sample/")
    parser.add_argument("--octavo", default="octavo", help="the command to run")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--limit", type=int, help="score at most so many images")
    parser.add_argument(
        "--options", action="append", help="one row's, as in --options='--effort fast'; repeatable"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        columns = [score_model(name, arguments, Path(folder)) for name in arguments.only]
    print_row("Options", *arguments.only)
    print_row(*["---"] * (len(columns) + 1))
    for options, *cells in zip(arguments.options or [""], *columns, strict=True):
        print_row(f"`{options}`" if options else "default", *cells)


if __name__ == "__main__":
    main()
