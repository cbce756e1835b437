"""octavo.ray on two local workers must give the results of one process."""

import os
import signal
import sys

import numpy as np
import pytest
import ray
from command import FASHION
from ray.cluster_utils import Cluster
from tflite_builder import difference_model, echo_model

import octavo
import octavo.ray

MODEL = FASHION / "model.tflite"
IMAGES = np.load(FASHION / "test_images.npy")[:60]
LABELS = np.load(FASHION / "test_labels.npy")[:60]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Workers would otherwise yield to any other program, and crawl on a busy machine.
        patch.setenv("RAY_worker_niceness", "0")
        # Otherwise Ray replaces the loopback address with one that other machines can reach.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        # Even without a dashboard or statistics, this server asks clouds' metadata services.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        local = Cluster()
        local.add_node(
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            include_log_monitor=False,
            no_monitor=True,
        )
        ray.init(local.address, log_to_driver=False, _node_ip_address="127.0.0.1")
        yield
        ray.shutdown()
        local.shutdown()


@pytest.fixture(scope="module")
def model():
    return octavo.quantize(MODEL, IMAGES, effort="fast")


def dataset_of(blocks=4, **columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return ray.data.from_items(rows, override_num_blocks=blocks)


def with_a_crash(dataset, marker):
    """The worker that first meets row 40 is killed. Ray runs this step in the model's own task."""

    def step(block):
        if 40 in block["id"] and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    return dataset.map_batches(step, batch_size=None, num_cpus=1)


def column(dataset, name):
    return np.array([row[name] for row in sorted(dataset.take_all(), key=lambda row: row["id"])])


def untimed(report):
    return {key: value for key, value in report.items() if key != "seconds_per_sample"}


def test_inference_survives_a_killed_worker(model, tmp_path):
    dataset = with_a_crash(dataset_of(id=range(60), image=IMAGES), tmp_path / "killed")
    scores = column(octavo.ray.run(model, dataset, "image", outputs="scores"), "scores")
    assert (tmp_path / "killed").exists()
    np.testing.assert_array_equal(scores, model.run([IMAGES])[0], strict=True)


def test_evaluation_survives_a_killed_worker(model, tmp_path):
    dataset = with_a_crash(dataset_of(id=range(60), x=IMAGES, label=LABELS), tmp_path / "killed")
    report = octavo.ray.eval(model, dataset, "x", std=2)
    assert (tmp_path / "killed").exists()
    assert untimed(report) == untimed(octavo.eval(model, IMAGES, LABELS, std=2))


def test_a_background_class_is_judged_on_all_rows(tmp_path):
    model, labels = echo_model(tmp_path / "m.tflite", (1, 9)), np.arange(8)
    scores = np.eye(9, dtype=np.float32)[labels + 1]
    with pytest.warns(UserWarning, match="background"):
        report = octavo.ray.eval(model, dataset_of(x=scores, label=labels))
        assert untimed(report) == untimed(octavo.eval(model, scores, labels))


def test_calibration_gives_the_same_model(model):
    rows = dataset_of(id=range(90), pixels=[*IMAGES, *IMAGES[:30] // 2])
    with_an_empty_block = rows.filter(lambda row: row["id"] < 60)
    calibration = octavo.ray.calibrate(MODEL, with_an_empty_block, "pixels")
    assert calibration.to_bytes() == octavo.calibrate(MODEL, IMAGES).to_bytes()
    assert octavo.quantize(MODEL, calibration, effort="fast").to_bytes() == model.to_bytes()


def test_inputs_by_name_and_a_fixed_batch(tmp_path):
    model = difference_model(tmp_path / "m.tflite", (3, 4))
    a, b = np.random.default_rng(0).random((2, 10, 4), np.float32)
    result = octavo.ray.run(model, dataset_of(blocks=2, b=b, id=range(10), a=a))
    np.testing.assert_array_equal(column(result, "rectified"), np.maximum(a - b, 0))


def test_mistakes_are_named(model):
    dataset = dataset_of(blocks=1, id=range(2), x=IMAGES[:2])
    with pytest.raises(octavo.Error, match="takes 1 input"):
        octavo.ray.run(model, dataset, ["id", "x"])
    with pytest.raises(octavo.Error, match="no column 'label'"):
        octavo.ray.eval(model, dataset, "x")
    with pytest.raises(octavo.Error, match="give `inputs`"):
        octavo.ray.calibrate(MODEL, dataset)
