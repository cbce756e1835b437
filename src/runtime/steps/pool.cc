#include "ops/layers/pool.h"

#include <algorithm>

#include "ops/ranges/range_selection.h"
#include "runtime/steps/parallel.h"
#include "runtime/steps/spread.h"
#include "runtime/steps/steps.h"
#include "runtime/steps/stored.h"

namespace octavo {
namespace {

void TruncatedAverage(const kernels::PoolingKernels& kernels, const kernels::Patch& patch,
                      int32_t* sums, std::byte* output) {
  kernels.sum_stored(patch, kernels::Element::kUint8, 0, sums);
  const auto cells = static_cast<int32_t>(patch.rows * patch.columns);
  for (int64_t c = 0; c < patch.channels; ++c) output[c] = static_cast<std::byte>(sums[c] / cells);
}

// Takes the largest down the window and then along it, each time over a whole row of the image, so
// that any number of channels fills the vectors.
std::unique_ptr<Task> LargestCodesTask(const Workspace& workspace, const Node& node,
                                       ops::PlacedWindow window) {
  const TensorType& image = workspace.type(node.inputs[0]);
  const Bounds<int32_t> bounds =
      StoredBounds(node.get<ops::Pool>().activation, workspace.type(node.outputs[0]));
  const int64_t channels = image.shape[3];
  const auto size = static_cast<int64_t>(SizeOf(image.dtype));
  const int64_t pixel_bytes = channels * size;
  // Taps that lie beside the image for every window are dropped.
  ops::WindowAxis& along = window.columns;
  const int64_t starts = (along.output - 1) * along.stride + 1;
  const int64_t dropped = std::max<int64_t>(along.pad_before - starts + 1, 0);
  along.pad_before -= dropped;
  along.taps = std::min(along.taps - dropped, along.pad_before + along.input);
  const int64_t width = std::max(starts + along.taps - 1, along.pad_before + along.input);

  const Units units{image.shape[0] * window.rows.output,
                    static_cast<double>(image.shape.count() * size * along.taps) / 16,
                    static_cast<size_t>((width + starts) * pixel_bytes)};
  return MakeParallelTask(
      workspace, node, "pool", units,
      [=, &kernels = workspace.kernels(),
       element = ElementOf(image.dtype)](const Portion& portion) {
        const auto& [rows, columns] = window;
        std::byte* padded = portion.scratch;
        std::byte* largest = padded + width * pixel_bytes;
        RepeatBytes(reinterpret_cast<const std::byte*>(&bounds.lowest), size, width * pixel_bytes,
                    padded);
        for (int64_t row = portion.begin; row < portion.end; ++row) {
          const auto [top, bottom] = rows.Covered(row % rows.output);
          const int64_t length = columns.input * channels;
          const std::byte* cells =
              portion.input + (row / rows.output * rows.input + top) * length * size;
          kernels.pooling.largest_stored({cells, 1, bottom - top, 0, length, length}, element,
                                         bounds.lowest, bounds.highest,
                                         padded + columns.pad_before * pixel_bytes);
          kernels.pooling.largest_stored({padded, 1, columns.taps, 0, channels, starts * channels},
                                         element, bounds.lowest, bounds.highest, largest);
          kernels.movement.copy_rows(
              largest, columns.stride * pixel_bytes, columns.output, pixel_bytes,
              portion.output + row * columns.output * pixel_bytes, pixel_bytes);
        }
      });
}

}  // namespace

std::unique_ptr<Task> PoolTask(const Workspace& workspace, const Node& node) {
  const auto& pool = node.get<ops::Pool>();
  const TensorType& image = workspace.type(node.inputs[0]);
  const TensorType& result = workspace.type(node.outputs[0]);
  const ops::PlacedWindow window =
      PlaceWindow(pool.window, image.shape, pool.filter[0], pool.filter[1]);
  const int64_t cells =
      std::min(pool.filter[0], image.shape[1]) * std::min(pool.filter[1], image.shape[2]);
  const bool truncated = node.op == &ops::kQuantizedAvgPool;
  const bool average = node.op == &ops::kAveragePool2D || truncated;
  const bool is_float = image.dtype == DataType::kFloat32;
  const auto element_bytes = static_cast<int64_t>(SizeOf(image.dtype));
  if (!average && !is_float) return LargestCodesTask(workspace, node, window);
  if (average && !is_float && cells << 8 * element_bytes > 1 << 23) return nullptr;

  const kernels::PoolingKernels& kernels = workspace.kernels().pooling;
  const auto reduce = [&kernels, average, truncated, is_float, element = ElementOf(image.dtype),
                       real = RealBounds(pool.activation),
                       stored =
                           is_float ? Bounds<int32_t>{} : StoredBounds(pool.activation, result)](
                          const kernels::Patch& patch, std::byte* scratch, std::byte* output) {
    if (truncated) {
      TruncatedAverage(kernels, patch, reinterpret_cast<int32_t*>(scratch), output);
    } else if (is_float) {
      (average ? kernels.average_floats : kernels.largest_floats)(patch, real.lowest, real.highest,
                                                                  reinterpret_cast<float*>(output));
    } else {
      kernels.average_stored(patch, element, stored.lowest, stored.highest, output);
    }
  };

  const int64_t channels = image.shape[3];
  const Units units{image.shape[0] * window.rows.output,
                    static_cast<double>(result.shape.count()) * static_cast<double>(cells) / 6,
                    truncated ? channels * sizeof(int32_t) : 0};
  return MakeParallelTask(workspace, node, "pool", units, [=](const Portion& portion) {
    const auto& [rows, columns] = window;
    const int64_t pixel_bytes = channels * element_bytes;
    std::byte* output = portion.output + portion.begin * columns.output * pixel_bytes;
    for (int64_t row = portion.begin; row < portion.end; ++row) {
      const auto [top, bottom] = rows.Covered(row % rows.output);
      const int64_t first_pixel = (row / rows.output * rows.input + top) * columns.input;
      for (int64_t column = 0; column < columns.output; ++column, output += pixel_bytes) {
        const auto [left, right] = columns.Covered(column);
        reduce({portion.input + (first_pixel + left) * pixel_bytes, bottom - top, right - left,
                columns.input * channels, channels, channels},
               portion.scratch, output);
      }
    }
  });
}

}  // namespace octavo
