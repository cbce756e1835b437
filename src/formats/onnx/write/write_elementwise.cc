// Operators that work element by element, and reductions.
#include <array>
#include <numbers>
#include <set>
#include <vector>

#include "base/error.h"
#include "formats/onnx/plain_operators.h"
#include "formats/onnx/write/exporter.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/conversion.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/dynamic_quantize.h"
#include "ops/elementwise/logic.h"
#include "ops/elementwise/rectifier.h"
#include "ops/elementwise/unary.h"
#include "ops/layers/integer_matmul.h"
#include "ops/reduction/ranking.h"
#include "ops/reduction/reduction.h"

namespace octavo::onnx {
namespace {

void WriteAsIs(Exporter& out) {
  for (const Wire wire : out.Ops(out.type(), out.Inputs(), out.node().outputs.size()))
    out.Finish(wire);
}

void WritePlain(Exporter& out) {
  std::vector<Wire> operands(PlainOperandCount(*out.node().op));
  for (size_t slot = 0; slot < operands.size(); ++slot) operands[slot] = out.Input(slot);
  out.Finish(out.Op(out.type(), operands));
}

void WriteConversion(Exporter& out) {
  const DataType from = out.operand(0).type.dtype;
  if (from == DataType::kInt32 || out.result().type.dtype == DataType::kInt32) {
    Fail("ONNX has no quantized int32 activations");
  }
  out.Finish(out.Input(0));
}

void WriteCast(Exporter& out) {
  const DataType type = out.result().type.dtype;
  Wire wire = out.Codes(0);
  // ONNX leaves it open what becomes of a float that does not fit.
  if (out.operand(0).type.dtype == DataType::kFloat32 && kQuantized.contains(type)) {
    const auto [lowest, highest] = IntegerBounds(type);
    wire = out.Op("Clip", {wire, out.Float(static_cast<float>(lowest)),
                           out.Float(static_cast<float>(highest))});
  }
  out.FinishCodes(out.Cast(wire, type));
}

template <int kLowest, int kHighest>
void WriteClip(Exporter& out) {
  out.Finish(out.Op("Clip", {out.Input(0), out.Float(kLowest), out.Float(kHighest)}));
}

void WriteLeakyRelu(Exporter& out) {
  out.Finish(
      out.Op("LeakyRelu", {out.Input(0)}, {{"alpha", out.node().get<ops::LeakyRelu>().alpha}}));
}

void WritePrelu(Exporter& out) {
  // ONNX stretches only the slopes.
  const Wire slopes = out.Input(1);
  Wire input = out.Input(0);
  if (out.result().open_rank || out.SizesOf(0) != *out.facts().shape(out.node().outputs[0])) {
    input = out.Op("Expand", {input, out.Op("Shape", {slopes})});
  }
  out.Finish(out.Op("PRelu", {input, slopes}));
}

void WriteGelu(Exporter& out) {
  const std::string_view form = out.node().get<ops::Gelu>().approximate ? "tanh" : "none";
  out.Finish(out.Op("Gelu", {out.Input(0)}, {{"approximate", form}}));
}

void WriteRsqrt(Exporter& out) {
  out.Finish(out.Op("Reciprocal", {out.Op("Sqrt", {out.Input(0)})}));
}

void WriteSquare(Exporter& out) {
  const Wire x = out.node().op == &ops::kSquare ? out.Input(0) : out.Op("Sub", out.Inputs());
  out.Finish(out.Op("Mul", {x, x}));
}

void WriteSum(Exporter& out) {
  Wire sum = out.Input(0);
  for (size_t slot = 1; slot < out.node().inputs.size(); ++slot) {
    sum = out.Op("Add", {sum, out.Input(slot)});
  }
  out.Finish(sum);
}

void WriteFloorDivision(Exporter& out) {
  const bool quotient = out.node().op == &ops::kFloorDiv;
  const DataType type = out.result().type.dtype;
  if (type == DataType::kFloat32) {
    const Wire whole = out.Op("Floor", {out.Op("Div", out.Inputs())});
    return out.Finish(
        quotient ? whole : out.Op("Sub", {out.Input(0), out.Op("Mul", {whole, out.Input(1)})}));
  }
  const Wire a = out.Cast(out.Codes(0), DataType::kInt64);
  const Wire b = out.Cast(out.Codes(1), DataType::kInt64);
  const Wire rest = out.Op("Mod", {a, b});
  out.FinishCodes(out.Cast(quotient ? out.Op("Div", {out.Op("Sub", {a, rest}), b}) : rest, type));
}

void WriteAtan2(Exporter& out) {
  const Wire y = out.Input(0);
  const Wire x = out.Input(1);
  const Wire zero = out.Float(0);
  const Wire angle = out.Op("Atan", {out.Op("Div", {y, x})});
  const Wire half_turn =
      out.Op("Where", {out.Op("Less", {y, zero}), out.Float(-std::numbers::pi_v<float>),
                       out.Float(std::numbers::pi_v<float>)});
  const Wire turned =
      out.Op("Where", {out.Op("Less", {x, zero}), out.Op("Add", {angle, half_turn}), angle});
  const Wire at_origin = out.Op("And", {out.Op("Equal", {y, zero}), out.Op("Equal", {x, zero})});
  out.Finish(out.Op("Where", {at_origin, zero, turned}));
}

void WriteNotEqual(Exporter& out) { out.Finish(out.Op("Not", {out.Op("Equal", out.Inputs())})); }

void WriteSelect(Exporter& out) {
  Wire condition = out.Codes(0);
  if (out.node().op == &ops::kSelect && out.RankOf(0) == 1 && out.RankOf(1) > 1) {
    std::vector<int64_t> sizes(out.RankOf(1), 1);
    sizes[0] = -1;
    condition = out.Op("Reshape", {condition, out.Integers(sizes)});
  }
  out.Finish(out.Op("Where", {condition, out.Input(1), out.Input(2)}));
}

void WriteReduction(Exporter& out) {
  const bool keeps = out.node().get<ops::Reduction>().keep_dims;
  const Setting keep = {"keepdims", int64_t{keeps}};
  const Wire input = out.Input(0);
  if (!out.operand(1).is_constant()) {
    return out.Finish(
        out.Op(out.type(), {input, out.List(1)}, {keep, {"noop_with_empty_axes", int64_t{1}}}));
  }
  std::set<int64_t> listed;
  for (const int64_t axis : out.ConstantList(1, "axes")) {
    if (!out.HasRank(0, 0)) listed.insert(out.AxisOf(0, axis));
  }
  const std::vector<int64_t> axes(listed.begin(), listed.end());
  if (axes.empty()) return out.Finish(input);
  // ONNX Runtime has an integer kernel for this, and none for ReduceMean.
  const bool pools = keeps || IsScaled(out.operand(0).type);
  if (out.node().op == &ops::kMean && pools && out.HasRank(0, 4) &&
      axes == std::vector<int64_t>{2, 3} && !kIndices.contains(out.result().type.dtype)) {
    const Wire pooled = out.Op("GlobalAveragePool", {input});
    return out.Finish(keeps ? pooled : out.Op("Squeeze", {pooled, out.Integers(axes)}));
  }
  if (out.opset() >= 18 || out.node().op == &ops::kSum) {
    return out.Finish(out.Op(out.type(), {input, out.Integers(axes)}, {keep}));
  }
  out.Finish(out.Op(out.type(), {input}, {{"axes", axes}, keep}));
}

void WriteCumsum(Exporter& out) {
  const auto& sum = out.node().get<ops::Cumsum>();
  const Wire axis = out.operand(1).is_constant() ? out.Integer(out.ConstantAt(1, "axis"))
                                                 : out.Op("Squeeze", {out.List(1)});
  out.Finish(out.Op("CumSum", {out.Input(0), axis},
                    {{"exclusive", int64_t{sum.exclusive}}, {"reverse", int64_t{sum.reverse}}}));
}

void FinishIndices(Exporter& out, Wire indices, DataType type) {
  out.FinishCodes(type == DataType::kInt64 ? indices : out.Cast(indices, type));
}

void WriteArgExtreme(Exporter& out) {
  const Wire indices = out.Op(out.type(), {out.Input(0)},
                              {{"axis", out.ConstantAt(1, "axis")}, {"keepdims", int64_t{0}}});
  FinishIndices(out, indices, out.result().type.dtype);
}

void WriteTopK(Exporter& out) {
  const std::vector<Wire> results = out.Ops("TopK", {out.Input(0), out.List(1)}, 2);
  out.Finish(results[0]);
  FinishIndices(out, results[1], out.result(1).type.dtype);
}

constexpr auto kElementwiseSpellings = std::to_array<Spelling>({
    {&ops::kQuantize, WriteConversion},
    {&ops::kDequantize, WriteConversion},
    {&ops::kDynamicQuantize, WriteAsIs, "DynamicQuantizeLinear"},
    {&ops::kCast, WriteCast},

    {&ops::kAbs, WritePlain, "Abs"},
    {&ops::kElu, WritePlain, "Elu"},
    {.op = &ops::kGelu, .write = WriteGelu, .opset = 20},
    {&ops::kLeakyRelu, WriteLeakyRelu},
    {&ops::kRelu, WritePlain, "Relu"},
    {&ops::kRelu0To1, WriteClip<0, 1>},
    {&ops::kRelu6, WriteClip<0, 6>},
    {&ops::kReluN1To1, WriteClip<-1, 1>},
    {&ops::kRsqrt, WriteRsqrt},
    {&ops::kSoftplus, WritePlain, "Softplus"},
    {&ops::kSquare, WriteSquare},

    {&ops::kAdd, WriteAsIs, "Add"},
    {&ops::kAddN, WriteSum},
    {&ops::kAtan2, WriteAtan2},
    {&ops::kDiv, WriteAsIs, "Div"},
    {&ops::kFloorDiv, WriteFloorDivision},
    {&ops::kFloorMod, WriteFloorDivision},
    {&ops::kIntegerMatMul, WriteAsIs, "MatMul"},
    {&ops::kMaximum, WriteAsIs, "Max", true},
    {&ops::kMinimum, WriteAsIs, "Min", true},
    {&ops::kMul, WriteAsIs, "Mul"},
    {&ops::kPow, WriteAsIs, "Pow"},
    {&ops::kPrelu, WritePrelu},
    {&ops::kSquaredDifference, WriteSquare},
    {&ops::kSub, WriteAsIs, "Sub"},

    {&ops::kEqual, WriteAsIs, "Equal", true},
    {&ops::kGreater, WriteAsIs, "Greater", true},
    {&ops::kGreaterEqual, WriteAsIs, "GreaterOrEqual", true},
    {&ops::kLess, WriteAsIs, "Less", true},
    {&ops::kLessEqual, WriteAsIs, "LessOrEqual", true},
    {&ops::kNotEqual, WriteNotEqual, {}, true},
    {&ops::kSelect, WriteSelect, {}, true},
    {&ops::kSelectV2, WriteSelect, {}, true},

    {&ops::kArgMax, WriteArgExtreme, "ArgMax", true},
    {&ops::kArgMin, WriteArgExtreme, "ArgMin", true},
    {&ops::kCumsum, WriteCumsum},
    {&ops::kMean, WriteReduction, "ReduceMean", true},
    {&ops::kReduceAll, WriteReduction, "ReduceMin", true},
    {&ops::kReduceAny, WriteReduction, "ReduceMax", true},
    {&ops::kReduceMax, WriteReduction, "ReduceMax", true},
    {&ops::kReduceMin, WriteReduction, "ReduceMin", true},
    {&ops::kReduceProd, WriteReduction, "ReduceProd", true},
    {&ops::kSum, WriteReduction, "ReduceSum", true},
    {&ops::kTopK, WriteTopK, {}, true},
});

}  // namespace

std::span<const Spelling> PlainSpellings() {
  static const auto spellings = [] {
    std::vector<Spelling> list;
    list.reserve(kPlainOperators.size());
    for (const PlainOperator& plain : kPlainOperators) {
      list.push_back(
          {.op = &plain.op(), .write = WritePlain, .type = plain.onnx_name, .opset = plain.opset});
    }
    return list;
  }();
  return spellings;
}

std::span<const Spelling> ElementwiseSpellings() { return kElementwiseSpellings; }

}  // namespace octavo::onnx
