"""Audio, fused, volume, sequence and scikit-learn operators, against ONNX Runtime as they are read
and as they are written again."""

import numpy as np
import onnx
import pytest
from onnx_models import normal, peer_results

import octavo

HEAD = '<ir_version: 10, opset_import: ["": 20, "com.microsoft": 1, "ai.onnx.ml": 1]> test '
CASES = {}


def case(name, text, **constants):
    """`text` is in ONNX's syntax. A tuple among the constants is the shape of random floats."""
    CASES[name] = text.replace("ms.", "com.microsoft.").replace("ml.", "ai.onnx.ml."), constants


def of_x(name, shape, nodes, results="float y", **constants):
    outputs = ", ".join(result.replace(" ", "[] ") for result in results.split(", "))
    case(name, f"(float[{shape}] x) => ({outputs}) {{ {nodes} }}", **constants)


of_x(
    "stft",
    "2,200,1",
    "w = HannWindow(n) y = STFT(x, step, w, n)",
    n=np.int64(50),
    step=np.int64(17),
)
of_x(
    "stft of complex",
    "1,90,2",
    "y = STFT<onesided=0>(x, step, , n)",
    n=np.int64(16),
    step=np.int64(5),
)
of_x("dft", "2,6,7,1", "y = DFT<onesided=1>(x, n, axis)", n=np.int64(10), axis=np.int64(1))
of_x("inverse dft", "2,11,2", "y = DFT<inverse=1>(x)")
of_x(
    "windows",
    "33",
    "a = HammingWindow<periodic=0>(n) b = BlackmanWindow(n) c = Mul(a, b) y = Mul(x, c)",
    n=np.int64(33),
)
for bands, length in [(40, 512), (80, 400), (20, 32)]:
    of_x(
        f"mel {bands}",
        f"3,{length // 2 + 1}",
        "m = MelWeightMatrix(bands, n, rate, low, high) y = MatMul(x, m)",
        bands=np.int64(bands),
        n=np.int64(length),
        rate=np.int64(16000),
        low=np.float32(20),
        high=np.float32(7600),
    )

for activation, parameters in [
    ("Relu", ""),
    ("Clip", "-0.5, 0.7"),
    ("HardSigmoid", "0.3, 0.4"),
    ("LeakyRelu", "0.2"),
]:
    listed = f", activation_params=[{parameters}]" if parameters else ""
    of_x(
        f"fused conv {activation}",
        "1,3,6,6",
        f'y = ms.FusedConv<activation="{activation}"{listed}>(x, w, b, z)',
        w=(4, 3, 3, 3),
        b=(4,),
        z=(1, 4, 4, 4),
    )
of_x(
    "fused gemm",
    "3,5",
    'y = ms.FusedGemm<activation="LeakyRelu", activation_alpha=0.1, transB=1>(x, w, b)',
    w=(4, 5),
    b=(4,),
)
of_x(
    "fused matmul", "2,5,3", "y = ms.FusedMatMul<alpha=0.5, transA=1, transB=1>(x, w)", w=(2, 4, 5)
)
of_x("fused matmul of batches", "3,2,5", "y = ms.FusedMatMul<transBatchA=1>(x, w)", w=(2, 5, 4))
of_x(
    "gelus",
    "2,3,8",
    "a = ms.BiasGelu(x, b) c = ms.FastGelu(a, b) d = ms.QuickGelu(c) y = ms.Gelu(d)",
    b=(8,),
)
of_x(
    "skip norm",
    "2,3,8",
    "y, , , z = ms.SkipLayerNormalization<epsilon=0.01>(x, s, g, b, c)",
    "float y, float z",
    s=(2, 3, 8),
    g=(8,),
    b=(8,),
    c=(8,),
)
of_x(
    "skip rms norm",
    "2,3,8",
    "a = ms.SkipSimplifiedLayerNormalization<epsilon=0.01>(x, s, g) "
    "y = SimplifiedLayerNormalization(a, g)",
    s=(2, 3, 8),
    g=(8,),
)
IDS, FLAGS = np.int32([[3, 1, 4], [1, 5, 0]]), np.int32([[1, 1, 1], [1, 1, 0]])
of_x(
    "embed norm",
    "6,8",
    "y, n = ms.EmbedLayerNormalization(ids, mask, x, p, s, g, b, mask)",
    "float y, int32 n",
    ids=IDS,
    mask=FLAGS,
    p=(5, 8),
    s=(2, 8),
    g=(8,),
    b=(8,),
)
for name, mask in {"lengths": np.int32([3, 2]), "flags": FLAGS}.items():
    of_x(
        f"attention with {name}",
        "2,3,8",
        "y = ms.Attention<num_heads=2>(x, w, b, mask)",
        w=(8, 24),
        b=(24,),
        mask=mask,
    )
    of_x(
        f"multi-head with {name}",
        "2,4,8",
        "y = ms.MultiHeadAttention<num_heads=2, scale=0.3>(x, k, v, b, mask, bias)",
        k=(2, 3, 8),
        v=(2, 3, 6),
        b=(22,),
        mask=mask,
        bias=(1, 2, 4, 3),
    )
of_x(
    "attention with a cache",
    "2,3,8",
    "y, z = ms.Attention<num_heads=2, unidirectional=1>(x, w, b, , past)",
    "float y, float z",
    w=(8, 24),
    b=(24,),
    past=(2, 2, 2, 5, 4),
)
of_x(
    "dynamic matmul",
    "3,8",
    "y = ms.DynamicQuantizeMatMul(x, w, s, zero, b)",
    w=np.arange(40, dtype="u1").reshape(8, 5),
    s=np.float32(0.1),
    zero=np.uint8(9),
    b=(5,),
)

for name, attributes in {
    "plain": "",
    "uneven": "<strides=[2,1,2], pads=[1,0,2,2,1,0], dilations=[2,1,1], group=2>",
}.items():
    of_x(
        f"conv 3d {name}",
        "N,4,7,5,6",
        f"y = Conv{attributes}(x, w, b)",
        w=(6, 2 if attributes else 4, 3, 2, 3),
        b=(6,),
    )
    of_x(
        f"transposed 3d {name}",
        "N,4,3,4,5",
        f"y = ConvTranspose{attributes}(x, w, b)",
        w=(4, 3 if attributes else 6, 3, 2, 3),
        b=(6,),
    )
of_x(
    "conv 3d same",
    "1,2,6,5,4",
    'y = Conv<auto_pad="SAME_UPPER", strides=[2,2,1]>(x, w)',
    w=(3, 2, 3, 3, 2),
)
for pool in ("MaxPool", "AveragePool", "LpPool"):
    of_x(
        f"{pool} 3d",
        "N,3,7,6,5",
        f"y = {pool}<kernel_shape=[3,2,3], strides=[2,2,1], pads=[1,0,1,1,1,0]>(x)",
    )
of_x(
    "unpool",
    "2,3,6,8",
    "p, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) "
    "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, i)",
    "float y, int64 i",
)
for mode in ("linear", "nearest", "cubic"):
    for outside in ("zeros", "border", "reflection"):
        of_x(
            f"grid {mode} {outside}",
            "2,3,5,6",
            f'y = GridSample<mode="{mode}", padding_mode="{outside}">(x, g)',
            g=(2, 4, 7, 2),
        )
of_x("affine grid", "2,2,3", "y = AffineGrid(x, size)", size=np.int64([2, 1, 4, 5]))
of_x(
    "regions",
    "2,3,9,8",
    "y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5>(x, boxes, owners)",
    boxes=np.float32([[1, 2, 11, 9], [-3, 0, 20, 7]]),
    owners=np.int64([1, 0]),
)
of_x(
    "scatter",
    "3,6",
    'y = ScatterElements<axis=1, reduction="add">(x, i, u)',
    i=np.int64(IDS) - 2,
    u=(2, 3),
)
of_x(
    "integers",
    "2,3,4",
    "i = Cast<to=6>(x) m = MatMul(i, w) a = BitwiseAnd(m, k) o = BitwiseOr(a, m) y = BitwiseNot(o)",
    "int32 y",
    w=np.arange(8, dtype="i4").reshape(4, 2),
    k=np.int32(5),
)
of_x(
    "inverse functions",
    "9",
    "t = Tanh(x) a = Asin(t) b = Atanh(t) c = Asinh(a) d = Cosh(b) e = Acosh(d) f = Sinh(c) "
    "g = Atan(e) y = Add(f, g)",
)
of_x(
    "noise",
    "3,5",
    "a = RandomNormalLike<seed=3.0, scale=2.0>(x) "
    "b = RandomUniform<seed=4.0, shape=[5], low=-1.0>() y = Sum(x, a, b)",
)

of_x(
    "list",
    "5,4",
    "s = SplitToSequence(x, two) a = SequenceAt(s, two) e = SequenceErase(s, zero) "
    "i = SequenceInsert(e, a, zero) y = ConcatFromSequence<axis=0>(i)",
    two=np.int64(2),
    zero=np.int64(0),
)
for joining in ("axis=-1", "axis=0", "axis=1, new_axis=1", "axis=-1, new_axis=1"):
    of_x(
        f"appending in a loop, {joining}",
        "N,3,4",
        f"""rows = SplitToSequence<keepdims=0>(x) n = SequenceLength(rows) empty = SequenceEmpty()
        all = Loop(n, , empty) <body = turn (int64 i, bool go, seq(float[]) before) =>
        (bool on, seq(float[]) after) {{
            on = Identity(go) row = SequenceAt(rows, i) t = Tanh(row)
            after = SequenceInsert(before, t) }}>
        y = ConcatFromSequence<{joining}>(all)""",
    )

LINEAR = "coefficients=[1.0,-2.0,0.5,0.3,0.1,-1.0], intercepts=[0.1,-0.2]"
for norm in ("MAX", "L1", "L2"):
    of_x(
        f"pipeline {norm}",
        "N,3",
        f"""s = ml.Scaler<offset=[1.0,0.0,-3.0], scale=[2.0,0.5,1.0]>(x)
        n = ml.Normalizer<norm="{norm}">(s)
        label, y = ml.LinearClassifier<{LINEAR}, classlabels_ints=[7,3],
        post_transform="LOGISTIC">(n)""",
        "int64 label, float y",
    )
of_x(
    "regressor",
    "N,5",
    f"f = ml.ArrayFeatureExtractor(x, i) y = ml.LinearRegressor<{LINEAR}, targets=2>(f)",
    i=np.int64([4, 0, 2]),
)
for dtype, code in {"float16": 10, "double": 11}.items():
    case(
        dtype,
        f"({dtype}[N,5] x) => ({dtype}[N,5] y) {{ f = Cast<to=1>(x) t = Tanh(f) "
        f"y = Cast<to={code}>(t) }}",
    )


def parsed(text, **constants):
    model = onnx.parser.parse_model(HEAD + text)
    for name, value in constants.items():
        array = normal(*value) if isinstance(value, tuple) else value
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(tmp_path, name):
    text, constants = CASES[name]
    source = parsed(text, **constants)
    onnx.save(source, tmp_path / "seed.onnx")
    port = source.graph.input[0].type.tensor_type
    x = 2 * normal(*(axis.dim_value or 2 for axis in port.shape.dim))
    x = x.astype(onnx.helper.tensor_dtype_to_np_dtype(port.elem_type))
    expected, model = peer_results(source, x), octavo.load(tmp_path / "seed.onnx")
    model.save(tmp_path / "out.onnx")
    for results in (model.run([x]), peer_results(onnx.load(tmp_path / "out.onnx"), x)):
        for actual, wanted in zip(results, expected, strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(actual, wanted, 1e-3, 1e-3)


def test_a_final_zipmap_is_its_tensor():
    text = """(float[N,2] x) => (seq(map(int64, float)) y) {
    y = ai.onnx.ml.ZipMap<classlabels_int64s=[4,2]>(x) }"""
    x = normal(3, 2)
    np.testing.assert_array_equal(octavo.load(parsed(text).SerializeToString()).run([x])[0], x)


def test_noise_goes_on_from_run_to_run_until_it_is_reset():
    model, x = octavo.load(parsed(CASES["noise"][0]).SerializeToString()), normal(3, 5)
    first = model.run([x])[0]
    assert not np.any(model.run([x])[0] == first)
    model.reset_state()
    np.testing.assert_array_equal(model.run([x])[0], first)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = ai.onnx.ml.TreeEnsembleRegressor(x)", "TreeEnsembleRegressor"),
        (
            f'l, y = ai.onnx.ml.LinearClassifier<{LINEAR}, classlabels_strings=["a","b"]>(x)',
            "strings",
        ),
    ],
)
def test_trees_and_strings_are_refused_by_name(nodes, cause):
    with pytest.raises(octavo.Error, match=cause):
        octavo.load(parsed(f"(float[N,3] x) => (float[] y) {{ {nodes} }}").SerializeToString())


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("s = SequenceConstruct(x, x) y = Relu(s)", "is given a sequence"),
        ("y = SequenceConstruct(x, x)", "an output of sequence"),
        (
            """t = Transpose(x) s = SequenceConstruct(x) least = ReduceMin<keepdims=0>(x)
            small = Sigmoid(least) at = Cast<to=7>(small)
            both = SequenceInsert(s, t, at) y = SequenceAt(both, at)""",
            "SequenceInsert",
        ),
    ],
)
def test_a_sequence_is_never_taken_for_a_tensor(nodes, cause):
    model = parsed(f"(float[4,3] x) => (float[] y) {{ {nodes} }}").SerializeToString()
    with pytest.raises(octavo.Error, match=cause):
        octavo.load(model).run([normal(4, 3)])


def test_a_float16_model_is_quantized_and_no_larger(tmp_path):
    text = (
        "(float16[N,64] x) => (float16[N,64] y) { a = MatMul(x, v) r = Relu(a) y = MatMul(r, w) }"
    )
    weights = {
        name: (normal(64, 64, size)[..., 0] / 8).astype("f2") for name, size in [("v", 1), ("w", 2)]
    }
    source, x = parsed(text, **weights), normal(32, 64).astype("f2")
    octavo.quantize(source.SerializeToString(), x, precision={"a": "float"}).save(
        path := tmp_path / "out.onnx"
    )
    assert path.stat().st_size < source.ByteSize()
    expected = peer_results(source, x)[0]
    for actual in (octavo.load(path).run([x])[0], peer_results(onnx.load(path), x)[0]):
        assert actual.dtype == np.float16
        np.testing.assert_allclose(actual, expected, atol=0.05)
