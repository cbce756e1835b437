"""The .tflite container, against the schema that LiteRT ships."""

import inspect
import io
import re
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from one_operator import Operator, Tensor, constant, result, run_litert
from tflite_builder import options, pack

import octavo

OUR_SCHEMA = Path(__file__).parents[2] / "src/formats/tflite/schema.fbs"

# Each of our tables: LiteRT's name for it, and its name for each field that we use, in our order.
THEIR_NAMES = [
    ("File", "Model", "Version OperatorCodes Subgraphs Description Buffers Metadata SignatureDefs"),
    ("Graph", "SubGraph", "Tensors Inputs Outputs Operators Name"),
    (
        "Tensor",
        "Tensor",
        "Shape Type Buffer Name Quantization IsVariable Sparsity ShapeSignature HasRank "
        "ExternalBuffer",
    ),
    ("Scaling", "QuantizationParameters", "Scale ZeroPoint DetailsType QuantizedDimension"),
    ("Blob", "Buffer", "Data Offset Size"),
    ("NodeKind", "OperatorCode", "DeprecatedBuiltinCode CustomCode Version BuiltinCode"),
    (
        "Node",
        "Operator",
        "OpcodeIndex Inputs Outputs BuiltinOptionsType BuiltinOptions CustomOptions Intermediates "
        "LargeCustomOptionsOffset LargeCustomOptionsSize",
    ),
    ("Signature", "SignatureDef", "Inputs Outputs SignatureKey SubgraphIndex"),
    ("NamedIndex", "Metadata", "Name Buffer"),
    ("NamedIndex", "TensorMap", "Name TensorIndex"),
]
WIDTHS = {"bool": "Bool", "byte": "8", "ubyte": "8", "int": "32", "uint": "32", "ulong": "64"}


@pytest.mark.parametrize(("ours", "theirs", "names"), THEIR_NAMES)
def test_field_ids_and_sizes(ours, theirs, names):
    table = re.search(rf"table {ours} {{(.*?)}}", OUR_SCHEMA.read_text(), re.DOTALL)[1]
    fields = re.findall(r": (\S+)(?: = \d+)? \(id: (\d+)\);", table)
    for (kind, number), name in zip(fields, names.split(), strict=True):
        writer = inspect.getsource(getattr(schema, f"{theirs}Add{name}"))
        assert f"{WIDTHS.get(kind, 'Relative')}Slot({number}," in writer, name


X = np.float32([[1, -2, 3]])
WEIGHTS = np.int8([[7, -8, 1], [0, 3, -1], [2, 2, -5]])


def layer():
    """X @ WEIGHTS.T"""
    operands = [Tensor(X), constant(WEIGHTS, np.float32), None]
    return Operator(
        "FULLY_CONNECTED", operands, [result(np.float32)], options("FullyConnectedOptions")
    )


def load(model):
    return octavo.load(model if isinstance(model, bytes) else pack(model))


def rewrite(model):
    return load(model).to_bytes()


def test_every_builtin_operator_is_named():
    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    del names[schema.BuiltinOperator.CUSTOM]
    model = layer().model()
    graph = model.subgraphs[0]
    graph.tensors[0].type = schema.TensorType.STRING
    graph.outputs = []
    graph.operators = [schema.OperatorT(index, [0], []) for index in range(len(names))]
    model.operatorCodes = [schema.OperatorCodeT(min(c, 127), builtinCode=c) for c in names]
    with pytest.raises(octavo.Error) as refusal:
        load(model)
    listed = dict(re.findall(r"node (\d+) \((\w+)\)", str(refusal.value)))
    assert listed == {str(index): name for index, name in enumerate(names.values())}
    assert "(ADD): string tensors" in str(refusal.value)


def test_options_and_tensors_that_octavo_lacks_are_named():
    text, shuffled, tanh = (layer().model() for _ in range(3))
    text.subgraphs[0].tensors[1].type = schema.TensorType.STRING
    shuffled.subgraphs[0].operators[0].builtinOptions.weightsFormat = 1
    tanh.subgraphs[0].operators[0].builtinOptions.fusedActivationFunction = 4
    for model, cause in [(text, "string"), (shuffled, "shuffled"), (tanh, "fused activation")]:
        assert "FULLY_CONNECTED" in str(octavo.inspect(pack(model)))
        with pytest.raises(octavo.Error, match=f"unsupported.*FULLY_CONNECTED.*{cause}"):
            load(model)


@pytest.mark.parametrize("offset", [4096, 4097])
def test_buffers_after_the_flatbuffer(offset):
    model = layer().model()
    data = model.buffers[1].data.tobytes()
    model.buffers[1] = schema.BufferT(offset=offset, size=len(data))
    file = pack(model).ljust(offset, b"\0") + data
    np.testing.assert_array_equal(load(file).run([X])[0], X @ WEIGHTS.T)
    with pytest.raises(octavo.Error, match="truncated"):
        load(file[:-1])


def test_int4_weights_are_unpacked_and_packed():
    x = X.astype(np.int8)
    operands = [Tensor(x, 1.0), constant(WEIGHTS, np.int8, 1.0), None]
    model = Operator("FULLY_CONNECTED", operands, [result(np.int8, 1.0)]).model()
    halves = np.append(WEIGHTS, 0).astype(np.uint8) & 15
    model.buffers[1].data = halves[::2] | halves[1::2] << 4
    model.subgraphs[0].tensors[1].type = schema.TensorType.INT4
    np.testing.assert_array_equal(load(model).run([x])[0], x @ WEIGHTS.T)
    np.testing.assert_array_equal(run_litert(rewrite(model), [x])[0], x @ WEIGHTS.T)


def test_only_a_dead_channel_may_have_a_scale_of_zero():
    x = X.astype(np.int8)

    def with_weights(weights):
        operands = [Tensor(x, 1.0), constant(weights, np.int8, [1.0, 0.0, 1.0]), None]
        return Operator("FULLY_CONNECTED", operands, [result(np.int8, 1.0)]).model()

    dead = WEIGHTS * [[1], [0], [1]]
    np.testing.assert_array_equal(load(with_weights(dead)).run([x])[0], x @ dead.T)
    with pytest.raises(octavo.Error, match="scale is 0"):
        load(with_weights(WEIGHTS))


def test_a_small_file_cannot_ask_for_endless_copies():
    builder = flatbuffers.Builder()

    def repeated(table, count):
        builder.StartVector(4, count, 4)
        for _ in range(count):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()

    tensors = repeated(schema.TensorT(name="n" * 2**20).Pack(builder), 10_000)
    schema.SubGraphStart(builder)
    schema.SubGraphAddTensors(builder, tensors)
    graphs = repeated(schema.SubGraphEnd(builder), 1)
    schema.ModelStart(builder)
    schema.ModelAddVersion(builder, 3)
    schema.ModelAddSubgraphs(builder, graphs)
    builder.Finish(schema.ModelEnd(builder), b"TFL3")
    with pytest.raises(octavo.Error, match="same data so often"):
        load(bytes(builder.Output()))


def test_an_input_of_unknown_rank_takes_any_shape():
    model = Operator("ADD", [Tensor(np.float32(0)), constant(1, "f4")], [result("f4")]).model()
    model.subgraphs[0].tensors[1].hasRank = True
    np.testing.assert_array_equal(load(rewrite(model)).run([X])[0], X + 1)
    model.subgraphs[0].tensors[0].hasRank = True
    with pytest.raises(octavo.Error, match="shape"):
        load(rewrite(model)).run([X])


def test_writing_keeps_what_describes_the_model():
    model = layer().model()
    model.description = "three by three"
    graph = model.subgraphs[0]
    graph.name = "main"
    graph.tensors[0].shapeSignature = [-1, 3]
    graph.tensors.append(schema.TensorT(name="unused"))
    model.subgraphs.append(layer().model().subgraphs[0])
    ports = [schema.TensorMapT("x", 0)], [schema.TensorMapT("y", 2)]
    model.signatureDefs = [schema.SignatureDefT(*ports, "second", 1)]
    model.buffers += [schema.BufferT(list(b"notes")), schema.BufferT(list(b"9.9.9"))]
    model.metadata = [schema.MetadataT("mine", 2), schema.MetadataT("min_runtime_version", 3)]

    file = rewrite(model)
    again = schema.ModelT.InitFromPackedBuf(file)
    assert again.description == b"three by three"
    assert again.subgraphs[0].name == b"main"
    assert [tensor.name for tensor in again.subgraphs[0].tensors] == [b"t0", b"t1", b"t2"]
    assert list(again.subgraphs[0].tensors[0].shapeSignature) == [-1, 3]
    (signature,) = again.signatureDefs
    assert (signature.signatureKey, signature.subgraphIndex) == (b"second", 1)
    assert (signature.outputs[0].name, signature.outputs[0].tensorIndex) == (b"y", 2)
    assert {m.name: bytes(again.buffers[m.buffer].data) for m in again.metadata} == {
        b"mine": b"notes"
    }
    weights = WEIGHTS.astype(np.float32).tobytes()
    assert file.count(weights) == 1
    assert file.index(weights) % 16 == 0
    assert rewrite(file) == file


def test_writing_keeps_appended_files(tmp_path):
    path = tmp_path / "labelled.tflite"
    path.write_bytes(pack(layer().model()))
    files = {"labels.txt": b"cat\ndog\n", "vocabulary.txt": b"a\nb\n"}
    with zipfile.ZipFile(path, "a") as archive:
        for name, content in files.items():
            archive.writestr(name, content)

    file = rewrite(path.read_bytes())
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files
        # Python forgives an archive that has moved, but other readers do not.
        assert int.from_bytes(file[-6:-2], "little") == archive.start_dir


@pytest.mark.parametrize(
    ("data", "weights", "fields", "version"),
    [
        (np.float32, np.float32, {}, 1),
        (np.uint8, np.uint8, {}, 1),
        (np.float32, np.int8, {}, 3),
        (np.int8, np.int8, {}, 4),
        (np.int8, np.int8, {"keepNumDims": True}, 5),
        (np.int16, np.int8, {}, 7),
        (np.float32, np.int8, {"asymmetricQuantizeInputs": True}, 9),
        (np.int16, np.int8, {"quantizedBiasType": schema.TensorType.INT32}, 11),
    ],
)
def test_operators_get_the_lowest_version_that_fits(data, weights, fields, version):
    operands = [Tensor(np.ones((1, 3), data), 1.0), constant(np.ones((2, 3)), weights, 1.0), None]
    settings = options("FullyConnectedOptions", **fields)
    model = Operator("FULLY_CONNECTED", operands, [result(data, 1.0)], settings, version=12).model()
    again = schema.ModelT.InitFromPackedBuf(rewrite(model))
    assert again.operatorCodes[0].version == version
    assert vars(again.subgraphs[0].operators[0].builtinOptions) == vars(settings)
