"""Times a step of `octavo finetune` beside the same fake-quantized step in PyTorch.

Each side runs the float teacher, the student with int4 weights and 8-bit activations, its backward
pass and Adam. PyTorch has the easier task: its steps are fixed, and its batch is ready in memory.
Needs torch and onnx.
"""

import argparse
import copy
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

BATCH = 32
STEPS = 12


class Round(nn.Module):
    """Marks where the integer model rounds an activation."""

    active = False

    def forward(self, x: Tensor) -> Tensor:
        return torch.fake_quantize_per_tensor_affine(x, 0.05, 0, -128, 127) if self.active else x


class RoundWeights(nn.Module):
    def __init__(self, weights: Tensor) -> None:
        super().__init__()
        self.steps = weights.detach().flatten(1).abs().amax(1) / 7
        self.zeros = torch.zeros(len(weights), dtype=torch.int32)

    def forward(self, weights: Tensor) -> Tensor:
        return torch.fake_quantize_per_channel_affine(weights, self.steps, self.zeros, 0, -7, 7)


class Residual(nn.Module):
    def __init__(self, main: list[nn.Module], side: list[nn.Module], *after: nn.Module) -> None:
        super().__init__()
        self.main, self.side = nn.Sequential(*main), nn.Sequential(*side)
        self.after = nn.Sequential(*after, Round())

    def forward(self, x: Tensor) -> Tensor:
        return self.after(self.main(x) + self.side(x))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.project, self.heads, self.round = nn.Linear(width, 3 * width), heads, Round()

    def forward(self, x: Tensor) -> Tensor:
        _, tokens, width = x.shape
        parts = self.round(self.project(x)).reshape(-1, tokens, 3, self.heads, width // self.heads)
        query, key, value = parts.permute(2, 0, 3, 1, 4)
        shares = self.round(self.round(query @ key.transpose(-1, -2)).softmax(-1))
        return self.round(shares @ value).transpose(1, 2).reshape(-1, tokens, width)


class Tokens(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(2).transpose(1, 2)


def conv(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1, relu: bool = True
) -> list[nn.Module]:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)
    return [layer, nn.ReLU(inplace=True), Round()] if relu else [layer, Round()]


def head(width: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), Round(), nn.Flatten(), nn.Linear(width, 10), Round()]


def resnet8() -> list[nn.Module]:
    layers = conv(3, 16, 3)
    for inputs, outputs, stride in (16, 16, 1), (16, 32, 2), (32, 64, 2):
        main = conv(inputs, outputs, 3, stride) + conv(outputs, outputs, 3, relu=False)
        side = conv(inputs, outputs, 1, stride, relu=False) if stride > 1 else []
        layers.append(Residual(main, side, nn.ReLU(inplace=True)))
    return layers + head(64)


def mobilenet() -> list[nn.Module]:
    layers = conv(3, 16, 3, 2)
    for inputs, outputs, stride in (16, 16, 1), (16, 24, 2), (24, 24, 1), (24, 48, 2), (48, 48, 1):
        wide = 4 * inputs
        block = conv(inputs, wide, 1) + conv(wide, wide, 3, stride, groups=wide)
        block += conv(wide, outputs, 1, relu=False)
        layers += block if stride > 1 else [Residual(block, [])]
    return layers + head(48)


def transformer() -> list[nn.Module]:
    layers = [nn.Conv2d(3, 64, 8, 8), Round(), Tokens()]
    for _ in range(4):
        mixing = [Attention(64, 4), nn.Linear(64, 64)]
        feeding = [nn.Linear(64, 128), Round(), nn.GELU(), Round(), nn.Linear(128, 64)]
        for part in mixing, feeding:
            layers.append(Residual([nn.LayerNorm(64), Round(), *part, Round()], []))
    return [*layers, nn.Flatten(), nn.Linear(16 * 64, 10), Round()]


NETWORKS: dict[str, Callable[[], list[nn.Module]]] = {
    "resnet8": resnet8,
    "mobilenet": mobilenet,
    "transformer": transformer,
}


def time_pytorch(network: nn.Module, images: Tensor, layout: torch.memory_format) -> float:
    teacher = copy.deepcopy(network).to(memory_format=layout)
    student = copy.deepcopy(teacher)
    for module in list(student.modules()):
        if isinstance(module, Round):
            module.active = True
        elif isinstance(module, nn.Conv2d | nn.Linear):
            parametrize.register_parametrization(module, "weight", RoundWeights(module.weight))
    optimizer = torch.optim.Adam(student.parameters(), 1e-5, fused=True)
    batch = images[:BATCH].contiguous(memory_format=layout)
    seconds = []
    for _ in range(STEPS):
        start = time.perf_counter()
        with torch.no_grad():
            wanted = teacher(batch)
        optimizer.zero_grad()
        nn.functional.mse_loss(student(batch), wanted).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def time_octavo(command: str, network: nn.Module, images: Tensor, threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        model, data, output = (Path(folder) / name for name in ("a.onnx", "x.npy", "b.tflite"))
        axes = {"x": {0: "batch"}}
        torch.onnx.export(
            network, images[:1], model, input_names=["x"], dynamic_axes=axes, dynamo=False
        )
        np.save(data, images.numpy())
        words = [command, "finetune", model, "--data", data, "-o", output, "--weights", "int4"]
        words += ["--epochs", STEPS // 2, "--batch-size", BATCH, "--threads", threads, "--json"]
        done = subprocess.run(list(map(str, words)), capture_output=True, check=True)
    return float(json.loads(done.stdout)["step_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--octavo", default="build/octavo")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    # A fifth are held out, which leaves two batches.
    images = torch.randn(BATCH * 5 // 2, 3, 32, 32)
    print("| Network | Threads | Octavo, ms | PyTorch, ms |\n| --- | --- | --- | --- |")
    for name in arguments.networks:
        network = nn.Sequential(Round(), *NETWORKS[name]())
        for threads in arguments.threads:
            torch.set_num_threads(threads)
            layouts = torch.channels_last, torch.contiguous_format
            theirs = min(time_pytorch(network, images, layout) for layout in layouts)
            ours = time_octavo(arguments.octavo, network, images, threads)
            print(f"| {name} | {threads} | {1e3 * ours:.1f} | {1e3 * theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
