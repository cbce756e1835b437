#include <array>
#include <cmath>
#include <numbers>
#include <optional>

#include "gradients/rules/rules.h"
#include "ops/elementwise/curve.h"
#include "ops/elementwise/rectifier.h"
#include "ops/elementwise/unary.h"

namespace octavo::gradients {
namespace {

using kernels::UnaryOp;

// A function's derivative at x, where its value is y.
using Derivative = float (*)(float x, float y);

// A function of one operand, with the kernels that it has.
struct Curve {
  Derivative derivative = nullptr;
  std::optional<UnaryOp> forward;
  // In place of `derivative`.
  std::optional<kernels::Slope> slope;
};

class Pointwise : public Operation {
 public:
  Pointwise(const Site& site, const Curve& curve)
      : Operation(site), curve_(curve), count_(site.output_shape().count()) {}

  void Forward(const Frame& frame) const override {
    if (!curve_.forward) return Operation::Forward(frame);
    kernels().elementwise.unary_floats(*curve_.forward, frame.In(0), count_, -INFINITY, INFINITY,
                                       frame.Out());
  }

  void Backward(const Frame& frame) const override {
    const float* x = frame.In(0);
    const float* y = frame.Out();
    const float* gradient = frame.OutGradient();
    float* sums = frame.InGradient(0);
    if (curve_.slope) return training().add_sloped(*curve_.slope, x, y, gradient, count_, sums);
    for (int64_t i = 0; i < count_; ++i) sums[i] += gradient[i] * curve_.derivative(x[i], y[i]);
  }

 private:
  Curve curve_;
  int64_t count_;
};

template <Derivative kDerivative, UnaryOp... kForward>
std::unique_ptr<Operation> MakeCurve(const Site& site) {
  return std::make_unique<Pointwise>(site, Curve{kDerivative, {kForward...}});
}

float OfLogistic(float /*x*/, float y) { return y * (1 - y); }
float OfTanh(float /*x*/, float y) { return 1 - y * y; }
float OfElu(float x, float y) { return x > 0 ? 1 : y + 1; }
float OfExp(float /*x*/, float y) { return y; }
float OfErf(float x, float /*y*/) {
  return 2 * std::numbers::inv_sqrtpi_v<float> * std::exp(-x * x);
}
float OfSoftplus(float /*x*/, float y) { return -std::expm1(-y); }
float OfAbs(float x, float /*y*/) { return x > 0 ? 1 : x < 0 ? -1 : 0; }
float OfNeg(float /*x*/, float /*y*/) { return -1; }
float OfSquare(float x, float /*y*/) { return 2 * x; }
float OfSin(float x, float /*y*/) { return std::cos(x); }
float OfCos(float x, float /*y*/) { return -std::sin(x); }
// Rounding makes exact zeros, where these three are infinitely steep.
float OfLog(float x, float /*y*/) { return x > 0 ? 1 / x : 0; }
float OfSqrt(float x, float y) { return x > 0 ? 0.5F / y : 0; }
float OfRsqrt(float x, float y) { return x > 0 ? -0.5F * y / x : 0; }

// The function is x * logistic(kScale * (x + kCubic * x^3)).
float OfTanhGelu(float x, float y) {
  constexpr float kScale = 1.59576912F;
  constexpr float kCubic = 0.044715F;
  const float share = std::abs(x) < 1e-10F ? 0.5F : y / x;
  return share + y * (1 - share) * kScale * (1 + 3 * kCubic * x * x);
}

std::unique_ptr<Operation> MakeGelu(const Site& site) {
  if (site.node.get<ops::Gelu>().approximate)
    return MakeCurve<OfTanhGelu, UnaryOp::kTanhGelu>(site);
  return std::make_unique<Pointwise>(site, Curve{nullptr, UnaryOp::kGelu, kernels::Slope::kGelu});
}

std::unique_ptr<Operation> MakeHardSwish(const Site& site) {
  return std::make_unique<Pointwise>(
      site, Curve{nullptr, UnaryOp::kHardSwish, kernels::Slope::kHardSwish});
}

class Clamping : public Operation {
 public:
  explicit Clamping(const Site& site)
      : Operation(site),
        bounds_(BoundsOfClamp(*site.node.op)),
        count_(site.output_shape().count()) {}

  void Forward(const Frame& frame) const override {
    kernels().elementwise.unary_floats(UnaryOp::kIdentity, frame.In(0), count_, bounds_.lowest,
                                       bounds_.highest, frame.Out());
  }

  void Backward(const Frame& frame) const override {
    training().mask(frame.Out(), count_, bounds_, frame.OutGradient());
    training().add_multiple(1, frame.OutGradient(), count_, frame.InGradient(0));
  }

 private:
  static Bounds<float> BoundsOfClamp(const OpDef& op) {
    if (&op == &ops::kRelu0To1) return {0, 1};
    return RealBounds(op.clamp);
  }

  Bounds<float> bounds_;
  int64_t count_;
};

class LeakyRectifier : public Operation {
 public:
  using Operation::Operation;

  void Backward(const Frame& frame) const override {
    const float alpha = node().get<ops::LeakyRelu>().alpha;
    const std::span<const float> x = frame.Input(0).values<float>();
    const float* gradient = frame.OutGradient();
    float* sums = frame.InGradient(0);
    for (size_t i = 0; i < x.size(); ++i) sums[i] += gradient[i] * (x[i] > 0 ? 1 : alpha);
  }
};

constexpr std::array kPointwiseRules = {
    Rule{&ops::kRelu, Make<Clamping>},
    Rule{&ops::kRelu6, Make<Clamping>},
    Rule{&ops::kReluN1To1, Make<Clamping>},
    Rule{&ops::kRelu0To1, Make<Clamping>},
    Rule{&ops::kLeakyRelu, Make<LeakyRectifier>},
    Rule{&ops::kHardSwish, MakeHardSwish},
    Rule{&ops::kGelu, MakeGelu},
    Rule{&ops::kLogistic, MakeCurve<OfLogistic, UnaryOp::kLogistic>},
    Rule{&ops::kTanh, MakeCurve<OfTanh, UnaryOp::kTanh>},
    Rule{&ops::kExp, MakeCurve<OfExp, UnaryOp::kExp>},
    Rule{&ops::kSqrt, MakeCurve<OfSqrt, UnaryOp::kSqrt>},
    Rule{&ops::kRsqrt, MakeCurve<OfRsqrt>},
    Rule{&ops::kLog, MakeCurve<OfLog>},
    Rule{&ops::kElu, MakeCurve<OfElu>},
    Rule{&ops::kErf, MakeCurve<OfErf>},
    Rule{&ops::kSoftplus, MakeCurve<OfSoftplus>},
    Rule{&ops::kAbs, MakeCurve<OfAbs>},
    Rule{&ops::kNeg, MakeCurve<OfNeg>},
    Rule{&ops::kSquare, MakeCurve<OfSquare>},
    Rule{&ops::kSin, MakeCurve<OfSin>},
    Rule{&ops::kCos, MakeCurve<OfCos>},
};

}  // namespace

std::span<const Rule> PointwiseRules() { return kPointwiseRules; }

}  // namespace octavo::gradients
