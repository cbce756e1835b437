"""ONNX Runtime and LiteRT in a process of their own, since empty tensors can crash them."""

import faulthandler
import functools
import multiprocessing
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import onnxruntime
from ai_edge_litert.interpreter import Interpreter

onnxruntime.set_default_logger_severity(4)


@functools.lru_cache(4)
def session_of(file):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(file, options)


def onnx_runtime(file, inputs):
    return session_of(file).run(None, inputs)


def litert(file, inputs):
    interpreter = Interpreter(model_content=file)
    ports = [port["index"] for port in interpreter.get_input_details()]
    for port, value in zip(ports, inputs.values(), strict=True):
        interpreter.resize_tensor_input(port, value.shape)
    interpreter.allocate_tensors()
    for port, value in zip(ports, inputs.values(), strict=True):
        interpreter.set_tensor(port, value)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


@functools.cache
def worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"), faulthandler.disable)


def attempt(runtime, *arguments):
    """The results, or None if the runtime refuses or crashes."""
    try:
        return worker().submit(runtime, *arguments).result()
    except BrokenProcessPool:
        worker.cache_clear()
    except Exception as error:
        print(error)
    return None
