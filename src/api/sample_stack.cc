#include "api/sample_stack.h"

#include <algorithm>
#include <functional>

#include "base/error.h"

namespace octavo {
namespace {

int64_t SamplesIn(const TensorInfo& expected, const Shape& given) {
  if (expected.open_rank) return 1;
  const Shape& wanted = expected.shape;
  int64_t samples = given.rank() == wanted.rank() ? 1 : 0;
  for (int axis = 0; axis < wanted.rank() && samples > 0; ++axis) {
    if (wanted[axis] == Shape::kOpen || wanted[axis] == given[axis]) continue;
    const bool stacked = axis == 0 && wanted[0] > 0 && given[0] % wanted[0] == 0;
    samples = stacked ? given[0] / wanted[0] : 0;
  }
  if (samples <= 0) {
    Fail("input {} must have shape {}, not {}", Quoted(expected.name), ToString(wanted),
         ToString(given));
  }
  return samples;
}

}  // namespace

int64_t CountSamples(std::span<const TensorInfo> expected, std::span<const TensorView> inputs) {
  if (inputs.size() != expected.size()) {
    Fail("the model takes {} input(s), but was given {}", expected.size(), inputs.size());
  }
  int64_t samples = 1;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const int64_t count = SamplesIn(expected[index], inputs[index].shape);
    if (index > 0 && count != samples) {
      Fail("input {} holds {} sample(s), but input {} holds {}", Quoted(expected[0].name), samples,
           Quoted(expected[index].name), count);
    }
    samples = count;
  }
  return samples;
}

std::span<const TensorView> SampleStack::Sample(std::span<const TensorView> inputs, int64_t samples,
                                                int64_t index) {
  sample_.assign(inputs.begin(), inputs.end());
  for (TensorView& input : sample_) {
    input.shape[0] /= samples;
    input.data = static_cast<const std::byte*>(input.data) + index * input.byte_size();
  }
  return sample_;
}

std::span<const TensorView> SampleStack::Run(Runner& runner, std::span<const TensorView> inputs,
                                             int64_t samples, uint64_t max_memory) {
  // The caller may be feeding the last results back. Those are then kept until this run ends.
  stacked_inputs_.assign(inputs.begin(), inputs.end());
  const auto is_fed_back = [&](const std::vector<std::byte>& result) {
    return std::ranges::any_of(inputs, [&](const TensorView& input) {
      return std::less_equal<const void*>()(result.data(), input.data) &&
             std::less<const void*>()(input.data, result.data() + result.size());
    });
  };
  std::vector<std::vector<std::byte>> fed_back;
  if (std::ranges::any_of(storage_, is_fed_back)) fed_back.swap(storage_);

  for (int64_t index = 0; index < samples; ++index) {
    runner.ResetState();
    const auto results = runner.Run(Sample(stacked_inputs_, samples, index));
    if (index == 0) Reserve(results, samples, max_memory);
    for (size_t slot = 0; slot < results.size(); ++slot) {
      const size_t size = results[slot].byte_size();
      if (size * samples != storage_[slot].size()) {
        Fail("the results of sample {} differ in shape from the first's, so they cannot be stacked",
             index);
      }
      std::copy_n(static_cast<const std::byte*>(results[slot].data), size,
                  storage_[slot].data() + index * size);
    }
  }
  return results_;
}

void SampleStack::Reserve(std::span<const TensorView> first_results, int64_t samples,
                          uint64_t max_memory) {
  results_.assign(first_results.begin(), first_results.end());
  storage_.resize(results_.size());
  uint64_t total = 0;
  for (size_t slot = 0; slot < results_.size(); ++slot) {
    TensorView& result = results_[slot];
    if (result.shape.rank() == 0) result.shape.push_back(1);
    result.shape[0] *= samples;
    total += result.byte_size();
    if (total > max_memory) {
      Fail("the results of {} samples exceed the limit of {} of working memory (--max-memory)",
           samples, FormatBytes(max_memory));
    }
    storage_[slot].resize(result.byte_size());
    result.data = storage_[slot].data();
  }
}

}  // namespace octavo
