#pragma once

#include <cstdint>
#include <memory>

#include "runtime/layers/layer_task.h"

namespace octavo {

// A convolution with too few output channels to fill a panel, as one that computes several
// neighbouring pixels as its channels. Each has the same weights, moved along a wider window.
class WidenedLayer {
 public:
  // Null unless that is much faster. `layer` is as DescribeLayer gave it for the node.
  static std::unique_ptr<WidenedLayer> Of(const Lowering& lowering, const Node& node,
                                          const Layer& layer);

  WidenedLayer(const Lowering& lowering, const Node& node, const Layer& narrow, int64_t pixels);

  int64_t pixels() const { return pixels_; }
  const LayerForms& forms() const { return forms_; }
  // The wide layer, on the image that the narrow one was placed on.
  Layer Place(const Shape& image, ops::PlacedWindow window) const;

 private:
  const int64_t pixels_;
  Value weights_;
  Value bias_;
  std::optional<Layer> layer_;
  const LayerForms forms_;
};

// For a layer that has each of these values `times` times over.
Quantization RepeatedScales(Quantization scales, int64_t times);
Value RepeatedBias(const Value& bias, int64_t times);

}  // namespace octavo
