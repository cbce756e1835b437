#include "compare/model_pair.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/views.h"
#include "data/input_shape.h"
#include "data/values.h"
#include "model/model_access.h"
#include "quantize/measure/channel_groups.h"
#include "quantize/streams.h"

namespace octavo::report {
namespace {

using quantize::AxisOrder;
using quantize::Counterpart;

// The same, channels moved last, and channels moved first.
constexpr int kLayouts = 3;
// In dB: what an equal name, place or layout counts for, beside how well the values agree.
constexpr double kPortHint = 3;
constexpr double kCertainPortSqnr = 60;
// After so many outputs, a namesake or a fit this good ends the search for a better one.
constexpr int kMostOutputsTried = 8;
constexpr double kSufficientPortFit = 20;

struct Storage {
  uint64_t bits = 0;
  uint64_t numbers = 0;
  int64_t quantized_results = 0;
};

Storage MeasureStorage(const Model& model) {
  Storage storage;
  for (const Value& value : ModelAccess::Unwrap(model).graphs[0].values) {
    const TensorType& type = value.type;
    const bool quantized = !type.quantization.empty();
    if (!value.is_constant()) {
      storage.quantized_results += quantized ? 1 : 0;
    } else if (quantized || type.dtype == DataType::kFloat32 || type.dtype == DataType::kFloat16) {
      storage.numbers += type.shape.count();
      storage.bits += type.byte_size() * (type.quantization.four_bit ? 4 : 8);
    }
  }
  return storage;
}

// TensorFlow's converter decorates the names that a model's author chose.
std::string_view PlainName(std::string_view name) {
  constexpr std::string_view kPrefix = "serving_default_";
  if (name.starts_with(kPrefix)) name.remove_prefix(kPrefix.size());
  if (name.ends_with(":0")) name.remove_suffix(2);
  return name;
}

// The order in which `input` takes an array of this shape: `layout` if that fits, or any that does.
std::optional<AxisOrder> FittingOrder(const Shape& shape, const TensorInfo& input, int layout) {
  if (input.open_rank) return AxisOrder();
  for (int attempt = 0; attempt < kLayouts; ++attempt) {
    const int tried = (layout + attempt) % kLayouts;
    AxisOrder order;
    if (tried != 0 && shape.rank() > 2) {
      order.resize(shape.rank());
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin() + 1, tried == 1 ? order.begin() + 2 : order.end() - 1, order.end());
    }
    const Shape moved = quantize::Reordered(shape, order);
    if (moved == input.shape || data::IsBatchFor(moved, input.shape)) return order;
  }
  return std::nullopt;
}

// Its size may then depend on the data, and so differ between the models.
bool IsOpen(const TensorInfo& output) {
  return output.open_rank || std::ranges::count(output.shape, Shape::kOpen) > 0;
}

std::span<const TensorView> RunAfresh(Session& session, std::span<const Tensor> inputs) {
  session.ResetState();
  return session.Run(ViewsOf(inputs));
}

}  // namespace

uint64_t WeightBytes(const Model& model) { return MeasureStorage(model).bits / 8; }

bool IsNarrower(const Model& a, const Model& b) {
  const Storage first = MeasureStorage(a);
  const Storage second = MeasureStorage(b);
  if ((first.quantized_results > 0) != (second.quantized_results > 0)) {
    return first.quantized_results > 0;
  }
  return static_cast<double>(first.bits) * second.numbers <
         static_cast<double>(second.bits) * first.numbers;
}

ModelPair::ModelPair(const Model& original, const Model& quantized, std::span<const Tensor> sample,
                     const RunOptions& run)
    : original_(original, run), quantized_(quantized, run), streams_(quantize::Streams(original)) {
  const auto context = [&] {
    return Format("{} is not a form of {}", ModelAccess::Unwrap(quantized).source,
                  ModelAccess::Unwrap(original).source);
  };
  // An image whose sides equal its channels, or are left open, fits several layouts.
  std::vector<std::vector<Counterpart>> choices;
  for (int layout = 0; layout < kLayouts; ++layout) {
    std::vector<Counterpart> inputs =
        InContext(context, [&] { return PairInputs(sample, layout); });
    if (std::ranges::find(choices, inputs) == choices.end()) choices.push_back(std::move(inputs));
  }
  RunAfresh(original_, sample);
  size_t best = 0;
  double best_fit = -INFINITY;
  for (size_t index = 0; choices.size() > 1 && index < choices.size(); ++index) {
    inputs_ = choices[index];
    try {
      const double fit = PairOutputs(sample) + (index == 0 ? kPortHint : 0);
      if (fit > best_fit) best = index;
      best_fit = std::max(best_fit, fit);
    } catch (const Error&) {
      continue;  // The model cannot run in this layout. If it can in none, that is said below.
    }
  }
  inputs_ = choices[best];
  InContext(context, [&] { PairOutputs(sample); });
}

std::vector<Counterpart> ModelPair::PairInputs(std::span<const Tensor> sample, int layout) const {
  const std::vector<TensorInfo>& offered = original_.inputs();
  const std::vector<TensorInfo>& wanted = quantized_.inputs();
  if (offered.size() != wanted.size()) {
    Fail("it takes {} input(s), not {}", wanted.size(), offered.size());
  }
  std::vector<Counterpart> pairs(wanted.size());
  std::vector<bool> taken(offered.size());
  for (const bool by_name : {true, false}) {
    for (size_t to = 0; to < wanted.size(); ++to) {
      for (size_t from = 0; from < offered.size() && pairs[to].id == kAbsent; ++from) {
        const bool named = PlainName(offered[from].name) == PlainName(wanted[to].name);
        const auto order = FittingOrder(sample[from].shape(), wanted[to], layout);
        if (taken[from] || !order || (by_name && !named)) continue;
        pairs[to] = {static_cast<ValueId>(from), *order};
        taken[from] = true;
      }
      if (by_name || pairs[to].id != kAbsent) continue;
      const size_t left = std::find(taken.begin(), taken.end(), false) - taken.begin();
      Fail("its input {} has shape {}, where {} has {}", Quoted(wanted[to].name),
           ToString(wanted[to].shape), Quoted(offered[left].name), ToString(sample[left].shape()));
    }
  }
  return pairs;
}

double ModelPair::PairOutputs(std::span<const Tensor> sample) {
  const std::span<const TensorView> expected = RunAfresh(original_, sample);
  const std::span<const TensorView> actual = RunAfresh(quantized_, Translate(sample));
  outputs_.assign(expected.size(), {});
  std::set<size_t> unpaired;
  std::unordered_map<std::string_view, size_t> by_name;
  for (size_t other = 0; other < actual.size(); ++other) {
    unpaired.insert(other);
    by_name.emplace(quantized_.outputs()[other].name, other);
  }
  double total = 0;
  for (size_t own = 0; own < expected.size(); ++own) {
    const TensorInfo& info = original_.outputs()[own];
    const std::vector<float> wanted = data::RealValues(expected[own], info);
    double best = -INFINITY;
    const auto consider = [&](size_t other) {
      const TensorInfo& other_info = quantized_.outputs()[other];
      const double hints =
          (other == own ? kPortHint : 0) + (other_info.name == info.name ? 2 * kPortHint : 0);
      auto orders = quantize::PossibleOrders(expected[own].shape, actual[other].shape);
      if (orders.empty() && IsOpen(info) && IsOpen(other_info)) orders.emplace_back();
      for (const AxisOrder& order : orders) {
        const Counterpart pair{static_cast<ValueId>(other), order};
        quantize::Energy energy;
        energy.Add(wanted, pair.Restored(actual[other], other_info, expected[own].shape));
        const double fit = std::clamp(energy.sqnr_db(), 0.0, kCertainPortSqnr) + hints +
                           (order == orders[0] ? kPortHint : 0);
        if (fit > best) outputs_[own] = pair;
        best = std::max(best, fit);
      }
    };
    const auto namesake = by_name.find(info.name);
    const size_t likeliest = namesake == by_name.end() ? own : namesake->second;
    if (unpaired.contains(likeliest)) consider(likeliest);
    const bool has_namesake = namesake != by_name.end() && outputs_[own].id != kAbsent;
    int tried = 0;
    for (const size_t other : unpaired) {
      if (++tried > kMostOutputsTried && (has_namesake || best >= kSufficientPortFit)) break;
      if (other != likeliest) consider(other);
    }
    if (outputs_[own].id == kAbsent) {
      Fail("it has no output like {}, of shape {}", Quoted(info.name),
           ToString(expected[own].shape));
    }
    unpaired.erase(outputs_[own].id);
    total += best;
  }
  return total;
}

std::vector<Tensor> ModelPair::Translate(std::span<const Tensor> sample) const {
  std::vector<Tensor> arguments;
  for (const Counterpart& input : inputs_) {
    arguments.push_back(input.Stored(sample[input.id].view(), original_.inputs()[input.id],
                                     quantized_.inputs()[arguments.size()]));
  }
  return arguments;
}

ModelPair::Results ModelPair::Run(std::span<const Tensor> sample) {
  if (!std::exchange(goes_on_, streams_)) {
    original_.ResetState();
    quantized_.ResetState();
  }
  const std::span<const TensorView> expected = original_.Run(ViewsOf(sample));
  const std::vector<Tensor> arguments = Translate(sample);
  const std::span<const TensorView> actual = quantized_.Run(ViewsOf(arguments));
  std::vector<std::vector<float>> reals;
  for (const Counterpart& output : outputs_) {
    const Shape& shape = expected[reals.size()].shape;
    const TensorInfo& info = quantized_.outputs()[output.id];
    const bool same_rank = output.order.empty() || std::ssize(output.order) == shape.rank();
    const bool may_differ = output.order.empty() && IsOpen(info);
    if ((actual[output.id].shape.count() != shape.count() && !may_differ) || !same_rank) {
      Fail("output {} has shape {} in the quantized model, but {} in the float one",
           Quoted(info.name), ToString(actual[output.id].shape), ToString(shape));
    }
    reals.push_back(output.Restored(actual[output.id], info, shape));
  }
  return {expected, std::move(reals)};
}

}  // namespace octavo::report
