// One program at many sizes.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <vector>

#include "base/error.h"
#include "ops/control/watch.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/rectifier.h"
#include "ops/layers/convolution.h"
#include "ops/layers/fully_connected.h"
#include "ops/movement/concatenation.h"
#include "ops/movement/gather.h"
#include "ops/movement/repeat.h"
#include "ops/movement/shape.h"
#include "ops/movement/transpose.h"
#include "runtime/compile/program.h"
#include "runtime/runner.h"
#include "support/graph_builder.h"

namespace octavo::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr DataType kReal = DataType::kFloat32;

Tensor Ones(const Shape& shape) {
  return GraphBuilder::MakeTensor<float>(shape, std::vector<float>(shape.count(), 1));
}

// Its result is 72 everywhere for an image of ones.
Graph OpenConvolution() {
  GraphBuilder builder;
  const ValueId image = builder.Input(Ones({1, 3, 3, 8}));
  const ValueId weights = builder.Constant<float>({40, 3, 3, 8}, std::vector<float>(2880, 1));
  builder.Output(builder.Add(ops::kConv2D, ops::Convolution{}, {image, weights}, kReal));
  return WithOpenInputs(builder.graph);
}

void ExpectConvolution(Runner& runner, int64_t height, int64_t width) {
  const Tensor result(runner.Run({{Ones({2, height, width, 8}).view()}})[0]);
  EXPECT_EQ(result.shape(), Shape({2, height - 2, width - 2, 40}));
  EXPECT_THAT(Values<float>(result), Each(72));
}

TEST(Reshape, PacksEachFormOnce) {
  const auto program = Compile(OpenConvolution(), {});
  Runner runner(program, 1);
  // Too small for Winograd's method, and then large enough.
  ExpectConvolution(runner, 3, 4);
  const uint64_t direct = program->packer().bytes();
  ExpectConvolution(runner, 9, 9);
  const uint64_t both = program->packer().bytes();
  EXPECT_GT(direct, 0U);
  EXPECT_GT(both, direct);

  Runner other(program, 2);
  for (int64_t size = 3; size < 30; ++size) {
    ExpectConvolution(runner, size, 33 - size);
    ExpectConvolution(other, 33 - size, size);
  }
  EXPECT_EQ(program->packer().bytes(), both);
}

TEST(Reshape, ProgramsOfOneModelShareTheirWeights) {
  const auto store = std::make_shared<WeightStore>();
  const auto first = Compile(OpenConvolution(), {}, store);
  const auto second = Compile(OpenConvolution(), {}, store);
  for (const auto& program : {first, second}) {
    Runner runner(program, 1);
    ExpectConvolution(runner, 3, 3);
  }
  // Panels are padded to whole vectors.
  EXPECT_GE(first->packer().bytes() - second->packer().bytes(), 2880 * sizeof(float));
}

TEST(Reshape, RefusesSizesThatANodeCannotTakeAndGoesOn) {
  Runner runner(OpenConvolution(), {});
  ExpectConvolution(runner, 5, 5);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { ExpectConvolution(runner, 2, 5); },
                ThrowsMessage<Error>(HasSubstr("(CONV_2D): the filter spans 3 cells")));
  }
  ExpectConvolution(runner, 5, 5);
}

TEST(Reshape, RefusesAnotherFixedSize) {
  GraphBuilder builder;
  builder.Output(builder.Add(ops::kRelu, NoAttributes{}, {builder.Input(Ones({2}))}, kReal));
  Runner runner(builder.graph, {});
  EXPECT_THAT([&] { runner.Run({{Ones({3}).view()}}); },
              ThrowsMessage<Error>(HasSubstr("must have shape [2], not [3]")));
}

TEST(Reshape, ShapeArithmeticTakesNoStep) {
  GraphBuilder builder;
  const ValueId x = builder.Input(Ones({1, 1}));
  const ValueId shape = builder.Add(ops::kShape, NoAttributes{}, {x}, DataType::kInt32);
  const ValueId larger =
      builder.Add(ops::kAdd, ops::Arithmetic{}, {shape, builder.Constant<int32_t>({2}, {1, 2})},
                  DataType::kInt32);
  builder.Output(
      builder.Add(ops::kFill, NoAttributes{}, {larger, builder.Constant<float>({}, {7})}, kReal));
  const auto program = Compile(WithOpenInputs(builder.graph), {});
  EXPECT_EQ(program->steps().size(), 1U);
  EXPECT_EQ(program->stages().size(), 1U);
  Runner runner(program, 1);
  EXPECT_EQ(runner.Run({{Ones({0, 5}).view()}})[0].shape, Shape({1, 7}));
  EXPECT_EQ(runner.Run({{Ones({3, 1}).view()}})[0].shape, Shape({4, 3}));
}

// The arena grows in the middle of a run, while an earlier result is still needed.
TEST(Reshape, ASizeFromDataKeepsEarlierResults) {
  GraphBuilder builder;
  const ValueId x = builder.Input<float>({2}, {-1, 5});
  const ValueId count = builder.Input<int32_t>({1}, {0});
  const ValueId early = builder.Add(ops::kRelu, NoAttributes{}, {x}, kReal);
  const ValueId twice = builder.Add(ops::kAdd, ops::Arithmetic{}, {count, count}, DataType::kInt32);
  const ValueId late =
      builder.Add(ops::kFill, NoAttributes{}, {twice, builder.Constant<float>({}, {7})}, kReal);
  builder.Output(builder.Add(ops::kConcatenation, ops::AlongAxis{}, {late, early}, kReal));
  Runner runner(builder.graph, {});
  for (const int32_t size : {0, 3, 100'000, 3, 3, 1'000'000, 0}) {
    const Tensor given = GraphBuilder::MakeTensor<int32_t>({1}, {size});
    std::vector<float> expected(size_t{2} * size, 7);
    expected.insert(expected.end(), {0, 5});
    EXPECT_EQ(Values<float>(Tensor(runner.Run({{builder.inputs()[0], given.view()}})[0])),
              expected);
  }
}

TEST(Reshape, ResultsThatPassThroughMayBeSwapped) {
  GraphBuilder builder;
  const ValueId a = builder.Input<float>({1}, {1});
  const ValueId b = builder.Input<float>({2}, {2, 3});
  builder.Output(b);
  builder.Output(a);
  Runner runner(WithOpenInputs(builder.graph), {});
  const std::span<const TensorView> results = runner.Run(runner.Run(builder.inputs()));
  EXPECT_THAT(Values<float>(Tensor(results[0])), ElementsAre(1));
  EXPECT_THAT(Values<float>(Tensor(results[1])), ElementsAre(2, 3));
}

TEST(Watch, SeesTensorsThatWouldBeFusedAway) {
  GraphBuilder builder;
  const ValueId x = builder.Input<float>({1, 2}, {1, 2});
  const ValueId sums = builder.Add(ops::kFullyConnected, ops::FullyConnected{},
                                   {x, builder.Constant<float>({2, 2}, {1, 1, -1, -1})}, kReal);
  builder.Output(builder.Add(ops::kRelu, NoAttributes{}, {sums}, kReal));
  ops::AddWatches(builder.graph, {{sums, x}});
  std::vector<std::vector<float>> seen(2);
  Runner runner(builder.graph, {});
  const Tensor result(runner.Run(builder.inputs(), [&](size_t tag, const TensorView& tensor) {
    seen[tag] = Values<float>(Tensor(tensor));
  })[0]);
  EXPECT_THAT(seen, ElementsAre(ElementsAre(3, -3), ElementsAre(1, 2)));
  EXPECT_THAT(Values<float>(result), ElementsAre(3, 0));
}

TEST(TiedTable, IsLookedUpInTheLayersPanels) {
  constexpr int32_t kRows = 4099;
  constexpr int64_t kDepth = 65;
  std::vector<float> numbers(kRows * kDepth);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  GraphBuilder builder;
  const std::vector<int32_t> rows = {0, 17, kRows - 1, -2};
  const ValueId found = builder.Add(
      ops::kGather, ops::Gather{.from_back = true},
      {builder.Constant<float>({kRows, kDepth}, numbers), builder.Input<int32_t>({4}, rows)},
      kReal);
  builder.Output(found);
  builder.Output(builder.Add(ops::kFullyConnected, ops::FullyConnected{},
                             {found, builder.Constant<float>({kRows, kDepth}, numbers)}, kReal));
  for (const std::string& kernels : AvailableKernels()) {
    Runner runner(builder.graph, {.kernels = kernels});
    EXPECT_EQ(runner.Profile(builder.inputs())[0].kernel,
              kernels == "reference" ? "reference" : "tied table");
    EXPECT_EQ(Values<float>(Tensor(runner.Run(builder.inputs())[0])),
              Values<float>(builder.Run()[0]));
    const Tensor outside = GraphBuilder::MakeTensor<int32_t>({4}, {0, 0, kRows, 0});
    EXPECT_THAT([&] { runner.Run({{outside.view()}}); },
                ThrowsMessage<Error>(HasSubstr("out of range")));
  }
}

TEST(RevocableBytes, WeightsComeBackFromTheirPacking) {
  constexpr int64_t kDepth = 300;
  constexpr int64_t kChannels = 77;
  std::vector<float> numbers(kDepth * kChannels);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  std::vector<std::byte> stored(5, std::byte{9});
  const auto numbers_bytes = std::as_bytes(std::span(numbers));
  stored.insert(stored.end(), numbers_bytes.begin(), numbers_bytes.end());
  stored.push_back(std::byte{8});

  SharedBytes file = SharedBytes::AsSource(SharedBytes(stored));
  GraphBuilder builder;
  const ValueId weights =
      builder.graph.Add({.type = {kReal, {kDepth, kChannels}},
                         .data = file.Slice(5, numbers_bytes.size()).Extracted(4)});
  file = std::move(file).Reassembled();
  const ValueId turned = builder.Add(ops::kTranspose, NoAttributes{},
                                     {weights, builder.Constant<int32_t>({2}, {1, 0})}, kReal);
  builder.Output(builder.Add(ops::kFullyConnected, ops::FullyConnected{},
                             {builder.Input(Ones({1, kDepth})), turned}, kReal));
  const std::vector<float> sums =
      Values<float>(Tensor(Runner(builder.graph, {}).Run(builder.inputs())[0]));
  EXPECT_EQ(sums[1] - sums[0], kDepth);

  // Each loan of revoked bytes is a new copy.
  const SharedBytes& revoked = builder.graph.values[weights].data.value();
  EXPECT_NE(revoked.Borrow().data(), revoked.Borrow().data());
  EXPECT_TRUE(std::ranges::equal(file.Borrow().span(), stored));
  EXPECT_TRUE(std::ranges::equal(revoked.span(), numbers_bytes));
  EXPECT_EQ(revoked.Borrow().data(), revoked.data());
}

}  // namespace
}  // namespace octavo::testing
