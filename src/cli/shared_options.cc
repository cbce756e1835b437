#include "cli/shared_options.h"

#include <utility>

namespace octavo::cli {
namespace {

LayerPrecision ParseLayerPrecision(const std::string& text) {
  const size_t split = text.rfind('=');
  for (const auto& [name, precision] : {std::pair{"int4", Precision::kInt4},
                                        {"int8", Precision::kInt8},
                                        {"int16", Precision::kInt16},
                                        {"float", Precision::kFloat}}) {
    if (split != std::string::npos && text.substr(split + 1) == name) {
      return {text.substr(0, split), precision};
    }
  }
  Fail("expected PATTERN=int4|int8|int16|float");
}

}  // namespace

void AddLayerPrecisions(Command& command, QuantizeOptions& options) {
  command
      .Text(
          "--precision", "PATTERN=TYPE",
          "int4, int8, int16 or float for the layers whose names match; repeatable",
          [&](const std::string& text) { options.precisions.push_back(ParseLayerPrecision(text)); })
      .Repeated();
}

void AddSeed(Command& command, QuantizeOptions& options) {
  command.Integer("--seed", "The same data and seed give the same file (default: 0)", 0, INT64_MAX,
                  options.seed);
}

}  // namespace octavo::cli
