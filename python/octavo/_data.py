"""Data as Python programs hold it, in the forms that the native library takes."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from octavo import _native
from octavo._native import Error, Model, TensorInfo

Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Path | Mapping[str, ArrayLike] | Iterable[Any]
Sample: TypeAlias = list[NDArray[Any]]


class Preparation(TypedDict, total=False):
    """The keywords that prepare data, as the command's options of the same names do."""

    resize: int | tuple[int, int] | None
    crop: int | float | tuple[int, int] | None
    letterbox: bool
    bgr: bool
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None


def data_options(samples: int | None, preparation: Preparation) -> _native.DataOptions:
    for name in preparation.keys() - Preparation.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}")
    options = _native.DataOptions()
    if samples is not None:
        options.samples = samples
    if (resize := preparation.get("resize")) is not None:
        options.resize = _native.ImageSize(*resize) if isinstance(resize, Iterable) else resize
    if (crop := preparation.get("crop")) is not None:
        if isinstance(crop, Iterable):
            options.crop = _native.ImageSize(*crop)
        else:
            is_size = crop > 1 and crop == int(crop)
            options.crop = _native.ImageSize(int(crop), int(crop)) if is_size else float(crop)
    options.letterbox = bool(preparation.get("letterbox"))
    options.bgr = bool(preparation.get("bgr"))
    if (mean := preparation.get("mean")) is not None:
        options.mean = np.ravel(mean).tolist()
    if (std := preparation.get("std")) is not None:
        options.std = np.ravel(std).tolist()
    return options


class Samples:
    """Data whose items are known to be single samples, with an array for each input."""

    def __init__(self, samples: Iterator[Sample]) -> None:
        self._samples = samples

    def __iter__(self) -> Iterator[Sample]:
        return self._samples


def sample_source(
    data: Data,
    model: Model,
    run: _native.RunOptions,
    preparation: Preparation,
    signature: str = "",
) -> Path | Iterator[Sample]:
    """A path as it is, or else one sample at a time with an array for each input."""
    if isinstance(data, str | os.PathLike):
        return data
    if isinstance(data, Samples):
        return iter(data)
    inputs = _native.inputs_of(model, signature)
    if not isinstance(data, Mapping) and not hasattr(data, "__array__"):
        options = data_options(None, preparation)
        return _unbatch(
            data,
            inputs,
            lambda rows: _native.rows_are_samples(model, iter(rows), options, run, signature),
        )
    arrays = _arrays(data, inputs)
    if all(map(_is_one_sample, arrays, inputs)):
        return iter([arrays])
    return _rows(arrays)


def label_source(labels: Path | ArrayLike | None) -> Path | list[int] | None:
    if labels is None or isinstance(labels, str | os.PathLike):
        return labels
    numbers = np.asarray(labels)
    if numbers.ndim == 2 and numbers.shape[1] > 1:
        if not (np.isin(numbers, (0, 1)).all() and (numbers.sum(axis=1) == 1).all()):
            raise Error(f"labels of shape {numbers.shape} are neither class numbers nor one-hot")
        numbers = numbers.argmax(axis=1)
    if numbers.dtype.kind not in "biuf" or not (np.isfinite(numbers) & (numbers % 1 == 0)).all():
        raise Error("labels must be class numbers")
    return [int(number) for number in numbers.flat]


def in_order(
    arrays: Sequence[ArrayLike] | Mapping[str, ArrayLike], inputs: list[TensorInfo]
) -> list[Any]:
    if isinstance(arrays, Mapping):
        return _native.order_by_input(dict(arrays), inputs)
    return list(arrays)


def _arrays(item: object, inputs: list[TensorInfo]) -> Sample:
    if isinstance(item, Mapping):
        item = in_order(item, inputs)
    # A list of plain numbers is one array. A list of arrays has one for each input.
    if isinstance(item, list | tuple) and (
        len(inputs) > 1 or any(hasattr(part, "__array__") and np.ndim(part) for part in item)
    ):
        arrays = [np.asarray(part) for part in item]
    else:
        arrays = [np.asarray(item)]
    if len(arrays) != len(inputs):
        raise Error(
            f"the model takes {len(inputs)} input(s), but the data has {len(arrays)} array(s) "
            "a sample"
        )
    return arrays


def _fits(given: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(given) == len(wanted) and all(
        size in (None, own) for own, size in zip(given, wanted, strict=True)
    )


def _is_one_sample(array: NDArray[Any], info: TensorInfo) -> bool:
    is_the_vector = array.ndim == 1 and array.shape == info.shape
    return array.ndim == 0 or is_the_vector or _fits(array.shape, info.shape[1:])


def _may_be_batch(arrays: Sample, inputs: list[TensorInfo]) -> bool:
    # An array with the input's own fixed shape is one run, whatever its first axis stands for.
    return (
        all(
            array.ndim > 0 and array.shape != info.shape and _fits(array.shape[1:], info.shape[1:])
            for array, info in zip(arrays, inputs, strict=True)
        )
        and any(array.ndim > 1 for array in arrays)
        and len(set(map(len, arrays))) == 1
    )


def _unbatch(
    items: Iterable[Any], inputs: list[TensorInfo], are_samples: Callable[[list[Sample]], bool]
) -> Iterator[Sample]:
    """An item that fits the inputs is cut into rows only where that leaves its results the same.

    An open first axis may count samples or the steps of one sequence, and only a run tells which.
    """
    is_batch_axis: bool | None = None
    for item in items:
        arrays = _arrays(item, inputs)
        cut = _may_be_batch(arrays, inputs)
        fits = all(_fits(x.shape, info.shape) for x, info in zip(arrays, inputs, strict=True))
        if cut and fits and len(arrays[0]) > 1:
            if is_batch_axis is None:
                rows = _distinct_rows(arrays)
                # Equal rows hide how they mix, so they decide nothing for later items.
                cut = are_samples(rows if len(rows) > 1 else rows * 2)
                is_batch_axis = cut if len(rows) > 1 else None
            else:
                cut = is_batch_axis
        yield from _rows(arrays) if cut else [arrays]


def _distinct_rows(arrays: Sample, most: int = 4) -> list[Sample]:
    rows: list[Sample] = []
    for row in _rows(arrays):
        if not any(all(map(np.array_equal, row, other)) for other in rows):
            rows.append(row)
        if len(rows) == most:
            break
    return rows


def _rows(arrays: Sample) -> Iterator[Sample]:
    counts = [len(array) if array.ndim else 0 for array in arrays]
    if len(set(counts)) > 1:
        raise Error(f"the arrays hold different numbers of samples: {counts}")
    return ([array[index] for array in arrays] for index in range(counts[0]))
