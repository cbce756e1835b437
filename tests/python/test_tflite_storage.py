"""Variables, sparse weights and MediaPipe's operators in .tflite files."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from one_operator import run_litert
from tflite_builder import Builder, options, pack

import octavo

F = np.float32
RNG = np.random.default_rng(0)
WITH_DELEGATE = OpResolverType.AUTO


def normal(*shape):
    return RNG.normal(size=shape).astype(F)


def operator_names(file):
    model = schema.ModelT.InitFromPackedBuf(file, 0)
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    return [
        names[model.operatorCodes[n.opcodeIndex].builtinCode] for n in model.subgraphs[0].operators
    ]


def sqnr(expected, actual):
    expected = np.float64(expected)
    return 10 * np.log10((expected**2).sum() / ((expected - actual) ** 2).sum())


def handle(builder):
    index = builder.tensor("handle", [])
    builder.graph.tensors[index].type = schema.TensorType.RESOURCE
    return builder.operator(
        "VAR_HANDLE", [], [index], options("VarHandleOptions", sharedName="ring")
    )


def without_results(builder, name, inputs, attributes=None):
    builder.operator(name, inputs, [0], attributes)
    builder.graph.operators[-1].outputs = []


def streaming_model(shared=False):
    """A dense layer over a sum that fades, and so grows far past any one frame."""
    builder = Builder()
    x = builder.input("x", (1, 32))
    without_results(builder, "CALL_ONCE", [], options("CallOnceOptions", initSubgraphIndex=1))
    ring = handle(builder)
    past = builder.operator("READ_VARIABLE", [ring], [builder.tensor("past", (1, 32))])
    fading = builder.constant("fading", np.full((1, 32), 0.9, F))
    faded = builder.operator(
        "MUL", [past, fading], [builder.tensor("faded", (1, 32))], options("MulOptions")
    )
    total = builder.operator(
        "ADD", [x, faded], [builder.tensor("sum", (1, 32))], options("AddOptions")
    )
    without_results(builder, "ASSIGN_VARIABLE", [ring, total])
    dense = [
        total,
        builder.constant("w", np.random.default_rng(1).normal(size=(24, 32)).astype(F)),
        -1,
    ]
    y = builder.operator(
        "FULLY_CONNECTED", dense, [builder.tensor("y", (1, 24))], options("FullyConnectedOptions")
    )
    builder.graph.outputs = [y]
    for _ in range(1 + shared):
        builder.graph = options("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        builder.model.subgraphs.append(builder.graph)
        without_results(
            builder,
            "ASSIGN_VARIABLE",
            [handle(builder), builder.constant("first", np.ones((1, 32), F))],
        )
    return pack(builder.model)


def svdf_model():
    builder = Builder()
    operands = [builder.input("x", (1, 32)), builder.constant("features", normal(48, 32))]
    operands += [
        builder.constant("times", np.abs(normal(48, 8))),
        -1,
        builder.tensor("memory", (1, 48 * 8)),
    ]
    builder.graph.tensors[operands[-1]].isVariable = True
    y = builder.operator(
        "SVDF", operands, [builder.tensor("y", (1, 24))], options("SVDFOptions", rank=2)
    )
    builder.graph.outputs = [y]
    return pack(builder.model)


def in_litert(file, frames):
    peer = Interpreter(model_content=file)
    peer.allocate_tensors()
    results = []
    for frame in frames:
        peer.set_tensor(peer.get_input_details()[0]["index"], frame)
        peer.invoke()
        results.append(peer.get_tensor(peer.get_output_details()[0]["index"]))
    return np.array(results)


def in_octavo(model, frames):
    return np.array([model.run([frame])[0] for frame in frames])


def test_a_variable_lasts_until_it_is_reset_and_is_written_again():
    file, frames = streaming_model(), normal(5, 1, 32)
    expected, model = in_litert(file, frames), octavo.load(file)
    np.testing.assert_allclose(in_octavo(model, frames), expected, 1e-4, 1e-4)
    model.reset_state()
    np.testing.assert_allclose(in_octavo(model, frames), expected, 1e-4, 1e-4)
    np.testing.assert_array_equal(in_litert(model.to_bytes(), frames), expected)


def test_a_variable_of_several_graphs_is_refused():
    with pytest.raises(octavo.Error, match=r"READ_VARIABLE.*several graphs"):
        octavo.load(streaming_model(shared=True))


@pytest.mark.parametrize("make", [streaming_model, svdf_model])
def test_calibration_follows_the_stream(make):
    file, frames = make(), normal(2, 64, 1, 32) + 1
    quantized = octavo.quantize(file, frames[0, :, 0], activations="int8")
    written = quantized.to_bytes()
    expected = in_litert(file, frames[1])
    assert "QUANTIZE" in operator_names(written)
    assert sqnr(expected, in_litert(written, frames[1])) > 28
    assert sqnr(expected, in_octavo(octavo.load(written), frames[1])) > 28
    assert octavo.compare(file, written, frames[1, :, 0])["outputs"][0]["sqnr_db"] > 28
    recalled = octavo.quantize(file, octavo.calibrate(file, frames[0, :, 0]), activations="int8")
    assert recalled.to_bytes() == written


def test_integer_io_gives_integer_variables():
    file, frames = streaming_model(), normal(2, 64, 1, 32) + 1
    model = octavo.quantize(file, frames[0, :, 0], io="quantized")
    written = model.to_bytes()
    assert not {"QUANTIZE", "DEQUANTIZE"} & set(operator_names(written))
    x, y = model.inputs[0], model.outputs[0]
    codes = np.clip(np.round(frames[1] / x.scale) + x.zero_point, -128, 127).astype(np.int8)
    reals = (in_litert(written, codes) - F(y.zero_point)) * y.scale
    assert sqnr(in_litert(file, frames[1]), reals) > 20


@pytest.mark.parametrize("make", [streaming_model, svdf_model])
def test_a_stream_runs_on_a_microcontroller(make):
    micro = pytest.importorskip("target_peers").micro
    frames = normal(64, 32) + 1
    model = octavo.quantize(make(), frames, target="micro")
    found = octavo.inspect(model, target="micro")
    assert found["findings"] == [] and "AddVarHandle" in str(found)
    codes = [RNG.integers(-99, 99, (1, 32), np.int8)]
    np.testing.assert_array_equal(
        micro(model.to_bytes(), codes, found["arena_bytes"]), model.run(codes)
    )


def sparse_constant(builder, dense, block):
    """Stores the last axis sparsely, in blocks of that length."""
    blocks = dense.reshape(-1, dense.shape[-1] // block, block)
    listed = (blocks != 0).any(-1)
    index = builder.constant("listed", blocks[listed])
    levels = [options("DimensionMetadata", denseSize=size) for size in dense.shape[:-1]]
    levels.append(
        options(
            "DimensionMetadata",
            format=schema.DimensionType.SPARSE_CSR,
            arraySegmentsType=schema.SparseIndexVector.Int32Vector,
            arraySegments=options("Int32Vector", values=[0, *np.cumsum(listed.sum(1))]),
            arrayIndicesType=schema.SparseIndexVector.Uint16Vector,
            arrayIndices=options("Uint16Vector", values=list(listed.nonzero()[1])),
        )
    )
    blocked = [dense.ndim - 1] if block > 1 else []
    levels += [options("DimensionMetadata", denseSize=block) for _ in blocked]
    tensor = builder.graph.tensors[index]
    tensor.shape = list(dense.shape)
    tensor.sparsity = options(
        "SparsityParameters",
        traversalOrder=list(range(len(levels))),
        blockMap=blocked,
        dimMetadata=levels,
    )
    return index


def pruned_model(dtype=F, block=1):
    builder, shape = Builder(), (96, 1, 1, 128)
    kept = (RNG.random((*shape[:-1], shape[-1] // block)) < 0.2).repeat(block, -1)
    listed = sparse_constant(builder, np.where(kept, normal(*shape), 0).astype(dtype), block)
    weights = builder.operator("DENSIFY", [listed], [builder.tensor("dense", shape, dtype)])
    if dtype != F:
        weights = builder.operator("DEQUANTIZE", [weights], [builder.tensor("w", shape)])
    operands = [builder.input("x", (1, 4, 4, 128)), weights, builder.constant("b", normal(96))]
    settings = options("Conv2DOptions", strideW=1, strideH=1)
    builder.graph.outputs = [
        builder.operator("CONV_2D", operands, [builder.tensor("y", (1, 4, 4, 96))], settings)
    ]
    return builder


@pytest.mark.parametrize("block", [1, 4])
@pytest.mark.parametrize("dtype", [F, np.float16])
def test_sparse_weights_are_read_and_stay_sparse(tmp_path, dtype, block):
    file, x = pack(pruned_model(dtype, block).model), normal(1, 4, 4, 128)
    (tmp_path / "seed.tflite").write_bytes(file)
    expected, model = run_litert(file, [x])[0], octavo.load(file)
    np.testing.assert_allclose(model.run([x])[0], expected, 1e-4, 1e-4)
    assert "DENSIFY" in operator_names(model.to_bytes())
    np.testing.assert_array_equal(run_litert(model.to_bytes(), [x])[0], expected)

    written = octavo.quantize(file, normal(32, 4, 4, 128)).to_bytes()
    assert "DENSIFY" in operator_names(written)
    np.testing.assert_array_equal(run_litert(written, [x])[0], octavo.load(written).run([x])[0])
    assert sqnr(expected, run_litert(written, [x], kernels=WITH_DELEGATE)[0]) > 30


def test_a_layer_without_its_input_is_written_as_it_is():
    builder, weights = Builder(), np.ones((4, 1, 1, 4), np.int8)
    operands = [-1, builder.constant("w", weights, scale=1.0)]
    result = builder.tensor("y", (1, 1, 1, 4))
    builder.graph.outputs = [builder.operator("CONV_2D", operands, [result])]
    assert operator_names(octavo.convert(pack(builder.model)).to_bytes()) == ["CONV_2D"]


@pytest.mark.parametrize("flaw", ["index", "starts", "order", "data"])
def test_a_flawed_sparse_layout_is_refused(flaw):
    builder = pruned_model()
    sparsity = builder.graph.tensors[0].sparsity
    level = sparsity.dimMetadata[-1]
    if flaw == "index":
        level.arrayIndices.values[5] = 128
    elif flaw == "starts":
        level.arraySegments.values[3] = 0
    elif flaw == "order":
        sparsity.traversalOrder[0] = 1
    else:
        builder.model.buffers[1].data = builder.model.buffers[1].data[:-4]
    with pytest.raises(octavo.Error, match='tensor 0 "listed": its sparse layout'):
        octavo.load(pack(builder.model))


def custom(builder, name, inputs, outputs, fields):
    builder.operator(name, inputs, outputs)
    builder.graph.operators[-1].customOptions = list(np.int32(fields).tobytes())


@pytest.mark.parametrize(("padding", "taps", "side"), [(1, 2, 12), (2, 3, 13), (1, 4, 12)])
def test_mediapipes_transposed_convolution(tmp_path, padding, taps, side):
    builder, x = Builder(), normal(1, 6, 6, 5)
    operands = [
        builder.input("x", x.shape),
        builder.constant("w", normal(3, taps, taps, 5)),
        builder.constant("b", normal(3)),
    ]
    y = builder.tensor("y", (1, side, side, 3))
    custom(builder, "Convolution2DTransposeBias", operands, [y], [padding, 2, 2])
    file = builder.save(tmp_path / "seed.tflite", [y]).read_bytes()
    # Only XNNPACK has it.
    expected, model = run_litert(file, [x], kernels=WITH_DELEGATE)[0], octavo.load(file)
    np.testing.assert_allclose(model.run([x])[0], expected, 1e-4, 1e-4)
    np.testing.assert_allclose(run_litert(model.to_bytes(), [x])[0], expected, 1e-4, 1e-4)


def test_mediapipes_pools(tmp_path):
    builder, x = Builder(), normal(1, 4, 6, 3)
    pooled = [builder.tensor(name, (1, 2, 2, 3)) for name in ("maxima", "positions")]
    y, fields = builder.tensor("y", x.shape), [1, 3, 2, 3, 2, 0, 0, 0, 0, 0]
    custom(builder, "MaxPoolingWithArgmax2D", [builder.input("x", x.shape)], pooled, fields)
    custom(builder, "MaxUnpooling2D", pooled, [y], fields)
    model = octavo.load(builder.save(tmp_path / "seed.tflite", [pooled[0], y]))
    maxima = x.reshape(1, 2, 2, 2, 3, 3).max((2, 4))
    unpooled = np.where(x == maxima.repeat(2, 1).repeat(3, 2), x, 0)
    for form in (model, octavo.load(model.to_bytes())):
        for actual, expected in zip(form.run([x]), [maxima, unpooled], strict=True):
            np.testing.assert_array_equal(actual, expected)
