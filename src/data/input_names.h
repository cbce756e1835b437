#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "octavo/tensor.h"

namespace octavo::data {

// For each input, which of `names` is its own, if any. A name may lack what converters add around
// it: "image" stands for "serving_default_image:0".
std::vector<std::optional<size_t>> FindInputNames(std::span<const TensorInfo> inputs,
                                                  std::span<const std::string> names);

// Quoted and joined by commas, for a message.
std::string ListNames(std::span<const std::string> names);
std::string ListNames(std::span<const TensorInfo> inputs);

}  // namespace octavo::data
