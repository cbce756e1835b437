#include <algorithm>
#include <array>

#include "gradients/rules/convolver.h"
#include "gradients/rules/rules.h"
#include "graph/editor.h"
#include "ops/kinds.h"
#include "ops/layers/convolution.h"
#include "ops/layers/fully_connected.h"
#include "ops/layers/transposed_convolution.h"
#include "ops/training/simulation.h"
#include "passes/fuse.h"

namespace octavo::gradients {
namespace {

constexpr size_t kTransposedSlot = 4;

class WeightTransposition : public Operation {
 public:
  explicit WeightTransposition(const Site& site)
      : Operation(site), rows_(site.output_shape()[1]), columns_(site.output_shape()[0]) {}

  void Forward(const Frame& frame) const override {
    std::ranges::fill(frame.Output().values<float>(), 0.0F);
    AddTransposed(frame.In(0), rows_, columns_, frame.Out());
  }
  void Backward(const Frame& frame) const override {
    AddTransposed(frame.OutGradient(), columns_, rows_, frame.InGradient(0));
  }

 private:
  int64_t rows_;
  int64_t columns_;
};

// A fully connected layer is a 1x1 convolution along its rows.
Convolver::Geometry LayerGeometry(const Site& site) {
  const Shape& image = site.input_shape(0);
  const Shape& filter = site.input_shape(kWeightsSlot);
  const Shape& result = site.output_shape();
  const int64_t channels = result.back();
  const int64_t depth = filter.back();
  if (site.node.op == &ops::kFullyConnected) {
    const int64_t rows = image.count() / depth;
    return {1,
            {{}, {.input = rows, .output = rows}},
            depth,
            channels,
            1,
            {0, 0, channels},
            {0, 0, depth}};
  }

  const ops::Window& window = site.node.get<ops::Convolution>().window;
  const int64_t row_size = filter[1] * filter[2] * depth;
  if (site.node.op == &ops::kTransposeConv) {
    ops::PlacedWindow placed = PlaceWindow(window, result, filter[1], filter[2]);
    placed.rows.output = image[1];
    placed.columns.output = image[2];
    return {image[0],
            placed,
            channels,
            depth,
            1,
            {0, depth, row_size},
            {0, depth * channels, channels}};
  }
  const ops::PlacedWindow placed = PlaceWindow(window, image, filter[1], filter[2]);
  if (site.node.op == &ops::kDepthwiseConv2D) {
    const WeightLayout layout = {channels / image[3], channels, 1};
    return {image[0], placed, image[3], channels, image[3], layout, layout};
  }
  const int64_t groups = image[3] / depth;
  return {image[0],
          placed,
          image[3],
          channels,
          groups,
          {channels / groups, depth * channels, channels},
          {channels / groups * row_size, depth, row_size}};
}

// What the weighted layers share. Their weights' gradient goes to the operand `gradient_slot`.
class Layer : public Operation {
 protected:
  Layer(const Site& site, size_t gradient_slot)
      : Operation(site),
        convolver_(LayerGeometry(site), site.kernels.training),
        activation_(*FusedActivation(site.node)),
        channels_(site.output_shape().back()),
        pixels_(site.output_shape().count() / channels_) {
    opaque_operands = Operands(kWeightsSlot, kTransposedSlot) & ~Operands(gradient_slot);
  }

  const Convolver& convolver() const { return convolver_; }
  Bounds<float> bounds() const { return RealBounds(activation_); }

  const float* Bias(const Frame& frame) const {
    return frame.Has(kBiasSlot) ? frame.In(kBiasSlot) : frame.Scratch<float>(channels_).data();
  }

  // Returns the gradient of the sums.
  const float* BackwardThroughBias(const Frame& frame) const {
    MaskByActivation(training(), activation_, frame);
    if (float* sums = frame.InGradient(kBiasSlot)) {
      training().add_products(
          {pixels_, channels_, frame.OutGradient(), channels_, nullptr, 0, sums, 0});
    }
    return frame.OutGradient();
  }

 private:
  Convolver convolver_;
  ops::Activation activation_;
  int64_t channels_;
  int64_t pixels_;
};

// `kSlot` has the weights with the result's channels last.
template <size_t kSlot>
class DirectLayer : public Layer {
 public:
  explicit DirectLayer(const Site& site) : Layer(site, kSlot) {}

  void Forward(const Frame& frame) const override {
    convolver().Convolve(frame, frame.In(0), frame.In(kSlot), Bias(frame), bounds(), frame.Out());
  }

  void Backward(const Frame& frame) const override {
    const float* gradient = BackwardThroughBias(frame);
    if (float* sums = frame.InGradient(kSlot))
      convolver().Correlate(frame, frame.In(0), gradient, sums);
    if (float* sums = frame.InGradient(0)) {
      convolver().Spread(frame, gradient, frame.In(kWeightsSlot), sums);
    }
  }
};

// A convolution from the result to the image, run in reverse.
class TransposedLayer : public Layer {
 public:
  explicit TransposedLayer(const Site& site) : Layer(site, kWeightsSlot) {}

  void Forward(const Frame& frame) const override {
    const std::span<float> result = frame.Output().values<float>();
    const int64_t channels = frame.Output().shape().back();
    const float* bias = Bias(frame);
    for (size_t start = 0; start < result.size(); start += channels) {
      std::copy_n(bias, channels, &result[start]);
    }
    convolver().Spread(frame, frame.In(0), frame.In(kTransposedSlot), result.data());
    kernels().elementwise.unary_floats(kernels::UnaryOp::kIdentity, result.data(),
                                       std::ssize(result), bounds().lowest, bounds().highest,
                                       result.data());
  }

  void Backward(const Frame& frame) const override {
    const float* gradient = BackwardThroughBias(frame);
    if (float* sums = frame.InGradient(kWeightsSlot)) {
      convolver().Correlate(frame, gradient, frame.In(0), sums);
    }
    if (float* sums = frame.InGradient(0)) {
      convolver().Convolve(frame, gradient, frame.In(kWeightsSlot), nullptr,
                           RealBounds(ops::Activation::kNone), sums);
    }
  }
};

constexpr std::array kLayerRules = {
    Rule{&ops::kConv2D, Make<DirectLayer<kTransposedSlot>>},
    Rule{&ops::kFullyConnected, Make<DirectLayer<kTransposedSlot>>},
    Rule{&ops::kDepthwiseConv2D, Make<DirectLayer<kWeightsSlot>>},
    Rule{&ops::kTransposeConv, Make<TransposedLayer>},
    Rule{&train::kTransposeWeights, Make<WeightTransposition>},
};

}  // namespace

std::span<const Rule> LayerRules() { return kLayerRules; }

void AddTransposedWeights(Graph& graph) {
  Editor editor(graph);
  editor.Rebuild([&](Node& node) {
    const bool is_dense = node.op->scales == ScaleRule::kWeighted && ChannelAxis(node) == 0;
    if (is_dense && RuleApplies(graph, node)) {
      const ValueId weights = node.inputs[kWeightsSlot];
      const Shape shape = graph.values[weights].type.shape;
      const ValueId transposed = editor.Emit(
          MakeNode(train::kTransposeWeights, NoAttributes{}, {weights}),
          {graph.values[weights].name, {DataType::kFloat32, {shape.count() / shape[0], shape[0]}}});
      node.inputs.resize(kTransposedSlot, kAbsent);
      node.inputs.push_back(transposed);
    }
    return false;
  });
}

}  // namespace octavo::gradients
