"""Records folded_steps.txt with PyTorch: three steps of training with folded batch norms.

    python tests/train/record_folded_steps.py

The network and the options are those of folded_step_test.cc. Images are channels-last in the file.
"""

from pathlib import Path

import torch
import torch.nn.functional as F

BITS, EMA_DECAY, NORM_DECAY, EPSILON, FREEZE_STEP, RATE = 5, 0.9, 0.8, 1e-3, 3, 0.01

torch.manual_seed(0)
lines = []


def record(name, tensor):
    lines.append(" ".join([name, *(f"{value:.8g}" for value in tensor.flatten().tolist())]))
    return tensor


def fake_quant(x, lowest, highest, first=0):
    last = 2**BITS - 1
    step = (highest - lowest) / (last - first)
    zero = min(max(round(first - lowest / step), first), last)
    clipped = x.clamp((first - zero) * step, (last - zero) * step)
    return clipped + (torch.floor(clipped / step + 0.5) * step - clipped).detach()


def extremes(x):
    return torch.tensor([min(x.min().item(), 0), max(x.max().item(), 0)])


def round_weights(weights):
    return fake_quant(weights, *extremes(weights).tolist(), first=1)


def round_activation(x, name, initial_min, step):
    """With the range from before this step."""
    used = state.get(f"{name}/range", torch.tensor([initial_min, 6]))
    sums[name] = EMA_DECAY * sums.get(name, 0) + (1 - EMA_DECAY) * extremes(x)
    state[f"{name}/range"] = sums[name] / (1 - EMA_DECAY**step)
    return fake_quant(x, *used.tolist())


def folded(x, scope, step):
    weights, gamma, beta = (trained[f"{scope}/{name}"] for name in ("weights", "gamma", "beta"))
    mean, variance = state[f"{scope}/moving_mean"], state[f"{scope}/moving_variance"]
    groups = 3 if scope == "depthwise" else 1
    weights = weights.permute(3, 0, 1, 2) if groups > 1 else weights.permute(0, 3, 1, 2)

    def layer(kernel):
        return F.conv2d(x.permute(0, 3, 1, 2), kernel, padding=1, groups=groups).permute(0, 2, 3, 1)

    rows = layer(weights).reshape(-1, 3)
    batch_mean, batch_sigma = rows.mean(0), (rows.var(0, correction=0) + EPSILON).sqrt()
    sigma = (variance + EPSILON).sqrt()
    y = layer(round_weights(weights * (gamma / sigma).reshape(-1, 1, 1, 1)))
    bias = beta - gamma * batch_mean / batch_sigma
    if step >= FREEZE_STEP:
        return y + gamma * (batch_mean / batch_sigma - mean / sigma) + bias
    state[f"{scope}/moving_mean"] = batch_mean.detach().lerp(mean, NORM_DECAY)
    state[f"{scope}/moving_variance"] = rows.var(0).detach().lerp(variance, NORM_DECAY)
    return y * (sigma / batch_sigma) + bias


trained = {
    "conv/weights": torch.randn(3, 3, 3, 2) / 4,
    "depthwise/weights": torch.randn(1, 3, 3, 3) / 3,
    "dense/weights": torch.randn(2, 27) / 8,
    "dense/bias": torch.rand(2) + 1,
}
state, sums = {}, {}
for scope in ("conv", "depthwise"):
    trained |= {f"{scope}/gamma": torch.rand(3) + 0.5, f"{scope}/beta": torch.randn(3) / 2}
    state[f"{scope}/moving_mean"] = torch.randn(3) / 4
    state[f"{scope}/moving_variance"] = torch.rand(3) + 0.5
for name, tensor in (trained | state).items():
    record(name, tensor).requires_grad_(name in trained)

for step in (1, 2, 3):
    x = record(f"{step}/input", torch.randn(4, 3, 3, 2).round(decimals=2))
    x = round_activation(F.relu6(folded(x, "conv", step)), "conv/act_quant", 0, step)
    y = round_activation(folded(x, "depthwise", step), "depthwise/conv_quant", -6, step)
    y = round_activation(F.relu(x + y), "act_quant", 0, step)
    y = F.linear(y.reshape(4, -1), round_weights(trained["dense/weights"]), trained["dense/bias"])
    y = record(f"{step}/output", round_activation(y, "dense/act_quant", 0, step))
    gradients = torch.autograd.grad(y.square().sum() / 2, list(trained.values()))
    for (name, tensor), gradient in zip(trained.items(), gradients, strict=True):
        tensor.data -= RATE * record(f"{step}/gradient/{name}", gradient)

for name, tensor in state.items():
    if name.endswith("/range"):
        record(f"final/{name.removesuffix('range')}min", tensor[0])
        record(f"final/{name.removesuffix('range')}max", tensor[1])
    else:
        record(f"final/{name}", tensor)
Path(__file__).with_name("folded_steps.txt").write_text("\n".join(lines) + "\n")
