"""Each limit on models is enforced, and named when it is passed."""

import functools
import os
import resource
import subprocess

import pytest
from command import COMMAND, failure
from graphdef_builder import Graph
from tflite_builder import Builder, echo_model


def echo_graph(path, shape):
    graph = Graph()
    graph.add("Identity", graph.input(shape))
    return graph.save(path.parent).rename(path)


@pytest.fixture(params=[("m.tflite", echo_model), ("m.pb", echo_graph)], ids=lambda pair: pair[0])
def echo(request, tmp_path):
    name, write = request.param
    return lambda shape: write(tmp_path / name, shape)


@pytest.mark.parametrize(
    ("shape", "limit"),
    [
        ([1] * 9, "limit of rank 8"),
        ([1 << 16, 1 << 15], "limit is 2147483647 elements"),
        ([1 << 15, 1 << 15], "limit of 4.0 GiB of working memory"),
    ],
)
def test_tensors(echo, shape, limit):
    assert limit in failure("bench", echo(shape))


def test_file_size(echo):
    path = echo([1])
    os.truncate(path, (2 << 30) + 1)
    message = failure("inspect", path)
    path.unlink()
    assert "limit of 2.0 GiB" in message


def test_number_of_tensors(tmp_path):
    builder = Builder()
    x = builder.input("x", [1])
    builder.graph.tensors *= 1000
    # The file then points 1,001 times at one graph.
    builder.graph.Pack = functools.cache(builder.graph.Pack)
    builder.model.subgraphs *= 1001
    assert "limit is 1000000" in failure("inspect", builder.save(tmp_path / "m.tflite", [x]))


def test_an_empty_tensor_takes_no_memory_for_its_other_axes(tmp_path):
    model = echo_model(tmp_path / "m.tflite", [0, 1 << 30], "int16", scale=0.5)
    subprocess.run(
        [COMMAND, "bench", model, "--runs", "1"],
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30,) * 2),
    )
