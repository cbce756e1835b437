#pragma once

#include <cstdint>

#include "gradients/operation.h"
#include "ops/elementwise/broadcast.h"

namespace octavo::gradients {

// A tensor broadcast to a larger shape, and the sum that is the reverse of that.
class Stretch {
 public:
  Stretch(const Shape& small, const Shape& large, const kernels::TrainingKernels& kernels)
      : broadcast_(large, {small}),
        count_(large.count()),
        changes_nothing_(small.count() == count_),
        kernels_(kernels) {}

  // The values in the large shape: in scratch memory, unless they have it already.
  const float* Expanded(const Frame& frame, const float* small) const;
  void AddExpanded(float factor, const float* small, float* large) const;
  void AddReduced(float factor, const float* large, float* small) const;

 private:
  ops::Broadcast broadcast_;
  int64_t count_;
  bool changes_nothing_;
  const kernels::TrainingKernels& kernels_;
};

}  // namespace octavo::gradients
