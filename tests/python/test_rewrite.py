"""The training rewrite: where its quantizers go, and what its graphs compute."""

import itertools

import numpy as np
import pytest
from command import FASHION
from graphdef_builder import Graph

import octavo
from octavo import rewrite

LAYERS = {"conv": "Conv2D", "depthwise": "depthwise", "fully connected": "MatMul"}
ACTIVATIONS = ["Relu6", "Relu", "Identity"]
SMALL = (4, 6, 6, 3)


def join(*names):
    return "/".join(filter(None, names))


class Network(Graph):
    """Layers as TensorFlow's slim library builds and names them."""

    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)
        self.arrays = {}

    def variable(self, name, array):
        self.arrays[name] = array.astype(np.float32)
        return self.constant(self.arrays[name], name)

    def weights(self, name, sizes, deviation):
        self.variable(name, self.random.standard_normal(sizes).clip(-2, 2) * deviation)
        return self.add("Identity", name, name=f"{name}/read")

    def layer(self, kind, x, scope, inputs=3, outputs=3, stride=1):
        name = join(scope, LAYERS.get(kind, "depthwise"))
        if kind == "fully connected":
            weights = self.weights(join(scope, "weights"), (inputs, outputs), 0.03)
            return self.add("MatMul", x, weights, name=name)
        window = {"name": name, "strides": [1, stride, stride, 1], "padding": "SAME"}
        if kind == "conv":
            weights = self.weights(join(scope, "weights"), (5, 5, inputs, outputs), 0.09)
            return self.add("Conv2D", x, weights, **window)
        taps = 3 if kind == "dilated" else 5
        sizes = (taps, taps, inputs, outputs // inputs)
        weights = self.weights(join(scope, "depthwise_weights"), sizes, 0.09)
        if kind == "depthwise":
            return self.add("DepthwiseConv2dNative", x, weights, **window)
        x = self.add("SpaceToBatchND", x, [2, 2], [[2, 2], [2, 2]])
        x = self.add("DepthwiseConv2dNative", x, weights, **window | {"padding": "VALID"})
        return self.add("BatchToSpaceND", x, [2, 2], [[0, 0], [0, 0]], name=f"{name}/to_space")

    def norm(self, kind, x, scope, channels=3, flat=False):
        def vector(name, lowest, highest):
            return self.variable(join(scope, name), self.random.uniform(lowest, highest, channels))

        def node(op, name, *inputs, **attributes):
            return self.add(op, *inputs, name=join(scope, "BatchNorm", name), **attributes)

        if kind == "bias":
            return self.add("BiasAdd", x, vector("biases", -1, 1), name=join(scope, "BiasAdd"))
        gamma, beta = vector("BatchNorm/gamma", 0.5, 2), vector("BatchNorm/beta", -1, 1)
        mean, variance = vector("BatchNorm/mean", -1, 1), vector("BatchNorm/variance", 0.5, 2)
        if kind == "fused":
            x = node("Reshape", "Reshape", x, [-1, 1, 1, channels]) if flat else x
            inputs = (x, gamma, beta, mean, variance)
            x = node("FusedBatchNormV3", "Fused", *inputs, is_training=False, epsilon=0.001)
            return node("Reshape", "Reshape_1", x, [-1, channels]) if flat else x
        factor = node("Rsqrt", "Rsqrt", node("AddV2", "add", variance, 0.001))
        if kind == "bare":
            offset = node("Mul", "mul_2", node("Neg", "Neg", mean), factor)
        else:
            factor = node("Mul", "mul", factor, gamma)
            offset = node("Sub", "sub", beta, node("Mul", "mul_2", mean, factor))
        return node("AddV2", "add_1", node("Mul", "mul_1", x, factor), offset)

    def block(self, x, scope, norm="bias", activation="Relu", kind="conv"):
        x = self.norm(norm, self.layer(kind, x, scope), scope)
        return self.add(activation, x, name=join(scope, activation)) if activation else x

    def load(self):
        return octavo.load(b"".join(self.nodes))


def matrix_model(kind, activation, bypass, norm, top="test"):
    net = Network()
    flat = kind == "fully connected"
    inputs = 256 if flat else 3
    outputs = inputs if bypass else {"conv": 32, "fully connected": 128}.get(kind, 3)
    scope = join(top, "test2") if bypass else top
    x = net.input([5, 256] if flat else [5, 128, 128, 3])
    y = net.layer(kind, x, scope, inputs, outputs, 1 if bypass or kind == "dilated" else 2)
    y = net.norm(norm, y, scope, outputs, flat)
    y = net.add("Add", x, y, name=join(top, "Add")) if bypass else y
    net.add("Neg", net.add(activation, y, name=join(top, activation)), name="reader")
    return net.load(), scope


def wires(model):
    return {q.name: (q.input, *q.readers) for q in rewrite.list_graph(model).quantizers}


def check_matrix_case(kind, activation, bypass, delay, norm, averaged, top="test"):
    model, scope = matrix_model(kind, activation, bypass, norm, top)
    layer = join(scope, LAYERS.get(kind, "depthwise"))
    weights = join(scope, "weights" if kind in ("conv", "fully connected") else "depthwise_weights")
    if norm != "bias":
        weights, layer = join(scope, "mul_fold"), f"{layer}_Fold"
    expected = {join(scope, "weights_quant"): (weights, layer)}
    if bypass:
        biased = join(scope, "BiasAdd" if norm == "bias" else "add_fold")
        expected[join(scope, "conv_quant")] = (biased, join(top, "Add"))
    expected[join(top, "act_quant")] = (join(top, activation), "reader")

    for wiring in ("fresh", "stored"):
        options = {"quant_delay": delay, "average_weight_ranges": averaged, "wiring": wiring}
        training = rewrite.for_training(model, **options)
        listing = rewrite.list_graph(training)
        assert [quantizer.name for quantizer in listing.quantizers] == list(expected)
        for name, source, low, high, readers, bits, narrow in listing.quantizers:
            is_weights = name.endswith("weights_quant")
            last_value = is_weights and not averaged
            ends = {
                ("fresh", False): ("AssignMinEma", "AssignMaxEma"),
                ("fresh", True): ("AssignMinLast", "AssignMaxLast"),
                ("stored", False): ("min/read", "max/read"),
                ("stored", True): ("Minimum", "Maximum"),
            }[wiring, last_value]
            assert (low, high) == (f"{name}/{ends[0]}", f"{name}/{ends[1]}")
            assert (bits, narrow) == (8, is_weights)
            assert {f"{name}/min", f"{name}/max"} <= set(listing.variables)
            switch = f"{name}/delayed_quant"
            switched = [node.name for node in listing.nodes if switch in node.inputs]
            assert (source, *(switched if delay else readers)) == expected[name]
            assert (readers == (switch,)) == bool(delay)
        assert rewrite.list_graph(rewrite.for_training(training, **options)) == listing

    evaluation = rewrite.for_evaluation(model, **options)
    listing = rewrite.list_graph(evaluation)
    assert wires(evaluation) == expected
    assert all((q.min, q.max) == (f"{q.name}/min", f"{q.name}/max") for q in listing.quantizers)
    assert not listing.variables
    assert rewrite.list_graph(rewrite.for_evaluation(evaluation)) == listing


NORMS = [("bias", False), *itertools.product(["fused", "unfused"], [False, True])]


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("bypass", [False, True])
@pytest.mark.parametrize("delay", [0, 5000])
@pytest.mark.parametrize(("norm", "averaged"), NORMS)
def test_matrix(kind, activation, bypass, delay, norm, averaged):
    check_matrix_case(kind, activation, bypass, delay, norm, averaged)


@pytest.mark.parametrize(("kind", "top"), [("dilated", "test"), *((kind, "") for kind in LAYERS)])
def test_dilated_layers_and_an_empty_top_scope(kind, top):
    for case in itertools.product(
        ACTIVATIONS, [False, True], [0, 5000], ["bias", "fused", "unfused"]
    ):
        check_matrix_case(kind, *case, False, top)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("norm", ["fused", "unfused"])
def test_a_post_activation_add_has_a_quantizer_on_each_side(activation, norm):
    net = Network()
    x = net.input(SMALL)
    y = net.add(activation, net.block(x, "test/one", norm, "Identity"), name="test/one/act")
    y = net.add("Add", y, x, name="test/add")
    net.add(activation, net.block(y, "test/two", norm, "Identity"), name="test/two/act")
    training = rewrite.for_training(net.load())
    assert wires(training) == {
        "test/one/weights_quant": ("test/one/mul_fold", "test/one/Conv2D_Fold"),
        "test/one/act_quant": ("test/one/act", "test/add"),
        "test/post_activation_bypass_quant": (
            "test/add",
            "test/two/Conv2D",
            "test/two/Conv2D_Fold",
        ),
        "test/two/weights_quant": ("test/two/mul_fold", "test/two/Conv2D_Fold"),
        "test/two/act_quant": ("test/two/act",),
    }
    assert rewrite.list_graph(rewrite.for_training(training)) == rewrite.list_graph(training)


def test_layers_without_activation_and_other_arithmetic():
    net = Network()
    x = net.input(SMALL)
    y = net.block(net.layer("depthwise", x, "separable"), "a", activation=None)
    pool = {"ksize": [1, 1, 1, 1], "strides": [1, 1, 1, 1], "padding": "SAME"}
    y = net.add("Mul", net.add("MaxPool", y, name="pool", **pool), x, name="gate")
    y = net.add("Relu", net.add("AddV2", y, x, name="fused"))
    y = net.add("Sub", net.block(y, "b", activation=None), x, name="difference")
    net.add("Mul", net.add("Relu", y), 2.0)
    training = rewrite.for_training(net.load(), symmetric=True)
    assert {name: ends for name, ends in wires(training).items() if "weights" not in name} == {
        "separable/act_quant": ("separable/depthwise", "a/Conv2D"),
        "a/act_quant": ("a/BiasAdd", "pool"),
        "gate/activation_Mul_quant": ("gate", "fused"),
        "b/act_quant": ("b/BiasAdd", "difference"),
    }


def test_a_scope_limits_quantizers_and_not_folding():
    net = Network()
    net.block(net.block(net.input(SMALL), "a", "fused"), "ab", "fused")
    model = net.load()
    partial = rewrite.for_training(model, scope="a", quant_delay=2)
    assert list(wires(partial)) == ["a/weights_quant", "a/act_quant"]
    assert "ab/add_fold" in [node.name for node in rewrite.list_graph(partial).nodes]
    completed = rewrite.for_training(partial, scope="ab/", quant_delay=2)
    assert wires(completed) == wires(rewrite.for_training(model, quant_delay=2))


def passing_model():
    """Its one layer gives its input."""
    net = Network()
    y = net.add("MatMul", net.input([-1, 1]), [[1.0]], name="s/MatMul")
    net.add("BiasAdd", y, [0.0], name="s/BiasAdd")
    return net.load()


def column(*values):
    return np.array(values, np.float32).reshape(-1, 1)


@pytest.mark.parametrize(
    ("wiring", "used"), [("fresh", [2, 3.0526, 3.0332]), ("stored", [6, 2, 3.0526])]
)
def test_moving_average(wiring, used):
    model = rewrite.for_training(passing_model(), ema_decay=0.9, wiring=wiring)
    quantizer = rewrite.list_graph(model).quantizers[1]
    fetch = ["s/BiasAdd", quantizer.max, "s/act_quant/max", "s/weights_quant/max"]
    for largest, limit, variable in zip([2, 4, 3], used, [2, 3.0526, 3.0332], strict=True):
        x = column(0.7, largest)
        y, *ends = model.run([x], fetch=fetch)
        np.testing.assert_allclose(ends, [limit, variable, 1], atol=1e-4)
        step = ends[0] / 255
        np.testing.assert_allclose(y, np.round(x.clip(0, ends[0]) / step) * step, atol=1e-5)


@pytest.mark.parametrize(("wiring", "second"), [("fresh", 3.0005), ("stored", 4)])
def test_stored_ranges_change_only_on_request(wiring, second):
    model = rewrite.for_training(passing_model(), wiring=wiring)
    model.run([column(2)])
    np.testing.assert_allclose(model.run([column(4)])[0], second, atol=1e-4)


@pytest.mark.parametrize("bits", range(2, 9))
def test_bits_and_symmetric_ranges(bits):
    model = rewrite.for_training(
        passing_model(), weight_bits=bits, activation_bits=bits, symmetric=True
    )
    fetch = ["s/BiasAdd", *rewrite.list_graph(model).variables]
    y, *ends = model.run([column(*np.linspace(-1, 0.5, 2000))], fetch=fetch)
    np.testing.assert_allclose(ends, [-1, 1, -1, 1 - 2 / 2**bits], atol=1e-6)
    np.testing.assert_allclose(np.diff(np.unique(y)), 2 / 2**bits, atol=1e-5)


def test_the_delay_counts_from_one_and_ranges_are_tracked_meanwhile():
    model = rewrite.for_training(passing_model(), activation_bits=2, quant_delay=3)
    runs = [model.run([column(0.7, 3)], fetch=["s/BiasAdd", "s/act_quant/max"]) for _ in range(4)]
    np.testing.assert_allclose([y[0, 0] for y, _ in runs], [0.7, 0.7, 1, 1], atol=1e-6)
    np.testing.assert_allclose([limit for _, limit in runs], 3, atol=1e-6)


@pytest.mark.parametrize("kind", [*LAYERS, "dilated"])
@pytest.mark.parametrize("norm", ["fused", "unfused", "bare"])
@pytest.mark.parametrize("biased", [False, True])
def test_folding_is_batch_norm_until_frozen(kind, norm, biased):
    net = Network()
    flat = kind == "fully connected"
    sizes = (4, 3) if flat else SMALL
    sums = net.layer(kind, net.input(sizes), "s", outputs=6)
    sums = net.norm("bias", sums, "s", 6) if biased else sums
    net.add("Neg", net.norm(norm, sums, "s", 6, flat))
    model = net.load()
    gamma, beta, mean, variance = (
        net.arrays[f"s/BatchNorm/{name}"] for name in ("gamma", "beta", "mean", "variance")
    )
    gamma, beta = (1, 0) if norm == "bare" else (gamma, beta)

    # The scope leaves out all quantizers.
    options = {"scope": "none", "freeze_bn_delay": 3, "batch_norm_decay": 0.75}
    training = rewrite.for_training(model, **options)
    names = ["s/moving_mean", "s/moving_variance"]
    for step in range(1, 5):
        x = net.random.standard_normal(sizes, np.float32) * 10
        z = model.run([x], fetch=sums)[0].reshape(-1, 6)
        centre, spread = (z.mean(0), z.var(0)) if step < 3 else (mean, variance)
        if step < 3:
            mean = 0.75 * mean + 0.25 * centre
            variance = 0.75 * variance + 0.25 * z.var(0, ddof=norm == "fused")
        y, *moving = training.run([x], fetch=["s/add_fold", *names])
        expected = (z - centre) / np.sqrt(spread + 0.001) * gamma + beta
        np.testing.assert_allclose(y.reshape(-1, 6), expected, atol=1e-4)
        np.testing.assert_allclose(moving, [mean, variance], atol=1e-4)
    evaluation = rewrite.for_evaluation(model, dict(zip(names, moving, strict=True)), **options)
    np.testing.assert_allclose(evaluation.run([x])[0], -y, atol=1e-4)


def test_fused_biases_and_activations_count_as_nodes():
    net = Network()
    x = net.block(net.input(SMALL), "one")
    y = net.add("Add", net.block(x, "two/inner", activation=None), x)
    net.add("Relu", y, name="two/Relu")
    tflite = octavo.load(octavo.convert(net.load()).to_bytes())
    assert len(rewrite.list_graph(tflite).nodes) == 3
    assert wires(rewrite.for_training(tflite)) == {
        "one/weights_quant": ("one/Conv2D;weights", "one/Relu"),
        "one/act_quant": ("one/Relu", "two/inner/BiasAdd", "two/Relu"),
        "two/inner/weights_quant": ("two/inner/Conv2D;weights", "two/inner/BiasAdd"),
        "two/inner/conv_quant": ("two/inner/BiasAdd", "two/Relu"),
        "two/act_quant": ("two/Relu",),
    }


def test_an_evaluation_graph_converts_to_integers():
    model = octavo.load(FASHION / "model.tflite")
    images = np.load(FASHION / "calibration_images.npy")[:16].astype(np.float32)
    images = images.reshape(-1, 1, *model.inputs[0].shape[1:])
    training = rewrite.for_training(model)
    names = rewrite.list_graph(training).variables
    for image in images:
        variables = dict(zip(names, training.run([image], fetch=names), strict=True))
    evaluation = rewrite.for_evaluation(model, variables)
    integer = octavo.load(octavo.convert(evaluation, images[:, 0]).to_bytes())
    assert integer.outputs[0].name == model.outputs[0].name
    assert len(integer.to_bytes()) < len(model.to_bytes()) / 2
    for image in images:
        np.testing.assert_allclose(integer.run([image]), evaluation.run([image]), atol=0.05)
    with pytest.raises(octavo.Error, match="evaluation graph"):
        octavo.convert(training, images[:, 0])
    with pytest.raises(octavo.Error, match="already quantized"):
        rewrite.for_training(integer)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"weight_bits": 1}, octavo.Error, "weight_bits is 1, but must be from 2 to 8"),
        ({"activation_bits": 9}, octavo.Error, "activation_bits is 9"),
        ({"ema_decay": 1.0}, octavo.Error, "ema_decay is 1"),
        ({"quant_delay": -1}, octavo.Error, "cannot be negative"),
        ({"wiring": "old"}, ValueError, "wiring must be one of"),
        ({"bits": 4}, TypeError, "unexpected keyword argument 'bits'"),
        ({"variables": {"s/max": 1}}, octavo.Error, 'there is no variable "s/max"'),
        ({"variables": {"s/act_quant/max": [1, 2]}}, octavo.Error, r"was given float32 \[2\]"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        rewrite.for_evaluation(passing_model(), **arguments)


def test_a_graph_with_optimizer_updates_is_refused():
    net = Network()
    net.add("ApplyGradientDescent", "s/weights", 0.1, net.block(net.input(SMALL), "s"))
    with pytest.raises(octavo.Error, match="ApplyGradientDescent"):
        rewrite.for_training(b"".join(net.nodes))
