// Every family of fast kernels against the reference loops, on each instruction set that runs here.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "kernels/random_graph.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary.h"
#include "ops/elementwise/conversion.h"
#include "ops/elementwise/rectifier.h"
#include "ops/layers/batch_matmul.h"
#include "ops/layers/convolution.h"
#include "ops/layers/fully_connected.h"
#include "ops/layers/pool.h"
#include "ops/layers/resize.h"
#include "ops/layers/transposed_convolution.h"
#include "ops/movement/gather.h"
#include "ops/movement/pad.h"
#include "ops/movement/transpose.h"
#include "ops/recurrent/lstm_cell.h"
#include "ops/reduction/normalization.h"
#include "ops/reduction/ranking.h"
#include "ops/reduction/reduction.h"
#include "ops/reduction/softmax.h"

namespace octavo::testing {
namespace {

DataType AnyType(RandomGraph& random) {
  return random.Pick({kInt8, kInt8, kUint8, kInt16, kFloat});
}

bool Runs(std::string_view set) { return std::ranges::count(AvailableKernels(), set) > 0; }

ops::Window AnyWindow(RandomGraph& random, int64_t most_dilation) {
  return {ops::Padding::kSame,
          {random.Between(1, 3), random.Between(1, 2)},
          {random.Between(1, most_dilation), random.Between(1, most_dilation)}};
}

void PadExplicitly(RandomGraph& random, ops::Window& window, int64_t most) {
  window.padding = ops::Padding::kExplicit;
  window.pad_before = {random.Between(0, most), random.Between(0, most)};
  window.pad_after = {random.Between(0, most), random.Between(0, most)};
  window.round_up = random.OneIn(3);
}

ValueId AddBinary(RandomGraph& random, const OpDef& op, ValueId a, ValueId b) {
  const DataType dtype = random.type(a).dtype;
  const ops::Arithmetic arithmetic{random.AnyActivation(), !random.OneIn(4)};
  return random.Add(op, arithmetic, {a, b}, dtype,
                    random.AnyQuantization(dtype, random.Scale(0.02, 0.2)));
}

TEST(Kernels, Convolution) {
  const auto used = ExpectKernelsMatchReference(200, [](RandomGraph& random) {
    const int64_t groups = random.OneIn(5) ? random.Between(2, 3) : 1;
    const int64_t depth = random.Pick<int64_t>({1, 3, 16, random.Between(2, 40)});
    const int64_t height = random.Between(1, 4);
    const int64_t width = random.Between(1, 4);
    ops::Convolution convolution{AnyWindow(random, 2), random.AnyActivation()};
    if (random.OneIn(2)) convolution.window.padding = ops::Padding::kValid;
    if (random.OneIn(3)) PadExplicitly(random, convolution.window, 4);
    const Shape shape = {random.Between(1, 2), 2 * height + random.Between(-1, 9),
                         2 * width + random.Between(-1, 9), groups * depth};
    const ValueId image = random.AnyInput(AnyType(random), shape);
    random.Output(AddLayer(random, ops::kConv2D, convolution, image,
                           {groups * random.Between(1, 70 / groups), height, width, depth}));
  });
  EXPECT_TRUE(used.contains("float product") && used.contains("word product"));
  EXPECT_EQ(used.contains("byte product"), AvailableKernels().front() != "portable");
  EXPECT_EQ(used.contains("shuffled byte product"), Runs("avx2"));
}

TEST(Kernels, ConvolutionWithFewChannels) {
  ExpectKernelsMatchReference(90, [](RandomGraph& random) {
    const int64_t depth = random.Pick<int64_t>({1, 1, 2, 7});
    const int64_t channels = random.Pick<int64_t>({1, 1, 2, 3, 8});
    const int64_t height = random.Between(1, 3);
    const int64_t width = random.Between(3, 20);
    ops::Convolution convolution{AnyWindow(random, 1), random.AnyActivation()};
    if (random.OneIn(2)) PadExplicitly(random, convolution.window, 4);
    const ValueId image = random.AnyInput(
        AnyType(random),
        {random.Between(1, 2), random.Between(3, 5), random.Between(20, 150), depth});
    random.Output(
        depth == 1 && random.OneIn(2)
            ? AddLayer(random, ops::kDepthwiseConv2D, convolution, image,
                       {1, height, width, channels})
            : AddLayer(random, ops::kConv2D, convolution, image, {channels, height, width, depth}));
  });
}

TEST(Kernels, ShortMoves) {
  const auto used = ExpectKernelsMatchReference(150, [](RandomGraph& random) {
    Shape shape = {random.Between(1, 3), random.Between(60, 700), random.Between(1, 5),
                   random.Between(1, 3)};
    if (random.OneIn(2)) std::swap(shape[1], shape[2]);
    if (random.OneIn(3)) shape = {2, random.Between(30, 90), random.Between(1, 50), 1};
    const ValueId x = random.AnyInput(AnyType(random), shape);
    const auto output = [&](const OpDef& op, const std::any& attributes,
                            const std::vector<int64_t>& list) {
      const ValueId listed = Indices(random, {std::ssize(list)}, list);
      random.Output(random.Add(op, attributes, {x, listed}, random.type(x).dtype,
                               random.type(x).quantization));
    };
    std::vector<int64_t> order = {0, 1, 2, 3};
    for (int i = 0; i < 3; ++i) std::swap(order[i], order[random.Between(i, 3)]);
    output(ops::kTranspose, NoAttributes{}, order);
    output(ops::kTranspose, NoAttributes{}, {0, 2, 1, 3});
    const int64_t axis = random.Between(2, 3);
    std::vector<int64_t> indices(random.Between(1, 40));
    for (int64_t& index : indices) index = random.Between(0, shape[axis] - 1);
    output(ops::kGather, ops::Gather{axis}, indices);
  });
  EXPECT_TRUE(used.contains("TRANSPOSE") && used.contains("GATHER"));
}

TEST(Kernels, Requantization) {
  const auto used = ExpectKernelsMatchReference(40, [](RandomGraph& random) {
    const ValueId input =
        random.AnyInput(random.Pick({kInt8, kUint8, kInt16}), {random.Between(1, 999)});
    const DataType to = random.Pick({kInt8, kUint8, kInt16});
    random.Output(random.Add(ops::kQuantize, NoAttributes{}, {input}, to,
                             random.AnyQuantization(to, random.Scale(0.01, 0.1))));
  });
  EXPECT_TRUE(used.contains("quantized elementwise") && used.contains("chain"));
}

TEST(Kernels, Winograd) {
  const auto used = ExpectKernelsMatchReference(50, [](RandomGraph& random) {
    const int64_t depth = random.Between(8, 36);
    ops::Convolution convolution{.activation = random.AnyActivation()};
    if (!random.OneIn(3)) convolution.window.padding = ops::Padding::kSame;
    if (random.OneIn(3)) PadExplicitly(random, convolution.window, 2);
    const Shape shape = {random.Between(1, 2), random.Between(6, 15), random.Between(6, 15), depth};
    const ValueId image = random.AnyInput(random.Pick({kInt8, kUint8, kFloat}), shape);
    random.Output(
        AddLayer(random, ops::kConv2D, convolution, image, {random.Between(8, 70), 3, 3, depth}));
  });
  EXPECT_TRUE(used.contains("float Winograd"));
  EXPECT_TRUE(used.contains("word Winograd") || !Runs("portable"));
}

TEST(Kernels, Depthwise) {
  const auto used = ExpectKernelsMatchReference(200, [](RandomGraph& random) {
    const int64_t channels = random.Pick<int64_t>({8, 24, 32, random.Between(1, 80)});
    const bool three = !random.OneIn(3);
    ops::Convolution convolution{AnyWindow(random, 3), random.AnyActivation()};
    if (!random.OneIn(3)) convolution.window = {ops::Padding::kSame, {1, random.Between(1, 2)}};
    const Shape shape = {random.Between(1, 2), random.Between(1, 20), random.Between(1, 20),
                         channels};
    const ValueId image = random.AnyInput(AnyType(random), shape);
    const Shape filter = {1, three ? 3 : random.Between(1, 5), three ? 3 : random.Between(1, 5),
                          channels * (random.OneIn(8) ? 3 : 1)};
    random.Output(AddLayer(random, ops::kDepthwiseConv2D, convolution, image, filter));
  });
  EXPECT_TRUE(used.contains("float depthwise") && used.contains("word depthwise"));
}

TEST(Kernels, FullyConnected) {
  const auto used = ExpectKernelsMatchReference(120, [](RandomGraph& random) {
    const DataType dtype = AnyType(random);
    // The longest overflow 32 bits on int16.
    const int64_t depth =
        random.OneIn(4) && dtype != kFloat ? random.Between(1000, 2500) : random.Between(1, 100);
    const int64_t rows = random.Pick<int64_t>({1, random.Between(2, depth < 100 ? 130 : 14)});
    const ValueId input = random.AnyInput(dtype, {rows, depth});
    random.Output(AddLayer(random, ops::kFullyConnected,
                           ops::FullyConnected{random.AnyActivation()}, input,
                           {random.Between(1, 80), depth}));
    if (random.rounding == Rounding::kHalfEven &&
        kEightBit.contains(random.graph.values.back().type.dtype) && random.OneIn(3)) {
      random.graph.values.back().type = {DataType::kInt32};
    }
  });
  EXPECT_FALSE(used.contains("reference"));
}

TEST(Kernels, TransposedConvolution) {
  const auto used = ExpectKernelsMatchReference(60, [](RandomGraph& random) {
    const Shape shape = {random.Between(1, 2), random.Between(1, 6), random.Between(1, 6), 10};
    const Shape filter = {random.Between(1, 20), random.Between(1, 5), random.Between(1, 5), 10};
    ops::Convolution convolution{AnyWindow(random, 1), random.AnyActivation()};
    if (random.OneIn(2)) convolution.window.padding = ops::Padding::kValid;
    const auto size = [&](int axis) {
      const int64_t stride = convolution.window.stride[axis - 1];
      const bool same = convolution.window.padding == ops::Padding::kSame;
      return (shape[axis] - 1) * stride + (same ? 1 : filter[axis]) + random.Between(0, stride - 1);
    };
    const ValueId result = Indices(random, {4}, {shape[0], size(1), size(2), filter[0]});
    const ValueId image = random.AnyInput(AnyType(random), shape);
    random.Output(AddLayer(random, ops::kTransposeConv, convolution, image, filter));
    random.graph.nodes.back().inputs.push_back(result);
  });
  EXPECT_TRUE(used.contains("TRANSPOSE_CONV"));
}

TEST(Kernels, MatrixProduct) {
  const auto used = ExpectKernelsMatchReference(150, [](RandomGraph& random) {
    const DataType dtype = AnyType(random);
    const ops::BatchMatMul product{random.OneIn(3), random.OneIn(2)};
    const int64_t depth = random.Between(1, dtype != kFloat && random.OneIn(4) ? 600 : 40);
    const DataType result = random.MayGiveReals(dtype);
    const auto operand = [&](DataType type, bool depth_first, bool constant) {
      Shape shape = constant ? Shape{} : Shape{random.Pick({1, 2}), random.Pick({1, 3})};
      const int64_t lines = random.Between(1, 70);
      shape.push_back(depth_first ? depth : lines);
      shape.push_back(depth_first ? lines : depth);
      if (!constant) return random.AnyInput(type, shape);
      const Tensor elements = random.Elements(type, shape);
      return random.Constant(elements, random.AnyQuantization(type, 0.03F));
    };
    const bool mixes = dtype == kInt16 || result != dtype;
    const ValueId left = operand(dtype, product.transpose_left, false);
    const ValueId right = operand(mixes ? random.Pick({kInt8, kInt16}) : dtype,
                                  !product.transpose_right, random.OneIn(3));
    random.Output(random.Add(ops::kBatchMatMul, product, {left, right}, result,
                             random.AnyQuantization(result, random.Scale(0.5, 4))));
  });
  EXPECT_TRUE(used.contains("BATCH_MATMUL") && used.contains("FULLY_CONNECTED"));
  EXPECT_FALSE(used.contains("reference"));
}

TEST(Kernels, LayerWithPadBeforeAndElementwiseAfter) {
  const auto used = ExpectKernelsMatchReference(40, [](RandomGraph& random) {
    DataType dtype = AnyType(random);
    const Shape shape = {random.Between(1, 2), random.Between(3, 9), random.Between(3, 9), 12};
    const std::vector<int64_t> pads = {0,
                                       0,
                                       random.Between(0, 4),
                                       random.Between(0, 4),
                                       random.Between(0, 4),
                                       random.Between(0, 4),
                                       0,
                                       0};
    const ValueId image = random.AnyInput(dtype, shape);
    const ValueId padded =
        random.Add(ops::kPad, NoAttributes{}, {image, Indices(random, {4, 2}, pads)}, dtype,
                   random.type(image).quantization);
    const int64_t channels = random.Pick<int64_t>({9, 200});
    const int64_t size = random.Pick<int64_t>({1, 3});
    const ValueId layer =
        AddLayer(random, ops::kConv2D, ops::Convolution{}, padded, {channels, size, size, 12});
    dtype = random.type(layer).dtype;
    const ValueId bypass =
        random.AnyInput(dtype, {shape[0], shape[1] + pads[2] + pads[3] - size + 1,
                                shape[2] + pads[4] + pads[5] - size + 1, channels});
    const ValueId difference = AddBinary(random, ops::kSub, bypass, layer);
    random.Output(random.Add(ops::kRelu, NoAttributes{}, {difference}, dtype,
                             random.AnyQuantization(dtype, 0.05F)));
  });
  EXPECT_TRUE(used.contains("PAD+CONV_2D+SUB+RELU"));
}

TEST(Kernels, BroadcastArithmetic) {
  const auto used = ExpectKernelsMatchReference(250, [](RandomGraph& random) {
    Shape a;
    Shape b;
    const bool same = random.OneIn(3);
    for (int64_t axis = random.Between(1, 4); axis > 0; --axis) {
      const int64_t size = random.Between(1, axis == 1 ? 90 : 14);
      a.push_back(!same && random.OneIn(4) ? 1 : size);
      b.push_back(!same && random.OneIn(2) ? 1 : size);
    }
    const DataType dtype = AnyType(random);
    const ValueId first = random.AnyInput(dtype, a);
    const ValueId second = random.AnyInput(dtype, b);
    if (dtype == kFloat && random.OneIn(2)) {
      const OpDef* op = random.Pick({&ops::kMinimum, &ops::kMaximum, &ops::kSquaredDifference});
      return random.Output(random.Add(*op, NoAttributes{}, {first, second}, dtype));
    }
    const OpDef* last = dtype == kFloat ? &ops::kDiv : &ops::kAdd;
    random.Output(
        AddBinary(random, *random.Pick({&ops::kAdd, &ops::kSub, &ops::kMul, last}), first, second));
  });
  EXPECT_TRUE(used.contains("weighted sum") && used.contains("quantized elementwise") &&
              used.contains("chain"));
}

TEST(Kernels, PowerOfTwoSums) {
  const auto used = ExpectKernelsMatchReference(20, [](RandomGraph& random) {
    const auto scale = [](int64_t exponent) {
      return Quantization::PerTensor(std::ldexp(1.0F, static_cast<int>(exponent)), 0);
    };
    const ValueId a = random.Input(random.Elements(kInt16, {77}), scale(-8));
    const ValueId b = random.Input(random.Elements(kInt16, {77}), scale(-random.Between(8, 26)));
    random.Output(random.Add(ops::kSub, ops::Arithmetic{}, {a, b}, kInt16, scale(-8)));
    random.Output(random.Add(ops::kAdd, ops::Arithmetic{}, {b, a}, kInt16, scale(-8)));
  });
  EXPECT_TRUE(used.contains("quantized elementwise"));
}

TEST(Kernels, TablesAndConversions) {
  const auto used = ExpectKernelsMatchReference(80, [](RandomGraph& random) {
    const DataType from = random.Pick({kInt8, kUint8, kInt16});
    const DataType to = random.Pick({kInt8, kUint8, kInt16});
    const ValueId input = random.AnyInput(from, {random.Between(1, 6000)});
    const ValueId scalar =
        random.Constant(random.Elements(from, {}), random.type(input).quantization);
    const ValueId scaled = AddBinary(random, ops::kSub, scalar, input);
    const ValueId real = random.Add(ops::kDequantize, NoAttributes{}, {scaled}, kFloat);
    if (random.OneIn(2)) random.Output(real);
    // Half the steps of this scale are ties.
    const float scale = random.type(scaled).quantization.scale() * (to == kInt16 ? 512 : 2);
    random.Output(
        random.Add(ops::kQuantize, NoAttributes{}, {real}, to, random.AnyQuantization(to, scale)));
  });
  EXPECT_TRUE(used.contains("SUB+DEQUANTIZE+QUANTIZE") && used.contains("chain"));
}

Shape AnyImageShape(RandomGraph& random) {
  return {random.Between(1, 2), random.Between(1, 14), random.Between(1, 14),
          random.Between(1, 80)};
}

TEST(Kernels, Pools) {
  const auto used = ExpectKernelsMatchReference(100, [](RandomGraph& random) {
    const DataType dtype = AnyType(random);
    const Shape shape = AnyImageShape(random);
    const ValueId image = random.AnyInput(dtype, shape);
    ops::Pool pool{
        AnyWindow(random, 1), {random.Between(1, 7), random.Between(1, 7)}, random.AnyActivation()};
    if (pool.filter[0] <= shape[1] && pool.filter[1] <= shape[2]) {
      PadExplicitly(random, pool.window, std::ranges::min(pool.filter) - 1);
    }
    for (const OpDef* op : {&ops::kAveragePool2D, &ops::kMaxPool2D}) {
      random.Output(random.Add(*op, pool, {image}, dtype, random.type(image).quantization));
    }
  });
  EXPECT_FALSE(used.contains("reference"));
}

TEST(Kernels, Reductions) {
  const auto used = ExpectKernelsMatchReference(100, [](RandomGraph& random) {
    const DataType dtype = AnyType(random);
    const ValueId image = random.AnyInput(dtype, AnyImageShape(random));
    const ValueId axes = Indices(random, {2}, {random.Between(0, 2), random.Between(1, 2)});
    random.Output(random.Add(ops::kMean, ops::Reduction{}, {image, axes}, dtype,
                             random.AnyQuantization(dtype, random.Scale(0.005, 0.1))));
    for (const OpDef* op : {&ops::kSum, &ops::kReduceMax}) {
      random.Output(
          random.Add(*op, ops::Reduction{}, {image, axes}, dtype, random.type(image).quantization));
    }
    const ValueId axis = Indices(random, {}, {random.Pick({-1, -1, 0, 1, 2})});
    random.Output(random.Add(ops::kArgMax, NoAttributes{}, {image, axis}, DataType::kInt64));
    random.Output(random.Add(ops::kArgMin, NoAttributes{}, {image, axis}, DataType::kInt32));
  });
  EXPECT_TRUE(used.contains("SUM") && used.contains("REDUCE_MAX"));
  EXPECT_TRUE(used.contains("MEAN") && used.contains("ARG_MAX") && used.contains("ARG_MIN"));
}

// The results are quantized finely, which shows that the floats have the same bits.
TEST(Kernels, NormalizedRows) {
  const auto used = ExpectKernelsMatchReference(60, [](RandomGraph& random) {
    const int64_t length = random.Between(1, 70);
    const DataType dtype = random.rounding == Rounding::kHalfEven ? kInt8 : kFloat;
    const ValueId rows = random.AnyInput(dtype, {random.Between(1, 200), length});
    const auto term = [&] {
      return random.OneIn(3) ? kAbsent : random.Constant(random.Elements(kFloat, {length}));
    };
    const auto output = [&](const OpDef& op, const std::any& attributes,
                            const std::vector<ValueId>& operands) {
      const Quantization fine = Quantization::PerTensor(0x1p-17F, 0);
      if (dtype == kInt8) return random.Output(random.Add(op, attributes, operands, kInt16, fine));
      const ValueId reals = random.Add(op, attributes, operands, kFloat);
      random.Output(random.Add(ops::kQuantize, NoAttributes{}, {reals}, kInt16, fine));
    };
    output(ops::kSoftmax, ops::Softmax{random.Scale(0.1, 9)}, {rows});
    output(ops::kLayerNorm, ops::Normalization{}, {rows, term(), term()});
  });
  EXPECT_FALSE(used.contains("reference"));
}

// These too are quantized finely. The lengths lie on both sides of kLongestFloatSum.
TEST(Kernels, LongSums) {
  const auto used = ExpectKernelsMatchReference(8, [](RandomGraph& random) {
    const int64_t length = random.Pick<int64_t>({4096, 4097, 9001});
    const auto output = [&](ValueId reals, float step) {
      random.Output(random.Add(ops::kQuantize, NoAttributes{}, {reals}, kInt16,
                               Quantization::PerTensor(step, 0)));
    };
    const ValueId image = random.AnyInput(kFloat, {1, 1, length, random.Pick({16, 21, 259})});
    output(random.Add(ops::kMean, ops::Reduction{}, {image, Indices(random, {1}, {2})}, kFloat),
           0x1p-22F);
    output(random.Add(ops::kAveragePool2D, ops::Pool{{}, {1, length}}, {image}, kFloat), 0x1p-22F);
    const ValueId rows = random.AnyInput(kFloat, {2, length});
    output(random.Add(ops::kSoftmax, ops::Softmax{}, {rows}, kFloat), 0x1p-28F);
    output(random.Add(ops::kLayerNorm, ops::Normalization{}, {rows}, kFloat), 0x1p-17F);
  });
  EXPECT_TRUE(used.contains("pool") && used.contains("float rows"));
  EXPECT_FALSE(used.contains("reference"));
}

TEST(Kernels, BilinearResize) {
  const auto used = ExpectKernelsMatchReference(80, [](RandomGraph& random) {
    const DataType dtype = random.Pick({kInt8, kUint8, kFloat});
    const ValueId image = random.AnyInput(dtype, AnyImageShape(random));
    const ValueId size = Indices(random, {2}, {random.Between(1, 24), random.Between(1, 24)});
    const auto resize = random.Pick<ops::Resize>({{}, {true, false}, {false, true}});
    random.Output(random.Add(ops::kResizeBilinear, resize, {image, size}, dtype,
                             random.type(image).quantization));
  });
  EXPECT_FALSE(used.contains("reference"));
}

TEST(Kernels, FloatLstm) {
  namespace lstm_cell = ops::lstm_cell;
  const auto used = ExpectKernelsMatchReference(20, [](RandomGraph& random) {
    const ops::Lstm lstm{.cell_clip = random.Pick({0.0F, 0.7F}), .time_major = random.OneIn(2)};
    const Shape sequence = {random.Between(1, 4), random.Between(1, 4), random.Between(1, 20)};
    const int64_t cells = random.Between(1, 30);
    std::vector<ValueId> operands(lstm_cell::kCellState + 1, kAbsent);
    operands[lstm_cell::kSequence] = random.AnyInput(kFloat, sequence);
    const auto fill = [&](size_t operand, const Shape& shape) {
      operands[operand] = random.Constant(random.Elements(kFloat, shape));
    };
    for (size_t gate = 0; gate < lstm_cell::kGateCount; ++gate) {
      fill(lstm_cell::InputWeights(gate), {cells, sequence.back()});
      fill(lstm_cell::RecurrentWeights(gate), {cells, cells});
      fill(lstm_cell::GateBias(gate), {cells});
    }
    for (const size_t state : {lstm_cell::kOutputState, lstm_cell::kCellState}) {
      operands[state] = random.State({kFloat, {sequence[lstm.time_major ? 1 : 0], cells}});
    }
    random.Output(random.Add(ops::kUnidirectionalSequenceLstm, lstm, operands, kFloat));
  });
  EXPECT_TRUE(used.contains("float product"));
}

}  // namespace
}  // namespace octavo::testing
