"""Runs the built `octavo` command, or the one that OCTAVO_COMMAND names."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
COMMAND = os.environ.get("OCTAVO_COMMAND", ROOT / "build" / "octavo")
FASHION = ROOT / "examples" / "fashion_mnist"


def call(*words, status=0):
    done = subprocess.run(
        [COMMAND, *map(str, words)], capture_output=True, text=True, errors="replace", timeout=300
    )
    assert done.returncode == status, done.stderr
    return done


def report(*words):
    return json.loads(call(*words, "--json").stdout)


def failure(*words, status=1):
    """The one error message that the command must give."""
    done = call(*words, status=status)
    assert done.stdout == ""
    assert done.stderr.startswith("error: ")
    assert done.stderr.count("error: ") == 1
    return done.stderr


def run(model, *inputs, flags=()):
    """The outputs for these arrays or files. Scratch files go beside the model."""
    files = []
    for value in inputs:
        is_file = isinstance(value, Path)
        files.append(value if is_file else saved(model.with_name(f"input_{len(files)}.npy"), value))
    results = model.with_name("results.npz")
    call("run", model, *files, "-o", results, *flags)
    with np.load(results) as archive:
        return list(archive.values())


def saved(path, array):
    np.save(path, array)
    return path
