#include "quantize/targets/target.h"

namespace octavo::quantize {

const TargetDescription kOnnxRuntimeTarget{.id = Target::kOnnxRuntime, .bounds_weight_pairs = true};

}  // namespace octavo::quantize
