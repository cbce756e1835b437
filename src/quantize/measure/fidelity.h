#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "data/values.h"
#include "octavo/tensor.h"
#include "quantize/measure/channel_groups.h"

namespace octavo::quantize {

// How closely one model's outputs follow another's.
class Fidelity {
 public:
  // The outputs of the model that is followed.
  explicit Fidelity(std::vector<TensorInfo> outputs);

  // One run's results, with real values for `actual`.
  void Add(std::span<const TensorView> expected, std::span<const std::vector<float>> actual);

  double sqnr_db(size_t output) const { return energies_[output].whole().sqnr_db(); }
  // Of the worst output. Here and below, indices and counts matter only if there is nothing else.
  double sqnr_db() const;
  // Every output, or each group of its channels if they differ much in size.
  std::vector<OutputPart> parts() const;
  // The part with the lowest SQNR.
  OutputPart worst() const;
  // The share of samples with the same best class, if the only output holds class scores.
  std::optional<double> agreement() const;

 private:
  bool Matters(size_t output) const;

  std::vector<TensorInfo> outputs_;
  bool any_reals_;
  std::vector<OutputEnergy> energies_;
  int64_t rows_ = 0;
  int64_t agreed_ = 0;
};

// Whether the elements are floats, or integers that stand for them.
inline bool HoldsReals(const TensorInfo& tensor) {
  return data::IsFloat(tensor.dtype) || tensor.scale != 0;
}

}  // namespace octavo::quantize
