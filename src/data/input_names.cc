#include "data/input_names.h"

#include <algorithm>
#include <string_view>

#include "base/format.h"

namespace octavo::data {
namespace {

std::string_view ShortName(std::string_view name) {
  constexpr std::string_view kPrefix = "serving_default_";
  if (name.starts_with(kPrefix)) name.remove_prefix(kPrefix.size());
  if (name.ends_with(":0")) name.remove_suffix(2);
  return name;
}

}  // namespace

std::vector<std::optional<size_t>> FindInputNames(std::span<const TensorInfo> inputs,
                                                  std::span<const std::string> names) {
  std::vector<std::optional<size_t>> positions;
  for (const TensorInfo& input : inputs) {
    auto found = std::ranges::find(names, input.name);
    if (found == names.end()) found = std::ranges::find(names, ShortName(input.name));
    std::optional<size_t> position;
    if (found != names.end()) position = found - names.begin();
    // Where two inputs have one name, it cannot stand for both.
    if (std::ranges::count(positions, position) > 0) position.reset();
    positions.push_back(position);
  }
  return positions;
}

std::string ListNames(std::span<const std::string> names) {
  constexpr size_t kMostListed = 8;
  std::string list;
  for (const std::string& name : names.first(std::min(names.size(), kMostListed))) {
    list += (list.empty() ? "" : ", ") + Quoted(name);
  }
  return names.size() > kMostListed ? list + ", ..." : list;
}

std::string ListNames(std::span<const TensorInfo> inputs) {
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &TensorInfo::name);
  return ListNames(names);
}

}  // namespace octavo::data
