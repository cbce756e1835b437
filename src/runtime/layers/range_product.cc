// QuantizedConv2D and QuantizedMatMul, as layers that store their sums unrounded.
//
// The input's range may change with every run, so the layer is packed as if its zero point were 0,
// and padding is code 0. That gives the sum of a * w over the taps that lie on the image. Taking
// away the zero point times the sum of those taps' weights is then exact modulo 2^32 for any zero
// point, also one outside 0..255. The weights and their range seldom change, so the task keeps the
// layer that it packed last. If their zero point lies outside 0..255, they are packed with the
// nearest one inside, and the rest of it is taken away likewise, times the sum of each window.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>

#include "ops/ranges/range_arithmetic.h"
#include "runtime/layers/layer_task.h"
#include "runtime/layers/stager.h"
#include "runtime/steps/ranges.h"

namespace octavo {
namespace {

// The taps of one window that lie on the image, as {begin, end}.
std::array<int64_t, 2> TapsInside(const ops::WindowAxis& axis, int64_t position) {
  std::array<int64_t, 2> taps = {0, axis.taps};
  while (taps[0] < taps[1] && !axis.Inside(axis.Source(position, taps[0]))) ++taps[0];
  while (taps[0] < taps[1] && !axis.Inside(axis.Source(position, taps[1] - 1))) --taps[1];
  return taps;
}

// For each element of an output image, the sum of the weights that lie on the input. Neighbouring
// rows with the same taps share their sums, so that only the borders add to the table.
class WeightSums {
 public:
  WeightSums(const MemoryBudget& budget, const Layer& layer)
      : row_size_(layer.columns.output * layer.output_channels) {
    std::vector<std::array<int64_t, 2>> kinds;
    for (int64_t row = 0; row < layer.rows.output; ++row) {
      const std::array<int64_t, 2> taps = TapsInside(layer.rows, row);
      if (!kinds.empty() && kinds.back() == taps) continue;
      kinds.push_back(taps);
      first_rows_.push_back(row);
    }
    budget.Require(kinds.size() * row_size_ * sizeof(uint32_t));
    sums_ = AlignedBuffer(kinds.size() * row_size_ * sizeof(uint32_t));

    std::vector<int16_t> weights(layer.depth());
    std::vector<uint32_t> tap_sums(layer.taps() * layer.output_channels);
    for (int64_t channel = 0; channel < layer.output_channels; ++channel) {
      layer.ReadWeights(channel, weights);
      for (int64_t tap = 0; tap < layer.taps(); ++tap) {
        const int16_t* first = &weights[tap * layer.input_channels];
        tap_sums[tap * layer.output_channels + channel] =
            std::accumulate(first, first + layer.input_channels, uint32_t{0});
      }
    }
    for (size_t kind = 0; kind < kinds.size(); ++kind) {
      AddRow(layer, kinds[kind], tap_sums, sums_.as<uint32_t>() + kind * row_size_);
    }
  }

  int64_t row_size() const { return row_size_; }
  const uint32_t* Row(int64_t row) const {
    const auto kind = std::ranges::upper_bound(first_rows_, row) - first_rows_.begin() - 1;
    return sums_.as<uint32_t>() + kind * row_size_;
  }

 private:
  static void AddRow(const Layer& layer, std::array<int64_t, 2> row_taps,
                     const std::vector<uint32_t>& tap_sums, uint32_t* sums) {
    const int64_t channels = layer.output_channels;
    for (int64_t column = 0; column < layer.columns.output; ++column, sums += channels) {
      const auto [left, right] = TapsInside(layer.columns, column);
      for (int64_t y = row_taps[0]; y < row_taps[1]; ++y) {
        for (int64_t x = left; x < right; ++x) {
          const uint32_t* tap = &tap_sums[(y * layer.columns.taps + x) * channels];
          std::transform(sums, sums + channels, tap, sums, std::plus<>());
        }
      }
    }
  }

  int64_t row_size_;
  std::vector<int64_t> first_rows_;
  AlignedBuffer sums_;
};

// Weights with their zero point, and the forms that they have been packed in.
struct RangeWeights {
  RangeWeights(const Packer& packer, Value codes, int32_t zero_point)
      : value(std::move(codes)), forms(packer) {
    value.type.quantization = Quantization::PerTensor(1, zero_point);
  }

  Value value;
  LayerForms forms;
};

class RangeProductStep : public Step {
 public:
  RangeProductStep(const Lowering& lowering, const Node& source)
      : packer_(*lowering.packer()),
        constant_(std::ranges::all_of(std::array{1, 4, 5}, [&](size_t slot) {
          return lowering.value(source.inputs[slot]).is_constant();
        })) {
    inputs = source.inputs;
  }

  std::unique_ptr<Task> Reshape(const Workspace& workspace) const override;

  // Null unless the weights and their range are constants, which all sessions then share.
  const RangeWeights* Constant(const Value& weights, int32_t zero_point) const {
    if (!constant_) return nullptr;
    return &shared_.Get(zero_point, [&] { return RangeWeights(packer_, weights, zero_point); });
  }

 private:
  const Packer& packer_;
  bool constant_;
  Memo<int32_t> shared_;
};

class RangeProductTask : public RangeTask {
 public:
  // `layer` lacks only its weights.
  RangeProductTask(const Workspace& workspace, const RangeProductStep& step, Layer layer)
      : RangeTask(workspace, *step.node, static_cast<double>(layer.output_type->shape.count()) / 5),
        step_(step),
        layer_(std::move(layer)) {
    kernel = "range product";
    multiply_adds = layer_.multiply_adds();
  }

 private:
  struct Packed {
    // These two are for weights that a run gave.
    std::optional<Packer> packer;
    std::optional<RangeWeights> own;
    const RangeWeights* weights = nullptr;
    std::unique_ptr<LayerTask> task;
    std::optional<WeightSums> sums;
  };

  void Compute(const RangeRun& run) override {
    const std::array<int64_t, 2> zero_points = ops::PrepareProduct(run.call);
    // The kernels are exact for weights within +-255.
    const int64_t packed_zero = std::clamp<int64_t>(zero_points[1], 0, UINT8_MAX);
    const Packed& packed = Find(run, static_cast<int32_t>(packed_zero));
    const uint8_t* image = ops::ImageOfProduct(run.node, run.call);
    run.workspace.GrowScratch(packed.task->scratch_bytes());
    packed.task->Run(reinterpret_cast<const std::byte*>(image), run.call.Output().data,
                     run.workspace, [](const Block&, std::byte*) {});

    const auto input_zero = static_cast<uint32_t>(zero_points[0]);
    if (input_zero != 0) SubtractWeightSums(run, packed.sums.value(), input_zero);
    if (const auto rest = static_cast<uint32_t>(zero_points[1] - packed_zero); rest != 0) {
      SubtractWindowSums(run, PixelSums(run, image, input_zero), rest);
    }
  }

  void SubtractWeightSums(const RangeRun& run, const WeightSums& sums, uint32_t factor) const {
    uint32_t* results = run.call.Output().values<uint32_t>().data();
    run.Share(layer_.batch * layer_.rows.output, [&](int64_t begin, int64_t end, int64_t /*task*/) {
      for (int64_t row = begin; row < end; ++row) {
        run.kernels.ranges.subtract_multiple(factor, sums.Row(row % layer_.rows.output),
                                             sums.row_size(), results + row * sums.row_size());
      }
    });
  }

  // Of each pixel's channels, from their zero point.
  std::span<const uint32_t> PixelSums(const RangeRun& run, const uint8_t* image,
                                      uint32_t zero_point) const {
    const int64_t depth = layer_.input_channels;
    const auto sums = run.call.Scratch<uint32_t>(layer_.input_type->shape.count() / depth);
    run.Share(std::ssize(sums), [&](int64_t begin, int64_t end, int64_t /*task*/) {
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        sums[pixel] = std::accumulate(image + pixel * depth, image + (pixel + 1) * depth,
                                      -zero_point * static_cast<uint32_t>(depth));
      }
    });
    return sums;
  }

  void SubtractWindowSums(const RangeRun& run, std::span<const uint32_t> pixel_sums,
                          uint32_t factor) const {
    const auto results = run.call.Output().values<uint32_t>();
    const int64_t channels = layer_.output_channels;
    run.Share(layer_.pixels(), [&](int64_t begin, int64_t end, int64_t /*task*/) {
      for (int64_t position = begin; position < end; ++position) {
        uint32_t sum = 0;
        ops::ForEachTap({layer_.rows, layer_.columns}, position,
                        [&](int64_t pixel, int64_t /*tap*/) { sum += pixel_sums[pixel]; });
        for (uint32_t& result : results.subspan(position * channels, channels)) {
          result -= factor * sum;
        }
      }
    });
  }

  const Packed& Find(const RangeRun& run, int32_t zero_point) {
    const std::span<const std::byte> codes = run.call.Input(1).bytes();
    const Value& source = run.workspace.value(run.node.inputs[1]);
    if (last_ && last_->weights->value.type.quantization.zero_point() == zero_point &&
        (source.is_constant() ||
         std::memcmp(last_->weights->value.data->data(), codes.data(), codes.size()) == 0)) {
      return *last_;
    }
    last_.reset();
    const MemoryBudget& budget = run.workspace.resources().budget;
    auto packed = std::make_unique<Packed>();
    packed->weights = step_.Constant(source, zero_point);
    if (packed->weights == nullptr) {
      Value given{source.name, *run.call.Input(1).type, source.data};
      if (!given.data) given.data = SharedBytes(std::vector(codes.begin(), codes.end()));
      packed->weights = &packed->own.emplace(packed->packer.emplace(&run.kernels, budget.limit()),
                                             std::move(given), zero_point);
    }
    Layer layer = layer_;
    layer.weights = &packed->weights->value;
    const LayerForms& forms = packed->weights->forms;
    packed->task = MakeWinogradTask(forms, layer, run.workspace.threads());
    if (!packed->task) packed->task = MakeDirectTask(forms, layer, run.workspace.threads());
    packed->sums.emplace(budget, layer);
    last_ = std::move(packed);
    return *last_;
  }

  const RangeProductStep& step_;
  const Layer layer_;
  std::unique_ptr<const Packed> last_;
};

std::unique_ptr<Task> RangeProductStep::Reshape(const Workspace& workspace) const {
  const TensorType& input = workspace.type(node->inputs[0]);
  const ops::RangeProduct product =
      ops::DescribeProduct(*node, input.shape, workspace.shape(node->inputs[1]));
  Layer layer{.input_type = &input,
              .output_type = &workspace.type(node->outputs[0]),
              .batch = product.batch,
              .rows = product.window.rows,
              .columns = product.window.columns,
              .input_channels = product.input_channels,
              .output_channels = product.output_channels,
              .weight_channel_stride = product.weight_channel_stride,
              .weight_stride = product.weight_stride};
  FlattenIfPixelwise(layer);
  if (!input.quantization.empty() || !Stager::IsWorthwhile(layer)) return nullptr;
  return std::make_unique<RangeProductTask>(workspace, *this, std::move(layer));
}

}  // namespace

std::unique_ptr<Step> LowerRangeProduct(const Lowering& lowering, const Node& node) {
  return std::make_unique<RangeProductStep>(lowering, node);
}

}  // namespace octavo
