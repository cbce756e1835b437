#include "ops/control/variable.h"

#include <algorithm>

#include "base/error.h"

namespace octavo::ops {
namespace {

void InferRead(const NoAttributes& /*attributes*/, Inference& types) {
  types.SetOutputLikeInput(types.State(0, "variable").dtype);
}

void ReadReference(const NoAttributes& /*attributes*/, const Call& call) {
  std::ranges::copy(call.Input(0).bytes(), call.Output().data);
}

void InferAssign(const NoAttributes& /*attributes*/, Inference& types) {
  if (types.output_count() > 0) Fail("it has outputs, but must have none");
  const Sizes sizes = types.InputSizes(1, "value", {.types = types.State(0, "variable").dtype});
  if (!types.Allows(Same(sizes, types.sizes(0)))) {
    Fail("the value has shape {}, but a variable keeps its own, {}", ToString(sizes),
         ToString(types.sizes(0)));
  }
}

void AssignReference(const NoAttributes& /*attributes*/, const Call& call) {
  std::ranges::copy(call.Input(1).bytes(), call.State(0).data);
}

}  // namespace

constexpr OpDef kReadVariable =
    DefineOp<NoAttributes, InferRead, ReadReference>(
        {.name = "READ_VARIABLE",
         .types = kAnyType,
         .notes = "With VAR_HANDLE. A variable has one shape and one graph, and starts as the "
                  "constant that CALL_ONCE gives it."})
        .With(Trait::kStreams);

constexpr OpDef kAssignVariable = DefineOp<NoAttributes, InferAssign, AssignReference>(
    {.name = "ASSIGN_VARIABLE", .types = kAnyType, .results = 0});

}  // namespace octavo::ops
