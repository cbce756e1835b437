#pragma once

#include "octavo/model.h"
#include "octavo/target.h"

namespace octavo {

// The result of quantizing or converting, in its last form for the target, which it remembers.
Model FinishFor(Target target, const Model& model);

}  // namespace octavo
