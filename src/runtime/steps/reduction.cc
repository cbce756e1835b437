// Operators that combine the values along neighbouring axes.

#include "ops/reduction/reduction.h"

#include <algorithm>
#include <bitset>

#include "base/arithmetic.h"
#include "numerics/repeatable.h"
#include "ops/elementwise/activation.h"
#include "ops/reduction/ranking.h"
#include "runtime/steps/parallel.h"
#include "runtime/steps/steps.h"
#include "runtime/steps/stored.h"

namespace octavo {
namespace {

// A tensor as [outer, reduced, inner].
struct Extents {
  int64_t outer = 1;
  int64_t reduced = 1;
  int64_t inner = 1;
};

// Nothing if a kept axis lies between two reduced ones.
std::optional<Extents> FindExtents(const Workspace& workspace, const Node& node) {
  const Shape& shape = workspace.type(node.inputs[0]).shape;
  if (shape.rank() == 0) return std::nullopt;
  std::bitset<Shape::kMaxRank> reduced;
  for (const int64_t axis : workspace.Integers(node.inputs[1])) {
    reduced.set(ResolveAxis(axis, shape.rank()));
  }
  Extents extents;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (reduced[axis] && extents.inner > 1 && shape[axis] > 1) return std::nullopt;
    (reduced[axis]         ? extents.reduced
     : extents.reduced > 1 ? extents.inner
                           : extents.outer) *= shape[axis];
  }
  return extents;
}

}  // namespace

std::unique_ptr<Task> MeanTask(const Workspace& workspace, const Node& node) {
  const TensorType& input = workspace.type(node.inputs[0]);
  const TensorType& result = workspace.type(node.outputs[0]);
  const kernels::KernelSet& kernels = workspace.kernels();
  const std::optional<Extents> extents = FindExtents(workspace, node);
  // The kernels work across the kept channels.
  if (!extents || extents->inner < kernels.lanes) return nullptr;
  const int64_t channels = extents->inner;
  const int64_t count = extents->reduced;
  const auto patch_at = [=, bytes = SizeOf(input.dtype)](const std::byte* data, int64_t index) {
    return kernels::Patch{data + index * count * channels * bytes, 1, count, 0, channels, channels};
  };
  Units units{extents->outer, static_cast<double>(input.shape.count()) / 6};

  if (input.dtype == DataType::kFloat32 && count <= kLongestFloatSum) {
    const auto divisor = static_cast<float>(node.op == &ops::kMean ? count : 1);
    return MakeParallelTask(workspace, node, "pool", units, [=, &kernels](const Portion& portion) {
      for (int64_t index = portion.begin; index < portion.end; ++index) {
        kernels.pooling.sum_columns(patch_at(portion.input, index), divisor,
                                    reinterpret_cast<float*>(portion.output) + index * channels);
      }
    });
  }
  if (node.op != &ops::kMean) return nullptr;
  if (input.dtype == DataType::kFloat32) {
    return MakeParallelTask(workspace, node, "pool", units, [=, &kernels](const Portion& portion) {
      const Bounds<float> all = ops::RealBounds(ops::Activation::kNone);
      for (int64_t index = portion.begin; index < portion.end; ++index) {
        kernels.pooling.average_floats(patch_at(portion.input, index), all.lowest, all.highest,
                                       reinterpret_cast<float*>(portion.output) + index * channels);
      }
    });
  }

  if (!kQuantized.contains(input.dtype) || 2 * count * LargestStep(input) > INT32_MAX)
    return nullptr;
  const Multiplier multiplier = ops::ScaleMean(input, result, count);
  const auto initial = static_cast<int32_t>(-count * input.quantization.zero_point());
  const int64_t zero_point = result.quantization.zero_point();
  units.scratch_bytes = channels * sizeof(int32_t);
  return MakeParallelTask(
      workspace, node, "pool", units, [=, &kernels, dtype = input.dtype](const Portion& portion) {
        auto* sums = reinterpret_cast<int32_t*>(portion.scratch);
        for (int64_t index = portion.begin; index < portion.end; ++index) {
          kernels.pooling.sum_stored(patch_at(portion.input, index), ElementOf(dtype), initial,
                                     sums);
          Dispatch<kQuantized>(dtype, [&]<class T>() {
            std::transform(
                sums, sums + channels, reinterpret_cast<T*>(portion.output) + index * channels,
                [=](int32_t sum) { return Saturate<T>(zero_point + Rescale(sum, multiplier)); });
          });
        }
      });
}

std::unique_ptr<Task> ExtremeTask(const Workspace& workspace, const Node& node) {
  const TensorType& input = workspace.type(node.inputs[0]);
  const kernels::KernelSet& kernels = workspace.kernels();
  const std::optional<Extents> extents = FindExtents(workspace, node);
  if (input.dtype != DataType::kFloat32 || !extents || extents->inner < kernels.lanes)
    return nullptr;
  const Units units{extents->outer, static_cast<double>(input.shape.count()) / 6};
  return MakeParallelTask(
      workspace, node, "pool", units,
      [&kernels, count = extents->reduced, channels = extents->inner](const Portion& portion) {
        for (int64_t index = portion.begin; index < portion.end; ++index) {
          const float* cells =
              reinterpret_cast<const float*>(portion.input) + index * count * channels;
          kernels.pooling.largest_column(
              {cells, 1, count, 0, channels, channels},
              reinterpret_cast<float*>(portion.output) + index * channels);
        }
      });
}

std::unique_ptr<Task> ArgExtremeTask(const Workspace& workspace, const Node& node) {
  const TensorType& input = workspace.type(node.inputs[0]);
  const std::optional<Extents> extents = FindExtents(workspace, node);
  if (!kQuantized.contains(input.dtype) || !extents || extents->reduced > 1 << 16) return nullptr;
  const int64_t count = extents->reduced;
  const int64_t channels = extents->inner;
  if (channels == 1 && count < workspace.kernels().lanes) return nullptr;

  const int64_t most_rows = CeilDiv(1024, channels);
  const Units units{extents->outer, static_cast<double>(input.shape.count()) / 3,
                    most_rows * channels * sizeof(int32_t)};
  return MakeParallelTask(workspace, node, "pool", units,
                          [=, &kernels = workspace.kernels().pooling, dtype = input.dtype,
                           index_type = workspace.type(node.outputs[0]).dtype,
                           smallest = node.op == &ops::kArgMin](const Portion& portion) {
                            auto* found = reinterpret_cast<int32_t*>(portion.scratch);
                            for (int64_t row = portion.begin; row < portion.end; row += most_rows) {
                              const int64_t rows = std::min(most_rows, portion.end - row);
                              kernels.best_columns(
                                  {portion.input + row * count * channels * SizeOf(dtype), rows,
                                   count, count * channels, channels, channels},
                                  ElementOf(dtype), smallest, found);
                              Dispatch<kIndices>(index_type, [&]<class T>() {
                                std::copy_n(found, rows * channels,
                                            reinterpret_cast<T*>(portion.output) + row * channels);
                              });
                            }
                          });
}

}  // namespace octavo
