import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Path: TypeAlias = str | PathLike[str]
_Data: TypeAlias = _Path | Iterator[list[NDArray[Any]]]

version: str

class Error(RuntimeError): ...

class TensorInfo:
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> np.dtype[Any] | None: ...
    @property
    def shape(self) -> tuple[int | None, ...]: ...
    @property
    def axis_names(self) -> tuple[str | None, ...]: ...
    @property
    def scale(self) -> float: ...
    @property
    def zero_point(self) -> int: ...

class Session:
    @overload
    def run(self, inputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]: ...
    @overload
    def run(self, inputs: Sequence[Any] | NDArray[Any]) -> list[NDArray[Any]]: ...
    def reset_state(self) -> None: ...
    @property
    def inputs(self) -> list[TensorInfo]: ...
    @property
    def outputs(self) -> list[TensorInfo]: ...

class Model:
    @overload
    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        signature: str | None = None,
        fetch: str | Sequence[str] | None = None,
    ) -> dict[str, NDArray[Any]]: ...
    @overload
    def run(
        self,
        inputs: Sequence[ArrayLike] | NDArray[Any],
        *,
        signature: str | None = None,
        fetch: str | Sequence[str] | None = None,
    ) -> list[NDArray[Any]]: ...
    def session(
        self, keep: Mapping[str, str] | None = None, *, signature: str | None = None
    ) -> Session: ...
    def reset_state(self) -> None: ...
    def save(self, path: _Path) -> None: ...
    def to_bytes(self) -> bytes: ...
    @property
    def inputs(self) -> list[TensorInfo]: ...
    @property
    def outputs(self) -> list[TensorInfo]: ...
    @property
    def signatures(self) -> list[str]: ...
    @property
    def verdict(self) -> dict[str, Any] | None: ...

class RunOptions:
    threads: int
    kernels: str
    max_memory: int

class ImageSize:
    def __init__(self, height: int, width: int, /) -> None: ...

class DataOptions:
    samples: int | None
    resize: ImageSize | int | None
    crop: ImageSize | float | None
    letterbox: bool
    bgr: bool
    mean: list[float]
    std: list[float]

class WeightType(enum.Enum):
    int8 = ...
    int4 = ...

class ActivationType(enum.Enum):
    auto = ...
    int8 = ...
    uint8 = ...
    int16 = ...

class IoLayout(enum.Enum):
    keep = ...
    nhwc = ...

class IoType(enum.Enum):
    float = ...
    quantized = ...

class RangeWiring(enum.Enum):
    fresh = ...
    stored = ...

# It also has the other fields of octavo.rewrite.Options.
class RewriteOptions:
    wiring: RangeWiring

class Effort(enum.Enum):
    fast = ...
    default = ...
    best = ...

class Precision(enum.Enum):
    int4 = ...
    int8 = ...
    int16 = ...
    float = ...

class QuantizeOptions:
    weights: WeightType
    activations: ActivationType
    per_tensor: bool
    io: IoType
    io_layout: IoLayout
    run: RunOptions
    effort: Effort
    min_sqnr: float
    min_agreement: float
    seed: int
    target: Target
    format: FileFormat
    def add_precision(self, pattern: str, precision: Precision, /) -> None: ...

class OptimizerType(enum.Enum):
    adam = ...
    sgd = ...

class Target(enum.Enum):
    default = ...
    onnxruntime = ...
    litert = ...
    micro = ...

class FileFormat(enum.Enum):
    tflite = ...
    onnx = ...

# It also has the fields that octavo.finetune sets only if they are given.
class FinetuneOptions:
    quantize: QuantizeOptions
    batch_size: int
    optimizer: OptimizerType
    quant_delay: int
    freeze_bn_delay: int

class Calibration:
    @property
    def samples(self) -> int: ...
    def merge(self, other: Calibration) -> Calibration: ...
    def to_bytes(self) -> bytes: ...
    @staticmethod
    def from_bytes(data: bytes) -> Calibration: ...

def available_kernels() -> list[str]: ...
def load_file(path: _Path, run: RunOptions, /) -> Model: ...
def load_bytes(
    name: _Path, main: bytes, external: dict[_Path, bytes], run: RunOptions, /
) -> Model: ...
def files_of(model: Model, /) -> tuple[_Path, bytes, dict[_Path, bytes]]: ...
def list_ports(model: Model, /) -> list[tuple[list[int], list[int]]]: ...
def list_signatures(model: Model, /) -> dict[str, tuple[int, dict[str, int], dict[str, int]]]: ...
def list_tensors(model: Model, graph: int, /) -> list[Any]: ...
def read_constant(model: Model, graph: int, tensor: int, /) -> NDArray[Any]: ...
def allocate(
    model: Model, graph: int, inputs: list[NDArray[Any]], wanted: list[int], /
) -> tuple[Model, list[list[int]]]: ...
def find_inputs(inputs: list[TensorInfo], names: list[str], /) -> list[int | None]: ...
def prepare_runs(
    data: _Data, inputs: list[TensorInfo], preparation: DataOptions, /
) -> tuple[list[list[NDArray[Any]]], int]: ...
def rows_are_samples(
    model: Model, rows: _Data, preparation: DataOptions, run: RunOptions, signature: str, /
) -> bool: ...
def rank_samples(
    model: Model, data: _Data, preparation: DataOptions, signature: str, /
) -> tuple[list[list[int]], int, float]: ...
def score_rankings(
    rankings: list[list[int]],
    labels: list[int],
    classes: int,
    seconds: float,
    label_offset: int | None,
) -> str: ...
def require_runnable(model: Model, /) -> None: ...
def options_of(model: Model, /) -> RunOptions: ...
def inputs_of(model: Model, signature: str, /) -> list[TensorInfo]: ...
def with_signature(model: Model, signature: str, /) -> Model: ...
def order_by_input(values: dict[str, Any], inputs: list[TensorInfo], /) -> list[Any]: ...
def read_input(file: _Path, input: TensorInfo, preparation: DataOptions, /) -> NDArray[Any]: ...
def calibrate(
    model: Model, data: _Data, preparation: DataOptions, run: RunOptions, /
) -> tuple[Calibration, list[str]]: ...
def quantize(
    model: Model,
    data: _Data | Calibration | None,
    preparation: DataOptions,
    options: QuantizeOptions,
    /,
) -> tuple[Model, list[str]]: ...
def finetune(
    model: Model,
    data: _Data,
    preparation: DataOptions,
    options: FinetuneOptions,
    log: Callable[[str], object],
    on_epoch: Callable[[str], object],
    /,
) -> tuple[Model, list[str]]: ...
def convert(
    model: Model,
    data: _Data | None,
    preparation: DataOptions,
    run: RunOptions,
    io: IoType,
    io_layout: IoLayout,
    target: Target,
) -> tuple[Model, list[str]]: ...
def evaluate(
    model: Model,
    data: _Data,
    preparation: DataOptions,
    run: RunOptions,
    signature: str,
    labels: _Path | list[int] | None,
    class_names: _Path | None,
    label_offset: int | None,
) -> str: ...
def is_narrower(a: Model, b: Model, /) -> bool: ...
def compare(
    original: Model,
    quantized: Model,
    data: _Data,
    preparation: DataOptions,
    run: RunOptions,
    layer_samples: int | None,
    paths: list[str],
    page: _Path | None,
) -> str: ...
def bench(
    model: Model,
    inputs: list[ArrayLike],
    stream: list[list[ArrayLike]],
    sizes: dict[str, list[int]],
    run: RunOptions,
    signature: str,
    runs: int | None,
    profile: bool,
    /,
) -> str: ...
def inspect(model: Model, signature: str, target: Target, /) -> str: ...

_ListsByName = dict[str, list[Any]]

def read_onnx_header(
    file: NDArray[np.uint8], /
) -> tuple[dict[str, Any], _ListsByName, _ListsByName, _ListsByName] | None: ...
def rewrite_for_training(model: Model, options: RewriteOptions, /) -> Model: ...
def rewrite_for_evaluation(
    model: Model, options: RewriteOptions, variables: dict[str, NDArray[Any]], /
) -> Model: ...
def list_graph(model: Model, /) -> tuple[list[Any], list[Any], tuple[str, ...]]: ...
def run_range_operator(
    name: str,
    operands: tuple[ArrayLike, ...],
    threads: int = ...,
    dtype: str = ...,
    mode: str = ...,
    round_mode: str = ...,
    axis: int = ...,
    narrow_range: bool = ...,
    minimum_range: float = ...,
    bits: int = ...,
    min: float = ...,
    max: float = ...,
    padding: str = ...,
    strides: tuple[int, int] = ...,
    size: tuple[int, int] = ...,
    transpose_a: bool = ...,
    transpose_b: bool = ...,
) -> list[NDArray[Any]]: ...
