#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "octavo/export.h"
#include "octavo/tensor.h"

namespace octavo {

// Samples for a model, read one at a time so that they need not fit in memory.
class OCTAVO_API SampleStream {
 public:
  virtual ~SampleStream() = default;

  // One tensor for each model input, with a type and shape that the model takes, or nothing once
  // the samples have run out.
  virtual std::optional<std::vector<Tensor>> Next() = 0;

  // How many samples there are in all, where that is known beforehand.
  virtual std::optional<int64_t> size() const { return std::nullopt; }
};

// Called on the caller's thread as long work advances. `total` is 0 where it is not known.
// Throwing from it stops the work.
using Progress = std::function<void(std::string_view stage, int64_t done, int64_t total)>;

}  // namespace octavo
