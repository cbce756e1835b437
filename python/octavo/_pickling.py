"""A model pickles as its files, or as the step that made it from another model."""

import copyreg
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

from octavo import _native
from octavo._data import Path
from octavo._native import Model

_Recipe: TypeAlias = tuple[Callable[..., Model], tuple[Any, ...]]

_recipes: weakref.WeakKeyDictionary[Model, _Recipe] = weakref.WeakKeyDictionary()


def made_by(model: Model, step: Callable[..., Model], *arguments: object) -> Model:
    """Notes that `step(*arguments)` gives `model` again, which no file format may hold."""
    _recipes[model] = step, arguments
    return model


# Stored pickles name this function and give it these arguments.
def restore(
    name: Path, main: bytes, external: dict[Path, bytes], threads: int, kernels: str, memory: int
) -> Model:
    run = _native.RunOptions()
    run.threads, run.kernels, run.max_memory = threads, kernels, memory
    return _native.load_bytes(name, main, external, run)


def _reduce(model: Model) -> _Recipe:
    if model in _recipes:
        return _recipes[model]
    run = _native.options_of(model)
    return restore, (*_native.files_of(model), run.threads, run.kernels, run.max_memory)


def _reduce_method(method: Any) -> tuple[Callable[..., Any], tuple[object, str]]:
    return getattr, (method.__self__, method.__name__)


copyreg.pickle(Model, _reduce)
# Process pools pickle `model.run`, which as a native method has no way of its own.
copyreg.pickle(type(_native.QuantizeOptions().add_precision), _reduce_method)
