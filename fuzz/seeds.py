"""Makes a corpus for each fuzz target, from the tests' own generators.

    seeds.py FILES CORPORA [STEP]

FILES is the folder that pytest left its files in (--basetemp). One folder for each target is
filled under CORPORA. With STEP, it gets only one in that many of its seeds.
"""

import hashlib
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from onnx_seeds import onnx_seeds

TESTS = Path(__file__).resolve().parents[1] / "tests" / "python"
sys.path.append(str(TESTS))

from one_operator import Operator  # noqa: E402
from operator_cases import CASES  # noqa: E402
from tflite_builder import pack  # noqa: E402

LARGEST_SEED = 16 << 10
# Any other file is data.
TARGETS = {
    ".tflite": ["tflite", "run"],
    ".pb": ["graphdef", "run"],
    ".onnx": ["onnx", "run"],
    ".calibration": ["stored"],
    ".ckpt": ["stored"],
}


def empty_inputs(operator: Operator, rng: np.random.Generator) -> None:
    """Gives each input an axis of size 0 and another that is huge, which mutation rarely finds."""
    empty, huge = rng.integers(12, size=2)
    for operand in operator.operands:
        if operand and not operand.constant and (sizes := list(operand.values.shape)):
            sizes[huge % len(sizes)] = 1 << 24
            sizes[empty % len(sizes)] = 0
            operand.values = np.empty(sizes, operand.values.dtype)


def spoil_operand(operator: Operator, rng: np.random.Generator) -> None:
    """Leaves one out, or gives it another rank, type or length."""
    slot = rng.integers(len(operator.operands))
    if not (operand := operator.operands[slot]):
        return
    values = operand.values
    forms = [
        np.zeros((), values.dtype),
        values.ravel()[:0],
        values.ravel()[1:],
        values[None],
        np.zeros(values.shape, rng.choice(["f4", "i1", "i4", "i8", "?"])),
    ]
    choice = rng.integers(len(forms) + 2)
    operator.operands[slot] = (
        replace(operand, values=forms[choice]) if choice < len(forms) else None
    )


def seeds(files: Path) -> Iterator[tuple[str, bytes]]:
    """The extension and content of each."""
    for make in CASES.values():
        for seed in range(4):
            rng = np.random.default_rng(seed)
            operator = make(rng)
            yield ".tflite", pack(operator.model())
            empty_inputs(operator, rng)
            yield ".tflite", pack(operator.model())
            operator = make(rng)
            spoil_operand(operator, rng)
            yield ".tflite", pack(operator.model())
            yield ".tflite", pack(operator.model(open_rank=True))
    for model in onnx_seeds(8):
        yield ".onnx", model
    fixtures = [path for path in TESTS.parent.rglob("*") if path.suffix in TARGETS]
    for path in [*files.rglob("*"), *fixtures]:
        if path.is_file() and path.stat().st_size <= LARGEST_SEED:
            yield path.suffix.lower(), path.read_bytes()


def main(files: str, corpora: str, step: str = "1") -> None:
    counts: Counter[str] = Counter()
    for extension, content in seeds(Path(files)):
        for target in TARGETS.get(extension, ["data"]):
            counts[target] += 1
            if (counts[target] - 1) % int(step) != 0:
                continue
            folder = Path(corpora, target)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


if __name__ == "__main__":
    main(*sys.argv[1:])
