#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "ops/recurrent/recurrence.h"

namespace octavo::onnx {

struct GateCurveName {
  std::string_view name;
  // How many of alpha and beta it takes.
  int parameters = 0;
  std::array<float, 2> defaults{};
};

// In the order of GateCurve::Kind.
inline constexpr auto kGateCurves = std::to_array<GateCurveName>({
    {"Sigmoid"},
    {"Tanh"},
    {"Relu"},
    {"Affine", 2, {1, 0}},
    {"LeakyRelu", 1, {0.01F}},
    {"ThresholdedRelu", 1, {1}},
    {"ScaledTanh", 2, {1, 1}},
    {"HardSigmoid", 2, {0.2F, 0.5F}},
    {"Elu", 1, {1}},
    {"Softsign"},
    {"Softplus"},
});

constexpr size_t CurveCount(ops::Recurrence::Cell cell) { return static_cast<size_t>(cell) + 1; }

}  // namespace octavo::onnx
