#include "quantize/targets/target.h"

namespace octavo::quantize {

const TargetDescription kMicroTarget{.id = Target::kMicro,
                                     .allows_float = false,
                                     .allows_uint8 = false,
                                     .needs_integer_io = true,
                                     .needs_fixed_shapes = true};

}  // namespace octavo::quantize
