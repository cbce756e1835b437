"""Quantizes the Fashion-MNIST model, saves it as int8.tflite, and scores it.

python quantize.py examples/fashion_mnist
"""

import sys
from pathlib import Path

import numpy as np

import octavo

folder = Path(sys.argv[1])
samples = np.load(folder / "calibration_images.npy")
octavo.quantize(folder / "model.tflite", data=samples).save("int8.tflite")

model = octavo.load("int8.tflite", threads=2)
[scores] = model.run([np.load(folder / "test_images.npy")])
print(f"top-1: {np.mean(scores.argmax(1) == np.load(folder / 'test_labels.npy')):.1%}")
