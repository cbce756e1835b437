"""LiteRT's Python interface on Octavo's engine, so that a script changes only its import.

from octavo.interpreter import Interpreter
"""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from numpy.typing import ArrayLike, NDArray

import octavo
from octavo import _native
from octavo._data import Path
from octavo._subgraph import Subgraph, errors_as

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]

_NO_DELEGATES = "Octavo runs on the CPU with its own kernels, and takes no delegates"


class OpResolverType(enum.Enum):
    """BUILTIN_REF chooses the reference kernels, and the others choose the fastest."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: str, options: dict[str, Any] | None = None) -> NoReturn:
    """Always raises ValueError, as LiteRT does for a delegate that cannot start."""
    raise ValueError(f"Failed to load delegate from {library}: {_NO_DELEGATES}")


class Interpreter:
    """Runs a .tflite, .onnx or frozen .pb model, given by its path or as its content.

    One thread uses an interpreter at a time. The options that tune delegates have no effect.
    """

    def __init__(
        self,
        model_path: Path | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        if not isinstance(experimental_op_resolver_type, OpResolverType):
            raise ValueError(f"{experimental_op_resolver_type!r} is not an OpResolverType")
        if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
            raise ValueError(f"num_threads must be an int of at least 1, not {num_threads!r}")
        if experimental_delegates:
            raise ValueError(_NO_DELEGATES)
        source = model_path or model_content
        if not source or (model_path and model_content):
            raise ValueError("give either `model_path` or `model_content`")
        if model_content and not isinstance(model_content, bytes):
            raise TypeError(f"model_content must be bytes, not {type(model_content).__name__}")

        is_reference = experimental_op_resolver_type is OpResolverType.BUILTIN_REF
        with errors_as(ValueError):
            model, _ = octavo._open(
                source, num_threads, "reference" if is_reference else None, None
            )
        self._signatures = _native.list_signatures(model)
        self._graphs = [
            Subgraph(model, index, experimental_preserve_all_tensors)
            for index in range(len(_native.list_ports(model)))
        ]
        self._main = self._graphs[0]

    def allocate_tensors(self) -> None:
        """Checks the model for its inputs' shapes. Call it before setting or reading tensors."""
        self._main.require_no_views()
        self._main.allocate()

    def get_input_details(self) -> list[dict[str, Any]]:
        """The dictionaries of `get_tensor_details` for the model's inputs."""
        return list(map(self._main.details, self._main.inputs))

    def get_output_details(self) -> list[dict[str, Any]]:
        """The dictionaries of `get_tensor_details` for the model's outputs."""
        return list(map(self._main.details, self._main.outputs))

    def get_tensor_details(self, subgraph_index: int = 0) -> list[dict[str, Any]]:
        """Each tensor's name, index, shape, shape_signature, dtype and quantization."""
        graph = self._graph(subgraph_index)
        return list(map(graph.details, range(len(graph.tensors))))

    def num_subgraphs(self) -> int:
        """How many graphs the file holds."""
        return len(self._graphs)

    def resize_tensor_input(
        self, input_index: int, tensor_size: ArrayLike, strict: bool = False
    ) -> None:
        """Changes an input's shape. With `strict`, only sizes that the model leaves open."""
        self._main.require_no_views()
        self._main.resize(input_index, tensor_size, strict)

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies `value`, which must have exactly the tensor's type and shape."""
        self._main.write(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> NDArray[Any]:
        """A copy of a tensor's value."""
        return self._graph(subgraph_index).read(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that gives a writable view of a tensor. Drop views before `invoke`."""
        return lambda: self._main.view(tensor_index)

    def invoke(self) -> None:
        """Runs the model on the inputs that were set."""
        self._main.require_no_views()
        self._main.invoke()

    def reset_all_variables(self) -> None:
        """Returns recurrent layers to their state before the first run."""
        self._main.reset_state()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of each signature's "inputs" and "outputs"."""
        return {
            key: {"inputs": sorted(inputs), "outputs": sorted(outputs)}
            for key, (_, inputs, outputs) in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """A function for that signature, or by default for the only one."""
        if signature_key is None:
            if len(self._signatures) != 1:
                raise ValueError(
                    f"the model has {len(self._signatures)} signatures, so there is no default"
                )
            [signature_key] = self._signatures
        return SignatureRunner(self, signature_key)

    def _graph(self, index: int) -> Subgraph:
        if not 0 <= index < len(self._graphs):
            raise ValueError(f"there is no subgraph {index}: the model has {len(self._graphs)}")
        return self._graphs[index]


class SignatureRunner:
    """Runs one signature. `Interpreter.get_signature_runner` makes it."""

    def __init__(self, interpreter: Interpreter, signature_key: str) -> None:
        signatures = interpreter._signatures
        if signature_key not in signatures:
            raise ValueError(f"there is no signature {signature_key!r} among {sorted(signatures)}")
        graph, inputs, outputs = signatures[signature_key]
        self._graph = interpreter._graph(graph)
        self._inputs, self._outputs = dict(sorted(inputs.items())), dict(sorted(outputs.items()))

    def __call__(self, /, **arrays: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Takes each input by name, resizes the model to them, and returns the outputs by name."""
        if arrays.keys() != self._inputs.keys():
            raise ValueError(f"the signature takes {list(self._inputs)}, not {sorted(arrays)}")
        for name, array in arrays.items():
            self._graph.resize(self._inputs[name], array.shape, strict=False)
        self._graph.allocate()
        for name, array in arrays.items():
            self._graph.write(self._inputs[name], array)
        self._graph.invoke()
        return {name: self._graph.read(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        """The dictionaries of `Interpreter.get_tensor_details`, by the signature's input names."""
        return {name: self._graph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        """The same for its outputs."""
        return {name: self._graph.details(index) for name, index in self._outputs.items()}
