"""ONNX Runtime's Python interface on Octavo's engine, so that a script changes only its import.

import octavo.onnxruntime as ort
"""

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


@dataclass(slots=True)
class SessionOptions:
    """Only the first three have an effect. 0 threads means one for each CPU that may be used."""

    intra_op_num_threads: int = 0
    optimized_model_filepath: Path = ""
    max_memory: int | None = None
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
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


@dataclass(slots=True)
class RunOptions:
    """None has an effect."""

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
        metadata, input_shapes, output_shapes = header
        self._metadata = ModelMetadata(**metadata)
        self._inputs = [_describe(info, input_shapes) for info in self._model.inputs]
        self._outputs = [_describe(info, output_shapes) for info in self._model.outputs]
        self._feeds = {
            info.name: (info.dtype, info.shape if info.name in input_shapes else None)
            for info in self._model.inputs
        }
        self._places = {output.name: place for place, output in enumerate(self._outputs)}
        if options.optimized_model_filepath:
            self._model.save(options.optimized_model_filepath)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Returns the named outputs, or all. Each input must have its declared type and sizes."""
        if input_feed.keys() != self._feeds.keys():
            if missing := [name for name in self._feeds if name not in input_feed]:
                raise ValueError(f"the inputs {missing} are missing among {list(input_feed)}")
            self._require_known("input", list(input_feed), self._feeds)
        arrays = [self._check(name, input_feed[name]) for name in self._feeds]
        if not output_names:
            return self._model.run(arrays)
        self._require_known("output", output_names, self._places)
        results = self._model.run(arrays)
        return [results[self._places[name]] for name in output_names]

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None, since every initializer is a constant here."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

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
