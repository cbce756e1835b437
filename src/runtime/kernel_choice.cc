#include "runtime/kernel_choice.h"

#include "base/error.h"
#include "octavo/session.h"

namespace octavo {

std::vector<std::string> AvailableKernels() { return {"reference"}; }

const kernels::KernelSet* ChooseKernels(std::string_view name) {
  if (name != "auto" && name != "reference") Fail("there are no kernels {}", Quoted(name));
  return nullptr;
}

}  // namespace octavo
