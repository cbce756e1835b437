// Every rule's results against the reference, and its gradients against finite differences.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>
#include <utility>

#include "gradients/operation.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/rectifier.h"
#include "ops/layers/batch_matmul.h"
#include "ops/layers/convolution.h"
#include "ops/layers/fully_connected.h"
#include "ops/layers/pool.h"
#include "ops/layers/resize.h"
#include "ops/movement/gather.h"
#include "ops/movement/movement.h"
#include "ops/movement/pad.h"
#include "ops/movement/reshape.h"
#include "ops/movement/slice.h"
#include "ops/movement/transpose.h"
#include "ops/recurrent/recurrence.h"
#include "ops/reduction/normalization.h"
#include "ops/reduction/reduction.h"
#include "ops/reduction/softmax.h"
#include "ops/table.h"
#include "support/graph_builder.h"
#include "train/engine.h"

namespace octavo::testing {
namespace {

using ops::Activation;
using ops::Padding;

// Trainable floats from `lowest` to 1, or else the given integers.
struct GradientOperand {
  Shape shape;
  std::vector<int32_t> integers;
  float lowest = -1;
  // The integers are an input, and with `flags` of type bool.
  bool varies = false;
  bool flags = false;
  // The floats are not trained.
  bool is_fixed = false;
};

GradientOperand Reals(const Shape& shape, float lowest = -1) { return {shape, {}, lowest}; }
GradientOperand List(const std::vector<int32_t>& values) { return {{std::ssize(values)}, values}; }

struct GradientCase {
  std::string_view op;
  std::any attributes;
  std::vector<GradientOperand> operands;
  size_t results = 1;
};

std::vector<GradientCase> LayerCases() {
  using ops::Convolution;
  const ops::Window same = {Padding::kSame};
  const ops::Window strided = {Padding::kSame, {2, 3}};
  const ops::Window uneven = {Padding::kExplicit, {2, 1}, {3, 2}, {3, 0}, {1, 2}};
  const GradientOperand image = Reals({2, 7, 6, 4});
  return {
      {"CONV_2D", Convolution{same, Activation::kRelu}, {image, Reals({19, 3, 3, 4}), Reals({19})}},
      {"CONV_2D", Convolution{strided}, {image, Reals({3, 3, 2, 4})}},
      {"CONV_2D", Convolution{strided}, {image, Reals({3, 1, 1, 4})}},
      {"CONV_2D", Convolution{uneven}, {image, Reals({6, 3, 2, 2}), Reals({6})}},
      {"CONV_2D", Convolution{}, {image, Reals({4, 2, 2, 1})}},
      {"DEPTHWISE_CONV_2D",
       Convolution{same, Activation::kRelu6},
       {Reals({1, 5, 4, 19}), Reals({1, 3, 3, 19}), Reals({19})}},
      {"DEPTHWISE_CONV_2D", Convolution{strided}, {image, Reals({1, 5, 5, 4})}},
      {"DEPTHWISE_CONV_2D", Convolution{uneven}, {image, Reals({1, 2, 3, 12}), Reals({12})}},
      {"TRANSPOSE_CONV",
       Convolution{strided, Activation::kRelu},
       {Reals({2, 3, 2, 4}), Reals({3, 3, 2, 4}), Reals({3}), List({2, 6, 6, 3})}},
      {"FULLY_CONNECTED",
       ops::FullyConnected{Activation::kRelu},
       {image, Reals({5, 8}), Reals({5})}},
      {"BATCH_MATMUL", ops::BatchMatMul{}, {Reals({2, 1, 3, 5}), Reals({3, 5, 4})}},
      {"BATCH_MATMUL", ops::BatchMatMul{true, false}, {Reals({2, 5, 3}), Reals({5, 4})}},
      {"BATCH_MATMUL", ops::BatchMatMul{false, true}, {Reals({3, 5}), Reals({2, 4, 5})}},
      {"BATCH_MATMUL", ops::BatchMatMul{true, true}, {Reals({2, 5, 3}), Reals({2, 4, 5})}},
      {"AVERAGE_POOL_2D", ops::Pool{strided, {3, 2}, Activation::kRelu}, {image}},
      {"MAX_POOL_2D", ops::Pool{strided, {3, 4}}, {image}},
      {"RESIZE_BILINEAR", ops::Resize{false, true}, {image, List({9, 4})}},
  };
}

std::vector<GradientCase> ArithmeticCases() {
  const GradientOperand x = Reals({2, 3, 11});
  const GradientOperand row = Reals({11});
  const GradientOperand positive = Reals({2, 3, 11}, 0.4);
  std::vector<GradientCase> cases = {
      {"DIV", ops::Arithmetic{Activation::kRelu}, {row, positive}},
      {"POW", NoAttributes{}, {positive, row}},
      {"ADD_N", NoAttributes{}, {x, x, x}},
      {"GELU", ops::Gelu{false}, {Reals({40}, -4)}},
      {"GELU", ops::Gelu{true}, {Reals({40}, -4)}},
      {"LEAKY_RELU", ops::LeakyRelu{0.2}, {x}},
      {"SOFTMAX", ops::Softmax{1.5}, {x}},
      {"LOG_SOFTMAX", ops::Softmax{}, {x}},
      {"LAYER_NORM", ops::Normalization{}, {x}},
      {"LAYER_NORM", ops::Normalization{0.1}, {x, row, row}},
      {"BATCH_NORM", ops::Normalization{0.1}, {x, row, row, row, Reals({11}, 0.4)}},
  };
  for (const char* op : {"ADD", "SUB", "MUL"}) {
    cases.push_back({op, ops::Arithmetic{Activation::kRelu}, {x, x}});
    cases.push_back({op, ops::Arithmetic{}, {Reals({2, 3, 1}), row}});
  }
  for (const char* op : {"SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM", "PRELU"}) {
    cases.push_back({op, NoAttributes{}, {x, row}});
  }
  for (const char* op :
       {"RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH", "LOGISTIC", "TANH", "EXP",
        "ELU", "ERF", "SOFTPLUS", "ABS", "NEG", "SQUARE", "SIN", "COS", "L2_NORMALIZATION"}) {
    cases.push_back({op, NoAttributes{}, {Reals({2, 19}, -4)}});
  }
  for (const char* op : {"SQRT", "RSQRT", "LOG"}) cases.push_back({op, NoAttributes{}, {positive}});
  for (const char* op : {"MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"}) {
    cases.push_back({op, ops::Reduction{}, {x, List({1})}});
    cases.push_back({op, ops::Reduction{true}, {x, List({0, -1})}});
  }
  return cases;
}

std::vector<GradientCase> MovementCases() {
  const NoAttributes none;
  const GradientOperand x = Reals({1, 4, 2, 4});
  const GradientOperand one = {{}, {1}};
  const GradientOperand margins = {{4, 2}, {0, 0, 1, 2, 1, 0, 0, 1}};
  const GradientOperand blocks = {{2, 2}, {0, 0, 1, 1}};
  const GradientOperand condition = {{4}, {1, 0, 0, 1}, 0, true, true};
  return {
      {"RESHAPE", ops::Reshape{{8, 4}}, {x}},
      {"SQUEEZE", ops::Squeeze{}, {x}},
      {"EXPAND_DIMS", none, {x, one}},
      {"CAST", none, {x}},
      {"TRANSPOSE", none, {x, List({0, 3, 1, 2})}},
      {"CONCATENATION", ops::AlongAxis{2}, {x, Reals({1, 4, 1, 4})}},
      {"PACK", ops::AlongAxis{2}, {x, x}},
      {"SPLIT", none, {one, x}, 2},
      {"SPLIT_V", none, {x, List({1, 3}), one}, 2},
      {"UNPACK", ops::AlongAxis{2}, {x}, 2},
      {"SLICE", none, {x, List({0, 1, 0, 1}), List({1, 2, 2, 3})}},
      {"STRIDED_SLICE", ops::StridedSlice{}, {x, List({0, 3}), List({1, 0}), List({1, -2})}},
      {"REVERSE_V2", none, {x, List({1})}},
      {"GATHER", ops::Gather{1}, {x, List({3, 0, 3})}},
      {"GATHER", ops::Gather{3}, {x, {{3}, {1, 1, 2}, 0, true}}},
      {"GATHER_ND", none, {x, {{2, 2}, {0, 3, 0, 1}}}},
      {"EMBEDDING_LOOKUP", none, {{{3}, {1, 1, 2}, 0, true}, Reals({4, 3})}},
      {"PAD", none, {x, margins}},
      {"PADV2", none, {x, margins, Reals({})}},
      {"MIRROR_PAD", ops::MirrorPad{}, {x, margins}},
      {"TILE", none, {x, List({2, 1, 2, 1})}},
      {"BROADCAST_TO", none, {x, List({3, 4, 2, 4})}},
      {"SELECT", none, {condition, Reals({4, 2}), Reals({4, 2})}},
      {"SELECT_V2", none, {condition, x, Reals({})}},
      {"SPACE_TO_DEPTH", ops::Blocks{2}, {x}},
      {"DEPTH_TO_SPACE", ops::Blocks{2}, {x}},
      {"SPACE_TO_BATCH_ND", none, {x, List({2, 2}), blocks}},
      {"BATCH_TO_SPACE_ND", none, {Reals({4, 2, 2, 1}), List({2, 2}), blocks}},
      {"RESIZE_NEAREST_NEIGHBOR", ops::Resize{}, {x, List({7, 3})}},
  };
}

std::vector<GradientCase> RecurrentCases() {
  using Cell = ops::Recurrence::Cell;
  const auto fixed = [](const Shape& shape) {
    return GradientOperand{.shape = shape, .is_fixed = true};
  };
  std::vector<GradientCase> cases;
  for (const Cell cell : {Cell::kPlain, Cell::kGru, Cell::kLstm}) {
    for (const bool rare : {false, true}) {
      ops::Recurrence layer{.cell = cell,
                            .backwards = rare,
                            .batch_first = rare,
                            .couples_gates = rare,
                            .resets_product = !rare};
      layer.curves[0].kind = rare ? GateFunction::kSoftsign : GateFunction::kLogistic;
      const int64_t rows = 3 * layer.gates();
      std::vector<GradientOperand> operands = {Reals(rare ? Shape{2, 4, 5} : Shape{4, 2, 5}),
                                               fixed({rows, 5}),
                                               fixed({rows, 3}),
                                               fixed({rows}),
                                               fixed({rows}),
                                               List({4, 2}),
                                               Reals({2, 3})};
      if (cell == Cell::kLstm) operands.insert(operands.end(), {Reals({2, 3}), fixed({9})});
      cases.push_back({"RECURRENCE", layer, operands, layer.results()});
    }
  }
  return cases;
}

std::vector<GradientCase> AllGradientCases() {
  std::vector<GradientCase> cases;
  for (const auto& family : {LayerCases(), ArithmeticCases(), MovementCases(), RecurrentCases()}) {
    cases.insert(cases.end(), family.begin(), family.end());
  }
  return cases;
}

class GradientCheck {
 public:
  // With `in_shard`, the first float operand also depends on an input.
  GradientCheck(const GradientCase& example, bool in_shard) {
    std::vector<ValueId> operands;
    for (const GradientOperand& operand : example.operands) {
      if (!operand.integers.empty()) {
        const auto& values = operand.integers;
        const Tensor tensor =
            operand.flags ? GraphBuilder::MakeTensor(
                                operand.shape, std::vector<bool>(values.begin(), values.end()))
                          : GraphBuilder::MakeTensor(operand.shape, values);
        operands.push_back(operand.varies ? builder_.Input(tensor) : builder_.Constant(tensor));
        continue;
      }
      std::vector<float> values(operand.shape.count());
      for (float& value : values)
        value = std::uniform_real_distribution(operand.lowest,
                                               std::max(1.0F, -operand.lowest))(random_);
      operands.push_back(builder_.Constant(operand.shape, values));
      if (operand.is_fixed) continue;
      trainable_.push_back(operands.back());
      if (in_shard && trainable_.size() == 1) {
        operands.back() =
            builder_.Add(OperatorNamed("ADD"), ops::Arithmetic{},
                         {operands.back(), builder_.Input<float>({}, {0})}, DataType::kFloat32);
      }
    }
    builder_.graph.outputs = builder_.Add(OperatorNamed(example.op), example.attributes, operands,
                                          std::vector<TensorType>(example.results));
  }

  void Run() {
    const std::vector<train::Shard> batch = {builder_.inputs()};
    train::Engine engine(builder_.graph, trainable_, batch[0], {});
    const std::vector<Tensor> expected = builder_.Run();
    const double centre = engine.Step(batch, [&](const train::Outcome& outcome) {
      for (size_t index = 0; index < expected.size(); ++index) {
        const auto values = outcome.outputs[index].values<float>();
        for (size_t i = 0; i < values.size(); ++i) {
          EXPECT_NEAR(values[i], expected[index].values<float>()[i], 1e-4) << "element " << i;
          outcome.gradients[index][i] += Weight(index, i);
        }
      }
      return Loss(outcome);
    });

    for (const ValueId id : trainable_) {
      const std::span<float> values = engine.values(id);
      for (size_t i = 0; i < values.size(); i += 1 + random_() % (1 + values.size() / 16)) {
        const float value = values[i];
        const auto slope = [&](float step) {
          values[i] = value + step;
          const double moved =
              engine.Evaluate(batch, [](const auto& outcome) { return Loss(outcome); });
          return (moved - centre) / (std::exchange(values[i], value) - value);
        };
        // Near a kink the two sides differ, and the gradient may be either.
        const double right = slope(2e-3);
        const double left = slope(-2e-3);
        EXPECT_NEAR(engine.gradient(id)[i], (left + right) / 2, std::abs(left - right) / 2 + 5e-3)
            << "value " << id << ", element " << i;
      }
    }
  }

 private:
  static const OpDef& OperatorNamed(std::string_view name) {
    if (const OpDef* op = ops::FindOperator(name)) return *op;
    throw std::invalid_argument(std::string(name));
  }

  static float Weight(size_t output, size_t element) {
    return std::sin(1.0F + output + 2.7F * element);
  }

  static double Loss(const train::Outcome& outcome) {
    double loss = 0;
    for (size_t index = 0; index < outcome.outputs.size(); ++index) {
      const auto values = outcome.outputs[index].values<float>();
      for (size_t i = 0; i < values.size(); ++i) loss += double{Weight(index, i)} * values[i];
    }
    return loss;
  }

  std::mt19937 random_{7};
  GraphBuilder builder_;
  std::vector<ValueId> trainable_;
};

TEST(Gradients, MatchFiniteDifferences) {
  int number = 0;
  for (const GradientCase& example : AllGradientCases()) {
    SCOPED_TRACE(std::string(example.op) + ", case " + std::to_string(number++));
    GradientCheck(example, /*in_shard=*/true).Run();
    GradientCheck(example, /*in_shard=*/false).Run();
  }
}

TEST(Gradients, AllHaveACase) {
  const std::vector<GradientCase> cases = AllGradientCases();
  for (const OpDef* op : ops::AllOperators()) {
    // Finite differences say nothing of what rounds or has state.
    if (op->family == Family::kRanged || op->types.bits == 0) continue;
    EXPECT_EQ(std::ranges::count(cases, op->name, &GradientCase::op) > 0,
              gradients::FindRule(*op) != nullptr)
        << op->name;
  }
}

}  // namespace
}  // namespace octavo::testing
