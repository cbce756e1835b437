#include "quantize/targets/target.h"

namespace octavo::quantize {

const TargetDescription kLiteRtTarget{.id = Target::kLiteRt, .allows_int16 = false};

}  // namespace octavo::quantize
