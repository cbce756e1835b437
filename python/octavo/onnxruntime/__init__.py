"""ONNX Runtime's Python interface on Octavo's engine, so that a script changes only its import.

import octavo.onnxruntime as ort
"""

import copy
import enum
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import octavo
from octavo import _native
from octavo._data import Path
from octavo._native import Error, TensorInfo

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
# Libraries compare this with ONNX Runtime's releases, so it starts with the one that it follows.
__version__ = f"1.32.0+octavo.{_native.version}"

_CPU = "CPUExecutionProvider"
_TYPE_NAMES = {"float32": "float", "float64": "double"}

_Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]


class GraphOptimizationLevel(enum.IntEnum):
    """Octavo always optimizes."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Octavo's threads always share one layer at a time."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """Octavo chooses the order."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """Only the first three have an effect. 0 threads means one for each CPU that may be used."""

    intra_op_num_threads: int = 0
    optimized_model_filepath: Path = ""
    max_memory: int | None = None
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    use_per_session_threads: bool = True
    profile_file_prefix: str = "onnxruntime_profile_"
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        if key not in self._entries:
            raise Error(f"the options have no entry {key!r}")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Octavo plans for the sizes of each run in any case."""

    add_free_dimension_override_by_denotation = add_free_dimension_override_by_name


@dataclass(slots=True)
class RunOptions:
    """Only `terminate` has an effect: while it is set, no run starts."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """These tune ONNX Runtime's arenas and devices, which Octavo lacks."""


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An open size is its name, or else None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What the file says about the model."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    custom_metadata_map: dict[str, str]
    version: int = 2**63 - 1


class InferenceSession:
    """Runs an ONNX model, given by its path or as its bytes. Threads may share a session."""

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: _Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **unused: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        self.set_providers(providers)
        self._options = options = sess_options or SessionOptions()
        threads = options.intra_op_num_threads
        self._model = octavo.load(
            path_or_bytes,
            threads if threads > 0 else len(os.sched_getaffinity(0)),
            max_memory=options.max_memory,
        )
        if isinstance(path_or_bytes, bytes):
            self._source, file = "model", np.frombuffer(path_or_bytes, np.uint8)
        else:
            self._source, file = os.fspath(path_or_bytes), np.memmap(path_or_bytes, np.uint8, "r")
        header = _native.read_onnx_header(file)
        if header is None:
            raise Error(f"{self._source}: this is no ONNX model. Run it with `octavo.load`")
        metadata, input_shapes, output_shapes, labels = header
        self._metadata = ModelMetadata(**metadata)
        self._inputs = [_describe(info, input_shapes) for info in self._model.inputs]
        self._outputs = [_describe(info, output_shapes) for info in self._model.outputs]
        self._feeds = {
            info.name: (info.dtype, info.shape if info.name in input_shapes else None)
            for info in self._model.inputs
        }
        self._places = {output.name: place for place, output in enumerate(self._outputs)}
        self._labels = {self._places[name]: labels[name] for name in labels.keys() & self._places}
        for place, keys in self._labels.items():
            key_type = "string" if keys and isinstance(keys[0], str) else "int64"
            name = self._outputs[place].name
            self._outputs[place] = NodeArg(name, f"seq(map({key_type},tensor(float)))", [])
        if options.optimized_model_filepath:
            _save_as_onnx(self._model, os.fspath(options.optimized_model_filepath))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all. Each input must have its declared type and sizes."""
        if run_options is not None and run_options.terminate:
            raise Error(f"{self._source}: the run's options say to terminate")
        if input_feed.keys() != self._feeds.keys():
            if missing := [name for name in self._feeds if name not in input_feed]:
                raise ValueError(f"the inputs {missing} are missing among {list(input_feed)}")
            self._require_known("input", list(input_feed), self._feeds)
        arrays = [self._check(name, input_feed[name]) for name in self._feeds]
        self._require_known("output", output_names or (), self._places)
        results: list[Any] = self._model.run(arrays)
        for place, keys in self._labels.items():
            results[place] = self._as_maps(results[place], keys)
        return [results[self._places[name]] for name in output_names] if output_names else results

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(port.name, port.type, list(port.shape)) for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(port.name, port.type, list(port.shape)) for port in self._outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None, since every initializer is a constant here."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._metadata)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def set_providers(
        self,
        providers: _Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        """Warns of each that is not the CPU's, and runs on the CPU."""
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != _CPU:
                warnings.warn(f"{name} is not available: Octavo has only {_CPU}", stacklevel=3)

    def disable_fallback(self) -> None:
        """There is no other provider to fall back to."""

    enable_fallback = disable_fallback

    def _as_maps(self, scores: NDArray[Any], keys: list[int | str]) -> list[dict[int | str, float]]:
        if scores.ndim not in (1, 2) or scores.shape[-1] != len(keys):
            raise Error(
                f"{self._source}: a ZipMap has {len(keys)} labels, "
                f"but is given shape {list(scores.shape)}"
            )
        return [dict(zip(keys, row, strict=True)) for row in np.atleast_2d(scores).tolist()]

    def _require_known(self, kind: str, names: Sequence[str], known: Mapping[str, object]) -> None:
        for name in names:
            if name not in known:
                raise Error(f"{self._source}: there is no {kind} {name!r} among {list(known)}")

    def _check(self, name: str, value: Any) -> NDArray[Any]:
        """`Model.run` would convert an array that does not fit, or take it as several samples."""
        dtype, shape = self._feeds[name]
        array = np.asarray(value, dtype if isinstance(value, list) else None)
        if array.dtype != dtype:
            raise Error(f"{self._source}: input {name!r} must have type {dtype}, not {array.dtype}")
        if shape is not None and array.shape != shape and not _fits(array.shape, shape):
            raise Error(
                f"{self._source}: input {name!r} must have shape {list(shape)}, "
                f"not {list(array.shape)}"
            )
        return array


def _save_as_onnx(model: octavo.Model, path: str) -> None:
    """`save` chooses the format by the extension, and scripts use any."""
    name = path if path.endswith(".onnx") else f"{path}.{os.getpid()}.onnx"
    model.save(name)
    os.replace(name, path)


def _fits(given: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(given) == len(wanted) and all(
        size is None or size == own for own, size in zip(given, wanted, strict=True)
    )


def _describe(info: TensorInfo, declared: Mapping[str, list[int | str | None]]) -> NodeArg:
    """The file's word on each size stands, unless it leaves open what the graph fixes."""
    found = zip(info.shape, info.axis_names or [None] * len(info.shape), strict=False)
    inferred = [name if size is None else size for size, name in found]
    shape = declared.get(info.name, inferred)
    if len(shape) == len(inferred):
        shape = [
            own if isinstance(own, int) and not isinstance(stated, int) else stated
            for stated, own in zip(shape, inferred, strict=True)
        ]
    element = str(info.dtype)
    return NodeArg(info.name, f"tensor({_TYPE_NAMES.get(element, element)})", shape)


def get_available_providers() -> list[str]:
    return [_CPU]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def disable_telemetry_events() -> None:
    """Octavo reports nothing in any case."""


def set_default_logger_severity(severity: int) -> None:
    """Octavo logs nothing in any case."""


set_default_logger_verbosity = set_default_logger_severity


def set_seed(seed: int) -> None:
    """Random operators give the same numbers after every load in any case."""
