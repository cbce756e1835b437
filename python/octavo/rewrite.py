"""The training rewrite on its own, which folds batch norms and places quantizers.

training = octavo.rewrite.for_training("model.pb")
names = octavo.rewrite.list_graph(training).variables
for batch in batches:
    variables = dict(zip(names, training.run([batch], fetch=names)))
evaluation = octavo.rewrite.for_evaluation("model.pb", variables)
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

import numpy as np

import octavo
from octavo import _native, _pickling
from octavo._native import Model

if TYPE_CHECKING:
    from collections.abc import Mapping

    from numpy.typing import ArrayLike
    from typing_extensions import Unpack

    from octavo._data import Path

__all__ = [
    "Listing",
    "Node",
    "Options",
    "Quantizer",
    "for_evaluation",
    "for_training",
    "list_graph",
]


class Options(TypedDict, total=False):
    """The keyword arguments of both rewrites. Those from `wiring` on concern only training."""

    weight_bits: int
    activation_bits: int
    symmetric: bool
    narrow_weights: bool
    scope: str
    wiring: Literal["fresh", "stored"]
    average_weight_ranges: bool
    ema_decay: float
    batch_norm_decay: float
    quant_delay: int
    freeze_bn_delay: int | None


class Node(NamedTuple):
    """An input is named after the node that computes it, if one does."""

    name: str
    op: str
    inputs: tuple[str, ...]


class Quantizer(NamedTuple):
    """What a FakeQuantWithMinMaxVars node reads, and the nodes that read it."""

    name: str
    input: str
    min: str
    max: str
    readers: tuple[str, ...]
    bits: int
    narrow: bool


class Listing(NamedTuple):
    """`variables` names the ranges and moving statistics of a training graph."""

    nodes: list[Node]
    quantizers: list[Quantizer]
    variables: tuple[str, ...]


def for_training(model: Model | Path | bytes, **options: Unpack[Options]) -> Model:
    """Gives a model whose every run is the forward pass of a training step.

    Each list of tensors to `fetch` has variables of its own, so use one list for all steps.
    """
    source = _loaded(model)
    rewritten = _native.rewrite_for_training(source, _native_options(options))
    return _pickling.made_by(rewritten, functools.partial(for_training, **options), source)


def for_evaluation(
    model: Model | Path | bytes,
    variables: Mapping[str, ArrayLike] | None = None,
    **options: Unpack[Options],
) -> Model:
    """Gives a model with the same quantizers that updates nothing, for `octavo.convert`.

    Variables that are not given keep their initial values.
    """
    arrays = {name: np.array(value, np.float32) for name, value in (variables or {}).items()}
    source = _loaded(model)
    rewritten = _native.rewrite_for_evaluation(source, _native_options(options), arrays)
    again = functools.partial(for_evaluation, **options)
    return _pickling.made_by(rewritten, again, source, arrays)


def list_graph(model: Model | Path | bytes) -> Listing:
    """Lists the nodes, quantizers and variables of a model's main graph."""
    nodes, quantizers, variables = _native.list_graph(_loaded(model))
    return Listing(list(map(Node._make, nodes)), list(map(Quantizer._make, quantizers)), variables)


def _loaded(model: Model | Path | bytes) -> Model:
    return model if isinstance(model, Model) else octavo.load(model)


def _native_options(options: Options) -> _native.RewriteOptions:
    native = _native.RewriteOptions()
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if name == "wiring":
            native.wiring = octavo._choose(name, _native.RangeWiring, str(value))
        elif value is not None:
            setattr(native, name, value)
    return native
