#include "ops/elementwise/binary.h"

#include <array>
#include <cmath>

#include "gradients/rules/rules.h"
#include "gradients/rules/stretch.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/rectifier.h"
#include "ops/kinds.h"

namespace octavo::gradients {
namespace {

using kernels::BinaryOp;

// Two operands that broadcast against each other.
class Binary : public Operation {
 protected:
  explicit Binary(const Site& site)
      : Operation(site),
        count_(site.output_shape().count()),
        stretches_{Stretch(site.input_shape(0), site.output_shape(), training()),
                   Stretch(site.input_shape(1), site.output_shape(), training())} {
    if (const ops::Activation* fused = FusedActivation(site.node)) activation_ = *fused;
  }

  int64_t count() const { return count_; }

  const float* Expanded(const Frame& frame, size_t slot) const {
    return stretches_[slot].Expanded(frame, frame.In(slot));
  }

  void Compute(BinaryOp op, const Frame& frame) const {
    const auto [lowest, highest] = RealBounds(activation_);
    kernels().elementwise.binary_floats(op, Expanded(frame, 0), Expanded(frame, 1), count_, lowest,
                                        highest, frame.Out());
  }

  const float* GradientBeforeClamp(const Frame& frame) const {
    MaskByActivation(training(), activation_, frame);
    return frame.OutGradient();
  }

  // Takes an operand's gradient in the result's shape.
  void Pass(const Frame& frame, size_t slot, float factor, const float* gradient) const {
    if (float* sums = frame.InGradient(slot)) stretches_[slot].AddReduced(factor, gradient, sums);
  }

 private:
  int64_t count_;
  std::array<Stretch, 2> stretches_;
  ops::Activation activation_ = ops::Activation::kNone;
};

template <BinaryOp kOp>
class Addition : public Binary {
 public:
  explicit Addition(const Site& site) : Binary(site) {}

  void Forward(const Frame& frame) const override { Compute(kOp, frame); }

  void Backward(const Frame& frame) const override {
    const float* gradient = GradientBeforeClamp(frame);
    Pass(frame, 0, 1, gradient);
    Pass(frame, 1, kOp == BinaryOp::kAdd ? 1 : -1, gradient);
  }
};

class Multiplication : public Binary {
 public:
  explicit Multiplication(const Site& site) : Binary(site) {}

  void Forward(const Frame& frame) const override { Compute(BinaryOp::kMul, frame); }

  void Backward(const Frame& frame) const override {
    const float* gradient = GradientBeforeClamp(frame);
    float* products = frame.Scratch<float>(count()).data();
    for (const size_t slot : {0, 1}) {
      if (frame.InGradient(slot) == nullptr) continue;
      kernels().elementwise.binary_floats(BinaryOp::kMul, gradient, Expanded(frame, 1 - slot),
                                          count(), -INFINITY, INFINITY, products);
      Pass(frame, slot, 1, products);
    }
  }
};

// The derivatives by each operand.
using Partials = std::array<float, 2>;

class BinaryFunction : public Binary {
 public:
  BinaryFunction(const Site& site, Partials (*partials)(float a, float b))
      : Binary(site), partials_(partials) {}

  void Backward(const Frame& frame) const override {
    const float* gradient = GradientBeforeClamp(frame);
    const float* a = Expanded(frame, 0);
    const float* b = Expanded(frame, 1);
    float* terms = frame.Scratch<float>(2 * count()).data();
    for (int64_t i = 0; i < count(); ++i) {
      const Partials slopes = partials_(a[i], b[i]);
      terms[i] = gradient[i] * slopes[0];
      terms[count() + i] = gradient[i] * slopes[1];
    }
    Pass(frame, 0, 1, terms);
    Pass(frame, 1, 1, terms + count());
  }

 private:
  Partials (*partials_)(float, float);
};

template <Partials (*kPartials)(float, float)>
std::unique_ptr<Operation> MakeBinary(const Site& site) {
  return std::make_unique<BinaryFunction>(site, kPartials);
}

Partials OfQuotient(float a, float b) { return {1 / b, -a / (b * b)}; }
Partials OfSquaredDifference(float a, float b) { return {2 * (a - b), 2 * (b - a)}; }
Partials OfMaximum(float a, float b) { return a >= b ? Partials{1, 0} : Partials{0, 1}; }
Partials OfMinimum(float a, float b) { return OfMaximum(-a, -b); }
Partials OfPrelu(float x, float slope) { return x >= 0 ? Partials{1, 0} : Partials{slope, x}; }
Partials OfPower(float a, float b) {
  // Rounding makes exact zeros, where a root is infinitely steep.
  if (a == 0 && b < 1) return {0, 0};
  return {b * std::pow(a, b - 1), a > 0 ? std::pow(a, b) * std::log(a) : 0};
}

class SumOfMany : public Operation {
 public:
  using Operation::Operation;

  void Backward(const Frame& frame) const override {
    for (size_t slot = 0; slot < frame.input_count(); ++slot) {
      if (float* sums = frame.InGradient(slot)) {
        training().add_multiple(1, frame.OutGradient(), frame.Output().shape().count(), sums);
      }
    }
  }
};

constexpr std::array kBinaryRules = {
    Rule{&ops::kAdd, Make<Addition<BinaryOp::kAdd>>},
    Rule{&ops::kSub, Make<Addition<BinaryOp::kSub>>},
    Rule{&ops::kMul, Make<Multiplication>},
    Rule{&ops::kDiv, MakeBinary<OfQuotient>},
    Rule{&ops::kSquaredDifference, MakeBinary<OfSquaredDifference>},
    Rule{&ops::kMaximum, MakeBinary<OfMaximum>},
    Rule{&ops::kMinimum, MakeBinary<OfMinimum>},
    Rule{&ops::kPrelu, MakeBinary<OfPrelu>},
    Rule{&ops::kPow, MakeBinary<OfPower>},
    Rule{&ops::kAddN, Make<SumOfMany>},
};

}  // namespace

std::span<const Rule> BinaryRules() { return kBinaryRules; }

}  // namespace octavo::gradients
