// Operators that run subgraphs, and those of variables.
#include <array>

#include "formats/tflite/mapping.h"
#include "formats/tflite/storage_operators.h"
#include "formats/tflite/subgraphs.h"
#include "ops/control/flow.h"
#include "ops/control/variable.h"

namespace octavo::tflite {
namespace {

template <int kCount>
void CalleeFields(Callees& callees, Options& options) {
  for (int id = 0; id < kCount; ++id) options.Field(id, callees.graphs[id]);
}

void HandleFields(VariableName& variable, Options& options) {
  options.Text(0, variable.container);
  options.Text(1, variable.name);
}

constexpr auto kControlTable = std::to_array<Mapping>({
    {.op = &ops::kIf, .table = OptionsTable::kIf, .fields = WithFields<Callees, CalleeFields<2>>},
    {.op = &ops::kWhile,
     .table = OptionsTable::kWhile,
     .fields = WithFields<Callees, CalleeFields<2>>},
    {.op = &ops::kCallOnce,
     .table = OptionsTable::kCallOnce,
     .fields = WithFields<Callees, CalleeFields<1>>},
    {.op = &kVariableHandle,
     .table = OptionsTable::kVarHandle,
     .fields = WithFields<VariableName, HandleFields>,
     .takes_resources = true},
    {.op = &ops::kReadVariable, .takes_resources = true},
    {.op = &ops::kAssignVariable, .takes_resources = true},
});

}  // namespace

std::span<const Mapping> ControlMappings() { return kControlTable; }

}  // namespace octavo::tflite
